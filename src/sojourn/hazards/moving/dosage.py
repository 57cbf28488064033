"""Every feature's doses in one table, from which a subject's features at any time follow as polynomials of time.

Columns come in triples, since the five coefficients of each of three polynomials fit in one vector of lanes.
"""

from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sojourn.arrays import Floats, Ints
from sojourn.engine.borrowing import borrow
from sojourn.engine.kernel import inlined, kernel
from sojourn.engine.lanes import WIDTH, Lanes, add_to, load, store
from sojourn.hazards.drugs.doses import Signal
from sojourn.hazards.drugs.exposures import Response

ORDERS = 5  # a cubic response to a rate is of degree 4

# A dose counts on (time, until]. `reach` is the latest `until` of its subject's doses so far.
_DOSE = np.dtype([(name, float) for name in ("time", "end", "until", "reach", "amount")] + [("kind", int)])
_KIND = np.dtype([(name, int) for name in ("first_break", "first_row", "first_triple", "triples")])
_FOR_EVER = Response(np.zeros(1), np.ones((1, 1, 1)))


class Dosage(NamedTuple):
    doses: Any  # in order of subject and time
    starts: Ints  # where each subject's doses begin
    kinds: Any  # which response a dose has, and which triples it adds to
    breaks: Floats  # of each response, between -inf and inf
    table: Floats  # for each response, piece and triple, what each power of the lag adds to the coefficients
    columns: Ints  # of the three places in each triple, or -1
    tolerance: float  # times that differ by less are one

    @classmethod
    def of(cls, found: list[Signal], subjects: int, tolerance: float) -> "Dosage":
        responses: dict[tuple[int, bool], tuple[int, int]] = {}
        kinds: list[tuple[int, ...]] = []
        breaks: list[Floats] = []
        tables: list[Floats] = []
        columns, parts, owners = [], [], []
        triple = column = 0
        for signal in found:
            width = signal.response.powers.shape[2]
            triples = -(-width // 3)
            for response, subject, doses in _doses_of(signal):
                if (key := (id(signal.feature), response is _FOR_EVER)) not in responses:
                    responses[key] = sum(map(len, breaks)), sum(map(len, tables))
                    breaks.append(np.r_[-np.inf, response.breaks, np.inf])
                    tables.append(_table_of(response, triples))
                doses["kind"] = len(kinds)
                kinds.append((*responses[key], triple, triples))
                parts.append(doses)
                owners.append(subject)
            columns.append(np.r_[column : column + width, np.full(3 * triples - width, -1)])
            triple, column = triple + triples, column + width
        doses, subject = np.concatenate(parts), np.concatenate(owners)
        if len(parts) > 1:
            doses = doses[np.lexsort((doses["time"], subject))]
        starts = np.r_[0, np.cumsum(np.bincount(subject, minlength=subjects))]
        _fill_reach(doses, starts)
        layout = np.array(kinds, _KIND), np.concatenate(breaks), np.vstack(tables), np.concatenate(columns)
        return cls(doses, starts, *layout, float(tolerance))

    @property
    def width(self) -> int:
        return int(self.columns.max()) + 1

    def placed(self, values: np.ndarray, filler: float = 0) -> Any:
        """From a value for each column to one for each place in the triples."""
        return np.append(values, filler)[self.columns]

    def at(self, subject: Ints, times: Floats) -> Any:
        """A sparse matrix of these subjects' features at these times."""
        return csr_array(_values(self, subject, times), (len(subject), self.width))


class Expansion(NamedTuple):
    """Room for the polynomials of the triples that some dose adds to."""

    powers: Floats  # powers[i, ORDERS * place + k] multiplies (t - the time of the expansion)^k
    triples: Ints  # which triple each row of `powers` is
    positions: Ints  # the reverse; it is never cleared, so it counts only where `triples` agrees


@kernel
def room_for(dosage: Dosage) -> Expansion:
    count = len(dosage.columns) // 3
    return Expansion(np.empty((count, WIDTH)), np.zeros(count, np.int64), np.zeros(count, np.int64))


@inlined
def first_live(dosage: Any, subject: int, time: float) -> int:
    """The subject's first dose that may still count at this time."""
    low, count = dosage.starts[subject], dosage.starts[subject + 1] - dosage.starts[subject]
    while count > 0:
        half = count // 2
        is_spent = dosage.doses[np.uint64(low + half)].reach < time - dosage.tolerance
        low, count = low + is_spent * (half + 1), count - half - 1 if is_spent else half
    return low


@inlined
def expand(dosage: Any, subject: int, first: int, time: float, out: Expansion) -> tuple[int, int, float]:
    """Expand the features about `time`, from the doses that follow `first`.

    Return the number of triples, the next call's `first`, and the time up to which the polynomials hold.
    """
    doses, breaks, table, last = dosage.doses, dosage.breaks, dosage.table, dosage.starts[subject + 1]
    count, valid_until, judged = 0, np.inf, time - dosage.tolerance
    while first < last and doses[np.uint64(first)].reach < judged:
        first += 1
    for index in range(first, last):
        dose = doses[np.uint64(index)]
        if dose.time >= judged:
            return count, first, min(valid_until, dose.time)
        if dose.until < judged:
            continue
        kind = dosage.kinds[np.uint64(dose.kind)]
        begun = ended = np.uint64(kind.first_break)
        while dose.time + breaks[begun + np.uint64(1)] < judged:
            begun += np.uint64(1)
        while dose.end + breaks[ended + np.uint64(1)] < judged:
            ended += np.uint64(1)
        changes = min(dose.time + breaks[begun + np.uint64(1)], dose.end + breaks[ended + np.uint64(1)])
        valid_until = min(valid_until, changes, dose.until)
        begun_piece, ended_piece = np.int64(begun) - kind.first_break - 1, np.int64(ended) - kind.first_break - 1
        for own in range(kind.triples if begun_piece >= 0 else 0):
            row, stride = kind.first_row + own * ORDERS, kind.triples * ORDERS
            powers = _shifted(table, row + begun_piece * stride, time - dose.time - breaks[begun])
            if ended_piece >= 0:
                powers -= _shifted(table, row + ended_piece * stride, time - dose.end - breaks[ended])
            triple = np.uint64(kind.first_triple + own)
            position = out.positions[triple]
            if position < count and out.triples[np.uint64(position)] == kind.first_triple + own:
                add_to(out.powers, position, powers * dose.amount)
            else:
                store(out.powers, count, powers * dose.amount)
                out.triples[np.uint64(count)], out.positions[triple] = kind.first_triple + own, count
                count += 1
    return count, first, valid_until


@inlined
def _shifted(table: Floats, row: int, lag: float) -> Lanes:
    powers = load(table, row + ORDERS - 1)
    for k in range(ORDERS - 2, -1, -1):
        powers = powers * lag + load(table, row + k)
    return powers


def _table_of(response: Response, triples: int) -> Floats:
    """The k-th coefficient about the lag x of the polynomial p is the sum over j of C(j + k, k) p[j + k] x^j."""
    pieces, orders, width = response.powers.shape
    table = np.zeros((pieces, ORDERS, 3 * triples, ORDERS))
    for j, k in np.ndindex(orders, orders):
        if j + k < orders:
            table[:, j, :width, k] = comb(j + k, k) * response.powers[:, j + k]
    rows = table.reshape(pieces, ORDERS, triples, 3 * ORDERS).swapaxes(1, 2).reshape(-1, 3 * ORDERS)
    return np.pad(rows, ((0, 0), (0, WIDTH - 3 * ORDERS)))


def _doses_of(signal: Signal) -> list[tuple[Response, Ints, Any]]:
    """A signal's doses while they change it and, if they leave something behind, the running totals of that."""
    subject, time, amount = signal.doses.subject, signal.doses.time, signal.doses.amount
    settled, left = signal.settled, signal.left()
    lasts = settled > time
    found = [(signal.response, subject[lasts], _table(time, signal.end, settled, amount)[lasts])]
    if len(order := np.flatnonzero(left)):
        order = order[np.lexsort((settled[order], subject[order]))]
        subject, since = subject[order], settled[order]
        until = np.where(np.diff(subject, append=-1) != 0, np.inf, np.roll(since, -1))
        found.append((_FOR_EVER, subject, _table(since, np.inf, until, _running_totals(left[order], subject))))
    return found


def _table(time: Floats, end: Floats | float, until: Floats, amount: Floats) -> Any:
    doses = np.empty(len(time), _DOSE)
    doses["time"], doses["end"], doses["until"], doses["amount"] = time, end, until, amount
    return doses


@kernel
def _running_totals(amounts: Floats, subject: Ints) -> Floats:
    for i in range(1, len(amounts)):
        amounts[i] += amounts[i - 1] * (subject[i] == subject[i - 1])
    return amounts


@kernel
def _fill_reach(doses: Any, starts: Ints) -> None:
    for subject in range(len(starts) - 1):
        reach = -np.inf
        for index in range(starts[subject], starts[subject + 1]):
            reach = max(reach, doses[index].until)
            doses[index].reach = reach


@kernel
def _values(owned: Dosage, subject: Ints, times: Floats) -> tuple[Floats, Ints, Ints]:
    dosage, room = borrow(owned), room_for(owned)
    values, columns = (
        np.empty(3 * len(times) + len(owned.columns)),
        np.empty(3 * len(times) + len(owned.columns), np.int64),
    )
    pointers, size = np.zeros(len(times) + 1, np.int64), 0
    for i in range(len(times)):
        count = expand(dosage, subject[i], first_live(dosage, subject[i], times[i]), times[i], room)[0]
        if size + 3 * count > len(values):
            values, columns = np.concatenate((values, values)), np.concatenate((columns, columns))
        for position in range(count):
            for place in range(3):
                values[size] = room.powers[position, ORDERS * place]
                columns[size] = owned.columns[3 * room.triples[position] + place]
                size += values[size] != 0
        pointers[i + 1] = size
    return values[:size], columns[:size], pointers
