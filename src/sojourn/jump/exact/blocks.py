"""Splitting a model into blocks that are independent given the components whose paths are known."""

from collections.abc import Collection, Sequence
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.baselines.base import Baseline
from sojourn.errors import ModelError, listed
from sojourn.jump.blueprint import Given
from sojourn.jump.exact.layout import Chain, Terms
from sojourn.jump.graph import Graph
from sojourn.jump.rates import Rates

MAX_JOINT_STATES = 65_536
MAX_EDGES = 1 << 22


class Members(NamedTuple):
    hidden: list[int]  # components in the joint space
    known: list[int]  # components whose rates belong to the block, though their paths are known


def split(graph: Graph, known: Collection[int], independent: bool = False) -> list[Members]:
    """Group the components. A death that no row times ties all of them together, since it stops them unseen."""
    everyone = range(len(graph.nodes))
    groups = [{i} | (set(graph.nodes[i].parents) - set(known)) for i in everyone]
    if any(node.dies_unseen for node in graph.nodes) and not independent:
        groups = [set(everyone)]
    merged: list[set[int]] = []
    for group in groups:
        joined = group.union(*(other for other in merged if other & group))
        merged = [other for other in merged if not other & group] + [joined]
    return [Members(sorted(group - set(known)), sorted(group & set(known))) for group in sorted(merged, key=min)]


def joint_states(graph: Graph, hidden: Sequence[int]) -> int:
    return prod(len(graph.nodes[i].live) for i in hidden)


