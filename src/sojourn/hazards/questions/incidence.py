"""Cumulative incidences of competing events, and their variances by the delta method."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.threads import each
from sojourn.hazards.questions.accumulation import Accumulator, Histories
from sojourn.hazards.questions.deviations import Deviations, integral

_STEPS = 200  # over which a hazard's weight in the variance is taken to be constant


def incidences(causes: list[Accumulator], histories: Histories, times: Floats, with_variance: bool) -> Floats:
    """(1 or 2, causes, histories, times): the estimates, and then their variances."""
    for cause in causes:
        cause.prepare(histories, times)
    # Between these times each cause's share of the hazard is constant, or under smooth baselines nearly so.
    grid = np.r_[times, causes[0].bins.cuts, *(cause.times for cause in causes)]
    if causes[0].curves[0].climbs is not None:
        grid = np.r_[grid, histories.start, histories.stop, np.linspace(0, times.max(), _STEPS)]
    grid = np.unique(grid[np.isfinite(grid) & (grid <= times.max())])
    wanted = np.searchsorted(grid, times)
    coarse = np.union1d(wanted, np.arange(0, len(grid), max(1, len(grid) // _STEPS)))

    def work(chunk: Histories) -> Floats:
        hazards = np.array([cause.cumulative(chunk, grid, False)[0] for cause in causes])
        steps = np.diff(hazards, prepend=0)
        falls = -np.diff(np.exp(-hazards.sum(axis=0)), prepend=1)
        found = np.minimum(np.cumsum(steps / np.maximum(steps.sum(axis=0), 1e-300) * falls, axis=-1), 1)
        if not with_variance:
            return found[None, ..., wanted]
        variances = _variances(causes, chunk, grid[coarse], found[..., coarse])
        return np.array([found[..., wanted], variances[..., np.searchsorted(coarse, wanted)]])

    cells = len(grid) + with_variance * len(coarse) * causes[0].error_count * len(causes)
    return np.concatenate(list(each(work, histories.chunks(cells))), axis=2)


def _variances(causes: list[Accumulator], histories: Histories, times: Floats, found: Floats) -> Floats:
    """More hazard of cause j at u adds S(u) to its own incidence, and takes F(t) - F(u) from every cause's."""
    middles, variances = found - np.diff(found, prepend=0) / 2, np.zeros(found.shape)
    survival = 1 - middles.sum(axis=0)
    earlier = [np.empty((*survival.shape, 0))] * len(causes)  # each incidence's slopes along earlier causes' errors
    for j, cause in enumerate(causes):
        assert cause.errors is not None
        slopes, rivalry = cause.slopes(histories, times), cause.errors.rivalry
        deviations, shared = Deviations.of(slopes, cause.errors), np.dstack([slopes.loadings, slopes.gradient])
        for k, own in enumerate(found):
            weights = middles[k] + survival * (j == k)
            variances[k] += deviations.of_integral(weights, own)
            if cause.projections:
                along = integral(shared, weights, own)
                variances[k] += 0 if rivalry is None else 2 * (along @ np.asarray(rivalry) * earlier[k]).sum(axis=-1)
                earlier[k] = np.dstack([earlier[k], along])
    return np.maximum(variances, 0)
