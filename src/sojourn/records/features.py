"""The covariate matrix as losses use it: rows in their order, columns near 0, and products on all threads."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Bools, Floats, Ints, ones
from sojourn.engine.threads import add, each, slices, total
from sojourn.errors import DataError
from sojourn.records import products
from sojourn.records.scales import Scales, Typical

Rows = slice | Ints  # a slice has a start and a stop

_CELLS_A_TASK = 2_500_000
_CELLS_IN_CACHE = 100_000
_OUTLYING_SPREADS = 100
_SPARSE_PANEL_ROWS = 50_000


def count_of(rows: Rows) -> int:
    return rows.stop - rows.start if isinstance(rows, slice) else len(rows)


def listed_rows(rows: Rows) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


class Features(Scales, ABC):
    """Neither centres nor factors are applied to what is stored, so sparse stays sparse."""

    precision: type[np.floating[Any]] = np.float64  # of `gram`

    def __init__(self, length: int, stored_centre: Floats, moments: Floats) -> None:
        self._stored_centre = stored_centre
        super().__init__(length, stored_centre, moments)

    @property
    def centre(self) -> Floats:
        return self._centre

    @centre.setter
    def centre(self, centre: Floats) -> None:
        self._centre, self._shift = centre, centre - self._stored_centre
        self._is_shifted = np.count_nonzero(self._shift) > 0

    @staticmethod
    def of(matrix: Any, rows: Ints, rounded: bool = False) -> "Features":
        """Take `rows` of a matrix, dense or sparse, or of a list of columns. `rounded` allows single precision."""
        with np.errstate(invalid="ignore", over="ignore"):
            features = (Dense if isinstance(matrix, np.ndarray | list) else Sparse)(matrix, rows, rounded)
        if len(bad := (~np.isfinite(features.deviation + features.mean)).nonzero()[0]):
            matrix = np.column_stack(matrix) if isinstance(matrix, list) else matrix
            cells = matrix[:, bad[0]] if isinstance(matrix, np.ndarray) else matrix.tocsc()[:, bad[:1]].toarray()[:, 0]
            row = rows[np.nan_to_num(np.abs(cells[rows]), nan=np.inf).argmax()]
            raise DataError(f"X, row {row}, column {bad[0]} is {cells[row]:g}. Fill it in, or leave the row out.")
        return features

    @cached_property
    def may_have_outliers(self) -> Bools:
        """For each term; only such a one can cause `damping`."""
        return np.zeros(self.width, bool)

    def damping(self, terms: Ints, rows: Ints) -> Floats:
        """The log of a weight for each row, below 0 if it lies so far out as to set a term's scale."""
        return np.zeros(len(rows))

    def sample(self, rows: Ints) -> "Features":
        """The same features on a few of the rows."""
        sample = Features.of(self.block(np.arange(self.width), rows).T, np.arange(len(rows)))
        sample.centre = np.zeros(self.width)
        return sample

    def times(self, coef: Floats, terms: Ints, rows: Rows) -> Floats:
        """X[rows, terms] @ coef."""
        scaled, used, constant = products.in_use(np.ascontiguousarray(coef), terms, self.factor, self._shift)
        out = np.empty(self.length)
        self._times(scaled, used, constant, _span(rows), out)
        return out[rows]

    def products(self, values: Floats, terms: Ints, rows: Rows, squared: bool = False) -> Floats:
        """values @ X[rows, terms], or the same with X squared."""
        spread = values
        if len(values) < self.length or not isinstance(rows, slice):
            spread = np.zeros(self.length)
            spread[rows] = values
        sums, factor = self._products(spread, terms, _span(rows), squared), self.factor[terms]
        if self._is_shifted:
            shift = self._shift[terms]
            inner = 2 * self._products(spread, terms, _span(rows), False) if squared else 0.0
            sums -= shift * (inner + values.sum() * (-shift if squared else 1))
        return sums * (factor**2 if squared else factor)

    def unscaled(self, terms: Ints, rows: Rows) -> tuple[Floats, Floats]:
        """The `block`, as columns that are not to be written to and a factor for each. That can spare a copy."""
        return self.block(terms, rows), ones(len(terms))[0]

    @abstractmethod
    def block(self, terms: Ints, rows: Rows) -> Floats:
        """X[rows, terms].T, dense."""

    @abstractmethod
    def gram(self, weights: Floats, terms: Ints, rows: Rows) -> Floats:
        """X' diag(weights) X over `rows` and `terms`. No weight is negative, except by rounding."""

    @abstractmethod
    def _times(self, coef: Floats, terms: Ints, constant: float, span: slice, out: Floats) -> None: ...

    @abstractmethod
    def _products(self, values: Floats, terms: Ints, span: slice, squared: bool) -> Floats: ...


