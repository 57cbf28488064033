"""Penalties on the weights: what they act on, and paths over their strength."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.errors import ModelError
from sojourn.jump.blueprint import Given
from sojourn.jump.cohort import Cohort
from sojourn.jump.graph import Graph
from sojourn.jump.problem import Problem
from sojourn.optimize.newton import Loss, secant_update
from sojourn.optimize.norms import Norm
from sojourn.optimize.penalties import Layout, Penalty, stem_of
from sojourn.optimize.proximal import DenseLoss, PathSolver

Arc = tuple[int, int]  # (parent, child)

_LONGEST_STEP = 3.0  # of any parameter


class Sparsity(NamedTuple):
    """The penalty is norm(scale * parameters)."""

    penalty: Penalty
    layout: Layout
    scale: Floats
    arcs: dict[Arc, list[int]]  # the parameters of each arc that may drop out

    @classmethod
    def of(cls, problem: Problem, penalty: Penalty, learners: list[int] | None = None) -> "Sparsity":
        """A group is one term of one component, over all its transitions. With `learners`, it is an arc into one."""
        rates = problem.rates
        effects = {rates.index_of(effect): effect for effect in reversed(rates.free_effects)}
        indices = sorted(effects)
        weights, scale, keys = np.zeros(rates.size), np.ones(rates.size), list[object](range(rates.size))
        weights[indices] = penalty.term_weights([effects[index].term for index in indices])
        arcs: dict[Arc, list[int]] = {}
        deviations = _Deviations(problem)
        for index, effect in effects.items():
            child = rates.graph.transitions[effect.transition].node
            keys[index] = (child, stem_of(effect.term))
            scale[index] = (
                deviations.of(effect.feature, effect.given)
                if penalty.standardize
                else 1 / rates.blueprint.spread[effect.feature]
            )
            if learners is not None and child in learners and effect.given:
                if len(effect.given) > 1 or effect.feature:
                    raise ModelError(f'"{effect.term}" names a parent that is still to be learned. List the parents.')
                arcs.setdefault((effect.given[0][0], child), []).append(index)
            elif learners is not None:
                weights[index] = 0.0
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        layout = Layout(weights, np.array([numbers[key] for key in keys]))
        return cls(penalty, layout, scale, dict(sorted(arcs.items())))

    @property
    def norm(self) -> Norm:
        return self.penalty.norm(self.layout)

    @property
    def penalised(self) -> Bools:
        return self.layout.weights > 0

    def adapted(self, loss: Loss, subjects: float, null: Floats, strength: float) -> "Sparsity":
        """Eased on the weights that a first fit at `strength` finds large, beside their errors at the `null` fit."""
        first, information = Path(loss, subjects, self, null).solve(strength)[0], loss.evaluate(null, True).curvature
        assert information is not None
        return self._replace(layout=self.layout._replace(pilot=(first * np.sqrt(np.diag(information)))[None, None]))

    def in_use(self, parameters: Floats) -> Bools:
        return ~self.penalised | (parameters != 0)


class _Deviations:
    """Population standard deviations over rows. A parent's dummy has that of the rows that show the parent's state."""

    def __init__(self, problem: Problem) -> None:
        population = problem.population
        sums, squares, *counts = population.total("moments", partial(_moments, problem.rates.graph))
        self._means = sums / population.n_rows
        variances = squares / population.n_rows - self._means**2
        self._variances = variances * (variances > 1e-12 * self._means**2)
        self._shares = [each / max(each.sum(), 1) for each in counts]

    def of(self, feature: int, given: Given) -> float:
        share = np.prod([self._shares[node][state] for node, state in given])
        return float(np.sqrt(share * self._variances[feature] + share * (1 - share) * self._means[feature] ** 2)) or 1.0


def _moments(graph: Graph, cohort: Cohort) -> tuple[Any, ...]:
    """The features' sums and sums of squares, and then how many rows show each component's live states."""
    counts = (
        np.bincount(cells, minlength=node.n_codes)[1 : 1 + len(node.states)] * ~node.terminal
        for node, cells in zip(graph.nodes, cohort.codes, strict=True)
    )
    return cohort.features.sum(axis=0), np.einsum("ij,ij->j", cohort.features, cohort.features), *counts


class Path:
    """Minimises loss / subjects + strength * penalty, each time from the last solution."""

    def __init__(self, loss: Loss, subjects: float, sparsity: Sparsity, start: Floats) -> None:
        self.sparsity, self._scaled = sparsity, _Scaled(loss, subjects, sparsity.scale, start)
        dense = DenseLoss(self._scaled.slope, self._scaled.curvature, len(start))
        self._solver = PathSolver(dense, sparsity.norm, start=(start * sparsity.scale)[None, None])

    def strongest(self) -> float:
        return self._solver.strongest()

    def solve(self, strength: float, tolerance: float = 1e-7, most_passes: float = np.inf) -> tuple[Floats, bool]:
        self._scaled.refreshes, self._scaled.passes_left = 0, most_passes
        solution = self._solver.solve(strength, tolerance)
        return solution.coef.ravel() / self.sparsity.scale, solution.converged


class _Scaled:
    """A loss for each subject, on the penalty's scale.

    In thin data the cheap likeness of its Hessian is a poor one. The Hessian itself then takes over; since that costs a
    pass for each parameter, it is kept up by secant updates for as many passes.
    """

    def __init__(self, loss: Loss, subjects: float, scale: Floats, start: Floats) -> None:
        self._loss, self._subjects, self._scale = loss, subjects, scale
        self.refreshes, self.passes_left = 0, np.inf
        self._latest, self._gradient = start, np.zeros(len(start))
        self._hessian: Floats | None = None
        self._age = 0

    def slope(self, coef: Floats) -> tuple[float, Floats]:
        parameters, self.passes_left = coef / self._scale, self.passes_left - 1
        # A leap along a flat direction would land among extreme rates, where passes are dear.
        if self.passes_left < 0 or np.abs(step := parameters - self._latest).max() > _LONGEST_STEP:
            return np.inf, np.zeros(len(coef))
        point = self._loss.evaluate(parameters, curved=False)
        if np.isfinite(point.gradient).all():
            if self._hessian is not None:
                self._hessian = secant_update(self._hessian, step, point.gradient - self._gradient)
            self._latest, self._gradient, self._age = parameters, point.gradient, self._age + 1
        return point.value / self._subjects, point.gradient / self._scale / self._subjects

    def curvature(self, coef: Floats) -> Floats:
        parameters, size, self.refreshes = coef / self._scale, len(coef), self.refreshes + 1
        if self.refreshes <= max(5, size / 5):
            self._hessian = None
        elif self._hessian is None or self._age > size:
            sizes, turn = np.linalg.eigh(np.nan_to_num(self._loss.hessian(parameters, np.eye(size))))
            self._hessian, self._age = turn * np.abs(sizes) @ turn.T, 0
        curvature = self._loss.evaluate(parameters, curved=True).curvature if self._hessian is None else self._hessian
        assert curvature is not None
        return (curvature / np.outer(self._scale, self._scale) + 1e-6 * np.eye(size)) / self._subjects
