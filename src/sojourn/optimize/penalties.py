"""Penalties as users set them. Each one builds the `Norm` that solvers work with."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.errors import ModelError, suggestion
from sojourn.optimize.norms import Alternated, Chained, Elastic, Fused, FusedRun, Grouped, Norm, Spectral, Steady
from sojourn.settings import Choice


class Layout(NamedTuple):
    """What a model tells a penalty about its coefficients, which have the shape (outcomes, bins, terms)."""

    weights: Floats  # (terms,); 0 leaves a term unpenalised
    groups: Ints  # (terms,), numbered from 0 without gaps
    outcomes: int = 1
    bins: int = 1
    steady: Bools | None = None  # the terms that are the same in every bin
    runs: Sequence[Ints] = ()  # terms that are one curve's successive values, such as a drug's lags
    step_weights: Floats | float = 1.0  # for the step into each bin
    pilot: Floats | None = None  # a first fit, in units of the size that counts as negligible

    def eased(self, sizes: Floats) -> Floats:
        return 1 / (1 + np.abs(sizes))

    @property
    def first_fit(self) -> Floats:
        return np.zeros((self.outcomes, self.bins, len(self.weights))) if self.pilot is None else self.pilot


class Penalty(Choice, frozen=True):
    """What all penalties share.

    strength: a number, or "cv" to choose it by cross-validation over subjects in `folds` folds.
    rule: "best" takes the strength that scores best; "1se" the largest within one standard error of that.
    weights: a factor for each term, by name or in order; 0 leaves a term unpenalised. "data" derives them.
    adaptive: fit twice, the second time with less penalty on what the first fit found to be large.
    standardize: penalise each coefficient times its column's standard deviation.
    """

    needs_bins_or_outcomes: ClassVar[bool] = False

    strength: float | Literal["cv"] = "cv"
    standardize: bool = True
    weights: dict[str, float] | list[float] | Literal["data"] | None = None
    adaptive: bool = False
    rule: Literal["best", "1se"] = "best"
    folds: int = 5

    def __post_init__(self) -> None:
        if self.strength != "cv":
            self._require("strength", self.strength, 'a number, 0 or more, or "cv"')
        if self.weights is not None and not isinstance(self.weights, str):
            for weight in self.weights.values() if isinstance(self.weights, Mapping) else self.weights:
                self._require("weights", weight, "numbers, 0 or more")

    def norm(self, layout: Layout) -> Norm:
        parts = self._parts(layout)
        if layout.steady is not None and layout.bins > 1 and layout.steady.any():
            parts.insert(0, Steady(layout.steady))
        if len(parts) > 1 and isinstance(parts[-1], Spectral):
            return Alternated(parts[-1], Chained(parts[:-1]))
        return parts[0] if len(parts) == 1 else Chained(parts)

    def term_weights(self, names: Sequence[str]) -> Floats:
        """The user's `weights` for these terms. The name of a factor stands for all its dummies."""
        name = type(self).__name__
        if isinstance(self.weights, list):
            if len(self.weights) != len(names):
                raise ModelError(f"{name} has {len(self.weights)} weights for {len(names)} terms. Give one for each.")
            return np.array(self.weights, float)
        weights = np.ones(len(names))
        if isinstance(self.weights, dict):
            for terms, weight in zip(find_terms(self.weights, names, name), self.weights.values(), strict=True):
                weights[terms] = weight
        return weights

    def _parts(self, layout: Layout) -> list[Norm]:
        raise NotImplementedError

    def _require(self, setting: str, value: object, wanted: str, most: float = math.inf) -> None:
        if not (isinstance(value, int | float | np.number) and 0 <= value <= most and math.isfinite(value)):
            raise ModelError(f"{type(self).__name__} has {setting} = {value!r}. Give {wanted}.")


class Lasso(Penalty, frozen=True):
    """strength * sum |b|, which sets weak effects to exactly 0."""

    def _parts(self, layout: Layout) -> list[Norm]:
        return [_elastic(layout, 1.0)]


