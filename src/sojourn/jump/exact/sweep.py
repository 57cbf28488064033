"""The forward-backward pass. One pass serves the likelihood, its exact gradient, EM and posteriors.

By Fisher's identity, the derivative by a channel's log rate is its expected jumps less its potential jumps (rate x
expected time at risk), both given the whole record. The reverse series yields both, up to a factor that is known,
because the expected stays of a step add up to its duration. So the backward vector needs no bookkeeping of scale.
"""

from math import isqrt

from sojourn.arrays import Floats
from sojourn.engine.borrowing import borrow
from sojourn.engine.kernel import inner, kernel
from sojourn.engine.lanes import WIDTH, add_to, any_above, exp, load, log, maximum, repeat, store, where_above
from sojourn.jump.exact.layout import JUMPS, OBSERVES, Job
from sojourn.jump.exact.series import TINY, copy_rows, fill_rows, reverse_series, sum_rows, sum_series
from sojourn.jump.exact.steps import add_scores, jump, observe, score_readings, set_rates
from sojourn.jump.exact.stiff import NEGLIGIBLE, cross

TOLERANCE = 1e-10
_FILTERED_BYTES = 32 << 20


def kept_vectors(n_steps: int, n_states: int) -> int:
    """How many forward vectors to make room for: all, or else checkpoints and the stretch between two of them."""
    return min(n_steps + 1, max(_FILTERED_BYTES // (n_states * WIDTH * 8), 2 * isqrt(n_steps) + 2))


@kernel
def sweep(whole: Job, first: int) -> tuple[int, int]:
    """Sweep the batches from `first` on. Return the batch reached, and what `cross` said if it stopped there, or 0."""
    job = borrow(whole)
    for batch in range(first, len(whole.batches.copies)):
        lacking = _forward(job, batch)
        if lacking:
            return batch, lacking
        if len(whole.out.gradient):
            _backward(job, batch)
    return len(whole.batches.copies), 0


@inner
def _forward(job: Job, batch: int) -> int:
    batches, scratch, size, vector = job.batches, job.scratch, job.at.n_states, job.scratch.vector
    fill_rows(vector, 0, size, 0.0)
    fill_rows(vector, 0, job.chain.n_live, 1.0)
    observe(job, batches.opening, batch)
    copy_rows(vector, 0, scratch.filtered, 0, size, repeat(1.0))
    store(scratch.logs, 0, 0.0)
    lacking = _filter(job, batch, 0, batches.start[batch + 1] - batches.start[batch])
    store(job.out.loglik, batch, load(scratch.logs, 0))
    return lacking


@inner
def _spacing(job: Job, batch: int) -> int:
    """Of the checkpoints; 1 if every forward vector is kept."""
    room = len(job.scratch.filtered) // job.at.n_states
    return 1 if job.batches.start[batch + 1] - job.batches.start[batch] < room else room // 2


@inner
def _kept_at(job: Job, spacing: int, position: int) -> int:
    """The first row of a forward vector. Checkpoints count from the start, and those between two from the end."""
    if spacing == 1:
        return position * job.at.n_states
    past = position % spacing
    return len(job.scratch.filtered) - past * job.at.n_states if past else position // spacing * job.at.n_states


@inner
def _filter(job: Job, batch: int, begin: int, end: int) -> int:
    """From the forward vector at one position, find those up to another. Return as `cross` does."""
    batches, scratch, size, vector = job.batches, job.scratch, job.at.n_states, job.scratch.vector
    spacing = _spacing(job, batch)
    for position in range(begin, end):
        step, frame = batches.start[batch] + position, scratch.frames[position % len(scratch.frames)]
        lacking = _pass_time(job, step, position, _kept_at(job, spacing, position), False)
        if lacking:
            return lacking
        copy_rows(frame, job.at.total, vector, 0, size, repeat(1.0))
        if batches.kind[step] & JUMPS:
            jump(job, frame, step, False)
        if batches.kind[step] & OBSERVES:
            observe(job, batches.code, step)
        mass = sum_rows(vector, 0, size)
        add_to(scratch.logs, 0, log(mass))
        shrink, kept = 1.0 / maximum(mass, TINY), _kept_at(job, spacing, position + 1)
        for state in range(size):
            share = load(vector, state) * shrink
            store(scratch.filtered, kept + state, where_above(share, NEGLIGIBLE, share, 0.0))
        if len(job.out.states):
            copy_rows(vector, 0, job.out.states, step * size, size, shrink)
    return 0


@inner
def _pass_time(job: Job, step: int, position: int, kept: int, backward: bool) -> int:
    """Fill the step's frame up to its total; going `backward`, reverse a stiff step as well. Return as `cross` does."""
    scratch, size, slot = job.scratch, job.at.n_states, position % len(job.scratch.frames)
    frame = scratch.frames[slot]
    shift, sizes = set_rates(job, step, frame)
    copy_rows(scratch.filtered, kept, frame, job.at.series, size, repeat(1.0))
    if any_above(sizes, job.at.reach):
        scratch.orders[slot] = 0
        return cross(job, frame, sizes, shift, backward)
    add_to(scratch.logs, 0, 0.0 - shift)
    scratch.orders[slot] = sum_series(job, frame, TOLERANCE)
    return 0


@inner
def _backward(job: Job, batch: int) -> None:
    batches, scratch, out, size = job.batches, job.scratch, job.out, job.at.n_states
    n_channels, has_readings = len(scratch.seen), job.values.slopes.shape[2] > 0
    n_steps, spacing = batches.start[batch + 1] - batches.start[batch], _spacing(job, batch)
    filtered_to = n_steps  # the frames hold the steps just before this
    fill_rows(scratch.vector, 0, size, 1.0)
    fill_rows(scratch.scores, 0, len(scratch.scores), 0.0)
    for position in range(n_steps - 1, -1, -1):
        step, slot = batches.start[batch] + position, position % len(scratch.frames)
        frame, kept = scratch.frames[slot], _kept_at(job, spacing, position)
        if spacing > 1 and (position + 1) % spacing == 0 and position + 1 < n_steps:
            copy_rows(scratch.vector, 0, scratch.stays, 0, size, repeat(1.0))
            filtered_to = position + 1
            _filter(job, batch, filtered_to - spacing, filtered_to)
            copy_rows(scratch.stays, 0, scratch.vector, 0, size, repeat(1.0))
        if position < filtered_to - len(scratch.frames):
            _pass_time(job, step, position, kept, False)
        _weigh(job, _kept_at(job, spacing, position + 1))
        if len(out.states):
            copy_rows(scratch.spare, 0, out.states, step * size, size, repeat(1.0))
        if batches.kind[step] & OBSERVES:
            if has_readings:
                score_readings(job, batches.code, step, batch, scratch.spare)
            observe(job, batches.code, step)
        fill_rows(scratch.seen, 0, n_channels, 0.0)
        if batches.kind[step] & JUMPS:
            jump(job, frame, step, True)
            weight = maximum(sum_rows(scratch.seen, 0, n_channels), TINY)
            copy_rows(scratch.seen, 0, scratch.seen, 0, n_channels, 1.0 / weight)

        fill_rows(scratch.stays, 0, size, 0.0)
        fill_rows(scratch.flux, 0, n_channels, 0.0)
        if scratch.orders[slot]:
            reverse_series(job, frame, scratch.orders[slot])
        else:
            _pass_time(job, step, position, kept, True)
        _count_jumps(job, step, frame)
        add_scores(job, frame, scratch.seen)
    if has_readings:
        _weigh(job, 0)
        score_readings(job, batches.opening, batch, batch, scratch.spare)
    for score in range(job.terms.n_scores):
        add_to(out.gradient, score, load(scratch.scores, score) * load(batches.copies, batch))
        if len(out.scores):
            store(out.scores, score * len(batches.copies) + batch, load(scratch.scores, score))


@inner
def _weigh(job: Job, kept: int) -> None:
    """Scale the backward vector so that its product with the forward one, which goes to `spare`, is the posterior."""
    size, forward, backward = job.at.n_states, job.scratch.filtered, job.scratch.vector
    joint = repeat(TINY)
    for state in range(size):
        joint += load(forward, kept + state) * load(backward, state)
    shrink = 1.0 / joint
    for state in range(size):
        filtered = load(forward, kept + state)
        beta = where_above(filtered, 0.0, load(backward, state) * shrink, 0.0)
        store(backward, state, beta)
        store(job.scratch.spare, state, filtered * beta)


@inner
def _count_jumps(job: Job, step: int, frame: Floats) -> None:
    """Turn the series' derivatives into expectations; `seen` becomes each channel's jumps less its potential ones."""
    size, rates, flow, out = job.at.n_states, job.at.rate, job.at.flow, job.out
    stays, flux, seen, at_risk = job.scratch.stays, job.scratch.flux, job.scratch.seen, job.scratch.spare
    sources, channels, n_channels = job.chain.source, job.chain.channel, len(seen)
    shrink = 1.0 / maximum(sum_rows(stays, 0, size), TINY)
    fill_rows(at_risk, 0, n_channels, 0.0)
    for edge in range(len(sources)):
        add_to(at_risk, channels[edge], load(stays, sources[edge]))
    duration, per_ceiling = load(job.batches.duration, step), exp(repeat(-job.values.log_ceiling))
    for channel in range(n_channels):
        jumps = load(seen, channel) + load(flux, channel) * shrink * load(frame, flow + channel)
        potential = load(at_risk, channel) * shrink * (load(frame, rates + channel) * duration)
        near = load(frame, rates + channel) * per_ceiling
        store(seen, channel, (jumps - potential) * (1.0 - (near * near) * (near * near)))
        if len(out.jumps):
            store(out.jumps, step * n_channels + channel, jumps)
            store(out.potential, step * n_channels + channel, potential)
    if len(out.stays):
        copy_rows(stays, 0, out.stays, step * size, size, shrink)
