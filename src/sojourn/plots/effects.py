"""Plots of the coefficients, which need only the result: the forest, the map, and effects that change."""

from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker

from sojourn.arrays import Floats
from sojourn.errors import ModelError
from sojourn.optimize.penalties import stem_of
from sojourn.plots.canvas import (
    BLUE,
    FONT,
    GREY,
    INK,
    MOST_PANELS,
    PALE,
    Canvas,
    chosen,
    describe,
    inches,
    literal,
    plain_log_ticks,
)
from sojourn.plots.curves import Line, Panel, draw_bands
from sojourn.results.display import joined_steps
from sojourn.results.result import Result
from sojourn.results.summary import label_of, parameter_rows, title_of

Effect = dict[str, Any]  # a coefficient's row of the summary

MOST_ROWS = 120
_MOST_HEADINGS = 20  # of a forest whose groups are small; beyond, each row names its own
_MOST_IDLE_ROWS = 30  # a longer map leaves out the terms that are 0 everywhere
_MOST_WRITTEN_CELLS = 160


def effects_of(
    result: Result, level: float, terms: Any = None, component: Any = None, event: Any = None
) -> list[Effect]:
    """A factor's name among `terms` stands for all of its dummies."""
    rows: list[Effect] = [row for row in parameter_rows(result, level) if "p_value" in row]
    for key, wanted in (("component", component), ("event", event)):
        if wanted is not None:
            names = chosen(wanted, list(dict.fromkeys(row[key] for row in rows if key in row)), f"{key}s")
            rows = [row for row in rows if row[key] in names]
    if terms is not None:
        names = chosen(terms, list({name: 0 for row in rows for name in (stem_of(row["term"]), row["term"])}), "terms")
        rows = [row for row in rows if row["term"] in names or stem_of(row["term"]) in names]
    return rows


def weight_of(row: Effect) -> float:
    """How much an effect stands out: in standard errors if it has them."""
    return abs(row["estimate"] or 0.0) / (row["se"] or 1.0)


def is_zero(row: Effect) -> bool:
    return row["estimate"] == 0 and row["se"] is None


def short(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e5 else f"{value:#.3g}"


def forest(canvas: Canvas, rows: list[Effect], is_ratio: bool, level: float) -> None:
    shown = [row for row in joined_steps(rows) if not is_zero(row)]
    if zeros := sum(map(is_zero, rows)):
        canvas.remark(f"Not shown: {zeros:,} of {len(rows):,} coefficients, which are exactly 0.")
    if len(shown) > MOST_ROWS:
        canvas.remark(f"The {MOST_ROWS} strongest of {len(shown):,} effects are shown; choose others with terms.")
        shown = [shown[i] for i in _strongest([weight_of(row) for row in shown])]
    lines: list[tuple[str, Effect | None]] = []
    is_headed = len(set(map(title_of, shown))) <= max(_MOST_HEADINGS, len(shown) / 3)
    for title, group in groupby(shown, title_of):
        lines += [(literal(title), None)] * (is_headed and bool(title))
        lines += [(literal(label_of(row)) + f" on {literal(title)}" * (not is_headed), row) for row in group]
    key, null = ("hazard_ratio", 1.0) if is_ratio else ("estimate", 0.0)
    values, lower, upper = (
        np.array([row and row[name] for _, row in lines], float) for name in (key, "lower", "upper")
    )
    texts = [_written(row, key) if row else "" for _, row in lines]
    margins = inches([label for label, row in lines if row]) + inches(texts, FONT - 1)
    (ax,) = canvas.panels(1, (max(3.0 + margins, 5.0), 1.0 + 0.2 * max(len(lines), 3)))

    places = np.arange(len(lines))
    low, high = _limits(values, lower, upper, is_ratio)
    ax.set(xlim=(low, high), ylim=(max(len(lines), 1) - 0.4, -0.6), xscale="log" if is_ratio else "linear")
    ax.axvline(null, color=GREY, linewidth=0.8)
    ax.hlines(places, lower.clip(low, high), upper.clip(low, high), color=BLUE, linewidth=1.4)
    ax.plot(values.clip(low, high), places, "s", color=BLUE, markersize=4)
    for is_cut, edge, marker in ((lower < low, low, "<"), (upper > high, high, ">")):
        if is_cut.any():
            ax.plot(np.full(is_cut.sum(), edge), places[is_cut], marker, color=BLUE, markersize=4, clip_on=False)
    ax.set_yticks([i for i, (_, row) in enumerate(lines) if row], [label for label, row in lines if row])
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", top=len(lines) > 40, labeltop=len(lines) > 40)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#F0F0F0")
    ax.set_axisbelow(True)
    beside = ax.get_yaxis_transform()
    for place, ((label, row), text) in enumerate(zip(lines, texts, strict=True)):
        if row:
            ax.text(1.03, place, text, transform=beside, va="center", fontsize=FONT - 1, color=INK)
        else:
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            ax.text(0, place, label, transform=beside, va="center", fontsize=FONT, fontweight="bold", bbox=box)
    if is_ratio:
        plain_log_ticks(ax.xaxis)
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(4))
        ax.xaxis.set_major_formatter("{x:.3g}")
    describe(ax, x=_scale_name(is_ratio) + (f", with {100 * level:g}% interval" if np.isfinite(lower).any() else ""))


