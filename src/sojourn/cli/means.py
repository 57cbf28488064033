"""The options that say what a command may use."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any


@contextmanager
def means(memory: str | None, scheduler: str | None, checkpoint: Path | None = None) -> Iterator[dict[str, Any]]:
    """The keywords for `fit` or `predict_to`: only those that are given, since a model need not stream."""
    from sojourn.engine.cluster import connected

    with nullcontext() if scheduler is None else connected(scheduler) as client:
        keywords = {"memory": memory, "client": client, "checkpoint": checkpoint}
        yield {name: value for name, value in keywords.items() if value is not None}
