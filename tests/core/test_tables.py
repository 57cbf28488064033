import gzip

import numpy as np
import pandas as pd
import pytest

from sojourn.errors import DataError
from sojourn.records.reading import read_table

CLEAN = "id,dose,größe\n007,1.5,é\n7,,b\n8,-2,b\n"


def read(tmp_path, content, name="t.csv", wanted=("id", "dose")):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, wanted)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",.,"),
        CLEAN.replace("dose", "Dose "),
        "Clinic export, 2024\n\n" + CLEAN,
        "id,dose,größe\n" + "".join(f"{i},{line}\n" for i, line in enumerate(CLEAN.splitlines()[1:])),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
)
def test_ways_of_saving_one_table(tmp_path, content):
    table = read(tmp_path, content)
    assert len(set(table.subjects("id"))) == 3
    np.testing.assert_array_equal(table.numbers("dose"), [1.5, np.nan, -2])
    assert table.labels("größe").levels == ["b", "é"]


def test_gzip(tmp_path):
    assert len(read(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz")) == 3
    with pytest.raises(DataError, match="damaged"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-9], "t.csv.gz")


def test_rows_are_numbered_as_in_the_file(tmp_path):
    with pytest.raises(DataError, match=r't\.csv, row 6: dose is "two"'):
        read(tmp_path, "Title\n\nid,dose\n1,1\n\n2,two\n3,3\n").numbers("dose")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,dose\n1,2\n2,3,5\n", "row 3: the row has more cells"),
        ("id,dose\n", "no rows"),
        ("id,dose,dose\n1,2,3\n", "2 columns named"),
        ('id,dose\n1,"1,234"\n', "not a plain number"),
    ],
)
def test_tables_that_cannot_be_trusted(tmp_path, content, words):
    with pytest.raises(DataError, match=words):
        read(tmp_path, content).numbers("dose")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%Y-%m-%d %H:%M:%S"])
def test_dates(spelling):
    dates = pd.to_datetime(["1970-01-02", "1971-03-25"])
    assert read_table(pd.DataFrame({"on": dates.strftime(spelling)})).years("on") * 365.25 == pytest.approx([1, 448])


def test_day_or_month_first_is_never_guessed():
    table = read_table(pd.DataFrame({"on": ["01/02/1970"]}))
    with pytest.raises(DataError, match="day_first"):
        table.years("on")
    assert table.years("on", day_first=True) * 365.25 == pytest.approx([31])


@pytest.mark.parametrize("notes", [("5'10\"", "x"), ("5'10\"", "6'1\""), ('a "b', 'c" d'), (' "a,b"', "x")])
def test_stray_quotes_deep_in_a_file_join_no_rows(notes, tmp_path):
    """They are not valid CSV, so polars does not say what it will do."""
    cells = ["x"] * 10_000 + [notes[0], "x", notes[1], "x"]
    (tmp_path / "a.csv").write_text("id,note,t\n" + "".join(f"{i},{cell},{i}.5\n" for i, cell in enumerate(cells)))
    assert read_table(tmp_path / "a.csv").numbers("t").tolist() == [i + 0.5 for i in range(len(cells))]
