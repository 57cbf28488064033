"""A cohort in partitions of whole subjects. One that is in memory has a single partition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.partitions import Partitions
from sojourn.engine.scattered import summed_by_place
from sojourn.engine.threads import add
from sojourn.jump.cohort import Cohort
from sojourn.jump.graph import BLANK, Graph
from sojourn.records.folds import deal_folds
from sojourn.records.large.partitioning import Room
from sojourn.records.large.portions import numbered

Holder = TypeVar("Holder")

_BYTES_A_SUBJECT = 64  # while clusters are numbered


class Party(NamedTuple):
    """A partition. Its other fields have a value for each subject."""

    cohort: Cohort
    draws: Floats  # see `regrouping.draws_of`
    clusters: pl.Series  # labels; with no cluster column, the ids

    def where(self, kept: Bools) -> "Party":
        return Party(self.cohort.subset(np.flatnonzero(kept)), self.draws[kept], self.clusters.filter(kept))


class _Census(NamedTuple):
    subjects: int
    rows: int
    weight: float
    fractional_weights: int
    incomplete: Ints  # for each component, the partitions in which some row does not show it
    times: list[float]  # the first and last of each partition


@dataclass(frozen=True)
class Population:
    parties: Partitions[Party]
    name: str  # tells it from the others of the same fit, in a checkpoint
    is_clustered: bool  # whether a cluster may have several subjects
    room: Room

    @property
    def n_subjects(self) -> int:
        return self._census.subjects

    @property
    def n_rows(self) -> int:
        return self._census.rows

    @property
    def weight(self) -> float:
        return self._census.weight

    @property
    def has_fractional_weights(self) -> bool:
        return self._census.fractional_weights > 0

    @property
    def span(self) -> tuple[float, float]:
        return min(self._census.times), max(self._census.times)

    def known(self, graph: Graph) -> list[int]:
        """The components whose whole path the rows give."""
        return [i for i, node in enumerate(graph.nodes) if node.fully_timed and not self._census.incomplete[i]]

    def total(self, name: str, work: Callable[[Cohort], Sequence[Any]]) -> Sequence[Any]:
        """Add a tuple of arrays. Other partitions would round them otherwise, so a checkpoint keeps them."""
        return self.remembered([name], lambda: self.parties.total(partial(_on_cohort, work)))

    def remembered(self, question: Sequence[Any], compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        return self.parties.journal.remembered([self.name, *question], compute)

    def changed(self, name: str, change: Callable[[Cohort], Cohort]) -> "Population":
        """The same subjects with other rows or columns."""
        return self._derived(name, self.parties.mapped(partial(_changed, change)))

    def drawn(self, low: float, high: float) -> "Population":
        """A random sample, with about high - low of the subjects, that does not depend on the partitions."""
        return self._derived(f"from {low} to {high}", self.parties.viewed(partial(_drawn, low, high)))

    def folds(self, count: int, random_state: int) -> list[tuple["Population", "Population"]]:
        """For each fold, the subjects outside it and those in it. A cluster is never split."""
        places, n_clusters = self._cluster_places
        fold_of = deal_folds(n_clusters, count, random_state).astype(np.min_scalar_type(count))
        dealt = self.parties.paired([fold_of[own] for own in places])

        def side(fold: int, is_in: bool) -> Population:
            name = f"{'in' if is_in else 'outside'} fold {fold} of {count}"
            return self._derived(name, dealt.viewed(partial(_side, fold, is_in)))

        return [(side(fold, False), side(fold, True)) for fold in range(count)]

    def cluster_products(self, holders: Partitions[Holder], scores: Callable[[Holder], Floats], size: int) -> Floats:
        """The sum over clusters of score times score'. `holders` has a part for each party.

        `scores` are (estimates, size, subjects): either exact ones, or two independent estimates.
        """
        if not self.is_clustered:
            return holders.total(partial(_own_products, scores))
        places, count = self._cluster_places
        blocks = summed_by_place(holders.paired(places), partial(_placed, scores), (2 * size, count), self.room.size)
        return add(_products(each.reshape(-1, size, each.shape[1])) for each in blocks)

    @cached_property
    def _census(self) -> _Census:
        census = self.parties.total(_census_of)
        return census._replace(weight=float(self.remembered(["weight"], lambda: [census.weight])[0]))

    @cached_property
    def _cluster_places(self) -> tuple[list[Ints], int]:
        what = f"{self.n_subjects:,} subjects to sort into clusters or folds"
        self.room.require(_BYTES_A_SUBJECT * self.n_subjects, what, "do without those")
        return numbered(self.parties.listed(attrgetter("clusters")))

    def _derived(self, name: str, parties: Partitions[Party]) -> "Population":
        return replace(self, parties=parties, name=f"{self.name}, {name}")


def _census_of(party: Party) -> _Census:
    cohort = party.cohort
    counts = cohort.n_subjects, len(cohort.time), float(cohort.weights.sum()), int(np.count_nonzero(cohort.weights % 1))
    return _Census(
        *counts, (cohort.codes == BLANK).any(axis=1).astype(int), list(cohort.span) if cohort.n_subjects else []
    )


def _on_cohort(work: Callable[[Cohort], Sequence[Any]], party: Party) -> Sequence[Any]:
    return work(party.cohort)


def _changed(change: Callable[[Cohort], Cohort], party: Party) -> Party:
    return party._replace(cohort=change(party.cohort)) if party.cohort.n_subjects else party


def _drawn(low: float, high: float, party: Party) -> Party:
    return party.where((low <= party.draws) & (party.draws < high))


def _side(fold: int, is_in: bool, dealt: tuple[Party, Ints]) -> Party:
    return dealt[0].where((dealt[1] == fold) == is_in)


def _own_products(scores: Callable[[Holder], Floats], holder: Holder) -> Floats:
    return _products(scores(holder))


def _placed(scores: Callable[[Holder], Floats], paired: tuple[Holder, Ints]) -> tuple[Ints, Floats]:
    return paired[1], np.concatenate(scores(paired[0]))


def _products(scores: Floats) -> Floats:
    products = scores[0] @ scores[-1].T
    return (products + products.T) / 2
