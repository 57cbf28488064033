"""The share of a cohort that is expected in each state, given only where its subjects start."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.random import generator, streams
from sojourn.engine.threads import slices
from sojourn.jump.cohort import Cohort
from sojourn.jump.grid import cumulative_table
from sojourn.jump.network import network
from sojourn.jump.paths import Plan
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.simulation import draw, draw_choices
from sojourn.jump.state import JumpState

PATHS = 10_000  # in all, so a share's error is at most 0.005
_PATHS_AT_ONCE = 1_000


def simulated_shares(state: JumpState, cohort: Cohort, times: Floats, outcomes: Outcomes, random_state: int) -> Floats:
    """(times, outcomes), at times since first rows. Its cost grows with neither the subjects nor the joint states."""
    rates, parameters, source = state.rates, state.vector, generator(random_state)
    begins = cohort.time[cohort.starts[:-1]]
    net = network(rates, parameters, *cumulative_table(rates, parameters, begins.min(), begins.max() + times[-1]))
    shuffled, counts = source.permutation(cohort.n_subjects), np.zeros(len(times) * len(outcomes))
    totals = cohort.weights[shuffled].cumsum()
    drawn = shuffled[totals.searchsorted((np.arange(PATHS) + 0.5) * totals[-1] / PATHS)]  # in proportion to weight
    for some in slices(PATHS, _PATHS_AT_ONCE):
        own = cohort.subset(drawn[some])
        firsts, size = own.starts[:-1], own.n_subjects
        first_states = [
            draw_choices(
                node.members * rates.emissions.distributions(index, parameters[rates.first_emission :])[0][-1],
                own.codes[index, firsts],
                source,
            )
            for index, node in enumerate(rates.graph.nodes)
        ]
        # The plan has a row wherever the covariates change, and one at each of the times.
        owners = np.repeat(np.arange(size), np.diff(own.starts))
        is_new = np.r_[True, (np.diff(owners) > 0) | np.diff(own.features, axis=0).any(axis=1)]
        rows = np.flatnonzero(is_new & (own.time <= own.time[firsts][owners] + times[-1]))
        owner = np.r_[owners[rows], np.repeat(np.arange(size), len(times))]
        time = np.r_[own.time[rows], (own.time[firsts, None] + times).ravel()]
        order = np.lexsort((time, owner))
        holding = np.maximum.accumulate(np.r_[rows, np.zeros(size * len(times), int)][order])
        plan = Plan(
            starts=np.searchsorted(owner[order], np.arange(size + 1)),
            time=time[order],
            features=np.ascontiguousarray(own.features[holding]),
            first_states=np.stack(first_states, axis=1),
            seeds=streams(source, size),
            is_visit=np.ones(len(order), bool),
            has_line=np.zeros(len(rates.graph.transitions), bool),
        )
        lines = draw(net, plan)
        latest = np.searchsorted(lines.row, np.flatnonzero(order >= len(rows)), "right") - 1  # the dead have no more
        cells = outcomes.of(lines.states[latest]) + np.tile(np.arange(len(times)), size) * len(outcomes)
        counts += np.bincount(cells.ravel(), minlength=len(counts))
    return counts.reshape(len(times), -1) / PATHS
