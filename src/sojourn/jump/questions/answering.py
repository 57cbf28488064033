"""Putting a query to exact inference where the joint states allow it, and else to sampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.progress import report
from sojourn.engine.threads import each
from sojourn.errors import ModelError
from sojourn.jump.exact.blocks import joint_states
from sojourn.jump.questions.exact import ExactAnswers
from sojourn.jump.questions.intervals import estimate
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.sampled import SampledAnswers
from sojourn.jump.questions.timeline import Expected, Query
from sojourn.jump.state import JumpState

Measure = Callable[[Expected], Floats]  # to (subjects, marks, values)

_MOST_EXACT_STATES = 8_192  # beyond which drawing paths is quicker


class Answerer(NamedTuple):
    state: JumpState
    inference: str
    random_state: int

    def ask(
        self, query: Query, outcomes: Outcomes, measure: Measure, level: float | None = None, is_share: bool = False
    ) -> Floats:
        """(1 or 3, subjects, marks, values): a measure of what is expected, with its bounds if there is a `level`."""
        state, graph = self.state, self.state.rates.graph
        is_large = joint_states(graph, range(len(graph.nodes))) > _MOST_EXACT_STATES
        answers: ExactAnswers | SampledAnswers
        if level is None and (self.inference == "sampled" or (self.inference == "auto" and is_large)):
            answers, state = (
                SampledAnswers(state.rates, state.vector, query, outcomes, self.random_state),
                state.certain,
            )
        elif is_large and self.inference != "exact":
            raise ModelError(
                f"Intervals need exact inference, on at most {_MOST_EXACT_STATES:,} joint states. Leave `level` out."
            )
        else:
            answers = ExactAnswers(state.rates, state.vector, query, outcomes)

        def of_run(subjects: slice) -> Floats:
            expect = answers.of_run(subjects)
            return estimate(lambda parameters: measure(expect(parameters)), state, level, is_share)

        runs, parts = answers.runs(), []
        for part in each(of_run, runs):
            parts.append(part)
            report("Predicting", len(parts) / len(runs))
        return np.concatenate(parts, axis=1)
