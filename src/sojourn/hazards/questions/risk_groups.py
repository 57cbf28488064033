"""Observed and expected events in groups of rising risk, as Grønnesby and Borgan compare them."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from sojourn.arrays import Floats
from sojourn.hazards.study import Study

_EVENTS_A_GROUP = 20
_MOST_GROUPS = 10


class RiskGroups(NamedTuple):
    """`lower` and `upper` bound the mean of the observed count. They are NaN under fractional weights."""

    observed: Floats
    expected: Floats
    lower: Floats
    upper: Floats


def risk_groups(study: Study, coef: Floats, outcome: int, level: float) -> RiskGroups:
    """Groups have equal numbers of rows, within each bin if effects vary. Rows with one score stay together."""
    parts, terms = [part for part in study.whole.parts if part.outcome == outcome], np.arange(len(study.terms))
    count = int(np.clip(sum(len(part.loss.event_rows) for part in parts) // _EVENTS_A_GROUP, 3, _MOST_GROUPS))
    sums = np.zeros((3, count))
    for part in parts:
        scores, slope = study.entry_scores(part, coef), study.whole.fitted(part, coef, terms).slope
        ordered = np.sort(scores)
        ranks = ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")  # twice the middle of a tie
        groups, observed = ranks * count // (2 * len(scores) or 1), part.loss.observed
        for total, values in zip(sums, (observed, observed + slope, None), strict=True):
            total += np.bincount(groups, values, count)
    observed, expected, _ = sums[:, sums[2] > 0]
    bounds = [np.nan_to_num(gammaincinv(observed, (1 - level) / 2)), gammaincinv(observed + 1, (1 + level) / 2)]
    return RiskGroups(observed, expected, *np.where((study.spells.weight % 1).any(), np.nan, bounds))
