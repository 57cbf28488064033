"""Scenarios for Cox, Aalen and PoissonSieve. See calibration.py.

In families, the model holds for each person, and a Clayton copula with Kendall's tau of 0.5 ties relatives' times.
"""

from functools import partial

import numpy as np
import polars as pl
from hazards_data import correlated
from scipy.integrate import quad
from scipy.interpolate import BSpline

import sojourn as sj

Z = 1.959964
N = 600
ROLES = {"time": "time", "event": "event", "covariates": ["a", "b", "c"]}
RATIOS, DIFFERENCES = np.array([0.5, -0.5, 0.0]), np.array([0.2, -0.3, 0.0])
TIMES, PIECES = np.array([0.2, 0.5, 0.9, 1.4]), sj.Piecewise([0.3, 0.6, 1.0])
NEW = np.array([[0.8, 0.0, 0.5], [-0.5, 1.0, 0.0]])


def frame(X, **more):
    return pl.DataFrame(dict(zip("abc", X.T, strict=True)) | more)


def covariates(rng, n=N, family=1):
    """Relatives share b."""
    X = np.tanh(correlated(rng, n, 3))
    X[:, 1] = np.repeat(rng.integers(2, size=n // family), family)
    return X


def hazard_needed(rng, n=N, family=1):
    """Standard exponentials: the cumulative hazard at which each person has the event."""
    needed = rng.exponential(size=n)
    return needed if family == 1 else np.log1p(needed / np.repeat(rng.gamma(0.5, size=n // family), family)) / 2


def censored(rng, X, time, **more):
    end = rng.uniform(0, 4, len(time))
    return frame(X, time=np.minimum(time, end), event=time <= end, **more)


def wald(kind, truth, fit, table="coefficients", estimate="estimate", se="se"):
    found, errors = (np.array([row[key] for row in fit.to_dict()[table]], float) for key in (estimate, se))
    return kind, truth, found, found - Z * errors, found + Z * errors


def curves(kind, truth, found):
    return kind, truth, found.estimate, found.lower, found.upper


def constant_effects(model, design, rng, shape=1.0):
    """The cumulative baseline is t^shape. A `design` is independent, families, weighted or repeated."""
    is_additive = isinstance(model, sj.Aalen) or getattr(model, "additive", False)
    coef, family = DIFFERENCES if is_additive else RATIOS, 4 if design == "families" else 1

    def rate(X):
        return 1 + X @ coef if is_additive else np.exp(X @ coef)

    n = N if design in ("independent", "repeated") else 2 * N
    X = covariates(rng, n, family)
    rows = censored(rng, X, (hazard_needed(rng, n, family) / rate(X)) ** (1 / shape), family=np.arange(n) // family)
    roles = {
        "families": {"cluster": "family"},
        "weighted": {"weights": "w"},
        "repeated": {"entry": "entry", "subject": "id"},
    }
    if design == "weighted":  # a survey that takes those with b = 1 more often
        rows = rows.with_columns(w=np.where(X[:, 1], 1.2, 3.5)).filter(pl.col("w") < 1 / rng.random(n))
    if design == "repeated":
        rows = repeated(rng, X, rate(X) * rng.gamma(2, 1 / 2, n))
    fit = model.set_params(**roles.get(design, {})).fit(rows)
    yield wald("weights", coef, fit)
    if isinstance(getattr(model, "baseline", None), sj.Piecewise):
        yield wald("baselines", np.zeros(4), fit, "baseline", "log_rate", "log_rate_se")
    else:
        found = fit.baseline_cumulative_hazard(TIMES)
        yield "baselines", TIMES**shape, found["cumulative_hazard"], found["lower"], found["upper"]
    found = fit.predict_cumulative_hazard(frame(NEW), TIMES, level=0.95)
    yield curves("predictions", np.outer(rate(NEW), TIMES**shape), found)


def repeated(rng, X, rates):
    end = rng.uniform(1, 3, len(X))
    owner = np.r_[np.repeat(np.arange(len(X)), rng.poisson(rates * end)), : len(X)]
    event = np.arange(len(owner)) < len(owner) - len(X)
    rows = frame(X[owner], id=owner, time=end[owner] * np.where(event, rng.random(len(owner)), 1), event=event)
    rows = rows.sort("time").with_columns(entry=pl.col("time").shift(fill_value=0).over("id"))
    return rows.filter(pl.col("time") - pl.col("entry") > 1e-6)  # closer times would count as one


def strata_and_steps(rng, strata, family):
    """The effect of a reverses at time 0.5. Times are tied, and half of the people enter late."""
    n = 2 * N * (1 + (strata > 2))
    X, centre = covariates(rng, n, family), np.arange(n) // family % strata
    coef = np.column_stack([RATIOS, RATIOS * [-1, 1, 1]])
    (early, late), needed = np.exp(X @ coef).T * (1 + centre % 2), hazard_needed(rng, n, family)
    time = np.where(needed < early / 2, needed / early, 0.5 + (needed - early / 2) / late)
    end, entry = rng.integers(1, 200, n) / 50, rng.integers(25, size=n) / 50 * rng.integers(2, size=n)
    time = np.ceil(time * 50) / 50
    rows = frame(
        X, entry=entry, time=np.minimum(time, end), event=time <= end, centre=centre, family=np.arange(n) // family
    )
    more = {"entry": "entry", "strata": "centre", "cluster": "family" if family > 1 else None}
    fit = sj.Cox(**ROLES, **more, varying=sj.OverTime([0.5], terms=["a"])).fit(
        rows.filter(pl.col("entry") < pl.col("time"))
    )
    yield wald("weights", [0.5, -0.5, -0.5, 0], fit)
    spent = np.array([np.minimum(TIMES, 0.5) - 0.1, np.maximum(TIMES - 0.5, 0)])[:, 1:]
    found = fit.predict_cumulative_hazard(frame(NEW, centre=[0, 1]), TIMES[1:], given=0.1, level=0.95)
    yield curves("predictions", np.exp(NEW @ coef) * [[1], [2]] @ spent, found)


def competing(model, family, rng, share_causes=False):
    """Relatives have related times or, if they `share_causes`, unrelated times and mostly the same cause."""
    is_additive, n = isinstance(model, sj.Aalen), N * (1 + (family > 1))
    X = covariates(rng, n, family)

    def rates(X):
        return np.array(
            [1 + X @ DIFFERENCES, 0.6 - X @ DIFFERENCES]
            if is_additive
            else [np.exp(X @ RATIOS), 0.6 * np.exp(-X @ RATIOS)]
        )

    total = rates(X).sum(axis=0)
    draws = np.repeat(rng.random(n // family), family) if share_causes else rng.random(n)
    is_first, needed = draws < rates(X)[0] / total, hazard_needed(rng, n, 1 if share_causes else family)
    rows = censored(rng, X, needed / total, family=np.arange(n) // family)
    rows = rows.with_columns(one=rows["event"].to_numpy() & is_first, two=rows["event"].to_numpy() & ~is_first)
    model.set_params(event=["one", "two"], outcomes="competing", cluster="family" if family > 1 else None)
    found, total = model.fit(rows).predict_incidence(frame(NEW), TIMES[:3], level=0.95).values(), rates(NEW).sum(axis=0)
    truth = (rates(NEW) / total)[..., None] * -np.expm1(-np.outer(total, TIMES[:3]))
    yield "incidences", truth, *np.array([each[1:4] for each in found]).swapaxes(0, 1)


def spline_lags(rng):
    """One dose each, whose effect is a spline of the lag."""
    coef, lags = np.array([0.3, 1.0, 0.2]), np.array([0.1, 0.4, 0.7])
    curve, grid = BSpline([0, 0, 0, 0, 0.5, 1, 1, 1, 1], [*coef, 0, 0], 3), np.linspace(0, 4, 801)

    def ratio(lag):
        return np.exp(curve(np.clip(lag, 0, 1)) * (lag > 0))

    X, day = covariates(rng), rng.choice(grid[:300], N)
    lag_grid = np.linspace(-4, 4, 1_601)
    running = np.r_[0, np.cumsum(ratio(lag_grid[1:] - 0.0025) * 0.005)]
    needed = hazard_needed(rng) / np.exp(X @ RATIOS) + np.interp(-day, lag_grid, running)
    rows = censored(rng, X, day + np.interp(needed, running, lag_grid), id=np.arange(N))
    model = sj.Cox(**ROLES, subject="id", exposures=sj.Exposures([sj.LagSpline(1)], time="day"))
    fit = model.fit((rows, pl.DataFrame({"id": np.arange(N), "day": day})))
    found = fit.lag_curve(lags=lags)
    yield "lag curves", curve(lags), *np.log([found[key] for key in ("hazard_ratio", "lower", "upper")])
    new = frame(NEW, id=[0, 1]), pl.DataFrame({"id": [0, 1], "day": 0.1})
    truth = np.outer(np.exp(NEW @ RATIOS), [quad(ratio, -0.1, time - 0.1, points=[0])[0] for time in TIMES])
    yield curves("predictions", truth, fit.predict_cumulative_hazard(new, TIMES, level=0.95))


def curves_without_a_model(rng):
    rows = censored(rng, covariates(rng), hazard_needed(rng))
    for name, truth in (("survival", np.exp(-TIMES)), ("cumulative_hazard", TIMES)):
        found = (sj.kaplan_meier if name == "survival" else sj.nelson_aalen)(rows, "time", "event")
        found = found[np.searchsorted(found["time"], TIMES, "right") - 1]
        yield name.replace("_", " "), truth, found[name], found["lower"], found["upper"]


MODELS = {
    "Cox": partial(sj.Cox, **ROLES),
    "Aalen": partial(sj.Aalen, **ROLES),
    "Sieve": partial(sj.PoissonSieve, **ROLES, baseline=PIECES),
    "Additive sieve": partial(sj.PoissonSieve, **ROLES, baseline=PIECES, additive=True),
    "Weibull": partial(sj.PoissonSieve, **ROLES, baseline=sj.Weibull()),
    "Spline": partial(sj.PoissonSieve, **ROLES, baseline=sj.Spline()),
}
SCENARIOS = {}
for name, make in MODELS.items():
    for design in ("independent", "families", "weighted", "repeated")[: 4 if name in ("Cox", "Aalen", "Sieve") else 2]:
        shape = 1.5 if name in ("Cox", "Weibull") and design != "repeated" else 1.0
        SCENARIOS[f"{name}, {design}"] = lambda rng, own=(make, design, shape): constant_effects(
            own[0](), own[1], rng, own[2]
        )
for name, family in (("Cox", 1), ("Cox", 4), ("Aalen", 1), ("Sieve", 1), ("Weibull", 1)):
    label = f"{name}, competing{', families' * (family > 1)}"
    SCENARIOS[label] = lambda rng, make=MODELS[name], family=family: competing(make(), family, rng)
for name in ("Cox", "Aalen", "Sieve"):
    SCENARIOS[f"{name}, competing, shared causes"] = lambda rng, make=MODELS[name]: competing(make(), 12, rng, True)
SCENARIOS |= {
    "Cox, steps, 2 strata": partial(strata_and_steps, strata=2, family=1),
    "Cox, steps, 2 strata, families": partial(strata_and_steps, strata=2, family=4),
    "Cox, steps, 14 strata, families": partial(strata_and_steps, strata=14, family=4),
    "Cox, spline lags": spline_lags,
    "Kaplan-Meier, Nelson-Aalen": curves_without_a_model,
}
