"""Choosing a penalty's strength, or a graph, by cross-validation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.engine.progress import report
from sojourn.jump.problem import Problem
from sojourn.jump.sparsity import Path, Sparsity
from sojourn.optimize.newton import Slope, approach
from sojourn.optimize.penalties import Penalty
from sojourn.optimize.tuning import CrossValidation, strength_grid

_STRENGTHS, _RATIO = 30, 2e-3
_PATIENCE = 3  # the path stops once this many weaker strengths have done clearly worse than the best


class Split(NamedTuple):
    training: Slope
    test_loglik: Callable[[Floats], float]
    test_size: float


class Losses(NamedTuple):
    """Those of the whole cohort and of its folds, by whatever kind of inference."""

    whole: Slope
    splits: list[Split]
    guess: Floats


class Selected(NamedTuple):
    parameters: Floats
    converged: bool
    strength: float
    validation: CrossValidation | None
    in_folds: list[Bools]  # the parameters that each fold uses at that strength

    def details(self, prefix: str = "") -> dict[str, Any]:
        found: dict[str, Any] = {f"{prefix}strength": self.strength}
        if self.validation:
            found[f"{prefix}cross_validation"] = {
                name: each.tolist() for name, each in self.validation._asdict().items()
            }
        return found


def select(problem: Problem, losses: Losses, sparsity: Sparsity, penalty: Penalty, refit: bool) -> Selected:
    """With `refit`, a fold is scored by its unpenalised fit on the weights in use, as a learned graph will be used."""
    subjects, free = problem.population.weight, ~sparsity.penalised
    null = approach(losses.whole, losses.guess * free, problem.coordinates_of(np.flatnonzero(free)), 1e-6)
    path, validation = Path(losses.whole, subjects, sparsity, null), None
    folds = [_Fold(problem, split, subjects - split.test_size, sparsity, null) for split in losses.splits]
    if penalty.strength == "cv":
        strengths, held_out = strength_grid(path.strongest(), _STRENGTHS, _RATIO), []
        for place, strength in enumerate(strengths):
            held_out.append([fold.loss(strength, refit) for fold in folds])
            report("Cross-validating", place / _STRENGTHS)
            totals = np.nan_to_num(np.sum(held_out, axis=1), nan=np.inf)
            if place > _PATIENCE and (totals[-_PATIENCE:] > totals.min() + 1).all():
                break
        sizes = np.array([split.test_size for split in losses.splits])
        validation = CrossValidation.of(strengths[: len(held_out)], np.array(held_out).T, sizes)
        # Strengths that choose the same graphs tie; the middle of such a run is the safest.
        tied = validation.strengths[validation.loss * subjects < validation.loss.min() * subjects + 0.1]
        strength = float(tied[len(tied) // 2]) if refit and penalty.rule == "best" else validation.chosen(penalty.rule)
    else:
        strength = penalty.strength
        for fold in folds:
            fold.loss(strength, refit=False)
    parameters, converged = path.solve(strength, max(1e-7, 1e-3 * strength * refit))
    return Selected(parameters, converged, strength, validation, [fold.uses[strength] for fold in folds])


class _Fold:
    def __init__(self, problem: Problem, split: Split, subjects: float, sparsity: Sparsity, start: Floats) -> None:
        self._problem, self._split, self._sparsity, self._refitted = problem, split, sparsity, start
        self._path = Path(split.training, subjects, sparsity, start)
        self._by_support: dict[bytes, float] = {}
        self.uses: dict[float, Bools] = {}

    def loss(self, strength: float, refit: bool) -> float:
        parameters, converged = self._path.solve(strength, max(1e-7, strength * (3e-2 if refit else 3e-3)))
        self.uses[strength] = in_use = self._sparsity.in_use(parameters)
        if not refit:
            return -self._split.test_loglik(parameters) if converged else np.nan
        if in_use.tobytes() not in self._by_support:
            coordinates = self._problem.coordinates_of(np.flatnonzero(in_use))
            self._refitted = approach(self._split.training, self._refitted * in_use, coordinates, decrement=0.05)
            self._by_support[in_use.tobytes()] = -self._split.test_loglik(self._refitted)
        return self._by_support[in_use.tobytes()]
