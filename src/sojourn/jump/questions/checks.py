"""The data beside what the fit expects of it. Times count from each subject's first row."""

from typing import Any

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.jump import evidence
from sojourn.jump.possible import check_possible
from sojourn.jump.questions.forecasts import survival
from sojourn.jump.questions.outcomes import Outcomes, as_labels
from sojourn.jump.questions.subjects import Subjects
from sojourn.jump.schedule import distinct_times
from sojourn.product_limit import ProductLimit
from sojourn.results.summary import normal_quantile


def observed_pairs(subjects: Subjects) -> dict[str, Any]:
    graph = subjects.state.rates.graph
    pairs = check_possible(subjects.visits, graph, subjects.cohort.entered)
    rows = [
        (node.name, node.states[source], state, int(each.counts[source, target]))
        for node, each in zip(graph.nodes, pairs, strict=True)
        for source in node.live
        for target, state in enumerate(node.states)
    ]
    names, sources, targets, counts = zip(*rows, strict=True)
    return {"component": as_labels(names), "from": as_labels(sources), "to": as_labels(targets), "count": list(counts)}


def prevalence(subjects: Subjects, times: Any, outcomes: Outcomes) -> dict[str, Any]:
    times, fresh = _times(subjects, times), subjects.as_at_first_rows()
    query = fresh.future(fresh.begins[:, None] + times, looks_back=False)
    chances = subjects.answerer.ask(query, outcomes, lambda each: each.states[:, 1:], is_share=True)[0]
    expected = np.average(chances, axis=0, weights=subjects.cohort.weights)
    counts, observed = observed_shares(subjects, times, outcomes)
    labels = {name: each._replace(codes=np.tile(each.codes, len(times))) for name, each in outcomes.labels().items()}
    values = {"count": _as_counts(counts.ravel(), subjects), "observed": observed.ravel(), "expected": expected.ravel()}
    return {"time": times.repeat(len(outcomes))} | labels | values


def observed_shares(subjects: Subjects, times: Floats, outcomes: Outcomes) -> tuple[Floats, Floats]:
    """Counts and shares, as (times, outcomes). The living are counted in their last state seen.

    The shares weigh them by Kaplan and Meier's survival. Plain shares would overstate death, since the dead stay in
    the count while the living drop out.
    """
    visits, graph, weights = subjects.visits, outcomes.graph, subjects.cohort.weights
    last_seen = np.full(visits.codes.shape, -1)
    for states, node, cells in zip(last_seen, graph.nodes, visits.codes, strict=True):
        states[:] = np.append(cells, 0)[visits.latest((cells > 0) & (cells <= len(node.states)))] - 1
    elapsed, follow_up = visits.time - visits.spread(subjects.begins), _FollowUp(subjects)
    length, died = follow_up.length, follow_up.died
    counts, observed = np.zeros((2, len(times), len(outcomes)))
    curve, falls = follow_up.curve(times), follow_up.falls()
    last_outcomes = outcomes.of(last_seen[:, subjects.last_rows].T)
    for place, time in enumerate(times):
        states = last_seen[:, visits.starts[:-1] + np.add.reduceat(elapsed <= time, visits.starts[:-1]) - 1].T
        is_dead = died & (length <= time)
        alive, drops = curve.survival[place], falls * is_dead
        for view, found, at_last in zip(outcomes.views, outcomes.of(states), last_outcomes, strict=True):
            is_living = (length >= time) & ~is_dead & (states[:, view] >= 0).all(axis=1)
            living = np.bincount(found[is_living], weights[is_living], len(outcomes))
            counts[place] += living + np.bincount(at_last, weights * is_dead, len(outcomes))
            observed[place] += alive * living / (living.sum() or 1) + np.bincount(at_last, drops, len(outcomes))
        observed[place] *= np.nan if time > length.max() else 1.0
    return counts, observed


def survival_check(subjects: Subjects, times: Any, level: float, cluster: str | None) -> dict[str, Any]:
    times, follow_up, fresh = _times(subjects, times), _FollowUp(subjects), subjects.as_at_first_rows()
    weights, length, curve = subjects.cohort.weights, follow_up.length, follow_up.curve(times)
    fitted = np.average(survival(fresh, fresh.begins[:, None] + times, None)[0, :, :, 0], axis=0, weights=weights)
    if cluster and cluster in subjects.visits.table:
        curve = curve._replace(variance=follow_up.robust_variance(times, subjects.visits.labels_of_subjects(cluster)))
    elif (weights % 1).any():
        curve = curve._replace(variance=follow_up.robust_variance(times, np.arange(len(weights))))
    seen = {"kaplan_meier": curve.survival} | curve.bounds(normal_quantile(level))
    seen = {name: np.where(times > length.max(), np.nan, values) for name, values in seen.items()}
    at_risk = _as_counts((length >= times[:, None]) @ weights, subjects)
    return {"time": times, "at_risk": at_risk} | seen | {"fitted": fitted}


class _FollowUp:
    """Kaplan and Meier's estimate, at the distinct lengths of follow-up."""

    def __init__(self, subjects: Subjects) -> None:
        deaths = evidence.deaths(subjects.visits, subjects.state.rates.graph)[:, subjects.last_rows]
        self.length, self.died = subjects.ends - subjects.begins, np.logical_or.reduce(deaths)
        self._weights = subjects.cohort.weights
        self._distinct, self._place = np.unique(self.length, return_inverse=True)
        self._at_risk = np.cumsum(np.bincount(self._place, self._weights)[::-1])[::-1]
        self._events = np.bincount(self._place, self.died * self._weights)
        self._whole = ProductLimit.of(np.r_[0, self._events], np.r_[self._at_risk[0], self._at_risk])

    def curve(self, times: Floats) -> ProductLimit:
        return ProductLimit._make(each[self._distinct.searchsorted(times, "right")] for each in self._whole)

    def falls(self) -> Floats:
        """Each subject's share of the curve's fall."""
        return np.asarray((self._whole.survival[:-1] / self._at_risk)[self._place] * self.died * self._weights)

    def robust_variance(self, times: Floats, clusters: Ints) -> Floats:
        """Of the log of the survival, by the infinitesimal jackknife."""
        variances = []
        with np.errstate(all="ignore"):  # where nobody survives there is no interval
            drops = self.died / (self._at_risk - self._events)[self._place]
            for passed in self._distinct.searchsorted(times, "right"):
                rises = self._whole.variance[np.minimum(self._place + 1, passed)]
                moves = self._weights * (rises - np.where(self._place < passed, drops, 0))
                variances.append((np.bincount(clusters, moves) ** 2).sum())
        return np.array(variances)


def _as_counts(sums: Floats, subjects: Subjects) -> Any:
    return sums if (subjects.cohort.weights % 1).any() else sums.astype(int)


def _times(subjects: Subjects, times: Any) -> Floats:
    if times is None:
        return np.linspace(0, np.quantile(subjects.ends - subjects.begins, 0.9), 11)
    return np.maximum(distinct_times(times), 0.0)
