"""Prescriptions, and the features that sum over a subject's earlier doses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Floats, Ints
from sojourn.engine.kernel import kernel
from sojourn.errors import DataError, ModelError, listed, suggestion
from sojourn.hazards.drugs.exposures import CurrentDose, Exposures, Feature, Lag, Response
from sojourn.records.linking import linked
from sojourn.records.reading import read_table

MAX_DRUGS = 2_000

_STEPS_A_WINDOW = 40
_STEPS_IN_FOLLOW_UP = 200


class Doses(NamedTuple):
    """In order of drug, subject and time. `end` is None for doses that are amounts."""

    names: list[str]
    drug: Ints
    subject: Ints
    time: Floats
    amount: Floats
    end: Floats | None

    @classmethod
    def read(cls, settings: Exposures, data: Any, column: str | None, ids: pl.Series, owner: str | None) -> "Doses":
        """The doses of the subjects with these `ids`, or with no `column`, of one. Others are refused if `owner` is."""
        if data is None and settings.table is None:
            raise ModelError("exposures needs its prescriptions. Set its table, or pass a pair (rows, prescriptions).")
        columns = [name for name in (settings.time, settings.drug, settings.dose, settings.end) if name]
        table = read_table(settings.table if data is None else data, columns)
        subject = np.zeros(len(table), int) if column is None else linked(table, column, ids, owner)
        for name in columns:
            remedy = "Fill it in; a prescription that is still running may end with follow-up, or any time later."
            table.refuse(np.flatnonzero(table.empty(name)), name, "", remedy if name == settings.end else "Fill it in.")
        for name in filter(None, (settings.time, settings.end)):
            if table.is_date(name):
                raise DataError(
                    f"{table.name}: {name} holds dates. Give it on the model's time scale, which for rows with dates "
                    "is years since the subject's origin or first entry."
                )
        drug, names = table.labels(settings.drug) if settings.drug else (np.zeros(len(table), int), ["dose"])
        if len(names) > MAX_DRUGS:
            raise DataError(f"{table.name} has {len(names):,} drugs, and may have {MAX_DRUGS:,}. Group them.")
        time, amount = table.numbers(settings.time), np.ones(len(table))
        if settings.dose:
            amount = table.numbers(settings.dose)
            table.refuse(np.flatnonzero(amount < 0), settings.dose, ", which is negative", "Give doses of 0 or more.")
        order = np.lexsort((time, subject, drug))
        order, end = order[subject[order] >= 0], None
        if settings.end:
            end = table.numbers(settings.end)
            remedy = "A dose is taken from just after its time until its end: for one day, add 1 to the end."
            table.refuse(np.flatnonzero(end <= time), settings.end, f", which is not after {settings.time}", remedy)
        return cls(names, drug[order], subject[order], time[order], amount[order], None if end is None else end[order])

    def of(self, name: str) -> "Doses":
        code = self.names.index(name) if name in self.names else -1
        own = slice(*np.searchsorted(self.drug, [code, code + 1]))
        end = None if self.end is None else self.end[own]
        return Doses([name], self.drug[own], self.subject[own], self.time[own], self.amount[own], end)


class Signal(NamedTuple):
    """One feature of one drug: the sum of amount * (response(t - time) - response(t - end)) over earlier doses."""

    feature: Feature
    doses: Doses
    response: Response
    end: Floats

    @classmethod
    def of(cls, feature: Feature, doses: Doses) -> "Signal":
        response, end = feature.response(), doses.end
        if end is None:
            end = np.full(len(doses.time), np.inf)
            if isinstance(feature, CurrentDose):  # doses given at one time add up, until the next time
                keys = doses.subject + 1j * doses.time
                later = np.searchsorted(keys, keys, side="right")
                end = np.where(np.r_[doses.subject, -1][later] == doses.subject, np.r_[doses.time, 0][later], end)
        elif not isinstance(feature, CurrentDose):
            response = response.integral()
        return cls(feature, doses, response, end)

    @property
    def settled(self) -> Floats:
        """When each dose stops changing the feature."""
        return np.where(np.isfinite(self.end), self.end, self.doses.time) + self.response.breaks[-1]

    def left(self) -> Floats:
        """What each dose leaves in the feature once it has settled. A curve of several columns is left with nothing."""
        level, slope = np.append(self.response.powers[-1, :, 0], 0.0)[:2]
        is_ended = np.isfinite(self.end)
        return self.doses.amount * np.where(is_ended, slope * (self.settled - self.doses.time), level)

    def steps(self) -> tuple[Ints, Floats]:
        """The subjects and times at which the feature jumps, or a dose begins to count."""
        doses = self.doses
        lags = self.response.breaks if self.response.is_stepwise else np.zeros(1)
        ended = np.isfinite(self.end) & self.response.is_stepwise
        times = np.r_[doses.time, self.end[ended]][:, None] + lags
        return np.repeat(np.r_[doses.subject, doses.subject[ended]], len(lags)), times.ravel()

    def stretches(self) -> tuple[Ints, Floats, Floats]:
        """The subjects' stretches of time, apart from one another, in which the feature moves."""
        doses = self.doses
        reach = (
            pl.DataFrame({"s": doses.subject, "t": self.settled})
            .select(pl.col("t").cum_max().over("s"))["t"]
            .to_numpy()
        )
        is_first = (np.diff(doses.subject, prepend=-1) != 0) | (doses.time > np.roll(reach, 1))
        return doses.subject[is_first], doses.time[is_first], reach[np.roll(is_first, -1)]

    def values(self, subject: Ints, before: Floats, at: Floats) -> Floats:
        """(len(subject), columns): the feature `at` these times, from the doses `before` those. Sorted by subject."""
        doses, out = self.doses, np.zeros((len(subject), self.response.powers.shape[2]))
        lasts = self.response.powers[-1].any() and not np.isfinite(self.end).all()
        spent = np.full(len(self.end), np.inf) if lasts or self.response.powers[-1, 1:].any() else self.settled
        _convolve(subject, before, at, doses.subject, doses.time, self.end, spent, doses.amount, *self.response, out)
        return out


