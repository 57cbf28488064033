import json
import subprocess
import sys

import polars as pl
import pytest
from core.combining import estimator, prescriptions
from core.combining import table as follow_up
from jump.cohorts import table

import sojourn as sj
from sojourn.cli import main

MODEL = 'model = "JumpProcess"\nsubject = "id"\ntime = "time"\n[[components]]\nname = "state"\n'


@pytest.fixture
def files(tmp_path):
    (tmp_path / "model.toml").write_text(MODEL)
    table("aaab", "abbb", "bbaa", "aaaa", "bbbb").to_csv(tmp_path / "visits.csv", index=False)
    return [str(tmp_path / "model.toml"), str(tmp_path / "visits.csv")]


def test_fit_prints_json_and_saves(files, tmp_path, capsys):
    assert main(["fit", *files, "--json", "--out", str(tmp_path / "fit.json")]) == 0
    expected = sj.read_model(files[0]).fit(files[1]).to_dict()
    assert json.loads(capsys.readouterr().out) == expected == sj.load(tmp_path / "fit.json").to_dict()


def test_fit_prints_the_summary(files, capsys):
    assert main(["fit", *files]) == 0
    assert "state: a -> b\n  baseline" in capsys.readouterr().out


def test_an_input_is_never_overwritten(files, capsys):
    assert main(["fit", *files, "--out", files[1]]) == 1
    assert "one of this command's inputs" in capsys.readouterr().err
    assert main(["fit", *files]) == 0


@pytest.mark.parametrize("name", ["part.parquet", "site=a/part.pq"])
def test_a_file_of_a_folder_that_is_read_is_never_overwritten(name, files, tmp_path, capsys):
    part = tmp_path / "visits" / name
    part.parent.mkdir(parents=True)
    pl.read_csv(files[1]).write_parquet(part)
    folder, before = str(tmp_path / "visits"), part.read_bytes()
    fit = sj.read_model(files[0]).fit(folder)
    for write in (fit.save, fit.export, fit.report, lambda out: fit.predict_to(out, 3, times=[1])):
        with pytest.raises(sj.SojournError, match="would be lost"):
            write(part)
    fit.save(saved := str(tmp_path / "fit.json"))
    for command in (["fit", files[0]], ["compare", files[0]], ["simulate", saved], ["report", saved]):
        assert main([*command, folder, "--out", str(part)]) == 1
        assert "would be lost" in capsys.readouterr().err
    assert part.read_bytes() == before


def test_the_prescriptions_that_a_model_names_are_never_overwritten(tmp_path):
    prescriptions().to_csv(doses := tmp_path / "doses.csv")
    fit = estimator("Cox", {"exposures": sj.Exposures([sj.AccumulatedDose()], "time", doses)}).fit(follow_up(False))
    with pytest.raises(sj.SojournError, match="would be lost"):
        fit.export(doses)


def test_an_error_is_a_message(files):
    run = subprocess.run(
        [sys.executable, "-m", "sojourn", "fit", files[0], "nowhere.csv"], capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == (1, "")
    assert (
        run.stderr == "sojourn: nowhere.csv cannot be read: No such file or directory. Check the path and the file.\n"
    )


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from sojourn.cli import main; main(['--help']); assert not {'numpy', 'polars'} & set(sys.modules)"
    )
    assert "demo" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_the_demo_covers_its_truth(capsys):
    assert main(["demo", "--subjects", "2000"]) == 0
    covered, _, total = capsys.readouterr().out.splitlines()[-1].split()[:3]
    assert int(covered) >= 0.8 * int(total)


def test_a_failed_write_leaves_the_earlier_file(files, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.json").write_text("earlier")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(sj.SojournError, match="No space left"):
        sj.read_model(files[0]).fit(files[1]).save(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


def test_names_stay_text():
    names = {"a": "<b>x</b>", "b": "\x1b[2J"}
    visits = table("aaab", "abbb", "bbaa", "aaaa", "bbbb").replace({"state": names})
    model = sj.JumpProcess([sj.Component("state")]).fit(visits)
    assert "\x1b" not in str(model)
    assert "<b>" not in model._repr_html_()
