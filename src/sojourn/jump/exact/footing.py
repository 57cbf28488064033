"""Where the climb of the exact likelihood starts, and on which grid of time."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.grid import MAX_CELLS, time_grid
from sojourn.jump.population import Population
from sojourn.jump.problem import Problem
from sojourn.jump.rates import Rates
from sojourn.optimize.newton import FLAT, Loss, approach
from sojourn.optimize.prior import WithPrior
from sojourn.optimize.tether import STRONGEST

_FIRST_COARSENESS = 0.8
_FIRST_CELLS = 24  # rates that are high where nobody is at risk would call for many, to no purpose
_MOST_CELLS = MAX_CELLS // 4
_STEP_ERROR, _THIN_STEP_ERROR = 0.01, 0.03  # of the optimum, in standard errors


class Grid(NamedTuple):
    """The cuts for smooth baselines that suit some `parameters`."""

    parameters: Floats
    coarseness: float = _FIRST_COARSENESS
    most: int = _FIRST_CELLS

    def likelihood(self, rates: Rates, population: Population, parts: int = 1) -> Likelihood:
        cuts = time_grid(rates, self.parameters, *population.span, self.coarseness, parts, self.most)
        return Likelihood(rates, population, cuts)


class Footing(NamedTuple):
    """A likelihood, and a point from which to climb it."""

    likelihood: Likelihood
    guess: Floats
    grid: Grid
    step_error: float | None = None  # how far, in standard errors, halving the grid's steps moves the optimum

    def checked(self, guess: Floats, basis: Floats, scale: float = 1.0) -> tuple["Footing", Grid | None]:
        """With its step error at `guess`, for `scale` times the data; and a better grid, if that is too large."""
        halves = self.grid.likelihood(self.likelihood.rates, self.likelihood.population, parts=2)
        coarse, fine = self.likelihood.evaluate(guess, curved=True), halves.evaluate(guess, curved=False)
        assert coarse.curvature is not None
        error, aim = np.inf, _THIN_STEP_ERROR
        if np.isfinite(coarse.value + fine.value) and _sees_peaks(self.likelihood, guess):
            sizes, turn = np.linalg.eigh(basis.T @ coarse.curvature @ basis)
            pull = (fine.gradient - coarse.gradient) @ basis @ turn
            error = float(np.sqrt(scale * np.sum(pull**2 / np.maximum(sizes, FLAT))))
            aim = _STEP_ERROR if sizes.min(initial=np.inf) > FLAT else aim
        shrink = np.clip(0.9 * (_STEP_ERROR / max(error, aim)) ** 0.25, 0.3, 0.8)
        finer = Grid(guess, self.grid.coarseness * shrink, int(self.grid.most / shrink))
        return self._replace(guess=guess, step_error=error), finer if error > aim else None

    @property
    def is_finest(self) -> bool:
        return self.grid.most > _MOST_CELLS


def smoothed(likelihood: Likelihood) -> Loss:
    roughness = likelihood.rates.roughness()
    return WithPrior(likelihood, np.zeros(len(roughness)), roughness) if roughness.any() else likelihood


def find_footing(problem: Problem) -> Footing:
    """Start a large cohort from a sample's optimum. Shorten smooth baselines' steps until halving changes nothing."""
    rates, population, start, _, coordinates, _ = problem

    def approached(likelihood: Likelihood, guess: Floats, decrement: float) -> Floats:
        return approach(problem.tether.on(smoothed(likelihood), STRONGEST), guess, coordinates, decrement)

    grid, roughly = Grid(start, 2 * _FIRST_COARSENESS), 0.2 * len(start)
    likelihood = grid.likelihood(rates, population)
    few = likelihood.sample or likelihood
    guess = _computable(few, start)
    if likelihood.sample or rates.any_smooth:
        guess = approached(few, guess, roughly)
    if not rates.any_smooth:
        return Footing(likelihood, guess, grid)
    grid, scale = Grid(guess), population.weight / few.population.weight
    while True:
        footing = Footing(grid.likelihood(rates, few.population), grid.parameters, grid)
        guess = approached(footing.likelihood, footing.guess, roughly if scale > 1 else 0.1)
        footing, finer = footing.checked(guess, coordinates.basis, scale)
        if finer is None or footing.is_finest:
            whole = Likelihood(rates, population, footing.likelihood.breaks) if scale > 1 else footing.likelihood
            return footing._replace(likelihood=whole)
        grid = finer


def _sees_peaks(likelihood: Likelihood, parameters: Floats) -> bool:
    """A rate can be so steep that the quadrature misses its peak on both grids, and a fit would then gain by that."""
    edges = np.union1d(likelihood.breaks, likelihood.population.span)
    whole = likelihood.rates.integrals(parameters, edges)
    halves = likelihood.rates.integrals(parameters, np.sort(np.append(edges, edges[:-1] + np.diff(edges) / 2)))
    return np.allclose(whole, halves[:, ::2] + halves[:, 1::2], rtol=0.1, atol=1e-200)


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
    grid = Grid(parameters, _FIRST_COARSENESS / 3, _MOST_CELLS)
    coarse, fine = (grid.likelihood(rates, population, parts).loglik(parameters) for parts in (1, 2))
    return fine + (fine - coarse) / 15 if np.isfinite(coarse + fine) else fine
