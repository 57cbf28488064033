"""Whole fits with standard errors, warm and from a data frame, beside R's msm.

python benchmarks/jump_msm.py RSCRIPT      (an Rscript that has msm and jsonlite)
"""

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from timing import best_of, print_row, run_r

import sojourn as sj

ONWARD = [(1, 2), (1, 4), (2, 3), (2, 4), (3, 4)]
EITHER_WAY = [*ONWARD, (2, 1), (3, 2)]


def cav(name="state", transitions=EITHER_WAY, exact=(4,), covariates=None, baseline=None, **observation):
    component = sj.Component(name, [1, 2, 3, 4], transitions=transitions, terminal=[4], exact=exact, **observation)
    return sj.JumpProcess([component], covariates=covariates, baseline=baseline)


MODELS = {
    "panel": cav(exact=[]),
    "censored": cav("coarse", censored={"98": [2, 3], "99": [1, 2, 3]}),
    "covariates": cav(covariates="dage + cumrej"),
    "misclassified": cav(transitions=ONWARD, misclassified=[(1, 2), (2, 1), (2, 3), (3, 2)]),
    "piecewise": cav(baseline=sj.Piecewise([5])),
    "psor": sj.JumpProcess(
        [sj.Component("state", transitions=[(1, 2), (2, 3), (3, 4)])], covariates="hieffusn + ollwsdrt + duration"
    ),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        peer = run_r(sys.argv[1], Path(__file__).with_suffix(".R"), folder)
        tables = {name: pd.read_csv(Path(folder, f"{name}.csv")) for name in ("cav", "psor")}
    print_row("Model", "msm, s", "sojourn, s", "Times faster", "Gain in log-likelihood")
    ratios = []
    for name, model in MODELS.items():
        seconds, _ = best_of(lambda: model.fit(tables.get(name, tables["cav"])))  # noqa: B023
        ratios.append(peer[name]["seconds"] / seconds)
        print_row(name, peer[name]["seconds"], seconds, round(ratios[-1]), model.loglik_ - peer[name]["loglik"])
    print(f"Geometric mean: {geometric_mean(ratios):.0f} times faster")
