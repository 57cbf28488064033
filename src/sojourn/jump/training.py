"""Fitting a model to a table: choosing the route, and setting out the result."""

from dataclasses import dataclass, field
from dataclasses import replace as with_settings
from typing import Any

import numpy as np
from msgspec.structs import replace

from sojourn.arrays import Floats, Ints
from sojourn.errors import ModelError, listed
from sojourn.jump.cohort import Cohort
from sojourn.jump.description import Description
from sojourn.jump.estimates import Solution, tables
from sojourn.jump.evidence import follow_up_notes
from sojourn.jump.exact.fitting import exact_loglik, find_footing, maximize, runaway, smoothed
from sojourn.jump.exact.selection import Selected, select
from sojourn.jump.preparation import Prepared, prepare_new
from sojourn.jump.problem import Problem
from sojourn.jump.rates import Rates
from sojourn.jump.sparsity import Sparsity
from sojourn.jump.state import JumpState
from sojourn.optimize.newton import approach
from sojourn.optimize.penalties import GroupLasso
from sojourn.optimize.uncertainty import Uncertainty
from sojourn.results.result import Result, finite


@dataclass
class Remarks:
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


def train(model: Description, data: Any) -> tuple[JumpState, Result, Prepared]:
    if model.penalty and model.solver == "em":
        raise ModelError('solver = "em" takes no penalty. Leave `solver` out.')
    prepared, remarks = prepare_new(model, data), Remarks()
    if model._learners and not model.chain:
        model = with_learned_parents(model, prepared, remarks)
        prepared = prepare_new(model, prepared.visits.table)
    problem, clusters = Problem.of(prepared), prepared.clusters(model.cluster)
    rates, visits, cohort, _ = prepared
    is_robust = bool(model.cluster or (cohort.weights % 1).any()) if model.robust is None else model.robust
    solution, loglik = fit_exactly(model, problem, clusters, is_robust, remarks)

    if names := list(
        dict.fromkeys(each.term for each in rates.free_effects if each.feature in problem.constant and not each.given)
    ):
        remarks.notes.append(
            f"The baselines are at the only value that the data has of {listed(names)}, rather than at 0."
        )
    if model.penalty:
        remarks.notes.append("Penalised estimates are shrunk towards 0, and have no standard errors.")
    elif is_robust:
        remarks.details["errors"] = f"clustered by {model.cluster or model.subject}"
    result = Result(
        model="JumpProcess",
        loglik=finite(loglik),
        converged=solution.uncertainty is not None,
        counts={"subjects": cohort.n_subjects, "rows": len(visits), "parameters": rates.size},
        tables=tables(rates, solution, errors=not model.penalty),
        notes=visits.notes + follow_up_notes(visits, rates.graph) + remarks.notes,
        details=remarks.details,
    )
    return JumpState.of(rates, solution, errors=not model.penalty), result, prepared


def fit_exactly(
    model: Description, problem: Problem, clusters: Ints, is_robust: bool, remarks: Remarks
) -> tuple[Solution, float]:
    rates, cohort, start, _, coordinates, constant = problem
    details = remarks.details
    details |= {"inference": "exact", "solver": model.solver}
    footing = find_footing(rates, cohort, start, coordinates)
    likelihood, guess, converged, n_shrunk = footing.likelihood, footing.guess, True, 0
    if footing.step_error is not None:
        details["step_error"] = footing.step_error
    if model.penalty:
        sparsity = Sparsity.of(problem, model.penalty)
        folds = (
            problem.folds(clusters, model.penalty.folds, model.random_state) if model.penalty.strength == "cv" else []
        )
        selected = select(problem, footing, sparsity, model.penalty, folds, refit=False)
        details |= _tuning(selected)
        # What is not penalised is then judged as in any fit, with the rest held.
        guess, converged, n_shrunk = (
            selected.parameters,
            selected.converged,
            int((selected.parameters[sparsity.penalised] != 0).sum()),
        )
        coordinates, start = (
            problem.coordinates_of(np.flatnonzero(~sparsity.penalised)),
            np.where(sparsity.penalised, guess, start),
        )
    elif model.solver == "em":
        from sojourn.jump.exact.em import ascend

        guess, details["em_iterations"], arrived = ascend(likelihood, guess, coordinates)
        if not arrived:
            remarks.notes.append("EM was still crawling at its last iteration, so Newton's method finished the fit.")
    optimum = maximize(likelihood, guess, start, coordinates)
    parameters, loglik, uncertainty = optimum.parameters, -optimum.value, None
    if converged and optimum.converged:
        uncertainty = Uncertainty.at(optimum)
        details["degrees_of_freedom"] = coordinates.basis.shape[1] + int(n_shrunk)
        if (roughness := rates.roughness()) is not None:
            loglik += float(parameters @ roughness @ parameters) / 2
            details["degrees_of_freedom"] -= float(np.trace(uncertainty.root.T @ roughness @ uncertainty.root))
        if is_robust and not model.penalty:
            products = likelihood.cluster_products(parameters, clusters)
            uncertainty = Uncertainty.at(optimum, products if roughness is None else products + roughness)
    details["passes"] = round(likelihood.passes)
    if rates.any_smooth:
        loglik = exact_loglik(problem.rates, cohort, parameters)
    return Solution(parameters, uncertainty, runaway(optimum, start), constant), loglik


