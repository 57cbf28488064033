"""Checked rows and covariates, ready for any of the losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.arrays import Bools, Floats, Ints, distinct
from sojourn.engine.threads import each
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.objective import Objective
from sojourn.hazards.questions.metrics import ordered_pairs
from sojourn.hazards.resident.likelihood import CELLS_FOR_THREADS, Likelihood, Part
from sojourn.hazards.varying import Bins, Cell, event_times
from sojourn.records.design import Design
from sojourn.records.features import Features
from sojourn.records.folds import Roster, deal_folds
from sojourn.records.scales import Scales
from sojourn.records.sources import Source, matrix_of
from sojourn.records.spells import Omissions, Roles, Spells

_SAMPLE_ROWS = 20_000


class Census(NamedTuple):
    """Counts, which add over partitions."""

    n: float  # of the objective
    subjects: int
    rows: int  # of the table
    events: Ints  # of each outcome
    stratum_subjects: Ints
    irregular: int  # subjects' repeated events, and fractional weights: these call for robust errors
    event_weights: Floats  # (2, outcomes): their sum, and that of their squares

    @classmethod
    def of(cls, spells: Spells, roles: Roles, n_strata: int) -> "Census":
        subjects, irregular = len(spells.subject_weights), 0
        sizes = np.array([subjects])
        if n_strata > 1 and subjects == len(spells):
            sizes = np.bincount(spells.stratum, minlength=n_strata)
        elif n_strata > 1:
            pairs = distinct(spells.stratum * np.int64(subjects) + spells.subject)
            sizes = np.bincount(pairs // subjects, minlength=n_strata)
        if roles.subject:
            irregular += sum(int((np.bincount(spells.subject[own]) > 1).sum()) for own in spells.events)
        if roles.weights:
            irregular += int(np.count_nonzero(spells.weight % 1))
        rows = int(np.count_nonzero(np.bincount(spells.rows)))
        events = np.array([np.count_nonzero(own) for own in spells.events])
        weights = np.array([events, events], float)
        if roles.weights:
            weights = np.array([spells.events @ spells.weight**power for power in (1, 2)])
        return cls(float(spells.subject_weights.sum()), subjects, rows, events, sizes, irregular, weights)


class Folds(NamedTuple):
    sizes: Floats  # each one's share of n
    training: Callable[[int], Objective]  # the loss without a fold
    side_by_side: bool = True  # whether it pays to fit several at once


@dataclass(frozen=True, kw_only=True)
class BaseStudy(ABC):
    """What fitting knows of the data, whether that is in memory or in partitions."""

    roles: Roles
    strata: list[str]
    census: Census
    end: float  # of follow-up
    n_clusters: int
    features: Scales
    design: Design | None
    terms: list[str]
    runs: list[Ints]  # the terms of each lag curve on bins
    groups: Ints  # terms that stand or fall together: a lag curve's
    steady: Bools  # the terms that do not vary
    notes: list[str]
    criterion: Criterion
    frame_kind: str
    bins: Bins = field(default_factory=Bins)
    drugs: Sequence[str] = ()
    step: float = 0.0
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def n(self) -> float:
        return self.census.n

    @property
    @abstractmethod
    def whole(self) -> Objective: ...

    @abstractmethod
    def folds(self, count: int, random_state: int) -> Folds:
        """Of whole subjects, with about equal numbers of events."""

    def sample(self, outcome: int, events_a_parameter: float) -> "BaseStudy | None":
        """A smaller study, if one would give a good first guess for the outcome at a fraction of the cost."""
        stride = int(min(self.features.length / _SAMPLE_ROWS, events_a_parameter / 200, 25))
        return self.thinned(stride) if stride >= 4 else None

    @abstractmethod
    def thinned(self, stride: int) -> Self:
        """A study of one row in every `stride`."""

    @abstractmethod
    def event_times(self) -> Floats:
        """When the events of all outcomes happen, on the bins' clock."""

    @abstractmethod
    def event_ranks(self) -> Ints:
        """For each event, the subject's earlier ones."""

    @abstractmethod
    def roster(self) -> Roster | None: ...


@dataclass(frozen=True, kw_only=True)
class Study(BaseStudy):
    """One that is in memory."""

    source: Source
    spells: Spells
    omissions: Omissions
    covariates: Any  # as `Covariates.values` gives them
    matrix_rows: Ints
    features: Features

    @cached_property
    def whole(self) -> Likelihood:
        return self.likelihood()

    def likelihood(self, kept: Bools | None = None) -> Likelihood:
        """The loss of the subjects that are `kept`."""
        spells, bins, criterion = self.spells, self.bins, self.criterion
        rows = None if kept is None else kept[spells.subject]
        n = self.n if kept is None else float(spells.subject_weights[kept].sum())

        def parts_of(outcome: int) -> list[Part]:
            groups = criterion.groups(bins)
            return [
                Part(outcome, blocks, criterion.loss(stays, len(self.strata), criterion.edges(bins, group), n))
                for group, (blocks, stays) in zip(groups, bins.grouped(spells, outcome, groups, rows), strict=True)
            ]

        parts = [part for own in each(parts_of, range(len(spells.events))) for part in own]
        return Likelihood(self.features, parts, (len(spells.events), len(bins)), n, spells.cluster)

    def folds(self, count: int, random_state: int) -> Folds:
        folds = deal_folds(self.census.subjects, count, random_state, balance=self.spells.subject_events)
        sizes = np.bincount(folds, self.spells.subject_weights).astype(float)
        is_large = self.whole.size * self.features.width > CELLS_FOR_THREADS
        return Folds(sizes, lambda fold: self.likelihood(folds != fold), is_large)

    def thinned(self, stride: int) -> Self:
        rows = np.arange(0, len(self.spells), stride)
        return replace(self, spells=self.spells.take(rows), features=self.features.sample(rows))

    def ordered_pairs(self, cell: Cell, coef: Floats) -> Floats:
        scores = self.features.times(coef, np.arange(len(coef)), cell.rows) + cell.stays.offset
        return ordered_pairs(cell.stays, len(self.strata), scores)

    def entry_scores(self, part: Part, coef: Floats) -> Floats:
        """Each row's risk score as it begins, which does not depend on how it ends."""
        return self.whole.predictor(part, coef, np.arange(len(self.terms)))

    def covariates_at(self, rows: Ints, times: Floats) -> tuple[Any, Any]:
        """Those of some rows: the fixed ones and, as a sparse matrix, any that move, at these times."""
        from scipy.sparse import csr_array

        return self._fixed[self.matrix_rows[rows]], csr_array((len(rows), 0))

    @cached_property
    def _fixed(self) -> Any:
        return matrix_of(self.covariates)

    def event_times(self) -> Floats:
        return event_times(self.spells, self.bins)

    def event_ranks(self) -> Ints:
        return self.spells.earlier[self.spells.events]

    def roster(self) -> Roster | None:
        return roster_of(self.source, self.roles, self.spells)


def roster_of(source: Source, roles: Roles, spells: Spells) -> Roster | None:
    if (column := roles.subject) is None:
        return None
    return Roster.of(source.holding(column), column, spells.first_rows, spells.subject, spells.stop)


def refuse_split(source: Source, roles: Roles, spells: Spells, trained: Roster) -> None:
    if roles.subject and (roster := roster_of(source, roles, spells)):
        trained.refuse_split(roster, source.holding(roles.subject), spells.first_rows)
