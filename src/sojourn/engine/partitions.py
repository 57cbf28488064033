"""A cohort in parts, which may be in memory, on disk or on the workers of a cluster.

Work on a part may be sent to another machine, so it must refer to nothing large that it does not need.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeVar

from sojourn.engine.journal import Journal
from sojourn.engine.scratch import InMemory, Scratch
from sojourn.engine.threads import add, each, thread_count

Part = TypeVar("Part")
Other = TypeVar("Other")


class Partitions(ABC, Generic[Part]):
    """Parts never change: `mapped` and `extended` make new ones, which is how a cluster can make a lost one again."""

    journal = Journal()  # of a checkpoint; derived partitions share it

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def each(self, work: Callable[[Part], Other]) -> Iterator[Other]:
        """Yield `work(part)` in order, holding only a few at once."""

    @abstractmethod
    def total(self, work: Callable[[Part], Other]) -> Other:
        """Add `work(part)` in order: see `threads.add`."""

    @abstractmethod
    def mapped(self, work: Callable[[Part], Other]) -> "Partitions[Other]":
        """Compute new parts, and keep them."""

    @abstractmethod
    def extended(self, work: Callable[[Part], Other]) -> "Partitions[tuple[Part, Other]]":
        """Compute and keep something more beside each part."""

    @abstractmethod
    def viewed(self, work: Callable[[Part], Other]) -> "Partitions[Other]":
        """Parts that are computed each time that they are used."""

    @abstractmethod
    def paired(self, values: Sequence[Other]) -> "Partitions[tuple[Part, Other]]":
        """Each part beside its own value."""

    @abstractmethod
    def where(self, kept: Sequence[bool]) -> "Partitions[Part]":
        """Some of the parts."""

    def listed(self, work: Callable[[Part], Other]) -> list[Other]:
        return self.total(partial(_alone, work)) if len(self) else []


class Place(NamedTuple):
    """Where one machine keeps its parts."""

    spills: bool = False
    at_once: int = 1_000  # the most parts that may be in use
    folder: str | None = None

    def keeper(self) -> Callable[[Any], Callable[[], Any]]:
        return Scratch(self.folder).keep if self.spills else InMemory


class Local(Partitions[Part]):
    def __init__(self, loaders: Sequence[Callable[[], Part]], place: Place) -> None:
        self.loaders, self.place = loaders, place

    @staticmethod
    def of(part: Other) -> "Local[Other]":
        """Data that is in memory as a whole."""
        return Local([InMemory(part)], Place())

    def __len__(self) -> int:
        return len(self.loaders)

    def each(self, work: Callable[[Part], Other]) -> Iterator[Other]:
        if 2 * len(self.loaders) <= thread_count():  # the threads are of more use within a part
            return (work(load()) for load in self.loaders)
        return each(lambda load: work(load()), self.loaders, self.place.at_once)

    def total(self, work: Callable[[Part], Other]) -> Other:
        return add(self.each(work))

    def mapped(self, work: Callable[[Part], Other]) -> "Local[Other]":
        keep = self.place.keeper()
        return self.with_loaders(self.each(lambda part: keep(work(part))))

    def extended(self, work: Callable[[Part], Other]) -> "Local[tuple[Part, Other]]":
        return self._beside(self.mapped(work).loaders)

    def viewed(self, work: Callable[[Part], Other]) -> "Local[Other]":
        return self.with_loaders(partial(_applied, work, load) for load in self.loaders)

    def paired(self, values: Sequence[Other]) -> "Local[tuple[Part, Other]]":
        return self._beside(map(InMemory, values))

    def where(self, kept: Sequence[bool]) -> "Local[Part]":
        return self.with_loaders(compress(self.loaders, kept))

    def with_loaders(self, loaders: Iterable[Callable[[], Other]]) -> "Local[Other]":
        derived = Local(list(loaders), self.place)
        derived.journal = self.journal
        return derived

    def _beside(self, others: Iterable[Callable[[], Other]]) -> "Local[tuple[Part, Other]]":
        return self.with_loaders(partial(_both, *pair) for pair in zip(self.loaders, others, strict=True))


def _alone(work: Callable[[Part], Other], part: Part) -> list[Other]:
    return [work(part)]


def _applied(work: Callable[[Part], Other], load: Callable[[], Part]) -> Other:
    return work(load())


def _both(left: Callable[[], Any], right: Callable[[], Any]) -> tuple[Any, Any]:
    return left(), right()
