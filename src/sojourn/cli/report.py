"""`sojourn report`."""

from pathlib import Path

import sojourn
from sojourn.cli.outputs import check_outputs
from sojourn.errors import SojournError


def report(
    fit: Path,
    data: Path | None = None,
    /,
    *,
    out: Path | None = None,
    table: Path | None = None,
    prescriptions: Path | None = None,
) -> None:
    """Write the report of a saved fit, or its estimates as a table.

    Parameters
    ----------
    fit
        A file that `sojourn fit --out` wrote.
    data
        A table for the checks of fit. Without it the report has none.
    out
        The HTML file to write.
    table
        A CSV or xlsx file to write the estimates to.
    prescriptions
        The subjects' prescriptions, in place of the table that the model names.
    """
    if not (out or table):
        raise SojournError("There is nothing to write. Add --out report.html, or --table estimates.xlsx.")
    check_outputs([out, table], fit, data, prescriptions)
    model = sojourn.load(fit)
    if out:
        model.report(out, (data, prescriptions) if data and prescriptions else data)
    if table:
        model.export(table)
