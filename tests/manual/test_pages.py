"""The manual's examples run as they are printed, and its tutorials say what their code finds."""

from pathlib import Path

import matplotlib
import pytest
from manual.examples import ROOT, run_examples

import sojourn as sj
from sojourn.cli import main

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:Of the events", "ignore:numpy.core", "error:The report lacks")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *pages: run_examples(*(ROOT / "docs" / f"{page}.md" for page in pages))


def test_the_tutorial_on_visits_and_the_pages_that_go_on_from_it(run, capsys):
    model = run("tutorial-visits", "jump-processes", "jump-questions")["model"]
    for fit in (model, sj.load("liver.json")):
        assert fit.loglik_ == pytest.approx(-1706.67, abs=0.01)  # as msm 1.8.2 gives on the joint states
    recovery, fall = model.summary().query("component == 'albumin' and term == 'bili[high]'").hazard_ratio
    assert recovery < 0.5 and 2 < fall < 2.5 and Path("liver.html").exists()
    assert Path("years.csv").read_text().startswith("id,expected_time\n")
    assert main(["simulate", "liver.json", "visits.csv", "--times", "20", "--paths", "--out", "paths.csv"]) == 0
    capsys.readouterr()
    assert main(["compare", "liver.toml", "visits.csv", "--pieces", "1", "--folds", "2"]) == 0
    assert "single chain" in capsys.readouterr().out


def test_the_tutorial_on_genes(run):
    names = run("tutorial-genes")
    found = [names["model"].concordance(names[part]) for part in ("training", "held_out")]
    assert found == pytest.approx([0.9, 0.7], abs=0.03)


def test_the_tutorial_on_outcomes(run):
    names = run("tutorial-outcomes")
    steps = names["stepped"].change_points().query("term == 'prior_nafld'")
    assert steps.time.tolist() == [1, 4] and (steps.after < steps.before).all()
    effects = dict(zip(names["joint"].terms_, names["joint"].coef_, strict=True))
    assert all((effects[term] > 0).all() for term in ("I(age / 10)", "male", "prior_diabetes", "prior_htn"))


@pytest.mark.parametrize(
    "page",
    [
        "../README",
        "first-model",
        "model-files",
        "hazards",
        "varying-effects",
        "exposures",
        "cox-solvers",
        "large-cohorts",
    ],
)
def test_a_page_prints_sound_fits(run, page, capsys):
    run(page)
    printed = capsys.readouterr().out
    assert ", converged" in printed and "NOT CONVERGED" not in printed and "cannot determine" not in printed


@pytest.mark.parametrize(("page", "file"), [("plots", "forest.pdf"), ("reports", "estimates.csv")])
def test_a_page_writes_its_files(run, page, file):
    run(page)
    assert Path(file).stat().st_size
