"""The estimator."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from msgspec import structs

from sojourn.errors import FitWarning, ModelError
from sojourn.jump.assumed import assumed_parameters, assumed_result
from sojourn.jump.inference import inference_for
from sojourn.jump.opening import opened
from sojourn.jump.preparation import prepare_like
from sojourn.jump.questions.methods import Questions
from sojourn.jump.schedule import read_subjects
from sojourn.jump.state import JumpState
from sojourn.jump.survey import unfitted_rates
from sojourn.jump.training import train
from sojourn.records.folds import Roster
from sojourn.records.frames import frame_of
from sojourn.records.large.partitioning import Means
from sojourn.results.summary import cautions


@dataclass(eq=False, repr=False, kw_only=True)
class JumpProcess(Questions):
    """Components that jump between states, at rates set by time, by covariates and by each other's states.

    Parameters
    ----------
    components
        A `Component` for each column of states.
    subject, time
        The columns that say who and when. Dates count years from the subject's first row, or from `origin`.
    covariates
        A formula, such as "age + sex". A value holds from its row until the subject's next.
    baseline
        How rates change with time. Left out: they are constant.
    parents
        "auto" learns the parents of every component that lists none.
    constraints
        `Fixed` and `Shared` weights.
    chain
        Makes the model one chain on the product of the states; see `single_chain`.
    origin
        A column with each subject's time 0.
    day_first
        Whether 01/02/2024 is in February. Needed only when no row settles it.
    measured_at_death
        Whether visit values on the row of an exact death were measured then, rather than carried forward.
    weights, cluster, robust
        Columns with each subject's weight and cluster. Clusters or fractional weights make errors robust by default.
    penalty
        `Lasso`, `ElasticNet` or `GroupLasso`, on the weights of covariates and parents.
    inference
        "exact", "sampled", or "auto" for whichever suits the size of the problem.
    random_state
        The seed of folds and of sampling.
    solver
        "newton", or "em" for the slower procedure of the SCUP paper. Both reach the same optimum.
    """

    state_type = JumpState
    _roster = cast("Roster | None", None)  # of the training data; a loaded fit has none

    def fit(
        self, data: Any, y: None = None, *, memory: str | int | None = None, client: Any = None, checkpoint: Any = None
    ) -> Self:
        """Fit to a pandas, polars or Dask frame, a file, or a folder of Parquet files.

        The table is streamed within a `memory` budget such as "2GB", or fitted by the workers of a Dask `client`. A
        fit that is stopped resumes from its `checkpoint` file.
        """
        model = self._checked()
        model._refuse_mismatches()
        with self._working():
            table = opened(model, data, Means(memory, client, checkpoint))
            state, result, prepared = train(model, table)
            self._roster = prepared.roster()
        return self._keep(model, state, result, table.sample.frame_kind, (data,))

    def score(self, data: Any, y: None = None, *, memory: str | int | None = None, client: Any = None) -> float:
        """The mean log-likelihood of a subject in `data`: higher is better."""
        return self.score_with_error(data, memory=memory, client=client)[0]

    def score_with_error(
        self, data: Any, *, memory: str | int | None = None, client: Any = None
    ) -> tuple[float, float]:
        """`score`, and its Monte Carlo error, which is 0 where it is computed exactly."""
        state, model = self._converged_state(), self._fit.settings
        with self._working():
            prepared = prepare_like(model, state.rates, opened(model, data, Means(memory, client)))
            if self._roster:
                prepared.refuse_split(self._roster)
            rates, population = prepared[:2]
            inference = inference_for(model, rates, population, passes=1)
            loglik, error = inference.loglik(rates, population, state.vector, model.random_state)
        return loglik / population.weight, error / population.weight

    @property
    def aic_(self) -> float:
        """Akaike's criterion: lower is better. Smoothed and penalised parameters count as their effective number."""
        return 2 * self._degrees_of_freedom - 2 * (self.loglik_ or 0.0)

    @property
    def arcs_(self) -> Any:
        """With parents="auto": the candidate arcs, whether each was chosen, and by what share of the folds."""
        if not (arcs := self._fit.result.details.get("arcs")):
            raise AttributeError('Only a fit with parents="auto" has arcs_.')
        return self._frame({key: [arc[key] for arc in arcs] for key in arcs[0]})

    def factored(self) -> Self:
        """This model, unfitted, with no arcs between its components."""
        components = [structs.replace(component, parents=()) for component in self._checked().components]
        return replace(self, components=components, parents=None)

    def single_chain(self, simultaneous: bool = False) -> Self:
        """One unfitted chain on the product of the states, with the model's covariates and baseline.

        Every jump has its own rate and weights. With `simultaneous`, several components may change at once.
        """
        return replace(self.factored(), chain="simultaneous jumps" if simultaneous else "single jumps", constraints=())

    def rivals(self) -> dict[str, Self]:
        """This model and the SCUP paper's two rivals, by name, for `sojourn.compare`."""
        return {"factored": self.factored(), "structured": replace(self), "single chain": self.single_chain()}

    def assume(
        self,
        rates: Mapping[str, Any],
        effects: Mapping[str, Mapping[str, float]] | None = None,
        misclassification: Mapping[str, float] | None = None,
        data: Any = None,
    ) -> Self:
        """A copy of this model with stated parameters, to use as a fit is used.

        Keys are transitions as the summary spells them, such as "bili: normal -> high", or a component's name for
        all of its own. `rates` are baselines at covariates 0, `effects` are log hazard ratios by term (0 if left
        out), and `misclassification` has probabilities by "component: true -> recorded". `data` is a table with
        the covariates, if the model has any.
        """
        model = self._checked()
        model._refuse_mismatches()
        layout, frame_kind = unfitted_rates(model, data)
        parameters = assumed_parameters(layout, rates, effects or {}, misclassification or {})
        state = JumpState(layout.blueprint, parameters.tolist())
        return self._checked()._keep(model, state, assumed_result(layout, parameters), frame_kind)

    def simulate(self, subjects: Any, times: Any = None, *, paths: bool = False, random_state: int = 0) -> Any:
        """Draw a table that `fit` can read.

        `subjects` is a table as for fitting, or just their number. Only the covariates are required; states in a
        subject's first row say where they start. Visits are at `times`, or else at the table's own rows. With
        `paths`, every jump has a row and every row shows all true states.
        """
        from sojourn.jump.simulation import simulate

        state, model = self._converged_state(), self._fit.settings
        if doubts := cautions(self._fit.result):
            warnings.warn(
                f"{doubts[0]} The simulation uses the values where the fit stopped.", FitWarning, stacklevel=2
            )
        visits = read_subjects(subjects, state.rates.table_graph, model._roles, state.blueprint.features.table_columns)
        columns = simulate(state.rates, state.vector, visits, times, paths, random_state)
        if model.origin:
            columns[model.origin] = 0.0 * columns[model.time]
        return frame_of(columns, self._fit.frame_kind if isinstance(subjects, int) else visits.table.frame_kind)

    def _is_sound(self) -> bool:
        return self._fit.state.is_sound()

    @property
    def _degrees_of_freedom(self) -> float:
        self._converged_state()
        if self.loglik_ is None:
            raise ModelError("These parameters have no likelihood of their own. Fit the model, or use `score`.")
        return float(self._fit.result.details["degrees_of_freedom"])
