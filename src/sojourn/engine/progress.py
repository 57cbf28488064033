"""Signs of life during long work, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_QUIET_SECONDS = 2.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class _Bar:
    """A progress bar that appears only once the work has proved slow, and only to a person."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._began = time.monotonic()
        self._display: Any = None

    def update(self, stage: str, share: float | None) -> None:
        if self._display is None:
            if time.monotonic() - self._began < _QUIET_SECONDS:
                return
            self._display = self._cleanup.enter_context(self._open())
            self._display.add_task(stage, total=1.0)
        self._display.update(0, description=stage, completed=min(share or 0.0, 0.99))

    @staticmethod
    def _open() -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        console = Console(stderr=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        unseen = not (console.is_terminal or console.is_jupyter)
        return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=unseen)


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def watched() -> Iterator[None]:
    """Let `report` calls made inside, on this thread, show a bar. Nested uses share the outermost one."""
    with ExitStack() as cleanup:
        if _bar.get() is None:
            cleanup.callback(_bar.reset, _bar.set(_Bar(cleanup)))
        yield


def report(stage: str, share: float | None = None) -> None:
    """Say what is being done, and what share of it (0 to 1) is finished."""
    if bar := _bar.get():
        bar.update(stage, share)
