"""The options that say what a command may use."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any


@contextmanager
def means(memory: str | None, scheduler: str | None) -> Iterator[dict[str, Any]]:
    """The keywords for `fit` or `predict_to`."""
    from sojourn.engine.cluster import connected

    with nullcontext() if scheduler is None else connected(scheduler) as client:
        yield {"memory": memory, "client": client}
