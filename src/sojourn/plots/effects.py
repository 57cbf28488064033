"""The coefficients that a plot shows, and how it ranks and writes them."""

from typing import Any

import numpy as np

from sojourn.optimize.penalties import stem_of
from sojourn.plots.canvas import chosen
from sojourn.results.result import Result
from sojourn.results.summary import label_of, parameter_rows

Effect = dict[str, Any]  # a coefficient's row of the summary

MOST_ROWS = 120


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


def scale_name(is_ratio: bool) -> str:
    return "Hazard ratio" if is_ratio else "Difference in rate"


def bin_of(row: Effect) -> str:
    return label_of(row | {"term": ""}).lstrip(", ")


def strongest(weights: Any) -> Any:
    return np.sort(np.argsort(-np.asarray(weights), kind="stable")[:MOST_ROWS])
