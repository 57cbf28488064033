"""Penalised fits: paths, the choice of strength, and the second, reweighted step."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.progress import report
from sojourn.engine.threads import each, slices
from sojourn.hazards.fitting.restarts import other_starts
from sojourn.hazards.objective import Objective
from sojourn.hazards.study import BaseStudy
from sojourn.optimize.newton import FLAT, Optimum
from sojourn.optimize.norms import Norm
from sojourn.optimize.penalties import Layout, Penalty, TotalVariation
from sojourn.optimize.proximal import TOLERANCE, PathSolver, Solution
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.tuning import CrossValidation, strength_grid
from sojourn.optimize.uncertainty import Uncertainty, Verdict

_FOLD_TOLERANCE = 1e-5  # far below the noise in a held-out score
_FALLEN = 1e-5  # a curvature that has fallen to this share of its start marks a coefficient that is running off
_FALLING = 1e-3  # likewise, where the solver has given up on the way
_PATIENCE = 20  # cross-validation stops this many strengths past a clear minimum


class PenalisedFit(NamedTuple):
    solution: Solution
    strength: float
    validation: CrossValidation | None
    verdicts: Ints  # for each coefficient


class Penalised:
    """A study with a penalty. If that is adaptive, its first step is settled here and repeated in each fold."""

    def __init__(
        self, study: BaseStudy, penalty: Penalty, new_solver: Callable[[Objective, Norm], PathSolver], random_state: int
    ) -> None:
        self.study, self.penalty, self._new_solver, self.random_state = study, penalty, new_solver, random_state
        outcomes, bins, _ = study.whole.shape
        self.layout = Layout(penalty.term_weights(study.terms), study.groups, outcomes, bins, study.steady, study.runs)
        self._tolerance = TOLERANCE / 100 if study.whole.size * len(study.terms) < 2e6 else TOLERANCE
        self._first_strength: float | None = None
        if penalty.adaptive:
            self._first_strength = self._choose(self._solver(study.whole))[0]

    def fit(self) -> PenalisedFit:
        solver = self._solver(self.study.whole)
        strength, validation = self._choose(solver)
        report("Fitting")
        if validation is None and solver.method == "auto":
            self._begin_from_sample(solver, strength)
        solver, solution = self._best(solver, strength)
        verdicts = self._verdicts(solver.norm, solution.coef, _FALLEN if solution.converged else _FALLING)
        if not solution.converged and (verdicts == Verdict.FLAT).any():  # what runs off is slow to meet a tight bound
            solution = solver.solve(strength, _FOLD_TOLERANCE)
        return PenalisedFit(solution, strength, validation, verdicts)

    def path(self, strengths: Floats | None) -> tuple[Floats, Iterator[tuple[int, Solution]]]:
        """The strengths, and each one's position and solution, strongest first."""
        solver = self._solver(self.study.whole)
        chosen = self._strengths(solver) if strengths is None else strengths

        def solutions() -> Iterator[tuple[int, Solution]]:
            for done, position in enumerate(np.argsort(-chosen, kind="stable")):
                report("Path", done / len(chosen))
                yield int(position), solver.solve(chosen[position], self._tolerance)

        return chosen, solutions()

    def _best(self, solver: PathSolver, strength: float) -> tuple[PathSolver, Solution]:
        def objective(solution: Solution) -> float:
            return solution.loss + strength * solver.norm.value(solution.coef)

        best = solver.solve(strength, TOLERANCE / 1_000)
        for outcome in range(len(best.coef)):
            for start in other_starts(self.study, best.coef[outcome], outcome):
                other = PathSolver(solver.loss, solver.norm, start=best.coef)
                other.coef[outcome] = start
                solution = other.solve(strength, TOLERANCE)
                if solution.converged and objective(solution) < objective(best) - TOLERANCE:
                    solver, best = other, solution
        return solver, best

    def _solver(self, objective: Objective) -> PathSolver:
        layout = self.layout if self.penalty.weights != "data" else self._weighted_by_data(objective)
        solver = self._new_solver(objective, self.penalty.norm(layout))
        if self._first_strength is None:
            return solver
        first = solver.solve(self._first_strength).coef
        pilot = first * self.study.features.deviation * self.study.features.factor / _negligible(objective)
        return self._new_solver(objective, self.penalty.norm(layout._replace(pilot=pilot)))

    def _begin_from_sample(self, solver: PathSolver, strength: float) -> None:
        whole = self.study.whole
        if whole.shape[0] == 1 and self.study.criterion.form is None:
            sample = self.study.sample(0, whole.events / np.prod(whole.shape))
            if sample is not None and (few := sample.whole).events:
                solver.begin_from(few, few.events / few.n / (whole.events / whole.n), strength)

    def _strengths(self, solver: PathSolver) -> Floats:
        whole = self.study.whole
        count, ratio = (50, 1e-3) if isinstance(self.penalty, TotalVariation) else (100, 1e-4)
        if self.study.census.events.sum() < 2 * np.prod(whole.shape):  # the fit would soon be saturated
            ratio = 0.05 if whole.is_additive else 0.01
        return strength_grid(solver.strongest() or 1.0, count, ratio)

    def _choose(self, solver: PathSolver) -> tuple[float, CrossValidation | None]:
        if self.penalty.strength != "cv":
            return float(self.penalty.strength), None
        validation = self._cross_validate(self._strengths(solver))
        return validation.chosen(self.penalty.rule), validation

    def _cross_validate(self, strengths: Floats) -> CrossValidation:
        """A fold's score is the loss of all subjects less that of the training ones (Verweij, van Houwelingen)."""
        study = self.study
        sizes, training, side_by_side = study.folds(self.penalty.folds, self.random_state)
        solvers = [self._solver(training(fold)) for fold in range(len(sizes))]
        losses = np.full((len(sizes), len(strengths)), np.nan)

        def advance(some: slice, fold: int) -> None:
            for position in range(some.start, some.stop):
                coef, loss, converged = solvers[fold].solve(strengths[position], _FOLD_TOLERANCE)
                if converged:
                    losses[fold, position] = sum(study.whole.value(coef)) - loss * (study.n - sizes[fold])

        for some in slices(len(strengths), 10):
            report("Cross-validation", some.start / len(strengths))
            list((each if side_by_side else map)(partial(advance, some), range(len(sizes))))
            validation = CrossValidation.of(strengths, losses, sizes)
            best = validation.loss.argmin()
            if (
                best < len(validation.loss) - _PATIENCE
                and validation.loss[-1] > (validation.loss + validation.se)[best]
            ):
                break
        return validation

    def _weighted_by_data(self, objective: Objective) -> Layout:
        """Bernstein's bound on each term's score where it has no effect, from the score's observed variance."""
        features, (_, bins, width), n = self.study.features, objective.shape, objective.n
        variances = objective.at(np.zeros(objective.shape), np.arange(width)).contrast_squares() / n
        if isinstance(self.penalty, TotalVariation):
            tail = np.cumsum(variances[:, ::-1], axis=1)[:, ::-1]
            shares = tail if self.penalty.anchored else tail * (1 - tail / np.maximum(tail[:, :1], 1e-300))
            first = int(bins > 1 and not self.penalty.anchored)
            roots = np.sqrt(np.maximum(shares, 1e-3 * shares[:, first:].mean() + 1e-300))
            return self.layout._replace(step_weights=roots / roots[:, first:].mean())
        level = np.log(20 * np.prod(objective.shape))
        bound = np.maximum(features.most - features.mean, features.mean - features.least) * features.factor
        weights = np.sqrt(2 * level * variances.mean(axis=(0, 1)) / n) + level * bound / (3 * n)
        return self.layout._replace(weights=np.where(weights > 0, weights, 1.0))

    def _verdicts(self, norm: Norm, coef: Floats, fallen: float) -> Ints:
        """A penalty determines what it touches. The data must determine the rest: unpenalised terms, and levels."""
        whole, verdicts = self.study.whole, np.zeros(coef.shape, int)
        free = np.flatnonzero(norm.prox(np.ones(coef.shape), np.full(coef.shape[-1], 1e100)).min(axis=(0, 1)) > 0.5)
        if not len(free):
            return verdicts
        used = np.union1d(free, np.flatnonzero(coef.any(axis=(0, 1))))
        chosen = np.searchsorted(used, free)
        before, after = whole.curvature(None, used, False), whole.curvature(coef[..., used], used, False)
        levels = [
            _of_levels(own, whole.joined_curvature(at, used)) for own, at in ((before, None), (after, coef[..., used]))
        ]
        in_runs = np.isin(free, np.concatenate([free[:0], *self.study.runs]))
        loose = (self.layout.weights[free] == 0) & ~self.study.steady[free]
        for k in range(len(coef)):
            level = chosen[~in_runs | (self.layout.weights[free] == 0)]
            verdicts[k][:, used[level]] = _judged(levels[0][k], levels[1][k], level, fallen)
            for d in range(coef.shape[1] if loose.any() else 0):
                verdicts[k, d, free[loose]] = _judged(before[k, d], after[k, d], chosen[loose], fallen)
        return verdicts


