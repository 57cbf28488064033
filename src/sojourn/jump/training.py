"""Fitting a prepared cohort, and setting out the result."""

from typing import Any

import numpy as np

from sojourn.errors import listed
from sojourn.jump.estimates import Solution, tables
from sojourn.jump.evidence import follow_up_notes
from sojourn.jump.exact.fitting import computable, maximize, runaway
from sojourn.jump.exact.likelihood import Likelihood
from sojourn.jump.preparation import Prepared
from sojourn.jump.starting import crude_start, feature_moments
from sojourn.jump.state import JumpState
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.uncertainty import Uncertainty
from sojourn.results.result import Result, finite


def train(prepared: Prepared, solver: str) -> tuple[JumpState, Result]:
    rates, visits, cohort, pairs = prepared
    notes = visits.notes + follow_up_notes(visits, rates.graph)
    details: dict[str, Any] = {"inference": "exact", "solver": solver}
    moments = feature_moments(cohort)
    coordinates = Coordinates.whitening(rates.metric(moments))
    likelihood = Likelihood(rates, cohort)
    start, near = computable(likelihood, crude_start(rates, cohort, pairs)), None
    if solver == "em":
        from sojourn.jump.exact.em import ascend

        near, details["em_iterations"], arrived = ascend(likelihood, start, coordinates)
        if not arrived:
            notes.append("EM was still crawling at its last iteration, so Newton's method finished the fit.")
    optimum = maximize(likelihood, start, coordinates, near)
    details["passes"] = round(likelihood.passes)

    constant = set(np.flatnonzero(np.diag(moments) == 0).tolist())
    if names := list(
        dict.fromkeys(each.term for each in rates.blueprint.effects if each.feature in constant and not each.given)
    ):
        notes.append(f"The baselines are at the only value that the data has of {listed(names)}, rather than at 0.")
    uncertainty = Uncertainty.at(optimum) if optimum.converged else None
    estimates = tables(rates, Solution(optimum.parameters, uncertainty, runaway(optimum, start)), constant)
    counts = {"subjects": cohort.n_subjects, "rows": len(visits), "parameters": rates.size}
    result = Result("JumpProcess", finite(-optimum.value), optimum.converged, counts, estimates, notes, details)
    return JumpState.of(rates, optimum.parameters, uncertainty), result
