"""`sojourn rows`."""

import warnings
from pathlib import Path

from sojourn.cli.outputs import check_output, write_or_print
from sojourn.engine.progress import say
from sojourn.errors import FitWarning
from sojourn.printable import printable


def rows(
    subjects: Path,
    /,
    *,
    out: Path,
    subject: str,
    end: str,
    measurements: Path | None = None,
    events: Path | None = None,
    time: str | None = None,
    start: str | None = None,
    variable: str | None = None,
    value: str | None = None,
    event: str = "event",
    terminal: tuple[str, ...] = (),
    day_first: bool | None = None,
) -> int:
    """Build (entry, time] rows from tables of subjects, dated measurements and dated events.

    Parameters
    ----------
    subjects
        A table with a row for each subject.
    out
        The CSV or Parquet file to write.
    subject
        The column of ids, in every table.
    end
        The subjects' column in which follow-up ends.
    measurements
        A table with a column for each variable, or with the columns named by --variable and --value.
    events
        A table with a row for each event.
    time
        The column that dates measurements and events.
    start
        The subjects' column in which follow-up starts, if not at 0. Dates count years from it.
    variable
        The measurements' column that says what was measured.
    value
        The measurements' column of values.
    event
        The events' column that says what happened.
    terminal
        A subjects' column, such as death, that belongs to the last row only.
    day_first
        Whether 03/04/2020 is in April, where no row shows it.
    """
    from sojourn.records.follow_up import build_rows
    from sojourn.records.reading import read_table

    check_output(out, subjects, measurements, events)
    people = read_table(subjects, [subject, end])
    people.frame_kind = "polars"
    with warnings.catch_warnings(action="always", category=FitWarning):  # no summary will repeat it
        frame = build_rows(
            people,
            measurements,
            events,
            subject=subject,
            end=end,
            time=time,
            start=start,
            variable=variable,
            value=value,
            event=event,
            terminal=terminal,
            day_first=day_first,
        )
    write_or_print(frame, out)
    say(printable(f"Wrote {len(frame):,} rows to {out}."))
    return 0
