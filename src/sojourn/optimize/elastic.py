"""Minimise a quadratic plus sum l1 |b| + l2 b^2 / 2, many times over, as the quadratic changes a little.

Coordinate descent is enough for a well-conditioned matrix. Where it crawls, an active-set method takes over. That
keeps the inverse of the matrix on the support, so a Newton step or a change of support costs no factorisation.
"""

import numpy as np
from scipy.linalg import lapack

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel


class ElasticSolver:
    def __init__(self, matrix: Floats) -> None:
        """`matrix` is positive definite. Tell `changed` of every change to it."""
        self.matrix = matrix
        self._inverse: Floats | None = None  # in its leading corner, for the leading `_count` of `_members`
        self._members, self._count, self._l2 = np.empty(len(matrix), np.int64), 0, np.zeros(len(matrix))

    def minimise(self, coef: Floats, gradient: Floats, l1: Floats, l2: Floats, tolerance: Floats) -> None:
        """Move `coef` to the minimum, and the quadratic's `gradient` with it."""
        if not ((l2 <= self._l2) & (l2 >= 0.7 * self._l2)).all():  # an inverse with a little more ridge will do
            self._inverse = None
        for sweeps in (1, 100, 1_000, 10_000):
            if self._inverse is None:
                if descend(self.matrix, coef, gradient, l1, l2, tolerance, sweeps):
                    return
                self._invert(np.flatnonzero(coef), l2)
            if self._inverse is not None:
                self._count = _pivot(
                    self.matrix, self._inverse, self._l2, self._members, self._count, coef, gradient, l1, l2, tolerance
                )
                if self._count >= 0:
                    return
                self._inverse = None

    def changed(self, vector: Floats, factor: float) -> None:
        """The matrix has gained factor * outer(vector, vector)."""
        if self._inverse is not None and factor:
            _sherman_morrison(self._inverse, vector[self._members[: self._count]], factor)

    def _invert(self, support: Ints, l2: Floats) -> None:
        self._count = count = len(support)
        self._l2 = l2
        self._members[:count], self._inverse = support, np.empty(self.matrix.shape)
        if count:
            face = self.matrix.take(support, axis=0).take(support, axis=1)
            face.flat[:: count + 1] += self._l2[support]
            root, failed = lapack.dpotrf(face.T, lower=True, overwrite_a=True)
            half, _ = (root, 0) if failed else lapack.dpotri(root, lower=True, overwrite_c=True)
            np.add(half, half.T, out=self._inverse[:count, :count])
            self._inverse[range(count), range(count)] /= 2
            self._inverse = None if failed else self._inverse


@kernel
def descend(
    matrix: Floats, coef: Floats, gradient: Floats, l1: Floats, l2: Floats, tolerance: Floats, sweeps: int
) -> bool:
    """Sweep over the coordinates until none is out by more than its tolerance, and say if that came to pass."""
    for _ in range(sweeps):
        settled = True
        for j in range(len(coef)):
            row = matrix[j]
            pull = row[j] * coef[j] - gradient[j]
            move = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / (row[j] + l2[j]) - coef[j]
            if move != 0:
                settled &= abs(move) * (row[j] + l2[j]) <= tolerance[j]
                coef[j] += move
                for i in range(len(coef)):
                    gradient[i] += move * row[i]
        if settled:
            return True
    return False


@kernel
def _pivot(
    matrix: Floats,
    inverse: Floats,
    ridge: Floats,
    members: Ints,
    count: int,
    coef: Floats,
    gradient: Floats,
    l1: Floats,
    l2: Floats,
    tolerance: Floats,
) -> int:
    """Admit the violators, go to the minimum on the support, dropping what reaches 0, and repeat.

    `inverse` is that of matrix + diag(ridge) on the members.
    Returns the size of the support at the minimum, or -1 if rounding error in the inverse stopped the progress.
    """
    size = len(coef)
    signs, is_member, before = np.empty(size), np.empty(size, np.bool_), coef.copy()
    vector, newton = np.empty(size), np.empty(size)
    for _ in range(30):
        for j in range(size):
            is_member[j], signs[j] = False, np.sign(coef[j]) if coef[j] != 0 else -np.sign(gradient[j])
        for i in range(count):
            is_member[members[i]] = True
        settled = True
        for j in range(size):
            excess = gradient[j] + l2[j] * coef[j] + l1[j] * signs[j]
            is_out = abs(excess) > tolerance[j] if coef[j] != 0 else abs(gradient[j]) > l1[j] + tolerance[j]
            settled &= not is_out
            if not is_member[j] and (is_out or coef[j] != 0):
                for i in range(count):
                    vector[i] = matrix[j, members[i]]
                inverse_column = times(inverse, vector[:count], newton)
                pivot = matrix[j, j] + ridge[j] - dot(vector[:count], inverse_column)
                if not pivot > 1e-9 * matrix[j, j]:
                    return -1
                newton[count], members[count], count = -1.0, j, count + 1
                for i in range(count):
                    inverse[i, count - 1] = inverse[count - 1, i] = 0.0
                add_outer(inverse, newton[:count], 1 / pivot)
        if settled:
            return count
        for i in range(count):
            j = members[i]
            vector[i] = -(gradient[j] + l2[j] * coef[j] + l1[j] * signs[j])
        times(inverse, vector[:count], newton)
        while True:
            share, blocked = 1.0, -1
            for i in range(count):
                j = members[i]
                if l1[j] > 0 and (coef[j] + share * newton[i]) * signs[j] < 0:
                    share, blocked = abs(coef[j] / newton[i]), i
            for i in range(count):
                coef[members[i]] += share * newton[i]
            if blocked < 0:
                break
            coef[members[blocked]] = 0.0
            held = newton[blocked] / inverse[blocked, blocked]
            for i in range(count):
                vector[i] = inverse[blocked, i]
                newton[i] = (1 - share) * (newton[i] - held * vector[i])
            add_outer(inverse, vector[:count], -1 / vector[blocked])
            count -= 1  # the last member takes the place of the one that left
            members[blocked], newton[blocked] = members[count], newton[count]
            for i in range(count):
                inverse[blocked, i] = inverse[i, blocked] = inverse[count, i]
            inverse[blocked, blocked] = inverse[count, count]
        for j in range(size):
            move, row, before[j] = coef[j] - before[j], matrix[j], coef[j]
            if move != 0:
                for i in range(size):
                    gradient[i] += move * row[i]
    return -1


@kernel
def _sherman_morrison(inverse: Floats, vector: Floats, factor: float) -> None:
    image = times(inverse, vector, np.empty(len(vector)))
    add_outer(inverse, image, -factor / (1 + factor * dot(vector, image)))


@kernel
def dot(short: Floats, long: Floats) -> float:
    total = 0.0
    for i in range(len(short)):
        total += short[i] * long[i]
    return total


@kernel
def times(matrix: Floats, vector: Floats, out: Floats) -> Floats:
    """The leading corner of the matrix, times the vector."""
    for i in range(len(vector)):
        out[i] = dot(vector, matrix[i])
    return out


@kernel
def add_outer(matrix: Floats, vector: Floats, factor: float) -> None:
    for i in range(len(vector)):
        row, scaled = matrix[i], factor * vector[i]
        for j in range(len(vector)):
            row[j] += scaled * vector[j]
