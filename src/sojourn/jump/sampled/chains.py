"""Persistent Gibbs chains on a cohort, in groups that threads can take."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.random import streams
from sojourn.errors import ModelError
from sojourn.jump.cohort import Cohort
from sojourn.jump.grid import time_grid
from sojourn.jump.network import network
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.layout import DONE, IMPOSSIBLE, Job, Links, Paths, Scratch, Sums, Units, Values, Wiring
from sojourn.jump.sampled.midpoint import conditions, midpoints
from sojourn.jump.sampled.sweep import sweep_chains

MAX_CANDIDATES = 1 << 20  # jumps of one component between two rows that leave no doubt
_COARSENESS = 0.15  # of the steps that stand for smooth baselines


class Sampler:
    """A model wired for the kernels, on the time span of a cohort."""

    def __init__(self, rates: Rates, cohort: Cohort, parameters: Floats) -> None:
        self.rates = rates
        begin, end = cohort.span
        self.grid = np.concatenate(
            [[begin], time_grid(rates, parameters, begin, end, _COARSENESS), [end if end > begin else end + 1]]
        )
        self.hidden = sorted(set(range(len(rates.graph.nodes))) - set(cohort.known(rates.graph)))

    def values(self, parameters: Floats, coupling: float = 1.0) -> Values:
        rates, widths = self.rates, np.diff(self.grid)
        baseline = np.empty((len(rates.baselines), len(widths)))
        slopes = np.zeros((*baseline.shape, max(each.size for each in rates.baselines)))
        for kind, own, indices in rates.families:
            integrals, derivatives = kind.integral(self.grid[:-1], self.grid[1:])(parameters[indices])
            integrals += 1e-200
            baseline[own], slopes[own, :, : kind.size] = (
                integrals / widths,
                (derivatives / integrals[:, None]).transpose(0, 2, 1),
            )
        net = network(rates, parameters, np.append(self.grid[:-1], np.inf), np.empty((0, 0)))
        return Values(
            net, baseline, slopes, *rates.emissions.tables(parameters[rates.first_emission :]), float(coupling)
        )

    @cached_property
    def slots(self) -> list[list[int]]:
        """The parameters of each transition, and then those of each component's emissions."""
        rates = self.rates
        slots = [
            [*rates.baseline_of(k), *(rates.size if each.weight is None else rates.index_of(each) for each in effects)]
            for k, effects in enumerate(rates.effects)
        ]
        nuisance = np.arange(rates.first_emission, rates.size)
        for node in range(len(rates.graph.nodes)):
            slots.append(
                [i for choice in rates.emissions.choices if choice.node == node for i in nuisance[choice.span]]
            )
        return slots

    @cached_property
    def wiring(self) -> Wiring:
        rates, nodes = self.rates, self.rates.graph.nodes
        stoppers = [i for i, node in enumerate(nodes) if node.dies_unseen]
        families = [{i, *node.parents, *stoppers} for i, node in enumerate(nodes)]
        children: list[set[int]] = [set() for _ in nodes]
        for child, family in enumerate(families):
            for parent in family - {child}:
                children[parent].add(child)
        stops = np.zeros((len(nodes), max(len(node.states) for node in nodes)), bool)
        for index in stoppers:
            stops[index, : len(nodes[index].states)] = nodes[index].terminal
        places, sizes = {given: i for i, given in enumerate(conditions(rates))}, np.array([0, *map(len, self.slots)])
        effect_start = np.cumsum([0, *map(len, rates.effects)])[:-1]
        return Wiring(
            n_states=np.array([len(node.states) for node in nodes]),
            hidden=_indices(self.hidden),
            stoppers=_indices(stoppers),
            everyone=_indices(dict.fromkeys([*stoppers, *range(len(nodes))])),
            stops=stops,
            owner=_indices(each.node for each in rates.graph.transitions),
            flows=np.array([nodes[each.node].unseen_entry[each.target] for each in rates.graph.transitions]),
            first_given=effect_start + [sum(not each.given for each in own) for own in rates.effects],
            midpoint=_indices(places[each.given] for own in rates.effects for each in own),
            family=_links(families),
            children=_links(children),
            blanket=_links(
                families[i].union(*(families[child] for child in children[i])) - {i} for i in range(len(nodes))
            ),
            slot_start=np.cumsum(sizes),
            parameter=_indices(index for own in self.slots for index in own),
            information_start=np.cumsum(sizes**2),
            first_emission=rates.first_emission,
        )

    def information(self, blocks: Floats) -> Floats:
        """The matrix whose lower triangles, slot by slot, the kernel has summed."""
        matrix = np.zeros((self.rates.size + 1,) * 2)
        for own, first in zip(self.slots, self.wiring.information_start, strict=False):
            block = blocks[first : first + len(own) ** 2].reshape(len(own), len(own))
            np.add.at(matrix, np.ix_(_indices(own), _indices(own)), block + np.tril(block, -1).T)
        return matrix[:-1, :-1]


