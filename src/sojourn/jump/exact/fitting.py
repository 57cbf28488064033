"""Maximising the exact likelihood."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.grid import MAX_CELLS, time_grid
from sojourn.jump.population import Population
from sojourn.jump.rates import Rates
from sojourn.optimize.newton import FLAT, WILD, Loss, Optimum, approach, minimize
from sojourn.optimize.prior import WithPrior
from sojourn.optimize.scaling import Coordinates

_PATIENCE, _SPARE_WORK = 300, 1e7  # passes besides a Hessian's; and more while they are cheap, in a shard's units
_TETHERS = (FLAT / 1000, FLAT / 100)
_FIRST_COARSENESS = 0.8
_FIRST_CELLS = 24  # rates that are high where nobody is at risk would call for many, to no purpose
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
    likelihood = Likelihood(
        rates, population, time_grid(rates, start, *population.span, 2 * _FIRST_COARSENESS, most=_FIRST_CELLS)
    )
    few = likelihood.sample or likelihood
    guess = _computable(few, start)
    if likelihood.sample or rates.any_smooth:
        guess = approach(smoothed(few), guess, coordinates, decrement=0.2 * len(start))
    if not rates.any_smooth:
        return Footing(likelihood, guess)
    coarseness, most, scale = _FIRST_COARSENESS, _FIRST_CELLS, population.weight / few.population.weight
    while True:
        grid, halves = (time_grid(rates, guess, *population.span, coarseness, parts, most) for parts in (1, 2))
        coarse = Likelihood(rates, few.population, grid)
        guess = approach(smoothed(coarse), guess, coordinates, decrement=0.2 * len(start) if scale > 1 else 0.1)
        error, is_thin = _step_error(coarse, Likelihood(rates, few.population, halves), guess, coordinates.basis, scale)
        # Rates on their way to infinity would call for ever more cells, and thin data does not repay them.
        is_wild = np.linalg.norm(np.linalg.lstsq(coordinates.basis, guess - start)[0]) > WILD / 2
        if not error > _STEP_ERROR * (10 if is_thin else 1) or len(grid) > (_FIRST_CELLS if is_wild else MAX_CELLS / 4):
            return Footing(Likelihood(rates, population, grid) if scale > 1 else coarse, guess, error)
        shrink = np.clip(0.9 * (_STEP_ERROR / error) ** 0.25, 0.3, 0.8)
        coarseness, most = coarseness * shrink, int(most / shrink)


def _step_error(coarse: Likelihood, fine: Likelihood, guess: Floats, basis: Floats, scale: float) -> tuple[float, bool]:
    """How far the finer grid would move the optimum of `scale` times the data, and whether some direction is flat."""
    one, other = coarse.evaluate(guess, curved=True), fine.evaluate(guess, curved=False)
    assert one.curvature is not None
    if not np.isfinite(one.value + other.value):
        return np.nan, True
    sizes, turn = np.linalg.eigh(basis.T @ one.curvature @ basis)
    pull, curved = (other.gradient - one.gradient) @ basis @ turn, sizes > FLAT
    return float(np.sqrt(scale * np.sum(pull[curved] ** 2 / sizes[curved]))), not curved.all()


def maximize(likelihood: Likelihood, guess: Floats, start: Floats, coordinates: Coordinates) -> Optimum:
    """Run Newton's method from `guess`. `start` is the crude fit. The optimum's value includes any roughness."""
    loss = smoothed(likelihood)
    best = minimize(loss, guess, coordinates, most_hessians=4, near=1e-6 if likelihood.sample else 1e-10)
    # On the log scale the gradient vanishes as a rate nears 0, even if a higher rate would be better. So whatever ran
    # off is put back, to see whether it runs off again; and what was held far out is let go on.
    patience = _PATIENCE + 2 * len(start) + _SPARE_WORK / (likelihood.work + 2_000)
    while best.converged and np.abs(drift := runaway(best, start)).max() > 1:
        origins = [best.parameters - drift, *[best.parameters] * bool(np.abs(drift).max() > WILD / 2)]
        tries = (minimize(loss, each, coordinates, most_hessians=4) for each in origins if likelihood.passes < patience)
        better = next((each for each in tries if each.converged and each.value < best.value - 1e-4), None)
        if better is None:
            break
        best = better
    # In thin data some rates run so high that rounding error hides the optimum of the rest. A pull back to the start,
    # far too weak to move anything that the data determines, stops them short of that.
    for strength in _TETHERS:
        if best.converged or not np.isfinite(best.value):
            break
        inverse = np.linalg.pinv(coordinates.basis)
        tethered = WithPrior(loss, start, strength * inverse.T @ inverse)
        best = minimize(tethered, _computable(likelihood, start), coordinates, most_hessians=6)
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
