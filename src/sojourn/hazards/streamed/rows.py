"""A partition's side of the loss. What it is told is by slot, and what it gives back adds over partitions."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints, ones
from sojourn.engine.scattered import Scattered
from sojourn.hazards.slots.profiles import Tables
from sojourn.hazards.slots.running import add_by_group
from sojourn.hazards.streamed.stencils import OnPieces, Stencils, places_among
from sojourn.hazards.varying import Block, joined, rows_of
from sojourn.records.features import Features
from sojourn.records.products import gram

_LOG_RISK_LIMIT = 300.0  # sums of risks must stay finite without a shift, which partitions could not agree on


class Cells(NamedTuple):
    """A partition's rows in one part."""

    blocks: list[Block]
    weight: Floats
    offset: Floats
    durations: Floats | None  # in an additive model
    events: Ints  # the rows that end in one
    reach: Stencils | OnPieces


class Batch(NamedTuple):
    features: Features
    cells: list[Cells]
    subjects: Ints  # of the features' rows
    clusters: Ints  # likewise
    cluster_places: Ints | None = None  # among the cohort's, if a cluster may have rows in other partitions
    folds: Ints | None = None  # of the subjects


class Probe(NamedTuple):
    """Which of the parts to take, and at which coefficients: (bins, terms) for each, or None for the neutral point."""

    parts: list[int]
    fold: int | None  # that is left out
    coefs: Floats | None
    terms: Ints


class Levels(NamedTuple):
    """One part's baseline."""

    masses: Floats  # as `reach.spread` takes them; the rows of this array add up to them
    ties: Ints  # slots
    relief: Floats  # of each tie, for each unit of a tied event's risk


class Runs(NamedTuple):
    """The slots on which one part's covariates are summed."""

    firsts: Ints | None  # None if they are not pooled
    clock: Floats | None
    tie_places: Ints  # of each tie, among those of the runs
    tie_factors: Floats


def over_parts(method: Callable[..., Any], probe: Probe, arguments: Sequence[tuple[Any, ...]], batch: Batch) -> Any:
    """A method of `Weighed`, with each part's own arguments."""
    return tuple(method(Weighed(batch, probe, i), *own) for i, own in enumerate(arguments))


