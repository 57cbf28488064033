"""A prepared population, with what every way of fitting it starts from."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.jump.population import Population
from sojourn.jump.preparation import Prepared
from sojourn.jump.rates import Rates
from sojourn.jump.starting import crude_start, feature_moments
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.tether import Tether
from sojourn.optimize.uncertainty import Uncertainty


class Problem(NamedTuple):
    rates: Rates
    population: Population
    start: Floats
    metric: Floats
    coordinates: Coordinates
    constant: frozenset[int]  # the features that never vary

    @classmethod
    def of(cls, prepared: Prepared) -> "Problem":
        rates, population = prepared[:2]
        moments = feature_moments(population)
        metric = rates.metric(moments, *population.span)
        (start,) = population.remembered(["start"], lambda: [crude_start(rates, population, prepared.pairs)])
        constant = frozenset(np.flatnonzero(np.diag(moments) == 0).tolist())
        return cls(rates, population, start, metric, Coordinates.whitening(metric), constant)

    @property
    def tether(self) -> Tether:
        return Tether(self.start, self.metric)

    def coordinates_of(self, free: Ints) -> Coordinates:
        """Coordinates that move only the `free` parameters."""
        spread = np.eye(self.rates.size)[:, free]
        basis, void = Coordinates.whitening(self.metric[np.ix_(free, free)])
        return Coordinates(spread @ basis, spread @ void)

    def degrees_of_freedom(self, uncertainty: Uncertainty) -> float:
        """The directions that change some rate, less what smoothing takes from them."""
        root = uncertainty.root
        return root.shape[1] + uncertainty.flat.shape[1] - float(np.sum(root * (self.rates.roughness() @ root)))