class Dense(Features):
    def __init__(self, matrix: Floats | list[np.ndarray], rows: Ints, rounded: bool) -> None:
        length, width = len(rows), len(matrix) if isinstance(matrix, list) else matrix.shape[1]
        some = rows[:: max(1, length // (12 if width > 1_000 else 100))]
        sample = np.array([each.take(some) for each in matrix], float) if isinstance(matrix, list) else matrix[some].T
        middle = np.sort(sample)[:, len(some) // 4 : len(some) - len(some) // 4]
        centre = middle[:, 0] + (middle - middle[:, :1]).sum(axis=1) / middle.shape[1]
        self._bulk = middle[:, -1] - middle[:, 0]
        # Rounding moves a gradient by far less than the solvers' tolerance, and halves the memory that they wait for.
        self.precision = np.float32 if rounded and length * width > 1e6 else np.float64
        self._stored: Any = np.empty((width, length), self.precision)
        moments = np.empty((width, 4))

        def arrange_columns(part: slice) -> None:
            for j in range(part.start, part.stop):
                column = _flat(np.asarray(matrix[j], float))
                products.arrange(column, 1, 0, rows, centre, (j, j + 1, 0, length), self._stored)

        tasks = self._column_tasks(width, length)
        if isinstance(matrix, list):
            total(arrange_columns, tasks)
        else:
            self._arrange(matrix, rows, centre)
        total(lambda part: products.moments(self._stored[part], moments[part]), tasks)
        super().__init__(length, centre, moments.T)

    def _arrange(self, matrix: Floats, rows: Ints, centre: Floats) -> None:
        width, length = self._stored.shape
        if not (matrix.flags.c_contiguous or matrix.flags.f_contiguous):
            matrix = np.ascontiguousarray(matrix)
        flat, (down, across) = _flat(matrix), (width, 1) if matrix.flags.c_contiguous else (1, len(matrix))
        tasks: list[tuple[int, int, int, int]] = [
            (0, width, part.start, part.stop) for part in slices(length, max(1, _CELLS_A_TASK // max(width, 1)))
        ]
        if width > length or not matrix.flags.c_contiguous:
            tasks = [(part.start, part.stop, 0, length) for part in self._column_tasks(width, length)]
        total(lambda task: products.arrange(flat, down, across, rows, centre, task, self._stored), tasks)

    def unscaled(self, terms: Ints, rows: Rows) -> tuple[Floats, Floats]:
        is_whole = isinstance(rows, slice) and count_of(rows) == self.length and len(terms) == self.width
        if is_whole and not self._is_shifted and self.precision is np.float64:
            return self._stored, self.factor
        return super().unscaled(terms, rows)

    def block(self, terms: Ints, rows: Rows, kind: Any = np.float64) -> Floats:
        out = np.empty((len(terms), count_of(rows)), kind)
        first, listed = (rows.start, terms[:0]) if isinstance(rows, slice) else (0, rows)
        products.pick(self._stored, terms, first, listed, self._shift, self.factor, out)
        return out

    def damping(self, terms: Ints, rows: Ints) -> Floats:
        logs, terms = np.zeros(len(rows)), terms[self.may_have_outliers[terms]]
        if not len(terms):
            return logs
        sample = self.block(terms, np.arange(0, self.length, max(1, self.length // 500)))
        reach = Typical.of([Typical.marginals(sample.T)]).spread * _OUTLYING_SPREADS
        extent = (self.most - self.least)[terms] * self.factor[terms]
        for j in np.flatnonzero((extent > reach) & sample.any(axis=1) & (np.ptp(sample, axis=1) > 0)):
            distance = np.abs(self.block(terms[j : j + 1], rows)[0]) / reach[j]
            logs = np.minimum(logs, -2 * np.log(np.maximum(distance, 1)))
        return logs

    @cached_property
    def may_have_outliers(self) -> Bools:
        has_two_values = self.deviation**2 >= (1 - 1e-10) * (self.most - self.mean) * (self.mean - self.least)
        return (self.most - self.least > self._bulk * (_OUTLYING_SPREADS / 4)) & ~has_two_values

    def gram(self, weights: Floats, terms: Ints, rows: Rows) -> Floats:
        def part_gram(part: slice) -> Floats:
            own, chunks = _within(rows, part), slices(count_of(part), max(1_000, _CELLS_IN_CACHE // max(len(terms), 1)))
            return add(
                products.gram(self.block(terms, _within(own, some), self.precision), weights[part][some])
                for some in chunks
            )

        return total(part_gram, slices(len(weights), max(2_000, _CELLS_A_TASK // max(len(terms), 1))))

    def _times(self, coef: Floats, terms: Ints, constant: float, span: slice, out: Floats) -> None:
        def fill(part: slice) -> None:
            products.dense_times(self._stored, terms, coef, constant, span.start + part.start, out[span][part])

        if len(terms) * self.length <= _CELLS_A_TASK:
            products.dense_times(self._stored, terms, coef, constant, span.start, out[span])
        else:
            total(fill, slices(count_of(span), max(1_000, _CELLS_A_TASK // len(terms))))

    def _products(self, values: Floats, terms: Ints, span: slice, squared: bool) -> Floats:
        def sums(part: slice) -> Floats:
            return products.dense_products(self._stored, terms[part], values[span], span.start, squared)

        if len(terms) * self.length <= _CELLS_A_TASK:
            return sums(slice(None))
        return np.concatenate(list(each(sums, self._column_tasks(len(terms), count_of(span)))))

    @staticmethod
    def _column_tasks(width: int, length: int) -> list[slice]:
        return slices(width, max(4, _CELLS_A_TASK // max(length, 1)))


class Sparse(Features):
    """Panels of rows, each compressed by column, so that a panel's share of a vector stays in the cache."""

    def __init__(self, matrix: Any, rows: Ints, rounded: bool) -> None:
        from scipy.sparse import csr_array

        by_row = csr_array(matrix, dtype=float)
        self._spans = slices(len(rows), _SPARSE_PANEL_ROWS)
        self._panels = list(each(lambda span: by_row[rows[span]].tocsc(), self._spans))
        for panel in self._panels:
            panel.sum_duplicates()
        found = np.array(
            [products.sparse_moments(panel.data, _pointers(panel), panel.shape[0]) for panel in self._panels]
        )
        moments = np.array([*found[:, :2].sum(axis=0), found[:, 2].min(axis=0), found[:, 3].max(axis=0)])
        super().__init__(len(rows), np.zeros(matrix.shape[1]), moments)
        is_far = np.abs(self.mean) > 10 * self.deviation
        kind = np.float32 if rounded and by_row.nnz > 1e6 and not (is_far & ~self.constant).any() else np.float64
        self._packed = [
            (_pointers(each), each.indices.astype(np.uint16), each.data.astype(kind)) for each in self._panels
        ]
        self.centre = np.where(is_far, self.mean, 0.0)

    def block(self, terms: Ints, rows: Rows) -> Floats:
        out = np.zeros((len(terms), self.length))
        for span, packed in self._touching(_span(rows)):
            products.sparse_pick(*packed, terms, span.start, out)
        out = np.ascontiguousarray(out[:, rows])
        out -= self._shift[terms, None]
        out *= self.factor[terms, None]
        return out

    def gram(self, weights: Floats, terms: Ints, rows: Rows) -> Floats:
        if len(terms) * self.length < _CELLS_A_TASK:
            return products.gram(self.block(terms, rows), weights)
        spread = np.zeros(self.length)
        spread[rows] = weights

        def panel_gram(index: int) -> Floats:
            used = np.flatnonzero(spread[self._spans[index]])
            chosen = self._panels[index][:, terms].tocsr()[used]
            return np.asarray((chosen.T @ (chosen * spread[self._spans[index]][used, None])).toarray())

        shift, sums = self._shift[terms], self._products(spread, terms, _span(rows), False)
        cross = np.outer(shift, sums - shift * weights.sum() / 2)
        gram = total(panel_gram, range(len(self._panels))) - cross - cross.T
        return gram * np.outer(self.factor[terms], self.factor[terms])

    def _times(self, coef: Floats, terms: Ints, constant: float, span: slice, out: Floats) -> None:
        total(lambda part: products.sparse_times(*part[1], terms, coef, constant, out[part[0]]), self._touching(span))

    def _products(self, values: Floats, terms: Ints, span: slice, squared: bool) -> Floats:
        return total(
            lambda part: products.sparse_products(*part[1], terms, values[part[0]], squared), self._touching(span)
        )

    def _touching(self, span: slice) -> list[tuple[slice, tuple[Any, Any, Any]]]:
        panels = list(zip(self._spans, self._packed, strict=True))
        return [panel for panel in panels if panel[0].start < span.stop and span.start < panel[0].stop] or panels[:1]


def _flat(cells: Floats) -> Floats:
    flat = cells.ravel(order="K").view()
    flat.flags.writeable = False  # one compiled signature, whoever owns the cells
    return flat


def _pointers(panel: Any) -> Ints:
    return np.asarray(panel.indptr, np.uint64)


def _within(rows: Rows, some: slice) -> Rows:
    return slice(rows.start + some.start, rows.start + some.stop) if isinstance(rows, slice) else rows[some]


def _span(rows: Rows) -> slice:
    if isinstance(rows, slice):
        return rows
    return slice(int(rows.min()), int(rows.max()) + 1) if len(rows) else slice(0, 0)
