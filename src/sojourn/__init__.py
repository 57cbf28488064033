"""Learn event rates from longitudinal records."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `sojourn --help` does not wait for numba.
_HOMES = {
    "Component": "jump.component",
    "DataError": "errors",
    "FitWarning": "errors",
    "JumpProcess": "jump.process",
    "ModelError": "errors",
    "Piecewise": "baselines.piecewise",
    "SojournError": "errors",
    "SubjectKFold": "records.folds",
    "load": "files",
    "read_model": "files",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sojourn' has no attribute {name!r}")
    return getattr(import_module(f"sojourn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
