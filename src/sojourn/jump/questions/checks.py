"""The data beside what the fit expects of it. Times count from each subject's first row."""

from typing import Any

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.jump import evidence
from sojourn.jump.possible import check_possible
from sojourn.jump.questions.forecasts import survival
from sojourn.jump.questions.outcomes import Outcomes, as_labels
from sojourn.jump.questions.subjects import Subjects
from sojourn.jump.schedule import checked_times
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
    expected = subjects.answerer.ask(query, outcomes, lambda each: each.states[:, 1:], is_share=True)[0].mean(axis=0)
    counts, observed = observed_shares(subjects, times, outcomes, subjects.cohort.weights)
    labels = {name: each._replace(codes=np.tile(each.codes, len(times))) for name, each in outcomes.labels().items()}
    values = {"count": counts.ravel().astype(int), "observed": observed.ravel(), "expected": expected.ravel()}
    return {"time": times.repeat(len(outcomes))} | labels | values


def observed_shares(subjects: Subjects, times: Floats, outcomes: Outcomes, weights: Floats) -> tuple[Floats, Floats]:
    """Counts and shares, as (times, outcomes). The living are counted in their last state seen.

    The shares weigh them by Kaplan and Meier's survival. Plain shares would overstate death, since the dead stay in
    the count while the living drop out.
    """
    visits, graph = subjects.visits, outcomes.graph
    last_seen = np.full(visits.codes.shape, -1)
    for states, node, cells in zip(last_seen, graph.nodes, visits.codes, strict=True):
        states[:] = np.append(cells, 0)[visits.latest((cells > 0) & (cells <= len(node.states)))] - 1
    elapsed, length, died = (
        visits.time - visits.spread(subjects.begins),
        subjects.ends - subjects.begins,
        _died(subjects),
    )
    counts, observed = np.zeros((2, len(times), len(outcomes)))
    curve, falls = _kaplan_meier(length, died, weights, times)
    last_outcomes = outcomes.of(last_seen[:, subjects.last_rows].T)
    for place, time in enumerate(times):
        states = last_seen[:, visits.starts[:-1] + np.add.reduceat(elapsed <= time, visits.starts[:-1]) - 1].T
        is_dead = died & (length <= time)
        alive, drops = curve.survival[place], falls * is_dead
        for view, found, at_last in zip(outcomes.views, outcomes.of(states), last_outcomes, strict=True):
            is_living = (length >= time) & ~is_dead & (states[:, view] >= 0).all(axis=1)
            living = np.bincount(found[is_living], weights[is_living], len(outcomes))
            counts[place] += np.bincount(np.r_[found[is_living], at_last[is_dead]], minlength=len(outcomes))
            observed[place] += alive * living / (living.sum() or 1) + np.bincount(at_last, drops, len(outcomes))
        observed[place] *= np.nan if time > length.max() else 1.0
    return counts, observed


def survival_check(subjects: Subjects, times: Any, level: float) -> dict[str, Any]:
    times, length, fresh = _times(subjects, times), subjects.ends - subjects.begins, subjects.as_at_first_rows()
    fitted = survival(fresh, fresh.begins[:, None] + times, None)[0, :, :, 0].mean(axis=0)
    curve = _kaplan_meier(length, _died(subjects), subjects.cohort.weights, times)[0]
    seen = {"kaplan_meier": curve.survival} | curve.bounds(normal_quantile(level))
    seen = {name: np.where(times > length.max(), np.nan, values) for name, values in seen.items()}
    return {"time": times, "at_risk": (length >= times[:, None]).sum(axis=1)} | seen | {"fitted": fitted}


def _kaplan_meier(length: Floats, died: Bools, weights: Floats, times: Floats) -> tuple[ProductLimit, Floats]:
    """The curve at `times`, and each subject's share of its fall."""
    distinct, place = np.unique(length, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, weights)[::-1])[::-1]
    whole = ProductLimit.of(np.r_[0, np.bincount(place, died * weights)], np.r_[at_risk[0], at_risk])
    passed = distinct.searchsorted(times, "right")
    falls = (whole.survival[:-1] / at_risk)[place] * died * weights
    return ProductLimit(whole.survival[passed], whole.variance[passed]), falls


def _died(subjects: Subjects) -> Bools:
    return np.logical_or.reduce(evidence.deaths(subjects.visits, subjects.state.rates.graph)[:, subjects.last_rows])


def _times(subjects: Subjects, times: Any) -> Floats:
    if times is None:
        return np.linspace(0, np.quantile(subjects.ends - subjects.begins, 0.9), 11)
    return np.maximum(checked_times(times), 0.0)
