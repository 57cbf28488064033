"""Reading in parts, predicting, and what can go wrong."""

import errno
import gzip
import json
import os
import tempfile

import numpy as np
import polars as pl
import pytest
from large.cohorts import ROWS, as_folder, assert_same_result, fitted, follow_up, paired_visits
from polars.testing import assert_frame_equal

import sojourn as sj
from sojourn.cli import main

COX = sj.Cox(**ROWS)


@pytest.fixture(scope="module")
def frame():
    return follow_up(700)


@pytest.fixture
def folder(frame, tmp_path):
    return as_folder(frame, tmp_path / "rows")


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz"])
def test_a_text_file_streams(name, tmp_path):
    frame = follow_up(3_000).with_columns(pl.format("00{}", "id").alias("id"), note=pl.lit('two\n"lines"'))
    text = ("A title\n\n" + frame.write_csv(separator=";", decimal_comma=True)).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    streamed = fitted(COX, tmp_path / name, memory="20MB")
    assert streamed.to_dict()["partitions"] > 3
    assert_same_result(streamed, fitted(COX, frame))


def test_files_may_store_a_column_in_different_ways(frame, folder):
    other = pl.read_parquet(folder / "part-1.parquet").cast({"id": pl.Float64, "arm": pl.Categorical})
    other.select(other.columns[::-1]).write_parquet(folder / "part-1.parquet")
    (folder / "_SUCCESS").touch()
    assert_same_result(fitted(COX, folder, memory="3MB"), fitted(COX, frame))


@pytest.mark.parametrize("memory", [None, "3MB"])
def test_a_folder_that_pandas_split_by_a_column(frame, tmp_path, memory):
    rows = frame["gap", "ill", "dose", "arm"].to_pandas().query("dose > 0.5")
    rows.to_parquet(tmp_path / "rows", partition_cols=["arm"])
    model = sj.Cox(time="gap", event="ill", covariates=".")
    assert_same_result(fitted(model, tmp_path / "rows", memory=memory), fitted(model, rows))


def test_a_table_that_would_not_fit_streams_by_itself(frame, folder, monkeypatch):
    monkeypatch.setattr("sojourn.records.large.partitioning._SURELY_FITS", 100)
    whole = fitted(COX, folder)
    monkeypatch.setattr("sojourn.records.large.partitioning.free_memory", lambda: 500_000)
    streamed = fitted(COX, folder)
    assert "partitions" not in whole.to_dict()
    assert streamed.to_dict()["partitions"] > 1
    assert_same_result(streamed, whole)


def test_score_refuses_a_subject_who_was_split(frame, folder):
    with pytest.raises(sj.DataError, match="other rows of this subject"):
        fitted(COX, frame.head(900), memory="1MB").score(folder, memory="1MB")


@pytest.mark.parametrize("memory", [None, "3MB"])
@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), "is damaged"),
        (lambda file: file.write_bytes(bytes(9_000) + file.read_bytes()[9_000:]), "is damaged"),
        (lambda file: pl.read_parquet(file).drop("dose").write_parquet(file), 'only one has "dose"'),
        (lambda file: pl.read_parquet(file).cast({"age": pl.String}).write_parquet(file), "Give it one type"),
    ],
)
def test_a_bad_file_is_named(folder, harm, message, memory):
    harm(folder / "part-1.parquet")
    with pytest.raises(sj.DataError, match=rf"part-1\.parquet.*{message}"):
        fitted(COX, folder, memory=memory)


@pytest.mark.parametrize("memory", [None, "3MB"])
def test_a_bad_row_is_named_in_its_own_file(folder, memory):
    rows = pl.read_parquet(folder / "part-2.parquet")
    rows[4, "stop"] = -1.0
    rows.write_parquet(folder / "part-2.parquet")
    with pytest.raises(sj.DataError, match=rf"row 5 of part-2\.parquet, subject {rows[4, 'id']}: stop"):
        fitted(COX, folder, memory=memory)


def test_scratch_files_are_private_and_a_full_disk_is_named(folder, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    make, modes = tempfile.TemporaryFile, []

    def filling(**options):
        file = make(**options)
        modes.append(os.fstat(file.fileno()).st_mode & 0o077)
        if len(modes) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return file

    monkeypatch.setattr(tempfile, "TemporaryFile", filling)
    with pytest.raises(sj.SojournError, match=f"{scratch}: No space left"):
        fitted(COX, folder, memory="1MB")
    assert modes == [0, 0]
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("memory", ["lots", "2", 0, "-1GB"])
def test_a_budget_needs_its_unit(frame, memory):
    with pytest.raises(sj.ModelError, match="with its unit"):
        fitted(COX, frame, memory=memory)


@pytest.mark.parametrize(
    ("what", "options"),
    [("survival", {"times": [0.5, 1], "level": 0.9}), ("survival", {"times": [1], "path": True}), ("risk", {})],
)
def test_streamed_hazard_predictions(frame, what, options, tmp_path):
    rows = frame.filter(pl.col("age").is_not_nan())
    model, folder = fitted(COX, rows), as_folder(rows, tmp_path / "rows")
    model.predict_to(tmp_path / "whole.parquet", rows, what, **options)
    model.predict_to(tmp_path / "streamed.parquet", folder, what, memory="10MB", **options)
    found, expected = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("streamed", "whole"))
    assert_frame_equal(found, expected, check_row_order="path" not in options)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["rows", "streamed.parquet", "whole.parquet"]


def test_streamed_jump_predictions(tmp_path):
    model, visits = paired_visits(300)
    model, out = fitted(model, visits), tmp_path / "states.parquet"
    model.predict_to(out, as_folder(visits, tmp_path / "visits"), ahead=[1, 2], memory="10MB")
    assert_frame_equal(pl.read_parquet(out), model.predict(visits, ahead=[1, 2]), check_row_order=False)
    model.predict_to(out, unnamed := visits.select("u", "v"), times=[1], memory="10MB")
    assert_frame_equal(pl.read_parquet(out), model.predict(unnamed, times=[1]))
    with pytest.raises(sj.ModelError, match="all of its data at once"):
        model.predict_to(out, visits, "prevalence", memory="10MB")


def test_the_command_streams(frame, folder, tmp_path, capsys):
    model, fit, out = (str(tmp_path / name) for name in ("model.toml", "fit.json", "risk.parquet"))
    (tmp_path / "model.toml").write_text('model = "Cox"\ntime = "gap"\nevent = "ill"\ncovariates = "dose"\n')
    assert main(["fit", model, str(folder), "--memory", "1MB", "--json", "--out", fit]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["partitions"] > 1
    assert main(["predict", fit, str(folder), "--what", "risk", "--memory", "10MB", "--out", out]) == 0
    assert np.allclose(pl.read_parquet(out)["risk"], frame["dose"] * result["coefficients"][0]["estimate"])
