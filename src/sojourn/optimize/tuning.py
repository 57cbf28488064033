"""The strengths along a path, and the choice among them by cross-validation."""

from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import ModelError


def strength_grid(strongest: float, count: int, ratio: float) -> Floats:
    return strongest * np.geomspace(1, ratio, count)


def checked_strengths(strengths: Any) -> Floats:
    try:
        values = np.array(strengths, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise ModelError("strengths must be a list of numbers, each 0 or more.")
    return values


class CrossValidation(NamedTuple):
    """Held-out loss per subject at each strength, strongest first: lower is better."""

    strengths: Floats
    loss: Floats
    se: Floats

    @classmethod
    def of(cls, strengths: Floats, losses: Floats, sizes: Floats) -> "CrossValidation":
        """`losses` (folds, strengths) are summed over each fold's `sizes` subjects, and NaN where a fit failed."""
        means = losses / sizes[:, None]
        loss = np.average(means, axis=0, weights=sizes)
        se = np.sqrt(np.average((means - loss) ** 2, axis=0, weights=sizes) / (len(sizes) - 1))
        usable = np.isfinite(loss)
        if not usable.any():
            raise ModelError("Cross-validation found no strength at which every fold converged. Give a strength.")
        return cls(strengths[usable], loss[usable], se[usable])

    @property
    def best(self) -> float:
        return float(self.strengths[self.loss.argmin()])

    @property
    def one_se(self) -> float:
        """The largest strength whose loss is within one standard error of the best."""
        best = self.loss.argmin()
        return float(self.strengths[self.loss <= self.loss[best] + self.se[best]].max())

    def chosen(self, rule: str) -> float:
        return self.best if rule == "best" else self.one_se
