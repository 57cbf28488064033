"""Newton's method in a trust region, for losses whose Hessian may be dear, indefinite or singular."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from sojourn.arrays import Bools, Floats
from sojourn.engine.progress import report
from sojourn.optimize.scaling import Coordinates

# Curvature below this, in whitened coordinates, is a standard error above 10 on the log scale: no information.
FLAT = 1e-2
WILD = 50.0  # a distance in those coordinates beyond which rates have lost all meaning

_TOLERANCE = 1e-10  # on the Newton decrement: the squared distance to the optimum, in standard errors
_STALLED_TOLERANCE = 1e-6  # where rounding error prevents any further progress
_BLURRED = 1e-5  # at extreme rates, rounding error can hide so small a fall from the values, though not from the slopes
_SAME_HESSIAN = 1e-4  # a step this short changes the curvature by about as small a share
_STEPS_BETWEEN_HESSIANS = 50
_MAX_RADIUS = 8.0  # until the search has gone far
_CREEPING = 1e-3  # a fall in the loss, from one Hessian to the next
_RUN_OFF = 3.0  # a distance along flat directions
_SETTLING = 0.1  # a decrement beyond which the Hessian cannot be expected to hold
_FAR = 10.0  # a decrement above which the last point's curvature says little about the next one's


class Point(NamedTuple):
    """A loss and its derivatives. The value is inf where the loss cannot be computed."""

    value: float
    gradient: Floats
    curvature: Floats | None = None
    is_exact: bool = False  # whether `curvature` is the Hessian itself


class Slope(Protocol):
    """Minus a log-likelihood, summed over subjects."""

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        """If `curved`, include a cheap likeness of the Hessian. A loss may always include the Hessian itself."""


class Loss(Slope, Protocol):
    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        """basis' H basis."""


class Optimum(NamedTuple):
    parameters: Floats
    value: float
    hessian: Floats  # in the coordinates
    coordinates: Coordinates
    converged: bool


def minimize(
    loss: Loss,
    start: Floats,
    coordinates: Coordinates,
    most_hessians: int = 40,
    near: float = _TOLERANCE,
    is_bounded: bool = True,
) -> Optimum:
    """Descend on cheap curvature and secant updates, and finish on the Hessian itself.

    Parameters with no finite optimum run off until the loss is flat along them, and the rest converge as usual. If they
    only creep along a valley, they are held where they have got to, provided that the loss `is_bounded` below.
    The Hessian is first taken at the decrement `near`; with much data it is the same over a wide range.
    """
    search = Search(loss, start, coordinates.basis)
    converged = np.isfinite(search.value) and search.finish(loss, most_hessians, near, is_bounded)
    return Optimum(search.parameters, search.value, search.curvature, coordinates, bool(converged))


def approach(loss: Slope, start: Floats, coordinates: Coordinates, decrement: float, most_steps: int = 50) -> Floats:
    """Come within `decrement` of the optimum, or as near as cheap curvature gets."""
    search = Search(loss, start, coordinates.basis)
    if np.isfinite(search.value):
        search.descend(decrement, most_steps)
    return search.parameters


