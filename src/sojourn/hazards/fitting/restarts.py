"""Other points from which to climb a likelihood that may have several maxima."""

from collections.abc import Iterator

import numpy as np

from sojourn.arrays import Floats
from sojourn.hazards.slots.smooth import SmoothProfile
from sojourn.hazards.study import BaseStudy

_LEVELS = (-3.0, 6.0)  # of the mean linear predictor
_REACH = 50.0  # a fall in the log-likelihood that no other maximum will make good


def other_starts(study: BaseStudy, coef: Floats, outcome: int) -> Iterator[Floats]:
    """One outcome's coefficients, (bins, terms), moved so that the mean predictor is very low or very high.

    A baseline that cannot absorb a shift takes another form at each level, and covariates that are not centred can set
    that level. Ample data forbid the move, and then there are no starts.
    """
    form, features = study.criterion.form, study.features
    if form is None or form.level is not None:
        return
    means = (features.mean - features.centre) * features.factor
    way = means / np.maximum(features.deviation * features.factor, 1e-100) ** 2
    own, distance = study.whole.of_outcome(outcome), float(way @ means)  # squared, of the mean from 0
    for shift in np.subtract(_LEVELS, coef.mean(axis=0) @ means):
        if own.events * shift**2 / 2 < _REACH * distance:
            profiles = own.at(coef[None], np.arange(len(means))).profiles
            strata = [each for one in profiles if isinstance(one, SmoothProfile) for each in one.strata.each]
            failures = [each.failures for each in strata]
            yield coef + shift / distance * way
            for each, count in zip(strata, failures, strict=True):  # a start that leads nowhere is no fault of the fit
                each.failures = count
