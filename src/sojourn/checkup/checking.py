"""Finding every problem in one run: each one's cells or subjects are set aside, and the rest are checked again."""

import os
import re
from collections import Counter
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from sojourn.checkup.findings import Checkup
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.files import model_settings
from sojourn.records.reading import read_table
from sojourn.records.table import Table

_MOST_PROBLEMS = 30
_MOST_OF_A_KIND = 3


def check(model: Any, data: Any) -> Checkup:
    """Check an estimator, or a model file, against a table without fitting. Print the result, or test its `ok`."""
    found = Checkup()
    try:
        is_file = isinstance(model, str | os.PathLike)
        kind, settings = model_settings(model) if is_file else (type(model), model._changed_settings())
        model = _sound_part(kind, settings, f"{model}: " if is_file else "", found)
        if model is not None:
            model._refuse_mismatches()
            with model._working():
                _check_rows(model, data, found)
    except SojournError as error:
        found.problems.append(str(error))
        found.is_complete = False
    return found


def _sound_part(kind: Any, settings: dict[str, Any], file: str, found: Checkup) -> Any:
    """The model less its faulty settings, or None if they are ones that it cannot do without."""
    sound: dict[str, Any] = {}
    required: dict[str, Any] = {"components": []} if "components" in settings else {}
    for name, value in settings.items():
        try:
            kind.from_settings(required | {name: value})
            sound[name] = value
        except ModelError as error:
            found.problems += [f"{file}{error}"] * (f"{file}{error}" not in found.problems)
            found.is_complete = False
    has_roles = "components" in sound or {"time", "event"} <= sound.keys()
    return kind.from_settings(sound) if found.ok or has_roles else None


def _check_rows(model: Any, data: Any, found: Checkup) -> None:
    family = import_module(f"sojourn.checkup.{'jump' if hasattr(model, 'components') else 'hazards'}")
    columns, covariates = list(dict.fromkeys(family.columns_named(model))), family.covariates_of(model)
    if isinstance(data, tuple) and len(data) == 2:
        data, prescriptions = data
    else:
        prescriptions = None
    table = read_table(data, columns)
    missing = [name for name in columns if name not in table]
    for name in missing:
        found.problems.append(table.lacks(name))
    if set(missing) - set(covariates):
        found.is_complete = False
        return
    for name in missing:
        table = table.with_default(name, np.arange(len(table)) % 2)

    emptiable = {*covariates, *(each.name for each in getattr(model, "components", ()))}
    kinds: Counter[str] = Counter()
    while len(found.problems) < _MOST_PROBLEMS and max(kinds.values(), default=0) < _MOST_OF_A_KIND:
        try:
            family.describe(model, table if prescriptions is None else (table, prescriptions), found)
            return
        except DataError as error:
            found.problems.append(str(error))
            if not (len(error.rows) and str(error).startswith(table.name)):
                break
            kinds[re.sub(r"subject .*?:|[\d,.]+", "", str(error))] += 1
            table = _set_aside(table, error, error.column in emptiable, model.subject)
    found.is_complete = False


def _set_aside(table: Table, error: DataError, may_be_empty: bool, subject: str | None) -> Table:
    rows = np.asarray(error.rows)
    if may_be_empty and error.column and not table.empty(error.column)[rows].all():
        position, is_kept = table.position(error.column), pl.Series(~np.isin(np.arange(len(table)), rows))
        return table.changed(lambda fetch, at: _emptied(fetch(at), is_kept) if at == position else fetch(at))
    owners = table.subjects(subject) if subject else np.arange(len(table))
    kept = np.flatnonzero(~np.isin(owners, owners[rows]))
    if not len(kept):
        raise DataError(f"{table.name}: that leaves no subject without a fault.")
    return table.changed(lambda fetch, at: fetch(at).gather(kept), row_names=np.asarray(table.row_names)[kept])  # type: ignore[arg-type]


def _emptied(cells: pl.Series, is_kept: pl.Series) -> pl.Series:
    return pl.select(pl.when(is_kept).then(cells)).to_series()
