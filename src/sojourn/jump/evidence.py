"""What the rows say about each path: which cells count, which jumps are timed, and where follow-up ends."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Ints
from sojourn.engine.partitions import Partitions
from sojourn.errors import DataError, counted
from sojourn.jump.graph import BLANK, Graph, Node
from sojourn.jump.visits import NoUsableRows, Visits, with_covariates


def usable(visits: Visits, graph: Graph, measured_at_death: bool) -> Visits:
    """Keep each subject's follow-up, from the first row that shows a state to the last, and the cells that count.

    Components whose every jump is timed get their state in every row.
    """
    return _followed(with_covariates(_with_paths(_followed(_until_death(visits, graph, measured_at_death)), graph)))


def with_future(visits: Visits, graph: Graph, measured_at_death: bool) -> Visits:
    """As `usable`, but the living keep their later rows, which give a path of covariates; and nobody is left out."""
    visits = _until_death(visits, graph, measured_at_death)
    latest = visits.latest(np.logical_or.reduce(visits.codes))
    lasts = history_ends(visits)
    is_future = np.arange(len(visits)) > visits.spread(lasts)
    keep = (latest >= 0) | visits.spread(latest[lasts] < 0)
    keep &= ~(is_future & visits.spread(np.logical_or.reduce(deaths(visits, graph)[:, lasts])))
    visits = _with_paths(visits.where(keep), graph)
    return replace(visits, codes=visits.codes * ~is_future[keep])


def history_ends(visits: Visits) -> Ints:
    """Each subject's last row that shows a state, or else their first."""
    shown_at = np.where(np.logical_or.reduce(visits.codes), np.arange(len(visits)), 0)
    return np.maximum(np.maximum.reduceat(shown_at, visits.starts[:-1]), visits.starts[:-1])


def entries(visits: Visits, graph: Graph) -> Bools:
    """(components, rows): whether the row times an entry to the state that it shows."""
    entered = np.zeros(visits.codes.shape, bool)
    for node, cells, enters in zip(graph.nodes, visits.codes, entered, strict=True):
        if node.timed.any():
            names_state = (cells != BLANK) & (cells <= len(node.states))
            latest = cells if names_state.all() else np.append(cells, BLANK)[visits.latest(names_state)]
            enters[1:] = node.flagged(node.timed)[cells[1:]] & (cells[1:] != latest[:-1])
            enters &= ~visits.is_first
    return entered


def deaths(visits: Visits, graph: Graph) -> Bools:
    """(components, rows): whether the row shows a terminal state."""
    dead = np.zeros(visits.codes.shape, bool)
    for node, cells, shows in zip(graph.nodes, visits.codes, dead, strict=True):
        if node.terminal.any():
            shows[:] = node.flagged(node.terminal)[cells]
    return dead


class Starts(NamedTuple):
    """What subjects' first rows show of one component."""

    counts: Ints  # of each state
    uncertain: int  # the subjects with follow-up who start unseen


def starts(visits: Visits, graph: Graph) -> tuple[Starts, ...]:
    firsts = visits.starts[:-1]
    followed = np.diff(visits.starts) > 1
    found = []
    for node, cells in zip(graph.nodes, visits.codes[:, firsts], strict=True):
        counts = np.bincount(cells, minlength=node.n_codes)[1 : 1 + len(node.states)]
        open_codes = node.members[:, node.live].sum(axis=1) > 1
        found.append(Starts(counts, int(open_codes[cells[followed]].sum())))
    return tuple(found)


def follow_up_notes(visits: Partitions[Visits], graph: Graph) -> list[str]:
    notes = []
    single, last_deaths = visits.total(partial(_endings, graph))
    if single:
        notes.append(f"{counted(single, 'subject')} with only one usable row could add nothing to the fit.")
    if last_deaths and not all(node.fully_timed for node in graph.nodes):
        early, at_visits = visits.total(partial(_early_endings, graph, max(last_deaths)))
        if at_visits > 0.9 * early:
            notes.append(
                "Deaths are timed exactly, but survivors' records seem to end at their last visit. If a death after "
                "that visit would have been recorded, death rates are too high: give each survivor a last row at the "
                "end of follow-up that says only that they were alive."
            )
    return notes


