"""Where a partition's rows lie among the slots of the whole cohort.

A row is at risk in all the slots up to its stop, less all those up to its entry. So it adds to a few places only, and
the running sums are taken once, after the partitions have been added.
"""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.baselines.kinds import AnyBaseline
from sojourn.engine.kernel import kernel
from sojourn.engine.scattered import Scattered
from sojourn.hazards.slots.grids import Axis, Pieces, Stays, locate
from sojourn.hazards.slots.smooth import fine_times

_NODES = (1 - np.cos(np.pi * (2 * np.arange(6) + 1) / 11)) / 2  # in a cell (0, 1]
_GROWTH = 1.1  # of cells near 0, where a rate may be infinite
_MOST_GROWING_CELLS = 1_000
_CELLS_A_SPAN = 16


class Stencils(NamedTuple):
    """Row r counts weights[k, r] times in every slot of its stratum up to places[k, r]."""

    size: int
    places: Ints
    weights: Floats
    stops: int  # how many of a row's places stand for its stop; the others stand for its entry

    @classmethod
    def at_times(cls, axis: Axis, stays: Stays) -> "Stencils":
        last, first = (locate(axis.starts, axis.times, stays.stratum, times) for times in (stays.stop, stays.entry))
        if (first == axis.starts[stays.stratum]).all():
            return cls(len(axis), last[None], np.ones((1, len(last))), 1)
        return cls(len(axis), np.array([last, first]), np.outer([1.0, -1.0], last > first), 1)

    @classmethod
    def on_nodes(cls, axis: Axis, stays: Stays) -> "Stencils":
        """On an axis of `node_times`, what is smooth in time is interpolated between the nodes of a cell."""
        edges, base = axis.times[1 : axis.starts[1] : len(_NODES)], axis.starts[stays.stratum] + 2
        places, weights = [], []
        for times, sign in ((stays.stop, 1), (stays.entry, -1))[: 1 + (stays.entry > 0).any()]:
            cell = np.clip(np.searchsorted(edges, times) - 1, 0, len(edges) - 2)
            share = (np.maximum(times, 0) - edges[cell]) / (edges[cell + 1] - edges[cell])
            for k, node in enumerate(_NODES):
                basis = np.prod([(share - other) / (node - other) for other in _NODES if other != node], axis=0)
                places.append(np.where(times > 0, base + cell * len(_NODES) + k, base - 1))
                weights.append(sign * np.where(times > 0, basis, k == 0))
        return cls(len(axis), np.array(places, np.uint32), np.array(weights), len(_NODES))

    def pooled(self, firsts: Ints, clock: Floats) -> "Stencils":
        """On runs of slots, in each of which a row counts for the share of the `clock`'s advance that it sees."""
        places, weights = np.empty((2, *self.places.shape), np.uint32), np.empty((2, *self.places.shape))
        for k in range(len(self.places)):
            _pool(self.places[k], self.weights[k], firsts, clock, places[0, k], weights[0, k], weights[1, k])
        np.subtract(np.maximum(places[0], 1), 1, out=places[1])
        shape = (2 * len(self.places), self.places.shape[1])
        return Stencils(len(firsts), places.reshape(shape), weights.reshape(shape), 1)

    def gather(self, values: Floats, risk: Floats) -> Scattered:
        if self.size > self.places.size:
            terms = (values[:, None] * (self.weights * risk)).reshape(len(values), self.places.size)
            return Scattered(self.size, self.places.ravel(), terms)
        table = np.zeros((len(values), self.size))
        _scatter(values, self.places, self.weights * risk, table)
        return Scattered(self.size, None, table)

    def spread(self, running: Floats, risk: Floats) -> Floats:
        """risk * the sum over each row's slots, given the `running` sums of the slots' values."""
        out = np.zeros((len(running), len(risk)))
        _read(running, self.places, self.weights * risk, out)
        return out

    def at_stops(self, rows: Ints) -> "Stencils":
        """For events: `gather` then counts them by slot, and `spread` looks up plain values."""
        places, weights = self.places[: self.stops].take(rows, axis=1), self.weights[: self.stops].take(rows, axis=1)
        return Stencils(self.size, places, weights if self.stops > 1 else np.ones(places.shape), self.stops)


