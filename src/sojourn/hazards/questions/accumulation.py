"""Cumulative hazards of covariate histories under a fit, with their variances."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sojourn.arrays import Floats, Ints, distinct
from sojourn.engine.threads import each, slices
from sojourn.hazards.questions.deviations import Deviations, Slopes
from sojourn.hazards.questions.tabulation import Curve, tabulated
from sojourn.hazards.slots.smooth import fine_times
from sojourn.hazards.state import Baseline, HazardState, Smooth
from sojourn.hazards.varying import Bins

_CELLS_A_CHUNK = 400_000
_HISTORIES_A_GROUP = 40


class Moving(Protocol):
    """Further covariates of some segments, which move within them."""

    def __getitem__(self, segments: slice) -> Self: ...

    def hazard(self, accumulator: "Accumulator", histories: "Histories", times: Floats) -> Floats: ...

    def slopes(self, accumulator: "Accumulator", histories: "Histories", times: Floats) -> Slopes: ...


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
            chunk = self._of(own)
            chunks.append(chunk._replace(owner=chunk.owner - owners.start))
        return chunks

    def by_strata(self, work: Callable[["Histories"], Floats]) -> Floats:
        """`work`, which gives the histories on its last axis but one, on a few strata at a time.

        Work that visits all the times of the strata that it is given would otherwise grow with their square.
        """
        if self.takers is not None or not np.ptp(self.stratum):
            return work(self)
        firsts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        order = np.argsort(self.stratum[firsts], kind="stable")
        places = np.argsort(order)
        segments, strata = np.argsort(places[self.owner], kind="stable"), self.stratum[firsts[order]]
        edges = np.union1d(np.searchsorted(strata, strata[::_HISTORIES_A_GROUP]), [self.size])
        owners, found = places[self.owner[segments]], []
        for low, high in pairwise(edges.tolist()):
            own = slice(*np.searchsorted(owners, [low, high]))
            group = self._of(segments[own])
            found.append(work(group._replace(owner=owners[own] - low)))
        return np.concatenate(found, axis=-2).take(places, axis=-2)

    def _of(self, segments: Any) -> "Histories":
        return Histories._make(None if field is None else field[segments] for field in self)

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

    def times_in(self, strata: Ints | None = None) -> Floats:
        """Where the hazard of these strata, or of all, jumps or changes its slope; in no order."""
        if strata is None:
            return np.concatenate([curve.times for curve in self.curves])
        slots = ((curve, *curve.starts[stratum : stratum + 2]) for curve in self.curves for stratum in distinct(strata))
        return np.concatenate([curve.times[start:stop] for curve, start, stop in slots])

    @property
    def projections(self) -> int:
        return 0 if self.errors is None or self.errors.mixing is None else len(self.errors.mixing)

    @property
    def error_count(self) -> int:
        """About how many independent errors a prediction has."""
        own = np.shape(self.errors.root)[-1] if self.errors else 0
        return own + 2 * self.projections + (self._form.size if self._form else 0)

    def cumulative(self, histories: Histories, times: Floats, with_variance: bool) -> tuple[Floats, Floats | None]:
        """(histories, times) arrays. A hazard that never falls; an additive one is held at its highest value so far."""
        work = partial(self._cumulative, times, with_variance and self.errors is not None)
        found = histories.by_strata(work) if self.is_additive else work(histories)
        return found[0], found[1] if len(found) > 1 else None

    def _cumulative(self, times: Floats, with_variance: bool, histories: Histories) -> Floats:
        grid = self._with_peaks(histories, times) if self.is_additive else times

        def work(chunk: Histories) -> Floats:
            hazard = self.raw(chunk, grid) if chunk.takers is None else chunk.takers.hazard(self, chunk, grid)
            if self.is_additive:
                hazard = np.maximum.accumulate(np.maximum(hazard, 0), axis=1)[:, np.searchsorted(grid, times)]
            if not with_variance or self.errors is None:
                return hazard[None]
            with np.errstate(over="ignore", invalid="ignore"):
                variance = Deviations.of(self.slopes(chunk, times), self.errors).variance()
                return np.array([hazard, np.maximum(np.nan_to_num(variance, nan=np.inf), 0)])

        found = list(each(work, histories.chunks(len(grid) + len(times) * self.error_count * with_variance)))
        return found[0] if len(found) == 1 else np.concatenate(found, axis=1)

    def raw(self, histories: Histories, times: Floats) -> Floats:
        """The cumulative hazard as the model has it, which an additive one may let fall."""
        hazard = np.zeros((len(histories.owner), len(times)))
        for curve, _, window, effect in self._windows(histories, times):
            own = window.change(curve.hazard)
            hazard += own + effect * window.change(curve.clock) if self.is_additive else own * effect
        return histories.summed(hazard)

    def jump_variance(self, histories: Histories, times: Floats) -> Floats:
        """The part of the variance that the baseline's jumps would have alone."""
        variance = np.zeros((len(histories.owner), len(times)))
        for curve, _, window, effect in self._windows(histories, times):
            variance += window.change(curve.variance) * (1 if self.is_additive else effect**2)
        return histories.summed(variance) * (self.errors.event_weight if self.errors else 1.0)

    def slopes(self, histories: Histories, times: Floats) -> Slopes:
        takers = histories.takers
        return self._slopes(histories, times) if takers is None else takers.slopes(self, histories, times)

    def _slopes(self, histories: Histories, times: Floats) -> Slopes:
        assert self.errors is not None
        terms, labels = np.asarray(self.errors.terms, int), np.asarray(self.errors.labels, int)
        root, shape = with_zero_row(self.errors.root), (len(histories.owner), len(times))
        has_cross = self.is_additive and not self.projections
        gradient, cross, loadings = (
            np.zeros((*shape, count)) for count in (root.shape[1], root.shape[1] * has_cross, self.projections)
        )
        white, matrix, spreads = np.zeros(shape), histories.matrix[:, terms], dict[Curve, Any]()
        for curve, bin, window, effect in self._windows(histories, times):
            scale = np.ones((1, 1, 1)) if self.is_additive else effect[..., None]
            if curve.baseline.jumps is not None:
                white += scale[..., 0] ** 2 * window.change(curve.variance)
            else:  # one error in a rate reaches every segment that it covers, so errors add before they are squared
                spreads[curve] = spreads.get(curve, 0) + scale * window.change(curve.spreads)
            if self.projections:
                loadings += scale * window.change(partial(curve.loadings, self.projections))
            if not labels.size:
                continue
            own, rows = (
                centred_times(matrix, self.centre[terms], root[labels[bin]]),
                labels[curve.baseline.bins].ravel(),
            )
            drift = window.change(partial(curve.between_knots, np.asarray(curve.baseline.drifts).T @ root[rows]))
            gradient += scale * (
                own[:, None] * window.change(curve.clock if self.is_additive else curve.hazard)[..., None] - drift
            )
            if has_cross:
                crosses = np.asarray(curve.baseline.crosses).T @ with_zero_row(self.errors.lift)[rows]
                cross += window.change(partial(curve.between_knots, crosses))
        joined = np.dstack([np.empty((*shape, 0)), *spreads.values()])
        return Slopes(*map(histories.summed, (white, joined, loadings, gradient, cross)))

    def _windows(self, histories: Histories, times: Floats) -> Iterator[tuple[Curve, int, "_Window", Floats]]:
        for curve in self.curves:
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
    return np.vstack([matrix, np.zeros(np.shape(matrix)[1])]) if len(matrix) else np.zeros((1, 0))
