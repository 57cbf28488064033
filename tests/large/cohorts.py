"""Tables with every feature that partitions could get wrong."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import sojourn as sj

ROWS = {"time": "stop", "entry": "start", "event": "ill", "subject": "id", "covariates": "age + dose + arm"}


def paired_visits(n_subjects):
    """A model of two components that act on each other, and visits from it in random order."""
    model = sj.JumpProcess([sj.Component(one, ["a", "b"], [other]) for one, other in ("uv", "vu")], cluster="family")
    visits = model.assume({"u": 0.3, "v": 0.4}, {"u": {"v[b]": 0.5}}).simulate(n_subjects, [1, 2, 3])
    visits = pl.from_pandas(visits).with_columns(family=pl.col("id") // 2)
    return model, visits.sample(fraction=1.0, shuffle=True, seed=0)


def follow_up(n_subjects=1_500, seed=0, digits=None):
    """Rows in random order, so that a subject's are in different files. One level is rare, and some cells are empty."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(n_subjects), rng.integers(1, 4, n_subjects))
    size = len(subject)
    age, dose = rng.normal(60, 10, n_subjects)[subject], rng.gamma(2.0, 1.0, size)
    frame = pl.DataFrame(
        {
            "id": subject,
            "family": subject // 3,
            "centre": np.array(["north", "south", "west"])[subject % 3],
            "arm": np.where(subject % 50 == 7, "a rare one", np.where(subject % 2, "drug", "placebo")),
            "age": np.where(rng.random(size) < 0.02, np.nan, age),
            "dose": dose,
            "w": rng.uniform(0.5, 2, n_subjects)[subject],
            "gap": 0.02 + rng.exponential(np.exp(-0.03 * (age - 60) - 0.2 * dose)),
            "ill": rng.random(size) < 0.5,
            "hurt": rng.random(size) < 0.3,
        }
    )
    stop = pl.col("gap").cum_sum().over("id")
    frame = frame.with_columns(stop=stop if digits is None else stop.round(digits))
    return frame.with_columns(start=pl.col("stop").shift(1, fill_value=0.0).over("id"))[rng.permutation(size)]


def as_folder(frame, folder, files=3):
    folder.mkdir()
    for number, part in enumerate(frame.iter_slices(-(-len(frame) // files))):
        part.write_parquet(folder / f"part-{number}.parquet")
    return folder


def fitted(model, data, **means):
    return replace(model).fit(data, **means)


def assert_same_result(found, expected, tolerance=1e-8, error_tolerance=1e-6):
    found, expected = found.to_dict(), expected.to_dict()
    assert found["converged"]
    assert (found["counts"], found["notes"]) == (expected["counts"], expected["notes"]), (
        found["notes"],
        expected["notes"],
    )
    assert (found["loglik"] or 0) == pytest.approx(expected["loglik"] or 0, rel=1e-10)
    for table in ("coefficients", "baseline", "shape", "misclassification"):
        for row, wanted in zip(found.get(table, []), expected.get(table, []), strict=True):
            assert row.keys() == wanted.keys()
            for key, value in wanted.items():
                if isinstance(value, float):
                    within = error_tolerance * value if key.endswith("se") else tolerance * max(1.0, abs(value))
                    assert abs(row[key] - value) <= within, (key, row, wanted)
                else:
                    assert row[key] == value
