"""Simulated cohorts like those of the SCUP paper's section 5."""

import numpy as np
import pandas as pd

import sojourn as sj


def ring(n_components, n_parents=2, **settings):
    """Binary components, each with the next few as parents. Three with two parents is the paper's complete graph."""
    names = [f"y{i}" for i in range(n_components)]
    parents = [[names[(i + step) % n_components] for step in range(1, n_parents + 1)] for i in range(n_components)]
    return sj.JumpProcess(
        [sj.Component(name, ["1", "2"], own) for name, own in zip(names, parents, strict=True)], **settings
    )


def paper_model(n_components=3, covariates="x"):
    return ring(n_components, covariates=covariates, baseline=sj.Piecewise(cuts=[0.2, 0.4, 0.6, 0.8]))


def schedule(n_subjects, rng, visits=5, continuous=0):
    """Visits at 0, at 1 and at uniform times between. `visits` may differ by subject."""
    counts = np.broadcast_to(visits, n_subjects)
    ids = np.repeat(np.arange(n_subjects), counts)
    time = rng.random(len(ids))
    time[np.cumsum(counts) - counts], time[np.cumsum(counts) - 1] = 0.0, 1.0
    columns = {"x": rng.integers(0, 2, n_subjects)[ids]} | {
        f"z{j}": rng.normal(size=n_subjects)[ids] for j in range(continuous)
    }
    return pd.DataFrame({"id": ids, "time": time[np.lexsort((time, ids))], **columns})


def random_truth(model, rows, rng, rate=1.0, effect=None):
    """Rates around `rate`, and effects from N(0, 0.5^2) or of the size `effect`."""
    names = [component.name for component in model.components]
    misread = {f"{each.name}: {a} -> {b}": 0.08 for each in model.components for a, b in each.misclassified}
    blank = model.assume(dict.fromkeys(names, 1.0), misclassification=misread, data=rows).to_dict()
    title = "{component}: {from} -> {to}".format_map
    rates, effects = {}, {}
    for row in blank["baseline"]:
        rates.setdefault(title(row), []).append(rate * rng.lognormal(0, 0.3))
    for row in blank.get("shape", []):
        rates[title(row)].append(rng.lognormal(0, 0.3))
    for row in blank["coefficients"]:
        effects.setdefault(title(row), {})[row["term"]] = effect * rng.choice([-1, 1]) if effect else rng.normal(0, 0.5)
    return model.assume(rates, effects, misread, rows)


def cohort(model, n_subjects, seed=0, **design):
    rng = np.random.default_rng(seed)
    rows = schedule(n_subjects, rng, **design)
    return random_truth(model, rows.head(1000), rng).simulate(rows, random_state=seed)
