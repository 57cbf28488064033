"""One party's share of the exact likelihood."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.threads import each
from sojourn.jump.cohort import Cohort
from sojourn.jump.exact.blocks import Block, split
from sojourn.jump.exact.partition import Partition
from sojourn.jump.population import Party
from sojourn.jump.rates import Rates

# In units of `_step_work`, of which a core does some 400 million a second.
_PARTITION_WORK = 2_000_000
_SMALL_PARTITION_WORK = 300_000  # below this, handing a partition to a thread costs more than it saves


class Sums(NamedTuple):
    loglik: float
    gradient: Floats
    products: Floats  # of the stretches' scores; empty unless they are wanted
    stiff_work: float


class Shard:
    """`known` are the components whose paths the whole population's rows give, and `breaks` are where time is cut."""

    def __init__(self, rates: Rates, known: tuple[int, ...], breaks: Floats, party: Party) -> None:
        self._rates, self._weights, cohort = rates, party.cohort.weights, party.cohort
        tasks = [
            (block, run)
            for block in (_blocks(rates, known) if cohort.n_subjects else ())
            for run in runs_for(block, cohort, breaks)
            if cohort.starts[run.stop] - cohort.starts[run.start] > run.stop - run.start  # someone has two rows
        ]
        self.partitions = list(each(lambda task: Partition(task[0], cohort.run(task[1]), breaks), tasks))
        self._runs = [run for _, run in tasks]
        # As if no stretches were merged, so that it does not depend on who shares a party.
        self.work = sum(partition.n_segments * _step_work(partition.block) for partition in self.partitions)

    def sums(self, parameters: Floats, wanted: tuple[str, ...]) -> Sums:
        emissions = self._rates.emissions.tables(parameters[self._rates.first_emission :])

        def sweep(partition: Partition) -> Sums | None:
            out = partition.sweep(partition.values(parameters, emissions), *wanted)
            count = partition.batches.copies.ravel()
            if out is None or not np.isfinite(out.loglik).all():
                return None
            products = np.empty(0)
            if "scores" in wanted:
                scores = out.scores.reshape(len(out.gradient), -1)
                if (count != 1).any():
                    scores *= np.sqrt(count)
                products = scores @ scores.T
            return Sums(float(out.loglik.ravel() @ count), out.gradient.sum(axis=1), products, out.stiff_work[0])

        loglik, stiff_work, gradient = 0.0, 0.0, np.zeros(self._rates.size)
        products = np.zeros((self._rates.size * ("scores" in wanted),) * 2)
        for partition, sums in zip(self.partitions, each(sweep, self.partitions), strict=True):
            if sums is None:
                return Sums(-np.inf, gradient * np.nan, products, stiff_work)
            own = partition.block.parameters
            loglik, stiff_work = loglik + sums.loglik, stiff_work + sums.stiff_work
            if wanted:
                gradient[own] += sums.gradient
            if products.size:
                products[np.ix_(own, own)] += sums.products
        return Sums(loglik, gradient, products, stiff_work)

    def gradients(self, points: Floats) -> Floats:
        """At each row of `points`. Few partitions cannot keep the threads busy, but the points can."""
        by_point = len(self.partitions) < 8 and self.work > _SMALL_PARTITION_WORK / 4
        found = (each if by_point else map)(lambda point: self.sums(point, ("gradient",)).gradient, list(points))
        return np.array(list(found))

    def scores(self, parameters: Floats) -> Floats:
        """(1, parameters, subjects), weighted."""
        emissions = self._rates.emissions.tables(parameters[self._rates.first_emission :])

        def by_subject(partition: Partition) -> Floats:
            out = partition.sweep(partition.values(parameters, emissions), "gradient", "scores")
            assert out is not None
            return np.array(
                [np.bincount(partition.owner, row[partition.lane]) for row in out.scores.reshape(len(out.gradient), -1)]
            )

        totals = np.zeros((self._rates.size, len(self._weights)))
        for partition, run, scores in zip(self.partitions, self._runs, each(by_subject, self.partitions), strict=True):
            totals[partition.block.parameters, run.start : run.start + scores.shape[1]] += scores
        totals *= self._weights
        return totals[None]


def runs_for(block: Block, cohort: Cohort, breaks: Floats, added_rows: int = 0) -> list[slice]:
    """Enough partitions to share among threads, each short enough for Ctrl-C, and long enough to fill its lanes."""
    steps = (1 + bool(block.smooth)) * max(
        1.0, (len(block.cuts(breaks)) + added_rows) * cohort.n_subjects / len(cohort.time)
    )
    row_work = _step_work(block) * steps
    rows = np.clip(len(cohort.time) / 16, _SMALL_PARTITION_WORK / row_work, _PARTITION_WORK / row_work)
    return cohort.runs(int(max(rows, 512 if row_work < 100_000 else 32)))


def _step_work(block: Block) -> int:
    return len(block.chain.source) + 2 * len(block.states) + 8


@lru_cache(maxsize=4)
def _blocks(rates: Rates, known: tuple[int, ...]) -> list[Block]:
    """Folds and samples of a cohort share them."""
    return [
        block
        for members in split(rates.graph, known, rates.independent)
        if (block := Block(rates, members)).transitions
    ]