class Search:
    """The current point, with its gradient and curvature in the coordinates."""

    parameters: Floats
    value: float
    is_exact: bool
    _newton: Floats | None  # the whole step, unless some direction is flat
    _finite: Floats  # the latest curvature that was
    _eigen: tuple[Floats, Floats] | None

    def __init__(self, loss: Slope, start: Floats, basis: Floats) -> None:
        self.loss, self.basis, self.origin = loss, basis, start
        self.radius, self.travelled = 2.0, 0.0
        self.gradient, self.curvature = np.zeros(basis.shape[1]), np.eye(basis.shape[1])
        self._least = FLAT * self.curvature
        self._move(start, loss.evaluate(start, curved=True))

    def finish(self, loss: Loss, rounds: int, near: float, may_hold: bool) -> bool:
        for left in range(rounds - 1, -1, -1):
            before = self.value
            self.descend(near, _STEPS_BETWEEN_HESSIANS)
            if not self.is_exact:
                report("Standard errors")
                self._adopt(loss.hessian(self.parameters, self.basis))
                self.is_exact = True
            if not np.isfinite(self.curvature).all():
                return False
            if self._newton is not None or self.sizes.min(initial=0.0) > -FLAT / 10:
                stalled = before - self.value <= (_BLURRED if may_hold and left <= 2 else self._noise())
                if (self.decrement() < 100 * near and self._polish()) or (
                    stalled and self.decrement() < _STALLED_TOLERANCE
                ):
                    return True
            is_creeping = left <= 1 or before - self.value < _CREEPING
            if may_hold and self._flat_distance() > (_RUN_OFF if is_creeping else WILD) and self._settle():
                return True
            self.radius, near = max(self.radius, 0.1), _TOLERANCE
            self._try_step()
        return False

    def descend(self, tolerance: float, most_steps: int) -> None:
        for _ in range(most_steps):
            decrement = self.decrement()
            if decrement < tolerance or self.radius < 1e-12:
                return
            report("Fitting", 1 - math.log(decrement / _TOLERANCE) / math.log(1e6 / _TOLERANCE))
            self._try_step()

    def flat(self) -> Bools:
        return self.sizes <= FLAT

    def _flat_distance(self) -> float:
        way = self.directions.T @ np.linalg.lstsq(self.basis, self.parameters - self.origin)[0]
        return float(np.linalg.norm(way[self.flat()]))

    def _settle(self) -> bool:
        """Converge in the curved directions alone, if that is so near that the Hessian still holds."""
        curved = ~self.flat()
        scaled = self.directions[:, curved] / np.sqrt(self.sizes[curved])
        parameters, value, gradient = self.parameters, self.value, self.gradient
        for _ in range(8):
            pull = scaled.T @ gradient
            if not pull @ pull < _SETTLING:
                return False
            if pull @ pull < _STALLED_TOLERANCE / 100:
                self.parameters, self.value = parameters, value
                return True
            parameters = parameters - self.basis @ scaled @ pull
            point = self.loss.evaluate(parameters, curved=False)
            value, gradient = point.value, self.basis.T @ point.gradient
        return False

    def _is_near(self, distance: float) -> bool:
        step = self._damped_step(np.maximum(self.sizes, 1e-100)) if self._newton is None else self._newton
        return bool(np.abs(step).max(initial=0.0) < distance)

    def decrement(self) -> float:
        """Along a flat direction there is no optimum to be near, and what counts is the slope."""
        if self._newton is not None:
            return -float(self.gradient @ self._newton)
        return float(((self.directions.T @ self.gradient) ** 2 / np.where(self.sizes > FLAT, self.sizes, 0.1)).sum())

    def _polish(self) -> bool:
        """End with Newton steps too short to change the Hessian, if such steps are enough."""
        hessian, origin = self.curvature, self.parameters
        for _ in range(4):
            if self.decrement() < _TOLERANCE:
                # The last step needs no check, and squares what error is left.
                if (step := self._newton) is None:
                    step = self._damped_step(np.where(self.sizes > FLAT, self.sizes, np.inf))
                self.parameters = self.parameters + self.basis @ step
                self.value += float(self.gradient @ step) / 2
                return True
            if not (self._is_near(_SAME_HESSIAN) and self._try_step()):
                break
            if not self.is_exact:
                self._adopt(hessian)
        self.is_exact = self.is_exact and self.parameters is origin
        return False

    def _try_step(self) -> bool:
        step = self._trusted_step()
        length = math.sqrt(step @ step)
        promised = -float(self.gradient @ step + step @ self.curvature @ step / 2)
        parameters = self.parameters + self.basis @ step
        point = self.loss.evaluate(parameters, curved=promised > _FAR / 2)
        gained = self.value - point.value if np.isfinite(point.gradient).all() else -np.inf
        if promised < self._noise() and gained > -self._noise():
            gained = promised
        elif gained < promised / 4 and promised - gained < _BLURRED:
            gained = -float((self.gradient + point.gradient @ self.basis) @ step) / 2
        if not gained > promised / 4:
            self.radius = length / 3
        elif gained > promised / 2:
            self.radius = min(max(self.radius, 2 * length), max(_MAX_RADIUS, self.travelled / 4))
        if not gained > promised / 1e4:
            return False
        self.travelled += length
        self._move(parameters, point, step)
        return True

    def _move(self, parameters: Floats, point: Point, step: Floats | None = None) -> None:
        gradient = self.basis.T @ point.gradient
        curvature = self.curvature
        if point.curvature is not None and np.isfinite(point.curvature).all():
            curvature = self.basis.T @ point.curvature @ self.basis
        elif step is not None:
            if self._newton is None:
                curvature = (self.directions * np.maximum(np.abs(self.sizes), 1e-12)) @ self.directions.T
            curvature = secant_update(curvature, step, gradient - self.gradient)
        self.parameters, self.value, self.gradient, self.is_exact = parameters, point.value, gradient, point.is_exact
        self._adopt(curvature)

    def _adopt(self, curvature: Floats) -> None:
        """If no direction is flat, Newton's step is mostly all that is needed, and is far cheaper than eigenvectors."""
        self.curvature, self._newton = curvature, None
        if np.isfinite(curvature).all():
            self._finite, self._eigen = curvature, None
            if len(curvature) and not lapack.dpotrf(curvature - self._least, lower=True)[1]:
                self._newton = -lapack.dposv(curvature, self.gradient, lower=True)[1]

    @property
    def sizes(self) -> Floats:
        return self._decomposed()[0]

    @property
    def directions(self) -> Floats:
        return self._decomposed()[1]

    def _decomposed(self) -> tuple[Floats, Floats]:
        self._eigen = self._eigen or np.linalg.eigh(self._finite)
        return self._eigen

    def _trusted_step(self) -> Floats:
        """Minimise the quadratic model within the radius."""
        if self._newton is not None and self._newton @ self._newton < (1.05 * self.radius) ** 2:
            return self._newton
        slopes = self.directions.T @ self.gradient
        lowest = self.sizes.min(initial=0.0)
        is_saddle = lowest < -FLAT / 10
        # Curvature that is mere rounding error must not send the step wandering along a flat valley.
        sizes = self.sizes - lowest + 1e-12 if is_saddle else np.maximum(np.abs(self.sizes), 1e-6)
        damping = 0.0
        for _ in range(50):
            parts = slopes / (sizes + damping)
            length = float(np.linalg.norm(parts))
            if length < 1.05 * self.radius:
                break
            damping += (length / self.radius - 1) * length**2 / float((parts**2 / (sizes + damping)).sum())
        if is_saddle and length < self.radius / 2:  # leave by the falling side
            parts[0] = np.copysign(self.radius / 2, parts[0])
        return -self.directions @ parts

    def _damped_step(self, sizes: Floats) -> Floats:
        return -self.directions @ (self.directions.T @ self.gradient / sizes)

    def _noise(self) -> float:
        return 1e-12 * (100 + abs(self.value))


def secant_update(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """BFGS, with Powell's damping to stay positive definite."""
    expected = curvature @ step
    modelled, seen = step @ expected, step @ change
    if not modelled > 0:
        return curvature
    if seen < 0.2 * modelled:
        share = 0.8 * modelled / (modelled - seen)
        change, seen = share * change + (1 - share) * expected, 0.2 * modelled
    return curvature + np.outer(change, change) / seen - np.outer(expected, expected) / modelled
