"""Cox's model with exposure features computed on demand, beside the table of every subject at every event time."""

import numpy as np
import pandas as pd
import pytest
from hazards.plain import column, cox_loss, spells, split
from hazards.test_exposures import BASE, COLUMNS, FEATURES, SPLINE, prescriptions, written_out
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.hazards.drugs import exposed
from sojourn.hazards.questions.risk_groups import risk_groups

EXPOSURES = sj.Exposures(FEATURES, **COLUMNS)
SPLINE_ONLY = sj.Exposures([sj.LagSpline(4)], time="day", dose="mg")


@pytest.fixture(autouse=True)
def on_demand(monkeypatch):
    monkeypatch.setattr(exposed, "_few_pieces", lambda _: -1)


def spline_table(rows, doses):
    """Rows cut at every event time, with the spline's features by scipy."""
    pieces = split(rows.assign(row=np.arange(len(rows))), np.unique(rows.stop[rows.e == 1]))
    pairs = pieces[["id", "stop"]].reset_index().merge(doses).query("day < stop <= day + 4")
    terms = pd.DataFrame(SPLINE(pairs.stop - pairs.day) * pairs[["mg"]].to_numpy(), pairs["index"], list("xyz"))
    return pieces.join(terms.groupby(level=0).sum()).fillna(0)


@pytest.mark.parametrize("as_rates", [False, True])
@settings(max_examples=1)
@given(seed=st.integers(0, 10_000))
def test_every_kind_of_feature_gives_the_plain_partial_likelihood(seed, as_rates):
    rows, doses = spells(seed, subjects=45), prescriptions(seed, 45)
    exposures = sj.Exposures(FEATURES, **COLUMNS, end="until" if as_rates else None)
    fit = sj.Cox(**BASE, strata="s", weights="w", offset="o", exposures=exposures).fit((rows, doses))
    pieces, by_id = split(rows, np.unique(rows.stop)), {key: doses[doses.id == key] for key in range(45)}
    X = [[a, *written_out(by_id[key], stop, as_rates)] for key, stop, a in pieces[["id", "stop", "a"]].to_numpy()]
    value, gradient, hessian = cox_loss(pieces, np.array(X), fit.coef_)
    assert fit.loglik_ == pytest.approx(-value, rel=1e-11) and np.abs(gradient).max() < 1e-6
    assert_allclose(column(fit, "se"), np.diag(np.linalg.inv(hessian)) ** 0.5, 1e-4)


def test_fit_checks_and_predictions_are_those_of_the_whole_table(tmp_path):
    data = rows, doses = spells(5, subjects=200, tied=False), prescriptions(5, 200)
    table, more = spline_table(*data), {"weights": "w", "robust": True}
    ours = sj.Cox(**BASE | more, exposures=SPLINE_ONLY).fit(data)
    plain = sj.Cox(**BASE | more | {"covariates": ["a", *"xyz"]}).fit(table)
    assert ours.loglik_ == pytest.approx(plain.loglik_, rel=1e-11)
    assert_allclose([ours.coef_, column(ours, "se")], [plain.coef_, column(plain, "se")], 1e-5)
    assert ours.concordance(data) == pytest.approx(plain.concordance(table))
    residuals = np.bincount(table.row, plain.martingale_residuals(table))
    assert_allclose(ours.martingale_residuals(data), residuals, atol=1e-6)
    assert_allclose(
        *(fit.test_proportionality(own).iloc[[0, -1], 1:] for fit, own in ((ours, data), (plain, table))), 1e-5
    )

    person = rows[rows.id == doses.id.mode()[0]].head(1).assign(start=0.0, stop=9.0)
    path = spline_table(pd.concat([rows.assign(id=-1), person]), doses).query("id >= 0")
    expected = plain.predict_survival(path, [5, 2], path=True, level=0.9)
    assert_allclose(ours.predict_survival((person, doses), [5, 2], level=0.9)[1:4], expected[1:4], 1e-5)
    ours.save(tmp_path / "fit.json")
    assert_allclose(sj.load(tmp_path / "fit.json").predict_survival((person, doses), [5, 2])[1], expected[1], 1e-5)


@pytest.mark.parametrize(
    "more",
    [
        {"penalty": sj.GroupLasso(0.02), "event": ["e", "f"], "outcomes": "first"},
        {"penalty": sj.TotalVariation(0.01), "varying": sj.OverTime([3])},
        {"penalty": sj.Lasso(0.01), "solver": "fista"},
        {"varying": sj.OverEvents(2)},
    ],
)
def test_cutting_the_rows_changes_no_fit(more, monkeypatch):
    data, model = (spells(2, subjects=100), prescriptions(2, 100)), sj.Cox(**BASE | more, exposures=EXPOSURES)
    coef = model.fit(data).coef_
    monkeypatch.undo()
    assert_allclose(model.fit(data).coef_, coef, atol=1e-5)


@pytest.mark.parametrize("penalty", [None, sj.Lasso(0.001)])
def test_a_large_fit_that_starts_from_sampled_controls_ends_at_the_optimum(penalty, monkeypatch):
    rng, n = np.random.default_rng(0), 2_000
    rows = pd.DataFrame({"id": range(n), "start": 0, "stop": rng.uniform(1, 99, n), "e": rng.random(n) < 0.2})
    rows["a"] = rng.normal(size=n) + rows.e
    doses = pd.DataFrame({"id": rng.integers(n, size=20 * n), "day": rng.uniform(0, 99, 20 * n), "mg": 1})
    model = sj.Cox(**BASE, exposures=SPLINE_ONLY, penalty=penalty)
    assert model._study((rows, doses), None, None).sample(0, 100) is not None
    found = model.fit((rows, doses)).coef_, column(model, "se")
    monkeypatch.setattr(exposed, "_few_pieces", lambda _: np.inf)
    assert_allclose(found, (model.fit((rows, doses)).coef_, column(model, "se")), 1e-4)


def test_checks_do_not_take_the_exposure_at_a_rows_end_for_its_whole_length():
    data = rows, _ = spells(5, subjects=200, tied=False), prescriptions(5, 200).query("day > 0")
    rows["a"] = rows.id % 2
    fit = sj.Cox(**BASE, exposures=SPLINE_ONLY).fit(data)
    rows = rows.groupby("id").head(1).assign(start=0.0)
    study, residuals = fit._study_of((rows, data[1]), None), fit.martingale_residuals((rows, data[1]))
    groups = risk_groups(study, fit._internal_coef(study), 0, 0.95)
    by_risk = np.bincount(rows.a, residuals)[:: int(np.sign(fit.coef_[0]))]
    assert_allclose(groups.observed - groups.expected, by_risk, atol=1e-9)
    with pytest.raises(sj.ModelError, match="exposures change"):
        fit.brier_score((rows, data[1]), times=[2])
