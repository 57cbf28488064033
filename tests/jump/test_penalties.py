import numpy as np
import pandas as pd
import pytest
from jump.cohorts import title, values
from jump.oracle import Oracle
from jump.test_structure import complete_graph, drawn

import sojourn as sj


def pair(**settings):
    return sj.JumpProcess(
        [sj.Component("u", ["a", "b"], ["v"]), sj.Component("v", ["a", "b"], ["u"])], covariates="x + dose", **settings
    )


@pytest.mark.parametrize("penalty", [sj.Lasso(0.05), sj.ElasticNet(0.08, l1_ratio=0.5), sj.GroupLasso(0.04)])
def test_optimality_conditions_hold_for_the_dense_likelihood(penalty):
    _, visits = drawn(pair(), 40)
    model = pair(penalty=penalty).fit(visits)
    result, slopes = model.to_dict(), []
    spread = {"x": visits.x, "dose": visits.dose, "u[b]": visits.u == "b", "v[b]": visits.v == "b"}
    scales = np.array([spread[row["term"]].std(ddof=0) for row in result["coefficients"]])
    for row, scale in zip(result["coefficients"], scales, strict=True):
        sides = []
        for step in (1e-5, -2e-5, 1e-5):
            row["estimate"] += step / scale
            sides.append(Oracle(model, result).loglik(visits) if len(sides) < 2 else 0)
        slopes.append((sides[0] - sides[1]) / 2e-5 / 40 / penalty.strength)
    slopes, sizes = np.array(slopes), values(model) * scales
    assert 0 < np.count_nonzero(sizes) < len(sizes)
    assert np.isnan(values(model, key="se")).all()
    if isinstance(penalty, sj.GroupLasso):
        slopes, sizes = (
            each.reshape(2, 2, 3).transpose(0, 2, 1).reshape(6, 2) for each in (slopes / np.sqrt(2), sizes)
        )
    else:
        ratio = getattr(penalty, "l1_ratio", 1.0)
        slopes, sizes = ((slopes - (1 - ratio) * sizes) / ratio)[:, None], sizes[:, None]
    lengths = np.linalg.norm(sizes, axis=1)
    assert slopes[lengths > 0] == pytest.approx(sizes[lengths > 0] / lengths[lengths > 0, None], abs=1e-4)
    assert (np.linalg.norm(slopes[lengths == 0], axis=1) < 1).all()


def test_cross_validation_keeps_the_real_effect_and_shrinks_the_noise():
    people = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 8)), columns=[f"z{i}" for i in range(8)])
    model = sj.JumpProcess([sj.Component("u", ["a", "b"])], covariates=list(people.columns))
    truth = model.assume({"u": 0.4}, {"u: a -> b": {"z0": 0.8}}, data=people)
    visits = truth.simulate(people, [1, 2, 3])
    plain = np.linalg.norm(values(model.fit(visits)) - values(truth))
    model.set_params(penalty=sj.Lasso()).fit(visits)
    assert values(model)[0] > 0.5
    assert np.count_nonzero(values(model)) < 10
    assert np.linalg.norm(values(model) - values(truth)) < plain
    assert model.to_dict()["strength"] in model.to_dict()["cross_validation"]["strengths"]


def test_the_graph_is_learned_and_refitted(tmp_path):
    effects = {"u: a -> b": {"v[b]": 1.0}, "u: b -> a": {"v[b]": -1.0}, "v": {"w[b]": 1.0}}
    visits = complete_graph().assume(dict.fromkeys("uvw", 0.4), effects).simulate(1500, [0.5, 1, 1.5, 2])
    model = sj.JumpProcess([sj.Component(name, parents="auto") for name in "uvw"]).fit(visits)
    chosen = model.arcs_[model.arcs_.selected]
    assert chosen[["parent", "child", "stability"]].to_numpy().tolist() == [["v", "u", 1.0], ["w", "v", 1.0]]
    known = sj.JumpProcess([sj.Component("u", parents=["v"]), sj.Component("v", parents=["w"]), sj.Component("w")]).fit(
        visits
    )
    assert model.to_dict()["coefficients"] == known.to_dict()["coefficients"]
    assert {title(row)[0] for row in model.to_dict()["coefficients"]} == {"u", "v"}
    model.save(tmp_path / "fit.json")
    assert sj.load(tmp_path / "fit.json").predict(visits, ahead=[1]).equals(known.predict(visits, ahead=[1]))


@pytest.mark.parametrize("inference", ["exact", "sampled"])
def test_an_adaptive_penalty_spares_the_real_effect_and_drops_more_noise(inference):
    people = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)), columns=[f"z{i}" for i in range(6)])
    model = sj.JumpProcess([sj.Component("u", ["a", "b"])], covariates=list(people.columns), inference=inference)
    visits = model.assume({"u": 0.4}, {"u: a -> b": {"z0": 0.8}}, data=people).simulate(people, [1, 2, 3])
    whole, plain, adaptive, tuned = (
        values(model.set_params(penalty=penalty).fit(visits))
        for penalty in (None, sj.Lasso(0.1), sj.Lasso(0.1, adaptive=True), sj.Lasso(adaptive=True))
    )
    assert abs(adaptive[0] - whole[0]) < abs(plain[0] - whole[0]) / 3
    assert np.count_nonzero(adaptive) == 1
    assert tuned[0] == pytest.approx(whole[0], abs=0.08)
    assert np.abs(tuned[1:]).sum() < np.abs(whole[1:]).sum() / 2
