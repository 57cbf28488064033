"""The exact likelihood of a cohort, as a loss for the solver."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.progress import report
from sojourn.jump.exact.shard import Shard
from sojourn.jump.population import Population
from sojourn.jump.rates import Rates
from sojourn.optimize.newton import Point

_HESSIAN_WORK = 500_000_000  # in the units of a shard's
_PASS_WORK = 30_000  # what any pass costs besides
_STIFF_MULTIPLICATIONS = 10  # in one unit
_POINTS_A_ROUND = 32
_SAMPLE_SUBJECTS = 10_000
_SAMPLE_PASSES = 4  # what a Hessian from a sample should cost
_AMPLE_INFORMATION = 25.0  # in a sample, along a direction that it may speak for
_LARGE_CORRECTION = 0.15  # the model is then so far from the data that a sample cannot speak for it


class Likelihood:
    """Minus the log-likelihood. Its cheap curvature is the outer product of the independent stretches' scores."""

    def __init__(self, rates: Rates, population: Population, breaks: Floats | None = None) -> None:
        """`breaks` are where time is cut; smooth baselines need a `time_grid`."""
        self.rates, self.population = rates, population
        self.breaks = rates.breaks if breaks is None else breaks
        known = tuple(population.known(rates.graph))
        self.shards = population.parties.mapped(partial(Shard, rates, known, self.breaks))
        self.work: int = self.shards.total(attrgetter("work"))
        self._passes = 0.0
        self.latest_work = self.spent_work = 0.0  # like `work`, but with what stiff steps added

    @property
    def passes(self) -> float:
        """The sweeps made so far, in units of the whole cohort."""
        sample = self.__dict__.get("sample")
        return self._passes + (sample.passes * sample.work / self.work if sample else 0)

    @cached_property
    def sample(self) -> "Likelihood | None":
        """The likelihood of some subjects drawn at random, if the cohort is large enough to gain by it."""
        if self._sample_share > 0.5:
            return None
        sample = Likelihood(self.rates, self.population.drawn(0, self._sample_share), self.breaks)
        sample.sample = None
        return sample

    @property
    def _sample_share(self) -> float:
        everyone, size = self.population.n_subjects, self.rates.size
        return max(_SAMPLE_PASSES / size, _HESSIAN_WORK / (size * max(self.work, 1)), _SAMPLE_SUBJECTS / everyone)

    def loglik(self, parameters: Floats) -> float:
        return self._sums(parameters)[0]

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        self._passes += 1
        loglik, gradient, products = self._sums(parameters, "gradient", *["scores"] * curved)
        if not curved:
            return Point(-loglik, -gradient)
        # A rate on its way to 0 has a curvature as large as its gradient, which the squared scores miss.
        return Point(-loglik, -gradient, products + np.diag(np.maximum(np.abs(gradient) - np.diag(products), 0)))

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        """Difference the exact gradient along the principal directions of the scores' products.

        That costs a pass for each direction. On a large cohort the products over everyone are corrected by their
        difference from the Hessian in a sample, in those directions on which the sample has ample information.
        """
        self._passes += 1
        _, gradient, products = self._sums(parameters, "gradient", "scores")
        sizes, turn = np.linalg.eigh(basis.T @ products @ basis)
        turn *= np.where((basis @ turn).sum(axis=0) < 0, -1, 1)  # or rounding would choose which way to difference
        directions = basis @ turn
        steps = 1e-5 / np.sqrt(1 + np.maximum(sizes, 0) / 1e4)
        hessian = np.diag(sizes)
        exact = np.ones(len(sizes), bool)
        if sample := self.sample:
            exact = sizes < _AMPLE_INFORMATION * self.population.weight / sample.population.weight
            exact[:2] = True  # the weakest directions set most of the errors
            ample = np.ix_(~exact, ~exact)
            spreads = np.sqrt(sizes[~exact])
            correction = self._correction(parameters, directions[:, ~exact] / spreads, steps[~exact] * spreads)
            hessian[ample] += correction * np.outer(spreads, spreads)
            exact |= not np.abs(correction).max(initial=0.0) < _LARGE_CORRECTION
        # Where the curvature may be nil, only a central difference can tell.
        weak = exact & (sizes < 0.1)
        steps[weak] = 3e-4
        for chosen, anchor in ((exact & ~weak, gradient), (weak, None)):
            columns = self._curvatures(parameters, directions[:, chosen] * steps[chosen], anchor)
            hessian[:, chosen] = directions.T @ columns / steps[chosen]
        # Of an entry's two estimates, the column of the weaker direction has the smaller error.
        hessian = np.tril(hessian) + np.tril(hessian, -1).T
        return turn @ hessian @ turn.T

    def _correction(self, parameters: Floats, directions: Floats, steps: Floats) -> Floats:
        """The Hessian less the scores' products, along directions in which those products are the identity.

        If the model is right the two agree, and a sample's difference is mere noise. So it is shrunk by the share of
        it that the sample's two halves do not bear out.
        """
        halves = []
        for low, high in pairwise([0, self._sample_share / 2, self._sample_share]):
            half = Likelihood(self.rates, self.population.drawn(low, high), self.breaks)
            _, gradient, products = half._sums(parameters, "gradient", "scores")
            gap = directions.T @ (
                half._curvatures(parameters, directions * steps, gradient) / steps - products @ directions
            )
            halves.append(gap * self.population.weight / half.population.weight)
            self._passes += half._passes * half.work / self.work
        correction = (halves[0] + halves[1]) / 2
        for part in (on_diagonal := np.eye(len(steps), dtype=bool), ~on_diagonal):
            correction[part] *= np.clip(
                halves[0][part] @ halves[1][part] / max(float(correction[part] @ correction[part]), 1e-300), 0, 1
            )
        return correction

    def cluster_products(self, parameters: Floats) -> Floats:
        """The sum over clusters of score times score'."""
        self._passes += 1
        return self.population.cluster_products(self.shards, methodcaller("scores", parameters), self.rates.size)

    def remembered(self, question: Sequence[Any], compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        return self.population.remembered([self.breaks, *question], compute)

    def _curvatures(self, parameters: Floats, steps: Floats, gradient: Floats | None) -> Floats:
        """H @ steps: by forward differences from the log-likelihood's `gradient`, or else by central ones."""
        ahead = self._gradients(parameters + steps.T)
        return ((self._gradients(parameters - steps.T) - ahead) / 2 if gradient is None else gradient - ahead).T

    def _gradients(self, points: Floats) -> Floats:
        def at(some: Floats) -> Floats:
            return self.remembered([some], lambda: [self.shards.total(methodcaller("gradients", some))])[0]

        self._passes, self.spent_work = self._passes + len(points), self.spent_work + len(points) * self.latest_work
        gradients = np.empty(points.shape)
        for first in range(0, len(points), _POINTS_A_ROUND):
            report("Standard errors", first / len(points))
            gradients[first : first + _POINTS_A_ROUND] = at(points[first : first + _POINTS_A_ROUND])
        return gradients

    def _sums(self, parameters: Floats, *wanted: str) -> tuple[float, Floats, Floats]:
        work = methodcaller("sums", parameters, wanted)
        loglik, gradient, products, stiff = self.remembered([*wanted, parameters], lambda: self.shards.total(work))
        self.latest_work = self.work + _PASS_WORK + float(stiff) / _STIFF_MULTIPLICATIONS
        self.spent_work += self.latest_work
        return float(loglik), gradient, products
