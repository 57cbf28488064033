"""Rows, for fitting or for predicting, with the features of their subjects' prescriptions added."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.hazards.drugs.doses import Doses, Signal, default_step, drugs_in, signals
from sojourn.hazards.drugs.exposures import Exposures, LagSpline
from sojourn.hazards.drugs.recutting import MAX_PIECES_OF_ROWS, beside, cut_rows
from sojourn.hazards.moving.dosage import Dosage
from sojourn.hazards.moving.forecasts import Takers
from sojourn.hazards.moving.study import MovingStudy
from sojourn.hazards.questions.accumulation import Histories
from sojourn.hazards.state import HazardState
from sojourn.hazards.study import Study
from sojourn.records.features import Features
from sojourn.records.scales import Scales
from sojourn.records.sources import Source
from sojourn.records.spells import Spells
from sojourn.records.times import TIME_TOLERANCE

# Cutting rows at the event times is the quicker way if that makes few pieces, in all or for each change of a dose.
_FEW_PIECES = 30_000
_FEW_PIECES_A_DOSE = 3
_MOST_PIECES_FOR_SCALES = 2_000_000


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
    on_demand: bool,
    needs_scales: bool,
) -> Exposed:
    """`matrix` has a row for each spell. `on_demand` allows features that are computed only at the event times."""
    subjects, doses = _doses(settings, source, column, refuse=known is None and settings.unknown_subjects == "refuse")
    drugs = drugs_in(settings, doses) if known is None else known.drugs
    found, times = signals(settings, doses, drugs), np.unique(spells.stop[spells.events.any(axis=0)])
    moving, takers = [signal for signal in found if not signal.response.is_stepwise], subjects[spells.rows]
    step = 0.0 if known is None else known.step
    if known is None and moving:
        step = settings.step or (0.0 if on_demand else default_step(moving, spells.stop.max()))
    cut = partial(cut_rows, found, takers, spells.start, spells.stop, matrix, step, times)
    if moving and not step and (pieces := _pieces_at(times, moving)) > _few_pieces(moving):

        def scales(study: MovingStudy) -> Scales:
            """Those of the rows that cutting makes, so that a penalty means the same on either route."""
            if pieces <= _MOST_PIECES_FOR_SCALES:
                return Features.of(rows := cut().matrix, np.arange(rows.shape[0]))
            return study.scales_at_risk(
                [isinstance(own, LagSpline) for own, terms in settings.terms(drugs) for _ in terms]
            )

        dosage = Dosage.of(found, subjects.max() + 1, TIME_TOLERANCE * np.abs(spells.stop).mean())
        make_study = partial(MovingStudy.of, scales if needs_scales else None, dosage=dosage, takers=takers)
        matrix = beside(matrix, dosage.at(takers, spells.stop))
        return Exposed(spells, matrix, np.arange(len(spells)), drugs, step, make_study)
    parent, start, stop, matrix = cut()
    order = np.lexsort((stop, spells.stratum[parent]))
    is_first, is_last = (np.diff(parent, prepend=-1) != 0)[order], (np.diff(parent, append=-1) != 0)[order]
    own = spells.take(parent[order])
    own = replace(own, entry=np.where(is_first, own.entry, start[order]), stop=stop[order], events=own.events & is_last)
    return Exposed(own, matrix, order, drugs, step)


def exposed_histories(
    settings: Exposures,
    source: Source,
    column: str,
    histories: Histories,
    rows: Ints,
    state: HazardState,
    times: Floats,
) -> Histories:
    """Give `histories`, whose segments are these `rows` of the table, their features up to the last of `times`."""
    subjects, doses = _doses(settings, source, column, refuse=False)
    found = signals(settings, doses, state.drugs)
    if not state.step and not all(signal.response.is_stepwise for signal in found):
        dosage = Dosage.of(found, subjects.max() + 2, TIME_TOLERANCE * np.abs(times).mean())
        return histories._replace(takers=Takers(dosage, subjects[rows] % (subjects.max() + 2)))  # no id, no doses
    start = np.where(np.isfinite(histories.start), histories.start, 0.0)
    stop = np.maximum(np.minimum(histories.stop, times.max()), start)
    parent, start, stop, matrix = cut_rows(found, subjects[rows], start, stop, histories.matrix, state.step, times)
    start = np.where(np.diff(parent, prepend=-1) != 0, histories.start[parent], start)
    order = np.argsort(parent, kind="stable")
    own = parent[order]
    return Histories(
        histories.owner[own], start[order], stop[order], histories.stratum[own], histories.offset[own], matrix[order]
    )


def _pieces_at(times: Floats, moving: list[Signal]) -> int:
    """About how many pieces come of cutting rows at each of these times at which a feature moves."""
    return int(sum(np.diff(np.searchsorted(times, signal.stretches()[1:]), axis=0).sum() for signal in moving))


def _few_pieces(moving: list[Signal]) -> float:
    doses = sum(len(signal.end) for signal in moving)
    return max(_FEW_PIECES, min(_FEW_PIECES_A_DOSE * doses, MAX_PIECES_OF_ROWS / 3))


def _doses(settings: Exposures, source: Source, column: str, refuse: bool) -> tuple[Ints, Doses]:
    """The number of each row's subject, and the doses by the same numbers."""
    table = source.holding(column)
    subjects = table.subjects(column)
    found, first_rows = np.unique(subjects, return_index=True)
    ids = table.ids(column, first_rows[found >= 0])
    owner = table.name if refuse else None
    return subjects, Doses.read(settings, source.prescriptions, settings.subject or column, ids, owner)
