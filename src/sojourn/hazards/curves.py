"""Kaplan-Meier and Nelson-Aalen curves: what the data show without a model."""

from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats, ones
from sojourn.hazards.slots.grids import RiskSets, Stays
from sojourn.hazards.slots.running import accumulated
from sojourn.hazards.varying import Bins
from sojourn.product_limit import ProductLimit
from sojourn.records.frames import frame_of
from sojourn.records.sources import Source
from sojourn.records.spells import Roles, read_spells
from sojourn.results.summary import normal_quantile
from sojourn.settings import names_in


def kaplan_meier(
    data: Any,
    time: str,
    event: str,
    *,
    entry: str | None = None,
    origin: str | None = None,
    day_first: bool | None = None,
    by: str | list[str] | None = None,
    weights: str | None = None,
    level: float = 0.95,
) -> Any:
    """A frame of survival at each event time, in each group of `by`, with Greenwood's error and log-log intervals.

    Whole weights count as repeated rows. With fractional ones that error does not hold, so none is given.
    """
    table = _Table.read(data, Roles(time, [event], entry, weights=weights, origin=origin, day_first=day_first), by)
    curve = ProductLimit.of(table.events, table.at_risk, table.running)
    curve = curve if table.has_errors else curve._replace(variance=curve.survival * np.nan)
    with np.errstate(invalid="ignore"):
        error = curve.survival * np.sqrt(curve.variance)
    return table.frame({"survival": curve.survival, "se": error} | curve.bounds(normal_quantile(level)))


def nelson_aalen(
    data: Any,
    time: str,
    event: str,
    *,
    entry: str | None = None,
    origin: str | None = None,
    day_first: bool | None = None,
    by: str | list[str] | None = None,
    weights: str | None = None,
    level: float = 0.95,
) -> Any:
    """As `kaplan_meier`, for the cumulative hazard, with intervals on the log scale."""
    table = _Table.read(data, Roles(time, [event], entry, weights=weights, origin=origin, day_first=day_first), by)
    with np.errstate(all="ignore"):
        hazard, error = table.running(table.events / table.at_risk), table.error(table.events / table.at_risk**2)
        reach = np.exp(normal_quantile(level) * error / hazard)
    return table.frame({"cumulative_hazard": hazard, "se": error, "lower": hazard / reach, "upper": hazard * reach})


def risk_table(stays: Stays, n_strata: int) -> tuple[RiskSets, Floats, Floats]:
    """The event times, with the weight of the events and of the rows at risk at each."""
    grid = RiskSets(stays, n_strata, every_time=False)
    events = np.bincount(grid.last, stays.weight * stays.event, len(grid)).astype(float)
    return grid, events, grid.gather(ones(len(stays.weight)), np.array(stays.weight))[0][0]


class _Table(NamedTuple):
    grid: RiskSets
    events: Floats
    at_risk: Floats
    groups: list[str] | None
    has_errors: bool
    frame_kind: str

    @classmethod
    def read(cls, data: Any, roles: Roles, by: str | list[str] | None) -> "_Table":
        roles = roles._replace(strata=names_in(by))
        source = Source.open(data, wanted=roles.columns)
        spells, groups, omissions = read_spells(source, roles, {})
        omissions.require_rows(source.table.name)
        table = risk_table(next(Bins().cells(spells, 0)).stays, len(groups))
        return cls(*table, groups if by else None, not (spells.weight % 1).any(), source.table.frame_kind)

    def running(self, values: Floats) -> Floats:
        return accumulated(self.grid.starts, np.where(self.events > 0, values, 0)[None])[0]

    def error(self, variances: Floats) -> Floats:
        return np.sqrt(self.running(variances)) if self.has_errors else np.full(len(variances), np.nan)

    def frame(self, curves: dict[str, Floats]) -> Any:
        columns = {} if self.groups is None else {"group": np.repeat(self.groups, np.diff(self.grid.starts))}
        columns |= {"time": self.grid.times, "at_risk": self.at_risk, "events": self.events} | curves
        return frame_of({key: values[self.events > 0] for key, values in columns.items()}, self.frame_kind)
