import polars as pl
import pytest
from jump.cohorts import values
from large.cohorts import ROWS, assert_same_result, fitted, follow_up, paired_visits

import sojourn as sj
from sojourn.engine.journal import Checkpoint


class Killed(BaseException):
    pass


@pytest.fixture
def records(monkeypatch):
    """Counts what a fit had to compute, and kills it at the `last`."""
    append, counts = Checkpoint._append, {"written": 0, "last": None}

    def counting(*arguments):
        if counts["written"] == counts["last"]:
            raise Killed
        counts["written"] += 1
        append(*arguments)

    monkeypatch.setattr(Checkpoint, "_append", counting)
    return counts


def killed_and_resumed(model, data, records, tmp_path):
    """The second run has other partitions, and finds the last record cut short."""
    expected, needed = fitted(model, data, memory="2MB", checkpoint=tmp_path / "first"), records["written"]
    records |= {"written": 0, "last": 2 * needed // 3}
    with pytest.raises(Killed):
        fitted(model, data, memory="2MB", checkpoint=tmp_path / "second")
    (tmp_path / "second").write_bytes((tmp_path / "second").read_bytes()[:-5])
    records |= {"written": 0, "last": None}
    return fitted(model, data, memory="3MB", checkpoint=tmp_path / "second"), expected, records["written"] / needed


@pytest.mark.parametrize(
    "problem",
    [
        lambda: (sj.Cox(**ROWS, weights="w", penalty=sj.Lasso(folds=2, strength=0.01)), follow_up(500)),
        lambda: (sj.PoissonSieve(**ROWS), follow_up(500)),
        lambda: paired_visits(500),
    ],
)
def test_a_killed_fit_resumes(problem, records, tmp_path):
    resumed, expected, share_repeated = killed_and_resumed(*problem(), records, tmp_path)
    assert share_repeated < 0.5
    assert_same_result(resumed, expected)


def test_a_killed_sampled_fit_resumes(records, tmp_path):
    model, visits = paired_visits(500)
    resumed, expected, share = killed_and_resumed(model.set_params(inference="sampled"), visits, records, tmp_path)
    assert share < 0.6
    assert (abs(values(resumed) - values(expected)) < 0.3 * values(expected, key="se")).all()


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    rows, path = follow_up(100), tmp_path / "progress"
    fitted(sj.Cox(**ROWS), rows, checkpoint=path)
    before, changed = path.read_bytes(), rows.with_columns(pl.col("dose").shift(1, fill_value=0.0))
    others = [(sj.Cox(**ROWS), changed, "other data"), (sj.Cox(**ROWS, ties="breslow"), rows, "another model")]
    for model, data, cause in [*others, (sj.PoissonSieve(**ROWS), rows, "another model")]:
        with pytest.raises(sj.SojournError, match=f"progress is a checkpoint from {cause}"):
            fitted(model, data, checkpoint=path)
    assert path.read_bytes() == before
    path.write_text("My notes")
    with pytest.raises(sj.SojournError, match="not a checkpoint"):
        fitted(sj.Cox(**ROWS), rows, checkpoint=path)
    assert path.read_text() == "My notes"
