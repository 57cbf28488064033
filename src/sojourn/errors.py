"""What sojourn raises, and the phrases that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, SupportsInt


class SojournError(ValueError):
    """A problem that the user can put right; the message says how."""


class ModelError(SojournError):
    """The settings, a model file or a saved fit are at fault."""


class DataError(SojournError):
    """The table is at fault, or does not suit the model. It may say in which `column`, and at which `rows`, from 0."""

    def __init__(self, message: str, *, column: str | None = None, rows: Any = ()) -> None:
        super().__init__(message)
        self.column, self.rows = column, rows


class NotFittedError(SojournError, AttributeError):
    """A result was asked of an estimator before `fit`."""


class FitWarning(UserWarning):
    """A fit did not converge, or the data cannot determine some of its parameters."""


def listed(names: Iterable[object], most: int = 8, quote: str = '"') -> str:
    """Spell the first few of `names` for a message."""
    spelled = [f"{quote}{name}{quote}" for name in names]
    return ", ".join(spelled[:most] + ["..."] * (len(spelled) > most))


def suggestion(name: str, known: Iterable[str], what: str) -> str:
    """Offer the likely meaning of a misspelt `name`, or else list the `known` ones, which are `what`."""
    by_folded = {each.casefold(): each for each in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[close[0]]}"?'
    return f"The {what} are {listed(by_folded.values(), most=20)}." if by_folded else f"There are no {what}."


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if int(count) == 1 else 's'}"
