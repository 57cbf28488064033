"""Whole subjects' records, made ready for one block's sweeps."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.lanes import WIDTH, empty_lanes
from sojourn.jump.cohort import Cohort
from sojourn.jump.exact.blocks import Block, event_code
from sojourn.jump.exact.clock import Clock
from sojourn.jump.exact.cutting import Records, Steps, Stretches, cut, find_repeats, pack
from sojourn.jump.exact.layout import NO_EVENT, Batches, Frame, Job, Outputs, Scratch, Values
from sojourn.jump.exact.sweep import kept_vectors, sweep
from sojourn.jump.graph import BLANK


class Marks(NamedTuple):
    wanted: Bools  # (rows,)
    unwatched: Bools  # (rows,) whether the time up to the row is past the end of follow-up


_FRAME_BYTES = 32 << 20  # kept between the forward and backward sweeps; the rest is computed again


class Partition:
    """`breaks` are where time is cut. `marks` flags rows at which a step must end, though they may say nothing."""

    def __init__(self, block: Block, cohort: Cohort, breaks: Floats, marks: Marks | None = None) -> None:
        self.block, breaks = block, block.cuts(breaks)
        records = _records(block, cohort, marks)
        steps, stretches = _cut(records, breaks, bool(block.smooth))
        self._clock, steps = Clock.of(block, steps, breaks)
        order = np.argsort(stretches.key)
        repeats = np.zeros(len(order), bool)
        find_repeats(records, steps, stretches, order, repeats)
        self.lane = np.empty(len(order), np.int32)  # of each stretch, among all the batches' lanes
        self.lane[order] = np.cumsum(~repeats) - 1
        self.owner = np.repeat(np.arange(cohort.n_subjects, dtype=np.int32), np.diff(cohort.starts))[stretches.row]
        self.batches = _pack(
            records, steps, stretches, order[~repeats], np.bincount(self.lane, cohort.weights[self.owner]).astype(float)
        )
        self.n_segments = int(stretches.first[-1])
        self._longest = int(np.diff(self.batches.start).max(initial=0))
        if marks:
            self.steps, self._first = steps, stretches.first

    def by_step(self) -> tuple[Ints, Ints]:
        """Where each of `steps` is among the batches' steps, and in which lane. Only with `marks`."""
        batch, lane = np.divmod(self.lane, WIDTH)
        lengths = np.diff(self._first)
        return np.arange(self.n_segments) + np.repeat(self.batches.start[batch] - self._first[:-1], lengths), np.repeat(
            lane, lengths
        )

    def values(self, parameters: Floats, emissions: tuple[Floats, Floats]) -> Values:
        ceiling = self.block.rates.blueprint.log_ceiling
        return Values(self.block.weights(parameters), self._clock.table(parameters), *emissions, ceiling)

    @property
    def work(self) -> int:
        """A measure of one pass's time."""
        chain = self.block.chain
        return self.batches.duration.size * (len(chain.source) + 2 * len(chain.slots) + 8)

    def sweep(self, values: Values, *wanted: str) -> Outputs | None:
        """Fill the `wanted` fields of `Outputs`, and the log-likelihoods. None if the rates are too extreme."""
        block, batches = self.block, self.batches
        n_steps, n_channels, n_states = len(batches.duration), len(block.channels), len(block.states)
        rows = {
            "gradient": block.terms.n_scores,
            "scores": block.terms.n_scores * len(batches.copies),
            "states": n_steps * n_states,
            "stays": n_steps * n_states,
            "jumps": n_steps * n_channels,
            "potential": n_steps * n_channels,
        }
        out = Outputs(
            loglik=np.empty_like(batches.copies),
            stiff_work=np.zeros(1),
            readings=np.zeros_like(values.emission) if "readings" in wanted else _NOTHING,
            **{name: empty_lanes(count) if name in wanted else _NOTHING for name, count in rows.items()},
        )
        out.gradient[:] = 0.0
        at = _frame(block)
        scratch = _scratch(block, at, self._longest)
        job = Job(block.chain, block.terms, values, batches, at, scratch, out)
        batch, lacking = sweep(job, 0)
        while lacking > 0:
            batch, lacking = sweep(job._replace(scratch=scratch._replace(room=empty_lanes(2 * lacking))), batch)
        return None if lacking else out


_NOTHING = np.empty((0, WIDTH))


def _frame(block: Block) -> Frame:
    n_features, n_channels, n_states = len(block.terms.start) - 1, len(block.channels), len(block.states)
    reach = 32.0 if n_states < 4096 else 8.0  # a longer series is more efficient, but takes more memory
    farthest = sum(len(block.rates.graph.nodes[i].states) - 1 for i in block.hidden)
    rate, flow, stay, total, series = np.cumsum([n_features, n_channels, n_channels, n_states, n_states]).tolist()
    return Frame(rate, flow, stay, total, series, int(reach + 9 * reach**0.5) + 12 + farthest, reach, n_states)


