"""Exact inference, as `inference.Inference` describes it."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.estimates import CUT_SHORT, Solution
from sojourn.jump.exact.fitting import Stage, maximize
from sojourn.jump.exact.footing import Footing, exact_loglik, find_footing, smoothed
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.inference import Request
from sojourn.jump.population import Population
from sojourn.jump.rates import Rates
from sojourn.jump.selection import TETHER, Losses, Split, select
from sojourn.jump.sparsity import Sparsity
from sojourn.optimize.newton import approach
from sojourn.optimize.tether import STRONGEST
from sojourn.optimize.uncertainty import Uncertainty
from sojourn.results.result import finite


def fit(request: Request) -> tuple[Solution, float]:
    model, problem, remarks = request
    rates, population, start, _, coordinates, constant = problem
    details = remarks.details
    details |= {"inference": "exact", "solver": model.solver}
    footing, tether, strength = find_footing(problem), problem.tether, STRONGEST
    likelihood, guess, converged, n_shrunk = footing.likelihood, footing.guess, True, 0
    if penalty := model.penalty:
        sparsity = Sparsity.of(problem, penalty)
        selected = select(problem, _losses(request, footing, request.n_folds), sparsity, refit=False)
        details |= selected.details()
        guess, converged, n_shrunk = (
            selected.parameters,
            selected.converged,
            int((selected.parameters[sparsity.penalised] != 0).sum()),
        )
        # What is not penalised is then judged as in any fit, with the rest held.
        coordinates = problem.coordinates_of(np.flatnonzero(~sparsity.penalised))
        tether, strength = tether._replace(anchor=np.where(sparsity.penalised, guess, start)), TETHER
    elif model.solver == "em":
        from sojourn.jump.exact.em import ascend

        guess, details["em_iterations"], arrived = ascend(likelihood, guess, coordinates)
        if not arrived:
            remarks.notes.append("EM was crawling, so Newton's method finished the fit.")
    optimum, (footing, strength) = maximize(Stage(footing._replace(guess=guess), strength), coordinates, tether)
    likelihood = footing.likelihood
    if optimum.converged and strength > TETHER * 2:
        remarks.notes.append(CUT_SHORT)
    if footing.step_error is not None:
        details["step_error"] = finite(footing.step_error)
    parameters, uncertainty, roughness = optimum.parameters, None, rates.roughness()
    if converged and optimum.converged:
        uncertainty = Uncertainty.at(optimum)
        details["degrees_of_freedom"] = problem.degrees_of_freedom(uncertainty) + n_shrunk
        if request.is_robust:
            products = likelihood.cluster_products(parameters)
            uncertainty = Uncertainty.at(optimum, products + roughness)
    details["passes"] = round(likelihood.passes)
    value = exact_loglik(rates, population, parameters) if rates.any_smooth or roughness.any() else -optimum.value
    return Solution(parameters, uncertainty, tether.runaway(optimum), constant), value


def point_estimate(request: Request) -> Floats:
    if request.model.penalty:
        return fit(request)[0].parameters
    whole, _, guess = losses(request, 0)
    return approach(whole, guess, request.problem.coordinates, 1e-6, most_steps=300)


def losses(request: Request, n_folds: int) -> Losses:
    return _losses(request, find_footing(request.problem), n_folds)


def loglik(rates: Rates, population: Population, parameters: Floats, random_state: int) -> tuple[float, float]:
    return exact_loglik(rates, population, parameters), 0.0


def _losses(request: Request, footing: Footing, n_folds: int) -> Losses:
    splits = []
    for sides in request.folds(n_folds):
        training, test = (Likelihood(request.problem.rates, each, footing.likelihood.breaks) for each in sides)
        splits.append(Split(smoothed(training), test.loglik, test.population.weight))
    return Losses(smoothed(footing.likelihood), splits, footing.guess)
