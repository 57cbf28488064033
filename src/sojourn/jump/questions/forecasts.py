"""What will happen to each subject, given their history so far and a path of covariates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.errors import ModelError, listed
from sojourn.jump.component import State
from sojourn.jump.questions.answering import Answerer
from sojourn.jump.questions.outcomes import Outcomes, as_labels
from sojourn.jump.questions.subjects import Subjects
from sojourn.jump.questions.timeline import Expected, Query
from sojourn.records.cells import spelled

_NEGLIGIBLE_TAIL = 1e-7
_MOST_EXTENSIONS = 14


def state_probabilities(subjects: Subjects, times: Floats, outcomes: Outcomes, level: float | None) -> dict[str, Any]:
    found = subjects.answerer.ask(subjects.future(times, False), outcomes, lambda each: each.states[:, 1:], level, True)
    return subjects.table(times, outcomes.labels(), {"probability": found})


def survival(subjects: Subjects, times: Floats, level: float | None) -> Floats:
    query, outcomes = subjects.future(times, False), _alive_or_dead(subjects)
    return subjects.answerer.ask(query, outcomes, lambda each: each.states[:, 1:, :1], level, True)


def time_in_states(subjects: Subjects, times: Floats | None, outcomes: Outcomes, level: float | None) -> dict[str, Any]:
    is_live = np.ones(len(outcomes), bool)
    is_live[outcomes.of(_dead_states(outcomes))] = False
    labels = {name: each._replace(codes=each.codes[is_live]) for name, each in outcomes.labels().items()}
    stays = _wait(subjects, times, outcomes, np.eye(len(outcomes))[:, is_live]).stays(level)
    return subjects.table(times, labels, {"expected_time": stays})


def life_expectancy(subjects: Subjects, times: Floats | None, level: float | None) -> dict[str, Any]:
    outcomes = _alive_or_dead(subjects)
    stays = _wait(subjects, times, outcomes, np.eye(len(outcomes), 1)).stays(level)
    return subjects.table(times, {}, {"expected_time": stays})


def first_passage(
    subjects: Subjects, times: Floats | None, component: str, states: Sequence[State], level: float | None
) -> dict[str, Any]:
    graph = subjects.state.rates.graph
    node = graph.nodes[index := graph.index(component)]
    if not states or set(map(spelled, states)) - set(node.states):
        raise ModelError(f'Give some of the states of "{component}", which are {listed(node.states)}.')
    is_goal = np.isin(node.states, list(map(spelled, states)))
    outcomes, waiting, closed = _passage(subjects, index, is_goal)
    arrivals = [k for k in graph.of_node(index) if is_goal[graph.transitions[k].target] and k not in closed]
    there = outcomes.of(_alone(outcomes, index, np.flatnonzero(is_goal)))[0]

    def arrived(expected: Expected) -> Floats:
        chance = expected.states[:, :1, there].sum(axis=-1) + expected.jumps[:, 1:, arrivals].sum(axis=-1)
        return np.minimum(chance, 1.0)[..., None]

    wait = _wait(subjects, times, outcomes, waiting, closed)
    chances = subjects.answerer.ask(wait.query, outcomes, arrived, level, True)
    waits = wait.stays(level)
    return subjects.table(times, {}, {"probability": chances, "expected_time": waits})


def mean_stay(subjects: Subjects, outcomes: Outcomes, level: float | None) -> dict[str, Any]:
    """A row for each state that the subject may be in at the end of their history."""
    graph, stays, names = outcomes.graph, [], []
    for index in (index for view in outcomes.views for index in view):
        node = graph.nodes[index]
        for state in node.live:
            own, waiting, closed = _passage(subjects, index, np.arange(len(node.states)) != state)
            stays.append(_wait(subjects, None, own, waiting, closed).stays(level, per_start=True))
            names.append((node.name, node.states[state]))
    found = np.concatenate(stays, axis=-1)
    labels = {"component": as_labels([name for name, _ in names]), "state": as_labels([state for _, state in names])}
    return subjects.table(None, labels, {"expected_time": found}, keep=found[0] != 0)


class _Wait(NamedTuple):
    """The time spent in sums of outcomes, up to the query's marks."""

    answerer: Answerer
    query: Query
    outcomes: Outcomes
    summing: Floats
    endless: Bools | bool  # which of the stays would go on for ever

    def stays(self, level: float | None, per_start: bool = False) -> Floats:
        """If `per_start`, given that the subject starts there."""

        def measure(expected: Expected) -> Floats:
            starting = np.maximum(expected.states[:, :1] @ self.summing, 1e-200) if per_start else 1.0
            return expected.stays[:, 1:] @ self.summing / starting

        return np.where(self.endless, np.inf, self.answerer.ask(self.query, self.outcomes, measure, level))


