"""Checkpoints. A fit is the same from run to run, so it resumes by looking up the sums that it has already paid for.

The file is a series of MessagePack records, each after its length. It holds numbers, and runs no code.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import SojournError

_MARK = b"sojourn checkpoint\n"
_LENGTH = 8


class Journal:
    """One that remembers nothing."""

    def remembered(self, question: Sequence[Any], compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        """`question` lists the text, numbers and arrays that settle the answer, which is a list of arrays of floats."""
        return compute()


class Checkpoint(Journal):
    def __init__(self, path: str | os.PathLike[str], origin: dict[str, str]) -> None:
        """`origin` has a fingerprint of each thing that must stay the same, under the words for its being different."""
        self._path, self._lock = Path(path), threading.Lock()
        self._places: dict[bytes, int] = {}
        try:
            if self._path.exists() and self._path.stat().st_size:
                self._resume(origin)
            else:
                self._path.touch(0o600)
                self._append(origin, _MARK)
        except OSError as error:
            raise self._failure(error) from None

    def remembered(self, question: Sequence[Any], compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        key = hashlib.sha256(msgspec.msgpack.encode([_packed(each) for each in question])).digest()
        if key in self._places:
            with self._path.open("rb") as file:
                file.seek(self._places[key])
                return self._record(file)[1]
        answer = [np.asarray(each, float) for each in compute()]
        self._append([key, [_packed(each) for each in answer]])
        return answer

    def _resume(self, origin: dict[str, str]) -> None:
        with self._path.open("r+b") as file:
            try:
                found = (
                    msgspec.msgpack.decode(_block(file), type=dict[str, str])
                    if file.read(len(_MARK)) == _MARK
                    else None
                )
            except msgspec.DecodeError:
                found = None
            if found is None:
                raise SojournError(f"{self._path} is not a checkpoint, and would be lost. Name another file.")
            for other in (other for other, fingerprint in origin.items() if found.get(other) != fingerprint):
                raise SojournError(f"{self._path} is a checkpoint from {other}. Delete it, or name another file.")
            while True:
                place = file.tell()
                try:
                    self._places[self._record(file)[0]] = place
                except (msgspec.DecodeError, ValueError):  # the end, or a record that was cut short
                    file.truncate(place)
                    return

    @staticmethod
    def _record(file: Any) -> tuple[bytes, list[Floats]]:
        key, arrays = msgspec.msgpack.decode(_block(file), type=tuple[bytes, list[tuple[list[int], bytes]]])
        return key, [np.frombuffer(cells).reshape(shape).copy() for shape, cells in arrays]

    def _append(self, record: Any, prefix: bytes = b"") -> None:
        block = msgspec.msgpack.encode(record)
        try:
            with self._lock, self._path.open("ab") as file:
                file.write(prefix + len(block).to_bytes(_LENGTH) + hashlib.sha256(block).digest()[:_LENGTH] + block)
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> SojournError:
        return SojournError(f"The checkpoint {self._path} cannot be written: {error.strerror}. Check the folder.")


def _block(file: Any) -> bytes:
    """The next record, or nothing if it is damaged."""
    length, digest = int.from_bytes(file.read(_LENGTH)), file.read(_LENGTH)
    block = file.read(min(length, os.fstat(file.fileno()).st_size))
    return bytes(block) if hashlib.sha256(block).digest()[:_LENGTH] == digest else b""


def _packed(value: Any) -> Any:
    return value if value is None or isinstance(value, str) else (np.shape(value), np.asarray(value, float).tobytes())
