"""Rows, for fitting or for predicting, with the features of their subjects' prescriptions added."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.hazards.accumulation import Histories
from sojourn.hazards.doses import Doses, choose_step, drugs_in, signals
from sojourn.hazards.exposures import Exposures
from sojourn.hazards.recutting import cut_rows
from sojourn.hazards.state import HazardState
from sojourn.hazards.study import Study
from sojourn.records.sources import Source
from sojourn.records.spells import Spells


class Exposed(NamedTuple):
    spells: Spells
    matrix: Any
    matrix_rows: Ints
    drugs: list[str]
    step: float
    make_study: Callable[..., Study] = Study


def exposed_spells(
    settings: Exposures,
    source: Source,
    column: str,
    spells: Spells,
    matrix: Any,
    known: HazardState | None,
    is_cox: bool,
) -> Exposed:
    """`matrix` has a row for each spell. A Cox model needs its features only at the event times."""
    subjects, doses = _doses(settings, source, column, refuse=known is None and settings.unknown_subjects == "refuse")
    drugs = drugs_in(settings, doses) if known is None else known.drugs
    found, times = signals(settings, doses, drugs), np.unique(spells.stop[spells.events.any(axis=0)])
    step = choose_step(settings, found, spells.stop.max(), times if is_cox else None) if known is None else known.step
    parent, start, stop, matrix = cut_rows(found, subjects[spells.rows], spells.start, spells.stop, matrix, step, times)
    order = np.lexsort((stop, spells.stratum[parent]))
    is_first, is_last = (np.diff(parent, prepend=-1) != 0)[order], (np.diff(parent, append=-1) != 0)[order]
    cut = spells.take(parent[order])
    cut = replace(cut, entry=np.where(is_first, cut.entry, start[order]), stop=stop[order], events=cut.events & is_last)
    return Exposed(cut, matrix, order, drugs, step)


def exposed_histories(
    settings: Exposures,
    source: Source,
    column: str,
    histories: Histories,
    rows: Ints,
    state: HazardState,
    times: Floats,
) -> Histories:
    """Cut `histories`, whose segments are these `rows` of the table, up to the last of `times`."""
    subjects, doses = _doses(settings, source, column, refuse=False)
    start = np.where(np.isfinite(histories.start), histories.start, 0.0)
    stop = np.maximum(np.minimum(histories.stop, times.max()), start)
    found = signals(settings, doses, state.drugs)
    parent, start, stop, matrix = cut_rows(found, subjects[rows], start, stop, histories.matrix, state.step, times)
    start = np.where(np.diff(parent, prepend=-1) != 0, histories.start[parent], start)
    order = np.argsort(parent, kind="stable")
    own = parent[order]
    return Histories(
        histories.owner[own], start[order], stop[order], histories.stratum[own], histories.offset[own], matrix[order]
    )


def _doses(settings: Exposures, source: Source, column: str, refuse: bool) -> tuple[Ints, Doses]:
    """The number of each row's subject, and the doses by the same numbers."""
    table = source.holding(column)
    subjects = table.subjects(column)
    found, first_rows = np.unique(subjects, return_index=True)
    ids = table.ids(column, first_rows[found >= 0])
    owner = table.name if refuse else None
    return subjects, Doses.read(settings, source.prescriptions, settings.subject or column, ids, owner)
