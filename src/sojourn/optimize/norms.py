"""What a solver knows of a penalty: its value and its proximal map, at a strength of 1.

Coefficients have the shape (outcomes, bins, terms). Weights have that shape or broadcast to it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.optimize.taut import denoise


class Norm(ABC):
    @abstractmethod
    def value(self, coef: Floats) -> float: ...

    @abstractmethod
    def prox(self, point: Floats, step: Floats) -> Floats:
        """The coef that minimises sum (coef - point)^2 / (2 step) + value(coef). `step` is `levelled`."""

    def levelled(self, curvature: Floats) -> Floats:
        """Raise curvatures until they are equal wherever the proximal map needs equal steps."""
        return curvature

    def of_terms(self, terms: Ints) -> "Norm | None":
        """The same norm on some of the terms, or None if it ties terms together."""
        return None

    def without_ridge(self) -> "Norm":
        """The part that grows in proportion to the coefficients, which decides where a path begins."""
        return self


@dataclass(frozen=True)
class Elastic(Norm):
    """sum l1 |b| + l2 b^2 / 2."""

    l1: Floats
    l2: Floats

    def value(self, coef: Floats) -> float:
        return float((self.l1 * np.abs(coef) + self.l2 / 2 * coef**2).sum())

    def prox(self, point: Floats, step: Floats) -> Floats:
        reach = step * self.l1
        return (point - np.minimum(np.maximum(point, -reach), reach)) / (1 + step * self.l2)

    def of_terms(self, terms: Ints) -> Norm:
        return Elastic(self.l1[..., terms], self.l2[..., terms])

    def without_ridge(self) -> Norm:
        # No finite ridge gives zeros: its path begins where a thousandth as much lasso would.
        return Elastic(np.maximum(self.l1, self.l2 / 1000), np.zeros_like(self.l2))


@dataclass(frozen=True)
class Fused(Norm):
    """sum links[d] |b[d] - b[d-1]| along the bins, where the value before the first is 0."""

    links: Floats  # (outcomes, bins, terms)

    def value(self, coef: Floats) -> float:
        return float((self.links * np.abs(np.diff(coef, axis=1, prepend=0))).sum())

    def prox(self, point: Floats, step: Floats) -> Floats:
        return _anchored_denoise(point.swapaxes(1, 2), (self.links * step).swapaxes(1, 2)).swapaxes(1, 2)

    def levelled(self, curvature: Floats) -> Floats:
        return np.where(self.links.any(axis=1, keepdims=True), curvature.max(axis=1, keepdims=True), curvature)

    def of_terms(self, terms: Ints) -> Norm:
        return Fused(self.links[..., terms])


@dataclass(frozen=True)
class FusedRun(Norm):
    """As `Fused`, but along a run of terms."""

    terms: Ints
    links: Floats  # (outcomes, bins, len(terms))

    def value(self, coef: Floats) -> float:
        return float((self.links * np.abs(np.diff(coef[..., self.terms], prepend=0))).sum())

    def prox(self, point: Floats, step: Floats) -> Floats:
        coef = point.copy()
        coef[..., self.terms] = _anchored_denoise(point[..., self.terms], self.links * step[..., self.terms])
        return coef

    def levelled(self, curvature: Floats) -> Floats:
        levelled = curvature.copy()
        levelled[..., self.terms] = curvature[..., self.terms].max(axis=-1, keepdims=True)
        return levelled


@dataclass(frozen=True)
class Grouped(Norm):
    """sum weights[g] |b_g|_2, where group g holds every outcome and bin of the terms whose `groups` is g."""

    groups: Ints  # (terms,)
    weights: Floats  # (groups,)

    def value(self, coef: Floats) -> float:
        return float(self.weights @ self.lengths(coef))

    def prox(self, point: Floats, step: Floats) -> Floats:
        lengths, reach = self.lengths(point)[self.groups], step * self.weights[self.groups]
        return point * (np.maximum(lengths - reach, 0) / np.where(lengths > 0, lengths, 1))

    def levelled(self, curvature: Floats) -> Floats:
        most = np.zeros(len(self.weights))
        np.maximum.at(most, self.groups, curvature.max(axis=(0, 1)))
        return np.where(self.weights[self.groups] > 0, most[self.groups], curvature)

    def of_terms(self, terms: Ints) -> Norm | None:
        return Grouped(self.groups[terms], self.weights) if len(self.weights) == len(self.groups) else None

    def lengths(self, coef: Floats) -> Floats:
        return np.sqrt(np.bincount(self.groups, (coef**2).sum(axis=(0, 1)), len(self.weights)))


@dataclass(frozen=True)
class Spectral(Norm):
    """weight * the sum of the singular values of the matrix with a row for each outcome, over the `terms`."""

    terms: Bools
    weight: float

    def value(self, coef: Floats) -> float:
        return self.weight * float(np.linalg.svd(self._matrix(coef), compute_uv=False).sum())

    def prox(self, point: Floats, step: Floats) -> Floats:
        left, sizes, right = np.linalg.svd(self._matrix(point), full_matrices=False)
        coef = point.copy()
        shrunk = left * np.maximum(sizes - self.weight * step[..., self.terms].max(initial=0.0), 0) @ right
        coef[..., self.terms] = shrunk.reshape(*point.shape[:2], -1)
        return coef

    def levelled(self, curvature: Floats) -> Floats:
        return np.where(self.terms, curvature[..., self.terms].max(initial=0.0), curvature)

    def _matrix(self, coef: Floats) -> Floats:
        return coef[..., self.terms].reshape(len(coef), -1)


@dataclass(frozen=True)
class Steady(Norm):
    """The constraint that the `terms` are equal in all bins."""

    terms: Bools

    def value(self, coef: Floats) -> float:
        return 0.0

    def prox(self, point: Floats, step: Floats) -> Floats:
        return np.where(self.terms, point.mean(axis=1, keepdims=True), point)

    def levelled(self, curvature: Floats) -> Floats:
        return np.where(self.terms, curvature.max(axis=1, keepdims=True), curvature)

    def of_terms(self, terms: Ints) -> Norm:
        return Steady(self.terms[terms])


@dataclass(frozen=True)
class Chained(Norm):
    """A sum whose proximal map is those of its parts, in order: steady, fused, elementwise, grouped."""

    parts: list[Norm]

    def value(self, coef: Floats) -> float:
        return sum(part.value(coef) for part in self.parts)

    def prox(self, point: Floats, step: Floats) -> Floats:
        for part in self.parts:
            point = part.prox(point, step)
        return point

    def levelled(self, curvature: Floats) -> Floats:
        for part in self.parts:
            curvature = part.levelled(curvature)
        return curvature

    def of_terms(self, terms: Ints) -> Norm | None:
        parts = [part.of_terms(terms) for part in self.parts]
        return None if None in parts else Chained(cast(list[Norm], parts))

    def without_ridge(self) -> Norm:
        return Chained([part.without_ridge() for part in self.parts])


@dataclass(frozen=True)
class Alternated(Norm):
    """A sum of two norms whose proximal maps do not compose: they alternate, with Dykstra's corrections."""

    first: Norm
    second: Norm  # has the last word, so that its zeros and ties are exact
    _subgradient: dict[tuple[int, ...], Floats] = field(default_factory=dict)  # the last call's, as a warm start

    def value(self, coef: Floats) -> float:
        return self.first.value(coef) + self.second.value(coef)

    def prox(self, point: Floats, step: Floats) -> Floats:
        size = float(np.abs(point).max())
        correction = np.clip(self._subgradient.get(point.shape, np.zeros_like(point)) * step, -size, size)
        ahead, momentum = correction, 0
        for _ in range(2_000):
            rough = self.first.prox(point - ahead, step)
            coef = self.second.prox(rough + ahead, step)
            latest = ahead + rough - coef
            momentum = momentum + 1 if np.vdot(rough - coef, latest - correction) > 0 else 0
            ahead, correction = latest + momentum / (momentum + 3) * (latest - correction), latest
            if np.abs(rough - coef).max() <= 1e-11 * size:
                break
        self._subgradient[point.shape] = correction / np.maximum(step, 1e-300)
        return coef * (np.abs(coef).max() > 1e-10 * size)

    def levelled(self, curvature: Floats) -> Floats:
        return self.first.levelled(self.second.levelled(curvature))


def _anchored_denoise(values: Floats, links: Floats) -> Floats:
    """Total variation along the last axis, where links[..., 0] ties the first value to 0."""
    if not links[..., 0].any():
        return denoise(values, links[..., 1:])
    # Beside its negated mirror image, the solution is odd, and the middle link pays for the first value twice.
    length = values.shape[-1]
    both = denoise(np.concatenate([-values[..., ::-1], values], -1), np.concatenate([links[..., :0:-1], links], -1))
    return (both[..., length:] - both[..., length - 1 :: -1]) / 2
