"""`sojourn check`."""

from pathlib import Path

import sojourn


def check(model: Path, data: Path, /) -> int:
    """Check a model and a table without fitting: what will be used, what is thin, and every problem.

    Parameters
    ----------
    model
        A TOML model file.
    data
        The table, as `sojourn fit` takes it.
    """
    found = sojourn.check(model, data)
    print(found)
    return 0 if found.ok else 1
