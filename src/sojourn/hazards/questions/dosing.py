"""What a fit says about drugs: the curve of effect against lag, and the contrast of two dosing histories."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sojourn.arrays import Floats
from sojourn.errors import DataError, ModelError, listed
from sojourn.hazards.drugs.doses import Doses, signals
from sojourn.hazards.drugs.exposures import Lag
from sojourn.hazards.questions.accumulation import with_zero_row
from sojourn.hazards.questions.predictions import Predictive
from sojourn.records.times import checked_times
from sojourn.results.summary import normal_quantile


@dataclass(eq=False, repr=False, kw_only=True)
class Dosing(Predictive):
    """Both methods give a frame. Its `estimate` is a log hazard ratio, or in an additive model a difference of rates;
    `lower` and `upper` bound the `hazard_ratio` if there is one. A penalised fit has no errors: see `refit`."""

    def lag_curve(
        self, drug: str | None = None, lags: Any = None, *, level: float = 0.95, event: str | None = None
    ) -> Any:
        """The effect of one unit of a drug that was taken `lags` ago."""
        settings, state = self._usable()
        features = () if settings.exposures is None else settings.exposures.features
        curves = {name: each for each in features if isinstance(each, Lag) for name in each.drugs or state.drugs}
        drug = next(iter(curves)) if drug is None and len(curves) == 1 else drug
        if drug not in curves:
            known = f"Name one of {listed(curves)}." if curves else "Add LagBins or LagSpline to the exposures."
            raise ModelError(f"There is no lag curve{'' if drug is None else ' for ' + drug}. {known}")
        feature = curves[drug]
        lags = np.linspace(feature.minimum, feature.window, 101)[1:] if lags is None else checked_times(lags, "lags")
        contrasts = np.zeros((len(lags), len(state.terms)))
        contrasts[:, [state.terms.index(term) for term in feature.terms(drug)]] = feature.response()(lags)
        return self._frame({"lag": lags} | self._contrast(contrasts, np.zeros(len(lags), int), level, event))

    def compare_doses(
        self, first: Any, second: Any, times: Any, *, level: float = 0.95, event: str | None = None, rank: int = 1
    ) -> Any:
        """The hazard at `times` under the `first` history against the `second`, all else being equal.

        A history is a table of one person's prescriptions, or None for no drugs.
        """
        settings, state = self._usable()
        if settings.exposures is None:
            raise ModelError("The model has no exposures, so no doses to compare.")
        times = checked_times(times)
        contrasts = np.zeros((len(times), len(state.terms)))
        for sign, history in ((1, first), (-1, second)):
            if history is not None:
                doses = Doses.read(settings.exposures, history, None, pl.Series(), None)
                if unseen := sorted(set(doses.names) - set(state.drugs)):
                    raise DataError(f"The fit has not seen {listed(unseen)}. Its drugs are {listed(state.drugs)}.")
                found = signals(settings.exposures, doses, state.drugs)
                values = np.hstack([signal.values(np.zeros(len(times), int), times, times) for signal in found])
                contrasts[:, -values.shape[1] :] += sign * values
        bins = (
            np.full(len(times), np.clip(rank, 1, state.ranks) - 1)
            if state.ranks
            else np.searchsorted(state.cuts, times)
        )
        return self._frame({"time": times} | self._contrast(contrasts, bins, level, event))

    def _contrast(self, contrasts: Floats, bins: Any, level: float, event: str | None) -> dict[str, Floats]:
        state, outcome = self._fit.state, self._outcome(event)
        coef = self._coefficients[outcome][bins]
        estimate, se = np.where(contrasts != 0, contrasts * coef, 0).sum(axis=1), np.full(len(bins), np.nan)
        if state.errors is not None:
            errors = state.errors[outcome]
            root = with_zero_row(errors.root)
            for bin in np.unique(bins):
                spread = contrasts[bins == bin][:, errors.terms] @ root[np.asarray(errors.labels[bin], int)]
                se[bins == bin] = np.linalg.norm(spread, axis=1)
        se[np.isnan(estimate)] = np.nan
        reach, columns = normal_quantile(level) * se, {"estimate": estimate, "se": se}
        if not self._fit.result.multiplicative:
            return columns | {"lower": estimate - reach, "upper": estimate + reach}
        with np.errstate(over="ignore"):
            return columns | {
                "hazard_ratio": np.exp(estimate),
                "lower": np.exp(estimate - reach),
                "upper": np.exp(estimate + reach),
            }
