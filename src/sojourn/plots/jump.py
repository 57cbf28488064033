"""The curves of a jump process. Typical covariates have every term at its median."""

from itertools import groupby
from typing import Any

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import DataError, ModelError, counted
from sojourn.jump.cohort import Cohort
from sojourn.jump.exact.blocks import joint_states
from sojourn.jump.process import JumpProcess
from sojourn.jump.questions.answering import Answerer
from sojourn.jump.questions.checks import observed_shares
from sojourn.jump.questions.intervals import estimate
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.shares import PATHS, simulated_shares
from sojourn.jump.questions.subjects import Subjects
from sojourn.jump.questions.timeline import Query
from sojourn.jump.state import JumpState
from sojourn.plots.canvas import Canvas, chosen
from sojourn.plots.curves import POINTS, Line, Panel, draw_bands, draw_observed, draw_stacks, span_until
from sojourn.plots.effects import short
from sojourn.plots.network import Arrow, draw_network
from sojourn.plots.timeline import Lane, draw_timeline
from sojourn.records.cells import spelled

_MOST_EXACT_STATES = 128  # beyond which drawn paths are as good as a picture needs, and much quicker
_MOST_LINES = 4  # of a component's transitions, before each state gets its own panel


def baseline(canvas: Canvas, model: JumpProcess, component: Any, until: float | None, level: float) -> None:
    state, (begin, end) = model._fit.state, _span(model, until)
    graph, breaks = state.rates.graph, np.concatenate([each.breaks for each in state.blueprint.baselines])
    breaks = breaks[(breaks > begin) & (breaks < end)]
    times = np.unique(np.r_[np.linspace(begin, end, POINTS)[1:], breaks, breaks + 1e-9 * (end - begin)])
    groups: list[tuple[str, list[int]]] = []
    for index in _components(state, component):
        node, own = graph.nodes[index], [k for k, each in enumerate(graph.transitions) if each.node == index]
        by_source = groupby(sorted(own, key=graph.transitions.__getitem__), lambda k: graph.transitions[k].source)
        split = [(f"{node.name}: from {node.states[source]}", list(some)) for source, some in by_source]
        groups += [(node.name, own)] if 0 < len(own) <= _MOST_LINES else split
    groups, rates = list(canvas.first(groups, "panels", "component")), _typical_rates(state, times, level)

    def line(k: int, is_whole: bool) -> Line:
        name = "{from} -> {to}" if is_whole else "to {to}"
        return Line(name.format_map(graph.labels(graph.transitions[k])), times, *rates[:, k])

    names = [node.name for node in graph.nodes]
    panels = [Panel(title, [line(k, title in names) for k in own]) for title, own in groups]
    _say_whose_rates(canvas, state)
    for ax in draw_bands(canvas, panels, model._fit.settings.time, "Rate", level, log=True):
        ax.set_xlim(begin, end)


def transitions(canvas: Canvas, model: JumpProcess, component: Any) -> None:
    state, time = model._fit.state, np.mean(_span(model, None))
    graph, (index, *others) = state.rates.graph, _components(state, component)
    if others:
        raise ModelError("A diagram of transitions shows one component. Name it as component.")
    rates = _typical_rates(state, np.array([time]), None)[0, :, 0]
    arrows = [
        Arrow(each.source, each.target, "?" if np.isnan(rate) else short(rate))
        for each, rate in zip(graph.transitions, rates, strict=True)
        if each.node == index
    ]
    _say_whose_rates(canvas, state)
    when = f" at {model._fit.settings.time} = {time:.3g}" * (state.blueprint.baselines[index].size > 1)
    draw_network(canvas, graph.nodes[index].states, arrows, f"{graph.nodes[index].name}: rates{when}")


