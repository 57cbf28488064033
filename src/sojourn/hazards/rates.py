"""The sieve's baseline rates: their table with errors, and the loss of rates that were fitted elsewhere."""

from collections.abc import Callable

import numpy as np

from sojourn.arrays import Bools, Floats, Ints
from sojourn.engine.threads import slices
from sojourn.hazards.estimates import Estimates
from sojourn.hazards.grids import Pieces
from sojourn.hazards.likelihood import Part
from sojourn.hazards.losses import Fitted, LeastSquares, PartialLikelihood, RowLoss, SlotFitted, ones
from sojourn.hazards.poisson import fused_rates
from sojourn.hazards.state import Baseline
from sojourn.hazards.study import Study
from sojourn.hazards.unpenalised import OutcomeFit, cluster_sums
from sojourn.optimize.tuning import strength_grid
from sojourn.results.result import Row, finite


def loss_at_rates(loss: RowLoss, predictor: Floats, rates: Floats) -> float:
    """Minus the log-likelihood, or half the least-squares contrast."""
    if isinstance(loss, LeastSquares):
        predictor = predictor + loss.offset
        sums = loss.grid.gather(predictor[None], loss.weight)[0][0]
        squares = loss.durations @ predictor**2 + rates @ (2 * sums + loss.totals * rates)
        return float(squares / 2 - loss.observed @ predictor - loss.counts @ rates)
    assert isinstance(loss, PartialLikelihood)
    log_risk = predictor if loss.offset is None else predictor + loss.offset
    with np.errstate(divide="ignore", over="ignore"):
        expected = loss.grid.gather(ones(loss.length), np.exp(log_risk))[0][0] @ rates
        seen = loss.observed @ log_risk + loss.eventful_counts @ np.log(rates[loss.eventful])
    return float(expected - seen + loss.event_weights @ np.log(loss.event_weights))


def held_out_losses(study: Study, coef: Floats, folds: Ints) -> tuple[Floats, Floats]:
    """Strengths for the baseline's penalty, and each fold's loss under the rates that the other folds give."""
    whole, terms, tables = study.whole, np.arange(len(study.terms)), []
    for part in whole.parts:
        loss, predictor = part.loss, whole.predictor(part, coef, terms)
        members = (folds[study.spells.subject[part.rows]] == np.arange(folds.max() + 1)[:, None]).astype(float)
        assert isinstance(loss.grid, Pieces)
        events = np.array([np.bincount(loss.grid.last, loss.observed * own, len(loss.grid)) for own in members], float)
        if isinstance(loss, LeastSquares):
            events -= loss.grid.gather(members * (predictor + loss.offset), loss.weight)[0]
            tables.append((loss.grid, events, loss.grid.gather(members, loss.weight)[0]))
        else:
            log_risk = predictor + (0 if (offset := getattr(loss, "offset", None)) is None else offset)
            tables.append(
                (loss.grid, events, loss.grid.gather(members, np.exp(log_risk - log_risk.max(initial=-1e300)))[0])
            )
    strengths = strength_grid(max(_strongest(*table) for table in tables) / study.n or 1.0, 30, 1e-3)
    sizes = study.fold_sizes(folds)
    losses = np.zeros((len(sizes), len(strengths)))
    for grid, events, exposure in tables:
        for fold, position in np.ndindex(losses.shape):
            seen, time = events.sum(axis=0) - events[fold], np.maximum(exposure.sum(axis=0) - exposure[fold], 0)
            rates = fused_rates(grid, seen, time, float(strengths[position] * (study.n - sizes[fold])))
            if whole.is_additive:
                losses[fold, position] += exposure[fold] @ rates**2 / 2 - events[fold] @ rates
            else:
                losses[fold, position] += exposure[fold] @ rates - events[fold] @ np.log(np.maximum(rates, 1e-300))
    return strengths, losses


