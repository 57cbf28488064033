"""Plain columns take shorter ways than others, which must end alike."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sojourn as sj
from sojourn.arrays import numbered
from sojourn.records.formats import parquet
from sojourn.records.reading import read_table

CELLS = [
    *["a", "B", "stage II", "50-59", "<20", ">= 7", "\u226565", "1st", "Z\u00fcrich", "Zu\u0308rich", "a\u200b", " a"],
    *["", ".", "NA", "nan", "Inf", "-inf", "true", "FALSE", "yes", "no", "2020-01-31", "b\u00a0", None],
    *[
        "1",
        "0",
        "2.5",
        "1,5",
        "1e3",
        "-4",
        "\u22124",
        "\uff11\uff0e\uff15",
        "12%",
        "$3",
        "1 234",
        "1'234.5",
        "1,234.5",
        ".5",
    ],
]


def readings(data):
    table = read_table(data)
    found = [table.empty("x").tolist(), table.is_text("x"), table.is_factor("x"), table.is_date("x")]
    codes, levels = table.labels("x")
    for read in (table.numbers, table.flags):
        try:
            found.append(str(read("x").tolist()))
        except sj.DataError as error:
            found.append(str(error))
    return found, codes.tolist(), levels


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
@settings(max_examples=150, derandomize=True, deadline=None)
def test_few_cells_are_read_as_many_would_be(cells):
    frames = pl.DataFrame({"x": cells}, {"x": pl.String}), pd.DataFrame({"x": pd.Series(cells, dtype=object)})
    quick = [readings(frame) for frame in frames]
    with pytest.MonkeyPatch.context() as patch:
        for limit in ("cells.FEW", "cells._SHORT", "column._FEW_ROWS"):
            patch.setattr(f"sojourn.records.{limit}", 0)
        patch.setattr("sojourn.records.column.can_only_be_text", lambda _: False)
        assert quick == [readings(frames[0])] * 2


@given(st.lists(st.integers(-2, 30) | st.sampled_from([0.5, 2.0**40]), max_size=12))
@settings(derandomize=True)
def test_counting_numbers_values_as_sorting_does(values):
    for ours, sorted_out in zip(numbered(np.array(values)), np.unique(values, return_inverse=True), strict=True):
        np.testing.assert_array_equal(ours, sorted_out)


def test_a_large_parquet_file_is_read_only_as_far_as_it_is_used(tmp_path, monkeypatch):
    pl.DataFrame({"Time": [1.0, 2.0], "a": [3, 4], "b": ["x", "y"]}).write_parquet(path := tmp_path / "rows.parquet")
    asked, read = [], parquet.Span.read
    monkeypatch.setattr(parquet, "_SMALL_FILE", 0)
    monkeypatch.setattr(parquet.Span, "read", lambda span, schema, reads: asked.append([*schema]) or read(span, schema))
    table = read_table(path, ["time == 2"])
    assert table.flags("time == 2").tolist() == [0, 1] and asked == [["Time"]]
    assert table.numbers("a").tolist() == [3, 4] and table.labels("b").levels == ["x", "y"]
    assert asked == [["Time"], ["a", "b"]]