class Weighed:
    """One part's rows at some coefficients."""

    def __init__(self, batch: Batch, probe: Probe, index: int) -> None:
        self.batch, self.cells, self.terms = batch, batch.cells[probe.parts[index]], probe.terms
        self._coef = None if probe.coefs is None else probe.coefs[index]
        self.weight, self.length = self.cells.weight, len(self.cells.weight)
        if probe.fold is not None and batch.folds is not None:
            self.weight = self.weight * (batch.folds[batch.subjects[self.rows]] != probe.fold)
        self.events = self.cells.events if probe.fold is None else self.cells.events[self.weight[self.cells.events] > 0]
        self.at_events, self.event_weights = self.cells.reach.at_stops(self.events), self.weight[self.events]

    @cached_property
    def rows(self) -> Ints:
        return rows_of(self.cells.blocks)

    @cached_property
    def predictor(self) -> Floats:
        features, cells = self.batch.features, self.cells
        if self._coef is not None:
            predictor = joined([features.times(self._coef[each.bin], self.terms, each.rows) for each in cells.blocks])
        else:
            predictor = features.damping(self.terms, self.rows) * (cells.durations is None)
        predictor += cells.offset
        return predictor if cells.durations is not None else np.clip(predictor, -_LOG_RISK_LIMIT, _LOG_RISK_LIMIT)

    @cached_property
    def risk(self) -> Floats:
        return self.weight if self.cells.durations is not None else self.weight * np.exp(self.predictor)

    def event_counts(self, weighted: bool) -> Scattered:
        return self.at_events.gather(
            ones(len(self.events)), self.event_weights if weighted else ones(len(self.events))[0]
        )

    def presence(self, weighted: bool) -> Scattered:
        return self.cells.reach.gather(ones(self.length), self.weight if weighted else np.sign(self.weight))

    def turnover(self) -> Scattered:
        reach = self.cells.reach
        assert isinstance(reach, Stencils)
        return reach._replace(weights=np.abs(reach.weights)).gather(ones(self.length), np.sign(self.weight))

    def totals(self, ties: Ints, quantum: float) -> tuple[float, Scattered, Scattered | None]:
        """The loss with no baseline, each slot's total, and that of each tie's events.

        Given a `quantum`, the totals come in two rows. The first holds multiples of it, which cancel without error.
        """
        value, durations = -float(self.event_weights @ self.predictor[self.events]), self.cells.durations
        if durations is not None:
            value += float((self.weight * durations) @ self.predictor**2) / 2
            return value, self.cells.reach.gather(self.predictor[None], self.weight), None
        is_tied, places = self._tied(ties)
        of_ties = Scattered(len(ties), places, self.risk[self.events[is_tied]][None])
        return value, self.cells.reach.gather(in_two(self.risk, quantum), ones(self.length)[0]), of_ties

    def gradient(self, levels: Levels) -> Floats:
        """(bins, terms)."""
        slope, products = self._slope(levels), self.batch.features.products
        return np.array([products(slope[each.within], self.terms, each.rows) for each in self.cells.blocks])

    def curvature(self, levels: Levels, runs: Runs) -> tuple[Floats, Any]:
        """X' diag(weights) X in each bin, and the `column_sums`."""
        durations, features = self.cells.durations, self.batch.features
        weights = self._expected(levels) if durations is None else self.weight * durations
        grams = [features.gram(weights[each.within], self.terms, each.rows) for each in self.cells.blocks]
        return np.array(grams), self.column_sums(levels, runs)

    def column_sums(self, levels: Levels, runs: Runs) -> tuple[tuple[Scattered, Scattered | None], ...]:
        """For each bin, risk * X summed over each run; and over each tie's events, or all events if additive."""
        reach, found = self._on(runs), []
        tied, places, factors = self._tie_shares(levels, runs)
        for columns in self._columns():
            own = None
            if self.cells.durations is not None:
                own = reach.at_stops(self.events).gather(columns.take(self.events, axis=1), self.event_weights)
            elif len(levels.ties):
                own = Scattered(runs.tie_places[-1] + 1, places, columns.take(tied, axis=1) * factors)
            found.append((reach.gather(columns, self.risk), own))
        return tuple(found)

    def contrasts(self, runs: Runs, means: Floats) -> Floats:
        """(bins x terms, events): Schoenfeld's residuals, times the roots of the weights."""
        own = np.vstack([columns[:, self.events] for columns in self._columns()])
        own -= self._on(runs).at_stops(self.events).spread(means, ones(len(self.events))[0])
        own *= np.sqrt(self.event_weights)
        return own

    def contrast_products(self, runs: Runs, means: Floats, diagonal: bool) -> Floats:
        contrasts = self.contrasts(runs, means)
        return np.asarray((contrasts**2).sum(axis=1)) if diagonal else gram(contrasts)

    def add_scores(self, levels: Levels, runs: Runs, tables: Tables, labels: Ints, out: Floats) -> None:
        """To `out`, (parameters, clusters)."""
        slope, width = self._slope(levels), len(self.terms)
        for i, (block, columns) in enumerate(zip(self.cells.blocks, self._columns(), strict=True)):
            own = Tables._make(None if each is None else each[i * width : (i + 1) * width] for each in tables)
            columns *= slope
            columns += self.surplus(levels, runs, own)
            for label, scores in zip(labels[block.bin], self.by_cluster(columns, out.shape[1]), strict=True):
                out[label] -= scores

    def surplus(self, levels: Levels, runs: Runs, tables: Tables) -> Floats:
        reach = self._on(runs)
        surplus = reach.spread(tables.over_time, -self.risk)
        surplus[:, self.events] += reach.at_stops(self.events).spread(tables.at_events, self.event_weights)
        if tables.timed is not None:
            surplus -= reach.spread(tables.timed, self.risk * self.predictor)
        if tables.relief is not None:
            tied, places, factors = self._tie_shares(levels, runs)
            surplus[:, tied] += factors * tables.relief[:, places]
        return surplus

    def by_cluster(self, values: Floats, count: int) -> Floats:
        sums = np.zeros((len(values), count))
        add_by_group(values, np.arange(self.length), np.ones(self.length), self.batch.clusters[self.rows], sums)
        return sums

    def _columns(self) -> Iterator[Floats]:
        return (block.columns(self.batch.features, self.terms, self.length) for block in self.cells.blocks)

    def _on(self, runs: Runs) -> Stencils | OnPieces:
        reach = self.cells.reach
        if runs.firsts is None or runs.clock is None or isinstance(reach, OnPieces):
            return reach
        return reach.pooled(runs.firsts, runs.clock)

    def _expected(self, levels: Levels) -> Floats:
        expected = self.cells.reach.spread(levels.masses, ones(self.length)[0]).sum(axis=0)
        is_tied, places = self._tied(levels.ties)
        expected[self.events[is_tied]] -= levels.relief[places]
        expected *= self.risk
        return np.asarray(expected)

    def _slope(self, levels: Levels) -> Floats:
        slope = self._expected(levels)
        slope[self.events] -= self.event_weights
        return slope if self.cells.durations is None else slope + self.weight * self.cells.durations * self.predictor

    def _tied(self, ties: Ints) -> tuple[Bools, Ints]:
        """Which events are tied, and the place of each among the ties."""
        if not len(ties):
            return np.zeros(len(self.events), bool), np.empty(0, int)
        places = places_among(ties, self.at_events.places[0])
        return (is_tied := places >= 0), places[is_tied]

    def _tie_shares(self, levels: Levels, runs: Runs) -> tuple[Ints, Ints, Floats]:
        is_tied, places = self._tied(levels.ties)
        return (tied := self.events[is_tied]), runs.tie_places[places], self.risk[tied] * runs.tie_factors[places]


def in_two(values: Floats, quantum: float) -> Floats:
    """Rows that add up to the values: multiples of the quantum, and the rest. One row if there is no quantum."""
    if not quantum:
        return values[None]
    whole = np.round(values / quantum) * quantum
    return np.array([whole, values - whole])


class Scoring(NamedTuple):
    """What gives the clusters' scores in the parameters."""

    probe: Probe
    parts: list[tuple[Levels, Runs, Tables]]
    labels: Ints  # (parts, bins, terms)
    moves: dict[int, Tables]  # by part

    def products(self, batch: Batch) -> Floats:
        """`Position.move_products`, where no cluster spans partitions."""
        return gram(self.placed(batch)[1])

    def placed(self, batch: Batch) -> tuple[Any, Floats]:
        """The clusters' places among the cohort's, and their scores."""
        scores, found = np.zeros((self.labels.max(initial=-1) + 2, batch.clusters.max() + 1)), []
        for index, (levels, runs, tables) in enumerate(self.parts):
            rows = Weighed(batch, self.probe, index)
            rows.add_scores(levels, runs, tables, self.labels[index], scores)
            if index in self.moves:
                found.append(rows.by_cluster(rows.surplus(levels, runs, self.moves[index]), scores.shape[1]))
        return batch.cluster_places, np.vstack([*found, scores[:-1]])
