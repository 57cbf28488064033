"""TOML with comments. Names from a table can neither end a comment nor start a setting."""

import json
import re
import textwrap
from typing import Any

from sojourn.printable import printable

_WIDTH = 100


class Page:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self.lines) + "\n"

    def comment(self, text: str) -> None:
        self.lines += textwrap.wrap(printable(text), _WIDTH, initial_indent="# ", subsequent_indent="# ")

    def gap(self, heading: str | None = None) -> None:
        self.lines += ["", heading] if heading else [""]

    def set(self, key: str, value: Any, remark: str = "") -> None:
        self._line(f"{key} = {_toml(value)}", remark)

    def offer(self, key: str, value: Any, remark: str = "") -> None:
        """A setting that is commented out."""
        self._line(f"# {key} = {_toml(value)}", remark)

    def _line(self, setting: str, remark: str) -> None:
        beside = f"{setting:24}  # {' '.join(printable(remark).split())}"
        if not remark or len(beside) > _WIDTH:
            self.comment(remark)
            beside = setting
        self.lines.append(beside)


def formula_of(names: list[str]) -> str | list[str]:
    """A list takes any name as it stands."""
    return " + ".join(names) if all(re.fullmatch(r"[^\W\d][\w.]*", name) for name in names) else names


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key if key.isidentifier() else _toml(key)} = {_toml(each)}" for key, each in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    text = json.dumps(value, ensure_ascii=False)
    return "".join(mark if mark.isprintable() else f"\\U{ord(mark):08X}" for mark in text)