class OnPieces(NamedTuple):
    """As `Stencils`, for the sieve's pieces, which are few enough to do without running sums."""

    pieces: Pieces

    def gather(self, values: Floats, risk: Floats) -> Scattered:
        return Scattered(len(self.pieces), None, self.pieces.gather(values, risk)[0])

    def spread(self, values: Floats, risk: Floats) -> Floats:
        return self.pieces.spread(values, risk)[0]

    def at_stops(self, rows: Ints) -> Stencils:
        return Stencils(len(self.pieces), self.pieces.last[rows][None], np.ones((1, len(rows))), 1)


def node_times(form: AnyBaseline, earliest: float, end: float) -> Floats:
    """0, and then the nodes of cells so short that a smooth baseline is a polynomial in each, to about 1e-10."""
    growing = min(int(np.log(end / earliest) / np.log(_GROWTH)) + 2, _MOST_GROWING_CELLS)
    spans = np.unique(np.clip([0, *form.breaks, end], 0, end))
    fine = np.linspace(spans[:-1], spans[1:], _CELLS_A_SPAN + 1).ravel()
    edges = np.unique(np.r_[fine_times(form, end), fine, np.geomspace(earliest, end, growing)])
    edges = edges[(np.diff(edges, append=np.inf) > 1e-9 * edges) | np.isin(edges, spans)]
    nodes = edges[:-1, None] + np.diff(edges)[:, None] * _NODES
    nodes[:, -1] = edges[1:]
    return np.r_[0.0, nodes.ravel()]


@kernel
def from_the_end(starts: Ints, table: Floats) -> None:
    """Turn what `Stencils` gather into sums over each slot's rows."""
    for j in range(len(table)):
        for stratum in range(len(starts) - 1):
            sums, running = table[j, starts[stratum] : starts[stratum + 1]], 0.0
            for u in range(len(sums) - 1, 0, -1):
                running += sums[u]
                sums[u] = running
            sums[0] = 0.0


@kernel
def places_among(listed: Ints, slots: Ints) -> Ints:
    """Where each slot is in an increasing list, or -1. Each search leaps on from the last, as slots mostly increase."""
    places, low = np.empty(len(slots), np.int64), 0
    for i in range(len(slots)):
        low, leap = low if listed[low] <= slots[i] else 0, 16
        while low + leap < len(listed) and listed[low + leap] <= slots[i]:
            low, leap = low + leap, 2 * leap
        while leap > 1:
            leap //= 2
            low += leap * (listed[min(low + leap, len(listed) - 1)] <= slots[i] and low + leap < len(listed))
        places[i] = low if listed[low] == slots[i] else -1
    return places


@kernel
def _scatter(values: Floats, places: Ints, factors: Floats, table: Floats) -> None:
    for j in range(len(values)):
        column, sums = values[j], table[j]
        for row in range(len(column)):
            for k in range(len(places)):
                sums[places[k, row]] += column[row] * factors[k, row]


@kernel
def _read(table: Floats, places: Ints, factors: Floats, out: Floats) -> None:
    for j in range(len(table)):
        for k in range(len(places)):
            values, where, times, target = table[j], places[k], factors[k], out[j]
            for row in range(len(target)):
                target[row] += values[where[row]] * times[row]


@kernel
def _pool(slots: Ints, weights: Floats, firsts: Ints, clock: Floats, runs: Ints, own: Floats, rest: Floats) -> None:
    run = 0
    for row in range(len(slots)):
        slot = np.int64(slots[row])
        if not (firsts[run] <= slot and (run + 1 == len(firsts) or slot < firsts[run + 1])):
            run = int(np.searchsorted(firsts, slot, side="right")) - 1
        last, share = (firsts[run + 1] if run + 1 < len(firsts) else len(clock)) - 1, 1.0
        if slot < last:
            since = clock[firsts[run] - 1]
            share = min(max((clock[slot] - since) / max(clock[last] - since, 1e-300), 0.0), 1.0)
        runs[row], own[row], rest[row] = run, weights[row] * share, weights[row] * (1 - share)
