"""A hazard from its cumulative estimate, by a local linear kernel with the Goldenshluger-Lepski bandwidth."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import DataError, ModelError

CELLS = 200
SHARES = 0.5 * 0.8 ** np.arange(16)  # the bandwidths tried, as shares of the window


class SmoothHazard(NamedTuple):
    """The hazard at `times`. `se` is pointwise, and ignores the smoothing's bias and the coefficients' error."""

    times: Floats
    hazard: Floats
    se: Floats
    bandwidth: float


def default_window(times: Floats, at_risk: Floats) -> tuple[float, float]:
    """The span of event times with 10 or more at risk, and a tenth of the most that ever are."""
    enough = np.flatnonzero(at_risk >= max(10, at_risk.max(initial=0) / 10))
    if len(enough) < 2:
        raise DataError("Fewer than two events happen with 10 or more at risk: too few to estimate a hazard.")
    from_the_start = at_risk[0] == at_risk.max()
    return min(0.0, times[0]) if from_the_start else float(times[enough[0]]), float(times[enough[-1]])


def checked_window(window: tuple[float, float]) -> tuple[float, float]:
    if np.shape(window) != (2,) or not -np.inf < window[0] < window[1] < np.inf:
        raise ModelError(f"window is {window}. Give its first and last time, as in (0, 5).")
    return float(window[0]), float(window[1])


def smooth(
    sums: Callable[[Floats], tuple[Floats, Floats]], window: tuple[float, float], events: int, bandwidth: float | None
) -> SmoothHazard:
    """`sums` gives the cumulative hazard and its variance at some times."""
    start, end = checked_window(window)
    width = (end - start) / CELLS
    edges = np.linspace(start, end, CELLS + 1)
    cumulative, variance = sums(np.r_[np.nextafter(start, -np.inf), edges[1:]])
    rates, variances = np.diff(cumulative) / width, np.maximum(np.diff(variance), 0) / width**2
    if bandwidth is None:
        shares = SHARES[min(0.5, np.log(max(events, 3)) / max(events, 3)) <= SHARES]
        bandwidth = _best_share(rates, variances, shares) * (end - start)
    elif not 2 * width <= bandwidth < np.inf:
        raise ModelError(f"bandwidth is {bandwidth}. Give at least a hundredth of the window, {2 * width:g}.")
    weights = smoother(bandwidth / (end - start))
    hazard, se = np.maximum(weights @ rates, 0), np.sqrt(weights**2 @ variances)
    return SmoothHazard(edges[1:] - width / 2, hazard, se, float(bandwidth))


@lru_cache(maxsize=32)
def smoother(share: float) -> Floats:
    """Each cell's weights on all cells: Epanechnikov's kernel, tilted so that straight lines survive at the edges."""
    lags = (np.arange(CELLS) - np.arange(CELLS)[:, None]) / (share * CELLS)
    kernel = np.maximum(1 - lags**2, 0)
    a0, a1, a2 = ((kernel * lags**power).sum(axis=1, keepdims=True) for power in range(3))
    return np.asarray(kernel * (a2 - a1 * lags) / (a0 * a2 - a1**2))


def _best_share(rates: Floats, variances: Floats, shares: Floats) -> float:
    """A bandwidth's bias is judged by how much smoothing with it first changes the estimates at other bandwidths."""
    smoothers = np.array([smoother(share) for share in shares])
    estimates, noise = smoothers @ rates, (smoothers**2 @ variances).sum(axis=1)
    changes = ((smoothers @ estimates.T - estimates[..., None]) ** 2).sum(axis=1)  # (the other, the one judged)
    bias = np.maximum(changes - noise[:, None], 0).max(axis=0)
    return float(shares[np.argmin(bias + 2 * noise)])