def joint_edges(graph: Graph, hidden: Sequence[int]) -> int:
    size = joint_states(graph, hidden)
    return sum(size // len(graph.nodes[i].live) * len(graph.nodes[i].transitions) for i in hidden)


def refuse_large(graph: Graph, hidden: Sequence[int]) -> None:
    size, edges = joint_states(graph, hidden), joint_edges(graph, hidden)
    if size > MAX_JOINT_STATES or edges > MAX_EDGES:
        raise ModelError(
            f"The {len(hidden)} linked components {listed(graph.nodes[i].name for i in hidden)} have {size:,} joint "
            f"states and {edges:,} jumps between them; exact inference holds {MAX_JOINT_STATES:,} and {MAX_EDGES:,}. "
            'Use inference = "sampled", or remove components, states or arcs.'
        )


class Block:
    """One block's chain, and the terms that make its rates from its share of the parameters.

    With `unwatched`, timed jumps can also happen unseen, as they do past the end of a record. The `closed`
    transitions stop there: they are gated by a last feature, which the cohort must have.
    """

    def __init__(self, rates: Rates, members: Members, unwatched: bool = False, closed: Collection[int] = ()) -> None:
        graph = rates.graph
        refuse_large(graph, members.hidden)
        self.rates = rates
        self.hidden, self.known = members
        self.transitions = [
            k for k, each in enumerate(graph.transitions) if each.node in members.hidden + members.known
        ]
        self.row_features: dict[tuple[int, Given], int] = {(0, ()): 0}  # by (feature, states of known components)
        self.states = self._states(unwatched)
        self.channels: list[tuple[int, dict[int, int]]] = []  # (transition, states of its hidden parents)
        self.chain = self._chain(unwatched, closed)
        self.smooth: list[tuple[Baseline, Ints]] = []  # with their parameters' indices (transitions, size)
        self._pieces: dict[tuple[float, float], int] = {}
        self._lay_terms()

    def weights(self, parameters: Floats) -> Floats:
        return np.append(parameters, 0.0)[self._weighers] + self._constants

    def cuts(self, breaks: Floats) -> Floats:
        """Where to cut time: at the model's `breaks` under smooth baselines, and else only between its own pieces."""
        return breaks if self.smooth else np.unique([end for _, end in self._pieces if end < np.inf])

    def dummies(self, times: Floats) -> Floats:
        """(pieces, times)."""
        return np.array([(start < times) & (times <= end) for start, end in self._pieces], float).reshape(
            len(self._pieces), len(times)
        )

    def _states(self, unwatched: bool) -> Ints:
        """(states, hidden): all live combinations, then each terminal state, in which the others are "stopped"."""
        nodes = [self.rates.graph.nodes[i] for i in self.hidden]
        live = np.array(list(product(*(node.live for node in nodes))), int)
        stopped = [len(node.states) for node in nodes]
        terminal = [
            [*stopped[:position], state, *stopped[position + 1 :]]
            for position, node in enumerate(nodes)
            for state in np.flatnonzero(node.terminal & (node.unseen_entry | unwatched))
        ]
        return np.vstack([live, *map(np.array, terminal)])

    def _chain(self, unwatched: bool, closed: Collection[int]) -> Chain:
        graph, states = self.rates.graph, self.states
        n_live = joint_states(graph, self.hidden)
        column = {node: states[:n_live, position] for position, node in enumerate(self.hidden)}
        edges = [np.zeros((4, 0), int)]
        channels: list[tuple[object, ...]] = []  # (event, gate, watched)
        for k in self.transitions:
            index, source, target = graph.transitions[k]
            node = graph.nodes[index]
            sources = np.flatnonzero(column[index] == source) if index in column else np.arange(n_live)
            flows = index in column and (node.unseen_entry[target] or unwatched)
            targets = self._targets(sources, index, source, target) if index in column else sources
            parents = sorted({parent for effect in self.rates.effects[k] for parent, _ in effect.given} & set(column))
            configuration = np.zeros(len(sources), int)
            for parent in parents:
                live = graph.nodes[parent].live
                configuration = configuration * len(live) + np.searchsorted(live, column[parent][sources])
            edges.append(np.stack([sources, targets, len(channels) + configuration, np.full(len(sources), flows)]))
            event = event_code(graph, index, 1 + target) if node.timed[target] else -1
            gate = 0 if index in column else self._row_feature(0, ((index, source),))
            gate = self._row_feature(-1, ()) if k in closed else gate
            for chosen in product(*(graph.nodes[parent].live for parent in parents)):
                self.channels.append((k, dict(zip(parents, chosen, strict=True))))
                channels.append((event, gate, flows and not node.unseen_entry[target]))

        every = np.hstack(edges)
        sources, targets, channel, flowing = every[:, np.lexsort((every[0], -every[3]))].astype(np.uint32, order="C")
        n_flows, bounds = int(flowing.sum()), np.arange(len(states) + 1)
        incoming = np.argsort(targets[:n_flows], kind="stable")
        events, gates, watched = np.array(channels, np.int32).reshape(-1, 3).T.copy()
        slot_start = np.cumsum([0] + [len(graph.nodes[i].states) + 1 for i in self.hidden], dtype=np.uint32)
        return Chain(
            n_live=n_live,
            source=sources,
            target=targets,
            channel=channel,
            out_start=np.searchsorted(sources[:n_flows], bounds).astype(np.uint32),
            in_start=np.searchsorted(targets[incoming], bounds).astype(np.uint32),
            in_source=sources[incoming],
            in_channel=channel[incoming],
            event=events,
            gate=gates,
            watched=watched,
            slot_start=slot_start,
            slots=(states + slot_start[:-1]).astype(np.uint32),
        )

    def _targets(self, sources: Ints, index: int, source: int, target: int) -> Ints:
        graph, position = self.rates.graph, self.hidden.index(index)
        node = graph.nodes[index]
        if node.terminal[target]:
            held = np.flatnonzero(self.states[:, position] == target)
            return np.full(len(sources), held[0]) if len(held) else sources
        stride = joint_states(graph, self.hidden[position + 1 :])
        return sources + stride * (node.live.index(target) - node.live.index(source))

    def _row_feature(self, feature: int, given: Given) -> int:
        return self.row_features.setdefault((feature, given), len(self.row_features))

    def _lay_terms(self) -> None:
        """A term's weight is a parameter or a constant, and its score goes to a parameter or nowhere."""
        rates, nowhere = self.rates, self.rates.size
        terms: list[tuple[int, int, int, int, float]] = []  # (feature, channel, scored, weighed by, constant)
        for channel, (k, parents) in enumerate(self.channels):
            for effect in rates.effects[k]:
                if all(parents.get(parent, state) == state for parent, state in effect.given):
                    index = nowhere if effect.weight is None else rates.index_of(effect)
                    feature = self._row_feature(effect.feature, self._known_part(effect.given))
                    terms.append((feature, channel, index, index, effect.fixed))

        timing: dict[int, list[tuple[int, int, int, float]]] = {}
        for k in self.transitions:
            if not rates.is_smooth(k):
                pieces = list(pairwise([-np.inf, *rates.baselines[k].breaks, np.inf]))
                features = [
                    len(self.row_features) + self._pieces.setdefault(each, len(self._pieces))
                    for each in pieces
                    if len(pieces) > 1
                ]
                timing[k] = [
                    (feature, i, i, 0.0) for feature, i in zip(features or [0], rates.baseline_of(k), strict=True)
                ]
        n_features = len(self.row_features) + len(self._pieces)
        for baseline, family, _ in rates.families:
            if own := [k for k in family if k in self.transitions and rates.is_smooth(k)]:
                self.smooth.append((baseline, np.array([rates.baseline_of(k) for k in own])))
            for k in own:
                slopes = [(n_features + 1 + place, i, nowhere, 0.0) for place, i in enumerate(rates.baseline_of(k))]
                timing[k] = [(n_features, nowhere, nowhere, 1.0), *slopes]
                n_features += len(timing[k])
        for channel, (k, _) in enumerate(self.channels):
            terms += [(feature, channel, scored, weigher, constant) for feature, scored, weigher, constant in timing[k]]

        table = np.array(sorted(terms)).reshape(-1, 5).T
        features_of, channels, scored, self._weighers = table[:4].astype(int)
        self._constants = table[4]
        self.parameters = np.union1d(scored[scored < nowhere], np.arange(rates.first_emission, rates.size))
        start, score = np.searchsorted(features_of, np.arange(n_features + 1)), np.searchsorted(self.parameters, scored)
        self.terms = Terms(
            start.astype(np.uint32), channels.astype(np.uint32), np.array(score, np.uint32), len(self.parameters)
        )

    def _known_part(self, given: Given) -> Given:
        return tuple(condition for condition in given if condition[0] not in self.hidden)


def event_code(graph: Graph, index: int, code: int | Ints) -> int | Ints:
    """A number for "this component entered the state with this code"."""
    return code * len(graph.nodes) + index
