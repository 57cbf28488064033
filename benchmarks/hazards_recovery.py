"""Simulations from a known truth: do the estimators' errors behave as theory says? See `docs/hazards-speed.md`.

Usage: hazards_recovery.py [STUDY ...]
"""

import sys

import numpy as np
import pandas as pd
from hazards_data import correlated, effects, outcome, stepwise
from timing import print_row

import sojourn as sj
from sojourn.hazards.questions.smoothing import SHARES

SEEDS = range(10)


def lasso():
    """At a strength of sqrt(log(p) / n), the squared error over s log(p) / n should stay level. |coef| is always 1."""
    print_row("n", "p", "s", "Squared error", "Over s log(p) / n")
    for n, p, s in [
        (1_000, 200, 5),
        (4_000, 200, 5),
        (16_000, 200, 5),
        (4_000, 50, 5),
        (4_000, 3_000, 5),
        (4_000, 200, 15),
    ]:
        errors = []
        for rng in map(np.random.default_rng, SEEDS):
            X, coef = correlated(rng, n, p), effects(rng, p, s, s**-0.5)
            fit = sj.Cox(penalty=sj.Lasso(np.sqrt(np.log(p) / n))).fit(X, outcome(rng, X @ coef, tied=False))
            errors.append(((fit.coef_ - coef) ** 2).sum())
        print_row(n, p, s, np.mean(errors), np.mean(errors) / (s * np.log(p) / n))


def bandwidth():
    """The chosen bandwidth's mean squared error, over that of the best fixed one and of each data set's own best."""
    hazards = {
        "flat": lambda t: 1 + 0 * t,
        "rising": lambda t: 0.2 + 2 * t,
        "falling": lambda t: 2 * np.exp(-2 * t) + 0.2,
        "peaked": lambda t: 0.4 + 2 * np.exp(-(((t - 0.5) / 0.15) ** 2)),
    }
    grid = np.linspace(0, 40, 40_001)
    print_row("Hazard", "n", "Over the best bandwidth", "Over each data set's best")
    for name, hazard in hazards.items():
        for n in (200, 2_000, 20_000):
            errors = []
            for rng in map(np.random.default_rng, range(40)):
                X = rng.normal(size=(n, 2))
                time = np.interp(rng.exponential(np.exp(-X @ [0.5, -0.5])), np.cumsum(hazard(grid)) / 1_000, grid)
                end = rng.exponential(3, n)
                fit = sj.Cox().fit(X, np.rec.fromarrays([time <= end, np.minimum(time, end)], names="event,time"))
                smooths = [fit.baseline_hazard(each, (0, 1.2)) for each in [None, *(1.2 * SHARES)]]
                errors.append([np.mean((each.hazard - hazard(each.times)) ** 2) for each in smooths])
            chosen, fixed = np.mean(errors, axis=0)[0], np.array(errors)[:, 1:]
            print_row(name, n, chosen / fixed.mean(axis=0).min(), chosen / fixed.min(axis=1).mean())


def change_points():
    """Of 5 terms on 10 bins, two have a step each."""
    cuts, truth = np.arange(1, 10) / 10, np.zeros((5, 10))
    truth[0, :3], truth[1, 6:], truth[2] = 0.6, -0.6, 0.3
    model = sj.Cox(varying=sj.OverTime(cuts), penalty=sj.TotalVariation(adaptive=True))
    print_row("n", "Mean squared error", "True steps found", "Other steps above 0.1")
    for n in (1_000, 4_000, 16_000):
        found = []
        for rng in map(np.random.default_rng, SEEDS):
            X = correlated(rng, n, 5)
            coef = model.fit(X, stepwise(rng, X @ truth, cuts)).coef_
            steps, is_true = np.abs(np.diff(coef)) > 0.1, np.diff(truth) != 0
            found.append([np.mean((coef - truth) ** 2), steps[is_true].mean(), steps[~is_true].sum()])
        print_row(n, *np.mean(found, axis=0))


def lag_curve():
    """Each subject has four doses, whose effect rises for 10 days and has gone by 40."""
    days = np.arange(1, 121)

    def truth(lags):
        return 0.6 * np.interp(lags, [0, 10, 20, 40], [0, 1, 0.6, 0])

    models = {
        "10 bins, total variation": ([sj.LagBins(50)], sj.TotalVariation(anchored=True)),
        "spline": ([sj.LagSpline(50, knots=2)], None),
    }
    print_row("n", *(f"Mean squared error: {name}" for name in models))
    for n in (500, 2_000, 8_000):
        errors = []
        for rng in map(np.random.default_rng, range(5)):
            doses = rng.integers(0, 100, (n, 4))
            happens = rng.random((n, 120)) < -np.expm1(
                -0.006 * np.exp(truth(days[:, None] - doses[:, None]).sum(axis=2))
            )
            rows = pd.DataFrame({"id": range(n), "e": happens.any(axis=1)})
            rows["t"] = np.where(rows.e, happens.argmax(axis=1) + 1, 120)
            data = rows, pd.DataFrame({"id": np.repeat(rows.id, 4), "day": doses.ravel()})
            for features, penalty in models.values():
                fit = sj.Cox(
                    time="t", event="e", subject="id", exposures=sj.Exposures(features, "day"), penalty=penalty
                )
                errors.append(np.mean((fit.fit(data).lag_curve(lags=days[:50]).estimate - truth(days[:50])) ** 2))
        print_row(n, *np.reshape(errors, (-1, len(models))).mean(axis=0))


def shared_sparsity():
    """Ten competing outcomes depend on the same 5 of 100 covariates. Held-out log-likelihood per subject."""
    events, gains = [f"e{k}" for k in range(10)], []
    for rng in map(np.random.default_rng, SEEDS):
        X = correlated(rng, 6_000, 100)
        coef = np.abs(effects(rng, 100, 5, 1.0))[:, None] * rng.normal(0, 0.4, (100, 10))
        times = rng.exponential(np.exp(-X @ coef))
        y = pd.DataFrame(times == times.min(axis=1, keepdims=True), columns=events).assign(t=times.min(axis=1))
        training, test = (X[:1_000], y[:1_000]), (X[1_000:], y[1_000:])
        joint = (
            sj.Cox(time="t", event=events, outcomes="competing", penalty=sj.GroupLasso()).fit(*training).score(*test)
        )
        apart = sum(sj.Cox(time="t", event=name, penalty=sj.Lasso()).fit(*training).score(*test) for name in events)
        gains.append(joint - apart)
    print_row("Joint less separate", np.mean(gains), f"better in {np.sum(np.greater(gains, 0))} of {len(gains)}")


if __name__ == "__main__":
    studies = {each.__name__: each for each in (lasso, bandwidth, change_points, lag_curve, shared_sparsity)}
    for name in sys.argv[1:] or studies:
        studies[name]()
