"""Whether data is to be read whole or in partitions, and how large those are."""

import hashlib
import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import ceil, inf
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

import sojourn
from sojourn.engine.budget import free_memory, room_within, size_in_bytes, spelled_size
from sojourn.engine.journal import Checkpoint
from sojourn.engine.partitions import Local, Partitions, Place
from sojourn.engine.progress import report
from sojourn.engine.scratch import InMemory
from sojourn.engine.threads import dealt_out
from sojourn.errors import DataError
from sojourn.records.large.regrouping import Plan, distinct_keys, keys_of, shared_out
from sojourn.records.large.shelves import DaskShelf, Piece, Shelf, TableShelf, is_dask_frame, pandas_pieces, shelf_of
from sojourn.records.reading import read_table
from sojourn.records.table import Table

if TYPE_CHECKING:
    from sojourn.engine.cluster import Cluster

_SURELY_FITS = 100_000  # rows
_SMALL_FILE = 2_000_000  # bytes
_MOST_ROWS = 150_000  # of a partition; larger ones fall out of the cache
_LEAST_PARTS_IN_ROOM = 8
_MOST_AUTOMATIC_BUDGET = 4_000_000_000
_PARTS_A_PIECE = 8  # rows as they are read take less room than rows at work
_LEAST_ROOM_FOR_SUMS = 200_000_000


class Means(NamedTuple):
    """What a fit may use: see `docs/large-cohorts.md`."""

    memory: str | int | None = None
    client: Any = None
    checkpoint: str | os.PathLike[str] | None = None

    @property
    def are_given(self) -> bool:
        return any(each is not None for each in self)


class Needs(NamedTuple):
    """What a model asks of a table."""

    columns: list[str]  # that it names; those that the table lacks are passed over
    subject: str | None
    row_bytes: Callable[[Table], float]  # the memory for each row of a fit, judged from some rows
    takes_the_rest: bool = False
    settings: Callable[[], Any] = dict  # in plain form, for a checkpoint


class Room(NamedTuple):
    """The memory for the sums that this process holds."""

    table: str
    size: float

    def require(self, size: float, what: str, remedy: str) -> None:
        if size > self.size:
            raise DataError(
                f"{self.table} has {what}, whose sums need {spelled_size(size)}, and the memory budget leaves "
                f"{spelled_size(self.size)} for them. Raise it, or {remedy}."
            )


class Partitioned(NamedTuple):
    tables: Partitions[Table]
    sample: Table
    room: Room
    is_whole: bool = False  # whether it is one table in memory, which is then its own sample

    @classmethod
    def whole(cls, data: Any, wanted: Collection[str]) -> "Partitioned":
        table = read_table(data, wanted)
        return cls(Local.of(table), table, Room(table.name, inf), True)

    @property
    def details(self) -> dict[str, int]:
        """For the result."""
        return {} if self.is_whole else {"partitions": len(self.tables)}


