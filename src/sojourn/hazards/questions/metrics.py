"""How well risk scores order events, and how close predicted survival comes to what happened."""

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.hazards.slots.grids import RiskSets, Stays
from sojourn.product_limit import ProductLimit


def ordered_pairs(stays: Stays, n_strata: int, scores: Floats) -> Floats:
    """The weight of the pairs, an event and a row that outlasts it, that the scores put right, wrong and level."""
    grid = RiskSets(stays, n_strata, every_time=False)
    ranks = np.unique(scores, return_inverse=True)[1]
    leaving = np.argsort(grid.first) if np.isfinite(stays.entry).any() else np.arange(len(ranks))
    event, weight = np.array(stays.event), np.array(stays.weight)
    return _count_pairs(grid.first, grid.last, leaving, event, weight, ranks)


def brier_scores(stays: Stays, times: Floats, survival: Floats) -> Floats:
    """Mean squared error at each time, with each row weighted by the inverse chance that it was not yet censored."""
    distinct, which = np.unique(stays.stop, return_inverse=True)
    leaving, censored = np.bincount(which, stays.weight), np.bincount(which, stays.weight * ~stays.event)
    exposed = np.cumsum(leaving[::-1])[::-1] - (leaving - censored)  # at one time, events come before censoring
    uncensored = np.r_[1.0, ProductLimit.of(censored, exposed).survival]
    died = stays.weight * stays.event / np.maximum(uncensored[which], 1e-300)
    lived = 1 / np.maximum(uncensored[np.searchsorted(distinct, times, side="right")], 1e-300)
    is_over = stays.stop[:, None] <= times
    errors = died @ (is_over * survival**2) + stays.weight @ (~is_over * (1 - survival) ** 2) * lived
    return np.asarray(errors / stays.weight.sum())


@kernel
def _count_pairs(first: Ints, last: Ints, leaving: Ints, event: Bools, weight: Floats, ranks: Ints) -> Floats:
    """Go back through the slots, with the weight at risk by rank of score in a Fenwick tree."""
    tree, level, counts = np.zeros(len(ranks) + 1), np.zeros(len(ranks)), np.zeros(3)

    def add(row: int, amount: float) -> float:
        node = ranks[row] + 1
        level[ranks[row]] += amount
        while node < len(tree):
            tree[node] += amount
            node += node & -node
        return amount

    end, gone, at_risk = len(ranks), len(ranks), 0.0
    while end > 0:
        slot, begin = last[end - 1], end
        while begin > 0 and last[begin - 1] == slot:
            begin -= 1
        for row in range(begin, end):
            if not event[row]:
                at_risk += add(row, weight[row])
        while gone > 0 and first[leaving[gone - 1]] >= slot:
            gone -= 1
            at_risk += add(leaving[gone], -weight[leaving[gone]])
        for row in range(begin, end):
            if event[row]:
                node, lower = ranks[row], 0.0
                while node > 0:
                    lower += tree[node]
                    node -= node & -node
                counts[0] += weight[row] * lower
                counts[1] += weight[row] * (at_risk - lower - level[ranks[row]])
                counts[2] += weight[row] * level[ranks[row]]
        for row in range(begin, end):
            if event[row]:
                at_risk += add(row, weight[row])
        end = begin
    return counts
