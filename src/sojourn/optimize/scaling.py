"""Coordinates in which a step of 1, in any direction, changes a typical log rate by about 1.

Solvers work in these, so units never matter, and "the data cannot determine it" means the same for every model.
"""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats

_SAMPLE_ROWS = 2_000
_OUTLYING_SPREADS = 10.0
_COLLINEAR = 1e-12


class Typical(NamedTuple):
    """The middle and the usual spread of each column, neither moved by outliers. A constant column has spread 1."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Typical":
        sample = np.sort(matrix[:: max(1, len(matrix) // _SAMPLE_ROWS)], axis=0)
        centre = sample[len(sample) // 2]
        distances = np.sort(np.abs(sample - centre), axis=0)
        off_centre = np.count_nonzero(distances, axis=0)
        spread = distances[len(sample) - 1 - off_centre // 2, np.arange(matrix.shape[1])]
        for column in np.flatnonzero(off_centre == 0):  # it varies too rarely for the sample to show
            spread[column] = np.abs(matrix[:, column] - centre[column]).max() or 1.0
        return cls(centre, spread)

    def scaled(self, matrix: Floats) -> Floats:
        return (matrix - self.centre) / self.spread


def tamed(scaled: Floats) -> Floats:
    """Shrink outlying rows, so that they do not set the scale. Linear relations between columns are kept."""
    size = np.abs(scaled).max(axis=1, initial=_OUTLYING_SPREADS, keepdims=True)
    return scaled * (_OUTLYING_SPREADS / size)


class Coordinates(NamedTuple):
    """parameters = start + basis @ coordinates."""

    basis: Floats  # (parameters, coordinates)
    void: Floats  # (parameters, k), orthonormal: moving this way changes no rate

    @classmethod
    def whitening(cls, metric: Floats) -> "Coordinates":
        """`step @ metric @ step` is the mean squared change that a step makes to the log rates."""
        scale = np.sqrt(np.diag(metric))
        scale = np.where(scale > 0, scale, 1.0)
        sizes, directions = np.linalg.eigh(metric / np.outer(scale, scale))
        directions = directions / scale[:, None]
        seen = sizes > _COLLINEAR * max(1.0, sizes.max(initial=0.0))
        return cls(directions[:, seen] / np.sqrt(sizes[seen]), np.linalg.qr(directions[:, ~seen]).Q)
