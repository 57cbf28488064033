"""`sojourn init`."""

import shlex
from pathlib import Path

import sojourn
from sojourn.cli.outputs import check_output
from sojourn.engine.progress import say
from sojourn.errors import SojournError
from sojourn.printable import printable


def init(
    data: Path,
    /,
    *,
    out: Path | None = None,
    subject: str | None = None,
    time: str | None = None,
    event: str | None = None,
) -> None:
    """Look at a table, and write and print a commented model file to edit.

    Parameters
    ----------
    data
        A table of visits or of follow-up: CSV, xlsx, Parquet, SAS, Stata or SPSS.
    out
        The file to write; by default the table's name with .toml, in this folder. It must be new.
    subject
        The column that says whose row it is, if the guess is wrong.
    time
        The column of times or dates, if the guess is wrong.
    event
        The column that says whether follow-up ended in an event. Naming it asks for a Cox model.
    """
    from sojourn.records.reading import STANDARD_INPUT, file_and_sheet
    from sojourn.results.replacing import replacing

    stem = "model" if str(data) == STANDARD_INPUT else Path(file_and_sheet(data)[0].name.removesuffix(".gz")).stem
    out = out or Path(f"{stem}.toml")
    check_output(out, data)
    if out.exists() and out.stat().st_size:
        raise SojournError(f"{out} exists, and your edits would be lost. Delete it, or name another file with --out.")
    text = sojourn.draft_model(data, subject=subject, time=time, event=event)
    with replacing(out) as draft:
        draft.write_text(text, encoding="utf-8")
    print(text, end="", flush=True)
    files = shlex.join([str(out), str(data)])
    say(printable(f"\nWrote {out}. Edit it, and then run:\n  sojourn check {files}\n  sojourn fit {files}"))
