"""The parameter vector, and how it makes each transition's rate. Every kind of inference reads the model from here.

    log rate of transition k at time t = log baseline_k(t) + sum over its effects of weight x feature x 1{given}

The vector holds each transition's baseline parameters, then the weights, then the emissions' log odds.
"""

from functools import cached_property
from math import prod

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.errors import ModelError
from sojourn.jump.blueprint import Blueprint, Effect
from sojourn.jump.emission import Emissions
from sojourn.jump.graph import Graph

MAX_PARAMETERS = 5_000


class Rates:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.graph = Graph(blueprint.components)
        self.emissions = Emissions(self.graph, blueprint.initial, blueprint.initial_estimated)
        self.cuts = [np.array(blueprint.baselines[each.node].cuts or (), float) for each in self.graph.transitions]
        self.baseline_starts = np.cumsum([0] + [len(cuts) + 1 for cuts in self.cuts])
        self.first_weight = int(self.baseline_starts[-1])
        self.first_emission = self.first_weight + len({effect.weight for effect in blueprint.effects})
        self.size = self.first_emission + len(self.emissions.start)
        if self.size > MAX_PARAMETERS:
            raise ModelError(
                f"The model has {self.size:,} parameters, and may have {MAX_PARAMETERS:,}. "
                "List the `transitions` that can happen, or use fewer pieces or terms."
            )
        self.effects: list[list[Effect]] = [[] for _ in self.graph.transitions]
        for effect in blueprint.effects:
            self.effects[effect.transition].append(effect)

    def baseline_of(self, transition: int) -> Ints:
        return np.arange(*self.baseline_starts[transition : transition + 2])

    def index_of(self, effect: Effect) -> int:
        return self.first_weight + effect.weight

    def weight_of(self, effect: Effect, parameters: Floats) -> float:
        return float(parameters[self.index_of(effect)])

    def cumulative_table(self, parameters: Floats, begin: float, end: float) -> tuple[Floats, Floats]:
        """A grid from `begin` to `end`, and on it each transition's cumulative baseline, which is linear between."""
        grid = np.concatenate([[begin], self.breaks[(begin < self.breaks) & (self.breaks < end)], [end]])
        cells = np.searchsorted(self.breaks, grid[1:])
        logs = [parameters[self.baseline_of(k)[self.pieces_of(k)[cells]]] for k in range(len(self.effects))]
        return grid, np.cumsum(np.pad(np.exp(logs) * np.diff(grid), ((0, 0), (1, 0))), axis=1)

    @cached_property
    def breaks(self) -> Floats:
        """The times at which some baseline changes. They cut time into cells."""
        return np.unique(np.concatenate(self.cuts))

    def pieces_of(self, transition: int) -> Ints:
        """The transition's piece in each cell."""
        return np.searchsorted(self.cuts[transition], np.append(self.breaks, np.inf))

    def metric(self, moments: Floats) -> Floats:
        """The mean squared change in log rates, summed over transitions, as a quadratic form in the parameters.

        `moments` holds the features' mean products. Pieces and parents' states are taken as equally likely.
        """
        metric = np.zeros((self.size, self.size))
        for transition, effects in enumerate(self.effects):
            pieces = self.baseline_of(transition)
            metric[pieces, pieces] = 1 / len(pieces)
            features = [effect.feature for effect in effects]
            weights = np.array([self.index_of(effect) for effect in effects], int)
            givens = list(dict.fromkeys([(), *(effect.given for effect in effects)]))
            chances = np.array([[self._chance(one + other) for other in givens] for one in givens])
            kinds = [givens.index(effect.given) for effect in effects]
            together = chances[np.ix_(kinds, kinds)] * moments[np.ix_(features, features)]
            np.add.at(metric, np.ix_(weights, weights), together)
            with_piece = chances[0, kinds] * moments[0, features] / len(pieces)
            np.add.at(metric, np.ix_(pieces, weights), with_piece[None, :])
            np.add.at(metric, np.ix_(weights, pieces), with_piece[:, None])
        nuisance = np.arange(self.first_emission, self.size)
        metric[nuisance, nuisance] = 1.0
        return metric

    def _chance(self, given: tuple[tuple[int, int], ...]) -> float:
        states = dict(given)
        if len(states) < len(set(given)):
            return 0.0
        return 1 / prod(len(self.graph.nodes[node].live) for node in states)
