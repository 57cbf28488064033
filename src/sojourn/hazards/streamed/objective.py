"""The loss of rows in partitions.

A value takes one pass, which gathers each slot's total risk. Each derivative takes another, which is told the baseline.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.partitions import Partitions
from sojourn.engine.scattered import Scattered, summed_by_place
from sojourn.engine.threads import add
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.objective import Directions, Objective, Position, information, run_sums
from sojourn.hazards.resident.losses import Exposure
from sojourn.hazards.slots.grids import Axis
from sojourn.hazards.slots.profiles import Additive, Profile, Sums
from sojourn.hazards.streamed.rows import Batch, Levels, Probe, Scoring, Weighed, over_parts
from sojourn.hazards.streamed.slots import Pooled, Slots
from sojourn.records.large.partitioning import Room
from sojourn.records.scales import Scales

_MOST_RUNS = 32_768
_CELLS_IN_RUNS = 1_000_000  # columns x runs, over all the parts
_TABLES_AT_ONCE = 8


class Outline(NamedTuple):
    """A part, whichever fold is left out."""

    outcome: int
    bins: list[int]
    axis: Axis
    is_late: bool
    rows: int


@dataclass(frozen=True)
class Ground:
    """What the objectives of one study share."""

    batches: Partitions[Batch]
    outlines: list[Outline]
    scales: Scales
    criterion: Criterion
    n_clusters: int  # 0 if each is within one partition
    rows_at_once: int
    room: Room
    counted: dict[int | None, list[Slots]] = field(default_factory=dict)

    def slots(self, fold: int | None) -> list[Slots]:
        """They are as long as the axes, so of the folds' only the latest are kept."""
        if fold not in self.counted:
            for other in set(self.counted) - {None}:
                del self.counted[other]
            self.counted[fold] = [
                Slots(*outline[:4], self.criterion, partial(_summed, self.batches, index, fold))
                for index, outline in enumerate(self.outlines)
            ]
        return self.counted[fold]


def _summed(
    batches: Partitions[Batch], part: int, fold: int | None, method: Callable[..., Any], *arguments: Any
) -> Any:
    return batches.total(partial(over_parts, method, Probe([part], fold, None, np.empty(0, int)), [arguments]))[0]


class _OfOutcome(NamedTuple):
    """A part, as one of the only outcome."""

    slots: Slots
    outcome: int = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.slots, name)


class Streamed(Objective):
    def __init__(self, ground: Ground, n: float, fold: int | None = None, outcome: int | None = None) -> None:
        """The loss without a `fold`, and of one `outcome` or all."""
        self.ground, self.fold, self._outcome = ground, fold, outcome
        self.indices = [index for index, part in enumerate(ground.outlines) if outcome in (None, part.outcome)]
        last, events = ground.outlines[-1], sum(float(part.counts.sum()) for part in self.slots)
        outcomes = last.outcome + 1 if outcome is None else 1
        super().__init__(ground.scales, outcomes, last.bins[-1] + 1, n, events, ground.criterion.additive)
        self.size, self.rows_at_once = sum(ground.outlines[index].rows for index in self.indices), ground.rows_at_once

    @property
    def slots(self) -> list[Slots]:
        return [self.ground.slots(self.fold)[index] for index in self.indices]

    @property
    def parts(self) -> Sequence[Any]:  # type: ignore[override]
        return self.slots if self._outcome is None else [_OfOutcome(each) for each in self.slots]

    def at(self, coef: Floats, terms: Ints) -> "Passes":
        return Passes(self, Probe(self.indices, self.fold, coef[[part.outcome for part in self.parts]], terms))

    def neutral(self, terms: Ints) -> "Passes":
        return Passes(self, Probe(self.indices, self.fold, None, terms))

    def of_outcome(self, outcome: int) -> "Streamed":
        return Streamed(self.ground, self.n, self.fold, outcome)

    def exposures(self, coef: Floats) -> list[Exposure]:
        found = []
        for slots, (value, totals, _) in zip(
            self.slots, self.at(coef, np.arange(self.shape[-1])).totals(), strict=True
        ):
            events, time = (slots.counts - totals, slots.weights) if self.is_additive else (slots.counts, totals)
            found.append(Exposure(value, events, time))
        return found


