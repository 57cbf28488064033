"""How cells are spelled: empty ones, names, numbers, yes and no."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

EMPTY = ["", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null"]
TRUTH = {"true": 1.0, "false": 0.0}
YES_NO = TRUTH | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
LIKE_NUMBER = r"^[<>=~≤≥$€£( ]*[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%€)-]?$"

FEW = 200
_SHORT = 20_000  # cells; each step on fewer costs little more than its call

_UNTIDY = rf"^\s|\s$|[^\x00-\x7f]|^(?:{'|'.join(map(re.escape, EMPTY))})$"
_NUMBER = re.compile(LIKE_NUMBER)
_BANDS = "<>≤≥"
_NOT_WORDS = {*map(str.lower, EMPTY), *TRUTH, "inf", "infinity"}
_WIDE = {chr(ord(mark) + 0xFEE0): mark for mark in "0123456789.,+-"} | {"\N{MINUS SIGN}": "-"}


def tidy(column: pl.Series) -> pl.Series:
    """Text without stray spaces, with one spelling of each accent, and null where a cell is empty."""
    text = column if column.dtype == pl.String else column.cast(pl.String)
    if len(text) < _SHORT and not text.str.contains(_UNTIDY).any():
        return text
    text = text.str.strip_chars()
    if text.str.len_bytes().sum() > text.str.len_chars().sum():
        text = text.str.normalize("NFC").str.replace_all("[\u200b\ufeff]", "").str.strip_chars()
    return text.set(text.is_in(EMPTY).fill_null(False), None)


def plain_words(cells: Sequence[str]) -> list[str | None] | None:
    """What `tidy` would give, if cells are few, need no tidying and cannot be numbers or truth values."""
    if len(cells) > FEW:
        return None
    words = [None if cell in EMPTY else cell for cell in cells]
    filled = list(filter(None, words))
    is_tidy = all(cell.isprintable() and cell == unicodedata.normalize("NFC", cell.strip()) for cell in filled)
    return words if is_tidy and any(map(can_only_be_text, filled)) else None


def is_like_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None


def are_categories(words: Iterable[str | None]) -> bool:
    """Whether all that is like a number is a band, such as <20 beside 20-50 and >50."""
    return all(word[0] in _BANDS or not is_like_number(word) for word in words if word)


def can_only_be_text(cell: str) -> bool:
    if cell[0] in _BANDS or not cell.isascii():
        return cell[0] in _BANDS or cell[0].isalpha()
    return not is_like_number(cell) and cell.lower().lstrip("+-") not in _NOT_WORDS


@lru_cache(maxsize=4_096)
def folded(name: str) -> str:
    """The form in which names that differ only by case or stray spaces are equal."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def spelled(value: object) -> str:
    """The text that stands for a state or level: 1, 1.0 and "1" are all "1"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def loosely(name: str) -> str:
    """The form in which states are equal if they differ only by letter case, or as 1.0 does from 1."""
    try:
        return spelled(float(name)) if is_like_number(name.strip()) else folded(name)
    except ValueError:
        return folded(name)


def condition(name: str) -> tuple[str, str | None]:
    """Split "status == 2" into its column and its value. Any other name has no value."""
    column, sign, value = name.partition("==")
    return (column.strip(), re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip())) if sign else (name, None)


def folded_columns(names: Iterable[str]) -> set[str]:
    """The columns that some names or conditions could mean."""
    return {folded(each) for name in names for each in (name, condition(name)[0])}


def as_numbers(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Read tidy text as numbers, with null for what is not one.

    "1,234" could be either of two numbers, and so could "1.234" in a file of decimal commas. Such a cell is read only
    if another one of the column shows what the mark means.
    """
    text = text.str.replace_many(_WIDE)
    spaced = text.str.contains(r"^[-+]?[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d*)?$").fill_null(False)
    text = text.str.replace_all(r"[\s'\u2019]", "").zip_with(spaced, text) if spaced.any() else text
    point, other = (",", ".") if decimal_comma else (".", ",")
    marked = text.filter(text.str.contains(other, literal=True) & text.str.contains(LIKE_NUMBER))
    grouped = marked.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{point}]\d*)?$")
    is_pointed = (text.str.contains(point, literal=True) & text.str.contains(LIKE_NUMBER)).any()
    if grouped.all() and (is_pointed or (marked.str.count_matches(other, literal=True) > 1).any()):
        text = text.str.replace_all(other, "", literal=True)
    elif grouped.all() or (is_pointed and not decimal_comma):
        text = text.set(text.str.contains(other, literal=True).fill_null(False), None)
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def as_words(text: pl.Series, meanings: dict[str, float]) -> pl.Series:
    return text.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Float64)


def doubt_about(cell: str) -> str:
    """What is unclear about a cell that is nearly a number."""
    if re.fullmatch(r"[-+]?[\d.,]*\d[.,]\d[\d.,]*", cell):
        return " (a comma or point in it could mark decimals or thousands)"
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", cell):
        return " (a negative number needs a minus sign before it)"
    return " (a bound is read only for a component with `thresholds`)" if re.match(r"[<>≤≥]=? *[-\d.]", cell) else ""
