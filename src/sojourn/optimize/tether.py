"""Minimising a loss that is not convex, and whose infimum may lie at the end of an endless curved valley.

A quadratic pull to an anchor gives such a loss an optimum at a finite distance. The pull is eased in stages, and the
search follows that optimum outward. So nothing runs off by an early accident, as a log rate can, whose gradient then
vanishes; and a search that cannot go on ends at a point where it is known what the pull still holds.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.optimize.newton import FLAT, Loss, Optimum, Search
from sojourn.optimize.prior import WithPrior
from sojourn.optimize.scaling import Coordinates

STRONGEST = 0.1
_FAINTEST = 1e-8
_STEPS_A_STAGE = 100
_NEAR = 0.2  # a distance over which the curvature holds
_NEGLIGIBLE = 1e-4  # a fall in the loss


class Tether(NamedTuple):
    anchor: Floats
    metric: Floats  # that the coordinates whiten

    def on(self, loss: Loss, strength: Floats | float) -> Loss:
        return WithPrior(loss, self.anchor, strength * self.metric) if np.any(strength) else loss

    def runaway(self, optimum: Optimum) -> Floats:
        """The part of the way from the anchor that lies in directions where the loss is flat."""
        if not np.isfinite(optimum.hessian).all():
            return optimum.parameters - self.anchor
        sizes, directions = np.linalg.eigh(optimum.hessian)
        flat = optimum.coordinates.basis @ directions[:, sizes <= FLAT]
        return flat @ ((optimum.parameters - self.anchor) @ self.metric @ flat)


def is_held(sizes: Floats, pulls: Floats) -> Bools:
    """Whether each direction is flat, or a tether keeps it far from its optimum, and a tenth of an error or more."""
    return (sizes <= FLAT) | ((np.abs(pulls) > _NEAR * sizes) & (pulls**2 > FLAT * sizes))


class Easing(Search):
    """`follow` and `ease` in turn, and then `conclude`."""

    def __init__(self, loss: Loss, start: Floats, coordinates: Coordinates, tether: Tether, strength: float) -> None:
        self._own, self._coordinates, self._tether, self.strength = loss, coordinates, tether, strength
        super().__init__(tether.on(loss, strength), start, coordinates.basis)
        self.origin, self.travelled = tether.anchor, float(np.linalg.norm(self._way()))

    def follow(self) -> None:
        self.descend(self._tolerance, _STEPS_A_STAGE)

    def ease(self, may_go_on: bool) -> bool:
        """Let go if the tether holds nothing, or else weaken it if that is allowed. Return whether it changed."""
        # What runs off would gain several times the strength by its release, and anything else far less.
        gain = (self._pulls() ** 2 / np.maximum(self.sizes, self.strength)).sum()
        if gain < max(self.strength / 2, _NEGLIGIBLE):
            strength = 0.0
        elif may_go_on and self.strength > 2 * _FAINTEST:
            strength = self.strength / 10
        else:
            return False
        way, change = self._way(), strength - self.strength
        self.loss, self.strength = self._tether.on(self._own, strength), strength
        self.value, self.gradient = self.value + change * float(way @ way) / 2, self.gradient + change * way
        self._adopt(self.directions * np.maximum(self.sizes + change, self.sizes / 10) @ self.directions.T)
        self.radius, self.is_exact = max(self.radius, 1.0), False
        return True

    def conclude(self, near: float, hessians: int) -> bool:
        """`near` is as in `minimize`."""
        loss = self._tether.on(self._own, self.strength)
        if not self.strength:
            return self.finish(loss, hessians, near, may_hold=True)
        return any(self.finish(loss, 1, self._tolerance, may_hold=True) for _ in range(hessians))

    @property
    def own_value(self) -> float:
        return self.value - self.strength * float(np.square(self._way()).sum()) / 2

    def optimum(self, converged: bool) -> Optimum:
        """Of the loss itself. Its Hessian is nil along whatever the tether still holds."""
        if not (self.strength and converged):
            return Optimum(self.parameters, self.value, self.curvature, self._coordinates, converged)
        sizes, pulls, is_flat = self.sizes - self.strength, self._pulls(), self.flat()
        release = self.basis @ self.directions @ (pulls / np.where(np.abs(pulls) < _NEAR * sizes, sizes, np.inf))
        ends = [(self._own.evaluate(end, False).value, end) for end in (self.parameters, self.parameters + release)]
        value, parameters = min(ends, key=itemgetter(0))
        hessian = self.directions * np.where(is_flat, 0.0, sizes) @ self.directions.T
        return Optimum(parameters, value, hessian, self._coordinates, True)

    def flat(self) -> Bools:
        return is_held(self.sizes - self.strength, self._pulls())

    @property
    def _tolerance(self) -> float:
        """On the decrement, which takes a flat direction's curvature for 0.1 where it may be only the strength."""
        return self.strength / 100

    def _way(self) -> Floats:
        """From the anchor, in the coordinates."""
        return self._tether.metric @ (self.parameters - self._tether.anchor) @ self.basis

    def _pulls(self) -> Floats:
        return self.strength * self._way() @ self.directions
