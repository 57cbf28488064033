"""The paper's multi-state rival: one chain whose states are the combinations of the components' states."""

from dataclasses import replace
from itertools import permutations, product
from math import prod

import numpy as np

from sojourn.arrays import Ints
from sojourn.errors import ModelError
from sojourn.jump.component import Component
from sojourn.jump.graph import BLANK, MAX_STATES, Graph
from sojourn.jump.visits import Visits

_MAX_CODES = 10_000


class Product:
    def __init__(self, parts: list[Component]) -> None:
        self.graph = Graph(parts)
        nodes = self.graph.nodes
        self._varying = [i for i, node in enumerate(nodes) if len(node.live) > 1]
        for node in nodes:
            if node.misclassified or ((node.timed & ~node.terminal).any() and len(node.live) > 1):
                raise ModelError(
                    f'A single chain cannot express the misclassified, continuous or exact states of "{node.name}". '
                    "Only terminal states can be timed."
                )
        if prod(len(node.live) for node in nodes) > MAX_STATES or prod(node.n_codes for node in nodes) > _MAX_CODES:
            raise ModelError(f"A single chain may have {MAX_STATES} states, and these components make more. Use fewer.")
        self._live = list(product(*(node.live for node in nodes)))
        self._terminal = [(i, int(state)) for i, node in enumerate(nodes) for state in np.flatnonzero(node.terminal)]
        self._names = ["/".join(nodes[i].states[states[i]] for i in self._varying) for states in self._live]
        self._names += [nodes[i].states[state] for i, state in self._terminal]
        self._sets: dict[tuple[int, ...], int] = {}
        self._codes = np.array(
            [self._code(cells) for cells in product(*(range(node.n_codes) for node in nodes))], np.int16
        )

    def component(self, simultaneous: bool) -> Component:
        nodes, names = self.graph.nodes, self._names
        transitions = []
        for (i, one), (j, other) in permutations(enumerate(self._live), 2):
            moves = [(a, b) in node.transitions for node, a, b in zip(nodes, one, other, strict=True) if a != b]
            if all(moves) and (simultaneous or len(moves) == 1):
                transitions.append((names[i], names[j]))
        exact = []
        for name, (index, state) in zip(names[len(self._live) :], self._terminal, strict=True):
            transitions += [
                (names[i], name) for i, one in enumerate(self._live) if (one[index], state) in nodes[index].transitions
            ]
            exact += [name] * bool(nodes[index].timed[state])
        return Component(
            "/".join(node.name for node in nodes),
            names,
            transitions=sorted(transitions, key=lambda pair: names.index(pair[0])),
            censored={
                f"one of {' or '.join(names[i] for i in members)}": [names[i] for i in members]
                for members in self._sets
            },
            terminal=names[len(self._live) :],
            exact=exact,
        )

    def combined(self, visits: Visits) -> Visits:
        places = np.ravel_multi_index(tuple(visits.codes), [node.n_codes for node in self.graph.nodes])
        return replace(visits, codes=self._codes[places][None])

    def separated(self, states: Ints) -> Ints:
        """(parts, n): each part's state, or -1, for the chain's states or -1."""
        table = np.full((len(self._names) + 1, len(self.graph.nodes)), -1)
        table[: len(self._live)] = self._live
        for row, (index, state) in enumerate(self._terminal, len(self._live)):
            table[row, index] = state
        return table[states].T

    def _code(self, cells: tuple[int, ...]) -> int:
        nodes, shown = self.graph.nodes, [i for i, cell in enumerate(cells) if cell != BLANK]
        for place, (index, state) in enumerate(self._terminal):
            if cells[index] == 1 + state:
                return 1 + len(self._live) + place
        if not shown:
            return BLANK
        members = [
            j for j, states in enumerate(self._live) if all(nodes[i].members[cells[i], states[i]] for i in shown)
        ]
        members += [
            j
            for j, (i, state) in enumerate(self._terminal, len(self._live))
            if shown == [i] and nodes[i].members[cells[i], state]
        ]
        if len(members) == 1:
            return 1 + members[0]
        return 1 + len(self._names) + self._sets.setdefault(tuple(members), len(self._sets))
