"""Seeded random small JumpProcess problems across options, thin data included, each checked by scipy's BFGS.

python benchmarks/sturdiness_jump.py [FIRST_SEED] [COUNT]

Unless the fit names a parameter as undetermined, BFGS must not gain more than TOLERANCE on its objective, whether from
its end, from the crude rates or from a random point. If it names one, BFGS only takes 20 steps from its end, and what
it gains is reported. Each problem that is not at the optimum is printed, and faults make the exit status 1.
"""

import json
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import approx_fprime, minimize

import sojourn as sj
from sojourn.jump.exact.footing import exact_loglik
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.grid import time_grid
from sojourn.jump.preparation import prepare_like
from sojourn.jump.problem import Problem
from sojourn.jump.sparsity import Sparsity
from sojourn.results.result import MEASURES
from sojourn.results.summary import cautions

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from jump.cohorts import KINDS, random_cohort

TOLERANCE = 1e-3
SAMPLED_TOLERANCE = 0.3**2 / 2  # for each parameter: what an estimate loses that is 0.3 standard errors off
LONGEST = 120.0  # seconds of CPU
BASELINES = [
    *[None] * 5,
    sj.Piecewise([1.0]),
    sj.Piecewise(pieces=2),
    sj.Piecewise(pieces=4, smoothing=2.0),
    sj.Weibull(),
    sj.Gompertz(),
    sj.LogLogistic(),
    sj.Spline(df=4, smoothing=1.0),
]
OPTIONS = [
    *[{}] * 6,
    {"solver": "em"},
    {"cluster": "family"},
    {"weights": "weight"},
    {"constraints": [sj.Shared("x")], "covariates": "x"},
    {"constraints": [sj.Fixed("x", 0.3)], "covariates": "x + dose"},
    {"penalty": sj.Lasso(0.02), "covariates": "x + dose"},
    {"penalty": sj.ElasticNet(0.05), "covariates": "x + dose"},
    {"penalty": sj.GroupLasso(folds=3), "covariates": "x"},
    {"parents": "auto"},
    {"inference": "sampled"},
]


def random_problem(seed):
    rng = np.random.default_rng([1, seed])

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    kinds, n_subjects = [one_of(KINDS) for _ in range(one_of([1, 1, 1, 2, 2]))], int(10 * 40 ** rng.random())
    model, _, visits = random_cohort(seed, n_subjects, one_of([True, False]), kinds=kinds)
    settings = {"baseline": one_of(BASELINES), "covariates": one_of([None, None, "x", "dose", "x + dose"])}
    model.set_params(**settings | one_of(OPTIONS))
    return model, visits.assign(family=visits.id // 2, weight=0.5 + visits.id % 3)


def best_gain(fit, visits, is_named, rng):
    """How much lower than the fit's own objective BFGS can get: from the fit's end, and from anywhere.

    And how far its steps from the end move the parameters that have estimates, in their standard errors.
    """
    settings, end = fit._fit.settings, fit._fit.state.vector
    problem = Problem.of(prepare_like(settings, fit._fit.state.rates, visits))
    rates, population, basis = problem.rates, problem.population, problem.coordinates.basis
    likelihood = Likelihood(rates, population, time_grid(rates, end, *population.span, 0.5, most=50))
    roughness = rates.roughness()
    sparsity = settings.penalty and Sparsity.of(problem, settings.penalty)
    strength = fit.to_dict().get("strength", 0.0) * population.weight

    def sparse(point):
        return strength * sparsity.norm.value((point * sparsity.scale)[None, None]) if sparsity else 0.0

    def objective(step, origin):
        point = origin + basis @ step
        value, gradient = likelihood.evaluate(point, False)[:2]
        gradient = gradient + roughness @ point + (approx_fprime(point, sparse) if sparsity else 0.0)
        value += point @ roughness @ point / 2 + sparse(point)
        return (value, basis.T @ gradient) if np.isfinite(value + gradient.sum()) else (1e10, 0 * step)

    def judged(point):
        return point @ roughness @ point / 2 + sparse(point) - exact_loglik(rates, population, point)

    errors = fit._fit.state.uncertainty.errors(np.eye(rates.size))[0]
    ends, zero, reached = [], np.zeros(basis.shape[1]), judged(end)
    others = [problem.start, problem.start + basis @ rng.normal(0, 0.5, len(zero))]
    options = {"maxiter": 20 if is_named else 150, "gtol": 1e-4}
    for origin in [end, *others * (not is_named)]:
        step = minimize(objective, zero, (origin,), "BFGS", True, options=options).x
        ends.append(origin + basis @ step)
    gains = np.nan_to_num([reached - judged(each) for each in ends], nan=0.0)
    shifts = np.abs(ends[0] - end)[errors > 0] / errors[errors > 0]
    return gains[0], gains.max(), shifts.max(initial=0.0) * (gains[0] > 0)


def outcome(seed):
    """What became of a problem, whether that is a fault, the fit's seconds, and a detail."""
    model, visits = random_problem(seed)
    began = time.process_time()
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, LONGEST)
    try:
        result = model.fit(visits).to_dict()
    except sj.SojournError as error:
        return "refused with a reason", False, 0.0, error
    except KeyboardInterrupt:
        if signal.getitimer(signal.ITIMER_PROF)[0]:
            raise
        return "too slow", True, LONGEST, ""
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    seconds = time.process_time() - began
    json.dumps(result, allow_nan=False)
    rows = [(row[value], row.get("note")) for table, (value, _) in MEASURES.items() for row in result.get(table, [])]
    assert all(value is not None or note for value, note in rows), "an estimate is missing, with no reason"
    assert "nan" not in str(model).lower().split()
    if not result["converged"]:
        return "not converged", True, seconds, ""
    is_named = bool(cautions(model._fit.result))
    nearby, anywhere, shift = best_gain(model, visits, is_named, np.random.default_rng(seed))
    detail = f"{len(rows)} parameters; gains {nearby:.2g}, {anywhere:.2g}; estimates move {shift:.2g} errors"
    tolerance = SAMPLED_TOLERANCE * len(rows) if result["inference"] == "sampled" else TOLERANCE
    if anywhere < tolerance:
        return "at the optimum" + ", with parameters named" * is_named, False, seconds, None
    place = "at a local optimum" if nearby < tolerance else "short of the optimum"
    return place + ", with parameters named" * is_named, not is_named, seconds, detail


def main(first=0, count=500):
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", sj.FitWarning)
    warnings.filterwarnings("ignore", module="scipy|__main__")
    tally, faults, times = Counter(), 0, []
    for seed in range(int(first), int(first) + int(count)):
        try:
            name, is_fault, seconds, detail = outcome(seed)
        except Exception:
            name, is_fault, seconds, detail = "traceback", True, 0.0, traceback.format_exc(-3)
        if detail is not None:
            print(f"seed {seed}: {name}, {seconds:.1f} s. {detail}", flush=True)
        tally[name], faults = tally[name] + 1, faults + is_fault
        times.append(seconds)
    print(*(f"{number:5} {name}" for name, number in tally.most_common()), sep="\n")
    print(f"Seconds of CPU for a fit: median {np.median(times):.2f}, longest {max(times):.1f}, in all {sum(times):.0f}")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
