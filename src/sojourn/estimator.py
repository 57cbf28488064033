"""What every model shares: scikit-learn's conventions, the summary and saving.

scikit-learn itself is not imported unless it calls, since that alone would double the command's start-up.
"""

import copy
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast, get_type_hints

import msgspec

from sojourn.engine.budget import reuse_freed_memory
from sojourn.engine.progress import watched
from sojourn.engine.threads import single_threaded_blas
from sojourn.errors import FitWarning, ModelError, NotFittedError, suggestion
from sojourn.records.frames import frame_of
from sojourn.records.recall import Recall
from sojourn.results.display import as_html, as_text, layout_of
from sojourn.results.export import write_sheets, write_table
from sojourn.results.result import Result
from sojourn.results.saved import SavedFit, write_fit
from sojourn.results.summary import cautions, summary_rows
from sojourn.settings import checked, plain

if TYPE_CHECKING:
    from sojourn.plots.menu import Plots
    from sojourn.records.large.partitioning import Needs

State = TypeVar("State", bound=msgspec.Struct)


@dataclasses.dataclass(eq=False, repr=False)
class Estimator(Generic[State]):
    """A model is a dataclass of settings. Its `fit` works inside `_working` and ends with `_keep`.

    `State` is all that predictions need besides the settings. It is saved, so it holds plain numbers and text.
    """

    state_type: ClassVar[type[Any]]
    questions: ClassVar[dict[str, str]] = {}  # the method that answers each, with the main one first

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name, value in list(params.items()):
            if deep and isinstance(value, msgspec.Struct):
                params |= {f"{name}__{key}": inner for key, inner in msgspec.structs.asdict(value).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        for key in sorted(params, key=len):  # `penalty` before `penalty__strength`
            self._require_settings([key], self.get_params())
            name, _, inner = key.partition("__")
            value = msgspec.structs.replace(getattr(self, name), **{inner: params[key]}) if inner else params[key]
            setattr(self, name, value)
        return self

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """Build an estimator from settings or their plain form, each checked against its declared type."""
        kinds = _setting_types(cast(Any, cls))
        cls._require_settings(settings, kinds)
        for field in dataclasses.fields(cls):
            if field.default is dataclasses.MISSING and field.name not in settings:
                raise ModelError(f'{cls.__name__} needs the setting "{field.name}". Add it.')
        return cls(**{name: checked(value, kinds[name], name) for name, value in settings.items()})

    @classmethod
    def from_saved(cls, saved: SavedFit) -> Self:
        model = cls.from_settings(saved.settings)
        model._fitted = _Fitted(copy.copy(model), checked(saved.state, cls.state_type, "state"), saved.result, "pandas")
        return model

    @property
    def loglik_(self) -> float | None:
        return self._fit.result.loglik

    @property
    def converged_(self) -> bool:
        return self._fit.result.converged

    @property
    def notes_(self) -> list[str]:
        """What a reader of the estimates should know: rows left out, parameters without an estimate, and so on."""
        return cautions(self._fit.result) + self._fit.result.notes

    def summary(self, level: float = 0.95) -> Any:
        """A frame with a row for each parameter: polars if the data was, and pandas otherwise.

        `print(model)`, or the model as the last line of a notebook's cell, shows it grouped and with the notes.
        """
        return self._frame(summary_rows(self._fit.result, level))

    @property
    def plot(self) -> "Plots":
        """The fit's plots, such as `model.plot.forest()`. `model.plot.kinds` lists them."""
        from sojourn.plots.menu import Plots

        return Plots(self)

    def report(self, path: str | os.PathLike[str], data: Any = None, y: Any = None) -> None:
        """Write one self-contained HTML page: the estimates, plots, cautions and checks of fit.

        The checks use `data`, by default that of the fit. A loaded fit has none, and without it gives the rest.
        """
        from sojourn.report.page import write_report

        self._protect(path, data)
        write_report(self, path, data, y)

    def export(self, path: str | os.PathLike[str], level: float = 0.95) -> None:
        """Write the summary as a CSV file, or as an xlsx workbook that has the notes too."""
        result = self._fit.result
        self._protect(path)
        notes = {"notes": layout_of(result).outline + self.notes_}
        write_sheets(
            {"estimates": frame_of(summary_rows(result, level), "polars"), "notes": frame_of(notes, "polars")}, path
        )

    def predict_to(
        self,
        out: str | os.PathLike[str],
        data: Any,
        what: str | None = None,
        *,
        memory: str | int | None = None,
        client: Any = None,
        **options: Any,
    ) -> None:
        """Write the answer to one of `questions`, asked with `options` such as `times`, to a file.

        To a Parquet file it streams as `fit` does, and subjects then come in no particular order.
        """
        from sojourn.records.large.partitioning import Means
        from sojourn.results.streaming import write_answers

        self._protect(out, data)
        light = copy.copy(self)  # it may be sent to workers
        light.__dict__.pop("_roster", None)
        what, means = what or next(iter(self.questions)), Means(memory, client)
        ask = partial(light._asking(what), **options)
        with self._working():
            if by_subject := self._needs_to_answer(what, options):
                write_answers(ask, data, out, *by_subject, means)
            elif means.are_given:
                raise ModelError(f'The question "{what}" needs all of its data at once. Leave out memory and client.')
            else:
                write_table(ask(data), out)

    def to_dict(self) -> dict[str, Any]:
        """The result, as `sojourn fit --json` prints it."""
        return self._fit.result.to_dict()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, for `sojourn.load`. An earlier file is replaced whole or not at all."""
        fit = self._fit
        self._protect(path)
        settings = plain(fit.settings._changed_settings())
        write_fit(path, SavedFit(type(self).__name__, settings, fit.result, plain(self._state_to_save())))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._changed_settings().items())
        return f"{type(self).__name__}({settings})"

    def __str__(self) -> str:
        return as_text(self._fit.result) if self.__sklearn_is_fitted__() else repr(self)

    def _repr_html_(self) -> str | None:
        return as_html(self._fit.result) if self.__sklearn_is_fitted__() else None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=InputTags(sparse=True))

    def _is_sound(self) -> bool:
        """Whether the parts of a loaded state fit together. A model whose kernels index with them must check."""
        return True

    def _protect(self, path: str | os.PathLike[str], data: Any = None) -> None:
        """Refuse to write over `data`, the fit's own, or a table that the settings name."""
        self._fit.data.protect(path, data, self._fit.settings._named_table)

    @property
    def _named_table(self) -> str | None:
        return None

    def _state_to_save(self) -> State:
        """A model may keep more in memory than is fit to pass on."""
        return self._fit.state

    def _asking(self, what: str) -> Callable[..., Any]:
        if what not in self.questions:
            hint = suggestion(what, self.questions, "questions")
            raise ModelError(f'A {type(self).__name__} fit cannot answer "{what}". {hint}')
        return cast(Callable[..., Any], getattr(self, self.questions[what]))

    def _needs_to_answer(self, what: str, options: dict[str, Any]) -> "tuple[Needs, str] | None":
        """If each subject has an answer of their own: the columns to read, and the one that numbers unnamed rows."""
        return None

    @contextmanager
    def _working(self) -> Iterator[None]:
        reuse_freed_memory()
        with single_threaded_blas(), watched():
            yield

    def _checked(self) -> Self:
        """A copy with checked settings in their declared types; the user's own stay as given, for `clone`."""
        return self.from_settings(self._changed_settings())

    def _keep(self, settings: Self, state: State, result: Result, frame_kind: str, data: tuple[Any, ...] = ()) -> Self:
        """`data` are the arguments of `fit`, for the checks of fit in plots and reports."""
        self._fitted = _Fitted(settings, state, result, frame_kind, Recall(data))
        if doubts := cautions(result):
            warnings.warn(" ".join(doubts), FitWarning, stacklevel=3)
        return self

    @property
    def _fit(self) -> "_Fitted[Self, State]":
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} has not been fitted. Call fit first.")
        return self._fitted

    def _frame(self, columns: dict[str, Any]) -> Any:
        return frame_of(columns, self._fit.frame_kind)

    def _changed_settings(self) -> dict[str, Any]:
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {
            field.name: value
            for field, value in values
            if not (type(value) is type(field.default) and value == field.default)
        }

    @classmethod
    def _require_settings(cls, names: Any, known: Any) -> None:
        for name in names:
            if name not in known:
                raise ModelError(f'{cls.__name__} has no setting "{name}". {suggestion(name, known, "settings")}')


Model = TypeVar("Model")


@dataclasses.dataclass(frozen=True)
class _Fitted(Generic[Model, State]):
    settings: Model  # as they were at the fit, whatever `set_params` does later
    state: State
    result: Result
    frame_kind: str
    data: Recall = dataclasses.field(default_factory=Recall)


@cache
def _setting_types(model: Any) -> dict[str, Any]:
    hints = get_type_hints(model, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(model)}
