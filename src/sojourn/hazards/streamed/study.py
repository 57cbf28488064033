"""A study whose rows are in partitions."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from sojourn.arrays import Floats, Ints
from sojourn.engine.partitions import Partitions
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.slots.grids import Axis, Pieces, Stays, by_stratum, slot_ends
from sojourn.hazards.streamed.objective import Ground, Outline, Streamed
from sojourn.hazards.streamed.rows import Batch, Cells
from sojourn.hazards.streamed.stencils import OnPieces, Stencils, node_times
from sojourn.hazards.study import BaseStudy, Census, Folds
from sojourn.hazards.varying import Bins, Block, event_times
from sojourn.records.features import Features
from sojourn.records.folds import Roster, deal_folds
from sojourn.records.large.partitioning import Room
from sojourn.records.large.portions import numbered
from sojourn.records.scales import Scales
from sojourn.records.spells import Spells
from sojourn.records.times import Merges

_BYTES_A_SLOT = 56
_BYTES_A_SUBJECT = 48  # while folds are dealt


class Records(NamedTuple):
    """A partition's checked rows. All are arrays, so that what a pass does not use is not read."""

    spells: Spells
    features: Features
    census: Census
    ids: np.ndarray | None  # of the subjects
    cluster_labels: np.ndarray | None
    roster: Roster | None


@dataclass(frozen=True, kw_only=True)
class StreamedStudy(BaseStudy):
    records: Partitions[Records]
    cluster_places: list[Ints] | None
    room: Room

    @cached_property
    def whole(self) -> Streamed:
        layout = _Layout(self.criterion, self._clocked_bins, len(self.strata), len(self.roles.events))
        axes = layout.axes(self.records)
        slots = sum(map(len, axes))
        self.room.require(_BYTES_A_SLOT * slots, f"{slots:,} distinct times", "round the times, say to days")
        places: Sequence[Ints | None] = self.cluster_places or [None] * len(self.records)
        batches = (
            self.records.extended(partial(layout.cells, axes)).paired(places).viewed(partial(_batch, self.features))
        )
        sizes = np.array(batches.listed(_sizes))
        outlines = [
            Outline(outcome, bins, axis, bool(own[:, 1].any()), int(own[:, 0].sum()))
            for (outcome, bins), axis, own in zip(layout.parts, axes, sizes.swapaxes(0, 1), strict=True)
        ]
        shared = self.n_clusters if self.cluster_places else 0
        at_once = max(int(sizes[..., 0].max()), shared)
        return Streamed(Ground(batches, outlines, self.features, self.criterion, shared, at_once, self.room), self.n)

    def folds(self, count: int, random_state: int) -> Folds:
        subjects = self.census.subjects
        self.room.require(_BYTES_A_SUBJECT * subjects, f"{subjects:,} subjects to deal into folds", "give a strength")
        events = self.records.listed(_subject_events)
        ranks: list[Ints] = np.split(np.arange(subjects), np.cumsum([len(each) for each in events])[:-1])
        if self.roles.subject:
            ranks, _ = numbered([pl.Series(ids) for ids in self.records.listed(attrgetter("ids"))])
        balance: Any = np.empty(subjects, np.float32)
        for own, counts in zip(ranks, events, strict=True):
            balance[own] = counts
        dealt = deal_folds(subjects, count, random_state, balance).astype(np.min_scalar_type(count))
        folds = [dealt[own] for own in ranks]
        sizes = self.records.paired(folds).total(partial(_fold_sizes, count))
        ground = replace(
            self.whole.ground, batches=self.whole.ground.batches.paired(folds).viewed(_in_folds), counted={}
        )
        return Folds(sizes, lambda fold: Streamed(ground, self.n - sizes[fold], fold), side_by_side=False)

    def sample(self, outcome: int, events_a_parameter: float) -> BaseStudy | None:
        return super().sample(outcome, events_a_parameter) if len(self.records) >= 4 else None

    def thinned(self, stride: int) -> Self:
        """Whole partitions, which cost no more a row than the cohort does."""
        records = self.records.where([index % stride == 0 for index in range(len(self.records))])
        features, census = copy(self.features), records.total(attrgetter("census"))
        features.length = census.rows
        return replace(
            self, records=records, census=census, features=features, cluster_places=None, bins=self._clocked_bins
        )

    def event_times(self) -> Floats:
        return np.concatenate(self.records.listed(partial(_event_times, self._clocked_bins)))

    def event_ranks(self) -> Ints:
        return np.concatenate(self.records.listed(_event_ranks))

    def roster(self) -> Roster | None:
        return Roster.joined(self.records.listed(attrgetter("roster"))) if self.roles.subject else None

    @cached_property
    def _clocked_bins(self) -> Bins:
        if self.bins.gap_time and not self.bins.merges:
            for outcome in range(len(self.roles.events)):
                self.bins.merges[outcome] = Merges.of(self.records.listed(partial(_gap_times, outcome)))
        return self.bins


