"""Compiled loops over a stored covariate matrix.

A dense one has the shape (terms, rows). A sparse one has column j's rows and values at pointers[j] : pointers[j + 1].
Either may be in single precision; sums never are.
"""

import numpy as np

from sojourn.arrays import Floats, Ints, ones
from sojourn.engine.kernel import kernel

_STRETCH = 2_048  # rows whose share of a vector fits in the first cache
_NARROW = 24  # columns, up to which BLAS spends longer on arranging a product than on computing it


def gram(columns: Floats, weights: Floats | None = None) -> Floats:
    """columns @ diag(weights) @ columns.T, in the columns' precision. No weight is negative, except by rounding."""
    if len(columns) <= _NARROW and columns.dtype == np.float64:
        return _narrow_gram(np.ascontiguousarray(columns), ones(columns.shape[1])[0] if weights is None else weights)
    if weights is not None:
        columns = columns * np.sqrt(np.abs(weights)).astype(columns.dtype)
    # Unlike @, dot lets other threads run however small the result.
    return np.asarray(np.dot(columns, columns.T), float)


@kernel
def _narrow_gram(columns: Floats, weights: Floats) -> Floats:
    """In tiles of 3 by 3, whose sums stay in registers. A tile at the edge repeats the last column."""
    last = len(columns) - 1
    sums = np.zeros((last + 3, last + 3))
    for start in range(0, len(weights), _STRETCH):
        some = weights[start : start + _STRETCH]
        for j in range(0, last + 1, 3):
            a, b, c = columns[j, start:], columns[min(j + 1, last), start:], columns[min(j + 2, last), start:]
            for k in range(0, j + 1, 3):
                x, y, z = columns[k, start:], columns[min(k + 1, last), start:], columns[min(k + 2, last), start:]
                ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
                for i in range(len(some)):
                    p, q, r = a[i] * some[i], b[i] * some[i], c[i] * some[i]
                    ax, ay, az = ax + p * x[i], ay + p * y[i], az + p * z[i]
                    bx, by, bz = bx + q * x[i], by + q * y[i], bz + q * z[i]
                    cx, cy, cz = cx + r * x[i], cy + r * y[i], cz + r * z[i]
                for cell, value in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
                    sums[j + cell // 3, k + cell % 3] += value
    out = np.empty((last + 1, last + 1))
    for j in range(last + 1):
        for k in range(j + 1):
            out[j, k] = out[k, j] = sums[j, k]
    return out


@kernel
def in_use(coef: Floats, terms: Ints, factor: Floats, shift: Floats) -> tuple[Floats, Ints, float]:
    """The nonzero coefficients of the stored columns, their terms, and the constant that the shifts add."""
    scaled, used, count, constant = np.empty(len(terms)), np.empty(len(terms), np.int64), 0, 0.0
    for j in range(len(terms)):
        scaled[count], used[count] = coef[j] * factor[terms[j]], terms[j]
        constant -= scaled[count] * shift[terms[j]]
        count += scaled[count] != 0
    return scaled[:count], used[:count], constant


@kernel
def arrange(
    flat: Floats,
    row_stride: int,
    column_stride: int,
    rows: Ints,
    centre: Floats,
    area: tuple[int, int, int, int],
    out: Floats,
) -> None:
    """out[j, i] = matrix[rows[i], j] - centre[j], for j and then i between the bounds in `area`."""
    first_column, end_column, first, end = area
    stretch = max(end - first, 1) if row_stride == 1 else 64
    for start in range(first, end, stretch):
        chosen = rows[start : min(start + stretch, end)]
        for j in range(first_column, end_column):
            column, target, middle = flat[j * column_stride :], out[j, start:], centre[j]
            for i in range(len(chosen)):
                target[i] = column[np.uint64(chosen[i] * row_stride)] - middle


@kernel
def moments(stored: Floats, out: Floats) -> None:
    """Fill a row of `out` with each column's sum, sum of squares, least and greatest value."""
    for j in range(len(stored)):
        column, total, squares = stored[j], 0.0, 0.0
        least = most = column[0]
        for i in range(len(column)):
            total += column[i]
            squares += np.float64(column[i]) ** 2
        for i in range(len(column)):
            least, most = column[i] if column[i] < least else least, column[i] if column[i] > most else most
        out[j, 0], out[j, 1], out[j, 2], out[j, 3] = total, squares, least, most


@kernel
def pick(stored: Floats, terms: Ints, first: int, rows: Ints, shift: Floats, factor: Floats, out: Floats) -> None:
    """Shift and scale some columns at `rows` or, if there are none, at a run of rows from `first`."""
    for j in range(len(terms)):
        column, target, less, times = stored[terms[j], first:], out[j], shift[terms[j]], factor[terms[j]]
        for i in range(len(rows)):
            target[i] = (column[np.uint64(rows[i])] - less) * times
        for i in range(0 if len(rows) else len(target)):
            target[i] = (column[i] - less) * times


@kernel
def dense_times(stored: Floats, terms: Ints, coef: Floats, constant: float, first: int, out: Floats) -> None:
    """out[i] = constant + sum_j coef[j] * stored[terms[j], first + i]."""
    fours = len(terms) // 4 * 4
    for start in range(0, len(out), _STRETCH):
        target, at = out[start : start + _STRETCH], first + start
        for i in range(len(target)):
            target[i] = constant
        for j in range(0, fours, 4):
            a, b = stored[terms[j], at:], stored[terms[j + 1], at:]
            c, d = stored[terms[j + 2], at:], stored[terms[j + 3], at:]
            p, q, r, s = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
            for i in range(len(target)):
                target[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
        for j in range(fours, len(terms)):
            a, p = stored[terms[j], at:], coef[j]
            for i in range(len(target)):
                target[i] += p * a[i]


@kernel
def dense_products(stored: Floats, terms: Ints, values: Floats, first: int, squared: bool) -> Floats:
    """sum_i values[i] * stored[terms[j], first + i], for each j."""
    out, last = np.zeros(len(terms) + 3), len(terms) - 1
    stretch = _STRETCH if len(terms) <= _NARROW else max(len(values), 1)
    for start in range((len(values) - 1) // stretch * stretch, -1, -stretch):  # the cache still has the last rows
        some, at = values[start : start + stretch], first + start
        for j in range(0, len(terms), 1 if squared else 4):
            a, b = stored[terms[j], at:], stored[terms[min(j + 1, last)], at:]
            c, d = stored[terms[min(j + 2, last)], at:], stored[terms[min(j + 3, last)], at:]
            p = q = r = s = 0.0
            for i in range(len(some) * squared):
                p += some[i] * a[i] * a[i]
            for i in range(len(some) * (not squared)):
                p, q, r, s = p + some[i] * a[i], q + some[i] * b[i], r + some[i] * c[i], s + some[i] * d[i]
            out[j], out[j + 1], out[j + 2], out[j + 3] = out[j] + p, out[j + 1] + q, out[j + 2] + r, out[j + 3] + s
    return out[: len(terms)]


@kernel
def sparse_moments(cells: Floats, pointers: Ints, length: int) -> Floats:
    out = np.empty((4, len(pointers) - 1))
    for j in range(len(pointers) - 1):
        column, total, squares = cells[pointers[j] : pointers[j + 1]], 0.0, 0.0
        least = most = column[0] if len(column) == length else 0.0
        for cell in column:
            total, squares, least, most = total + cell, squares + cell**2, min(least, cell), max(most, cell)
        out[0, j], out[1, j], out[2, j], out[3, j] = total, squares, least, most
    return out


@kernel
def sparse_pick(pointers: Ints, rows: Ints, cells: Floats, terms: Ints, first: int, out: Floats) -> None:
    for j in range(len(terms)):
        for at in range(pointers[terms[j]], pointers[terms[j] + 1]):
            out[j, first + rows[at]] = cells[at]


@kernel
def sparse_times(
    pointers: Ints, rows: Ints, cells: Floats, terms: Ints, coef: Floats, constant: float, out: Floats
) -> None:
    for i in range(len(out)):
        out[i] = constant
    for j in range(len(terms)):
        factor = coef[j]
        for at in range(pointers[terms[j]], pointers[terms[j] + 1]):
            out[rows[at]] += factor * cells[at]


@kernel
def sparse_products(pointers: Ints, rows: Ints, cells: Floats, terms: Ints, values: Floats, squared: bool) -> Floats:
    out = np.empty(len(terms))
    for j in range(len(terms)):
        total = 0.0
        for at in range(pointers[terms[j]], pointers[terms[j] + 1]):
            total += values[rows[at]] * cells[at] * (cells[at] if squared else 1.0)
        out[j] = total
    return out
