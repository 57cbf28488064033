"""The cost of a likelihood-and-gradient pass, and of a whole fit with errors, as the cohort and the model grow.

python benchmarks/jump_scale.py [NAME ...]
"""

import os
import resource
import sys

import numpy as np
from jump_cohorts import cohort, paper_model, ring
from timing import best_of, print_row

from sojourn.engine.threads import single_threaded_blas
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import prepare_new

SHAPES = {
    "small": (paper_model(), 500, {}),
    "usual": (paper_model(), 25_000, {}),
    "paper": (paper_model(), 250_000, {}),
    "continuous": (paper_model(covariates="x + z0 + z1 + z2"), 100_000, {"continuous": 3}),
    "irregular": (paper_model(), 100_000, {"visits": 1 + np.random.default_rng(0).geometric(0.25, 100_000)}),
    "64-states": (paper_model(6), 10_000, {}),
    "1024-states": (ring(10, covariates="x"), 1_000, {}),
    "million": (paper_model(), 1_000_000, {}),
}


def measure(name):
    model, n_subjects, design = SHAPES[name]
    visits = cohort(model, n_subjects, **design)
    fit_seconds, _ = best_of(lambda: model.fit(visits), repeats=1 if name in ("million", "1024-states") else 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    prepared = prepare_new(model, visits)
    likelihood = Likelihood(prepared.rates, prepared.population)
    segments, seconds = likelihood.shards.total(lambda shard: sum(each.n_segments for each in shard.partitions)), {}
    for threads in "12":
        os.environ["SOJOURN_THREADS"] = threads
        with single_threaded_blas():
            seconds[threads], _ = best_of(lambda: likelihood.evaluate(model._fit.state.vector, curved=False), repeats=3)
    one, two = seconds.values()
    cells = f"{n_subjects:,}", f"{one / segments * 1e9:,.0f}", one / two, fit_seconds, fit_seconds / two, peak
    print_row(name, *cells, model.converged_)


if __name__ == "__main__":
    print_row(
        "Shape", "Subjects", "ns a segment", "2 cores / 1", "Fit, s", "Fit, passes", "Peak GB so far", "Converged"
    )
    for name in sys.argv[1:] or SHAPES:
        measure(name)
