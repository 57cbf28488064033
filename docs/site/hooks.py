"""Fill the reference page from the package's own list of names."""

import sojourn
from sojourn.hazards.questions.forecasts import Curves
from sojourn.plots.menu import Plots


def on_page_markdown(markdown, **_):
    documented = [*(getattr(sojourn, name) for name in sojourn.__all__), Curves, Plots]
    entries = (f"::: {each.__module__}.{each.__name__}" for each in documented)
    return markdown.replace("<!-- signatures -->", "\n\n".join(entries))
