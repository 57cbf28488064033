"""Hazard ratios, intervals and p-values from a result."""

import math
from statistics import NormalDist
from typing import Any

from sojourn.errors import ModelError, counted, listed
from sojourn.results.result import MEASURES, Result, Row

GROUP_KEYS = ("component", "from", "to", "event")
VALUE_KEYS = ("estimate", "se", "hazard_ratio", "rate", "probability", "lower", "upper", "p_value")


def normal_quantile(level: float) -> float:
    """How many standard errors an interval of this level reaches on each side."""
    if not 0 < level < 1:
        raise ModelError(f"level is {level}. Give a share between 0 and 1, such as 0.95.")
    return NormalDist().inv_cdf((1 + level) / 2)


def group_of(row: Row) -> tuple[Any, ...]:
    return tuple(row.get(key) for key in GROUP_KEYS)


def parameter_rows(result: Result, level: float) -> list[Row]:
    """Every parameter, by transition or outcome.

    `estimate` and `se` are on the scale of the fit: for a baseline that is the log of the rate. `lower` and `upper`
    bound the hazard ratio, rate or probability where the row has one, and the estimate otherwise.
    """
    reach = normal_quantile(level)
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for table in MEASURES:
        for row in result.tables.get(table, []):
            groups.setdefault(group_of(row), []).append(_described(table, row, reach, result.multiplicative))
    return [row for group in groups.values() for row in group]


def summary_rows(result: Result, level: float) -> dict[str, list[Any]]:
    """The summary's columns."""
    rows = parameter_rows(result, level)
    present = dict.fromkeys([*(key for row in rows for key in row), "term", "estimate", "se"])
    labels = [key for key in present if key not in (*GROUP_KEYS, "term", *VALUE_KEYS, "note")]
    keys = [key for key in (*GROUP_KEYS, "term", *labels, *VALUE_KEYS) if key in present] + ["note"]
    return {key: [row.get(key) for row in rows] for key in keys}


def label_of(row: Row) -> str:
    """A parameter's name within its group."""
    label = str(row["term"])
    if row.get("start") is not None and (row["start"] or row.get("end") is not None or label != "baseline"):
        end = f"{row['end']:g}" if row.get("end") is not None else "end"
        label += f" ({row['start']:g}, {end}]"
    return label + (f", event {row['rank']}" if row.get("rank") is not None else "")


def title_of(row: Row) -> str:
    """The transition, component or outcome that a parameter belongs to."""
    if row.get("from") is not None:
        return f"{row['component']}: {row['from']} -> {row['to']}"
    return str(row.get("component") or row.get("event") or "")


def cautions(result: Result) -> list[str]:
    """The doubts about a fit that are worth a warning."""
    missing = [
        (f"{title_of(row)} {label_of(_described(table, row, 0.0, False))}".strip(), str(row.get("note")))
        for table, (value, _) in MEASURES.items()
        for row in result.tables.get(table, [])
        if row[value] is None
    ]
    if not result.converged:
        culprits = [name for name, note in missing if note.startswith("no finite estimate")]
        cause = f" These have no finite estimate: {listed(culprits)}." * bool(culprits)
        return [f"The fit did not converge, so it gives no estimates.{cause}"]
    if missing:
        return [
            f"The data cannot determine {counted(len(missing), 'parameter')}: {listed(name for name, _ in missing)}."
        ]
    return []


def _described(table: str, row: Any, reach: float, multiplicative: bool) -> Row:
    value, error = (row.get(key) for key in MEASURES[table])
    known = value is not None and error is not None
    hidden = (*MEASURES[table], "log_rate", "true", "recorded", "state")
    described = {key: cell for key, cell in row.items() if key not in hidden}
    bounds: list[float | None] = [None, None]
    if table == "coefficients":
        shown = _exp if multiplicative else float
        described |= {"estimate": value, "se": error, "p_value": None}
        if multiplicative:
            described["hazard_ratio"] = None if value is None else _exp(value)
        if known and error > 0:
            bounds = [shown(value + side * reach * error) for side in (-1, 1)]
            described["p_value"] = math.erfc(abs(value / error) / math.sqrt(2))
    elif table == "shape":
        described |= {"estimate": value, "se": error}
        bounds = [value + side * reach * error for side in (-1, 1)] if known else bounds
    elif table == "baseline":
        log_rate = row.get("log_rate")
        described |= {"term": row.get("term", "baseline"), "estimate": log_rate, "se": error, "rate": value}
        if known and log_rate is not None:
            bounds = [_exp(log_rate + side * reach * error) for side in (-1, 1)]
    else:
        term = f"starts as {row['state']}" if table == "initial" else f"{row['true']} recorded as {row['recorded']}"
        described |= {"term": term, "estimate": value, "se": error, "probability": value}
        if known and 0 < value < 1:  # symmetric on the logit scale, so that it stays inside (0, 1)
            logit, spread = math.log(value / (1 - value)), reach * error / (value * (1 - value))
            bounds = [1 / (1 + _exp(-logit - side * spread)) for side in (-1, 1)]
    return described | {"lower": bounds[0], "upper": bounds[1]}


def _exp(power: float) -> float:
    return math.exp(power) if power < 709 else math.inf
