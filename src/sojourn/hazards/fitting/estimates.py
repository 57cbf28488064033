"""Coefficients on the user's scale, and the rows in which a result shows them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats, Ints
from sojourn.errors import listed
from sojourn.hazards.fitting.baselines import baseline_of
from sojourn.hazards.fitting.clustering import Clustered, rivalries
from sojourn.hazards.fitting.penalised import PenalisedFit
from sojourn.hazards.fitting.unpenalised import OutcomeFit
from sojourn.hazards.objective import Objective, Position
from sojourn.hazards.slots.smooth import SmoothProfile
from sojourn.hazards.state import Baseline, Errors, Smooth, held
from sojourn.hazards.study import BaseStudy
from sojourn.optimize.uncertainty import Verdict
from sojourn.results.result import Row

_RUN_OFF = 10.0  # a log hazard ratio for one standard deviation
_SEPARATES = "no finite estimate: it separates the events from the others at risk"


class Estimates(NamedTuple):
    """The arrays have the shape (outcomes, bins, terms). An error that does not exist is NaN."""

    coef: Floats
    se: Floats
    verdicts: Ints
    loss: float
    converged: bool
    baselines: list[Baseline | Smooth]  # of each part
    smooth: list[SmoothProfile]  # likewise, if they are smooth
    details: dict[str, Any]
    fits: list[OutcomeFit] | None = None
    errors: list[Errors] | None = None

    @classmethod
    def unpenalised(cls, study: BaseStudy, fits: list[OutcomeFit], robust: bool) -> "Estimates":
        coef, se, verdicts = (
            np.zeros(study.whole.shape),
            np.full(study.whole.shape, np.nan),
            np.zeros(study.whole.shape, int),
        )
        for k, fit in enumerate(fits):
            own_se, judged = fit.uncertainty.errors(np.eye(fit.loss.size))
            coef[k][:, fit.loss.terms] = fit.loss.coef(fit.parameters)
            se[k][:, fit.loss.terms] = np.append(own_se, np.nan)[fit.loss.labels]
            verdicts[k][:, fit.loss.terms] = np.append(judged, 0)[fit.loss.labels]
        pairs = ((fit.loss.objective, fit.loss.at(fit.parameters)) for fit in fits)
        loss, baselines, smooth = _baselines(study, pairs, study.features.factor)
        errors_are = "clustered" if robust else "sandwich" if study.criterion.additive else "model-based"
        factor, converged = study.features.factor, all(fit.converged for fit in fits)
        errors, parts = [_errors(study, fit) for fit in fits], len(baselines) // len(fits)
        if robust and converged:
            people = study.census.stratum_subjects
            outcomes = [Clustered.of(fit, baselines[k * parts :][:parts], people) for k, fit in enumerate(fits)]
            baselines = [baseline for each in outcomes for baseline in each.baselines]
            errors = _with_clusters(study, errors, outcomes)
        details = {"errors": errors_are}
        return cls(coef * factor, se * factor, verdicts, loss, converged, baselines, smooth, details, fits, errors)

    @classmethod
    def penalised(cls, study: BaseStudy, fit: PenalisedFit) -> "Estimates":
        coef, terms = fit.solution.coef, np.arange(len(study.terms))
        outcomes = map(study.whole.of_outcome, range(len(coef)))
        loss, baselines, smooth = _baselines(
            study, ((own, own.at(coef[[k]], terms)) for k, own in enumerate(outcomes)), None
        )
        details: dict[str, Any] = {"strength": fit.strength}
        if fit.validation is not None:
            details["cross_validation"] = {key: values.tolist() for key, values in fit.validation._asdict().items()}
        original, se = coef * study.features.factor + 0.0, np.full(coef.shape, np.nan)
        return cls(original, se, fit.verdicts, loss, fit.solution.converged, baselines, smooth, details)

    def rows(self, study: BaseStudy, is_varying: bool) -> list[Row]:
        events, rows = study.roles.events, []
        labels = [study.bins.label(d) if is_varying else {} for d in range(len(study.bins))]
        for k, event in enumerate(events):
            outcome: Row = {"event": event} if len(events) > 1 else {}
            coef, se, verdicts = (values[k].T.tolist() for values in (self.coef, self.se, self.verdicts))
            for j, (term, steady) in enumerate(zip(study.terms, study.steady.tolist(), strict=True)):
                for d, label in enumerate([{}] if steady else labels):
                    row = {**outcome, "term": term, **label, "estimate": coef[j][d]}
                    row["se"] = se[j][d] if se[j][d] == se[j][d] else None
                    if verdicts[j][d] or not self.converged:
                        row |= {"estimate": None, "se": None, "note": self._why(study, k, d, j)}
                    rows.append(row)
        return rows

    def _why(self, study: BaseStudy, outcome: int, bin: int, term: int) -> str:
        if not self.converged:
            size = abs(self.coef[outcome, bin, term]) * study.features.deviation[term]
            has_run_off = self.verdicts[outcome, bin, term] == Verdict.FLAT or (
                size > _RUN_OFF and not study.criterion.additive
            )
            return _SEPARATES if has_run_off else "not converged"
        if study.features.constant[term]:
            return "constant column"
        if self.verdicts[outcome, bin, term] == Verdict.FLAT:
            return _SEPARATES
        void = np.flatnonzero((self.verdicts[outcome, bin] == Verdict.VOID) & ~study.features.constant)
        if self.fits is not None:
            fit = self.fits[outcome]
            labels = fit.loss.labels[bin]
            directions = np.vstack([fit.uncertainty.void, np.zeros(fit.uncertainty.void.shape[1])])[labels]
            shared = np.abs(directions @ directions[np.searchsorted(fit.loss.terms, term)])
            void = np.intersect1d(void, fit.loss.terms[shared > 1e-9])
        others = [study.terms[j] for j in void if j != term]
        return f"collinear with {listed(others, 3)}" if others else "constant among those at risk at every event"


def _baselines(
    study: BaseStudy, outcomes: Iterable[tuple[Objective, Position]], factor: Floats | None
) -> tuple[float, list[Baseline | Smooth], list[SmoothProfile]]:
    """With the loss, less any penalty on them."""
    loss, baselines, smooth, people = 0.0, [], [], study.census.stratum_subjects
    for k, (objective, position) in enumerate(outcomes):
        loss += position.value - position.penalty
        baselines += [
            baseline_of(position, index, part, k, factor, people) for index, part in enumerate(objective.parts)
        ]
        smooth += [profile for profile in position.profiles if isinstance(profile, SmoothProfile)]
    return loss, baselines, smooth


def _errors(study: BaseStudy, fit: OutcomeFit) -> Errors:
    factor = np.zeros(fit.loss.size + 1)
    factor[fit.loss.labels] = study.features.factor[fit.loss.terms]
    lift = fit.lift * factor[:-1, None] if study.criterion.additive else None
    return Errors(*map(held, (fit.loss.terms, fit.loss.labels, fit.uncertainty.root * factor[:-1, None], lift)))


def _with_clusters(study: BaseStudy, errors: list[Errors], outcomes: list[Clustered]) -> list[Errors]:
    weights, squares = study.census.event_weights
    errors = [
        replace(own, mixing=held(outcome.mixing()), event_weight=float(factor))
        for own, outcome, factor in zip(errors, outcomes, squares / weights, strict=True)
    ]
    if study.roles.outcomes != "competing" or len(outcomes) == 1:
        return errors
    return [
        replace(own, rivalry=held(each)) for own, each in zip(errors, rivalries(study.whole, outcomes), strict=True)
    ]