def _negligible(objective: Objective) -> float:
    """About one standard error of a standardised coefficient."""
    events = max(objective.events, 1.0) / objective.shape[0]
    if not objective.is_additive:
        return float(events**-0.5)
    pairs = zip(objective.parts, objective.exposures(np.zeros(objective.shape)), strict=True)
    time = sum(exposure.time @ part.axis.spans for part, exposure in pairs)
    return float(events**0.5 / (time / objective.shape[0]))


def _of_levels(by_bin: Floats, joined: Floats | None) -> Floats:
    """Each outcome's curvature in moves that are the same in every bin."""
    if joined is None:
        return np.asarray(by_bin.sum(axis=1))
    return np.asarray(joined.reshape(len(joined), *by_bin.shape[1:3] * 2).sum(axis=(1, 3)))


def _judged(before: Floats, after: Floats, terms: Ints, fallen: float) -> Ints:
    """Compare curvatures, matrices or diagonals, at the start and at the optimum."""
    if before.ndim == 1:
        return np.where(before[terms] == 0, Verdict.VOID, Verdict.FLAT * (after[terms] < fallen * before[terms]))
    before, after = before[np.ix_(terms, terms)], after[np.ix_(terms, terms)]
    scale = np.sqrt(np.where(np.diag(before) > 0, np.diag(before), 1))
    sizes, directions = np.linalg.eigh(before / np.outer(scale, scale))
    directions, seen = directions / scale[:, None], sizes > 1e-6
    basis = directions[:, seen] * np.sqrt(FLAT / fallen / sizes[seen])
    coordinates = Coordinates(
        basis, np.linalg.qr(directions[:, ~seen] * (np.abs(directions[:, ~seen] * scale[:, None]) > 1e-3)).Q
    )
    optimum = Optimum(np.zeros(len(terms)), 0.0, basis.T @ after @ basis, coordinates, True)
    return Uncertainty.at(optimum).errors(np.eye(len(terms)))[1]
