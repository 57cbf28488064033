"""What a check finds, and how it is shown."""

import textwrap
from dataclasses import dataclass, field

from sojourn.errors import counted
from sojourn.printable import printable

THIN = 10  # events for each parameter, below which estimates are unsteady

_WIDTH = 100


@dataclass
class Checkup:
    """`problems` stop a fit, and `cautions` do not. With problems, the rest describes the rows that have none."""

    problems: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # rows, by reason
    tables: dict[str, list[list[str | int]]] = field(default_factory=dict)  # by title; the first row is the heading
    is_complete: bool = True  # if not, the problems kept some checks from being made

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        parts = []
        if self.counts:
            counts = ", ".join(counted(count, noun.removesuffix("s")) for noun, count in self.counts.items())
            parts.append([counts + ("" if self.ok else ", with the faulty cells and subjects set aside")])
        if self.left_out:
            parts.append(["Left out:", *(f"  {counted(count, 'row')} {why}" for why, count in self.left_out.items())])
        parts += [[f"{title}:", *_aligned(rows)] for title, rows in self.tables.items()]
        for noun, items in (("caution", self.cautions), ("problem", self.problems)):
            if items:
                parts.append([f"{counted(len(items), noun)}:", *(line for each in items for line in _wrapped(each))])
        if self.ok or not self.is_complete:
            parts.append(["No problems: the model can be fitted." if self.ok else "Put these right, and check again."])
        return "\n\n".join("\n".join(map(printable, lines)) for lines in parts)


def _aligned(rows: list[list[str | int]]) -> list[str]:
    cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]


def _wrapped(item: str) -> list[str]:
    return textwrap.wrap(item, _WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
