"""Cox's proportional hazards model."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.errors import ModelError
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.objective import Objective
from sojourn.hazards.questions.checks import HazardRegression
from sojourn.hazards.questions.proportionality import Transform, proportionality_test
from sojourn.hazards.resident.likelihood import Likelihood
from sojourn.hazards.study import BaseStudy, Study
from sojourn.optimize.norms import Norm
from sojourn.optimize.proximal import PathSolver
from sojourn.optimize.stochastic import Estimate, Shared, StochasticSolver

Solver = Literal["auto", "fista", "stochastic", "stochastic-importance", "stochastic-mcmc"]

_ESTIMATES: dict[str, Estimate] = {
    "stochastic": "coupled",
    "stochastic-importance": "importance",
    "stochastic-mcmc": "mcmc",
}


@dataclass(eq=False, repr=False, kw_only=True)
class Cox(HazardRegression):
    """hazard(t) = baseline(t) * exp(x(t) @ coef), fitted by the partial likelihood.

    time, event, entry: the columns that say that a row is at risk on (entry, time] and whether it ends in an event.
    covariates: a formula, such as "age + sex", or a list of columns.
    subject, strata, weights, offset, cluster: further columns.
    ties: Efron's correction for events at one time, or Breslow's.
    robust: sandwich errors; by default with a cluster, fractional weights or repeated events.
    penalty, varying, outcomes, exposures: see `docs/hazards.md` and `docs/varying-effects.md`.
    solver: see `docs/cox-solvers.md`. The stochastic ones need Breslow's ties.
    """

    _sees_only_event_times = True

    solver: Solver = "auto"  # type: ignore[assignment]
    ties: Literal["efron", "breslow"] = "efron"

    def test_proportionality(
        self, X: Any, y: Any = None, *, transform: Transform = "km", event: str | None = None
    ) -> Any:
        """A frame of score tests, for each term and for all, that the effect changes with a `transform` of time.

        Give the data of the fit. The transforms are "km" (1 - Kaplan-Meier), "rank", "identity" and "log".
        """
        settings, state = self._usable()
        if state.errors is None or settings.varying is not None:
            raise ModelError(
                "The test needs constant coefficients, fitted without a penalty. Use refit, or leave out varying."
            )
        with self._working():
            study, outcome = self._study_of(X, y), self._outcome(event)
            return self._frame(proportionality_test(study, state, outcome, transform))

    @property
    def _criterion(self) -> Criterion:
        return Criterion(efron=self.ties == "efron")

    def _refuse_mismatches(self) -> None:
        super()._refuse_mismatches()
        if self.solver in _ESTIMATES and self.ties != "breslow":
            raise ModelError(
                f'solver = "{self.solver}" takes only Breslow\'s ties, and ties is "{self.ties}". '
                'Set ties = "breslow", or leave out solver.'
            )

    def _new_solver(self, study: BaseStudy, objective: Objective, norm: Norm) -> PathSolver:
        if self.solver not in _ESTIMATES:
            return super()._new_solver(study, objective, norm)
        from sojourn.hazards.drawn.gradients import SampledGradients

        assert isinstance(study, Study) and isinstance(objective, Likelihood)
        changes = SampledGradients(study, objective)
        return StochasticSolver(objective, norm, changes, _ESTIMATES[self.solver], self.random_state)

    def _start(self, study: BaseStudy, outcome: int, labels: Ints) -> Floats | None:
        if self.solver not in _ESTIMATES or labels.max(initial=-1) < 0:
            return None
        coef = self._new_solver(study, study.whole.of_outcome(outcome), Shared(labels[None])).solve(0.0).coef
        parameters = np.zeros(labels.max() + 2)
        parameters[labels] = coef[0]
        return parameters[:-1]