class Passes(Position):
    """It reads the rows only when asked for something that no checkpoint holds."""

    def __init__(self, objective: Streamed, probe: Probe) -> None:
        self.terms, self._objective, self._probe = probe.terms, objective, probe
        self._ground, self._slots = objective.ground, objective.slots
        self._quanta = [0.0] * len(self._slots)
        self._latest_sums: tuple[Any, Pooled, Sums] | None = None

    @property
    def value(self) -> float:
        return self._values[0]

    @property
    def penalty(self) -> float:
        return self._values[1]

    @property
    def profiles(self) -> list[Profile]:
        return self._fitted[1]

    def totals(self) -> list[tuple[float, Floats, Scattered | None]]:
        found = self._pass(
            Weighed.totals, [(own.ties, each) for own, each in zip(self._slots, self._quanta, strict=True)]
        )
        tables = (slots.finished(sums) for slots, (_, sums, _) in zip(self._slots, found, strict=True))
        return [
            (value, table[0] if len(table) == 1 else table.sum(axis=0), of_ties)
            for (value, _, of_ties), table in zip(found, tables, strict=True)
        ]

    def gradient(self) -> Floats:
        if not np.isfinite(self.value):
            return self._by_bin([np.nan] * len(self._slots))
        return self._by_bin(self._kept("gradient", lambda: self._pass(Weighed.gradient, list(zip(self._levels())))))

    def informations(self, floor: float = 0.0) -> list[Floats]:
        def compute() -> list[Floats]:
            levels, pooled = self._pooled()
            sums = self._pass(Weighed.curvature, [(own, each.runs) for own, each in zip(levels, pooled, strict=True)])
            found = []
            for each, (grams, by_bin) in zip(pooled, sums, strict=True):
                between = each.profile.between(each.sums(by_bin))
                found.append(information(grams, between @ between.T, floor))
            return found

        return list(self._kept(f"information {floor}", compute))

    def drifts(self, part: int, ends: Ints | None = None) -> Floats:
        pooled, sums = self._sums(part, ends)
        return run_sums(pooled.profile.drift(sums._replace(means=sums.means.copy())), pooled.places(ends))

    def crosses(self, part: int, ends: Ints | None = None) -> Floats:
        pooled, sums = self._sums(part, ends)
        assert isinstance(pooled.profile, Additive) and sums.own is not None
        return run_sums(pooled.profile.cross(sums, sums.own), pooled.places(ends))

    def score_products(self, labels: Ints, clustered: bool) -> Floats:
        products = np.zeros((labels.max(initial=-1) + 2,) * 2)
        if not clustered:
            for slots, own in zip(self._slots, self._contrast_products(diagonal=False), strict=True):
                np.add.at(products, np.ix_(*[labels[slots.bins].ravel()] * 2), own)
            return products[:-1, :-1]
        return self.move_products([], labels)

    def move_products(self, directions: Sequence[Directions | None], labels: Ints) -> Floats:
        moves = {
            part: pooled.for_rows(
                pooled.profile.moves(own(slice(None) if pooled.runs.firsts is None else pooled.runs.firsts))
            )
            for part, (pooled, own) in enumerate(zip(self._pooled()[1], directions, strict=False))
            if own is not None
        }
        by_part = np.array([labels if labels.ndim == 2 else labels[part.outcome] for part in self._objective.parts])
        scoring, ground = Scoring(self._probe, self._comparisons(), by_part, moves), self._ground
        if not ground.n_clusters:
            return ground.batches.total(scoring.products)
        width = labels.max(initial=-1) + 1 + sum(len(each.at_events) for each in moves.values())
        blocks = summed_by_place(ground.batches, scoring.placed, (width, ground.n_clusters), ground.room.size)
        return add(each @ each.T for each in blocks)

    def contrast_squares(self) -> Floats:
        squares = self._contrast_products(diagonal=True)
        return self._by_bin([own.reshape(len(slots.bins), -1) for slots, own in zip(self._slots, squares, strict=True)])

    @cached_property
    def _values(self) -> list[float]:
        def compute() -> list[float]:
            value, profiles = self._fitted
            return [value + sum(each.value for each in profiles), sum(each.penalty for each in profiles)]

        return [float(each) for each in self._kept("value", compute)]

    @cached_property
    def _fitted(self) -> tuple[float, list[Profile]]:
        found = self.totals()
        self._quanta = [slots.quantum(totals) for slots, (_, totals, _) in zip(self._slots, found, strict=True)]
        found = self.totals() if any(self._quanta) else found
        profiles = [slots.profile(*own[1:], self._objective.n) for slots, own in zip(self._slots, found, strict=True)]
        return sum(value for value, _, _ in found), profiles

    def _levels(self) -> list[Levels]:
        triples = zip(self._slots, self.profiles, self._quanta, strict=True)
        return [slots.levels(profile, quantum > 0) for slots, profile, quantum in triples]

    def _pooled(self) -> tuple[list[Levels], list[Pooled]]:
        levels = self._levels()
        return levels, [self._pool(part, own) for part, own in enumerate(levels)]

    def _pool(self, part: int, levels: Levels, ends: Ints | None = None) -> Pooled:
        width = max(1, len(self.terms) * self._objective.shape[0] * self._objective.shape[1])
        pooled = self._slots[part].pooled(self.profiles[part], levels, min(_MOST_RUNS, _CELLS_IN_RUNS // width), ends)
        size = 8.0 * _TABLES_AT_ONCE * pooled.starts[-1] * len(self.terms) * len(self._slots[part].bins)
        self._ground.room.require(size, f"{pooled.starts[-1]:,} risk sets that differ", "use fewer strata or terms")
        return pooled

    def _sums(self, part: int, ends: Ints | None) -> tuple[Pooled, Sums]:
        key = part, None if ends is None else ends.tobytes()
        if self._latest_sums is None or self._latest_sums[0] != key:
            levels = self._slots[part].levels(self.profiles[part], self._quanta[part] > 0)
            pooled, probe = self._pool(part, levels, ends), self._probe
            alone = probe._replace(
                parts=[probe.parts[part]], coefs=None if probe.coefs is None else probe.coefs[[part]]
            )
            (sums,) = self._ground.batches.total(
                partial(over_parts, Weighed.column_sums, alone, [(levels, pooled.runs)])
            )
            self._latest_sums = key, pooled._replace(runs=pooled.runs._replace(clock=None)), pooled.sums(sums)
        return self._latest_sums[1:]

    def _comparisons(self) -> list[tuple[Levels, Any, Any]]:
        levels, pooled = self._pooled()
        sums = self._pass(Weighed.column_sums, [(own, each.runs) for own, each in zip(levels, pooled, strict=True)])
        return [
            (own, each.runs, each.for_rows(each.profile.comparisons(each.sums(by_bin))))
            for own, each, by_bin in zip(levels, pooled, sums, strict=True)
        ]

    def _contrast_products(self, diagonal: bool) -> Sequence[Floats]:
        arguments = [(runs, tables.at_events, diagonal) for _, runs, tables in self._comparisons()]
        return self._pass(Weighed.contrast_products, arguments)

    def _pass(self, method: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> Sequence[Any]:
        return list(self._ground.batches.total(partial(over_parts, method, self._probe, arguments)))

    def _kept(self, what: str, compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        ground = self._ground
        setting = [self._objective.n, ground.criterion.strength, ground.scales.centre]
        return ground.batches.journal.remembered([what, *self._probe, *setting], compute)

    def _by_bin(self, by_part: Sequence[Any]) -> Floats:
        out = np.zeros((*self._objective.shape[:2], len(self.terms)))
        for part, own in zip(self._objective.parts, by_part, strict=True):
            out[part.outcome, part.bins] = own
        return out
