"""Cumulative hazards of covariate histories under a fit, with their variances."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import each, slices
from sojourn.hazards.smooth import fine_times
from sojourn.hazards.state import Baseline, HazardState, Smooth
from sojourn.hazards.tabulation import Curve, tabulated
from sojourn.hazards.varying import Bins

_CELLS_A_CHUNK = 400_000


class Moving(Protocol):
    """Further covariates of some segments, which move within them."""

    def __getitem__(self, segments: slice) -> Self: ...

    def cumulative(
        self, accumulator: "Accumulator", histories: "Histories", times: Floats, with_variance: bool
    ) -> tuple[Floats, Floats | None]: ...


class Histories(NamedTuple):
    """Segments (start, stop] of constant covariates, in order of the history that each belongs to."""

    owner: Ints
    start: Floats
    stop: Floats
    stratum: Ints
    offset: Floats
    matrix: Any  # dense or sparse, a row for each segment
    takers: Moving | None = None

    @property
    def size(self) -> int:
        return int(self.owner[-1]) + 1

    def chunks(self, cells_a_segment: int) -> list["Histories"]:
        """Whole histories, few enough at a time to stay in the cache."""
        size = max(1, _CELLS_A_CHUNK * self.size // (max(cells_a_segment, 1) * len(self.owner)))
        chunks = []
        for owners in slices(self.size, size):
            own = slice(*np.searchsorted(self.owner, [owners.start, owners.stop]))
            chunk = Histories._make(None if field is None else field[own] for field in self)
            chunks.append(chunk._replace(owner=chunk.owner - owners.start))
        return chunks

    def summed(self, values: Floats) -> Floats:
        if len(self.owner) == self.size:
            return values
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.owner, prepend=-1)), axis=0)


def centred_times(matrix: Any, centre: Floats, right: Floats) -> Floats:
    """(matrix - centre) @ right, without making a sparse matrix dense or losing digits of a dense one."""
    if not isinstance(matrix, np.ndarray):
        return np.asarray(matrix @ right - centre @ right)
    used = np.flatnonzero(right.any(axis=tuple(range(1, right.ndim))))
    return (matrix - centre) @ right if len(used) == len(right) else (matrix[:, used] - centre[used]) @ right[used]


class Accumulator:
    """One outcome's hazard, for the event of one `rank` if the coefficients vary over events."""

    def __init__(self, state: HazardState, bins: Bins, outcome: int, rank: int, is_additive: bool) -> None:
        self.bins, self.is_additive = bins, is_additive
        self.centre = np.asarray(state.centre, float)
        self.coef = np.asarray(state.coefficients[outcome], float).reshape(len(bins), -1)
        self.errors = None if state.errors is None else state.errors[outcome]
        self._form, self._end = state.form, state.end

        def is_own(each: Baseline | Smooth) -> bool:
            return each.outcome == outcome and (not bins.ranks or each.bins == [min(rank, bins.ranks) - 1])

        self.curves = [Curve(each) for each in state.baselines if is_own(each)]
        self._smooth = [each for each in state.smooth if is_own(each)]

    def prepare(self, histories: Histories, times: Floats) -> None:
        """Tabulate a smooth baseline wherever it will be needed."""
        if self._smooth and self._form is not None:
            end = max(float(times.max()), 0.0)
            needed = np.r_[times, histories.start, histories.stop, self.bins.cuts, end * np.geomspace(1e-9, 1, 200)]
            points = np.union1d(
                np.clip(needed, 0, end), np.r_[fine_times(self._form, min(end, self._end)), fine_times(self._form, end)]
            )
            self.curves = [tabulated(each, self._form, points) for each in self._smooth]

    @property
    def times(self) -> Floats:
        """Where the hazard jumps or changes its slope."""
        return np.unique(np.concatenate([curve.times for curve in self.curves]))

    def cumulative(self, histories: Histories, times: Floats, with_variance: bool) -> tuple[Floats, Floats | None]:
        """(histories, times) arrays. A hazard that never falls; an additive one is held at its highest value so far."""
        grid = self._with_peaks(histories, times) if self.is_additive else times
        width = np.shape(self.errors.root)[-1] if with_variance and self.errors else 0
        width += self._form.size if with_variance and self._form else 0

        def work(chunk: Histories) -> tuple[Floats, Floats | None]:
            if chunk.takers is not None:
                return chunk.takers.cumulative(self, chunk, times, with_variance)
            hazard = self.raw(chunk, grid)
            if self.is_additive:
                hazard = np.maximum.accumulate(np.maximum(hazard, 0), axis=1)[:, np.searchsorted(grid, times)]
            with np.errstate(over="ignore"):
                return hazard, self._variance(chunk, times) if with_variance else None

        hazards, variances = zip(*each(work, histories.chunks(len(grid) + len(times) * width)), strict=True)
        return np.vstack(hazards), np.vstack(variances) if with_variance else None

    def raw(self, histories: Histories, times: Floats) -> Floats:
        """The cumulative hazard as the model has it, which an additive one may let fall."""
        hazard = np.zeros((len(histories.owner), len(times)))
        for curve, _, window, effect in self._windows(histories, times):
            own = window.change(curve.hazard)
            hazard += own + effect * window.change(curve.clock) if self.is_additive else own * effect
        return histories.summed(hazard)

    def baseline_variance(self, histories: Histories, times: Floats) -> Floats:
        """The part of the variance that would remain if the coefficients were known."""
        variance = np.zeros((histories.size, len(times)))
        for curve in self.curves:
            own = [
                (window, 1.0 if self.is_additive else effect)
                for *_, window, effect in self._windows(histories, times, [curve])
            ]
            if curve.baseline.jumps is not None:
                for window, scale in own:
                    variance += histories.summed(
                        scale**2 * window.change(lambda at, c=curve: c.variance_sums[at.astype(int)])
                    )
                continue
            # One error in a rate reaches every segment that it covers, so errors add before they are squared.
            spreads = sum(np.atleast_3d(scale) * window.change(curve.spreads) for window, scale in own)
            variance += (histories.summed(np.asarray(spreads)) ** 2).sum(axis=-1)
        return variance

    def _variance(self, histories: Histories, times: Floats) -> Floats:
        assert self.errors is not None
        terms, labels = np.asarray(self.errors.terms, int), np.asarray(self.errors.labels, int)
        if not labels.size:
            return self.baseline_variance(histories, times)
        root = with_zero_row(self.errors.root)
        matrix, shape = histories.matrix[:, terms], (len(histories.owner), len(times), root.shape[1])
        gradient, cross = np.zeros(shape), np.zeros(shape if self.is_additive else 0)
        for curve, bin, window, effect in self._windows(histories, times):
            own = centred_times(matrix, self.centre[terms], root[labels[bin]])[:, None]
            rows = labels[curve.baseline.bins].ravel()
            drifts = np.asarray(curve.baseline.drifts).T @ root[rows]
            drift = window.change(lambda at, c=curve, d=drifts: c.between_knots(d, at))
            if self.is_additive:
                gradient += own * window.change(curve.clock)[..., None] - drift
                crosses = np.asarray(curve.baseline.crosses).T @ with_zero_row(self.errors.lift)[rows]
                cross += window.change(lambda at, c=curve, d=crosses: c.between_knots(d, at))
            else:
                gradient += effect[..., None] * (own * window.change(curve.hazard)[..., None] - drift)
        gradient = histories.summed(gradient)
        other = gradient + 2 * histories.summed(cross) if self.is_additive else gradient
        return np.maximum(self.baseline_variance(histories, times) + np.einsum("htk,htk->ht", gradient, other), 0)

    def _windows(
        self, histories: Histories, times: Floats, curves: list[Curve] | None = None
    ) -> Iterator[tuple[Curve, int, "_Window", Floats]]:
        for curve in curves or self.curves:
            for bin in curve.baseline.bins:
                predictor = centred_times(histories.matrix, self.centre, self.coef[bin]) + histories.offset
                effect = predictor if self.is_additive else np.exp(np.minimum(predictor, 300))
                yield curve, bin, _Window(curve, histories, times, *self.bins.limits(bin)), effect[:, None]

    def _with_peaks(self, histories: Histories, times: Floats) -> Floats:
        """Add the times at which an additive hazard can peak: between two breaks, the corners of a concave hull."""
        ends = np.r_[histories.start, histories.stop, self.bins.cuts]
        breaks = np.unique(np.r_[times, ends[np.isfinite(ends) & (ends < times.max())]])
        peaks = [breaks]
        for curve in self.curves:
            for stratum in np.unique(histories.stratum):
                own = slice(curve.starts[stratum] + 1, curve.starts[stratum + 1])
                edges = np.unique(np.r_[0, np.searchsorted(curve.times[own], breaks)]) + own.start
                if len(breaks) * 20 > own.stop - own.start:
                    peaks.append(curve.times[own.start : edges[-1]])
                    continue
                peaks += [_hull(curve.times[low:high], curve.sums[low:high]) for low, high in pairwise(edges)]
        return np.unique(np.concatenate(peaks))


