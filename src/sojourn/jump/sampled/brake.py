"""Keeping rates that run to infinity within the sampler's reach, since a sweep's time grows with every rate.

A transition's pace is its potential jumps between two rows, on average and under its parents' worst states. Once that
nears a limit, its parameters are tethered to the crude fit. Data that determine a high rate overcome the tether.
"""

from functools import partial

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.grid import cumulative_table
from sojourn.jump.population import Party
from sojourn.jump.problem import Problem
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.layout import REACH

_LIMIT = 20.0  # or as many times the crude fit's pace
_WEAKEST, _STRONGEST = 0.01, 1.0
_GROWTH = 2.0  # of a pace beyond its limit, in one move


class Brake:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._strengths = problem, np.zeros(problem.rates.size)
        self._paces = self._paces_at(problem.start)
        self._limits = _LIMIT * np.maximum(self._paces, 1.0)

    @property
    def precision(self) -> Floats:
        """Of the tether."""
        return np.sqrt(np.outer(self._strengths, self._strengths)) * self._problem.metric

    @property
    def slowdown(self) -> float:
        """Roughly, of a sweep."""
        return max(1.0, float(self._paces.mean()) / REACH)

    def moved(self, parameters: Floats, move: Floats) -> Floats:
        """Go from the last parameters as far as the paces allow, and tighten the tether where they are too high."""
        rates, bounds = self._problem.rates, _GROWTH * np.maximum(self._paces, self._limits)
        while ((paces := self._paces_at(parameters + move)) > bounds).any():
            move = move / 2
        self._paces = paces
        for k in np.flatnonzero(paces > self._limits).tolist():
            weights = [rates.index_of(each) for each in rates.effects[k] if each.weight is not None]
            own = [*rates.baseline_of(k), *weights]
            strength = min(_WEAKEST * (paces[k] / self._limits[k]) ** 2, _STRONGEST)
            self._strengths[own] = np.maximum(self._strengths[own], strength)
        return parameters + move

    def _paces_at(self, parameters: Floats) -> Floats:
        rates, population = self._problem[:2]
        work = partial(_potential_jumps, rates, parameters, *cumulative_table(rates, parameters, *population.span, 24))
        (jumps,) = population.remembered(["paces", parameters], lambda: [population.parties.total(work)])
        return np.asarray(jumps / (population.n_rows - population.n_subjects))


def _potential_jumps(rates: Rates, parameters: Floats, grid: Floats, cumulative: Floats, party: Party) -> Floats:
    """Of each transition. Only the two parents that can raise a rate most count, as many seldom coincide."""
    cohort, totals = party.cohort, np.zeros(len(rates.effects))
    rows = np.delete(np.arange(len(cohort.time)), cohort.starts[1:] - 1)
    features, ends = cohort.features[rows], cohort.time[[rows, rows + 1]]
    for k, effects in enumerate(rates.effects):
        logs, worst = np.zeros(len(rows)), dict[tuple[int, ...], Floats]()
        for effect in effects:
            term = rates.weight_of(effect, parameters) * features[:, effect.feature]
            if parents := tuple(node for node, _ in effect.given):
                worst[parents] = np.maximum(worst.get(parents, 0.0), term)
            else:
                logs += term
        logs += sum(sorted(worst.values(), key=np.sum)[-2:])
        totals[k] = np.diff(np.interp(ends, grid, cumulative[k]), axis=0)[0] @ np.exp(np.minimum(logs, 100))
    return totals
