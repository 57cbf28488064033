"""Cox's proportional hazards model."""

from dataclasses import dataclass
from typing import Any, Literal

from sojourn.errors import ModelError
from sojourn.hazards.checks import HazardRegression
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.proportionality import Transform, proportionality_test


@dataclass(eq=False, repr=False, kw_only=True)
class Cox(HazardRegression):
    """hazard(t) = baseline(t) * exp(x(t) @ coef), fitted by the partial likelihood.

    time, event, entry: the columns that say that a row is at risk on (entry, time] and whether it ends in an event.
    covariates: a formula, such as "age + sex", or a list of columns.
    subject, strata, weights, offset, cluster: further columns.
    ties: Efron's correction for events at one time, or Breslow's.
    robust: sandwich errors; by default with a cluster, fractional weights or repeated events.
    penalty, varying, outcomes, exposures: see `docs/hazards.md` and `docs/varying-effects.md`.
    """

    _looks_only_at_events = True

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