def effect_map(canvas: Canvas, rows: list[Effect], is_ratio: bool) -> None:
    """Terms down, and outcomes, transitions or bins across. A term that does not vary fills all the bins."""
    bins = list(dict.fromkeys(filter(None, map(_bin_of, rows)))) or [""]
    cells = {
        (row["term"], f"{title_of(row)} {bin}".strip()): row
        for row in rows
        for bin in ([_bin_of(row)] if _bin_of(row) else bins)
    }
    terms, columns = ({name: i for i, name in enumerate(dict.fromkeys(names))} for names in zip(*cells, strict=True))
    values, weights = np.full((len(terms), len(columns)), np.nan), np.zeros((len(terms), len(columns)))
    is_lost = np.zeros(values.shape, bool)
    for (term, column), row in cells.items():
        at = terms[term], columns[column]
        values[at], weights[at], is_lost[at] = row["estimate"], weight_of(row), row["estimate"] is None
    down, is_used = _strongest(weights.max(axis=1)), (weights + is_lost).max(axis=1) > 0
    if len(terms) > _MOST_IDLE_ROWS and is_used[down].any():
        down = down[is_used[down]]
    across = _strongest(weights[down].max(axis=0))
    for kept, whole, noun in ((down, terms, "terms"), (across, columns, "columns")):
        if len(kept) < len(whole):
            canvas.remark(f"The {len(kept):,} strongest of {len(whole):,} {noun} are shown.")
    values, is_lost = values[np.ix_(down, across)], is_lost[np.ix_(down, across)]
    if (np.isnan(values) & ~is_lost).any():
        canvas.remark("Grey: not in the model.")
    if is_lost.any():
        canvas.remark("?: the data cannot determine it.")

    is_written = values.size <= _MOST_WRITTEN_CELLS and len(across) <= 12
    width, height = (0.5 if is_ratio else 0.7, 0.28) if is_written else (max(0.15, 2 / len(across)), 0.15)
    left, top = ([literal(name) for name in np.array(list(n))[i]] for n, i in ((terms, down), (columns, across)))
    width = max(width, inches(top) + 0.1) if (inches(top) + 0.1) * len(top) < 5 else width
    is_level = inches(top) < width
    size = (
        max(inches(left) + width * len(across), 2.5) + 1.5,
        max(height * len(down), 1.4) + 0.5 + (0.2 if is_level else inches(top)),
    )
    (ax,) = canvas.panels(1, size)
    sizes = np.abs(values[np.nan_to_num(values) != 0])
    reach = float(np.quantile(sizes, 0.98, method="higher")) if len(sizes) else 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad=PALE)
    image = ax.imshow(values, cmap=colours, vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    font = FONT if is_written else FONT - 1
    ax.set_yticks(range(len(left)), left, fontsize=font)
    ax.set_xticks(range(len(top)), top, fontsize=font, rotation=0 if is_level else 90)
    ax.xaxis.tick_top()
    ax.tick_params(length=0)
    if values.size > 1_000:  # lines for the eye to follow to the names
        ax.hlines(np.arange(4.5, len(down) - 1, 5), -0.5, len(across) - 0.5, color="white", linewidth=0.8)
        ax.vlines(np.arange(4.5, len(across) - 1, 5), -0.5, len(down) - 0.5, color="white", linewidth=0.8)
    ax.spines[:].set_visible(False)
    for i, j in np.argwhere(is_lost | (is_written & (np.nan_to_num(values) != 0))):
        text = "?" if is_lost[i, j] else short(np.exp(min(values[i, j], 700))) if is_ratio else f"{values[i, j]:.2g}"
        colour = "white" if abs(values[i, j]) > 0.55 * reach else INK
        ax.text(j, i, text, ha="center", va="center", fontsize=FONT - 1, color=colour)
    tall = min(1.0, 2.0 / (height * len(down)))
    wide = 0.14 / (size[0] - inches(left) - 1.5)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1 + wide, 1 - tall, wide, tall)))
    ticks = reach * np.linspace(-1, 1, 5)
    shown = np.array([float(f"{value:.2g}") for value in (np.exp(ticks.clip(-700, 700)) if is_ratio else ticks)])
    bar.set_ticks((np.log(shown) if is_ratio else shown).clip(-reach, reach).tolist(), labels=[f"{v:g}" for v in shown])
    bar.ax.tick_params(labelsize=FONT - 1)
    bar.set_label(_scale_name(is_ratio), fontsize=FONT)


