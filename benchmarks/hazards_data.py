"""Seeded data for the hazard benchmarks. Neighbouring columns are correlated; about 30% of times are censored."""

import numpy as np
import scipy.sparse


def correlated(rng, rows, columns, correlation=0.5):
    X = rng.standard_normal((columns, rows))
    for j in range(1, columns):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


def sparse_correlated(rng, rows, columns, filled):
    """Counts of 1 to 3. Half of the cells come in pairs of neighbouring columns."""
    count = int(rows * columns * filled * 0.75)
    row, column = rng.integers(rows, size=count), rng.integers(columns, size=count)
    row, column = np.r_[row, row[: count // 3]], np.r_[column, (column[: count // 3] + 1) % columns]
    return scipy.sparse.csr_array((rng.integers(1, 4, len(row)).astype(float), (row, column)), (rows, columns))


def effects(rng, columns, active, size):
    coef = np.zeros(columns)
    coef[rng.choice(columns, active, replace=False)] = size * rng.choice([-1, 1], active)
    return coef


def outcome(rng, predictor, tied):
    """With `tied`, times are whole days, about 1,000 of them."""
    time, censoring = rng.exponential(np.exp(-predictor)), rng.exponential(3, len(predictor))
    y = np.empty(len(time), [("event", bool), ("time", float)])
    y["event"], y["time"] = time <= censoring, np.minimum(time, censoring)
    if tied:
        y["time"] = np.ceil(y["time"] * 200)
    return y


def regression(rows, columns, active, size, tied, filled=None, seed=0):
    rng = np.random.default_rng(seed)
    X = correlated(rng, rows, columns) if filled is None else sparse_correlated(rng, rows, columns, filled)
    return X, outcome(rng, X @ effects(rng, columns, active, size), tied)


def recurrent(rows, columns, tied, rows_each=5, seed=0):
    """Each subject has consecutive (entry, time] rows, with a frailty that they share."""
    rng = np.random.default_rng(seed)
    X, subject = correlated(rng, rows, columns), np.arange(rows) // rows_each
    y = outcome(rng, X @ effects(rng, columns, columns, 0.1) + rng.normal(0, 0.5, rows)[subject], tied)
    lengths = y["time"].reshape(-1, rows_each) + (0 if tied else 1e-3)
    stop = np.cumsum(lengths, axis=1)
    entry = np.c_[np.zeros(len(stop)), stop[:, :-1]]
    return X, {"id": subject, "entry": entry.ravel(), "time": stop.ravel(), "event": y["event"]}


def stepwise(rng, predictors, cuts, rate=1.0, censoring=3.0):
    """Outcomes whose log hazard is predictors[:, d] between successive cuts."""
    edges, needed = np.r_[0, cuts], rng.exponential(size=len(predictors))
    rates = rate * np.exp(predictors)
    reached = np.c_[np.zeros(len(rates)), np.cumsum(rates[:, :-1] * np.diff(edges), axis=1)]
    piece, rows = (reached <= needed[:, None]).sum(axis=1) - 1, np.arange(len(rates))
    time, end = (
        edges[piece] + (needed - reached[rows, piece]) / rates[rows, piece],
        rng.exponential(censoring, len(rows)),
    )
    return np.rec.fromarrays([time <= end, np.minimum(time, end)], names="event,time")


def changing(rows, columns, seed=0):
    """Ten effects, five of which change at time 0.3 and again at 1."""
    rng = np.random.default_rng(seed)
    X, coef = correlated(rng, rows, columns), np.zeros((columns, 3))
    coef[:10] = 0.3 * rng.choice([-1, 1], (10, 1))
    coef[:5] *= [2, 0, -1]
    return X, stepwise(rng, X @ coef, [0.3, 1.0])


def hospital(subjects=30_000, rows_each=10, columns=500, outcomes=10, filled=0.02, seed=0):
    """Up to 25 years of records. The outcomes recur at different rates, and share 20 effects that halve at year 10."""
    rng = np.random.default_rng(seed)
    rows = subjects * rows_each
    X = sparse_correlated(rng, rows, columns, filled)
    stop = np.sort(rng.random((subjects, rows_each)), axis=1) * rng.uniform(5, 25, (subjects, 1))
    entry, stop = np.c_[np.zeros(subjects), stop[:, :-1]].ravel(), stop.ravel()
    coef = effects(rng, columns, 20, 0.3)[:, None] * rng.uniform(0.5, 1.5, (columns, outcomes))
    rates = np.geomspace(0.05, 0.005, outcomes) * np.exp(X @ coef * np.where(stop < 10, 1, 0.5)[:, None])
    events = rng.random(rates.shape) < -np.expm1(-rates * (stop - entry)[:, None])
    y = {"id": np.arange(rows) // rows_each, "entry": entry, "time": stop}
    return X, y | {f"outcome{k}": events[:, k] for k in range(outcomes)}
