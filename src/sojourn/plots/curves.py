"""Lines with bands, and stacked shares. Each is named at its end, so that no reader has to match colours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from sojourn.arrays import Floats
from sojourn.errors import ModelError
from sojourn.plots.canvas import COLOURS, FONT, GREY, INK, Canvas, describe, inches, literal, plain_log_ticks

POINTS = 201  # on a curve
MOST_NAMES = 12  # at the edge of a panel

_DASHES = ["-", "--", "-.", ":"]
_MARKERS = "os^Dv<>"
_FILLS = ["#56B4E9", "#E69F00", "#009E73", "#F0E442", "#0072B2", "#D55E00", "#CC79A7"]
_ENDED = ["#4D4D4D", "#BBBBBB", "#858585"]
_WIDEST_BAND = 30  # how far past the lines, as a ratio, a band may stretch a logarithmic axis


class Line(NamedTuple):
    name: str
    x: Floats
    y: Floats
    lower: Floats | None = None
    upper: Floats | None = None

    @classmethod
    def of(cls, name: str, frame: Any, x: str, y: str) -> "Line":
        keys = [x, y, *(key for key in ("lower", "upper") if key in frame.columns)]
        return cls(name, *(np.asarray(frame[key], float) for key in keys))

    @property
    def has_band(self) -> bool:
        return self.lower is not None and bool(np.isfinite(self.lower).any())


class Panel(NamedTuple):
    title: str
    lines: list[Line]


def span_until(begin: float, end: float, until: float | None) -> tuple[float, float]:
    if until is not None and not begin < until < np.inf:
        raise ModelError(f"until is {until}, and the curves begin at {begin:g}. Give a later time.")
    return float(begin), float(end if until is None else until)


def axes_for(canvas: Canvas, panels: Sequence[Panel]) -> list[Axes]:
    margin = inches([literal(line.name) for panel in panels for line in panel.lines])
    width, height = (4.6, 3.2) if len(panels) == 1 else (3.2, 2.6)
    width = max(width + margin, 0.7 + inches([literal(panel.title, 70) for panel in panels], FONT + 2))
    return canvas.panels(len(panels), (width, height))


def draw_bands(
    canvas: Canvas, panels: Sequence[Panel], x: str, y: str, level: float, log: bool = False, null: float | None = None
) -> list[Axes]:
    """`null` is the value that means no effect."""
    if any(line.has_band for panel in panels for line in panel.lines):
        canvas.remark(f"Bands are pointwise {100 * level:g}% intervals.")
    if missing := sum(not np.isfinite(line.y).all() for panel in panels for line in panel.lines):
        canvas.remark(f"Where the data cannot determine it, {'a' if missing == 1 else 'each'} curve is left out.")
    axes = axes_for(canvas, panels)
    for ax, (title, lines) in zip(axes, panels, strict=True):
        for place, line in enumerate(lines):
            ax.plot(line.x, line.y, label=literal(line.name), **_style(place))
            if line.lower is not None and line.upper is not None:
                bounds = np.clip([line.lower, line.upper], 1e-150 if log else -1e150, 1e150)
                ax.fill_between(line.x, *bounds, color=_style(place)["color"], alpha=0.15, linewidth=0)
        if null is not None:
            ax.axhline(null, color=GREY, linewidth=0.8, zorder=1)
        ax.set_xlim(min(line.x[0] for line in lines), max(line.x[-1] for line in lines))
        if log:
            _log_scale(ax, lines, null)
        describe(ax, title, x, y)
        _name_lines(ax, lines)
    return axes


def draw_stacks(canvas: Canvas, panels: Sequence[Panel], x: str, terminal: int = 0) -> None:
    """The last `terminal` lines of each panel are grey."""
    for ax, (title, lines) in zip(axes_for(canvas, panels), panels, strict=True):
        shares = np.array([line.y for line in lines])
        colours = [_FILLS[i % len(_FILLS)] for i in range(len(lines) - terminal)]
        colours += [_ENDED[i % len(_ENDED)] for i in range(terminal)]
        names = [line.name for line in lines]
        ax.stackplot(lines[0].x, shares, colors=colours, labels=map(literal, names), edgecolor="white", linewidth=0.6)
        ax.set(xlim=lines[0].x[[0, -1]], ylim=(0, 1))
        describe(ax, title, x, "Probability")
        if np.isnan(shares).any():
            ax.text(0.5, 0.5, "The data cannot\ndetermine this", transform=ax.transAxes, ha="center", fontsize=FONT)
            continue
        middles = shares[:, -1].cumsum() - shares[:, -1] / 2
        largest = np.argsort(-shares[:, -1], kind="stable")[:MOST_NAMES]
        name_ends(ax, [(middles[i], names[i], colours[i]) for i in largest])


def draw_observed(canvas: Canvas, expected: Sequence[Panel], observed: Sequence[Panel], x: str) -> None:
    for ax, (title, lines), seen in zip(axes_for(canvas, expected), expected, observed, strict=True):
        for place, (line, marks) in enumerate(zip(lines, seen.lines, strict=True)):
            style: dict[str, Any] = _style(place) | {"linestyle": "-"}
            ax.plot(line.x, line.y, label=literal(line.name), **style)
            marker = _MARKERS[place % len(_MARKERS)]
            ax.plot(marks.x, marks.y, marker, color=style["color"], markersize=3.5, clip_on=False)
        ax.set(xlim=lines[0].x[[0, -1]], ylim=(0, 1.15 * ax.get_ylim()[1]))
        ax.set_yticks([tick for tick in ax.get_yticks() if tick <= min(1.001, ax.get_ylim()[1])])
        keys = [*ax.plot([], [], "o", color=INK, markersize=3.5), *ax.plot([], [], color=INK)]
        ax.legend(keys, ["observed", "expected"], loc="upper left", ncols=2, **LEGEND)
        describe(ax, title, x, "Share of subjects")
        _name_lines(ax, lines)


LEGEND: dict[str, Any] = {"frameon": False, "fontsize": FONT - 1, "borderaxespad": 0.1, "columnspacing": 1.2}


def name_ends(ax: Axes, ends: list[tuple[float, str, str]]) -> None:
    """Write (height, name, colour) at the right edge, each as near its height as the others allow."""
    from scipy.optimize import isotonic_regression

    ends, _ = sorted(ends), ax.get_ylim()  # asking for the limits settles them
    heights = (ax.transData + ax.transAxes.inverted()).transform([(ax.get_xlim()[1], end[0]) for end in ends])[:, 1]
    heights = heights.clip(0, 1)
    steps = np.arange(len(ends)) * min(1.5 * FONT / (ax.bbox.height * 72 / ax.figure.dpi), 1 / len(ends))
    places = isotonic_regression(heights - steps).x.clip(0.02, 0.98 - steps[-1]) + steps
    for (_, name, colour), height, place in zip(ends, heights, places, strict=True):
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 1.6, "shrinkA": 1, "shrinkB": 1, "relpos": (0, 0.5)}
        where: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (1.07, place), "va": "center"}
        ax.annotate(literal(name), (1, height), arrowprops=leader, fontsize=FONT - 0.5, **where)


def _name_lines(ax: Axes, lines: list[Line]) -> None:
    ends = [
        (line.y[known][-1], line.name, _style(place)["color"])
        for place, line in enumerate(lines)
        if line.name and (known := np.isfinite(line.y)).any()
    ]
    if ends:
        name_ends(ax, sorted(ends)[-MOST_NAMES:])


def _style(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": _DASHES[place % len(_DASHES)], "linewidth": 1.6}


def _log_scale(ax: Axes, lines: list[Line], null: float | None) -> None:
    def positive(arrays: list[Any]) -> Floats:
        values = np.concatenate([[], *(np.ravel(each) for each in arrays if each is not None)])
        return np.asarray(values[(values > 1e-150) & (values < 1e150)])

    centres = positive([null, *(line.y for line in lines)])
    centres = centres if len(centres) else np.ones(1)
    shown = positive([centres, *(bound for line in lines for bound in (line.lower, line.upper))])
    low, high = max(shown.min(), centres.min() / _WIDEST_BAND), min(shown.max(), centres.max() * _WIDEST_BAND)
    margin = max((high / low) ** 0.05, 1.02)
    ax.set_ylim(low / margin, high * margin)
    ax.set_yscale("log")
    plain_log_ticks(ax.yaxis)
