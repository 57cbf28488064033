"""The loss of rows that are in memory. No row of X is copied for a bin or an outcome."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeVar

import numpy as np

from sojourn.arrays import Floats, Ints, ones
from sojourn.engine.threads import add, each, slices, total
from sojourn.hazards.objective import CELLS_IN_MEMORY, MOST_NEWTON_TERMS, Objective, information
from sojourn.hazards.resident.fits import Fits
from sojourn.hazards.resident.losses import Exposure, Fitted, LeastSquares, RowLoss
from sojourn.hazards.resident.stretches import in_stretches, suits_stretches
from sojourn.hazards.slots.grids import Axis
from sojourn.hazards.slots.profiles import Risks, Sums
from sojourn.hazards.varying import Block, joined, rows_of
from sojourn.optimize.proximal import Evaluation
from sojourn.records.features import Dense, Features
from sojourn.records.products import gram

Found = TypeVar("Found")

CELLS_FOR_THREADS = 100_000  # with less work at a time, threads mostly wait for the interpreter
_CELLS_A_GROUP = 400_000  # of a dense block of columns, which should stay in the cache


class Part(NamedTuple):
    """A `Section`, with its rows."""

    outcome: int
    blocks: list[Block]
    loss: RowLoss

    @property
    def rows(self) -> Ints:
        return rows_of(self.blocks)

    @property
    def bins(self) -> list[int]:
        return [block.bin for block in self.blocks]

    @property
    def axis(self) -> Axis:
        return self.loss.grid

    @property
    def counts(self) -> Floats:
        return self.loss.counts

    def events(self) -> Ints:
        return np.bincount(self.loss.event_slots, minlength=len(self.axis))

    def at_risk(self) -> Floats:
        return np.asarray(self.loss.grid.gather(ones(self.loss.length), ones(self.loss.length)[0])[0][0])


class Likelihood(Objective):
    parts: list[Part]

    def __init__(self, features: Features, parts: list[Part], shape: tuple[int, int], n: float, clusters: Ints) -> None:
        """`shape` is (outcomes, bins), and `clusters` are those of the features' rows."""
        events = sum(float(part.counts.sum()) for part in parts)
        super().__init__(features, *shape, n, events, isinstance(parts[0].loss, LeastSquares))
        self.features, self.parts, self.clusters = features, parts, clusters
        self.size = self.rows_at_once = sum(part.loss.length for part in parts)

    def at(self, coef: Floats, terms: Ints) -> Fits:
        return self._position(terms, list(self.over_parts(partial(self.fitted, coef=coef, terms=terms))))

    def neutral(self, terms: Ints) -> Fits:
        position = self._position(terms, [self._neutral(part, terms) for part in self.parts])
        position.is_at_zero = self.is_additive or not self.features.may_have_outliers[terms].any()
        return position

    def of_outcome(self, outcome: int) -> "Likelihood":
        parts = [part._replace(outcome=0) for part in self.parts if part.outcome == outcome]
        return Likelihood(self.features, parts, (1, self.shape[1]), self.n, self.clusters)

    def exposures(self, coef: Floats) -> list[Exposure]:
        return [part.loss.exposure(self.predictor(part, coef, np.arange(self.shape[-1]))) for part in self.parts]

    def over_parts(self, work: Callable[[Part], Found]) -> Iterator[Found]:
        is_large = self.size * (self.shape[-1] + 10) > 4 * CELLS_FOR_THREADS * len(self.parts)
        return each(work, self.parts) if is_large else map(work, self.parts)

    def predictor(self, part: Part, coef: Floats, terms: Ints) -> Floats:
        return joined([self.features.times(coef[part.outcome, each.bin], terms, each.rows) for each in part.blocks])

    def fitted(self, part: Part, coef: Floats, terms: Ints) -> Fitted:
        return part.loss.at(self.predictor(part, coef, terms))

    # A path asks for the next four so often that they take one part at a time, and only the terms that are needed.

    def value(self, coef: Floats) -> tuple[float, float]:
        terms = np.flatnonzero(coef.any(axis=(0, 1)))
        used = coef[..., terms]
        sums = self.over_parts(lambda part: ((fitted := self.fitted(part, used, terms)).value, fitted.profile.penalty))
        value, penalty = np.sum(list(sums), axis=0)
        return value - penalty, penalty

    def evaluate(self, coef: Floats, terms: Ints) -> Evaluation:
        gradient = np.zeros(coef.shape)

        def work(part: Part) -> tuple[float, Floats | None]:
            fitted = self.fitted(part, coef, terms)
            self.fill_gradient(gradient, part, fitted.slope, terms)
            return fitted.value, fitted.slope if len(terms) < self.shape[-1] else None

        values, slopes = zip(*self.over_parts(work), strict=True)
        return Evaluation(sum(values) / self.n, gradient / self.n, dict(zip(map(id, self.parts), slopes, strict=True)))

    def gradient(self, at: Evaluation, terms: Ints) -> Floats:
        gradient = np.zeros((*self.shape[:2], len(terms)))
        list(self.over_parts(lambda part: self.fill_gradient(gradient, part, at.detail[id(part)], terms)))
        return gradient / self.n

    def curvature(self, coef: Floats | None, terms: Ints, diagonal: bool) -> Floats:
        width, cells = len(terms), self.shape[0] * self.shape[1]
        is_cheap = width <= MOST_NEWTON_TERMS if isinstance(self.features, Dense) else width * self.size < 3e6
        diagonal = diagonal or not is_cheap or cells * width**2 > CELLS_IN_MEMORY
        out = np.zeros((*self.shape[:2], *[width] * (2 - diagonal)))

        def work(part: Part) -> None:
            fitted = self._neutral(part, terms) if coef is None else self.fitted(part, coef, terms)
            for block in part.blocks:
                if diagonal:
                    weights = fitted.weights[block.within]
                    sums, squares = (self.features.products(weights, terms, block.rows, each) for each in (False, True))
                    within = squares - sums**2 / max(fitted.weights.sum(), 1e-300)
                    out[part.outcome, block.bin] = np.maximum(within, 1e-9 * squares)
                else:
                    out[part.outcome, block.bin] = self.information(part, fitted, terms, [block], floor=1e-9)

        list(self.over_parts(work))
        return out / self.n

    def fill_gradient(self, out: Floats, part: Part, slope: Floats, terms: Ints) -> None:
        for block in part.blocks:
            out[part.outcome, block.bin] = self.features.products(slope[block.within], terms, block.rows)

    def information(self, part: Part, fitted: Fitted, terms: Ints, blocks: list[Block], floor: float = 0.0) -> Floats:
        rounding = 1e-12 if self.features.precision is np.float64 else 1e-5
        if self._is_small(part, terms):
            columns, factor = self.features.unscaled(terms, blocks[0].rows)
            hessian = information([gram(columns, fitted.weights)], gram(fitted.between(columns)), floor, rounding)
            hessian *= factor * factor[:, None]
            return hessian
        grams = [self.features.gram(fitted.weights[block.within], terms, block.rows) for block in blocks]
        return information(grams, self._between_products(part, fitted, terms, blocks), floor, rounding)

    def mapped(
        self, function: Callable[[Floats], Floats], part: Part, block: Block, terms: Ints, kind: type = np.float64
    ) -> Floats:
        """Apply a linear function to the block's covariates, a few columns at a time."""
        if self._is_small(part, terms):
            columns, factor = self.features.unscaled(terms, block.rows)
            return (function(columns) * factor[:, None]).astype(kind, copy=False)

        def work(some: slice) -> Floats:
            return function(block.columns(self.features, terms[some], part.loss.length))

        groups = slices(len(terms), max(1, _CELLS_A_GROUP // max(part.loss.length, 1)))
        out: Floats = np.empty((len(terms), work(slice(0, 0)).shape[1]), kind)
        total(lambda some: np.copyto(out[some], work(some)), groups)
        return out

    def _position(self, terms: Ints, fits: list[Fitted]) -> Fits:
        return Fits(self, terms, fits)

    def _is_small(self, part: Part, terms: Ints) -> bool:
        return len(part.blocks) == 1 and len(terms) * part.loss.length <= _CELLS_A_GROUP

    def _neutral(self, part: Part, terms: Ints) -> Fitted:
        return part.loss.at(np.zeros(part.loss.length) if self.is_additive else self.features.damping(terms, part.rows))

    def _between_products(self, part: Part, fitted: Fitted, terms: Ints, blocks: list[Block]) -> Floats:
        """F F'. If F would be larger than X, and than a modest amount of memory, parts of it are computed again."""
        width, slots, precision = len(terms), len(part.axis), self.features.precision
        if suits_stretches(fitted, self.features, blocks[0].rows):

            def work(profile: Risks, sums: Sums, _: slice) -> Floats:
                return gram(profile.between(sums).astype(precision, copy=False))

            return add(in_stretches(work, fitted, self.features, terms, blocks[0].rows, np.arange(slots)))
        room = max(CELLS_IN_MEMORY, self.features.length * self.features.width * 2 * isinstance(self.features, Dense))
        products = np.zeros((len(blocks) * width,) * 2)
        groups = [
            (block, terms[some], slice(i * width + some.start, i * width + some.stop))
            for i, block in enumerate(blocks)
            for some in slices(width, max(1, room // slots))
        ]
        kept: dict[int, Floats] = {}
        for left, right in combinations_with_replacement(range(len(groups)), 2):
            if slots * len(products) > room:
                kept = {left: kept[left]} if left in kept else {}
            for index in {left, right} - set(kept):
                kept[index] = self.mapped(fitted.between, part, *groups[index][:2], precision)
            inner = _inner_products(kept[left], kept[right])
            products[groups[left][2], groups[right][2]] = inner
            if left != right:
                products[groups[right][2], groups[left][2]] = inner.T
        return products


def _inner_products(left: Floats, right: Floats) -> Floats:
    def work(some: slice) -> Floats:
        own = np.ascontiguousarray(left[:, some])
        return gram(own) if right is left else np.asarray(np.dot(own, right[:, some].T), float)

    return total(work, slices(left.shape[1], max(2_000, _CELLS_A_GROUP // max(len(left), 1))))
