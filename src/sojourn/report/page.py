"""The report's text and tables, and the page that holds them."""

import copy
import os
import platform
import re
from dataclasses import replace
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
import polars as pl
import tomli_w
from msgspec import structs

from sojourn import __version__
from sojourn.hazards.questions.checks import HazardRegression
from sojourn.jump.process import JumpProcess
from sojourn.records.frames import frame_of
from sojourn.report import figures
from sojourn.report.checks import checks
from sojourn.report.markup import Html, embedded, facts, tag, wide
from sojourn.results.display import counts_of, details_of, html_table, layout_of
from sojourn.results.export import as_csv
from sojourn.results.replacing import replacing
from sojourn.results.result import Result
from sojourn.results.summary import cautions, summary_rows
from sojourn.settings import plain

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # no script, and nothing from outside
_LIBRARIES = ("numpy", "scipy", "numba", "polars", "pandas", "formulaic", "matplotlib")
_NAMES = {
    "JumpProcess": "Jump process",
    "Cox": "Cox regression",
    "Aalen": "Additive hazards regression",
    "PoissonSieve": "Hazard regression by the sieve",
}


def write_report(model: Any, path: str | os.PathLike[str], data: Any, y: Any) -> None:
    with replacing(path) as draft:  # first, so that a bad path is known before the work
        with matplotlib.style.context("default"):
            page = _page(model, () if data is None else (data, y))
        draft.write_text(page, encoding="utf-8")


def _page(model: Any, given: tuple[Any, ...]) -> str:
    shared, checked = _fit_to_share(model), checks(model, given)  # the checks first, since the data may be at fault
    result, title = shared._fit.result, _NAMES.get(name := type(model).__name__, name)
    sections = {
        "Cautions": _cautions(result),
        "Data": _outline(shared),
        "Model": _model(shared),
        "Estimates": _estimates(result),
        "Plots": figures.plots(shared),
        "Checks of fit": checked,
        "Versions": _versions(),
    }
    anchors = {name: name.split()[0].lower() for name, content in sections.items() if content}
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        tag("title", title),
        tag("style", Html(resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8"))),
    ]
    links = (tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items())
    header = tag("header", tag("h1", title), tag("p", counts_of(result), class_="aside"), tag("nav", *links))
    main = tag("main", *(tag("section", tag("h2", name), *sections[name], id=anchors[name]) for name in anchors))
    return "<!doctype html>\n" + tag("html", tag("head", *head), tag("body", header, main), lang="en")


def _fit_to_share(model: Any) -> Any:
    """The fit as it would be saved, and without the rates of strata whose names a saved state leaves out."""
    fit, twin, state = model._fit, copy.copy(model), model._state_to_save()
    tables = dict(fit.result.tables)
    if getattr(fit.settings, "strata", None):
        endings = {f"{name}]" for name in state.strata}
        for name in tables.keys() & {"baseline", "shape"}:
            tables[name] = [row for row in tables[name] if row["term"].partition("[")[2] in endings]
    twin._fitted = replace(fit, state=state, result=structs.replace(fit.result, tables=tables))
    return twin


def _cautions(result: Result) -> list[Html]:
    warnings = [tag("p", text, class_="warning") for text in cautions(result)]
    notes = [tag("ul", *(tag("li", note) for note in result.notes))] * bool(result.notes)
    return warnings + notes or [tag("p", "None: the fit converged, and every parameter has an estimate.")]


def _outline(model: Any) -> list[Html]:
    settings, state, result = model._fit.settings, model._fit.state, model._fit.result
    found: dict[str, object] = {noun: f"{count:,}" for noun, count in result.counts.items() if noun != "parameters"}
    design = None
    if isinstance(model, JumpProcess):
        if span := result.details.get("span"):
            found[settings.time] = f"{span[0]:.4g} to {span[1]:.4g}"
        for node in state.rates.table_graph.nodes:
            found[f"states of {node.name}"] = ", ".join(node.states)
        design = state.blueprint.features
    elif isinstance(model, HazardRegression):
        found[f"last {settings.time or 'time'}"] = f"{state.end:.4g}"
        for outcome, name in enumerate(state.events if len(state.events) > 1 and not settings.strata else ()):
            if own := [each.events for each in state.baselines if each.outcome == outcome]:
                found[f"events of {name}"] = f"{sum(map(np.sum, own)):,}"
        found["terms"], design = f"{len(state.terms):,}", state.design
    for coding in design.codings if design else ():
        if coding.levels:
            found[f"levels of {coding.variable.expression.columns[0]}"] = ", ".join(coding.levels)
    return [facts(found)]


def _model(model: Any) -> list[Html]:
    result, settings = model._fit.result, _without_none(plain(model._fit.settings._changed_settings()))
    if path := settings.get("exposures", {}).get("table"):
        settings["exposures"]["table"] = Path(path).name  # a folder may name a person
    found = {} if result.loglik is None else {"log-likelihood": f"{result.loglik:.3f}"}
    found |= {"converged": "yes" if result.converged else "no"} | details_of(result)
    text = tomli_w.dumps({"model": result.model} | settings)
    for spread, compact in ((r",\n *\]", "]"), (r"\[\n +", "["), (r",\n +", ", ")):  # a list on one line
        text = re.sub(spread, compact, text)
    return [
        facts(found),
        tag("p", "The settings, as a model file. Those left out have their defaults."),
        tag("pre", text),
    ]


def _without_none(settings: Any) -> Any:
    """TOML says None by saying nothing."""
    if isinstance(settings, dict):
        return {key: _without_none(value) for key, value in settings.items() if value is not None}
    return [_without_none(each) for each in settings] if isinstance(settings, list | tuple) else settings


def _estimates(result: Result) -> list[Html]:
    layout = layout_of(result)
    if not (layout.groups or layout.zeros):
        return [tag("p", "The model has no parameters besides its baseline.")]
    meaning = "HR is the hazard ratio for one unit of a term, and its estimate is the logarithm."
    if not result.multiplicative:
        meaning = "A term's estimate is the events that one unit of it adds in a unit of time."
    if result.tables.get("baseline"):
        meaning += " Baseline rates are at covariates 0, unless a caution says otherwise."
    frame: pl.DataFrame = frame_of(summary_rows(result, 0.95), "polars")
    link = tag("a", "Download as CSV", download="estimates.csv", href=embedded("text/csv", as_csv(frame).encode()))
    return [tag("p", meaning), wide(Html(html_table(layout))), tag("p", *layout.zeros, " ", link)]


def _versions() -> list[Html]:
    versions = {"sojourn": __version__, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    text = "These wrote this page. It holds estimates and sums over subjects, and no identifiers or rows of the data."
    return [facts(versions), tag("p", text, class_="aside")]
