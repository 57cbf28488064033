"""The forward-backward pass over a tape, which gives a component's score averaged over all its own paths.

A drawn path's score is mostly the noise of jumps that no visit saw, and Louis's formula would have to take that noise's
variance from the complete information, which is almost as large. Here both are already taken: the expected score's
differences between lanes are the information that is left if only this component is hidden.
"""

from sojourn.engine.kernel import inlined, inner
from sojourn.engine.lanes import Lanes, add_to, lane_of, load, maximum, repeat, store, where_above
from sojourn.jump.sampled.crossing import advance, moves_of, retreat
from sojourn.jump.sampled.layout import COMPLETE, NUDGED, SCORE, SQUARE, Job

UNSCORED = -1  # in place of a batch of columns
_LEAST = 1e-100  # what is possible must stay so


@inner
def filter_forward(job: Job, node: int, n_pieces: int, batch: int) -> bool:
    """Return whether the tape is possible."""
    tape, vector, size, (first, n_moves) = job.tape, job.work.vector, job.wiring.n_states[node], moves_of(job, node)
    for state in range(size):
        store(vector, state, 1.0)
    for piece in range(n_pieces):
        if piece:
            for move in range(n_moves):
                nudge = repeat(0.0) if batch == UNSCORED else _nudge(job, first, piece, move, batch)
                store(tape.nudged, piece * n_moves + move, tape.rate[piece, move] * (1.0 + nudge))
            advance(job, node, piece)
        _weigh(job, node, piece, batch)
        total = 0.0
        for state in range(size):
            total += lane_of(load(vector, state), 0)
        if not total > 0:
            return False
        shrink = 1 / total
        for state in range(size):
            share = load(vector, state) * shrink
            store(tape.forward, piece * size + state, where_above(share, 0.0, maximum(share, _LEAST), 0.0))
    return True


@inner
def add_expected(job: Job, node: int, n_pieces: int, batch: int, chain: int, weight: float, is_last: bool) -> None:
    """Go back over a filtered tape, and add to the sums. The complete information is added only if it `is_last`."""
    wiring, tape, work, sums, size = job.wiring, job.tape, job.work, job.sums, job.wiring.n_states[node]
    column, n_columns = wiring.column_start[node], wiring.column_start[node + 1] - wiring.column_start[node]
    moments = wiring.moment_start[node] + batch * n_columns
    for place in range(n_columns + 2):
        store(work.scores, place, 0.0)
    for state in range(size):
        store(work.vector, state, 1.0)
    for piece in range(n_pieces - 1, -1, -1):
        if _is_read(job, node, piece):
            _score_reading(job, node, piece, batch, moments, weight * is_last)
        if piece:
            _weigh(job, node, piece, batch)
            if tape.entry[piece] >= 0:
                _undo_entry(job, node, piece)
            else:
                retreat(job, node, piece)
            _score_moves(job, node, piece, batch, moments, weight * is_last)

    across = repeat(0.0)
    for place in range(n_columns):
        across += lane_of(load(work.scores, place), 0) * _direction(job, place, batch)
    for place in range(n_columns):
        score = load(work.scores, place)
        add_to(sums.moments, 3 * (moments + place) + SCORE, weight * (score - lane_of(score, 0)))
        add_to(sums.moments, 3 * (moments + place) + SQUARE, weight * lane_of(score, 0) * across)
        sums.totals[chain, column + place] += lane_of(score, 0) * (batch == 0)
    sums.totals[chain, sums.totals.shape[1] - 1] += lane_of(load(work.scores, n_columns + 1), 0) * (batch == 0)


@inlined
def _direction(job: Job, place: int, batch: int) -> Lanes:
    lane = place + 1 - batch * NUDGED
    return load(job.wiring.nudges, lane if 0 < lane <= NUDGED else 0)


@inlined
def _nudge(job: Job, first: int, piece: int, move: int, batch: int) -> Lanes:
    """The change to a log rate in each lane."""
    starts, nudge = job.wiring.slot_start, repeat(0.0)
    for slot in range(starts[first + move], starts[first + move + 1]):
        nudge += job.tape.feature[piece, slot - starts[first]] * _direction(job, job.wiring.place[slot], batch)
    return nudge


@inlined
def _reading_slots(job: Job, node: int) -> range:
    owner = len(job.wiring.owner) + node
    return range(job.wiring.slot_start[owner], job.wiring.slot_start[owner + 1])


