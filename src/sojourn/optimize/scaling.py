"""Coordinates in which a step of 1, in any direction, changes a typical log rate by about 1.

Solvers work in these, so units never matter, and "the data cannot determine it" means the same for every model.
"""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats

_COLLINEAR = 1e-12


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
        void = directions[:, ~seen]
        return cls(directions[:, seen] / np.sqrt(sizes[seen]), np.linalg.qr(void).Q if void.size else void)
