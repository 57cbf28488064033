"""The settings that Cox, Aalen and PoissonSieve share, and how they turn data into a `Study`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np

from sojourn.arrays import Bools, Ints
from sojourn.errors import DataError, ModelError, counted, listed
from sojourn.estimator import Estimator
from sojourn.hazards.criterion import Criterion
from sojourn.hazards.drugs.exposures import Exposures, Lag, LagBins
from sojourn.hazards.state import HazardState
from sojourn.hazards.study import BaseStudy, Census, Study
from sojourn.hazards.varying import Bins, OverEvents, OverTime
from sojourn.optimize.kinds import AnyPenalty
from sojourn.optimize.penalties import Nuclear, TotalVariation, find_terms
from sojourn.optimize.proximal import Method
from sojourn.records.features import Features
from sojourn.records.formula import Formula, columns_of, parse_formula, uses_rest
from sojourn.records.sources import SAMPLE_WEIGHT, Covariates, Source, matrix_of
from sojourn.records.spells import Roles, Spells, read_spells
from sojourn.settings import names_in

if TYPE_CHECKING:
    from sojourn.hazards.drugs.exposed import Exposed

AnyStudy = TypeVar("AnyStudy", bound=BaseStudy)


class Terms(NamedTuple):
    terms: list[str]
    runs: list[Ints]
    groups: Ints
    steady: Bools


@dataclass(eq=False, repr=False, kw_only=True)
class Specification(Estimator[HazardState]):
    state_type = HazardState
    _sees_only_event_times = False  # whether the loss needs covariates only when there is an event

    time: str | None = None
    event: str | list[str] | None = None
    entry: str | None = None
    origin: str | None = None
    day_first: bool | None = None
    subject: str | None = None
    covariates: Formula = None
    strata: str | list[str] | None = None
    weights: str | None = None
    offset: str | None = None
    cluster: str | None = None
    robust: bool | None = None
    outcomes: Literal["recurrent", "first", "competing"] | None = None
    penalty: AnyPenalty | None = None
    varying: OverTime | OverEvents | None = None
    exposures: Exposures | None = None
    solver: Method = "auto"
    random_state: int = 0

    @property
    def _criterion(self) -> Criterion:
        raise NotImplementedError

    def _check_rows(self, source: Source, roles: Roles, spells: Spells) -> None:
        """Refuse rows that this model cannot take."""

    def _prepared(self, study: AnyStudy, known: HazardState | None, is_fitting: bool) -> AnyStudy:
        """A model's last word on the study."""
        return study

    def _study(
        self, X: Any, y: Any, sample_weight: Any, known: HazardState | None = None, is_fitting: bool = False
    ) -> Study:
        """Read and check data. Given a `known` fit, code it as that fit's was, and leave the covariates' scale."""
        is_fitting = is_fitting or known is None
        self._refuse_mismatches()
        source = self._source(X, y, sample_weight)
        roles = self._roles(source)
        source.table.read_ahead(self._columns, self.subject)
        covariates = self._covariates_in(source, roles, known)
        ranked = isinstance(self.varying, OverEvents)
        spells, strata, omissions = read_spells(source, roles, covariates.empty_cells(), ranked)
        notes = omissions.notes(source.table.name)
        if is_fitting:
            require_events(source.holding(roles.events[0]).name, roles, spells.events.sum(axis=1), len(spells), notes)
        self._check_rows(source, roles, spells)
        design = covariates.design(spells.rows) if known is None else known.design
        matrix, rows = covariates.values(design, spells.rows)
        names = [f"x{j}" for j in range(matrix.shape[1])] if design is None else design.names
        drugs: list[str] = []
        step = 0.0
        make_study: Callable[..., Study] = Study
        if self.exposures is not None:
            spells, matrix, rows, drugs, step, make_study = self._exposed(
                source, spells, matrix_of(matrix, rows), known
            )
            notes += [f"Exposure features that move continuously are held over steps of {step:.3g}."] * bool(step)
        study = make_study(
            source=source,
            roles=roles,
            spells=spells,
            strata=strata,
            census=Census.of(spells, roles, len(strata)),
            end=float(spells.stop.max()),
            n_clusters=int(spells.cluster.max()) + 1,
            covariates=matrix,
            matrix_rows=rows,
            features=Features.of(matrix, rows, rounded=known is None and self._is_penalised),
            design=design,
            notes=notes,
            omissions=omissions,
            criterion=self._criterion,
            frame_kind=source.table.frame_kind,
            drugs=drugs,
            step=step,
            **self._terms(names, drugs)._asdict(),
        )
        return self._settled(study, known, is_fitting)

    def _exposed(self, source: Source, spells: Spells, matrix: Any, known: HazardState | None) -> "Exposed":
        from sojourn.hazards.drugs.exposed import exposed_spells

        assert self.exposures is not None and self.subject is not None
        on_demand, needs_scales = self._sees_only_event_times, known is None and self._is_penalised
        return exposed_spells(self.exposures, source, self.subject, spells, matrix, known, on_demand, needs_scales)

    def _settled(self, study: AnyStudy, known: HazardState | None, is_fitting: bool) -> AnyStudy:
        """Fix the scales, the bins and the baseline's form."""
        if self.penalty is not None and not study.terms:
            raise ModelError("There is a penalty but no covariate to penalise. Set covariates.")
        features, groups = study.features, study.groups
        penalty = self.penalty if known is None and self._is_penalised else None
        if is_fitting:
            variances = np.bincount(groups, features.deviation**2) / np.bincount(groups)
            is_scaled = known is None and (penalty is None or penalty.standardize)
            features.rescale(np.sqrt(variances)[groups] if is_scaled else np.ones(features.width))
        if penalty and features.constant.any():
            constant = listed(compress(study.terms, features.constant))
            study.notes.append(f"These columns are constant, so show no effect: {constant}.")
        if known is not None:
            study = replace(study, bins=self._bins_of(known))
        elif isinstance(self.varying, OverTime):
            study = replace(study, bins=self.varying.bins(study.event_times(), len(study.roles.events)))
        elif isinstance(self.varying, OverEvents):
            study = replace(study, bins=self.varying.bins(study.event_ranks()))
        return self._prepared(study, known, is_fitting)

    @property
    def _is_penalised(self) -> bool:
        return self.penalty is not None and self.penalty.strength != 0

    def _terms(self, covariates: list[str], drugs: list[str]) -> Terms:
        names, curves, runs = list(covariates), [], []
        for feature, own in self.exposures.terms(drugs) if self.exposures else ():
            positions: Ints = np.arange(len(names), len(names) + len(own))
            names += own
            curves += [positions] * isinstance(feature, Lag)
            runs += [positions] * isinstance(feature, LagBins)
        is_new, in_curve = np.ones(len(names), bool), np.zeros(len(names), bool)
        for curve in curves:
            is_new[curve[1:]], in_curve[curve] = False, True
        steady = in_curve
        if self.varying is not None and self.varying.terms is not None:
            owner = type(self.varying).__name__
            varied = np.array([j for each in find_terms(self.varying.terms, names, owner) for j in each], int)
            if in_curve[varied].any():
                raise ModelError(f"{owner} lists a lag curve, which cannot vary as well. Remove it from terms.")
            steady = ~np.isin(np.arange(len(names)), varied)
        return Terms(names, runs, np.cumsum(is_new) - 1, steady)

    def _covariates_in(self, source: Source, roles: Roles, known: HazardState | None) -> Covariates:
        if known is None:
            return Covariates.from_formula(source, self.covariates, roles.columns)
        return self._known_covariates(source, known)

    def _known_covariates(self, source: Source, known: HazardState) -> Covariates:
        added = sum(len(own) for _, own in self.exposures.terms(known.drugs)) if self.exposures else 0
        return Covariates.from_design(source, known.design, len(known.terms) - added)

    @property
    def _named_table(self) -> str | None:
        return None if self.exposures is None else self.exposures.table

    @property
    def _columns(self) -> list[str]:
        """Those that the settings name."""
        roles = [self.time, *names_in(self.event), self.entry, self.origin, self.subject, *names_in(self.strata)]
        used = [] if uses_rest(self.covariates) else columns_of(parse_formula(self.covariates))
        return [*filter(None, [*roles, self.weights, self.offset, self.cluster]), *used]

    def _source(self, X: Any, y: Any = None, sample_weight: Any = None) -> Source:
        source = Source.open(X, y, sample_weight, self._columns)
        if source.prescriptions is not None and self.exposures is None:
            raise ModelError("The data is a pair, as (rows, prescriptions), but there are no exposures. Set them.")
        return source

    def _roles(self, source: Source) -> Roles:
        time, event = source.y_roles.get("time", self.time), source.y_roles.get("event", self.event)
        if time is None or not event:
            raise ModelError(f'{type(self).__name__} needs the settings "time" and "event", or else a structured y.')
        weights = SAMPLE_WEIGHT if source.tables[0].name == SAMPLE_WEIGHT else self.weights
        if self.weights not in (None, weights):
            raise ModelError("Both weights and sample_weight are given. Give one of them.")
        entry, outcomes = source.y_roles.get("entry", self.entry), self.outcomes or "recurrent"
        others = (self.subject, names_in(self.strata), weights, self.offset, self.cluster, outcomes)
        roles = Roles(time, names_in(event), entry, *others, self.origin, self.day_first)
        for column in roles.columns:
            source.holding(column).require([column])
        return roles

    @property
    def _entry_roles(self) -> Roles:
        """For rows that say only when they begin."""
        assert self.entry is not None
        return Roles(self.entry, [], self.entry, self.subject, origin=self.origin, day_first=self.day_first)

    def _refuse_mismatches(self) -> None:
        events, penalty = names_in(self.event), self.penalty
        if len(events) > 1 and self.outcomes is None:
            raise ModelError('With several events, set outcomes = "recurrent", "first" or "competing".')
        if len(set(events)) < len(events):
            raise ModelError(f"event lists a column twice: {listed(events)}. List each once.")
        if isinstance(self.varying, OverEvents) and (self.subject is None or self.outcomes not in (None, "recurrent")):
            raise ModelError("OverEvents counts a subject's repeated events. It needs subject, and recurrent outcomes.")
        if self.exposures is not None and (self.subject is None or getattr(self.varying, "clock", None) == "gap"):
            raise ModelError('exposures needs subject, to match the prescriptions, and cannot have clock = "gap".')
        has_lags = self.exposures is not None and any(isinstance(each, LagBins) for each in self.exposures.features)
        if isinstance(penalty, TotalVariation) and self.varying is None and not has_lags:
            raise ModelError(
                "TotalVariation penalises steps in a coefficient, and none varies. Set varying, or use Lasso."
            )
        if is_nuclear(penalty) and len(events) < 2:
            raise ModelError("Nuclear joins several outcomes, and there is one. List them as event, or use Lasso.")
        if self.cluster and self.robust is False:
            raise ModelError("cluster matters only to robust errors, and robust is false. Remove one of them.")

    def _bins_of(self, state: HazardState) -> Bins:
        return Bins(state.cuts, state.ranks, getattr(self.varying, "clock", None) == "gap")


def require_events(name: str, roles: Roles, events: Ints, rows: int, notes: list[str]) -> None:
    for column in compress(roles.events, events == 0):
        raise DataError(
            f"{name}: {column} has no events in the {counted(rows, 'row')} that can be used. "
            + " ".join([*notes, "Write 1 or true where a row ends in an event."])
        )


def is_nuclear(penalty: AnyPenalty | None) -> bool:
    return isinstance(penalty, Nuclear) or (isinstance(penalty, TotalVariation) and penalty.nuclear > 0)
