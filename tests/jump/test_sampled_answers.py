from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from jump.cohorts import random_cohort
from jump.test_sampled import ring_cohort

import sojourn as sj
from sojourn.jump.questions import draws, sampled


def by_sampling(fit):
    drawn = deepcopy(fit)
    drawn._fit.settings.inference = "sampled"
    return drawn


@pytest.mark.parametrize(("kind", "death"), [("misclassified", "exact"), ("continuous", "visits")])
def test_answers_by_sampling_agree_with_exact_ones(kind, death):
    _, truth, visits = random_cohort(4, 5, kinds=["visits", kind], death=death)
    drawn = by_sampling(truth)
    path = pd.concat([visits, visits.groupby("id").tail(1)[["id"]].assign(time=visits.time.max() + 0.3, dose=2.0)])
    for ask, column in (
        (lambda fit: fit.predict(path, [visits.time.max() + 1]), "probability"),
        (lambda fit: fit.posterior(visits, [0.9, 1.4], component=["c0", "c1"]), "probability"),
        (lambda fit: fit.expected_jumps(visits), "expected_jumps"),
        (lambda fit: fit.time_in_states(visits, ahead=[1]), "expected_time"),
        (lambda fit: fit.first_passage(visits, "c0", "b", ahead=[1]), "probability"),
    ):
        assert ask(drawn)[column].to_numpy() == pytest.approx(ask(truth)[column].to_numpy(), abs=0.07, rel=0.07)
    score, error = drawn.score_with_error(visits)
    assert abs(score - truth.score(visits)) < 4 * error
    assert drawn.jump_intensities(visits, [0.9]).equals(truth.jump_intensities(visits, [0.9]))


@pytest.mark.parametrize(("kind", "death"), [("misclassified", "exact"), ("onset", "visits")])
def test_intervals_are_as_wide_as_exact_ones_when_the_paths_are_many(kind, death, monkeypatch):
    for module in (draws, sampled):
        monkeypatch.setattr(module, "DRAWS", 8_000)
    model, visits = ring_cohort(kind, death, size=3, n_subjects=100)
    drawn, some = by_sampling(model.fit(visits)), visits[visits.id.isin([1, 2])].groupby("id").head(3)
    for ask, column in (
        (lambda fit: fit.predict(some, ahead=[1.5], level=0.95), "probability"),
        (lambda fit: fit.time_in_states(some, ahead=[2], level=0.95), "expected_time"),
        (lambda fit: fit.first_passage(some, "c1", "b", ahead=[1], level=0.95), "probability"),
        (lambda fit: fit.expected_jumps(some, level=0.95), "expected_jumps"),
    ):
        found, exact = ask(drawn), ask(model)
        width, exact_width = (
            each.filter(like="upper").iloc[:, 0] - each.filter(like="lower").iloc[:, 0] for each in (found, exact)
        )
        assert found[column].to_numpy() == pytest.approx(exact[column].to_numpy(), abs=0.03)
        assert width.to_numpy() == pytest.approx(exact_width.to_numpy(), rel=0.15, abs=0.025)


def test_an_answer_that_hangs_on_an_undetermined_parameter_is_missing():
    model, visits = ring_cohort("visits", None, size=3, n_subjects=100)
    with pytest.warns(sj.FitWarning):
        drawn = by_sampling(model.set_params(covariates="x").fit(visits.assign(x=1.0)))
    one = visits[visits.id == 1]
    assert np.isfinite(drawn.predict(one.assign(x=1.0), ahead=[1]).probability).all()
    assert drawn.predict(one.assign(x=2.0), ahead=[1]).probability.isna().all()
