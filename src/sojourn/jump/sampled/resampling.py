"""Drawing one component's path given all the others, exactly and with no grid in time (Rao and Teh, 2013).

Virtual jumps are added to the current path so that, with its real jumps, they are a Poisson process of rate omega.
Given these candidate times the component is a discrete Markov chain, which is filtered forward and drawn backward.
Its children count as evidence: their exit rates decay the forward vector, and their jumps multiply it.
"""

import numpy as np

from sojourn.engine.kernel import inlined, inner
from sojourn.engine.random import uniform
from sojourn.jump.sampled.layout import DONE, IMPOSSIBLE, NEEDS_ROOM, Job
from sojourn.jump.sampled.walking import collect, is_stopped, pass_events, rate_of

FORWARD, COST, EXIT, DECAY, RATE = range(5)  # the rows of `work`
_LEAST = 1e-60


@inner
def resample(job: Job, unit: int, node: int, cell: int, heeds_children: bool) -> int:
    """`cell` is that of the unit's first time."""
    net, units, wiring, scratch, work = job.values.net, job.units, job.wiring, job.scratch, job.scratch.work
    first, size, room = units.starts[unit], wiring.n_states[node], len(scratch.tape_time)
    collect(job, wiring.blanket, node)
    children = range(wiring.children.start[node], wiring.children.start[node + 1] * heeds_children)
    for link in children:
        scratch.is_child[wiring.children.node[link]] = True
    for state in range(size):
        work[FORWARD, state], work[COST, state] = job.values.emission[units.code[first, node], state], 0.0

    now, row, event, own, current, n_candidates = units.time[first], first, 0, 0, scratch.first_state[node], 0
    hazard_left = -np.log(uniform(scratch.stream, 0))  # until the next virtual jump
    while row + 1 < units.starts[unit + 1] and n_candidates < room:
        until = min(units.time[row + 1], net.grid[cell + 1], scratch.event_time[event])
        # The floor keeps a slow component moving.
        omega = max(
            _set_rates(job, node, row - first, cell, heeds_children), 0.5 / (units.time[row + 1] - units.time[row])
        )
        while n_candidates < room:
            thinning = omega - work[EXIT, current]
            real = scratch.jump_time[node, own] if own < scratch.n_jumps[node] else np.inf
            time = min(now + hazard_left / thinning, real, until)
            hazard_left = max(hazard_left - (time - now) * thinning, 0.0)
            for state in range(size):
                work[COST, state] += (time - now) * work[DECAY, state]
            now = time
            if time == until:
                break
            if time == real:
                current, own = net.target[scratch.jump[node, own]], own + 1
            else:
                hazard_left = -np.log(uniform(scratch.stream, 0))
            _step(job, node, n_candidates, time, omega, -1)
            n_candidates += 1

        _heed_jumps(job, node, event, until, row - first, cell)
        if until == units.time[row + 1]:
            row += 1
            if units.entry[row, node] >= 0 and n_candidates < room:
                _step(job, node, n_candidates, until, omega, units.entry[row, node])
                n_candidates += 1
                while own < scratch.n_jumps[node] and scratch.jump_time[node, own] <= until:
                    current, own = net.target[scratch.jump[node, own]], own + 1
            _observe(job, node, row)
        event = pass_events(job, event, until)
        cell += until == net.grid[cell + 1]
    for link in children:
        scratch.is_child[wiring.children.node[link]] = False
    return _draw_backward(job, node, n_candidates) if n_candidates < room else NEEDS_ROOM


@inlined
def _set_rates(job: Job, node: int, position: int, cell: int, heeds_children: bool) -> float:
    """Fill in the rates, and each state's exit rate and decay. Return twice the largest exit rate."""
    net, wiring, state_of, work = job.values.net, job.wiring, job.scratch.state, job.scratch.work
    first, largest = net.transition_start[node], 0.0
    for state in range(wiring.n_states[node]):
        state_of[node] = state
        is_going, leaving, decay = not is_stopped(job), 0.0, 0.0
        for transition in range(first, net.transition_start[node + 1]):
            if net.source[transition] == state:
                rate = rate_of(job, transition, position, cell) * is_going
                work[RATE, transition - first] = rate
                leaving += rate * wiring.flows[transition]
                decay += rate * (not wiring.flows[transition])
        for link in range(wiring.children.start[node], wiring.children.start[node + 1] * (heeds_children and is_going)):
            child = wiring.children.node[link]
            for transition in range(net.transition_start[child], net.transition_start[child + 1]):
                if net.source[transition] == state_of[child]:
                    decay += rate_of(job, transition, position, cell)
        work[EXIT, state], work[DECAY, state], largest = leaving, decay, max(largest, leaving)
    return 2 * largest


@inlined
def _heed_jumps(job: Job, node: int, event: int, time: float, position: int, cell: int) -> None:
    """Jumps at one time all see the states from before it."""
    scratch = job.scratch
    while scratch.event_time[event] <= time:
        if scratch.is_child[job.wiring.owner[scratch.event[event]]]:
            for state in range(job.wiring.n_states[node]):
                scratch.state[node] = state
                relative = (
                    rate_of(job, scratch.event[event], position, cell) / job.values.baseline[scratch.event[event], cell]
                )
                _weigh(job, state, relative * (not is_stopped(job)))
        event += 1


