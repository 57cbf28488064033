"""Partitions on the workers of a Dask cluster.

Each worker has one share: `Local` partitions that a chain of tasks has made. If it dies, Dask runs that chain again.
"""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from operator import methodcaller
from typing import Any, NamedTuple, TypeVar

import sojourn
from sojourn.engine.partitions import Local, Partitions
from sojourn.engine.threads import add, single_threaded_blas, using_threads
from sojourn.errors import ModelError, SojournError

Part = TypeVar("Part")
Other = TypeVar("Other")

_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_WORKERS = 30


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ModelError("A cluster needs Dask. Install sojourn with its extra, sojourn[dask].") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it would add a traceback to our message
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = "" if isinstance(error, OSError) else f" ({error})"
        raise SojournError(
            f"No Dask scheduler answers at {address}{cause}. Give the address that `dask scheduler` prints, such as "
            "tcp://127.0.0.1:8786."
        ) from None
    with client:
        yield client


class Share(NamedTuple):
    future: Any
    worker: str  # where it was last seen
    length: int = 1


class Cluster:
    def __init__(self, client: Any) -> None:
        if not hasattr(client, "scheduler_info"):
            raise ModelError(f"client is a {type(client).__name__}. Give a dask.distributed.Client.")
        self.client, self._address = client, getattr(client.scheduler, "address", "the client's address")
        with self._watching():
            if client.status != "running":
                raise OSError
            try:
                client.wait_for_workers(1, _SECONDS_FOR_WORKERS)
            except TimeoutError:
                raise SojournError(
                    f"The scheduler at {self._address} has no workers. Start some with `dask worker`."
                ) from None
            found = client.run(_description, on_error="return")
        for worker, description in found.items():
            if isinstance(description, Exception) or description[0] != _versions():
                raise SojournError(
                    f"The worker at {worker} needs {_versions()}, as here. Install them, and restart it."
                )
        self.workers = sorted(found)
        self.memory = min((limit for _, limit in found.values() if limit), default=None)  # of the smallest worker

    def started(self, makers: Sequence[Callable[..., Local[Part]]], inputs: Sequence[Any]) -> "Remote[Part]":
        """A share for each worker, made from its inputs, which may hold futures, and the worker's own folder."""
        shares = [Share(each, worker) for each, worker in zip(inputs, self.workers, strict=False)]
        return Remote(self, self.awaited(self.changed(shares, [_Starter(maker) for maker in makers])))

    def changed(self, shares: Sequence[Share], steps: Sequence[Callable[[Any], Any]]) -> list[Share]:
        with self._watching():
            return [share._replace(future=self._submit(share, step)) for share, step in zip(shares, steps, strict=True)]

    def awaited(self, shares: Sequence[Share]) -> list[Share]:
        pairs = zip(shares, self.results(shares, _whereabouts), strict=True)
        return [Share(share.future, *found) for share, found in pairs]

    def results(self, shares: Sequence[Share], job: Callable[[Any], Other]) -> Iterator[Other]:
        with self._watching():
            futures = [self._submit(share, job) for share in shares]
            while futures:
                yield futures.pop(0).result()

    def _submit(self, share: Share, job: Callable[[Any], Any]) -> Any:
        where = {"workers": [share.worker], "allow_other_workers": True}
        return self.client.submit(_run, job, share.future, pure=False, **where)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except KilledWorker:
            raise SojournError(
                "Workers keep dying on the same task, most likely for lack of memory. Give a smaller memory budget."
            ) from None
        except (CancelledError, OSError):
            raise SojournError(
                f"The scheduler at {self._address} does not answer. Restart it, and fit again."
            ) from None


class Remote(Partitions[Part]):
    def __init__(self, cluster: Cluster, shares: list[Share]) -> None:
        self._cluster, self._shares = cluster, [share for share in shares if share.length]

    def __len__(self) -> int:
        return sum(share.length for share in self._shares)

    def each(self, work: Callable[[Part], Other]) -> Iterator[Other]:
        for share in self.mapped(work)._shares:
            for index in range(share.length):
                yield from self._cluster.results([share], partial(_loaded, index))

    def total(self, work: Callable[[Part], Other]) -> Other:
        return add(self._cluster.results(self._shares, methodcaller("total", work)))

    def mapped(self, work: Callable[[Part], Other]) -> "Remote[Other]":
        return self._derived(self._cluster.awaited(self._changed("mapped", [work] * len(self._shares))))

    def extended(self, work: Callable[[Part], Other]) -> "Remote[tuple[Part, Other]]":
        return self._derived(self._cluster.awaited(self._changed("extended", [work] * len(self._shares))))

    def viewed(self, work: Callable[[Part], Other]) -> "Remote[Other]":
        return self._derived(self._changed("viewed", [work] * len(self._shares)))

    def paired(self, values: Sequence[Other]) -> "Remote[tuple[Part, Other]]":
        return self._derived(self._changed("paired", self._dealt(values)))

    def where(self, kept: Sequence[bool]) -> "Remote[Part]":
        pairs = zip(self._changed("where", dealt := self._dealt(kept)), dealt, strict=True)
        return self._derived([share._replace(length=sum(own)) for share, own in pairs])

    def _dealt(self, values: Sequence[Any]) -> list[Any]:
        ends = accumulate((share.length for share in self._shares), initial=0)
        return [values[start:stop] for start, stop in pairwise(ends)]

    def _changed(self, method: str, arguments: list[Any]) -> list[Share]:
        return self._cluster.changed(self._shares, [methodcaller(method, argument) for argument in arguments])

    def _derived(self, shares: list[Share]) -> "Remote[Any]":
        derived: Remote[Any] = Remote(self._cluster, shares)
        derived.journal = self.journal
        return derived


class _Starter:
    def __init__(self, maker: Callable[..., Any]) -> None:
        self._maker = maker

    def __call__(self, inputs: Any) -> Any:
        from distributed import get_worker

        return self._maker(inputs, get_worker().local_directory)


def _run(job: Callable[[Any], Other], share: Any) -> Other:
    from distributed import get_worker

    with using_threads(get_worker().state.nthreads), single_threaded_blas():
        return job(share)


def _loaded(index: int, share: Local[Part]) -> Part:
    return share.loaders[index]()


def _whereabouts(share: Local[Any]) -> tuple[str, int]:
    from distributed import get_worker

    return get_worker().address, len(share)


def _description(dask_worker: Any) -> tuple[str, int | None]:
    return _versions(), dask_worker.memory_manager.memory_limit


def _versions() -> str:
    import polars  # whose hashes say where a subject belongs

    return f"sojourn {sojourn.__version__} and polars {polars.__version__}"
