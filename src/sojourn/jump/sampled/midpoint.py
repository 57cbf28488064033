"""The model with each parent frozen, over each interval, at the mean of its states at the two ends.

Its components are independent, so its likelihood is exact and cheap. It shares the model's parameters, and serves as
the start of a sampled fit and as the known end of the path along which the likelihood is integrated.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats
from sojourn.jump.blueprint import Given
from sojourn.jump.cohort import Cohort
from sojourn.jump.graph import BLANK
from sojourn.jump.rates import Rates


class Midpoint(NamedTuple):
    rates: Rates
    cohort: Cohort
    is_exact: bool  # false if a death between rows still ties the components together


def conditions(rates: Rates) -> list[Given]:
    return list(dict.fromkeys(effect.given for effect in rates.blueprint.effects))


def midpoints(rates: Rates, cohort: Cohort) -> Floats:
    """(rows, conditions): how far each condition on parents holds from each row to the next."""
    graph, rows = rates.graph, np.arange(len(cohort.time))
    is_first = np.isin(rows, cohort.starts)
    shares: dict[int, Floats] = {}
    for index in {node for given in conditions(rates) for node, _ in given}:
        node, cells = graph.nodes[index], cohort.codes[index]
        members = node.members * np.array(rates.blueprint.initial[index])
        is_seen = (cells != BLANK) & members.any(axis=1)[cells]
        latest = cells[np.maximum.accumulate(np.where(is_seen | is_first, rows, 0))]
        here = (members / np.maximum(members.sum(axis=1, keepdims=True), 1e-300))[latest]
        shares[index] = here if node.fully_timed else (here + np.roll(here, -1, axis=0)) / 2
    found = np.ones((len(rows), len(conditions(rates))))
    for column, given in enumerate(conditions(rates)):
        for index, state in given:
            found[:, column] *= shares[index][:, state]
    return found


def midpoint_model(rates: Rates, cohort: Cohort) -> Midpoint:
    blueprint, nodes, frozen = rates.blueprint, rates.graph.nodes, midpoints(rates, cohort)
    places = {given: column for column, given in enumerate(conditions(rates))}
    columns = {
        key: i
        for i, key in enumerate(dict.fromkeys([(0, ()), *((each.feature, each.given) for each in blueprint.effects)]))
    }
    features = np.ones((len(cohort.time), len(columns)), order="F")
    for (feature, given), column in columns.items():
        features[:, column] = cohort.features[:, feature] * (frozen[:, places[given]] if given else 1.0)
    separate = replace(
        blueprint,
        components=[replace(component, parents=()) for component in blueprint.components],
        effects=[replace(each, feature=columns[each.feature, each.given], given=()) for each in blueprint.effects],
    )
    codes, is_exact = cohort.codes.copy(), True
    for index in (i for i, node in enumerate(nodes) if node.dies_unseen):
        # Others' unseen jumps add up to 1 whenever death comes, so all that they say of it is that it had not.
        others = [i for i in range(len(nodes)) if i != index]
        says_alive = (cohort.codes[others] != BLANK).any(axis=0) & (codes[index] == BLANK)
        is_exact &= not any(nodes[i].timed.any() or nodes[i].dies_unseen for i in others)
        is_exact &= len(nodes[index].live) == 1 or not says_alive.any()
        codes[index, says_alive & (len(nodes[index].live) == 1)] = 1 + nodes[index].live[0]
    return Midpoint(Rates(separate, independent=True), cohort._replace(codes=codes, features=features), is_exact)
