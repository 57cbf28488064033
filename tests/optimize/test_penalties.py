import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.optimize.penalties import Layout
from sojourn.optimize.taut import denoise


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(1, 30), st.sampled_from([0.0, 0.05, 1.0, 30.0, 1e100]))
def test_total_variation_meets_its_optimality_conditions(seed, length, strength):
    rng = np.random.default_rng(seed)
    values, masses = rng.normal(size=length).round(seed % 3), rng.uniform(0.1, 5, length)
    links = strength * rng.choice([0, 0.5, 1, 2], length - 1)
    solution = denoise(values, links, masses)
    pulls, steps = np.cumsum(masses * (values - solution)), np.diff(solution)
    assert abs(pulls[-1]) < 1e-10 and (np.abs(pulls[:-1]) <= links + 1e-10).all()
    assert_allclose(pulls[:-1][steps != 0], -(links * np.sign(steps))[steps != 0], atol=1e-10)


@pytest.mark.parametrize(
    "penalty",
    [
        sj.ElasticNet(l1_ratio=0.3),
        sj.GroupLasso(),
        sj.TotalVariation(anchored=True, lasso=0.3),
        sj.TotalVariation(lasso=0.2, group=0.2),
        sj.TotalVariation(anchored=True, group=0.1),
    ],
    ids=repr,
)
@settings(max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_no_nearby_point_beats_the_proximal_map(penalty, seed):
    rng = np.random.default_rng(seed)
    steady, pilot = np.array([False, True, True, True, True]), rng.normal(size=(2, 1, 5)) * np.ones((2, 4, 5))
    pilot[..., 0] = rng.normal(size=(2, 4))
    layout = Layout(
        np.array([1, 2, 0.5, 0.5, 0.5]), np.array([0, 1, 2, 2, 2]), 2, 4, steady, [np.arange(2, 5)], pilot=pilot
    )
    norm, point = penalty.norm(layout), 2 * rng.normal(size=(2, 4, 5))
    step = 1 / norm.levelled(rng.uniform(0.5, 3, point.shape))
    best = norm.prox(point, step)

    def cost(coef):
        return ((coef - point) ** 2 / step).sum() / 2 + norm.value(coef)

    assert not np.ptp(best[..., 1:], axis=1).any()
    for _ in range(100):
        move = 1e-4 * rng.normal(size=point.shape) * (rng.random(point.shape) < 0.2)
        move = np.where(steady, move[:, :1], move) + 1e-4 * rng.normal() * (best == rng.choice(best.ravel()))
        assert cost(best + move) >= cost(best) - 1e-12
