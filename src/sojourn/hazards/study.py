"""Checked rows and covariates, ready for any of the losses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.baselines.kinds import AnyBaseline
from sojourn.engine.threads import each
from sojourn.hazards.likelihood import Likelihood, Part
from sojourn.hazards.varying import Bins, Cell
from sojourn.records.design import Design
from sojourn.records.features import Features
from sojourn.records.folds import Roster
from sojourn.records.sources import Source
from sojourn.records.spells import Roles, Spells


@dataclass(frozen=True)
class Study:
    source: Source
    roles: Roles
    spells: Spells
    strata: list[str]
    matrix: Any  # the covariates as they were given, dense or sparse
    matrix_rows: Ints
    features: Features
    design: Design | None
    terms: list[str]
    runs: list[Ints]  # the terms of each lag curve on bins
    groups: Ints  # terms that stand or fall together: a lag curve's
    steady: Bools  # the terms that do not vary
    drugs: list[str]
    step: float
    bins: Bins
    notes: list[str]
    parts_of: Callable[[Iterator[Cell], float], Iterator[Part]]  # of one outcome's cells and their n
    details: dict[str, Any] = field(default_factory=dict)
    form: AnyBaseline | None = None  # the sieve's baseline

    @property
    def n(self) -> float:
        return float(self.spells.subject_weights.sum())

    @cached_property
    def whole(self) -> Likelihood:
        return self.likelihood()

    def fold_sizes(self, folds: Ints) -> Floats:
        return np.bincount(folds, self.spells.subject_weights).astype(float)

    def likelihood(self, kept: Bools | None = None) -> Likelihood:
        """The loss of the subjects that are `kept`."""
        rows = None if kept is None else kept[self.spells.subject]
        outcomes = range(len(self.spells.events))
        n = self.n if kept is None else float(self.spells.subject_weights[kept].sum())
        parts = each(lambda k: list(self.parts_of(self.bins.cells(self.spells, k, rows), n)), outcomes)
        return Likelihood(self.features, [part for own in parts for part in own], len(outcomes), len(self.bins), n)

    def thinned(self, stride: int) -> "Study":
        """A study of every stride-th row, good for a first guess."""
        rows = np.arange(0, len(self.spells), stride)
        return replace(self, spells=self.spells.take(rows), features=self.features.sample(rows))

    @cached_property
    def first_rows(self) -> Ints:
        """A row of the table for each subject."""
        rows = np.empty(len(self.spells.subject_weights), int)
        rows[self.spells.subject] = self.spells.rows
        return rows

    def roster(self) -> Roster | None:
        if (column := self.roles.subject) is None:
            return None
        return Roster.of(self.source.holding(column), column, self.first_rows, self.spells.subject, self.spells.stop)
