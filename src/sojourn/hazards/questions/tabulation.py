"""A fitted baseline as a table in which any time can be looked up."""

from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats, Ints
from sojourn.baselines.kinds import AnyBaseline
from sojourn.hazards.slots.grids import locate
from sojourn.hazards.slots.running import accumulated
from sojourn.hazards.state import Baseline, Smooth, held


class Curve:
    """A `Baseline` as functions of a position: a slot's number, plus the share of the next slot that has passed."""

    def __init__(self, baseline: Baseline, spreads: Floats | None = None, stretches: Any = None) -> None:
        """The last two are for a smooth baseline: its `spreads` at the end of each slot, and `Smooth.stretches`."""
        self.baseline, self._spreads, self._stretches = baseline, spreads, stretches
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

    def variance(self, positions: Floats) -> Floats:
        """Of the jumps, given the coefficients."""
        return np.asarray(self.variance_sums[positions.astype(int)])

    def clock(self, positions: Floats) -> Floats:
        return np.interp(positions, np.arange(len(self.times)), self.times)

    def between_knots(self, values: Floats, positions: Floats) -> Floats:
        """Interpolate values, (knots, columns), by the share of the cumulative hazard or of time that has passed."""
        knots = np.asarray(self.baseline.knots)
        left = np.searchsorted(knots, positions, side="right") - 1
        right = np.minimum(left + 1, len(knots) - 1)
        measure, begins = self.hazard if self.baseline.crosses is None else self.clock, knots[left]
        if self.climbs is not None and self.baseline.jumps is not None:
            # Time counts from the first entry, which ends a stratum's second slot.
            begins = np.minimum(begins + np.isin(begins, self.starts), knots[right])
        low, high = measure(begins.astype(float)), measure(knots[right].astype(float))
        share = (measure(np.maximum(positions, begins)) - low) / np.where(high > low, high - low, 1)
        return values[left] + share[..., None] * (values[right] - values[left])

    def spreads(self, positions: Floats) -> Floats:
        """The sieve's cumulative hazard errs by these times independent standard normals, along a last axis."""
        if self._spreads is None:  # one for each piece
            errors = np.sqrt(self.baseline.variances).reshape(-1, 1, self.starts[1])
            self._spreads = (errors * np.tri(self.starts[1])).reshape(len(self.times), -1)
        slots = positions.astype(int)
        here, following = self._spreads[slots], self._spreads[np.minimum(slots + 1, len(self.times) - 1)]
        return here + (positions - slots)[..., None] * (following - here)

    def loadings(self, count: int, positions: Floats) -> Floats:
        """Likewise on an outcome's `count` projections, if its errors are clustered."""
        slots = positions.astype(int)
        strata = np.searchsorted(self.starts, slots, side="right") - 1
        if self._stretches is not None:
            out = np.zeros((*positions.shape, count))
            np.put_along_axis(out, np.asarray(self._stretches)[strata], self.spreads(positions), axis=-1)
            return out
        running, sizes = self._loading_sums
        reached = (
            running[slots]
            if self.baseline.jumps is not None
            else np.interp(positions, np.arange(len(running)), running)
        )
        sizes = np.pad(sizes, ((0, 0), (0, count - sizes.shape[1])))[strata]
        return np.clip(reached[..., None] - np.cumsum(sizes, axis=-1) + sizes, 0, sizes)

    @cached_property
    def _loading_sums(self) -> tuple[Floats, Floats]:
        """Their running sum, and each stratum's total in each stretch."""
        loadings, stretches = np.array([self.baseline.loadings], float), np.asarray(self.baseline.stretches)
        sizes = np.zeros((len(self.starts) - 1, stretches.max() + 1))
        np.add.at(sizes, (np.repeat(np.arange(len(sizes)), np.diff(self.starts)), stretches), loadings[0])
        return accumulated(self.starts, loadings)[0], sizes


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
    return Curve(
        replace(baseline, knots=held(np.arange(climbs.size)), drifts=held(drifts.T)), spreads, smooth.stretches
    )
