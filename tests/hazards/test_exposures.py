"""Features of prescriptions, beside sums over doses written out in full."""

import numpy as np
import pandas as pd
import pytest
from hazards.plain import ROLES, column, cox_loss, spells, split
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import sojourn as sj
from sojourn.cli import main

BASE = ROLES | {"covariates": "a", "robust": False}
COLUMNS = {"time": "day", "drug": "drug", "dose": "mg"}
SPLINE = BSpline([0, 0, 0, 0, 2, 4, 4, 4, 4], np.eye(5)[:, :3], 3)
FEATURES = [
    sj.CurrentDose(),
    sj.AccumulatedDose(drugs=["y"]),
    sj.LagBins(3, minimum=0.5, cuts=[1, 2], drugs=["x"]),
    sj.LagSpline(4, drugs=["y"]),
]


def prescriptions(seed, subjects):
    """On whole and half days, so that many lags fall exactly on the bins' edges."""
    rng = np.random.default_rng(seed)
    day, count = rng.integers(-4, 16, 4 * subjects) / 2, 4 * subjects
    doses = {"day": day, "until": day + rng.integers(1, 4, count), "mg": rng.integers(1, 4, count) / 10}
    return pd.DataFrame({"id": rng.integers(subjects, size=count), "drug": rng.choice(["x", "y"], count)} | doses)


def written_out(doses, time, as_rates):
    """The columns of FEATURES for one subject at one time."""
    x, y = (doses[(doses.drug == drug) & (doses.day < time)] for drug in "xy")
    if as_rates:
        current = [own.mg[own.until >= time].sum() for own in (x, y)]
        lags = [list(zip(np.maximum(time - own.until, 0), time - own.day, own.mg, strict=True)) for own in (x, y)]
        bins = [
            sum(mg * max(min(b, high) - max(a, low), 0) for a, b, mg in lags[0])
            for low, high in ((0.5, 1), (1, 2), (2, 3))
        ]
        spline = sum((mg * SPLINE.integrate(min(a, 4), min(b, 4)) for a, b, mg in lags[1]), np.zeros(3))
        return [*current, sum(mg * (b - a) for a, b, mg in lags[1]), *bins, *spline]
    current = [own.mg[own.day == own.day.max()].sum() for own in (x, y)]
    bins = [x.mg[(time - x.day > low) & (time - x.day <= high)].sum() for low, high in ((0.5, 1), (1, 2), (2, 3))]
    return [*current, y.mg.sum(), *bins, *(y.mg * (time - y.day <= 4)).to_numpy() @ SPLINE(np.minimum(time - y.day, 4))]


def fitted(rows, doses, as_rates=False, model=sj.Cox, features=FEATURES, step=None, **more):
    exposures = sj.Exposures(features, **COLUMNS, end="until" if as_rates else None, step=step)
    return model(**BASE, exposures=exposures, **more).fit((rows, doses))


@pytest.mark.parametrize("as_rates", [False, True])
@settings(max_examples=2)
@given(seed=st.integers(0, 10_000))
def test_cox_sees_the_exact_features_at_every_event_time(seed, as_rates):
    rows, doses = spells(seed, subjects=45).assign(s=0, w=1.0, o=0.0), prescriptions(seed, 45)
    fit = fitted(rows, doses, as_rates)
    pieces, by_id = split(rows, np.unique(rows.stop)), {key: doses[doses.id == key] for key in range(45)}
    X = np.array(
        [[a, *written_out(by_id[key], stop, as_rates)] for key, stop, a in pieces[["id", "stop", "a"]].to_numpy()]
    )
    value, gradient, hessian = cox_loss(pieces, X, fit.coef_)
    assert fit.terms_[1:6] == ["current(x)", "current(y)", "accumulated(y)", "lag(x)[0.5-1]", "lag(x)[1-2]"]
    assert fit.loglik_ == pytest.approx(-value) and np.abs(gradient).max() < 1e-6
    assert fit.score((rows, doses)) == pytest.approx(-value / 45)

    history, covariance = by_id[doses.id.mode()[0]], np.linalg.inv(hessian)
    contrast, ratio = np.r_[0, written_out(history, 5.2, as_rates)], fit.compare_doses(history, None, [5.2])
    assert_allclose(
        [*ratio.hazard_ratio, *ratio.se],
        [np.exp(contrast @ fit.coef_), (contrast @ covariance @ contrast) ** 0.5],
        1e-5,
    )
    curve, basis = fit.lag_curve("y", [1.0, 9.0]), SPLINE(1.0)
    assert_allclose(
        curve[["estimate", "se"]],
        [[basis @ fit.coef_[-3:], (basis @ covariance[-3:, -3:] @ basis) ** 0.5], [0, 0]],
        1e-5,
    )


@pytest.mark.parametrize("model", [sj.Cox, sj.Aalen, sj.PoissonSieve])
@pytest.mark.parametrize("as_rates", [False, True])
def test_no_future_dose_reaches_the_past(model, as_rates):
    rows, doses = spells(1, subjects=80, tied=False), prescriptions(1, 80)
    fit = fitted(rows, doses, as_rates, model, step=0.37)
    ends = rows.groupby("id", as_index=False).stop.max()
    after = pd.concat([doses, ends.assign(day=ends.stop, until=ends.stop + 1, mg=50, drug="y")[doses.columns]])
    assert_allclose(fitted(rows, after, as_rates, model, step=0.37).coef_, fit.coef_, rtol=1e-7)
    soon = pd.concat([doses, doses.assign(day=3.01, until=9, mg=50)])
    before, later = (fit.predict_survival((rows, each), [2, 3.01, 5]).estimate for each in (doses, soon))
    assert_allclose(later[:, :2], before[:, :2])
    assert np.abs(later[:, 2] - before[:, 2]).max() > 0.01


