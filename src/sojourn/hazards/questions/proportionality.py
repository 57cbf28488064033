"""Grambsch and Therneau's test of proportional hazards, as an exact score test for the terms x * g(t)."""

from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import DataError, ModelError, listed
from sojourn.hazards.curves import risk_table
from sojourn.hazards.resident.losses import CoxFitted
from sojourn.hazards.slots.grids import Stays
from sojourn.hazards.state import HazardState
from sojourn.hazards.study import Study
from sojourn.optimize.penalties import stem_of
from sojourn.product_limit import ProductLimit

Transform = Literal["km", "rank", "identity", "log"]


def proportionality_test(study: Study, state: HazardState, outcome: int, transform: Transform) -> dict[str, Any]:
    from scipy.special import chdtrc

    assert state.errors is not None
    whole, part, width = study.whole, study.whole.parts[outcome], len(study.terms)
    lost = [position % width for position in state.undetermined if position // width == outcome]
    terms = np.array([term for term in state.errors[outcome].terms if term not in lost], int)
    fitted = whole.fitted(part, np.reshape(state.coefficients, whole.shape), np.arange(width))
    assert isinstance(fitted, CoxFitted)
    loss = part.loss
    values = _transformed(
        next(study.bins.cells(study.spells, outcome)).stays, loss.grid.times[loss.eventful], transform
    )
    if not (len(terms) and len(values) > 1 and np.ptp(values) > 0):
        raise DataError("The test needs a term with an estimate, and events at two or more times.")
    factors = np.ones(len(loss.grid))
    factors[loss.eventful] += (values - values.min()) / np.ptp(values)  # a shift leaves the test as it is
    centred = factors[loss.event_slots] - factors[loss.event_slots].mean()
    contrasts = whole.mapped(partial(loss.contrasts, fitted), part, part.blocks[0], terms)
    plain, mixed, timed = (whole.information(part, fitted.reweighted(factors**k), terms, part.blocks) for k in range(3))
    scale = 1 / np.sqrt(np.diag(plain))
    plain, mixed, timed = (matrix * np.outer(scale, scale) for matrix in (plain, mixed, timed))
    score, variance = contrasts @ (centred * loss.event_weights) * scale, timed - mixed @ np.linalg.solve(plain, mixed)

    tested: dict[str, list[int]] = {}
    for position, term in enumerate(terms):
        tested.setdefault(stem_of(study.terms[term]), []).append(position)
    groups = [*tested.values(), list(range(len(terms)))]
    statistics = [_chi_squared(score.take(own), variance.take(own, 0).take(own, 1)) for own in groups]
    degrees = [len(own) for own in groups]
    return {
        "term": [*tested, "(all)"],
        "chi_squared": statistics,
        "df": degrees,
        "p_value": chdtrc(degrees, statistics),
    }


def _chi_squared(score: Floats, variance: Floats) -> float:
    if len(score) == 1:
        return float(score[0] ** 2 / variance[0, 0]) if variance[0, 0] > 0 else 0.0
    sizes, directions = np.linalg.eigh(variance)
    is_seen = sizes > 1e-12 * sizes[-1]
    return float((score @ directions)[is_seen] ** 2 @ (1 / sizes[is_seen]))


def _transformed(stays: Stays, times: Floats, transform: Transform) -> Floats:
    match transform:
        case "identity":
            return times
        case "log":
            if times.min(initial=1) <= 0:
                raise DataError('An event is at time 0 or before, which has no logarithm. Use transform="km".')
            return np.log(times)
        case "rank":
            stops = np.sort(stays.stop)
            return (stops.searchsorted(times) + stops.searchsorted(times, side="right")) / 2
        case "km":
            order = np.argsort(stays.stop, kind="stable")  # quick on sorted runs
            pooled = Stays._make(field[order] for field in stays)
            grid, events, at_risk = risk_table(
                pooled._replace(stratum=0 * pooled.stratum, weight=np.ones(len(order))), 1
            )
            survival = ProductLimit.of(events, at_risk).survival
            return np.asarray(1 - survival[grid.times.searchsorted(times) - 1])
    raise ModelError(f'There is no transform "{transform}". Use one of {listed(get_args(Transform))}.')
