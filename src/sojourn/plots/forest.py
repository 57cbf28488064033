"""Each effect with its interval, one under another."""

from itertools import groupby

import numpy as np
from matplotlib import ticker

from sojourn.arrays import Floats
from sojourn.plots.canvas import BLUE, FONT, GREY, INK, Canvas, describe, inches, literal, plain_log_ticks
from sojourn.plots.effects import MOST_ROWS, Effect, is_zero, scale_name, short, strongest, weight_of
from sojourn.results.display import joined_steps
from sojourn.results.summary import label_of, title_of

_MOST_HEADINGS = 20  # of a forest whose groups are small; beyond, each row names its own


def forest(canvas: Canvas, rows: list[Effect], is_ratio: bool, level: float) -> None:
    shown = [row for row in joined_steps(rows) if not is_zero(row)]
    if zeros := sum(map(is_zero, rows)):
        canvas.remark(f"Not shown: {zeros:,} of {len(rows):,} coefficients, which are exactly 0.")
    if len(shown) > MOST_ROWS:
        canvas.remark(f"The {MOST_ROWS} strongest of {len(shown):,} effects are shown; choose others with terms.")
        shown = [shown[i] for i in strongest([weight_of(row) for row in shown])]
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
    describe(ax, x=scale_name(is_ratio) + (f", with {100 * level:g}% interval" if np.isfinite(lower).any() else ""))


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
