"""From a table and a model's settings to the rates and the cohort that inference takes."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Bools, Floats, Ints
from sojourn.baselines.kinds import AnyBaseline
from sojourn.baselines.piecewise import Piecewise
from sojourn.errors import DataError, ModelError
from sojourn.jump import evidence
from sojourn.jump.blueprint import Blueprint
from sojourn.jump.codes import with_states
from sojourn.jump.cohort import Cohort
from sojourn.jump.component import Component
from sojourn.jump.description import Description
from sojourn.jump.effects import constrained, covariate_columns, lay_effects, transition_terms
from sojourn.jump.graph import BLANK, Graph, check_names
from sojourn.jump.possible import Pairs, check_possible
from sojourn.jump.product import Product
from sojourn.jump.rates import Rates
from sojourn.jump.schedule import read_subjects
from sojourn.jump.visits import Visits, read_visits
from sojourn.records.folds import Roster
from sojourn.records.formula import Term
from sojourn.records.reading import read_table
from sojourn.records.table import Table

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

    def clusters(self, column: str | None) -> Ints:
        """Number each subject's cluster; with no column, each subject is their own."""
        if column is None:
            return np.arange(self.cohort.n_subjects)
        codes = self.visits.table.labels(column).codes
        return np.unique(self.visits.of_subjects(column, np.where(codes < 0, np.nan, codes)), return_inverse=True)[1]


class _Outline(NamedTuple):
    """A model before it has met the rows."""

    components: list[Component]
    graph: Graph
    terms: list[list[Term]]
    parts: list[Component]

    @classmethod
    def of(cls, model: Description, components: list[Component]) -> "_Outline":
        parts = components if model.chain else []
        if model.chain:
            if model.measured_at_death:
                raise ModelError("A single chain cannot use values measured at death. Unset `measured_at_death`.")
            components = [Product(parts).component(model.chain == "simultaneous jumps")]
        graph = Graph(components)
        return cls(components, graph, transition_terms(components, graph, model.covariates), parts)


def prepare_new(model: Description, data: Any) -> Prepared:
    """Let the data fix what the settings leave open. Parents to be learned start as all the other components."""
    names = [each.name for each in model.components]
    others = {name: [other for other in names if other != name] for name in model._learners}
    components = [replace(each, parents=others.get(each.name, each.parents)) for each in model.components]
    check_names(components)
    table = read_table(data, model._columns)
    table.require(model._columns)
    outline = _Outline.of(model, [with_states(component, table) for component in components])
    visits = _read(model, table, outline.graph, outline.parts, covariate_columns(outline.terms, outline.graph))
    at_risk = ~np.roll(visits.is_first, -1)
    if not at_risk.any():
        raise DataError(
            f"{table.name}: no subject has two usable rows, so no time is observed. Give a row for each visit, and "
            f"check that {model.subject} names the subject."
        )
    return prepared_from(_rates(model, outline, visits, at_risk), visits, model.weights)


def prepare_like(model: Description, rates: Rates, data: Any) -> Prepared:
    """Read more data as the data of a fit was read."""
    table, blueprint = read_table(data, model._columns), rates.blueprint
    table.require(model._columns)
    return prepared_from(
        rates, _read(model, table, rates.graph, blueprint.parts, blueprint.features.table_columns), model.weights
    )


def unfitted_rates(model: Description, data: Any) -> tuple[Rates, str]:
    """Rates for parameters that the user will state, and the kind of frame to give back."""
    is_open = any((each.baseline or model.baseline or Piecewise()).needs_events for each in model.components)
    if is_open or model._learners or any(each.states is None for each in model.components):
        raise ModelError(
            "With no fit, nothing can be left to the data. List all `states`, `parents`, `cuts` and `knots`."
        )
    outline = _Outline.of(model, list(model.components))
    visits = read_subjects(
        1 if data is None else data, outline.graph, model._roles, covariate_columns(outline.terms, outline.graph)
    )
    return _rates(model, outline, visits, None), visits.table.frame_kind