def _scratch(block: Block, at: Frame, longest: int) -> Scratch:
    size, n_channels = at.n_states, len(block.channels)
    frame_rows = at.series + at.most_terms * size
    n_frames = max(1, min(longest, 64, _FRAME_BYTES // (frame_rows * WIDTH * 8)))
    parts = [kept_vectors(longest, size) * size, size, 2 * size + n_channels, size, n_channels, n_channels]
    parts += [int(block.chain.slot_start[-1]), block.terms.n_scores + 1, 1, 0]
    memory, arrays, first = empty_lanes(sum(parts) + n_frames * frame_rows), [], 0
    for rows in parts:
        arrays.append(memory[first : first + rows])
        first += rows
    return Scratch(memory[first:].reshape(n_frames, frame_rows, WIDTH), np.empty(n_frames, np.int64), *arrays)


def _records(block: Block, cohort: Cohort, marks: Marks | None) -> Records:
    graph, offsets = block.rates.graph, block.rates.emissions.offsets
    n_rows = len(cohort.time)
    features = np.empty((n_rows, len(block.row_features)))
    for column, (feature, given) in enumerate(block.row_features):
        values = cohort.features[:, feature]
        for parent, state in given:
            values = values * (cohort.codes[parent] == 1 + state)
        features[:, column] = values

    code, opening = np.empty((2, n_rows, len(block.hidden)), np.int32)
    observes, unwatched = np.array(marks or np.zeros((2, n_rows), bool))
    settles = ~unwatched
    for position, index in enumerate(block.hidden):
        node, cells = graph.nodes[index], cohort.codes[index]
        observes |= cells != BLANK
        settles &= (node.settled != BLANK)[cells]
        # A timed death leaves the chain where it was, so its own code is not observed.
        observed = np.where(node.flagged(node.terminal & node.timed), BLANK, np.arange(node.n_codes))
        code[:, position] = (offsets[index] + observed)[cells]
        opening[:, position] = (offsets[index] + node.n_codes + node.settled)[cells]
        opening[cohort.starts[:-1], position] = offsets[index] + node.n_codes + cells[cohort.starts[:-1]]

    # Known components jump first, so that they see the hidden ones' earlier states; a death comes last.
    timed = [index for index in block.known + block.hidden if graph.nodes[index].timed.any()]
    events = np.full((n_rows, len(timed) + 1), NO_EVENT, np.int32)
    for slot, index in enumerate(timed):
        node, rows = graph.nodes[index], np.flatnonzero(cohort.entered[index])
        cells = cohort.codes[index, rows].astype(np.int32)
        is_last = node.flagged(node.terminal)[cells] & (index in block.hidden)
        events[rows, np.where(is_last, len(timed), slot)] = event_code(graph, index, cells)
    blank = (offsets[block.hidden] + BLANK).astype(np.int32)
    return Records(cohort.starts, cohort.time, features, code, opening, observes, settles, events, unwatched, blank)


def _cut(records: Records, breaks: Floats, halved: bool) -> tuple[Steps, Stretches]:
    n_rows = len(records.time)
    crossings = np.searchsorted(breaks, records.time[records.starts[1:] - 1]) - np.searchsorted(
        breaks, records.time[records.starts[:-1]]
    )
    most = (n_rows + int(crossings.sum())) * (1 + halved) + np.count_nonzero(records.events != NO_EVENT)
    steps = Steps(*np.empty((2, most)), *np.empty((4, most), np.int32))
    stretches = Stretches(*np.zeros((3, n_rows + 1), np.int64))
    count = cut(records, breaks, halved, steps, stretches)
    return Steps._make(each[: stretches.first[count]] for each in steps), Stretches(
        stretches.first[: count + 1], stretches.row[:count], stretches.key[:count]
    )


def _pack(records: Records, steps: Steps, stretches: Stretches, distinct: Ints, counts: Floats) -> Batches:
    spare = -len(distinct) % WIDTH
    chosen = np.append(distinct, distinct[-1:].repeat(spare)).reshape(-1, WIDTH)
    start = np.append(0, np.cumsum(np.diff(stretches.first)[chosen].max(axis=1)))
    n_steps, n_hidden = int(start[-1]), len(records.blank)

    def codes(rows: int) -> Ints:
        return np.empty((rows, WIDTH), np.uint32)

    batches = Batches(
        start=start,
        copies=np.append(counts, np.zeros(spare)).reshape(-1, WIDTH),
        opening=codes(len(chosen) * n_hidden),
        duration=np.empty((n_steps, WIDTH)),
        row=codes(n_steps),
        cell=codes(n_steps),
        event=np.empty((n_steps, WIDTH)),
        code=codes(n_steps * n_hidden),
        kind=np.zeros(n_steps, np.int8),
        features=records.features,
    )
    pack(records, steps, stretches, chosen, batches)
    return batches
