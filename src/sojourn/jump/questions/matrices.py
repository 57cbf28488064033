"""Rates and transition probabilities for one set of covariates, as long tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from sojourn.arrays import Floats
from sojourn.errors import DataError, ModelError
from sojourn.jump.cohort import Cohort
from sojourn.jump.description import Description
from sojourn.jump.estimates import centring
from sojourn.jump.questions.answering import Answerer
from sojourn.jump.questions.exact import whole_block
from sojourn.jump.questions.intervals import estimate, with_bounds
from sojourn.jump.questions.outcomes import Outcomes, as_labels, transition_labels
from sojourn.jump.questions.timeline import Query
from sojourn.jump.rates import Rates
from sojourn.jump.schedule import distinct_times, read_subjects
from sojourn.jump.state import JumpState

MAX_MATRIX_STATES = 1_024


def baseline_rates(state: JumpState, times: Any, level: float | None) -> dict[str, Any]:
    rates, times = state.rates, _possible(state, times)

    def compute(parameters: Floats) -> Floats:
        shifts = [centring(rates, k, parameters)[0] for k in range(len(rates.baselines))]
        return np.exp(_log_baselines(rates, parameters, times) - np.array(shifts)[:, None])[..., None]

    labels = {
        name: each._replace(codes=each.codes.repeat(len(times)))
        for name, each in transition_labels(rates.graph).items()
    }
    found = estimate(compute, state, level, is_share=False)
    return (
        labels | {"time": np.tile(times, len(rates.baselines))} | with_bounds({"rate": found.reshape(len(found), -1)})
    )


def rate_matrix(
    model: Description, state: JumpState, time: float, covariates: Any, level: float | None
) -> dict[str, Any]:
    rates, times, outcomes = state.rates, _possible(state, [time]), _joint(state)
    block, (_, features) = whole_block(rates), _covariate_path(model, state, covariates, time, time)
    chain = block.chain
    channels = [
        (k, [each for each in rates.effects[k] if all(parents[node] == value for node, value in each.given)])
        for k, parents in block.channels
    ]

    def compute(parameters: Floats) -> Floats:
        logs = _log_baselines(rates, parameters, times)[:, 0]
        by_channel = [
            logs[k] + sum(rates.weight_of(each, parameters) * features[0, each.feature] for each in own)
            for k, own in channels
        ]
        return np.exp(by_channel)[chain.channel, None]

    names = as_labels(outcomes.states)
    ends = {
        "from": names._replace(codes=names.codes[chain.source]),
        "to": names._replace(codes=names.codes[chain.target]),
    }
    return ends | with_bounds({"rate": estimate(compute, state, level, is_share=False)[..., 0]})


def transition_matrix(
    model: Description, state: JumpState, start: float, end: float, covariates: Any, level: float | None
) -> dict[str, Any]:
    if _possible(state, [start, end])[0] != start:
        raise ModelError(f"The end, {end}, is before the start, {start}. Give the earlier time first.")
    outcomes = _joint(state)
    size = len(outcomes) - len(outcomes.deaths)
    time, features = _covariate_path(model, state, covariates, start, end)
    codes = np.zeros((len(state.rates.graph.nodes), size * len(time)), np.int16)
    codes[:, :: len(time)] = 1 + whole_block(state.rates).states[:size].T
    starts = np.arange(size + 1) * len(time)
    cohort = Cohort(
        starts, np.tile(time, size), codes, np.zeros(codes.shape, bool), np.tile(features, (size, 1)), np.ones(size)
    )
    query = Query(cohort, np.full(size, float(start)), np.full((size, 1), float(end)), looks_back=False)
    found = Answerer(state, "exact", 0).ask(query, outcomes, lambda each: each.states, level, is_share=True)[:, :, 0]
    found = np.concatenate(
        [found, np.broadcast_to(np.eye(len(outcomes))[size:], (len(found), len(outcomes.deaths), len(outcomes)))],
        axis=1,
    )
    names = as_labels(outcomes.states)
    ends = {
        "from": names._replace(codes=names.codes.repeat(len(outcomes))),
        "to": names._replace(codes=np.tile(names.codes, len(outcomes))),
    }
    return ends | with_bounds({"probability": found.reshape(len(found), -1)})


def _log_baselines(rates: Rates, parameters: Floats, times: Floats) -> Floats:
    """Where a baseline starts, as a Weibull does at 0, its rate is the limit: 0 or infinite, unless it is level."""
    logs = rates.log_baselines(parameters, times)
    at_start = np.array([baseline.earliest for baseline in rates.baselines])[:, None] == times
    if at_start.any():
        fall = logs - rates.log_baselines(parameters, times + 1e-100)
        logs = np.where(at_start & (np.abs(fall) > 1e-9), np.copysign(np.inf, fall), logs)
    return logs


def _joint(state: JumpState) -> Outcomes:
    outcomes = Outcomes(state.rates.graph, [list(range(len(state.rates.graph.nodes)))])
    if len(outcomes) > MAX_MATRIX_STATES:
        raise ModelError(f"A matrix may have {MAX_MATRIX_STATES:,} joint states, not {len(outcomes):,}. Use `predict`.")
    return outcomes


def _possible(state: JumpState, times: Any) -> Floats:
    values = distinct_times(times)
    if values[0] < max(baseline.earliest for baseline in state.rates.baselines):
        raise ModelError(f"The baseline starts at time 0, so it has no value at {values[0]:g}. Give a later time.")
    return values


def _covariate_path(
    model: Description, state: JumpState, covariates: Any, start: float, end: float
) -> tuple[Floats, Floats]:
    """The times from `start` to `end` at which the features take a value, and those values."""
    columns = state.blueprint.features.table_columns
    if isinstance(covariates, Mapping):
        covariates = pl.DataFrame([dict(covariates)]) if covariates else None
    visits = read_subjects(1 if covariates is None else covariates, state.rates.table_graph, model._roles, columns)
    if len(visits.starts) > 2:
        raise DataError("A matrix is for one subject. Give a dict of covariates, or a table of one subject's rows.")
    first = max(int(np.searchsorted(visits.time, start, "right")) - 1, 0)
    rows = slice(first, max(int(np.searchsorted(visits.time, end)), first + 1))
    return np.append(float(start), visits.time[rows][1:]), state.blueprint.feature_matrix(visits)[rows]
