"""A result for people to read: one layout, set as text or as HTML."""

import textwrap
from html import escape
from itertools import groupby
from typing import Any, NamedTuple

from sojourn.printable import printable
from sojourn.results.result import Result, Row
from sojourn.results.summary import cautions, label_of, parameter_rows, title_of

_WIDTH = 100


class _Line(NamedTuple):
    label: str
    cells: list[str]
    note: str


class Layout(NamedTuple):
    outline: list[str]
    headings: list[str]
    groups: list[tuple[str, list[_Line]]]
    notes: list[str]
    zeros: list[str]  # a note on the rows that are not shown, if there are any


def as_text(result: Result) -> str:
    layout = layout_of(result)
    lines = [line for _, group in layout.groups for line in group]
    label_width = max((len(line.label) for line in lines), default=0)
    widths = [max(map(len, cells)) for cells in zip(layout.headings, *(line.cells for line in lines), strict=True)]

    def aligned(line: _Line) -> str:
        cells = [cell.rjust(width) for cell, width in zip(line.cells, widths, strict=True)]
        return "  ".join(["", line.label.ljust(label_width), *(cells if any(line.cells) else []), line.note]).rstrip()

    text = [*layout.outline, "", aligned(_Line("", layout.headings, ""))]
    for title, group in layout.groups:
        text += [title] * bool(title) + [aligned(line) for line in group]
    for note in layout.notes + layout.zeros:
        text += ["", *textwrap.wrap(note, _WIDTH)]
    return "\n".join(map(printable, text))


def as_html(result: Result) -> str:
    layout = layout_of(result)
    notes = "".join(f"<p>{escape(note)}</p>" for note in layout.notes + layout.zeros)
    outline = "<br>".join(map(escape, layout.outline))
    # The classes keep a notebook from reading "$a$" as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{outline}</p>{html_table(layout)}{notes}</div>'


def html_table(layout: Layout) -> str:
    left, span = 'style="text-align:left"', len(layout.headings)
    rows = ["<th></th>" + "".join(f"<th>{heading}</th>" for heading in layout.headings) + "<th></th>"]
    for title, group in layout.groups:
        rows += [f'<th {left} colspan="{span + 2}">{escape(title)}</th>'] * bool(title)
        for line in group:
            cells = "".join(f"<td>{escape(cell)}</td>" for cell in line.cells)
            rows.append(f"<td {left}>{escape(line.label)}</td>{cells}<td {left}>{escape(line.note)}</td>")
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def counts_of(result: Result) -> str:
    return ", ".join(f"{count:,} {noun}" for noun, count in result.counts.items())


def details_of(result: Result) -> dict[str, str]:
    """The details that are single numbers or words."""
    return {
        name.replace("_", " "): _number(value, 4) if isinstance(value, float) else str(value)
        for name, value in result.details.items()
        if isinstance(value, str | int | float)
    }


def p_text(p: Any) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def layout_of(result: Result) -> Layout:
    facts = [] if result.loglik is None else [f"log-likelihood {result.loglik:.3f}"]
    facts.append("converged" if result.converged else "NOT CONVERGED")
    facts += [f"{name} {value}" for name, value in details_of(result).items()]
    rows = joined_steps(parameter_rows(result, level=0.95))
    shown = [row for row in rows if not (row["estimate"] == 0 and row["se"] is None and not row.get("note"))]
    notes = cautions(result) + result.notes
    zeros = [f"Not shown: {len(rows) - len(shown):,} coefficients that are exactly 0."] * (len(shown) < len(rows))
    scales = {"hazard_ratio": "HR", "rate": "rate", "probability": "prob."}
    scale = " / ".join(name for key, name in scales.items() if any(key in row for row in shown))
    headings = [scale] * bool(scale) + ["95% interval", "estimate", "se", "p"]
    groups = [(title, [_line(row, bool(scale)) for row in group]) for title, group in groupby(shown, title_of)]
    lines = [line for _, group in groups for line in group]
    if lines and not any(line.cells[-2] for line in lines):  # with no errors there are no intervals or p-values
        for cells in [headings, *(line.cells for line in lines)]:
            cells[-4:] = [cells[-3]]
    return Layout([f"{result.model}: {counts_of(result)}", *_lines(facts)], headings, groups, notes, zeros)


def joined_steps(rows: list[Row]) -> list[Row]:
    """Join neighbouring pieces of time that have the very same estimate."""
    joined: list[Row] = []
    for row in rows:
        last = joined[-1] if joined else {}
        follows = row.get("start") is not None and last.get("end") == row["start"] and row["estimate"] is not None
        if follows and last | {"start": row["start"], "end": row.get("end")} == row:
            joined[-1] = last | {"end": row.get("end")}
        else:
            joined.append(row)
    return joined


def _lines(facts: list[str]) -> list[str]:
    """Break between facts, never inside one."""
    lines = facts[:1]
    for fact in facts[1:]:
        lines[-1:] = [f"{lines[-1]}, {fact}"] if len(lines[-1] + fact) < _WIDTH - 2 else [f"{lines[-1]},", fact]
    return lines


def _line(row: Row, has_scale: bool) -> _Line:
    value = next((row[key] for key in ("hazard_ratio", "rate", "probability") if key in row), None)
    interval = "" if row["lower"] is None else f"{_number(row['lower'])} to {_number(row['upper'])}"
    cells = [interval, _number(row["estimate"]), _number(row["se"]), p_text(row.get("p_value"))]
    cells = [_number(value)] * has_scale + cells
    return _Line(label_of(row), cells, str(row.get("note") or ""))


def _number(value: Any, digits: int = 3) -> str:
    return "" if value is None else f"{value:#.{digits}g}".removesuffix(".")
