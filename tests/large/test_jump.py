import numpy as np
import polars as pl
import pytest
from jump.cohorts import random_cohort, values
from large.cohorts import as_folder, assert_same_result, fitted, paired_visits

import sojourn as sj


def visits_of(seed, n_subjects=400, **settings):
    """With rows in random order, a factor with a rare level, and subjects who lack a covariate."""
    model, _, visits = random_cohort(seed, n_subjects, first_rows=False, **settings)
    visits["arm"] = np.where(visits.id < 40, "early", np.where(visits.id % 2, "drug", "placebo"))
    visits.loc[visits.id % 37 == 0, "dose"] = np.nan
    visits["family"], visits["w"] = "F" + (visits.id // 3).astype(str), 0.5 + visits.id % 4
    return model, pl.from_pandas(visits).sample(fraction=1.0, shuffle=True, seed=seed)


@pytest.mark.parametrize(
    ("kinds", "death", "settings"),
    [
        (["visits", "continuous"], "exact", {"covariates": "dose", "baseline": sj.Piecewise(pieces=3)}),
        (["censored"], "visits", {"covariates": "dose", "weights": "w"}),
        (["continuous"], None, {"covariates": "bs(dose, df=4) + arm"}),
        (["onset"], "continuous", {"cluster": "family"}),
        (["visits"], None, {"baseline": sj.Gompertz()}),
        (["visits"], "exact", {"solver": "em"}),
        (["visits"], "exact", {"penalty": sj.Lasso(folds=3), "cluster": "family"}),
        (["visits"], "exact", {"chain": "single jumps", "covariates": "x", "baseline": None}),
    ],
)
def test_a_streamed_fit_equals_one_in_memory(kinds, death, settings, tmp_path):
    model, visits = visits_of(3, 1_000 if "chain" in settings else 400, kinds=kinds, death=death)
    folder = as_folder(visits, tmp_path / "visits")
    whole, streamed = fitted(model.set_params(**settings), visits), fitted(model, folder, memory="2MB")
    assert streamed.to_dict()["partitions"] >= 4
    assert_same_result(streamed, whole)
    assert streamed.score(folder, memory="2MB") == pytest.approx(whole.score(visits), rel=1e-9)


def test_states_and_a_graph_are_learned_from_all_the_partitions():
    visits = visits_of(5, kinds=["visits", "visits"], death=None)[1]
    model = sj.JumpProcess([sj.Component("c0"), sj.Component("c1")], parents="auto", penalty=sj.GroupLasso(folds=2))
    whole, streamed = fitted(model, visits), fitted(model, visits, memory="2MB")
    assert_same_result(streamed, whole)
    assert streamed.arcs_.equals(whole.arcs_)


def test_a_large_cohorts_sample_does_not_depend_on_the_partitions(monkeypatch):
    for name in ("_SAMPLE_SUBJECTS", "_HESSIAN_WORK"):
        monkeypatch.setattr(f"sojourn.jump.exact.likelihood.{name}", 300)
    model, visits = visits_of(1, 2_500, kinds=["visits"], death="exact", baseline=sj.Gompertz())
    whole = fitted(model, visits)
    assert_same_result(fitted(model, visits.with_columns(pl.col("id").cast(pl.String)), memory="40MB"), whole)


def test_partitions_with_no_usable_row_are_passed_over():
    model, visits = visits_of(2, 60, kinds=["visits"], death=None, baseline=None)
    empty = visits.with_columns(pl.col("id") + 1000, dose=None)
    many = pl.concat([visits, *(empty.with_columns(pl.col("id") * k) for k in (1, 100))], how="vertical_relaxed")
    assert_same_result(fitted(model, many, memory="50kB"), fitted(model, many))
    with pytest.raises(sj.DataError, match="dose is empty in every row"):
        model.fit(empty, memory="50kB")


def test_a_streamed_sampled_fit_is_within_monte_carlo_error(tmp_path):
    model, visits = paired_visits(1_500)
    exact = fitted(model, visits)
    sampled = fitted(model.set_params(inference="sampled"), as_folder(visits, tmp_path / "visits"), memory="4MB")
    assert sampled.to_dict()["partitions"] > 1
    errors = values(exact, key="se")
    assert np.max(np.abs(values(sampled) - values(exact)) / errors) < 0.3
    assert values(sampled, key="se") == pytest.approx(errors, rel=0.1)
    assert abs(sampled.loglik_ - exact.loglik_) < 4 * sampled.to_dict()["loglik_error"]
