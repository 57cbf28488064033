"""The model with each parent frozen, over each interval, at the mean of its states at the two ends.

Its components are independent, so its likelihood is exact and cheap. It shares the model's parameters, and serves as
the start of a sampled fit and as the known end of the path along which the likelihood is integrated.

A death between rows would still tie the components together, by stopping them. So here they stop at the last row that
shows the subject alive, all but the one that the later rows speak of.
"""

from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Bools, Floats, Ints
from sojourn.jump.blueprint import Effect, Given
from sojourn.jump.cohort import Cohort
from sojourn.jump.graph import BLANK, Graph, Node
from sojourn.jump.population import Population
from sojourn.jump.rates import Rates

_STOPPED = -80.0  # added to a log rate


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


def frozen_rows(graph: Graph, cohort: Cohort) -> Bools:
    """(rows, components): whether the component is stopped from the row on."""
    if not any(node.dies_unseen for node in graph.nodes):
        return np.zeros(cohort.codes.T.shape, bool)
    last_alive, speaker = _last_alive(graph, cohort)
    lengths = np.diff(cohort.starts)
    is_late = np.arange(len(cohort.time)) >= np.repeat(last_alive, lengths)
    return is_late[:, None] & (np.repeat(speaker, lengths)[:, None] != np.arange(len(graph.nodes)))


def _last_alive(graph: Graph, cohort: Cohort) -> tuple[Ints, Ints]:
    """Each subject's last row that no death can have come before, and the component that speaks last.

    A cell speaks if it shows that no other component has stopped the process.
    """
    rows, firsts = np.arange(len(cohort.time)), cohort.starts[:-1]
    speaks = cohort.entered | ((cohort.codes != BLANK) & np.array([[not node.fully_timed] for node in graph.nodes]))
    may_be_dead = np.array(
        [
            np.any(node.members & node.terminal & node.unseen_entry, axis=1)[cells]
            for node, cells in zip(graph.nodes, cohort.codes, strict=True)
        ]
    )
    latest, latest_alive = (
        np.maximum.reduceat(rows * each, firsts, axis=1) for each in (speaks, speaks & (~may_be_dead | cohort.entered))
    )
    speaker = latest.argmax(axis=0)
    is_speaker = speaker == np.arange(len(graph.nodes))[:, None]
    return np.maximum(np.where(is_speaker, latest_alive, latest).max(axis=0), firsts), speaker


def midpoint_model(rates: Rates, population: Population) -> tuple[Rates, Population]:
    blueprint, graph, columns = rates.blueprint, rates.graph, _columns(rates)
    components = [
        replace(component, parents=(), censored=(component.censored or {}) | _twins(node) or None)
        for component, node in zip(blueprint.components, graph.nodes, strict=True)
    ]
    effects = [replace(each, feature=columns[each.feature, each.given], given=()) for each in blueprint.effects]
    if any(node.dies_unseen for node in graph.nodes):
        effects += [
            Effect(k, "", len(columns) + each.node, (), None, _STOPPED) for k, each in enumerate(graph.transitions)
        ]
    separate = Rates(replace(blueprint, components=components, effects=effects), independent=True)
    return separate, population.changed("at midpoints", partial(_at_midpoints, rates))


def _at_midpoints(rates: Rates, cohort: Cohort) -> Cohort:
    graph, columns, frozen = rates.graph, _columns(rates), midpoints(rates, cohort)
    places = {given: column for column, given in enumerate(conditions(rates))}
    stoppers = [i for i, node in enumerate(graph.nodes) if node.dies_unseen]
    features = np.ones((len(cohort.time), len(columns) + len(graph.nodes) * bool(stoppers)), order="F")
    for (feature, given), column in columns.items():
        features[:, column] = cohort.features[:, feature] * (frozen[:, places[given]] if given else 1.0)
    codes = cohort.codes.copy()
    if stoppers:
        features[:, len(columns) :] = frozen_rows(graph, cohort)
        rows = np.setdiff1d(_last_alive(graph, cohort)[0], cohort.starts)
        for index in stoppers:
            node, alive = graph.nodes[index], rows[~cohort.entered[index, rows]]
            twin_of, open_codes = np.arange(node.n_codes), _open_codes(node)
            twin_of[open_codes] = node.n_codes + np.arange(len(open_codes))
            codes[index, alive] = twin_of[codes[index, alive]]
    return cohort._replace(codes=codes, features=features)


def _columns(rates: Rates) -> dict[tuple[int, Given], int]:
    keys = dict.fromkeys([(0, ()), *((each.feature, each.given) for each in rates.blueprint.effects)])
    return {key: column for column, key in enumerate(keys)}


def _open_codes(node: Node) -> Ints:
    """Those that leave an unseen death open."""
    may_be_dead, may_live = ((node.members & states).any(axis=1) for states in (node.terminal, ~node.terminal))
    return np.flatnonzero(may_be_dead & may_live & node.dies_unseen)


def _twins(node: Node) -> dict[str, list[Any]]:
    """Each code that leaves death open gets a twin that does not."""
    return {
        f"\0{code}": np.compress(node.members[code] & ~node.terminal, node.states).tolist()
        for code in _open_codes(node)
    }
