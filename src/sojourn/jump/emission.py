"""The chance of each recorded code given the true state: misclassification, and states unseen at a first row."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.graph import BLANK, Graph, Node

_FIRST_GUESS = np.log(0.05)  # odds of a misreading


class Choice(NamedTuple):
    """A distribution over `outcomes`; the log odds of the others against the first are parameters from `first` on."""

    node: int
    true: int | None  # the state that is misread; None for the state at a first row
    outcomes: list[int]
    first: int

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + len(self.outcomes) - 1)

    def chances(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """The probabilities, and their derivatives by its own parameters."""
        logs = np.append(0.0, log_odds[self.span])
        chances = np.exp(np.maximum(logs - logs.max(), -300))
        chances /= chances.sum()
        return chances, (np.diag(chances) - np.outer(chances, chances))[:, 1:]


class Emissions:
    """Tables with a row for each component's codes at later rows, and then for its codes at a first row.

    A column is a true state. The one after a component's last state is for a process that another has stopped.
    """

    def __init__(self, graph: Graph, initial: list[list[float]], initial_estimated: list[bool]) -> None:
        self._nodes = graph.nodes
        self._initial = [np.array(shares) for shares in initial]
        self.offsets = np.cumsum([0] + [2 * node.n_codes for node in graph.nodes])
        self.choices: list[Choice] = []
        start: list[float] = []
        for index, node in enumerate(graph.nodes):
            for true in sorted({true for true, _ in node.misclassified}):
                outcomes = [recorded for state, recorded in node.misclassified if state == true]
                self.choices.append(Choice(index, true, [true, *outcomes], len(start)))
                start += [_FIRST_GUESS] * len(outcomes)
            if initial_estimated[index]:
                self.choices.append(Choice(index, None, node.live, len(start)))
                shares = self._initial[index][node.live]
                start += np.log(shares[1:] / shares[0]).tolist()
        self.start = np.array(start)
        self._fixed = np.zeros((self.offsets[-1], 1 + max(len(node.states) for node in graph.nodes)))
        for index, node in enumerate(graph.nodes):
            self._fill(index, self.start, self._fixed, np.zeros((*self._fixed.shape, len(start))))
            # To be seen at a visit is to be alive; but a state that only carries over from the last jump says nothing.
            codes = np.flatnonzero(~node.flagged(node.terminal)) if node.fully_timed else BLANK
            self._fixed[self.offsets[index] + codes, len(node.states)] = 1.0

    def tables(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """The probabilities (rows, states), and the derivatives of their logs (rows, states, parameters)."""
        table, slopes = self._fixed.copy(), np.zeros((*self._fixed.shape, len(log_odds)))
        for index in {choice.node for choice in self.choices}:
            self._fill(index, log_odds, table, slopes)
        return table, slopes

    def distributions(self, index: int, log_odds: Floats) -> tuple[Floats, Floats]:
        """One component's distributions: a row of readings for each true state, then the first row's state."""
        size = len(self._nodes[index].states)
        chances = np.vstack([np.eye(size), self._initial[index]])
        derivatives = np.zeros((size + 1, size, len(log_odds)))
        for choice in self.choices:
            if choice.node == index:
                row = size if choice.true is None else choice.true
                chances[row, choice.outcomes], derivatives[row, choice.outcomes, choice.span] = choice.chances(log_odds)
        return chances, derivatives

    def _fill(self, index: int, log_odds: Floats, table: Floats, slopes: Floats) -> None:
        node: Node = self._nodes[index]
        size, later = len(node.states), slice(self.offsets[index], self.offsets[index] + node.n_codes)
        opening = slice(later.stop, self.offsets[index + 1])
        chances, derivatives = self.distributions(index, log_odds)

        table[later, :size] = read = node.members @ chances[:size].T
        slopes[later, :size] = np.einsum("cr,trp->ctp", node.members, derivatives[:size]) / _nonzero(read)[..., None]

        totals = _nonzero(node.members @ chances[size])[:, None]
        table[opening, :size] = node.members * chances[size] / totals
        own = derivatives[size] / _nonzero(chances[size])[:, None]
        slopes[opening, :size] = own - (node.members @ derivatives[size] / totals)[:, None]


def _nonzero(values: Floats) -> Floats:
    return np.where(values > 0, values, 1.0)
