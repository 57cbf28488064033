from itertools import product

import numpy as np
import pandas as pd
import pytest
from jump import pbc
from jump.cohorts import one_column, random_cohort, table
from jump.oracle import Oracle, subjects_of
from jump.test_baselines import smooth_cohort

import sojourn as sj

CASES = [
    (["visits", "misclassified"], "exact"),
    (["continuous", "censored"], "visits"),
    (["onset"], "staged"),
    (["visits", "continuous"], None),
]


def marginal(oracle, vector, position):
    """A component's live states, then death."""
    dead = np.array([oracle.is_dead(state) for state in oracle.states])
    live = [state for state in oracle.components[position].states if state != "dead"]
    shares = [vector[~dead & [each[position] == state for each in oracle.states]].sum() for state in live]
    return shares + [vector[dead].sum()] * int(dead.any())


@pytest.mark.parametrize(("kinds", "death"), CASES)
def test_predictions_from_a_history_match_dense_matrices(kinds, death):
    model, truth, visits = random_cohort(4, 25, kinds=kinds, death=death, baseline=sj.Piecewise([0.7, 1.9]))
    oracle, expected = Oracle(model, truth.to_dict()), []
    last = visits.groupby("id").tail(1)
    found = truth.predict(pd.concat([visits, last[["id"]].assign(time=last.time + 0.5, dose=3.0)]), ahead=[0, 1.5])
    for rows in subjects_of(visits, model):
        now, end, covariates = oracle.filtered(rows)[1], rows[-1]["time"], oracle.covariates(rows[-1])
        later = (
            now
            @ oracle.transition(end, end + 0.5, covariates)
            @ oracle.transition(end + 0.5, end + 1.5, covariates | {"dose": 3.0})
        )
        expected += [
            share for vector in (now, later) for i in range(len(oracle.names)) for share in marginal(oracle, vector, i)
        ]
    assert found.probability.to_numpy() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("kinds", "death"), CASES)
def test_the_posterior_and_the_likeliest_states_match_enumeration(kinds, death):
    model, truth, visits = random_cohort(5, 8, kinds=kinds, death=death)
    visits = visits.groupby("id").head(3)
    oracle, best = Oracle(model, truth.to_dict()), truth.most_likely_states(visits)
    for rows, (_, own), (_, chosen) in zip(
        subjects_of(visits, model), visits.groupby("id"), best.groupby("id"), strict=True
    ):
        joint = oracle.initial(rows[0])
        for matrix in oracle.steps(rows):
            joint = joint[..., None] * matrix
        live = [i for i, state in enumerate(oracle.states) if not oracle.is_dead(state)]
        if chosen[oracle.names].isna().any(axis=None):  # the states at death are summed out
            joint, chosen = joint.sum(axis=-1), chosen[:-1]
        path = tuple(oracle.states.index(tuple(row)) for row in chosen[oracle.names].to_numpy())
        assert joint[path] == pytest.approx(joint[np.ix_(*[live] * joint.ndim)].max())

        middle = (
            dict.fromkeys(oracle.names) | oracle.covariates(rows[0]) | {"time": (rows[0]["time"] + rows[1]["time"]) / 2}
        )
        steps = list(oracle.steps([rows[0], middle, *rows[1:]]))
        vector = oracle.initial(rows[0]) @ steps[0] * np.linalg.multi_dot([*steps[1:], np.ones(len(oracle.states))])
        found = truth.posterior(own, [middle["time"]], component=oracle.names[0])
        assert found.probability.to_numpy() == pytest.approx(marginal(oracle, vector / vector.sum(), 0), abs=1e-8)


def test_stays_and_jumps_are_the_integrals_of_mu_and_gamma():
    _, truth, visits = random_cohort(2, 1, kinds=["visits", "misclassified"], death=None)
    edges = np.linspace(visits.time.min(), visits.time.max(), 4001)
    middles, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    mu = truth.posterior(visits, middles).probability.to_numpy().reshape(4000, -1)
    gamma = truth.jump_intensities(visits, middles).intensity.to_numpy().reshape(4000, -1)
    assert mu.sum(axis=0) * width == pytest.approx(truth.expected_stays(visits).expected_time, abs=1e-4)
    assert gamma.sum(axis=0) * width == pytest.approx(truth.expected_jumps(visits).expected_jumps, abs=2e-3)


def test_at_the_optimum_expected_jumps_are_rate_times_expected_stay():
    visits = table("aaabb", "abbba", "bbbaa", "aaaaa", "bbbbb", "aabbb")
    model = one_column().fit(visits)
    jumps = model.expected_jumps(visits).groupby("from", observed=True).expected_jumps.sum()
    stays = model.expected_stays(visits).groupby("state", observed=True).expected_time.sum()
    assert (jumps / stays).tolist() == pytest.approx(model.rate_matrix().rate.tolist())


