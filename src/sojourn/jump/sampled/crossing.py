"""Taking a vector across one piece of the tape, forward or backward, in every lane.

With B the shifted generator x duration, `advance` puts forward exp(B), up to a factor, in `work.vector`. `retreat`
replaces the backward vector there by exp(B) backward, and leaves the stays and jumps that the two vectors imply, up to
one factor: the stays' sum. Two states have a closed form, and more take the series of exp(B), in which nothing cancels.
"""

from math import factorial

import numpy as np

from sojourn.engine.kernel import inlined, inner
from sojourn.engine.lanes import Lanes, add_to, any_above, lane_of, load, maximum, repeat, store
from sojourn.jump.sampled.layout import MOST_TERMS, Job

_TOLERANCE = 1e-9
# In powers of z = x^2, which is at most REACH^2: sinh(x) / x, and (cosh(x) - sinh(x) / x) / z.
_SINH = np.array([1 / factorial(2 * power + 1) for power in range(8)])
_REST = np.array([(2 * power + 2) / factorial(2 * power + 3) for power in range(8)])


@inlined
def advance(job: Job, node: int, piece: int) -> None:
    tape, vector, size = job.tape, job.work.vector, job.wiring.n_states[node]
    scale = 1.0
    if tape.entry[piece] >= 0:
        _enter(job, node, piece)
    elif size == 2:
        up, down, tilt = _pair(job, node, piece)
        cosh, sinh, _ = _hyperbolic(tilt * tilt + up * down)
        low, high = load(tape.forward, 2 * piece - 2), load(tape.forward, 2 * piece - 1)
        store(vector, 0, cosh * low + sinh * (low * tilt + high * down))
        store(vector, 1, cosh * high + sinh * (low * up - high * tilt))
        scale = np.exp(tape.stay[piece, 0] / 2 + tape.stay[piece, 1] / 2)
    else:
        _sum_series(job, node, piece, vector)
    for state in range(size):
        tape.moved[piece, state] = lane_of(load(vector, state), 0) * scale


@inlined
def retreat(job: Job, node: int, piece: int) -> None:
    """Not for a piece that enters a state."""
    if job.wiring.n_states[node] != 2:
        _reverse_series(job, node, piece)
        return
    net, tape, work = job.values.net, job.tape, job.work
    up, down, tilt = _pair(job, node, piece)
    cosh, sinh, rest = _hyperbolic(tilt * tilt + up * down)
    low, high = load(tape.forward, 2 * piece - 2), load(tape.forward, 2 * piece - 1)
    to_low, to_high = load(work.vector, 0), load(work.vector, 1)
    from_low, from_high = tilt * to_low + up * to_high, down * to_low - tilt * to_high
    direct, turned = low * to_low + high * to_high, low * from_low + high * from_high
    whole, by_square = cosh * direct + sinh * turned, 0.5 * (sinh * direct + rest * turned)
    by_tilt = 2.0 * tilt * by_square + sinh * (low * to_low - high * to_high)
    store(work.stays, 0, 0.5 * (whole + by_tilt))
    store(work.stays, 1, 0.5 * (whole - by_tilt))
    store(work.spare, 0, by_square * down + sinh * low * to_high)
    store(work.spare, 1, by_square * up + sinh * high * to_low)
    first, n_moves = moves_of(job, node)
    for move in range(n_moves):
        store(work.jumps, move, _flow(job, first, n_moves, piece, move) * load(work.spare, net.source[first + move]))
    store(work.vector, 0, cosh * to_low + sinh * from_low)
    store(work.vector, 1, cosh * to_high + sinh * from_high)


@inlined
def moves_of(job: Job, node: int) -> tuple[int, int]:
    """The component's first transition, and their number."""
    starts = job.values.net.transition_start
    return starts[node], starts[node + 1] - starts[node]


@inlined
def _flow(job: Job, first: int, n_moves: int, piece: int, move: int) -> Lanes:
    return load(job.tape.nudged, piece * n_moves + move) * job.wiring.flows[first + move]


