"""The forms in which predictions are given."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Floats
from sojourn.records.frames import frame_of


class Curves(NamedTuple):
    """A curve for each row, or for each of `subjects` along a path: arrays of the shape (curves, times)."""

    times: Floats
    estimate: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    subjects: list[Any] | None = None

    def to_frame(self, kind: str = "pandas") -> Any:
        """A "pandas" or "polars" frame with a row for each curve and time. Rows are counted from 0."""
        return frame_of(self.columns({"estimate": self.estimate, "lower": self.lower, "upper": self.upper}), kind)

    def columns(self, arrays: dict[str, Floats | None]) -> dict[str, Any]:
        curve = np.repeat(np.arange(len(self.estimate)), len(self.times))
        columns: dict[str, Any] = (
            {"row": curve} if self.subjects is None else {"subject": pl.Series(self.subjects).gather(curve)}
        )
        columns["time"] = np.tile(self.times, len(self.estimate))
        return columns | {name: values.ravel() for name, values in arrays.items() if values is not None}


class Incidence(dict[str, Curves]):
    """The curves of each competing event."""

    def to_frame(self, kind: str = "pandas") -> Any:
        arrays: dict[str, Floats | None] = {}
        for name, own in self.items():
            arrays |= {f"incidence[{name}]": own.estimate, f"lower[{name}]": own.lower, f"upper[{name}]": own.upper}
        return frame_of(next(iter(self.values())).columns(arrays), kind)


class StepFunction(NamedTuple):
    """Survival that is y[i] from the time x[i] on, in the form that scikit-survival's metrics take."""

    x: Floats
    y: Floats

    def __call__(self, times: Any) -> Any:
        return np.r_[1.0, self.y][np.searchsorted(self.x, times, side="right")]
