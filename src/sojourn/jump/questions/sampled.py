"""Answering a query by drawing paths: the history from its posterior, and the future from where that ends."""

from collections.abc import Callable

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.engine.random import streams
from sojourn.engine.threads import slices
from sojourn.jump.grid import cumulative_table
from sojourn.jump.network import network
from sojourn.jump.paths import AT_ROW, Plan
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.timeline import Expected, Query
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.chains import Chains, Sampler, units_of
from sojourn.jump.simulation import draw

DRAWS = 1_000  # for each subject, so a probability's error is at most 0.016
_SWEEPS = 25


class SampledAnswers:
    def __init__(self, rates: Rates, parameters: Floats, query: Query, outcomes: Outcomes, random_state: int) -> None:
        self._rates, self._query, self._outcomes, self._random_state = rates, query, outcomes, random_state
        begin, end = query.cohort.span
        self._sampler = Sampler(rates, query.cohort, parameters)
        self._values = self._sampler.values(parameters)
        grid, cumulative = cumulative_table(rates, parameters, begin, max(end, query.marks.max()))
        cumulative[list(query.closed)] = 0.0
        self._net = network(rates, parameters, grid, cumulative)
        # A jump between live states moves each view's outcome by a fixed amount.
        before = np.tile([node.live[0] for node in rates.graph.nodes], (len(rates.graph.transitions), 1))
        after, (node, source, target) = before.copy(), np.transpose(rates.graph.transitions)
        before[np.arange(len(node)), node], after[np.arange(len(node)), node] = source, target
        self._moves = np.ascontiguousarray((outcomes.of(after) - outcomes.of(before) * ~self._net.stops).T)

    def runs(self) -> list[slice]:
        return slices(self._query.cohort.n_subjects, 1)

    def of_run(self, subjects: slice) -> Callable[[Floats], Expected]:
        """One subject's expectations, at the fit's own parameters."""
        cohort, (end,), (marks,) = self._query.run(subjects)[:3]
        source, n_past = (
            np.random.default_rng([self._random_state, subjects.start]),
            int(np.searchsorted(cohort.time, end, "right")),
        )
        past = cohort._replace(
            starts=np.array([0, n_past]),
            time=cohort.time[:n_past],
            codes=cohort.codes[:, :n_past],
            entered=cohort.entered[:, :n_past],
            features=cohort.features[:n_past],
        )
        chains = Chains(self._sampler, units_of(self._rates, past, cut=False)[0], DRAWS, source)
        chains.sweep(self._values, _SWEEPS * (n_past > 1), 0)
        paths = chains.paths
        owner, time, transition = np.repeat(np.arange(DRAWS), paths.n_jumps.sum(axis=1)), paths.time, paths.transition
        last_states = paths.first_state.copy()
        last_states[owner, self._sampler.wiring.owner[transition]] = self._net.target[transition]

        alive = np.setdiff1d(np.arange(DRAWS), owner[self._net.stops[transition]])
        if marks[-1] > end and len(alive):
            later = np.arange(n_past - 1, np.searchsorted(cohort.time, marks[-1]))
            plan = Plan(
                starts=np.arange(len(alive) + 1) * (len(later) + 1),
                time=np.tile(np.append(cohort.time[later], marks[-1]), len(alive)),
                features=np.tile(cohort.features[np.append(later, later[-1])], (len(alive), 1)),
                first_states=last_states[alive],
                seeds=streams(source, len(alive)),
                is_visit=np.zeros(len(alive) * (len(later) + 1), bool),
                has_line=np.ones(len(self._moves), bool),
            )
            lines = draw(self._net, plan._replace(features=np.ascontiguousarray(plan.features)))
            is_jump = lines.transition != AT_ROW
            owner = np.append(owner, alive[lines.row[is_jump] // (len(later) + 1)])
            time, transition = np.append(time, lines.time[is_jump]), np.append(transition, lines.transition[is_jump])

        order, size = np.lexsort((time, owner)), (1, len(marks), len(self._outcomes))
        sums = Expected(np.zeros(size), np.zeros(size), np.zeros((1, len(marks), len(self._moves))), np.zeros(1))
        starts, first = (
            np.searchsorted(owner[order], np.arange(DRAWS + 1)),
            self._outcomes.of(paths.first_state).T.copy(),
        )
        _tally(
            starts,
            time[order],
            transition[order].astype(int),
            first,
            self._moves,
            self._net.stops,
            marks,
            *(each[0] for each in sums[:3]),
        )
        expected = Expected(
            sums.states / DRAWS, sums.stays.cumsum(axis=1) / DRAWS, sums.jumps.cumsum(axis=1) / DRAWS, sums.loglik
        )
        return lambda _: expected


@kernel
def _tally(
    starts: Ints,
    time: Floats,
    transition: Ints,
    outcome: Ints,
    moves: Ints,
    stops: np.ndarray,
    marks: Floats,
    states: Floats,
    stays: Floats,
    jumps: Floats,
) -> None:
    """Count each path's outcomes at the marks, and its stays and jumps since the mark before.

    outcome : (paths, views)        at the first row; overwritten
    moves   : (transitions, views)  what a jump adds to each outcome or, if it `stops` the process, sets it to
    """
    since = np.empty(outcome.shape[1])
    for path in range(len(outcome)):
        jump = starts[path]
        for mark in range(len(marks)):
            while jump < starts[path + 1] and time[jump] <= marks[mark]:
                kind = transition[jump]
                jumps[mark, kind] += mark > 0
                for view in range(len(since)):
                    if moves[kind, view] != 0 or stops[kind]:
                        stays[mark, outcome[path, view]] += time[jump] - since[view] if mark else 0.0
                        since[view] = time[jump]
                        outcome[path, view] = moves[kind, view] + outcome[path, view] * (not stops[kind])
                jump += 1
            for view in range(len(since)):
                states[mark, outcome[path, view]] += 1
                stays[mark, outcome[path, view]] += marks[mark] - since[view] if mark else 0.0
                since[view] = marks[mark]
