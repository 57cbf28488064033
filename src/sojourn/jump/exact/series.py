"""Pushing vectors through a segment of constant rates, by uniformisation, and the reverse of that.

With Q the generator, h the duration and `shift` the largest exit rate x h, B = Q h + shift I has no negative entry:

    v exp(Q h) = exp(-shift) sum_k v B^k / k!

Nothing cancels, so every state's probability is right in relative terms, however small it is.
"""

from sojourn.arrays import Floats
from sojourn.engine.kernel import inner
from sojourn.engine.lanes import Lanes, add_to, any_above, load, maximum, repeat, store
from sojourn.jump.exact.layout import Job

TINY = 1e-300


@inner
def sum_series(job: Job, frame: Floats, tolerance: float) -> int:
    """From the first term, write the others and their total; return the last one's order.

    It stops when no state has gained more than `tolerance` of its own total, so far states have had their share.
    """
    size, flow, stay, totals, series = job.at.n_states, job.at.flow, job.at.stay, job.at.total, job.at.series
    starts, sources, channels = job.chain.in_start, job.chain.in_source, job.chain.in_channel
    copy_rows(frame, series, frame, totals, size, repeat(1.0))
    for order in range(1, job.at.most_terms):
        before = series + (order - 1) * size
        shrink = repeat(1 / order)
        excess = repeat(0.0)
        for state in range(size):
            term = load(frame, stay + state) * load(frame, before + state)
            for edge in range(starts[state], starts[state + 1]):
                term += load(frame, flow + channels[edge]) * load(frame, before + sources[edge])
            term *= shrink
            total = load(frame, totals + state) + term
            store(frame, before + size + state, term)
            store(frame, totals + state, total)
            excess = maximum(term - tolerance * total, excess)
        if not any_above(excess, TINY):
            return order
    return job.at.most_terms - 1


@inner
def reverse_series(job: Job, frame: Floats, last: int) -> None:
    """Replace the backward vector beta by exp(B) beta, and add up the derivatives of total . beta.

    `stays` gains those by B's diagonal entries, and `flux` those by the channels' flows.
    """
    size, flow, stay, series = job.at.n_states, job.at.flow, job.at.stay, job.at.series
    starts, targets, channels = job.chain.out_start, job.chain.target, job.chain.channel
    beta, spare, stays, flux = job.scratch.vector, job.scratch.spare, job.scratch.stays, job.scratch.flux
    now = 0
    copy_rows(beta, 0, spare, 0, size, repeat(1 / last))
    for order in range(last, 0, -1):
        before = series + (order - 1) * size
        shrink = repeat(1 / max(order - 1, 1))
        for state in range(size):
            term, own = load(frame, before + state), load(spare, now + state)
            add_to(stays, state, term * own)
            pulled = load(beta, state) + load(frame, stay + state) * own
            for edge in range(starts[state], starts[state + 1]):
                channel, ahead = channels[edge], load(spare, now + targets[edge])
                pulled += load(frame, flow + channel) * ahead
                add_to(flux, channel, term * ahead)
            store(spare, size - now + state, pulled * shrink)
        now = size - now
    copy_rows(spare, now, beta, 0, size, repeat(1.0))


@inner
def copy_rows(source: Floats, first: int, target: Floats, place: int, count: int, factor: Lanes) -> None:
    for row in range(count):
        store(target, place + row, load(source, first + row) * factor)


@inner
def sum_rows(array: Floats, first: int, count: int) -> Lanes:
    total = repeat(0.0)
    for row in range(first, first + count):
        total += load(array, row)
    return total


@inner
def fill_rows(array: Floats, first: int, count: int, value: float) -> None:
    for row in range(first, first + count):
        store(array, row, value)
