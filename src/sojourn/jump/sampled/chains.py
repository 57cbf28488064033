"""Persistent Gibbs chains on a cohort, in groups that threads can take."""

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.lanes import empty_lanes
from sojourn.engine.random import streams
from sojourn.errors import ModelError
from sojourn.jump.cohort import Cohort
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.layout import (
    DONE,
    IMPOSSIBLE,
    MOST_TERMS,
    Job,
    Paths,
    Scratch,
    Sums,
    Tape,
    Units,
    Values,
    Work,
)
from sojourn.jump.sampled.midpoint import frozen_rows, midpoints
from sojourn.jump.sampled.sampler import Sampler
from sojourn.jump.sampled.sweep import sweep_chains

_MOST_BYTES = 1 << 30  # of one thread's tape and paths


class TooExtremeError(ModelError):
    def __init__(self) -> None:
        super().__init__(
            'Some rate is too extreme for paths to be sampled. Simplify the model, or use inference = "exact".'
        )


class Chains:
    """Some units' chains: `copies` independent ones for each."""

    def __init__(self, sampler: Sampler, units: Units, copies: int, source: np.random.Generator) -> None:
        self._sampler, self.units = sampler, units
        shape = (copies * len(units.weight), len(sampler.rates.graph.nodes))
        first_states = np.broadcast_to([node.live[0] for node in sampler.rates.graph.nodes], shape).astype(
            np.int16, order="C"
        )
        self.paths = Paths(
            streams(source, shape[0]), first_states, np.zeros(shape, np.int32), np.empty(0), np.empty(0, np.int32)
        )
        self._is_fresh, self._room, self._jumps = True, 32, 2 * first_states.size

    def take(self, paths: Paths) -> None:
        self.paths, self._is_fresh = paths, False
        self._room, self._jumps = max(self._room, paths.n_jumps.max()), max(self._jumps, 2 * len(paths.time))

    def scores(self, values: Values) -> Floats:
        """(chains, columns): the complete-data scores of the paths as they are."""
        return self.sweep(values, 0, 0, n_scores=1).scores[:, 0]

    def sweep(self, values: Values, n_unscored: int, n_scored: int = 0, n_scores: int = 0) -> Sums:
        """`n_scores` of the scored sweeps also give the scores of the paths that they leave."""
        wiring, old = self._sampler.wiring, self.paths
        while True:
            sums = Sums(
                np.zeros((len(old.seed), wiring.column_start[-1] + 1)),
                empty_lanes(3 * wiring.moment_start[-1]),
                np.zeros((len(old.seed), n_scores, wiring.column_start[-1])),
            )
            sums.moments[:] = 0.0
            new = Paths(
                old.seed.copy(),
                old.first_state.copy(),
                old.n_jumps.copy(),
                np.empty(self._jumps),
                np.empty(self._jumps, np.int32),
            )
            job = Job(wiring, values, self.units, *self._memory(values), sums)
            status = sweep_chains(job, old, new, self._is_fresh, n_unscored, n_scored)
            if status == DONE:
                used = new.n_jumps.sum()
                self.take(new._replace(time=new.time[:used].copy(), transition=new.transition[:used].copy()))
                return sums
            self._room, self._jumps = 2 * self._room, 2 * self._jumps
            if status == IMPOSSIBLE or 2 * sum(each.nbytes for each in (*job.scratch, *job.tape)) > _MOST_BYTES:
                raise TooExtremeError

    def _memory(self, values: Values) -> tuple[Scratch, Tape, Work]:
        wiring, room, starts = self._sampler.wiring, self._room, values.net.transition_start
        n_nodes, n_states = wiring.stops.shape
        rows, moves = int(np.diff(self.units.starts).max()), int(np.diff(starts).max())
        slots, columns = int(np.diff(wiring.slot_start[starts]).max()), int(np.diff(wiring.column_start).max())
        n_terms, events = MOST_TERMS + n_states, room * n_nodes + 1
        scratch = Scratch(
            state=np.zeros(n_nodes, np.uint32),
            first_state=np.zeros(n_nodes, np.uint32),
            n_jumps=np.zeros(n_nodes, np.int64),
            jump_time=np.empty((n_nodes, room)),
            jump=np.empty((n_nodes, room), np.uint32),
            event_time=np.empty(events),
            event=np.empty(events, np.uint32),
            is_child=np.zeros(n_nodes, bool),
            common=np.empty((rows, len(wiring.owner))),
            factor=np.empty((rows, len(wiring.midpoint))),
            terms=np.empty((n_terms, n_states)),
            moments=np.empty(n_terms),
            stream=np.empty(1, np.uint64),
        )
        tape = Tape(
            time=np.empty(room),
            entry=np.empty(room, np.int64),
            code=np.empty(room, np.int64),
            rate=np.empty((room, moves)),
            stay=np.empty((room, n_states)),
            weight=np.empty((room, n_states)),
            feature=np.empty((room, slots)),
            thaw=np.empty((room, moves)),
            moved=np.empty((room, n_states)),
            forward=empty_lanes(room * n_states),
            nudged=empty_lanes(room * moves),
        )
        sizes = n_states, n_states, n_states, moves, n_terms * n_states, 2 * n_states, columns + 2
        return scratch, tape, Work._make(map(empty_lanes, sizes))


def units_of(rates: Rates, cohort: Cohort, cut: bool) -> tuple[Units, Ints]:
    """The records as units, `cut` at each row that leaves no doubt; and each unit's subject."""
    graph, offsets, n_rows = rates.graph, rates.emissions.offsets, len(cohort.time)
    code, opening = np.empty((2, n_rows, len(graph.nodes)), np.uint32)
    is_first, is_last = np.isin(np.arange(n_rows), cohort.starts), np.isin(np.arange(n_rows), cohort.starts - 1)
    settles: Bools = ~is_first & ~is_last & cut
    for index, (node, cells) in enumerate(zip(graph.nodes, cohort.codes, strict=True)):
        settles &= node.settled[cells] != 0
        code[:, index] = offsets[index] + cells
        opening[:, index] = offsets[index] + node.n_codes + np.where(is_first, cells, node.settled[cells])
    rows = np.repeat(np.arange(n_rows), 1 + settles - (is_first & is_last & cut))
    opens = is_first[rows] | np.append(False, rows[1:] == rows[:-1])
    entry = np.where(cohort.entered.T[rows] & ~opens[:, None], cohort.codes.T[rows] - 1, -1).astype(np.int16, order="C")
    owner = (np.cumsum(is_first) - 1)[rows[opens]]
    units = Units(
        starts=np.append(np.flatnonzero(opens), len(rows)),
        time=cohort.time[rows],
        features=np.ascontiguousarray(cohort.features[rows]),
        midpoints=midpoints(rates, cohort)[rows],
        is_frozen=frozen_rows(rates.graph, cohort)[rows],
        code=np.where(opens[:, None], opening[rows], code[rows]),
        entry=entry,
        weight=cohort.weights[owner],
    )
    return units, owner


def some_units(units: Units, chosen: slice) -> Units:
    starts = units.starts[chosen.start : chosen.stop + 1]
    return Units._make(
        [starts - starts[0], *(each[starts[0] : starts[-1]] for each in units[1:-1]), units.weight[chosen]]
    )
