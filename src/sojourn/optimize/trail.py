"""Where a path of solutions will be at the next strength."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.kernel import kernel

_MOST_POINTS = 6
_MOST_CELLS = 1_000_000  # a large problem keeps fewer points, since its path has a kink at every step


class Trail:
    """The last solutions and their gradients, as divided differences by the strength."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        size = int(np.prod(shape))
        points = min(max(_MOST_CELLS // max(size, 1), 2), _MOST_POINTS)
        self._shape, self._count = shape, 0
        self._strengths, self._differences = np.empty(points), np.empty((points, 2 * size))

    def clear(self) -> None:
        self._count = 0

    def add(self, strength: float, coef: Floats, gradient: Floats) -> None:
        """Strengths must fall, or the trail begins again."""
        self._count = _add(self._strengths, self._differences, self._count, strength, coef.ravel(), gradient.ravel())

    def guess(self, strength: float) -> tuple[Floats, Floats] | None:
        """The coefficients and their gradient, unless the strength is too far off."""
        found = np.empty((2, *self._shape))
        if not _continue(self._strengths, self._differences, self._count, strength, found.ravel()):
            return None
        return found[0], found[1]


@kernel
def _add(strengths: Floats, differences: Floats, count: int, strength: float, coef: Floats, gradient: Floats) -> int:
    count = min(count + 1, len(strengths)) if count and strength < strengths[0] else 1
    new = np.empty(2 * len(coef))
    for i in range(len(coef)):
        new[i], new[len(coef) + i] = coef[i], gradient[i]
    for order in range(count):
        row, scale = differences[order], 1 / (strength - strengths[order])
        for i in range(len(new)):
            row[i], new[i] = new[i], (new[i] - row[i]) * scale
    for order in range(count - 1, 0, -1):
        strengths[order] = strengths[order - 1]
    strengths[0] = strength
    return count


@kernel
def _continue(strengths: Floats, differences: Floats, count: int, strength: float, out: Floats) -> bool:
    """Sum Newton's series for as long as its terms shrink, which they do as far back as the last kink."""
    if count < 2 or not 0 < strengths[0] - strength < 2 * (strengths[1] - strengths[0]):
        return False
    weight, last_size = 1.0, np.inf
    for order in range(count):
        size = 0.0
        for i in range(len(out) // 2):
            size = max(size, abs(weight * differences[order, i]))
        if order > 1 and not size < last_size / 3:
            break
        for i in range(len(out)):
            out[i] = (out[i] if order else 0.0) + weight * differences[order, i]
        weight, last_size = weight * (strength - strengths[order]), size
    return True