@inlined
def _is_read(job: Job, node: int, piece: int) -> bool:
    return len(_reading_slots(job, node)) > 0 and job.tape.code[piece] >= 0


@inner
def _reading_nudge(job: Job, node: int, piece: int, state: int, batch: int) -> Lanes:
    nudge = repeat(0.0)
    for slot in _reading_slots(job, node):
        slope = job.values.emission_slopes[job.tape.code[piece], state, job.wiring.reading[slot]]
        nudge += slope * _direction(job, job.wiring.place[slot], batch)
    return nudge


@inlined
def _weigh(job: Job, node: int, piece: int, batch: int) -> None:
    for state in range(job.wiring.n_states[node]):
        weighed = load(job.work.vector, state) * job.tape.weight[piece, state]
        if batch != UNSCORED and _is_read(job, node, piece):
            weighed *= 1.0 + _reading_nudge(job, node, piece, state, batch)
        store(job.work.vector, state, weighed)


@inner
def _score_reading(job: Job, node: int, piece: int, batch: int, moments: int, weight: float) -> None:
    """A probability is taken as linear in its parameters: at the optimum, its bends add up to nothing."""
    wiring, tape, work, size = job.wiring, job.tape, job.work, job.wiring.n_states[node]
    total = repeat(0.0)
    for state in range(size):
        total += load(tape.forward, piece * size + state) * load(work.vector, state)
    for state in range(size):
        chance = load(tape.forward, piece * size + state) * load(work.vector, state) / total
        nudge = _reading_nudge(job, node, piece, state, batch)
        for slot in _reading_slots(job, node):
            score = chance * job.values.emission_slopes[tape.code[piece], state, wiring.reading[slot]]
            add_to(work.scores, wiring.place[slot], score * (1.0 - nudge))
            add_to(job.sums.moments, 3 * (moments + wiring.place[slot]) + COMPLETE, weight * score * nudge)


@inner
def _undo_entry(job: Job, node: int, piece: int) -> None:
    """As `retreat` does. The stays only say where the entry came from."""
    net, tape, work, size = job.values.net, job.tape, job.work, job.wiring.n_states[node]
    (first, n_moves), ahead = moves_of(job, node), load(job.work.vector, job.tape.entry[piece])
    for state in range(size):
        store(work.vector, state, 0.0)
        store(work.stays, state, 0.0)
    for move in range(n_moves):
        source, is_open = net.source[first + move], net.target[first + move] == tape.entry[piece]
        pulled = load(tape.nudged, piece * n_moves + move) * ahead * is_open
        store(work.jumps, move, load(tape.forward, (piece - 1) * size + source) * pulled)
        add_to(work.stays, source, load(work.jumps, move))
        add_to(work.vector, source, pulled)


@inlined
def _score_moves(job: Job, node: int, piece: int, batch: int, moments: int, weight: float) -> None:
    """A Poisson regression's score, from expected jumps and stays. Also scale the backward vector."""
    wiring, tape, work, size = job.wiring, job.tape, job.work, job.wiring.n_states[node]
    (first, n_moves), n_columns = moves_of(job, node), wiring.column_start[node + 1] - wiring.column_start[node]
    total = repeat(0.0)
    for state in range(size):
        total += load(work.stays, state)
    shrink = 1.0 / total
    for state in range(size):
        is_possible = load(tape.forward, (piece - 1) * size + state)
        store(work.vector, state, where_above(is_possible, 0.0, load(work.vector, state) * shrink, 0.0))
    for move in range(n_moves):
        at_risk = load(work.stays, job.values.net.source[first + move]) * (tape.entry[piece] < 0)
        potential = at_risk * load(tape.nudged, piece * n_moves + move)
        surplus = (load(work.jumps, move) - potential) * shrink
        add_to(work.scores, n_columns + 1, surplus * tape.thaw[piece, move])
        slots = range(wiring.slot_start[first + move], wiring.slot_start[first + move + 1])
        for slot in slots:
            add_to(work.scores, wiring.place[slot], surplus * tape.feature[piece, slot - wiring.slot_start[first]])
        if weight:
            curved = weight * potential * shrink * _nudge(job, first, piece, move, batch)
            for slot in slots:
                if wiring.place[slot] < n_columns:
                    feature = tape.feature[piece, slot - wiring.slot_start[first]]
                    add_to(job.sums.moments, 3 * (moments + wiring.place[slot]) + COMPLETE, curved * feature)
