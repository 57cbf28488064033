"""Where a fit starts, and the scales on which it moves."""

from collections.abc import Sequence

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.threads import slices, total
from sojourn.jump.cohort import Cohort
from sojourn.jump.graph import Node
from sojourn.jump.population import Population
from sojourn.jump.possible import Pairs, adjacency
from sojourn.jump.rates import Rates
from sojourn.records.scales import tamed


def crude_start(rates: Rates, population: Population, pairs: Sequence[Pairs]) -> Floats:
    """Constant rates from the observed pairs, and no effects."""
    span = float(np.ptp(population.span))
    crude = [_crude_rates(node, each, span) for node, each in zip(rates.graph.nodes, pairs, strict=True)]
    start = np.zeros(rates.size)
    for k, (node, source, target) in enumerate(rates.graph.transitions):
        start[rates.baseline_of(k)] = rates.baselines[k].constant(np.log(crude[node][source, target]))
    start[rates.first_emission :] = rates.emissions.start
    return start


def feature_moments(population: Population) -> Floats:
    """The mean products of the features, over the rows whose covariates hold for some time."""
    (products,) = population.total("products", _feature_products)
    return products / products[0, 0]


def _feature_products(cohort: Cohort) -> tuple[Floats]:
    at_risk = np.ones(len(cohort.time), bool)
    at_risk[cohort.starts[1:] - 1] = False

    def products(rows: slice) -> Floats:
        features = tamed(cohort.features[rows]) * at_risk[rows, None]
        return features.T @ features

    return (total(products, slices(len(at_risk), 1 << 16)),)


def _crude_rates(node: Node, pairs: Pairs, span: float) -> Floats:
    """Take each observed pair to have gone by a shortest route, with equal time in each state on the way."""
    direct = adjacency(node)
    jumps, stays = np.zeros(direct.shape), np.zeros(len(direct))
    for source in np.flatnonzero(pairs.counts.any(axis=1)):
        routes = {source: [source]}
        for state in (queue := [source]):
            for following in np.flatnonzero(direct[state]):
                if following not in routes:
                    routes[following] = [*routes[state], following]
                    queue.append(following)
        for target, route in routes.items():
            jumps[route[:-1], route[1:]] += pairs.counts[source, target]
            dwelt = route[:-1] if node.timed[target] and target != source else route
            stays[dwelt] += pairs.times[source, target] / len(dwelt)
    # Where a state is never seen, half a jump in the mean time between rows is as good a guess as any.
    gap = pairs.times.sum() / max(pairs.counts.sum(), 1) or span
    return (jumps + 0.5) / np.where(stays > 0, stays, gap)[:, None]
