"""A fitted baseline as a table in which any time can be looked up."""

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats, Ints
from sojourn.baselines.kinds import AnyBaseline
from sojourn.hazards.grids import accumulated, locate
from sojourn.hazards.state import Baseline, Smooth, held


class Curve:
    """A `Baseline` as functions of a position: a slot's number, plus the share of the next slot that has passed."""

    def __init__(self, baseline: Baseline, spreads: Floats | None = None) -> None:
        self.baseline, self._spreads = baseline, spreads
        self.starts, self.times = np.asarray(baseline.starts), np.asarray(baseline.times, float)
        self.climbs = None if baseline.climbs is None else np.append(baseline.climbs, 0.0)
        steps = np.sum([part for part in (baseline.jumps, baseline.climbs) if part is not None], axis=0)
        self.sums, self.variance_sums = accumulated(self.starts, np.array([steps, baseline.variances], float))

    def positions(self, strata: Ints, times: Floats) -> Floats:
        strata, times = np.broadcast_arrays(strata, times)
        slots = locate(self.starts, self.times, strata.astype(np.int32).ravel(), times.flatten()).reshape(times.shape)
        if self.climbs is None:
            return slots.astype(float)
        following = np.minimum(slots + 1, self.starts[strata + 1] - 1)
        lengths = self.times[following] - self.times[slots]
        return slots + np.clip(times - self.times[slots], 0, lengths) / np.where(lengths > 0, lengths, 1)

    def hazard(self, positions: Floats) -> Floats:
        slots = positions.astype(int)
        return (
            self.sums[slots] if self.climbs is None else self.sums[slots] + (positions - slots) * self.climbs[slots + 1]
        )

    def clock(self, positions: Floats) -> Floats:
        return np.interp(positions, np.arange(len(self.times)), self.times)

    def between_knots(self, values: Floats, positions: Floats) -> Floats:
        """Interpolate values, (knots, columns), by the share of the cumulative hazard or of time that has passed."""
        knots = np.asarray(self.baseline.knots)
        left = np.searchsorted(knots, positions, side="right") - 1
        right = np.minimum(left + 1, len(knots) - 1)
        measure = self.clock if self.baseline.crosses is not None else self.hazard
        low, high = measure(knots[left].astype(float)), measure(knots[right].astype(float))
        share = (measure(positions) - low) / np.where(high > low, high - low, 1)
        return values[left] + share[..., None] * (values[right] - values[left])

    def spreads(self, positions: Floats) -> Floats:
        """The sieve's cumulative hazard errs by these times independent standard normals, along a last axis."""
        if self._spreads is None:  # one for each piece
            errors = np.sqrt(self.baseline.variances).reshape(-1, 1, self.starts[1])
            self._spreads = (errors * np.tri(self.starts[1])).reshape(len(self.times), -1)
        slots = positions.astype(int)
        here, following = self._spreads[slots], self._spreads[np.minimum(slots + 1, len(self.times) - 1)]
        return here + (positions - slots)[..., None] * (following - here)


def tabulated(smooth: Smooth, form: AnyBaseline, times: Floats) -> Curve:
    """A smooth baseline, exact at `times`, which are fine enough to integrate between and begin at 0."""
    parameters = np.asarray(smooth.parameters, float)
    climbs, slopes = form.integral(np.r_[0, times[:-1]], times)(parameters)
    starts, nothing = np.arange(len(parameters) + 1) * len(times), np.zeros(climbs.size)
    columns = map(held, (starts, np.tile(times, len(parameters)), nothing, nothing, nothing, None, climbs.ravel()))
    baseline = Baseline(smooth.outcome, smooth.bins, *columns)
    if smooth.roots is None:
        return Curve(baseline)
    slopes = np.cumsum(slopes, axis=-1).swapaxes(1, 2)
    drifts, spreads = (np.concatenate(slopes @ np.asarray(each, float)) for each in (smooth.drifts, smooth.roots))
    return Curve(replace(baseline, knots=held(np.arange(climbs.size)), drifts=held(drifts.T)), spreads)
