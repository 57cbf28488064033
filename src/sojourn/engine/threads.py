"""Map over partitions, then add.

Work is cut by the data alone and added in a fixed order, so no result depends on the number of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, reduce
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from sojourn.errors import ModelError

Part = TypeVar("Part")
Sums = TypeVar("Sums")

_this_thread = threading.local()


def thread_count() -> int:
    """The cores that this process may use, unless SOJOURN_THREADS says otherwise."""
    if allowed := getattr(_this_thread, "allowed", None):
        return int(allowed)
    if wanted := os.environ.get("SOJOURN_THREADS"):
        if not wanted.isdecimal() or int(wanted) < 1:
            raise ModelError(f'SOJOURN_THREADS is "{wanted}". Set it to a whole number, 1 or more, or unset it.')
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Overrule `thread_count` on this thread."""
    _this_thread.allowed = count
    try:
        yield
    finally:
        _this_thread.allowed = None


def each(work: Callable[[Part], Sums], parts: Sequence[Part], at_once: int = 1_000) -> Iterator[Sums]:
    """Yield `work(part)` in order, computed on all threads. Inside such work it is a plain loop.

    No more than `at_once` parts are begun and not yet taken.
    """
    threads = 1 if len(parts) < 2 or getattr(_this_thread, "is_worker", False) else thread_count()
    return map(work, parts) if threads == 1 else _side_by_side(work, parts, threads, at_once)


def _side_by_side(work: Callable[[Part], Sums], parts: Sequence[Part], threads: int, at_once: int) -> Iterator[Sums]:
    pool = _pool(threads, os.getpid())
    running: deque[Future[Sums]] = deque()
    try:
        for part in parts:
            running.append(pool.submit(work, part))
            if len(running) >= min(4 * threads, at_once):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:  # on Ctrl-C or an error, only the parts already begun run on
        for future in running:
            future.cancel()


def total(work: Callable[[Part], Sums], parts: Sequence[Part]) -> Sums:
    """Add `work(part)` over the parts."""
    return work(parts[0]) if len(parts) == 1 else add(each(work, parts))


def add(sums: Iterable[Sums]) -> Sums:
    """Add None, numbers, arrays or whatever else has +. Lists are joined, and tuples added field by field."""
    return reduce(_plus, sums)


def slices(length: int, size: int) -> list[slice]:
    """Cut range(length) into equal slices of at most `size`."""
    if length <= size:
        return [slice(0, length)]
    count = -(-length // size)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def dealt_out(items: Sequence[Part], count: int) -> list[Sequence[Part]]:
    """Cut into `count` runs of about one length, or fewer if some would be empty."""
    count = min(count, len(items))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


class _OneBlasThread:
    """Keeps BLAS's threads from competing with ours, and its sums from depending on their number.

    The limit is the whole process's, so of fits that overlap in time the first sets it and the last lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._counts = [(library, library.num_threads) for library in _blas_libraries()]
                for library, _ in self._counts:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._counts:
                    library.set_num_threads(count)


_one_blas_thread = _OneBlasThread()


def single_threaded_blas() -> AbstractContextManager[None]:
    return _one_blas_thread


def _plus(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(_plus, left, right))
    return None if left is None else left + right


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "sojourn", initializer=lambda: setattr(_this_thread, "is_worker", True))


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (compiled kernels use scipy's BLAS, which must be loaded to be limited)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