def partitioned(data: Any, needs: Needs, means: Means) -> Partitioned | None:
    """None if the data is best read whole."""
    if not means.are_given and _is_small(data):
        return None
    budget = None if means.memory is None else size_in_bytes(means.memory)
    shelf, is_forced = shelf_of(data, needs.columns), means.client is not None or means.checkpoint is not None
    is_forced |= isinstance(shelf, DaskShelf)
    if not is_forced and (shelf is None or (budget is None and shelf.rows < _SURELY_FITS)):
        return None
    shelf = shelf or TableShelf(read_table(data, needs.columns))
    sample, named = shelf.sample, shelf.spelled([*needs.columns, needs.subject])
    columns = list(dict.fromkeys(filter(None, sample.columns) if needs.takes_the_rest else named.values()))
    subject = named.get(needs.subject or "")
    row_bytes = needs.row_bytes(sample) + 32 * len(columns)
    room = room_within(budget) if budget else int(0.8 * free_memory())
    if not is_forced and shelf.rows * row_bytes < room:
        return None

    report("Reading")
    if means.client is None:
        plan = _plan(shelf, subject, shelf.rows, row_bytes, room if budget else _automatic(room))
        tables: Partitions[Table] = plan.portions(shelf.pieces(columns, _piece_length(plan)))
    else:
        from sojourn.engine.cluster import Cluster

        cluster = Cluster(means.client)
        own = room if budget else _automatic(room_within(cluster.memory or room) // 2)
        plan = _plan(shelf, subject, ceil(shelf.rows / len(cluster.workers)), row_bytes, own)
        tables = _on_workers(cluster, shelf, columns, plan)
    if not len(tables):
        raise DataError(f"{sample.name} has no rows. Check that it is the right table.")
    if means.checkpoint is not None:
        tables.journal = Checkpoint(means.checkpoint, _origin(tables, needs.settings()))
    return Partitioned(tables, sample, Room(sample.name, max(room, _LEAST_ROOM_FOR_SUMS)))


def _is_small(data: Any) -> bool:
    if hasattr(type(data), "shape") and not is_dask_frame(data):
        return bool(data.shape[0] < _SURELY_FITS)
    return isinstance(data, str | os.PathLike) and Path(data).is_file() and Path(data).stat().st_size < _SMALL_FILE


def _automatic(room: int) -> int:
    return min(room, _MOST_AUTOMATIC_BUDGET)


def _plan(shelf: Shelf, subject: str | None, rows: int, row_bytes: float, room: int) -> Plan:
    """Parts at work get half of the room, and sums the other half."""
    count = max(1, ceil(rows / max(1, min(_MOST_ROWS, room / _LEAST_PARTS_IN_ROOM / row_bytes))))
    length = max(1, ceil(rows / count))
    place = Place(rows * row_bytes > room, max(2, int(room / 2 / (length * row_bytes))))
    return Plan(shelf.legend, subject, count, length, place)


def _piece_length(plan: Plan) -> int:
    """Long, since a Parquet row group is fetched whole for any of its rows; and such that a share is whole pieces."""
    return ceil(plan.partitions * plan.length / ceil(plan.partitions / _PARTS_A_PIECE))


def _on_workers(cluster: "Cluster", shelf: Shelf, columns: list[str], plan: Plan) -> Partitions[Table]:
    workers, length = len(cluster.workers), _piece_length(plan)
    if isinstance(shelf, DaskShelf):
        frame = shelf.frame[columns]
        if plan.subject:
            keys = frame[plan.subject].map_partitions(_pandas_keys, meta=("\0key", "uint64"))
            frame = frame.assign(**{"\0key": keys}).shuffle("\0key", npartitions=max(frame.npartitions, workers))
        inputs = dealt_out(cluster.client.compute(frame.to_delayed()), workers)
        return cluster.started([partial(_from_frames, plan, columns, length)] * len(inputs), inputs)
    shares: Sequence[Sequence[Piece]] = dealt_out(list(shelf.pieces(columns, length)), workers)
    if plan.subject and len(shares) > 1:
        ids = dealt_out(list(shelf.pieces([plan.subject], length)), workers)
        keys = cluster.started([partial(_as_parts, each) for each in ids], [None] * len(ids))
        shares = shared_out(shares, dealt_out(keys.listed(partial(distinct_keys, plan.subject)), workers), plan.subject)
    return cluster.started([partial(_from_pieces, plan, each) for each in shares], [None] * len(shares))


def _from_frames(plan: Plan, columns: list[str], length: int, frames: Collection[Any], folder: str) -> Local[Table]:
    return plan.portions(pandas_pieces(frames, columns, length), folder)


def _from_pieces(plan: Plan, pieces: Sequence[Piece], _: None, folder: str) -> Local[Table]:
    return plan.portions(pieces, folder)


def _as_parts(pieces: Sequence[Piece], _: None, folder: str) -> Local[Piece]:
    return Local(list(map(InMemory, pieces)), Place())


def _pandas_keys(ids: Any) -> Any:
    return type(ids)(keys_of(read_table(ids.to_frame("id")).raw("id")), ids.index)


def _origin(tables: Partitions[Table], settings: Any) -> dict[str, str]:
    import polars

    return {
        "another version of sojourn or polars": f"{sojourn.__version__} {polars.__version__}",
        "another model": hashlib.sha256(msgspec.json.encode(settings)).hexdigest(),
        "other data": hashlib.sha256(str(tables.total(methodcaller("digest"))).encode()).hexdigest(),
    }
