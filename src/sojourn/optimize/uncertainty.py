"""Standard errors at an optimum, and which quantities have none because the data cannot determine them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.optimize.newton import FLAT, Optimum


class Verdict(IntEnum):
    DETERMINED = 0
    VOID = 1  # some change of it leaves every rate as it was: a constant or collinear column, a piece with no time
    FLAT = 2  # the rates change but the likelihood does not: separation, a rate at 0 or infinity, no information


class Uncertainty(NamedTuple):
    """The parameters' covariance is root @ root.T, apart from the directions in which it is unbounded."""

    root: Floats  # (parameters, k)
    flat: Floats  # (parameters, l), each column of length 1 in whitened coordinates
    void: Floats  # (parameters, m)

    @classmethod
    def at(cls, optimum: Optimum, score_products: Floats | None = None) -> "Uncertainty":
        """Invert the information. Given the sum over clusters of score times score', make it a sandwich."""
        basis, void = optimum.coordinates
        sizes, directions = np.linalg.eigh(optimum.hessian)
        directions = basis @ directions
        curved = sizes > FLAT
        if score_products is None:
            return cls(directions[:, curved] / np.sqrt(sizes[curved]), directions[:, ~curved], void)
        bread = directions[:, curved] / sizes[curved]
        spreads, turns = np.linalg.eigh(directions[:, curved].T @ score_products @ directions[:, curved])
        return cls(bread @ turns * np.sqrt(np.maximum(spreads, 0)), directions[:, ~curved], void)

    def errors(self, gradients: Floats) -> tuple[Floats, Ints]:
        """The standard error and the `Verdict` of each quantity, given its gradient as a row. No error is NaN."""
        errors = np.linalg.norm(gradients @ self.root, axis=1)
        verdicts = np.full(len(gradients), Verdict.DETERMINED)
        # A quantity is lost if the flat directions, even at a generous curvature, would swamp its error.
        drift = np.linalg.norm(gradients @ self.flat, axis=1)
        verdicts[drift > np.sqrt(FLAT / 100) * errors] = Verdict.FLAT
        leak = np.linalg.norm(gradients @ self.void, axis=1)
        verdicts[leak > 1e-6 * np.linalg.norm(gradients, axis=1)] = Verdict.VOID
        return np.where(verdicts == Verdict.DETERMINED, errors, np.nan), verdicts
