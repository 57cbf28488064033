"""Risk sets' means of the covariates, estimated from rows drawn from them."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.kernel import inner, kernel


class Sets(NamedTuple):
    """Events, and the covariates of the rows drawn for each: some columns dense, and the rest in compressed rows."""

    starts: Ints
    weights: Floats
    is_chain: Bools
    chances: Floats  # a uniform number for each row, if there are chains
    offsets: Floats
    dense: Floats
    values: Floats
    columns: Ints
    pointers: Ints


@kernel
def weighted_sums(sets: Sets, first: int, last: int, coef: Floats, snapshot: Floats, is_coupled: bool) -> Floats:
    """Over some events, the weighted sum of the estimated means of their risk sets; if coupled, less the snapshot's."""
    out, width = np.zeros(len(coef)), sets.dense.shape[1]
    room = np.empty((2, (sets.starts[first + 1 : last + 1] - sets.starts[first:last]).max()))
    for event in range(first, last):
        begin, end = sets.starts[event], sets.starts[event + 1]
        shares, before = room[0, : end - begin], room[1, : end - begin]
        for row in range(begin, end):
            now = then = sets.offsets[row]
            for j in range(width):
                now, then = now + sets.dense[row, j] * coef[j], then + sets.dense[row, j] * snapshot[j]
            for i in range(sets.pointers[row], sets.pointers[row + 1]):
                j = width + sets.columns[i]
                now, then = now + sets.values[i] * coef[j], then + sets.values[i] * snapshot[j]
            shares[row - begin], before[row - begin] = now, then
        if sets.is_chain[event]:
            _visits(shares, sets.chances[begin:end])
        else:
            _normalise(shares)
        if is_coupled:
            _normalise(before)
        for row in range(begin, end):
            share = sets.weights[event] * (shares[row - begin] - (before[row - begin] if is_coupled else 0.0))
            for j in range(width):
                out[j] += share * sets.dense[row, j]
            for i in range(sets.pointers[row], sets.pointers[row + 1]):
                out[width + sets.columns[i]] += share * sets.values[i]
    return out


@inner
def _normalise(log_risks: Floats) -> None:
    """Replace them by the importance weights."""
    top, total = -np.inf, 0.0
    for log_risk in log_risks:
        top = max(top, log_risk)
    for i in range(len(log_risks)):
        log_risks[i] = np.exp(log_risks[i] - top)
        total += log_risks[i]
    for i in range(len(log_risks)):
        log_risks[i] *= 1 / total


@inner
def _visits(log_risks: Floats, chances: Floats) -> None:
    """Replace them by the share of its time that Metropolis's chain spends at each, as they are proposed in turn."""
    state, current = 0, log_risks[0]
    for i in range(len(log_risks)):
        if log_risks[i] >= current or chances[i] < np.exp(log_risks[i] - current):
            state, current = i, log_risks[i]
        log_risks[i] = 0.0
        log_risks[state] += 1 / len(log_risks)
