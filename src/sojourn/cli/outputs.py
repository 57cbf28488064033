"""Where a command writes. That is checked before the work begins."""

import sys
from pathlib import Path
from typing import Any

from sojourn.errors import SojournError
from sojourn.printable import printable


def check_output(path: Path | None, *inputs: Path | None) -> None:
    if path is None:
        return
    from sojourn.records.reading import STANDARD_INPUT
    from sojourn.records.recall import is_among

    if is_among(path, tuple(Path("/dev/stdin") if str(each) == STANDARD_INPUT else each for each in inputs)):
        raise SojournError(f"{path} is one of this command's inputs, and would be lost. Write to another file.")
    if not path.parent.is_dir():
        raise SojournError(f"{path} cannot be written: there is no folder {path.parent}. Create it first.")


def check_outputs(paths: list[Path | None], *inputs: Path | None) -> None:
    wanted = [path for path in paths if path]
    for place, path in enumerate(wanted):
        check_output(path, *inputs)
        if path.resolve() in map(Path.resolve, wanted[:place]):
            raise SojournError(f"{path} is named for two outputs, so one would be lost. Give each its own file.")


def write_or_print(frame: Any, out: Path | None) -> None:
    """Write a frame to a file or, with none, as CSV to standard output."""
    from sojourn.results import export

    if out is not None:
        export.write_table(frame, out)
    else:
        sys.stdout.write(printable(export.as_csv(frame)) if sys.stdout.isatty() else export.as_csv(frame))
