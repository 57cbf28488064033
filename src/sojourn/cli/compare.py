"""`sojourn compare`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import sojourn
from sojourn.cli.outputs import check_output, write_or_print
from sojourn.errors import SojournError
from sojourn.printable import printable


def compare(
    *files: Path,
    pieces: Annotated[list[int] | None, Parameter(consume_multiple=True, negative=())] = None,
    folds: int = 5,
    random_state: int = 0,
    out: Path | None = None,
) -> None:
    """Compare jump processes by cross-validation over subjects.

    Parameters
    ----------
    files
        Model files, and then the table. One model alone is compared with its factored and single-chain rivals.
    pieces
        Try each model with each of these numbers of baseline pieces.
    folds
        The number of folds.
    random_state
        The seed of the folds.
    out
        Write to this CSV or Parquet file, rather than print.
    """

    if len(files) < 2:
        raise SojournError("Give one or more model files, and then the table.")
    check_output(out, *files)
    models = {str(path): sojourn.read_model(path) for path in files[:-1]}
    compared = models if len(models) > 1 else models.popitem()[1]
    table = sojourn.compare(compared, files[-1], pieces, folds=folds, random_state=random_state)
    if out:
        write_or_print(table, out)
    else:
        print(printable(table.to_string(index=False, float_format="{:.4f}".format)))
