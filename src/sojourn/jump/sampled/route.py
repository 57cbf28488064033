"""Sampled inference, as `inference.Inference` describes it."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.random import generator
from sojourn.engine.threads import add
from sojourn.jump.estimates import CUT_SHORT, Solution
from sojourn.jump.inference import WORK, Request
from sojourn.jump.population import Population
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.assembly import Assembly
from sojourn.jump.sampled.brake import Brake
from sojourn.jump.sampled.fitting import TOLERABLE, Estimate, MStep, climb, midpoint_fit, positive_information
from sojourn.jump.sampled.sampler import own_parameters
from sojourn.jump.selection import Losses, Split, select
from sojourn.jump.sparsity import Path, Sparsity
from sojourn.optimize.newton import Optimum, Point
from sojourn.optimize.uncertainty import Uncertainty

_PILOT_PRECISION = 0.25  # of the ridge that keeps the first fit of a cross-validation finite


class Quadratic(NamedTuple):
    """Minus a log-likelihood, near `centre`."""

    centre: Floats
    gradient: Floats  # of the log-likelihood
    information: Floats

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        step = parameters - self.centre
        pull = self.information @ step
        return Point(
            float(step @ (pull / 2 - self.gradient)), pull - self.gradient, self.information if curved else None
        )

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        return basis.T @ self.information @ basis

    def loglik(self, parameters: Floats) -> float:
        return -self.evaluate(parameters, curved=False).value


def fit(request: Request) -> tuple[Solution, float]:
    _, problem, remarks = request
    details = remarks.details
    details["inference"] = "sampled"
    assembly, estimate, sparsity = _estimate(request)
    parameters, uncertainty = estimate.parameters, None
    details |= {"sweeps": 2 * estimate.sweeps, "monte_carlo_error": estimate.typical_error}
    coordinates = problem.coordinates_of(np.flatnonzero(~sparsity.penalised)) if sparsity else problem.coordinates
    optimum = Optimum(
        parameters, np.nan, coordinates.basis.T @ estimate.information @ coordinates.basis, coordinates, True
    )
    if estimate.converged:
        n_shrunk = int((parameters[sparsity.penalised] != 0).sum()) if sparsity else 0
        details["degrees_of_freedom"] = problem.degrees_of_freedom(Uncertainty.at(optimum)) + n_shrunk
        remarks.notes.append(
            f"Paths were sampled. The Monte Carlo error is typically {estimate.typical_error:.0%} of the standard "
            f"error, and at most {estimate.largest_error:.0%}; the errors shown include it."
        )
        remarks.notes.extend([CUT_SHORT] * estimate.is_held)
        spread = estimate.information
        if request.is_robust:
            spread = assembly.cluster_products(parameters, estimate.sweeps // 4) + problem.rates.roughness()
        uncertainty = Uncertainty.at(optimum, spread + estimate.noise)
    else:
        remarks.notes.append(
            f"The chains did not mix or settle well enough to bring the Monte Carlo error under {TOLERABLE:.0%} of the "
            "standard errors. Components may be too strongly coupled, or the visits too far apart."
        )
    value, variance = assembly.loglik(parameters, max(2, estimate.sweeps // 50))
    details["loglik_error"] = float(np.sqrt(variance))
    return Solution(parameters, uncertainty, problem.tether.runaway(optimum), problem.constant), value


def point_estimate(request: Request) -> Floats:
    return _estimate(request)[1].parameters


def losses(request: Request, n_folds: int) -> Losses:
    """Each fold's log-likelihood is taken as quadratic around a lightly ridged fit to everyone."""
    problem, source = request.problem, generator(request.model.random_state)
    rates, population = problem[:2]
    roughness, ridge = rates.roughness(), np.zeros(rates.size)
    ridge[rates.first_weight : rates.first_emission] = _PILOT_PRECISION
    brake = Brake(problem)
    start = brake.moved(problem.start, midpoint_fit(problem) - problem.start)
    everyone, folds = Assembly(rates, population, start, source), [own for _, own in request.folds(n_folds)]
    centre = climb(problem, everyone, brake, start, roughness + np.diag(ridge), rough=True).parameters
    assemblies = [Assembly(rates, own, centre, source) for own in folds] or [everyone]
    length, columns = _sweeps_for(everyone, WORK / 4, least=16), np.concatenate(own_parameters(rates))
    parts = [each.moments(centre, 10, length) for each in assemblies]
    gradients = [np.bincount(columns, part.gradient, rates.size).astype(float) for part in parts]
    gradient = sum(gradients) - roughness @ centre
    # One fold's own information is too noisy, so each takes its share of the whole.
    information = positive_information(problem, add(parts), everyone.n_units, length)
    splits = []
    for fold, own in zip(folds, gradients, strict=False):
        share = fold.weight / population.weight
        training = Quadratic(centre, gradient - own, (1 - share) * information + roughness)
        splits.append(Split(training, Quadratic(centre, own, share * information).loglik, fold.weight))
    return Losses(Quadratic(centre, gradient, information + roughness), splits, centre)


def loglik(rates: Rates, population: Population, parameters: Floats, random_state: int) -> tuple[float, float]:
    assembly = Assembly(rates, population, parameters, generator(random_state))
    value, variance = assembly.loglik(parameters, _sweeps_for(assembly, WORK / 20, least=12))
    return value, float(np.sqrt(variance))


def _estimate(request: Request) -> tuple[Assembly, Estimate, Sparsity | None]:
    model, problem = request[:2]
    sparsity: Sparsity | None = None
    m_step: MStep | None = None
    start = None
    if penalty := model.penalty:
        sparsity, strength = Sparsity.of(problem, penalty), penalty.strength
        if strength == "cv" or penalty.adaptive:
            selected = select(problem, losses(request, request.n_folds), sparsity, refit=False)
            start, sparsity, strength = selected.parameters, selected.sparsity, selected.strength
            request.remarks.details |= selected.details()
        request.remarks.details["strength"] = strength
        m_step = _penalised_step(problem.population.weight, sparsity, strength)
    brake = Brake(problem)
    start = brake.moved(problem.start, (midpoint_fit(problem) if start is None else start) - problem.start)
    assembly = Assembly(problem.rates, problem.population, start, generator(model.random_state))
    return assembly, climb(problem, assembly, brake, start, problem.rates.roughness(), m_step), sparsity


def _penalised_step(subjects: float, sparsity: Sparsity, strength: float) -> MStep:
    def step(parameters: Floats, gradient: Floats, curvature: Floats) -> Floats:
        return Path(Quadratic(parameters, gradient, curvature), subjects, sparsity, parameters).solve(strength)[0]

    return step


def _sweeps_for(assembly: Assembly, work: float, least: int) -> int:
    return int(np.clip(work / assembly.updates, least, 200))
