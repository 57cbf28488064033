"""The kernel that draws paths exactly, jump by jump."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.borrowing import borrow
from sojourn.engine.kernel import inner, kernel
from sojourn.engine.random import uniform
from sojourn.jump.network import Network, interpolate, log_multiplier

AT_ROW = -1
MAX_JUMPS = 10_000_000  # of one subject


class Plan(NamedTuple):
    starts: Ints  # (subjects + 1,)
    time: Floats  # (rows,)
    features: Floats  # (rows, features)
    first_states: Ints  # (subjects, components)
    seeds: Ints  # (subjects,)
    is_visit: Bools  # (rows,) whether a death that has no line of its own is found out here
    has_line: Bools  # (transitions,)


class Lines(NamedTuple):
    """The states at each row of the plan, and just after each jump that `has_line`."""

    time: Floats
    row: Ints  # the plan's latest row
    transition: Ints  # or AT_ROW
    states: Ints  # (lines, components)


@kernel
def draw_paths(whole: Network, plan: Plan, lines: Lines) -> int:
    """Return the number of lines, of which only those that fit are written; or -1 if some path has too many jumps."""
    net, n_nodes, n_lines = borrow(whole), plan.first_states.shape[1], 0
    states, due, next_transition = np.empty(n_nodes, np.int16), np.empty(n_nodes), np.empty(n_nodes, np.int64)
    stream = np.empty(1, np.uint64)
    for subject in range(len(plan.seeds)):
        stream[0], stopped, ended, n_jumps = plan.seeds[subject], False, False, 0
        for node in range(n_nodes):
            states[node] = plan.first_states[subject, node]
        for row in range(plan.starts[subject], plan.starts[subject + 1]):
            if not ended and (plan.is_visit[row] or not stopped):
                n_lines = _write(lines, n_lines, plan.time[row], row, AT_ROW, states)
            if row + 1 == plan.starts[subject + 1] or ended or (stopped and plan.is_visit[row]):
                break
            for node in range(n_nodes):
                _schedule(net, node, plan.time[row], plan.features, row, states, stream, due, next_transition)
            while not stopped:
                node = 0
                for other in range(n_nodes):
                    node = other if due[other] < due[node] else node
                now, transition = due[node], next_transition[node]
                if not now < plan.time[row + 1]:
                    break
                states[node], stopped, n_jumps = net.target[transition], net.stops[transition], n_jumps + 1
                if n_jumps > MAX_JUMPS:
                    return -1
                if plan.has_line[transition]:
                    n_lines, ended = _write(lines, n_lines, now, row, transition, states), stopped
                _schedule(net, node, now, plan.features, row, states, stream, due, next_transition)
                for child in range(net.child_start[node], net.child_start[node + 1]):
                    _schedule(net, net.child[child], now, plan.features, row, states, stream, due, next_transition)
    return n_lines


@inner
def _schedule(
    net: Network,
    node: int,
    now: float,
    features: Floats,
    row: int,
    states: Ints,
    stream: Ints,
    due: Floats,
    chosen: Ints,
) -> None:
    """Draw when and where a component jumps next, if nothing else changes first."""
    due[node] = np.inf
    for transition in range(net.transition_start[node], net.transition_start[node + 1]):
        if net.source[transition] == states[node]:
            wait = -np.log(uniform(stream, 0)) * np.exp(-log_multiplier(net, transition, features, row, states))
            cumulative = net.cumulative[transition]
            when = interpolate(cumulative, net.grid, interpolate(net.grid, cumulative, now) + wait)
            if when < due[node]:
                due[node], chosen[node] = max(when, np.nextafter(now, np.inf)), transition


@inner
def _write(lines: Lines, count: int, time: float, row: int, transition: int, states: Ints) -> int:
    if count < len(lines.time):
        lines.time[count], lines.row[count], lines.transition[count] = time, row, transition
        for node in range(len(states)):
            lines.states[count, node] = states[node]
    return count + 1
