"""The report's checks of fit."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from sojourn.jump.process import JumpProcess
from sojourn.jump.questions.checks import observed_pairs
from sojourn.jump.questions.subjects import Subjects
from sojourn.plots.canvas import MOST_PANELS
from sojourn.plots.data import Checked, for_checks
from sojourn.report.figures import TITLES, attempted, figure
from sojourn.report.markup import Html, joined, table, tag
from sojourn.results.display import p_text


def checks(model: Any, given: tuple[Any, ...]) -> list[Html]:
    if "observed_expected" not in model.plot.kinds:
        return []
    if not (arguments := given or model._fit.data.arguments):
        how = tag("code", "fit.report(path, data)"), " or ", tag("code", "sojourn report FIT DATA")
        return [tag("p", "These need the data, which were not at hand. Add them with ", *how, ".")]
    with model._working():
        data = for_checks(model, *arguments)
        # A table that does not suit the model is the user's to put right, not a gap in the page.
        if given and isinstance(model, JumpProcess):
            Subjects.as_fitted(model._fit.settings, model._fit.state, data.X)
        elif given:
            model._study_of(data.X, data.y)
    source = "a table that was given for this report" if given else "the data of the fit"
    return [tag("p", f"On {source}. {data.remark}".strip()), *_parts(model, data)]


def _parts(model: Any, data: Checked) -> list[Html]:
    kinds, parts = model.plot.kinds, dict[str, Callable[[], Html]]()
    is_jump, is_whole, given = isinstance(model, JumpProcess), data.share == 1, data[:2]
    parts[TITLES["observed_expected"]] = partial(figure, model, "observed_expected", data._replace(share=1.0))
    if is_jump:
        parts["Pairs of states"] = partial(_pairs, model, data.X)
    else:
        parts["Concordance"] = partial(_concordance, model, given)
    if is_whole and hasattr(model, "test_proportionality") and not {"path", "varying"} & set(kinds):
        parts["Proportional hazards"] = partial(_proportionality, model, given)
    if is_whole and "cross_validation" in kinds and not is_jump:  # a path then costs a fraction of the fit
        parts[TITLES["path"]] = partial(figure, model, "path", *given)
    return [attempted(title, make) for title, make in parts.items()]


def _pairs(model: Any, data: Any) -> Html:
    with model._working():
        pairs = observed_pairs(Subjects.as_fitted(model._fit.settings, model._fit.state, data))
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
