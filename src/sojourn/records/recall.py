"""A fit's link to its data, for the plots and checks that follow it in the same process."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sojourn.errors import SojournError
from sojourn.records.formats.parquet import parquet_files_in
from sojourn.records.reading import file_and_sheet

_STAMPED_ROWS = 100


class Recall:
    """Refers to the arguments of `fit`, and copies no cells. It is not saved, and a pickle of it is empty."""

    def __init__(self, arguments: tuple[Any, ...] = ()) -> None:
        self._arguments = _snapshot(arguments)
        self._stamps = _stamps(self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recall, ()

    @property
    def arguments(self) -> tuple[Any, ...]:
        """Empty if there were none, or if a file or an array among them has changed."""
        return self._arguments if _stamps(self._arguments) == self._stamps else ()

    def protect(self, path: str | os.PathLike[str], *others: Any) -> None:
        """Refuse to write over the fit's data, or over `others`."""
        if is_among(path, (*self._arguments, *others)):
            raise SojournError(f"{path} holds the data, which would be lost. Write to another file.")


def is_among(path: str | os.PathLike[str], data: Any) -> bool:
    """Whether writing there would replace a file that some data, or a tuple of them, is read from."""
    return Path(path).exists() and any(map(Path(path).samefile, _files(data)))


def _snapshot(data: Any) -> Any:
    """A frame that shares the cells, so that later edits to the user's own leave it alone."""
    if isinstance(data, tuple):
        return tuple(map(_snapshot, data))
    if isinstance(data, pl.DataFrame):
        return data.clone()
    return data.copy(deep=False) if hasattr(data, "iloc") else data


def _files(data: Any) -> list[Path]:
    if isinstance(data, tuple):
        return [file for each in data for file in _files(each)]
    if not isinstance(data, str | os.PathLike):
        return []
    path = file_and_sheet(Path(data))[0]
    return [file for file in [path, *parquet_files_in(path)] if file.is_file()]


def _stamps(data: Any) -> list[Any]:
    """What an edit in place would change: a file's size and time, or some evenly spaced rows of an array."""
    if isinstance(data, tuple):
        return list(map(_stamps, data))
    if isinstance(values := getattr(data, "data", None) if hasattr(type(data), "nnz") else data, np.ndarray):
        return [hash(values[:: len(values) // _STAMPED_ROWS + 1].tobytes())]
    return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(Path.stat, _files(data))]
