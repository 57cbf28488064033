"""Fitting a model to a table: learning its graph if need be, and setting out the result."""

from dataclasses import replace as with_settings

import numpy as np
from msgspec.structs import replace

from sojourn.errors import listed
from sojourn.jump.description import Description
from sojourn.jump.estimates import tables
from sojourn.jump.inference import Remarks, Request, inference_for
from sojourn.jump.preparation import Prepared, prepare_new
from sojourn.jump.problem import Problem
from sojourn.jump.selection import select
from sojourn.jump.sparsity import Sparsity
from sojourn.jump.state import JumpState
from sojourn.optimize.penalties import GroupLasso
from sojourn.records.large.partitioning import Partitioned
from sojourn.results.result import Result, finite

_SELECTION_PASSES = 400


def request_for(model: Description, prepared: Prepared, remarks: Remarks) -> Request:
    return Request(model, Problem.of(prepared), remarks)


def train(model: Description, data: Partitioned) -> tuple[JumpState, Result, Prepared]:
    prepared, remarks = prepare_new(model, data), Remarks()
    if model._learners:
        model = with_learned_parents(model, prepared, remarks)
        prepared = prepare_new(model, data)
    rates, population = prepared[:2]
    request = request_for(model, prepared, remarks)
    solution, loglik = inference_for(model, rates, population).fit(request)

    if constant := dict.fromkeys(
        each.term for each in rates.free_effects if each.feature in solution.constant and not each.given
    ):
        remarks.notes.append(
            f"The baselines are at the only value that the data has of {listed(constant)}, rather than at 0."
        )
    if model.penalty:
        remarks.notes.append("Penalised estimates are shrunk towards 0, and have no standard errors.")
    if request.is_robust:
        remarks.details["errors"] = f"clustered by {model.cluster or model.subject}"
    result = Result(
        model="JumpProcess",
        loglik=finite(loglik),
        converged=solution.uncertainty is not None,
        counts={"subjects": population.n_subjects, "rows": population.n_rows, "parameters": rates.size},
        tables=tables(rates, solution, errors=not model.penalty),
        notes=prepared.notes() + remarks.notes,
        details=remarks.details | {"span": list(population.span)} | data.details,
    )
    return JumpState.of(rates, solution, errors=not model.penalty), result, prepared


def arc_sparsity(model: Description, problem: Problem) -> Sparsity:
    """What chooses the graph. A `GroupLasso` among the settings tunes the choice, and is then used up."""
    penalty = model.penalty if isinstance(model.penalty, GroupLasso) else GroupLasso()
    return Sparsity.of(problem, penalty, [problem.rates.graph.index(name) for name in model._learners])


def with_learned_parents(model: Description, prepared: Prepared, remarks: Remarks) -> Description:
    """`prepared` has every candidate arc."""
    rates, request = prepared.rates, request_for(model, prepared, remarks)
    names = [node.name for node in rates.graph.nodes]
    sparsity, arcs = arc_sparsity(model, request.problem), []
    penalty = sparsity.penalty
    if sparsity.arcs:
        losses = inference_for(model, rates, prepared.population, _SELECTION_PASSES).losses(request, penalty.folds)
        selected = select(request.problem, losses, sparsity, refit=True)
        for (parent, child), own in sparsity.arcs.items():
            stability = float(np.mean([uses[own].any() for uses in selected.in_folds]))
            is_kept = bool(selected.parameters[own].any())
            arcs.append({"parent": names[parent], "child": names[child], "selected": is_kept, "stability": stability})
        remarks.details |= selected.details("graph_") | {"arcs": arcs}
        found = [f"{arc['parent']} -> {arc['child']} ({arc['stability']:.0%})" for arc in arcs if arc["selected"]]
        remarks.notes.append(
            f"Learned arcs, with the share of folds that chose each: {listed(found, 100, quote='') or 'none'}. "
            "The model was then refitted, and its errors ignore that the graph was chosen from the same data."
        )
    parents = {
        name: [str(arc["parent"]) for arc in arcs if arc["selected"] and arc["child"] == name]
        for name in model._learners
    }
    components = [replace(each, parents=parents.get(each.name, each.parents)) for each in model.components]
    return with_settings(
        model, components=components, parents=None, penalty=None if model.penalty is penalty else model.penalty
    )