def _endings(graph: Graph, visits: Visits) -> tuple[int, list[float]]:
    """The subjects with a single row, and the time of the last timed death, if there is one."""
    lasts = visits.starts[1:] - 1
    pairs = zip(graph.nodes, visits.codes[:, lasts], strict=True)
    deaths = lasts[np.any([node.flagged(node.terminal & node.timed)[cells] for node, cells in pairs], axis=0)]
    return int(np.count_nonzero(np.diff(visits.starts) == 1)), [visits.time[deaths].max()] if len(deaths) else []


def _early_endings(graph: Graph, last_death: float, visits: Visits) -> tuple[int, int]:
    """The survivors who are last seen before the last death, and those of them who are last seen at a visit."""
    lasts = visits.starts[1:] - 1
    pairs = list(zip(graph.nodes, visits.codes[:, lasts], strict=True))
    is_dead = np.any([node.flagged(node.terminal)[cells] for node, cells in pairs], axis=0)
    is_visit = np.any([node.flagged(~node.terminal)[cells] for node, cells in pairs if not node.fully_timed], axis=0)
    is_early = ~is_dead & (visits.time[lasts] < last_death)
    return int(is_early.sum()), int((is_early & is_visit).sum())


def _until_death(visits: Visits, graph: Graph, measured_at_death: bool) -> Visits:
    dead = deaths(visits, graph)
    dies = np.logical_or.reduce(dead)
    if not dies.any():
        return visits
    table = visits.table
    last_death = np.roll(visits.latest(dies), 1)
    late = np.flatnonzero((last_death >= 0) & ~visits.is_first & visits.codes.any(axis=0))
    if len(late):
        death = last_death[late[0]]
        name = graph.nodes[dead[:, death].argmax()].name
        others = len(np.unique(visits.subject[late])) - 1
        raise DataError(
            f"{table.place(visits.rows[late[0]])}: there is a row at {visits.when(late[0])}, but {name} was already "
            f'"{table.cell(name, visits.rows[death])}", which is terminal, at {visits.when(death)} '
            f"(row {table.row_names[visits.rows[death]]})."
            + (f" The same goes for {counted(others, 'other subject')}." if others else "")
            + " Remove the rows after a terminal state, or correct their times.",
            rows=visits.rows[late],
        )
    if len(twice := np.flatnonzero(dead.sum(axis=0) > 1)):
        first, second = (graph.nodes[i].name for i in np.flatnonzero(dead[:, twice[0]])[:2])
        cause = f", and {second} is terminal too, but only one of them can have stopped the process"
        table.refuse(visits.rows[twice], first, cause, "Empty one of the two cells.")
    codes = visits.codes.copy()
    rows = np.flatnonzero(dies)
    timed = np.array([node.flagged(node.timed)[cells] for node, cells in zip(graph.nodes, codes[:, rows], strict=True)])
    is_exact = (timed & dead[:, rows]).any(axis=0)
    codes[:, rows] *= dead[:, rows] | (is_exact & (timed | measured_at_death))
    return replace(visits, codes=codes)


def _followed(visits: Visits) -> Visits:
    shows = np.logical_or.reduce(visits.codes)
    if not shows.any():
        message = f"{visits.table.name} has no usable row that shows a state. Check the components' columns."
        raise NoUsableRows(message, visits.omitted)
    if shows[visits.starts[:-1]].all() and shows[visits.starts[1:] - 1].all():
        return visits
    latest = visits.latest(shows)
    return visits.where((latest >= 0) & (np.arange(len(visits)) <= visits.spread(latest[visits.starts[1:] - 1])))


def _with_paths(visits: Visits, graph: Graph) -> Visits:
    codes = visits.codes.copy()
    for node, cells in zip(graph.nodes, codes, strict=True):
        if node.fully_timed and not cells.all():
            _fill_path(cells, node, visits)
    return replace(visits, codes=codes)


def _fill_path(cells: Ints, node: Node, visits: Visits) -> None:
    """With a row for every jump, a state holds until the next row that shows another."""
    firsts = visits.starts[:-1]
    unseen = cells[firsts] == BLANK
    if len(node.live) == 1:
        cells[firsts[unseen]] = 1 + node.live[0]
    elif unseen.any():
        # The first state shown was there from the start, unless its row times an entry to it.
        shown_at = np.minimum.reduceat(np.where(cells != BLANK, np.arange(len(cells)), len(cells)), firsts)[unseen]
        shown = np.append(cells, BLANK)[shown_at]
        is_entry = node.flagged(node.terminal if node.continuous else node.timed)[shown]
        cells[firsts[unseen]] = np.where(is_entry, BLANK, shown)
    cells[:] = np.append(cells, BLANK)[visits.latest(cells != BLANK)]