def signals(settings: Exposures, doses: Doses, drugs: Sequence[str]) -> list[Signal]:
    found = [Signal.of(each, doses.of(drug)) for each in settings.features for drug in each.drugs or drugs]
    stems = [f"{signal.feature.name}({signal.doses.names[0]})" for signal in found]
    if len(set(stems)) < len(stems):
        twice = sorted({stem for stem in stems if stems.count(stem) > 1})
        raise ModelError(f"exposures makes {listed(twice)} twice. Give each drug one feature of a kind.")
    return found


def drugs_in(settings: Exposures, doses: Doses) -> list[str]:
    present = [doses.names[code] for code in np.unique(doses.drug)]
    if not present:
        raise DataError("The prescriptions have no dose for any subject. Check their ids.")
    for drug in (drug for feature in settings.features for drug in feature.drugs or () if drug not in present):
        raise ModelError(f'exposures names the drug "{drug}", which has no doses. {suggestion(drug, present, "drugs")}')
    return present


def default_step(moving: list[Signal], end: float) -> float:
    """The length of the steps over which features that move are held, if follow-up lasts until `end`."""
    windows = [signal.feature.window - signal.feature.minimum for signal in moving if isinstance(signal.feature, Lag)]
    return min(windows) / _STEPS_A_WINDOW if windows else end / _STEPS_IN_FOLLOW_UP


@kernel
def _convolve(
    subject: Ints,
    before: Floats,
    at: Floats,
    taker: Ints,
    time: Floats,
    end: Floats,
    spent: Floats,
    amount: Floats,
    breaks: Floats,
    powers: Floats,
    out: Floats,
) -> None:
    """out[i] += amount * (response(at[i] - time) - response(at[i] - end)) over subject[i]'s doses before[i].

    After `spent`, a dose adds exactly nothing.
    """
    own = live = 0
    for i in range(len(subject)):
        while own < len(taker) and taker[own] < subject[i]:
            own += 1
        if live < own or (i > 0 and at[i] < at[i - 1]):
            live = own
        while live < len(taker) and taker[live] == subject[i] and spent[live] < at[i]:
            live += 1
        for dose in range(live, len(taker)):
            if taker[dose] != subject[i] or time[dose] >= before[i]:
                break
            for side in range(2 if at[i] <= spent[dose] else 0):
                lag, piece = at[i] - (end[dose] if side else time[dose]), len(breaks) - 1
                while piece >= 0 and lag <= breaks[piece]:
                    piece -= 1
                factor = -amount[dose] if side else amount[dose]
                for k in range(powers.shape[1] if piece >= 0 else 0):
                    for column in range(powers.shape[2]):
                        out[i, column] += factor * powers[piece, k, column]
                    factor *= lag - breaks[piece]
