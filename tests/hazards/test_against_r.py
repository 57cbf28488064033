"""Fits, residuals, tests and curves beside those of R's survival package, which reference.R recorded."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hazards.plain import column, survival_data
from numpy.testing import assert_allclose
from sklearn.base import clone

import sojourn as sj

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
# R's intervals leave the baseline's share unclustered. test_intervals.py checks ours.
UNCLUSTERED = [name for name in REFERENCE["fits"] if name.startswith(("heart", "veteran"))]
HEART = {"time": "stop", "entry": "start", "event": "event", "subject": "id", "covariates": "age + year + surgery"}


@pytest.fixture(scope="module", params=list(REFERENCE["fits"]))
def case(request):
    name, ties = request.param.split()
    data = survival_data("veteran" if name == "weighted" else name)
    if name == "heart":
        settings, rows = HEART, [0, 49]
    elif name == "cgd":
        data["w"], rows = 1 + data.id % 3, [0, 149]
        settings = {"time": "tstop", "entry": "tstart", "event": "status", "subject": "id", "weights": "w"}
        settings |= {"covariates": "age + steroids", "strata": "hos.cat"}
    else:
        data, rows = data.assign(w=1 + np.arange(1, len(data) + 1) % 4 / 2, known=data.prior / 20), [0, 69]
        settings = {"time": "time", "event": "status", "covariates": "karno + age + celltype"}
        if name == "weighted":
            settings |= {"covariates": "karno + age", "strata": "trt", "weights": "w", "offset": "known"}
    return sj.Cox(ties=ties, **settings).fit(data), data, data.iloc[rows], REFERENCE["fits"][request.param]


def test_estimates_and_errors(case):
    fit, _, _, expected = case
    assert_allclose(fit.coef_, expected["coef"], rtol=1e-6)
    assert_allclose(column(fit, "se"), expected["se"], rtol=1e-6)
    assert fit.loglik_ == pytest.approx(expected["loglik"], abs=1e-7)


def test_residuals(case):
    fit, data, _, expected = case
    assert_allclose(fit.martingale_residuals(data)[:25], expected["martingale"], atol=1e-7)
    assert_allclose((fit.schoenfeld_residuals(data)[fit.terms_] ** 2).sum(), expected["schoenfeld_squares"], rtol=1e-7)


def test_concordance(case):
    fit, data, _, expected = case
    assert fit.concordance(data) == pytest.approx(expected["concordance"], abs=1e-9)


@pytest.mark.parametrize("transform", ["km", "rank", "identity", "log"])
def test_proportionality(case, transform):
    fit, data, _, expected = case
    assert_allclose(fit.test_proportionality(data, transform=transform).chi_squared, expected["zph"][transform], 1e-5)


@pytest.mark.parametrize("case", UNCLUSTERED, indirect=True)
def test_pooled_sums_move_the_intervals_little(case):
    fit, _, new, expected = case
    curves = fit.predict_survival(new, expected["times"], level=0.95)
    assert_allclose(np.ravel([curves.lower, curves.upper]), expected["lower"] + expected["upper"], atol=0.005)


def test_survival(case):
    fit, _, new, expected = case
    assert_allclose(fit.predict_survival(new, expected["times"]).estimate.ravel(), expected["survival"], rtol=1e-5)


@pytest.mark.parametrize("case", UNCLUSTERED, indirect=True)
def test_survival_intervals(case, unpooled):
    fit, data, new, expected = case
    curves = clone(fit).fit(data).predict_survival(new, expected["times"], level=0.95)
    assert_allclose(np.ravel([curves.lower, curves.upper]), expected["lower"] + expected["upper"], rtol=1e-5)


def test_survival_along_a_path(unpooled):
    path = pd.DataFrame({"id": 7, "start": [40, 0], "age": [3, -5], "year": 2, "surgery": [1, 0]})
    curves = sj.Cox(**HEART).fit(survival_data("heart")).predict_survival(path, [20, 100, 800], path=True, level=0.95)
    assert curves.subjects == [7]
    assert_allclose(np.vstack([curves.estimate, curves.lower, curves.upper]), list(REFERENCE["path"].values()), 1e-6)


def test_kaplan_meier_and_nelson_aalen():
    arguments, expected = (survival_data("heart"), "stop", "event"), REFERENCE["curves"]
    survival = sj.kaplan_meier(*arguments, entry="start", by="surgery")
    for name in ("time", "at_risk", "survival", "lower", "upper"):
        assert_allclose(survival[name], expected[name], rtol=1e-9)
    hazard = sj.nelson_aalen(*arguments, entry="start", by="surgery")
    assert_allclose(hazard[["cumulative_hazard", "se"]].T, [expected["hazard"], expected["hazard_se"]], rtol=1e-9)


def test_cumulative_incidence_of_competing_risks():
    data = survival_data("mgus2")
    data = data.assign(end=data.ptime.where(data.pstat == 1, data.futime), progression=data.pstat)
    data["death"] *= 1 - data.pstat
    settings = {"event": ["progression", "death"], "outcomes": "competing", "ties": "breslow"}
    fit = sj.Cox(time="end", covariates="age + sex", **settings).fit(data)
    incidence = fit.predict_incidence(data.iloc[[0, 2]], [12, 120, 300])
    for name, expected in REFERENCE["incidence"].items():
        assert_allclose(incidence[name].estimate, expected, rtol=1e-5)
    survival = fit.predict_survival(data.iloc[[0, 2]], [12, 120, 300]).estimate
    assert_allclose(survival + sum(curves.estimate for curves in incidence.values()), 1)


def test_the_sieve_with_a_weibull_baseline_is_survregs_model():
    fit = sj.PoissonSieve(time="time", event="status", covariates="karno + age", baseline=sj.Weibull())
    result = fit.fit(survival_data("veteran")).to_dict()
    (baseline,), (shape,) = result["baseline"], result["shape"]
    ours = baseline | {"coef": fit.coef_, "se": column(fit, "se"), "loglik": fit.loglik_}
    ours |= {"shape": shape["estimate"], "shape_se": shape["se"]}
    for name, expected in REFERENCE["weibull"].items():
        assert_allclose(ours[name], expected, rtol=1e-5, err_msg=name)
