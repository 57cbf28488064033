"""All that fitting asks of a model's loss, wherever the rows are.

The loss is a sum over parts that share the covariates and nothing else. Coefficients have the shape
(outcomes, bins, terms). `labels`, (bins, terms), say which parameter each of one outcome's coefficients is, with -1 for
one that is held at 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, Self

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.hazards.resident.losses import Exposure
from sojourn.hazards.slots.grids import Axis
from sojourn.hazards.slots.profiles import Profile
from sojourn.hazards.varying import joined
from sojourn.optimize.proximal import Evaluation
from sojourn.records.scales import Scales

MOST_NEWTON_TERMS = 1_500
CELLS_IN_MEMORY = 30_000_000
_MOST_JOINED = 600  # coefficients in one matrix for all the bins
_CONCAVE = 1e-5  # beyond any rounding error

Directions = Callable[[Ints | slice], Floats]  # in a baseline's values; if these are by slot, at the slots asked for


class Section(Protocol):
    """One outcome's bins that share a baseline: a single one, unless a piece of the sieve's baseline spans several."""

    @property
    def outcome(self) -> int: ...

    @property
    def bins(self) -> list[int]: ...

    @property
    def axis(self) -> Axis: ...

    @property
    def counts(self) -> Floats:
        """The events in each slot, weighted."""

    def events(self) -> Ints:
        """The rows that end in an event in each slot."""

    def at_risk(self) -> Floats:
        """The rows at risk in each slot, or their time there if it is a piece."""


class Position(ABC):
    """A loss at some coefficients of some `terms`. What is by column has the terms of each of a part's bins in turn."""

    terms: Ints
    is_at_zero = False  # whether a neutral position is known to be also that at coefficients of 0

    @property
    @abstractmethod
    def value(self) -> float:
        """With any penalty on the baseline."""

    @property
    def penalty(self) -> float:
        return sum(profile.penalty for profile in self.profiles)

    @property
    @abstractmethod
    def profiles(self) -> list[Profile]:
        """Of each part."""

    @abstractmethod
    def gradient(self) -> Floats:
        """(outcomes, bins, terms)."""

    @abstractmethod
    def informations(self, floor: float = 0.0) -> list[Floats]:
        """Each part's Hessian. See `information` for the floor."""

    @abstractmethod
    def drifts(self, part: int, ends: Ints | None = None) -> Floats:
        """`Profile.drift` by column, summed over the runs of slots that close at `ends`, if there are any."""

    def crosses(self, part: int, ends: Ints | None = None) -> Floats:
        """Likewise `Additive.cross`."""
        raise NotImplementedError

    @abstractmethod
    def score_products(self, labels: Ints, clustered: bool) -> Floats:
        """The sum of score times score', over the clusters or else over the events."""

    @abstractmethod
    def move_products(self, directions: Sequence[Directions | None], labels: Ints) -> Floats:
        """The same over the clusters, for their scores along each part's directions and then in the parameters.

        Here `labels` may also be (outcomes, bins, terms).
        """

    def move_variances(self, part: int, directions: Floats, labels: Ints, leverage: Floats) -> Floats:
        """The sum of squares over clusters of their score along each direction in the baseline, plus that of their
        parameters' scores times its column of `leverage`."""
        products = self.move_products([*[None] * part, lambda _: directions], labels)
        both = np.vstack([np.eye(len(directions)), leverage])
        return np.maximum((both * (products @ both)).sum(axis=0), 0)

    @abstractmethod
    def contrast_squares(self) -> Floats:
        """(outcomes, bins, terms): the weighted sum of the squared Schoenfeld residuals."""


