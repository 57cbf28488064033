import numpy as np
import pandas as pd
import pytest
from jump.cohorts import one_column, random_cohort
from jump.oracle import Oracle

import sojourn as sj


@pytest.mark.parametrize("death", ["visits", "staged"])
def test_paths_follow_the_transition_matrix(death):
    model, truth, _ = random_cohort(7, kinds=["visits", "continuous"], death=death, baseline=sj.Piecewise([0.7, 1.9]))
    oracle, size = Oracle(model, truth.to_dict()), 40_000
    first = pd.DataFrame(
        {"id": range(size), "time": 0.2, "x": 1, "dose": 0.0, **dict(zip(oracle.names, oracle.states[0], strict=True))}
    )
    rows = pd.concat([first, first[["id"]].assign(time=1.0, dose=2.0)])
    last = truth.simulate(rows, [2.5], paths=True).groupby("id").tail(1)
    seen = last[oracle.names].value_counts().reindex(oracle.states, fill_value=0).to_numpy() / size
    expected = (oracle.transition(0.2, 1, {"x": 1}) @ oracle.transition(1, 2.5, {"x": 1, "dose": 2}))[0]
    assert (np.abs(seen - expected) < 4 * np.sqrt(expected / size) + 1e-4).all()


def test_a_path_changes_one_component_at_a_time_and_ends_at_death():
    model, truth, visits = random_cohort(1, 200, kinds=["visits", "visits"], death="exact")
    paths = truth.simulate(visits.groupby("id").head(1), [9], paths=True)
    codes = paths[[each.name for each in model.components]].apply(lambda column: column.cat.codes)
    is_last = ~paths.id.duplicated(keep="last")
    changes = (codes.diff() != 0).sum(axis=1)[paths.id.duplicated()]
    assert (changes == np.where(paths.time[changes.index] == 9, 0, 1)).all()
    assert ((paths.status == "dead") == (is_last & (paths.time < 9))).all()


def test_visits_show_what_a_clinic_would_see():
    components = [sj.Component("lab", ["a", "b"]), sj.Component("state", ["a", "d"], terminal=["d"], exact=[])]
    visits = sj.JumpProcess(components).assume({"lab": 1.0, "state": 0.3}).simulate(2_000, [1, 2])
    assert set(visits.time) == {0, 1, 2}
    assert (visits.lab.isna() == (visits.state == "d")).all()
    assert (visits.state[visits.time == 1] == "d").mean() == pytest.approx(1 - np.exp(-0.3), abs=0.03)


def test_the_seed_decides():
    truth = one_column().assume({"state": 1.0})
    assert truth.simulate(50, [1]).equals(truth.simulate(50, [1], random_state=0))
    assert not truth.simulate(50, [1]).equals(truth.simulate(50, [1], random_state=1))


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        (({"state: a -> b": 1.0},), 'lacks "state: b -> a"'),
        (({"state": -1.0},), "positive rate"),
        (({"state: a -> c": 1.0},), "no transition"),
        (({"state": 1.0}, {"state": {"age": 1.0}}), 'no term "age"'),
    ],
)
def test_badly_stated_parameters(stated, words):
    with pytest.raises(sj.ModelError, match=words):
        one_column().assume(*stated)
