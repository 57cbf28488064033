"""What the strength of a penalty does: to the coefficients, and to the held-out loss."""

import warnings
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from msgspec import structs

from sojourn.arrays import Floats
from sojourn.errors import FitWarning
from sojourn.optimize.tuning import CrossValidation
from sojourn.plots.canvas import BLUE, COLOURS, GREY, INK, Canvas, describe, inches, literal, plain_log_ticks
from sojourn.plots.curves import LEGEND, MOST_NAMES, name_ends
from sojourn.results.result import Result
from sojourn.results.summary import label_of, title_of

_REFITS = 12  # along the path of a jump process


def validation_of(result: Result) -> tuple[CrossValidation, float] | None:
    """The curve and the chosen strength: of the penalty, or else of the choice of a graph."""
    for prefix in ("", "graph_"):
        if curve := result.details.get(f"{prefix}cross_validation"):
            arrays = (np.array(curve[name], float) for name in CrossValidation._fields)
            return CrossValidation(*arrays), result.details[f"{prefix}strength"]
    return None


def cross_validation(canvas: Canvas, curve: CrossValidation, strength: float) -> None:
    canvas.remark("The band is one standard error on each side.")
    (ax,) = canvas.panels(1, (5.0, 3.4))
    ax.fill_between(curve.strengths, curve.loss - curve.se, curve.loss + curve.se, color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(curve.strengths, curve.loss, "o-", color=BLUE, markersize=2.5, linewidth=1.2)
    marks: dict[float, list[str]] = {}
    for name, at in (("chosen", strength), ("best", curve.best), ("largest within 1 se", curve.one_se)):
        marks.setdefault(at, []).append(name)
    for (at, names), dashes in zip(marks.items(), ["-", "--", ":"], strict=False):
        ax.axvline(at, color=INK, linestyle=dashes, linewidth=1, label=f"{', '.join(names)}: {at:.3g}")
    describe(ax, y="Held-out loss per subject")
    _strength_axis(ax, curve.strengths)


def hazard_path(model: Any, data: tuple[Any, Any]) -> tuple[Floats, Floats, list[str]]:
    """The strengths, the coefficients as (strengths, lines), and the name of each line."""
    fit = model._fit
    path = fit.settings.path(*data, strengths=None if model.cv_ is None else model.cv_.strengths)
    bins = [model._bins.label(d) for d in range(len(model._bins))] if fit.settings.varying else [{}]
    events = fit.state.events if len(fit.state.events) > 1 else [""]
    names = [_name({"term": term, "event": event} | bin) for term, bin, event in product(path.terms, bins, events)]
    return path.strengths, path.coefs.reshape(len(path.strengths), -1), names


def jump_path(model: Any, data: Any) -> tuple[Floats, Floats, list[str]]:
    """As `hazard_path`, from a fit at each of a few strengths."""
    fit = model._fit
    strength, curve = fit.result.details["strength"], fit.result.details.get("cross_validation")
    tried = curve["strengths"] if curve else [30 * strength, 0.1 * strength]
    strengths = np.unique([*np.geomspace(tried[0], tried[-1], _REFITS), strength])[::-1]
    parents = {each.name: each.parents for each in fit.state.blueprint.components}  # as learned, if they were
    components = [structs.replace(each, parents=parents.get(each.name, ())) for each in fit.settings.components]
    names, coefs = [_name(row) for row in fit.result.tables["coefficients"]], []
    for each in strengths.tolist():
        penalty = structs.replace(fit.settings.penalty, strength=each)
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # it leaves a gap in the line
            rows = replace(fit.settings, components=components, parents=None, penalty=penalty).fit(data).to_dict()
        found = {_name(row): row["estimate"] for row in rows["coefficients"]}
        coefs.append([found.get(name) for name in names])
    return strengths, np.array(coefs, float), names


def path(canvas: Canvas, strengths: Floats, coefs: Floats, names: list[str], result: Result) -> None:
    """The lines that are largest at the fit's strength are named."""
    strength, sizes = result.details["strength"], np.abs(np.nan_to_num(coefs))
    order = np.lexsort((sizes[-1], sizes[np.abs(np.log(strengths / strength)).argmin()]))[::-1]
    order = order[sizes.max(axis=0)[order] > 0]
    order = order[np.sort(np.unique(np.nan_to_num(coefs[:, order]), axis=1, return_index=True)[1])]  # fused bins
    named, others = order[:MOST_NAMES], order[MOST_NAMES:]
    if len(others):
        canvas.remark(f"The {len(named)} largest at the fit's strength are named; {len(others):,} others are grey.")
    (ax,) = canvas.panels(1, (4.6 + inches([literal(names[j]) for j in named]), 3.8))
    faint = [np.column_stack([strengths, coefs[:, j]]) for j in others]
    ax.add_collection(LineCollection(faint, colors="#C8C8C8", linewidths=0.6, rasterized=len(faint) > 300))
    ends = []
    for place, j in enumerate(named):
        colour = COLOURS[place % len(COLOURS)]
        ax.plot(strengths, coefs[:, j], color=colour, linestyle="--" if place >= len(COLOURS) else "-", linewidth=1.4)
        ends.append((coefs[np.isfinite(coefs[:, j]), j][-1], names[j], colour))
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.axvline(strength, color=INK, linewidth=1, label=f"the fit's strength: {strength:.3g}")
    describe(ax, y="Log hazard ratio" if result.multiplicative else "Difference in rate")
    _strength_axis(ax, np.append(strengths, strength))
    if ends:
        name_ends(ax, ends)


def _name(row: Any) -> str:
    return ", ".join(filter(None, [label_of(row), title_of(row)]))


def _strength_axis(ax: Axes, strengths: Floats) -> None:
    ax.set(xscale="log", xlim=(strengths.max() * 1.05, strengths.min() / 1.001), xlabel="Strength of the penalty")
    plain_log_ticks(ax.xaxis)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1.01), ncols=2, **LEGEND)
