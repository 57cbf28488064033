"""A parameter vector from values that the user states, on the scale of the summary."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import ModelError, listed, suggestion
from sojourn.jump.estimates import Solution, centring, tables
from sojourn.jump.rates import Rates
from sojourn.optimize.uncertainty import Uncertainty
from sojourn.results.result import Result


def assumed_parameters(
    rates: Rates, baselines: Mapping[str, Any], effects: Mapping[str, Mapping[str, float]], misread: Mapping[str, float]
) -> Floats:
    parameters = np.zeros(rates.size)
    for title, weights in effects.items():
        for k in rates.graph.named(title):
            by_term = {effect.term: effect for effect in rates.effects[k] if effect.weight is not None}
            for term, weight in weights.items():
                if term not in by_term:
                    raise ModelError(f'"{title}" has no term "{term}". {suggestion(term, by_term, "terms")}')
                parameters[rates.index_of(by_term[term])] = weight * rates.blueprint.spread[by_term[term].feature]
    stated = {k: value for title, value in baselines.items() for k in rates.graph.named(title)}
    if missing := [title for k, title in enumerate(rates.graph.titles) if k not in stated]:
        raise ModelError(f"`rates` lacks {listed(missing)}. State a rate for every transition.")
    for k, value in stated.items():
        baseline, values = rates.baselines[k], np.array(value, float).ravel()
        with np.errstate(all="ignore"):
            own = baseline.stated(values) if len(values) == baseline.size else baseline.constant(np.log(values[0]))
        if len(values) not in (1, baseline.size) or not np.isfinite(own).all():
            raise ModelError(
                f'"{rates.graph.titles[k]}" has the rate {value}. Give a positive rate, or else {baseline.size} '
                "numbers: one for each line that its baseline has in the summary."
            )
        parameters[rates.baseline_of(k)] = own + (
            0 if baseline.level is None else centring(rates, k, parameters)[0] * baseline.level
        )
    parameters[rates.first_emission :] = _log_odds(rates, misread)
    if not np.isfinite(parameters).all():
        raise ModelError("The stated effects must be finite numbers.")
    return parameters


def assumed_result(rates: Rates, parameters: Floats) -> Result:
    certain = Uncertainty(*np.zeros((3, rates.size, 0)))
    stated = tables(rates, Solution(parameters, certain, np.zeros(rates.size)), errors=False)
    note = "These parameters were stated, not estimated."
    return Result("JumpProcess", None, True, {"parameters": rates.size}, stated, [note])


def _log_odds(rates: Rates, misread: Mapping[str, float]) -> Floats:
    log_odds, titles = rates.emissions.start.copy(), []
    for choice in rates.emissions.choices:
        node = rates.graph.nodes[choice.node]
        own = [f"{node.name}: {node.states[choice.outcomes[0]]} -> {node.states[each]}" for each in choice.outcomes[1:]]
        chances = np.array([misread.get(title, 0.0) for title in own])
        if not (chances.min() > 0 and chances.sum() < 1):
            raise ModelError(f"`misclassification` needs probabilities above 0, adding to under 1, for {listed(own)}.")
        log_odds[choice.span] = np.log(chances / (1 - chances.sum()))
        titles += own
    for title in misread.keys() - titles:
        raise ModelError(
            f'"{title}" is not a pair in `misclassified`. Add it there, or remove it from `misclassification`.'
        )
    return log_odds