def with_learned_parents(model: Description, prepared: Prepared, remarks: Remarks) -> Description:
    problem, nodes = Problem.of(prepared), prepared.rates.graph.nodes
    penalty = model.penalty if isinstance(model.penalty, GroupLasso) else GroupLasso()
    sparsity = Sparsity.of(problem, penalty, [prepared.rates.graph.index(name) for name in model._learners])
    kept: set[tuple[int, int]] = set()
    if sparsity.arcs:
        folds = problem.folds(prepared.clusters(model.cluster), penalty.folds, model.random_state)
        footing = find_footing(problem.rates, problem.cohort, problem.start, problem.coordinates)
        selected = select(problem, footing, sparsity, penalty, folds, refit=True)
        kept = {arc for arc, own in sparsity.arcs.items() if selected.parameters[own].any()}
        stability = {
            arc: float(np.mean([uses[own].any() for uses in selected.in_folds])) for arc, own in sparsity.arcs.items()
        }
        arcs = [
            {
                "parent": nodes[arc[0]].name,
                "child": nodes[arc[1]].name,
                "selected": arc in kept,
                "stability": stability[arc],
            }
            for arc in sparsity.arcs
        ]
        remarks.details |= {f"graph_{name}": value for name, value in _tuning(selected).items()} | {"arcs": arcs}
        found = [f"{arc['parent']} -> {arc['child']} ({arc['stability']:.0%})" for arc in arcs if arc["selected"]]
        remarks.notes.append(
            f"Learned arcs, with the share of folds that chose each: {listed(found, 60, quote='') or 'none'}. "
            "The model was then refitted, and its errors ignore that the graph was chosen from the same data."
        )
    components = [
        replace(each, parents=[nodes[parent].name for parent, child in sorted(kept) if child == index])
        if each.name in model._learners
        else each
        for index, each in enumerate(model.components)
    ]
    return with_settings(
        model, components=components, parents=None, penalty=None if model.penalty is penalty else model.penalty
    )


def _tuning(selected: Selected) -> dict[str, Any]:
    tuning: dict[str, Any] = {"strength": selected.strength}
    if selected.validation:
        tuning["cross_validation"] = {name: values.tolist() for name, values in selected.validation._asdict().items()}
    return tuning


def point_estimate(model: Description, prepared: Prepared) -> Floats:
    """The parameters alone, without the cost of their errors."""
    problem = Problem.of(prepared)
    if model.penalty:
        return fit_exactly(model, problem, prepared.clusters(model.cluster), False, Remarks())[0].parameters
    footing = find_footing(problem.rates, problem.cohort, problem.start, problem.coordinates)
    return approach(smoothed(footing.likelihood), footing.guess, problem.coordinates, 1e-6, most_steps=300)


def loglik_of(model: Description, rates: Rates, cohort: Cohort, parameters: Floats) -> float:
    return exact_loglik(rates, cohort, parameters)
