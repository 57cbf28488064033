"""A jump process's table: in memory if it fits there, and otherwise in partitions."""

from functools import partial
from typing import Any

from sojourn.baselines.piecewise import Piecewise
from sojourn.jump.description import Description
from sojourn.records.design import width_in
from sojourn.records.formula import Term, columns_of, parse_formula, uses_rest
from sojourn.records.large.partitioning import Means, Needs, Partitioned, partitioned
from sojourn.records.table import Table
from sojourn.settings import plain

_USUAL_FOLDS = 5
_SMOOTH_STEPS = 30  # for a subject


def opened(model: Description, data: Any, means: Means | None = None) -> Partitioned:
    """With no `means`, it is read whole."""
    if isinstance(data, Partitioned):
        return data
    found = None if means is None else partitioned(data, needs_of(model), means)
    return found or Partitioned.whole(data, model._columns)


def needs_of(model: Description) -> Needs:
    others = filter(None, (model.origin, model.weights, model.cluster))
    columns = [*model._columns, *others, *columns_of(_terms(model))]
    return Needs(columns, model.subject, partial(_row_bytes, model), settings=lambda: plain(vars(model._description)))


def _terms(model: Description) -> list[Term]:
    formulas = [model.covariates]
    for component in model.components:
        formulas += [component.covariates, *(component.formulas or {}).values()]
    return list(
        dict.fromkeys(term for each in formulas if each and not uses_rest(each) for term in parse_formula(each))
    )


def _row_bytes(model: Description, sample: Table) -> float:
    names = {each.name for each in model.components}
    terms = [tuple(each for each in term if each.text not in names) for term in _terms(model)]
    width = 1 + width_in(list(filter(None, terms)), sample)
    rows = len(sample) / (sample.subjects(model.subject).max() + 1 or 1) if model.subject in sample else 1
    cuts = max(_cuts(model._baseline_of(each)) for each in model.components) if names else 0
    steps = (1 + cuts / max(rows, 3)) * (40 + 4 * len(names)) + 8 * width
    is_validated = model._learners or (model.penalty and model.penalty.strength == "cv")
    copies = 1 + bool(is_validated) * (model.penalty.folds if model.penalty else _USUAL_FOLDS)
    may_sample = model.inference == "sampled" or (model.inference == "auto" and len(names) > 8)
    return 100 + 8 * len(names) + 16 * width + copies * steps + may_sample * 120 * len(names)


def _cuts(baseline: Any) -> int:
    return (baseline.pieces or len(baseline.breaks)) if isinstance(baseline, Piecewise) else 2 * _SMOOTH_STEPS
