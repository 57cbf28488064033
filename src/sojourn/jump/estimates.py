"""A fit's parameters on the user's scale, each with its error or the reason that it has no estimate."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.rates import Rates
from sojourn.optimize.uncertainty import Uncertainty, Verdict
from sojourn.results.result import MEASURES, Row, finite

CUT_SHORT = (
    "Rates were running to extremes, and were held back. Whatever depends on how far they go has no estimate, and the "
    "log-likelihood is below its supremum. Simplify the model."
)
_NO_INFORMATION = "the data has no information on it"


class Solution(NamedTuple):
    parameters: Floats
    uncertainty: Uncertainty | None  # None if the fit did not converge
    runaway: Floats  # how far each parameter went in directions where the likelihood is flat
    constant: frozenset[int] = frozenset()  # the features that never vary


def tables(rates: Rates, solution: Solution, errors: bool = True) -> dict[str, list[Row]]:
    found = {"coefficients": _coefficients(rates, solution)} | _baselines(rates, solution) | _emissions(rates, solution)
    for table, rows in found.items() if not errors else ():
        for row in rows:
            row[MEASURES[table][1]] = None
    return found


def centring(
    rates: Rates, transition: int, parameters: Floats, constant: frozenset[int] = frozenset()
) -> tuple[float, Floats]:
    """How much higher a log rate is at the covariates' centre than at 0, and the gradient of that.

    A constant covariate stays at its one value, where the rates are known.
    """
    blueprint, shift, gradient = rates.blueprint, 0.0, np.zeros(rates.size)
    for effect in rates.effects[transition]:
        if effect.weight is None or effect.feature not in constant:
            distance = blueprint.centre[effect.feature] / blueprint.spread[effect.feature]
            shift += distance * rates.weight_of(effect, parameters)
            if effect.weight is not None:
                gradient[rates.index_of(effect)] += distance
    return shift, gradient


class _Judged(NamedTuple):
    error: float | None
    verdict: Verdict | None
    drift: float


def _judge(solution: Solution, gradients: Floats) -> list[_Judged]:
    if solution.uncertainty is None:
        return [_Judged(None, None, 0.0)] * len(gradients)
    errors, verdicts = solution.uncertainty.errors(gradients)
    return list(map(_Judged, map(finite, errors), map(Verdict, verdicts), gradients @ solution.runaway))


def _baselines(rates: Rates, solution: Solution) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {"baseline": []}
    for k, (transition, baseline) in enumerate(zip(rates.graph.transitions, rates.baselines, strict=True)):
        own, level = rates.baseline_of(k), np.zeros(baseline.size) if baseline.level is None else baseline.level
        shift, by_weights = centring(rates, k, solution.parameters, solution.constant)
        quantities = baseline.described(solution.parameters[own] - shift * level)
        at_centre = np.zeros((len(quantities), rates.size))
        at_centre[:, own] = [quantity.gradient for quantity in quantities]
        at_zero = at_centre - np.outer(at_centre[:, own] @ level, by_weights)
        for quantity, judged, typical in zip(
            quantities, _judge(solution, at_zero), _judge(solution, at_centre), strict=True
        ):
            value = finite(quantity.value) if judged.verdict == Verdict.DETERMINED else None
            row: Row = {**rates.graph.labels(transition), **quantity.labels}
            if quantity.is_rate:
                rate = None if value is None else float(np.exp(min(value, 709)))
                row |= {"rate": rate, "log_rate": value, "log_rate_se": judged.error}
            else:
                row |= {"estimate": value, "se": judged.error}
            if judged.verdict is None:
                row["note"] = "not converged"
            elif value is None and (judged.verdict == Verdict.VOID or typical.verdict == Verdict.DETERMINED):
                row["note"] = "it depends on an effect that has no estimate"
            elif value is None:
                drift = typical.drift * quantity.is_rate
                row["note"] = _by_drift(drift, "the rate runs to 0", "the rate runs to infinity")
            found.setdefault("baseline" if quantity.is_rate else "shape", []).append(row)
    return found


def _coefficients(rates: Rates, solution: Solution) -> list[Row]:
    blueprint, rows = rates.blueprint, []
    gradients = np.zeros((len(blueprint.effects), rates.size))
    for gradient, effect in zip(gradients, blueprint.effects, strict=True):
        if effect.weight is not None:
            gradient[rates.index_of(effect)] = 1
    for effect, judged in zip(blueprint.effects, _judge(solution, gradients), strict=True):
        spread = blueprint.spread[effect.feature]
        row: Row = {**rates.graph.labels(rates.graph.transitions[effect.transition]), "term": effect.term}
        row |= {"estimate": rates.weight_of(effect, solution.parameters) / spread, "se": None}
        if effect.weight is None:
            row["note"] = "fixed"
        elif judged.error is not None:
            row["se"] = judged.error / spread
        elif judged.verdict is None:
            row |= {"estimate": None, "note": "not converged"}
        elif judged.verdict == Verdict.VOID:
            is_constant = effect.feature in solution.constant
            row |= {
                "estimate": None,
                "note": "the covariate is constant" if is_constant else "collinear with other terms",
            }
        else:
            cause = "separation: the hazard ratio runs to"
            row |= {"estimate": None, "note": _by_drift(judged.drift, f"{cause} 0", f"{cause} infinity")}
        rows.append(row)
    return rows


def _emissions(rates: Rates, solution: Solution) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {"misclassification": []}
    for choice in rates.emissions.choices:
        node = rates.graph.nodes[choice.node]
        chances = choice.chances(solution.parameters[rates.first_emission :])[0]
        # Judged on the logit scale, where a probability at 0 or 1 is far away.
        own = np.eye(len(chances))
        others = (1 - own) * chances
        spread = chances * others.sum(axis=1)
        gradients = np.zeros((len(chances), rates.size))
        gradients[:, rates.first_emission :][:, choice.span] = (own - others / others.sum(axis=1)[:, None])[:, 1:]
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
