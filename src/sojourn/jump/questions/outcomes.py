"""The states that a question asks about."""

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from sojourn.arrays import Ints
from sojourn.errors import ModelError
from sojourn.jump.graph import Graph
from sojourn.records.column import Labels

MAX_OUTCOMES = 65_536


class Outcomes:
    """For each view, which is a list of components: every combination of their live states, then every death.

    A terminal state stops all the components, so it is an outcome of every view, and each view's chances add to 1.
    """

    def __init__(self, graph: Graph, views: list[list[int]]) -> None:
        self.graph, self.views = graph, views
        self.deaths = [(i, int(state)) for i, node in enumerate(graph.nodes) for state in np.flatnonzero(node.terminal)]
        if (size := sum(prod(len(graph.nodes[i].live) for i in view) for view in views)) > MAX_OUTCOMES:
            raise ModelError(
                f"That asks for {size:,} joint states, and the most is {MAX_OUTCOMES:,}. Name fewer components."
            )
        self.components: list[str] = []
        self.states: list[str] = []
        self._firsts = []
        for view in views:
            nodes = [graph.nodes[i] for i in view]
            telling = [node for node in nodes if len(node.live) > 1] or nodes
            names = ["/".join(each) for each in product(*([node.states[i] for i in node.live] for node in telling))]
            for index, state in self.deaths:
                node = graph.nodes[index]
                names.append(
                    node.states[state]
                    if index in view and node.states[state] not in names
                    else f"{node.name}[{node.states[state]}]"
                )
            self._firsts.append(len(self.states))
            self.components += ["/".join(node.name for node in nodes)] * len(names)
            self.states += names

    @classmethod
    def named(cls, graph: Graph, component: str | Sequence[str] | None) -> "Outcomes":
        """Each component by itself, or the one that is named, or those that are listed jointly."""
        if component is None:
            return cls(graph, [[i] for i in range(len(graph.nodes))])
        names = [component] if isinstance(component, str) else component
        return cls(graph, [[graph.index(name) for name in dict.fromkeys(names)]])

    def __len__(self) -> int:
        return len(self.states)

    def of(self, states: Ints) -> Ints:
        """(views, n): the outcomes of n joint states, given as (n, components). Stopped ones may hold anything."""
        death = np.full(len(states), -1)
        for place, (index, state) in enumerate(self.deaths):
            death[states[:, index] == state] = place
        found = np.zeros((len(self.views), len(states)), int)
        for outcome, view, first in zip(found, self.views, self._firsts, strict=True):
            for index in view:
                live = self.graph.nodes[index].live
                outcome[:] = outcome * len(live) + np.searchsorted(live, states[:, index])
            outcome[:] = first + np.where(death < 0, outcome, prod(len(self.graph.nodes[i].live) for i in view) + death)
        return found

    def labels(self) -> dict[str, Labels]:
        return {"component": as_labels(self.components), "state": as_labels(self.states)}


def as_labels(names: Sequence[str]) -> Labels:
    codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
    return Labels(np.array([codes[name] for name in names], np.int32), list(codes))


def transition_labels(graph: Graph) -> dict[str, Labels]:
    rows = [graph.labels(transition) for transition in graph.transitions]
    return {key: as_labels([row[key] for row in rows]) for key in rows[0]}
