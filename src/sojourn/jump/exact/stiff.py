"""Segments whose rate x duration is beyond one series: repeat a shorter one, or square its matrix."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.kernel import inner
from sojourn.engine.lanes import (
    WIDTH,
    Lanes,
    add_to,
    lane_of,
    load,
    log,
    maximum,
    repeat,
    store,
    where_above,
)
from sojourn.jump.exact.layout import Job
from sojourn.jump.exact.series import TINY, copy_rows, fill_rows, reverse_series, sum_rows, sum_series

OUT_OF_REACH = -1
NEGLIGIBLE = 1e-250  # of a state's probability; dropping it keeps the backward vector finite

_MAX_SQUARED_STATES = 256
_MAX_HALVINGS = 44  # rounding error doubles with each
_MAX_CHECKPOINT_ROWS = 1 << 21


@inner
def cross(job: Job, frame: Floats, sizes: Lanes, shift: Lanes, backward: bool) -> int:
    """Do the work of `sum_series` and, if `backward`, of `reverse_series`, each up to a factor in each lane.

    `sizes` is each lane's rate x duration. The log-likelihood gains the log of total's factor, with exp(-shift).
    Return 0; or, having done nothing, the rows of room that are needed, or OUT_OF_REACH.
    """
    at, size = job.at, 0.0
    for lane in range(WIDTH):
        if not lane_of(sizes, lane) < 2.0**_MAX_HALVINGS:
            return OUT_OF_REACH
        size = max(size, lane_of(sizes, lane))
    repeats, levels = int(size / at.reach) + 1, int(np.log2(size)) + 1
    # Roughly the multiplications that each way takes, there and back.
    entries = at.n_states + len(job.chain.source)
    by_squaring = at.n_states * (80 * entries + 2 * levels * at.n_states * at.n_states)
    by_repeating = repeats * 5.0 * at.most_terms * entries
    squares = at.n_states <= _MAX_SQUARED_STATES and by_squaring < by_repeating
    if not squares and repeats * at.n_states > _MAX_CHECKPOINT_ROWS:
        return OUT_OF_REACH
    rows = (levels + 3) * at.n_states * at.n_states if squares else repeats * at.n_states
    if rows > len(job.scratch.room):
        return rows

    job.out.stiff_work[0] += by_squaring if squares else by_repeating
    share = repeat(1.0 if squares else 1 / repeats)
    for level in range(levels * squares):  # each lane is halved only as often as it needs
        share = where_above(sizes, 1 << level, share * 0.5, share)
    copy_rows(frame, at.flow, frame, at.flow, at.total - at.flow, share)
    if squares:
        _square(job, frame, sizes, levels, shift * share)
        if backward:
            _unsquare(job, frame, sizes, levels)
    else:
        _repeat_series(job, frame, repeats, backward)
        add_to(job.scratch.logs, 0, 0.0 - shift)
    copy_rows(frame, at.flow, frame, at.flow, at.total - at.flow, 1.0 / share)
    return 0


@inner
def _repeat_series(job: Job, frame: Floats, repeats: int, backward: bool) -> None:
    at, size, checkpoints, beta = job.at, job.at.n_states, job.scratch.room, job.scratch.vector
    for part in range(repeats):
        if part:
            mass = maximum(sum_rows(frame, at.total, size), TINY)
            copy_rows(frame, at.total, frame, at.series, size, 1.0 / mass)
            add_to(job.scratch.logs, 0, log(mass))
        copy_rows(frame, at.series, checkpoints, part * size, size, repeat(1.0))
        sum_series(job, frame, 1e-14)
    for part in range(repeats * backward - 1, -1, -1):
        copy_rows(checkpoints, part * size, frame, at.series, size, repeat(1.0))
        last = sum_series(job, frame, 1e-14)
        joint = repeat(TINY)  # each part must weigh the same, so beta is scaled to make this 1
        for state in range(size):
            joint += load(frame, at.total + state) * load(beta, state)
        for state in range(size):
            store(beta, state, where_above(load(frame, at.total + state), NEGLIGIBLE, load(beta, state) / joint, 0.0))
        reverse_series(job, frame, last)


@inner
def _square(job: Job, frame: Floats, sizes: Lanes, levels: int, shift: Lanes) -> None:
    """Leave the matrix of each level in the room, and after them the outer product of the first vector and beta."""
    at, room, size = job.at, job.scratch.room, job.at.n_states
    area = size * size
    top, outer, first = levels * area, (levels + 1) * area, (levels + 2) * area
    copy_rows(frame, at.series, room, first, size, repeat(1.0))
    for state in range(size):
        _unit_series(job, frame, state)
        copy_rows(frame, at.total, room, state * size, size, repeat(1.0))
    logs = 0.0 - shift
    for level in range(levels):
        here = level * area
        fill_rows(room, here + area, area, 0.0)
        _add_product(room, here, size, 1, here, size, 1, here + area, size)
        mass = _keep_where_halved(room, here + area, here, here + area, size, sizes, level)
        logs = where_above(sizes, 1 << level, 2.0 * logs + log(mass), logs)
    add_to(job.scratch.logs, 0, logs)
    fill_rows(frame, at.total, size, 0.0)
    for entry in range(area):
        source, target = load(room, first + entry // size), entry % size
        add_to(frame, at.total + target, source * load(room, top + entry))
        store(room, outer + entry, source * load(job.scratch.vector, target))


@inner
def _unsquare(job: Job, frame: Floats, sizes: Lanes, levels: int) -> None:
    room, beta, size = job.scratch.room, job.scratch.vector, job.at.n_states
    area = size * size
    top, adjoint, other = levels * area, (levels + 1) * area, (levels + 2) * area
    for level in range(levels - 1, -1, -1):
        fill_rows(room, other, area, 0.0)
        _add_product(room, adjoint, size, 1, level * area, 1, size, other, size)
        _add_product(room, level * area, 1, size, adjoint, size, 1, other, size)
        _keep_where_halved(room, other, adjoint, adjoint, size, sizes, level)
    fill_rows(room, other, size, 0.0)
    for entry in range(area):
        add_to(room, other + entry // size, load(room, top + entry) * load(beta, entry % size))
    for state in range(size):
        last = _unit_series(job, frame, state)
        copy_rows(room, adjoint + state * size, beta, 0, size, repeat(1.0))
        reverse_series(job, frame, last)
    copy_rows(room, other, beta, 0, size, repeat(1.0))


@inner
def _keep_where_halved(room: Floats, new: int, old: int, out: int, size: int, sizes: Lanes, level: int) -> Lanes:
    """Write the new matrix, over its mean row sum, in the lanes that reach this level; return that mean."""
    mass = maximum(sum_rows(room, new, size * size) / size, TINY)
    shrink = 1.0 / mass
    for entry in range(size * size):
        squared = load(room, new + entry) * shrink
        store(room, out + entry, where_above(sizes, 1 << level, squared, load(room, old + entry)))
    return mass


@inner
def _unit_series(job: Job, frame: Floats, state: int) -> int:
    fill_rows(frame, job.at.series, job.at.n_states, 0.0)
    store(frame, job.at.series + state, 1.0)
    return sum_series(job, frame, 1e-17)


@inner
def _add_product(
    room: Floats, left: int, left_down: int, left_across: int, right: int, down: int, across: int, out: int, size: int
) -> None:
    """Add a product of two matrices that lie in `room`, each given by its first row and its two strides."""
    for i in range(0, size, 2):  # four sums at a time stay in registers, and share what is loaded
        below = min(i + 1, size - 1)
        top, bottom = out + i * size, out + below * size
        for j in range(0, size, 2):
            beside = min(j + 1, size - 1)
            top_left, top_right = load(room, top + j), load(room, top + beside)
            bottom_left, bottom_right = load(room, bottom + j), load(room, bottom + beside)
            for k in range(size):
                column, row = left + k * left_across, right + k * down
                upper, lower = load(room, column + i * left_down), load(room, column + below * left_down)
                first, second = load(room, row + j * across), load(room, row + beside * across)
                top_left, top_right = top_left + upper * first, top_right + upper * second
                bottom_left, bottom_right = bottom_left + lower * first, bottom_right + lower * second
            store(room, top + j, top_left)
            store(room, top + beside, top_right)
            store(room, bottom + j, bottom_left)
            store(room, bottom + beside, bottom_right)
