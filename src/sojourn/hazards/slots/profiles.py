"""Baselines that are profiled out: the side of a loss that sees slots of time, and no rows.

Rows in memory and rows in partitions share these formulas, and differ only in how they come by their `Sums`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel


class Sums(NamedTuple):
    """What a profile needs of some covariates. Its methods may overwrite them."""

    means: Floats  # (columns, slots), by the rows' risks
    own: Floats | None = None  # (columns, ties): the tied events' part of their slot's mean


class Tables(NamedTuple):
    """Values by slot, (columns, slots), that give each row a surplus: what it observes less what it expects."""

    at_events: Floats
    over_time: Floats  # shared out among the rows at risk
    relief: Floats | None = None  # (columns, ties): what Efron's correction takes off for the tied events
    timed: Floats | None = None  # as `over_time`, but times the row's predictor


class Increments(NamedTuple):
    """The baseline in each slot. It is a jump for `RiskSets` and a rate for `Pieces`."""

    events: Floats  # the part that events contribute
    variances: Floats  # of that part, given the coefficients
    steady: Floats | None = None  # the rest, in an additive model; it builds up evenly over the slot


class Profile(ABC):
    """The best baseline for some coefficients. The Hessian in those is X' diag(weights) X - F F', F being `between`."""

    value = 0.0  # its share of the loss
    penalty = 0.0  # the part of that which is a penalty on the baseline

    @abstractmethod
    def between(self, sums: Sums) -> Floats: ...

    @abstractmethod
    def drift(self, sums: Sums) -> Floats:
        """Minus the derivative of the baseline's values by the columns' coefficients."""

    @abstractmethod
    def comparisons(self, sums: Sums) -> Tables:
        """What each row's covariates are compared with in its score."""

    @abstractmethod
    def moves(self, directions: Floats) -> Tables:
        """What gives each row's score along some directions in the baseline's values."""


class SlotProfile(Profile):
    """One whose baseline has a value in each slot."""

    counts: Floats  # of events, weighted
    inverse: Floats  # of each slot's total risk

    @abstractmethod
    def increments(self) -> Increments: ...

    @abstractmethod
    def pooled(self, firsts: Ints) -> "SlotProfile":
        """The profile on runs of slots, which begin at `firsts`, if no mean changes within a run."""


class Ties(NamedTuple):
    """Of d events tied in a slot, Efron's k-th sees the total risk less the fraction f = k / d of theirs.

    With `left` the share of the total that remains, `sums` are over k of the events' mean weight times
    1 / left, f / left, 1 / left^2, f / left^2 and f^2 / left^2.
    """

    slots: Ints
    sums: Floats
    value: float  # what the correction adds to the loss

    @classmethod
    def of(cls, slots: Ints, sizes: Ints, counts: Floats, shares: Floats) -> "Ties":
        """`shares` are of the slots' total risk, and belong to their `sizes` events."""
        sums = np.empty((5, len(slots)))
        return cls(slots, sums, _efron_sums(shares, sizes, counts[slots], sums))


