"""What both the sampler and its statistics need as they walk along a unit: rates, and other components' jumps."""

import numpy as np

from sojourn.engine.kernel import inlined, inner
from sojourn.jump.sampled.layout import Job, Links


@inner
def set_factors(job: Job, unit: int) -> None:
    """Take the exponentials once for a unit's rows, so that each rate is a mere product."""
    net, units, scratch, coupling = job.values.net, job.units, job.scratch, job.values.coupling
    first = units.starts[unit]
    for row in range(first, units.starts[unit + 1] - 1):
        for transition in range(len(net.source)):
            power = 0.0
            for effect in range(net.effect_start[transition], net.effect_start[transition + 1]):
                term = net.weight[effect] * units.features[row, net.feature[effect]]
                if effect < job.wiring.first_given[transition]:
                    power += term
                else:
                    power += (1 - coupling) * term * units.midpoints[row, job.wiring.midpoint[effect]]
                    scratch.factor[row - first, effect] = np.exp(coupling * term)
            is_frozen = units.is_frozen[row, job.wiring.owner[transition]]
            scratch.common[row - first, transition] = np.exp(power) * (coupling if is_frozen else 1.0)


@inlined
def applies(job: Job, effect: int) -> bool:
    net, holds = job.values.net, True
    for given in range(net.given_start[effect], net.given_start[effect + 1]):
        holds &= job.scratch.state[net.given_node[given]] == net.given_state[given]
    return holds


@inlined
def rate_of(job: Job, transition: int, position: int, cell: int) -> float:
    """With the unit's row at `position` and the scratch's states, while nothing has stopped the process."""
    rate = job.scratch.common[position, transition] * job.values.baseline[transition, cell]
    for effect in range(job.wiring.first_given[transition], job.values.net.effect_start[transition + 1]):
        rate *= job.scratch.factor[position, effect] if applies(job, effect) else 1.0
    return rate


@inlined
def set_features(job: Job, piece: int, transition: int, row: int, cell: int) -> None:
    """Put the log rate's derivatives, at the scratch's states, on a piece of the tape."""
    net, wiring, tape, coupling = job.values.net, job.wiring, job.tape, job.values.coupling
    node, first, stop = wiring.owner[transition], net.effect_start[transition], net.effect_start[transition + 1]
    slot = wiring.slot_start[transition] - wiring.slot_start[net.transition_start[node]]
    n_clock = wiring.slot_start[transition + 1] - wiring.slot_start[transition] - (stop - first)
    for clock in range(n_clock):
        tape.feature[piece, slot + clock] = job.values.slopes[transition, cell, clock]
    for effect in range(first, stop):
        feature = job.units.features[row, net.feature[effect]]
        tape.feature[piece, slot + n_clock + effect - first] = feature * applies(job, effect)
    thaw = 0.0
    if coupling < 1:
        thaw = job.units.is_frozen[row, node] / coupling
        for effect in range(wiring.first_given[transition], stop):
            gap = applies(job, effect) - job.units.midpoints[row, wiring.midpoint[effect]]
            thaw += net.weight[effect] * job.units.features[row, net.feature[effect]] * gap
    tape.thaw[piece, transition - net.transition_start[node]] = thaw


@inlined
def is_stopped(job: Job) -> bool:
    stopped = False
    for place in range(len(job.wiring.stoppers)):
        node = job.wiring.stoppers[place]
        stopped |= job.wiring.stops[node, job.scratch.state[node]]
    return stopped


@inner
def collect(job: Job, links: Links, node: int) -> None:
    """Put the linked components in their first states, and their jumps in order."""
    scratch, count = job.scratch, 0
    times, events = scratch.event_time, scratch.event
    for link in range(links.start[node], links.start[node + 1]):
        other = links.item[link]
        scratch.state[other] = scratch.first_state[other]
        for jump in range(scratch.n_jumps[other]):
            time, place = scratch.jump_time[other, jump], count
            while place > 0 and times[place - 1] > time:
                times[place], events[place] = times[place - 1], events[place - 1]
                place -= 1
            times[place], events[place] = time, scratch.jump[other, jump]
            count += 1
    times[count] = np.inf


@inlined
def pass_events(job: Job, event: int, until: float) -> int:
    """Apply the collected jumps from `event` on, up to a time; return the next."""
    while job.scratch.event_time[event] <= until:
        transition = job.scratch.event[event]
        job.scratch.state[job.wiring.owner[transition]] = job.values.net.target[transition]
        event += 1
    return event
