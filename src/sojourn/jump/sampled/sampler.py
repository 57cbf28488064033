"""A model wired for the sampling kernels."""

from collections.abc import Iterable
from functools import cached_property
from itertools import product

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.lanes import WIDTH
from sojourn.jump.grid import time_grid
from sojourn.jump.network import network
from sojourn.jump.rates import Rates
from sojourn.jump.sampled.layout import NUDGE, NUDGED, Links, Values, Wiring
from sojourn.jump.sampled.midpoint import conditions

_COARSENESS, _MOST_CELLS = 0.15, 300  # of the steps that stand for smooth baselines


class Sampler:
    """For a `span` of time. The `known` components are never drawn. If `unwatched`, any death can come between rows."""

    def __init__(
        self, rates: Rates, parameters: Floats, span: tuple[float, float], known: list[int], unwatched: bool = False
    ) -> None:
        self.rates, self._known, self._unwatched, (begin, end) = rates, known, unwatched, span
        self.grid = np.concatenate(
            [
                [begin],
                time_grid(rates, parameters, begin, end, _COARSENESS, most=_MOST_CELLS),
                [end if end > begin else end + 1],
            ]
        )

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
    def wiring(self) -> Wiring:
        rates, nodes, transitions = self.rates, self.rates.graph.nodes, self.rates.graph.transitions
        stoppers = [i for i, node in enumerate(nodes) if node.dies_unseen or (self._unwatched and node.terminal.any())]
        families = [{i, *node.parents, *stoppers} for i, node in enumerate(nodes)]
        children: list[set[int]] = [set() for _ in nodes]
        for child, family in enumerate(families):
            for parent in family - {child}:
                children[parent].add(child)
        stops = np.zeros((len(nodes), max(len(node.states) for node in nodes)), bool)
        for index in stoppers:
            stops[index, : len(nodes[index].states)] = nodes[index].terminal
        leaving: dict[tuple[int, ...], set[int]] = {cell: set() for cell in product(*map(range, stops.shape))}
        for k, each in enumerate(transitions):
            leaving[each.node, each.source].add(k)
        places = {given: i for i, given in enumerate(conditions(rates))}
        effect_start = np.cumsum([0, *map(len, rates.effects)])[:-1]
        slots, columns = _slots(rates), own_parameters(rates)
        widths = np.array([0, *map(len, columns)])
        return Wiring(
            n_states=np.array([len(node.states) for node in nodes]),
            is_hidden=~np.isin(np.arange(len(nodes)), self._known),
            stoppers=_indices(stoppers),
            everyone=_indices(dict.fromkeys([*stoppers, *range(len(nodes))])),
            stops=stops,
            owner=_indices(each.node for each in transitions),
            flows=np.array([nodes[each.node].unseen_entry[each.target] for each in transitions]),
            leaving=_links(leaving.values()),
            first_given=effect_start + [sum(not each.given for each in own) for own in rates.effects],
            midpoint=_indices(places[each.given] for own in rates.effects for each in own),
            family=_links(families),
            children=_links(children),
            blanket=_links(
                families[i].union(*(families[child] for child in children[i])) - {i} for i in range(len(nodes))
            ),
            slot_start=np.cumsum([0, *(len(own) for _, own in slots)]),
            place=_indices(place for node, own in slots for place in np.searchsorted(columns[node], own)),
            reading=_indices(max(index - rates.first_emission, 0) for _, own in slots for index in own),
            column_start=np.cumsum(widths),
            moment_start=np.cumsum(widths * -(-widths // NUDGED)),
            nudges=np.diag(NUDGE * (np.arange(WIDTH) > 0)),
        )


def own_parameters(rates: Rates) -> list[Ints]:
    """Each component's, in order: the kernels' columns."""
    found: list[set[int]] = [set() for _ in rates.graph.nodes]
    for node, own in _slots(rates):
        found[node].update(own)
    return [np.array(sorted(own - {rates.size}), int) for own in found]


def _slots(rates: Rates) -> list[tuple[int, list[int]]]:
    """The component and parameters of each transition, then of each one's emissions. `rates.size` is a fixed effect."""
    weights = ([rates.size if each.weight is None else rates.index_of(each) for each in own] for own in rates.effects)
    slots = [(rates.graph.transitions[k].node, [*rates.baseline_of(k), *own]) for k, own in enumerate(weights)]
    nuisance = np.arange(rates.first_emission, rates.size)
    return slots + [
        (node, [i for choice in rates.emissions.choices if choice.node == node for i in nuisance[choice.span]])
        for node in range(len(rates.graph.nodes))
    ]


def _indices(values: Iterable[int]) -> Ints:
    """Unsigned, so that kernels need not allow for counting from the end."""
    return np.fromiter(values, np.uint32)


def _links(groups: Iterable[set[int]]) -> Links:
    ordered = [sorted(group) for group in groups]
    return Links(np.cumsum([0, *map(len, ordered)]), _indices(item for group in ordered for item in group))
