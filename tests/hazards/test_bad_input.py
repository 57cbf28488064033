"""Faulty data and settings are refused, or named in the result."""

import numpy as np
import pytest
from hazards.plain import ROLES, column, exponential, spells
from numpy.testing import assert_allclose

import sojourn as sj

MODELS = [sj.Cox, sj.Aalen, sj.PoissonSieve]


@pytest.fixture
def rows():
    return spells(0, subjects=60).sort_values(["id", "stop"], ignore_index=True)


def notes_of(fit):
    return {row["term"]: row["note"] for row in fit.to_dict()["coefficients"] if row["estimate"] is None}


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (
            lambda r: r.assign(stop=r.stop.where(r.index != 3, -1)),
            {},
            r'row 3, subject \d+: stop is "-1", before its start',
        ),
        (lambda r: r.assign(start=r.start.where(r.id != 5, r.stop), e=1), {}, "event has no time at risk"),
        (lambda r: r.assign(start=0), {}, r"overlaps the subject's row \d+ .* as cluster"),
        (lambda r: r, {"entry": None}, "Name the column of entry times"),
        (lambda r: r.assign(e=r.e + 1), {}, "coded 1/2"),
        (lambda r: r.assign(e=r.e * 3), {}, "neither 0 nor 1"),
        (lambda r: r.assign(w=r.w.where(r.index != 7, -2)), {"weights": "w"}, 'row 7.*w is "-2", which is negative'),
        (lambda r: r.assign(e=0), {}, "e has no events"),
        (lambda r: r.assign(a=np.nan), {}, "no complete row: it has .* where a is empty"),
        (lambda r: r.assign(a=r.a.where(r.index != 2, np.inf)), {}, "row 2.*not finite"),
        (lambda r: r.assign(stop=-r.stop), {"entry": None, "subject": None}, "which is negative"),
        (lambda r: r, {"strata": "site"}, 'no column "site"'),
        (lambda r: r.assign(f=r.e), {"event": ["e", "f"], "outcomes": "competing"}, "and so is f"),
        (lambda r: r.assign(record=r.index + 1), {"covariates": "."}, '"record", which looks like an identifier'),
        (lambda r: r, {"covariates": ".", "subject": None}, '"id", which looks like an identifier'),
        (lambda r: r.assign(one=1), {"cluster": "one"}, "one cluster"),
        (lambda r: r, {"varying": sj.OverTime(cuts=[2, 500])}, r"piece \(500, end\] has no events"),
        (lambda r: r, {"varying": sj.OverEvents(ranks=5)}, "rank 4 has no events"),
    ],
)
@pytest.mark.parametrize("model", MODELS)
def test_faulty_rows_are_refused(rows, model, change, settings, message):
    with pytest.raises(sj.DataError, match=message):
        model(**ROLES | settings).fit(change(rows))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": None}, 'needs the settings "time" and "event"'),
        ({"ties": "exact"}, '"efron"'),
        ({"event": ["e", "f"]}, "set outcomes"),
        ({"penalty": sj.TotalVariation(0.1)}, "TotalVariation .* none varies"),
        ({"penalty": sj.Nuclear(0.1)}, "Nuclear joins several outcomes"),
        ({"penalty": sj.Lasso(0.1, weights={"d": 0})}, '"d", which is not a term'),
        ({"penalty": sj.Lasso(0.1, weights=[1, 2])}, "2 weights for 3 terms"),
        ({"penalty": {"kind": "Lasso", "strength": -1}}, "strength = -1"),
        ({"penalty": {"kind": "ElasticNet", "l1_ratio": 2}}, "l1_ratio = 2"),
        ({"varying": {"kind": "OverTime", "cuts": [3, 2]}}, r"cuts \[3.0, 2.0\].*increasing"),
        ({"varying": sj.OverTime(terms=["z"])}, '"z", which is not a term'),
        ({"varying": sj.OverEvents(), "subject": None}, "needs subject"),
        ({"cluster": "s", "robust": False}, "robust is false"),
    ],
)
def test_faulty_settings_are_refused(rows, settings, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.Cox(**ROLES | settings).fit(rows)


def test_faulty_matrices_are_refused():
    X, y = exponential(0, 50, lambda X: np.ones(len(X)))
    with pytest.raises(sj.DataError, match="structured array"):
        sj.Cox().fit(X, y.time)
    with pytest.raises(sj.DataError, match="X has 49 rows and y has 50"):
        sj.Cox().fit(X[1:], y)
    with pytest.raises(sj.ModelError, match="2,000 can be fitted without a penalty"):
        sj.Cox().fit(np.ones((50, 2_001)), y)
    X[17, 1] = np.nan
    with pytest.raises(sj.DataError, match="row 17, column 1 is nan"):
        sj.Cox().fit(X, y)


@pytest.mark.parametrize("model", MODELS)
def test_constant_and_collinear_columns_are_named_and_spoil_nothing_else(rows, model):
    more = rows.assign(same=0.1, twice=2 * rows.b - 1, level=rows.s * 0.3)
    with pytest.warns(sj.FitWarning, match='"b", "same", "twice", "level"'):
        fit = model(**ROLES | {"covariates": "a + b + c + same + twice + level"}, strata="s").fit(more)
    notes, plain = notes_of(fit), model(**ROLES, strata="s").fit(rows)
    assert (notes["same"], notes["b"]) == ("constant column", 'collinear with "twice"')
    assert notes["level"].startswith("constant among those at risk") and fit.converged_
    assert_allclose(fit.coef_, [plain.coef_[0], np.nan, plain.coef_[2], np.nan, np.nan, np.nan], rtol=1e-6)
    assert_allclose(column(fit, "se")[[0, 2]], column(plain, "se")[[0, 2]], rtol=1e-5)


@pytest.mark.parametrize("model", [sj.Cox, sj.PoissonSieve])
@pytest.mark.parametrize("penalty", [None, sj.Lasso(0.01, weights={"safe": 0})])
def test_a_separating_column_is_named(rows, model, penalty):
    rows["safe"] = (1 - rows.e) * (rows.index % 2)
    with pytest.warns(sj.FitWarning, match='"safe"'):
        fit = model(**ROLES | {"covariates": "a + safe"}, penalty=penalty).fit(rows)
    assert list(notes_of(fit)) == ["safe"] and "separates" in notes_of(fit)["safe"] and fit.converged_
    if penalty is None:
        assert fit.coef_[0] == pytest.approx(
            model(**ROLES | {"covariates": "a"}).fit(rows[rows.safe == 0]).coef_[0], 1e-5
        )


def test_a_column_that_orders_the_times_perfectly_is_named():
    X, y = exponential(1, 60, lambda X: np.ones(len(X)))
    with pytest.warns(sj.FitWarning):
        assert np.isnan(sj.Cox().fit(np.c_[X, y.time], y).coef_[2])


def test_a_piece_of_the_baseline_without_events_is_named(rows):
    with pytest.warns(sj.FitWarning, match=r"baseline \(0, 0.5\]"):
        fit = sj.PoissonSieve(**ROLES, baseline=sj.Piecewise([0.5, 900])).fit(rows)
    notes = [row.get("note") for row in fit.to_dict()["baseline"]]
    assert notes == ["no events in this piece", None, "nobody is at risk in this piece"]


def test_rows_left_out_are_counted_by_cause(rows):
    rows.loc[[1, 2], "a"], rows.loc[5, "w"] = np.nan, 0
    rows.loc[9, ["start", "e"]] = rows.stop[9], 0
    fit = sj.Cox(**ROLES, weights="w").fit(rows)
    assert "2 rows where a is empty, 1 row where w is 0, 1 row where stop equals start" in fit.notes_[0]
    assert_allclose(fit.coef_, sj.Cox(**ROLES, weights="w").fit(rows.drop([1, 2, 5, 9])).coef_)
    assert np.flatnonzero(np.isnan(fit.martingale_residuals(rows))).tolist() == [1, 2, 5, 9]


def test_a_subject_may_overlap_itself_in_different_strata(rows):
    eyes = rows.groupby("id").head(2).assign(start=0.0, s=lambda r: r.groupby("id").cumcount())
    assert sj.Cox(**ROLES, strata="s").fit(eyes).converged_


def test_a_fit_that_did_not_converge_shows_and_predicts_nothing(rows, monkeypatch):
    monkeypatch.setattr("sojourn.optimize.proximal._MOST_NEWTON_STEPS", 1)
    with pytest.warns(sj.FitWarning, match="did not converge"):
        fit = sj.Cox(**ROLES, penalty=sj.Lasso(0.01)).fit(rows)
    assert np.isnan(fit.coef_).all() and set(notes_of(fit).values()) == {"not converged"}
    with pytest.raises(sj.ModelError, match="did not converge"):
        fit.predict(rows)
