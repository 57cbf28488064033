import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from jump.cohorts import one_column, random_cohort, table, values
from jump.oracle import Oracle
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import sojourn as sj


@pytest.fixture(scope="module")
def mixed():
    model, truth, visits = random_cohort(
        5, 1500, False, kinds=["misclassified", "continuous"], death="exact", baseline=sj.Piecewise([1.0])
    )
    return model.fit(visits), truth, visits


def assert_same_fit(one, other, tolerance=1e-9):
    assert one.loglik_ == pytest.approx(other.loglik_, abs=1e-7)
    assert values(one) == pytest.approx(values(other), abs=tolerance)
    assert values(one, key="se") == pytest.approx(values(other, key="se"), rel=1e-4)


def test_the_truth_is_recovered(mixed):
    model, truth, _ = mixed
    pairs = (
        ("coefficients", "estimate", "se"),
        ("baseline", "log_rate", "log_rate_se"),
        ("misclassification", "probability", "se"),
    )
    z = np.concatenate(
        [(values(model, name, key) - values(truth, name, key)) / values(model, name, se) for name, key, se in pairs]
    )
    assert np.abs(z).max() < 3.5
    assert 0.7 < z.std() < 1.3


def test_continuous_data_gives_events_over_time_at_risk():
    model = one_column(continuous=True, baseline=sj.Piecewise([2])).fit(table("aabba", "abaaa", "bbbab"))
    assert values(model, "baseline", "rate") == pytest.approx([2 / 3, 1 / 3, 1 / 3, 2 / 3])
    assert values(model, "baseline", "log_rate_se") == pytest.approx(np.sqrt([1 / 2, 1, 1, 1 / 2]), rel=1e-4)


@pytest.mark.parametrize(
    ("seed", "kinds"),
    [(0, ["visits", "censored"]), (1, ["misclassified"]), (2, ["continuous", "onset"]), (8, ["visits", "visits"])],
)
def test_em_reaches_newtons_optimum(seed, kinds):
    model, _, visits = random_cohort(seed, 1000, seed == 8, kinds=kinds, covariates="x", baseline=sj.Piecewise([1.0]))
    by_em = clone(model).set_params(solver="em").fit(visits)
    assert not any("EM" in note for note in by_em.notes_)
    assert_same_fit(by_em, model.fit(visits), 1e-5)


def test_em_hands_a_rate_that_runs_off_to_newtons_method():
    visits = table("aac", "aaac", "aaaa", "acc", "aaacc")
    model = one_column("abc", transitions=[("a", "b"), ("b", "c")])
    with pytest.warns(sj.FitWarning, match="b -> c"):
        by_em, by_newton = (clone(model).set_params(solver=solver).fit(visits) for solver in ("em", "newton"))
    assert by_em.to_dict()["em_iterations"] < 500
    assert by_em.loglik_ == pytest.approx(by_newton.loglik_, abs=1e-4)


def test_an_unseen_first_state_is_estimated():
    model, _, visits = random_cohort(
        2, 300, kinds=["misclassified", "visits"], death=None, covariates=None, baseline=None
    )
    result = model.fit(visits).to_dict()
    assert sum(row["probability"] for row in result["initial"]) == pytest.approx(1)
    assert model.loglik_ == pytest.approx(Oracle(model, result).loglik(visits), abs=1e-6)


def test_row_order_and_repeated_rows_change_nothing(mixed):
    model, _, visits = mixed
    assert_same_fit(clone(model).fit(pd.concat([visits, visits.head(50)]).sample(frac=1, random_state=0)), model)


def test_empty_rows_change_nothing(mixed):
    model, _, visits = mixed
    empty = visits[["id", "time"]]
    assert_same_fit(
        clone(model).fit(pd.concat([visits, empty.assign(time=empty.time + 0.01), empty.assign(time=-1.0)])), model
    )


@pytest.mark.parametrize("unit", [1e-6, 365.25, 3e7])
def test_the_time_unit_changes_only_the_rates(mixed, unit):
    model, _, visits = mixed
    other = clone(model).set_params(baseline=sj.Piecewise([unit])).fit(visits.assign(time=visits.time * unit))
    assert values(other) == pytest.approx(values(model), abs=1e-6)
    assert values(other, "baseline", "rate") * unit == pytest.approx(values(model, "baseline", "rate"), rel=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (365.25, 2e4), (1, 1e8)])
