"""What a fitted hazard model keeps for its predictions. `docs/hazards.md` describes the saved form."""

from typing import Any

import msgspec
import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.hazards.grids import Pieces, accumulated
from sojourn.hazards.likelihood import Likelihood, Part
from sojourn.hazards.losses import Fitted, LeastSquares, ones
from sojourn.records.design import Design

FOREVER = 1e6  # times the length of follow-up: where the sieve's last piece is taken to end
SAVED_EVENTS_A_KNOT = 10
SAVED_STRATUM_SUBJECTS = 5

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
    baselines: list[Baseline]
    cuts: list[float] = []
    ranks: int = 0
    baseline_cuts: list[float] = []
    baseline_strength: float = 0.0
    drugs: list[str] = []
    step: float = 0.0  # over which moving exposure features are held; 0 if they are exact
    errors: list[Errors] | None = None


def held(array: Any) -> Any:
    """An array that stands in for the list that a field is declared as."""
    return array


def baseline_of(likelihood: Likelihood, part: Part, fitted: Fitted, outcome: int, terms: Ints | None) -> Baseline:
    """With `terms`, include what intervals need."""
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

        blocks = [likelihood.mapped(pooled, part, block, terms) for block in part.blocks]
        return np.vstack(blocks) / np.tile(np.where(factor > 0, factor, 1.0), len(blocks))[:, None]

    factor = likelihood.features.factor[terms]
    crosses = running(loss.cross) if isinstance(loss, LeastSquares) else None
    drifts = running(fitted.drift)
    return msgspec.structs.replace(baseline, knots=held(knots), drifts=held(drifts), crosses=held(crosses))


def shareable(state: HazardState) -> HazardState:
    """Without the sums from which one person's covariates could be read, or the names of tiny strata."""
    kept = (np.asarray(state.stratum_subjects) >= SAVED_STRATUM_SUBJECTS) | (len(state.strata) == 1)
    return msgspec.structs.replace(
        state,
        strata=[name for name, keep in zip(state.strata, kept, strict=True) if keep],
        stratum_subjects=held(np.asarray(state.stratum_subjects)[kept]),
        baselines=[_shareable(baseline, kept) for baseline in state.baselines],
    )


def _shareable(baseline: Baseline, strata: Any) -> Baseline:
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
                changes[name] = np.reshape(values, (-1, len(knots)))[:, chosen]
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
