"""The files of SAS, Stata and SPSS, with their value labels."""

from pathlib import Path
from typing import Any

import polars as pl

from sojourn.errors import DataError
from sojourn.records.cells import spelled
from sojourn.records.table import Table

PACKAGES = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por"}


def read_package(path: Path) -> Table:
    import pyreadstat

    try:
        with path.open("rb") as file:
            frame, about = getattr(pyreadstat, f"read_{PACKAGES[path.suffix.lower()]}")(file, output_format="polars")
        formats = about.value_labels or _catalogue(path)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError, TypeError) as error:
        raise DataError(f"{path} is damaged or is not a {path.suffix} file: {error}. Export it again.") from None
    # Stata's default type has 7 digits, so that 3.49 is stored as 3.49000001, which is above a threshold of 3.49.
    short = [name for name, kind in about.readstat_variable_types.items() if kind == "float" and name in frame]
    frame = frame.with_columns(frame[name].cast(pl.Float32).cast(pl.String).cast(pl.Float64) for name in short)
    labels = {
        position: {spelled(code).strip(): label for code, label in formats[about.variable_to_label[name]].items()}
        for position, name in enumerate(frame.columns)
        if about.variable_to_label.get(name) in formats
    }
    return Table(str(path), frame.columns, frame.to_series, range(1, frame.height + 1), value_labels=labels)


def _catalogue(path: Path) -> dict[str, dict[Any, str]]:
    """SAS keeps its labels in a file of their own."""
    import pyreadstat

    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if path.suffix.lower() in (".sas7bdat", ".xpt") and catalogue.is_file():
            return dict(pyreadstat.read_sas7bcat(str(catalogue), output_format="dict")[1].value_labels)
    return {}
