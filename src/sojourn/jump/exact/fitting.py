"""Maximising the exact likelihood."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.grid import MAX_CELLS, time_grid
from sojourn.jump.population import Population
from sojourn.jump.rates import Rates
from sojourn.optimize.newton import FLAT, Loss, Optimum, approach, minimize
from sojourn.optimize.prior import WithPrior
from sojourn.optimize.scaling import Coordinates

_MOST_RESTARTS = 3
_TETHERS = (FLAT / 1000, FLAT / 100)
_FIRST_COARSENESS = 0.8
_STEP_ERROR = 0.01  # of the optimum, in standard errors


class Footing(NamedTuple):
    """A likelihood, and a point from which to climb it."""

    likelihood: Likelihood
    guess: Floats
    step_error: float | None = None  # how far, in standard errors, halving smooth baselines' steps moves the optimum


def smoothed(likelihood: Likelihood) -> Loss:
    roughness = likelihood.rates.roughness()
    return WithPrior(likelihood, np.zeros(len(roughness)), roughness) if roughness.any() else likelihood


def find_footing(rates: Rates, population: Population, start: Floats, coordinates: Coordinates) -> Footing:
    """Start a large cohort from a sample's optimum. Shorten smooth baselines' steps until halving changes nothing."""
    likelihood = Likelihood(rates, population, time_grid(rates, start, *population.span, 2 * _FIRST_COARSENESS))
    few = likelihood.sample or likelihood
    guess = _computable(few, start)
    if likelihood.sample or rates.any_smooth:
        guess = approach(smoothed(few), guess, coordinates, decrement=0.2 * len(start))
    if not rates.any_smooth:
        return Footing(likelihood, guess)
    coarseness, scale = _FIRST_COARSENESS, population.weight / few.population.weight
    while True:
        grid = time_grid(rates, guess, *population.span, coarseness)
        coarse = Likelihood(rates, few.population, grid)
        guess = approach(smoothed(coarse), guess, coordinates, decrement=0.2 * len(start) if scale > 1 else 0.1)
        one = coarse.evaluate(guess, curved=True)
        other = Likelihood(
            rates, few.population, time_grid(rates, guess, *population.span, coarseness, parts=2)
        ).evaluate(guess, False)
        assert one.curvature is not None
        pull, curvature = (
            coordinates.basis.T @ (other.gradient - one.gradient),
            coordinates.basis.T @ one.curvature @ coordinates.basis,
        )
        error = float(np.sqrt(scale * pull @ np.linalg.solve(curvature + FLAT * np.eye(len(pull)), pull)))
        if not error > _STEP_ERROR or len(grid) > MAX_CELLS / 4:
            return Footing(Likelihood(rates, population, grid) if scale > 1 else coarse, guess, error)
        coarseness *= np.clip(0.9 * (_STEP_ERROR / error) ** 0.25, 0.3, 0.8)


def maximize(likelihood: Likelihood, guess: Floats, start: Floats, coordinates: Coordinates) -> Optimum:
    """Run Newton's method from `guess`. `start` is the crude fit. The optimum's value includes any roughness."""
    loss = smoothed(likelihood)
    best = minimize(loss, guess, coordinates, most_hessians=4, near=1e-6 if likelihood.sample else 1e-10)
    # On the log scale the gradient vanishes as a rate nears 0, even if a higher rate would be better. So whatever ran
    # off is put back, to see whether it runs off again.
    for _ in range(_MOST_RESTARTS):
        if not best.converged or np.abs(drift := runaway(best, start)).max() < 1:
            break
        again = minimize(loss, best.parameters - drift, coordinates, most_hessians=4)
        if not again.value < best.value - 1e-4:
            break
        best = again
    # In thin data some rates run so high that rounding error hides the optimum of the rest. A pull back to the start,
    # far too weak to move anything that the data determines, stops them short of that.
    for strength in _TETHERS:
        if best.converged or not np.isfinite(best.value):
            break
        inverse = np.linalg.pinv(coordinates.basis)
        best = minimize(WithPrior(loss, start, strength * inverse.T @ inverse), guess, coordinates, most_hessians=10)
        best = best._replace(value=loss.evaluate(best.parameters, curved=False).value)
    return best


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


def _computable(likelihood: Likelihood, start: Floats) -> Floats:
    """Lower the starting rates while they give some long stay a probability too small to hold."""
    rates, lowered = likelihood.rates, start.copy()
    for _ in range(20):
        if np.isfinite(likelihood.loglik(lowered)):
            return lowered
        for baseline, _, indices in rates.families:
            lowered[indices] += baseline.constant(-1.0) - baseline.constant(0.0)
    return start


def exact_loglik(rates: Rates, population: Population, parameters: Floats) -> float:
    """Under smooth baselines, extrapolated from two grids on which the error is already small."""
    if not rates.any_smooth:
        return Likelihood(rates, population).loglik(parameters)
    grid = time_grid(rates, parameters, *population.span, _FIRST_COARSENESS / 3)
    halves = time_grid(rates, parameters, *population.span, _FIRST_COARSENESS / 3, parts=2)
    coarse, fine = (Likelihood(rates, population, breaks).loglik(parameters) for breaks in (grid, halves))
    return fine + (fine - coarse) / 15 if np.isfinite(coarse + fine) else fine
