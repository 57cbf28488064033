import numpy as np
import pytest
from jump.cohorts import random_model, random_truth, schedule

from sojourn.jump.exact import partition, sweep
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import prepare_new


@pytest.mark.parametrize("frame_bytes", [0, 1 << 25])
@pytest.mark.parametrize("seed", range(4))
def test_recomputing_from_checkpoints_changes_nothing(seed, frame_bytes, monkeypatch):
    rng = np.random.default_rng(seed)
    model, rows = random_model(rng, ["misclassified", "onset"], "exact"), schedule(rng, 40, most_visits=30)
    truth = random_truth(model, rows, rng)
    visits = truth.simulate(rows)
    rates, cohort = prepare_new(model._checked(), visits)[:2]
    parameters = rng.normal(-0.5, 0.5, rates.size)
    parameters[0] = 6.0 * (seed % 2)  # some steps are stiff

    def answers():
        point = Likelihood(rates, cohort).evaluate(parameters, curved=False)
        return point.value, point.gradient, truth.posterior(visits, [1, 4]).probability, truth.expected_jumps(visits)

    stored = answers()
    monkeypatch.setattr(sweep, "_FILTERED_BYTES", 0)
    monkeypatch.setattr(partition, "_FRAME_BYTES", frame_bytes)
    assert np.isfinite(stored[0])
    assert all(map(np.array_equal, stored, answers()))


def test_a_long_record_keeps_about_twice_the_root_of_its_steps():
    assert sweep.kept_vectors(400, 65_536) == 42
    assert sweep.kept_vectors(400, 8) == 401
