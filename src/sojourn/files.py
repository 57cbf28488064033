"""Estimators from model files and saved fits. Neither kind of file can run code."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sojourn.catalogue import MODELS, find
from sojourn.errors import ModelError, listed, suggestion
from sojourn.results.saved import read_fit

MAX_MODEL_BYTES = 4 << 20


def read_model(path: str | os.PathLike[str]) -> Any:
    """Read a TOML model file as an unfitted estimator."""
    kind, settings = model_settings(path)
    with _blaming(path):
        return kind.from_settings(settings)


def model_settings(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    """The class that a model file names, and its settings, unchecked."""
    with _blaming(path):
        with Path(path).open("rb") as file:
            content = file.read(MAX_MODEL_BYTES + 1)
        if len(content) > MAX_MODEL_BYTES:
            raise ModelError(f"a model file may have {MAX_MODEL_BYTES >> 20} MB. Give the model first, then the data.")
        settings = tomllib.loads(content.decode("utf-8-sig"))
        if "model" not in settings:
            raise ModelError(f'the first line should name the model, as in model = "..."; use {listed(MODELS)}.')
        if isinstance(exposures := settings.get("exposures"), dict) and isinstance(exposures.get("table"), str):
            exposures["table"] = str(Path(path).parent / exposures["table"])  # beside the model file
        return _model_class(settings.pop("model")), settings


def load(path: str | os.PathLike[str]) -> Any:
    """Read a fit that `save` or `sojourn fit --out` wrote."""
    with _blaming(path):
        saved = read_fit(Path(path))
        model = _model_class(saved.model).from_saved(saved)
        try:
            is_sound = model._is_sound()
        except (LookupError, ValueError):  # ragged lists, and places that do not exist
            is_sound = False
        if not is_sound:
            raise ModelError("the saved fit is damaged: its parts do not fit together. Restore it, or fit again.")
        return model


def _model_class(name: object) -> Any:
    if not isinstance(name, str) or name not in MODELS:
        raise ModelError(f'there is no model "{name}". {suggestion(str(name), MODELS, "models")}')
    return find(name, MODELS)


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ModelError(f'{path} is not valid TOML: {error}. Write settings as name = "text".') from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
