"""Putting a query to exact inference where the joint states allow it, and else to sampling."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.progress import report
from sojourn.engine.threads import each
from sojourn.jump.description import Description
from sojourn.jump.exact.blocks import joint_states
from sojourn.jump.questions.exact import ExactAnswers
from sojourn.jump.questions.intervals import estimate
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.sampled import SampledAnswers
from sojourn.jump.questions.timeline import Measure, Query
from sojourn.jump.state import JumpState

_MOST_EXACT_STATES = 8_192  # beyond which drawing paths is quicker


class Answerer(NamedTuple):
    state: JumpState
    inference: str
    random_state: int

    @classmethod
    def of(cls, model: Description, state: JumpState) -> "Answerer":
        return cls(state, model.inference, model.random_state)

    def ask(
        self, query: Query, outcomes: Outcomes, measure: Measure, level: float | None = None, is_share: bool = False
    ) -> Floats:
        """(1 or 3, subjects, marks, values): a measure of what is expected, with its bounds if there is a `level`."""
        state, graph = self.state, self.state.rates.graph
        is_large = joint_states(graph, range(len(graph.nodes))) > _MOST_EXACT_STATES
        if self.inference == "sampled" or (self.inference == "auto" and is_large):
            sampled = SampledAnswers(state, query, outcomes, self.random_state)
            return _gathered(lambda one: sampled.estimate(one, measure, level, is_share), range(len(query.ends)))
        exact = ExactAnswers(state.rates, state.vector, query, outcomes)

        def of_run(subjects: slice) -> Floats:
            expect = exact.of_run(subjects)
            return estimate(lambda parameters: measure(expect(parameters)), state, level, is_share)

        return _gathered(of_run, exact.runs())


def _gathered(answer: Callable[[Any], Floats], runs: Sequence[Any]) -> Floats:
    parts = []
    for part in each(answer, runs):
        parts.append(part)
        report("Predicting", len(parts) / len(runs))
    return np.concatenate(parts, axis=1)
