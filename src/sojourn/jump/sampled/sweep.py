"""Gibbs sweeps over all components."""

from sojourn.engine.borrowing import borrow
from sojourn.engine.kernel import inner, kernel
from sojourn.jump.sampled.conditioning import lay_out
from sojourn.jump.sampled.drawing import draw_backward
from sojourn.jump.sampled.layout import DONE, IMPOSSIBLE, NEEDS_ROOM, NUDGED, Job, Paths
from sojourn.jump.sampled.scoring import add_score
from sojourn.jump.sampled.smoothing import UNSCORED, add_expected, filter_forward
from sojourn.jump.sampled.walking import set_factors


@kernel
def sweep_chains(whole: Job, old: Paths, new: Paths, is_fresh: bool, n_unscored: int, n_scored: int) -> int:
    """Sweep each chain, adding the scored sweeps to the sums. Fresh chains start anew."""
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
        status = _run(job, chain, unit, cell, is_fresh, n_unscored, n_scored)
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
def _run(job: Job, chain: int, unit: int, cell: int, is_fresh: bool, n_unscored: int, n_scored: int) -> int:
    """A first sweep of everyone, heeding no children, makes fresh paths legal. With no sweeps, only score them."""
    wiring, scores = job.wiring, job.sums.scores
    for sweep in range(-n_unscored - is_fresh, max(n_scored, scores.shape[1])):
        is_first, is_scored = sweep < -n_unscored, 0 <= sweep < n_scored
        for place in range(len(wiring.everyone) * (sweep < n_scored)):
            node = wiring.everyone[place]
            is_drawn = is_first or wiring.is_hidden[node]
            if not (is_drawn or is_scored):
                continue
            n_pieces = lay_out(job, unit, node, cell, is_drawn and not is_first, is_scored)
            if not n_pieces:
                return NEEDS_ROOM
            n_batches = -((wiring.column_start[node] - wiring.column_start[node + 1]) // NUDGED) * is_scored
            for batch in range(max(n_batches, 1)):
                if not filter_forward(job, node, n_pieces, batch if n_batches else UNSCORED):
                    return IMPOSSIBLE
                if n_batches:
                    add_expected(job, node, n_pieces, batch, chain, job.units.weight[unit], sweep == n_scored - 1)
            if is_drawn and not draw_backward(job, node, n_pieces):
                return NEEDS_ROOM
        for node in range(len(wiring.everyone) * (0 <= sweep < scores.shape[1])):
            add_score(job, unit, node, cell, scores[chain, sweep])
    return DONE
