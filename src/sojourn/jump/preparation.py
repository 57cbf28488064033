"""From a table and a model's settings to the rates and the cohort that inference takes."""

from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.baselines.piecewise import Piecewise
from sojourn.errors import DataError, ModelError
from sojourn.jump import evidence
from sojourn.jump.blueprint import Blueprint, covariate_columns, lay_effects, transition_terms
from sojourn.jump.codes import with_states
from sojourn.jump.cohort import Cohort
from sojourn.jump.component import Component
from sojourn.jump.description import Description
from sojourn.jump.exact.blocks import refuse_large, split
from sojourn.jump.graph import BLANK, Graph, check_names
from sojourn.jump.possible import Pairs, check_possible
from sojourn.jump.rates import Rates
from sojourn.jump.schedule import read_subjects
from sojourn.jump.visits import Visits, read_visits
from sojourn.records.folds import Roster
from sojourn.records.formula import Term
from sojourn.records.reading import read_table

_MOST_JUMPS_A_GAP = 1e8  # a rate that would give more in the mean time between rows counts as infinite


class Prepared(NamedTuple):
    rates: Rates
    visits: Visits
    cohort: Cohort
    pairs: list[Pairs]

    def roster(self) -> Roster:
        visits = self.visits
        owners = np.cumsum(visits.is_first) - 1
        return Roster.of(visits.table, visits.roles.subject, visits.rows[visits.starts[:-1]], owners, visits.time)


def prepare_new(model: Description, data: Any) -> Prepared:
    """Let the data fix what the settings leave open."""
    check_names(model.components)
    table = read_table(data, model._columns)
    table.require(model._columns)
    components = [with_states(component, table) for component in model.components]
    graph = Graph(components)
    for members in split(graph, [i for i, node in enumerate(graph.nodes) if node.fully_timed]):
        refuse_large(graph, members.hidden)
    terms = transition_terms(components, graph, model.covariates)
    visits = read_visits(table, graph, model._roles, covariate_columns(terms, graph))
    visits = evidence.usable(visits, graph, model.measured_at_death)
    at_risk = ~np.roll(visits.is_first, -1)
    if not at_risk.any():
        raise DataError(
            f"{table.name}: no subject has two usable rows, so no time is observed. Give a row for each visit, and "
            f"check that {model.subject} names the subject."
        )
    rates = _rates(model, components, graph, terms, visits, at_risk, evidence.starts(visits, graph))
    return _prepared(rates, visits)


def prepare_like(model: Description, rates: Rates, data: Any) -> Prepared:
    """Read more data as the data of a fit was read."""
    table = read_table(data, model._columns)
    table.require(model._columns)
    visits = read_visits(table, rates.graph, model._roles, rates.blueprint.features.table_columns)
    return _prepared(rates, evidence.usable(visits, rates.graph, model.measured_at_death))


def unfitted_rates(model: Description, data: Any) -> tuple[Rates, str]:
    """Rates for parameters that the user will state, and the kind of frame to give back."""
    components = list(model.components)
    if any(each.states is None for each in components) or (model.baseline and model.baseline.pieces):
        raise ModelError(
            "With no fit, nothing can be left to the data. List all `states`, and give `cuts` for `pieces`."
        )
    graph = Graph(components)
    terms = transition_terms(components, graph, model.covariates)
    visits = read_subjects(1 if data is None else data, graph, model._roles, covariate_columns(terms, graph))
    unseen = [evidence.Starts(np.zeros(len(node.states), int), False) for node in graph.nodes]
    return _rates(model, components, graph, terms, visits, np.ones(len(visits), bool), unseen), visits.table.frame_kind


def _rates(
    model: Description,
    components: list[Component],
    graph: Graph,
    terms: list[list[Term]],
    visits: Visits,
    at_risk: Bools,
    starts: list[evidence.Starts],
) -> Rates:
    design, typical, effects = lay_effects(terms, graph, visits, at_risk)
    baseline = model.baseline or Piecewise()
    cuts = baseline.cuts_for(_change_times(visits) if baseline.pieces else np.empty(0))
    shares = [np.where(node.terminal, 0, start.counts + 0.5) for node, start in zip(graph.nodes, starts, strict=True)]
    gaps = np.diff(visits.time)[~visits.is_first[1:]]
    blueprint = Blueprint(
        components=components,
        baselines=[Piecewise(cuts.tolist())] * len(components),
        features=design,
        centre=typical.centre.tolist(),
        spread=typical.spread.tolist(),
        effects=effects,
        initial=[(each / each.sum()).tolist() for each in shares],
        initial_estimated=[start.uncertain for start in starts],
        log_ceiling=float(np.log(_MOST_JUMPS_A_GAP / gaps.mean())) if at_risk.sum() == len(gaps) else 500.0,
    )
    return Rates(blueprint)


def _prepared(rates: Rates, visits: Visits) -> Prepared:
    entered = evidence.entries(visits, rates.graph)
    pairs = check_possible(visits, rates.graph, entered)
    cohort = Cohort(visits.starts, visits.time, visits.codes, entered, rates.blueprint.feature_matrix(visits))
    return Prepared(rates, visits, cohort, pairs)


def _change_times(visits: Visits) -> Floats:
    """The middle of each interval over which some component was seen to change."""
    times = []
    for cells in visits.codes:
        earlier = np.roll(visits.latest(cells != BLANK), 1)
        changed = (cells != BLANK) & (earlier >= 0) & ~visits.is_first & (cells != cells[earlier])
        times.append((visits.time[changed] + visits.time[earlier[changed]]) / 2)
    return np.concatenate(times)
