"""The features that a table of prescriptions can give. Each is a sum over earlier doses of a response to their lag."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.baselines.piecewise import MAX_PIECES, check_cuts
from sojourn.errors import ModelError
from sojourn.settings import Choice, Settings

MAX_KNOTS = 20


class Response(NamedTuple):
    """Polynomials of the lag: powers[i, k] multiplies (lag - breaks[i])^k on (breaks[i], breaks[i + 1]].

    The response is 0 up to the first break. The last polynomial holds for ever.
    """

    breaks: Floats
    powers: Floats  # (breaks, degree + 1, columns)

    @property
    def is_stepwise(self) -> bool:
        return self.powers.shape[1] == 1

    def integral(self) -> "Response":
        powers = np.pad(self.powers / np.arange(1, self.powers.shape[1] + 1)[:, None], ((0, 0), (1, 0), (0, 0)))
        for i, length in enumerate(np.diff(self.breaks)):
            powers[i + 1, 0] = length ** np.arange(powers.shape[1]) @ powers[i]
        return Response(self.breaks, powers)

    def __call__(self, lags: Floats) -> Floats:
        piece = np.searchsorted(self.breaks, lags) - 1
        terms = (lags - self.breaks[piece])[:, None] ** np.arange(self.powers.shape[1])
        return np.asarray(np.einsum("lk,lkc->lc", terms, self.powers[piece]) * (piece >= 0)[:, None])


class Feature(Choice, frozen=True, kw_only=True):
    """`drugs` limits the feature to some drugs; by default each drug in the table gets it."""

    name: ClassVar[str]
    drugs: Sequence[str] | None = None

    def response(self) -> Response:
        return Response(np.zeros(1), np.ones((1, 1, 1)))

    def terms(self, drug: str) -> list[str]:
        return [f"{self.name}({drug})"]


class CurrentDose(Feature, frozen=True):
    """The sum of the doses whose prescriptions are running. With no `end`, a dose holds until the drug's next one."""

    name = "current"


class AccumulatedDose(Feature, frozen=True):
    """All that has been taken so far."""

    name = "accumulated"


class Lag(Feature, frozen=True):
    """The effect of a dose at lags in (minimum, window]. A `minimum` guards against drugs given for early symptoms."""

    name = "lag"
    window: float
    minimum: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.minimum < self.window < math.inf:
            raise ModelError(
                f"{type(self).__name__} has window = {self.window} and minimum = {self.minimum}. Give a finite window "
                "that is longer than the minimum, which is 0 or more."
            )


class LagBins(Lag, frozen=True):
    """An effect for each bin of lags: between `cuts`, or else in 10 or `pieces` equal ones."""

    cuts: Sequence[float] | None = None
    pieces: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_cuts("LagBins", self.cuts, self.pieces)
        if (np.diff(self.edges) <= 0).any():
            raise ModelError(f"LagBins has the cuts {self.cuts}. List up to {MAX_PIECES} between minimum and window.")

    @property
    def edges(self) -> Floats:
        if self.cuts is None:
            return np.linspace(self.minimum, self.window, (self.pieces or 10) + 1)
        return np.r_[self.minimum, self.cuts, self.window].astype(float)

    def response(self) -> Response:
        return Response(self.edges, np.eye(len(self.edges))[:, None, :-1].copy())

    def terms(self, drug: str) -> list[str]:
        return [f"lag({drug})[{low:g}-{high:g}]" for low, high in pairwise(self.edges)]


class LagSpline(Lag, frozen=True):
    """A cubic spline of the lag, with equally spaced interior `knots`. If it `fades`, it ends flat at 0."""

    knots: int = 1
    fades: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.knots <= MAX_KNOTS:
            raise ModelError(f"LagSpline has knots = {self.knots}. Give from 0 to {MAX_KNOTS}.")

    def response(self) -> Response:
        from scipy.interpolate import BSpline

        breaks = np.linspace(self.minimum, self.window, self.knots + 2)
        basis = BSpline(np.pad(breaks, 3, "edge"), np.eye(self.knots + 4)[:, : len(self.terms(""))], 3)
        powers = np.stack([basis(breaks, k) / math.factorial(k) for k in range(4)], axis=1)
        powers[-1] = 0
        return Response(breaks, powers)

    def terms(self, drug: str) -> list[str]:
        return [f"lag({drug})[{i + 1}]" for i in range(self.knots + 4 - 2 * self.fades)]


class Exposures(Settings, frozen=True):
    """Where the prescriptions are, and which `features` to make of them.

    table: a file; or leave it out, and pass the data as a pair (rows, prescriptions).
    subject, time, drug, dose, end: its columns. The subject's is the model's by default. Without `drug` there is one
        drug, and without `dose` every dose is 1. With `end`, a dose is a rate on (time, end]; otherwise an amount.
    step: features that change continuously are held constant over steps of this length.
    unknown_subjects: "ignore" lets a fit use part of a cohort with the whole table.
    """

    features: Sequence[CurrentDose | AccumulatedDose | LagBins | LagSpline]
    time: str
    table: str | None = None
    subject: str | None = None
    drug: str | None = None
    dose: str | None = None
    end: str | None = None
    step: float | None = None
    unknown_subjects: Literal["refuse", "ignore"] = "refuse"

    def __post_init__(self) -> None:
        if not self.features:
            raise ModelError("exposures has no features. List some, such as CurrentDose() or LagBins(window=90).")
        if self.step is not None and not 0 < self.step < math.inf:
            raise ModelError(f"exposures has step = {self.step}. Give a length of time above 0.")

    def terms(self, drugs: Sequence[str]) -> list[tuple[Feature, list[str]]]:
        """Each feature of each drug, in the order of their columns, with the names of these."""
        return [(feature, feature.terms(drug)) for feature in self.features for drug in feature.drugs or drugs]
