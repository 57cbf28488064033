"""The curves of Cox, Aalen and PoissonSieve."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import ticker
from msgspec import structs

from sojourn.errors import counted
from sojourn.hazards.drugs.exposures import Lag
from sojourn.hazards.questions.accumulation import Histories
from sojourn.hazards.questions.checks import HazardRegression
from sojourn.hazards.questions.risk_groups import risk_groups
from sojourn.plots.canvas import INK, Canvas, chosen, describe
from sojourn.plots.curves import LEGEND, POINTS, Line, Panel, draw_bands, draw_stacks, span_until
from sojourn.records.cells import spelled
from sojourn.results.summary import normal_quantile
from sojourn.settings import names_in

_MOST_LINES = 7


def baseline(
    canvas: Canvas,
    model: HazardRegression,
    cumulative: bool | None,
    stratum: Any,
    event: Any,
    until: float | None,
    level: float,
) -> None:
    state, times = model._fit.state, np.linspace(*span(model, until), POINTS)
    cumulative = state.form is None if cumulative is None else cumulative
    strata, ranks = _strata(canvas, model, stratum, _MOST_LINES), range(1, max(state.ranks, 1) + 1)

    def line(name: str, outcome: str, stratum: str, rank: int) -> Line:
        typical, whose = _typical(model, stratum), {"event": outcome, "rank": rank}
        if _is_lost(model, outcome):
            return Line(name, times, times * np.nan)
        if cumulative:
            frame = typical.baseline_cumulative_hazard(times, level=level, stratum="", **whose)  # type: ignore[arg-type]
            return Line.of(name, frame, "time", "cumulative_hazard")
        if state.form is not None:
            return _sieve_rate(name, typical, times, outcome, rank, level)
        smooth = typical.baseline_hazard(stratum="", **whose)  # type: ignore[arg-type]
        reach = normal_quantile(level) * smooth.se
        return Line(name, smooth.times, smooth.hazard, np.maximum(smooth.hazard - reach, 0), smooth.hazard + reach)

    def rank_name(rank: int) -> str:
        return f"event {rank}{'+' * (rank == state.ranks)}" * bool(state.ranks)

    by_rank = len(strata) == 1 and len(ranks) <= _MOST_LINES
    keys = [(name, rank) for name in chosen(event, state.events, "events") for rank in ([0] if by_rank else ranks)]
    panels = [
        Panel(
            _joined(name, _stratum_name(model, strata[0])),
            [line(rank_name(each), name, strata[0], each) for each in ranks],
        )
        if by_rank
        else Panel(
            _joined(name, rank_name(rank)), [line(_stratum_name(model, each), name, each, rank) for each in strata]
        )
        for name, rank in canvas.first(keys, "panels", "event")
    ]
    _say_whose(canvas, model)
    y = "Cumulative hazard" if cumulative else "Hazard" if state.form is not None else "Hazard, smoothed"
    for ax, panel in zip(draw_bands(canvas, panels, time_name(model), y, level), panels, strict=True):
        ax.set_ylim(bottom=min(0.0, *(np.nanmin([0, *each.y]) for each in panel.lines)))


def states(canvas: Canvas, model: HazardRegression, data: Any, event: Any, until: float | None) -> None:
    settings, state = model._fit.settings, model._fit.state
    times, events = np.linspace(*span(model, until), POINTS), chosen(event, state.events, "events")
    if data is None:
        cases = [(name, _typical(model, name), np.zeros((1, len(state.terms)))) for name in _strata(canvas, model)]
        _say_whose(canvas, model)
    else:
        cases = [("", model, data)]
    groups = [state.events] if settings.outcomes == "competing" else [[name] for name in events]
    panels, rows = [], 1
    for (stratum, fit, who), names in canvas.first([(a, b) for a in cases for b in groups], "panels", "event"):
        if len(names) > 1:
            happened = np.array([each.estimate for each in fit.predict_incidence(who, times).values()])
        else:
            happened = 1 - fit.predict_survival(who, times, event=names[0]).estimate[None]
        rows, shares = happened.shape[1], happened.mean(axis=1)
        if data is None and any(_is_lost(model, name) for name in names):
            shares *= np.nan
        lines = [Line("no event", times, 1 - shares.sum(axis=0)), *map(Line, names, [times] * len(names), shares)]
        panels.append(Panel(_joined(names[0] * (len(groups) > 1), stratum and _stratum_name(model, stratum)), lines))
    if rows > 1:
        canvas.remark(f"The mean over {counted(rows, 'row')}.")
    draw_stacks(canvas, panels, time_name(model))


def lags(canvas: Canvas, model: HazardRegression, drug: Any, event: Any, level: float) -> None:
    features, events, is_ratio = lag_features(model), model._fit.state.events, model._fit.result.multiplicative
    keys = [(a, b) for a in chosen(drug, list(features), "drugs") for b in chosen(event, events, "events")]
    panels = []
    for name, outcome in canvas.first(keys, "curves", "drug"):
        breaks = features[name].response().breaks
        at = np.unique(np.r_[np.linspace(breaks[0], breaks[-1], POINTS), breaks, breaks[:-1] + 1e-9 * breaks[-1]])[1:]
        frame = model.lag_curve(name, at, level=level, event=outcome)
        line = Line.of("", frame, "lag", "hazard_ratio" if is_ratio else "estimate")
        panels.append(Panel(_joined(outcome * (len(events) > 1), name), [line]))
    y = f"{'Hazard ratio' if is_ratio else 'Difference in rate'} for one unit"
    draw_bands(canvas, panels, "Time since the dose", y, level, log=is_ratio, null=float(is_ratio))


def observed_expected(canvas: Canvas, model: HazardRegression, data: tuple[Any, Any], event: Any, level: float) -> None:
    events = model._fit.state.events
    names = canvas.first(chosen(event, events, "events"), "outcomes", "event")
    with model._working():
        study = model._study_of(*data)
        found = [risk_groups(study, model._internal_coef(study), events.index(name), level) for name in names]
    if np.isfinite(found[0].lower).any():
        canvas.remark(f"Lines are {100 * level:g}% Poisson intervals.")
    axes = canvas.panels(len(names), (4.8, 3.2) if len(names) == 1 else (3.6, 2.7))
    for ax, name, groups in zip(axes, names, found, strict=True):
        places = np.arange(len(groups.observed)) + 1
        ax.bar(places, groups.expected, 0.7, color="#56B4E9", label="expected")
        ax.vlines(places, groups.lower, groups.upper, color=INK, linewidth=1)
        ax.plot(places, groups.observed, "o", color=INK, markersize=4, label="observed")
        ax.set_ylim(top=1.1 * ax.get_ylim()[1])
        ax.xaxis.set_major_locator(ticker.FixedLocator(places.tolist()))
        ax.legend(loc="upper left", ncols=2, **LEGEND)
        describe(ax, name, "Rows grouped by predicted risk, lowest first", "Events")


def lag_features(model: HazardRegression) -> dict[str, Lag]:
    exposures = model._fit.settings.exposures
    features = [each for each in (exposures.features if exposures else ()) if isinstance(each, Lag)]
    return {drug: each for each in features for drug in each.drugs or model._fit.state.drugs}


def time_name(model: HazardRegression) -> str:
    settings = model._fit.settings
    is_gap = getattr(settings.varying, "clock", None) == "gap"
    return (settings.time or "Time") + " since the previous event" * is_gap


def span(model: HazardRegression, until: float | None = None) -> tuple[float, float]:
    """From 0, or from the first event if entry is late, as on a scale of age, to the last event."""
    times = model.unique_times_
    first, last = (times[0], times[-1]) if len(times) else (0.0, model._fit.state.end)
    is_late = model._fit.settings.entry and 0.1 * last < first < last
    begin = first - 1e-3 * (last - first) if is_late or first < 0 else 0.0
    return span_until(begin, last if last > begin else begin + 1, until)


def _typical(model: HazardRegression, stratum: str) -> HazardRegression:
    """The fit with its columns counted from their typical values, and with `stratum` as the nameless default."""
    fit, twin = model._fit, copy.copy(model)
    strata = ["" if name == stratum else f"not {name}" for name in fit.state.strata]
    state = structs.replace(fit.state, design=None, centre=[0.0] * len(fit.state.terms), strata=strata)
    settings = replace(fit.settings, covariates=None, strata=None, offset=None, exposures=None)
    twin._fitted = replace(fit, settings=settings, state=state)
    return twin


def _sieve_rate(name: str, model: HazardRegression, times: Any, event: str, rank: int, level: float) -> Line:
    """The mean rate over each short cell of time, whose interval is that of the cell's cumulative hazard."""
    state = model._fit.state
    assert state.form is not None
    breaks = np.r_[state.form.breaks, state.cuts]
    edges = np.union1d(times, breaks[(breaks > times[0]) & (breaks < times[-1])])
    edges = edges[np.diff(edges, append=np.inf) > 1e-6 * np.ptp(edges)]
    cells = np.arange(len(edges) - 1)
    stratum, zeros = np.full(len(cells), state.strata.index("")), np.zeros((len(cells), len(state.terms)))
    histories = Histories(cells, edges[:-1], edges[1:], stratum, np.zeros(len(cells)), zeros)
    accumulator = model._accumulator(event, rank)
    curves = model._curves(accumulator, histories, edges[-1], level if accumulator.errors else None)
    rates = [each[:, 0] / np.diff(edges) for each in (curves.estimate, curves.lower, curves.upper) if each is not None]
    is_known = rates[0] > 0  # a piece with no events has no estimate
    return Line(name, edges.repeat(2)[1:-1], *(np.where(is_known, each, np.nan).repeat(2) for each in rates))


