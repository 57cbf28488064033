"""One subject's record: a lane for each state, as thick as the chance of being in it."""

from typing import NamedTuple

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sojourn.arrays import Floats
from sojourn.plots.canvas import FONT, INK, Canvas, describe, inches, literal
from sojourn.plots.curves import LEGEND

_FILL = "#56B4E9"


class Lane(NamedTuple):
    component: str
    state: str
    chance: Floats
    seen: Floats  # the times of the rows that show the state
    perhaps: Floats  # and of those whose code stands for several states, this among them


def draw_timeline(canvas: Canvas, lanes: list[Lane], times: Floats, title: str, x: str) -> None:
    labels = [literal(f"{lane.component}: {lane.state}") for lane in lanes]
    is_few = len(lanes) <= 30
    gaps = np.cumsum(
        [lane.component != other.component for lane, other in zip(lanes, [lanes[0], *lanes], strict=False)]
    )
    places = np.arange(len(lanes)) + 0.4 * gaps
    if any(np.isnan(lane.chance).any() for lane in lanes):
        canvas.remark("Where the data cannot determine a chance, its band is left out.")
    (ax,) = canvas.panels(1, (5.0 + inches(labels), 1.3 + (0.34 if is_few else 0.14) * (places[-1] + 1)))
    dot = {"marker": "o", "linestyle": "", "color": INK, "markersize": 4.5 if is_few else 2.5}
    ax.barh(places, np.ptp(times), 0.9, times[0], color="#F3F3F3")
    for place, lane in zip(places, lanes, strict=True):
        ax.fill_between(times, place - 0.45 * lane.chance, place + 0.45 * lane.chance, color=_FILL, linewidth=0)
    keys: list[Patch | Line2D] = [Patch(color=_FILL, label="chance, given the whole record")]
    for name, face, label in (("seen", INK, "recorded"), ("perhaps", "white", "one of several")):
        marks = [(time, place) for place, lane in zip(places, lanes, strict=True) for time in getattr(lane, name)]
        if marks:
            keys += ax.plot(*np.transpose(marks), markerfacecolor=face, label=label, clip_on=False, **dot)  # type: ignore[arg-type]
    ax.set(xlim=times[[0, -1]], ylim=(places[-1] + 0.6, -0.6))
    ax.set_yticks(places, labels, fontsize=FONT if is_few else FONT - 1)
    ax.tick_params(axis="y", length=0, pad=7)
    ax.tick_params(axis="x", labeltop=not is_few)
    ax.spines["left"].set_visible(False)
    describe(ax, title, x)
    below = ax.transAxes + ax.figure.dpi_scale_trans.inverted()
    height = float(np.ptp(below.transform([(0, 0), (0, 1)])[:, 1]))
    ax.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, -0.5 / height), ncols=3, **LEGEND)