def test_a_covariates_scale_changes_only_its_effect(mixed, scale, shift):
    model, _, visits = mixed
    other = clone(model).fit(visits.assign(dose=visits.dose * scale + shift))
    factor = np.where(values_of_terms(model) == "dose", scale, 1)
    assert values(other) * factor == pytest.approx(values(model), abs=1e-6)
    assert values(other, key="se") * factor == pytest.approx(values(model, key="se"), rel=1e-4)


def values_of_terms(model):
    return np.array([row["term"] for row in model.to_dict()["coefficients"]])


def test_the_thread_count_changes_nothing(mixed, monkeypatch):
    model, truth, visits = mixed
    visits = truth.simulate(pd.concat([visits.assign(id=visits.id + 10_000 * copy) for copy in range(3)]))
    results = []
    for threads in "13":
        monkeypatch.setenv("SOJOURN_THREADS", threads)
        results.append((clone(model).fit(visits).to_dict(), truth.simulate(visits, random_state=1).to_csv()))
    assert results[0] == results[1]


def test_frames_and_files_give_one_fit(mixed, tmp_path):
    model, _, visits = mixed
    visits.to_csv(tmp_path / "visits.csv", index=False)
    frame = pl.read_csv(tmp_path / "visits.csv")
    (tmp_path / "parts").mkdir()
    for name, part in (("a", frame.head(1001)), ("b", frame.slice(1001))):
        part.write_parquet(tmp_path / "parts" / f"{name}.parquet")
    for data, kind in (
        (frame, pl.DataFrame),
        (tmp_path / "visits.csv", pd.DataFrame),
        (str(tmp_path / "parts"), pd.DataFrame),
    ):
        other = clone(model).fit(data)
        assert_same_fit(other, model)
        assert isinstance(other.summary(), kind)


def test_rates_a_million_apart_are_both_found():
    model = sj.JumpProcess([sj.Component("fast", ["a", "b"], ["slow"]), sj.Component("slow", ["a", "b"], ["fast"])])
    rng, rows = np.random.default_rng(0), []
    for subject in range(400):  # a burst of visits for the fast component, and years for the slow one
        states, time = rng.integers(0, 2, 2), 0.0
        for gap in (0, 3e-7, 3e-7, 0.4, 0.4):
            states ^= rng.random(2) < (1 - np.exp(-2 * np.array([1e6, 1.0]) * gap)) / 2
            time += gap
            rows.append((subject, time, *np.array(["a", "b"])[states]))
    model.fit(pd.DataFrame(rows, columns=["id", "time", "fast", "slow"]))
    found = model.to_dict()["baseline"][:2]
    assert model.converged_
    assert all(abs(row["log_rate"] - np.log(1e6)) < 3 * row["log_rate_se"] < 1 for row in found)


def test_dates_count_years(mixed):
    days = table("aabba", "abaaa", "bbbab").assign(time=lambda rows: rows.time * 100 + rows.id * 30)
    dated = days.assign(time=pd.Timestamp("2020-01-13") + pd.to_timedelta(days.time, "D"), born="2020-01-13")
    model = one_column(continuous=True, baseline=sj.Piecewise([0.6]))
    from_origin = clone(model).fit(days.assign(time=days.time / 365.25))
    from_first = clone(model).fit(days.assign(time=(days.time - days.id * 30) / 365.25))
    assert from_origin.loglik_ != pytest.approx(from_first.loglik_)
    assert clone(model).set_params(origin="born").fit(dated).loglik_ == pytest.approx(from_origin.loglik_)
    for time in (dated.time, dated.time.dt.date, dated.time.dt.strftime("%d/%m/%Y")):
        assert clone(model).fit(dated.assign(time=time)).loglik_ == pytest.approx(from_first.loglik_)


