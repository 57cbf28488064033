"""Effects against time, or against the rank of an event."""

from itertools import groupby

import numpy as np
from matplotlib import ticker

from sojourn.arrays import Floats
from sojourn.errors import ModelError
from sojourn.plots.canvas import MOST_PANELS, Canvas
from sojourn.plots.curves import Line, Panel, draw_bands
from sojourn.plots.effects import Effect, bin_of, is_zero, scale_name
from sojourn.results.summary import title_of


def varying(
    canvas: Canvas, rows: list[Effect], is_ratio: bool, level: float, span: tuple[float, float], time: str
) -> None:
    """A panel for each term that varies: over time within `span`, or over the ranks of events."""
    curves = [list(own) for _, own in groupby(filter(bin_of, rows), lambda row: (title_of(row), row["term"]))]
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
    for ax in draw_bands(canvas, panels, x, scale_name(is_ratio), level, log=is_ratio, null=float(is_ratio)):
        if is_ranked:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True, min_n_ticks=1))
            ax.xaxis.set_major_formatter(lambda rank, _: f"{rank:g}{'+' if rank == len(curves[0]) else ''}")


def _ends(cuts: Floats, begin: float, end: float) -> tuple[float, float]:
    """A few late events must not crush the steps, so after several cuts the last piece gets at most half the width."""
    begin = cuts.min(initial=begin)
    return begin, cuts.max(initial=min(end, 2 * cuts[-1] - begin) if len(cuts) > 1 else end)


def _change(curve: list[Effect]) -> float:
    known = [row for row in curve if row["estimate"] is not None]
    spread = np.median([row["se"] or 1.0 for row in known] or 1.0)
    return float(np.ptp([row["estimate"] for row in known] or 0.0) / spread)
