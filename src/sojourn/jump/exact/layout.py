"""The arrays that the exact kernels take. L stands for `lanes.WIDTH`."""

from typing import NamedTuple

from sojourn.arrays import Floats, Ints


class Chain(NamedTuple):
    """A joint state space as a sparse generator.

    A channel is a transition under one configuration of its hidden parents: all its edges share one rate. The edges
    that flow between rows come first, sorted by source. The rest are jumps that would have had a row, so between rows
    they only leak probability.
    """

    n_live: int  # the states after these are terminal
    source: Ints  # (edges,)
    target: Ints  # (edges,)
    channel: Ints  # (edges,)
    out_start: Ints  # (states + 1,) into the flowing edges
    in_start: Ints  # (states + 1,) into the next two, which list the flowing edges by target
    in_source: Ints
    in_channel: Ints
    event: Ints  # (channels,) the code under which a row times its jump, or -1
    gate: Ints  # (channels,) the feature that is 1 while the channel is open, and else 0
    watched: Ints  # (channels,) 1 if it flows only on steps that nobody watched, and else 0
    slot_start: Ints  # (hidden + 1,) each hidden component has a slot for each state, and one for "stopped"
    slots: Ints  # (states, hidden)


class Terms(NamedTuple):
    """log rate[channel] = sum of weight x feature over its terms. They are sorted by feature."""

    start: Ints  # (features + 1,)
    channel: Ints  # (terms,)
    score: Ints  # (terms,) the row of scores that the term adds to
    n_scores: int  # the emissions' scores come last; after them is a row for terms with no parameter


class Values(NamedTuple):
    """What changes with the parameters."""

    weight: Floats  # (terms,)
    clock: Floats  # (clock features, cells): the features that follow the rows' own
    emission: Floats  # (codes, states + 1)
    slopes: Floats  # (codes, states + 1, emission parameters)
    log_ceiling: float  # rates level off smoothly here: beyond it they are as good as infinite, and only add noise


class Batches(NamedTuple):
    """Independent stretches of record, L side by side. A step lets time pass, then may jump, then observes."""

    start: Ints  # (batches + 1,) into the steps
    copies: Floats  # (batches, L) how many identical stretches each lane stands for
    opening: Ints  # (batches * hidden, L) the emission row that gives the first state
    duration: Floats  # (steps, L)
    row: Ints  # (steps, L) into `features`
    cell: Ints  # (steps, L) into the clock
    event: Floats  # (steps, L) a code, or NO_EVENT, or UNWATCHED
    code: Ints  # (steps * hidden, L) emission rows
    kind: Ints  # (steps,) the union over lanes of OBSERVES and JUMPS
    features: Floats  # (rows, row features)


NO_EVENT = -1
UNWATCHED = -2  # a step past the end of a record, on which timed jumps happen unseen
INSTANT = 2  # a cell of no duration, after the two halves of those that have some
OBSERVES = 1
JUMPS = 2


class Frame(NamedTuple):
    """Where each part of one step's working lies in a (rows, L) array, whose first rows hold the features."""

    rate: int  # (channels,)
    flow: int  # (channels,) rate x duration, where it flows
    stay: int  # (states,) the diagonal of the shifted generator x duration
    total: int  # (states,) the vector at the end of the step's time
    series: int  # (terms, states) the first is the vector at the start
    most_terms: int
    reach: float  # the largest rate x duration that one series may cover
    n_states: int


class Outputs(NamedTuple):
    """What a sweep writes. An array with no rows is not wanted; with no `gradient`, the sweep only goes forward."""

    loglik: Floats  # (batches, L) of each stretch
    gradient: Floats  # (scores, L) summed over stretches, with their counts
    scores: Floats  # (scores * batches, L) of each stretch
    states: Floats  # (steps * states, L) at the end of each step: given the past if only forward, else given all
    stays: Floats  # (steps * states, L) expected share of the step's time
    jumps: Floats  # (steps * channels, L) expected number
    potential: Floats  # (steps * channels, L) rate x expected time at risk
    readings: Floats  # (codes, states + 1) expected number of each emission, with counts
    stiff_work: Floats  # (1,) roughly the multiplications that stiff steps took


class Scratch(NamedTuple):
    """A thread's working memory. Shapes leave out the last axis, L."""

    frames: Floats  # (frames, rows) the latest steps' series; earlier ones are computed again on the way back
    orders: Ints  # each frame's last order, or 0 where the step was stiff
    filtered: Floats  # (vectors * states,) forward, before each step and after the last; on long records, only some
    vector: Floats  # (states,) forward, and then backward
    spare: Floats  # (2 * states + channels,)
    stays: Floats  # (states,)
    flux: Floats  # (channels,)
    seen: Floats  # (channels,)
    chances: Floats  # (slots,)
    scores: Floats  # (scores + 1,)
    logs: Floats  # (1,) the log-likelihood so far
    room: Floats  # for stiff steps


class Job(NamedTuple):
    chain: Chain
    terms: Terms
    values: Values
    batches: Batches
    at: Frame
    scratch: Scratch
    out: Outputs
