"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polars.exceptions import ComputeError

from sojourn.errors import SojournError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write. It takes the place of `path` once it is whole and on disk."""
    target = Path(path).resolve()
    try:
        if target.exists() and not target.is_file():
            raise SojournError(f"{path} is not an ordinary file. Give the path of a file to write.")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".sojourn-") as folder:
            draft = Path(folder, target.name)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except (OSError, ComputeError) as error:  # polars raises the second for a Parquet file
        cause = getattr(error, "strerror", None) or error
        raise SojournError(f"{path} cannot be written: {cause}. Nothing was changed; check the folder.") from None
