"""Cox's cumulative hazards, with their variances, for subjects whose exposure features move."""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.hazards.moving.dosage import Dosage
from sojourn.hazards.moving.timeline import Timeline
from sojourn.hazards.questions.accumulation import Accumulator, Histories, centred_times, with_zero_row
from sojourn.hazards.questions.deviations import Slopes
from sojourn.hazards.questions.tabulation import Curve


@dataclass(frozen=True)
class Takers:
    """The `Moving` part of some histories, whose matrix has only the fixed covariates."""

    dosage: Dosage
    subject: Ints  # of each segment

    def __getitem__(self, segments: slice) -> "Takers":
        return Takers(self.dosage, self.subject[segments])

    def hazard(self, accumulator: Accumulator, histories: Histories, times: Floats) -> Floats:
        return self._sums(accumulator, histories, times, False)[..., 0]

    def slopes(self, accumulator: Accumulator, histories: Histories, times: Floats) -> Slopes:
        sums, end = self._sums(accumulator, histories, times, True), 2 + accumulator.projections
        return Slopes(sums[..., 1], sums[..., :0], sums[..., 2:end], sums[..., end:], sums[..., :0])

    def _sums(self, accumulator: Accumulator, histories: Histories, times: Floats, with_variance: bool) -> Floats:
        times, order = np.unique(times, return_inverse=True)
        sums = sum(
            self._increments(accumulator, curve, histories, times, with_variance) for curve in accumulator.curves
        )
        return np.asarray(np.cumsum(sums, axis=1)[:, order])

    def _increments(
        self, accumulator: Accumulator, curve: Curve, histories: Histories, times: Floats, with_variance: bool
    ) -> Floats:
        """(histories, times, quantities): what is added since the time before to the hazard and, `with_variance`, to
        the `Slopes`."""
        (bin,), fixed = curve.baseline.bins, histories.matrix.shape[1]
        coef, centre = accumulator.coef[bin], accumulator.centre
        low, high = (
            curve.positions(histories.stratum, np.clip(own, *accumulator.bins.limits(bin)))[:, None]
            for own in (histories.start, histories.stop)
        )
        reached = np.clip(curve.positions(histories.stratum[:, None], times), low, np.maximum(low, high))
        edges, slot_times = np.hstack([low, reached]).astype(int), curve.times.copy()
        segment, time = np.nonzero(np.diff(edges))
        slot_times[curve.starts[:-1]] = -np.inf
        timeline = Timeline(
            self.dosage, self.subject[segment], edges[segment, time], edges[segment, time + 1], slot_times
        )
        base = centred_times(histories.matrix, centre[:fixed], coef[:fixed]) + histories.offset
        base, level = base[segment] - centre[fixed:] @ coef[fixed:], np.zeros(len(slot_times))
        effects, jumps = timeline.effects(base, coef[fixed:], level), np.asarray(curve.baseline.jumps, float)
        found = [hazard := timeline.spread(effects, jumps[None])[0].T]
        if with_variance and (errors := accumulator.errors) is not None:
            squared = timeline.effects(2 * base, 2 * coef[fixed:], level)
            found.append(timeline.spread(squared, np.array([curve.baseline.variances], float))[0].T)
            slots = np.arange(len(jumps), dtype=float)
            if accumulator.projections:
                loadings = np.diff(curve.loadings(accumulator.projections, slots), axis=0, prepend=0)
                found.append(timeline.spread(effects, loadings.T)[0].T)
            if len(errors.terms):
                root = np.zeros((len(coef), np.shape(errors.root)[1]))
                root[errors.terms] = with_zero_row(errors.root)[np.asarray(errors.labels[bin], int)]
                drifts = np.asarray(curve.baseline.drifts).T @ root[errors.terms]
                drifts = np.diff(curve.between_knots(drifts, slots), axis=0, prepend=0)
                own = centred_times(histories.matrix, centre[:fixed], root[:fixed]) - centre[fixed:] @ root[fixed:]
                moving = np.arange(self.dosage.width)
                moved = timeline.products(effects, jumps, moving, "none", lambda _, sums, __: sums @ root[fixed:])
                found.append(own[segment] * hazard + np.vstack(list(moved)) - timeline.spread(effects, drifts.T)[0].T)
        increments = np.zeros((len(edges), len(times), sum(each.shape[1] for each in found)))
        increments[segment, time] = np.hstack(found)
        return histories.summed(increments)
