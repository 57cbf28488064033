"""The one-step sieve: baseline and coefficients together, by the full likelihood or by least squares."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from sojourn.baselines.kinds import AnyBaseline
from sojourn.baselines.piecewise import Piecewise
from sojourn.errors import DataError, ModelError, listed
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.fitting.estimates import Estimates
from sojourn.hazards.fitting.rates import baseline_rows, held_out_losses
from sojourn.hazards.fitting.shapes import smooth_tables
from sojourn.hazards.fitting.unpenalised import free_labels
from sojourn.hazards.questions.checks import HazardRegression
from sojourn.hazards.slots.poisson import loss_at_rates
from sojourn.hazards.slots.smooth import Strata
from sojourn.hazards.specification import AnyStudy
from sojourn.hazards.state import HazardState
from sojourn.hazards.study import BaseStudy
from sojourn.optimize.penalties import TotalVariation
from sojourn.optimize.tuning import CrossValidation
from sojourn.records.sources import Source
from sojourn.records.spells import Roles, Spells
from sojourn.results.result import Row

MAX_RATES = 100_000
MAX_SMOOTH_PARAMETERS = 1_000


@dataclass(eq=False, repr=False, kw_only=True)
class PoissonSieve(HazardRegression):
    """hazard(t) = baseline(t) * exp(x(t) @ coef), or baseline(t) + x(t) @ coef if `additive`.

    It has the settings of `Cox`, apart from `ties`.

    baseline: `Piecewise`, by default on the pieces of `varying` or else constant; or a smooth one, such as `Weibull`.
    baseline_penalty: total variation of the log rates (of the rates, if additive), at the covariates' means.
    """

    baseline: AnyBaseline | None = None
    baseline_penalty: TotalVariation | None = None
    additive: bool = False

    @property
    def _is_smooth(self) -> bool:
        return self.baseline is not None and (not isinstance(self.baseline, Piecewise) or self.baseline.smoothing > 0)

    @property
    def _criterion(self) -> Criterion:
        return Criterion(additive=self.additive, is_smooth=self._is_smooth)

    def _check_rows(self, source: Source, roles: Roles, spells: Spells) -> None:
        if roles.entry:
            early, cause = spells.rows[spells.entry < 0], ", but the baseline begins at 0"
            source.holding(roles.entry).refuse(early, roles.entry, cause, "Shift the times.")
        if self.baseline is not None and self.baseline.earliest == 0:
            instant = spells.rows[(spells.stop == 0) & spells.events.any(axis=0)]
            cause = f", where the rate of {type(self.baseline).__name__} is 0 or infinite"
            source.holding(roles.time).refuse(instant, roles.time, cause, "Move the event a little later.")

    def _prepared(self, study: AnyStudy, known: HazardState | None, is_fitting: bool) -> AnyStudy:
        bins, form = study.bins, self.baseline or Piecewise(study.bins.cuts)
        if not study.end > 0:
            raise DataError(f"Every {study.roles.time} is 0, so there is no time at risk. Check the column.")
        if known is not None and known.form is not None:
            form = known.form
        else:
            form = form.fixed(study.event_times() if form.needs_events else np.empty(0), 0.0, study.end)
        most = MAX_SMOOTH_PARAMETERS if self._is_smooth else MAX_RATES
        if (count := form.size * len(study.strata) * max(bins.ranks, 1)) > most:
            raise ModelError(
                f"The baselines would have {count:,} parameters, and may have {most:,}. Use Cox for many strata."
            )
        is_shared = bool(bins.cuts) and (
            self._is_smooth or bool(self.baseline_penalty) or not set(bins.cuts) <= set(form.breaks)
        )
        if not is_fitting and known is not None:
            study.features.centre = np.asarray(known.centre, float)
        elif is_shared or form.level is None:  # the baseline cannot absorb a shift, so where covariates are 0 matters
            study.features.centre = study.features.mean * (self.baseline_penalty is not None)
        study = replace(study, criterion=replace(study.criterion, form=form, end=study.end, is_shared=is_shared))
        if self.baseline_penalty is None:
            return study
        strength = self.baseline_penalty.strength if known is None else known.baseline_strength
        study.details["baseline_strength"] = strength = self._cross_validated(study) if strength == "cv" else strength
        return replace(study, criterion=replace(study.criterion, strength=strength))

    def _cross_validated(self, free: BaseStudy) -> float:
        """Choose the baseline's strength, holding the coefficients at their fit under a free baseline."""
        assert self.baseline_penalty is not None
        if not self._is_penalised:
            estimates = self._unpenalised(free, [free_labels(free)] * len(free.roles.events))
            coef = estimates.coef / np.where(free.features.factor > 0, free.features.factor, 1)
        else:
            coef = self._penalised(free).fit().solution.coef
        folds = free.folds(self.baseline_penalty.folds, self.random_state)
        return CrossValidation.of(*held_out_losses(free, coef, folds), folds.sizes).chosen(self.baseline_penalty.rule)

    def _refuse_mismatches(self) -> None:
        super()._refuse_mismatches()
        if self._is_smooth and (self.additive or self.baseline_penalty):
            raise ModelError("additive and baseline_penalty need a Piecewise baseline without smoothing. Use one.")
        if (penalty := self.baseline_penalty) is not None:
            if penalty != TotalVariation(penalty.strength, rule=penalty.rule, folds=penalty.folds):
                raise ModelError("The baseline_penalty takes only strength, rule and folds. Remove its other settings.")
            if self.baseline is None and self.varying is None:
                raise ModelError("The baseline_penalty needs pieces to join. Set baseline, as in Piecewise(pieces=20).")

    def _tables(self, study: BaseStudy, estimates: Estimates) -> dict[str, list[Row]]:
        if self._is_smooth:
            return smooth_tables(study, estimates) | super()._tables(study, estimates)
        at_means = self.baseline_penalty is not None and bool(study.bins.cuts)
        if at_means:
            study.notes.append("The baseline's rates are those at the covariates' means, where its penalty acts.")
        has_errors = not study.details.get("baseline_strength")
        return {"baseline": baseline_rows(study, estimates, at_means, has_errors)} | super()._tables(study, estimates)

    def _held_out_loss(self, study: BaseStudy) -> float:
        state, loss = self._fit.state, 0.0
        places = {name: place for place, name in enumerate(state.strata)}
        if unknown := [name for name in compress(study.strata, study.census.stratum_subjects) if name not in places]:
            raise DataError(f"{listed(unknown)} is not a stratum of the fit. Use one of {listed(state.strata)}.")
        strata = [places.get(name, 0) for name in study.strata]
        exposures = study.whole.exposures(self._internal_coef(study))
        for index, (part, (value, events, time)) in enumerate(zip(study.whole.parts, exposures, strict=True)):
            if state.smooth and state.form is not None:
                parameters = np.asarray(state.smooth[index].parameters)[strata]
                loss += value + Strata(state.form, part.axis, events).loss_at(time, parameters)
            else:
                baseline = state.baselines[index]
                rates = (np.asarray(baseline.climbs) / np.diff(baseline.times, prepend=-1.0)).reshape(len(places), -1)
                loss += value + loss_at_rates(events, time, rates[strata].ravel(), self.additive)
        return loss
