"""The side of a streamed loss that sees the slots of the whole cohort."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.engine.scattered import Scattered
from sojourn.engine.threads import slices
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.slots.grids import Axis, Pieces
from sojourn.hazards.slots.poisson import FusedAdditive, Rates
from sojourn.hazards.slots.profiles import Additive, Profile, Risks, SlotProfile, Sums, Tables, Ties, inverse_of
from sojourn.hazards.slots.running import accumulated
from sojourn.hazards.slots.smooth import SmoothProfile, Strata
from sojourn.hazards.streamed.rows import Levels, Runs, Weighed, in_two
from sojourn.hazards.streamed.stencils import from_the_end

# The share of a risk set that may change within a run of slots. Errors are of the order of its square.
_TURNOVERS = 1e-4 * 2.0 ** np.arange(8)
_MOST_GROWTH = 1e4  # of the rounding error in the loss, through cancellation in running sums
_CHUNK = 1 << 18
_NO_TIES = np.empty(0, np.uint32)


class Slots:
    """A `Section`. `summed(method, *arguments)` adds a method of `Weighed` over the partitions."""

    def __init__(
        self, outcome: int, bins: list[int], axis: Axis, is_late: bool, criterion: Criterion, summed: Callable[..., Any]
    ) -> None:
        """`is_late` says that some row enters after the first slot."""
        self.outcome, self.bins, self.axis = outcome, bins, axis
        self._is_late, self._criterion, self._summed = is_late, criterion, summed
        self.counts: Floats = summed(Weighed.event_counts, True).table[0]
        self.ties, self._tie_sizes = _NO_TIES, np.empty(0, int)
        if criterion.efron:
            events = self.events()
            self.ties = np.flatnonzero(events > 1).astype(np.uint32)
            self._tie_sizes = events[self.ties].astype(int)
        if criterion.additive:
            self.weights = self.finished(summed(Weighed.presence, True))[0] * (self.at_risk() > 0)
            self._inverse = inverse_of(self.weights)
        if criterion.is_smooth and criterion.form is not None:
            self._strata = Strata(criterion.form, axis, self.counts)

    def events(self) -> Ints:
        return np.asarray(self._summed(Weighed.event_counts, False).table[0], np.int32)

    def at_risk(self) -> Floats:
        return np.asarray(self.finished(self._summed(Weighed.presence, False))[0])

    def finished(self, sums: Scattered, starts: Ints | None = None) -> Floats:
        if not isinstance(self.axis, Pieces):
            from_the_end(self.axis.starts if starts is None else starts, sums.table)
        return sums.table

    def running(self, values: Floats, starts: Ints | None = None) -> Floats:
        """Values by slot, as a partition spreads them."""
        values = np.ascontiguousarray(values)
        return (
            values
            if isinstance(self.axis, Pieces)
            else accumulated(self.axis.starts if starts is None else starts, values)
        )

    def quantum(self, totals: Floats) -> float:
        """Above 0 if cancellation has cost these totals so many digits that they should be gathered in two rows."""
        if not self._is_late or self._criterion.form is not None or self._criterion.additive:
            return 0.0
        peak = max(float(totals.max()), 1e-300)
        growth = self._weighted_sum(lambda some: peak / np.maximum(some, 1e-20 * peak), totals)
        return _quantum(peak) if growth > _MOST_GROWTH * (100 + self.counts.sum()) else 0.0

    def profile(self, totals: Floats, of_ties: Scattered | None, n: float) -> Profile:
        """It takes over the `totals`."""
        criterion, strength = self._criterion, self._criterion.strength * n
        if criterion.additive:
            totals *= self._inverse
            if strength:
                return FusedAdditive(self.axis, self.counts, self.weights, totals, strength)
            return Additive(self.counts, self.weights, self._inverse, self.axis.spans, totals)
        if criterion.is_smooth:
            return SmoothProfile(self._strata, totals)
        if criterion.form is not None:
            return Rates(self.axis, self.counts, totals, 0.0, strength)
        is_lost = self._weighted_sum(lambda some: some < 1e-200, totals) > 0
        value = np.inf if is_lost else self._weighted_sum(lambda some: np.log(np.maximum(some, 1e-200)), totals)
        for some in slices(len(totals), _CHUNK):
            totals[some] = inverse_of(totals[some])
        ties = None
        if len(self.ties) and of_ties is not None:
            ties = Ties.of(self.ties, self._tie_sizes, self.counts, of_ties.table[0] * totals[self.ties])
        return Risks(self.counts, value, lambda: totals, ties)

    def levels(self, profile: Profile, is_careful: bool) -> Levels:
        relief = np.empty(0)
        if isinstance(profile, Risks):
            masses = profile.masses()
            if profile.ties is not None:
                relief = profile.ties.sums[1] * profile.inverse[self.ties]
        else:
            assert isinstance(profile, Additive | SmoothProfile)
            masses = profile.baseline if isinstance(profile, Additive) else profile.masses
        quantum = _quantum(float(masses.sum())) if is_careful else 0.0
        return Levels(self.running(in_two(masses, quantum)), self.ties, relief)

    def pooled(self, profile: Profile, levels: Levels, most_runs: int, ends: Ints | None = None) -> "Pooled":
        """Where there are too many slots to sum the covariates in each, join those in which few rows come or go."""
        places, starts = np.arange(len(self.ties)), self.axis.starts
        factors = profile.inverse[self.ties] if isinstance(profile, SlotProfile) else np.empty(0)
        if self._criterion.form is not None or len(self.axis) <= most_runs:
            return Pooled(self, profile, starts, Runs(None, None, places, factors))
        assert isinstance(profile, SlotProfile)
        opens = np.empty(len(self.axis), bool)
        for turnover in _TURNOVERS:
            if _mark_runs(profile.inverse, self._turnover, turnover, opens) <= most_runs:
                break
        alone = (starts[:-1, None] + np.arange(2 + self._criterion.additive)).ravel()  # these take no time
        forced = alone if ends is None else np.r_[alone, ends + 1]
        opens[forced[forced < len(opens)]] = True
        firsts = np.flatnonzero(opens)
        coarse = profile.pooled(firsts)
        if isinstance(profile, Risks) and isinstance(coarse, Risks) and profile.ties and coarse.ties:
            places = np.searchsorted(coarse.ties.slots, np.searchsorted(firsts, self.ties, "right") - 1)
            factors = factors * profile.ties.sums[3] / coarse.ties.sums[3][places]
        clock = self.axis.times if self._criterion.additive else levels.masses[0]
        clock = levels.masses.sum(axis=0) if len(levels.masses) > 1 else clock
        return Pooled(self, coarse, np.searchsorted(firsts, starts), Runs(firsts, clock, places, factors))

    @cached_property
    def _turnover(self) -> Floats:
        """Rows that enter can hide those that leave from the totals, so they are counted."""
        if not self._is_late:
            return np.empty(0, np.float32)
        changes = self._summed(Weighed.turnover).table[0]
        changes /= np.maximum(self.at_risk(), 1)
        return np.asarray(changes, np.float32)

    def _weighted_sum(self, function: Callable[[Floats], Any], totals: Floats) -> float:
        return sum(float(self.counts[some] @ function(totals[some])) for some in slices(len(totals), _CHUNK))


class Pooled(NamedTuple):
    """A profile on the slots in which covariates are summed."""

    slots: Slots
    profile: Profile
    starts: Ints
    runs: Runs

    def sums(self, by_bin: tuple[tuple[Scattered, Scattered | None], ...]) -> Sums:
        means = np.vstack([self.slots.finished(sums, self.starts) for sums, _ in by_bin])
        if isinstance(self.profile, SlotProfile):
            means *= self.profile.inverse
        own = [each.table for _, each in by_bin if each is not None]
        return Sums(means, np.vstack(own) if own else None)

    def for_rows(self, tables: Tables) -> Tables:
        over_time = tables.over_time * self.profile.inverse if isinstance(self.profile, Risks) else tables.over_time
        timed = None if tables.timed is None else self.slots.running(tables.timed, self.starts)
        at_events = np.ascontiguousarray(tables.at_events)
        return Tables(at_events, self.slots.running(over_time, self.starts), tables.relief, timed)

    def places(self, ends: Ints | None) -> Ints | None:
        """The runs that close at these slots."""
        return (
            ends if ends is None or self.runs.firsts is None else np.searchsorted(self.runs.firsts, ends, "right") - 1
        )


def _quantum(largest_sum: float) -> float:
    """Its multiples add exactly up to a thousand times this sum."""
    return float(2.0 ** (np.ceil(np.log2(max(largest_sum, 1e-280))) - 43))


@kernel
def _mark_runs(inverse: Floats, turnover: Floats, most: float, opens: Any) -> int:
    count, changed = 1, 0.0
    opens[0] = True
    for u in range(1, len(inverse)):
        changed += abs(inverse[u] - inverse[u - 1]) / max(min(inverse[u], inverse[u - 1]), 1e-300)
        changed += turnover[u - 1] if len(turnover) else 0.0
        opens[u] = changed > most
        if opens[u]:
            count, changed = count + 1, 0.0
    return count