class _Layout(NamedTuple):
    """How rows fall into parts."""

    criterion: Criterion
    bins: Bins
    n_strata: int
    outcomes: int

    @property
    def parts(self) -> list[tuple[int, list[int]]]:
        return [(outcome, group) for outcome in range(self.outcomes) for group in self.criterion.groups(self.bins)]

    def axes(self, records: Partitions[Records]) -> list[Axis]:
        criterion, strata = self.criterion, np.arange(self.n_strata, dtype=np.int32)
        if criterion.form is None:
            return [self._free_axis(own) for own in records.total(self._own_axes)]
        if criterion.is_smooth:
            times = node_times(criterion.form, min(records.listed(self._earliest)), criterion.end)
            return [Axis(np.repeat(strata, len(times)), np.tile(times, len(strata)), len(strata))] * len(self.parts)
        nobody = Stays._make(np.empty(0, kind) for kind in (float, float, bool, np.int32, float, float))
        return [Pieces(nobody, self.n_strata, self._edges(group)) for _, group in self.parts]

    def cells(self, axes: list[Axis], records: Records) -> list[Cells]:
        found = []
        for (_, group), axis, (blocks, stays) in zip(self.parts, axes, self._stays(records), strict=True):
            if isinstance(axis, Pieces):
                reach: Stencils | OnPieces = OnPieces(Pieces(stays, self.n_strata, self._edges(group)))
            else:
                reach = (Stencils.on_nodes if self.criterion.is_smooth else Stencils.at_times)(axis, stays)
            durations = stays.stop - stays.start if self.criterion.additive else None
            found.append(Cells(blocks, stays.weight, stays.offset, durations, np.flatnonzero(stays.event), reach))
        return found

    def _edges(self, group: list[int]) -> Floats:
        edges = self.criterion.edges(self.bins, group)
        assert edges is not None
        return edges

    def _stays(self, records: Records) -> list[tuple[list[Block], Stays]]:
        groups = self.criterion.groups(self.bins)
        return [each for outcome in range(self.outcomes) for each in self.bins.grouped(records.spells, outcome, groups)]

    def _own_axes(self, records: Records) -> tuple[list[Axis], ...]:
        ends = (slot_ends(stays, self.n_strata, self.criterion.additive) for _, stays in self._stays(records))
        return tuple([Axis(*each, self.n_strata)] for each in ends)

    def _free_axis(self, axes: list[Axis]) -> Axis:
        """It empties the list, since these may be the largest arrays of a fit."""
        strata, times = [], []
        while axes:
            own = axes.pop()
            strata.append(np.repeat(np.arange(self.n_strata, dtype=np.int32), np.diff(own.starts) - 1))
            times.append(own.times[own.times > -np.inf])
        ends = np.concatenate(strata), np.concatenate(times)
        del strata, times
        return Axis(*by_stratum(*ends, self.n_strata), self.n_strata)

    def _earliest(self, records: Records) -> float:
        times = np.concatenate([each for _, stays in self._stays(records) for each in (stays.entry, stays.stop)])
        return float(times[times > 0].min(initial=self.criterion.end))


def _batch(scales: Scales, nested: tuple[tuple[Records, list[Cells]], Ints | None]) -> Batch:
    (records, cells), places = nested
    features = copy(records.features)
    features.centre, features.factor = scales.centre, scales.factor
    return Batch(features, cells, records.spells.subject, records.spells.cluster, places)


def _in_folds(pair: tuple[Batch, Ints]) -> Batch:
    return pair[0]._replace(folds=pair[1])


def _fold_sizes(count: int, pair: tuple[Records, Ints]) -> Floats:
    return np.bincount(pair[1], pair[0].spells.subject_weights, count).astype(float)


def _sizes(batch: Batch) -> list[tuple[int, bool]]:
    """Each part's rows, and whether some enter late."""
    return [
        (len(own.weight), isinstance(own.reach, Stencils) and len(own.reach.places) > own.reach.stops)
        for own in batch.cells
    ]


def _subject_events(records: Records) -> Floats:
    return records.spells.subject_events.astype(np.float32)


def _event_times(bins: Bins, records: Records) -> Floats:
    return event_times(records.spells, bins)


def _event_ranks(records: Records) -> Ints:
    return records.spells.earlier[records.spells.events]


def _gap_times(outcome: int, records: Records) -> Floats:
    spells = records.spells
    return np.unique([spells.start - spells.latest[outcome], spells.stop - spells.latest[outcome]])
