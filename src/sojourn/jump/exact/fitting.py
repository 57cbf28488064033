"""Maximising the exact likelihood."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.optimize.newton import FLAT, Loss, Optimum, Point, approach, minimize
from sojourn.optimize.scaling import Coordinates

_MOST_RESTARTS = 3
_TETHERS = (FLAT / 1000, FLAT / 100)


def maximize(likelihood: Likelihood, start: Floats, coordinates: Coordinates, guess: Floats | None = None) -> Optimum:
    """Run Newton's method from `guess`, or else from a sample's optimum or from `start`."""
    if guess is None:
        sample = likelihood.sample
        guess = approach(sample, start, coordinates, decrement=0.2 * len(start)) if sample else start
    best = minimize(likelihood, guess, coordinates, most_hessians=4, near=1e-6 if likelihood.sample else 1e-10)
    # On the log scale the gradient vanishes as a rate nears 0, even if a higher rate would be better. So whatever ran
    # off is put back, to see whether it runs off again.
    for _ in range(_MOST_RESTARTS):
        if not best.converged or np.abs(drift := runaway(best, start)).max() < 1:
            break
        again = minimize(likelihood, best.parameters - drift, coordinates, most_hessians=4)
        if not again.value < best.value - 1e-4:
            break
        best = again
    # In thin data some rates run so high that rounding error hides the optimum of the rest. A pull back to the start,
    # far too weak to move anything that the data determines, stops them short of that.
    for strength in _TETHERS:
        if best.converged or not np.isfinite(best.value):
            break
        inverse = np.linalg.pinv(coordinates.basis)
        tethered = _Tethered(likelihood, start, strength * inverse.T @ inverse)
        best = minimize(tethered, guess, coordinates, most_hessians=10)
        best = best._replace(value=-likelihood.loglik(best.parameters))
    return best


class _Tethered(NamedTuple):
    loss: Loss
    anchor: Floats
    stiffness: Floats

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        value, gradient, curvature, _ = self.loss.evaluate(parameters, curved)
        pull = self.stiffness @ (parameters - self.anchor)
        value += float(pull @ (parameters - self.anchor)) / 2
        return Point(value, gradient + pull, None if curvature is None else curvature + self.stiffness)

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        return self.loss.hessian(parameters, basis) + basis.T @ self.stiffness @ basis


def computable(likelihood: Likelihood, start: Floats) -> Floats:
    """Lower the starting rates while they give some long stay a probability too small to hold."""
    lowered = start.copy()
    for _ in range(20):
        if np.isfinite((likelihood.sample or likelihood).loglik(lowered)):
            return lowered
        lowered[: likelihood.rates.first_weight] -= 1.0
    return start


def runaway(optimum: Optimum, start: Floats) -> Floats:
    """The part of the way from `start` that lies in directions where the likelihood is flat."""
    basis = optimum.coordinates.basis
    if not np.isfinite(optimum.hessian).all():
        return optimum.parameters - start
    sizes, directions = np.linalg.eigh(optimum.hessian)
    flat = directions[:, sizes <= FLAT]
    if not flat.size:
        return np.zeros_like(start)
    return basis @ flat @ (flat.T @ np.linalg.lstsq(basis, optimum.parameters - start)[0])