@pytest.mark.parametrize(("model", "more"), [(sj.Cox, {"ties": "breslow"}), (sj.PoissonSieve, {})])
def test_predictions_follow_the_doses_after_saving(model, more, tmp_path):
    rows, doses = spells(2, subjects=80), prescriptions(2, 80)
    fitted(rows, doses, model=model, varying=sj.OverTime([3], terms=["a"]), **more).save(tmp_path / "fit.json")
    fit, (times, which) = sj.load(tmp_path / "fit.json"), np.unique(rows.stop, return_inverse=True)
    hazard = fit.predict_cumulative_hazard((rows, doses), times, given=rows.start, level=0.9)
    assert_allclose(
        hazard.estimate[np.arange(len(rows)), which], rows.e - fit.martingale_residuals((rows, doses)), atol=1e-7
    )


def test_a_grid_of_steps_converges_on_the_exact_features():
    rows, doses = spells(3, subjects=80, tied=False), prescriptions(3, 80)
    exact = fitted(rows, doses, True)
    gaps = [
        np.abs((fitted(rows, doses, True, step=step).coef_ - exact.coef_) / column(exact, "se")).max()
        for step in (0.2, 0.005)
    ]
    assert gaps[1] < 0.02 and gaps[1] < gaps[0] / 5


def single_doses(seed, n, effect):
    """The hazard is 0.05, times exp(effect) in the 10 days after a dose."""
    rng = np.random.default_rng(seed)
    day, needed = rng.uniform(0, 20, n), rng.exponential(20, n)
    time = np.where(needed < day, needed, np.minimum(day + (needed - day) / np.exp(effect), 1e9))
    time = np.where(time > day + 10, needed + 10 - 10 * np.exp(effect), time)
    rows = pd.DataFrame({"id": range(n), "t": np.minimum(time, 60), "e": time < 60})
    return rows, pd.DataFrame({"id": range(n), "day": day})


def test_total_variation_recovers_a_lag_curve_and_a_refit_gives_intervals():
    data = single_doses(0, 3_000, 0.8)
    exposures = sj.Exposures([sj.LagBins(25)], time="day")
    penalty = sj.TotalVariation(anchored=True, adaptive=True, rule="1se")
    fit = sj.Cox(time="t", event="e", subject="id", exposures=exposures, penalty=penalty).fit(data)
    assert len(set(fit.coef_)) <= 3 and np.argmin(np.diff(fit.coef_)) == 3 and fit.lag_curve().se.isna().all()
    curve = fit.refit(data).lag_curve(lags=[1, 9, 24])
    assert (curve.lower[:2] < np.exp(0.8)).all() and (np.exp(0.8) < curve.upper[:2]).all() and curve.estimate[2] == 0


def test_many_drugs_stay_sparse_and_the_group_lasso_picks_whole_curves():
    rows, doses = single_doses(1, 1_500, 1.0)
    rng = np.random.default_rng(1)
    others = pd.DataFrame(
        {"id": rng.integers(1_500, size=3_000), "day": rng.uniform(0, 20, 3_000), "drug": rng.integers(30, size=3_000)}
    )
    exposures = sj.Exposures([sj.LagBins(20, pieces=4)], time="day", drug="drug")
    model = sj.PoissonSieve(time="t", event="e", subject="id", exposures=exposures, penalty=sj.GroupLasso(0.08))
    fit = model.fit((rows, pd.concat([doses.assign(drug=99), others])))
    assert [term for term, coef in zip(fit.terms_, fit.coef_, strict=True) if coef] == fit.terms_[-4:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d: d.assign(id=d.id.where(d.index != 3, 777)),
            'row 3, subject 777: id is "777", a subject that is not in',
        ),
        (lambda d: d.assign(mg=-d.mg), "which is negative"),
        (lambda d: d.assign(until=d.day), "not after day"),
        (lambda d: d.assign(until=np.nan), "until is empty"),
        (lambda d: d[d.drug == "x"], 'the drug "y", which has no doses'),
        (lambda d: None, "needs its prescriptions"),
    ],
)
def test_faulty_prescriptions_are_refused(change, message):
    with pytest.raises(sj.SojournError, match=message):
        fitted(spells(4), change(prescriptions(4, 40)), as_rates=True)


def test_a_model_file_names_the_prescriptions_beside_it(tmp_path, capsys):
    rows, doses = single_doses(2, 300, 0.8)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    doses.to_csv(tmp_path / "doses.csv", index=False)
    (tmp_path / "model.toml").write_text(
        'model = "Aalen"\ntime = "t"\nevent = "e"\nsubject = "id"\n[exposures]\ntable = "doses.csv"\ntime = "day"\n'
        'features = [{ kind = "LagBins", window = 20, pieces = 2 }]\n'
    )
    assert main(["fit", str(tmp_path / "model.toml"), str(tmp_path / "rows.csv")]) == 0
    assert "lag(dose)[0-10]" in capsys.readouterr().out


@pytest.mark.parametrize("dates", [20240131, "2024-01-31"])
def test_dated_prescriptions_are_not_taken_for_numbers(dates):
    model = sj.Cox(**BASE, exposures=sj.Exposures([sj.AccumulatedDose()], time="day"))
    with pytest.raises(sj.DataError, match=r"day holds dates\. Give it on the model's time scale"):
        model.fit((spells(0, subjects=20), prescriptions(0, 20).assign(day=dates)))
