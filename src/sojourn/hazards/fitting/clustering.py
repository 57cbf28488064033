"""What clusters and weights do to the errors of a baseline.

The model gives a baseline's error as independent steps. Its projections on a few stretches of time, the standardised
sums of observed less expected events there, are replaced by ones with the clusters' covariance, jointly with the
coefficients. A shared frailty acts on just such sums. What is left keeps its variance, adjusted for the weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Bools, Floats, Ints
from sojourn.hazards.fitting.unpenalised import OutcomeFit
from sojourn.hazards.objective import Directions, Objective, Section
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


class Clustered(NamedTuple):
    """One outcome."""

    fit: OutcomeFit
    parts: list[_Projected]

    @classmethod
    def of(cls, fit: OutcomeFit, baselines: list[Baseline | Smooth], stratum_subjects: Ints) -> "Clustered":
        parts, is_large, found = fit.loss.objective.parts, stratum_subjects >= FEWEST_POOLED, list[_Projected]()
        for part, baseline in zip(parts, baselines, strict=True):
            first = sum(len(each.links) for each in found)
            if isinstance(baseline, Smooth):
                found.append(_of_parameters(baseline, first, is_large))
            else:
                found.append(_of_stretches(baseline, part, first, is_large, len(parts)))
        return cls(fit, found)

    @property
    def baselines(self) -> list[Baseline | Smooth]:
        return [each.baseline for each in self.parts]

    def mixing(self) -> Floats:
        """See `Errors`."""
        position, count = self.fit.loss.at(self.fit.parameters), sum(len(each.links) for each in self.parts)
        products = position.move_products([each.directions for each in self.parts], self.fit.loss.labels)
        own, shared = np.hsplit(_covariance([self], products)[:count], [count])
        # The residuals of a stratum within one cluster cancel, so there the model's variance is all there is.
        lost = np.flatnonzero(np.diag(own) < 1e-14)
        own[lost, lost] = 1.0
        sizes, turns = np.linalg.eigh(own - shared @ shared.T)
        return np.hstack([shared, turns * np.sqrt(np.maximum(sizes, 0))])


def rivalries(whole: Objective, causes: Sequence[Clustered]) -> list[Floats | None]:
    """The `Errors.rivalry` of each competing cause."""
    coef, labels, first = np.zeros(whole.shape), np.full(whole.shape, -1), 0
    for k, (fit, _) in enumerate(causes):
        coef[k][:, fit.loss.terms] = fit.loss.coef(fit.parameters)
        labels[k][:, fit.loss.terms] = np.where(fit.loss.labels < 0, -1, first + fit.loss.labels)
        first += fit.loss.size
    terms = np.flatnonzero((labels >= 0).any(axis=(0, 1)))
    directions = [part.directions for cause in causes for part in cause.parts]
    covariance = _covariance(causes, whole.at(coef[..., terms], terms).move_products(directions, labels[..., terms]))
    sizes = [sum(len(part.links) for part in cause.parts) for cause in causes]
    owners = np.repeat([*range(len(causes))] * 2, sizes + [cause.fit.uncertainty.root.shape[1] for cause in causes])
    order = np.argsort(owners, kind="stable")
    return [None, *(covariance[np.ix_(owners == k, order[owners[order] < k])] for k in range(1, len(causes)))]


def _covariance(outcomes: Sequence[Clustered], products: Floats) -> Floats:
    """Of the outcomes' projections and then of their coefficients' independent errors, from `move_products`."""
    from scipy.linalg import block_diag

    links = np.concatenate([part.links for each in outcomes for part in each.parts])
    lift = outcomes[0].fit.lift if len(outcomes) == 1 else block_diag(*(each.fit.lift for each in outcomes))
    count = len(links)
    shared = products[:count, count:] @ lift * links[:, None]
    return np.block([[products[:count, :count], shared], [shared.T, lift.T @ products[count:, count:] @ lift]])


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
