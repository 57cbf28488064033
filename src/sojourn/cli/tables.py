"""Writing a command's table."""

import sys
from pathlib import Path
from typing import Any


def write_table(frame: Any, out: Path | None) -> None:
    """Write a frame to a file or, with none, as CSV to standard output."""
    from sojourn.results import export
    from sojourn.results.display import printable

    if out is not None:
        export.write_table(frame, out)
    else:
        sys.stdout.write(printable(export.as_csv(frame)) if sys.stdout.isatty() else export.as_csv(frame))