class Chains:
    """Some units' chains: `copies` independent ones for each."""

    def __init__(self, sampler: Sampler, units: Units, copies: int, source: np.random.Generator) -> None:
        self._sampler, self.units = sampler, units
        shape = (copies * len(units.weight), len(sampler.rates.graph.nodes))
        first_states = np.broadcast_to([node.live[0] for node in sampler.rates.graph.nodes], shape).astype(
            np.int16, order="C"
        )
        self.paths = Paths(
            streams(source, shape[0]), first_states, np.zeros(shape, np.int32), np.empty(0), np.empty(0, np.int32)
        )
        self._is_fresh, self._room, self._jumps = True, 32, 2 * first_states.size

    def sweep(self, values: Values, n_unscored: int, n_scored: int) -> Sums:
        wiring, old = self._sampler.wiring, self.paths
        while True:
            sums = Sums(
                np.zeros((len(old.seed), n_scored, self._sampler.rates.size + 2)),
                np.zeros(wiring.information_start[-1]),
            )
            new = Paths(
                old.seed.copy(),
                old.first_state.copy(),
                old.n_jumps.copy(),
                np.empty(self._jumps),
                np.empty(self._jumps, np.int32),
            )
            status = sweep_chains(
                Job(wiring, values, self.units, self._scratch(values), sums), old, new, self._is_fresh, n_unscored
            )
            if status == DONE:
                used = new.n_jumps.sum()
                self.paths, self._is_fresh = (
                    new._replace(time=new.time[:used].copy(), transition=new.transition[:used].copy()),
                    False,
                )
                return sums
            self._room, self._jumps = 2 * self._room, 2 * self._jumps
            if status == IMPOSSIBLE or self._room > MAX_CANDIDATES:
                raise ModelError(
                    'Some rate is too extreme for paths to be sampled. Simplify the model, or use inference = "exact".'
                )

    def _scratch(self, values: Values) -> Scratch:
        wiring, room = self._sampler.wiring, self._room
        n_nodes, n_states = wiring.stops.shape
        rows, moves = int(np.diff(self.units.starts).max()), int(np.diff(values.net.transition_start).max())
        widest, events = max(n_states, moves, int(np.diff(wiring.slot_start).max())) + 1, room * n_nodes + 1
        return Scratch(
            state=np.zeros(n_nodes, np.uint32),
            first_state=np.zeros(n_nodes, np.uint32),
            n_jumps=np.zeros(n_nodes, np.int64),
            jump_time=np.empty((n_nodes, room)),
            jump=np.empty((n_nodes, room), np.uint32),
            event_time=np.empty(events),
            event=np.empty(events, np.uint32),
            is_child=np.zeros(n_nodes, bool),
            common=np.empty((rows, len(wiring.owner))),
            factor=np.empty((rows, len(wiring.midpoint))),
            work=np.zeros((5, widest)),
            places=np.empty(widest, np.uint32),
            tape_time=np.empty(room),
            tape_before=np.empty((room, n_states)),
            tape_stay=np.empty((room, n_states)),
            tape_move=np.empty((room, moves)),
            stream=np.empty(1, np.uint64),
        )


def units_of(rates: Rates, cohort: Cohort, cut: bool) -> tuple[Units, Ints]:
    """The records as units, `cut` at each row that leaves no doubt; and each unit's subject."""
    graph, offsets, n_rows = rates.graph, rates.emissions.offsets, len(cohort.time)
    code, opening = np.empty((2, n_rows, len(graph.nodes)), np.uint32)
    is_first, is_last = np.isin(np.arange(n_rows), cohort.starts), np.isin(np.arange(n_rows), cohort.starts - 1)
    settles: Bools = ~is_first & ~is_last & cut
    for index, (node, cells) in enumerate(zip(graph.nodes, cohort.codes, strict=True)):
        settles &= node.settled[cells] != 0
        code[:, index] = offsets[index] + cells
        opening[:, index] = offsets[index] + node.n_codes + np.where(is_first, cells, node.settled[cells])
    rows = np.repeat(np.arange(n_rows), 1 + settles - (is_first & is_last & cut))
    opens = is_first[rows] | np.append(False, rows[1:] == rows[:-1])
    entry = np.where(cohort.entered.T[rows] & ~opens[:, None], cohort.codes.T[rows] - 1, -1).astype(np.int16, order="C")
    owner = (np.cumsum(is_first) - 1)[rows[opens]]
    units = Units(
        starts=np.append(np.flatnonzero(opens), len(rows)),
        time=cohort.time[rows],
        features=np.ascontiguousarray(cohort.features[rows]),
        midpoints=midpoints(rates, cohort)[rows],
        code=np.where(opens[:, None], opening[rows], code[rows]),
        entry=entry,
        weight=cohort.weights[owner],
    )
    return units, owner


def some_units(units: Units, chosen: slice) -> Units:
    starts = units.starts[chosen.start : chosen.stop + 1]
    return Units._make(
        [starts - starts[0], *(each[starts[0] : starts[-1]] for each in units[1:-1]), units.weight[chosen]]
    )


def _indices(values: Iterable[int]) -> Ints:
    """Unsigned, so that kernels need not allow for counting from the end."""
    return np.fromiter(values, np.uint32)


def _links(groups: Iterable[set[int]]) -> Links:
    ordered = [sorted(group) for group in groups]
    return Links(np.cumsum([0, *map(len, ordered)]), _indices(node for group in ordered for node in group))
