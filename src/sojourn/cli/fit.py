"""`sojourn fit`."""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import sojourn
from sojourn.cli.means import means
from sojourn.cli.outputs import check_outputs
from sojourn.engine.progress import say
from sojourn.printable import printable

NOT_CONVERGED = 3


def fit(
    model: Path,
    data: Path,
    /,
    *,
    json: Annotated[bool, Parameter(negative=())] = False,
    out: Path | None = None,
    report: Path | None = None,
    table: Path | None = None,
    memory: str | None = None,
    scheduler: str | None = None,
    checkpoint: Path | None = None,
) -> int:
    """Fit a model to a table and print the summary.

    Parameters
    ----------
    model
        A TOML model file.
    data
        A CSV, TSV or Parquet file, or a folder of Parquet files.
    json
        Print the result as JSON instead; notes go to standard error.
    out
        Save the fit to this file.
    report
        Write a report to this HTML file.
    table
        Write the estimates to this CSV or xlsx file.
    memory
        Stream the table within this budget, such as 2GB.
    scheduler
        Fit on the Dask cluster at this address.
    checkpoint
        Keep the fit's progress in this file, and resume from it.
    """

    check_outputs([out, report, table, checkpoint], model, data)
    fitted = sojourn.read_model(model)
    with means(memory, scheduler, checkpoint) as allowed:
        fitted.fit(data, **allowed)
    if out:
        fitted.save(out)
    if json:
        for note in fitted.notes_:
            say(printable(note))
    print(dumps(fitted.to_dict(), indent=1, allow_nan=False) if json else fitted)
    if table:
        fitted.export(table)
    if report:
        fitted.report(report)
    return 0 if fitted.converged_ else NOT_CONVERGED
