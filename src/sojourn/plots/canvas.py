"""Where plots are drawn, and the look that they share. Nothing here changes matplotlib's own settings."""

import textwrap
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib import rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from sojourn.errors import ModelError, suggestion
from sojourn.printable import printable

Item = TypeVar("Item")
Size = tuple[float, float]  # in inches

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
BLUE, RED = COLOURS[:2]
INK, GREY, PALE = "#222222", "#808080", "#DDDDDD"
FONT = 9.0
MOST_PANELS = 24

_LONGEST_NAME = 44


class Canvas:
    """The user's own axes, or else a new pyplot figure."""

    def __init__(self, ax: Any = None) -> None:
        self._given = ax
        self._remarks: list[str] = []

    def panels(self, count: int, size: Size) -> list[Axes]:
        self.axes = self._new_axes(count, size) if self._given is None else list(np.ravel(self._given))
        if len(self.axes) != count or not all(isinstance(each, Axes) for each in self.axes):
            raise ModelError(f"This plot needs {count} matplotlib axes as ax. Give that many, or leave ax out.")
        for ax in self.axes:
            ax.spines[["top", "right"]].set_visible(False)
            ax.tick_params(labelsize=FONT)
        return self.axes

    def remark(self, text: str) -> None:
        """Say what the picture leaves out, or how to read it."""
        self._remarks.append(text)

    def first(self, items: Sequence[Item], what: str, option: str) -> Sequence[Item]:
        if len(items) > MOST_PANELS:
            self.remark(f"{MOST_PANELS} of {len(items):,} {what} are shown; choose others with {option}.")
        return items[:MOST_PANELS]

    def finished(self) -> Any:
        if self._remarks:
            figure: Any = self.axes[0].figure
            width = figure.bbox.width / figure.dpi * (1 if self._given is None else self.axes[0].get_position().width)
            text = literal(textwrap.fill(" ".join(self._remarks), max(30, int(15 * width))), None)
            style: dict[str, Any] = {"fontsize": FONT - 1, "color": INK}
            if self._given is None:
                figure.supxlabel(text, **style)
            else:
                below = self.axes[0].xaxis.label
                self.axes[0].annotate(text, (0.5, -0.4), xycoords=below, ha="center", va="top", **style)
        return self.axes[0] if len(self.axes) == 1 else np.array(self.axes)

    def _new_axes(self, count: int, size: Size) -> list[Axes]:
        from matplotlib import pyplot

        columns = count if count < 4 else 2 if count == 4 else 3 if count < 13 else 4
        rows, margin = -(-count // columns), 0.2 * len(self._remarks)
        figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows + margin), layout="constrained")
        return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


class LoosePanels(Canvas):
    """A figure for each panel, unknown to pyplot, so that a page can lay them out to suit its width."""

    def finished(self) -> Any:
        return [ax.figure for ax in self.axes], self._remarks

    def _new_axes(self, count: int, size: Size) -> list[Axes]:
        return [Figure(size, layout="constrained").add_subplot() for _ in range(count)]


def literal(name: object, longest: int | None = _LONGEST_NAME) -> str:
    """A name that matplotlib will show as it is spelled, less its middle if it is very long."""
    text = printable(str(name)).replace(" -> ", " → ")
    if longest and len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def inches(labels: Collection[str], font: float = FONT) -> float:
    """About how wide the longest label is."""
    return max(map(len, labels), default=0) * font / 125


def describe(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    ax.set_title(literal(title, 70), loc="left", fontsize=FONT + 1, fontweight="bold")
    ax.set_xlabel(literal(x, 70), fontsize=FONT)
    ax.set_ylabel(literal(y, 70), fontsize=FONT)


def plain_log_ticks(axis: Axis) -> None:
    """Ticks such as 0.5, 1 and 2 on a logarithmic axis whose limits are settled."""
    decades = float(np.ptp(np.log10(axis.get_view_interval())))
    if decades < 0.6:
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 3, 5) if decades < 1.1 else (1, 2, 5) if decades < 2.1 else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=7))
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_locator(ticker.NullLocator())


def chosen(wanted: Any, known: Sequence[str], what: str) -> list[str]:
    """All that are `known`, or the one or several that the user named."""
    if wanted is None:
        return list(known)
    names = [str(name) for name in np.atleast_1d(wanted).tolist()]
    for name in names or [""]:
        if name not in known:
            raise ModelError(f'"{name}" is not among this plot\'s {what}. {suggestion(name, known, what)}')
    return names