@inlined
def _pair(job: Job, node: int, piece: int) -> tuple[Lanes, Lanes, Lanes]:
    """B is a multiple of the identity, plus [[tilt, up], [down, -tilt]]."""
    tape, (first, n_moves) = job.tape, moves_of(job, node)
    up, down, gap = repeat(0.0), repeat(0.0), repeat(tape.stay[piece, 0] - tape.stay[piece, 1])
    for move in range(n_moves):
        excess = load(tape.nudged, piece * n_moves + move) - tape.rate[piece, move]
        if job.values.net.source[first + move] == 0:
            up, gap = _flow(job, first, n_moves, piece, move), gap - excess
        else:
            down, gap = _flow(job, first, n_moves, piece, move), gap + excess
    return up, down, 0.5 * gap


@inlined
def _hyperbolic(square: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    sinh, rest = repeat(_SINH[7]), repeat(_REST[7])
    for power in range(6, -1, -1):
        sinh, rest = sinh * square + _SINH[power], rest * square + _REST[power]
    return sinh + square * rest, sinh, rest


@inner
def _enter(job: Job, node: int, piece: int) -> None:
    net, tape, size, (first, n_moves) = job.values.net, job.tape, job.wiring.n_states[node], moves_of(job, node)
    for state in range(size):
        store(job.work.vector, state, 0.0)
    for move in range(n_moves):
        if net.target[first + move] == tape.entry[piece]:
            before = load(tape.forward, (piece - 1) * size + net.source[first + move])
            add_to(job.work.vector, tape.entry[piece], before * load(tape.nudged, piece * n_moves + move))


@inner
def _sum_series(job: Job, node: int, piece: int, total: np.ndarray) -> int:
    """Write the terms until no state gains more than a tiny share of its own `total`; return the last one's order."""
    net, tape, series, stay = job.values.net, job.tape, job.work.series, job.work.stay
    size, (first, n_moves) = job.wiring.n_states[node], moves_of(job, node)
    for state in range(size):
        store(series, state, load(tape.forward, (piece - 1) * size + state))
        store(total, state, load(series, state))
        store(stay, state, tape.stay[piece, state])
    for move in range(n_moves):
        add_to(stay, net.source[first + move], tape.rate[piece, move] - load(tape.nudged, piece * n_moves + move))
    for order in range(1, MOST_TERMS + size):
        before, after, shrink, excess = (order - 1) * size, order * size, 1 / order, repeat(0.0)
        for state in range(size):
            store(series, after + state, load(series, before + state) * load(stay, state))
        for move in range(n_moves):
            leaving = load(series, before + net.source[first + move])
            add_to(series, after + net.target[first + move], leaving * _flow(job, first, n_moves, piece, move))
        for state in range(size):
            term = load(series, after + state) * shrink
            store(series, after + state, term)
            add_to(total, state, term)
            excess = maximum(term - _TOLERANCE * load(total, state), excess)
        if not any_above(excess, 0.0):
            return order
    return MOST_TERMS + size - 1


@inner
def _reverse_series(job: Job, node: int, piece: int) -> None:
    net, work, size, (first, n_moves) = job.values.net, job.work, job.wiring.n_states[node], moves_of(job, node)
    last, now = _sum_series(job, node, piece, work.spare), 0
    for state in range(size):
        store(work.spare, state, load(work.vector, state))
        store(work.stays, state, 0.0)
    for move in range(n_moves):
        store(work.jumps, move, 0.0)
    for order in range(last, 0, -1):
        before, shrink = (order - 1) * size, 1 / order
        for state in range(size):
            own = load(work.spare, now + state) * shrink
            add_to(work.stays, state, load(work.series, before + state) * own)
            store(work.spare, size - now + state, load(work.vector, state) + load(work.stay, state) * own)
        for move in range(n_moves):
            source, flow = net.source[first + move], _flow(job, first, n_moves, piece, move)
            pulled = flow * load(work.spare, now + net.target[first + move]) * shrink
            add_to(work.jumps, move, load(work.series, before + source) * pulled)
            add_to(work.spare, size - now + source, pulled)
        now = size - now
    for state in range(size):
        store(work.vector, state, load(work.spare, now + state))
