"""Keeping things on disk while a fit runs."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sojourn.errors import SojournError

Value = TypeVar("Value")

_ALIGNMENT = 64


class Scratch:
    """A file that only this user may read. It has no name, so it goes with the process however that ends."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder, self._lock = folder or tempfile.gettempdir(), threading.Lock()
        try:
            self._file = tempfile.TemporaryFile(dir=self._folder, prefix="sojourn-")  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from None
        weakref.finalize(self, self._file.raw.close)

    def keep(self, value: Value) -> Callable[[], Value]:
        """What it returns gives a copy of the value, whose arrays are read only as far as they are used."""
        import cloudpickle

        arrays: list[pickle.PickleBuffer] = []
        blocks = [memoryview(cloudpickle.dumps(value, 5, arrays.append)), *(array.raw() for array in arrays)]
        places = []
        try:
            with self._lock:
                start = self._padded(mmap.ALLOCATIONGRANULARITY)
                for block in blocks:
                    places.append((self._padded(_ALIGNMENT) - start, self._file.write(block)))
                self._file.flush()
        except OSError as error:
            raise self._failure(error) from None
        return _Kept(self, start, places)

    def read(self, start: int, places: list[tuple[int, int]]) -> Any:
        view = memoryview(mmap.mmap(self._file.fileno(), sum(places[-1]), access=mmap.ACCESS_COPY, offset=start))
        skeleton, *arrays = (view[at : at + size] for at, size in places)
        return pickle.loads(skeleton, buffers=arrays)

    def _padded(self, multiple: int) -> int:
        self._file.write(bytes(-self._file.tell() % multiple))
        return self._file.tell()

    def _failure(self, error: OSError) -> SojournError:
        return SojournError(
            f"Scratch data cannot be written in {self._folder}: {error.strerror or error}. Make room there for about "
            "three times the size of the unpacked table, or name another folder in TMPDIR."
        )


@dataclass(frozen=True)
class InMemory(Generic[Value]):
    value: Value

    def __call__(self) -> Value:
        return self.value


@dataclass(frozen=True)
class _Kept:
    scratch: Scratch
    start: int
    places: list[tuple[int, int]]

    def __call__(self) -> Any:
        return self.scratch.read(self.start, self.places)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that retires hands its partitions on, and its files cannot go with them."""
        return InMemory, (self(),)