@inlined
def _weigh(job: Job, state: int, factor: float) -> None:
    """Multiply an entry of the forward vector. What would leave the range of a number goes into its cost."""
    work = job.scratch.work
    work[FORWARD, state] *= factor
    if work[FORWARD, state] > 0 and not _LEAST < work[FORWARD, state] < 1 / _LEAST:
        work[COST, state] -= np.log(work[FORWARD, state])
        work[FORWARD, state] = 1.0


@inlined
def _observe(job: Job, node: int, row: int) -> None:
    wiring, units, emission, work = job.wiring, job.units, job.values.emission, job.scratch.work
    size = wiring.n_states[node]
    for state in range(size):
        job.scratch.state[node] = state
        if not wiring.stops[node, state]:
            work[FORWARD, state] *= emission[units.code[row, node], size if is_stopped(job) else state]
        else:
            work[FORWARD, state] *= emission[units.code[row, node], state]
            for other in range(len(wiring.n_states) * (units.entry[row, node] < 0)):
                if other != node:  # whatever else the row shows must allow that the process has stopped
                    work[FORWARD, state] *= emission[units.code[row, other], wiring.n_states[other]] * (
                        units.entry[row, other] < 0
                    )
        _weigh(job, state, 1.0)


@inlined
def _settle(job: Job, size: int) -> None:
    """Charge the forward vector with the decay so far, and scale it to add up to 1."""
    work, least, total = job.scratch.work, np.inf, 0.0
    for state in range(size):
        least = min(least, work[COST, state]) if work[FORWARD, state] > 0 else least
    for state in range(size):
        if work[COST, state] > least and work[FORWARD, state] > 0:
            work[FORWARD, state] *= max(np.exp(least - work[COST, state]), _LEAST**2)
        work[COST, state] = 0.0
        total += work[FORWARD, state]
    for state in range(size):
        share = work[FORWARD, state] / total
        work[FORWARD, state] = max(share, _LEAST**2) if share > 0 else 0.0  # what is possible must stay so


@inner
def _step(job: Job, node: int, candidate: int, time: float, omega: float, forced_into: int) -> None:
    """Take the forward vector over a candidate, or over a timed entry to a state."""
    net, scratch, work, size = job.values.net, job.scratch, job.scratch.work, job.wiring.n_states[node]
    _settle(job, size)
    scratch.tape_time[candidate], first, share = time, net.transition_start[node], 1 / omega
    for state in range(size):
        scratch.tape_before[candidate, state] = work[FORWARD, state]
        scratch.tape_stay[candidate, state] = (1 - work[EXIT, state] * share) * (forced_into < 0)
        work[FORWARD, state] *= scratch.tape_stay[candidate, state]
    for transition in range(first, net.transition_start[node + 1]):
        is_open = job.wiring.flows[transition] if forced_into < 0 else net.target[transition] == forced_into
        move = work[RATE, transition - first] * share * is_open * scratch.tape_before[candidate, net.source[transition]]
        scratch.tape_move[candidate, transition - first] = move
        work[FORWARD, net.target[transition]] += move


@inlined
def _draw_backward(job: Job, node: int, n_candidates: int) -> int:
    net, scratch, work, size = job.values.net, job.scratch, job.scratch.work, job.wiring.n_states[node]
    _settle(job, size)
    state, point = -1, uniform(scratch.stream, 0)
    for each in range(size):
        state = each if point >= 0 and work[FORWARD, each] > 0 else state
        point -= work[FORWARD, each]
    if state < 0:
        return IMPOSSIBLE
    first, stop, count = net.transition_start[node], net.transition_start[node + 1], 0
    for candidate in range(n_candidates - 1, -1, -1):
        moving = 0.0
        for transition in range(first, stop):
            moving += scratch.tape_move[candidate, transition - first] * (net.target[transition] == state)
        staying = scratch.tape_before[candidate, state] * scratch.tape_stay[candidate, state]
        chosen, point = -1, uniform(scratch.stream, 0) * (staying + moving) - staying
        for transition in range(first, stop * (point >= 0)):
            move = scratch.tape_move[candidate, transition - first] * (net.target[transition] == state)
            chosen = transition if point >= 0 and move > 0 else chosen
            point -= move
        if chosen >= 0:
            scratch.jump_time[node, count], scratch.jump[node, count] = scratch.tape_time[candidate], chosen
            state, count = net.source[chosen], count + 1
    scratch.first_state[node], scratch.n_jumps[node] = state, count
    times, jumps = scratch.jump_time, scratch.jump
    for early in range(count // 2):
        late = count - 1 - early
        times[node, early], times[node, late] = times[node, late], times[node, early]
        jumps[node, early], jumps[node, late] = jumps[node, late], jumps[node, early]
    return DONE
