"""Quadratic models of a loss: each minimises itself plus a penalty, and learns from the steps that follow."""

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.engine.kernel import kernel
from sojourn.optimize.elastic import ElasticSolver, add_outer, descend, dot, times
from sojourn.optimize.fista import fista, violation
from sojourn.optimize.norms import Elastic, Norm

_RIDGE = 1e-6  # relative to the diagonal; keeps a singular or rounded Hessian positive definite
_SMALL = 100  # coefficients
_TRIAL_SWEEPS = 12
_TRIAL_WORK = 20_000  # multiplications: a small block gets more sweeps


class Diagonal:
    """A diagonal, rescaled after each step as Barzilai and Borwein do. It needs no matrix."""

    memory = 8  # the objective may rise, as long as it stays below the highest of this many last values

    def __init__(self, diagonal: Floats, norm: Norm) -> None:
        self.norm = norm
        floor = max(1e-30 * diagonal.max(initial=0.0), 1e-100)
        self.step = 1 / norm.levelled(np.maximum(diagonal, np.maximum(1e-6 * diagonal.max(axis=(0, 1)), floor)))
        self._stretch = 1.0

    def assess(self, coef: Floats, gradient: Floats, strength: float, tolerance: Floats) -> tuple[float, float]:
        """The worst violation of the optimality conditions, in tolerances, and the penalty."""
        gap = (violation(coef, gradient, self.norm, strength, self.step) / tolerance).max(initial=0.0)
        return float(gap), strength * self.norm.value(coef)

    def minimum(self, coef: Floats, gradient: Floats, strength: float, tolerance: Floats, gap: float) -> Floats:
        """While the `gap` that `assess` found is wide, a rough one will do."""
        step = self.step * self._stretch
        return self.norm.prox(coef - step * gradient, step * strength)

    def learn(self, move: Floats, change: Floats) -> None:
        if (seen := float(np.vdot(move, change))) > 0:
            self._stretch = float(np.clip(np.vdot(move / self.step, move) / seen, 1e-6, 1e6))


class Blocks(Diagonal):
    """A dense matrix for each outcome and bin, or for all an outcome's bins, improved after each step by BFGS."""

    memory = 1

    def __init__(self, blocks: Floats, norm: Norm, shape: tuple[int, ...]) -> None:
        """`shape` is that of the coefficients."""
        diagonal = np.einsum("kdii->kdi", blocks)
        super().__init__(diagonal.reshape(shape), norm)
        diagonal += _RIDGE * np.abs(diagonal) + 1e-12 / self.step.reshape(diagonal.shape)
        self.blocks = np.ascontiguousarray(blocks)
        self._stack = self.blocks.reshape(blocks.shape[0] * blocks.shape[1], *blocks.shape[2:])
        self._vectors, self._factors = np.empty((len(self._stack), 2, blocks.shape[2])), np.empty((len(self._stack), 2))

    def minimum(self, coef: Floats, gradient: Floats, strength: float, tolerance: Floats, gap: float) -> Floats:
        def slope(point: Floats) -> Floats:
            return gradient + (self.blocks @ (point - coef).reshape(*self.blocks.shape[:3], 1)).reshape(coef.shape)

        return fista(slope, coef, self.norm, strength, self.step, tolerance * max(0.3, gap / 300), most_steps=2_000)[0]

    def learn(self, move: Floats, change: Floats) -> None:
        _secant_update(self._stack, move.ravel(), change.ravel(), self._vectors, self._factors)


