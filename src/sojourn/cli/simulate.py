"""`sojourn simulate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import sojourn
from sojourn.cli.outputs import check_output, write_or_print
from sojourn.errors import ModelError


def simulate(
    fit: Path,
    subjects: str,
    /,
    *,
    times: Annotated[list[float] | None, Parameter(consume_multiple=True, negative=())] = None,
    paths: Annotated[bool, Parameter(negative=())] = False,
    random_state: int = 0,
    out: Path | None = None,
) -> None:
    """Simulate a cohort from a saved JumpProcess.

    Parameters
    ----------
    fit
        A file written by `sojourn fit --out`.
    subjects
        A table of subjects with their covariates, or just their number.
    times
        The times of the visits. Left out: those of the table's rows.
    paths
        Give every jump a row, with all true states.
    random_state
        The seed.
    out
        Write to this CSV or Parquet file, rather than print.
    """

    check_output(out, fit, Path(subjects))
    model = sojourn.load(fit)
    if not hasattr(model, "simulate"):
        raise ModelError(f"{fit} holds a {type(model).__name__}, and only a JumpProcess can be simulated.")
    who = int(subjects) if subjects.isdecimal() else subjects
    write_or_print(model.simulate(who, times, paths=paths, random_state=random_state), out)
