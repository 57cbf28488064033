"""The general feature map, weights and clusters, the paper's special cases and its rivals."""

import numpy as np
import pandas as pd
import pytest
from jump.cohorts import one_column, random_cohort, random_truth, schedule, title, values
from jump.oracle import Oracle
from scipy.optimize import minimize
from sklearn.base import clone

import sojourn as sj


def complete_graph(**settings):
    return sj.JumpProcess(
        [sj.Component(name, ["a", "b"], [other for other in "uvw" if other != name]) for name in "uvw"], **settings
    )


def drawn(model, n_subjects, seed=0):
    rng = np.random.default_rng(seed)
    rows = schedule(rng, n_subjects)
    truth = random_truth(model, rows, rng)
    return truth, truth.simulate(rows)


def weights(model):
    return {(title(row), row["term"]): row for row in model.to_dict()["coefficients"]}


def test_interactions_and_formulas_of_single_transitions():
    model = sj.JumpProcess(
        [
            sj.Component("u", ["a", "b"], ["v", "w"], covariates="dose * v + v:w", formulas={"b -> a": "x * w"}),
            sj.Component("v", ["a", "b", "c"], ["u"]),
            sj.Component("w", ["a", "b"], continuous=True),
        ]
    )
    truth, visits = drawn(model, 10)
    terms = {key[1] for key in weights(truth) if key[0] == "u: b -> a"}
    assert terms == {"x", "w[b]", "v[b]", "v[c]", "x:w[b]"}
    assert {("u: a -> b", "dose:v[c]"), ("u: a -> b", "v[b]:w[b]")} < set(weights(truth))
    assert truth.score(visits) * 10 == pytest.approx(Oracle(model, truth.to_dict()).loglik(visits))


def test_fixed_and_shared_weights_match_a_direct_constrained_fit():
    constraints = [sj.Shared("dose"), sj.Fixed("x", 0.4, ["state: a -> b"])]
    model = one_column(covariates="x + dose", constraints=constraints)
    rows = schedule(np.random.default_rng(0), 40)
    visits = model.assume({"state": 0.6}, data=rows).simulate(rows)
    result = model.fit(visits).to_dict()
    found = [*values(model, "baseline", "log_rate"), *values(model)[[1, 2]]]
    assert values(model)[0] == pytest.approx(0.4)
    assert (result["coefficients"][0]["note"], values(model)[1]) == ("fixed", values(model)[3])

    def loss(point):
        for row, value in zip(result["baseline"], point, strict=False):
            row["rate"] = np.exp(value)
        for row, value in zip(result["coefficients"], (0.4, point[2], point[3], point[2]), strict=True):
            row["estimate"] = value
        return -Oracle(model, result).loglik(visits)

    assert loss(found) == pytest.approx(-model.loglik_)
    assert minimize(loss, found).x == pytest.approx(found, abs=1e-4)


def test_a_whole_weight_is_as_many_copies_and_a_cluster_undoes_them():
    model, _, visits = random_cohort(
        0, 200, False, kinds=["misclassified", "continuous"], death="exact", covariates="x", baseline=None
    )
    visits["w"] = 1 + (visits.id % 3 == 0)
    copies = pd.concat([visits, visits[visits.w == 2].assign(id=lambda rows: rows.id + 1000)]).assign(
        family=lambda rows: rows.id % 1000
    )
    for own, theirs in (({}, {}), ({"robust": True}, {"cluster": "family"})):
        weighted, copied = (
            clone(model).set_params(weights="w", **own).fit(visits),
            clone(model).set_params(**theirs).fit(copies),
        )
        assert weighted.loglik_ == pytest.approx(copied.loglik_)
        assert values(weighted, key="se") == pytest.approx(values(copied, key="se"), rel=1e-4, nan_ok=True)


def test_clustered_errors_match_the_sandwich_of_a_poisson_rate():
    visits = one_column(continuous=True).assume({"state": 1.0}).simulate(60, [3])
    model = one_column(continuous=True, cluster="site").fit(visits.assign(site=visits.id % 7))
    rows = visits.assign(stay=visits.time.diff().shift(-1), jump=visits.state.shift(-1) == "b")[
        visits.id.duplicated(keep="last") & (visits.state == "a")
    ]
    surplus = (rows.jump - rows.stay * rows.jump.sum() / rows.stay.sum()).groupby(rows.id % 7).sum()
    assert values(model, "baseline", "log_rate_se")[0] == pytest.approx(
        np.linalg.norm(surplus) / rows.jump.sum(), rel=1e-4
    )


