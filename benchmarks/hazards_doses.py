"""A simulated cohort with repeat prescriptions, whose hazard follows a known curve of their lags."""

import numpy as np
import polars as pl

WINDOW = 180.0
DAYS = 3650.0


def lag_effect(lags):
    return 0.35 * np.exp(-(((lags - 30) / 45) ** 2)) * (lags > 0) * (lags <= WINDOW)


def cohort(n, covariates=5, drugs=1, doses_each=10, tied=False, seed=0):
    """(rows, prescriptions). Doses come in courses of five, a month apart, and only drug 0 has an effect.

    About a fifth of the subjects have the event. Neighbouring covariates are correlated 0.5.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, covariates))
    for j in range(1, covariates):
        X[:, j] = 0.5 * X[:, j - 1] + 0.75**0.5 * X[:, j]
    courses = (n, doses_each // 5, 1)
    day = rng.uniform(-WINDOW, DAYS, courses) + np.cumsum(rng.uniform(25, 35, (*courses[:2], 5)), axis=2)
    day, drug = day.reshape(n, -1), np.repeat(rng.integers(drugs, size=courses), 5, axis=2).reshape(n, -1)
    amount, end = rng.choice([0.5, 1, 1.5], day.shape), rng.uniform(DAYS / 2, DAYS, n)
    rate = 7e-5 * np.exp(X[:, :3] @ [0.4, -0.3, 0.2][:covariates])
    time, is_open, ceiling = np.zeros(n), np.ones(n, bool), 30
    while len(own := np.flatnonzero(is_open)):  # thinning
        time[own] += rng.exponential(1 / (ceiling * rate[own]))
        effect = (lag_effect(time[own, None] - day[own]) * amount[own] * (drug[own] == 0)).sum(axis=1)
        is_open[own] = (time[own] < end[own]) & (rng.random(len(own)) * ceiling > np.exp(effect))
    event, time = time < end, np.minimum(time, end)
    if tied:
        time, day = np.ceil(time), np.floor(day)
    rows = {"id": np.arange(n), "time": time, "event": event} | {f"x{j}": X[:, j] for j in range(covariates)}
    doses = {
        "id": np.repeat(np.arange(n), day.shape[1]),
        "day": day.ravel(),
        "drug": drug.ravel(),
        "mg": amount.ravel(),
    }
    return pl.DataFrame(rows), pl.DataFrame(doses)
