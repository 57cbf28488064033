"""The result of a fit, in the one form that every model gives and every display takes."""

import math
from typing import Any

import msgspec

Row = dict[str, str | int | float | bool | None]

# The key of each table's estimate and of its error. A row's other keys say which parameter it is.
MEASURES = {
    "baseline": ("rate", "log_rate_se"),
    "shape": ("estimate", "se"),
    "coefficients": ("estimate", "se"),
    "misclassification": ("probability", "se"),
    "initial": ("probability", "se"),
}


class Result(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A row whose estimate is None has a "note" that says why."""

    model: str
    loglik: float | None
    converged: bool
    counts: dict[str, int]  # of subjects, rows and so on
    tables: dict[str, list[Row]]  # keyed as MEASURES
    notes: list[str]
    details: dict[str, Any] = {}  # the solver, its passes, a chosen strength: numbers and words are shown
    multiplicative: bool = True  # whether coefficients are log hazard ratios

    def to_dict(self) -> dict[str, Any]:
        whole = {"model": self.model, "loglik": self.loglik, "converged": self.converged, **self.tables}
        plain: dict[str, Any] = msgspec.to_builtins(whole | {"counts": self.counts, "notes": self.notes} | self.details)
        return plain


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
