"""Intervals for anything computed from the parameters, by the delta method."""

from collections.abc import Callable

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import ModelError
from sojourn.jump.state import JumpState
from sojourn.results.summary import normal_quantile

_SWAYED = 1e-3  # of a probability, or of the largest value


def estimate(
    compute: Callable[[Floats], Floats], state: JumpState, level: float | None, is_share: bool, step: float = 1e-4
) -> Floats:
    """Stack the values and, given a `level`, their bounds: symmetric in the logit of a share, and else in the log.

    A value that hangs on a parameter that the data could not determine is NaN. `step` is in standard errors.
    """
    parameters, (root, flat, void) = state.vector, state.uncertainty
    values = compute(parameters)
    is_lost = np.zeros(values.shape, bool)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        for direction in np.hstack([flat, void]).T:
            scale = 1.0 if is_share else np.abs(values).max(axis=-1, keepdims=True)
            is_lost |= np.abs(compute(parameters + direction) - values) > _SWAYED * scale
        found = [values]
        if level is not None:
            reach = normal_quantile(level)
            if not root.size:
                raise ModelError(
                    "Penalised or stated parameters have no errors, so there are no intervals. Set level=None."
                )
            error = np.sqrt(sum((compute(parameters + step * direction) - values) ** 2 for direction in root.T)) / step
            odds = values / (1 - values) if is_share else values
            factor = np.exp(np.minimum(reach * error / (values * (1 - values) if is_share else values), 600))
            bounds = [1 / (1 + 1 / each) if is_share else each for each in (odds / factor, odds * factor)]
            found += [np.where(np.isnan(each) | (odds > 1e12), values, each) for each in bounds]
    return np.where(is_lost, np.nan, found)
