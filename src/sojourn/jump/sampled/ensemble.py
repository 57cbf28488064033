"""The chains of a cohort, and the sums over its subjects that a fit needs of them.

Every unit has two independent chains. The product of their mean scores estimates the squared mean without bias, as
Louis's formula needs, and their difference measures the Monte Carlo error with its autocorrelation.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.progress import report
from sojourn.engine.threads import add, each, slices
from sojourn.jump.cohort import Cohort
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.chains import Chains, some_units, units_of
from sojourn.jump.sampled.layout import COMPLETE, NUDGE, NUDGED, SCORE, SQUARE, Values
from sojourn.jump.sampled.sampler import Sampler, own_parameters

_UPDATES_A_TASK = 8_000  # components x rows in one group of chains
_SWEEPS_A_CALL = 16  # bounds the scores that are held at once
_MOST_JOINT_PARAMETERS = 250  # beyond this, noise in the entries between components outweighs what they add
_COUPLINGS = 5


class Moments(NamedTuple):
    """By columns, which are each component's own parameters in turn. Blocks are each one's square, flat, in turn."""

    gradient: Floats  # (columns,) of the log-likelihood
    observed: Floats  # blocks of the information
    complete: Floats  # blocks of the information that whole paths would give
    missing: Floats  # blocks of what the other components' paths would add to the observed information
    noise: Floats  # blocks of the gradient's Monte Carlo covariance
    between: Floats | None  # (2, columns, columns) the information and the noise outside the blocks, if `is_joint`


def is_joint(rates: Rates) -> bool:
    """Whether covariances between components are kept: if the parameters are few, or some are shared."""
    return rates.size <= _MOST_JOINT_PARAMETERS or sum(map(len, own_parameters(rates))) > rates.size


class Ensemble:
    """Whatever it returns adds up over cohorts of different subjects. It can be pickled between calls."""

    def __init__(self, sampler: Sampler, cohort: Cohort, source: np.random.Generator) -> None:
        self._sampler, self._n_subjects, rates = sampler, cohort.n_subjects, sampler.rates
        units, self._owner = units_of(rates, cohort, cut=True)
        n_units = len(self._owner)
        self._spans = slices(n_units, max(1, _UPDATES_A_TASK * n_units // max(units.code.size, 1))) if n_units else []
        self._chains = [Chains(self._sampler, some_units(units, span), 2, source) for span in self._spans]
        self.n_units, self._is_joint = n_units, is_joint(rates)
        self._blocks = _Blocks(self._sampler.wiring.column_start, self._sampler.wiring.moment_start)

    def copy(self) -> "Ensemble":
        """A sweep makes new paths, so the copy may share the present ones."""
        twin = copy(self)
        twin._chains = list(map(copy, self._chains))
        return twin

    def moments(self, parameters: Floats, n_unscored: int, n_scored: int) -> Moments:
        values, blocks = self._sampler.values(parameters), self._blocks

        def work(chains: Chains) -> Moments:
            weight, parts = chains.units.weight[:, None], []
            for call in slices(n_scored, _SWEEPS_A_CALL if self._is_joint else n_scored):
                count = call.stop - call.start
                totals, lanes, scores = chains.sweep(
                    values, n_unscored * (call.start == 0), count, count * self._is_joint
                )
                scaled = (scores * np.sqrt(np.tile(weight, (2, 1)))[..., None]).reshape(-1, scores.shape[-1])
                found = blocks.of_lanes(lanes)
                found[COMPLETE] *= count
                parts.append(
                    (totals[:, :-1], found, (scores.sum(axis=1), scaled.T @ scaled) if self._is_joint else None)
                )
            totals, found, drawn = add(parts)
            one, other = np.split(totals / n_scored, 2)
            found, half_gap, between = found / (2 * n_scored), weight * (one - other) / 2, None
            missing = found[SQUARE] - blocks.products(weight * one, other)
            if drawn:
                # An expected score stands for the drawn one only within its own component.
                first, second = np.split(drawn[0] / n_scored, 2)
                between = np.stack([(weight * first).T @ second - drawn[1] / (2 * n_scored), half_gap.T @ half_gap])
            gradient, noise = weight[:, 0] @ (one + other) / 2, blocks.products(half_gap, half_gap)
            return Moments(gradient, -found[SCORE] - missing, found[COMPLETE], missing, noise, between)

        n_columns = self._sampler.wiring.column_start[-1]
        between = np.zeros((2, n_columns, n_columns)) if self._is_joint else None
        sums = Moments._make([np.zeros(n_columns), *np.zeros((4, blocks.size)), between])
        for done, part in enumerate(each(work, self._chains), 1):
            sums = add([sums, part])
            report(f"Sampling {n_scored} sweeps", done / len(self._chains))
        return sums

    def scores(self, parameters: Floats, n_scored: int) -> Floats:
        """(chains, parameters, subjects), weighted."""
        rates, values = self._sampler.rates, self._sampler.values(parameters)
        columns, totals = np.concatenate(own_parameters(rates)), np.zeros((2, rates.size, self._n_subjects))
        found = each(lambda chains: chains.sweep(values, 1, n_scored).totals[:, :-1], self._chains)
        for span, chains, scores in zip(self._spans, self._chains, found, strict=True):
            for summed, half in zip(totals, np.split(scores, 2), strict=True):
                np.add.at(summed, np.ix_(columns, self._owner[span]), half.T * chains.units.weight / n_scored)
        return totals

    def coupling_gain(self, parameters: Floats, n_scored: int) -> tuple[float, float]:
        """The integral of the log-likelihood's slope from the midpoint model to the true one, and its variance.

        Unlike a mean of importance weights, whose log is too low, this has no bias but that of Gauss's rule.
        """
        value = variance = 0.0
        nodes, weights = np.polynomial.legendre.leggauss(_COUPLINGS)
        for place, (node, weight) in enumerate(zip(nodes[::-1], weights / 2, strict=True)):
            report("Sampling the likelihood", place / _COUPLINGS)
            values = self._sampler.values(parameters, (1 + node) / 2)
            for slope, noise in each(lambda chains, values=values: _slope(chains, values, n_scored), self._chains):  # type: ignore[misc]
                value, variance = value + weight * slope, variance + weight**2 * noise
        return float(value), float(variance)


class _Blocks:
    """Where the entries of the components' blocks lie, among the columns and among the kernel's lanes."""

    def __init__(self, column_start: Ints, moment_start: Ints) -> None:
        widths = np.diff(column_start)
        self.size, node = int(widths @ widths), np.repeat(np.arange(len(widths)), widths**2)
        row, column = np.divmod(np.arange(self.size) - (np.cumsum(widths**2) - widths**2)[node], widths[node])
        self._row, self._lane = moment_start[node] + column // NUDGED * widths[node] + row, 1 + column % NUDGED
        # Components of one width are stacked, so that their products are one call.
        self._stacks = [
            (column_start[:-1][widths == width, None] + np.arange(width), widths[node] == width)
            for width in np.unique(widths)
        ]

    def of_lanes(self, moments: Floats) -> Floats:
        return moments[3 * self._row + np.arange(3)[:, None], self._lane] / NUDGE

    def products(self, left: Floats, right: Floats) -> Floats:
        found = np.empty(self.size)
        for columns, entries in self._stacks:
            found[entries] = (left.T[columns] @ right.T[columns].transpose(0, 2, 1)).ravel()
        return found


def _slope(chains: Chains, values: Values, n_scored: int) -> tuple[float, float]:
    """The log-likelihood's derivative by the coupling, and its variance. The chains first get used to the coupling."""
    totals = chains.sweep(values, 2 + n_scored // 4, n_scored).totals[:, -1]
    one, other = np.reshape(totals, (2, -1)) * chains.units.weight / n_scored
    return float((one + other).sum() / 2), float(((one - other) ** 2).sum() / 4)
