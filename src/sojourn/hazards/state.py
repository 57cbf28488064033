"""What a fitted hazard model keeps for its predictions. `docs/saved-fits.md` describes the saved form."""

from typing import Any

import msgspec
import numpy as np

from sojourn.arrays import Bools
from sojourn.baselines.kinds import AnyBaseline
from sojourn.records.design import Design

FEWEST_POOLED = 5  # people behind any sum of covariates that a fit keeps
SAVED_TINY_STRATA = 10  # more than these are matched sets or families, whose names are identifiers


class Baseline(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The cumulative hazard, at the state's `centre`, of one outcome in the `bins` that share it.

    Stratum s has the slots from starts[s] to starts[s + 1]; the first is empty and marks where its time begins. In a
    slot the hazard `climbs` evenly and then `jumps`, at its end. `variances` are the jumps' or, if there are none, the
    climbs'. For intervals, `drifts` hold minus the derivative of the cumulative hazard by each bin's coefficients, and
    `crosses` its covariance with their scores, both as (bins x terms, knots), at the slots that are `knots`. With
    clustered errors, a slot's error holds `loadings` times the projection whose number is in `stretches`.
    """

    outcome: int
    bins: list[int]
    starts: list[int]
    times: list[float]
    at_risk: list[int]
    events: list[int]
    variances: list[float]
    jumps: list[float] | None = None
    climbs: list[float] | None = None
    knots: list[int] | None = None
    drifts: list[list[float]] | None = None
    crosses: list[list[float]] | None = None
    loadings: list[float] | None = None
    stretches: list[int] | None = None


class Smooth(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The parameters of the state's `form`, at its `centre`, for one outcome in the `bins` that share them."""

    outcome: int
    bins: list[int]
    parameters: list[list[float]]  # (strata, parameters)
    roots: list[list[list[float]]] | None = None  # of each stratum's covariance, given the coefficients
    drifts: list[list[list[float]]] | None = None  # (strata, parameters, bins x terms): minus the derivatives
    stretches: list[list[int]] | None = None  # with clustered errors, the projection that each column of `roots` is


class Errors(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One outcome's coefficients have the covariance root @ root.T, with a row of `root` for each label."""

    terms: list[int]
    labels: list[list[int]]  # (bins, len(terms)); -1 is a coefficient held at 0
    root: list[list[float]]
    lift: list[list[float]] | None = None  # additive models: takes `crosses` to the columns of `root`
    mixing: list[list[float]] | None = None  # the baselines' projections, from the columns of `root` and further errors
    event_weight: float = 1.0  # if clustered, the factor by which weights change the variance of the baselines' steps
    # If clustered and competing: the covariance of its projections and `root`'s columns with each earlier cause's.
    rivalry: list[list[float]] | None = None


class HazardState(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Until it is saved, its lists of numbers are arrays."""

    design: Design | None
    terms: list[str]
    events: list[str]
    strata: list[str]
    stratum_subjects: list[int]
    centre: list[float]
    coefficients: list[list[list[float]]]  # (outcomes, bins, terms)
    undetermined: list[int]  # positions in the flattened coefficients
    end: float  # of follow-up
    baselines: list[Baseline] = []
    smooth: list[Smooth] = []
    form: AnyBaseline | None = None  # the sieve's baseline, with its cuts or knots settled
    cuts: list[float] = []
    ranks: int = 0
    baseline_strength: float = 0.0
    drugs: list[str] = []
    step: float = 0.0  # over which moving exposure features are held; 0 if they are exact
    errors: list[Errors] | None = None


def held(array: Any) -> Any:
    """An array that stands in for the list that a field is declared as."""
    return array


def shareable(state: HazardState) -> HazardState:
    """Without the strata that may name people."""
    is_tiny = np.asarray(state.stratum_subjects) < FEWEST_POOLED
    kept = ~is_tiny | (is_tiny.sum() <= SAVED_TINY_STRATA)
    if kept.all():
        return state
    return msgspec.structs.replace(
        state,
        strata=[name for name, keep in zip(state.strata, kept, strict=True) if keep],
        stratum_subjects=held(np.asarray(state.stratum_subjects)[kept]),
        baselines=[_slots_of(baseline, kept) for baseline in state.baselines],
        smooth=[_of_strata(each, kept) for each in state.smooth],
    )


def _of_strata(smooth: Smooth, strata: Bools) -> Smooth:
    fields = {name: getattr(smooth, name) for name in ("parameters", "roots", "drifts", "stretches")}
    return msgspec.structs.replace(
        smooth, **{name: np.asarray(own)[strata] for name, own in fields.items() if own is not None}
    )


def _slots_of(baseline: Baseline, strata: Bools) -> Baseline:
    sizes = np.diff(baseline.starts)
    slots = np.repeat(strata, sizes)
    changes: dict[str, Any] = {"starts": np.r_[0, np.cumsum(sizes[strata])]}
    for name in ("times", "at_risk", "events", "variances", "jumps", "climbs", "loadings", "stretches"):
        if (values := getattr(baseline, name)) is not None and len(values):
            changes[name] = np.asarray(values)[slots]
    if baseline.knots is not None:
        knots = np.asarray(baseline.knots)
        changes["knots"] = (np.cumsum(slots) - 1)[knots[slots[knots]]]
        for name in ("drifts", "crosses"):
            if (values := getattr(baseline, name)) is not None:
                changes[name] = np.reshape(values, (-1, len(knots)))[:, slots[knots]]
    return msgspec.structs.replace(baseline, **changes)
