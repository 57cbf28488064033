"""Which loss a model has."""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Floats
from sojourn.baselines.kinds import AnyBaseline
from sojourn.hazards.resident.losses import LeastSquares, PartialLikelihood, RowLoss
from sojourn.hazards.slots.grids import Pieces, RiskSets, Stays
from sojourn.hazards.slots.poisson import FusedLeastSquares, Poisson
from sojourn.hazards.slots.smooth import SmoothPoisson
from sojourn.hazards.varying import Bins

_FOREVER = 1e6  # times the length of follow-up: where the last piece is taken to end


@dataclass(frozen=True)
class Criterion:
    """With no `form` the baseline is free: Cox's loss, or Lin and Ying's if `additive`."""

    additive: bool = False
    efron: bool = False
    form: AnyBaseline | None = None
    is_smooth: bool = False
    end: float = 0.0  # of follow-up
    is_shared: bool = False  # whether all the bins have one baseline
    strength: float = 0.0  # of the penalty on its steps, for each subject

    def groups(self, bins: Bins) -> list[list[int]]:
        """The bins of each of an outcome's parts."""
        return [list(range(len(bins)))] if self.is_shared else [[bin] for bin in range(len(bins))]

    def edges(self, bins: Bins, group: list[int]) -> Floats | None:
        """Of the baseline's pieces, if it has any."""
        if self.form is None or self.is_smooth:
            return None
        edges = np.array([0.0, *self.form.breaks, _FOREVER * self.form.breaks.max(initial=self.end)])
        return edges[(edges >= bins.limits(group[0])[0]) & (edges <= bins.limits(group[-1])[1])]

    def loss(self, stays: Stays, n_strata: int, edges: Floats | None, n: float) -> RowLoss:
        if edges is not None:
            pieces, strength = Pieces(stays, n_strata, edges), self.strength * n
            if not self.additive:
                return Poisson(pieces, stays, strength)
            return FusedLeastSquares(pieces, stays, strength) if strength else LeastSquares(pieces, stays)
        if self.form is not None:
            return SmoothPoisson(stays, n_strata, self.form, self.end)
        grid = RiskSets(stays, n_strata, every_time=self.additive)
        return LeastSquares(grid, stays) if self.additive else PartialLikelihood(grid, stays, self.efron)
