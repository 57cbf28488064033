"""Answers for more subjects than memory holds, written a partition at a time."""

import os
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

from sojourn.engine.progress import report
from sojourn.errors import DataError, ModelError
from sojourn.records.formats.parquet import PARQUET
from sojourn.records.large.partitioning import Means, Needs, partitioned
from sojourn.records.table import Table
from sojourn.results.export import as_polars, write_table
from sojourn.results.replacing import replacing

_TRIAL_ROWS = 20
_WORKING_COPIES = 6  # of an answer, while it is made and written
_USUAL_ROW_BYTES = 2_000


def write_answers(
    ask: Callable[[Any], Any], data: Any, path: str | os.PathLike[str], needs: Needs, numbering: str, means: Means
) -> None:
    """`numbering` is the answer's column that counts the rows, where the table names no subjects."""
    is_parquet = Path(path).suffix.lower() in PARQUET
    if means.are_given and not is_parquet:
        raise ModelError(f"{path} is not a .parquet file, and streamed predictions are Parquet. Change its ending.")
    needs = needs._replace(row_bytes=partial(_row_bytes, ask))
    if not (is_parquet and (found := partitioned(data, needs, means))):
        return write_table(ask(data), path)
    has_subjects = needs.subject is not None and needs.subject in found.sample
    offsets = [0] * len(found.tables) if has_subjects else [*accumulate(found.tables.listed(len), initial=0)][:-1]
    with replacing(path) as draft:
        parts = [draft.with_name(f"{draft.name}.{number}") for number in range(len(offsets))]
        answers = found.tables.paired(offsets).each(partial(_answer, ask, numbering))
        for number, answer in enumerate(answers):
            report("Predicting", number / len(parts))
            answer.write_parquet(parts[number], compression="lz4", statistics=False)
        scans = (pl.scan_parquet(part, glob=False) for part in parts)
        pl.concat(scans, how="vertical_relaxed", parallel=False).sink_parquet(draft)
    return None


def _answer(ask: Callable[[Table], Any], numbering: str, placed: tuple[Table, int]) -> pl.DataFrame:
    table, offset = placed
    table.frame_kind = "polars"
    answer = as_polars(ask(table))
    return answer.with_columns(answer[numbering] + offset) if offset else answer


def _row_bytes(ask: Callable[[Table], Any], sample: Table) -> float:
    trial = sample.head(_TRIAL_ROWS)
    try:
        return _USUAL_ROW_BYTES + _WORKING_COPIES * as_polars(ask(trial)).estimated_size() / len(trial)
    except DataError:  # these rows may be only part of their subjects'
        return 10 * _USUAL_ROW_BYTES
