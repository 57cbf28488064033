"""`sojourn predict` on hazard models, and the tables that commands write."""

import io

import pandas as pd
import polars as pl
import pytest
from hazards.plain import ROLES, spells
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.cli.outputs import write_or_print
from sojourn.cli.predict import predict


@pytest.fixture
def saved(tmp_path):
    rows = spells(0, subjects=120).assign(f=lambda r: r.f * (1 - r.e))
    fit = sj.Cox(**ROLES | {"event": ["e", "f"]}, outcomes="competing", varying=sj.OverTime([2])).fit(rows)
    fit.save(tmp_path / "fit.json")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return fit, rows, tmp_path / "fit.json", tmp_path / "rows.csv"


def test_answers_are_the_librarys(saved, capsys, tmp_path):
    fit, rows, *files = saved
    predict(*files, times=[2, 4], given=1, path=True)
    expected = fit.predict_survival(rows, [2, 4], given=1, path=True).to_frame()
    assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out)), expected)
    predict(*files, what="incidence", times=[3], out=tmp_path / "out.parquet")
    assert_allclose(
        pl.read_parquet(tmp_path / "out.parquet")["incidence[f]"], fit.predict_incidence(rows, 3)["f"].estimate[:, 0]
    )
    predict(*files, what="risk")
    assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out))["risk[2][e]"], fit.predict(rows)[:, 1, 0])
    predict(files[0], what="change-points")
    assert len(capsys.readouterr().out.splitlines()) == 1 + 6


@pytest.mark.parametrize(
    ("with_data", "options", "message"),
    [
        (True, {"what": "survivl"}, 'Did you mean "survival"'),
        (True, {"ahead": [1]}, "takes no --ahead"),
        (False, {}, "needs a table of subjects"),
        (True, {"what": "baseline"}, "about the fit alone"),
    ],
)
def test_a_question_that_does_not_fit_is_refused(saved, with_data, options, message):
    with pytest.raises(sj.ModelError, match=message):
        predict(*saved[2 : 3 + with_data], **options)


def test_text_stays_text_in_a_spreadsheet(capsys):
    write_or_print(pd.DataFrame({"=name": ["=1+1", "-3", "+", None], "x": [1.5, float("nan"), -2, 0]}), None)
    assert capsys.readouterr().out.splitlines() == ["'=name,x", "'=1+1,1.5", "-3,", "+,-2.0", ",0.0"]
