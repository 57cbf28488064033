"""Random models with every kind of observation, and cohorts drawn from them."""

from itertools import permutations

import numpy as np
import pandas as pd

import sojourn as sj

KINDS = ("visits", "censored", "misclassified", "continuous", "onset")
DEATHS = (None, "exact", "visits", "continuous", "staged")
title = "{component}: {from} -> {to}".format_map


def random_model(rng, kinds=None, death="random", **settings):
    kinds = list(kinds or rng.choice(KINDS, rng.integers(1, 4)))
    death = DEATHS[rng.integers(len(DEATHS))] if death == "random" else death
    names = [f"c{i}" for i in range(len(kinds) + (death == "staged"))]
    components = []

    def parents(name):
        return [other for other in names if other != name and rng.random() < 0.7]

    for name, kind in zip(names, kinds, strict=False):
        states = list("abc"[: 3 if kind in ("censored", "onset") else rng.integers(2, 4)])
        pairs = [pair for pair in permutations(states, 2) if pair != ("a", "c") or rng.random() < 0.5]
        options = {
            "visits": {"transitions": pairs},
            "censored": {"transitions": pairs, "censored": {"late": ["b", "c"]}},
            "misclassified": {"transitions": pairs, "misclassified": [("a", "b"), ("b", "a")]},
            "continuous": {"transitions": pairs, "continuous": True},
            "onset": {"transitions": [("a", "b"), ("b", "a"), ("b", "c")], "exact": ["c"]},
        }[kind]
        components.append(sj.Component(name, states, parents(name), **options))
    if death == "staged":
        components.append(
            sj.Component(names[-1], ["a", "b", "dead"], parents(names[-1]), terminal=["dead"], exact=["dead"])
        )
    elif death:
        timing = {"exact": {"exact": ["dead"]}, "visits": {"exact": []}, "continuous": {"continuous": True}}[death]
        components.append(sj.Component("status", ["alive", "dead"], parents("status"), terminal=["dead"], **timing))
    settings = {"covariates": "x + dose", "baseline": sj.Piecewise([0.7, 1.9][: rng.integers(3)])} | settings
    return sj.JumpProcess(components, **settings)


def schedule(rng, n_subjects, most_visits=6):
    counts = rng.integers(2, most_visits + 1, n_subjects)
    ids = np.repeat(np.arange(n_subjects), counts)
    time = pd.Series(rng.exponential(0.5, len(ids))).groupby(ids).cumsum()
    return pd.DataFrame(
        {"id": ids, "time": time, "x": rng.integers(0, 2, n_subjects)[ids], "dose": rng.normal(1, 1, len(ids))}
    )


def random_truth(model, rows, rng, spread=0.5):
    misread = {
        f"{each.name}: {true} -> {recorded}": rng.uniform(0.03, 0.15)
        for each in model.components
        for true, recorded in each.misclassified
    }
    blank = model.assume({each.name: 1.0 for each in model.components}, misclassification=misread, data=rows).to_dict()
    rates, effects = {}, {}
    for row in blank["baseline"]:
        rates.setdefault(title(row), []).append(rng.lognormal(-2 if row["to"] == "dead" else -0.7, spread))
    for row in blank["coefficients"]:
        effects.setdefault(title(row), {})[row["term"]] = rng.normal(0, 0.4)
    return model.assume(rates, effects, misread, data=rows)


def coarsened(visits, model, rng, first_rows=True):
    """Empty some cells of the components seen at visits, and censor others."""
    visits = visits.astype({each.name: object for each in model.components})
    is_first = ~visits.id.duplicated()
    is_end = is_first | ~visits.id.duplicated(keep="last")
    for position, component in enumerate(model.components):
        cells = visits[component.name]
        may = (rng.random(len(visits)) < 0.25) & (first_rows | ~is_first) & cells.isin(["a", "b"])
        if component.censored:
            visits.loc[may & (cells == "b"), component.name] = "late"
        elif not component.continuous:
            # Follow-up runs from the first row that shows a state to the last, so those rows keep one.
            visits.loc[may & ~(is_end & (position == 0)), component.name] = None
    return visits


def random_cohort(seed, n_subjects=12, first_rows=True, **settings):
    """A model, a truth for it, and visits drawn from that."""
    rng = np.random.default_rng(seed)
    model, rows = random_model(rng, **settings), schedule(rng, n_subjects)
    truth = random_truth(model, rows, rng)
    return model, truth, coarsened(truth.simulate(rows, random_state=seed), model, rng, first_rows)


def one_column(states=("a", "b"), **settings):
    options = {
        key: settings.pop(key)
        for key in list(settings)
        if key in sj.Component.__struct_fields__ and key not in ("covariates", "baseline")
    }
    return sj.JumpProcess([sj.Component("state", list(states), **options)], **settings)


def table(*records, **columns):
    """Each record is a string of states, one for each of the times 0, 1, 2, ...; "_" is an empty cell."""
    rows = [
        (i, float(time), None if cell == "_" else cell)
        for i, record in enumerate(records)
        for time, cell in enumerate(record)
    ]
    frame = pd.DataFrame(rows, columns=["id", "time", "state"])
    return frame.assign(**{name: np.array(values)[frame.id] for name, values in columns.items()})


def values(model, table="coefficients", key="estimate"):
    return np.array([row[key] for row in model.to_dict()[table]], float)
