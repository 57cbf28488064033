"""The summary of the sieve's smooth baselines: rates and shapes at covariates 0, with errors."""

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.hazards.fitting.estimates import Estimates
from sojourn.hazards.fitting.rates import by_parameter, place_of, row_labels
from sojourn.hazards.fitting.unpenalised import OutcomeFit
from sojourn.hazards.slots.smooth import SmoothProfile
from sojourn.hazards.study import BaseStudy
from sojourn.results.result import Row, finite


def smooth_tables(study: BaseStudy, estimates: Estimates) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {"baseline": [], "shape": []}
    for index, (part, profile) in enumerate(zip(study.whole.parts, estimates.smooth, strict=True)):
        form, k, bin = profile.strata.form, part.outcome, part.bins[0]
        level = np.zeros(form.size) if form.level is None else form.level
        shift = study.features.centre @ estimates.coef[k, bin]
        quantities = [
            (s, each) for s, at in enumerate(profile.parameters) for each in form.described(at - shift * level)
        ]
        gradients = np.zeros((len(quantities), len(study.strata), form.size))
        for gradient, (stratum, quantity) in zip(gradients, quantities, strict=True):
            gradient[stratum] = quantity.gradient
        own = [profile.uncertainties[s].errors(each.gradient[None]) for s, each in quantities]
        errors, verdicts = (np.concatenate(column) for column in zip(*own, strict=True))
        if estimates.fits is not None and estimates.converged:
            errors, lost = _with_coefficients(
                study, estimates.fits[k], place_of(study, index), gradients, level, errors
            )
            verdicts = verdicts | lost
        for (stratum, quantity), error, verdict in zip(quantities, errors, verdicts, strict=True):
            row = row_labels(study, part, stratum, str(quantity.labels.get("term", "baseline")))
            row |= {key: cell for key, cell in quantity.labels.items() if key != "term"}
            se = finite(error) if estimates.fits is not None else None
            values: Row = {"estimate": finite(quantity.value), "se": se}
            if quantity.is_rate:
                values = {
                    "rate": float(np.exp(min(quantity.value, 709))),
                    "log_rate": finite(quantity.value),
                    "log_rate_se": se,
                }
            if verdict or not estimates.converged:
                note = "the data cannot determine it" if estimates.converged else "not converged"
                if not estimates.converged and profile.has_run_off(stratum):
                    note = "no finite estimate: the rate piles up on a few events, so use a simpler baseline"
                values = dict.fromkeys(values) | {"note": note}
            tables["baseline" if quantity.is_rate else "shape"].append(row | values)
    return {name: rows for name, rows in tables.items() if rows}


def _with_coefficients(
    study: BaseStudy, fit: OutcomeFit, part: int, gradients: Floats, level: Floats, errors: Floats
) -> tuple[Floats, Ints]:
    """Add what comes through the coefficients to the `errors` of quantities with these `gradients`."""
    loss, position = fit.loss, fit.loss.at(fit.parameters)
    profile = position.profiles[part]
    assert isinstance(profile, SmoothProfile)
    effects = by_parameter(fit, part, position.drifts(part) @ gradients.reshape(len(gradients), -1).T)
    origin = np.outer((study.features.centre * study.features.factor)[loss.terms], gradients.sum(axis=1) @ level)
    np.add.at(effects, loss.labels[loss.objective.parts[part].bins[0]], origin)
    through, verdicts = fit.uncertainty.errors(-effects[:-1].T)
    if not fit.is_clustered:
        return np.hypot(errors, through), verdicts
    directions = np.hstack([gradients[:, s] @ each.root @ each.root.T for s, each in enumerate(profile.uncertainties)])
    return np.sqrt(position.move_variances(part, directions, loss.labels, -fit.bread @ effects[:-1])), verdicts
