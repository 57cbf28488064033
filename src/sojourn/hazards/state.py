"""What a fitted hazard model keeps for its predictions. `docs/hazards.md` describes the saved form."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.baselines.kinds import AnyBaseline
from sojourn.hazards.grids import Pieces, accumulated
from sojourn.hazards.likelihood import Likelihood, Part
from sojourn.hazards.losses import Fitted, LeastSquares, SlotFitted, ones
from sojourn.hazards.smooth import SmoothFitted
from sojourn.hazards.stretches import in_stretches, suits_stretches
from sojourn.records.design import Design

SAVED_EVENTS_A_KNOT = 10
SAVED_STRATUM_SUBJECTS = 5
SAVED_TINY_STRATA = 10  # more than these are matched sets or families, whose names are identifiers

_KNOTS_IN_MEMORY = 5_000
_KNOTS_SAVED = 200


class Baseline(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The cumulative hazard, at the state's `centre`, of one outcome in the `bins` that share it.

    Stratum s has the slots from starts[s] to starts[s + 1]; the first is empty and marks where its time begins. In a
    slot the hazard `climbs` evenly and then `jumps`, at its end. `variances` are the jumps' or, if there are none, the
    climbs'. For intervals, `drifts` hold minus the derivative of the cumulative hazard by each bin's coefficients, and
    `crosses` its covariance with their scores, both as (bins x terms, knots), at the slots that are `knots`.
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


class Smooth(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The parameters of the state's `form`, at its `centre`, for one outcome in the `bins` that share them."""

    outcome: int
    bins: list[int]
    parameters: list[list[float]]  # (strata, parameters)
    roots: list[list[list[float]]] | None = None  # of each stratum's covariance, given the coefficients
    drifts: list[list[list[float]]] | None = None  # (strata, parameters, bins x terms): minus the derivatives