def states(canvas: Canvas, model: JumpProcess, data: Any, component: Any, until: float | None) -> None:
    settings, state = model._fit.settings, model._fit.state
    outcomes = _outcomes(canvas, state, component)
    with model._working():
        if data is None:
            times, x = np.linspace(*_span(model, until), POINTS // 2), settings.time
            blank = np.zeros((len(state.rates.graph.nodes), 1), np.int16)
            features = np.eye(1, len(state.blueprint.centre))  # the constant, and then centred columns
            typical = Cohort(np.arange(2), times[:1], blank, blank > 0, features, np.ones(1))
            shares = _expected(model, typical, times - times[0], outcomes)
            covariates = " with typical covariates," * (len(state.blueprint.centre) > 1)
            canvas.remark(f"For a subject{covariates} who starts as the fit's subjects did.")
        else:
            if until is not None and not 0 < until < np.inf:
                raise ModelError(f"until is {until}. Give how far to look past the last visit.")
            times = np.linspace(0, until or np.ptp(_span(model, None)), POINTS // 4)
            who, x = Subjects.read(settings, state, data), f"{settings.time} after the last visit"
            shares = _asked(model, who.future(who.ends[:, None] + times, looks_back=False), outcomes)
            if len(who.ends) > 1:
                canvas.remark(f"The mean forecast for {counted(len(who.ends), 'subject')}.")
    draw_stacks(canvas, _panels(outcomes, times, shares), x, len(outcomes.deaths))


def observed_expected(canvas: Canvas, model: JumpProcess, data: Any, component: Any) -> None:
    settings, outcomes = model._fit.settings, _outcomes(canvas, model._fit.state, component)
    with model._working():
        subjects = Subjects.as_fitted(settings, model._fit.state, data)
        if not (longest := np.quantile(subjects.ends - subjects.begins, 0.9)) > 0:
            raise DataError("Hardly any subject is seen twice in this table, so there is nothing to compare with.")
        times = np.linspace(0, longest, 31)
        expected = _panels(outcomes, times, _expected(model, subjects.as_at_first_rows().cohort, times, outcomes))
        observed = _panels(outcomes, times[::3], observed_shares(subjects, times[::3], outcomes)[1])
    canvas.remark("Expected from first rows alone. The living are observed in their last state seen, which lags.")
    draw_observed(canvas, expected, observed, f"{settings.time} since the first row")


def timeline(canvas: Canvas, model: JumpProcess, data: Any, subject: Any, component: Any) -> None:
    settings, state = model._fit.settings, model._fit.state
    graph, indices = state.rates.graph, _components(state, component)
    outcomes = Outcomes(graph, [[index] for index in indices])
    with model._working():
        name, who = _one_of(Subjects.as_fitted(settings, state, data), subject)
        visits, (begin,), (end,) = who.visits, who.begins, who.ends
        if end == begin:
            raise DataError(f'Subject "{name}" is seen at one time only, so has no timeline. Choose another.')
        seen = visits.time[visits.time <= end]
        # A moment before each row too, so that a jump that is timed there stays sharp.
        times = np.unique(
            np.r_[np.linspace(begin, end + 0.02 * (end - begin), POINTS), seen, seen[1:] - 1e-6 * np.diff(seen)]
        )
        shares = _asked(model, who.throughout(times[None]), outcomes)
    panels = _panels(outcomes, times, shares)
    live = [(i, s, line) for i, own in zip(indices, panels) for s, line in zip(graph.nodes[i].live, own.lines)]  # noqa: B905
    ended = zip(outcomes.deaths, panels[0].lines[len(graph.nodes[indices[0]].live) :], strict=True)
    lanes = []
    for index, value, line in [*live, *((*death, line) for death, line in ended)]:
        node, cells = graph.nodes[index], visits.codes[index]
        is_named = (cells > 0) & node.members[cells, value]
        marks = (visits.time[is_named & (is_sure == (cells <= len(node.states)))] for is_sure in (True, False))
        lanes.append(Lane(node.name, node.states[value], line.y, *marks))
    lanes.sort(key=lambda lane: [node.name for node in graph.nodes].index(lane.component))
    draw_timeline(canvas, lanes, times, f"Subject {name}", settings.time)


def _is_large(state: JumpState) -> bool:
    return joint_states(state.rates.graph, range(len(state.rates.graph.nodes))) > _MOST_EXACT_STATES


def _asked(model: JumpProcess, query: Query, outcomes: Outcomes) -> Floats:
    """(marks after the first, outcomes): the mean chances over the query's subjects."""
    state = model._fit.state
    answerer = Answerer(state, "sampled" if _is_large(state) else "exact", model._fit.settings.random_state)
    chances = answerer.ask(query, outcomes, lambda each: each.states[:, 1:], is_share=True)[0]
    return np.asarray(np.average(chances, axis=0, weights=query.cohort.weights))


def _expected(model: JumpProcess, cohort: Cohort, times: Floats, outcomes: Outcomes) -> Floats:
    """As `_asked`, at `times` after the first rows, which are the only ones to show states."""
    if _is_large(model._fit.state) or cohort.n_subjects > PATHS:
        return simulated_shares(model._fit.state, cohort, times, outcomes, model._fit.settings.random_state)
    begins = cohort.time[cohort.starts[:-1]]
    return _asked(model, Query(cohort, begins, begins[:, None] + np.r_[0, times], looks_back=False), outcomes)


def _one_of(subjects: Subjects, wanted: Any) -> tuple[str, Subjects]:
    visits = subjects.visits
    ids = [spelled(each) for each in visits.ids]
    if wanted is None and len(ids) > 1:
        raise ModelError(f'The table has {len(ids):,} subjects. Name one, as in subject="{ids[0]}".')
    name = ids[0] if wanted is None else spelled(wanted)
    if name not in ids:
        raise DataError(f'{visits.table.name} has no subject "{name}". Spell it as {visits.roles.subject} does.')
    own = visits.take(np.arange(*visits.starts[ids.index(name) :][:2]))
    return name, Subjects(subjects.answerer, own)


def _components(state: JumpState, wanted: Any) -> list[int]:
    names = [node.name for node in state.rates.graph.nodes]
    return [names.index(name) for name in dict.fromkeys(chosen(wanted, names, "components"))]


def _outcomes(canvas: Canvas, state: JumpState, wanted: Any) -> Outcomes:
    """Death shows in every panel, so by default a component that can only die has none of its own."""
    graph, indices = state.rates.graph, _components(state, wanted)
    if wanted is None:
        indices = [index for index in indices if len(graph.nodes[index].live) > 1] or indices[:1]
    return Outcomes(graph, [[index] for index in canvas.first(indices, "components", "component")])


def _panels(outcomes: Outcomes, times: Floats, shares: Floats) -> list[Panel]:
    lines = zip(outcomes.components, outcomes.states, shares.T, strict=True)
    return [Panel(name, [Line(s, times, y) for _, s, y in own]) for name, own in groupby(lines, lambda each: each[0])]


def _typical_rates(state: JumpState, times: Floats, level: float | None) -> Floats:
    """(1 or 3, transitions, times). Each rate is judged by itself, so that a gap in one curve leaves the others."""

    def compute(parameters: Floats) -> Floats:
        return np.exp(state.rates.log_baselines(parameters, times))[..., None]

    return estimate(compute, state, level if state.root else None, is_share=False)[..., 0]


def _say_whose_rates(canvas: Canvas, state: JumpState) -> None:
    held = ["typical covariates"] * (len(state.blueprint.centre) > 1)
    held += ["parents in their first states"] * any(node.parents for node in state.rates.graph.nodes)
    if held:
        canvas.remark(f"Rates are with {' and '.join(held)}.")


def _span(model: JumpProcess, until: float | None) -> tuple[float, float]:
    """The times that the data covered. Where these are not known, enough to pass the cuts and see a few jumps."""
    state = model._fit.state
    if span := model._fit.result.details.get("span"):
        begin, end = span
    else:
        breaks = np.concatenate([each.breaks for each in state.blueprint.baselines])
        stay = np.exp(-np.median(state.rates.log_baselines(state.vector, np.ones(1))))
        begin, end = min(0.0, 1.5 * breaks.min(initial=0.0)), 1.5 * breaks.max(initial=0.0) or min(2 * stay, 1e9)
    return span_until(begin, end, until)