class ElasticBlocks(Blocks):
    """The same under the lasso and its kin, whose steps are compiled."""

    def __init__(self, blocks: Floats, norm: Elastic, shape: tuple[int, ...]) -> None:
        super().__init__(blocks, norm, shape)
        self._l1, self._l2, self._steps = ((own + np.zeros(shape)).ravel() for own in (norm.l1, norm.l2, self.step))
        self._solvers: dict[int, ElasticSolver] = {}  # of the blocks where plain coordinate descent has crawled
        self._is_hard = np.zeros(len(self._stack), bool)

    def assess(self, coef: Floats, gradient: Floats, strength: float, tolerance: Floats) -> tuple[float, float]:
        return _assess(coef.ravel(), gradient.ravel(), self._l1, self._l2, float(strength), self._steps, tolerance)

    def minimum(self, coef: Floats, gradient: Floats, strength: float, tolerance: Floats, gap: float) -> Floats:
        """A small problem is solved in full at once, which costs less than a further step."""
        share = 0.3 if len(self._l1) <= _SMALL else max(0.3, gap / 300)
        work = np.empty((5, *self._stack.shape[:2]))
        arguments = self._l1, self._l2, float(strength), tolerance, share, self._is_hard
        if _try_descent(self._stack, coef.ravel(), gradient.ravel(), *arguments, work):
            return work[0].reshape(coef.shape)
        for cell in np.flatnonzero(self._is_hard).tolist():
            if cell not in self._solvers:
                self._solvers[cell] = ElasticSolver(self._stack[cell])
            self._solvers[cell].minimise(*work[:, cell])
        if (np.abs(work[0]) < 1e100).all():  # a loss that is not convex may have no minimum
            return work[0].reshape(coef.shape)
        return Diagonal.minimum(self, coef, gradient, strength, tolerance, gap)

    def learn(self, move: Floats, change: Floats) -> None:
        super().learn(move, change)
        for cell, solver in self._solvers.items():
            for vector, factor in zip(self._vectors[cell], self._factors[cell], strict=True):
                solver.changed(vector, factor)


def model_of(curvature: Floats, norm: Norm, shape: tuple[int, ...]) -> Diagonal:
    if curvature.ndim < 4:
        return Diagonal(curvature, norm)
    return ElasticBlocks(curvature, norm, shape) if isinstance(norm, Elastic) else Blocks(curvature, norm, shape)


@kernel
def _secant_update(stack: Floats, move: Floats, change: Floats, vectors: Floats, factors: Floats) -> None:
    """BFGS on each block whose curvature along the move was about as modelled: it gains factors * outer(vectors)."""
    size = stack.shape[1]
    for cell in range(len(stack)):
        step, seen, expected = move[cell * size : (cell + 1) * size], vectors[cell, 0], vectors[cell, 1]
        times(stack[cell], step, expected)
        for i in range(size):
            seen[i] = change[cell * size + i]
        found, modelled = dot(step, seen), dot(step, expected)
        factors[cell, 0] = factors[cell, 1] = 0.0
        if 0.1 * modelled < found < 10 * modelled:
            factors[cell, 0], factors[cell, 1] = 1 / found, -1 / modelled
            add_outer(stack[cell], seen, 1 / found)
            add_outer(stack[cell], expected, -1 / modelled)


@kernel
def _assess(
    coef: Floats, gradient: Floats, l1: Floats, l2: Floats, strength: float, steps: Floats, tolerance: Floats
) -> tuple[float, float]:
    gap = penalty = 0.0
    for i in range(len(coef)):
        point, reach = coef[i] - steps[i] * gradient[i], steps[i] * strength
        shrunk = (point - min(max(point, -reach * l1[i]), reach * l1[i])) / (1 + reach * l2[i])
        own = abs(coef[i] - shrunk) / (steps[i] * tolerance[i % len(tolerance)])
        gap = max(gap, own if own < np.inf else np.inf)
        penalty += l1[i] * abs(coef[i]) + l2[i] * coef[i] ** 2 / 2
    return gap, strength * penalty


@kernel
def _try_descent(
    stack: Floats,
    coef: Floats,
    gradient: Floats,
    l1: Floats,
    l2: Floats,
    strength: float,
    tolerance: Floats,
    share: float,
    is_hard: Bools,
    work: Floats,
) -> bool:
    """Lay out the arguments of `descend` in `work`, and try it on each block not yet known to be hard."""
    size, is_done = stack.shape[1], True
    for cell in range(len(stack)):
        best, slope, own_l1, own_l2, bound = work[0, cell], work[1, cell], work[2, cell], work[3, cell], work[4, cell]
        for j in range(size):
            i = cell * size + j
            best[j], slope[j], bound[j] = coef[i], gradient[i], share * tolerance[i % len(tolerance)]
            own_l1[j], own_l2[j] = strength * l1[i], strength * l2[i]
        sweeps = max(_TRIAL_SWEEPS, _TRIAL_WORK // max(size**2, 1))
        is_hard[cell] = is_hard[cell] or not descend(stack[cell], best, slope, own_l1, own_l2, bound, sweeps)
        for j in range(size):
            is_hard[cell] |= not abs(best[j]) < 1e100
        is_done &= not is_hard[cell]
    return is_done
