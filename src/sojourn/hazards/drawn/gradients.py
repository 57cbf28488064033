"""How the gradient has changed since a snapshot, estimated from a few events and draws."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.random import generator
from sojourn.engine.threads import each, slices
from sojourn.hazards.drawn.lottery import Lottery
from sojourn.hazards.drawn.means import Sets, weighted_sums
from sojourn.hazards.drugs.recutting import beside
from sojourn.hazards.resident.likelihood import Likelihood, Part
from sojourn.hazards.resident.losses import PartialLikelihood
from sojourn.hazards.study import Study
from sojourn.optimize.stochastic import Change, Plan

_CELLS_A_TASK = 400_000


class SampledGradients:
    """The `Changes` of Breslow's partial likelihood."""

    def __init__(self, study: Study, whole: Likelihood) -> None:
        """`whole` is the loss of some or all of the study's subjects."""
        self.whole, self._study = whole, study
        self._parts = [(part, part.rows, Lottery(part.loss)) for part in whole.parts if len(part.loss.event_rows)]
        self.events = sum(len(part.loss.event_rows) for part in whole.parts)

    def changes(self, snapshot: Floats, terms: Ints, plan: Plan, source: np.random.Generator) -> Iterator[Change]:
        whole, factor = self.whole, self.whole.features.factor
        means = [None if plan.estimate == "coupled" else self._means(part, snapshot, terms) for part, *_ in self._parts]
        batches = [-(-plan.batch * len(part.loss.event_rows) // self.events) for part, *_ in self._parts]
        before = np.zeros(whole.shape)
        before[..., terms] = snapshot * factor[terms]

        def prepare(task: tuple[slice, int]) -> list[tuple[Sets, Floats]]:
            """Some steps' draws, which do not depend on the coefficients, so that threads can make them ahead."""
            steps, own_source = task[0].stop - task[0].start, generator(task[1])
            return [
                self._sets(index, steps, batch, plan, means[index], terms, own_source)
                for index, batch in enumerate(batches)
            ]

        def change(prepared: list[tuple[Sets, Floats]], step: int, coef: Floats) -> Floats:
            out, now = np.zeros(coef.shape), np.zeros(len(factor))
            for (part, *_), batch, (sets, known) in zip(self._parts, batches, prepared, strict=True):
                cell = part.outcome, part.bins[0]
                now[terms] = coef[cell] * factor[terms]
                sums = weighted_sums(
                    sets, step * batch, (step + 1) * batch, now, before[cell], plan.estimate == "coupled"
                )
                out[cell] = sums[terms] * factor[terms] - known[step]
            return out

        cells = sum(batches) * plan.draws * min(len(factor) + 10, 50)
        groups = slices(plan.steps, max(1, _CELLS_A_TASK // cells))
        seeds = source.integers(2**63, size=len(groups)).tolist()
        for group, prepared in zip(groups, each(prepare, list(zip(groups, seeds, strict=True))), strict=True):
            yield from (partial(change, prepared, step) for step in range(group.stop - group.start))

    def _means(self, part: Part, coef: Floats, terms: Ints) -> Floats:
        """(terms, slots): each risk set's exact mean, on the solver's scale but not centred, as the draws are not."""
        whole, features = self.whole, self.whole.features
        fitted = whole.fitted(part, coef, terms)
        means = whole.mapped(lambda columns: fitted.sums(columns).means, part, part.blocks[0], terms)
        return means + (features.centre * features.factor)[terms, None]

    def _sets(
        self,
        index: int,
        steps: int,
        batch: int,
        plan: Plan,
        means: Floats | None,
        terms: Ints,
        source: np.random.Generator,
    ) -> tuple[Sets, Floats]:
        """A part's draws for some steps, and for each step its events' weighted sum of `means`."""
        part, rows, lottery = self._parts[index]
        loss, count = part.loss, len(part.loss.event_rows)
        assert isinstance(loss, PartialLikelihood)
        events = source.integers(count, size=steps * batch)
        drawn, starts = lottery.draw(events, plan.draws, source, with_own=plan.estimate == "coupled")
        slots, weights = loss.event_slots[events], loss.event_weights[events] * (count / batch / self.whole.n)
        dense, sparse = self._study.covariates_at(rows[drawn], np.repeat(loss.grid.times[slots], np.diff(starts)))
        if not isinstance(dense, np.ndarray):
            dense, sparse = np.empty((len(drawn), 0)), beside(dense, sparse)
        is_chain = ~lottery.is_whole(events, plan.draws) & (plan.estimate == "mcmc")
        sets = Sets(
            starts,
            weights,
            is_chain,
            source.random(len(drawn) * is_chain.any()),
            np.zeros(len(drawn)) if loss.shift is None else loss.shift[drawn],
            np.ascontiguousarray(dense, float),
            np.asarray(sparse.data, float),
            np.asarray(sparse.indices, np.int64),
            np.asarray(sparse.indptr, np.int64),
        )
        if means is None:
            return sets, np.zeros(steps)
        return sets, (means[:, slots] * weights).reshape(len(terms), steps, batch).sum(axis=2).T
