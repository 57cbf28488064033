"""The saved form of a fit: versioned JSON. `docs/saved-fits.md` describes it."""

import os
from pathlib import Path
from typing import Any

import msgspec

from sojourn.errors import ModelError
from sojourn.results.replacing import replacing
from sojourn.results.result import MEASURES, Result, Row

FORMAT = "sojourn-fit"
VERSION = 1

_NAMES = dict.fromkeys(MEASURES, ("term",)) | {
    "baseline": (),
    "misclassification": ("true", "recorded"),
    "initial": ("state",),
}


class _Details(msgspec.Struct):
    """Those of a result's details that are computed with."""

    strength: float = 0.0
    degrees_of_freedom: float = 0.0
    span: tuple[float, float] = (0.0, 0.0)
    cross_validation: dict[str, list[float | None]] = {}
    arcs: list[Row] = []


class SavedFit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    model: str
    settings: dict[str, Any]
    result: Result
    state: dict[str, Any]


def write_fit(path: str | os.PathLike[str], fit: SavedFit) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode({"format": FORMAT, "version": VERSION, **msgspec.structs.asdict(fit)}))


def read_fit(path: Path) -> SavedFit:
    try:
        with path.open("rb") as file:  # a table given by mistake may be huge
            is_json = file.peek().lstrip().startswith(b"{")
            content = msgspec.json.decode(file.read() if is_json else b"{}", type=dict[str, Any])
        if content.pop("format", None) != FORMAT:
            raise ModelError("this is not a saved fit. Give a file written by `save` or by `sojourn fit --out`.")
        if (version := content.pop("version", None)) != VERSION:
            raise ModelError(f"it has format version {version}, and this sojourn reads {VERSION}. Upgrade sojourn.")
        fit = msgspec.convert(content, SavedFit)
        for table, rows in fit.result.tables.items():
            if table not in MEASURES or not all(_is_whole(table, row) for row in rows):
                raise msgspec.DecodeError(f'its table "{table}" lacks estimates or their names')
        msgspec.convert(fit.result.details, _Details)
        return fit
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise ModelError(f"this is not a whole saved fit ({error}). Restore it, or fit the model again.") from None


def _is_whole(table: str, row: Row) -> bool:
    names = [*_NAMES[table], *(("component", "from", "to") if "from" in row else ())]
    numbers = [*MEASURES[table], *({"start", "end", "time", "rank", "log_rate"} & row.keys())]
    return all(isinstance(row.get(key), str) for key in names) and all(
        isinstance(row.get(key, ""), int | float | None) for key in numbers
    )
