"""A fit's parameters on the user's scale, each with its error or the reason that it has no estimate."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.rates import Rates
from sojourn.optimize.uncertainty import Uncertainty, Verdict
from sojourn.results.result import Row, finite

_NO_INFORMATION = "the data has no information on it"


class Solution(NamedTuple):
    parameters: Floats
    uncertainty: Uncertainty | None  # None if the fit did not converge
    runaway: Floats  # how far each parameter went in directions where the likelihood is flat


def tables(rates: Rates, solution: Solution, constant: set[int]) -> dict[str, list[Row]]:
    """`constant` holds the features that never vary."""
    baseline = _baseline(rates, solution, constant)
    found = {"coefficients": _coefficients(rates, solution, constant, baseline), "baseline": baseline}
    return found | _emissions(rates, solution)


def baseline_gradients(rates: Rates, constant: set[int]) -> Floats:
    """The log baselines at covariates 0 are these rows times the parameters.

    A constant covariate stays at its one value, where the rates are known.
    """
    blueprint = rates.blueprint
    gradients = np.eye(rates.first_weight, rates.size)
    for effect in blueprint.effects:
        if effect.feature not in constant:
            shift = blueprint.centre[effect.feature] / blueprint.spread[effect.feature]
            gradients[rates.baseline_of(effect.transition), rates.index_of(effect)] -= shift
    return gradients


class _Judged(NamedTuple):
    value: float
    error: float | None
    verdict: Verdict | None
    drift: float


def _judge(solution: Solution, gradients: Floats) -> list[_Judged]:
    values, drifts = gradients @ solution.parameters, gradients @ solution.runaway
    if solution.uncertainty is None:
        return [_Judged(value, None, None, 0.0) for value in values]
    errors, verdicts = solution.uncertainty.errors(gradients)
    return list(map(_Judged, values.tolist(), map(finite, errors), map(Verdict, verdicts), drifts))


def _baseline(rates: Rates, solution: Solution, constant: set[int]) -> list[Row]:
    rows: list[Row] = []
    at_zero = _judge(solution, baseline_gradients(rates, constant))
    at_centre = _judge(solution, np.eye(rates.first_weight, rates.size))
    for k, transition in enumerate(rates.graph.transitions):
        bounds = [0, *rates.cuts[k].tolist(), None]
        for piece, index in enumerate(rates.baseline_of(k)):
            judged, typical = at_zero[index], at_centre[index]
            row: Row = {**rates.graph.labels(transition), "start": bounds[piece], "end": bounds[piece + 1]}
            if judged.verdict == Verdict.DETERMINED:
                rate = float(np.exp(min(judged.value, 709)))
                rows.append(row | {"rate": rate, "log_rate": judged.value, "log_rate_se": judged.error})
                continue
            if judged.verdict is None:
                note = "not converged"
            elif judged.verdict == Verdict.VOID or typical.verdict == Verdict.DETERMINED:
                note = "it depends on an effect that has no estimate"
            else:
                note = _by_drift(typical.drift, "the rate runs to 0", "the rate runs to infinity")
            rows.append(row | {"rate": None, "log_rate": None, "log_rate_se": None, "note": note})
    return rows


def _coefficients(rates: Rates, solution: Solution, constant: set[int], baseline: list[Row]) -> list[Row]:
    blueprint, rows = rates.blueprint, []
    gradients = np.zeros((len(blueprint.effects), rates.size))
    for gradient, effect in zip(gradients, blueprint.effects, strict=True):
        gradient[rates.index_of(effect)] = 1 / blueprint.spread[effect.feature]
    for effect, judged in zip(blueprint.effects, _judge(solution, gradients), strict=True):
        row: Row = {**rates.graph.labels(rates.graph.transitions[effect.transition]), "term": effect.term}
        if judged.verdict == Verdict.DETERMINED:
            rows.append(row | {"estimate": judged.value, "se": judged.error})
            continue
        if judged.verdict is None:
            note = "not converged"
        elif judged.verdict == Verdict.VOID:
            note = "the covariate is constant" if effect.feature in constant else "collinear with other terms"
        else:
            drift = judged.drift * blueprint.spread[effect.feature]
            note = _by_drift(
                drift, "separation: the hazard ratio runs to 0", "separation: the hazard ratio runs to infinity"
            )
        rows.append(row | {"estimate": None, "se": None, "note": note})
    return rows


def _emissions(rates: Rates, solution: Solution) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {"misclassification": []}
    for choice in rates.emissions.choices:
        node = rates.graph.nodes[choice.node]
        chances, derivatives = choice.chances(solution.parameters[rates.first_emission :])
        # Judged on the logit scale, where a probability at 0 or 1 is far away.
        spread = np.maximum(chances * (1 - chances), 1e-300)
        gradients = np.zeros((len(chances), rates.size))
        gradients[:, rates.first_emission :][:, choice.span] = derivatives / spread[:, None]
        for i, (outcome, judged) in enumerate(zip(choice.outcomes, _judge(solution, gradients), strict=True)):
            row: Row = {"probability": None, "se": None}
            if judged.error is not None:
                row = {"probability": float(chances[i]), "se": float(judged.error * spread[i])}
            elif judged.verdict is None:
                row["note"] = "not converged"
            else:
                row["note"] = _by_drift(judged.drift, "the probability runs to 0", "the probability runs to 1")
            if choice.true is None:
                found.setdefault("initial", []).append({"component": node.name, "state": node.states[outcome], **row})
            elif outcome != choice.true:
                names = {"true": node.states[choice.true], "recorded": node.states[outcome]}
                found["misclassification"].append({"component": node.name, **names, **row})
    return found


def _by_drift(drift: float, falling: str, rising: str) -> str:
    return falling if drift < -1 else rising if drift > 1 else _NO_INFORMATION
