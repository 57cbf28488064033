"""Many components, each with two parents, 1,000 subjects and 5 visits.

python benchmarks/jump_many.py COMPONENTS RATE [INFERENCE] [SUBJECTS] [SEED]

It prints the time, and the bias and coverage against the truth. With INFERENCE "both", it also sets the sampled fit
beside the exact one. A rate of 0.55 makes about 15% of the components differ between visits, and 2.7 about 35%.
"""

import resource
import sys
import time

import numpy as np
from jump_cohorts import random_truth, ring, schedule


def simulated(n_components, rate, n_subjects, seed):
    rng, model = np.random.default_rng(seed), ring(n_components)
    rows = schedule(n_subjects, rng)[["id"]].assign(time=np.tile(np.linspace(0, 1, 5), n_subjects))
    truth = random_truth(model, rows, rng, rate=rate, effect=1.0)
    return model, truth, truth.simulate(rows, random_state=seed)


def timed_fit(model, visits, truth):
    began = time.perf_counter()
    result = model.fit(visits).to_dict()
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    found, errors = (np.array([row[key] for row in result["coefficients"]], float) for key in ("estimate", "se"))
    true = np.array([row["estimate"] for row in truth.to_dict()["coefficients"]])
    known = np.isfinite(found)
    print(
        f"{result['inference']}: {seconds:.1f} s, {peak:.1f} GB, "
        f"slope {found[known] @ true[known] / (true[known] @ true[known]):.3f}, "
        f"coverage {np.mean(np.abs(found - true)[known] < 1.96 * errors[known]):.1%}, {np.sum(~known)} undetermined;",
        {key: result.get(key) for key in ("sweeps", "passes", "monte_carlo_error", "loglik", "loglik_error")},
    )
    return model.summary()


def measure(n_components, rate, inference="auto", n_subjects=1_000, seed=0):
    model, truth, visits = simulated(int(n_components), float(rate), int(n_subjects), int(seed))
    states = np.column_stack([visits[each.name].cat.codes for each in model.components])
    changed = (np.diff(states, axis=0) != 0)[visits.id.duplicated().to_numpy()[1:]].mean()
    print(f"{n_components} components, {changed:.0%} change")
    kinds = ["sampled", "exact"] if inference == "both" else [inference]
    fits = [timed_fit(model.set_params(inference=kind), visits, truth) for kind in kinds]
    if inference == "both":
        sampled, exact = fits
        distance, ratio = (sampled.estimate - exact.estimate).abs() / exact.se, sampled.se / exact.se
        print(f"estimates within {distance.max():.2f} errors; errors {ratio.min():.3f} to {ratio.max():.3f} times")


if __name__ == "__main__":
    measure(*sys.argv[1:])
