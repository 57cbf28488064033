"""A loss plus a quadratic penalty."""

from typing import NamedTuple

from sojourn.arrays import Floats
from sojourn.optimize.newton import Loss, Point


class WithPrior(NamedTuple):
    """loss + (parameters - mean)' precision (parameters - mean) / 2."""

    loss: Loss
    mean: Floats
    precision: Floats

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        point, pull = self.loss.evaluate(parameters, curved), self.precision @ (parameters - self.mean)
        curvature = None if point.curvature is None else point.curvature + self.precision
        value = point.value + float(pull @ (parameters - self.mean)) / 2
        return Point(value, point.gradient + pull, curvature, point.is_exact)

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        return self.loss.hessian(parameters, basis) + basis.T @ self.precision @ basis
