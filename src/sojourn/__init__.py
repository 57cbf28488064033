"""Learn event rates from longitudinal records."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `sojourn --help` does not wait for numba.
_HOMES = {
    "Aalen": "hazards.aalen",
    "AccumulatedDose": "hazards.exposures",
    "Component": "jump.component",
    "Cox": "hazards.cox",
    "CurrentDose": "hazards.exposures",
    "DataError": "errors",
    "ElasticNet": "optimize.penalties",
    "Exposures": "hazards.exposures",
    "FitWarning": "errors",
    "Fixed": "jump.constraints",
    "Gompertz": "baselines.parametric",
    "GroupLasso": "optimize.penalties",
    "JumpProcess": "jump.process",
    "LagBins": "hazards.exposures",
    "LagSpline": "hazards.exposures",
    "Lasso": "optimize.penalties",
    "LogLogistic": "baselines.parametric",
    "ModelError": "errors",
    "Nuclear": "optimize.penalties",
    "OverEvents": "hazards.varying",
    "OverTime": "hazards.varying",
    "Piecewise": "baselines.piecewise",
    "PoissonSieve": "hazards.sieve",
    "Shared": "jump.constraints",
    "SojournError": "errors",
    "Spline": "baselines.spline",
    "SubjectKFold": "records.folds",
    "TotalVariation": "optimize.penalties",
    "Weibull": "baselines.parametric",
    "build_rows": "records.follow_up",
    "compare": "jump.comparison",
    "conditional_intensity": "hazards.intensity",
    "kaplan_meier": "hazards.curves",
    "likelihood_ratio_test": "jump.comparison",
    "load": "files",
    "nelson_aalen": "hazards.curves",
    "read_model": "files",
    "write_table": "results.export",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sojourn' has no attribute {name!r}")
    return getattr(import_module(f"sojourn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
