"""The report's plots."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from sojourn.errors import SojournError
from sojourn.plots.canvas import LoosePanels
from sojourn.plots.menu import Plots
from sojourn.report.markup import Html, joined, picture, tag

_OF_THE_FIT = {
    "graph": "Graph of the model",
    "forest": "Effects",
    "effect_map": "Map of the effects",
    "varying": "Effects that change",
    "lags": "Effects against the time since a dose",
    "baseline": "Baselines",
    "states": "State probabilities",
    "cross_validation": "Cross-validation",
}
TITLES = _OF_THE_FIT | {"path": "Coefficient paths", "observed_expected": "Observed and expected"}


def plots(model: Any) -> list[Html]:
    kinds = [kind for kind in _OF_THE_FIT if kind in model.plot.kinds]
    return [attempted(TITLES[kind], partial(figure, model, kind)) for kind in kinds]


def attempted(title: str, make: Callable[[], Html]) -> Html:
    """One part that cannot be made does not cost the whole page. The reason may name a subject, so it stays off it."""
    try:
        content = make()
    except SojournError as error:
        warnings.warn(f'The report lacks "{title}". {error}', stacklevel=2)
        content = tag("p", "This could not be computed.", class_="aside")
    return joined([tag("h3", title), content])


def figure(model: Any, kind: str, *data: Any) -> Html:
    figures, remarks = Plots(model, LoosePanels)(kind, *data)
    names = (": ".join(filter(None, [TITLES[kind], each.axes[0].get_title("left")])) for each in figures)
    pictures = (picture(each, name.replace(r"\$", "$")) for each, name in zip(figures, names, strict=True))
    return tag("figure", tag("div", *pictures, class_="panels"), tag("figcaption", " ".join(remarks)))
