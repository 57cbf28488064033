"""The report's plots and checks of fit."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from sojourn.errors import SojournError
from sojourn.jump.questions.checks import observed_pairs
from sojourn.plots.canvas import MOST_PANELS, LoosePanels
from sojourn.plots.data import Checked
from sojourn.plots.jump import subjects_as_fitted
from sojourn.plots.menu import Plots
from sojourn.report.markup import Html, joined, picture, table, tag
from sojourn.results.display import p_text

_TITLES = {
    "graph": "Graph of the model",
    "forest": "Effects",
    "effect_map": "Map of the effects",
    "varying": "Effects that change",
    "lags": "Effects against the time since a dose",
    "baseline": "Baselines",
    "states": "State probabilities",
    "cross_validation": "Cross-validation",
    "path": "Coefficient paths",
    "observed_expected": "Observed and expected",
}
_OF_THE_FIT = list(_TITLES)[:-2]


def plots(model: Any) -> list[Html]:
    kinds = [kind for kind in _OF_THE_FIT if kind in model.plot.kinds]
    return [_attempt(_TITLES[kind], partial(_figure, model, kind)) for kind in kinds]


def checks(model: Any, data: Checked) -> list[Html]:
    kinds, parts = model.plot.kinds, dict[str, Callable[[], Html]]()
    is_jump, is_whole, given = "graph" in kinds, data.share == 1, data[:2]
    parts[_TITLES["observed_expected"]] = partial(_figure, model, "observed_expected", data._replace(share=1.0))
    if is_jump:
        parts["Pairs of states"] = partial(_pairs, model, data.X)
    else:
        parts["Concordance"] = partial(_concordance, model, given)
    if is_whole and hasattr(model, "test_proportionality") and not {"path", "varying"} & set(kinds):
        parts["Proportional hazards"] = partial(_proportionality, model, given)
    if is_whole and "cross_validation" in kinds and not is_jump:  # a path then costs a fraction of the fit
        parts[_TITLES["path"]] = partial(_figure, model, "path", *given)
    return [_attempt(title, make) for title, make in parts.items()]


def _attempt(title: str, make: Callable[[], Html]) -> Html:
    """One part that cannot be made does not cost the whole page. The reason may name a subject, so it stays off it."""
    try:
        content = make()
    except SojournError as error:
        warnings.warn(f'The report lacks "{title}". {error}', stacklevel=2)
        content = tag("p", "This could not be computed.", class_="aside")
    return joined([tag("h3", title), content])


def _figure(model: Any, kind: str, *data: Any) -> Html:
    figures, remarks = Plots(model, LoosePanels)(kind, *data)
    names = (": ".join(filter(None, [_TITLES[kind], each.axes[0].get_title("left")])) for each in figures)
    pictures = (picture(each, name.replace(r"\$", "$")) for each, name in zip(figures, names, strict=True))
    return tag("figure", tag("div", *pictures, class_="panels"), tag("figcaption", " ".join(remarks)))


def _pairs(model: Any, data: Any) -> Html:
    with model._working():
        pairs = observed_pairs(subjects_as_fitted(model, data))
    names = (np.array(pairs[key].levels)[pairs[key].codes] for key in ("component", "from", "to"))
    tables = []
    for component, own in groupby(zip(*names, pairs["count"], strict=True), lambda cell: cell[0]):
        rows = [list(cells) for _, cells in groupby(own, lambda cell: cell[1])]
        counts = ([cells[0][1], *(f"{cell[3]:,}" for cell in cells)] for cells in rows)
        tables.append(table(["from \\ to", *(cell[2] for cell in rows[0])], counts, component))
    text = "How often each state is followed by each, from one row that shows the component to the next."
    text += f" The first {MOST_PANELS} components are shown." * (len(tables) > MOST_PANELS)
    return joined([tag("p", text), tag("div", *tables[:MOST_PANELS], class_="panels")])


def _concordance(model: Any, data: tuple[Any, ...]) -> Html:
    text = (
        "Harrell's C is how often a row with an event scores higher than one that is still at risk; 0.5 is chance. "
        "On the data of the fit it flatters the model."
    )
    rows = [(name, f"{model.concordance(*data, event=name):.3f}") for name in _outcomes(model)]
    return joined([tag("p", text), table(["outcome", "C"], rows)])


def _proportionality(model: Any, data: tuple[Any, ...]) -> Html:
    def tests(event: str) -> Iterator[tuple[Any, ...]]:
        found = model.test_proportionality(*data, event=event)
        for term, statistic, df, p in zip(
            *(found[key] for key in ("term", "chi_squared", "df", "p_value")), strict=True
        ):
            yield term, f"{statistic:.2f}", df, p_text(p)

    text = "Score tests, for the data of the fit. A small p suggests an effect that changes with time: try OverTime."
    tables = (table(["term", "chi-squared", "df", "p"], tests(name), name) for name in _outcomes(model))
    return joined([tag("p", text), tag("div", *tables, class_="panels")])


def _outcomes(model: Any) -> list[str]:
    return list(model._fit.state.events[:MOST_PANELS])
