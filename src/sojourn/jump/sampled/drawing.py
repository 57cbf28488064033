"""Drawing one component's path backward along its filtered tape, exactly and with no grid in time.

As in Rao and Teh's sampler (2013), the path is a discrete chain on the times of a Poisson process. Here the forward
pass has summed over those times, and they are drawn after it, so the new path does not depend on the old one.
"""

from sojourn.engine.kernel import inlined, inner
from sojourn.engine.random import uniform
from sojourn.jump.sampled.crossing import moves_of
from sojourn.jump.sampled.layout import MOST_TERMS, Job

_ROUNDING = 2.3e-16


@inner
def draw_backward(job: Job, node: int, n_pieces: int) -> bool:
    """Return whether there was room for the path."""
    net, scratch, tape, size = job.values.net, job.scratch, job.tape, job.wiring.n_states[node]
    times, jumps, state, count, point = scratch.jump_time, scratch.jump, 0, 0, uniform(scratch.stream, 0)
    for each in range(size):
        chance = tape.forward[(n_pieces - 1) * size + each, 0]
        state, point = each if point >= 0 and chance > 0 else state, point - chance
    for piece in range(n_pieces - 1, 0, -1):
        for each in range(size):
            scratch.terms[0, each] = tape.forward[(piece - 1) * size + each, 0]
        scratch.moments[0] = tape.time[piece]
        for step in range(0 if tape.entry[piece] >= 0 else _draw_moments(job, node, piece, state) - 1, -1, -1):
            transition = _draw_move(job, node, piece, step, state)
            if transition >= 0:
                if count == times.shape[1]:
                    return False
                times[node, count], jumps[node, count] = scratch.moments[step], transition
                state, count = net.source[transition], count + 1
    scratch.first_state[node], scratch.n_jumps[node] = state, count
    for early in range(count // 2):
        late = count - 1 - early
        times[node, early], times[node, late] = times[node, late], times[node, early]
        jumps[node, early], jumps[node, late] = jumps[node, late], jumps[node, early]
    return True


@inlined
def _draw_moments(job: Job, node: int, piece: int, end: int) -> int:
    """Draw the chain's steps over a piece: their number, in proportion to the series' terms, and their times."""
    net, scratch, tape, terms = job.values.net, job.scratch, job.tape, job.scratch.terms
    size, (first, n_moves) = job.wiring.n_states[node], moves_of(job, node)
    left, order, count = uniform(scratch.stream, 0) * tape.moved[piece, end] - terms[0, end], 0, 0
    while left >= 0 and order + 1 < MOST_TERMS + size:
        order += 1
        shrink = 1 / order
        for state in range(size):
            terms[order, state] = terms[order - 1, state] * tape.stay[piece, state] * shrink
        for move in range(n_moves):
            flow = tape.rate[piece, move] * job.wiring.flows[first + move] * shrink
            terms[order, net.target[first + move]] += terms[order - 1, net.source[first + move]] * flow
        left, count = left - terms[order, end], order if terms[order, end] > 0 else count
    begin, duration = tape.time[piece - 1], tape.time[piece] - tape.time[piece - 1]
    for step in range(count):
        time, place = begin + max(duration * uniform(scratch.stream, 0), abs(begin) * _ROUNDING), step
        while place > 0 and scratch.moments[place - 1] > time:
            scratch.moments[place], place = scratch.moments[place - 1], place - 1
        scratch.moments[place] = time
    return count


@inlined
def _draw_move(job: Job, node: int, piece: int, step: int, state: int) -> int:
    """The transition by which the chain came to `state` at a step, or -1 if it was there already."""
    net, tape, terms, (first, n_moves) = job.values.net, job.tape, job.scratch.terms, moves_of(job, node)
    total, chosen = (0.0 if tape.entry[piece] >= 0 else terms[step, state] * tape.stay[piece, state]), -1
    for move in range(n_moves):
        is_open = net.target[first + move] == state and (job.wiring.flows[first + move] or tape.entry[piece] >= 0)
        chance = terms[step, net.source[first + move]] * tape.rate[piece, move] * is_open
        total += chance
        if chance > 0 and uniform(job.scratch.stream, 0) * total <= chance:
            chosen = first + move
    return chosen
