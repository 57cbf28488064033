"""The kinds of array that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def distinct(numbers: Ints) -> Ints:
    """In order. For many different whole numbers, `np.unique` is a hundred times slower."""
    numbers = np.sort(numbers)
    return numbers[np.r_[True, numbers[1:] != numbers[:-1]][: len(numbers)]]


def numbered(values: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct values in order, and each value's place among them. Small whole numbers are counted, not sorted."""
    if len(values) and values.min() >= 0 and values.max() <= 4 * len(values):
        whole = values.astype(np.intp, copy=False)
        if whole is values or (whole == values).all():
            is_found = np.bincount(whole) > 0
            return is_found.nonzero()[0].astype(values.dtype), (is_found.cumsum() - 1).take(whole)
    found, places = np.unique(values, return_inverse=True)
    return found, places


_ONES = [np.ones((1, 0))]


def ones(length: int) -> Floats:
    """A shared row of ones, not to be written to."""
    if (row := _ONES[0]).shape[1] < length:
        row = _ONES[0] = np.ones((1, length))
    return row[:, :length]
