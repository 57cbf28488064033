"""Smooth baselines, predictions, intervals and graph learning, each beside what it is measured against.

python benchmarks/jump_features.py weibull|predict|graph
python benchmarks/jump_features.py intervals RSCRIPT
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from jump_cohorts import cohort, paper_model, random_truth, ring, schedule
from jump_msm import MODELS
from timing import best_of, run_r

import sojourn as sj
from sojourn.engine.threads import single_threaded_blas
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import prepare_new


def weibull():
    for size in (1_000, 20_000):
        rng, smooth = np.random.default_rng(0), ring(3, covariates="x", baseline=sj.Weibull())
        rows = schedule(size, rng)
        effects = {"y0": {"x": 0.5, "y1[2]": 0.5}, "y1": {"y2[2]": -0.5}}
        for shape in (2.0, 0.6):
            visits = smooth.assume(dict.fromkeys(["y0", "y1", "y2"], (1.0, shape)), effects, data=rows).simulate(rows)
            one, other = (best_of(lambda: model.fit(visits), 1)[0] for model in (smooth, paper_model()))  # noqa: B023
            print(f"{size:,} subjects, shape {shape}: {one:.2f} s, {one / other:.1f} times five pieces")


def predict():
    for name, model, design in (
        ("binary", paper_model(), {}),
        ("continuous", paper_model(covariates="x + z0"), {"continuous": 1}),
    ):
        visits = cohort(model, 100_000, **design)
        prepared = prepare_new(model.fit(visits), visits)
        likelihood = Likelihood(prepared.rates, prepared.population)
        with single_threaded_blas():
            one_pass, _ = best_of(lambda: likelihood.evaluate(model._fit.state.vector, curved=False))  # noqa: B023
        seconds, _ = best_of(lambda: model.predict(visits, ahead=[5]))  # noqa: B023
        print(f"{name} covariates: {seconds:.3f} s, {seconds / one_pass:.1f} passes")


def intervals(rscript):
    peer = run_r(rscript, Path(__file__).with_suffix(".R"))
    model = MODELS["covariates"].fit(pd.DataFrame(peer["cav"]))
    seconds, _ = best_of(lambda: model.transition_matrix(0, 5, {"dage": 30, "cumrej": 1}, level=0.95))
    print(f"msm {peer['seconds']:.2f} s, sojourn {seconds * 1e3:.1f} ms: {peer['seconds'] / seconds:.0f} times faster")


def graph():
    rng, model = np.random.default_rng(0), ring(8)
    rows = schedule(5_000, rng)
    visits = random_truth(model, rows, rng, rate=0.5, effect=1.0).simulate(rows)
    began = time.perf_counter()
    arcs = sj.JumpProcess([sj.Component(each.name) for each in model.components], parents="auto").fit(visits).arcs_
    found = {(arc.parent, arc.child) for arc in arcs.itertuples() if arc.selected}
    true = {(parent, each.name) for each in model.components for parent in each.parents}
    print(f"F1 {2 * len(found & true) / (len(found) + len(true)):.2f}, in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    {"weibull": weibull, "predict": predict, "intervals": intervals, "graph": graph}[sys.argv[1]](*sys.argv[2:])
