"""Many components, each with two parents, 1,000 subjects and 5 visits: time, bias and coverage.

python benchmarks/jump_many.py COMPONENTS RATE [INFERENCE] [SUBJECTS]

A rate of 0.55 makes about 15% of the components differ between visits, and 2.7 makes about 35%.
"""

import resource
import sys
import time

import numpy as np
from jump_cohorts import random_truth, ring, schedule


def measure(n_components, rate, inference="auto", n_subjects=1_000):
    rng, model = np.random.default_rng(0), ring(int(n_components), inference=inference)
    rows = schedule(int(n_subjects), rng)[["id"]].assign(time=np.tile(np.linspace(0, 1, 5), int(n_subjects)))
    truth = random_truth(model, rows, rng, rate=float(rate), effect=1.0)
    visits = truth.simulate(rows)
    states = np.column_stack([visits[each.name].cat.codes for each in model.components])
    changed = (np.diff(states, axis=0) != 0)[visits.id.duplicated().to_numpy()[1:]].mean()
    began = time.perf_counter()
    result = model.fit(visits).to_dict()
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    found, errors = (np.array([row[key] for row in result["coefficients"]], float) for key in ("estimate", "se"))
    true = np.array([row["estimate"] for row in truth.to_dict()["coefficients"]])
    known = np.isfinite(found)
    print(
        f"{n_components} components, {changed:.0%} change, {result['inference']}: {seconds:.1f} s, {peak:.1f} GB, "
        f"slope {found[known] @ true[known] / (true[known] @ true[known]):.3f}, "
        f"coverage {np.mean(np.abs(found - true)[known] < 1.96 * errors[known]):.1%}, {np.sum(~known)} undetermined;",
        {key: result.get(key) for key in ("sweeps", "passes", "monte_carlo_error", "loglik", "loglik_error")},
    )


if __name__ == "__main__":
    measure(*sys.argv[1:])
