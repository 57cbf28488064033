"""The partial likelihood of one part's rows, whose features move.

Its `columns` hold the features as they are at each row's stop, which is where an event happens. So all that concerns
events and ties is as for any rows, and only sums over risk sets take a sweep.
"""

from functools import cached_property

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.hazards.moving.dosage import Dosage
from sojourn.hazards.moving.timeline import Timeline
from sojourn.hazards.resident.losses import CoxFitted, Fitted, PartialLikelihood
from sojourn.hazards.resident.shares import CarefulShares
from sojourn.hazards.slots.grids import RiskSets, Stays
from sojourn.hazards.slots.profiles import Risks

_WIDEST_TOTAL = 1e150
_COOLING = 8.0
_COLDEST = 1e12


class Columns(np.ndarray):
    """Covariates at the rows' stops, (columns, rows). The last ones are the `moving` features times their `factors`."""

    moving: Ints
    factors: Floats

    @property
    def fixed(self) -> Floats:
        return np.asarray(self)[: len(self) - len(self.moving)]


class MovingLoss(PartialLikelihood):
    def __init__(self, grid: RiskSets, stays: Stays, efron: bool, dosage: Dosage, subject: Ints) -> None:
        super().__init__(grid, stays, efron)
        self.timeline = Timeline(dosage, subject, grid.first, grid.last, grid.times)

    def at(self, predictor: Floats) -> "MovingFitted":
        return self.moved(predictor, np.zeros(self.timeline.dosage.width), 0.0)

    def moved(self, predictor: Floats, coef: Floats, at_stops: Floats | float) -> "MovingFitted":
        """`predictor` is of the fixed covariates. The moving features have `coef`, and add `at_stops` there."""
        base = predictor if self.shift is None else predictor + self.shift
        return MovingFitted(self, MovingShares(self.timeline, base, coef, base + at_stops, self.eventful))

    def scores(self, fitted: Fitted, columns: Floats) -> Floats:
        assert isinstance(fitted, MovingFitted) and isinstance(columns, Columns)
        scores, own = super().scores(fitted, columns), slice(len(columns.fixed), None)
        if len(columns.moving):
            shares = fitted.shares
            sums = self.timeline.products(
                shares.effects, fitted.rates, columns.moving, "none", lambda _, sums, __: sums
            )
            scores[own] += columns[own] * fitted.shared_out[0] - np.vstack(list(sums)).T * columns.factors[:, None]
        return scores


class MovingShares(CarefulShares):
    """These too subtract nothing, and take risks of any spread."""

    def __init__(self, timeline: Timeline, base: Floats, coef: Floats, log_risk: Floats, needed: Ints) -> None:
        self.timeline, self._log_risk = timeline, log_risk
        references, temperature = np.full(timeline.tree.slots, base.max(initial=0.0)), 1.0
        # If totals are out of range, those of flattened risks tell how large each slot's is.
        while True:
            self.effects = timeline.effects(base / temperature, coef / temperature, references / temperature)
            totals = timeline.gather(self.effects)[0, needed]
            if not ((totals > 1 / _WIDEST_TOTAL) & (totals < _WIDEST_TOTAL)).all():
                if (temperature := temperature * _COOLING**2) < _COLDEST:
                    continue
                totals = np.full(len(needed), np.nan)
            elif temperature > 1:
                references[needed] += temperature * np.log(totals)
                temperature /= _COOLING
                continue
            break
        self.inverse, self._log_totals = np.zeros(len(references)), references
        self.inverse[needed] = 1 / totals
        self._log_totals[needed] += np.log(totals)
        self.log_totals = self._log_totals[needed]

    def means(self, values: Floats) -> Floats:
        assert isinstance(values, Columns)
        means = self.timeline.gather(self.effects, values.fixed, values.moving)[1:] * self.inverse
        means[len(values.fixed) :] *= values.factors[:, None]
        return means

    def allot(self, values: Floats) -> Floats:
        return self.timeline.spread(self.effects, values * self.inverse)[0]


class MovingFitted(CoxFitted):
    """Its value takes one sweep. The slope takes another, so it waits until it is asked for."""

    loss: MovingLoss
    shares: MovingShares

    def __init__(self, loss: MovingLoss, shares: MovingShares, profile: Risks | None = None) -> None:
        self.loss, self.shares = loss, shares
        self.tied_shares = shares.of(loss.tied_rows, loss.tied_slots)
        self.profile = profile or loss.profile(shares, self.tied_shares)
        self.value = self.profile.value - float(loss.observed @ shares._log_risk) + loss.constant

    @property
    def rates(self) -> Floats:
        """What turns a risk into expected events, in each slot."""
        return self.profile.hazard * self.shares.inverse

    @cached_property
    def shared_out(self) -> tuple[Floats, Floats]:
        """Each row's expected events before any `relief`, and the sum of each moving feature over those."""
        (expected,), sums = self.loss.timeline.spread(self.shares.effects, self.rates[None])
        return expected, sums

    @cached_property
    def relief(self) -> Floats:
        """The expected events that Efron's correction takes off each row, at its stop."""
        relief = np.zeros(self.loss.length)
        if self.profile.ties is not None:
            relief[self.loss.tied_rows] = self.tied_shares * self.profile.ties.sums[1][self.loss.tie_of]
        return relief

    @cached_property
    def weights(self) -> Floats:  # type: ignore[override]
        return self.shared_out[0] - self.relief

    @cached_property
    def slope(self) -> Floats:  # type: ignore[override]
        return self.weights - self.loss.observed

    def reweighted(self, factors: Floats) -> "MovingFitted":
        return MovingFitted(self.loss, self.shares, self.profile.reweighted(factors))
