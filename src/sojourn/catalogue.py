"""The models, penalties and baselines, each with the module that holds it. A new one needs only a line here."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from importlib import import_module
from typing import Any

MODELS = {
    "JumpProcess": "jump.process",
    "Cox": "hazards.cox",
    "Aalen": "hazards.aalen",
    "PoissonSieve": "hazards.sieve",
}
PENALTIES = {
    "Lasso": "optimize.penalties",
    "ElasticNet": "optimize.penalties",
    "GroupLasso": "optimize.penalties",
    "Nuclear": "optimize.penalties",
    "TotalVariation": "optimize.penalties",
}
BASELINES = {
    "Piecewise": "baselines.piecewise",
    "Weibull": "baselines.parametric",
    "LogLogistic": "baselines.parametric",
    "Gompertz": "baselines.parametric",
    "Spline": "baselines.spline",
}


def find(name: str, homes: Mapping[str, str]) -> Any:
    return getattr(import_module(f"sojourn.{homes[name]}"), name)


def any_of(homes: Mapping[str, str], suits: Callable[[Any], bool] = bool) -> Any:
    """The type of a setting that takes one of these classes."""
    return reduce(operator.or_, filter(suits, (find(name, homes) for name in homes)))
