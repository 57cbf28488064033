"""A prepared cohort, with what every way of fitting it starts from."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.jump.cohort import Cohort
from sojourn.jump.preparation import Prepared
from sojourn.jump.rates import Rates
from sojourn.jump.starting import crude_start, feature_moments
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.uncertainty import Uncertainty
from sojourn.records.folds import deal_folds


class Problem(NamedTuple):
    rates: Rates
    cohort: Cohort
    start: Floats
    metric: Floats
    coordinates: Coordinates
    constant: frozenset[int]  # the features that never vary

    @classmethod
    def of(cls, prepared: Prepared) -> "Problem":
        rates, _, cohort, pairs = prepared
        moments = feature_moments(cohort)
        metric = rates.metric(moments, *cohort.span)
        constant = frozenset(np.flatnonzero(np.diag(moments) == 0).tolist())
        return cls(rates, cohort, crude_start(rates, cohort, pairs), metric, Coordinates.whitening(metric), constant)

    def coordinates_of(self, free: Ints) -> Coordinates:
        """Coordinates that move only the `free` parameters."""
        spread = np.eye(self.rates.size)[:, free]
        basis, void = Coordinates.whitening(self.metric[np.ix_(free, free)])
        return Coordinates(spread @ basis, spread @ void)

    def folds(self, clusters: Ints, count: int, random_state: int) -> list[Ints]:
        """Each fold's subjects. A cluster is never split."""
        fold_of = deal_folds(int(clusters.max()) + 1, count, random_state)[clusters]
        return [np.flatnonzero(fold_of == fold) for fold in range(count)]

    def degrees_of_freedom(self, uncertainty: Uncertainty) -> float:
        """The directions that change some rate, less what smoothing takes from them."""
        roughness, root = self.rates.roughness(), uncertainty.root
        count = root.shape[1] + uncertainty.flat.shape[1]
        return count if roughness is None else count - float(np.sum(root * (roughness @ root)))
