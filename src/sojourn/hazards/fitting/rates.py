"""The sieve's baseline rates: their table with errors, and the choice of their penalty."""

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.engine.threads import slices
from sojourn.hazards.fitting.estimates import Estimates
from sojourn.hazards.fitting.unpenalised import OutcomeFit
from sojourn.hazards.objective import Section
from sojourn.hazards.slots.grids import Axis
from sojourn.hazards.slots.poisson import fused_rates, loss_at_rates
from sojourn.hazards.slots.profiles import SlotProfile
from sojourn.hazards.state import Baseline
from sojourn.hazards.study import BaseStudy, Folds
from sojourn.optimize.tuning import strength_grid
from sojourn.results.result import Row, finite


def held_out_losses(study: BaseStudy, coef: Floats, folds: Folds) -> tuple[Floats, Floats]:
    """Strengths for the baseline's penalty, and each fold's loss under the rates that the other folds give."""
    axes, wholes = [part.axis for part in study.whole.parts], study.whole.exposures(coef)
    strongest = max(_strongest(axis, whole.events, whole.time) for axis, whole in zip(axes, wholes, strict=True))
    strengths = strength_grid(strongest / study.n or 1.0, 30, 1e-3)
    losses, is_additive = np.zeros((len(folds.sizes), len(strengths))), study.criterion.additive
    for fold, size in enumerate(folds.sizes):
        for axis, whole, rest in zip(axes, wholes, folds.training(fold).exposures(coef), strict=True):
            for position, strength in enumerate(strengths):
                rates = fused_rates(axis, rest.events, rest.time, float(strength * (study.n - size)))
                rates = rates if is_additive else np.maximum(rates, 1e-300)
                losses[fold, position] += loss_at_rates(
                    whole.events - rest.events, whole.time - rest.time, rates, is_additive
                )
    return strengths, losses


def baseline_rows(study: BaseStudy, estimates: Estimates, at_centre: bool, has_errors: bool) -> list[Row]:
    rows: list[Row] = []
    parts, form, is_additive = study.whole.parts, study.criterion.form, study.criterion.additive
    for position, (part, baseline) in enumerate(zip(parts, estimates.baselines, strict=True)):
        assert isinstance(baseline, Baseline) and form is not None
        axis, k, bin = part.axis, part.outcome, part.bins[0]
        centre = study.features.centre * (not at_centre)
        shift, lengths = centre @ estimates.coef[k, bin], np.diff(axis.times, prepend=-1.0)
        rates = np.asarray(baseline.climbs) / lengths
        errors, lost = np.full(len(axis), np.nan), np.full(len(axis), (centre != 0) @ estimates.verdicts[k, bin] > 0)
        if estimates.fits is not None and estimates.converged and has_errors:
            errors, lost = _errors(study, estimates.fits[k], place_of(study, position), rates, centre)
        with np.errstate(all="ignore"):
            log_rates = np.log(rates - shift) if is_additive else np.log(rates) - shift
            log_errors = errors / (rates - shift * is_additive)
            shown = rates - shift if is_additive else np.exp(log_rates)
        is_exposed = part.at_risk() > 0
        for slot in np.setdiff1d(np.arange(len(axis)), axis.starts[:-1]):
            row = row_labels(study, part, slot // axis.starts[1], "baseline")
            end = float(axis.times[slot])
            row |= {"start": float(axis.times[slot - 1]), "end": end if end in form.breaks else None}
            row |= {"rate": finite(shown[slot]), "log_rate": finite(log_rates[slot])}
            row["log_rate_se"] = None if row["log_rate"] is None else finite(log_errors[slot])
            reasons = {
                "not converged": not estimates.converged,
                "nobody is at risk in this piece": not is_exposed[slot],
                "no events in this piece": rates[slot] == 0 and not is_additive,
                "it depends on a coefficient that has no estimate": lost[slot],
                "too large to show at covariates 0: centre them": row["rate"] is None,
            }
            if note := next((reason for reason, applies in reasons.items() if applies), None):
                row |= {"rate": None, "log_rate": None, "log_rate_se": None, "note": note}
            rows.append(row)
    return rows


def row_labels(study: BaseStudy, part: Section, stratum: int, term: str) -> Row:
    row: Row = {"event": study.roles.events[part.outcome]} if len(study.roles.events) > 1 else {}
    if study.roles.strata or term != "baseline":
        row["term"] = f"{term}[{study.strata[stratum]}]" if study.roles.strata else term
    return row | (study.bins.label(part.bins[0]) if study.bins.ranks else {})


def place_of(study: BaseStudy, part: int) -> int:
    """Where one of the study's parts stands among those of its outcome."""
    return part % len(study.criterion.groups(study.bins))


def by_parameter(fit: OutcomeFit, part: int, by_column: Floats) -> Floats:
    """Sum the rows of a part's columns for each parameter. A last row takes the coefficients held at 0."""
    sums = np.zeros((fit.loss.size + 1, by_column.shape[1]))
    np.add.at(sums, fit.loss.labels[fit.loss.objective.parts[part].bins].ravel(), by_column)
    return sums


def _errors(study: BaseStudy, fit: OutcomeFit, part: int, rates: Floats, centre: Floats) -> tuple[Floats, Bools]:
    """The standard error of each slot's rate, on the scale of `rates`, and whether the data cannot determine it."""
    loss, is_additive = fit.loss, study.criterion.additive
    position = loss.at(fit.parameters)
    profile, gradients = position.profiles[part], -by_parameter(fit, part, position.drifts(part))
    assert isinstance(profile, SlotProfile)
    origin = np.outer((centre * study.features.factor)[loss.terms], np.ones(len(rates)) if is_additive else rates)
    np.add.at(gradients, loss.labels[loss.objective.parts[part].bins[0]], -origin)
    errors, verdicts = fit.uncertainty.errors(gradients[:-1].T)
    leverage, variances = fit.bread @ gradients[:-1], profile.increments().variances + errors**2
    if fit.is_clustered:  # a cluster moves a rate by its surplus of events in the piece, and through the coefficients
        for some in slices(len(rates), max(1, 2_000_000 // max(loss.objective.rows_at_once, len(rates)))):
            chosen = (np.arange(len(rates)) == np.arange(some.start, some.stop)[:, None]) * profile.inverse
            variances[some] = position.move_variances(part, chosen, loss.labels, leverage[:, some])
    elif is_additive:
        variances += 2 * (leverage * by_parameter(fit, part, position.crosses(part))[:-1]).sum(axis=0)
    return np.sqrt(np.maximum(variances, 0)), verdicts > 0


def _strongest(axis: Axis, events: Floats, exposure: Floats) -> float:
    """The least summed strength at which each stratum has one rate."""
    seen, time = (table.reshape(len(axis.starts) - 1, -1) for table in (events, exposure))
    rates = seen.sum(axis=1, keepdims=True) / np.maximum(time.sum(axis=1, keepdims=True), 1e-300)
    return float(np.abs(np.cumsum(seen - rates * time, axis=1)).max())