class Errors(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One outcome's coefficients have the covariance root @ root.T, with a row of `root` for each label."""

    terms: list[int]
    labels: list[list[int]]  # (bins, len(terms)); -1 is a coefficient held at 0
    root: list[list[float]]
    lift: list[list[float]] | None = None  # additive models: takes `crosses` to the columns of `root`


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


def baseline_of(
    likelihood: Likelihood, part: Part, fitted: Fitted, outcome: int, terms: Ints | None
) -> Baseline | Smooth:
    """With `terms`, include what intervals need."""
    if isinstance(fitted, SmoothFitted):
        return _smooth_of(likelihood, part, fitted, outcome, terms)
    assert isinstance(fitted, SlotFitted)
    grid, loss = part.loss.grid, part.loss
    increments, is_rate = fitted.increments(), isinstance(grid, Pieces)
    is_kept = np.ones(len(grid), bool)
    is_kept[grid.starts[:-1]] = False
    lengths = np.diff(grid.times, prepend=0) * is_kept if is_rate else None
    if increments.steady is not None and not is_rate:  # of all distinct times, keep the events' and the two ends
        is_kept &= (loss.counts > 0) | np.roll(~is_kept, 1) | np.roll(~is_kept, -1)
    is_kept[grid.starts[:-1]] = True
    slots = np.flatnonzero(is_kept)
    starts = np.searchsorted(slots, grid.starts)

    def sums(values: Floats, ends: Ints = slots) -> Floats:
        values = values if lengths is None else values * lengths
        return values if len(ends) == len(grid) else np.add.reduceat(values, np.r_[0, ends[:-1] + 1], axis=-1)

    times = grid.times[slots]
    if not is_rate:  # a finite stand-in for -inf, which JSON cannot hold
        times[starts[:-1]] = min(0.0, times[np.isfinite(times)].min(initial=0.0))
    jumps = None if is_rate else sums(increments.events)
    climbs = None if increments.steady is None else sums(increments.steady)
    if is_rate:
        climbs = sums(increments.events) + (0 if climbs is None else climbs)
    counted = [] if is_rate else np.rint(grid.gather(ones(loss.length), ones(loss.length)[0])[0][0, slots])
    at_risk, events = np.asarray(counted, int), np.bincount(loss.event_slots, minlength=len(grid))[slots]
    variances = sums(increments.variances * (1 if lengths is None else lengths))
    bins = [block.bin for block in part.blocks]
    baseline = Baseline(outcome, bins, *map(held, (starts, times, at_risk, events, variances, jumps, climbs)))
    if terms is None:
        return baseline
    knots = np.union1d(np.r_[starts[:-1], starts[1:] - 1], np.arange(0, len(slots), -(-len(slots) // _KNOTS_IN_MEMORY)))

    def running(function: Any) -> Floats:
        def pooled(columns: Floats) -> Floats:
            return accumulated(np.searchsorted(knots, starts), sums(function(columns), slots[knots]))

        return _on_users_scale(likelihood, part, terms, pooled)

    crosses = running(loss.cross) if isinstance(loss, LeastSquares) else None
    if suits_stretches(fitted, likelihood.features, rows := part.blocks[0].rows):

        def pooled(own: Fitted, columns: Floats, some: slice) -> Floats:
            firsts = np.r_[0, knots[:-1] + 1][some]
            return np.add.reduceat(own.drift(columns), firsts - firsts[0], axis=1)

        pieces = in_stretches(pooled, fitted, likelihood.features, terms, rows, knots)
        drifts = np.cumsum(np.hstack(list(pieces)), axis=1) / _factors(likelihood, terms)
    else:
        drifts = running(fitted.drift)
    return msgspec.structs.replace(baseline, knots=held(knots), drifts=held(drifts), crosses=held(crosses))


def _smooth_of(likelihood: Likelihood, part: Part, fitted: SmoothFitted, outcome: int, terms: Ints | None) -> Smooth:
    parameters, roots, drifts = np.array(fitted.parameters), None, None
    if terms is not None:
        size = parameters.shape[1]
        roots = np.array([np.pad(each.root, ((0, 0), (0, size - each.root.shape[1]))) for each in fitted.uncertainties])
        drifts = _on_users_scale(likelihood, part, terms, fitted.drift)
        drifts = drifts.T.reshape(*parameters.shape, len(drifts))
    return Smooth(outcome, [block.bin for block in part.blocks], held(parameters), held(roots), held(drifts))


def _on_users_scale(likelihood: Likelihood, part: Part, terms: Ints, linear: Callable[[Floats], Floats]) -> Floats:
    return np.vstack(
        [likelihood.mapped(linear, part, block, terms) / _factors(likelihood, terms) for block in part.blocks]
    )


def _factors(likelihood: Likelihood, terms: Ints) -> Floats:
    factors = likelihood.features.factor[terms, None]
    return np.where(factors > 0, factors, 1.0)


def shareable(state: HazardState) -> HazardState:
    """Without the sums from which one person's covariates could be read, or strata that may name people."""
    is_tiny = np.asarray(state.stratum_subjects) < SAVED_STRATUM_SUBJECTS
    kept = ~is_tiny | (is_tiny.sum() <= SAVED_TINY_STRATA)
    return msgspec.structs.replace(
        state,
        strata=[name for name, keep in zip(state.strata, kept, strict=True) if keep],
        stratum_subjects=held(np.asarray(state.stratum_subjects)[kept]),
        baselines=[_shareable(baseline, kept, is_tiny) for baseline in state.baselines],
        smooth=[_of_strata(each, kept) for each in state.smooth],
    )


def _of_strata(smooth: Smooth, strata: Bools) -> Smooth:
    fields = {name: getattr(smooth, name) for name in ("parameters", "roots", "drifts")}
    return msgspec.structs.replace(
        smooth, **{name: np.asarray(own)[strata] for name, own in fields.items() if own is not None}
    )


def _shareable(baseline: Baseline, strata: Bools, is_tiny: Bools) -> Baseline:
    sizes = np.diff(baseline.starts)
    slots = np.repeat(strata, sizes)
    changes: dict[str, Any] = {"starts": np.r_[0, np.cumsum(sizes[strata])]}
    for name in ("times", "at_risk", "events", "variances", "jumps", "climbs"):
        if (values := getattr(baseline, name)) is not None and len(values):
            changes[name] = np.asarray(values)[slots]
    if baseline.knots is not None:
        knots = np.asarray(baseline.knots)
        chosen = _spaced(baseline, knots) & slots[knots]
        changes["knots"] = (np.cumsum(slots) - 1)[knots[chosen]]
        for name in ("drifts", "crosses"):
            if (values := getattr(baseline, name)) is not None:
                changes[name] = (np.reshape(values, (-1, len(knots))) * ~np.repeat(is_tiny, sizes)[knots])[:, chosen]
    return msgspec.structs.replace(baseline, **changes)


def _spaced(baseline: Baseline, knots: Ints) -> Bools:
    """Which knots to save: each stratum's first and last, and between them one for every 10 events or more."""
    starts, seen = np.asarray(baseline.starts), np.cumsum(baseline.events)
    chosen = np.isin(knots, np.r_[starts[:-1], starts[1:] - 1]) | (baseline.jumps is None)
    gap, totals = max(SAVED_EVENTS_A_KNOT, seen[-1] // _KNOTS_SAVED), seen[knots]
    large = seen[starts[1:] - 1] - seen[starts[:-1]] >= 2 * gap
    for count, end in zip(seen[starts[:-1]][large], seen[starts[1:] - 1][large], strict=True):
        while (count := totals[at := totals.searchsorted(count + gap)]) <= end - gap:
            chosen[at] = True
    return np.asarray(chosen)
