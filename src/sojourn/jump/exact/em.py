"""The paper's EM, on the same sweep as Newton's method.

The E-step finds each channel's expected jumps and potential jumps on each step. The M-step is a Poisson regression
on them. Where visits are sparse plain EM crawls, so each two iterations are extrapolated (Varadhan and Roland's
SQUAREM), which keeps the fixed point and, with a check, the rise in likelihood.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.lanes import WIDTH
from sojourn.engine.progress import report
from sojourn.engine.threads import add, each
from sojourn.jump.exact.footing import smoothed
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.exact.partition import Partition
from sojourn.jump.exact.shard import Shard
from sojourn.optimize.newton import FLAT, Point, approach
from sojourn.optimize.scaling import Coordinates

MAX_ITERATIONS = 3_000
_TOLERANCE = 1e-8  # on the squared distance to the optimum, in standard errors
_LONGEST_LEAP = 4.0  # in log rates
_WINDOW = 25  # extrapolations in which that must fall tenfold, or EM is crawling


class Ascent(NamedTuple):
    parameters: Floats
    iterations: int
    arrived: bool


def ascend(likelihood: Likelihood, start: Floats, coordinates: Coordinates) -> Ascent:
    step = Iteration(likelihood, coordinates)
    loss = smoothed(likelihood)
    parameters, longest, basis = start, 1.0, coordinates.basis
    decrements = []
    while step.count < MAX_ITERATIONS:
        point = loss.evaluate(parameters, curved=True)
        if not np.isfinite(point.value) or point.curvature is None:
            break
        gradient, curvature = basis.T @ point.gradient, basis.T @ point.curvature @ basis
        decrement = gradient @ np.linalg.solve(curvature + FLAT * np.eye(len(gradient)), gradient)
        if decrement < _TOLERANCE:
            return Ascent(parameters, step.count, True)
        decrements.append(decrement)
        if len(decrements) > _WINDOW and min(decrements[-_WINDOW:]) > min(decrements[:-_WINDOW]) / 10:
            break
        report("Fitting by EM", 1 - np.log(decrement / _TOLERANCE) / np.log(1e6 / _TOLERANCE))
        once = step(parameters)
        twice = step(once)
        first, bend = once - parameters, twice - 2 * once + parameters
        length = float(np.linalg.norm(first))
        reach = max(1.0, min(length / max(float(np.linalg.norm(bend)), length**2 / _LONGEST_LEAP, 1e-300), longest))
        leap = parameters + 2 * reach * first + reach**2 * bend
        leap = step(leap) if likelihood.loglik(leap) > -np.inf else twice
        if loss.evaluate(leap, curved=False).value <= point.value:
            parameters, longest = leap, longest * (4 if reach == longest else 1)
        else:
            parameters, longest = twice, max(1.0, reach / 4)
    return Ascent(parameters, step.count, False)


class Iteration:
    """One E-step and one M-step. Between the two it is the M-step's loss: minus the expected log-likelihood."""

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates) -> None:
        self._likelihood, self._rates, self._coordinates = likelihood, likelihood.rates, coordinates
        self._regressions = likelihood.shards.mapped(_regressions_of)
        self._roughness = likelihood.rates.roughness()
        self.count = 0

    def __call__(self, parameters: Floats) -> Floats:
        self.count += 1
        return self._likelihood.remembered(["EM", parameters], lambda: [self._after(parameters)])[0]

    def _after(self, parameters: Floats) -> Floats:
        emissions = self._rates.emissions.tables(parameters[self._rates.first_emission :])
        self._expected = self._regressions.extended(partial(_expectations, parameters, emissions))
        self._readings = self._expected.total(_readings_of)
        return approach(self, parameters, self._coordinates, decrement=1e-6 * _TOLERANCE, most_steps=8)

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        nuisance = slice(self._rates.first_emission, None)
        emissions = table, slopes = self._rates.emissions.tables(parameters[nuisance])
        seen = self._readings > 0
        readings, slopes = self._readings[seen], slopes[seen]
        value, gradient, curvature = (
            -readings @ np.log(table[seen]),
            np.zeros(len(parameters)),
            np.zeros((len(parameters),) * 2),
        )
        gradient[nuisance] = -readings @ slopes
        curvature[nuisance, nuisance] = slopes.T * readings @ slopes + np.diag(np.abs(gradient[nuisance]))
        value += parameters @ self._roughness @ parameters / 2
        gradient += self._roughness @ parameters
        curvature += self._roughness
        rest = self._expected.total(partial(_regression_point, parameters, emissions, curved))
        return Point(*add([(float(value), gradient, curvature if curved else None), rest]))