@pytest.mark.parametrize("form", ["steep", "pole"])
def test_times_and_passages_match_simulation_under_weibull_rates(form):
    _, truth, _ = smooth_cohort(form, 2, ["visits", "visits"])
    start, size = pd.DataFrame({"time": [0.5], "dose": 0.0, "c0": "a", "c1": "a", "status": "alive"}), 40_000
    paths = truth.simulate(start.loc[[0] * size].reset_index(drop=True), [2.0 if form == "pole" else 12.0], paths=True)
    end = paths.time.max()
    paths["stay"] = (paths.groupby("id").time.shift(-1) - paths.time).fillna(0)

    def agrees(found, by_subject):
        assert abs(found - by_subject.mean()) < 4 * by_subject.std() / size**0.5 + 1e-4

    by_subject = paths.groupby("id")
    until = [end] if form == "pole" else None
    agrees(truth.life_expectancy(start, until).expected_time[0], by_subject.stay.sum())
    agrees(
        truth.time_in_states(start, until, component="c0").expected_time[1],
        (paths.stay * (paths.c0 == "b")).groupby(paths.id).sum(),
    )
    agrees(truth.predict_survival(start, [1.5]).survival[0], (by_subject.time.max() > 1.5).astype(float))
    reached, passage = (paths.c0 == "b").groupby(paths.id).cummax(), truth.first_passage(start, "c0", "b", until)
    agrees(passage.probability[0], reached.groupby(paths.id).max().astype(float))
    agrees(passage.expected_time[0], (paths.stay * ~reached).groupby(paths.id).sum())
    if until is None:
        left = (paths.c1 != "a").groupby(paths.id).cummax()
        agrees(truth.mean_stay(start, component="c1").expected_time[0], (paths.stay * ~left).groupby(paths.id).sum())


def test_intervals_match_the_closed_form():
    model = one_column("ad", terminal=["d"], exact=["d"]).fit(table("aad", "aaaa", "ad", "aaad"))
    rate, reach = 3 / 9, np.exp(1.959964 / np.sqrt(3))
    life = model.life_expectancy(1, level=0.95).iloc[0]
    assert [life.expected_time, life.lower, life.upper] == pytest.approx(
        [1 / rate, 1 / rate / reach, reach / rate], rel=1e-3
    )
    curve = model.baseline_rates([1.0], level=0.95).iloc[0]
    assert [curve.lower, curve.upper] == pytest.approx([rate / reach, rate * reach], rel=1e-3)


def test_a_stay_that_never_ends_is_infinite():
    model = one_column("abd", transitions=[("a", "b"), ("a", "d")], terminal=["d"], exact=["d"]).assume({"state": 0.5})
    assert model.time_in_states(table("a")).expected_time.tolist() == pytest.approx([1.0, np.inf])
    assert model.first_passage(table("a"), "state", "b").probability[0] == pytest.approx(0.5)


def test_joint_states_add_up_to_the_margins():
    _, truth, visits = random_cohort(1, 3, kinds=["visits", "visits"], death="exact")
    joint, alone = (truth.predict(visits, ahead=[1], component=each) for each in (["c1", "c0"], "c1"))
    summed = joint.groupby([joint.id, joint.state.str.split("/").str[0]], sort=False).probability.sum()
    assert summed.to_numpy() == pytest.approx(alone.probability)
    assert set(joint.state) > {"/".join(pair) for pair in product("ab", "ab")} | {"status[dead]"} - {"a/a"}


def test_a_prediction_that_the_data_cannot_determine_is_withheld():
    with pytest.warns(sj.FitWarning):
        model = one_column(baseline=sj.Piecewise([10])).fit(table("aaabb", "abbba", "bbbaa", "aaaaa", "bbbbb"))
    assert model.predict(table("a"), [3, 12]).probability.isna().tolist() == [False, False, True, True]


def test_bad_questions():
    visits = table("aab", "abb", "aaa", "aab", "abb", "aaa", arm=list("uuuvvv"))
    model = one_column(transitions=[("a", "b")], covariates="arm").fit(visits)
    for data, times, words in (
        (table("a", arm=["w"]), [1], 'arm is "w", a level that the fit has not seen'),
        (table("ba", arm=["u"]), [5], 'no path from "b" to "a"'),
        (visits, [1.5], "the history runs to time = 2, so 1.5 is not in the future"),
        (table("a"), [1], 'no column "arm"'),
        (visits, None, "Give either"),
    ):
        with pytest.raises(sj.SojournError, match=words):
            model.predict(data, times)


def test_checks_take_whole_weights_as_repeated_subjects():
    visits = pbc.visits().query("id < 120").assign(w=lambda r: 1 + 2 * (r.groupby("id").state.transform("last") == 4))
    repeated = pd.concat([visits.assign(id=visits.id + 1000 * copy)[visits.w > copy] for copy in range(3)])
    fit = pbc.model("age").set_params(weights="w").fit(visits)
    for check in (fit.prevalence, fit.survival_check):
        pd.testing.assert_frame_equal(check(visits, [1, 4]), check(repeated.drop(columns="w"), [1, 4]))


def test_the_survival_checks_band_allows_for_clusters_and_fractional_weights():
    visits = pbc.visits().query("id < 120").assign(w=lambda r: 0.5 + r.id % 3, centre=lambda r: r.id % 8)
    fit = pbc.model().set_params(weights="w", cluster="centre").fit(visits)
    found = fit.survival_check(visits, [2, 6])
    people = visits.groupby("id").last().assign(died=lambda r: r.state == 4)

    def log_log(weights):
        curve = sj.kaplan_meier(people.assign(w=weights), "time", "died", weights="w")
        return np.log(-np.log(curve.survival.to_numpy()[np.searchsorted(curve.time, [2, 6], "right") - 1]))

    moves = [(log_log(people.w * (1 + 1e-6 * (people.centre == k))) - log_log(people.w)) / 1e-6 for k in range(8)]
    upper = np.exp(-np.exp(log_log(people.w) - 1.959964 * np.linalg.norm(moves, axis=0)))
    assert found.upper.to_numpy() == pytest.approx(upper, rel=1e-5)
    alone = fit.survival_check(visits.drop(columns="centre"), [2, 6])
    pd.testing.assert_frame_equal(alone, fit.survival_check(visits.assign(centre=visits.id), [2, 6]))
