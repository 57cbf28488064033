"""Quadratic models of a loss: each minimises itself plus a penalty, and learns from the steps that follow."""

import numpy as np
from scipy.linalg import blas

from sojourn.arrays import Floats
from sojourn.optimize.elastic import ElasticSolver
from sojourn.optimize.fista import fista
from sojourn.optimize.norms import Elastic, Norm

_RIDGE = 1e-6  # relative to the diagonal; keeps a singular or rounded Hessian positive definite


class Diagonal:
    """A diagonal, rescaled after each step as Barzilai and Borwein do. It needs no matrix."""

    memory = 8  # the objective may rise, as long as it stays below the highest of this many last values

    def __init__(self, diagonal: Floats, norm: Norm) -> None:
        self.norm = norm
        floor = max(1e-30 * diagonal.max(initial=0.0), 1e-100)
        self.step = 1 / norm.levelled(np.maximum(diagonal, np.maximum(1e-6 * diagonal.max(axis=(0, 1)), floor)))
        self._stretch = 1.0

    def minimum(self, coef: Floats, gradient: Floats, strength: float, tolerance: Floats) -> Floats:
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
        self.blocks = blocks
        self._solvers = {cell: ElasticSolver(blocks[cell]) for cell in np.ndindex(blocks.shape[:2])}

    def minimum(self, coef: Floats, gradient: Floats, strength: float, tolerance: Floats) -> Floats:
        if not isinstance(self.norm, Elastic):

            def slope(point: Floats) -> Floats:
                return gradient + self._times(point - coef)

            return fista(slope, coef, self.norm, strength, self.step, tolerance, most_steps=2_000)[0]
        best = coef.copy()
        arrays = [
            self._by_block(own)
            for own in (best, gradient.copy(), strength * self.norm.l1, strength * self.norm.l2, tolerance)
        ]
        for cell, solver in self._solvers.items():
            solver.minimise(*(own[cell] for own in arrays))
        is_bounded = (np.abs(best) < 1e100).all()  # a loss that is not convex may have no minimum
        return best if is_bounded else super().minimum(coef, gradient, strength, tolerance)

    def learn(self, move: Floats, change: Floats) -> None:
        move, change, expected = map(self._by_block, (move, change, self._times(move)))
        modelled, seen = (move * expected).sum(axis=-1), (move * change).sum(axis=-1)
        for k, d in zip(*np.nonzero((seen > 0.1 * modelled) & (seen < 10 * modelled)), strict=True):
            for vector, factor in ((change[k, d], 1 / seen[k, d]), (expected[k, d], -1 / modelled[k, d])):
                blas.dger(factor, vector, vector, a=self.blocks[k, d].T, overwrite_a=True)
                self._solvers[k, d].changed(vector, factor)

    def _times(self, move: Floats) -> Floats:
        return (self.blocks @ move.reshape(*self.blocks.shape[:3], 1)).reshape(move.shape)

    def _by_block(self, values: Floats) -> Floats:
        whole = values if values.shape == self.step.shape else np.broadcast_to(values, self.step.shape).copy()
        return np.ascontiguousarray(whole).reshape(self.blocks.shape[:3])
