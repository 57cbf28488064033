"""Intervals for anything computed from the parameters, by the delta method."""

from collections.abc import Callable, Mapping

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.errors import ModelError
from sojourn.jump.state import JumpState
from sojourn.results.summary import normal_quantile

_SWAYED = 1e-3  # of a probability, or of the largest value


def estimate(
    compute: Callable[[Floats], Floats], state: JumpState, level: float | None, is_share: bool, step: float = 1e-4
) -> Floats:
    """Stack the values and, given a `level`, their bounds.

    A value that hangs on a parameter that the data could not determine is NaN. `step` is in standard errors.
    """
    parameters, (root, flat, void) = state.vector, state.uncertainty
    values = compute(parameters)
    is_lost, found = np.zeros(values.shape, bool), [values]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        for direction in np.hstack([flat, void]).T:
            is_lost |= is_swayed(values, np.abs(compute(parameters + direction) - values), is_share)
        if level is not None:
            check_level(state, level)
            error = np.sqrt(sum((compute(parameters + step * direction) - values) ** 2 for direction in root.T)) / step
            found += bounds(values, error, level, is_share)
    return np.where(is_lost, np.nan, found)


def is_swayed(values: Floats, change: Floats, is_share: bool) -> Bools:
    return change > _SWAYED * (1.0 if is_share else np.abs(values).max(axis=-1, keepdims=True))


def check_level(state: JumpState, level: float) -> None:
    normal_quantile(level)
    if not state.uncertainty.root.size:
        raise ModelError("Penalised or stated parameters have no errors, so there are no intervals. Set level=None.")


def bounds(values: Floats, error: Floats, level: float, is_share: bool) -> list[Floats]:
    """Symmetric in the logit of a share, and else in the log."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        odds = values / (1 - values) if is_share else values
        spread = error / (values * (1 - values) if is_share else values)
        factor = np.exp(np.minimum(normal_quantile(level) * spread, 600))
        ends = [1 / (1 + 1 / each) if is_share else each for each in (odds / factor, odds * factor)]
    return [np.where(np.isnan(each) | (odds > 1e12), values, each) for each in ends]


def with_bounds(values: Mapping[str, Floats]) -> dict[str, Floats]:
    columns: dict[str, Floats] = {}
    for name, stack in values.items():
        prefix = f"{name}_" if len(values) > 1 else ""
        columns |= dict(zip([name, f"{prefix}lower", f"{prefix}upper"], stack, strict=False))
    return columns