class _Window:
    """For each segment and time, the stretch of a curve that the segment has covered by then, within a bin."""

    def __init__(self, curve: Curve, histories: Histories, times: Floats, low: float, high: float) -> None:
        strata, self._which = np.unique(histories.stratum, return_inverse=True)
        self._at_times = curve.positions(strata[:, None], times)
        self._from = curve.positions(histories.stratum, np.clip(histories.start, low, high))
        self._to = np.maximum(curve.positions(histories.stratum, np.clip(histories.stop, low, high)), self._from)
        at = self._at_times[self._which] if len(strata) > 1 else self._at_times
        self._early, self._late = at <= self._from[:, None], at > self._to[:, None]

    def change(self, function: Any) -> Floats:
        """By how much a function of position grows over the stretch: (segments, times, ...)."""
        values, origin = function(self._at_times), function(self._from)[:, None]
        change = (values[self._which] if len(values) > 1 else values) - origin
        expand = (..., *[None] * (change.ndim - 2))
        if self._late.any():
            np.copyto(change, function(self._to)[:, None] - origin, where=self._late[expand])
        np.copyto(change, 0.0, where=self._early[expand])
        return change


def _hull(times: Floats, values: Floats) -> Floats:
    """The times of the corners of the least concave function above the values."""
    from scipy.optimize import isotonic_regression

    if len(times) < 3:
        return times
    return times[isotonic_regression(np.diff(values) / np.diff(times), weights=np.diff(times), increasing=False).blocks]


def with_zero_row(matrix: Any) -> Floats:
    """So that the label -1 picks zeros."""
    return np.vstack([matrix, np.zeros(np.shape(matrix)[1])])