def test_a_ctbn_has_counts_over_times():
    components = [sj.Component("u", ["a", "b"], ["v", "w"], covariates="v * w", continuous=True)]
    model = sj.JumpProcess(components + [sj.Component(name, ["a", "b"], continuous=True) for name in "vw"])
    _, paths = drawn(model, 300)
    rows = paths.assign(stay=paths.time.diff().shift(-1), jump=paths.u.shift(-1) != paths.u)[
        paths.id.duplicated(keep="last")
    ]
    sums = rows.groupby(["u", "v", "w"], observed=True)[["jump", "stay"]].sum()
    found = model.fit(paths).rate_matrix()
    found = found[found["from"].str[0] != found["to"].str[0]]
    assert found.rate.to_numpy() == pytest.approx(sums.jump / sums.stay)


def test_one_terminal_component_with_a_piece_for_each_death_is_coxs_model():
    rng = np.random.default_rng(0)
    x, life = rng.normal(size=40), np.arange(1.0, 41)
    x -= life / 20
    rows = pd.DataFrame({"id": range(40), "x": x})
    rows = pd.concat([rows.assign(time=0.0, state="a"), rows.assign(time=life, state="d")])
    model = one_column("ad", terminal=["d"], exact=["d"], covariates="x", baseline=sj.Piecewise(life[:-1])).fit(rows)
    partial = minimize(lambda b: np.sum(np.log(np.cumsum(np.exp(b * x)[::-1])) - b * x), 0.0, tol=1e-10)
    assert values(model) == pytest.approx(partial.x, abs=1e-6)


def test_the_single_chain_is_the_model_with_every_interaction():
    model, _, visits = random_cohort(
        3, 400, False, kinds=["censored", "visits"], death="exact", covariates=None, baseline=None
    )
    one, other, status = model.components
    saturated = sj.JumpProcess(
        [
            sj.Component("c0", one.states, ["c1"], one.transitions, censored=one.censored),
            sj.Component("c1", other.states, ["c0"], other.transitions),
            sj.Component(
                "status", status.states, ["c0", "c1"], covariates="c0 * c1", terminal=["dead"], exact=["dead"]
            ),
        ]
    )
    chain = model.single_chain().fit(visits)
    assert chain.loglik_ == pytest.approx(saturated.fit(visits).loglik_, abs=1e-3)
    assert chain.predict_survival(visits, ahead=[1]).survival.to_numpy() == pytest.approx(
        saturated.predict_survival(visits, ahead=[1]).survival, abs=1e-3
    )
    assert list(chain.simulate(3, [1]).columns) == ["id", "time", "c0", "c1", "status"]


@pytest.mark.parametrize("pieces", [1, 5])
def test_the_counts_of_the_papers_first_table(pieces):
    model, people = (
        complete_graph(covariates="x", baseline=sj.Piecewise(np.arange(1, pieces))),
        pd.DataFrame({"x": [0, 1]}),
    )

    def count(rival, names):
        return rival.assume(dict.fromkeys(names, 1.0), data=people).to_dict()["counts"]["parameters"]

    assert (count(model.factored(), "uvw"), count(model, "uvw")) == (6 + 6 * pieces, 18 + 6 * pieces)
    assert count(model.single_chain(simultaneous=True), ["u/v/w"]) == 56 + 56 * pieces
    assert count(model.single_chain(), ["u/v/w"]) == 24 + 24 * pieces


def test_comparison_prefers_the_model_that_made_the_data():
    model = complete_graph()
    effects = {"u: a -> b": {"v[b]": 1.5}, "v: b -> a": {"w[b]": -1.5}, "w": {"u[b]": 1.0}}
    visits = model.assume(dict.fromkeys("uvw", 0.3), effects).simulate(500, [0.5, 1, 1.5, 2])
    table = sj.compare(model, visits, pieces=[1, 3], folds=3).set_index(["model", "pieces"])
    assert table.score.idxmax() == table.aic.idxmin() == ("structured", 1)
    folds = sj.SubjectKFold("id", 3).split(visits)
    by_hand = np.mean([clone(model).fit(visits.iloc[train]).score(visits.iloc[test]) for train, test in folds])
    assert table.score["structured", 1] == pytest.approx(by_hand)

    test = sj.likelihood_ratio_test(model.factored().fit(visits), model.fit(visits))
    assert (test.df, test.statistic) == pytest.approx(
        (12, 2 * (table.loglik["structured", 1] - table.loglik["factored", 1]))
    )
    assert test.p_value < 1e-10
    with pytest.raises(sj.ModelError, match="different data"):
        sj.likelihood_ratio_test(model.factored().fit(visits[10:]), model)
