import numpy as np
import pytest
from jump.cohorts import values
from jump.test_baselines import smooth_cohort
from jump.test_structure import complete_graph
from sklearn.base import clone

import sojourn as sj
from sojourn.jump.sampled import fitting

KINDS = [
    ("visits", None),
    ("censored", "exact"),
    ("misclassified", "continuous"),
    ("continuous", "staged"),
    ("onset", "exact"),
    ("visits", "visits"),
]


def sampled(model):
    return clone(model).set_params(inference="sampled")


def ring_cohort(kind, death, size=4, n_subjects=250, **settings):
    """Binary components in a ring, of which the first is observed in the given way."""
    options = {
        "visits": {},
        "censored": {"states": list("abc"), "transitions": ["ab", "ba", "bc", "cb"], "censored": {"late": ["b", "c"]}},
        "misclassified": {"misclassified": [("a", "b")]},
        "continuous": {"continuous": True},
        "onset": {"states": list("abc"), "transitions": ["ab", "ba", "bc"], "exact": ["c"]},
    }[kind]
    options |= {"transitions": list(map(tuple, options["transitions"]))} if "transitions" in options else {}
    components = [
        sj.Component(f"c{i}", **({"states": ["a", "b"]} | (options if i == 0 else {})), parents=[f"c{(i + 1) % size}"])
        for i in range(size)
    ]
    if death:
        timing = {"visits": {"exact": []}, "continuous": {"continuous": True}}.get(death, {"exact": ["dead"]})
        components.append(sj.Component("status", ["alive", "dead"], ["c1"], terminal=["dead"], **timing))
    model, rng = sj.JumpProcess(components, **settings), np.random.default_rng(0)
    rates = {each.name: 0.1 if each.terminal else 0.3 for each in components}
    effects = {f"c{i}: a -> b": {f"c{(i + 1) % size}[b]": 1.0} for i in range(size)}
    visits = model.assume(rates, effects, {"c0: a -> b": 0.1} if kind == "misclassified" else None).simulate(
        n_subjects, np.arange(1, 7) / 2
    )
    visits = visits.astype({"c0": object})
    may = visits.id.duplicated() & (rng.random(len(visits)) < 0.2)
    visits.loc[may & (visits.c0 == "b") & (kind == "censored"), "c0"] = "late"
    visits.loc[may, "c2"] = None
    return model, visits


def assert_agree(one, exact):
    for table, key, error in (
        ("coefficients", "estimate", "se"),
        ("baseline", "log_rate", "log_rate_se"),
        ("misclassification", "probability", "se"),
    ):
        errors = values(exact, table, error)
        assert (np.abs(values(one, table, key) - values(exact, table, key)) < 0.3 * errors).all()
        assert values(one, table, error) == pytest.approx(errors, rel=0.1)
    assert abs(one.loglik_ - exact.loglik_) < 3.5 * one.to_dict()["loglik_error"] + 0.05


@pytest.mark.parametrize(("kind", "death"), KINDS)
def test_the_fit_agrees_with_the_exact_one(kind, death):
    model, visits = ring_cohort(kind, death)
    assert_agree(sampled(model).fit(visits), model.fit(visits))


def test_eight_components_with_pieces_and_clusters():
    model, visits = ring_cohort("visits", None, size=8, baseline=sj.Piecewise([1.2]), robust=True)
    assert_agree(sampled(model).fit(visits), model.fit(visits))


def test_a_weibull_baseline_with_a_changing_covariate():
    model, _, visits = smooth_cohort("pole", 400, ["visits"], seed=1)
    assert_agree(sampled(model).fit(visits), model.fit(visits))


def test_one_seed_gives_one_result_on_any_threads(monkeypatch):
    model, visits = ring_cohort("visits", None, n_subjects=200)
    monkeypatch.setattr(fitting, "AIM", 0.2)
    results = []
    for threads, seed in (("1", 0), ("3", 0), ("3", 1)):
        monkeypatch.setenv("SOJOURN_THREADS", threads)
        results.append(sampled(model).set_params(random_state=seed).fit(visits).to_dict())
    assert results[0] == results[1] != results[2]


def test_chains_that_are_cut_short_are_not_converged(monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_SWEEPS", 10)
    model, visits = ring_cohort("visits", None, n_subjects=100)
    with pytest.warns(sj.FitWarning, match="did not converge"):
        assert np.isnan(values(sampled(model).fit(visits))).all()


def test_a_rate_that_runs_to_zero_is_named():
    model, visits = ring_cohort("visits", None, n_subjects=150)
    visits["c3"] = visits.c3.cat.codes.groupby(visits.id).cummax().map({0: "a", 1: "b"})
    with pytest.warns(sj.FitWarning, match="c3: b -> a baseline"):
        result = sampled(model).fit(visits).to_dict()
    assert result["converged"]
    assert [row["rate"] is None for row in result["baseline"]] == [False] * 7 + [True]


def test_the_lasso_in_the_m_step_agrees_with_the_exact_one():
    model, visits = ring_cohort("visits", "exact", penalty=sj.Lasso(0.02))
    exact = values(model.fit(visits))
    assert (exact == 0).any()
    assert values(sampled(model).fit(visits)) == pytest.approx(exact, abs=0.03)


def test_the_graph_is_learned():
    effects = {"u: a -> b": {"v[b]": 1.0}, "u: b -> a": {"v[b]": -1.0}, "v": {"w[b]": 1.0}}
    visits = complete_graph().assume(dict.fromkeys("uvw", 0.4), effects).simulate(800, [0.5, 1, 1.5, 2])
    arcs = sj.JumpProcess([sj.Component(name) for name in "uvw"], parents="auto", inference="sampled").fit(visits).arcs_
    assert arcs[arcs.selected][["parent", "child"]].to_numpy().tolist() == [["v", "u"], ["w", "v"]]


def test_a_large_model_is_sampled_without_being_asked(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "AIM", 0.25)
    model, visits = ring_cohort("visits", "exact", size=20, n_subjects=150)
    model.fit(visits).save(tmp_path / "fit.json")
    assert "inference sampled" in str(model)
    one = visits[visits.id == 1]
    found = model.predict(one, ahead=[1], level=0.95)
    assert sj.load(tmp_path / "fit.json").predict(one, ahead=[1], level=0.95).equals(found)
    assert (found.lower < found.upper).all()
