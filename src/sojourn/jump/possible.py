"""Refusing records that the model makes impossible, and counting the pairs of states in those that it allows.

Parents only scale rates, so a record is possible if each component's own is.
"""

from typing import NamedTuple, NoReturn

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.engine.threads import each
from sojourn.errors import DataError, listed
from sojourn.jump.graph import Graph, Node
from sojourn.jump.visits import Visits


class Pairs(NamedTuple):
    """Consecutive rows that name a state of one component, by (earlier, later) state."""

    counts: Floats
    times: Floats  # between the two rows, summed


def check_possible(visits: Visits, graph: Graph, entered: Bools) -> list[Pairs]:
    def check(index: int) -> Pairs:
        node = graph.nodes[index]
        size = len(node.states)
        pairs = Pairs(np.zeros((size, size)), np.zeros((size, size)))
        faults = np.full(len(visits.starts) - 1, -1)
        direct = adjacency(node)
        routes = closure(direct & node.unseen_entry)
        masks = np.stack([routes, routes @ direct])
        opening = node.members.copy()
        opening[~node.flagged(node.terminal)] &= ~node.terminal
        cells = visits.codes[index]
        _follow(
            visits.starts, visits.time, cells, entered[index], np.stack([opening, node.allowed]), masks, *pairs, faults
        )
        if (faults >= 0).any():
            _refuse(visits, node, cells, faults[faults >= 0], entered[index])
        return pairs

    return list(each(check, range(len(graph.nodes))))


def adjacency(node: Node) -> Bools:
    direct = np.zeros((len(node.states),) * 2, bool)
    for pair in node.transitions:
        direct[pair] = True
    return direct


def closure(direct: Bools) -> Bools:
    """Which states lead to which, in any number of jumps."""
    routes = direct | np.eye(len(direct), dtype=bool)
    for _ in range(len(direct).bit_length()):
        routes = routes @ routes
    return routes


@kernel
def _follow(
    starts: Ints,
    time: Floats,
    cells: Ints,
    entered: Bools,
    allowed: Bools,
    routes: Bools,
    counts: Floats,
    times: Floats,
    faults: Ints,
) -> None:
    """Carry the set of possible states along each record; faults[subject] becomes the row where it runs empty.

    allowed : (2, codes, states)   at a first row, and at a later one
    routes  : (2, states, states)  between two rows, and up to a timed entry
    """
    size = len(counts)
    possible, following = np.empty(size, np.int64), np.empty(size, np.int64)
    for subject in range(len(faults)):
        n_possible, named = 0, -1
        for row in range(starts[subject], starts[subject + 1]):
            code, later, route = cells[row], int(row > starts[subject]), int(entered[row])
            n_following = 0
            for state in range(size):
                reached = later == 0
                for i in range(n_possible):
                    reached |= routes[route, possible[i], state]
                following[n_following] = state
                n_following += reached & allowed[later, code, state]
            if n_following == 0:
                faults[subject] = row
                break
            n_possible = n_following
            for i in range(n_possible):
                possible[i] = following[i]
            if 0 < code <= size:
                if named >= 0:
                    counts[cells[named] - 1, code - 1] += 1
                    times[cells[named] - 1, code - 1] += time[row] - time[named]
                named = row


def _refuse(visits: Visits, node: Node, cells: Ints, faults: Ints, entered: Bools) -> NoReturn:
    table, row = visits.table, faults[0]
    spellings = ["", *node.states, *node.censored]
    earliers = visits.latest(cells != 0)[faults - 1]
    earlier, faults = earliers[0], faults[(cells[faults] == cells[row]) & (cells[earliers] == cells[earliers[0]])]
    now, before = spellings[cells[row]], spellings[cells[earlier]] if earlier >= 0 else "not seen"
    message = f'{table.place(visits.rows[row])}: {node.name} is "{now}" at {visits.when(row)}'
    if earlier >= 0:
        message += f' but was "{before}" at {visits.when(earlier)} (row {table.row_names[visits.rows[earlier]]})'
    direct = adjacency(node)
    if (node.members[cells[earlier]] @ closure(direct) @ node.members[cells[row]]) and earlier >= 0:
        timed = node.continuous or entered[row] or node.timed.any()
        message += ", and the jumps between them would each need a row" if timed else ", and earlier rows rule that out"
    else:
        message += f', and the model has no path from "{before}" to "{now}"'
    message += "."
    if others := [table.cell(visits.roles.subject, each) for each in visits.rows[faults[1:6]]]:
        count = "1 other subject does" if len(faults) == 2 else f"{len(faults) - 1:,} other subjects do"
        message += f" {count} the like ({listed(others, 4, quote='')})."
    remedy = "If a row is wrong or missing, correct the table."
    if before in node.states and now in node.states:
        message += f' If {node.name} can go from one to the other, add ["{before}", "{now}"] to its `transitions`.'
        if not (node.timed | node.terminal)[[cells[earlier] - 1, cells[row] - 1]].any():
            remedy = f'If the reading may be wrong, correct it, or add ["{before}", "{now}"] to `misclassified`.'
    raise DataError(f"{message} {remedy}", rows=visits.rows[faults])
