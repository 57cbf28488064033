"""The kernel estimate of the baseline hazard, and the model-free intensity."""

import numpy as np
import pandas as pd
import pytest
from hazards.plain import exponential, outcome
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.hazards import intensity
from sojourn.hazards.questions import smoothing


def rising(seed, n):
    """A hazard of 2 t exp(x / 2)."""
    X, y = exponential(seed, n, lambda X: np.exp(X[:, 0] / 2), censoring=4)
    return X, outcome(y.event, np.sqrt(y.time))


def frame(X, y):
    return pd.DataFrame({"x": X[:, 0], "noise": X[:, 1], "t": y.time, "e": y.event})


@pytest.mark.parametrize("share", [0.02, 0.2, 0.5])
def test_the_kernel_keeps_straight_lines_up_to_the_edges(share):
    line = 3 - 0.01 * np.arange(smoothing.CELLS)
    assert_allclose(smoothing.smoother(share) @ line, line)


def test_the_interior_is_the_smoothed_nelson_aalen_estimate():
    data = frame(*rising(0, 2_000))
    smooth = sj.Cox(time="t", event="e").fit(data).baseline_hazard(bandwidth=0.3, window=(0, 1.4))
    table = sj.nelson_aalen(data, "t", "e")
    lags = (smooth.times[60:140, None] - table.time.to_numpy()) / 0.3
    assert_allclose(smooth.hazard[60:140], 0.75 * np.maximum(1 - lags**2, 0) @ (1 / table.at_risk) / 0.3, rtol=3e-3)


def test_the_chosen_bandwidth_is_near_the_best_and_follows_the_unit_of_time():
    chosen, best = [], []
    for seed in range(8):
        X, y = exponential(seed, 1_500, lambda X: np.exp(X[:, 0] / 2), censoring=4)
        grid = np.linspace(0, 12, 4_000)
        y.time = np.interp(y.time, grid + (1 - np.cos(5 * grid)) * 0.14, grid)
        fit = sj.Cox().fit(X, y)
        smooths = [fit.baseline_hazard(bandwidth, (0, 1.5)) for bandwidth in [None, *(1.5 * smoothing.SHARES)]]
        errors = [np.mean((each.hazard - 1 - 0.7 * np.sin(5 * each.times)) ** 2) for each in smooths]
        chosen.append(errors[0])
        best.append(errors[1:])
    assert np.mean(chosen) < 2 * np.mean(best, axis=0).min()
    days = sj.Cox().fit(X, outcome(y.event, y.time * 365)).baseline_hazard()
    assert days.bandwidth == pytest.approx(365 * fit.baseline_hazard().bandwidth)


def test_the_additive_baseline_is_smoothed_too():
    X, y = exponential(1, 6_000, lambda X: 1 + 0.5 * (X[:, 0] > 0))
    assert_allclose(sj.Aalen().fit(1.0 * (X > 0), y).baseline_hazard().hazard, 1, atol=0.2)


def test_constant_cells_give_events_over_exposure(monkeypatch):
    data = frame(*rising(2, 900)).assign(since=lambda d: d.t * (d.noise > 0.5) / 2)
    monkeypatch.setattr(intensity, "_candidates", lambda *_: [(intensity.Resolution(4, 0), intensity.Resolution(2, 0))])
    rate = sj.conditional_intensity(data, "t", "e", "x", entry="since", window=(0, 1.2))
    own = data[rate.scales[0](data.x) > 0.5]
    exposure = (own.t.clip(0.3, 0.6) - own.since.clip(0.3, 0.6)).sum()
    assert rate(0.4, 1.0) == pytest.approx((own.e & own.t.between(0.3, 0.6)).sum() / exposure)


def test_polynomial_cells_minimise_the_contrast_found_by_quadrature(monkeypatch):
    data = frame(*rising(3, 400))
    resolutions = (intensity.Resolution(1, 2), intensity.Resolution(1, 1), intensity.Resolution(1, 1))
    monkeypatch.setattr(intensity, "_candidates", lambda *_: [resolutions])
    rate = sj.conditional_intensity(data, "t", "e", ["x", "noise"], window=(0, 1))
    u, v = (scale(data[name]) for scale, name in zip(rate.scales, ["x", "noise"], strict=True))

    def basis(t):
        return np.array([t**i * u**j * v**k for i in range(3) for j in range(2) for k in range(2)])

    end, (nodes, weights) = np.minimum(data.t, 1).to_numpy(), np.polynomial.legendre.leggauss(6)
    gram = sum(
        basis(end * (x + 1) / 2) * (w * end / 2) @ basis(end * (x + 1) / 2).T
        for x, w in zip(nodes, weights, strict=True)
    )
    expected = np.linalg.solve(gram, basis(end) @ (data.e & (data.t <= 1))) @ basis(0.7)
    assert_allclose(rate(0.7, data.x, data.noise), np.maximum(expected, 0), atol=1e-8)


def test_the_selected_intensity_is_close_and_ignores_noise_and_units():
    data = frame(*rising(4, 8_000))
    rate, t, x = sj.conditional_intensity(data, "t", "e", "x"), np.linspace(0.3, 1, 8)[:, None], np.linspace(-1, 1, 5)
    assert_allclose(rate(t, x), 2 * t * np.exp(x / 2), rtol=0.2)
    assert np.isnan(rate([50, 0.5], [0, 99])).all()
    assert sj.conditional_intensity(data, "t", "e", "noise").resolutions[1] == (1, 0)
    in_days = sj.conditional_intensity(data.assign(t=data.t * 365), "t", "e", "x")
    assert_allclose(in_days(t * 365, x) * 365, rate(t, x))
    assert sj.conditional_intensity(data, "t", "e")(0.5) == pytest.approx(1, abs=0.15)
    with pytest.raises(sj.ModelError, match="two at most"):
        sj.conditional_intensity(data, "t", "e", ["x", "noise", "t"])
