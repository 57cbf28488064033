"""A study of the user's data: in memory if it fits there, and otherwise in partitions."""

from functools import partial
from typing import Any, NamedTuple

from sojourn.errors import ModelError
from sojourn.hazards.specification import Specification
from sojourn.hazards.state import HazardState
from sojourn.hazards.study import BaseStudy, refuse_split
from sojourn.records.design import width_in
from sojourn.records.folds import Roster
from sojourn.records.formula import uses_rest
from sojourn.records.large.partitioning import Means, Needs, partitioned
from sojourn.records.sources import Source, is_a_matrix
from sojourn.records.table import Table
from sojourn.settings import names_in, plain

_USUAL_PIECES = 20


class Given(NamedTuple):
    """The arguments of `fit`."""

    X: Any
    y: Any
    sample_weight: Any
    means: Means

    def study(
        self,
        model: Specification,
        known: HazardState | None = None,
        is_fitting: bool = False,
        trained: Roster | None = None,
    ) -> BaseStudy:
        """See `Specification._study`. Subjects who have other rows among the `trained` are refused."""
        model._refuse_mismatches()
        is_fitting = is_fitting or known is None
        trained = trained and trained.ordered()
        if self._can_stream(model, is_fitting) and (data := partitioned(self.X, needs_of(model, known), self.means)):
            from sojourn.hazards.streamed.reading import streamed_study

            return model._settled(streamed_study(model, data, known, is_fitting, trained), known, is_fitting)
        study = model._study(self.X, self.y, self.sample_weight, known, is_fitting)
        if trained is not None:
            refuse_split(study.source, study.roles, study.spells, trained)
        return study

    @property
    def for_checks(self) -> tuple[Any, ...]:
        """What plots and reports may read again. Their checks of fit take no `sample_weight`."""
        return (self.X, self.y) if self.sample_weight is None else ()

    def _can_stream(self, model: Specification, is_fitting: bool) -> bool:
        is_matrix = is_a_matrix(self.X) or isinstance(self.X, tuple)
        if model.exposures is not None:
            cause = "exposures. Leave them out, or give the doses as columns of the table"
        elif is_fitting and model.solver.startswith("stochastic"):
            cause = f'solver = "{model.solver}", which draws from all the rows. Leave out solver'
        elif is_matrix or self.y is not None or self.sample_weight is not None:
            cause = "a matrix, y or sample_weight. Give one table, with all the columns"
        else:
            return True
        if self.means.are_given:
            raise ModelError(f"memory, client and checkpoint do not work with {cause}.")
        return False


def needs_of(model: Specification, known: HazardState | None) -> Needs:
    columns = model._columns + (known.design.table_columns if known and known.design else [])
    takes_the_rest = known is None and uses_rest(model.covariates)
    return Needs(
        columns,
        model.subject,
        partial(_row_bytes, model, known),
        takes_the_rest,
        lambda: [type(model).__name__, plain(model._changed_settings())],
    )


def _row_bytes(model: Specification, known: HazardState | None, sample: Table) -> float:
    source = Source.open(sample)
    covariates = model._covariates_in(source, model._roles(source), known)
    width = len(known.terms) if known else width_in(covariates.terms, sample)
    cuts, pieces = getattr(model.varying, "cuts", ()), getattr(model.varying, "pieces", 1)
    parts = len(names_in(model.event)) * (pieces or (len(cuts) + 1 if cuts is not None else _USUAL_PIECES))
    return 200 + 24 * width + parts * (400 if model._criterion.is_smooth else 100)
