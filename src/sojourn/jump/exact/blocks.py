"""Splitting a model into blocks that are independent given the components whose paths are known."""

from collections.abc import Collection, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.errors import ModelError, listed
from sojourn.jump.exact.layout import Chain, Terms, Values
from sojourn.jump.graph import Graph
from sojourn.jump.rates import Rates

MAX_JOINT_STATES = 65_536
MAX_EDGES = 1 << 22

Given = tuple[tuple[int, int], ...]


class Members(NamedTuple):
    hidden: list[int]  # components in the joint space
    known: list[int]  # components whose rates belong to the block, though their paths are known


def split(graph: Graph, known: Collection[int]) -> list[Members]:
    """Group the components. A death that no row times ties all of them together, since it stops them unseen."""
    everyone = range(len(graph.nodes))
    groups = [{i} | (set(graph.nodes[i].parents) - set(known)) for i in everyone]
    if any((node.terminal & node.unseen_entry).any() for node in graph.nodes):
        groups = [set(everyone)]
    merged: list[set[int]] = []
    for group in groups:
        joined = group.union(*(other for other in merged if other & group))
        merged = [other for other in merged if not other & group] + [joined]
    return [Members(sorted(group - set(known)), sorted(group & set(known))) for group in sorted(merged, key=min)]


def joint_states(graph: Graph, hidden: Sequence[int]) -> int:
    return prod(len(graph.nodes[i].live) for i in hidden)


def refuse_large(graph: Graph, hidden: Sequence[int]) -> None:
    size = joint_states(graph, hidden)
    edges = sum(size // len(graph.nodes[i].live) * len(graph.nodes[i].transitions) for i in hidden)
    if size > MAX_JOINT_STATES or edges > MAX_EDGES:
        raise ModelError(
            f"The {len(hidden)} linked components {listed(graph.nodes[i].name for i in hidden)} have {size:,} joint "
            f"states and {edges:,} jumps between them; exact inference holds {MAX_JOINT_STATES:,} and {MAX_EDGES:,}. "
            "Remove components, states or arcs."
        )


class Block:
    """One block's chain, and the terms that make its rates from its share of the parameters.

    With `unwatched`, timed jumps can also happen unseen, as they do past the end of a record.
    """

    def __init__(self, rates: Rates, members: Members, unwatched: bool = False) -> None:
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
        self.chain = self._chain(unwatched)
        self._lay_terms()

    def values(self, parameters: Floats, emissions: tuple[Floats, Floats]) -> Values:
        return Values(parameters[self._term_parameter], self._clock, *emissions, self.rates.blueprint.log_ceiling)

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

    def _chain(self, unwatched: bool) -> Chain:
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
        rates = self.rates
        terms = [  # (feature, channel, parameter)
            (self._row_feature(effect.feature, self._known_part(effect.given)), channel, rates.index_of(effect))
            for channel, (k, parents) in enumerate(self.channels)
            for effect in rates.effects[k]
            if all(parents.get(parent, state) == state for parent, state in effect.given)
        ]
        dummies: dict[tuple[bool, ...], int] = {}  # each piece's cells
        pieces = {}
        for k in self.transitions:
            cells = [tuple(rates.pieces_of(k) == piece) for piece in range(len(rates.baseline_of(k)))]
            first = len(self.row_features)
            pieces[k] = [0 if all(each) else first + dummies.setdefault(each, len(dummies)) for each in cells]
        for channel, (k, _) in enumerate(self.channels):
            terms += [(feature, channel, index) for feature, index in zip(pieces[k], rates.baseline_of(k), strict=True)]
        self._clock = np.array(list(dummies), float).reshape(-1, len(rates.breaks) + 1).T.copy()

        feature, channel, self._term_parameter = np.array(sorted(terms), int).reshape(-1, 3).T
        own, score = np.unique(self._term_parameter, return_inverse=True)
        self.parameters = np.concatenate([own, np.arange(rates.first_emission, rates.size)])  # one for each score
        start = np.searchsorted(feature, np.arange(len(self.row_features) + len(dummies) + 1))
        self.terms = Terms(
            start.astype(np.uint32), channel.astype(np.uint32), score.astype(np.uint32), len(self.parameters)
        )

    def _known_part(self, given: Given) -> Given:
        return tuple(condition for condition in given if condition[0] not in self.hidden)


def event_code(graph: Graph, index: int, code: int | Ints) -> int | Ints:
    """A number for "this component entered the state with this code"."""
    return code * len(graph.nodes) + index
