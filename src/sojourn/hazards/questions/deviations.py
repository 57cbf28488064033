"""How predicted cumulative hazards err, in a form from which the variance of any smooth function of them follows."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.hazards.state import Errors


class Slopes(NamedTuple):
    """What a stretch of hazard is exposed to: (histories, times), most with a last axis of independent errors."""

    white: Floats  # the variance of the baseline's jumps
    spreads: Floats  # the sieve's `Curve.spreads`
    loadings: Floats  # on the projections of a clustered baseline
    gradient: Floats  # along the errors of the coefficients
    cross: Floats  # in an additive model, the jumps' covariance with those errors


class Deviations(NamedTuple):
    """The variance is white + left . right. All three are running sums over the times."""

    white: Floats
    left: Floats
    right: Floats

    @classmethod
    def of(cls, slopes: Slopes, errors: Errors) -> "Deviations":
        white, spreads, loadings, gradient, cross = slopes
        if errors.mixing is None:
            left = np.dstack([gradient, spreads])
            return cls(white, left, np.dstack([gradient + 2 * cross, spreads]) if cross.size else left)
        joint, weight = loadings @ np.asarray(errors.mixing), errors.event_weight
        joint[..., : gradient.shape[-1]] += gradient
        right = np.dstack([joint, weight * spreads, -weight * loadings])
        return cls(weight * white, np.dstack([joint, spreads, loadings]), right)

    def variance(self) -> Floats:
        return np.asarray(self.white + np.einsum("htk,htk->ht", self.left, self.right))

    def of_integral(self, weights: Floats, levels: Floats) -> Floats:
        """The variance of the integral, up to each time, of (`weights` - that time's level) against the hazard."""
        white = _running(self.white, weights**2) - levels * (2 * _running(self.white, weights) - levels * self.white)
        return Deviations(white, *(integral(own, weights, levels) for own in self[1:])).variance()


def integral(slopes: Floats, weights: Floats, levels: Floats) -> Floats:
    """From the hazard's slopes along some errors, to those of the integral that `Deviations.of_integral` describes."""
    return _running(slopes, weights[..., None]) - levels[..., None] * slopes


def _running(values: Floats, factors: Floats) -> Floats:
    return np.asarray(np.cumsum(np.diff(values, axis=1, prepend=0) * factors, axis=1))
