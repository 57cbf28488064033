"""Sums over every row at every event time at which it is at risk, a piece of a row at a time.

In a piece no dose begins, ends or crosses a knot, so the features and the log risk are polynomials of time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.borrowing import borrow
from sojourn.engine.kernel import inlined, kernel
from sojourn.engine.lanes import WIDTH, Lanes, add_to, exp, lane_sum, load, repeat, store, where_above
from sojourn.hazards.moving.dosage import ORDERS, Dosage, Expansion, expand, first_live, room_for
from sojourn.hazards.moving.tree import MOST_CHANGE

Polynomial = tuple[float, float, float, float, float]

_LANE_NUMBERS = np.arange(float(WIDTH))[None]


class Course(NamedTuple):
    """Rows in pieces. Row r has the pieces from starts[r] to starts[r + 1], and its first begins after first[r]."""

    dosage: Dosage
    subject: Ints
    first: Ints
    starts: Ints
    ends: Ints  # each piece's last slot
    times: Floats  # of the slots
    points: Floats  # of the tree's nodes
    reaches: Floats  # likewise


class Effects(NamedTuple):
    """A row's log risk is its `base`, plus `coef` times its features, less the `levels` of the tree."""

    base: Floats
    coef: Floats  # for each place in the dosage's triples
    levels: Floats


class _Visit(NamedTuple):
    """The nodes that cover a piece. At their points: the time since the piece's first slot, and the risk."""

    nodes: Ints
    elapsed: Floats
    risks: Floats


