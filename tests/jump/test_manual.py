"""The manual's examples run as they are printed."""

import re
from pathlib import Path

import pytest

from sojourn.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language):
    pages = (DOCS / name for name in ("jump-processes.md", "jump-questions.md"))
    return [block for page in pages for block in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
def test_examples_in_python_and_on_the_command_line(tmp_path, monkeypatch, capsys):
    names = {}
    for block in blocks("python"):
        exec(block, names)
    assert names["model"].loglik_ == pytest.approx(-1706.67, abs=0.01)  # as msm 1.8.2 gives on the joint states

    monkeypatch.chdir(tmp_path)
    Path("model.toml").write_text(blocks("toml")[0])
    names["visits"].to_csv("visits.csv", index=False)
    names["patient"].to_csv("patients.csv", index=False)
    commands = "".join(blocks("sh")).splitlines()
    commands += [
        "sojourn simulate fit.json patients.csv --times 20 --paths",
        "sojourn compare model.toml visits.csv --pieces 1 2",
    ]
    for command in commands:
        assert main(command.split()[1:]) == 0
    assert Path("years.csv").read_text().startswith("id,expected_time\n2,")
    assert "single chain" in capsys.readouterr().out
