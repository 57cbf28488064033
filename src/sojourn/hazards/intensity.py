"""The event rate as a function of time and of up to two covariates, with no model: Comte, Gaiffas and Guilloux's.

Each candidate is a piecewise polynomial with its own resolution on each axis, fitted by least squares. The one with the
least contrast plus 4 times its estimated variance is chosen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import slices, total
from sojourn.errors import DataError, ModelError
from sojourn.hazards.curves import risk_table
from sojourn.hazards.questions.smoothing import checked_window, default_window
from sojourn.hazards.varying import Bins
from sojourn.records.sources import Source
from sojourn.records.spells import Roles, read_spells

_PENALTY = 4.0
_EVENTS_A_PARAMETER = 5
_LEAST_EIGENVALUE_RATIO = 1e-3
_DEGREES = 3


class Resolution(NamedTuple):
    """An axis is cut into equal `cells`, with a polynomial of this `degree` in each."""

    cells: int
    degree: int


class Scale(NamedTuple):
    """Takes a covariate to [0, 1] through its quantiles, so that skewed ones fill their cells evenly."""

    values: Floats
    shares: Floats

    @classmethod
    def of(cls, column: Floats) -> "Scale":
        ordered = np.sort(column)
        values = np.unique(np.quantile(ordered, np.linspace(0, 1, 33), method="inverted_cdf"))
        return cls(values, (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(column)))

    def __call__(self, column: Floats) -> Floats:
        return np.interp(column, self.values, self.shares)


@dataclass(frozen=True)
class Intensity:
    """Call it with times and a value for each covariate, which broadcast. It is NaN outside the data's range."""

    window: tuple[float, float]
    covariates: tuple[str, ...]
    resolutions: tuple[Resolution, ...]  # time first
    scales: tuple[Scale, ...]
    coefficients: Floats  # (cells on each axis..., basis functions)

    def __call__(self, time: Any, *covariates: Any) -> Floats:
        if len(covariates) != len(self.covariates):
            raise ModelError(f"Give the time and then a value for each of {list(self.covariates)}.")
        arrays = np.broadcast_arrays(*(np.asarray(each, float) for each in (time, *covariates)))
        limits = [self.window, *((scale.values[0], scale.values[-1]) for scale in self.scales)]
        inside = np.all([(low <= each) & (each <= high) for each, (low, high) in zip(arrays, limits, strict=True)], 0)
        points = [(arrays[0][inside] - self.window[0]) / np.ptp(self.window)]
        points += [scale(each[inside]) for scale, each in zip(self.scales, arrays[1:], strict=True)]
        cells, basis = _tensor_basis(points, self.resolutions, len(points[0]))
        rates = np.full(inside.shape, np.nan)
        rates[inside] = (self.coefficients.reshape(-1, basis.shape[1])[cells] * basis).sum(axis=1)
        return np.maximum(rates, 0) / np.ptp(self.window)


def conditional_intensity(
    data: Any,
    time: str,
    event: str,
    covariates: str | Sequence[str] = (),
    *,
    entry: str | None = None,
    origin: str | None = None,
    day_first: bool | None = None,
    window: tuple[float, float] | None = None,
) -> Intensity:
    """Estimate the event rate given time and zero, one or two numeric columns.

    The default `window` is the span of event times with 10 or more at risk, and a tenth of the most that ever are.
    """
    names = (covariates,) if isinstance(covariates, str) else tuple(covariates)
    if len(names) > 2:
        raise ModelError(f"{len(names)} covariates need more data than exist without a model. Use two at most, or Cox.")
    source = Source.open(data, wanted=[time, event, *names])
    empty = {name: source.table.empty(name) for name in names}
    spells, _, omissions = read_spells(source, Roles(time, [event], entry, origin=origin, day_first=day_first), empty)
    omissions.require_rows(source.table.name)
    if window is None:
        grid, _, at_risk = risk_table(next(Bins().cells(spells, 0)).stays, 1)
        window = default_window(grid.times[1:], at_risk[1:])
    low, high = checked_window(window)
    spells = spells.take(np.flatnonzero((spells.stop >= low) & (spells.entry < high)))
    happened = spells.events[0] & (spells.stop <= high)
    start, stop = (np.clip((each - low) / (high - low), 0, 1) for each in (spells.start, spells.stop))
    if not (happened.any() and (stop > start).any()):
        raise DataError(f"{source.table.name}: {event} has no events from {low:g} to {high:g}. Widen the window.")
    columns = [source.table.numbers(name)[spells.rows] for name in names]
    scales = tuple(map(Scale.of, columns))
    sums = _Sums.of(start, stop, happened, [scale(each) for scale, each in zip(scales, columns, strict=True)])
    fits = ((*sums.fit(resolutions), resolutions) for resolutions in _candidates(len(names), int(happened.sum())))
    _, coefficients, resolutions = min(fits, key=lambda fit: fit[0])
    return Intensity((low, high), names, resolutions, scales, coefficients)


def _candidates(covariates: int, events: int) -> Iterator[tuple[Resolution, ...]]:
    axes = covariates + 1
    degrees = [(r,) * 3 for r in range(_DEGREES)] if axes == 3 else list(product(range(_DEGREES), repeat=axes))
    for cells, degree in product(product(2 ** np.arange(4 if covariates else 6), repeat=axes), degrees):
        if np.prod(cells) * np.prod(np.add(degree, 1)) <= max(events / _EVENTS_A_PARAMETER, 1):
            yield tuple(Resolution(int(count), r) for count, r in zip(cells, degree, strict=True))


