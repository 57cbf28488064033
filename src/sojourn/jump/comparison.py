"""Choosing between jump processes: cross-validation over subjects, AIC and likelihood ratios."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.baselines.piecewise import Piecewise
from sojourn.engine.progress import report, watched
from sojourn.engine.threads import single_threaded_blas
from sojourn.errors import FitWarning, ModelError, listed
from sojourn.jump.description import Description
from sojourn.jump.inference import Remarks, inference_for
from sojourn.jump.preparation import Prepared, prepare_new
from sojourn.jump.process import JumpProcess
from sojourn.jump.training import request_for, with_learned_parents
from sojourn.records.frames import frame_of
from sojourn.records.reading import read_table
from sojourn.records.table import Table


def compare(
    models: JumpProcess | Mapping[str, JumpProcess],
    data: Any,
    pieces: Sequence[int] | None = None,
    *,
    folds: int = 5,
    random_state: int = 0,
    aic: bool = True,
) -> Any:
    """A frame with a row for each model and number of `pieces`; one model alone is compared with its `rivals`.

    `score` is the held-out log-likelihood of a subject: higher is better. `behind` is how far it falls short of the
    best, and `behind_se` is the error of that over the folds. With `aic`, each is also fitted to all the data.
    """
    named = models.rivals() if isinstance(models, JumpProcess) else dict(models)
    if not named or not all(isinstance(model, JumpProcess) for model in named.values()):
        raise ModelError("compare takes a JumpProcess, or a dict of them by name.")
    for model in named.values():
        model._checked()._refuse_mismatches()
    table = read_table(data, next(iter(named.values()))._columns)
    trials = [
        (name, count, replace(model, baseline=Piecewise(pieces=count)) if count else replace(model))
        for name, model in named.items()
        for count in pieces or [0]
    ]
    scores, uses = [], []
    rows: list[dict[str, Any]] = []
    with single_threaded_blas(), watched(), warnings.catch_warnings(action="ignore", category=FitWarning):
        for name, count, model in trials:
            report(f"Comparing {name}", len(rows) / len(trials))
            prepared = prepare_new(model._checked(), table)
            used = _used_columns(model), prepared.population.n_subjects, prepared.population.n_rows
            uses.append(used)
            _require_same_data(uses[0], used)
            scores.append(_held_out(model._checked(), table, prepared, folds, random_state))
            rows.append({"model": name} | ({"pieces": count} if count else {}) | {"parameters": prepared.rates.size})
            if aic:
                good = model.fit(table).converged_
                rows[-1] |= {"parameters": model._fit.state.rates.size, "converged": good}
                rows[-1] |= {"loglik": model.loglik_ if good else None, "aic": model.aic_ if good else None}
    by_fold: Floats = np.array(scores)
    behind = by_fold[np.nanargmax(by_fold.mean(axis=1))] - by_fold
    columns: dict[str, Any] = {key: [row[key] for row in rows] for key in rows[0]}
    columns |= {"score": by_fold.mean(axis=1), "behind": behind.mean(axis=1)}
    return frame_of(columns | {"behind_se": behind.std(axis=1, ddof=1) / np.sqrt(folds)}, table.frame_kind)


def _held_out(model: JumpProcess, table: Table, prepared: Prepared, n_folds: int, random_state: int) -> list[float]:
    """Each fold's mean log-likelihood of a subject, under a fit to the other folds. Cuts and levels are from all."""
    scores = []
    for fold, (training, test) in enumerate(prepared.population.folds(n_folds, random_state)):
        learned: Description = model
        own = prepared._replace(population=training)
        if model._learners:
            learned = with_learned_parents(model, own, Remarks())
            own = prepare_new(learned, table)
            training, test = own.population.folds(n_folds, random_state)[fold]
        request = request_for(learned, own._replace(population=training), Remarks())
        parameters = inference_for(learned, own.rates, training).point_estimate(request)
        inference = inference_for(learned, own.rates, test, passes=1)
        scores.append(inference.loglik(own.rates, test, parameters, model.random_state)[0] / test.weight)
    return scores


class LikelihoodRatio(NamedTuple):
    statistic: float
    df: float
    p_value: float


def likelihood_ratio_test(smaller: JumpProcess, larger: JumpProcess) -> LikelihoodRatio:
    """Test a fit against one that contains it as a special case, by the chi-squared approximation."""
    from scipy.special import chdtrc

    _require_same_data(_data_of(smaller), _data_of(larger))
    for fit in (smaller, larger):
        result = fit.to_dict()
        if fit._fit.settings.penalty or "errors" in result or "arcs" in result:
            raise ModelError(
                "The likelihood ratio is not chi-squared under a penalty, a learned graph, weights or clusters. "
                "Use `compare`, or the summary's p-values."
            )
    df = larger._degrees_of_freedom - smaller._degrees_of_freedom
    statistic = smaller.aic_ - larger.aic_ + 2 * df
    if df <= 0 or statistic < -1e-3:
        raise ModelError("The first model must be a special case of the second. Swap them, or use `compare`.")
    return LikelihoodRatio(max(statistic, 0.0), df, float(chdtrc(df, max(statistic, 0.0))))


def _require_same_data(one: tuple[list[str], Any, Any], other: tuple[list[str], Any, Any]) -> None:
    if one != other:
        spelled = [
            f"{subjects} subjects and {rows} rows of {listed(columns)}" for columns, subjects, rows in (one, other)
        ]
        raise ModelError(
            f"The models use different data ({spelled[0]}; {spelled[1]}), so their likelihoods cannot be compared. "
            "Give them the same components and weights, and remove rows that lack a covariate."
        )


def _data_of(fit: JumpProcess) -> tuple[list[str], Any, Any]:
    counts = fit._fit.result.counts
    return _used_columns(fit._fit.settings), counts.get("subjects"), counts.get("rows")


def _used_columns(model: Description) -> list[str]:
    return sorted(filter(None, [*model._columns, model.weights]))
