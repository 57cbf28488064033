"""Answering a query from drawn paths.

An answer's derivative by the parameters is its covariance, over the paths, with their complete-data scores. So one set
of paths gives the intervals too, however many parameters there are.
"""

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.engine.threads import slices
from sojourn.jump.questions.draws import DRAWS, Drawer, Draws
from sojourn.jump.questions.intervals import bounds, check_level, is_swayed
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.timeline import Expected, Measure, Query
from sojourn.jump.state import JumpState

_CELLS_AT_ONCE = 1 << 20  # of the paths' own tallies
_STEP = 1e-6  # from the mean towards one path, to find its influence on a measure
_SIGNIFICANT = 5.0  # Monte Carlo errors


class SampledAnswers:
    def __init__(self, state: JumpState, query: Query, outcomes: Outcomes, random_state: int) -> None:
        self._state, self._query, self._outcomes, graph = state, query, outcomes, state.rates.graph
        self._drawer = Drawer(state.rates, state.vector, query, random_state)
        # A jump between live states moves each view's outcome by a fixed amount.
        before = np.tile([node.live[0] for node in graph.nodes], (len(graph.transitions), 1))
        after, (node, source, target) = before.copy(), np.transpose(graph.transitions)
        before[np.arange(len(node)), node], after[np.arange(len(node)), node] = source, target
        self._moves = np.ascontiguousarray((outcomes.of(after) - outcomes.of(before) * ~self._drawer.net.stops).T)

    def estimate(self, subject: int, measure: Measure, level: float | None, is_share: bool) -> Floats:
        """As `intervals.estimate` gives it. The bounds include the Monte Carlo error."""
        root, flat, void = self._state.uncertainty
        if level is not None:
            check_level(self._state, level)
        n_free = flat.shape[1] + void.shape[1]
        directions = np.hstack([flat, void, *[root] * (level is not None)])
        draws, marks = self._drawer.draw(subject, directions.size > 0), self._query.marks[subject]
        mean = Expected._make(each / DRAWS for each in self._tally(draws, marks, slice(0, DRAWS), 1))
        values = measure(mean)
        if draws.scores is None:
            return values[None]

        # A last direction, in which every path has a score of 1, gives the value's own Monte Carlo error.
        scores = np.column_stack([(draws.scores - draws.scores.mean(axis=0)) @ directions, np.ones(DRAWS)])
        slopes, noise = np.zeros((2, scores.shape[1], *values.shape))
        for paths in slices(DRAWS, max(1, _CELLS_AT_ONCE // (mean.states.size + mean.jumps.size))):
            own = self._tally(draws, marks, paths, paths.stop - paths.start)
            nudged = Expected._make(whole + _STEP * (part - whole) for whole, part in zip(mean, own, strict=True))
            influence = (measure(nudged) - values)[:, None] / (_STEP * DRAWS)
            slopes += np.tensordot(scores[paths].T, influence, 1)
            noise += np.tensordot(scores[paths].T ** 2, influence**2, 1)
        sway = np.abs(slopes[:n_free]) * (slopes[:n_free] ** 2 > _SIGNIFICANT**2 * noise[:n_free])
        found = [values]
        if level is not None:
            variance = np.maximum((slopes**2 - noise)[n_free:-1].sum(axis=0), 0) + noise[-1]
            lower, upper = bounds(values, np.sqrt(variance), level, is_share)
            unseen = 1 - ((1 - level) / 2) ** (1 / DRAWS)  # a chance that so many paths may all miss
            found += [np.minimum(lower, 1 - unseen), np.maximum(upper, unseen)] if is_share else [lower, upper]
        return np.where(is_swayed(values, sway.max(axis=0, initial=0.0), is_share), np.nan, found)

    def _tally(self, draws: Draws, marks: Floats, paths: slice, count: int) -> Expected:
        """The sums over some paths, if `count` is 1, or else each one's own."""
        states, stays = np.zeros((2, count, len(marks), len(self._outcomes)))
        jumps, (path, time, transition) = np.zeros((count, len(marks), len(self._moves))), draws.jumps
        starts = np.searchsorted(path, np.arange(paths.start, paths.stop + 1))
        first, stops = self._outcomes.of(draws.first_state[paths]).T.copy(), self._drawer.net.stops
        _tally(starts, time, transition.astype(int), first, self._moves, stops, marks, states, stays, jumps)
        return Expected(states, stays.cumsum(axis=1), jumps.cumsum(axis=1), np.zeros(count))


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
    states  : (1 or paths, marks, outcomes) for all the paths together, or for each; as are `stays` and `jumps`
    """
    since = np.empty(outcome.shape[1])
    for path in range(len(outcome)):
        jump, own = starts[path], path % len(states)
        for mark in range(len(marks)):
            while jump < starts[path + 1] and time[jump] <= marks[mark]:
                kind = transition[jump]
                jumps[own, mark, kind] += mark > 0
                for view in range(len(since)):
                    if moves[kind, view] != 0 or stops[kind]:
                        stays[own, mark, outcome[path, view]] += time[jump] - since[view] if mark else 0.0
                        since[view] = time[jump]
                        outcome[path, view] = moves[kind, view] + outcome[path, view] * (not stops[kind])
                jump += 1
            for view in range(len(since)):
                states[own, mark, outcome[path, view]] += 1
                stays[own, mark, outcome[path, view]] += marks[mark] - since[view] if mark else 0.0
                since[view] = marks[mark]
