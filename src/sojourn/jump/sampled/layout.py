"""The arrays that the sampling kernels take. Each `*_start` array cuts the next into a run for each owner.

A column is one of a component's own parameters: one that two components share has a column in each. L is `lanes.WIDTH`.
"""

from typing import NamedTuple

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.lanes import WIDTH
from sojourn.jump.network import Network

DONE, NEEDS_ROOM, IMPOSSIBLE = 0, 1, 2

# Lane 0 holds the model itself, and each of the others has one column nudged, so their differences are derivatives.
NUDGE, NUDGED = 1e-7, WIDTH - 1

REACH = 2.0  # the largest rate x duration of a piece
MOST_TERMS = 24  # of a piece's series, besides one for each state


class Links(NamedTuple):
    start: Ints  # by owner
    item: Ints


class Wiring(NamedTuple):
    """What does not change with the parameters. A stopper is a component that can die between rows."""

    n_states: Ints  # (components,)
    is_hidden: Bools  # (components,) whether its path is in doubt
    stoppers: Ints
    everyone: Ints  # with the stoppers first
    stops: Bools  # (components, states) whether the state is a stopper's terminal one
    owner: Ints  # (transitions,) its component
    flows: Bools  # (transitions,) whether it can happen between rows
    leaving: Links  # the transitions out of each cell of `stops`
    first_given: Ints  # (transitions,) its first effect that depends on parents
    midpoint: Ints  # (effects,) the column of `Units.midpoints` that stands in for its parents
    family: Links  # the component, its parents and the stoppers
    children: Links  # for a stopper, everyone
    blanket: Links  # all whose paths matter to the component's
    slot_start: Ints  # by transition (its baseline's parameters, then its effects), then by component for its emissions
    place: Ints  # (slots,) among the component's columns; one past the last if the effect is fixed
    reading: Ints  # (slots,) for those of emissions, the index among their parameters
    column_start: Ints  # by component
    moment_start: Ints  # by component, into `Sums.moments`: a row for each column, for each batch of NUDGED columns
    nudges: Floats  # (L, L) row i is NUDGE in lane i, but row 0 is 0


class Values(NamedTuple):
    net: Network
    baseline: Floats  # (transitions, cells)
    slopes: Floats  # (transitions, cells, baseline parameters) of its log
    emission: Floats
    emission_slopes: Floats
    coupling: float  # 1 is the model, and 0 its midpoint model


class Units(NamedTuple):
    """Independent stretches of record."""

    starts: Ints
    time: Floats
    features: Floats
    midpoints: Floats  # (rows, conditions)
    is_frozen: Bools  # (rows, components) whether the midpoint model has stopped the component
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
    """A component's expected score is that of the complete data, averaged over its own path given all the others."""

    totals: Floats  # (chains, columns + 1) of the expected scores over sweeps; last, the derivative by the coupling
    moments: Floats  # (rows * 3, L) weighted sums of the expected score, its square, and the complete information
    scores: Floats  # (chains, sweeps or 0, columns) of the paths that each sweep leaves


SCORE, SQUARE, COMPLETE = range(3)


class Tape(NamedTuple):
    """One component's unit, cut into pieces on which all else is constant. A piece moves the state, then weighs it.

    The first piece only weighs. Rates are multiplied by the piece's duration.
    """

    time: Floats  # (room,) at the end of the piece
    entry: Ints  # (room,) the state that the piece enters in no time, or -1
    code: Ints  # (room,) the emission row that it ends on, or -1
    rate: Floats  # (room, transitions of one component)
    stay: Floats  # (room, states) the diagonal of the generator, shifted so that its least is 0
    weight: Floats  # (room, states)
    feature: Floats  # (room, slots of one component) the log rates' derivatives
    thaw: Floats  # (room, transitions of one component) those by the coupling
    moved: Floats  # (room, states) the forward vector before the weights, as the sum of its series
    forward: Floats  # (room * states, L) after the weights
    nudged: Floats  # (room * transitions of one component, L) the rates


class Work(NamedTuple):
    """Shapes leave out the last axis, L."""

    vector: Floats  # (states,) forward, and then backward
    stay: Floats  # (states,)
    stays: Floats  # (states,) expected shares of a piece's time
    jumps: Floats  # (transitions of one component,) expected
    series: Floats  # (terms * states,)
    spare: Floats  # (2 * states,)
    scores: Floats  # (columns of one component + 2,) then one for fixed effects, and one for the coupling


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
    terms: Floats  # (terms, states) of the series in which a piece is drawn
    moments: Floats  # (terms,) at which it may jump
    stream: Ints  # (1,)


class Job(NamedTuple):
    wiring: Wiring
    values: Values
    units: Units
    scratch: Scratch
    tape: Tape
    work: Work
    sums: Sums