class _Expected(NamedTuple):
    """By (patterns, channels), but for the readings."""

    jumps: Floats
    potential: Floats
    log_rates: Floats
    readings: Floats


_Emissions = tuple[Floats, Floats]


class _Regression:
    """A partition's expected counts, summed over the steps that share their features."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self.block = partition, partition.block
        batches, terms = partition.batches, partition.block.terms
        distinct, kind = np.unique(batches.features, axis=0, return_inverse=True)
        keys = kind[batches.row].ravel() + len(distinct) * batches.cell.ravel().astype(int)
        keys, self._pattern = np.unique(keys, return_inverse=True)
        self._features, self._cells = distinct[keys % len(distinct)], keys // len(distinct)
        self._counts = np.repeat(batches.copies, np.diff(batches.start), axis=0).ravel()
        self._term_feature = np.repeat(np.arange(len(terms.start) - 1), np.diff(terms.start))

    def expect(self, parameters: Floats, emissions: _Emissions) -> _Expected:
        out = self._partition.sweep(
            self._partition.values(parameters, emissions), "gradient", "jumps", "potential", "readings"
        )
        assert out is not None
        log_rates = self._linear(parameters, emissions)[1]
        return _Expected(self._by_pattern(out.jumps), self._by_pattern(out.potential), log_rates, out.readings)

    def evaluate(self, expected: _Expected, parameters: Floats, emissions: _Emissions, curved: bool) -> Point:
        terms, (design, log_rates) = self.block.terms, self._linear(parameters, emissions)
        change = np.minimum(log_rates - expected.log_rates, 200)
        potential = expected.potential * np.exp(change)
        value = np.sum(expected.potential * np.expm1(change) - expected.jumps * change)
        by_term = (design.T @ (potential - expected.jumps))[self._term_feature, terms.channel]
        gradient = np.bincount(terms.score, by_term, terms.n_scores + 1)[:-1].astype(float)
        if not curved:
            return Point(value, gradient)
        curvature = np.zeros((terms.n_scores + 1,) * 2)
        for channel, weights in enumerate(potential.T):
            own = terms.channel == channel
            columns = design[:, self._term_feature[own]]
            np.add.at(curvature, np.ix_(terms.score[own], terms.score[own]), columns.T * weights @ columns)
        return Point(value, gradient, curvature[:-1, :-1])

    def _linear(self, parameters: Floats, emissions: _Emissions) -> tuple[Floats, Floats]:
        """The patterns' features, and their log rates (patterns, channels)."""
        values = self._partition.values(parameters, emissions)
        design = np.hstack([self._features, values.clock.T[self._cells]])
        weights = np.zeros((design.shape[1], len(self.block.channels)))
        np.add.at(weights, (self._term_feature, self.block.terms.channel), values.weight)
        return design, design @ weights

    def _by_pattern(self, by_step: Floats) -> Floats:
        channels = by_step.reshape(-1, len(self.block.channels), WIDTH).transpose(1, 0, 2)
        return np.stack([np.bincount(self._pattern, each.ravel() * self._counts) for each in channels], axis=1)


def _regressions_of(shard: Shard) -> list[_Regression]:
    return [_Regression(partition) for partition in shard.partitions]


def _expectations(parameters: Floats, emissions: _Emissions, regressions: list[_Regression]) -> list[_Expected]:
    return list(each(lambda regression: regression.expect(parameters, emissions), regressions))


def _readings_of(part: tuple[list[_Regression], list[_Expected]]) -> Any:
    return sum(expected.readings for expected in part[1])


def _regression_point(
    parameters: Floats, emissions: _Emissions, curved: bool, part: tuple[list[_Regression], list[_Expected]]
) -> Any:
    value, gradient, curvature = 0.0, np.zeros(len(parameters)), np.zeros((len(parameters),) * 2) if curved else None
    pairs = list(zip(*part, strict=True))
    points = each(lambda pair: pair[0].evaluate(pair[1], parameters, emissions, curved), pairs)
    for regression, point in zip(part[0], points, strict=True):
        own = regression.block.parameters
        value += point.value
        gradient[own] += point.gradient
        if curvature is not None:
            curvature[np.ix_(own, own)] += point.curvature
    return value, gradient, curvature
