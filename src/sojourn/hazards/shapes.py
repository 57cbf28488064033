"""The summary of the sieve's smooth baselines: rates and shapes at covariates 0, with errors."""

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.hazards.estimates import Estimates
from sojourn.hazards.likelihood import Part
from sojourn.hazards.rates import coefficient_effects, row_labels
from sojourn.hazards.smooth import SmoothFitted
from sojourn.hazards.study import Study
from sojourn.hazards.unpenalised import OutcomeFit, cluster_sums
from sojourn.results.result import Row, finite


def smooth_tables(study: Study, estimates: Estimates) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {"baseline": [], "shape": []}
    for part, fitted in zip(study.whole.parts, estimates.fitted, strict=True):
        assert isinstance(fitted, SmoothFitted)
        form, k, bin = fitted.loss.form, part.outcome, part.blocks[0].bin
        level = np.zeros(form.size) if form.level is None else form.level
        shift = study.features.centre @ estimates.coef[k, bin]
        quantities = [
            (s, each) for s, at in enumerate(fitted.parameters) for each in form.described(at - shift * level)
        ]
        gradients = np.zeros((len(quantities), len(study.strata), form.size))
        for gradient, (stratum, quantity) in zip(gradients, quantities, strict=True):
            gradient[stratum] = quantity.gradient
        own = [fitted.uncertainties[s].errors(each.gradient[None]) for s, each in quantities]
        errors, verdicts = (np.concatenate(column) for column in zip(*own, strict=True))
        if estimates.fits is not None and estimates.converged:
            errors, lost = _with_coefficients(study, estimates.fits[k], part, fitted, gradients, level, errors)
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
                values = dict.fromkeys(values) | {
                    "note": "the data cannot determine it" if estimates.converged else "not converged"
                }
            tables["baseline" if quantity.is_rate else "shape"].append(row | values)
    return {name: rows for name, rows in tables.items() if rows}


def _with_coefficients(
    study: Study, fit: OutcomeFit, part: Part, fitted: SmoothFitted, gradients: Floats, level: Floats, errors: Floats
) -> tuple[Floats, Ints]:
    """Add what comes through the coefficients to the `errors` of quantities with these `gradients`."""
    flat = gradients.reshape(len(gradients), -1)
    effects = coefficient_effects(study, fit, part, lambda columns: fitted.drift(columns) @ flat.T)
    np.add.at(
        effects,
        fit.loss.labels[part.blocks[0].bin],
        np.outer((study.features.centre * study.features.factor)[fit.loss.terms], gradients.sum(axis=1) @ level),
    )
    through, verdicts = fit.uncertainty.errors(-effects[:-1].T)
    if fit.cluster_scores is None:
        return np.hypot(errors, through), verdicts
    directions = np.hstack([gradients[:, s] @ each.root @ each.root.T for s, each in enumerate(fitted.uncertainties)])
    scores = np.ascontiguousarray(fitted.parameter_scores(directions))
    moves = cluster_sums(scores, study.spells.cluster[part.rows], fit.cluster_scores.shape[1])
    return np.linalg.norm(moves - (fit.bread @ effects[:-1]).T @ fit.cluster_scores, axis=1), verdicts
