"""Learn event rates from longitudinal records."""

from typing import Any

from sojourn import catalogue

__version__ = "0.3.0"

# Names load on first use, so that `sojourn --help` does not wait for numba.
_HOMES = {
    **catalogue.MODELS,
    **catalogue.PENALTIES,
    **catalogue.BASELINES,
    "AccumulatedDose": "hazards.drugs.exposures",
    "Component": "jump.component",
    "CurrentDose": "hazards.drugs.exposures",
    "DataError": "errors",
    "Exposures": "hazards.drugs.exposures",
    "FitWarning": "errors",
    "Fixed": "jump.constraints",
    "LagBins": "hazards.drugs.exposures",
    "LagSpline": "hazards.drugs.exposures",
    "ModelError": "errors",
    "OverEvents": "hazards.varying",
    "OverTime": "hazards.varying",
    "Shared": "jump.constraints",
    "SojournError": "errors",
    "SubjectKFold": "records.folds",
    "build_rows": "records.follow_up",
    "check": "checkup.checking",
    "compare": "jump.comparison",
    "conditional_intensity": "hazards.intensity",
    "draft_model": "drafts.draft",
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
    return catalogue.find(name, _HOMES)


def __dir__() -> list[str]:
    return __all__
