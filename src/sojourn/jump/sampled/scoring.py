"""The complete-data score of the paths as they stand."""

from sojourn.arrays import Floats
from sojourn.engine.kernel import inlined, inner
from sojourn.jump.sampled.layout import Job
from sojourn.jump.sampled.walking import collect, is_stopped, pass_events, rate_of, set_features


@inner
def add_score(job: Job, unit: int, node: int, cell: int, scores: Floats) -> None:
    """Add one component's part: a Poisson regression over the pieces on which its family and its row are constant."""
    net, units, wiring, scratch, leaving = job.values.net, job.units, job.wiring, job.scratch, job.wiring.leaving
    collect(job, wiring.family, node)
    first = row = units.starts[unit]
    now, event, first_slot = units.time[first], 0, wiring.slot_start[net.transition_start[node]]
    _add_reading(job, node, row, scores)
    while row + 1 < units.starts[unit + 1] and not is_stopped(job):
        until = min(units.time[row + 1], net.grid[cell + 1], scratch.event_time[event])
        held = node * wiring.stops.shape[1] + scratch.state[node]
        for link in range(leaving.start[held], leaving.start[held + 1]):
            transition, ahead = leaving.item[link], event
            surplus = -rate_of(job, transition, row - first, cell) * (until - now)
            while scratch.event_time[ahead] <= until:
                surplus, ahead = surplus + (scratch.event[ahead] == transition), ahead + 1
            set_features(job, 0, transition, row, cell)
            for slot in range(wiring.slot_start[transition], wiring.slot_start[transition + 1]):
                _add(job, node, slot, surplus * job.tape.feature[0, slot - first_slot], scores)
        now, event = until, pass_events(job, event, until)
        cell += until == net.grid[cell + 1]
        if until == units.time[row + 1]:
            row += 1
            _add_reading(job, node, row, scores)


@inlined
def _add_reading(job: Job, node: int, row: int, scores: Floats) -> None:
    wiring, owner = job.wiring, len(job.wiring.owner) + node
    for slot in range(wiring.slot_start[owner], wiring.slot_start[owner + 1]):
        slope = job.values.emission_slopes[job.units.code[row, node], job.scratch.state[node], wiring.reading[slot]]
        _add(job, node, slot, slope, scores)


@inlined
def _add(job: Job, node: int, slot: int, score: float, scores: Floats) -> None:
    column = job.wiring.column_start[node] + job.wiring.place[slot]
    if column < job.wiring.column_start[node + 1]:
        scores[column] += score