def _strata(canvas: Canvas, model: HazardRegression, wanted: Any = None, most: int = 12) -> list[str]:
    state = model._fit.state
    if wanted is not None:
        return chosen([spelled(each) for each in np.atleast_1d(np.array(wanted, object))], state.strata, "strata")
    sizes = np.asarray(state.stratum_subjects)
    if (count := np.count_nonzero(sizes)) > most:
        canvas.remark(f"The {most} largest of {count:,} strata are shown.")
    return [state.strata[i] for i in np.sort(np.argsort(-sizes, kind="stable")[: min(count, most)])]


def _stratum_name(model: HazardRegression, stratum: str) -> str:
    return f"{', '.join(names_in(model._fit.settings.strata))} {stratum}".strip()


def _is_lost(model: HazardRegression, event: str) -> bool:
    """Whether a typical subject's hazard hangs on a coefficient that runs off to infinity.

    It does not if that coefficient only takes away the hazard of an untypical group, which has no events.
    """
    state, rows, outcome = model._fit.state, model._fit.result.tables["coefficients"], model._outcome(event)
    own = (row for row in rows if row.get("event", event) == event and "no finite" in str(row.get("note")))
    terms = [state.terms.index(str(row["term"])) for row in own]
    stopped_at = np.reshape(state.coefficients[outcome], (len(model._bins), -1))
    is_rising = np.isnan(model._coefficients[outcome]) & (stopped_at > 0)
    return bool(np.asarray(state.centre)[terms].any() or is_rising[:, terms].any())


def _say_whose(canvas: Canvas, model: HazardRegression) -> None:
    if terms := model._fit.state.terms:
        is_centred = np.any(model._fit.state.centre)
        canvas.remark(
            "With typical covariates." if is_centred else f"With {'every' if terms[1:] else 'the'} term at 0."
        )


def _joined(*names: str) -> str:
    return ", ".join(filter(None, names))
