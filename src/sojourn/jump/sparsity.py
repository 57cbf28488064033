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
from sojourn.optimize.newton import Loss
from sojourn.optimize.norms import Norm
from sojourn.optimize.penalties import Layout, Penalty, stem_of
from sojourn.optimize.proximal import DenseLoss, PathSolver

Arc = tuple[int, int]  # (parent, child)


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
        self.sparsity, self._refreshes, scale = sparsity, 0, sparsity.scale

        def slope(coef: Floats) -> tuple[float, Floats]:
            point = loss.evaluate(coef / scale, curved=False)
            return point.value / subjects, point.gradient / scale / subjects

        def curvature(coef: Floats) -> Floats:
            self._refreshes += 1
            if self._refreshes <= max(5, len(scale) / 5):
                products = loss.evaluate(coef / scale, curved=True).curvature
                assert products is not None
            else:  # in thin data the cheap likeness is a poor one, and has by now cost about as much as the Hessian
                sizes, turn = np.linalg.eigh(np.nan_to_num(loss.hessian(coef / scale, np.eye(len(scale)))))
                products = turn * np.abs(sizes) @ turn.T
            return (products / np.outer(scale, scale) + 1e-6 * np.eye(len(scale))) / subjects

        self._solver = PathSolver(
            DenseLoss(slope, curvature, len(scale)), sparsity.norm, start=(start * scale)[None, None]
        )

    def strongest(self) -> float:
        return self._solver.strongest()

    def solve(self, strength: float, tolerance: float = 1e-7) -> tuple[Floats, bool]:
        self._refreshes = 0
        solution = self._solver.solve(strength, tolerance)
        return solution.coef.ravel() / self.sparsity.scale, solution.converged
