"""Every estimator by every road, and a share of the pairs of options."""

import json
import pickle

import polars as pl
import pytest
from core.combining import attempt, estimator, pairs, table
from core.fuzzing import model_text
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import sojourn as sj
from sojourn.catalogue import MODELS
from sojourn.cli import main


@pytest.mark.parametrize("name", MODELS)
def test_every_road_leads_to_the_same_fit(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = table(name == "JumpProcess").select_dtypes(exclude="datetime")
    frame = pl.DataFrame(
        {column: cells.astype(object).where(cells.notna(), None).tolist() for column, cells in rows.items()}
    )
    frame.write_csv("rows.csv"), frame.write_parquet("rows.parquet")
    fit = estimator(name, {}).fit(rows)
    fit.save("fit.json")
    others = [clone(fit).fit(data) for data in (frame, "rows.csv", "rows.parquet")]
    assert isinstance(others[0].summary(), pl.DataFrame)
    for other in [*others[1:], pickle.loads(pickle.dumps(fit)), sj.load("fit.json")]:
        assert_frame_equal(other.summary(), fit.summary())
        assert other.score(frame) == pytest.approx(others[0].score(rows))

    settings = json.loads((tmp_path / "fit.json").read_text())["settings"]
    (tmp_path / "model.toml").write_bytes(model_text({"model": name} | settings))
    assert main(["fit", "model.toml", "rows.csv", "--json", "--report", "report.html"]) == 0
    assert json.loads(capsys.readouterr().out) == others[1].to_dict()
    assert "Checks of fit" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "pair"), [(name, pair) for name in MODELS for pair in pairs(name)[:8] if "sampled" not in pair], ids=str
)
def test_two_options_work_together_or_are_refused_by_name(name, pair, tmp_path):
    refusal = attempt(name, pair, tmp_path)
    assert refusal is None or any(setting in refusal for setting in estimator(name, {}).get_params())


@pytest.mark.parametrize("transitions", [None, ["grade", "level", "status"]])
def test_the_check_refuses_a_penalty_weight_on_a_fixed_term(transitions):
    settings = {"constraints": [sj.Fixed("a", 0.2, transitions)], "penalty": sj.Lasso(0.01, weights={"a": 0})}
    assert '"a"' in sj.check(estimator("JumpProcess", settings), table(True)).problems[0]
