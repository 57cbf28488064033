"""The manual's examples run as they are printed, and its tutorials say what their code finds."""

from pathlib import Path

import matplotlib
import pytest
from manual.examples import ROOT, run_examples

import sojourn as sj

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:Of the events", "ignore:numpy.core", "error:The report lacks")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *pages: run_examples(*(ROOT / "docs" / f"{page}.md" for page in pages))


def test_the_tutorial_on_visits(run):
    model = run("tutorial-visits")["model"]
    for fit in (model, sj.load("liver.json")):
        assert fit.loglik_ == pytest.approx(-1706.67, abs=0.01)  # as msm 1.8.2 gives on the joint states
    recovery, fall = model.summary().query("component == 'albumin' and term == 'bili[high]'").hazard_ratio
    assert recovery < 0.5 and 2 < fall < 2.5 and Path("liver.html").exists()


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


@pytest.mark.parametrize("page", ["../README", "plots", "reports", "model-files"])
def test_a_page_of_reference(run, page, capsys):
    run(page)
    assert list(Path().iterdir()) and "NOT CONVERGED" not in capsys.readouterr().out