@kernel
def cut(owned: Dosage, subject: Ints, first: Ints, last: Ints, times: Floats) -> tuple[Ints, Ints, int]:
    """The number of pieces of each row, which is at risk in the slots first < u <= last, and where each piece ends.

    Also the number of slots in pieces where a feature moves, plus the number of the other pieces.
    """
    dosage, room = borrow(owned), room_for(owned)
    counts, ends, size = np.zeros(len(subject), np.int64), np.empty(len(subject) + 1, np.int32), 0
    distinct = 0
    for row in range(len(subject)):
        slot, stop = first[row] + 1, last[row]
        live = first_live(dosage, subject[row], times[min(slot, stop)])
        while slot <= stop:
            triples, live, valid_until = expand(dosage, subject[row], live, times[slot], room)
            count, begun, slopes = stop - slot + 1, slot, 0.0
            for place in range(3 * triples):
                slopes += abs(_feature(room, place // 3, place % 3)[1])
            while count > 1:
                half = count // 2
                slot += half * (times[np.uint64(slot + half)] - dosage.tolerance <= valid_until)
                count -= half
            if size == len(ends):
                ends = np.concatenate((ends, ends))
            ends[size] = slot
            size, slot, distinct = size + 1, slot + 1, distinct + 1 + (slot - begun) * (slopes > 0)
            counts[row] += 1
    return counts, ends[:size].copy(), distinct


@kernel
def gather(owned: Course, effects: Effects, first_row: int, fixed: Floats, wanted: Ints, out: Floats) -> None:
    """Add to out[node, j] the risk times column j: 1, then the `fixed` ones, (rows, columns), then some features.

    `wanted` has the j of each place in the triples, or 0; it may be empty.
    """
    course, room, visit, width = borrow(owned), room_for(owned.dosage), _room_to_visit(owned), out.shape[1]
    for row in range(first_row, first_row + len(fixed)):
        subject, slot, live = _begin(course, row)
        for piece in range(course.starts[row], course.starts[row + 1]):
            count, live, _ = expand(course.dosage, subject, live, course.times[slot], room)
            log_risk = _log_risk(effects.base[row], effects.coef, room, count)
            end = course.ends[piece]
            for i in range(_cover(course, effects.levels, log_risk, slot, end, visit)):
                risk, elapsed, node = load(visit.risks, i), load(visit.elapsed, i), visit.nodes[i] * width
                add_to(out, node, risk)
                for j in range(fixed.shape[1]):
                    add_to(out, node + 1 + j, risk * fixed[row - first_row, j])
                for position in range(count if len(wanted) else 0):
                    for place in range(3):
                        j = wanted[3 * room.triples[position] + place]
                        if j:
                            add_to(out, node + j, risk * _at(_feature(room, position, place), elapsed))
            slot = end + 1


@kernel
def spread(owned: Course, effects: Effects, first_row: int, weights: Floats, totals: Floats, out: Floats) -> None:
    """out[row, j] is the sum over the row's slots of its risk times the j-th of `weights`, (nodes, columns, points).

    Add to `totals` the same with the first weights and each feature, for each place in the triples.
    """
    course, room, visit, width = borrow(owned), room_for(owned.dosage), _room_to_visit(owned), weights.shape[1]
    sums = np.zeros((width, WIDTH))
    for row in range(first_row, first_row + len(out)):
        subject, slot, live = _begin(course, row)
        for piece in range(course.starts[row], course.starts[row + 1]):
            count, live, _ = expand(course.dosage, subject, live, course.times[slot], room)
            log_risk = _log_risk(effects.base[row], effects.coef, room, count)
            end = course.ends[piece]
            visited = _cover(course, effects.levels, log_risk, slot, end, visit)
            for i in range(visited):
                for j in range(width):
                    add_to(sums, j, load(visit.risks, i) * load(weights, visit.nodes[i] * width + j))
            if count:
                moments = _moments(visit, visited, weights, False)
                for position in range(count):
                    for place in range(3):
                        totals[3 * room.triples[position] + place] += _dot(_feature(room, position, place), moments)
            slot = end + 1
        for j in range(width):
            out[row - first_row, j] = lane_sum(load(sums, j))
            store(sums, j, 0.0)


@kernel
def products(
    owned: Course, effects: Effects, first_row: int, weights: Floats, wanted: Ints, gram: Floats, out: Floats
) -> None:
    """Add to out[row, j] the sum over the row's slots of risk * weight * feature j, and to `gram` that of products.

    `wanted` has the j of each place in the triples, or -1. A `gram` of one row takes only the squares, and an empty one
    nothing. Otherwise a product is added on one side of the diagonal or the other.
    """
    course, room, visit = borrow(owned), room_for(owned.dosage), _room_to_visit(owned)
    for row in range(first_row, first_row + len(out)):
        subject, slot, live = _begin(course, row)
        for piece in range(course.starts[row], course.starts[row + 1]):
            count, live, _ = expand(course.dosage, subject, live, course.times[slot], room)
            end = course.ends[piece]
            if count:
                log_risk = _log_risk(effects.base[row], effects.coef, room, count)
                visited = _cover(course, effects.levels, log_risk, slot, end, visit)
                m = _moments(visit, visited, weights, False) + _moments(visit, visited, weights, True)
                for left in range(3 * count):
                    j = wanted[3 * room.triples[left // 3] + left % 3]
                    if j < 0:
                        continue
                    own = _feature(room, left // 3, left % 3)
                    weighted = _dot(own, m), _dot(own, m[1:]), _dot(own, m[2:]), _dot(own, m[3:]), _dot(own, m[4:])
                    out[row - first_row, j] += weighted[0]
                    if len(gram):
                        gram[j if len(gram) > 1 else 0, j] += _dot(own, weighted)
                    for right in range(left if len(gram) > 1 else 0):
                        k = wanted[3 * room.triples[right // 3] + right % 3]
                        if k >= 0:
                            gram[j, k] += _dot(_feature(room, right // 3, right % 3), weighted)
            slot = end + 1


@kernel
def ordered_pairs(
    owned: Course,
    effects: Effects,
    first_row: int,
    is_event: Bools,
    weights: Floats,
    firsts: Ints,
    times: Floats,
    scores: Floats,
    event_weights: Floats,
    level: float,
) -> Floats:
    """The weight of the pairs, an event and one of these rows that outlasts it, that are right, wrong and level.

    The events have `times`, `scores` and `event_weights`, and those of slot u begin at firsts[u].
    """
    course, room, counts = borrow(owned), room_for(owned.dosage), np.zeros(3)
    for row in range(first_row, first_row + len(weights)):
        subject, slot, live = _begin(course, row)
        right = wrong = even = 0.0
        for piece in range(course.starts[row], course.starts[row + 1]):
            origin, end = course.times[slot], course.ends[piece]
            count, live, _ = expand(course.dosage, subject, live, origin, room)
            score = _log_risk(effects.base[row], effects.coef, room, count)
            is_over = is_event[row - first_row] and piece + 1 == course.starts[row + 1]
            for event in range(np.uint64(firsts[slot]), np.uint64(firsts[end + 1 - is_over])):
                lead, weight = scores[event] - _at(score, times[event] - origin), event_weights[event]
                right += weight if lead > level else 0.0
                wrong += weight if lead < -level else 0.0
                even += weight if abs(lead) <= level else 0.0
            slot = end + 1
        for outcome, weight in enumerate((right, wrong, even)):
            counts[outcome] += weights[row - first_row] * weight
    return counts


@kernel
def _room_to_visit(course: Course) -> _Visit:
    leaves = len(course.points) // 2
    return _Visit(np.empty(leaves, np.int64), np.empty((leaves, WIDTH)), np.empty((leaves, WIDTH)))


@inlined
def _begin(course: Any, row: int) -> tuple[int, int, int]:
    """The row's subject, its first slot, and the first dose that may count there."""
    subject, before = course.subject[row], course.first[row]
    return subject, before + 1, first_live(course.dosage, subject, course.times[before])


@inlined
def _feature(room: Expansion, position: int, place: int) -> Polynomial:
    powers, row, first = room.powers, np.uint64(position), ORDERS * place
    return (
        powers[row, first],
        powers[row, first + 1],
        powers[row, first + 2],
        powers[row, first + 3],
        powers[row, first + 4],
    )


@inlined
def _log_risk(base: float, coef: Floats, room: Expansion, count: int) -> Polynomial:
    c0, c1, c2, c3, c4 = base, 0.0, 0.0, 0.0, 0.0
    for position in range(count):
        for place in range(3):
            b, x = coef[np.uint64(3 * room.triples[position] + place)], _feature(room, position, place)
            c0, c1, c2, c3, c4 = c0 + b * x[0], c1 + b * x[1], c2 + b * x[2], c3 + b * x[3], c4 + b * x[4]
    return c0, c1, c2, c3, c4


@inlined
def _at(c: Polynomial, x: Any) -> Any:
    return (((x * c[4] + c[3]) * x + c[2]) * x + c[1]) * x + c[0]


@inlined
def _dot(c: Polynomial, m: Any) -> float:
    return c[0] * m[0] + c[1] * m[1] + c[2] * m[2] + c[3] * m[3] + c[4] * m[4]


@inlined
def _cover(course: Any, levels: Floats, log_risk: Polynomial, first: int, last: int, out: _Visit) -> int:
    """Visit the largest nodes on which the risk is smooth enough, between two slots. Return their number."""
    origin, leaves = course.times[first], len(course.points) // 2
    length, c1, c2, c3, c4 = (
        course.times[last] - origin,
        abs(log_risk[1]),
        abs(log_risk[2]),
        abs(log_risk[3]),
        abs(log_risk[4]),
    )
    # These bound the Taylor coefficients about any time in the piece.
    b1, b2 = c1 + length * (2 * c2 + length * (3 * c3 + length * 4 * c4)), c2 + length * (3 * c3 + length * 6 * c4)
    bounds = 0.0, b1, b2, c3 + length * 4 * c4, c4
    count, leaf, whole_leaves = 0, first // WIDTH, (last + 1) // WIDTH
    while leaf * WIDTH <= last:
        height = min(trailing_zeros(leaves + leaf), 63 - leading_zeros((whole_leaves - leaf) | 1))
        height *= leaf * WIDTH >= first
        while height and not _at(bounds, course.reaches[np.uint64((leaves + leaf) >> height)]) <= MOST_CHANGE:
            height -= 1
        node = (leaves + leaf) >> height
        elapsed = load(course.points, node) - origin
        risk = exp(_at(log_risk, elapsed) - load(levels, node))
        slots = load(_LANE_NUMBERS, 0) + leaf * WIDTH
        store(out.risks, count, where_above(first, slots, 0.0, where_above(slots, last, 0.0, risk)))
        store(out.elapsed, count, elapsed)
        out.nodes[np.uint64(count)] = node
        count, leaf = count + 1, leaf + (1 << height)
    return count


@inlined
def _moments(visit: _Visit, visited: int, weights: Floats, is_high: bool) -> Polynomial:
    """The sums of risk * the first weights * elapsed^k, for k from 0 or, if `is_high`, from 5."""
    m0 = m1 = m2 = m3 = m4 = repeat(0.0)
    for i in range(visited):
        x: Lanes = load(visit.elapsed, i)
        mass, square = load(visit.risks, i) * load(weights, visit.nodes[i] * weights.shape[1]), x * x
        if is_high:
            mass = mass * x * square * square
        once, twice = mass * x, mass * square
        m0, m1, m2, m3, m4 = m0 + mass, m1 + once, m2 + twice, m3 + once * square, m4 + twice * square
    return lane_sum(m0), lane_sum(m1), lane_sum(m2), lane_sum(m3), lane_sum(m4)
