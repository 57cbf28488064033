"""Answering a query by sweeps over the joint states."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from sojourn.arrays import Floats
from sojourn.engine.lanes import WIDTH
from sojourn.errors import ModelError
from sojourn.jump.exact.blocks import Block, Members
from sojourn.jump.exact.partition import Marks, Partition
from sojourn.jump.exact.shard import runs_for
from sojourn.jump.grid import FINE, time_grid
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.timeline import Expected, Query, Timeline
from sojourn.jump.rates import Rates


class ExactAnswers:
    def __init__(self, rates: Rates, parameters: Floats, query: Query, outcomes: Outcomes) -> None:
        self._rates, self._query, self._outcomes = rates, query, outcomes
        self._block = block = whole_block(rates, query.closed)
        begin, end = query.cohort.span
        self._breaks = time_grid(rates, parameters, begin, max(end, query.marks.max()), FINE)
        self._to_outcomes = _summing(outcomes.of(block.states), len(outcomes))
        self._to_transitions = _summing(np.array([[k for k, _ in block.channels]]), len(rates.graph.transitions))

    def runs(self) -> list[slice]:
        cohort = self._query.cohort
        return runs_for(self._block, cohort, self._breaks, added_rows=self._query.marks.shape[1])

    def of_run(self, subjects: slice) -> Callable[[Floats], Expected]:
        """What is expected of these subjects, as a function of the parameters."""
        rates, looks_back = self._rates, self._query.looks_back
        timeline = Timeline.of(self._query.run(subjects), rates.graph)
        is_mark = np.zeros(len(timeline.is_future), bool)
        is_mark[timeline.marks] = True
        partition = Partition(self._block, timeline.cohort, self._breaks, Marks(is_mark, timeline.is_future))
        place, lane = partition.by_step()
        seen = partition.steps.seen
        ends = np.flatnonzero((seen >= 0) & is_mark[seen])
        outcomes_of_dead = self._outcomes.of(timeline.last_states)

        def by_step(packed: Floats, summing: csr_array, steps: np.ndarray | slice) -> Floats:
            by_lane = packed.reshape(-1, summing.shape[1], WIDTH).transpose(1, 0, 2).reshape(summing.shape[1], -1)
            return np.ascontiguousarray((summing @ by_lane).T)[place[steps] * WIDTH + lane[steps]]

        def running(values: Floats) -> Floats:
            between = np.add.reduceat(np.pad(values, ((0, 1), (0, 0))), ends + 1).reshape(*timeline.marks.shape, -1)
            return np.cumsum(np.pad(between[:, :-1], ((0, 0), (1, 0), (0, 0))), axis=1)

        def expect(parameters: Floats) -> Expected:
            values = partition.values(parameters, rates.emissions.tables(parameters[rates.first_emission :]))
            out = partition.sweep(values, "states", *("gradient", "stays", "jumps", "potential") * looks_back)
            if out is None:
                raise ModelError(
                    "Some rate is too high for so long a time in so many states. Ask about an earlier time."
                )
            states = by_step(out.states, self._to_outcomes, ends).reshape(*timeline.marks.shape, -1)
            stays = jumps = np.empty(0)
            if looks_back:
                stays = running(by_step(out.stays, self._to_outcomes, slice(None)) * partition.steps.duration[:, None])
                jumps = running(by_step(out.jumps, self._to_transitions, slice(None)))
            loglik = np.bincount(partition.owner, out.loglik.ravel()[partition.lane]).astype(float)
            return timeline.with_deaths(Expected(states, stays, jumps, loglik), outcomes_of_dead)

        return expect


@lru_cache(maxsize=4)
def whole_block(rates: Rates, closed: tuple[int, ...] = ()) -> Block:
    """After the history no path is known, so every component is in the joint space."""
    return Block(rates, Members(list(range(len(rates.graph.nodes))), []), unwatched=True, closed=closed)


def _summing(targets: np.ndarray, size: int) -> csr_array:
    """The matrix that adds item i to targets[:, i]."""
    items = np.tile(np.arange(targets.shape[1]), len(targets))
    return csr_array((np.ones(targets.size), (targets.ravel(), items)), shape=(size, targets.shape[1]))
