"""The rates as flat arrays, for kernels that follow one path at a time: simulation and sampling."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.kernel import inner
from sojourn.jump.rates import Rates


class Network(NamedTuple):
    """Each `*_start` array cuts the ones that follow it into a run for each owner."""

    transition_start: Ints  # by component
    source: Ints
    target: Ints
    stops: Bools  # whether the transition ends the process
    child_start: Ints  # by component
    child: Ints
    effect_start: Ints  # by transition
    feature: Ints
    weight: Floats
    given_start: Ints  # by effect
    given_node: Ints
    given_state: Ints
    grid: Floats  # (points,) between which the baselines are constant
    cumulative: Floats  # (transitions, points)


def network(rates: Rates, parameters: Floats, grid: Floats, cumulative: Floats) -> Network:
    graph = rates.graph
    effects = [effect for group in rates.effects for effect in group]
    children = [
        [i for i, node in enumerate(graph.nodes) if parent in node.parents] for parent in range(len(graph.nodes))
    ]
    _, source, target = np.array(graph.transitions, np.uint32).T.copy()
    given_node, given_state = (
        np.array([pair for each in effects for pair in each.given], np.uint32).reshape(-1, 2).T.copy()
    )
    return Network(
        _starts([node.transitions for node in graph.nodes]),
        source,
        target,
        np.array([graph.nodes[each.node].terminal[each.target] for each in graph.transitions]),
        _starts(children),
        np.array([child for group in children for child in group], int),
        _starts(rates.effects),
        np.array([effect.feature for effect in effects], np.uint32),
        np.array([rates.weight_of(effect, parameters) for effect in effects], float),
        _starts([effect.given for effect in effects]),
        given_node,
        given_state,
        grid,
        cumulative,
    )


def _starts(groups: list) -> Ints:
    return np.cumsum([0, *map(len, groups)])


@inner
def log_multiplier(net: Network, transition: int, features: Floats, row: int, states: Ints) -> float:
    """The log of the factor on a transition's baseline, given a row's features and every component's state."""
    total = 0.0
    for effect in range(net.effect_start[transition], net.effect_start[transition + 1]):
        applies = True
        for given in range(net.given_start[effect], net.given_start[effect + 1]):
            applies &= states[net.given_node[given]] == net.given_state[given]
        total += applies * net.weight[effect] * features[row, net.feature[effect]]
    return total


@inner
def interpolate(points: Floats, values: Floats, point: float) -> float:
    """Join (points, values) by straight lines. Both increase, and past the last point is infinity."""
    low, high = 0, len(points) - 1
    if point > points[high]:
        return np.inf
    while high - low > 1:
        middle = (low + high) // 2
        if points[middle] < point:
            low = middle
        else:
            high = middle
    return values[low] + (values[high] - values[low]) * (point - points[low]) / max(points[high] - points[low], 1e-300)
