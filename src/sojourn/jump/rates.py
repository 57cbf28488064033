"""The parameter vector, and how it makes each transition's rate. Every kind of inference reads the model from here.

    log rate of transition k at time t = log baseline_k(t) + sum over its effects of weight x feature x 1{given}

The vector holds each transition's baseline parameters, then the free weights, then the emissions' log odds.
"""

from functools import cached_property
from math import prod

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.baselines.base import Baseline
from sojourn.baselines.piecewise import Piecewise
from sojourn.errors import ModelError
from sojourn.jump.blueprint import Blueprint, Effect, Given
from sojourn.jump.emission import Emissions
from sojourn.jump.graph import Graph
from sojourn.jump.product import Product

MAX_PARAMETERS = 5_000


class Rates:
    def __init__(self, blueprint: Blueprint, independent: bool = False) -> None:
        """If `independent`, a component's death does not stop the others."""
        self.blueprint, self.independent = blueprint, independent
        self.graph = Graph(blueprint.components)
        self.emissions = Emissions(self.graph, blueprint.initial, blueprint.initial_estimated)
        self.baselines: list[Baseline] = [blueprint.baselines[each.node] for each in self.graph.transitions]
        self.baseline_starts = np.cumsum([0] + [baseline.size for baseline in self.baselines])
        self.first_weight = int(self.baseline_starts[-1])
        self.free_effects = [effect for effect in blueprint.effects if effect.weight is not None]
        self.first_emission = self.first_weight + len({effect.weight for effect in self.free_effects})
        self.size = self.first_emission + len(self.emissions.start)
        if self.size > MAX_PARAMETERS:
            raise ModelError(
                f"The model has {self.size:,} parameters, and may have {MAX_PARAMETERS:,}. "
                "List the `transitions` that can happen, or use fewer pieces or terms."
            )
        self.effects: list[list[Effect]] = [[] for _ in self.graph.transitions]
        for effect in sorted(blueprint.effects, key=lambda each: bool(each.given)):  # those of parents come last
            self.effects[effect.transition].append(effect)

    @cached_property
    def product(self) -> Product | None:
        return Product(self.blueprint.parts) if self.blueprint.parts else None

    @property
    def table_graph(self) -> Graph:
        """The components that a table has columns for."""
        return self.product.graph if self.product else self.graph

    def baseline_of(self, transition: int) -> Ints:
        return np.arange(*self.baseline_starts[transition : transition + 2])

    def index_of(self, effect: Effect) -> int:
        assert effect.weight is not None
        return self.first_weight + effect.weight

    def weight_of(self, effect: Effect, parameters: Floats) -> float:
        return effect.fixed if effect.weight is None else float(parameters[self.index_of(effect)])

    def is_smooth(self, transition: int) -> bool:
        return not isinstance(self.baselines[transition], Piecewise)

    @cached_property
    def any_smooth(self) -> bool:
        return any(map(self.is_smooth, range(len(self.baselines))))

    @cached_property
    def families(self) -> list[tuple[Baseline, list[int], Ints]]:
        """Each distinct baseline, the transitions that have it, and their parameters' indices (transitions, size)."""
        families: list[tuple[Baseline, list[int]]] = []
        for k, baseline in enumerate(self.baselines):
            if not (same := [own for other, own in families if other == baseline]):
                families.append((baseline, [k]))
            else:
                same[0].append(k)
        return [(baseline, own, np.array([self.baseline_of(k) for k in own])) for baseline, own in families]

    @cached_property
    def breaks(self) -> Floats:
        """The times at which some baseline jumps or bends."""
        return np.unique(np.concatenate([baseline.breaks for baseline, _, _ in self.families]))

    def log_baselines(self, parameters: Floats, times: Floats) -> Floats:
        """(transitions, times), at the centre of the covariates."""
        logs = np.empty((len(self.baselines), len(times)))
        for baseline, own, indices in self.families:
            logs[own] = baseline.log_rate(times)(parameters[indices])[0]
        return logs

    def integrals(self, parameters: Floats, grid: Floats) -> Floats:
        """(transitions, cells): each baseline's integral over the cells of a grid that includes the breaks."""
        integrals = np.empty((len(self.baselines), len(grid) - 1))
        for baseline, own, indices in self.families:
            integrals[own] = baseline.integral(grid[:-1], grid[1:])(parameters[indices])[0]
        return integrals

    def roughness(self) -> Floats:
        """The matrix of the baselines' quadratic penalties."""
        matrix = np.zeros((self.size, self.size))
        for k, baseline in enumerate(self.baselines):
            matrix[np.ix_(self.baseline_of(k), self.baseline_of(k))] = baseline.roughness()
        return matrix

    def metric(self, moments: Floats, begin: float, end: float) -> Floats:
        """The mean squared change in log rates, summed over transitions, as a quadratic form in the parameters.

        `moments` holds the features' mean products. Parents' states, and the spans between breaks, count equally.
        """
        metric = np.zeros((self.size, self.size))
        for baseline, own, indices in self.families:
            slopes = np.eye(baseline.size) if isinstance(baseline, Piecewise) else _slopes(baseline, begin, end)
            for transition, clock in zip(own, indices, strict=True):
                effects = [effect for effect in self.effects[transition] if effect.weight is not None]
                metric[np.ix_(clock, clock)] = slopes @ slopes.T / slopes.shape[1]
                features = [effect.feature for effect in effects]
                weights = np.array([self.index_of(effect) for effect in effects], int)
                givens = list(dict.fromkeys([(), *(effect.given for effect in effects)]))
                chances = np.array([[self._chance(one + other) for other in givens] for one in givens])
                kinds = [givens.index(effect.given) for effect in effects]
                together = chances[np.ix_(kinds, kinds)] * moments[np.ix_(features, features)]
                np.add.at(metric, np.ix_(weights, weights), together)
                with_clock = np.outer(slopes.mean(axis=1), chances[0, kinds] * moments[0, features])
                np.add.at(metric, np.ix_(clock, weights), with_clock)
                np.add.at(metric, np.ix_(weights, clock), with_clock.T)
        nuisance = np.arange(self.first_emission, self.size)
        metric[nuisance, nuisance] = 1.0
        return metric

    def _chance(self, given: Given) -> float:
        states = dict(given)
        if len(states) < len(set(given)):
            return 0.0
        return 1 / prod(len(self.graph.nodes[node].live) for node in states)


def _slopes(baseline: Baseline, begin: float, end: float) -> Floats:
    """The log rate's derivatives at times spread evenly within each span."""
    edges = np.unique([begin, *baseline.breaks, end])
    times = (edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0.05, 0.95, 10)).ravel()
    slopes: Floats = baseline.log_rate(times)(baseline.constant(-np.log(end - begin))[None])[1][0]
    return slopes
