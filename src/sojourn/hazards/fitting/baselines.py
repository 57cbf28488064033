"""From a loss at its optimum to the baselines that a fit keeps."""

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.hazards.objective import Position, Section, firsts_of, run_sums
from sojourn.hazards.slots.grids import Pieces
from sojourn.hazards.slots.profiles import Additive, SlotProfile
from sojourn.hazards.slots.running import accumulated
from sojourn.hazards.slots.smooth import SmoothProfile
from sojourn.hazards.state import FEWEST_POOLED, Baseline, Smooth, held

_MOST_KNOTS = 200


def baseline_of(
    position: Position, index: int, part: Section, outcome: int, factor: Floats | None, stratum_subjects: Ints
) -> Baseline | Smooth:
    """That of the part at `index`. Given the features' `factor`, it includes what intervals need."""
    profile, axis = position.profiles[index], part.axis
    if factor is not None:
        factor = np.tile(np.where(factor > 0, factor, 1.0)[position.terms], len(part.bins))[:, None]
    if isinstance(profile, SmoothProfile):
        is_kept = np.repeat(stratum_subjects >= FEWEST_POOLED, np.shape(profile.parameters)[1])
        drifts = None if factor is None else position.drifts(index) * is_kept / factor
        return _smooth_of(profile, outcome, part.bins, drifts)
    assert isinstance(profile, SlotProfile)
    baseline, slots = _rates(profile, part, outcome) if isinstance(axis, Pieces) else _jumps(profile, part, outcome)
    if factor is None:
        return baseline
    knots = np.arange(len(axis)) if isinstance(axis, Pieces) else _knots(baseline)
    is_kept = _is_pooled(baseline, knots, stratum_subjects)
    running = {}
    for name in ("drifts", "crosses") if isinstance(profile, Additive) else ("drifts",):
        if isinstance(axis, Pieces):
            steps = run_sums(getattr(position, name)(index) * axis.lengths, knots)
        else:
            steps = getattr(position, name)(index, knots if slots is None else slots[knots])
        sums = accumulated(np.searchsorted(knots, baseline.starts), np.ascontiguousarray(steps * is_kept))
        running[name] = held(sums / factor)
    return replace(baseline, knots=held(knots), **running)


def _knots(baseline: Baseline) -> Ints:
    """Each stratum's first and last slots, and between them one for every 5 events or more.

    Neighbouring risk sets differ by one person, so intervals that were exact at every event would give away that
    person's covariates. A fresh fit keeps the same sums as its file, so that the two predict alike.
    """
    seen = np.cumsum(baseline.events)
    return _spaced(np.asarray(baseline.starts), seen, max(FEWEST_POOLED, int(seen[-1]) // _MOST_KNOTS))


@kernel
def _spaced(starts: Ints, seen: Ints, gap: int) -> Ints:
    knots, count = np.empty(2 * len(starts) + seen[-1] // gap, np.int64), 0
    for stratum in range(len(starts) - 1):
        first, last = starts[stratum], starts[stratum + 1] - 1
        for slot in range(first, last + 1):
            if slot in (first, last) or seen[knots[count - 1]] + gap <= seen[slot] <= seen[last] - gap:
                knots[count], count = slot, count + 1
    return knots[:count]


def _is_pooled(baseline: Baseline, knots: Ints, stratum_subjects: Ints) -> Bools:
    """Whether the sum from the knot before each knot is over enough people to be kept."""
    people = stratum_subjects[np.searchsorted(baseline.starts, knots, side="right") - 1]
    if baseline.climbs is None:  # only the risk sets of the events enter
        people = np.minimum(people, np.maximum.reduceat(baseline.at_risk, firsts_of(knots)))
    return np.asarray(people >= FEWEST_POOLED)


def _rates(profile: SlotProfile, part: Section, outcome: int) -> tuple[Baseline, None]:
    axis, (events, variances, steady) = part.axis, profile.increments()
    assert isinstance(axis, Pieces)
    climbs = (events if steady is None else events + steady) * axis.lengths
    columns = (axis.starts, axis.times, np.empty(0, int), part.events(), variances * axis.lengths**2, None, climbs)
    return Baseline(outcome, part.bins, *map(held, columns)), None


def _jumps(profile: SlotProfile, part: Section, outcome: int) -> tuple[Baseline, Ints | None]:
    """With the slots that it keeps, if it leaves some out."""
    axis, increments = part.axis, profile.increments()
    slots, starts = None, axis.starts
    if increments.steady is not None:  # of all distinct times, keep the events' and the two ends
        is_kept = part.counts > 0
        is_kept[np.r_[starts[:-1], np.minimum(starts[:-1] + 1, len(axis) - 1), starts[1:] - 1]] = True
        slots = np.flatnonzero(is_kept)
        starts = np.searchsorted(slots, starts)
    jumps, variances, climbs = (None if each is None else run_sums(each, slots) for each in increments)
    kept = slice(None) if slots is None else slots
    at_risk = np.rint(part.at_risk()[kept]).astype(np.int32)
    times = axis.times[kept].copy()
    times[starts[:-1]] = 0.0  # a finite stand-in for -inf, which JSON cannot hold
    times[starts[:-1]] = times.min()
    columns = (starts, times, at_risk, part.events()[kept], variances, jumps, climbs)
    return Baseline(outcome, part.bins, *map(held, columns)), slots


def _smooth_of(profile: SmoothProfile, outcome: int, bins: list[int], drifts: Floats | None) -> Smooth:
    parameters, roots = np.array(profile.parameters), None
    if drifts is not None:
        size = parameters.shape[1]
        roots = np.array(
            [np.pad(each.root, ((0, 0), (0, size - each.root.shape[1]))) for each in profile.uncertainties]
        )
        drifts = drifts.T.reshape(*parameters.shape, len(drifts))
    return Smooth(outcome, bins, held(parameters), held(roots), held(drifts))
