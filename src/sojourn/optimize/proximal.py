"""Minimise loss + strength * norm along a path of strengths, by proximal Newton steps on a working set of terms."""

from collections.abc import Callable
from math import isfinite
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.optimize.fista import fista
from sojourn.optimize.norms import Norm
from sojourn.optimize.quadratic import Blocks, Diagonal, model_of
from sojourn.optimize.trail import Trail

Method = Literal["auto", "fista"]

TOLERANCE = 1e-6  # on the optimality conditions, in units of the loss's `spread`
_OVERWHELMING = 1e100
_MOST_STEPS = 5_000
_MOST_NEWTON_STEPS = 300
_CREEPING = 15  # Newton steps that do not halve what little is left: a coefficient is running off
_WILD_START = 3.0  # a sample with larger effects than this may have lost a rare term's events
_LEAST_TERMS = 250  # a smaller working set saves less than it costs to enlarge
_LOOK_AHEAD = 0.25  # spare places go to terms that would be needed at this share of the strength


class Evaluation(NamedTuple):
    value: float
    gradient: Floats
    detail: Any = None  # whatever lets the loss give the gradient on other terms cheaply


class SmoothLoss(Protocol):
    """A loss of coefficients with the shape (outcomes, bins, len(terms)); the other terms are 0."""

    shape: tuple[int, int, int]
    spread: Floats  # (terms,): the size of a large gradient, which tolerances multiply

    def evaluate(self, coef: Floats, terms: Ints) -> Evaluation: ...

    def gradient(self, at: Evaluation, terms: Ints) -> Floats:
        """The gradient for terms that `at` left out."""

    def curvature(self, coef: Floats, terms: Ints, diagonal: bool) -> Floats:
        """A likeness of the Hessian in each outcome and bin: its diagonal if asked, or if a matrix is too dear."""

    def joined_curvature(self, coef: Floats, terms: Ints) -> Floats | None:
        """(outcomes, 1, bins x terms, bins x terms), if the bins are not separate problems and this is affordable."""


class Solution(NamedTuple):
    coef: Floats
    loss: float
    converged: bool