class Risks(SlotProfile):
    """A baseline that multiplies the rows' risks."""

    def __init__(self, counts: Floats, value: float, inverse: Callable[[], Floats], ties: Ties | None = None) -> None:
        """`value` is the sum of counts * log(total risk). `inverse` waits, since most evaluations do without it."""
        self.counts, self.ties, self._inverse = counts, ties, inverse
        self.value = value + (ties.value if ties else 0.0)

    @cached_property
    def inverse(self) -> Floats:  # type: ignore[override]
        return self._inverse()

    @property
    def hazard(self) -> Floats:
        """The events that each slot shares out among its rows. Not to be written to."""
        return self._with_ties(0)

    def masses(self) -> Floats:
        """What each slot expects of a unit of risk."""
        masses = (self.hazard if self.ties is None else self.counts) * self.inverse
        if self.ties is not None:
            masses[self.ties.slots] = self.ties.sums[0] * self.inverse[self.ties.slots]
        return masses

    def between(self, sums: Sums) -> Floats:
        means, own = sums
        if self.ties is None:
            means *= self._roots
            return means
        assert own is not None
        return _between_with_ties(np.ascontiguousarray(means), own, self._roots, self.ties.slots, self.ties.sums)

    def drift(self, sums: Sums) -> Floats:
        blend = self._blend(sums, 2)[0]
        blend *= self.inverse
        return blend

    def comparisons(self, sums: Sums) -> Tables:
        at_events = self._blend(sums._replace(means=sums.means.copy()), 0)[0] / np.maximum(self.counts, 1e-300)
        return Tables(at_events, *self._blend(sums, 2))

    def moves(self, directions: Floats) -> Tables:
        relief = None if self.ties is None else directions[:, self.ties.slots] * self.ties.sums[1]
        return Tables(directions, directions * self.hazard, relief)

    def increments(self) -> Increments:
        with np.errstate(over="ignore"):
            variances = self._with_ties(2) * self.inverse
            variances *= self.inverse
        return Increments(self.masses(), np.minimum(variances, 1e300, out=variances))

    def pooled(self, firsts: Ints) -> "Risks":
        masses, counts = np.add.reduceat(self.masses(), firsts), np.add.reduceat(self.counts, firsts)
        ties = None
        if self.ties is not None:
            runs, places = np.unique(np.searchsorted(firsts, self.ties.slots, "right") - 1, return_index=True)
            sums = np.add.reduceat(self.ties.sums, places, axis=1)
            sums[[0, 2]] += np.maximum(counts[runs] - np.add.reduceat(self.counts[self.ties.slots], places), 0)
            ties = Ties(runs, sums, 0.0)
        hazard = Risks(counts, 0.0, self._inverse, ties).hazard
        return Risks(counts, self.value, lambda: masses / np.maximum(hazard, 1e-300), ties)

    def within(self, slots: slice) -> "Risks":
        ties = None
        if self.ties is not None:
            own = slice(*np.searchsorted(self.ties.slots, np.array([slots.start, slots.stop], self.ties.slots.dtype)))
            ties = Ties(self.ties.slots[own] - slots.start, self.ties.sums[:, own], 0.0)
        return Risks(self.counts[slots], 0.0, lambda: self.inverse[slots], ties)

    def reweighted(self, factors: Floats) -> "Risks":
        """One whose Hessian counts each slot by its positive factor."""
        ties = self.ties and self.ties._replace(sums=self.ties.sums * factors[self.ties.slots])
        return Risks(self.counts * factors, self.value, self._inverse, ties)

    @cached_property
    def _roots(self) -> Floats:
        return np.sqrt(self.hazard)

    def _with_ties(self, which_sum: int) -> Floats:
        if self.ties is None:
            return self.counts
        counts = self.counts.copy()
        counts[self.ties.slots] = self.ties.sums[which_sum]
        return counts

    def _blend(self, sums: Sums, first_sum: int) -> tuple[Floats, Floats | None]:
        """Sum each event's mean, weighted as that one of the tie sums is; and the same with a further factor f."""
        means, own = sums
        if self.ties is None:
            means *= self.hazard
            return means, None
        tied_means, weights = means[:, self.ties.slots], self.ties.sums[first_sum:]
        means *= self.counts
        means[:, self.ties.slots] = weights[0] * tied_means - weights[1] * own
        return means, weights[1] * tied_means - weights[2] * own


