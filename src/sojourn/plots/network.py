"""Arrows between names on a circle: which components drive which, and which states lead to which."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from sojourn.arrays import Floats
from sojourn.jump.state import JumpState
from sojourn.plots.canvas import BLUE, FONT, GREY, INK, RED, Canvas, chosen, describe, inches, literal
from sojourn.plots.curves import LEGEND
from sojourn.plots.effects import Effect, is_zero, short, weight_of

_BEND, _WIDE_BEND = 0.16, 0.36  # the second leaves room for two long labels side by side
_ALONG = np.linspace(0, 1, 49)[:, None]  # where an arrow's curve is sampled
_FEW_ARROWS = 8  # each can list its effects
_MOST_LABELLED_ARROWS = 60
_MOST_LEVEL_NAMES = 20


class Arrow(NamedTuple):
    source: int
    target: int
    label: str
    colour: str = BLUE
    width: float = 1.5
    is_dashed: bool = False


def influence_graph(canvas: Canvas, state: JumpState, rows: list[Effect], component: Any, level: float) -> None:
    graph = state.rates.graph
    names = [node.name for node in graph.nodes]
    by_name: dict[Any, Effect] = {(row["component"], row["from"], row["to"], row["term"]): row for row in rows}
    arcs: dict[tuple[int, int], list[Effect]] = {}
    for effect in state.blueprint.effects:
        transition = graph.transitions[effect.transition]
        row = by_name[(*graph.labels(transition).values(), effect.term)]
        is_plain = len(effect.given) == 1 and not effect.feature
        facts = {"is_plain": is_plain, "is_onward": transition.target > transition.source}
        for parent, _ in effect.given if not is_zero(row) else ():
            arcs.setdefault((parent, transition.node), []).append(row | facts)
    focus = {names.index(name) for name in chosen(component, names, "components")}
    arcs = {pair: own for pair, own in arcs.items() if focus.intersection(pair)}
    shown = sorted(focus.union(*arcs))
    arrows = [
        _influence(
            shown.index(pair[0]),
            shown.index(pair[1]),
            own,
            len(arcs) <= _FEW_ARROWS,
            len(graph.nodes[pair[1]].transitions) > 1,
        )
        for pair, own in arcs.items()
    ]
    if not arrows:
        canvas.remark("There are no influences to show.")
    elif len(arrows) <= _FEW_ARROWS:
        canvas.remark("Each label gives the parent's state, the child's jump, and the hazard ratio.")
    else:
        canvas.remark("An arrow shows the parent's clearest effect on the child, and is wider for a stronger one.")
    ax = draw_network(canvas, [names[i] for i in shown], arrows, "Influences")
    kinds: dict[str, Any] = {
        "drives the child to its later states": (RED, "-", any(each.colour == RED for each in arrows)),
        "holds it in its earlier states": (BLUE, "-", any(each.colour == BLUE for each in arrows)),
        f"{100 * level:g}% interval includes 1": (INK, "--", any(each.is_dashed for each in arrows)),
        "an interaction, or no estimate": (GREY, "-", any(each.colour == GREY for each in arrows)),
    }
    keys = [
        Line2D([], [], color=c, linestyle=dash, label=name) for name, (c, dash, is_used) in kinds.items() if is_used
    ]
    if keys:
        ax.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, **LEGEND)


def draw_network(canvas: Canvas, names: list[str], arrows: list[Arrow], title: str) -> Axes:
    labels, is_level = [literal(name, 28) for name in names], len(names) <= _MOST_LEVEL_NAMES
    is_wordy = any("\n" in arrow.label for arrow in arrows)
    radius = max(3.2 if len(arrows) > 12 else 2.4 if is_wordy else 1.9, 0.027 * len(names))  # the data are in inches
    angles = np.pi / 2 - np.pi * (2 * np.arange(len(names)) - (len(names) % 2 == 0)) / len(names)
    outward = np.column_stack([np.cos(angles), np.sin(angles)])
    points, is_beside = radius * outward, np.abs(outward[:, 0]) > 0.3
    pairs = {arrow[:2] for arrow in arrows}
    ends = [(points[arrow.source], points[arrow.target]) for arrow in arrows]
    bends = [
        _bend(*own, (arrow.target, arrow.source) in pairs, is_wordy, is_level)
        for arrow, own in zip(arrows, ends, strict=True)
    ]
    curves = np.reshape([_curve(*own, bend) for own, bend in zip(ends, bends, strict=True)], (-1, len(_ALONG), 2))
    centres, sizes = _label_places(arrows if len(arrows) <= _MOST_LABELLED_ARROWS else [], curves)
    room = inches(labels, FONT + 1 if is_level else FONT - 1) + 0.2
    margins = np.column_stack([np.where(is_beside, room, room / 2), np.full(len(names), 0.4)]) if is_level else room
    corners = np.vstack([points - margins, points + margins, centres - sizes / 2, centres + sizes / 2, *curves])
    right, low, high = max(np.abs(corners[:, 0]).max(), radius) + 0.1, corners[:, 1].min() - 0.1, corners[:, 1].max()
    (ax,) = canvas.panels(1, (2 * right + 0.2, high - low + 1.0))
    ax.set(xlim=(-right, right), ylim=(low, high + 0.1), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    describe(ax, title)
    ax.plot(*points.T, "o", color=INK, markersize=8 if is_level else 3.5, zorder=3)
    for label, point, (across, up), beside in zip(labels, points, outward, is_beside, strict=True):
        side = "left" if across > 0 else "right"
        style: dict[str, Any] = {"fontsize": FONT + 0.5, "fontweight": "bold", "ha": side, "va": "center"}
        if not is_level:
            style |= {"fontsize": FONT - 1, "fontweight": "normal", "rotation_mode": "anchor"}
            style["rotation"] = np.degrees(np.arctan2(up, across)) + 180 * (side == "right")
        elif not beside:
            across, up = 0, 1 if up > -0.1 else -1
            style |= {"ha": "center", "va": "bottom" if up > 0 else "top"}
        ax.text(point[0] + 0.12 * across, point[1] + 0.12 * up, label, **style)

    for arrow, own, bend in zip(arrows, ends, bends, strict=True):
        _draw_arrow(ax, arrow, *own, bend, is_level)
    for arrow, centre in zip(arrows, centres, strict=False):
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": arrow.colour, "linewidth": 0.6}
        ax.text(centre[0], centre[1], arrow.label, ha="center", va="center", fontsize=FONT - 1, bbox=box, zorder=4)
    return ax


def _bend(start: Floats, end: Floats, is_paired: bool, is_wordy: bool, is_level: bool) -> float:
    normal = (end - start)[::-1] * [1, -1]
    outwards = np.sign(np.round(normal @ (start + end), 6))  # 0 on a diameter
    if is_paired:  # long labels would crowd the middle, so the outer arrow makes most of the room
        return float(_WIDE_BEND * (1 + 0.8 * outwards)) if is_wordy else _BEND
    if is_level:
        return 0.0
    return float(-outwards * 2 * _BEND * (1 - np.hypot(*normal) / (2 * np.hypot(*start))))  # away from the crowded rim


def _curve(start: Floats, end: Floats, bend: float) -> Floats:
    control = (start + end) / 2 + bend * (end - start)[::-1] * [1, -1]
    return (1 - _ALONG) ** 2 * start + 2 * _ALONG * (1 - _ALONG) * control + _ALONG**2 * end


def _draw_arrow(ax: Axes, arrow: Arrow, start: Floats, end: Floats, bend: float, is_bold: bool) -> None:
    patch = FancyArrowPatch(
        tuple(start),
        tuple(end),
        connectionstyle=f"arc3,rad={bend}",
        arrowstyle="-|>",
        mutation_scale=13 if is_bold else 8,
        shrinkA=7 if is_bold else 2,
        shrinkB=9 if is_bold else 3,
        color=arrow.colour,
        linewidth=arrow.width * (1 if is_bold else 0.6),
        linestyle=(0, (3, 2)) if arrow.is_dashed else "-",
    )
    ax.add_artist(patch).set_in_layout(False)


def _label_places(arrows: list[Arrow], curves: Floats) -> tuple[Floats, Floats]:
    """Centres and sizes. A label goes where it covers least of the others and of arrows, and else near the middle."""
    centres, sizes = np.empty((0, 2)), np.empty((0, 2))
    inner = slice(len(_ALONG) // 6, -(len(_ALONG) // 6))
    for index, arrow in enumerate(arrows):
        lines, places = arrow.label.splitlines(), curves[index, inner]
        size = np.array([inches(lines, FONT - 1) + 0.12, 0.14 * len(lines) + 0.08])
        covered = ((size + sizes) / 2 - np.abs(places[:, None] - centres)).clip(min=0).prod(axis=2).sum(axis=1)
        crossed = (np.abs(places[:, None, None] - curves) < size / 2).all(axis=3).any(axis=2).sum(axis=1)
        place = places[np.argmin(1e3 * covered + crossed + np.abs(_ALONG[inner, 0] - 0.5))]
        centres, sizes = np.vstack([centres, place]), np.vstack([sizes, size])
    return centres, sizes


def _influence(parent: int, child: int, effects: list[Effect], in_full: bool, has_several_jumps: bool) -> Arrow:
    def ratio(row: Effect) -> str:
        return "?" if row["estimate"] is None else f"\N{MULTIPLICATION SIGN}{short(row['hazard_ratio'])}"

    effects = sorted(effects, key=lambda row: (row["is_plain"], weight_of(row)), reverse=True)
    lead = effects[0]
    label = ratio(lead) + f" to {literal(lead['to'], 12)}" * has_several_jumps
    if in_full:
        lines = []
        for cause, own in groupby(sorted(effects[:3], key=lambda row: row["term"]), lambda row: row["term"]):
            lines += [literal(cause, 26)]
            lines += [f"{literal(row['from'], 12)} → {literal(row['to'], 12)} {ratio(row)}" for row in own]
        label = "\n".join(lines + [f"and {len(effects) - 3} more"] * (len(effects) > 3))
    if lead["estimate"] is None or not lead["is_plain"]:
        return Arrow(parent, child, label, GREY, 1.0)
    colour = RED if (lead["estimate"] > 0) == lead["is_onward"] else BLUE
    is_doubtful = lead["lower"] is not None and lead["lower"] <= 1 <= lead["upper"]
    return Arrow(parent, child, label, colour, 0.6 + min(1.2 * abs(lead["estimate"]), 2.6), is_doubtful)
