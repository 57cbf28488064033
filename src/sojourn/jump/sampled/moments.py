"""The gradient, information and likelihood of a cohort, from sampled paths, each with its Monte Carlo error.

Every unit has two independent chains. The product of their mean scores estimates the squared mean without bias, as
Louis's formula needs, and their difference measures the Monte Carlo error with its autocorrelation.
"""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.progress import report
from sojourn.engine.threads import add, each, slices
from sojourn.jump.cohort import Cohort
from sojourn.jump.exact.fitting import exact_loglik
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.chains import Chains, Sampler, some_units, units_of
from sojourn.jump.sampled.layout import Values
from sojourn.jump.sampled.midpoint import midpoint_model

_UPDATES_A_TASK = 4_000  # components x rows in one group of chains
_SWEEPS_A_CALL = 16  # bounds the scores that are held at once
_MOST_JOINT_PARAMETERS = 250  # beyond this, noise in the entries between components outweighs what they add
_COUPLINGS = 5


class Moments(NamedTuple):
    gradient: Floats  # of the log-likelihood
    complete: Floats  # the information that whole paths would give
    missing: Floats  # the posterior covariance of the score; the observed information is the difference
    noise: Floats  # the Monte Carlo covariance of the gradient


class Ensemble:
    def __init__(self, rates: Rates, cohort: Cohort, parameters: Floats, source: np.random.Generator) -> None:
        self.rates, self.cohort, self.sampler = rates, cohort, Sampler(rates, cohort, parameters)
        units, self._owner = units_of(rates, cohort, cut=True)
        self._spans = slices(len(self._owner), max(1, _UPDATES_A_TASK * len(self._owner) // max(units.code.size, 1)))
        self._chains = [
            Chains(self.sampler, some_units(units, span), 2, source) for span in self._spans if len(self._owner)
        ]
        self.updates = 2 * (len(units.time) - len(self._owner)) * len(rates.graph.nodes)  # in one sweep of both chains
        self.subject_scores = np.empty(0)

    @property
    def groups(self) -> list[Ints]:
        """The parameters whose covariances are kept: all together if they are few or shared, and else by component."""
        rates, slots, n_transitions = self.rates, self.sampler.slots, len(self.rates.baselines)
        if rates.size <= _MOST_JOINT_PARAMETERS or len(rates.free_effects) > rates.first_emission - rates.first_weight:
            return [np.arange(rates.size)]
        owned = (
            [i for k in [*rates.graph.of_node(node), n_transitions + node] for i in slots[k]]
            for node in range(len(rates.graph.nodes))
        )
        return [np.setdiff1d(own, [rates.size]) for own in owned if own]

    def moments(self, parameters: Floats, n_unscored: int, n_scored: int, by_subject: bool = False) -> Moments:
        """With `by_subject`, also keep each subject's weighted mean score."""
        values, size = self.sampler.values(parameters), self.rates.size
        # Groups of one size are stacked, so that their products are one call.
        groups = self.groups
        stacks = [np.array([own for own in groups if len(own) == length]) for length in sorted(set(map(len, groups)))]

        def products(left: Floats, right: Floats) -> Floats:
            return np.concatenate([(left.T[stack] @ right.T[stack].transpose(0, 2, 1)).ravel() for stack in stacks])

        def work(chains: Chains) -> tuple[tuple[Floats, ...], Floats]:
            root, parts = np.sqrt(np.tile(chains.units.weight, 2))[:, None], []
            for call in slices(n_scored, _SWEEPS_A_CALL):
                scores, information = chains.sweep(values, n_unscored * (call.start == 0), call.stop - call.start)
                scaled = (scores * root[..., None] if (root != 1).any() else scores).reshape(-1, size + 2)
                parts.append((scores.sum(axis=1), information, products(scaled, scaled)))
            totals, information, squares = add(parts)
            one, other = np.split(totals[:, :size] / n_scored, 2)
            weight = chains.units.weight[:, None]
            mean, half_gap = weight * (one + other) / 2, weight * (one - other) / 2
            missing = squares / (2 * n_scored) - products(one * weight, other)
            return (mean.sum(axis=0), information / (2 * n_scored), missing, products(half_gap, half_gap)), mean

        self.subject_scores, found = np.zeros((self.cohort.n_subjects * by_subject, size)), None
        for span, (sums, mean) in zip(self._spans, each(work, self._chains), strict=True):
            found = sums if found is None else add([found, sums])
            report(f"Sampling {n_scored} sweeps", span.stop / len(self._owner))
            if by_subject:
                np.add.at(self.subject_scores, self._owner[span], mean)
        assert found is not None

        def matrix(flat: Floats) -> Floats:
            whole = np.zeros((size, size))
            for stack, block in zip(
                stacks, np.split(flat, np.cumsum([own.size * own.shape[1] for own in stacks])), strict=False
            ):
                whole[stack[:, :, None], stack[:, None, :]] = block.reshape(len(stack), stack.shape[1], -1)
            return (whole + whole.T) / 2

        return Moments(found[0], self.sampler.information(found[1]), matrix(found[2]), matrix(found[3]))

    def loglik(self, parameters: Floats, n_scored: int) -> tuple[float, float] | None:
        """The log-likelihood and its error, by integrating its derivative along the coupling, from the midpoint model.

        Unlike a mean of importance weights, whose log is too low, this has no bias but that of Gauss's rule.
        """
        frozen = midpoint_model(self.rates, self.cohort)
        if not frozen.is_exact:
            return None
        value, variance = exact_loglik(frozen.rates, frozen.cohort, parameters), 0.0
        nodes, weights = np.polynomial.legendre.leggauss(_COUPLINGS)
        for place, (node, weight) in enumerate(zip(nodes[::-1], weights / 2, strict=True)):
            report("Sampling the likelihood", place / _COUPLINGS)
            values = self.sampler.values(parameters, (1 + node) / 2)
            for slope, noise in each(lambda chains, values=values: _slope(chains, values, n_scored), self._chains):  # type: ignore[misc]
                value, variance = value + weight * slope, variance + weight**2 * noise
        return float(value), float(np.sqrt(variance))


def _slope(chains: Chains, values: Values, n_scored: int) -> tuple[float, float]:
    """The log-likelihood's derivative by the coupling, and its variance. The chains first get used to the coupling."""
    calls = slices(n_scored, _SWEEPS_A_CALL)
    totals = sum(
        chains.sweep(values, (5 + n_scored // 4) * (call.start == 0), call.stop - call.start)
        .scores[..., -1]
        .sum(axis=1)
        for call in calls
    )
    one, other = np.reshape(totals, (2, -1)) * chains.units.weight / n_scored
    return float((one + other).sum() / 2), float(((one - other) ** 2).sum() / 4)
