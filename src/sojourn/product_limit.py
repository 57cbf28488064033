"""Kaplan and Meier's estimate of survival, from the events and the numbers at risk at successive times."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints


class ProductLimit(NamedTuple):
    survival: Floats
    variance: Floats  # Greenwood's, of the log of the survival

    @classmethod
    def of(
        cls, events: Floats | Ints, at_risk: Floats | Ints, running: Callable[[Floats], Floats] = np.cumsum
    ) -> "ProductLimit":
        """`running` gives running sums, and may begin again in each group."""
        survivors = (at_risk - events) * (at_risk - events > 1e-12 * at_risk)
        with np.errstate(all="ignore"):
            steps = np.where(events > 0, [np.log(survivors / at_risk), events / (at_risk * survivors)], 0)
        return cls(np.exp(running(steps[0])), running(steps[1]))

    def bounds(self, reach: float) -> dict[str, Floats]:
        """Intervals of `reach` standard errors on the log-log scale. There is none once the survival is 0."""
        with np.errstate(all="ignore"):
            power = np.exp(reach * np.sqrt(self.variance) / -np.log(self.survival))
            return {"lower": self.survival**power, "upper": self.survival ** (1 / power)}
