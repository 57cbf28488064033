"""How a fitted hazard model agrees with data: residuals, concordance and the Brier score."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.threads import add
from sojourn.errors import DataError, ModelError
from sojourn.hazards.opening import needs_of
from sojourn.hazards.questions.accumulation import Histories
from sojourn.hazards.questions.dosing import Dosing
from sojourn.hazards.questions.metrics import brier_scores
from sojourn.hazards.study import Study
from sojourn.hazards.varying import Bins
from sojourn.records.features import listed_rows
from sojourn.records.large.partitioning import Needs
from sojourn.records.sources import matrix_of
from sojourn.records.times import checked_times


@dataclass(eq=False, repr=False, kw_only=True)
class HazardRegression(Dosing):
    """A fit keeps no copy of its data, so these methods take the data, or any other like it."""

    questions: ClassVar[dict[str, str]] = {
        "survival": "predict_survival",
        "cumulative-hazard": "predict_cumulative_hazard",
        "incidence": "predict_incidence",
        "risk": "_risk_table",
        "baseline": "baseline_cumulative_hazard",
        "change-points": "change_points",
        "lag-curve": "lag_curve",
    }

    def _needs_to_answer(self, what: str, options: dict[str, Any]) -> tuple[Needs, str] | None:
        settings, state = self._usable()
        is_by_row = what in ("survival", "cumulative-hazard", "incidence", "risk")
        if not is_by_row or settings.exposures is not None or np.size(options.get("given", 0)) > 1:
            return None
        return needs_of(settings, state)._replace(subject=settings.subject if options.get("path") else None), "row"

    def martingale_residuals(self, X: Any, y: Any = None, *, event: str | None = None) -> Floats:
        """Observed less expected events for each row, in the table's order; NaN for a row that was left out."""
        with self._working():
            study, outcome = self._study_of(X, y), self._outcome(event)
            residuals = np.zeros(len(study.spells))
            for part in study.whole.parts:
                if part.outcome == outcome:
                    slope = study.whole.fitted(part, self._internal_coef(study), np.arange(len(study.terms))).slope
                    residuals -= np.bincount(part.rows, slope, len(residuals))
        rows, size = study.spells.rows, len(study.source)
        sums = np.bincount(rows, residuals / study.spells.weight, size)
        return np.where(np.bincount(rows, minlength=size) > 0, sums, np.nan)

    def schoenfeld_residuals(self, X: Any, y: Any = None, *, event: str | None = None) -> Any:
        """A frame of the events in order of time: each one's covariates less their mean among those at risk."""
        with self._working():
            study, outcome = self._study_of(X, y), self._outcome(event)
            terms, rows, residuals = np.arange(len(study.terms)), [], []
            for part in study.whole.parts:
                if part.outcome == outcome:
                    contrasts = partial(
                        part.loss.contrasts, study.whole.fitted(part, self._internal_coef(study), terms)
                    )
                    residuals.append(sum(study.whole.mapped(contrasts, part, block, terms) for block in part.blocks))
                    rows.append(part.rows[part.loss.event_rows])
        places, times = study.spells.rows[np.concatenate(rows)], study.spells.stop[np.concatenate(rows)]
        order = np.lexsort((places, times))
        columns = {"(row)": places[order], "(time)": times[order]}
        return self._frame(columns | dict(zip(study.terms, np.hstack(residuals)[:, order], strict=True)))

    def concordance(self, X: Any, y: Any = None, *, event: str | None = None) -> float:
        """Harrell's C: how often a row with an event scores higher than one of its stratum that is still at risk."""
        with self._working():
            study, outcome = self._study_of(X, y), self._outcome(event)
            coef = np.reshape(self._fit.state.coefficients[outcome], (len(study.bins), -1))
            counts = add(study.ordered_pairs(cell, coef[cell.bin]) for cell in study.bins.cells(study.spells, outcome))
        if not counts.sum() > 0:
            raise DataError("No event has another row at risk to compare it with, so there is no concordance.")
        return float((counts[0] + counts[2] / 2) / counts.sum())

    def brier_score(self, X: Any, y: Any = None, *, times: Any) -> Floats:
        """The mean squared error of predicted survival at each time, weighted for censoring: lower is better."""
        if self._fit.settings.exposures is not None:
            raise ModelError("The Brier score needs fixed covariates, and exposures change. Use score or concordance.")
        with self._working():
            study, times = self._study_of(X, y), checked_times(times)
            spells = study.spells
            if len(study.roles.events) > 1 or (spells.start != 0).any() or len(spells.subject_weights) < len(spells):
                raise ModelError("The Brier score needs one outcome, and one row from time 0 for each subject.")
            if times.max() >= spells.stop.max():
                raise DataError(f"Nobody is followed beyond {spells.stop.max():g}. Ask for the score at earlier times.")
            survival = np.exp(-self._accumulator(None, 1).cumulative(self._histories_of(study), times, False)[0])
            return brier_scores(next(Bins().cells(spells, 0)).stays, times, survival)

    def _study_of(self, X: Any, y: Any) -> Study:
        settings, state = self._usable()
        return settings._study(X, y, None, state)

    def _histories_of(self, study: Study) -> Histories:
        """Each of the study's rows, from the start of time on."""
        spells, forever = study.spells, np.full(len(study.spells), np.inf)
        rows = listed_rows(slice(0, len(spells)))
        strata = self._strata(study.source, spells.rows)
        return Histories(rows, -forever, forever, strata, spells.offset, matrix_of(study.covariates, study.matrix_rows))
