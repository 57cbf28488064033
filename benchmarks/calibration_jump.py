"""JumpProcess's scenarios for calibration.py. Each has one truth, from which every data set is drawn."""

from functools import cache

import numpy as np
import pandas as pd
from jump_cohorts import random_truth, ring, schedule
from scipy.special import logit

import sojourn as sj

TIMES = [0.3, 0.9]  # of predictions
PIECES = sj.Piecewise([0.5])
NEIGHBOURS = [(1, 2), (2, 1), (2, 3), (3, 2)]


def with_death(**settings):
    model = ring(3, covariates="x", baseline=PIECES, **settings)
    status = sj.Component("status", ["alive", "dead"], ["y0"], terminal=["dead"], exact=["dead"])
    return model.set_params(components=[*model.components, status])


def misread():
    stages = [sj.Component(f"y{i}", [1, 2, 3], transitions=NEIGHBOURS, misclassified=NEIGHBOURS) for i in range(2)]
    return sj.JumpProcess(stages, covariates="x")


def independent(truth, n_subjects, rng):
    return truth.simulate(schedule(n_subjects, rng), random_state=rng.integers(2**32))


def families(truth, n_subjects, rng):
    """Three members share their random numbers, and so much of their fate, but have their own covariates and visits."""
    size, seed = n_subjects // 3, rng.integers(2**32)
    members = (truth.simulate(schedule(size, rng), random_state=seed) for _ in range(3))
    return pd.concat(rows.assign(family=rows.id, id=rows.id + size * k) for k, rows in enumerate(members))


def survey(truth, n_subjects, rng):
    """All who die, and two in five of the rest."""
    visits = independent(truth, n_subjects, rng)
    dies = visits.status.eq("dead").groupby(visits.id).transform("any")
    return visits.assign(weight=np.where(dies, 1.0, 2.5))[dies | (rng.random(n_subjects) < 0.4)[visits.id]]


def parameters(fit, truth):
    found, true = fit.summary(), truth.summary()
    is_chance = found.term.str.contains("recorded")
    kinds = {
        "weights": (found.hazard_ratio.notna() | true.hazard_ratio.notna(), "hazard_ratio", np.log),
        "baselines": (found.term == "baseline", "rate", np.log),
        "shapes": (found.term == "shape", "estimate", np.positive),
        "misclassification": (is_chance, "probability", logit),
    }
    for kind, (rows, column, scale) in kinds.items():
        if rows.any():
            yield kind, scale(true[column][rows]), *scale(found.loc[rows, [column, "lower", "upper"]].to_numpy(float).T)


def computed_chances(truth, people):
    return truth.predict(people, TIMES).query("state == '1'").probability


def simulated_chances(truth, people, copies=40_000):
    """For a model too large for exact answers: the shares among many copies of each person."""
    many = people.loc[people.index.repeat(copies)].assign(id=np.arange(copies * len(people)))
    visits = truth.simulate(many, TIMES).query("time > 0")
    return visits.filter(regex="^y").eq("1").groupby([visits.id // copies, visits.time]).mean()


def scenario(model, n_subjects, draw=independent, true_chances=computed_chances):
    starts = {each.name: each.states[:1] * 2 if each.terminal else each.states[:2] for each in model.components}
    people = pd.DataFrame({"id": [0, 1], "time": 0.0, "x": [0, 1], **starts})

    @cache
    def known():
        rng = np.random.default_rng(0)
        truth = random_truth(model, schedule(100, rng).assign(family=0, weight=1.0), rng, rate=0.8)
        return truth, true_chances(truth, people)

    def run(rng):
        truth, chances = known()
        fit = model.fit(draw(truth, n_subjects, rng))
        yield from parameters(fit, truth)
        found = fit.predict(people, TIMES, level=0.95).query("state == '1'")
        yield "predictions", chances, found.probability, found.lower, found.upper

    return run


SCENARIOS = {
    "JumpProcess, pieces and a death": scenario(with_death(), 1_000),
    "JumpProcess, Weibull": scenario(ring(6, 0, covariates="x", baseline=sj.Weibull()), 500),
    "JumpProcess, misclassified": scenario(misread(), 1_500),
    "JumpProcess, clustered": scenario(with_death(cluster="family"), 1_200, families),
    "JumpProcess, survey weights": scenario(with_death(weights="weight"), 1_500, survey),
    "JumpProcess, sampled": scenario(
        ring(60, baseline=PIECES, inference="sampled"), 300, true_chances=simulated_chances
    ),
}
