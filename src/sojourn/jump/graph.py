"""The components, checked against each other and with their states numbered."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Ints
from sojourn.errors import ModelError, listed, suggestion
from sojourn.jump.component import Component, Pairs, State
from sojourn.records.cells import spelled

MAX_STATES = 256
BLANK = 0  # a cell's code: then come the states, and then the censored codes


@dataclass(frozen=True)
class Node:
    """A component whose states and parents are indices."""

    name: str
    states: list[str]
    parents: list[int]
    transitions: list[tuple[int, int]]
    terminal: Bools
    timed: Bools  # every entry to the state has its own row
    continuous: bool
    censored: dict[str, list[int]]
    misclassified: list[tuple[int, int]]
    thresholds: list[float] | None

    @property
    def n_codes(self) -> int:
        return 1 + len(self.states) + len(self.censored)

    @cached_property
    def live(self) -> list[int]:
        return np.flatnonzero(~self.terminal).tolist()

    @cached_property
    def fully_timed(self) -> bool:
        """Whether its path is known once its first state is."""
        return all(self.timed[to] for _, to in self.transitions) and not (self.censored or self.misclassified)

    @cached_property
    def members(self) -> Bools:
        """(codes, states): the states that each code names."""
        members = np.zeros((self.n_codes, len(self.states)), bool)
        for code, states in enumerate([slice(None), *range(len(self.states)), *self.censored.values()]):
            members[code, states] = True
        return members

    @cached_property
    def allowed(self) -> Bools:
        """(codes, states): the true states in which each code can be recorded."""
        recordable = np.eye(len(self.states), dtype=bool)
        for true, recorded in self.misclassified:
            recordable[recorded, true] = True
        return self.members @ recordable

    @cached_property
    def unseen_entry(self) -> Bools:
        """The states that can be entered between rows. An exact death is among them if some code says "maybe dead"."""
        return ~self.timed | (self.terminal & self.members[1 + len(self.states) :].any(axis=0))

    @cached_property
    def dies_unseen(self) -> bool:
        return bool((self.terminal & self.unseen_entry).any())

    @cached_property
    def settled(self) -> Ints:
        """For each code, that of the one live state that it leaves possible in a record; BLANK if there is doubt."""
        possible = self.allowed & (self.unseen_entry | ~self.terminal)
        is_certain = (possible.sum(axis=1) == 1) & ~(possible & self.terminal).any(axis=1)
        return np.where(is_certain, 1 + possible.argmax(axis=1), BLANK)

    def flagged(self, states: Bools) -> Bools:
        """Spread a flag on the states over the codes."""
        return np.concatenate([[False], states, np.zeros(len(self.censored), bool)])


class Transition(NamedTuple):
    node: int
    source: int
    target: int


class Graph:
    def __init__(self, components: Sequence[Component]) -> None:
        """Every component must list its states."""
        names = check_names(components)
        self.nodes = [_node(component, names) for component in components]
        self.transitions = [Transition(i, *pair) for i, node in enumerate(self.nodes) for pair in node.transitions]
        if not self.transitions:
            raise ModelError("The model has no transitions. Give some component two or more states, and a jump.")

    def labels(self, transition: Transition) -> dict[str, str]:
        node = self.nodes[transition.node]
        return {"component": node.name, "from": node.states[transition.source], "to": node.states[transition.target]}

    @cached_property
    def titles(self) -> list[str]:
        """How users name the transitions, as the summary does."""
        return ["{component}: {from} -> {to}".format_map(self.labels(each)) for each in self.transitions]

    def named(self, title: str) -> list[int]:
        """The transition with this title, or all those of the component with this name."""
        found = [
            k
            for k, each in enumerate(self.transitions)
            if "".join(title.split()) == "".join(self.titles[k].split()) or title == self.nodes[each.node].name
        ]
        if not found:
            raise ModelError(f'There is no transition "{title}". {suggestion(title, self.titles, "transitions")}')
        return found

    def of_node(self, node: int) -> list[int]:
        return [k for k, transition in enumerate(self.transitions) if transition.node == node]

    def index(self, name: str) -> int:
        names = [node.name for node in self.nodes]
        if name not in names:
            raise ModelError(f'There is no component "{name}". {suggestion(name, names, "components")}')
        return names.index(name)


def check_names(components: Sequence[Component]) -> list[str]:
    names = [component.name for component in components]
    if not names:
        raise ModelError("The model has no components. Add one for each column of states.")
    _refuse_repeats(names, "The model lists the component")
    for component in components:
        if isinstance(component.parents, str):
            raise ModelError(f'Component "{component.name}" has parents = "auto", which needs a fit. List its parents.')
        for parent in component.parents:
            if parent == component.name:
                raise ModelError(f'Component "{parent}" is its own parent. Remove it from `parents`.')
            if parent not in names:
                raise ModelError(
                    f'Component "{component.name}" has the parent "{parent}", which is not a component. '
                    f"{suggestion(parent, names, 'components')} A column that is not modelled goes in `covariates`."
                )
    return names


def _node(component: Component, names: list[str]) -> Node:
    subject = f'Component "{component.name}"'
    states = [spelled(state) for state in component.states or ()]
    if not 1 <= len(states) <= MAX_STATES:
        raise ModelError(
            f"{subject} has {len(states):,} states, and may have from 1 to {MAX_STATES}. "
            "If its column holds measurements, give `thresholds`."
        )
    _refuse_repeats(states, f"{subject} lists the state")

    def indices(values: Iterable[State], setting: str) -> list[int]:
        for value in map(spelled, values):
            if value not in states:
                raise ModelError(
                    f'{subject} has "{value}" in `{setting}`, but its states are {listed(states)}. '
                    "Correct it, or add it to `states`."
                )
        return [states.index(spelled(value)) for value in values]

    def pairs(values: Pairs, setting: str) -> list[tuple[int, int]]:
        found = [(first, second) for first, second in (indices(pair, setting) for pair in values)]
        for first, second in found:
            if first == second:
                raise ModelError(f'{subject} pairs "{states[first]}" with itself in `{setting}`. Remove that pair.')
        return list(dict.fromkeys(found))

    terminal = np.isin(np.arange(len(states)), indices(component.terminal, "terminal"))
    every_pair = [pair for pair in permutations(range(len(states)), 2) if not terminal[pair[0]]]
    node = Node(
        name=component.name,
        states=states,
        parents=[names.index(parent) for parent in dict.fromkeys(component.parents)],
        transitions=every_pair if component.transitions is None else pairs(component.transitions, "transitions"),
        terminal=terminal,
        timed=np.isin(np.arange(len(states)), indices(component.exact or (), "exact")) | component.continuous,
        continuous=component.continuous,
        censored={code: indices(members, "censored") for code, members in (component.censored or {}).items()},
        misclassified=pairs(component.misclassified, "misclassified"),
        thresholds=None if component.thresholds is None else list(component.thresholds),
    )
    for fault in _faults(node, says_timing=component.exact is not None or component.continuous):
        raise ModelError(f"{subject} {fault}")
    return node


def _faults(node: Node, says_timing: bool) -> Iterable[str]:
    if node.terminal.all():
        yield "has only terminal states. List the others in `states`."
    if node.terminal.any() and not says_timing:
        yield (
            f"has terminal states, so it must say how they are timed. Set exact = "
            f"[{listed(np.compress(node.terminal, node.states))}] if their rows give the time of entry, "
            "exact = [] if they are found out only at visits, or continuous = true."
        )
    for source, _ in node.transitions:
        if node.terminal[source]:
            yield f'has a transition out of "{node.states[source]}", which is terminal. Remove one of the two.'
    if node.continuous and (node.censored or node.misclassified):
        yield "is continuous, so its state is always known. Remove `censored` and `misclassified`, or `continuous`."
    for state in (state for pair in node.misclassified for state in pair):
        if node.terminal[state] or node.timed[state]:
            yield f'has "{node.states[state]}" in `misclassified`, but terminal and exact states are taken as true.'
    for code, members in node.censored.items():
        if code in node.states or node.terminal[members].all():
            yield f'has the censored code "{code}", which must not be a state, and must stand for some live state.'
    if node.thresholds is not None:
        ranges = len(node.thresholds) + 1
        if not (np.isfinite(node.thresholds).all() and all(low < high for low, high in pairwise(node.thresholds))):
            yield f"has the thresholds {node.thresholds}. List numbers in increasing order, each once."
        if len(node.states) < ranges or not node.terminal[ranges:].all():
            yield f"has thresholds that make {ranges} states. List that many in `states`, and then any terminal ones."


def _refuse_repeats(names: list[str], opening: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ModelError(f'{opening} "{name}" {count} times. List it once.')
