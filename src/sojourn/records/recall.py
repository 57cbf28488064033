"""A fit's link to its data, for the plots and checks that follow it in the same process."""

import os
from pathlib import Path
from typing import Any

import polars as pl


class Recall:
    """Refers to the arguments of `fit`, and copies no cells. It is not saved, and a pickle of it is empty."""

    def __init__(self, arguments: tuple[Any, ...] = ()) -> None:
        self._arguments = _snapshot(arguments)
        self._stamps = _stamps(self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recall, ()

    @property
    def arguments(self) -> tuple[Any, ...]:
        """Empty if there were none, or if a file among them has changed."""
        return self._arguments if _stamps(self._arguments) == self._stamps else ()


def _snapshot(data: Any) -> Any:
    """A frame that shares the cells, so that later edits to the user's own leave it alone."""
    if isinstance(data, tuple):
        return tuple(map(_snapshot, data))
    if isinstance(data, pl.DataFrame):
        return data.clone()
    return data.copy(deep=False) if hasattr(data, "iloc") else data


def _stamps(data: Any) -> list[tuple[int, int, int]]:
    if isinstance(data, tuple):
        return [stamp for each in data for stamp in _stamps(each)]
    if not isinstance(data, str | os.PathLike):
        return []
    files = [file.stat() for file in [Path(data), *sorted(Path(data).rglob("*"))] if file.is_file()]
    return [(file.st_ino, file.st_size, file.st_mtime_ns) for file in files]
