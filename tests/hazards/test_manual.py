"""The examples in the hazard pages run as written."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.filterwarnings("ignore:Of the events")
@pytest.mark.parametrize("page", ["hazards.md", "varying-effects.md", "exposures.md", "cox-solvers.md"])
def test_the_examples_run(page, capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert ", converged" in printed and "NOT CONVERGED" not in printed and "cannot determine" not in printed
