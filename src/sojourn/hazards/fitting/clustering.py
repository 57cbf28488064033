"""What clusters and weights do to the errors of a baseline.

The model gives a baseline's error as independent steps. Its projections on a few stretches of time, the standardised
sums of observed less expected events there, are replaced by ones with the clusters' covariance, jointly with the
coefficients. A shared frailty acts on just such sums. What is left keeps its variance, adjusted for the weights.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Bools, Floats, Ints
from sojourn.hazards.fitting.unpenalised import OutcomeFit
from sojourn.hazards.objective import Directions, Section
from sojourn.hazards.slots.grids import Pieces
from sojourn.hazards.state import FEWEST_POOLED, Baseline, Smooth, held

_MOST_STRETCHES = 24  # of an outcome; each costs about as much as a term
_MOST_PIECES = 200  # up to so many, each of the sieve's pieces is a stretch
_STRETCHES_A_STRATUM = 8
_EVENTS_A_STRETCH = 10


class _Projected(NamedTuple):
    """A part's baseline, with the places of its projections filled in."""

    baseline: Baseline | Smooth
    directions: Directions
    links: Floats  # the share of each projection's covariance with the coefficients that one stratum has


def clustered(
    fit: OutcomeFit, baselines: list[Baseline | Smooth], stratum_subjects: Ints
) -> tuple[list[Baseline | Smooth], Floats]:
    """One outcome's baselines, and the `Errors.mixing` of their projections."""
    parts, is_large, found = fit.loss.objective.parts, stratum_subjects >= FEWEST_POOLED, list[_Projected]()
    for part, baseline in zip(parts, baselines, strict=True):
        first = sum(len(each.links) for each in found)
        if isinstance(baseline, Smooth):
            found.append(_of_parameters(baseline, first, is_large))
        else:
            found.append(_of_stretches(baseline, part, first, is_large, len(parts)))
    links = np.concatenate([each.links for each in found])
    products = fit.loss.at(fit.parameters).move_products([each.directions for each in found], fit.loss.labels)
    own = products[: len(links), : len(links)]
    shared = products[: len(links), len(links) :] @ fit.lift * links[:, None]
    # The residuals of a stratum within one cluster cancel, so there the model's variance is all there is.
    lost = np.flatnonzero(np.diag(own) < 1e-14)
    own[lost, lost] = 1.0
    sizes, turns = np.linalg.eigh(own - shared @ shared.T)
    return [each.baseline for each in found], np.hstack([shared, turns * np.sqrt(np.maximum(sizes, 0))])


def _of_parameters(smooth: Smooth, first: int, is_large: Bools) -> _Projected:
    from scipy.linalg import block_diag

    roots = np.asarray(smooth.roots)
    directions, places = block_diag(*roots.swapaxes(1, 2)), first + np.arange(roots[..., 0].size)
    smooth = replace(smooth, stretches=held(places.reshape(roots.shape[:2])))
    return _Projected(smooth, lambda _: directions, np.repeat(is_large, roots.shape[1]).astype(float))


def _of_stretches(baseline: Baseline, part: Section, first: int, is_large: Bools, parts: int) -> _Projected:
    """If there are too many strata for each to have its own projections, they share them, and so one covariance."""
    axis, counts, strata = part.axis, part.counts, len(is_large)
    stratum = np.repeat(np.arange(strata, dtype=np.int32), np.diff(axis.starts))
    if isinstance(axis, Pieces) and len(axis) * parts <= _MOST_PIECES:
        groups, count, stretch = strata, len(axis) // strata, np.arange(len(axis)) - axis.starts[stratum]
    else:
        groups = strata if strata * parts <= _MOST_STRETCHES else 1
        most = min(_MOST_STRETCHES // parts, int(np.sum(baseline.events)) // _EVENTS_A_STRETCH) // groups
        count, before = int(np.clip(most, 1, _STRETCHES_A_STRATUM)), np.cumsum(counts) - counts
        before -= before[axis.starts[:-1]][stratum]
        before *= (count / np.maximum(np.bincount(stratum, counts), 1e-300))[stratum]
        stretch = np.minimum(before + 1e-9, count - 1).astype(np.int32)
    cell, places = stratum * count + stretch, np.arange(strata * count) % (groups * count)
    totals = np.bincount(cell, counts, strata * count)
    sharing = np.maximum(np.bincount(places, totals > 0), 1)
    scales = (totals > 0) / np.sqrt(np.maximum(totals, 1e-300) * sharing[places])

    def directions(slots: Ints | slice) -> Floats:
        return np.asarray((places[cell[slots]] == np.arange(groups * count)[:, None]) * scales[cell[slots]])

    kept, eventful = np.flatnonzero(baseline.events), np.flatnonzero(counts)  # the same slots, numbered two ways
    loadings, stretches = np.zeros(len(baseline.times)), np.zeros(len(baseline.times), np.int16)
    loadings[kept] = np.sqrt(np.asarray(baseline.variances)[kept] * (counts[eventful] / totals[cell[eventful]]))
    stretches[kept] = first + places[cell[eventful]]
    links = np.repeat(is_large if groups == strata else True, count) / np.sqrt(sharing)
    return _Projected(replace(baseline, loadings=held(loadings), stretches=held(stretches)), directions, links)
