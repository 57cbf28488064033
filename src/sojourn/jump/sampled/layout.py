"""The arrays that the sampling kernels take. Each `*_start` array cuts the next into a run for each owner."""

from typing import NamedTuple

from sojourn.arrays import Bools, Floats, Ints
from sojourn.jump.network import Network

DONE, NEEDS_ROOM, IMPOSSIBLE = 0, 1, 2


class Links(NamedTuple):
    start: Ints  # by component
    node: Ints


class Wiring(NamedTuple):
    """What does not change with the parameters. A stopper is a component that can die between rows."""

    n_states: Ints  # (components,)
    hidden: Ints  # the components that are resampled
    stoppers: Ints
    everyone: Ints  # with the stoppers first
    stops: Bools  # (components, states) whether the state is a stopper's terminal one
    owner: Ints  # (transitions,) its component
    flows: Bools  # (transitions,) whether it can happen between rows
    first_given: Ints  # (transitions,) its first effect that depends on parents
    midpoint: Ints  # (effects,) the column of `Units.midpoints` that stands in for its parents
    family: Links  # the component, its parents and the stoppers
    children: Links  # for a stopper, everyone
    blanket: Links  # all whose paths matter to the component's
    slot_start: Ints  # by transition, then by component for its emissions
    parameter: Ints  # (slots,) a transition's baseline parameters, then its effects; one past the last if fixed
    information_start: Ints  # as slot_start, into the square blocks of `Sums.information`
    first_emission: int


class Values(NamedTuple):
    net: Network
    baseline: Floats  # (transitions, cells)
    slopes: Floats  # (transitions, cells, baseline parameters) of its log
    emission: Floats
    emission_slopes: Floats
    coupling: float  # 1 is the model; at 0 each parent's state is replaced by its midpoint value


class Units(NamedTuple):
    """Independent stretches of record."""

    starts: Ints
    time: Floats
    features: Floats
    midpoints: Floats  # (rows, conditions)
    code: Ints  # (rows, components) emission rows
    entry: Ints  # (rows, components) the state whose entry the row times, or -1
    weight: Floats  # (units,)


class Paths(NamedTuple):
    """The chains' current paths. Chain c belongs to unit c % units."""

    seed: Ints  # (chains,)
    first_state: Ints  # (chains, components)
    n_jumps: Ints  # (chains, components)
    time: Floats  # by chain, then by component, then in order
    transition: Ints


class Sums(NamedTuple):
    scores: Floats  # (chains, sweeps, parameters + 2); the last is the derivative by the coupling
    information: Floats  # of the complete data, summed over chains and sweeps, with weights


class Scratch(NamedTuple):
    state: Ints  # (components,) at the time reached
    first_state: Ints
    n_jumps: Ints
    jump_time: Floats  # (components, room)
    jump: Ints  # (components, room) transitions
    event_time: Floats  # the linked components' jumps in order, then infinity
    event: Ints
    is_child: Bools  # (components,)
    common: Floats  # (rows, transitions) the factor that does not depend on parents
    factor: Floats  # (rows, effects)
    work: Floats  # (5, states or transitions or slots)
    places: Ints  # (slots of one transition,)
    tape_time: Floats  # (room,) candidate jumps
    tape_before: Floats  # (room, states) the forward vector just before each
    tape_stay: Floats  # (room, states)
    tape_move: Floats  # (room, transitions of one component)
    stream: Ints  # (1,)


class Job(NamedTuple):
    wiring: Wiring
    values: Values
    units: Units
    scratch: Scratch
    sums: Sums
