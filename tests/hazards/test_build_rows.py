"""Rows built from tables of subjects, measurements and events."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hazards.plain import survival_data
from hypothesis import given, settings
from hypothesis import strategies as st

import sojourn as sj
from sojourn.cli.rows import rows as rows_command

LONG = {"subject": "id", "end": "until", "start": "since", "time": "day", "variable": "test", "value": "value"}


def tables(seed):
    """Few distinct days, so that records often coincide with each other and with the ends of follow-up."""
    rng = np.random.default_rng(seed)
    since = rng.integers(0, 3, 8)
    subjects = pd.DataFrame(
        {
            "id": list("hgfedcba"),
            "since": since,
            "until": since + rng.integers(1, 6, 8),
            "dead": rng.integers(2, size=8),
        }
    )

    def dated(count):
        return pd.DataFrame({"id": rng.choice(subjects.id, count), "day": rng.integers(-2, 9, count)})

    measurements = dated(40).assign(test=rng.choice(["hdl", "sbp"], 40), value=rng.choice([np.nan, *range(9)], 40))
    return subjects, measurements, dated(30).assign(event=rng.choice(["mi", "stroke"], 30))


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_each_row_knows_the_past_and_nothing_else(seed):
    subjects, measurements, events = tables(seed)
    rows, events = sj.build_rows(subjects, measurements, events, **LONG, terminal="dead"), events.drop_duplicates()
    for subject in subjects.itertuples():
        own = rows[rows.id == subject.id]
        assert [*own.entry, subject.until] == [subject.since, *own.time] and (own.time > own.entry).all()
        assert own.dead.tolist() == [0] * (len(own) - 1) + [subject.dead]
        seen = measurements[measurements.id == subject.id].dropna().sort_values("day", kind="stable")
        days = events.day[(events.id == subject.id) & (events.event == "mi")].to_numpy()
        for row in own.itertuples():
            past = seen[(seen.test == "hdl") & (seen.day < row.time)]
            assert (past.day <= row.entry).all() and (
                row.hdl == past.value.iloc[-1] if len(past) else np.isnan(row.hdl)
            )
            assert (row.mi, row.prior_mi) == (
                ((days > row.entry) & (days <= row.time)).sum(),
                (days <= row.entry).sum(),
            )
            assert row.mi == (row.time in days)


def test_every_nafld_diagnosis_is_accounted_for():
    subjects, measurements, events = (survival_data(f"nafld{i}") for i in (1, 2, 3))
    with pytest.warns(sj.FitWarning, match="13 rows come after the end of follow-up"):
        rows = sj.build_rows(
            subjects, measurements, events, **LONG | {"start": None, "end": "futime", "time": "days"}, terminal="status"
        )
    kinds, first = list(events.event.unique()), rows.drop_duplicates("id")
    assert rows[kinds].to_numpy().sum() + first[[f"prior_{kind}" for kind in kinds]].to_numpy().sum() + 13 == len(
        events
    )
    assert (rows.status.sum(), (rows.time - rows.entry).sum()) == (subjects.status.sum(), subjects.futime.sum())


def test_dates_wide_measurements_and_files(tmp_path):
    (tmp_path / "subjects.csv").write_text("id,born,left,sex\n007,2000-01-01,2004-01-01,f\n7,2001-01-01,2002-01-01,m\n")
    (tmp_path / "labs.csv").write_text("id,date,hdl,smoker\n007,1999-06-01,40,yes\n007,2001-12-31,,no\n")
    names = {"subject": "id", "start": "born", "end": "left", "time": "date"}
    assert (
        rows_command(
            tmp_path / "subjects.csv", measurements=tmp_path / "labs.csv", out=tmp_path / "rows.parquet", **names
        )
        == 0
    )
    rows = pl.read_parquet(tmp_path / "rows.parquet")
    assert rows["time"].to_list() == pytest.approx([730 / 365.25, 4, 365 / 365.25])
    assert rows.drop("entry", "time").rows() == [
        ("007", "f", 40, "yes"),
        ("007", "f", 40, "no"),
        ("7", "m", None, None),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s, m, e: (s, m, e.assign(id="z")), 'id is "z", a subject that is not in the table of subjects'),
        (lambda s, m, e: (s.assign(id="a"), m, e), "needs one row for each"),
        (lambda s, m, e: (s.assign(until=s.since), m, e), "no follow-up"),
        (lambda s, m, e: (s, m.assign(day=np.nan), e), "day is empty"),
        (lambda s, m, e: (s.assign(hdl=1), m, None), 'two columns named "hdl"'),
    ],
)
def test_faulty_tables_are_refused(change, message):
    with pytest.raises(sj.DataError, match=message):
        sj.build_rows(*change(*tables(0)), **LONG)
