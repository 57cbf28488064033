"""Kernels that cut records into stretches of steps, and lay the stretches side by side."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.kernel import inner, kernel
from sojourn.engine.lanes import WIDTH
from sojourn.jump.exact.layout import JUMPS, NO_EVENT, OBSERVES, UNWATCHED, Batches


class Records(NamedTuple):
    """Some subjects' rows, as one block sees them."""

    starts: Ints  # (subjects + 1,)
    time: Floats  # (rows,)
    features: Floats  # (rows, row features), which hold until the next row
    code: Ints  # (rows, hidden) emission rows
    opening: Ints  # (rows, hidden) emission rows for a stretch that opens here
    observes: Bools  # (rows,) whether the row must end a step
    settles: Bools  # (rows,) whether it leaves no doubt, so that what follows is independent of what came before
    events: Ints  # (rows, timed components) the jumps that the row times, in their order; NO_EVENT for none
    unwatched: Bools  # (rows,) whether the time up to the row is past the end of follow-up
    blank: Ints  # (hidden,) the emission rows that say nothing


class Steps(NamedTuple):
    begin: Floats
    duration: Floats
    row: Ints  # whose features hold
    cell: Ints
    event: Ints
    seen: Ints  # the row that is observed at the end, or -1


class Stretches(NamedTuple):
    first: Ints  # (stretches + 1,) into the steps
    row: Ints  # that opens it
    key: Ints  # equal for identical stretches, and near for those that need about the same work


@kernel
def cut(records: Records, breaks: Floats, halved: bool, steps: Steps, stretches: Stretches) -> int:
    """Cut at the breaks, and at rows that observe, jump or change a feature. Return the number of stretches.

    If `halved`, each segment makes two steps, whose cells are 0 and 1, and each jump has a step of its own.
    """
    n_steps = n_stretches = 0
    for subject in range(len(records.starts) - 1):
        opened = holding = records.starts[subject]
        last = records.starts[subject + 1] - 1
        now, cell = records.time[opened], 0
        for row in range(opened + 1, last + 1):
            jumps = changes = False
            for slot in range(records.events.shape[1]):
                jumps |= records.events[row, slot] != NO_EVENT
            for feature in range(1, records.features.shape[1]):
                changes |= records.features[row, feature] != records.features[holding, feature]
            if not (jumps or changes or records.observes[row] or row == last):
                continue
            before, passing = n_steps, UNWATCHED if records.unwatched[row] else NO_EVENT
            while now < records.time[row]:
                while cell < len(breaks) and breaks[cell] <= now:
                    cell += 1
                until = min(records.time[row], breaks[cell]) if cell < len(breaks) else records.time[row]
                for half in range(1 + halved):
                    _add_step(
                        steps, n_steps, now, (until - now) / (1 + halved), holding, half if halved else cell, passing
                    )
                    n_steps += 1
                now = until
            for slot in range(records.events.shape[1]):
                if records.events[row, slot] != NO_EVENT:
                    if halved or steps.event[n_steps - 1] != NO_EVENT:
                        _add_step(steps, n_steps, now, 0.0, holding, cell, NO_EVENT)
                        n_steps += 1
                    steps.event[n_steps - 1] = records.events[row, slot]
            if n_steps == before:
                _add_step(steps, n_steps, now, 0.0, holding, cell, NO_EVENT)
                n_steps += 1
            steps.seen[n_steps - 1] = row
            holding = row
            if records.settles[row] or row == last:
                stretches.row[n_stretches], stretches.first[n_stretches + 1] = opened, n_steps
                stretches.key[n_stretches] = _key(records, steps, stretches.first[n_stretches], n_steps, opened, halved)
                n_stretches += 1
                opened = row
    return n_stretches


@inner
def _add_step(steps: Steps, index: int, begin: float, duration: float, row: int, cell: int, event: int) -> None:
    steps.begin[index], steps.duration[index], steps.row[index] = begin, duration, row
    steps.cell[index], steps.event[index], steps.seen[index] = cell, event, -1


