"""Simulated cohorts, as full paths or as a clinic would record them."""

from typing import Any

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.random import generator, streams
from sojourn.engine.threads import each, slices
from sojourn.errors import DataError, ModelError
from sojourn.jump.grid import cumulative_table
from sojourn.jump.network import Network, network
from sojourn.jump.paths import AT_ROW, MAX_JUMPS, Lines, Plan, draw_paths
from sojourn.jump.rates import Rates
from sojourn.jump.schedule import distinct_times, with_times
from sojourn.jump.visits import Visits
from sojourn.records.column import Labels

_SUBJECTS_A_TASK = 8_192


def simulate(
    rates: Rates, parameters: Floats, visits: Visits, times: Any, paths: bool, random_state: int
) -> dict[str, Any]:
    """The columns of a simulated table."""
    graph, source = rates.graph, generator(random_state)
    visits, is_visit = rates.product.combined(visits) if rates.product else visits, np.ones(len(visits), bool)
    if times is not None:
        times = distinct_times(times)
        visits, is_visit = with_times(visits.where(visits.is_first | (visits.time <= times[-1])), times)
        is_visit |= visits.is_first
    if visits.is_first.all():
        raise DataError("There is no time to simulate. Give `times` after the subjects' first rows, or later rows.")
    distributions = [
        rates.emissions.distributions(index, parameters[rates.first_emission :])[0] for index in range(len(graph.nodes))
    ]
    first_states = []
    for node, cells, chances in zip(graph.nodes, visits.codes[:, visits.starts[:-1]], distributions, strict=True):
        dead = visits.rows[visits.starts[:-1]][node.flagged(node.terminal)[cells]]
        visits.table.refuse(dead, node.name, ", which is terminal, in the first row", "Remove this subject.")
        first_states.append(draw_choices(node.members * chances[-1], cells, source))
    plan = Plan(
        starts=visits.starts,
        time=visits.time,
        features=np.ascontiguousarray(rates.blueprint.feature_matrix(visits)),
        first_states=np.stack(first_states, axis=1),
        seeds=streams(source, len(first_states[0])),
        is_visit=is_visit,
        has_line=np.array([paths or graph.nodes[each.node].timed[each.target] for each in graph.transitions]),
    )
    lines = draw(
        network(rates, parameters, *cumulative_table(rates, parameters, visits.time.min(), visits.time.max())), plan
    )

    roles, table = visits.roles, visits.table
    columns = {roles.subject: table.ids(roles.subject, visits.rows[lines.row]), roles.time: lines.time}
    columns |= {column: table.values(column, rows[lines.row]) for column, rows in visits.sources.items()}
    states = lines.states.T if paths else _recorded(rates, lines, is_visit, visits.is_first, distributions, source)
    shown = zip(rates.table_graph.nodes, rates.product.separated(states[0]) if rates.product else states, strict=True)
    return columns | {node.name: Labels(codes, node.states) for node, codes in shown}


def draw(net: Network, plan: Plan) -> Lines:
    def draw_some(subjects: slice) -> Lines:
        starts = plan.starts[subjects.start : subjects.stop + 1]
        some = plan._replace(starts=starts, first_states=plan.first_states[subjects], seeds=plan.seeds[subjects])
        room = 2 * int(starts[-1] - starts[0])
        while True:
            states = np.empty((room, some.first_states.shape[1]), np.int16)
            lines = Lines(np.empty(room), np.empty(room, int), np.empty(room, int), states)
            count = draw_paths(net, some, lines)
            if count < 0:
                raise ModelError(
                    f"A simulated path makes over {MAX_JUMPS:,} jumps. Check the rates, or shorten the time."
                )
            if count <= room:
                return Lines._make(column[:count].copy() for column in lines)
            room = count

    parts = list(each(draw_some, slices(len(plan.seeds), _SUBJECTS_A_TASK)))
    return Lines(*map(np.concatenate, zip(*parts, strict=True)))


def _recorded(
    rates: Rates,
    lines: Lines,
    is_visit: Bools,
    is_first: Bools,
    distributions: list[Floats],
    source: np.random.Generator,
) -> list[Ints]:
    """What each line shows of each component: a state, perhaps misread, or -1."""
    graph, at_row = rates.graph, lines.transition == AT_ROW
    jumper = np.array([each.node for each in graph.transitions] + [-1])[lines.transition]
    dead = [node.terminal[states] for node, states in zip(graph.nodes, lines.states.T, strict=True)]
    alive = ~np.any(dead, axis=0)
    seen, misread = at_row & is_visit[lines.row] & alive, at_row & ~is_first[lines.row]
    recorded = []
    for index, (node, states) in enumerate(zip(graph.nodes, lines.states.T, strict=True)):
        if node.misclassified:
            states = np.where(misread, draw_choices(distributions[index][:-1], states, source), states)
        shows = seen | dead[index] | (jumper == index) | (node.fully_timed & (alive | ~at_row))
        recorded.append(np.where(shows, states, -1))
    return recorded


def draw_choices(weights: Floats, rows: Ints, source: np.random.Generator) -> Ints:
    """For each of `rows`, a column drawn in proportion to that row of `weights`."""
    cumulative = np.cumsum(weights, axis=1)
    points = source.random(len(rows)) * cumulative[rows, -1]
    drawn = np.zeros(len(rows), np.int16)
    for column in cumulative.T[:-1]:
        drawn += column[rows] <= points
    return drawn
