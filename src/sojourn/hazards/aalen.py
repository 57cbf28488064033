"""The additive hazards model with constant effects, as Lin and Ying fit it."""

from dataclasses import dataclass

from sojourn.hazards.criterion import Criterion
from sojourn.hazards.questions.checks import HazardRegression


@dataclass(eq=False, repr=False, kw_only=True)
class Aalen(HazardRegression):
    """hazard(t) = baseline(t) + x(t) @ coef, fitted by least squares. Coefficients are events per unit of time.

    It has the settings of `Cox`, apart from `ties`.
    """

    @property
    def _criterion(self) -> Criterion:
        return Criterion(additive=True)
