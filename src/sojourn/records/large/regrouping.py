"""Bringing each subject's rows together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Floats, Ints, distinct
from sojourn.engine.partitions import Local, Place
from sojourn.engine.threads import slices
from sojourn.records.cells import tidy
from sojourn.records.large.portions import Legend, Packed, Portion
from sojourn.records.large.shelves import Piece
from sojourn.records.table import Table


def keys_of(ids: pl.Series) -> Ints:
    """A hash of each id, the same however a file stores it. Different ids may share one."""
    if ids.dtype.is_numeric():
        return _mixed(ids.cast(pl.Float64).fill_nan(0).fill_null(0))
    text = tidy(ids)
    numbers = text.cast(pl.Float64, strict=False)
    return np.where(numbers.is_null(), text.hash(), _mixed(numbers.fill_nan(0).fill_null(0)))


def draws_of(ids: pl.Series) -> Floats:
    """A number between 0 and 1 for each id, as if at random. Samples drawn by it do not depend on the partitions."""
    return (keys_of(ids) >> np.uint64(40)) / 2**24


class Plan(NamedTuple):
    """How one machine's rows become partitions."""

    legend: Legend
    subject: str | None
    partitions: int
    length: int  # of a partition, in rows
    place: Place

    def portions(self, pieces: Iterable[Piece], folder: str | None = None) -> Local[Table]:
        """Without subjects, the rows keep their order."""
        place = self.place._replace(folder=folder)
        keep = place.keeper()
        groups: list[list[Callable[[], Packed]]] = [[] for _ in range(self.partitions if self.subject else 0)]
        for piece in pieces:
            if self.subject is None:
                groups += [[keep(Packed.of(rows))] for rows in _evenly_cut(piece(), self.length)]
            else:
                for home, rows in _dealt(piece(), self.subject, self.partitions):
                    groups[home].append(keep(Packed.of(rows)))
        return Local([partial(_joined, self.legend, group) for group in groups if group], place)


def shared_out(pieces: Sequence[Sequence[Piece]], keys: Sequence[Sequence[Ints]], subject: str) -> list[list[Piece]]:
    """Give a subject who is in the pieces of several workers to one of them, who then reads those rows too.

    `keys` are the distinct ones of each worker's pieces.
    """
    held = np.sort(np.concatenate([distinct(np.concatenate(own)) for own in keys]))
    strays = distinct(held[1:][held[1:] == held[:-1]])
    owners = (strays >> np.uint64(32)).astype(int) % len(pieces)
    shares: list[list[Piece]] = [[] for _ in pieces]
    for reader, (own_pieces, own_keys) in enumerate(zip(pieces, keys, strict=True)):
        for piece, its_keys in zip(own_pieces, own_keys, strict=True):
            is_here = its_keys[np.minimum(np.searchsorted(its_keys, strays), len(its_keys) - 1)] == strays
            for worker in {reader, *np.flatnonzero(np.bincount(owners[is_here])).tolist()}:
                is_home = worker == reader
                listed = strays[is_here & ((owners == worker) != is_home)]
                shares[worker].append(partial(_filtered, piece, subject, listed, not is_home))
    return shares


def distinct_keys(subject: str, piece: Piece) -> Ints:
    return distinct(keys_of(piece()[subject].rle().struct.field("value")))


def _filtered(piece: Piece, subject: str, keys: Ints, are_wanted: bool) -> pl.DataFrame:
    frame = piece()
    return (
        frame.filter(pl.Series(keys_of(frame[subject])).is_in(pl.Series(keys).implode()) == are_wanted)
        if len(keys)
        else frame
    )


def _evenly_cut(frame: pl.DataFrame, length: int) -> list[pl.DataFrame]:
    return [frame[rows] for rows in slices(frame.height, length) if frame.height]


def _dealt(frame: pl.DataFrame, subject: str, count: int) -> Iterator[tuple[int, pl.DataFrame]]:
    homes = (keys_of(frame[subject]) % np.uint64(count)).astype(np.min_scalar_type(count))
    frame, sizes = frame[np.argsort(homes, kind="stable")], np.bincount(homes)
    for home, stop in zip(np.flatnonzero(sizes), np.cumsum(sizes[sizes > 0]), strict=True):
        yield int(home), frame[int(stop - sizes[home]) : int(stop)]


def _joined(legend: Legend, fragments: list[Callable[[], Packed]]) -> Table:
    return Portion(legend, pl.concat([load().frame() for load in fragments], how="vertical_relaxed", rechunk=True))


def _mixed(numbers: pl.Series) -> Any:
    """Steele, Lea and Flood's SplitMix64, on the numbers' bits."""
    bits = (numbers.to_numpy() + 0.0).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
