"""The centres and scales of covariates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats

_SAMPLE_ROWS = 2_000
_OUTLYING_SPREADS = 10.0


class Scales:
    """Feature j is (x_j - centre[j]) * factor[j]."""

    def __init__(self, length: int, centre: Floats, moments: Floats) -> None:
        """`moments` has the sum, the sum of squares, the least and the greatest of each column less its `centre`."""
        self.length, self.width = length, len(centre)
        self.constant = moments[2] == moments[3]
        self.mean = centre + moments[0] / length
        self.deviation = np.sqrt(np.maximum(moments[1] / length - (moments[0] / length) ** 2, 0)) * ~self.constant
        self.least, self.most = centre + moments[2:]
        self.centre, self.factor = centre, np.ones(self.width)

    @property
    def summary(self) -> Floats:
        """What `joined` takes."""
        return np.array(
            [np.full(self.width, self.length), self.centre, self.mean, self.deviation, self.least, self.most]
        )

    @staticmethod
    def joined(length: int, summaries: Floats) -> "Scales":
        """Those of all the rows, from the summaries of their partitions."""
        lengths, centres, means, deviations, least, most = summaries.swapaxes(0, 1)
        centre = np.quantile(centres, 0.5, axis=0, method="lower")
        sums, squares = lengths * (means - centre), lengths * (deviations**2 + (means - centre) ** 2)
        moments = np.array(
            [sums.sum(axis=0), squares.sum(axis=0), least.min(axis=0) - centre, most.max(axis=0) - centre]
        )
        return Scales(length, centre, moments)

    def rescale(self, scale: Floats) -> None:
        """A constant column becomes 0, whatever its scale."""
        self.factor = ~self.constant / np.where(scale > 0, scale, 1.0)


class Typical(NamedTuple):
    """The middle and the usual spread of each column, neither moved by outliers. A constant column has spread 1."""

    centre: Floats
    spread: Floats

    @staticmethod
    def marginals(matrix: Floats, is_sampled: Bools | None = None) -> tuple[Floats, Floats]:
        """Of a partition: the sampled values of each column, in order, and the extremes of all its values."""
        sample = matrix[:: max(1, len(matrix) // _SAMPLE_ROWS)] if is_sampled is None else matrix[is_sampled]
        return np.sort(sample, axis=0), np.array([matrix.min(axis=0), matrix.max(axis=0)])

    @classmethod
    def of(cls, marginals: Sequence[tuple[Floats, Floats]]) -> "Typical":
        sample, extremes = (np.sort(np.concatenate(own), axis=0) for own in zip(*marginals, strict=True))
        centre = sample[len(sample) // 2]
        distances = np.sort(np.abs(sample - centre), axis=0)
        off_centre = np.count_nonzero(distances, axis=0)
        spread = distances[len(sample) - 1 - off_centre // 2, np.arange(len(centre))]
        spread = np.maximum(spread, distances[len(sample) * 4 // 5] / 10)  # half the values may be all but the centre
        farthest = np.abs(extremes - centre).max(axis=0)  # for a column that varies too rarely for the sample to show
        return cls(centre, np.where(off_centre > 0, spread, np.where(farthest > 0, farthest, 1.0)))

    def scaled(self, matrix: Floats) -> Floats:
        return (matrix - self.centre) / self.spread


def tamed(scaled: Floats) -> Floats:
    """Shrink outlying rows, so that they do not set the scale. Linear relations between columns are kept."""
    size = np.abs(scaled).max(axis=1, initial=_OUTLYING_SPREADS, keepdims=True)
    return scaled * (_OUTLYING_SPREADS / size)
