"""A study whose rows are not cut: their exposure features are computed on demand."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.random import generator
from sojourn.engine.threads import add, total
from sojourn.hazards.drawn.lottery import Lottery
from sojourn.hazards.drugs.recutting import beside
from sojourn.hazards.moving.dosage import Dosage
from sojourn.hazards.moving.likelihood import MovingLikelihood, loss_of
from sojourn.hazards.moving.loss import MovingLoss
from sojourn.hazards.moving.sweeps import ordered_pairs
from sojourn.hazards.moving.timeline import Timeline
from sojourn.hazards.resident.likelihood import Part
from sojourn.hazards.slots.grids import RiskSets
from sojourn.hazards.study import Study
from sojourn.hazards.varying import Bins, Cell, rows_of
from sojourn.records.features import Features, listed_rows
from sojourn.records.scales import Scales

_CONTROLS = 20
_CELLS_IN_SAMPLE = 20_000_000
_LEAST_EVENTS_A_PARAMETER = 20
_LEVEL_SCORES = 1e-12  # of their size: scores that differ by less are equal


@dataclass(frozen=True, kw_only=True)
class MovingStudy(Study):
    """The last columns of its `covariates` and `features` are the exposure features as they are at each row's stop."""

    dosage: Dosage
    takers: Ints  # each row's subject, as the dosage numbers them

    @classmethod
    def of(cls, scales: Callable[["MovingStudy"], Scales] | None, **more: Any) -> "MovingStudy":
        """A penalty needs the `scales` of the features over all of follow-up. For other fits any will do."""
        study = cls(**more)
        features, moving = study.features, slice(study.fixed_width, None)
        features.centre = np.r_[features.centre[: study.fixed_width], np.zeros(study.dosage.width)]
        features.constant[moving] = False
        if scales is not None:
            found = scales(study)
            for name in ("constant", "mean", "deviation", "least", "most"):
                setattr(features, name, getattr(found, name))
        return study

    @property
    def fixed_width(self) -> int:
        return self.features.width - self.dosage.width

    def likelihood(self, kept: Bools | None = None) -> MovingLikelihood:
        spells, bins, parts = self.spells, self.bins, []
        rows = None if kept is None else kept[spells.subject]
        n = self.n if kept is None else float(spells.subject_weights[kept].sum())
        for outcome in range(len(spells.events)):
            for blocks, stays in bins.grouped(spells, outcome, self.criterion.groups(bins), rows):
                grid, takers = RiskSets(stays, len(self.strata), every_time=False), self.takers[rows_of(blocks)]
                parts.append(Part(outcome, blocks, MovingLoss(grid, stays, self.criterion.efron, self.dosage, takers)))
        return MovingLikelihood(self.features, parts, (len(spells.events), len(bins)), n, spells.cluster)

    def entry_scores(self, part: Part, coef: Floats) -> Floats:
        fixed = np.arange(self.fixed_width)
        moving = self.dosage.at(self.takers[part.rows], self.spells.start[part.rows])
        own = moving @ coef[part.outcome, part.bins[0], len(fixed) :]
        return np.asarray(self.whole.predictor(part, coef[..., fixed], fixed) + own)

    def covariates_at(self, rows: Ints, times: Floats) -> tuple[Any, Any]:
        return super().covariates_at(rows, times)[0], self.dosage.at(self.takers[rows], times)

    def sample(self, outcome: int, events_a_parameter: float) -> Study | None:
        """Events, each in a stratum of its own with a few controls from its risk set."""
        parts = [part for part in self.whole.parts if part.outcome == outcome]
        events, pieces = self.census.events[outcome], sum(loss_of(part).timeline.pieces for part in parts)
        rows_allowed = min(pieces / 4, _CELLS_IN_SAMPLE / self.features.width)
        stride = int(np.ceil(events * (_CONTROLS + 1) / max(rows_allowed, 1)))
        if events_a_parameter < _LEAST_EVENTS_A_PARAMETER * stride:
            return None
        # The sample is only a start, so a seed of its own keeps the fit the same for every random_state.
        source, sets = generator(0), []
        for part in parts:
            chosen = np.arange(0, len(part.loss.event_rows), stride)
            drawn, starts = Lottery(part.loss).draw(chosen, _CONTROLS + 1, source, with_own=True)
            sets.append((part.rows[drawn], np.diff(starts), part.rows[part.loss.event_rows[chosen]]))
        rows, sizes, cases = map(np.concatenate, zip(*sets, strict=True))
        own, cases = self.spells.take(rows), np.repeat(cases, sizes)
        is_case = np.zeros_like(own.events)
        is_case[outcome, np.cumsum(sizes) - sizes] = True
        spells = replace(
            own,
            entry=np.nextafter(self.spells.stop[cases], -np.inf),
            stop=self.spells.stop[cases],
            events=is_case,
            stratum=np.repeat(np.arange(len(sizes), dtype=own.stratum.dtype), sizes),
            weight=self.spells.weight[cases],
            offset=own.offset + np.log(own.weight),
        )
        features = Features.of(beside(*self.covariates_at(rows, spells.stop)), np.arange(len(rows)))
        features.factor = self.features.factor
        shared: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Study)}
        return replace(Study(**shared), spells=spells, features=features, strata=[""] * len(sizes))

    def ordered_pairs(self, cell: Cell, coef: Floats) -> Floats:
        stays, rows, fixed = cell.stays, listed_rows(cell.rows), np.arange(self.fixed_width)
        timeline, events = self._timeline(cell), np.flatnonzero(stays.event)
        base = self.features.times(coef[fixed], fixed, cell.rows) + stays.offset
        scores = base[events] + self.dosage.at(self.takers[rows[events]], stays.stop[events]) @ coef[len(fixed) :]
        firsts = np.searchsorted(timeline.last[events], np.arange(timeline.tree.slots + 1))
        effects = timeline.effects(base, coef[len(fixed) :], np.zeros(timeline.tree.slots))
        others = (
            firsts,
            stays.stop[events],
            scores,
            stays.weight[events],
            _LEVEL_SCORES * np.abs(scores).max(initial=0.0),
        )
        is_event, weights = np.array(stays.event), np.array(stays.weight)
        return total(
            lambda some: ordered_pairs(timeline.course, effects, some.start, is_event[some], weights[some], *others),
            timeline.tasks,
        )

    def scales_at_risk(self, is_curve: list[bool]) -> Scales:
        """The moving features' over everyone at risk at each event time.

        For those of a curve, a stretch in which nothing moves counts once, as it does in rows that are cut.
        """
        features, moving = self.features, np.arange(self.dosage.width)

        def moments(outcome: int) -> tuple[Floats, Floats, Ints]:
            timeline = self._timeline(next(Bins().cells(self.spells, outcome)))
            ones = np.ones(timeline.tree.slots)
            effects = timeline.effects(np.zeros(timeline.length), np.zeros(len(moving)), 0 * ones)
            found = timeline.products(effects, ones, moving, "squares", lambda _, sums, own: (sums.sum(axis=0), own[0]))
            return *add(found), np.where(is_curve, timeline.distinct, timeline.pairs)

        sums, squares, counts = add(map(moments, range(len(self.spells.events))))
        scales, own = Scales.joined(features.length, features.summary[None]), slice(self.fixed_width, None)
        scales.mean[own] = sums / counts
        variances = squares / counts - scales.mean[own] ** 2
        scales.constant[own] = variances <= 1e-12 * squares / counts
        scales.deviation[own] = np.sqrt(np.abs(variances)) * ~scales.constant[own]
        return scales

    def _timeline(self, cell: Cell) -> Timeline:
        grid = RiskSets(cell.stays, len(self.strata), every_time=False)
        return Timeline(self.dosage, self.takers[cell.rows], grid.first, grid.last, grid.times)

    @cached_property
    def _fixed(self) -> Any:
        return self.covariates[:, : self.fixed_width].copy()
