"""Weights that are not free: fixed at a value, or shared between transitions."""

from collections.abc import Sequence

from sojourn.settings import Choice


class Fixed(Choice, frozen=True):
    """Hold a term's log hazard ratio at `value`.

    `transitions` are spelled as in the summary, "bili: normal -> high", or are components' names. Left out: all that
    have the term. The name of a factor or parent stands for all its dummies.
    """

    term: str
    value: float = 0.0
    transitions: Sequence[str] | None = None


class Shared(Choice, frozen=True):
    """Give a term one log hazard ratio in all these `transitions`, which are named as for `Fixed`."""

    term: str
    transitions: Sequence[str] | None = None
