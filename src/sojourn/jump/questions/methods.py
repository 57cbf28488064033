"""The questions, as methods of a fitted `JumpProcess`. Each gives a long frame.

`data` is a table as for fitting, in which only the covariates are required. A subject's rows up to the last that
shows a state are their history, and later rows give a path of covariates. `times` are on the time column's scale,
while `ahead` counts from the end of each history. A `level`, such as 0.95, adds intervals.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from sojourn.errors import ModelError
from sojourn.estimator import Estimator
from sojourn.jump.component import State
from sojourn.jump.description import Description
from sojourn.jump.opening import needs_of
from sojourn.jump.questions import checks, forecasts, matrices, posteriors, viterbi
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.subjects import Subjects
from sojourn.jump.state import JumpState
from sojourn.records.frames import frame_of
from sojourn.records.large.partitioning import Needs

Components = str | Sequence[str] | None  # None: each by itself; a list: jointly
Level = float | None


class Questions(Description, Estimator[JumpState]):
    questions: ClassVar[dict[str, str]] = {
        "states": "predict",
        "survival": "predict_survival",
        "time-in-states": "time_in_states",
        "life-expectancy": "life_expectancy",
        "first-passage": "first_passage",
        "mean-stay": "mean_stay",
        "posterior": "posterior",
        "jump-intensities": "jump_intensities",
        "expected-jumps": "expected_jumps",
        "expected-stays": "expected_stays",
        "most-likely-states": "most_likely_states",
        "observed-pairs": "observed_pairs",
        "prevalence": "prevalence",
        "survival-check": "survival_check",
    }

    def predict(
        self, data: Any, times: Any = None, *, ahead: Any = None, component: Components = None, level: Level = None
    ) -> Any:
        """The chance of each state at later times."""
        outcomes = self._outcomes(component)
        return self._answer(
            data, lambda who: forecasts.state_probabilities(who, who.later_times(times, ahead), outcomes, level)
        )

    def predict_survival(self, data: Any, times: Any = None, *, ahead: Any = None, level: Level = None) -> Any:
        """The chance of not having entered a terminal state."""

        def answer(who: Subjects) -> dict[str, Any]:
            later = who.later_times(times, ahead)
            return who.table(later, {}, {"survival": forecasts.survival(who, later, level)})

        return self._answer(data, answer)

    def time_in_states(
        self, data: Any, times: Any = None, *, ahead: Any = None, component: Components = None, level: Level = None
    ) -> Any:
        """The expected time in each live state after the history: up to later times, or else until death."""
        outcomes = self._outcomes(component)
        return self._answer(data, lambda who: forecasts.time_in_states(who, _until(who, times, ahead), outcomes, level))

    def life_expectancy(self, data: Any, times: Any = None, *, ahead: Any = None, level: Level = None) -> Any:
        """The expected time alive after the history: up to later times, or else in all."""
        return self._answer(data, lambda who: forecasts.life_expectancy(who, _until(who, times, ahead), level))

    def first_passage(
        self,
        data: Any,
        component: str,
        states: State | Sequence[State],
        times: Any = None,
        *,
        ahead: Any = None,
        level: Level = None,
    ) -> Any:
        """The chance that a component reaches one of `states`, and the expected time until that or death.

        Both run from the end of the history up to later times, or else for ever.
        """
        name = component if isinstance(component, str) else "/".join(component)
        goal = [states] if isinstance(states, State) else list(states)
        return self._answer(
            data, lambda who: forecasts.first_passage(who, _until(who, times, ahead), name, goal, level)
        )

    def mean_stay(self, data: Any, *, component: Components = None, level: Level = None) -> Any:
        """How long a component is expected to stay in each state that it may be in at the end of the history."""
        outcomes = self._outcomes(component)
        return self._answer(data, lambda who: forecasts.mean_stay(who, outcomes, level))

    def posterior(self, data: Any, times: Any = None, *, component: Components = None, level: Level = None) -> Any:
        """The chance of each state given the whole record, between visits too: the SCUP paper's mu."""
        outcomes = self._outcomes(component)
        return self._answer(data, lambda who: posteriors.posterior(who, times, outcomes, level))

    def jump_intensities(self, data: Any, times: Any, *, level: Level = None) -> Any:
        """The expected jumps in a unit of time given the whole record, just after `times`: the SCUP paper's gamma."""
        return self._answer(data, lambda who: posteriors.jump_intensities(who, times, level))

    def expected_jumps(self, data: Any, times: Any = None, *, level: Level = None) -> Any:
        """The expected number of each jump given the whole record, from its first row to `times` or to its last."""
        return self._answer(data, lambda who: posteriors.expected_jumps(who, times, level))

    def expected_stays(self, data: Any, times: Any = None, *, component: Components = None, level: Level = None) -> Any:
        """The expected time in each state given the whole record, from its first row to `times` or to its last."""
        outcomes = self._outcomes(component)
        return self._answer(data, lambda who: posteriors.expected_stays(who, times, outcomes, level))

    def most_likely_states(self, data: Any) -> Any:
        """The likeliest sequence of true states at each subject's rows."""
        return self._answer(data, viterbi.most_likely_states)

    def observed_pairs(self, data: Any) -> Any:
        """How often each state of a component is followed by each, from one row that shows it to the next."""
        return self._answer(data, checks.observed_pairs)

    def prevalence(self, data: Any, times: Any = None, *, component: Components = None) -> Any:
        """The observed and expected shares of subjects in each state, at times since their first rows."""
        outcomes = self._outcomes(component)
        return self._answer(data, lambda who: checks.prevalence(who, times, outcomes), self._fit.settings.weights)

    def survival_check(self, data: Any, times: Any = None, *, level: float = 0.95) -> Any:
        """Kaplan and Meier's curve beside the mean fitted survival, at times since subjects' first rows."""
        model = self._fit.settings
        return self._answer(data, lambda who: checks.survival_check(who, times, level, model.cluster), model.weights)

    def baseline_rates(self, times: Any, *, level: Level = None) -> Any:
        """Each transition's rate at covariates 0 and reference parents."""
        return self._frame(matrices.baseline_rates(self._converged_state(), times, level))

    def rate_matrix(self, time: float = 0.0, covariates: Any = None, *, level: Level = None) -> Any:
        """The rate of each jump between joint states. `covariates` is a dict, or a table of one subject's rows."""
        return self._frame(matrices.rate_matrix(self._fit.settings, self._converged_state(), time, covariates, level))

    def transition_matrix(self, start: float, end: float, covariates: Any = None, *, level: Level = None) -> Any:
        """The chance of each joint state at `end` given each at `start`. `covariates` is as for `rate_matrix`."""
        with self._working():
            return self._frame(
                matrices.transition_matrix(self._fit.settings, self._converged_state(), start, end, covariates, level)
            )

    def _needs_to_answer(self, what: str, options: dict[str, Any]) -> tuple[Needs, str] | None:
        is_of_everyone = what in ("observed-pairs", "prevalence", "survival-check")
        return None if is_of_everyone else (needs_of(self._fit.settings), self._fit.settings.subject)

    def _answer(self, data: Any, answer: Callable[[Subjects], dict[str, Any]], weights: str | None = None) -> Any:
        with self._working():
            subjects = Subjects.read(self._fit.settings, self._converged_state(), data, weights)
            return frame_of(
                answer(subjects), self._fit.frame_kind if isinstance(data, int) else subjects.visits.table.frame_kind
            )

    def _outcomes(self, component: Components) -> Outcomes:
        return Outcomes.named(self._converged_state().rates.graph, component)

    def _converged_state(self) -> JumpState:
        if not self.converged_:
            raise ModelError(
                "The fit did not converge, so it has no estimates to use. Simplify the model, and fit again."
            )
        return self._fit.state


def _until(who: Subjects, times: Any, ahead: Any) -> Any:
    return None if times is None and ahead is None else who.later_times(times, ahead)
