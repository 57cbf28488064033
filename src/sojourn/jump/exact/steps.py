"""What happens on one step besides the passing of time: rates from features, timed jumps, and observations."""

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import inner
from sojourn.engine.lanes import (
    WIDTH,
    Lanes,
    add_to,
    any_above,
    exp,
    gather,
    load,
    log,
    maximum,
    minimum,
    repeat,
    store,
    where_above,
)
from sojourn.jump.exact.layout import UNWATCHED, Job
from sojourn.jump.exact.series import copy_rows, fill_rows


@inner
def set_rates(job: Job, step: int, frame: Floats) -> tuple[Lanes, Lanes]:
    """Fill the frame's features, rates, flows and stays. Return the shift, and the largest row sum of B."""
    chain, batches, starts, channels, weights = (
        job.chain,
        job.batches,
        job.terms.start,
        job.terms.channel,
        job.values.weight,
    )
    size, rates, flow, stay = job.at.n_states, job.at.rate, job.at.flow, job.at.stay
    n_own, n_channels = batches.features.shape[1], flow - rates
    fill_rows(frame, rates, n_channels, 0.0)
    for feature in range(rates):
        if feature == 0:
            value = repeat(1.0)
        elif feature < n_own:
            value = gather(batches.features[:, feature], batches.row, step)
        else:
            value = gather(job.values.clock[feature - n_own], batches.cell, step)
        store(frame, feature, value)
        if any_above(value * value, 0.0):  # most pieces' dummies are 0 in every lane
            for term in range(starts[feature], starts[feature + 1]):
                add_to(frame, rates + channels[term], value * weights[term])

    duration, ceiling = load(batches.duration, step), repeat(job.values.log_ceiling)
    for channel in range(n_channels):
        power = load(frame, rates + channel)
        if any_above(power, ceiling - 10):  # bend it, so that 1 / rate^4 gains 1 / ceiling^4
            gap = maximum(power - ceiling, ceiling - power)
            power = minimum(power, ceiling) - 0.25 * log(1.0 + exp(-4.0 * gap))
        rate = exp(power) * load(frame, chain.gate[channel])
        store(frame, rates + channel, rate)
        store(frame, flow + channel, rate * duration)

    fill_rows(frame, stay, size, 0.0)
    for edge in range(chain.out_start[size], len(chain.source)):
        add_to(frame, stay + chain.source[edge], load(frame, flow + chain.channel[edge]))
    shift, least_leak = repeat(0.0), load(frame, stay)
    for state in range(size):
        leaving = load(frame, stay + state)
        least_leak = minimum(leaving, least_leak)
        for edge in range(chain.out_start[state], chain.out_start[state + 1]):
            leaving += load(frame, flow + chain.channel[edge])
        store(frame, stay + state, leaving)
        shift = maximum(shift, leaving)
    for state in range(size):
        store(frame, stay + state, shift - load(frame, stay + state))
    for channel in range(n_channels):
        if chain.watched[channel]:
            flows = where_above(load(batches.event, step), UNWATCHED, 0.0, load(frame, flow + channel))
            store(frame, flow + channel, flows)
    return shift, shift - least_leak


@inner
def add_scores(job: Job, frame: Floats, surplus: Floats) -> None:
    """The chain rule from each channel's log rate, whose derivative is `surplus`, to the parameters."""
    starts, channels, rows, scores = job.terms.start, job.terms.channel, job.terms.score, job.scratch.scores
    for feature in range(job.at.rate):
        value = load(frame, feature)
        if any_above(value * value, 0.0):
            for term in range(starts[feature], starts[feature + 1]):
                add_to(scores, rows[term], value * load(surplus, channels[term]))


@inner
def observe(job: Job, codes: Ints, index: int) -> None:
    """Multiply each state's entry of the vector by the chance of the codes at codes[index * hidden + h]."""
    slots, chances, vector = job.chain.slots, job.scratch.chances, job.scratch.vector
    n_states, n_hidden = slots.shape
    for hidden in range(n_hidden):
        first = job.chain.slot_start[hidden]
        # The last slot is for a stopped process.
        for slot in range(first, job.chain.slot_start[hidden + 1] - (n_states == job.chain.n_live)):
            store(chances, slot, gather(job.values.emission[:, slot - first], codes, index * n_hidden + hidden))
    for state in range(n_states):
        entry = load(vector, state)
        for hidden in range(n_hidden):
            entry *= load(chances, slots[state, hidden])
        store(vector, state, entry)


@inner
def score_readings(job: Job, codes: Ints, index: int, batch: int, posterior: Floats) -> None:
    """Add the emission parameters' scores, and the expected readings."""
    slots, slopes, margins, scores = job.chain.slots, job.values.slopes, job.scratch.chances, job.scratch.scores
    n_states, n_hidden = slots.shape
    first_score = job.terms.n_scores - slopes.shape[2]
    fill_rows(margins, 0, len(margins), 0.0)
    for state in range(n_states):
        for hidden in range(n_hidden):
            add_to(margins, slots[state, hidden], load(posterior, state))
    for hidden in range(n_hidden):
        first = job.chain.slot_start[hidden]
        for slot in range(first, job.chain.slot_start[hidden + 1]):
            for lane in range(WIDTH):
                margin = margins[slot, lane]
                if margin > 0:
                    code = codes[index * n_hidden + hidden, lane]
                    for parameter in range(slopes.shape[2]):
                        scores[first_score + parameter, lane] += margin * slopes[code, slot - first, parameter]
                    if len(job.out.readings):
                        job.out.readings[code, slot - first] += margin * job.batches.copies[batch, lane]


@inner
def jump(job: Job, frame: Floats, step: int, backward: bool) -> None:
    """Multiply the vector by the rates of each lane's timed jump. Going backward, `seen` gains each channel's weight.

    A jump to a terminal state ends the record, so it leaves the other components' last states in place.
    """
    chain, size, vector, before = job.chain, job.at.n_states, job.scratch.vector, job.scratch.spare
    event = load(job.batches.event, step)
    copy_rows(vector, 0, before, 0, size, repeat(1.0))
    copy_rows(before, 0, vector, 0, size, where_above(0.0, event, 1.0, 0.0))
    for edge in range(len(chain.source)):
        channel, source = chain.channel[edge], chain.source[edge]
        if chain.event[channel] >= 0:
            gap = event - chain.event[channel]
            rate = where_above(gap * gap, 0.0, 0.0, load(frame, job.at.rate + channel))
            target = chain.target[edge] if chain.target[edge] < chain.n_live else source
            if backward:
                add_to(vector, source, rate * load(before, target))
                add_to(job.scratch.seen, channel, rate * load(before, target) * load(frame, job.at.total + source))
            else:
                add_to(vector, target, rate * load(before, source))