def _wait(
    subjects: Subjects, times: Floats | None, outcomes: Outcomes, summing: Floats, closed: tuple[int, ...] = ()
) -> _Wait:
    """Up to `times`, or else for ever."""
    horizon, endless = _horizon(subjects, outcomes, summing, closed) if times is None else (times, False)
    return _Wait(subjects.answerer, subjects.future(horizon, True, closed), outcomes, summing, endless)


def _horizon(subjects: Subjects, outcomes: Outcomes, summing: Floats, closed: tuple[int, ...]) -> tuple[Floats, Bools]:
    """A time by which the stays have ended, and which of them never do."""
    state = subjects.state
    # Begin with the time in which the baselines add up to a few jumps.
    lengths = np.append(0, np.geomspace(1e-12, 1e15, 100))
    jumps = np.median(np.cumsum(state.rates.integrals(state.vector, subjects.ends.max() + lengths), axis=1), axis=0)
    length = float(lengths[1:][np.count_nonzero(jumps[:-1] < 5)])
    for _ in range(_MOST_EXTENSIONS):

        def remaining(expected: Expected, length: float = length) -> Floats:
            return expected.states[:, 1:] @ summing * length / np.maximum(expected.stays[:, 1:] @ summing, 1e-200)

        horizon = subjects.ends[:, None] + length
        endless = (
            subjects.answerer._replace(state=state.certain).ask(
                subjects.future(horizon, True, closed), outcomes, remaining
            )[0]
            > _NEGLIGIBLE_TAIL
        )
        if not endless.any():
            break
        length *= 3
    return horizon, endless


def _passage(subjects: Subjects, index: int, is_goal: Bools) -> tuple[Outcomes, Floats, tuple[int, ...]]:
    """One component's outcomes, the sum of those in which it waits, and the transitions that would leave the goal."""
    graph = subjects.state.rates.graph
    outcomes, waiting = Outcomes(graph, [[index]]), np.flatnonzero(~is_goal & ~graph.nodes[index].terminal)
    summing = np.zeros((len(outcomes), 1))
    summing[outcomes.of(_alone(outcomes, index, waiting))[0]] = 1.0
    return outcomes, summing, tuple(k for k in graph.of_node(index) if is_goal[graph.transitions[k].source])


def _alone(outcomes: Outcomes, index: int, states: np.ndarray) -> np.ndarray:
    """Joint states that say only that one component is in each of these."""
    joint = np.full((len(states), len(outcomes.graph.nodes)), -1)
    joint[:, index] = states
    return joint


def _dead_states(outcomes: Outcomes) -> np.ndarray:
    nobody = _alone(outcomes, 0, np.empty(0, int))
    return np.vstack([nobody, *(_alone(outcomes, index, np.array([state])) for index, state in outcomes.deaths)])


def _alive_or_dead(subjects: Subjects) -> Outcomes:
    outcomes = Outcomes(subjects.state.rates.graph, [[]])
    if not outcomes.deaths:
        raise ModelError("The model has no terminal state, so nobody dies. Use `first_passage` for another state.")
    return outcomes