def prepared_from(rates: Rates, visits: Visits, weights_column: str | None = None) -> Prepared:
    for baseline, _, _ in rates.families:
        early, name = visits.rows[visits.time < baseline.earliest], type(baseline).__name__
        visits.table.refuse(
            early, visits.roles.time, f", but a {name} baseline starts at time 0", "Count time from an earlier origin."
        )
    entered = evidence.entries(visits, rates.graph)
    pairs = check_possible(visits, rates.graph, entered)
    weights = np.ones(len(visits.starts) - 1)
    if weights_column:
        values = visits.table.numbers(weights_column)
        visits.table.refuse(
            np.flatnonzero(values <= 0), weights_column, "", "Give weights above 0, or remove the subject."
        )
        weights = visits.of_subjects(weights_column, values)
    features = rates.blueprint.feature_matrix(visits)
    return Prepared(rates, visits, Cohort(visits.starts, visits.time, visits.codes, entered, features, weights), pairs)


def _read(model: Description, table: Table, graph: Graph, parts: list[Component], covariates: list[str]) -> Visits:
    product = Product(parts) if parts else None
    graph = product.graph if product else graph
    visits = evidence.usable(read_visits(table, graph, model._roles, covariates), graph, model.measured_at_death)
    return product.combined(visits) if product else visits


def _rates(model: Description, outline: _Outline, visits: Visits, at_risk: Bools | None) -> Rates:
    """With no `at_risk`, the visits are only examples of covariates."""
    components, graph, terms, parts = outline
    if at_risk is None:
        baselines = [(each.baseline or model.baseline or Piecewise()).fixed(np.empty(0), 0, 2) for each in components]
        starts = [evidence.Starts(np.zeros(len(node.states), int), False) for node in graph.nodes]
        at_risk, log_ceiling = np.ones(len(visits), bool), 500.0
    else:
        # The model's baseline is cut by everyone's changes, and a component's own by its own.
        span, everyone = (float(visits.time.min()), float(visits.time.max())), list(range(len(components)))
        shared = _fixed(model.baseline or Piecewise(), visits, everyone, span)
        baselines = [
            _fixed(each.baseline, visits, [i], span) if each.baseline else shared for i, each in enumerate(components)
        ]
        starts = evidence.starts(visits, graph)
        log_ceiling = float(np.log(_MOST_JUMPS_A_GAP / np.diff(visits.time)[at_risk[:-1]].mean()))
    design, typical, effects = lay_effects(
        terms, graph, visits, at_risk, [each.level is not None for each in baselines]
    )
    shares = [np.where(node.terminal, 0, start.counts + 0.5) for node, start in zip(graph.nodes, starts, strict=True)]
    blueprint = Blueprint(
        components=components,
        baselines=baselines,
        features=design,
        centre=typical.centre.tolist(),
        spread=typical.spread.tolist(),
        effects=constrained(effects, model.constraints, graph, typical.spread.tolist()),
        initial=[(each / each.sum()).tolist() for each in shares],
        initial_estimated=[start.uncertain for start in starts],
        log_ceiling=log_ceiling,
        parts=parts,
    )
    return Rates(blueprint)


def _fixed(baseline: AnyBaseline, visits: Visits, components: list[int], span: tuple[float, float]) -> AnyBaseline:
    return baseline.fixed(_change_times(visits, components) if baseline.needs_events else np.empty(0), *span)


def _change_times(visits: Visits, components: list[int]) -> Floats:
    """When the components were seen to have changed."""
    times = []
    for cells in visits.codes[components]:
        earlier = np.roll(visits.latest(cells != BLANK), 1)
        changed = (cells != BLANK) & (earlier >= 0) & ~visits.is_first & (cells != cells[earlier])
        times.append(visits.time[changed])
    return np.concatenate(times)
