"""Choosing a penalty's strength, or a graph, by cross-validation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.engine.progress import report
from sojourn.jump.problem import Problem
from sojourn.jump.sparsity import Path, Sparsity
from sojourn.optimize.newton import FLAT, Loss, approach
from sojourn.optimize.tether import STRONGEST
from sojourn.optimize.tuning import CrossValidation, strength_grid

_STRENGTHS, _RATIO = 30, 2e-3
_PATIENCE = 3  # the path stops once this many weaker strengths have done clearly worse than the best
# Pulls to the crude fit that keep finite what the data cannot determine. Choosing a strength or graph bears more.
TETHER, _ROUGH_TETHER = FLAT / 100, FLAT
_ENOUGH = 1e-4  # a slope of the log-likelihood that is left


class Split(NamedTuple):
    training: Loss
    test_loglik: Callable[[Floats], float]
    test_size: float


class Losses(NamedTuple):
    """Those of the whole cohort and of its folds, by whatever kind of inference."""

    whole: Loss
    splits: list[Split]
    guess: Floats


class Selected(NamedTuple):
    parameters: Floats
    converged: bool
    sparsity: Sparsity  # after any adaptation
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


def select(problem: Problem, losses: Losses, sparsity: Sparsity, refit: bool) -> Selected:
    """With `refit`, a fold is scored by its unpenalised fit on the weights in use, as a learned graph will be used."""
    subjects, free = problem.population.weight, ~sparsity.penalised
    rough = problem.tether.on(losses.whole, _ROUGH_TETHER)
    null = approach(rough, losses.guess * free, problem.coordinates_of(np.flatnonzero(free)), 1e-10)
    splits = [each._replace(training=problem.tether.on(each.training, _ROUGH_TETHER)) for each in losses.splits]

    def selected(first_strength: float | None) -> Selected:
        def path_of(loss: Loss, size: float) -> Path:
            own = sparsity if first_strength is None else sparsity.adapted(loss, size, null, first_strength)
            return Path(loss, size, own, null)

        path = path_of(rough, subjects)
        folds = [_Fold(problem, each, path_of(each.training, subjects - each.test_size), null) for each in splits]
        strength, validation = _choose(path, folds, subjects, refit)
        tolerance = max(1e-7, _ENOUGH / subjects, 1e-3 * strength * refit)
        for pull in (TETHER, _ROUGH_TETHER, STRONGEST):  # the later ones for baselines that run too far to be followed
            whole = rough if refit else problem.tether.on(losses.whole, np.where(np.outer(free, free), pull, 0.0))
            final = Path(whole, subjects, path.sparsity, null)
            parameters, converged = final.solve(strength, tolerance, 300 if pull < STRONGEST else np.inf)
            if converged:
                break
        if converged and not refit:  # at extreme rates, rounding error may not allow more
            parameters = final.solve(strength, most_passes=50)[0]
        uses = [fold.uses[strength] for fold in folds]
        return Selected(parameters, converged, path.sparsity, strength, validation, uses)

    first = selected(None)
    return selected(first.strength) if sparsity.penalty.adaptive else first


def _choose(path: Path, folds: list["_Fold"], subjects: float, refit: bool) -> tuple[float, CrossValidation | None]:
    penalty = path.sparsity.penalty
    if penalty.strength != "cv":
        for fold in folds:
            fold.loss(penalty.strength, refit=False)
        return penalty.strength, None
    strengths, held_out = strength_grid(path.strongest() or 1.0, _STRENGTHS, _RATIO), []
    for place, strength in enumerate(strengths):
        held_out.append([fold.loss(strength, refit) for fold in folds])
        report("Cross-validating", place / _STRENGTHS)
        totals = np.nan_to_num(np.sum(held_out, axis=1), nan=np.inf)
        if place > _PATIENCE and (totals[-_PATIENCE:] > totals.min() + 1).all():
            break
    sizes = np.array([fold.split.test_size for fold in folds])
    validation = CrossValidation.of(strengths[: len(held_out)], np.array(held_out).T, sizes)
    # Strengths that choose the same graphs tie; the middle of such a run is the safest.
    tied = validation.strengths[validation.loss * subjects < validation.loss.min() * subjects + 0.1]
    strength = float(tied[len(tied) // 2]) if refit and penalty.rule == "best" else validation.chosen(penalty.rule)
    return strength, validation


class _Fold:
    def __init__(self, problem: Problem, split: Split, path: Path, start: Floats) -> None:
        self._problem, self.split, self._path, self._refitted = problem, split, path, start
        self._by_support: dict[bytes, float] = {}
        self.uses: dict[float, Bools] = {}

    def loss(self, strength: float, refit: bool) -> float:
        parameters, converged = self._path.solve(strength, max(1e-7, strength * (3e-2 if refit else 3e-3)))
        self.uses[strength] = in_use = self._path.sparsity.in_use(parameters)
        if not refit:
            return -self.split.test_loglik(parameters) if converged else np.nan
        if in_use.tobytes() not in self._by_support:
            coordinates = self._problem.coordinates_of(np.flatnonzero(in_use))
            self._refitted = approach(self.split.training, self._refitted * in_use, coordinates, decrement=0.05)
            self._by_support[in_use.tobytes()] = -self.split.test_loglik(self._refitted)
        return self._by_support[in_use.tobytes()]
