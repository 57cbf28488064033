"""The additive hazards model with constant effects, as Lin and Ying fit it."""

from collections.abc import Iterator
from dataclasses import dataclass

from sojourn.hazards.checks import HazardRegression
from sojourn.hazards.grids import RiskSets, Stays
from sojourn.hazards.likelihood import Part
from sojourn.hazards.losses import LeastSquares
from sojourn.hazards.varying import Cell


@dataclass(eq=False, repr=False, kw_only=True)
class Aalen(HazardRegression):
    """hazard(t) = baseline(t) + x(t) @ coef, fitted by least squares. Coefficients are events per unit of time.

    It has the settings of `Cox`, apart from `ties`.
    """

    def _parts(self, n_strata: int, cells: Iterator[Cell], n: float) -> Iterator[Part]:
        def loss_of(stays: Stays) -> LeastSquares:
            return LeastSquares(RiskSets(stays, n_strata, every_time=True), stays)

        return (Part.of([cell], loss_of) for cell in cells)
