"""From tables in partitions to a study. Levels, knots, strata and tied times are settled over all of them first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sojourn.arrays import Floats, Ints
from sojourn.engine.progress import report
from sojourn.engine.threads import add
from sojourn.hazards.specification import Specification, require_events
from sojourn.hazards.state import HazardState
from sojourn.hazards.streamed.study import Records, StreamedStudy
from sojourn.hazards.study import Census, refuse_split, roster_of
from sojourn.hazards.varying import OverEvents
from sojourn.records.design import Design, Sighting, coding_of, design_of, variables_of
from sojourn.records.features import Features
from sojourn.records.folds import Roster
from sojourn.records.formula import Term
from sojourn.records.large.partitioning import Partitioned
from sojourn.records.large.portions import Excerpt, numbered
from sojourn.records.scales import Scales
from sojourn.records.sources import Covariates, Source
from sojourn.records.spells import (
    Omissions,
    Roles,
    Spells,
    complete_rows,
    incomplete_rows,
    read_spells,
    read_strata,
    read_times,
)
from sojourn.records.table import Table
from sojourn.records.times import Merges


def streamed_study(
    model: Specification, data: Partitioned, known: HazardState | None, is_fitting: bool, trained: Roster | None
) -> StreamedStudy:
    """As `Specification._study`. Subjects who have other rows among the `trained` are refused."""
    source, name = _source(data.sample), data.sample.name
    roles = model._roles(source)
    terms = model._covariates_in(source, roles, known).terms
    sightings, strata_seen, times = data.tables.total(_Survey(roles, terms, known is None))
    strata = read_strata(_source(Excerpt.joined(strata_seen).table), roles.strata)[1] if roles.strata else [""]
    design = None if known is None else known.design
    if design is None and any(len(each) for each in times):
        pairs = zip(variables_of(terms), zip(*sightings, strict=True), strict=True)
        design = design_of(terms, {variable: coding_of(variable, own) for variable, own in pairs})
    merges = Merges.of(times)

    report("Checking")
    is_ranked = isinstance(model.varying, OverEvents)
    read = data.tables.mapped(_Reader(roles, terms, design, strata, merges, is_ranked, model._check_rows, trained))
    outlines = read.listed(attrgetter("outline"))
    notes = add(each.omissions for each in outlines).notes(name)
    records = read.where([each.census is not None for each in outlines]).viewed(attrgetter("records"))
    outlines = [each for each in outlines if each.census is not None]
    census: Census = add(each.census for each in outlines)
    if is_fitting:
        require_events(name, roles, census.events, census.rows, notes)
    places, n_clusters = None, census.subjects
    if roles.cluster:
        places, n_clusters = numbered([pl.Series(each) for each in records.listed(attrgetter("cluster_labels"))])
    assert design is not None
    # Other partitions would round these otherwise, and a checkpoint would not know the fit's steps again.
    n, scales = records.journal.remembered(["scales"], lambda: [census.n, np.array([each.scales for each in outlines])])
    return StreamedStudy(
        records=records,
        cluster_places=places,
        room=data.room,
        roles=roles,
        strata=strata,
        census=census._replace(n=float(n)),
        end=max(each.end for each in outlines),
        n_clusters=n_clusters,
        features=Scales.joined(census.rows, scales),
        design=design,
        notes=notes,
        criterion=model._criterion,
        frame_kind=data.sample.frame_kind,
        details=data.details,
        **model._terms(design.names, [])._asdict(),
    )


@dataclass(frozen=True)
class _Survey:
    roles: Roles
    terms: Sequence[Term]
    learns_design: bool

    def __call__(self, table: Table) -> tuple[list[list[Sighting]], list[Excerpt], list[Floats]]:
        source, roles, everything = _source(table), self.roles, np.arange(len(table))
        subject = table.subjects(roles.subject) if roles.subject else everything
        entry, stop = read_times(source, roles)
        reasons = incomplete_rows(source, roles, Covariates(source, self.terms).empty_cells(), subject)
        kept = complete_rows(reasons, len(source))
        used = kept[entry[kept] < stop[kept]]
        sightings = [Sighting.of(each, table, used) for each in variables_of(self.terms) if self.learns_design]
        strata = [Excerpt.of_distinct(table, roles.strata, everything)] if roles.strata else []
        return [sightings], strata, [np.unique(np.r_[stop[kept], entry[kept]] if roles.entry else stop[kept])]


class _Outline(NamedTuple):
    omissions: Omissions
    census: Any = None  # if it has a complete row
    end: float = 0.0
    scales: Any = None


class _Read(NamedTuple):
    outline: _Outline
    records: Any = None


@dataclass(frozen=True)
class _Reader:
    roles: Roles
    terms: Sequence[Term]
    design: Design | None
    strata: list[str]
    merges: Merges
    is_ranked: bool
    check_rows: Callable[[Source, Roles, Spells], None]
    trained: Roster | None

    def __call__(self, table: Table) -> _Read:
        source, roles = _source(table), self.roles
        covariates = Covariates(source, self.terms)
        spells, strata, omissions = read_spells(source, roles, covariates.empty_cells(), self.is_ranked, self.merges)
        if not len(spells):
            return _Read(_Outline(omissions))
        self.check_rows(source, roles, spells)
        if self.trained is not None:
            refuse_split(source, roles, spells, self.trained)
        places = {name: place for place, name in enumerate(self.strata)}
        spells = replace(spells, stratum=np.array([places[name] for name in strata], np.int32)[spells.stratum])
        if (np.diff(spells.stratum) < 0).any():
            spells = spells.take(np.argsort(spells.stratum, kind="stable"))
        spells = Spells(*(np.ascontiguousarray(getattr(spells, field.name)) for field in fields(spells)))
        features = Features.of(*covariates.values(self.design, spells.rows))
        census = Census.of(spells, roles, len(self.strata))
        ids = _as_array(table.ids(roles.subject, spells.first_rows)) if roles.subject else None
        labels = (
            _as_array(table.values(roles.cluster, _one_row_each(spells.cluster, spells.rows)))
            if roles.cluster
            else None
        )
        records = Records(spells, features, census, ids, labels, roster_of(source, roles, spells))
        return _Read(_Outline(omissions, census, float(spells.stop.max()), features.summary), records)


def _source(table: Table) -> Source:
    return Source([table], getattr(table, "frame", table), False, {})


def _one_row_each(groups: Ints, rows: Ints) -> Ints:
    found = np.empty(groups.max() + 1, int)
    found[groups] = rows
    return found


def _as_array(labels: pl.Series) -> np.ndarray:
    return labels.to_numpy() if labels.dtype.is_numeric() else labels.cast(pl.String).to_numpy().astype(str)
