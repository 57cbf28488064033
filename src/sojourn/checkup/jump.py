"""What the visits hold for a jump process."""

import numpy as np

from sojourn.checkup.findings import THIN, Checkup
from sojourn.errors import counted
from sojourn.jump.description import Description
from sojourn.jump.evidence import follow_up_notes
from sojourn.jump.opening import needs_of
from sojourn.jump.preparation import Prepared, prepare_new
from sojourn.jump.problem import Problem
from sojourn.jump.sparsity import Sparsity
from sojourn.jump.training import arc_sparsity
from sojourn.jump.visits import read_visits
from sojourn.records.table import Table

_MOST_STATES_SHOWN = 12


def covariates_of(model: Description) -> list[str]:
    roles = {*model._columns, model.origin, model.weights, model.cluster}
    return [name for name in columns_named(model) if name not in roles]


def columns_named(model: Description) -> list[str]:
    return needs_of(model).columns


def describe(model: Description, table: Table, found: Checkup) -> None:
    prepared = prepare_new(model, table)
    rates, population = prepared.rates, prepared.population
    found.counts = {"subjects": population.n_subjects, "rows": population.n_rows, "parameters": rates.size}
    found.left_out = _left_out(model, table, prepared)
    for node, pairs in zip(rates.graph.nodes, prepared.pairs, strict=True):
        if len(node.states) <= _MOST_STATES_SHOWN:
            rows = [[node.states[i], *pairs.counts[i].astype(int).tolist()] for i in node.live]
            found.tables[f"Successive states of {node.name}"] = [["from \\ to", *node.states], *rows]
    found.cautions += _thin_transitions(prepared, bool(model.penalty or model._learners))
    found.cautions += follow_up_notes(prepared.visits, rates.graph)
    if model.penalty:  # each of these refuses terms that it cannot act on
        Sparsity.of(Problem.of(prepared), model.penalty)
    if model._learners:
        arc_sparsity(model, Problem.of(prepared))


def _left_out(model: Description, table: Table, prepared: Prepared) -> dict[str, int]:
    rates = prepared.rates
    visits = read_visits(table, rates.table_graph, model._roles, rates.blueprint.features.table_columns)
    unplaced = int(np.count_nonzero((visits.owners < 0) | table.empty(model.time)))
    reasons = {f"with no {model.subject} or {model.time}": unplaced}
    reasons["merged into another at the same time"] = len(table) - unplaced - len(visits)
    lacking = np.zeros(len(visits), bool)
    for column, rows in visits.sources.items():
        reasons[f"before the subject's first value of {column}"] = int(np.count_nonzero((rows < 0) & ~lacking))
        lacking |= rows < 0
    unseen = int(np.count_nonzero(~lacking)) - prepared.population.n_rows
    reasons["with no state, before the subject's first or after the last"] = unseen
    return {why: count for why, count in reasons.items() if count}


def _thin_transitions(prepared: Prepared, is_penalised: bool) -> list[str]:
    rates, cautions = prepared.rates, []
    for k, (node, source, target) in enumerate(rates.graph.transitions):
        seen = int(prepared.pairs[node].counts[source, target])
        own = sum(each.weight is not None for each in rates.effects[k]) * (not is_penalised)
        if seen < THIN / 2 * (size := rates.baselines[k].size + own):
            remedy = "Give it fewer terms or pieces" if seen and size > 1 else "If it cannot happen directly, remove it"
            cautions.append(
                f"{rates.graph.titles[k]} is thin: it is seen {counted(seen, 'time')} between successive rows, and has "
                f"{counted(size, 'parameter')}. {remedy}, or merge states."
            )
    return cautions
