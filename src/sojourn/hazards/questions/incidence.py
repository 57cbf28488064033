"""Cumulative incidences of competing events, and their variances by the delta method."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.kernel import kernel
from sojourn.engine.threads import each
from sojourn.hazards.questions.accumulation import Accumulator, Histories
from sojourn.hazards.questions.deviations import Deviations, integral

_STEPS = 200  # over which a hazard's weight in the variance is taken to be constant


def incidences(causes: list[Accumulator], histories: Histories, times: Floats, with_variance: bool) -> Floats:
    """(1 or 2, causes, histories, times): the estimates, and then their variances."""
    for cause in causes:
        cause.prepare(histories, times)
    # Between these times each cause's share of the hazard is constant, or under smooth baselines nearly so.
    grid = np.r_[times, causes[0].bins.cuts, *(cause.times_in() for cause in causes)]
    if has_climbs := causes[0].curves[0].climbs is not None:
        grid = np.r_[grid, histories.start, histories.stop, np.linspace(0, times.max(), _STEPS)]
    grid = _up_to(grid, times.max())
    coarse = np.union1d(times, grid[:: max(1, len(grid) // _STEPS)]) if with_variance else None

    def on_own_times(some: Histories) -> Floats:
        own = np.r_[times if coarse is None else coarse, *(cause.times_in(some.stratum) for cause in causes)]
        return _on_grid(causes, some, times, _up_to(own, times.max()), coarse)

    return _on_grid(causes, histories, times, grid, coarse) if has_climbs else histories.by_strata(on_own_times)


def _up_to(times: Floats, end: float) -> Floats:
    return np.unique(times[np.isfinite(times) & (times <= end)])


def _on_grid(
    causes: list[Accumulator], histories: Histories, times: Floats, grid: Floats, coarse: Floats | None
) -> Floats:
    """The variances are summed over the `coarse` times, if there are any."""
    wanted = np.searchsorted(grid, times)

    def work(chunk: Histories) -> Floats:
        hazards = np.array([cause.cumulative(chunk, grid, False)[0] for cause in causes])
        found = _shared_out(hazards, np.exp(-hazards.sum(axis=0)))
        if coarse is None:
            return found[None, ..., wanted]
        variances = _variances(causes, chunk, coarse, found[..., np.searchsorted(grid, coarse)])
        return np.array([found[..., wanted], variances[..., np.searchsorted(coarse, times)]])

    cells = len(grid) + (0 if coarse is None else len(coarse) * causes[0].error_count * len(causes))
    return np.concatenate(list(each(work, histories.chunks(cells))), axis=2)


@kernel
def _shared_out(hazards: Floats, survival: Floats) -> Floats:
    """Give each fall in survival to the causes by their shares of the hazard's step. It overwrites the hazards."""
    sums = np.empty((2, len(hazards)))
    for history in range(len(survival)):
        before, found, alive = sums[0], sums[1], 1.0
        for k in range(len(hazards)):
            before[k] = found[k] = 0.0
        for u in range(survival.shape[1]):
            step = 0.0
            for k in range(len(hazards)):
                step += hazards[k, history, u] - before[k]
            fall, alive = (alive - survival[history, u]) / max(step, 1e-300), survival[history, u]
            for k in range(len(hazards)):
                found[k] += (hazards[k, history, u] - before[k]) * fall
                before[k], hazards[k, history, u] = hazards[k, history, u], min(found[k], 1.0)
    return hazards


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
