"""The exact likelihood of a cohort, as a loss for the solver."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.progress import report
from sojourn.engine.threads import each
from sojourn.jump.cohort import Cohort
from sojourn.jump.exact.blocks import Block, split
from sojourn.jump.exact.partition import Partition
from sojourn.jump.rates import Rates
from sojourn.optimize.newton import Point

# In units of `Partition.work`, of which a core does some 400 million a second.
_PARTITION_WORK = 2_000_000
_SMALL_PARTITION_WORK = 300_000  # below this, handing a partition to a thread costs more than it saves
_HESSIAN_WORK = 500_000_000

_SAMPLE_SUBJECTS = 10_000
_SAMPLE_PASSES = 4  # what a Hessian from a sample should cost
_AMPLE_INFORMATION = 25.0  # in a sample, along a direction that it may speak for
_LARGE_CORRECTION = 0.15  # the model is then so far from the data that a sample cannot speak for it


class _Sums(NamedTuple):
    loglik: float
    gradient: Floats
    products: Floats | None  # of the stretches' scores


class Likelihood:
    """Minus the log-likelihood. Its cheap curvature is the outer product of the independent stretches' scores."""

    def __init__(self, rates: Rates, cohort: Cohort, breaks: Floats | None = None) -> None:
        """`breaks` are where time is cut; smooth baselines need a `time_grid`."""
        self.rates, self.cohort = rates, cohort
        self.breaks = rates.breaks if breaks is None else breaks
        tasks = [
            (block, run)
            for block in _blocks(rates, tuple(cohort.known(rates.graph)))
            for run in runs_for(block, cohort, self.breaks)
            if cohort.starts[run.stop] - cohort.starts[run.start] > run.stop - run.start  # someone has two rows
        ]
        self.partitions = list(each(lambda task: Partition(task[0], cohort.run(task[1]), self.breaks), tasks))
        self._runs = [run for _, run in tasks]
        self.work = sum(partition.work for partition in self.partitions)
        self._passes = 0.0

    @property
    def passes(self) -> float:
        """The sweeps made so far, in units of the whole cohort."""
        sample = self.__dict__.get("sample")
        return self._passes + (sample.passes * sample.work / self.work if sample else 0)

    @cached_property
    def sample(self) -> "Likelihood | None":
        """The likelihood of some subjects drawn at random, if the cohort is large enough to gain by it."""
        everyone, size = self.cohort.n_subjects, self.rates.size
        share = max(_SAMPLE_PASSES / size, _HESSIAN_WORK / (size * max(self.work, 1)), _SAMPLE_SUBJECTS / everyone)
        if share > 0.5:
            return None
        drawn = np.flatnonzero(np.random.default_rng(0).random(everyone) < share)
        sample = Likelihood(self.rates, self.cohort.subset(drawn), self.breaks)
        sample.sample = None
        return sample

    def loglik(self, parameters: Floats) -> float:
        return self._sums(parameters).loglik

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        self._passes += 1
        loglik, gradient, products = self._sums(parameters, "gradient", *["scores"] * curved)
        if products is not None:
            # A rate on its way to 0 has a curvature as large as its gradient, which the squared scores miss.
            products = products + np.diag(np.maximum(np.abs(gradient) - np.diag(products), 0))
        return Point(-loglik, -gradient, products)

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        """Difference the exact gradient along the principal directions of the scores' products.

        That costs a pass for each direction. On a large cohort the products over everyone are corrected by their
        difference from the Hessian in a sample, in those directions on which the sample has ample information.
        """
        self._passes += 1
        _, gradient, products = self._sums(parameters, "gradient", "scores")
        assert products is not None
        sizes, turn = np.linalg.eigh(basis.T @ products @ basis)
        directions = basis @ turn
        steps = 1e-5 / np.sqrt(1 + np.maximum(sizes, 0) / 1e4)
        hessian = np.diag(sizes)
        exact = np.ones(len(sizes), bool)
        if sample := self.sample:
            exact = sizes < _AMPLE_INFORMATION * self.cohort.weights.sum() / sample.cohort.weights.sum()
            exact[:2] = True  # the weakest directions set most of the errors
            ample = np.ix_(~exact, ~exact)
            spreads = np.sqrt(sizes[~exact])
            correction = self._correction(sample, parameters, directions[:, ~exact] / spreads, steps[~exact] * spreads)
            hessian[ample] += correction * np.outer(spreads, spreads)
            exact |= not np.abs(correction).max(initial=0.0) < _LARGE_CORRECTION
        # Where the curvature may be nil, only a central difference can tell.
        weak = exact & (sizes < 0.1)
        steps[weak] = 3e-4
        for chosen, anchor in ((exact & ~weak, gradient), (weak, None)):
            columns = self._curvatures(parameters, directions[:, chosen] * steps[chosen], anchor)
            hessian[:, chosen] = directions.T @ columns / steps[chosen]
        # Of an entry's two estimates, the column of the weaker direction has the smaller error.
        hessian = np.tril(hessian) + np.tril(hessian, -1).T
        return turn @ hessian @ turn.T

    def _correction(self, sample: "Likelihood", parameters: Floats, directions: Floats, steps: Floats) -> Floats:
        """The Hessian less the scores' products, along directions in which those products are the identity.

        If the model is right the two agree, and a sample's difference is mere noise. So it is shrunk by the share of
        it that the sample's two halves do not bear out.
        """
        halves = []
        for subjects in np.array_split(np.random.default_rng(0).permutation(sample.cohort.n_subjects), 2):
            half = Likelihood(self.rates, sample.cohort.subset(np.sort(subjects)), self.breaks)
            _, gradient, products = half._sums(parameters, "gradient", "scores")
            assert products is not None
            gap = directions.T @ (
                half._curvatures(parameters, directions * steps, gradient) / steps - products @ directions
            )
            halves.append(gap * self.cohort.weights.sum() / half.cohort.weights.sum())
            self._passes += half._passes * half.work / self.work
        correction = (halves[0] + halves[1]) / 2
        for part in (on_diagonal := np.eye(len(steps), dtype=bool), ~on_diagonal):
            correction[part] *= np.clip(
                halves[0][part] @ halves[1][part] / max(correction[part] @ correction[part], 1e-300), 0, 1
            )
        return correction

    def cluster_products(self, parameters: Floats, clusters: Ints) -> Floats:
        """The sum over clusters of score times score'. `clusters` numbers each subject's."""
        emissions = self.rates.emissions.tables(parameters[self.rates.first_emission :])

        def by_subject(partition: Partition) -> Floats:
            out = partition.sweep(partition.values(parameters, emissions), "gradient", "scores")
            assert out is not None
            return np.array(
                [np.bincount(partition.owner, row[partition.lane]) for row in out.scores.reshape(len(out.gradient), -1)]
            )

        self._passes += 1
        totals = np.zeros((self.rates.size, clusters.max() + 1))
        for partition, run, scores in zip(self.partitions, self._runs, each(by_subject, self.partitions), strict=True):
            subjects = slice(run.start, run.start + scores.shape[1])
            np.add.at(
                totals, np.ix_(partition.block.parameters, clusters[subjects]), scores * self.cohort.weights[subjects]
            )
        return totals @ totals.T

    def _curvatures(self, parameters: Floats, steps: Floats, gradient: Floats | None) -> Floats:
        """H @ steps: by forward differences from the log-likelihood's `gradient`, or else by central ones."""

        def column(step: Floats) -> Floats:
            ahead = self._sums(parameters + step, "gradient").gradient
            return (
                (self._sums(parameters - step, "gradient").gradient - ahead) / 2
                if gradient is None
                else gradient - ahead
            )

        self._passes += steps.shape[1] * (2 if gradient is None else 1)
        columns = np.empty_like(steps)
        # Few partitions cannot keep the threads busy, but the columns can.
        by_column = len(self.partitions) < 8 and self.work > _SMALL_PARTITION_WORK / 4
        for index, values in enumerate((each if by_column else map)(column, list(steps.T))):
            report("Standard errors", index / steps.shape[1])
            columns[:, index] = values
        return columns

    def _sums(self, parameters: Floats, *wanted: str) -> _Sums:
        emissions = self.rates.emissions.tables(parameters[self.rates.first_emission :])

        def sweep(partition: Partition) -> _Sums | None:
            out = partition.sweep(partition.values(parameters, emissions), *wanted)
            count = partition.batches.copies.ravel()
            if out is None or not np.isfinite(out.loglik).all():
                return None
            products = None
            if "scores" in wanted:
                scores = out.scores.reshape(len(out.gradient), -1)
                if (count != 1).any():
                    scores *= np.sqrt(count)
                products = scores @ scores.T
            return _Sums(float(out.loglik.ravel() @ count), out.gradient.sum(axis=1), products)

        loglik, gradient = 0.0, np.zeros(self.rates.size)
        products = np.zeros((self.rates.size,) * 2) if "scores" in wanted else None
        for partition, sums in zip(self.partitions, each(sweep, self.partitions), strict=True):
            if sums is None:
                return _Sums(-np.inf, gradient * np.nan, products)
            own = partition.block.parameters
            loglik += sums.loglik
            if wanted:
                gradient[own] += sums.gradient
            if products is not None:
                products[np.ix_(own, own)] += sums.products
        return _Sums(loglik, gradient, products)


@lru_cache(maxsize=4)
def _blocks(rates: Rates, known: tuple[int, ...]) -> list[Block]:
    """Folds and samples of a cohort share them."""
    return [
        block
        for members in split(rates.graph, known, rates.independent)
        if (block := Block(rates, members)).transitions
    ]


def runs_for(block: Block, cohort: Cohort, breaks: Floats, added_rows: int = 0) -> list[slice]:
    """Enough partitions to share among threads, each short enough for Ctrl-C, and long enough to fill its lanes."""
    steps = (1 + bool(block.smooth)) * max(
        1.0, (len(block.cuts(breaks)) + added_rows) * cohort.n_subjects / len(cohort.time)
    )
    row_work = (len(block.chain.source) + 2 * len(block.states) + 8) * steps
    rows = np.clip(len(cohort.time) / 16, _SMALL_PARTITION_WORK / row_work, _PARTITION_WORK / row_work)
    return cohort.runs(int(max(rows, 512 if row_work < 100_000 else 32)))
