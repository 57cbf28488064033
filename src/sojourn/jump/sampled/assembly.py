"""The ensembles of a population's parties, and their sums."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from typing import Any

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.partitions import Partitions
from sojourn.jump.exact.footing import exact_loglik
from sojourn.jump.inference import sweep_updates
from sojourn.jump.population import Party, Population
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.ensemble import Ensemble, Moments
from sojourn.jump.sampled.midpoint import midpoint_model
from sojourn.jump.sampled.sampler import Sampler

_CATCHING_UP = 20  # sweeps


class Assembly:
    """A checkpoint holds sums and no paths. So a resumed fit skips the rounds that it has, and then burns in anew."""

    def __init__(self, rates: Rates, population: Population, parameters: Floats, source: np.random.Generator) -> None:
        self._rates, self._population = rates, population
        sampler = Sampler(rates, parameters, population.span, population.known(rates.graph))
        seeded = population.parties.paired(source.spawn(len(population.parties)))
        self._ensembles: Partitions[Ensemble] = seeded.mapped(partial(_ensemble, sampler))
        self.n_units: int = self._ensembles.total(attrgetter("n_units"))
        self.updates = sweep_updates(rates, population)
        self._rounds = self._rounds_run = 0

    def moments(self, parameters: Floats, n_unscored: int, n_scored: int) -> Moments:
        def compute() -> list[Floats]:
            moments = self._advanced(parameters, methodcaller("moments", parameters, n_unscored, n_scored))
            return [np.empty(0) if each is None else each for each in moments]

        *blocks, between = self._remembered(["moments", parameters, n_unscored, n_scored], compute)
        return Moments._make([*blocks, between if between.size else None])

    def cluster_products(self, parameters: Floats, n_scored: int) -> Floats:
        """The sum over clusters of score times score'."""

        def compute() -> list[Floats]:
            scores = self._advance(parameters, methodcaller("scores", parameters, n_scored))
            return [self._population.cluster_products(scores, itemgetter(1), self._rates.size)]

        return self._remembered(["clusters", parameters, n_scored], compute)[0]

    def loglik(self, parameters: Floats, n_scored: int) -> tuple[float, float]:
        """The log-likelihood and its variance: the midpoint model's, plus what coupling the components adds."""
        work = methodcaller("coupling_gain", parameters, n_scored)
        gain, variance = self._remembered(["gain", parameters, n_scored], lambda: self._advanced(parameters, work))
        return exact_loglik(*midpoint_model(self._rates, self._population), parameters) + float(gain), float(variance)

    def _remembered(self, question: Sequence[Any], compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        self._rounds += 1
        return self._population.remembered([self._rounds, *question], compute)

    def _advanced(self, parameters: Floats, work: Callable[[Ensemble], Any]) -> Any:
        return self._advance(parameters, work).total(itemgetter(1))

    def _advance(self, parameters: Floats, work: Callable[[Ensemble], Any]) -> Partitions[tuple[Ensemble, Any]]:
        catching_up = _CATCHING_UP * (self._rounds > self._rounds_run + 1)
        worked = self._ensembles.mapped(partial(_worked, parameters, catching_up, work))
        self._ensembles, self._rounds_run = worked.viewed(itemgetter(0)), self._rounds
        return worked


def _ensemble(sampler: Sampler, seeded: tuple[Party, np.random.Generator]) -> Ensemble:
    return Ensemble(sampler, seeded[0].cohort, seeded[1])


def _worked(
    parameters: Floats, catching_up: int, work: Callable[[Ensemble], Any], ensemble: Ensemble
) -> tuple[Ensemble, Any]:
    """The chains move in a copy, since a part must never change."""
    ensemble = ensemble.copy()
    if catching_up:
        ensemble.moments(parameters, catching_up, 1)
    return ensemble, work(ensemble)
