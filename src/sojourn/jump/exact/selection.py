"""Choosing a penalty's strength, or a graph, by cross-validation of the exact likelihood."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.engine.progress import report
from sojourn.jump.cohort import Cohort
from sojourn.jump.exact.fitting import Footing, smoothed
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.problem import Problem
from sojourn.jump.sparsity import Path, Sparsity
from sojourn.optimize.newton import approach
from sojourn.optimize.penalties import Penalty
from sojourn.optimize.tuning import CrossValidation, strength_grid

_STRENGTHS, _RATIO = 30, 2e-3
_PATIENCE = 3  # the path stops once this many weaker strengths have done clearly worse than the best


class Selected(NamedTuple):
    parameters: Floats
    converged: bool
    strength: float
    validation: CrossValidation | None
    in_folds: list[Bools]  # the parameters that each fold uses at that strength


def select(
    problem: Problem,
    footing: Footing,
    sparsity: Sparsity,
    penalty: Penalty,
    folds: list[tuple[Cohort, Cohort]],
    refit: bool,
) -> Selected:
    """With `refit`, a fold is scored by its unpenalised fit on the weights in use, as a learned graph will be used."""
    likelihood, subjects = footing.likelihood, float(problem.cohort.weights.sum())
    loss = smoothed(likelihood)
    null = approach(
        loss, footing.guess * ~sparsity.penalised, problem.coordinates_of(np.flatnonzero(~sparsity.penalised)), 1e-6
    )
    path = Path(loss, subjects, sparsity, null)
    strength, validation, uses = penalty.strength, None, []
    trials = [_Fold(problem, likelihood.breaks, sparsity, null, *fold) for fold in folds]
    if strength == "cv":
        strengths, sizes = strength_grid(path.strongest(), _STRENGTHS, _RATIO), np.array([fold.size for fold in trials])
        losses: list[list[float]] = []
        for place, each in enumerate(strengths):
            losses.append([fold.held_out(each, refit) for fold in trials])
            report("Cross-validating", place / _STRENGTHS)
            totals = np.nan_to_num(np.sum(losses, axis=1), nan=np.inf)
            if place > _PATIENCE and (totals[-_PATIENCE:] > totals.min() + 1).all():
                break
        validation = CrossValidation.of(strengths[: len(losses)], np.array(losses).T, sizes)
        # Strengths that choose the same graphs tie; the middle of such a run is the safest.
        tied = validation.strengths[validation.loss * subjects < validation.loss.min() * subjects + 0.1]
        strength = float(tied[len(tied) // 2]) if refit and penalty.rule == "best" else validation.chosen(penalty.rule)
        uses = [fold.uses[strength] for fold in trials]
    else:
        for fold in trials:
            fold.held_out(strength, refit=False)
            uses.append(fold.uses[strength])
    return Selected(*path.solve(strength, 1e-3 * strength if refit else 1e-7), strength, validation, uses)


class _Fold:
    def __init__(
        self, problem: Problem, breaks: Floats, sparsity: Sparsity, start: Floats, train: Cohort, test: Cohort
    ) -> None:
        self._problem, self._sparsity, self._refitted = problem, sparsity, start
        self._loss, self._test = (
            smoothed(Likelihood(problem.rates, train, breaks)),
            Likelihood(problem.rates, test, breaks),
        )
        self._path = Path(self._loss, float(train.weights.sum()), sparsity, start)
        self._by_support: dict[bytes, float] = {}
        self.size = float(test.weights.sum())
        self.uses: dict[float, Bools] = {}

    def held_out(self, strength: float, refit: bool) -> float:
        parameters, converged = self._path.solve(strength, max(1e-7, strength * (3e-2 if refit else 3e-3)))
        self.uses[strength] = in_use = self._sparsity.in_use(parameters)
        if not refit:
            return -self._test.loglik(parameters) if converged else np.nan
        if in_use.tobytes() not in self._by_support:
            coordinates = self._problem.coordinates_of(np.flatnonzero(in_use))
            self._refitted = approach(self._loss, self._refitted * in_use, coordinates, decrement=0.05)
            self._by_support[in_use.tobytes()] = -self._test.loglik(self._refitted)
        return self._by_support[in_use.tobytes()]