class Objective(ABC):
    """As a `SmoothLoss` it is the loss per subject. A `Position` gives plain sums."""

    parts: Sequence[Section]
    shape: tuple[int, int, int]
    size: int  # the rows of all the parts
    rows_at_once: int  # the most that a temporary array covers

    def __init__(self, scales: Scales, outcomes: int, bins: int, n: float, events: float, is_additive: bool) -> None:
        self.shape, self.n, self.events, self.is_additive = (outcomes, bins, scales.width), n, events, is_additive
        spread = scales.deviation * scales.factor
        self.spread = np.where(spread > 0, spread, 1.0) * max(min(events / outcomes / n, 1.0), 1e-6)

    @abstractmethod
    def at(self, coef: Floats, terms: Ints) -> Position:
        """The other terms are 0."""

    @abstractmethod
    def neutral(self, terms: Ints) -> Position:
        """At coefficients of 0, with rows weighted down if they lie so far out as to set the scale."""

    @abstractmethod
    def of_outcome(self, outcome: int) -> Self:
        """The loss of that outcome alone, which is then its outcome 0."""

    def exposures(self, coef: Floats) -> list[Exposure]:
        """Of each part."""
        raise NotImplementedError

    def value(self, coef: Floats) -> tuple[float, float]:
        """The summed loss, and the penalty on the baseline that it leaves out."""
        position = self.at(coef, np.arange(self.shape[-1]))
        return position.value - position.penalty, position.penalty

    def evaluate(self, coef: Floats, terms: Ints) -> Evaluation:
        everything = np.zeros(self.shape)
        everything[..., terms] = coef
        position = self.at(everything, np.arange(self.shape[-1]))
        gradient = position.gradient() / self.n
        return Evaluation(position.value / self.n, gradient[..., terms], gradient)

    def gradient(self, at: Evaluation, terms: Ints) -> Floats:
        gradient: Floats = at.detail[..., terms]
        return gradient

    def curvature(self, coef: Floats | None, terms: Ints, diagonal: bool) -> Floats:
        """With no `coef`, the curvature at the `neutral` point."""
        position, width = self.neutral(terms) if coef is None else self.at(coef, terms), len(terms)
        blocks = np.zeros((*self.shape[:2], width, width))
        for part, whole in zip(self.parts, position.informations(floor=1e-9), strict=True):
            for i, bin in enumerate(part.bins):
                blocks[part.outcome, bin] = whole[i * width : (i + 1) * width, i * width : (i + 1) * width] / self.n
        return np.einsum("kdii->kdi", blocks).copy() if diagonal else blocks

    def joined_curvature(self, coef: Floats | None, terms: Ints) -> Floats | None:
        """Bins that share a baseline pull on one another, the more so the further the covariates are from 0."""
        if len(self.parts[0].bins) == 1 or self.shape[1] * len(terms) > _MOST_JOINED:
            return None
        position = self.neutral(terms) if coef is None else self.at(coef, terms)
        return np.array(position.informations(floor=1e-9))[:, None] / self.n


def information(grams: Sequence[Floats], between: Floats, floor: float, rounding: float = 1e-12) -> Floats:
    """A part's Hessian, from X' diag(weights) X in each of its bins, and F F'.

    A term that is constant within every risk set gets `floor` times its plain sum of squares, not rounding error.
    """
    hessian, width = -between, len(grams[0])
    for i, gram in enumerate(grams):
        hessian[i * width : (i + 1) * width, i * width : (i + 1) * width] += gram
    squares, diagonal = joined([gram.diagonal() for gram in grams]), hessian.diagonal()
    if np.count_nonzero(is_lost := diagonal < rounding * squares):
        is_concave = (diagonal < -_CONCAVE * squares) & (floor == 0)  # as some smooth baselines can make it
        lost = np.flatnonzero(is_lost & ~is_concave)
        hessian[lost], hessian[:, lost] = 0, 0
        hessian[lost, lost] = floor * squares[lost]
    return hessian


def run_sums(values: Floats, ends: Ints | None) -> Floats:
    """Sum along the last axis, over the runs that close at `ends`."""
    if ends is None or len(ends) == values.shape[-1]:
        return values
    return np.add.reduceat(values, firsts_of(ends), axis=-1)


def firsts_of(ends: Ints) -> Ints:
    """Where the runs begin that close at `ends`."""
    firsts = np.zeros(len(ends), int)
    firsts[1:] = ends[:-1] + 1
    return firsts