class ElasticNet(Penalty, frozen=True):
    """strength * sum (l1_ratio |b| + (1 - l1_ratio) b^2 / 2), which keeps correlated terms together."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("l1_ratio", self.l1_ratio, "a number from 0 to 1", most=1)

    def _parts(self, layout: Layout) -> list[Norm]:
        return [_elastic(layout, self.l1_ratio)]


class GroupLasso(Penalty, frozen=True):
    """strength * sum over groups of sqrt(size) |b|_2, which drops a term from all outcomes and bins at once."""

    def _parts(self, layout: Layout) -> list[Norm]:
        are_single = layout.outcomes * layout.bins * np.bincount(layout.groups).max(initial=1) == 1
        return [_elastic(layout, 1.0) if are_single else _grouped(layout, 1.0)]  # the lasso has the quicker solver


class Nuclear(Penalty, frozen=True):
    """strength * the sum of the singular values of the terms x outcomes matrix, so outcomes share a few risk scores."""

    needs_bins_or_outcomes = True

    def _parts(self, layout: Layout) -> list[Norm]:
        if self.adaptive or not np.isin(layout.weights, (0, 1)).all():
            raise ModelError("Nuclear cannot be adaptive, and its weights can only be 0 or 1. Use GroupLasso.")
        return [Spectral(layout.weights > 0, 1.0)]


class TotalVariation(Penalty, frozen=True):
    """strength * sum |b[d] - b[d-1]| over neighbouring bins, which leaves each effect few steps.

    anchored: also penalise the first bin's value (for lags, the last's), as a lasso on the differences does.
    lasso, group, nuclear: add that penalty, at this multiple of the strength.
    """

    needs_bins_or_outcomes = True

    anchored: bool = False
    lasso: float = 0.0
    group: float = 0.0
    nuclear: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in ("lasso", "group", "nuclear"):
            self._require(setting, getattr(self, setting), "a number, 0 or more")

    def _parts(self, layout: Layout) -> list[Norm]:
        first_fit = layout.first_fit
        links = layout.weights * layout.step_weights * layout.eased(np.diff(first_fit, axis=1, prepend=0))
        links[:, 0] *= self.anchored
        # The l1 weight must be the same all along a chain for the proximal maps to compose.
        level = np.abs(first_fit).mean(axis=1, keepdims=True)
        parts: list[Norm] = []
        for run in layout.runs:
            if np.ptp(layout.weights[run]):
                raise ModelError("TotalVariation needs one weight for all the lags of a drug. Name the drug's term.")
            backwards = run[::-1]
            run_links = layout.weights[run] * layout.eased(np.diff(first_fit[..., backwards], prepend=0))
            run_links[..., 0] *= self.anchored
            parts.append(FusedRun(backwards, run_links / layout.bins))
            links[..., run], level[..., run] = 0, level[..., run].mean(axis=-1, keepdims=True)
        l1 = self.lasso * layout.weights * layout.eased(level)
        if layout.steady is not None:  # such a term's only step is the one up from 0
            l1 += layout.steady * links[:, :1] / layout.bins
            links *= ~layout.steady
        parts += [Fused(links)] * bool(links.any() or not parts)
        parts += [Elastic(l1, np.zeros(len(layout.weights)))] * bool(l1.any())
        parts += [_grouped(layout, self.group)] if self.group else []
        return parts + [Spectral(layout.weights > 0, self.nuclear)] * bool(self.nuclear)


def find_terms(wanted: Sequence[str] | Mapping[str, float], names: Sequence[str], owner: str) -> list[list[int]]:
    """The positions that each wanted name stands for: a term, or all the parts of a factor, spline or lag curve."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        for key in {name, stem_of(name)}:
            positions.setdefault(key, []).append(position)
    for name in wanted:
        if name not in positions:
            raise ModelError(f'{owner} names "{name}", which is not a term. {suggestion(name, names, "terms")}')
    return [positions[name] for name in wanted]


def stem_of(term: str) -> str:
    """The term "age:sex[m]" is a part of "age:sex"."""
    return ":".join(part.rpartition("[")[0] or part for part in term.split(":"))


def _elastic(layout: Layout, l1_ratio: float) -> Elastic:
    return Elastic(l1_ratio * layout.weights * layout.eased(layout.first_fit), (1 - l1_ratio) * layout.weights)


def _grouped(layout: Layout, multiple: float) -> Grouped:
    members = np.bincount(layout.groups)
    root_sizes = np.sqrt(members * layout.outcomes * layout.bins)
    weights = multiple * root_sizes * np.bincount(layout.groups, layout.weights) / members
    typical = Grouped(layout.groups, weights).lengths(layout.first_fit) / root_sizes
    return Grouped(layout.groups, weights * layout.eased(typical))
