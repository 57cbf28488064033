"""From a table and a model's settings to the rates and the population that inference takes."""

from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Ints
from sojourn.engine.partitions import Partitions
from sojourn.engine.progress import report
from sojourn.engine.threads import add
from sojourn.jump import evidence
from sojourn.jump.cohort import Cohort
from sojourn.jump.component import Component
from sojourn.jump.description import Description
from sojourn.jump.graph import Graph
from sojourn.jump.opening import opened
from sojourn.jump.outline import Outline
from sojourn.jump.population import Party, Population
from sojourn.jump.possible import Pairs, check_possible
from sojourn.jump.product import Product
from sojourn.jump.rates import Rates
from sojourn.jump.survey import rates_for
from sojourn.jump.visits import NoUsableRows, Visits, omission_notes, read_visits
from sojourn.records.folds import Roster
from sojourn.records.large.partitioning import Partitioned
from sojourn.records.table import Table


class Prepared(NamedTuple):
    rates: Rates
    population: Population
    pairs: tuple[Pairs, ...]
    visits: Partitions[Visits]
    omission_notes: list[str]

    def notes(self) -> list[str]:
        return self.omission_notes + evidence.follow_up_notes(self.visits, self.rates.graph)

    def roster(self) -> Roster:
        return Roster.joined(self.visits.listed(_roster))

    def refuse_split(self, trained: Roster) -> None:
        self.visits.total(partial(_refuse_split, trained.ordered()))


class Reader(NamedTuple):
    """Makes checked visits of a table."""

    model: Description
    graph: Graph
    parts: list[Component]
    covariates: list[str]

    @classmethod
    def like(cls, model: Description, rates: Rates) -> "Reader":
        """That of a fit."""
        return cls(model._description, rates.graph, rates.blueprint.parts, rates.blueprint.features.table_columns)

    def visits(self, table: Table) -> Visits:
        table.require(self.model._columns)
        product = Product(self.parts) if self.parts else None
        graph = product.graph if product else self.graph
        visits = read_visits(table, graph, self.model._roles, self.covariates)
        visits = evidence.usable(visits, graph, self.model.measured_at_death)
        return product.combined(visits) if product else visits

    def everywhere(self, tables: Partitions[Table]) -> tuple[Partitions[Visits], list[str]]:
        """The partitions that have a usable row, and notes on the rows that are left out."""
        report("Checking")
        read = tables.mapped(self._attempt)
        failures, omitted = zip(*read.listed(_outcome), strict=True)
        if all(failures):
            raise failures[0]
        usable: Partitions[Any] = read.where([each is None for each in failures])
        return usable, omission_notes(self.covariates, add(omitted))

    def _attempt(self, table: Table) -> Visits | NoUsableRows:
        try:
            return self.visits(table)
        except NoUsableRows as failure:
            return failure


def prepare_new(model: Description, data: Any) -> Prepared:
    """Let the data fix what the settings leave open."""
    data = opened(model, data)
    outline = Outline.in_data(model, data)
    visits, notes = Reader(model._description, outline.graph, outline.parts, outline.covariates).everywhere(data.tables)
    return _prepared(model, rates_for(model, outline, visits, data.sample.name), visits, notes, data)


def prepare_like(model: Description, rates: Rates, data: Any) -> Prepared:
    """Read more data as the data of a fit was read."""
    data = opened(model, data)
    return _prepared(model, rates, *Reader.like(model, rates).everywhere(data.tables), data)


def cohort_of(rates: Rates, visits: Visits, weights_column: str | None) -> tuple[Cohort, tuple[Pairs, ...]]:
    for baseline, _, _ in rates.families:
        early, name = visits.rows[visits.time < baseline.earliest], type(baseline).__name__
        visits.table.refuse(
            early, visits.roles.time, f", but a {name} baseline starts at time 0", "Count time from an earlier origin."
        )
    entered = evidence.entries(visits, rates.graph)
    pairs = tuple(check_possible(visits, rates.graph, entered))
    weights = np.ones(len(visits.starts) - 1)
    if weights_column:
        values = visits.table.numbers(weights_column)
        visits.table.refuse(
            np.flatnonzero(values <= 0), weights_column, "", "Give weights above 0, or remove the subject."
        )
        weights = visits.of_subjects(weights_column, values)
    features = rates.blueprint.feature_matrix(visits)
    return Cohort(visits.starts, visits.time, visits.codes, entered, features, weights), pairs


class _Made(NamedTuple):
    party: Party
    pairs: tuple[Pairs, ...]


def _prepared(
    model: Description, rates: Rates, visits: Partitions[Visits], notes: list[str], data: Partitioned
) -> Prepared:
    made = visits.mapped(partial(_party, rates, model.weights, model.cluster))
    name = str([node.parents for node in rates.graph.nodes])
    population = Population(made.viewed(attrgetter("party")), name, bool(model.cluster), data.room)
    return Prepared(rates, population, made.total(attrgetter("pairs")), visits, notes)


def _party(rates: Rates, weights: str | None, cluster: str | None, visits: Visits) -> _Made:
    cohort, pairs = cohort_of(rates, visits, weights)
    labels = visits.ids
    if cluster:
        codes = visits.table.labels(cluster).codes
        rows = np.empty(codes.max() + 2, int)
        rows[codes] = np.arange(len(codes))
        labels = visits.table.values(cluster, rows[visits.labels_of_subjects(cluster)])
    return _Made(Party(cohort, visits.draws, labels), pairs)


def _outcome(read: Visits | NoUsableRows) -> tuple[NoUsableRows | None, Ints | int]:
    return read if isinstance(read, NoUsableRows) else None, read.omitted


def _roster(visits: Visits) -> Roster:
    owners = np.cumsum(visits.is_first) - 1
    return Roster.of(visits.table, visits.roles.subject, visits.first_rows, owners, visits.time)


def _refuse_split(trained: Roster, visits: Visits) -> None:
    trained.refuse_split(_roster(visits), visits.table, visits.first_rows)