def test_thresholds_make_states():
    visits = table("aabba", "abaaa", "bbbab", "aaaaa", "bbbbb")
    model = one_column(thresholds=[2.0])
    expected = one_column().fit(visits).loglik_
    assert model.fit(visits.assign(state=visits.state.map({"a": 2.0, "b": 2.01}))).loglik_ == pytest.approx(expected)
    assert model.fit(visits.assign(state=visits.state.map({"a": "<1.5", "b": "7"}))).loglik_ == pytest.approx(expected)


def test_an_empty_covariate_keeps_the_last_value(mixed):
    model, _, visits = mixed
    gappy = visits.assign(dose=visits.dose.mask(np.random.default_rng(0).random(len(visits)) < 0.2))
    filled = gappy.assign(dose=gappy.groupby("id").dose.ffill()).dropna(subset="dose")
    fitted = clone(model).fit(gappy)
    assert_same_fit(fitted, clone(model).fit(filled))
    assert f"Left out {len(gappy) - len(filled)} rows before the subject's first value of dose" in " ".join(
        fitted.notes_
    )


def test_pieces_are_cut_from_the_data(mixed):
    model, _, visits = mixed
    rows = clone(model).set_params(baseline=sj.Piecewise(pieces=3)).fit(visits).to_dict()["baseline"]
    assert 0 == rows[0]["start"] < rows[1]["start"] < rows[2]["start"] < visits.time.max()


def test_missing_end_of_follow_up_is_noticed():
    model = one_column("abd", terminal=["d"], exact=["d"], censored={"x": ["a", "b"]})
    records = ["aabd", "abaad", "aad", "bbd", "abbd", "baad", "aab", "bba", "aaa", "bbb"]
    assert any("last row" in note for note in model.fit(table(*records)).notes_)
    closed = [record if "d" in record else record + "x" for record in records]
    assert not any("last row" in note for note in model.fit(table(*closed)).notes_)


def test_scikit_learn_searches_over_whole_subjects(mixed):
    model, _, visits = mixed
    grid = {"covariates": [None, "x + dose"]}
    search = GridSearchCV(clone(model), grid, cv=sj.SubjectKFold("id", 3), error_score="raise").fit(visits)
    assert search.best_params_ == {"covariates": "x + dose"}


def test_score_refuses_a_subject_that_was_split(mixed):
    model, _, visits = mixed
    assert model.score(visits) == pytest.approx(model.loglik_ / visits.id.nunique())
    with pytest.raises(sj.DataError, match=r"subject 0: other rows of this subject were in the training data"):
        model.score(visits.iloc[1:])


def test_a_saved_fit_is_whole_and_holds_no_ids(mixed, tmp_path):
    model, _, visits = mixed
    visits = visits.assign(id="patient-" + visits.id.astype(str))
    model = clone(model).fit(visits)
    model.save(tmp_path / "fit.json")
    assert "patient" not in (tmp_path / "fit.json").read_text()
    for copy in (sj.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(model))):
        assert copy.to_dict() == model.to_dict()
        assert str(copy) == str(model)
        assert copy.score(visits) == model.score(visits)


@pytest.mark.parametrize(
    "damage",
    [lambda state: state["parameters"].pop(), lambda state: state["blueprint"]["effects"][0].update(feature=99)],
)
def test_a_damaged_fit_is_refused(mixed, tmp_path, damage):
    mixed[0].save(path := tmp_path / "fit.json")
    damage((saved := json.loads(path.read_text()))["state"])
    path.write_text(json.dumps(saved))
    with pytest.raises(sj.ModelError, match="damaged"):
        sj.load(path)


def test_a_fit_saved_in_format_one_still_opens_and_predicts_the_same():
    folder = Path(__file__).parent / "reference"
    model, expected = sj.load(folder / "format-1.json"), pd.read_csv(folder / "format-1-predictions.csv")
    found = model.predict(pd.DataFrame({"x": [1], "dose": 0.5}), [0.5, 2], level=0.95)
    assert found.state.tolist() == expected.state.tolist()
    assert found[["probability", "lower", "upper"]].to_numpy() == pytest.approx(
        expected[["probability", "lower", "upper"]].to_numpy(), rel=1e-5
    )
