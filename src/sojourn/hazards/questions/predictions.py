"""What a fitted hazard model predicts for new subjects."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.errors import DataError, ModelError, listed, suggestion
from sojourn.hazards.model import HazardModel
from sojourn.hazards.questions.accumulation import Accumulator, Histories
from sojourn.hazards.questions.forecasts import Curves, Incidence, StepFunction
from sojourn.hazards.questions.incidence import incidences
from sojourn.hazards.questions.smoothing import SmoothHazard, default_window, smooth
from sojourn.records.cells import spelled
from sojourn.records.sources import Source, matrix_of
from sojourn.records.spells import number_column, read_strata, read_times
from sojourn.records.times import checked_times
from sojourn.results.summary import normal_quantile
from sojourn.settings import names_in


@dataclass(eq=False, repr=False, kw_only=True)
class Predictive(HazardModel):
    def predict(self, X: Any) -> Floats:
        """Each row's risk score: its covariates times `coef_`, plus any offset. Higher means sooner."""
        settings, state = self._usable()
        if settings.exposures is not None:
            raise ModelError("Exposures change over time, so a row has no one score. Use predict_cumulative_hazard.")
        source = settings._source(X)
        matrix, offset = self._covariates(source), self._offsets(source)
        coef = np.asarray(state.coefficients, float).reshape(len(state.events), len(self._bins), -1)
        scores = matrix @ coef.reshape(coef.shape[0] * coef.shape[1], -1).T + offset[:, None]
        return settings._shaped(scores.T.reshape(*coef.shape[:2], -1))

    def predict_cumulative_hazard(
        self,
        X: Any,
        times: Any = None,
        *,
        given: Any = None,
        path: bool = False,
        level: float | None = None,
        event: str | None = None,
        rank: int = 1,
    ) -> Curves:
        """The cumulative hazard of each row of `X` at `times`, by default those at which the baseline changes.

        given: a time, or one for each curve, that the subject is known to have reached; hazard counts from there.
        path: the rows are (entry, time] spells of subjects, whose last covariates hold on; a curve for each subject.
        level: add intervals at this level, such as 0.95.
        event, rank: which outcome, if there are several, and which of a subject's events, under `OverEvents`.
        """
        accumulator = self._accumulator(event, rank)
        self._require_errors(level)
        with self._working():
            times = checked_times(self.unique_times_ if times is None else times)
            histories, subjects = self._histories(X, given, path, times)
            return self._curves(accumulator, histories, times, level)._replace(subjects=subjects)

    def predict_survival(
        self,
        X: Any,
        times: Any = None,
        *,
        given: Any = None,
        path: bool = False,
        level: float | None = None,
        event: str | None = None,
        rank: int = 1,
    ) -> Curves:
        """The probability of no event by each time, with the options of `predict_cumulative_hazard`.

        With competing events, it is that of none of them; `predict_incidence` shares out the rest.
        """
        settings, state = self._usable()
        hazard_of = partial(self.predict_cumulative_hazard, X, times, given=given, path=path, level=level, rank=rank)
        if settings.outcomes != "competing" or len(state.events) == 1:
            hazard = hazard_of(event=event)
        elif event or level:
            raise ModelError("With competing events, survival takes neither event nor level. See predict_incidence.")
        else:
            causes = [hazard_of(event=name) for name in state.events]
            hazard = causes[0]._replace(estimate=np.sum([cause.estimate for cause in causes], axis=0))
        upper, lower = (None if bound is None else np.exp(-bound) for bound in (hazard.lower, hazard.upper))
        return hazard._replace(estimate=np.exp(-hazard.estimate), lower=lower, upper=upper)

    def predict_incidence(
        self, X: Any, times: Any = None, *, given: Any = None, path: bool = False, level: float | None = None
    ) -> Incidence:
        """For each competing event, the probability of having had it by each time."""
        settings, state = self._usable()
        if settings.outcomes != "competing":
            raise ModelError('Cumulative incidence needs outcomes = "competing". Otherwise it is 1 - survival.')
        self._require_errors(level)
        causes = [self._accumulator(name, 1) for name in state.events]
        times = self.unique_times_ if times is None else checked_times(times)
        with self._working():
            histories, subjects = self._histories(X, given, path, times)
            found = incidences(causes, histories, times, level is not None)
        if level is not None:  # as for a single cause, whose cumulative hazard this would be
            rest = np.maximum(1 - found[0], 1e-16)
            bounds = _bounds(-np.log(rest), found[1] / rest**2, level, causes[0].is_additive)
            found = np.array(
                [found[0], np.minimum(-np.expm1(-bounds[0]), found[0]), np.maximum(-np.expm1(-bounds[1]), found[0])]
            )
        curves = (Curves(times, *own)._replace(subjects=subjects) for own in found.swapaxes(0, 1))
        return Incidence(zip(state.events, curves, strict=True))

    def predict_survival_function(self, X: Any, return_array: bool = False) -> Any:
        """As scikit-survival's estimators give it: a function for each row, or their values at `unique_times_`."""
        curves = self.predict_survival(X)
        if return_array:
            return curves.estimate
        return np.fromiter((StepFunction(curves.times, row) for row in curves.estimate), object)

    @property
    def unique_times_(self) -> Floats:
        """The times at which a baseline changes; for the sieve, its cuts and 100 times across follow-up."""
        state = self._fit.state
        if state.form is not None:
            return np.union1d(state.form.breaks[state.form.breaks > 0], np.linspace(0, state.end, 101)[1:])
        return np.unique(np.concatenate([np.delete(each.times, each.starts[:-1]) for each in state.baselines]))

    def baseline_cumulative_hazard(
        self, times: Any = None, *, level: float = 0.95, stratum: Any = None, event: str | None = None, rank: int = 1
    ) -> Any:
        """A frame of the cumulative hazard where every covariate is 0: Breslow's or Efron's, for Cox."""
        accumulator = self._accumulator(event, rank)
        with self._working():
            curves = self._curves(accumulator, self._reference(stratum), times, level if accumulator.errors else None)
        columns = {"cumulative_hazard": curves.estimate, "lower": curves.lower, "upper": curves.upper}
        return self._frame({"time": curves.times} | {key: own[0] for key, own in columns.items() if own is not None})

    def baseline_hazard(
        self,
        bandwidth: float | None = None,
        window: tuple[float, float] | None = None,
        *,
        stratum: Any = None,
        event: str | None = None,
        rank: int = 1,
    ) -> SmoothHazard:
        """The hazard itself where every covariate is 0, smoothed by a kernel whose bandwidth the data choose."""
        accumulator, reference = self._accumulator(event, rank), self._reference(stratum)
        if self._fit.state.form is not None:
            raise ModelError("The sieve's baseline is a hazard already. It is in the summary.")
        own = [(curve.baseline, slice(*curve.starts[reference.stratum[0] :][:2])) for curve in accumulator.curves]
        times, at_risk, jumps = (
            np.concatenate([np.asarray(getattr(baseline, name))[slots][1:] for baseline, slots in own])
            for name in ("times", "at_risk", "jumps")
        )
        times, at_risk = times[jumps > 0], at_risk[jumps > 0]

        def sums(edges: Floats) -> tuple[Floats, Floats]:
            return accumulator.raw(reference, edges)[0], accumulator.jump_variance(reference, edges)[0]

        return smooth(sums, window or default_window(times, at_risk), len(times), bandwidth)

    def _risk_table(self, X: Any) -> Any:
        scores, state = self.predict(X), self._fit.state
        bins = [f"[{d + 1}]" for d in range(len(self._bins))] if self._fit.settings.varying else [""]
        outcomes = [f"[{name}]" for name in state.events] if len(state.events) > 1 else [""]
        names = [f"risk{bin}{outcome}" for bin in bins for outcome in outcomes]
        return self._frame(
            {"row": np.arange(len(scores))} | dict(zip(names, scores.reshape(len(scores), -1).T, strict=True))
        )

    def _curves(self, accumulator: Accumulator, histories: Histories, times: Any, level: float | None) -> Curves:
        times = checked_times(self.unique_times_ if times is None else times)
        accumulator.prepare(histories, times)
        hazard, variance = accumulator.cumulative(histories, times, level is not None)
        if level is None or variance is None:
            return Curves(times, hazard)
        return Curves(times, hazard, *_bounds(hazard, variance, level, accumulator.is_additive))

    def _require_errors(self, level: float | None) -> None:
        if level is not None and self._fit.state.errors is None:
            raise ModelError("A penalised fit has no errors, so no intervals. Leave out level, or use refit.")

    def _accumulator(self, event: str | None, rank: int) -> Accumulator:
        _, state = self._usable()
        if not (isinstance(rank, int | np.integer) and rank >= 1):
            raise ModelError(f"rank is {rank!r}. Give 1 for a subject's first event, 2 for its second, and so on.")
        return Accumulator(state, self._bins, self._outcome(event), rank, not self._fit.result.multiplicative)

    def _outcome(self, event: str | None) -> int:
        events = self._fit.state.events
        if event is None and len(events) > 1:
            raise ModelError(f"There are several outcomes. Name one as event: {listed(events)}.")
        if event is not None and event not in events:
            raise ModelError(f'There is no outcome "{event}". {suggestion(event, events, "outcomes")}')
        return 0 if event is None else events.index(event)

    def _reference(self, stratum: Any) -> Histories:
        state = self._fit.state
        name = ", ".join(map(spelled, stratum if isinstance(stratum, tuple | list) else [stratum]))
        if name not in state.strata and (stratum is not None or len(state.strata) != 1):
            raise ModelError(f"Name one of the fit's strata as stratum: {listed(state.strata)}.")
        position = np.array([0 if stratum is None else state.strata.index(name)])
        forever = np.array([np.inf])
        return Histories(np.zeros(1, int), -forever, forever, position, np.zeros(1), np.zeros((1, len(state.terms))))

    def _histories(self, X: Any, given: Any, path: bool, times: Floats) -> tuple[Histories, list[Any] | None]:
        settings, state = self._usable()
        source = settings._source(X)
        rows: Ints = np.arange(len(source))
        matrix = self._covariates(source)
        strata, offset, subjects = self._strata(source, rows), self._offsets(source), None
        owner, start, stop = rows, np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
        if path:
            rows, owner, start, stop, subjects = self._path(source)
            matrix, strata, offset = matrix[rows], strata[rows], offset[rows]
        if given is not None:
            since = checked_times(given, "given")
            if len(since) not in (1, owner[-1] + 1):
                raise DataError(f"given has {len(since)} times for {owner[-1] + 1} curves. Give one, or one for each.")
            start = np.maximum(start, since[owner] if len(since) > 1 else since)
        histories = Histories(owner, start, stop, strata, offset, matrix)
        if settings.exposures is not None and settings.subject is not None:
            from sojourn.hazards.drugs.exposed import exposed_histories

            times = np.append(self.unique_times_[self.unique_times_ < times.max()], times.max())
            histories = exposed_histories(settings.exposures, source, settings.subject, histories, rows, state, times)
        return histories, subjects

    def _path(self, source: Source) -> tuple[Ints, Ints, Floats, Floats, list[Any]]:
        """Each row holds until the subject's next one begins, and the last one for ever."""
        settings = self._fit.settings
        if settings.subject is None or settings.entry is None:
            raise ModelError("A covariate path needs the settings subject and entry, to know when each row begins.")
        table = source.holding(settings.subject)
        subject, entry = table.subjects(settings.subject), read_times(source, settings._entry_roles)[0]
        for column, is_empty in ((settings.subject, subject < 0), (settings.entry, np.isnan(entry))):
            table.refuse(np.flatnonzero(is_empty), column, "", "A path needs it in every row.")
        rows = np.lexsort((entry, subject))
        owner, start = subject[rows], entry[rows]
        is_last = np.diff(owner, append=-1) != 0
        stop = np.where(is_last, np.inf, np.roll(start, -1))
        table.refuse(rows[stop == start], settings.entry, ", as in another row of the subject", "Keep one of the two.")
        return rows, owner, start, stop, table.ids(settings.subject, rows[is_last]).to_list()

    def _covariates(self, source: Source) -> Any:
        settings, state = self._usable()
        if not len(source):
            raise DataError(f"{source.table.name} has no rows to predict for.")
        covariates = settings._known_covariates(source, state)
        for column, is_empty in covariates.empty_cells().items():
            source.table.refuse(np.flatnonzero(is_empty), column, "", "Fill it in, or leave the row out.")
        matrix = matrix_of(covariates.values(state.design, np.arange(len(source)))[0])
        if source.is_matrix and not np.isfinite(sums := np.asarray(matrix.sum(axis=1)).ravel()).all():
            raise DataError(f"X, row {np.isfinite(sums).argmin()} has a cell that is not finite. Fill it in.")
        return matrix

    def _offsets(self, source: Source) -> Floats:
        column = self._fit.settings.offset
        offset = number_column(source, column, 0.0)
        if column:
            source.holding(column).refuse(np.flatnonzero(np.isnan(offset)), column, "", "Fill it in; 0 is no offset.")
        return offset

    def _strata(self, source: Source, rows: Ints) -> Ints:
        columns, known = names_in(self._fit.settings.strata), self._fit.state.strata
        codes, names = read_strata(source, columns)
        places = {name: place for place, name in enumerate(known)}
        strata = np.array([places.get(name, -1) for name in names])[codes[rows]]
        if columns:
            remedy = f"Use one of {listed(known)}. A saved fit leaves out tiny strata if there are many."
            source.holding(columns[0]).refuse(
                np.sort(rows[strata < 0]), columns[0], ", not a stratum of the fit", remedy
            )
        return strata


def _bounds(hazard: Floats, variance: Floats, level: float, is_additive: bool) -> tuple[Floats, Floats]:
    reach = normal_quantile(level) * np.sqrt(variance)
    if is_additive:  # the estimate is normal on its own scale, and may be at 0
        return np.maximum(hazard - reach, 0), hazard + reach
    with np.errstate(over="ignore"):
        factor = np.exp(np.minimum(reach / np.maximum(hazard, 1e-300), 300))
        return hazard / factor, hazard * factor
