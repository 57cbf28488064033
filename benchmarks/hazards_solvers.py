"""Objective against time for Cox's solvers, on spline lags of prescriptions. `docs/cox-solvers.md` has the results.

Usage: hazards_solvers.py FOLDER [PROBLEM ...]
Each problem's traces are kept in the folder, and the figure there is drawn from all that it holds.
"""

import json
import sys
import time
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
from hazards_doses import WINDOW, cohort
from timing import print_row

import sojourn as sj
from sojourn.hazards.moving.likelihood import MovingLikelihood

SOLVERS = ["auto", "stochastic", "stochastic-importance", "stochastic-mcmc"]
PROBLEMS = {  # the subjects, the drugs, and the penalty
    "one": ("100,000 subjects, 10 terms, lasso", 100_000, 1, sj.Lasso(1e-3, standardize=False)),
    "many": ("5,000 subjects, 2,005 terms, ridge", 5_000, 400, sj.ElasticNet(1e-4, l1_ratio=0, standardize=False)),
}


def model_of(solver, penalty):
    exposures = sj.Exposures([sj.LagSpline(WINDOW, knots=3)], time="day", drug="drug", dose="mg")
    roles = {"time": "time", "event": "event", "subject": "id", "covariates": "."}
    return sj.Cox(**roles, exposures=exposures, ties="breslow", penalty=penalty, solver=solver)


def trace(model, data):
    """The seconds since `fit` began and the objective, at each exact evaluation."""
    points, evaluate, share = [], MovingLikelihood.evaluate, getattr(model.penalty, "l1_ratio", 1)

    def recorded(loss, coef, terms):
        found, size = evaluate(loss, coef, terms), np.sum(share * np.abs(coef) + (1 - share) * coef**2 / 2)
        points.append((time.perf_counter() - began, found.value + model.penalty.strength * size))
        return found

    with patch.object(MovingLikelihood, "evaluate", recorded):
        began = time.perf_counter()
        assert model.fit(data).converged_
    return points


def draw(folder):
    files = [(title, path) for name, (title, *_) in PROBLEMS.items() if (path := folder / f"{name}.json").exists()]
    figure, panels = plt.subplots(1, len(files), figsize=(9, 3.6), sharey=True, squeeze=False, layout="constrained")
    for panel, (title, path) in zip(panels[0], files, strict=True):
        traces = {solver: np.array(points).T for solver, points in json.loads(path.read_text()).items()}
        least = min(values.min() for _, values in traces.values())
        for (solver, (seconds, values)), marker in zip(traces.items(), "os^v", strict=True):
            gaps = np.maximum(np.minimum.accumulate(values) - least, 1e-15)
            panel.semilogy(seconds, gaps, marker=marker, markersize=3, label=solver)
            print_row(title, solver, len(seconds), float(seconds[gaps < 1e-6][0]), float(seconds[-1]), float(gaps[-1]))
        panel.axhline(1e-6, color="grey", linestyle=":")
        panel.set(title=title, xlabel="Seconds", xlim=(0, None))
    panels[0, 0].set_ylabel("Objective less the least found")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(folder / "cox-solvers.png", dpi=110)


def main(folder, *names):
    for name in names or PROBLEMS:
        _, subjects, drugs, penalty = PROBLEMS[name]
        model_of("stochastic", penalty).fit(cohort(2_000))  # compiles
        model_of("auto", penalty).fit(cohort(2_000))
        data = cohort(subjects, drugs=drugs)
        traces = {solver: trace(model_of(solver, penalty), data) for solver in SOLVERS}
        Path(folder, f"{name}.json").write_text(json.dumps(traces))
    print_row("Problem", "Solver", "Exact passes", "Seconds to 1e-6", "Seconds to the end", "Last gap")
    draw(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
