"""A real scheduler and worker processes, on loopback."""

import json
import os
import signal
import socket

import dask.dataframe as dd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from jump.cohorts import values
from large.cohorts import ROWS, as_folder, assert_same_result, fitted, follow_up, paired_visits
from polars.testing import assert_frame_equal

import sojourn as sj
from sojourn.cli import main
from sojourn.engine.cluster import Remote


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    folder = str(tmp_path_factory.mktemp("workers"))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=folder, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    frame = follow_up(500)
    return frame, as_folder(frame, tmp_path_factory.mktemp("cohort") / "rows")


@pytest.mark.parametrize(
    "model",
    [
        sj.Cox(**ROWS, cluster="family", strata="centre"),
        sj.Aalen(**ROWS, varying=sj.OverTime(pieces=2)),
        sj.PoissonSieve(**ROWS, baseline=sj.Weibull(), penalty=sj.Lasso(strength=0.01)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_hazard_models(model, client, rows):
    found, expected = fitted(model, rows[1], client=client, memory="2MB"), fitted(model, rows[0])
    assert_same_result(found, expected)
    assert found.score(rows[1], client=client) == pytest.approx(expected.score(rows[0]), rel=1e-9)


def test_a_dask_frame(client, rows):
    frame, expected = dd.from_pandas(rows[0].to_pandas(), npartitions=3), fitted(sj.Cox(**ROWS), rows[0])
    assert_same_result(fitted(sj.Cox(**ROWS), frame, client=client), expected)
    assert_same_result(fitted(sj.Cox(**ROWS), frame), expected)


def test_a_jump_process(client, tmp_path):
    model, visits = paired_visits(600)
    folder, expected = as_folder(visits, tmp_path / "visits"), fitted(model, visits)
    assert_same_result(fitted(model, folder, client=client), expected)
    expected.predict_to(tmp_path / "states.parquet", folder, ahead=[1], client=client)
    found = pl.read_parquet(tmp_path / "states.parquet")
    assert_frame_equal(found, expected.predict(visits, ahead=[1]), check_row_order=False)
    sampled = fitted(model.set_params(inference="sampled"), folder, client=client)
    assert (abs(values(sampled) - values(expected)) < 0.3 * values(expected, key="se")).all()


def test_a_workers_error_names_the_row(client, rows, tmp_path):
    folder = as_folder(rows[0].with_columns(rows[0]["ill"].cast(int).scatter(len(rows[0]) - 1, 3)), tmp_path / "rows")
    with pytest.raises(sj.DataError, match=r'of part-2\.parquet, subject \d+: ill is "3"'):
        fitted(sj.Cox(**ROWS), folder, client=client)


def test_the_command(client, rows, tmp_path, capsys):
    (model := tmp_path / "model.toml").write_text('model = "Cox"\ntime = "gap"\nevent = "ill"\ncovariates = "dose"\n')
    command = ["fit", str(model), str(rows[1]), "--json", "--scheduler"]
    assert main([*command, client.scheduler.address]) == 0
    found = json.loads(capsys.readouterr().out)["coefficients"][0]["estimate"]
    assert found == pytest.approx(sj.read_model(model).fit(rows[0]).coef_[0], abs=1e-8)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert main([*command, address := f"tcp://127.0.0.1:{closed.getsockname()[1]}"]) == 1
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err


def test_a_killed_worker_changes_nothing(client, rows, monkeypatch):
    total, rounds, victim = Remote.total, [], min(client.run(os.getpid).values())

    def killing(*arguments):
        rounds.append(None)
        if len(rounds) == 12:
            os.kill(victim, signal.SIGKILL)
        return total(*arguments)

    monkeypatch.setattr(Remote, "total", killing)
    assert_same_result(fitted(sj.Cox(**ROWS), rows[1], client=client, memory="2MB"), fitted(sj.Cox(**ROWS), rows[0]))
    assert len(rounds) > 15
