"""One part of a subject's state, as the user describes it."""

from collections.abc import Sequence
from typing import Literal

from sojourn.baselines.kinds import AnyBaseline
from sojourn.settings import Settings

State = str | int | float | bool
Pairs = Sequence[tuple[State, State]]


class Component(Settings, frozen=True):
    """A column of states, with the jumps that it can make and how it is observed.

    Parameters
    ----------
    name
        The column.
    states
        The first is the reference level when this is a parent. Left out: those in the data.
    parents
        The components whose states change this one's rates, or "auto" to learn them.
    transitions
        (from, to) pairs. Left out: every pair, except out of a terminal state.
    thresholds
        The column holds measurements: up to the first threshold is the first state, and so on.
    covariates
        A formula that replaces the model's for this component.
    censored
        Codes that each stand for a set of states.
    misclassified
        (true, recorded) pairs whose probabilities are estimated.
    continuous
        Every jump has its own row, at its exact time.
    terminal
        States that stop the whole process.
    exact
        States whose entry is timed by the first row that shows them.
    baseline
        Replaces the model's for this component.
    formulas
        Formulas for single transitions, by "from -> to".
    """

    name: str
    states: Sequence[State] | None = None
    parents: Sequence[str] | Literal["auto"] = ()
    transitions: Pairs | None = None
    thresholds: Sequence[float] | None = None
    covariates: str | list[str] | None = None
    censored: dict[str, list[State]] | None = None
    misclassified: Pairs = ()
    continuous: bool = False
    terminal: Sequence[State] = ()
    exact: Sequence[State] | None = None
    baseline: AnyBaseline | None = None
    formulas: dict[str, str] | None = None
