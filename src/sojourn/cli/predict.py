"""`sojourn predict`."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import sojourn
from sojourn.cli.means import means
from sojourn.cli.outputs import check_output, write_or_print
from sojourn.errors import ModelError, listed

Numbers = Annotated[list[float] | None, Parameter(consume_multiple=True, negative=())]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())]


def predict(
    fit: Path,
    data: Path | None = None,
    /,
    *,
    what: str | None = None,
    times: Numbers = None,
    ahead: Numbers = None,
    level: float | None = None,
    component: Names = None,
    states: Names = None,
    given: float | None = None,
    path: Annotated[bool | None, Parameter(negative=())] = None,
    event: str | None = None,
    rank: int | None = None,
    stratum: str | None = None,
    drug: str | None = None,
    prescriptions: Path | None = None,
    out: Path | None = None,
    memory: str | None = None,
    scheduler: str | None = None,
) -> int:
    """Put a question to a saved fit, and write the answer as a table.

    Parameters
    ----------
    fit
        A file that `sojourn fit --out` wrote.
    data
        The subjects to predict for.
    what
        The question; by default the model's main one. An unknown name lists them all.
    times
        When to predict, on the time column's scale.
    ahead
        When to predict, counted from each subject's last row.
    level
        Add intervals at this level, such as 0.95.
    component
        The components to predict.
    states
        The states that the question is about.
    given
        A time that every subject is known to have reached without an event.
    path
        Follow each subject's rows, instead of predicting for each row.
    event
        Which of several outcomes.
    rank
        Which of a subject's events: 1 for the first.
    stratum
        Whose baseline.
    drug
        Whose lag curve.
    prescriptions
        The subjects' prescriptions, in place of the table that the model names.
    out
        A CSV or Parquet file to write, instead of standard output.
    memory
        Stream the subjects to a Parquet file within this budget, such as 2GB.
    scheduler
        Predict on the Dask cluster at this address.
    """
    asked: dict[str, Any] = {
        "times": times,
        "ahead": ahead,
        "level": level,
        "states": states,
        "given": given,
        "path": path,
    }
    asked |= {"event": event, "rank": rank, "stratum": stratum, "drug": drug}
    asked["component"] = component[0] if component and len(component) == 1 else component
    check_output(out, *filter(None, (fit, data, prescriptions)))
    model = sojourn.load(fit)
    what = what or next(iter(model.questions))
    method = model._asking(what)
    arguments = [] if data is None else [data if prescriptions is None else (data, prescriptions)]
    options = {name: value for name, value in asked.items() if value is not None}
    _check_call(what, method, arguments, options)
    if out and arguments:
        with means(memory, scheduler) as allowed:
            model.predict_to(out, arguments[0], what, **allowed, **options)
    elif memory or scheduler:
        raise ModelError("--memory and --scheduler need a table of subjects, and --out with a Parquet file.")
    else:
        write_or_print(method(*arguments, **options), out)
    return 0


def _check_call(what: str, method: Any, arguments: list[Any], options: dict[str, Any]) -> None:
    """A method takes data if its first parameter is called data or X, or has no default."""
    parameters = list(inspect.signature(method).parameters.values())
    takes_data = bool(parameters) and (
        parameters[0].name in ("data", "X") or parameters[0].default is inspect.Parameter.empty
    )
    if arguments and not takes_data:
        raise ModelError(f'The question "{what}" is about the fit alone. Leave out the data.')
    rest = parameters[len(arguments) :]
    if spare := [f"--{name}" for name in options if name not in {each.name for each in rest}]:
        raise ModelError(f'The question "{what}" takes no {listed(spare, quote="")}. Leave it out.')
    for each in rest:
        if each.default is inspect.Parameter.empty and each.name not in options:
            needed = "a table of subjects, after the fit" if each is parameters[0] else f"--{each.name}"
            raise ModelError(f'The question "{what}" needs {needed}. Add it.')