def baseline_rows(study: Study, estimates: Estimates, at_centre: bool, has_errors: bool) -> list[Row]:
    rows: list[Row] = []
    for position, (part, baseline) in enumerate(zip(study.whole.parts, estimates.baselines, strict=True)):
        assert isinstance(baseline, Baseline) and study.form is not None
        grid, k, bin = part.loss.grid, part.outcome, part.blocks[0].bin
        centre = study.features.centre * (not at_centre)
        shift, lengths = centre @ estimates.coef[k, bin], np.diff(grid.times, prepend=-1.0)
        rates = np.asarray(baseline.climbs) / lengths
        errors, lost = np.full(len(grid), np.nan), np.full(len(grid), (centre != 0) @ estimates.verdicts[k, bin] > 0)
        if estimates.fits is not None and estimates.converged and has_errors:
            errors, lost = _errors(study, estimates.fits[k], part, estimates.fitted[position], rates, centre)
        with np.errstate(all="ignore"):
            log_rates = np.log(rates - shift) if study.whole.is_additive else np.log(rates) - shift
            log_errors = errors / (rates - shift * study.whole.is_additive)
            shown = rates - shift if study.whole.is_additive else np.exp(log_rates)
        is_exposed = grid.gather(ones(part.loss.length), ones(part.loss.length)[0])[0][0] > 0
        for slot in np.setdiff1d(np.arange(len(grid)), grid.starts[:-1]):
            row = row_labels(study, part, slot // grid.starts[1], "baseline")
            end = float(grid.times[slot])
            row |= {"start": float(grid.times[slot - 1]), "end": end if end in study.form.breaks else None}
            row |= {"rate": finite(shown[slot]), "log_rate": finite(log_rates[slot])}
            row["log_rate_se"] = None if row["log_rate"] is None else finite(log_errors[slot])
            reasons = {
                "not converged": not estimates.converged,
                "nobody is at risk in this piece": not is_exposed[slot],
                "no events in this piece": rates[slot] == 0 and not study.whole.is_additive,
                "it depends on a coefficient that has no estimate": lost[slot],
                "too large to show at covariates 0: centre them": row["rate"] is None,
            }
            if note := next((reason for reason, applies in reasons.items() if applies), None):
                row |= {"rate": None, "log_rate": None, "log_rate_se": None, "note": note}
            rows.append(row)
    return rows


def row_labels(study: Study, part: Part, stratum: int, term: str) -> Row:
    row: Row = {"event": study.roles.events[part.outcome]} if len(study.roles.events) > 1 else {}
    if study.roles.strata or term != "baseline":
        row["term"] = f"{term}[{study.strata[stratum]}]" if study.roles.strata else term
    return row | (study.bins.label(part.blocks[0].bin) if study.bins.ranks else {})


def coefficient_effects(study: Study, fit: OutcomeFit, part: Part, linear: Callable[[Floats], Floats]) -> Floats:
    """A linear function of the columns, summed for each parameter. A last row takes the coefficients held at 0."""
    blocks = np.vstack([study.whole.mapped(linear, part, block, fit.loss.terms) for block in part.blocks])
    sums = np.zeros((fit.loss.size + 1, blocks.shape[1]))
    np.add.at(sums, fit.loss.labels_of(part), blocks)
    return sums


def _errors(
    study: Study, fit: OutcomeFit, part: Part, fitted: Fitted, rates: Floats, centre: Floats
) -> tuple[Floats, Bools]:
    """The standard error of each slot's rate, on the scale of `rates`, and whether the data cannot determine it."""
    loss, whole = fit.loss, study.whole
    assert isinstance(fitted, SlotFitted)
    gradients = -coefficient_effects(study, fit, part, fitted.drift)
    crosses = (
        coefficient_effects(study, fit, part, part.loss.cross) if isinstance(part.loss, LeastSquares) else 0 * gradients
    )
    origin = np.outer((centre * study.features.factor)[loss.terms], np.ones(len(rates)) if whole.is_additive else rates)
    np.add.at(gradients, loss.labels[part.blocks[0].bin], -origin)
    errors, verdicts = fit.uncertainty.errors(gradients[:-1].T)
    leverage, increments = fit.bread @ gradients[:-1], fitted.increments()
    if fit.cluster_scores is None:
        variances = increments.variances + errors**2 + 2 * (leverage * crosses[:-1]).sum(axis=0)
    else:
        per_event = increments.events / np.maximum(part.loss.counts, 1e-300)
        per_event = part.loss.inverse if isinstance(part.loss, LeastSquares) else per_event
        variances = _clustered(study, part, fitted, per_event, leverage, fit.cluster_scores)
    return np.sqrt(np.maximum(variances, 0)), verdicts > 0


def _clustered(
    study: Study, part: Part, fitted: SlotFitted, per_event: Floats, leverage: Floats, scores: Floats
) -> Floats:
    """A cluster moves a rate by its surplus of events in the piece, and through the coefficients."""
    loss, variances = part.loss, np.empty(len(per_event))
    for some in slices(len(per_event), max(1, 2_000_000 // max(loss.length, 1))):
        chosen = (np.arange(len(per_event)) == np.arange(some.start, some.stop)[:, None]) * per_event
        surplus = chosen[:, loss.grid.last] * loss.observed - fitted.expected(chosen)
        moves = cluster_sums(np.ascontiguousarray(surplus), study.spells.cluster[part.rows], scores.shape[1])
        variances[some] = ((moves + leverage[:, some].T @ scores) ** 2).sum(axis=1)
    return variances


def _strongest(grid: Pieces, events: Floats, exposure: Floats) -> float:
    """The least summed strength at which each stratum has one rate."""
    seen, time = (table.sum(axis=0).reshape(len(grid.starts) - 1, -1) for table in (events, exposure))
    rates = seen.sum(axis=1, keepdims=True) / np.maximum(time.sum(axis=1, keepdims=True), 1e-300)
    return float(np.abs(np.cumsum(seen - rates * time, axis=1)).max())