class PathSolver:
    """Each call of `solve` starts from the last solutions, so take strengths in decreasing order."""

    _point: Evaluation
    _gradient: Floats  # on all terms
    _chosen: Any  # the index of the working set in such an array

    def __init__(self, loss: SmoothLoss, norm: Norm, method: Method = "auto", start: Floats | None = None) -> None:
        self.loss, self.norm, self.method = loss, norm, method
        self.coef = np.zeros(loss.shape) if start is None else start.copy()
        self._terms = np.arange(loss.shape[-1])
        self._others = self._terms[:0]
        self._separable = norm.of_terms(self._terms[:1]) is not None
        self._stand_in: tuple[SmoothLoss, float] | None = None
        self._model: Diagonal | None = None
        self._trail, self._spread = Trail(loss.shape), loss.spread

    def begin_from(self, sample: SmoothLoss, share: float, strength: float) -> None:
        """Before the first `solve`: take the start and the first Hessian from a loss that is about `share` of this."""
        rough = PathSolver(sample, self.norm).solve(strength * share, 10 * TOLERANCE)
        if rough.converged and np.abs(rough.coef * self.loss.spread).max() < _WILD_START:
            self.coef, self._stand_in = rough.coef, (sample, share)

    def strongest(self) -> float:
        """Fit what is not penalised, and return the least strength that leaves nothing else."""
        self.solve(_OVERWHELMING, TOLERANCE / 1_000)
        self._trail.clear()
        norm = self.norm.without_ridge()
        pull = -self._gradient - self._shrunk(norm, -self._gradient, _OVERWHELMING)
        strength = 0.0
        for _ in range(100):  # Dinkelbach's iteration climbs to the dual norm of the gradient
            direction = self._shrunk(norm, pull, strength)
            size = norm.value(direction)
            if not size > 0 or not (better := float(np.vdot(pull, direction)) / size) > strength * (1 + 1e-10):
                break
            strength = better
        return strength * (1 + 1e-9)

    def solve(self, strength: float, tolerance: float = TOLERANCE) -> Solution:
        """A converged solution meets the optimality conditions of every term, within tolerance * spread."""
        if not hasattr(self, "_point"):
            self._point = self.loss.evaluate(self.coef, self._terms)
            self._gradient = self._point.gradient.copy()
        converged, guess = False, None if self.method == "fista" else self._trail.guess(strength)
        while isfinite(self._point.value):
            gradient = self._gradient if guess is None else guess[1]
            needed = len(self._others) > 0 and self._excess(strength, gradient)[self._others].max() > tolerance
            if converged and not needed:
                break
            bound = tolerance
            if needed or self._model is None:
                self._choose_terms(strength, gradient)
                # While terms wait for room in the working set, a rough solution is enough to say which matter.
                bound = max(tolerance, self._excess(strength, gradient)[self._others].max(initial=0.0) / 3)
            before = self._point
            has_descended = self._descend(strength, bound * self._spread, guess)
            converged = has_descended and bound == tolerance
            self._gradient[self._chosen] = self._point.gradient
            if len(self._others) and self._point is not before:
                self._gradient[..., self._others] = self.loss.gradient(self._point, self._others)
            guess = None
            if not has_descended:
                break
        self._trail.add(float(strength), self.coef, self._gradient)
        return Solution(self.coef.copy(), self._point.value, converged and bool(self._point.value < np.inf))

    def _shrunk(self, norm: Norm, point: Floats, strength: float) -> Floats:
        return norm.prox(point, np.full(point.shape[-1], strength))

    def _excess(self, strength: float, gradient: Floats) -> Floats:
        """How strongly each term would leave 0."""
        shrunk = self._shrunk(self.norm, -gradient, strength)
        return np.where(np.abs(shrunk) > 1e-50, np.abs(shrunk), 0).max(axis=(0, 1)) / self.loss.spread

    def _choose_terms(self, strength: float, gradient: Floats) -> None:
        """Work on the terms in use and the likeliest others, with room to spare so that this is seldom needed."""
        chosen = np.asarray(self.coef.any(axis=(0, 1)) | (not self._separable or len(self.loss.spread) <= _LEAST_TERMS))
        in_use = int(chosen.sum())
        most = max(_LEAST_TERMS, 2 * in_use), max(_LEAST_TERMS, in_use + in_use // 2)
        for share, size in zip((1.0, _LOOK_AHEAD), most, strict=True):
            excess = self._excess(strength * share, gradient) * ~chosen
            wanted = np.flatnonzero(excess)
            chosen[wanted[np.argsort(-excess[wanted])[: max(size - chosen.sum(), 0)]]] = True
        self._terms, self._others = np.flatnonzero(chosen), np.flatnonzero(~chosen)
        self._chosen, self._spread = (..., self._terms) if len(self._others) else ..., self.loss.spread[self._terms]
        self._point = self._point._replace(gradient=self._gradient.take(self._terms, axis=-1))
        self._refresh(self.coef[..., self._terms])

    def _refresh(self, coef: Floats) -> Diagonal:
        self._model = None  # frees its matrices first
        (loss, share), self._stand_in = self._stand_in or (self.loss, 1.0), None
        curvature = None if self.method == "fista" else loss.joined_curvature(coef, self._terms)
        if curvature is None:
            curvature = loss.curvature(coef, self._terms, diagonal=self.method == "fista")
        curvature /= share
        norm = self.norm.of_terms(self._terms) or self.norm
        self._model = model_of(curvature, norm, coef.shape)
        return self._model

    def _descend(self, strength: float, tolerance: Floats, guess: tuple[Floats, Floats] | None) -> bool:
        terms, model = self._terms, self._model
        assert model is not None
        coef, point, converged = self.coef.take(terms, axis=-1), self._point, False
        if self.method == "fista":
            coef, converged = fista(
                lambda at: self.loss.evaluate(at, terms).gradient,
                coef,
                model.norm,
                strength,
                model.step,
                tolerance,
                20 * _MOST_STEPS,
            )
            self.coef[..., terms], self._point = coef, self.loss.evaluate(coef, terms)
            return converged
        has_matrix, last_gap, age, gaps = isinstance(model, Blocks), np.inf, 0, []
        gap, penalty = model.assess(coef, point.gradient, strength, tolerance)
        recent = [point.value + penalty]
        for _ in range(_MOST_NEWTON_STEPS if has_matrix else _MOST_STEPS):
            if converged := gap <= 1:
                break
            gaps.append(gap)
            is_creeping = has_matrix and len(gaps) > _CREEPING and min(gaps) > min(gaps[:-_CREEPING]) / 2
            if is_creeping and gap * (tolerance / self._spread).max() < TOLERANCE:
                break
            if age >= (2 if has_matrix else 20) and gap > max(last_gap / 3, 10):
                model, age = self._refresh(coef), 0
            origin, slope = (guess[0][self._chosen], guess[1][self._chosen]) if guess else (coef, point.gradient)
            target = model.minimum(origin, slope, strength, tolerance, gap)
            bar, last_gap = max(recent[-model.memory :]), gap
            for cuts in range(1 if guess else 25):
                trial = coef + 0.25**cuts * (target - coef) if cuts else target
                there = self.loss.evaluate(trial, terms)
                new_gap, penalty = model.assess(trial, there.gradient, strength, tolerance)
                if there.value + penalty <= bar + 1e-13 * abs(bar) and new_gap < np.inf:
                    model.learn(trial - coef, there.gradient - point.gradient)
                    coef, point, gap = trial, there, new_gap
                    recent.append(there.value + penalty)
                    break
            else:
                if guess is None:
                    break
            guess, age = None, age + 1
        self.coef[self._chosen], self._point = coef, point
        return converged


class DenseLoss:
    """A `SmoothLoss` of a plain vector of parameters on comparable scales, for models with a few hundred of them.

    `evaluate` gives the value (inf where there is none) and the gradient; `hessian` a positive semi-definite likeness.
    """

    def __init__(
        self, evaluate: Callable[[Floats], tuple[float, Floats]], hessian: Callable[[Floats], Floats], size: int
    ) -> None:
        self._evaluate, self._hessian = evaluate, hessian
        self.shape, self.spread = (1, 1, size), np.ones(size)

    def evaluate(self, coef: Floats, terms: Ints) -> Evaluation:
        value, gradient = self._evaluate(self._vector(coef, terms))
        return Evaluation(value, gradient[None, None, terms], gradient)

    def gradient(self, at: Evaluation, terms: Ints) -> Floats:
        gradient: Floats = at.detail[None, None, terms]
        return gradient

    def curvature(self, coef: Floats, terms: Ints, diagonal: bool) -> Floats:
        hessian = self._hessian(self._vector(coef, terms))[np.ix_(terms, terms)]
        return np.ascontiguousarray(np.diag(hessian) if diagonal else hessian)[None, None]

    def joined_curvature(self, coef: Floats, terms: Ints) -> None:
        return None

    def _vector(self, coef: Floats, terms: Ints) -> Floats:
        vector = np.zeros(self.shape[-1])
        vector[terms] = coef.ravel()
        return vector
