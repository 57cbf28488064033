"""Fitting, paths and scores, which Cox, Aalen and PoissonSieve share."""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.errors import DataError, FitWarning, ModelError, listed
from sojourn.hazards.fitting.estimates import Estimates
from sojourn.hazards.fitting.penalised import Penalised
from sojourn.hazards.fitting.unpenalised import fit_outcome, free_labels
from sojourn.hazards.objective import Objective
from sojourn.hazards.opening import Given
from sojourn.hazards.soundness import is_sound
from sojourn.hazards.specification import Specification, is_nuclear
from sojourn.hazards.state import Baseline, HazardState, Smooth, held, shareable
from sojourn.hazards.study import BaseStudy
from sojourn.hazards.varying import Bins
from sojourn.optimize.norms import Norm
from sojourn.optimize.proximal import PathSolver
from sojourn.optimize.tuning import CrossValidation, checked_strengths
from sojourn.records.large.partitioning import Means
from sojourn.results.result import Result, Row, finite
from sojourn.settings import names_in


class Path(NamedTuple):
    """Solutions at a series of strengths. `coefs[i]` has the shape of `coef_`, and is NaN if it did not converge."""

    strengths: Floats
    coefs: Floats
    terms: list[str]
    converged: Bools


@dataclass(eq=False, repr=False, kw_only=True)
class HazardModel(Specification):
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        memory: str | int | None = None,
        client: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Fit to a table, or to covariates `X` and outcomes `y`.

        `X` is a frame, a file, an array or a sparse matrix. `y` is scikit-survival's structured array, or a frame
        with the columns that the settings name. A table is streamed within a `memory` budget such as "2GB", or fitted
        by the workers of a Dask `client`. A fit that is stopped resumes from its `checkpoint` file.
        """
        settings, given = self._checked(), Given(X, y, sample_weight, Means(memory, client, checkpoint))
        with self._working():
            study = given.study(settings)
            if not settings._is_penalised:
                estimates = settings._unpenalised(study, [free_labels(study)] * len(study.roles.events))
            else:
                estimates = Estimates.penalised(study, settings._penalised(study).fit())
            return self._keep(settings, *self._findings(settings, study, estimates), given.for_checks)

    def path(
        self,
        X: Any,
        y: Any = None,
        strengths: Any = None,
        sample_weight: Any = None,
        *,
        memory: str | int | None = None,
        client: Any = None,
    ) -> Path:
        """Solve at many strengths of the penalty; by default, down from the one that leaves nothing penalised in."""
        settings = self._checked()
        with self._working():
            wanted = None if strengths is None else checked_strengths(strengths)
            if settings.penalty is None:
                raise ModelError("A path needs a penalty. Set one, such as penalty=Lasso().")
            study = Given(X, y, sample_weight, Means(memory, client)).study(settings)
            chosen, solutions = settings._penalised(study).path(wanted)
            coefs, converged = np.empty((len(chosen), *study.whole.shape)), np.empty(len(chosen), bool)
            for position, solution in solutions:
                coefs[position], converged[position] = solution.coef * study.features.factor, solution.converged
        if not converged.all():
            coefs[~converged] = np.nan
            warnings.warn(f"The path did not converge at {listed(chosen[~converged], quote='')}.", FitWarning, 2)
        return Path(chosen, settings._shaped(coefs), study.terms, converged)

    def refit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, memory: str | int | None = None, client: Any = None
    ) -> Self:
        """A new fit, with errors and no penalty, of the terms and steps that this one selected.

        Its errors ignore the selection, so they are too small unless the data are new.
        """
        settings, state = self._usable()
        if is_nuclear(settings.penalty):
            raise ModelError("A nuclear penalty selects no terms or steps, so there is nothing to refit.")
        plain, given = replace(settings, penalty=None), Given(X, y, sample_weight, Means(memory, client))
        with self._working():
            study = given.study(plain, state, is_fitting=True)
            estimates = plain._unpenalised(study, [_selected(own, study) for own in np.asarray(state.coefficients)])
            study.notes.append("This is a refit of what a penalty selected: errors and p-values ignore that selection.")
            estimates.details["errors"] += ", ignoring selection"
            model = copy.copy(plain)
            return model._keep(plain, *model._findings(plain, study, estimates), given.for_checks)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, memory: str | int | None = None, client: Any = None
    ) -> float:
        """Minus the loss per subject: higher is better. The loss of Cox is minus the log partial likelihood."""
        settings, state = self._usable()
        with self._working():
            given = Given(X, y, sample_weight, Means(memory, client))
            study = given.study(settings, state, trained=getattr(self, "_roster", None))
            return -self._held_out_loss(study) / study.n

    @property
    def coef_(self) -> Floats:
        """(terms,), with a further axis for the bins if they vary and for the outcomes if there are several.

        A coefficient that the data cannot determine is NaN.
        """
        return self._fit.settings._shaped(self._coefficients)

    @property
    def terms_(self) -> list[str]:
        return list(self._fit.state.terms)

    @property
    def n_features_in_(self) -> int:
        return len(self._fit.state.terms)

    @property
    def cuts_(self) -> Floats:
        """Where the pieces of `OverTime` meet."""
        return np.array(self._fit.state.cuts)

    @property
    def strength_(self) -> float:
        return float(self._fit.result.details.get("strength", 0.0))

    @property
    def cv_(self) -> CrossValidation | None:
        """The cross-validation curve, with its `best` and `one_se` strengths."""
        curve = self._fit.result.details.get("cross_validation")
        return None if curve is None else CrossValidation(**{key: np.array(values) for key, values in curve.items()})

    def change_points(self) -> Any:
        """A frame with a row for each step in a coefficient: when it happens, and the values before and after."""
        settings, state = self._usable()
        if settings.varying is None:
            raise ModelError("The coefficients are constant, so they have no change points. Set varying.")
        coef = self._coefficients.swapaxes(1, 2)
        k, j, d = np.nonzero(np.abs(np.diff(coef)) > 0)
        columns = {"event": np.array(state.events)[k]} if len(state.events) > 1 else {}
        columns["term"] = np.array(state.terms, str)[j]
        columns |= {"rank": d + 2} if state.ranks else {"time": np.array(state.cuts, float)[d]}
        return self._frame(columns | {"before": coef[k, j, d], "after": coef[k, j, d + 1]})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.time is None
        return tags

    def _tables(self, study: BaseStudy, estimates: Estimates) -> dict[str, list[Row]]:
        return {"coefficients": estimates.rows(study, self.varying is not None)}

    def _held_out_loss(self, study: BaseStudy) -> float:
        return study.whole.value(self._internal_coef(study))[0]

    def _unpenalised(self, study: BaseStudy, labels: list[Ints]) -> Estimates:
        robust = bool(self.cluster or study.census.irregular) if self.robust is None else self.robust
        if robust and study.n_clusters == 1:
            raise DataError("All the rows are in one cluster, so there are no robust errors. Set robust to false.")
        fits = [fit_outcome(study, k, own, robust, self._start) for k, own in enumerate(labels)]
        return Estimates.unpenalised(study, fits, robust)

    def _penalised(self, study: BaseStudy) -> Penalised:
        assert self.penalty is not None
        return Penalised(study, self.penalty, partial(self._new_solver, study), self.random_state)

    def _new_solver(self, study: BaseStudy, objective: Objective, norm: Norm) -> PathSolver:
        form = study.criterion.form  # with no level, the loss is far from convex, and FISTA would crawl
        return PathSolver(objective, norm, "auto" if form is not None and form.level is None else self.solver)

    def _start(self, study: BaseStudy, outcome: int, labels: Ints) -> Floats | None:
        """The parameters from which Newton's method is to finish, if another solver comes first."""
        return None

    def _findings(self, settings: Self, study: BaseStudy, estimates: Estimates) -> tuple[HazardState, Result, str]:
        census = study.census
        undetermined = np.flatnonzero(estimates.verdicts | (not estimates.converged))
        state = HazardState(
            study.design,
            study.terms,
            list(study.roles.events),
            study.strata,
            held(census.stratum_subjects),
            held(study.features.centre),
            held(estimates.coef),
            held(undetermined),
            study.end,
            [each for each in estimates.baselines if isinstance(each, Baseline)],
            [each for each in estimates.baselines if isinstance(each, Smooth)],
            study.criterion.form,
            cuts=study.bins.cuts,
            ranks=study.bins.ranks,
            baseline_strength=study.details.get("baseline_strength", 0.0),
            drugs=list(study.drugs),
            step=study.step,
            errors=estimates.errors,
        )
        counts = {"subjects": census.subjects} if settings.subject else {}
        counts |= {"rows": census.rows, "events": int(census.events.sum())}
        is_additive = study.criterion.additive
        loglik = None if is_additive or not estimates.converged else finite(-estimates.loss)
        tables = settings._tables(study, estimates)
        result = Result(
            type(self).__name__,
            loglik,
            estimates.converged,
            counts,
            tables,
            study.notes,
            estimates.details | study.details,
            not is_additive,
        )
        self._roster = study.roster()
        return state, result, study.frame_kind

    def _usable(self) -> tuple[Self, HazardState]:
        if not self.converged_:
            raise ModelError("The fit did not converge, so it cannot be used. Simplify the model, or add a penalty.")
        return self._fit.settings, self._fit.state

    @property
    def _coefficients(self) -> Floats:
        """(outcomes, bins, terms), with NaN for those that are not estimates."""
        state = self._fit.state
        coef = np.array(state.coefficients, float).reshape(len(state.events), len(self._bins), -1)
        coef.flat[np.asarray(state.undetermined, int)] = np.nan
        return coef

    def _internal_coef(self, study: BaseStudy) -> Floats:
        """The fitted coefficients, for a study of other data, whose features are not rescaled."""
        return np.asarray(self._fit.state.coefficients, float).reshape(study.whole.shape)

    def _is_sound(self) -> bool:
        settings, state, result = self._fit.settings, self._fit.state, self._fit.result
        return (
            is_sound(state, len(self._bins), not result.multiplicative)
            and result.multiplicative != settings._criterion.additive
            and (state.form is None) != hasattr(settings, "baseline")
            and bool(settings.strata or state.strata == [""])
            and (state.design is None or settings._terms(state.design.names, state.drugs).terms == state.terms)
            and (settings.time is None or len(names_in(settings.event)) == len(state.events))
        )

    def _state_to_save(self) -> HazardState:
        return shareable(self._fit.state)

    @property
    def _bins(self) -> Bins:
        return self._fit.settings._bins_of(self._fit.state)

    def _shaped(self, coef: Floats) -> Floats:
        """From (..., outcomes, bins, terms) to the user's (..., terms[, bins][, outcomes])."""
        coef = coef.swapaxes(-1, -3)
        coef = coef if self.varying is not None else coef[..., 0, :]
        return coef if coef.shape[-1] > 1 else coef[..., 0]


def _selected(coef: Floats, study: BaseStudy) -> Ints:
    """Labels that tie the coefficients, (bins, terms), that a penalty left equal, and hold its zeros."""
    is_new = (np.diff(coef, axis=0, prepend=np.nan) != 0).T
    for run in study.runs:
        is_new[run[1:], 0] = np.diff(coef[0, run]) != 0
    labels = np.cumsum(is_new & (coef.T != 0)).reshape(is_new.shape).T - 1
    return np.where(coef != 0, labels, -1)
