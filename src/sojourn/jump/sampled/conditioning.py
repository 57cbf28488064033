"""Laying out one component's unit, given the paths of all the others, as a tape of pieces with constant rates.

Its children count as evidence: their exit rates decay the forward vector, and their jumps multiply it.
"""

import numpy as np

from sojourn.engine.kernel import inlined, inner
from sojourn.jump.sampled.layout import REACH, Job
from sojourn.jump.sampled.walking import collect, is_stopped, pass_events, rate_of, set_features


@inner
def lay_out(job: Job, unit: int, node: int, cell: int, heeds_children: bool, is_scored: bool) -> int:
    """`cell` is that of the unit's first time. Return the number of pieces, or 0 if the tape is too short."""
    net, units, wiring, scratch, tape = job.values.net, job.units, job.wiring, job.scratch, job.tape
    first, last, size = units.starts[unit], units.starts[unit + 1] - 1, wiring.n_states[node]
    if heeds_children:
        collect(job, wiring.blanket, node)
    else:
        collect(job, wiring.family, node)
    children = range(wiring.children.start[node], wiring.children.start[node + 1] * heeds_children)
    for link in children:
        scratch.is_child[wiring.children.item[link]] = True
    _begin(job, node, 0, units.time[first], -1)
    tape.code[0] = units.code[first, node]
    for state in range(size):
        tape.weight[0, state] = job.values.emission[units.code[first, node], state]

    row, event, piece = first, 0, 1
    while row < last and piece + 1 < len(tape.time):
        now, until = tape.time[piece - 1], min(units.time[row + 1], net.grid[cell + 1], scratch.event_time[event])
        speed = _set_rates(job, node, piece, row, row - first, cell, heeds_children, is_scored)
        if speed * (until - now) > REACH:
            until = min(until, now + REACH / speed)
        _begin(job, node, piece, until, -1)
        for state in range(size):
            tape.stay[piece, state] *= until - now
        for move in range(net.transition_start[node + 1] - net.transition_start[node]):
            tape.rate[piece, move] *= until - now
        _heed_jumps(job, node, piece, event, row - first, cell)
        if until == units.time[row + 1]:
            if units.entry[row + 1, node] >= 0:
                piece += 1
                _set_rates(job, node, piece, row, row - first, cell, False, is_scored)
                _begin(job, node, piece, until, units.entry[row + 1, node])
            row += 1
            _observe(job, node, piece, row)
        event, piece = pass_events(job, event, until), piece + 1
        cell += until == net.grid[cell + 1]
    for link in children:
        scratch.is_child[wiring.children.item[link]] = False
    return piece if row == last else 0


@inlined
def _begin(job: Job, node: int, piece: int, time: float, entry: int) -> None:
    tape = job.tape
    tape.time[piece], tape.entry[piece], tape.code[piece] = time, entry, -1
    for state in range(job.wiring.n_states[node]):
        tape.weight[piece, state] = 1.0


@inlined
def _set_rates(
    job: Job, node: int, piece: int, row: int, position: int, cell: int, heeds_children: bool, is_scored: bool
) -> float:
    """Fill in the rates and the diagonal, for a unit of time. Return a bound on the sums of the shifted generator."""
    wiring, state_of, tape, leaving = job.wiring, job.scratch.state, job.tape, job.wiring.leaving
    first, width = job.values.net.transition_start[node], wiring.stops.shape[1]
    largest, least = 0.0, np.inf
    for state in range(wiring.n_states[node]):
        state_of[node] = state
        is_going, own, decay = not is_stopped(job), 0.0, 0.0
        for link in range(leaving.start[node * width + state], leaving.start[node * width + state + 1]):
            transition = leaving.item[link]
            rate = rate_of(job, transition, position, cell) * is_going
            tape.rate[piece, transition - first], own = rate, own + rate
            if is_scored:
                set_features(job, piece, transition, row, cell)
        for arc in range(wiring.children.start[node], wiring.children.start[node + 1] * (heeds_children and is_going)):
            child = wiring.children.item[arc]
            held = child * width + state_of[child]
            for link in range(leaving.start[held], leaving.start[held + 1]):
                decay += rate_of(job, leaving.item[link], position, cell)
        tape.stay[piece, state], largest, least = own + decay, max(largest, own + decay), min(least, decay)
    for state in range(wiring.n_states[node]):
        tape.stay[piece, state] = largest - tape.stay[piece, state]
    return largest - least


@inlined
def _heed_jumps(job: Job, node: int, piece: int, event: int, position: int, cell: int) -> None:
    """Jumps at one time all see the states from before it."""
    scratch = job.scratch
    while scratch.event_time[event] <= job.tape.time[piece]:
        transition = scratch.event[event]
        if scratch.is_child[job.wiring.owner[transition]]:
            shrink = 1 / job.values.baseline[transition, cell]
            for state in range(job.wiring.n_states[node]):
                scratch.state[node] = state
                job.tape.weight[piece, state] *= (
                    rate_of(job, transition, position, cell) * shrink * (not is_stopped(job))
                )
        event += 1


@inlined
def _observe(job: Job, node: int, piece: int, row: int) -> None:
    wiring, units, emission, weight = job.wiring, job.units, job.values.emission, job.tape.weight
    size, job.tape.code[piece] = wiring.n_states[node], units.code[row, node]
    for state in range(size):
        job.scratch.state[node] = state
        if not wiring.stops[node, state]:
            weight[piece, state] *= emission[units.code[row, node], size if is_stopped(job) else state]
        else:
            weight[piece, state] *= emission[units.code[row, node], state]
            for other in range(len(wiring.n_states) * (units.entry[row, node] < 0)):
                if other != node:  # whatever else the row shows must allow that the process has stopped
                    allows = emission[units.code[row, other], wiring.n_states[other]]
                    weight[piece, state] *= allows * (units.entry[row, other] < 0)
