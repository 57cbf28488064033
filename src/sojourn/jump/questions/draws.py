"""Drawing one subject's paths: the history from its posterior, and the future from where that ends."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.random import streams
from sojourn.jump.cohort import Cohort
from sojourn.jump.graph import BLANK
from sojourn.jump.grid import cumulative_table
from sojourn.jump.network import network
from sojourn.jump.paths import AT_ROW, Plan
from sojourn.jump.questions.timeline import Query
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.chains import Chains, units_of
from sojourn.jump.sampled.layout import Paths, Values
from sojourn.jump.sampled.sampler import Sampler, own_parameters
from sojourn.jump.simulation import draw

DRAWS = 1_000  # for each subject, so a probability's error is at most 0.016
_SWEEPS = 20


class Jumps(NamedTuple):
    path: Ints
    time: Floats
    transition: Ints

    def by(self, *keys: np.ndarray) -> "Jumps":
        """In order of path, then of the `keys`, then of time."""
        order = np.lexsort((self.time, *keys, self.path))
        return Jumps._make(each[order] for each in self)


class Draws(NamedTuple):
    first_state: Ints  # (paths, components)
    jumps: Jumps  # by path, then by time
    scores: Floats | None  # (paths, parameters) of the complete data


class Drawer:
    def __init__(self, rates: Rates, parameters: Floats, query: Query, random_state: int) -> None:
        self._rates, self._parameters, self._query, self._random_state = rates, parameters, query, random_state
        begin, end = query.cohort.span
        self._span = begin, max(end, query.marks.max())
        self._sampler = Sampler(rates, parameters, (begin, end), query.cohort.known(rates.graph))
        self._values = self._sampler.values(parameters)
        grid, cumulative = cumulative_table(rates, parameters, *self._span)
        cumulative[list(query.closed)] = 0.0
        self.net = network(rates, parameters, grid, cumulative)

    def draw(self, subject: int, is_scored: bool) -> Draws:
        cohort, (end,), (marks,) = self._query.run(slice(subject, subject + 1))[:3]
        source = np.random.default_rng([self._random_state, subject])
        n_past = int(np.searchsorted(cohort.time, end, "right"))
        chains = Chains(
            self._sampler, units_of(self._rates, _rows(cohort, np.arange(n_past)), cut=False)[0], DRAWS, source
        )
        chains.sweep(self._values, _SWEEPS * (n_past > 1))
        paths, scores = chains.paths, chains.scores(self._values) if is_scored else None
        jumps = Jumps(np.repeat(np.arange(DRAWS), paths.n_jumps.sum(axis=1)), paths.time, paths.transition)

        alive = np.setdiff1d(np.arange(DRAWS), jumps.path[self.net.stops[jumps.transition]])
        if marks[-1] > end and len(alive):
            states = paths.first_state.copy()
            states[jumps.path, self._sampler.wiring.owner[jumps.transition]] = self.net.target[jumps.transition]
            later = np.arange(n_past - 1, np.searchsorted(cohort.time, marks[-1]))
            future = _rows(cohort, np.append(later, later[-1]))
            future.time[-1] = marks[-1]
            ahead = self._simulate(future, states[alive], source)
            if scores is not None:
                scores[alive] += self._score(future, states[alive], ahead, source)
            jumps = Jumps._make(map(np.append, jumps, ahead._replace(path=alive[ahead.path])))
        if scores is not None:
            by_parameter = np.zeros((self._rates.size, DRAWS))
            np.add.at(by_parameter, np.concatenate(own_parameters(self._rates)), scores.T)
            scores = by_parameter.T
        return Draws(paths.first_state, jumps.by(), scores)

    def _simulate(self, future: Cohort, states: Ints, source: np.random.Generator) -> Jumps:
        n_paths, n_rows = len(states), len(future.time)
        plan = Plan(
            starts=np.arange(n_paths + 1) * n_rows,
            time=np.tile(future.time, n_paths),
            features=np.ascontiguousarray(np.tile(future.features, (n_paths, 1))),
            first_states=states,
            seeds=streams(source, n_paths),
            is_visit=np.zeros(n_paths * n_rows, bool),
            has_line=np.ones(len(self.net.source), bool),
        )
        lines = draw(self.net, plan)
        is_jump = lines.transition != AT_ROW
        return Jumps(lines.row[is_jump] // n_rows, lines.time[is_jump], lines.transition[is_jump])

    def _score(self, future: Cohort, states: Ints, jumps: Jumps, source: np.random.Generator) -> Floats:
        sampler, values = self._unwatched
        units, owner = units_of(self._rates, future, cut=False)[0], sampler.wiring.owner[jumps.transition]
        units.code[:] = self._rates.emissions.offsets[:-1] + BLANK
        counts = np.zeros(states.shape, np.int32)
        np.add.at(counts, (jumps.path, owner), 1)
        chains, (_, time, transition) = Chains(sampler, units, len(states), source), jumps.by(owner)
        chains.take(Paths(chains.paths.seed, states, counts, time, transition.astype(np.int32)))
        return chains.scores(values)

    @cached_property
    def _unwatched(self) -> tuple[Sampler, Values]:
        sampler = Sampler(self._rates, self._parameters, self._span, [], unwatched=True)
        values = sampler.values(self._parameters)
        values.baseline[list(self._query.closed)] = 0.0
        return sampler, values


def _rows(subject: Cohort, rows: Ints) -> Cohort:
    codes, entered = subject.codes[:, rows], subject.entered[:, rows]
    return Cohort(np.array([0, len(rows)]), subject.time[rows], codes, entered, subject.features[rows], subject.weights)
