"""A binary tree over event times, in which 16 points stand for all the times below a node.

A row's risk is a smooth function of time between two changes of its doses, so on a short enough node it equals its
polynomial through 16 Chebyshev points, to rounding error. Sums over rows are taken at those points and interpolated
down to the event times. A stretch of time then costs the logarithm of its number of event times, and nothing is ever
subtracted. Node n has the children 2n and 2n + 1, and a leaf's points are its 16 event times themselves.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from sojourn.arrays import Floats
from sojourn.engine.lanes import WIDTH

# If a log risk stays within MOST_CHANGE of its central value in the disc of ELLIPSE half-lengths about a node's centre,
# Bernstein's bound on the relative error is 4 exp(MOST_CHANGE) / (2 ELLIPSE - 1)^16, or about 1e-13.
ELLIPSE = 8.0
MOST_CHANGE = 12.0

_POINTS = chebpts1(WIDTH)
_TO_SERIES = np.linalg.inv(chebvander(_POINTS, WIDTH - 1))


class Tree:
    def __init__(self, times: Floats) -> None:
        """`times` rise within each stratum, and are -inf in the empty slot with which one begins."""
        self.slots = len(times)
        self.leaves = 1 << ((len(times) - 1) // WIDTH).bit_length()
        lows, highs = self._folded(times, -np.inf, np.minimum), self._folded(times, -np.inf, np.maximum)
        is_whole = np.isfinite(lows)  # no row is at risk throughout any other node
        lows, highs = np.where(is_whole, lows, 0.0), np.where(is_whole, highs, 0.0)
        centres, halves = (lows + highs)[:, None] / 2, (highs - lows)[:, None] / 2
        self.reaches, self.points = ELLIPSE * halves[:, 0], centres + halves * _POINTS
        self.points[self.leaves :] = self._in_leaves(np.where(np.isfinite(times), times, 0.0), 0.0)
        self._generations = []
        for depth in range(1, self.leaves.bit_length()):
            children = np.arange(1 << depth, 2 << depth)
            children = children[is_whole[children // 2]]
            places = (self.points[children] - centres[children // 2]) / halves[children // 2]
            self._generations += [(children, chebvander(places, WIDTH - 1) @ _TO_SERIES)] * bool(len(children))

    def __len__(self) -> int:
        return 2 * self.leaves

    def levels(self, references: Floats) -> Floats:
        """(nodes, points): what to take off log risks, so that each slot's total is in units of exp(its reference)."""
        levels = np.repeat(self._folded(references, 0.0, np.minimum)[:, None], WIDTH, axis=1)
        levels[self.leaves :] = self._in_leaves(references, 0.0)
        return levels

    def down(self, sums: Floats, levels: Floats) -> Floats:
        """From sums at the points, (nodes, columns, points), which it overwrites, to (columns, slots)."""
        for children, matrices in self._generations:
            sums[children] += sums[children // 2] @ matrices.swapaxes(1, 2) * _factors(levels, children)
        return sums[self.leaves :].swapaxes(0, 1).reshape(sums.shape[1], -1)[:, : self.slots]

    def up(self, values: Floats, levels: Floats) -> Floats:
        """The transpose of `down`: weights at the points, for sums over slots that are weighted by `values`."""
        weights = np.zeros((len(self), len(values), WIDTH))
        weights[self.leaves :] = self._in_leaves(values, 0.0).swapaxes(0, 1)
        for children, matrices in reversed(self._generations):
            both = weights[children] * _factors(levels, children) @ matrices
            weights[children[::2] // 2] = both[::2] + both[1::2]
        return weights

    def _in_leaves(self, values: Floats, filler: float) -> Floats:
        padded = np.full((*values.shape[:-1], self.leaves * WIDTH), filler)
        padded[..., : self.slots] = values
        return padded.reshape(*values.shape[:-1], self.leaves, WIDTH)

    def _folded(self, values: Floats, filler: float, combine: np.ufunc) -> Floats:
        """`combine` over the slots below each node."""
        generations = [combine.reduce(self._in_leaves(values, filler), axis=1)]
        while len(generations[-1]) > 1:
            generations.append(combine(generations[-1][::2], generations[-1][1::2]))
        return np.concatenate([[filler], *reversed(generations)])


def _factors(levels: Floats, children: np.ndarray) -> Floats:
    return np.exp(levels[children // 2] - levels[children])[:, None]