class _Sums(NamedTuple):
    """The data's moments in the finest basis. Every candidate lies within it, so the rows are read only once."""

    gram: Floats  # (cells..., functions, functions): the integral of basis x basis over the time at risk
    events: Floats  # (cells..., functions)
    event_squares: Floats  # as `gram`, summed over the events

    @classmethod
    def of(cls, start: Floats, stop: Floats, happened: Any, points: list[Floats]) -> "_Sums":
        finest = Resolution(8 if points else 32, _DEGREES - 1)
        shape, functions = (finest.cells,) * (len(points) + 1), _DEGREES ** len(points)
        nodes, weights = legendre.leggauss(_DEGREES)  # exact for the products of two basis functions

        def work(some: slice) -> tuple[Floats, Floats, Floats]:
            own = [each[some] for each in points]
            cells, across = _tensor_basis(own, [finest] * len(own), some.stop - some.start)
            gram = np.zeros((finest.cells, finest.cells ** len(own), _DEGREES, functions, _DEGREES, functions))
            for cell in np.unique(cells):
                rows = cells == cell
                pairs = (across[rows, :, None] * across[rows, None, :]).reshape(-1, functions**2)
                # Time at risk is time before the stop less time before the start: whole cells, and a part of one.
                for sign, ends in ((1, stop[some][rows]), (-1, start[some][rows])):
                    last, within = _placed(ends, finest.cells)
                    values = _polynomials(within[:, None] * (nodes + 1) / 2, finest.degree)
                    part = np.einsum("rqa,rqb->rab", values * (within[:, None] * weights / 2)[..., None], values)
                    for slot in np.unique(last):
                        chosen = last == slot
                        own_part = part[chosen].reshape(-1, _DEGREES**2).T @ pairs[chosen]
                        gram[slot, cell] += sign * own_part.reshape(_DEGREES, _DEGREES, functions, -1).swapaxes(1, 2)
                        whole = np.multiply.outer(np.eye(_DEGREES), pairs[chosen].sum(axis=0).reshape(functions, -1))
                        gram[:slot, cell] += sign * whole.swapaxes(1, 2)
            seen = happened[some]
            cells, basis = _tensor_basis([each[seen] for each in (stop[some], *own)], [finest] * len(shape), seen.sum())
            events, squares = (
                np.zeros((np.prod(shape), basis.shape[1])),
                np.zeros((np.prod(shape), *basis.shape[1:] * 2)),
            )
            for cell in np.unique(cells):
                chosen = basis[cells == cell]
                events[cell], squares[cell] = chosen.sum(axis=0), chosen.T @ chosen
            return gram.reshape(squares.shape) / finest.cells, events, squares

        return cls(*(each.reshape(shape + each.shape[1:]) for each in total(work, slices(len(stop), 100_000))))

    def fit(self, resolutions: Sequence[Resolution]) -> tuple[float, Floats]:
        """A candidate's penalised contrast, inf if the data leave part of it uncovered, and its coefficients."""
        fine, axes = len(self.gram), len(resolutions)
        change: Any = np.ones((1, 1, 1))  # (fine cell within a coarse one, fine function, coarse function)
        for cells, degree in resolutions:
            change = np.kron(change, _refinement(fine // cells, degree))
        split = [size for cells, _ in resolutions for size in (cells, fine // cells)]

        def nested(sums: Floats) -> Floats:
            order = [*range(0, 2 * axes, 2), *range(1, 2 * axes, 2), *range(2 * axes, sums.ndim + axes)]
            return (
                sums.reshape(*split, *sums.shape[axes:]).transpose(order).reshape(-1, len(change), *sums.shape[axes:])
            )

        gram, squares = ((change.mT @ nested(each) @ change).sum(axis=1) for each in (self.gram, self.event_squares))
        events = np.einsum("cfa,fab->cb", nested(self.events), change)
        sizes = np.linalg.eigvalsh(gram)
        if not sizes.min() > _LEAST_EIGENVALUE_RATIO * sizes.max():
            return np.inf, events
        inverse = np.linalg.inv(gram)
        coefficients = (inverse @ events[..., None])[..., 0]
        return float(_PENALTY * (inverse * squares).sum() - (events * coefficients).sum()), coefficients


def _polynomials(within: Floats, degree: int) -> Floats:
    """Legendre's, orthonormal on [0, 1], along a new last axis."""
    return np.asarray(legendre.legvander(2 * within - 1, degree) * np.sqrt(2 * np.arange(degree + 1) + 1))


def _refinement(parts: int, degree: int) -> Floats:
    """(parts, fine functions, coarse functions): a cell's polynomials in terms of those of its equal parts."""
    nodes, weights = legendre.leggauss(_DEGREES)
    within = (nodes + 1) / 2
    coarse = _polynomials((np.arange(parts)[:, None] + within) / parts, degree)
    return np.asarray((_polynomials(within, _DEGREES - 1).T * weights / 2) @ coarse)


def _placed(points: Floats, cells: int) -> tuple[Ints, Floats]:
    cell = np.clip(np.ceil(points * cells) - 1, 0, cells - 1).astype(int)
    return cell, points * cells - cell


def _tensor_basis(points: Sequence[Floats], resolutions: Sequence[Resolution], count: int) -> tuple[Ints, Floats]:
    """Each point's cell, and the values there of that cell's functions."""
    cells, basis = np.zeros(count, int), np.ones((count, 1))
    for axis, (parts, degree) in zip(points, resolutions, strict=True):
        cell, within = _placed(axis, parts)
        cells = cells * parts + cell
        basis = (basis[:, :, None] * _polynomials(within, degree)[:, None]).reshape(
            count, basis.shape[1] * (degree + 1)
        )
    return cells, basis
