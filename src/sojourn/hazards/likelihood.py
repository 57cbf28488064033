"""A model's loss as a function of its coefficients: a sum over parts that share the covariates and nothing else.

Coefficients have the shape (outcomes, bins, terms). No row of X is copied for a bin or an outcome.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeVar

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import add, each, slices, total
from sojourn.hazards.grids import Stays
from sojourn.hazards.losses import Fitted, LeastSquares, RowLoss
from sojourn.hazards.stretches import in_stretches, suits_stretches
from sojourn.hazards.varying import Cell
from sojourn.optimize.proximal import Evaluation
from sojourn.optimize.scaling import Typical
from sojourn.records.features import Dense, Features, Rows, count_of, listed_rows

Sums = TypeVar("Sums")

_CELLS_A_GROUP = 400_000  # of a dense block of columns, which should stay in the cache
_CELLS_IN_MEMORY = 30_000_000
_MOST_NEWTON_TERMS = 1_500
_OUTLYING_SPREADS = 100


class Block(NamedTuple):
    bin: int
    rows: Rows  # of the features
    within: slice  # its place among the part's rows


class Part(NamedTuple):
    """One outcome's bins that share a baseline: a single one, unless a piece of the sieve's baseline spans several."""

    outcome: int
    blocks: list[Block]
    loss: RowLoss

    @classmethod
    def of(cls, cells: Sequence[Cell], loss_of: Callable[[Stays], RowLoss]) -> "Part":
        ends = np.cumsum([0] + [count_of(cell.rows) for cell in cells]).tolist()
        blocks = [Block(cell.bin, cell.rows, slice(*ends[i : i + 2])) for i, cell in enumerate(cells)]
        fields = zip(*(cell.stays for cell in cells), strict=True)
        return cls(cells[0].outcome, blocks, loss_of(Stays._make(map(_joined, fields))))

    @property
    def rows(self) -> Ints:
        return _joined([listed_rows(block.rows) for block in self.blocks])


class Likelihood:
    """As a `SmoothLoss` it is the loss per subject. The methods that take a part give plain sums."""

    def __init__(self, features: Features, parts: list[Part], outcomes: int, bins: int, n: float) -> None:
        self.features, self.parts, self.n = features, parts, n
        self.shape = (outcomes, bins, features.width)
        self.size = sum(part.loss.length for part in parts)
        self.events = sum(float(part.loss.counts.sum()) for part in parts)
        self.is_additive = isinstance(parts[0].loss, LeastSquares)
        spread = features.deviation * features.factor
        self.spread = np.where(spread > 0, spread, 1.0) * max(min(self.events / outcomes / n, 1.0), 1e-6)

    def over_parts(self, work: Callable[[Part], Sums]) -> Iterator[Sums]:
        return each(work, self.parts) if self.size > 3_000 * len(self.parts) else map(work, self.parts)

    def predictor(self, part: Part, coef: Floats, terms: Ints) -> Floats:
        return _joined([self.features.times(coef[part.outcome, each.bin], terms, each.rows) for each in part.blocks])

    def fitted(self, part: Part, coef: Floats, terms: Ints) -> Fitted:
        return part.loss.at(self.predictor(part, coef, terms))

    def value(self, coef: Floats) -> tuple[float, float]:
        """The summed loss, and the penalty on the baseline that it leaves out."""
        terms = np.flatnonzero(coef.any(axis=(0, 1)))
        used = coef[..., terms]
        sums = self.over_parts(lambda part: ((fitted := self.fitted(part, used, terms)).value, fitted.penalty))
        value, penalty = np.sum(list(sums), axis=0)
        return value - penalty, penalty

    def evaluate(self, coef: Floats, terms: Ints) -> Evaluation:
        gradient = np.zeros(coef.shape)

        def work(part: Part) -> tuple[float, Floats | None]:
            fitted = self.fitted(part, coef, terms)
            self._fill_gradient(gradient, part, fitted.slope, terms)
            return fitted.value, fitted.slope if len(terms) < self.shape[-1] else None

        values, slopes = zip(*self.over_parts(work), strict=True)
        return Evaluation(sum(values) / self.n, gradient, dict(zip(map(id, self.parts), slopes, strict=True)))

    def gradient(self, at: Evaluation, terms: Ints) -> Floats:
        gradient = np.zeros((*self.shape[:2], len(terms)))
        list(self.over_parts(lambda part: self._fill_gradient(gradient, part, at.detail[id(part)], terms)))
        return gradient

    def curvature(self, coef: Floats | None, terms: Ints, diagonal: bool) -> Floats:
        """With no `coef`, the curvature at the `neutral` point."""
        width, cells = len(terms), self.shape[0] * self.shape[1]
        is_cheap = width <= _MOST_NEWTON_TERMS if isinstance(self.features, Dense) else width * self.size < 3e6
        diagonal = diagonal or not is_cheap or cells * width**2 > _CELLS_IN_MEMORY
        out = np.zeros((*self.shape[:2], *[width] * (2 - diagonal)))

        def work(part: Part) -> None:
            fitted = self.neutral(part, terms) if coef is None else self.fitted(part, coef, terms)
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

    def neutral(self, part: Part, terms: Ints) -> Fitted:
        """The loss at coefficients of 0, with rows weighted down if they lie so far out as to set the scale."""
        features, predictor = self.features, np.zeros(part.loss.length)
        if not self.is_additive and isinstance(features, Dense):
            sample = features.block(terms, np.arange(0, features.length, max(1, features.length // 500)))
            reach = Typical.of(sample.T).spread * _OUTLYING_SPREADS
            extent = (features.most - features.least)[terms] * features.factor[terms]
            for j in np.flatnonzero((extent > reach) & sample.any(axis=1) & (np.ptp(sample, axis=1) > 0)):
                distance = np.abs(features.block(terms[j : j + 1], part.rows)[0]) / reach[j]
                predictor = np.minimum(predictor, -2 * np.log(np.maximum(distance, 1)))
        return part.loss.at(predictor)

    def information(self, part: Part, fitted: Fitted, terms: Ints, blocks: list[Block], floor: float = 0.0) -> Floats:
        """The Hessian, with the terms of each of `blocks` in turn.

        A term that is constant within every risk set gets `floor` times its plain sum of squares, not rounding error.
        """
        width = len(terms)
        hessian = np.zeros((len(blocks) * width,) * 2)
        for i, block in enumerate(blocks):
            gram = self.features.gram(fitted.weights[block.within], terms, block.rows)
            hessian[i * width : (i + 1) * width, i * width : (i + 1) * width] = gram
        squares = np.diag(hessian).copy()
        hessian -= self._between_products(part, fitted, terms, blocks)
        lost = np.flatnonzero(np.diag(hessian) < (1e-12 if self.features.precision is np.float64 else 1e-5) * squares)
        hessian[lost], hessian[:, lost] = 0, 0
        hessian[lost, lost] = floor * squares[lost]
        return hessian

    def mapped(
        self, function: Callable[[Floats], Floats], part: Part, block: Block, terms: Ints, kind: type = np.float64
    ) -> Floats:
        """Apply a function to the block's covariates, a few columns at a time. They are 0 in the part's other rows."""

        def work(some: slice) -> Floats:
            columns = self.features.block(terms[some], block.rows)
            if len(part.blocks) > 1:
                columns = np.pad(columns, ((0, 0), (block.within.start, part.loss.length - block.within.stop)))
            return function(columns)

        groups = slices(len(terms), max(1, _CELLS_A_GROUP // max(part.loss.length, 1)))
        if len(groups) == 1:
            return work(groups[0]).astype(kind, copy=False)
        out: Floats = np.empty((len(terms), work(slice(0, 0)).shape[1]), kind)
        total(lambda some: np.copyto(out[some], work(some)), groups)
        return out

    def _between_products(self, part: Part, fitted: Fitted, terms: Ints, blocks: list[Block]) -> Floats:
        """F'F. If F would be larger than X, and than a modest amount of memory, parts of it are computed again."""
        width, slots, precision = len(terms), len(part.loss.grid), self.features.precision
        if suits_stretches(fitted, self.features, blocks[0].rows):

            def work(own: Fitted, columns: Floats, _: slice) -> Floats:
                between = own.between(columns).astype(precision, copy=False)
                return np.asarray(np.dot(between, between.T), float)

            return add(in_stretches(work, fitted, self.features, terms, blocks[0].rows, np.arange(slots)))
        room = max(_CELLS_IN_MEMORY, self.features.length * self.features.width * 2 * isinstance(self.features, Dense))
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

    def _fill_gradient(self, out: Floats, part: Part, slope: Floats, terms: Ints) -> None:
        for block in part.blocks:
            out[part.outcome, block.bin] = self.features.products(slope[block.within], terms, block.rows) / self.n


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _inner_products(left: Floats, right: Floats) -> Floats:
    def work(some: slice) -> Floats:
        own = np.ascontiguousarray(left[:, some])
        return np.asarray(np.dot(own, (own if right is left else right[:, some]).T), float)

    return total(work, slices(left.shape[1], max(2_000, _CELLS_A_GROUP // max(len(left), 1))))
