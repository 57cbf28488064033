"""The one-step sieve: baseline and coefficients together, by the full likelihood or by least squares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sojourn.arrays import Floats
from sojourn.baselines.kinds import AnyBaseline
from sojourn.baselines.piecewise import Piecewise
from sojourn.errors import DataError, ModelError
from sojourn.hazards.checks import HazardRegression
from sojourn.hazards.estimates import Estimates
from sojourn.hazards.grids import Pieces, Stays
from sojourn.hazards.likelihood import Part
from sojourn.hazards.losses import LeastSquares, RowLoss
from sojourn.hazards.penalised import subject_folds
from sojourn.hazards.poisson import FusedLeastSquares, Poisson
from sojourn.hazards.rates import baseline_rows, held_out_losses, loss_at_rates
from sojourn.hazards.shapes import smooth_tables
from sojourn.hazards.smooth import SmoothPoisson
from sojourn.hazards.state import HazardState
from sojourn.hazards.study import Study
from sojourn.hazards.unpenalised import free_labels
from sojourn.hazards.varying import Bins, Cell, event_times
from sojourn.optimize.penalties import TotalVariation
from sojourn.optimize.tuning import CrossValidation
from sojourn.results.result import Row

MAX_RATES = 100_000
MAX_SMOOTH_PARAMETERS = 1_000
_FOREVER = 1e6  # times the length of follow-up: where the last piece is taken to end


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

    def _prepared(self, study: Study, known: HazardState | None, is_fitting: bool) -> Study:
        spells, bins, roles = study.spells, study.bins, study.roles
        if roles.entry:
            cause = ", but the baseline begins at 0"
            study.source.holding(roles.entry).refuse(
                spells.rows[spells.entry < 0], roles.entry, cause, "Shift the times."
            )
        if not spells.stop.max() > 0:
            raise DataError(f"Every {roles.time} is 0, so there is no time at risk. Check the column.")
        end = float(spells.stop.max())
        form = (self.baseline or Piecewise(bins.cuts)).fixed(event_times(spells, bins), 0.0, end)
        form = form if known is None or known.form is None else known.form
        cuts = form.breaks.tolist()
        most = MAX_SMOOTH_PARAMETERS if self._is_smooth else MAX_RATES
        if (count := form.size * len(study.strata) * max(bins.ranks, 1)) > most:
            raise ModelError(
                f"The baselines would have {count:,} parameters, and may have {most:,}. Use Cox for many strata."
            )
        is_shared = bool(bins.cuts) and (
            self._is_smooth or bool(self.baseline_penalty) or not set(bins.cuts) <= set(cuts)
        )
        if not is_fitting and known is not None:
            study.features.centre = np.asarray(known.centre, float)
        elif is_shared or form.level is None:  # the baseline cannot absorb a shift, so where covariates are 0 matters
            study.features.centre = study.features.mean * (self.baseline_penalty is not None)
        if self._is_smooth:
            if form.earliest == 0:
                instant = spells.rows[(spells.stop == 0) & spells.events.any(axis=0)]
                cause = f", where the rate of {type(form).__name__} is 0 or infinite"
                study.source.holding(roles.time).refuse(instant, roles.time, cause, "Move the event a little later.")
            loss_of = partial(SmoothPoisson, n_strata=len(study.strata), form=form, end=end)
            return replace(study, parts_of=partial(_smooth_parts, loss_of, is_shared), form=form)
        edges = np.array([0.0, *cuts, _FOREVER * max([end, *cuts])])

        def with_strength(strength: float) -> Study:
            parts_of = partial(self._pieces, len(study.strata), edges, bins, is_shared, strength)
            return replace(study, parts_of=parts_of, form=form)

        if self.baseline_penalty is None:
            return with_strength(0.0)
        strength = self.baseline_penalty.strength if known is None else known.baseline_strength
        strength = self._cross_validated(with_strength) if strength == "cv" else strength
        study.details["baseline_strength"] = float(strength)
        return with_strength(strength)

    def _pieces(
        self,
        n_strata: int,
        edges: Floats,
        bins: Bins,
        is_shared: bool,
        strength: float,
        cells: Iterator[Cell],
        n: float,
    ) -> Iterator[Part]:
        def loss_of(own_edges: Floats, stays: Stays) -> RowLoss:
            grid = Pieces(stays, n_strata, own_edges)
            if not self.additive:
                return Poisson(grid, stays, strength * n)
            return FusedLeastSquares(grid, stays, strength * n) if strength else LeastSquares(grid, stays)

        if is_shared:
            yield Part.of(list(cells), partial(loss_of, edges))
        for cell in cells:
            low, high = bins.limits(cell.bin)
            yield Part.of([cell], partial(loss_of, edges[(edges >= low) & (edges <= high)]))

    def _cross_validated(self, with_strength: Callable[[float], Study]) -> float:
        """Choose the baseline's strength, holding the coefficients at their fit under a free baseline."""
        assert self.baseline_penalty is not None
        free = with_strength(0.0)
        if self.penalty is None or self.penalty.strength == 0:
            estimates = self._unpenalised(free, [free_labels(free)] * len(free.roles.events))
            coef = estimates.coef / np.where(free.features.factor > 0, free.features.factor, 1)
        else:
            coef = self._penalised(free).fit().solution.coef
        folds = subject_folds(free, self.baseline_penalty.folds, self.random_state)
        strengths, losses = held_out_losses(free, coef, folds)
        sizes = free.fold_sizes(folds)
        return CrossValidation.of(strengths, losses, sizes).chosen(self.baseline_penalty.rule)

    def _refuse_mismatches(self) -> None:
        super()._refuse_mismatches()
        if self._is_smooth and (self.additive or self.baseline_penalty):
            raise ModelError("additive and baseline_penalty need a Piecewise baseline without smoothing. Use one.")
        if (penalty := self.baseline_penalty) is not None:
            if penalty != TotalVariation(penalty.strength, rule=penalty.rule, folds=penalty.folds):
                raise ModelError("The baseline_penalty takes only strength, rule and folds. Remove its other settings.")
            if self.baseline is None and self.varying is None:
                raise ModelError("The baseline_penalty needs pieces to join. Set baseline, as in Piecewise(pieces=20).")

    def _tables(self, study: Study, estimates: Estimates) -> dict[str, list[Row]]:
        if self._is_smooth:
            return smooth_tables(study, estimates) | super()._tables(study, estimates)
        at_means = self.baseline_penalty is not None and bool(study.bins.cuts)
        if at_means:
            study.notes.append("The baseline's rates are those at the covariates' means, where its penalty acts.")
        has_errors = not study.details.get("baseline_strength")
        return {"baseline": baseline_rows(study, estimates, at_means, has_errors)} | super()._tables(study, estimates)

    def _held_out_loss(self, study: Study) -> float:
        strata = np.zeros(len(study.strata), int)
        strata[study.spells.stratum] = self._strata(study.source, study.spells.rows)
        coef, terms, loss = self._internal_coef(study), np.arange(len(study.terms)), 0.0
        for part, smooth in zip(study.whole.parts, self._fit.state.smooth, strict=False):
            assert isinstance(part.loss, SmoothPoisson)
            loss += part.loss.at_parameters(
                study.whole.predictor(part, coef, terms), np.asarray(smooth.parameters)[strata]
            )
        for part, baseline in zip(study.whole.parts, self._fit.state.baselines, strict=False):
            lengths = np.diff(baseline.times, prepend=-1.0)
            rates = (np.asarray(baseline.climbs) / lengths).reshape(len(baseline.starts) - 1, -1)[strata].ravel()
            loss += loss_at_rates(part.loss, study.whole.predictor(part, coef, terms), rates)
        return loss


def _smooth_parts(
    loss_of: Callable[[Stays], RowLoss], is_shared: bool, cells: Iterator[Cell], n: float
) -> Iterator[Part]:
    return (Part.of(own, loss_of) for own in ([list(cells)] if is_shared else ([cell] for cell in cells)))