@inner
def _key(records: Records, steps: Steps, first: int, stop: int, opened: int, halved: bool) -> int:
    """From the top bits down: the number of steps, the first and last durations in coarse logs, and a hash."""
    mixed = _bits(steps.begin[first]) * halved
    for hidden in range(len(records.blank)):
        mixed = _mix(mixed, records.opening[opened, hidden])
    for step in range(first, stop):
        mixed = _mix(_mix(mixed, _bits(steps.duration[step])), steps.cell[step] + 1024 * steps.event[step])
        for feature in range(1, records.features.shape[1]):
            mixed = _mix(mixed, _bits(records.features[steps.row[step], feature]))
        for hidden in range(len(records.blank) * (steps.seen[step] >= 0)):
            mixed = _mix(mixed, records.code[steps.seen[step], hidden])
    lengths = (_bits(steps.duration[first]) >> 51 & 127) << 7 | _bits(steps.duration[stop - 1]) >> 51 & 127
    return min(stop - first, 32767) << 48 | lengths << 34 | mixed >> 30 & (1 << 34) - 1


@inner
def _bits(number: float) -> int:
    return np.float64(number).view(np.int64)  # type: ignore[return-value]


@inner
def _mix(mixed: int, word: int) -> int:
    mixed = (mixed ^ word) * 0x2545F4914F6CDD1D
    return mixed ^ mixed >> 29


@kernel
def find_repeats(records: Records, steps: Steps, stretches: Stretches, order: Ints, repeats: Bools) -> None:
    """repeats[i]: whether stretch order[i] is identical to stretch order[i - 1]."""
    for i in range(1, len(order)):
        one, other = order[i], order[i - 1]
        length = stretches.first[one + 1] - stretches.first[one]
        if stretches.key[one] != stretches.key[other] or length != stretches.first[other + 1] - stretches.first[other]:
            continue
        same = _same_rows(records.opening, stretches.row[one], stretches.row[other])
        for position in range(length):
            a, b = stretches.first[one] + position, stretches.first[other] + position
            same &= steps.duration[a] == steps.duration[b] and steps.cell[a] == steps.cell[b]
            same &= steps.event[a] == steps.event[b] and (steps.seen[a] < 0) == (steps.seen[b] < 0)
            same &= steps.seen[a] < 0 or _same_rows(records.code, steps.seen[a], steps.seen[b])
            for feature in range(records.features.shape[1]):
                same &= records.features[steps.row[a], feature] == records.features[steps.row[b], feature]
        repeats[i] = same


@inner
def _same_rows(codes: Ints, one: int, other: int) -> bool:
    same = True
    for hidden in range(codes.shape[1]):
        same &= codes[one, hidden] == codes[other, hidden]
    return same


@kernel
def pack(records: Records, steps: Steps, stretches: Stretches, chosen: Ints, batches: Batches) -> None:
    """Fill `batches` with the stretches in chosen (batches, L); shorter ones end with steps that do nothing."""
    n_hidden = len(records.blank)
    for batch in range(len(chosen)):
        for lane in range(WIDTH):
            stretch = chosen[batch, lane]
            for hidden in range(n_hidden):
                batches.opening[batch * n_hidden + hidden, lane] = records.opening[stretches.row[stretch], hidden]
            for place in range(batches.start[batch], batches.start[batch + 1]):
                step = stretches.first[stretch] + place - batches.start[batch]
                is_real = step < stretches.first[stretch + 1]
                step = min(step, stretches.first[stretch + 1] - 1)
                seen = steps.seen[step] if is_real else -1
                batches.duration[place, lane] = steps.duration[step] * is_real
                batches.row[place, lane], batches.cell[place, lane] = steps.row[step], steps.cell[step]
                batches.event[place, lane] = steps.event[step] if is_real else NO_EVENT
                batches.kind[place] |= OBSERVES * (seen >= 0) | JUMPS * (batches.event[place, lane] >= 0)
                for hidden in range(n_hidden):
                    code = records.code[seen, hidden] if seen >= 0 else records.blank[hidden]
                    batches.code[place * n_hidden + hidden, lane] = code