class Additive(SlotProfile):
    """A baseline that adds to the rows' predictors, by least squares."""

    def __init__(self, counts: Floats, totals: Floats, inverse: Floats, spans: Floats, means: Floats) -> None:
        """`totals` are the weights at risk, and `means` those of the predictors."""
        self.counts, self.totals, self.inverse, self.spans = counts, totals, inverse, spans
        self.steady = -spans * means
        self.value = float(means @ (counts + totals * self.steady / 2))

    @property
    def baseline(self) -> Floats:
        return self.counts * self.inverse + self.steady

    def between(self, sums: Sums) -> Floats:
        return sums.means * np.sqrt(self.spans * np.maximum(self.totals, 0))

    def drift(self, sums: Sums) -> Floats:
        return sums.means * self.spans

    def cross(self, sums: Sums, of_events: Floats) -> Floats:
        """The covariance of each slot's baseline with the columns' scores, given their sums over its events."""
        return (of_events - self.counts * sums.means) * self.inverse

    def comparisons(self, sums: Sums) -> Tables:
        return self.moves(sums.means)

    def moves(self, directions: Floats) -> Tables:
        return Tables(directions, directions * self.baseline, timed=directions * self.spans)

    def increments(self) -> Increments:
        events = self.counts * self.inverse
        return Increments(events, events * self.inverse, self.steady)

    def pooled(self, firsts: Ints) -> "Additive":
        counts, spans, baseline = (np.add.reduceat(each, firsts) for each in (self.counts, self.spans, self.baseline))
        mean_totals = np.add.reduceat(self.spans * self.totals, firsts) / np.maximum(spans, 1e-300)
        totals = np.where(spans > 0, mean_totals, self.totals[firsts])
        pooled = Additive(counts, totals, inverse_of(totals), spans, np.zeros(len(firsts)))
        pooled.steady = baseline - counts * pooled.inverse
        return pooled


def inverse_of(totals: Floats) -> Floats:
    """0 where nobody is at risk."""
    return np.divide(1.0, totals, out=np.zeros(len(totals)), where=totals > 1e-300)


@kernel
def _efron_sums(shares: Floats, sizes: Ints, counts: Floats, out: Floats) -> float:
    """Fill the five sums of `Ties`, and return the sum of weight * log(left)."""
    value, product, mean = 0.0, 1.0, 1.0
    for tie in range(len(counts)):
        share, size = min(shares[tie], 1.0), sizes[tie]
        step, weight = 1 / size, counts[tie] / size
        s0, s1, s2, s3, s4 = 1.0, 0.0, 1.0, 0.0, 0.0
        for k in range(1, size):
            if weight != mean or product < 1e-250:  # one logarithm serves the product of many factors
                value, product, mean = value + mean * np.log(product), 1.0, weight
            left = 1 - k * step * share
            product, one = product * left, 1 / left
            f = k * step * one
            s0, s1, s2, s3, s4 = s0 + one, s1 + f, s2 + one * one, s3 + f * one, s4 + f * f
        out[0, tie], out[1, tie], out[2, tie] = weight * s0, weight * s1, weight * s2
        out[3, tie], out[4, tie] = weight * s3, weight * s4
    return value + mean * np.log(product)


@kernel
def _between_with_ties(means: Floats, own: Floats, roots: Floats, slots: Ints, sums: Floats) -> Floats:
    """A tied slot's share of the Hessian is a quadratic form in two means, so F has a second column for it."""
    out, factors = np.empty((len(means), len(roots) + len(slots))), np.empty((3, len(slots)))
    for tie in range(len(slots)):
        root = np.sqrt(sums[2, tie])
        cross = sums[3, tie] / root
        factors[0, tie], factors[1, tie], factors[2, tie] = root, cross, np.sqrt(max(sums[4, tie] - cross**2, 0.0))
    for j in range(len(means)):
        mean, tied, first, second = means[j], own[j], out[j], out[j, len(roots) :]
        for u in range(len(roots)):
            first[u] = mean[u] * roots[u]
        for tie in range(len(slots)):
            slot = np.uint64(slots[tie])
            first[slot] = factors[0, tie] * mean[slot] - factors[1, tie] * tied[tie]
            second[tie] = factors[2, tie] * tied[tie]
    return out