def varying(
    canvas: Canvas, rows: list[Effect], is_ratio: bool, level: float, span: tuple[float, float], time: str
) -> None:
    """A panel for each term that varies: over time within `span`, or over the ranks of events."""
    curves = [list(own) for _, own in groupby(filter(_bin_of, rows), lambda row: (title_of(row), row["term"]))]
    if not curves:
        raise ModelError("None of these terms varies. Name others, or see them in the forest.")
    if (used := [own for own in curves if not all(map(is_zero, own))]) and len(used) < len(curves):
        canvas.remark(f"Not shown: {len(curves) - len(used):,} of {len(curves):,} effects, which are 0 throughout.")
    curves = used or curves
    if len(curves) > MOST_PANELS:
        curves.sort(key=_change, reverse=True)
    panels, is_ranked = [], "rank" in curves[0][0]
    for own in canvas.first(curves, "effects, those that change most,", "terms"):
        inner = np.array([row["rank"] - 0.5 if is_ranked else row["start"] for row in own[1:]])
        ends = (0.5, len(own) + 0.5) if is_ranked else _ends(inner, *span)
        keys = ("hazard_ratio" if is_ratio else "estimate", "lower", "upper")
        steps = (np.array([row[key] for row in own], float).repeat(2) for key in keys)
        title = ": ".join(filter(None, [title_of(own[0]), own[0]["term"]]))
        panels.append(Panel(title, [Line("", np.r_[ends[0], inner.repeat(2), ends[1]], *steps)]))
    x = "Subject's event" if is_ranked else time
    for ax in draw_bands(canvas, panels, x, _scale_name(is_ratio), level, log=is_ratio, null=float(is_ratio)):
        if is_ranked:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True, min_n_ticks=1))
            ax.xaxis.set_major_formatter(lambda rank, _: f"{rank:g}{'+' if rank == len(curves[0]) else ''}")


def _ends(cuts: Floats, begin: float, end: float) -> tuple[float, float]:
    """A few late events must not crush the steps, so after several cuts the last piece gets at most half the width."""
    begin = cuts.min(initial=begin)
    return begin, cuts.max(initial=min(end, 2 * cuts[-1] - begin) if len(cuts) > 1 else end)


def _scale_name(is_ratio: bool) -> str:
    return "Hazard ratio" if is_ratio else "Difference in rate"


def _bin_of(row: Effect) -> str:
    return label_of(row | {"term": ""}).lstrip(", ")


def _change(curve: list[Effect]) -> float:
    known = [row for row in curve if row["estimate"] is not None]
    spread = np.median([row["se"] or 1.0 for row in known] or 1.0)
    return float(np.ptp([row["estimate"] for row in known] or 0.0) / spread)


def _strongest(weights: Any) -> Any:
    return np.sort(np.argsort(-np.asarray(weights), kind="stable")[:MOST_ROWS])


def _written(row: Effect, key: str) -> str:
    if row[key] is None:
        return "no estimate"
    interval = "" if row["lower"] is None else f" ({short(row['lower'])} to {short(row['upper'])})"
    return short(row[key]) + interval + " (fixed)" * (row.get("note") == "fixed")


def _limits(values: Floats, lower: Floats, upper: Floats, is_ratio: bool) -> tuple[float, float]:
    """Room for no effect and for every estimate, but not for an interval so wide that it would crush the others."""
    points = np.array([values, lower, upper])
    points = np.log(points.clip(1e-100, 1e100)) if is_ratio else points
    least, most = np.nanmin([0, *points[0]]), np.nanmax([0, *points[0]])
    widths = (points[2] - points[1])[np.isfinite(points[1])]
    slack = max(most - least, 2 * np.median(widths) if len(widths) else 0.0)
    low, high = max(np.nanmin([least, *points[1]]), least - slack), min(np.nanmax([most, *points[2]]), most + slack)
    limits = np.array([low, high]) + np.array([-0.04, 0.04]) * ((high - low) or 10.0)
    return tuple(np.exp(limits.clip(-700, 700)) if is_ratio else limits)
