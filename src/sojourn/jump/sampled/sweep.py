"""Gibbs sweeps over all components, and the complete-data score and information of the paths that they leave."""

from sojourn.arrays import Floats
from sojourn.engine.borrowing import borrow
from sojourn.engine.kernel import inlined, inner, kernel
from sojourn.engine.random import uniform
from sojourn.jump.sampled.layout import DONE, NEEDS_ROOM, Job, Paths
from sojourn.jump.sampled.resampling import resample
from sojourn.jump.sampled.walking import applies, collect, is_stopped, pass_events, rate_of, set_factors


@kernel
def sweep_chains(whole: Job, old: Paths, new: Paths, is_fresh: bool, n_unscored: int) -> int:
    """Sweep each chain `n_unscored` times, and then once for each of its rows of scores. Fresh chains start anew."""
    job, scratch, read, written = borrow(whole), whole.scratch, 0, 0
    for chain in range(len(old.seed)):
        unit = chain % len(whole.units.weight)
        cell, scratch.stream[0] = 0, old.seed[chain]
        while whole.values.net.grid[cell + 1] <= whole.units.time[whole.units.starts[unit]]:
            cell += 1
        for node in range(len(scratch.state)):
            scratch.first_state[node], scratch.n_jumps[node] = old.first_state[chain, node], old.n_jumps[chain, node]
            for jump in range(scratch.n_jumps[node]):
                scratch.jump_time[node, jump], scratch.jump[node, jump] = old.time[read], old.transition[read]
                read += 1
        set_factors(job, unit)
        status = _run(job, chain, unit, cell, is_fresh, n_unscored)
        if status != DONE:
            return status
        new.seed[chain] = scratch.stream[0]
        for node in range(len(scratch.state)):
            new.first_state[chain, node], new.n_jumps[chain, node] = scratch.first_state[node], scratch.n_jumps[node]
            if written + scratch.n_jumps[node] > len(new.time):
                return NEEDS_ROOM
            for jump in range(scratch.n_jumps[node]):
                new.time[written], new.transition[written] = scratch.jump_time[node, jump], scratch.jump[node, jump]
                written += 1
    return DONE


@inner
def _run(job: Job, chain: int, unit: int, cell: int, is_fresh: bool, n_unscored: int) -> int:
    """A first sweep of everyone, heeding no children, makes fresh paths legal."""
    for sweep in range(-n_unscored - is_fresh, job.sums.scores.shape[1]):
        is_first = sweep < -n_unscored
        order = job.wiring.everyone if is_first else job.wiring.hidden
        for place in range(len(order)):
            if is_first and not _offer_times(job, unit, order[place]):
                return NEEDS_ROOM
            status = resample(job, unit, order[place], cell, not is_first)
            if status != DONE:
                return status
        for node in range(len(job.scratch.state) * (sweep >= 0)):
            _score(job, unit, node, cell, job.sums.scores[chain, sweep])
    return DONE


@inner
def _offer_times(job: Job, unit: int, node: int) -> bool:
    """Stand in for a path with enough candidate times, between each two rows, to reach any state."""
    scratch, time, count = job.scratch, job.units.time, 0
    steps = job.wiring.n_states[node] - 1
    for row in range(job.units.starts[unit], job.units.starts[unit + 1] - 1):
        for step in range(steps * (job.values.net.transition_start[node] < job.values.net.transition_start[node + 1])):
            if count == scratch.jump.shape[1]:
                return False
            scratch.jump_time[node, count] = (
                time[row] + (time[row + 1] - time[row]) * (step + uniform(scratch.stream, 0)) / steps
            )
            scratch.jump[node, count] = job.values.net.transition_start[node]
            count += 1
    scratch.n_jumps[node] = count
    return True


@inner
def _score(job: Job, unit: int, node: int, cell: int, scores: Floats) -> None:
    """Add one component's part: a Poisson regression over the pieces on which its family and its row are constant."""
    net, units, wiring, scratch = job.values.net, job.units, job.wiring, job.scratch
    collect(job, wiring.family, node)
    first = row = units.starts[unit]
    now, event = units.time[first], 0
    _score_reading(job, node, row, units.weight[unit], scores)
    while row + 1 < units.starts[unit + 1] and not is_stopped(job):
        until = min(units.time[row + 1], net.grid[cell + 1], scratch.event_time[event])
        for transition in range(net.transition_start[node], net.transition_start[node + 1]):
            if net.source[transition] == scratch.state[node]:
                potential = rate_of(job, transition, row - first, cell) * (until - now)
                surplus, ahead = -potential, event
                while scratch.event_time[ahead] <= until:
                    surplus, ahead = surplus + (scratch.event[ahead] == transition), ahead + 1
                count, by_coupling = _set_features(job, transition, row, cell)
                scores[len(scores) - 1] += surplus * by_coupling
                _add(job, transition, count, surplus, potential * units.weight[unit], scores)
        now, event = until, pass_events(job, event, until)
        cell += until == net.grid[cell + 1]
        if until == units.time[row + 1]:
            row += 1
            if not is_stopped(job):
                _score_reading(job, node, row, units.weight[unit], scores)


@inlined
def _set_features(job: Job, transition: int, row: int, cell: int) -> tuple[int, float]:
    """List the log rate's derivatives that are not 0. Return their number, and its derivative by the coupling."""
    net, wiring, places, values = job.values.net, job.wiring, job.scratch.places, job.scratch.work
    first, stop = net.effect_start[transition], net.effect_start[transition + 1]
    n_clock = wiring.slot_start[transition + 1] - wiring.slot_start[transition] - (stop - first)
    count, by_coupling = 0, 0.0
    for slot in range(n_clock):
        places[count], values[0, count] = slot, job.values.slopes[transition, cell, slot]
        count += values[0, count] != 0
    for effect in range(first, stop):
        feature, holds = job.units.features[row, net.feature[effect]], applies(job, effect)
        if effect >= wiring.first_given[transition]:
            by_coupling += net.weight[effect] * feature * (holds - job.units.midpoints[row, wiring.midpoint[effect]])
        places[count], values[0, count] = n_clock + effect - first, feature
        count += holds
    return count, by_coupling


@inlined
def _score_reading(job: Job, node: int, row: int, weight: float, scores: Floats) -> None:
    wiring, owner = job.wiring, len(job.wiring.owner) + node
    count = wiring.slot_start[owner + 1] - wiring.slot_start[owner]
    for slot in range(count):
        index = wiring.parameter[wiring.slot_start[owner] + slot] - wiring.first_emission
        job.scratch.places[slot] = slot
        job.scratch.work[0, slot] = job.values.emission_slopes[
            job.units.code[row, node], job.scratch.state[node], index
        ]
    _add(job, owner, count, 1.0, weight, scores)


@inlined
def _add(job: Job, owner: int, count: int, surplus: float, weight: float, scores: Floats) -> None:
    wiring, places, values, information = job.wiring, job.scratch.places, job.scratch.work, job.sums.information
    first, block = wiring.slot_start[owner], wiring.information_start[owner]
    size = wiring.slot_start[owner + 1] - first
    for one in range(count):
        scores[wiring.parameter[first + places[one]]] += surplus * values[0, one]
        for other in range(one + 1):
            information[block + places[one] * size + places[other]] += weight * values[0, one] * values[0, other]
