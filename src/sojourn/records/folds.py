"""Folds of whole subjects, and the guard against scoring on a subject that was split."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Floats, Ints
from sojourn.engine.random import generator
from sojourn.errors import DataError, ModelError, counted
from sojourn.records.reading import read_table
from sojourn.records.table import Table


def deal_folds(n_subjects: int, n_folds: int, random_state: int, balance: Floats | None = None) -> Ints:
    """Give each subject a fold, at random and in equal numbers. Each fold gets its share of every `balance` value."""
    if not 2 <= n_folds <= n_subjects:
        raise ModelError(f"{counted(n_subjects, 'subject')} cannot be split into {n_folds} folds. Use 2 or more folds.")
    places = generator(random_state).permutation(n_subjects)
    return (places if balance is None else np.argsort(np.lexsort((places, balance)))) % n_folds


@dataclass(frozen=True)
class SubjectKFold:
    """A scikit-learn splitter that keeps all the rows of a subject in one fold."""

    subject: str
    n_splits: int = 5
    random_state: int = 0

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        subjects = read_table(X, [self.subject]).subjects(self.subject)
        folds = deal_folds(int(subjects.max()) + 1, self.n_splits, self.random_state)[subjects]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits


class Roster(NamedTuple):
    """Hashes of who was in a table, and at which times. It stays in memory: a saved fit has none."""

    ids: Ints
    times: Ints

    @classmethod
    def of(cls, table: Table, column: str, first_rows: Ints, subjects: Ints, times: Floats) -> "Roster":
        """`subjects` numbers the owner of each of `times`; `first_rows` has one row of the table for each subject."""
        ids = table.ids(column, first_rows)
        if ids.dtype.is_float() and (ids == ids.round()).all():
            ids = ids.cast(pl.Int64, strict=False)
        digests = np.zeros(len(first_rows), np.uint64)
        np.add.at(digests, subjects, pl.Series(times).cast(pl.Float32).hash().to_numpy())
        return cls(ids.cast(pl.String).hash().to_numpy(), digests)

    @classmethod
    def joined(cls, rosters: list["Roster"]) -> "Roster":
        return cls._make(map(np.concatenate, zip(*rosters, strict=True)))

    def ordered(self) -> "Roster":
        order = np.argsort(self.ids)
        return Roster(self.ids[order], self.times[order])

    def refuse_split(self, other: "Roster", table: Table, first_rows: Ints) -> None:
        """Refuse subjects of `other` who are here too, with other rows. This roster must be `ordered`."""
        here = np.minimum(np.searchsorted(self.ids, other.ids), len(self.ids) - 1)
        if len(split := np.flatnonzero((self.ids[here] == other.ids) & (self.times[here] != other.times))):
            raise DataError(
                f"{table.place(first_rows[split.min()])}: other rows of this subject were in the training data, so "
                f"its score would flatter the model ({counted(len(split), 'subject')} in all). Split by subject, with "
                "sojourn.SubjectKFold; if these are different people, give them different ids."
            )
