import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jump import pbc
from scipy.linalg import expm
from scipy.optimize import approx_fprime
from scipy.special import expit, logit

MSM = {
    key: np.array(value)
    for key, value in json.loads((Path(__file__).parent / "reference/msm.json").read_text()).items()
}
VISITS = pbc.visits()
IN_EACH_GRADE = pd.DataFrame({"state": [1, 2, 3], "age": 1.0})


@pytest.fixture(scope="module")
def plain():
    return pbc.model().fit(VISITS)


@pytest.fixture(scope="module")
def aged():
    return pbc.model("age").fit(VISITS)


def close(values, key):
    np.testing.assert_allclose(np.reshape(values, MSM[key].shape), MSM[key], rtol=2e-4, atol=1e-7)


def test_likelihoods(plain, aged):
    assert [plain.loglik_, aged.loglik_] == pytest.approx(MSM["loglik"][:2], abs=1e-5)


def test_matrices(aged):
    close(aged.transition_matrix(0, 5, {"age": 1}).probability, "pmatrix")
    for row in aged.rate_matrix(covariates={"age": 1}).to_dict("records"):
        assert row["rate"] == pytest.approx(MSM["qmatrix"][int(row["from"]) - 1, int(row["to"]) - 1], rel=1e-3)


def test_intervals_match_the_delta_method_on_msms_covariance(plain):
    pairs = np.array(sorted(pbc.GRADES)) - 1

    def logits(log_rates):
        rates = np.zeros((4, 4))
        rates[tuple(pairs.T)] = np.exp(log_rates)
        return logit(expm(5 * (rates - np.diag(rates.sum(axis=1))))[:3].ravel())

    slopes = approx_fprime(MSM["log_rates"], logits, 1e-7)
    reach = 1.959964 * np.sqrt(np.diag(slopes @ MSM["covariance"] @ slopes.T))
    matrix = plain.transition_matrix(0, 5, level=0.95)[:12]
    assert matrix.lower.to_numpy() == pytest.approx(expit(logits(MSM["log_rates"]) - reach), rel=1e-3)
    assert matrix.upper.to_numpy() == pytest.approx(expit(logits(MSM["log_rates"]) + reach), rel=1e-3)


def test_times_in_states(aged):
    close(aged.time_in_states(IN_EACH_GRADE[1:2], [10]).expected_time, "totlos_10")
    close(aged.time_in_states(IN_EACH_GRADE[1:2]).expected_time, "totlos")
    close(aged.mean_stay(IN_EACH_GRADE).expected_time, "sojourn")


def test_first_passage(aged):
    close(aged.life_expectancy(IN_EACH_GRADE).expected_time, "efpt_death")
    close(aged.first_passage(IN_EACH_GRADE, "state", [3, 4]).expected_time, "efpt_high")


def test_checks_of_fit(plain):
    close(plain.observed_pairs(VISITS)["count"], "pairs")
    followed = VISITS[VISITS.id.duplicated(keep=False)]  # msm leaves out those with one row
    table = plain.prevalence(followed, [0, 2, 5, 8])
    close(table["count"], "prevalence_counts")
    close(table.expected, "prevalence_expected")
    curve = plain.survival_check(followed, [0, 2, 5, 8])
    assert 1 - table.observed[table.state == "4"].to_numpy() == pytest.approx(curve.kaplan_meier)
    assert 1 - MSM["prevalence_expected"][:, 3] == pytest.approx(curve.fitted, abs=1e-4)


def test_most_likely_states():
    misread = [(1, 2), (2, 1), (2, 3), (3, 1), (3, 2)]
    model = pbc.model(transitions=[(1, 2), (2, 3), (1, 4), (2, 4), (3, 4)], misclassified=misread).fit(VISITS)
    assert model.loglik_ == pytest.approx(MSM["loglik"][2], abs=1e-3)
    assert "".join(model.most_likely_states(VISITS).state) == MSM["viterbi"]
