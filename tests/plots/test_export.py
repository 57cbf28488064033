import csv
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from plots.fits import ODD_NAMES, fitted, pbc

import sojourn as sj

TEXT = st.text("=+-@{}<>/r1 $'\",é", min_size=1, max_size=8).filter(str.strip)


def cells(path, sheet=0):
    return list(openpyxl.load_workbook(path).worksheets[sheet].iter_rows())


@settings(max_examples=15)
@given(st.lists(TEXT, min_size=1, max_size=20))
@example([*ODD_NAMES, "{=1+1}", "<r>x</r>", "http://localhost", "007", "=\n1"])
def test_text_stays_text(tmp_path_factory, texts):
    folder, table = tmp_path_factory.mktemp("tables"), pd.DataFrame({texts[0]: texts})
    sj.write_table(table, folder / "table.xlsx")
    found = [row[0] for row in cells(folder / "table.xlsx")]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in found] == [
        (t, "s", None) for t in texts[:1] + texts
    ]

    sj.write_table(table, folder / "table.csv")
    with (folder / "table.csv").open(encoding="utf-8", newline="") as file:
        for (cell,), text in zip(csv.reader(file), texts[:1] + texts, strict=True):
            assert cell in (text, f"'{text}")
            assert len(cell.strip()) == 1 or cell.strip()[0] not in "=@+-" or np.isfinite(float(cell))


def test_numbers_dates_and_long_ids_keep_their_values(tmp_path):
    table = pl.DataFrame(
        {"id": [2**60 + 1, 3], "x": [1e-9, np.inf], "y": [np.nan, -2.5], "on": [date(2024, 1, 31), None]}
    )
    sj.write_table(table, tmp_path / "table.xlsx")
    first, second = ([cell.value for cell in row] for row in cells(tmp_path / "table.xlsx")[1:])
    assert first == [str(2**60 + 1), 1e-9, None, pd.Timestamp("2024-01-31")] and second == [3, "inf", -2.5, None]


def test_a_fit_exports_its_summary_and_notes(tmp_path):
    model, _ = fitted("odd hazards")
    for name in ("estimates.xlsx", "estimates.tsv"):
        model.export(tmp_path / name, level=0.9)
    summary, sheet = model.summary(level=0.9), pd.read_excel(tmp_path / "estimates.xlsx")
    assert sheet.event.tolist() == summary.event.tolist() and sheet.lower.tolist() == pytest.approx(summary.lower)
    assert pd.read_csv(tmp_path / "estimates.tsv", sep="\t").se.tolist() == pytest.approx(summary.se)
    assert cells(tmp_path / "estimates.xlsx", 1)[1][0].value.startswith("Cox: 418 rows")


def test_curves_and_pivoted_frames_are_tables_too(tmp_path):
    curves = fitted("cox")[0].predict_survival(pbc().head(2), times=[365])
    sj.write_table(curves.to_frame().pivot(index="time", columns="row", values="estimate"), tmp_path / "wide.csv")
    sj.write_table(curves, tmp_path / "long.csv")
    assert pd.read_csv(tmp_path / "wide.csv").iloc[0].tolist() == pytest.approx([365, *curves.estimate[:, 0]])
    assert pd.read_csv(tmp_path / "long.csv").estimate.tolist() == pytest.approx(curves.estimate[:, 0])


def test_a_table_too_long_for_a_sheet_is_refused(tmp_path):
    (path := tmp_path / "table.xlsx").write_text("earlier")
    with pytest.raises(sj.SojournError, match="cannot hold 1,048,576 rows"):
        sj.write_table(pl.DataFrame({"x": np.zeros(2**20)}), path)
    assert path.read_text() == "earlier"


def test_a_file_is_what_its_ending_says(tmp_path):
    table = pd.DataFrame({"x": [1, 2], "y": ["a", "b"]})
    sj.write_table(table, tmp_path / "table.tsv.gz")
    assert pd.read_csv(tmp_path / "table.tsv.gz", sep="\t").equals(table)
    with pytest.raises(sj.SojournError, match=r"Use \.xlsx"):
        sj.write_table(table, tmp_path / "table.xls")
