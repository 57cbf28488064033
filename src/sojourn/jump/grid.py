"""Where to cut time so that smooth baselines change little, for their rates, between cuts."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.rates import Rates

FINE = 0.1  # a coarseness that leaves an error under 1e-6 in a probability
MAX_CELLS = 2_000


def time_grid(
    rates: Rates, parameters: Floats, begin: float, end: float, coarseness: float, parts: int = 1, most: int = MAX_CELLS
) -> Floats:
    """The cuts strictly between `begin` and `end`: the breaks and, if some baseline is smooth, more.

    A step's error is of fifth order in its expected jumps J and the change D of the log rates over it, mostly as
    J^2 D^3 and J^4 D. The cells share the fifth root of that equally, so they crowd at a Weibull's pole.
    There are about `most` at most. With `parts`, each is divided again.
    """
    breaks = rates.breaks[(begin < rates.breaks) & (rates.breaks < end)]
    if not rates.any_smooth or end <= begin:
        return breaks
    shares = np.concatenate([[0.0], np.geomspace(1e-14, 0.01, 240), np.linspace(0.01, 1, 400)[1:]])
    probes = np.unique(np.concatenate([begin + (end - begin) * shares, breaks]))
    smooth = [k for k in range(len(rates.baselines)) if rates.is_smooth(k)]
    logs = rates.log_baselines(parameters, np.maximum(probes, probes[1] - (probes[1] - begin) / 2))[smooth]
    # Effects make some subjects' rates higher than these, and curvature matters where the slope is 0.
    jumps = rates.integrals(parameters, probes).sum(axis=0) / 2 + np.diff(probes) / (end - begin)
    change = np.abs(np.diff(logs)).max(axis=0) + np.diff(probes) * (1 + len(breaks)) / (end - begin)
    # Rates and shapes that have run off must not take all the cells, which could not follow them anyway.
    utmost = np.diff(probes) * (most / (end - begin) + 4 / (probes[1:] - begin))
    jumps, change = np.minimum(jumps, utmost), np.minimum(change, utmost)
    effort = np.append(0.0, np.cumsum(jumps**0.4 * change**0.6 + 0.3 * jumps**0.8 * change**0.2))
    marks = np.interp([begin, *breaks, end], probes, effort)
    counts = parts * np.ceil(np.diff(marks) / max(coarseness, effort[-1] / most)).astype(int)
    levels = [
        np.linspace(low, high, count + 1)[1:-1] for low, high, count in zip(marks, marks[1:], counts, strict=False)
    ]
    return np.unique(np.concatenate([np.interp(np.concatenate(levels), effort, probes), breaks]))


def cumulative_table(
    rates: Rates, parameters: Floats, begin: float, end: float, most: int = MAX_CELLS
) -> tuple[Floats, Floats]:
    """The finest grid from `begin` to `end`, and on it each transition's cumulative baseline."""
    grid = np.concatenate([[begin], time_grid(rates, parameters, begin, end, 0.0, most=most), [end]])
    return grid, np.cumsum(np.pad(rates.integrals(parameters, grid), ((0, 0), (1, 0))), axis=1)
