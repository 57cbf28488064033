import numpy as np
import pytest
from numba import njit

from sojourn.engine import lanes
from sojourn.engine.random import streams, uniform
from sojourn.engine.threads import each, total


def test_exp_and_log_of_lanes_are_exact_to_rounding():
    @njit(fastmath={"reassoc", "contract"})
    def both(powers, values):
        for row in range(len(powers)):
            lanes.store(powers, row, lanes.exp(lanes.load(powers, row)))
            lanes.store(values, row, lanes.log(lanes.load(values, row)))

    powers = np.random.default_rng(0).uniform(-1, 1, (500, lanes.WIDTH)) ** 5 * 700
    exps, logs = powers.copy(), np.exp(powers)
    logs[0, :2] = 0, np.inf
    expected = np.concatenate([[-np.inf, np.inf], np.log(logs.ravel()[2:])])
    both(exps, logs)
    assert (np.abs(exps / np.exp(powers) - 1) < 5e-16 * (1 + np.abs(powers))).all()
    np.testing.assert_allclose(logs.ravel(), expected, rtol=1e-15)


def test_streams_are_uniform_and_unrelated():
    draws = njit(lambda states: [uniform(states, i % 2) for i in range(40_000)])(streams(np.random.default_rng(0), 2))
    counts = np.histogram2d(draws[::2], draws[1::2], 10, [[0, 1]] * 2)[0]
    assert 60 < ((counts - 200) ** 2 / 200).sum() < 150


def test_sums_keep_their_order():
    assert total(lambda part: (str(part), None, part), range(30)) == ("".join(map(str, range(30))), None, 435)


def test_an_interruption_stops_the_parts_not_begun():
    begun = []

    def work(part):
        begun.append(part)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(each(work, range(10_000)))
    assert len(begun) < 1_000
