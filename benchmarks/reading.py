"""Reading and checking a large CSV file, beside polars' plain read; and the same with the arrays that a fit needs.

python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_of, print_row

import sojourn as sj
from sojourn.jump.evidence import entries
from sojourn.jump.graph import Graph
from sojourn.jump.possible import check_possible
from sojourn.jump.preparation import Reader, prepare_new
from sojourn.records.reading import read_table
from sojourn.records.spells import read_spells


def visits(rows, rng):
    ids = np.arange(rows) // 5
    columns = {"id": ids, "years": (np.arange(rows) % 5 + rng.random(rows) * 0.9).round(3)}
    columns |= {"age": rng.normal(60, 10, rows).round(1)[ids], "sex": pl.Series(["f", "m"]).gather(ids % 2)}
    states = {name: pl.Series(["normal", "high"]).gather(rng.integers(2, size=rows)) for name in ("bili", "albumin")}
    components = [sj.Component("bili", ["normal", "high"], ["albumin"]), sj.Component("albumin", ["normal", "high"])]
    model = sj.JumpProcess(components, time="years", covariates="age + sex")

    def checked(path):
        graph = Graph(components)
        rows = Reader(model, graph, [], ["age", "sex"]).visits(read_table(path, model._columns))
        check_possible(rows, graph, entries(rows, graph))
        check_covariates(model, rows.table)

    return pl.DataFrame(columns | states), checked, lambda path: prepare_new(model, path)


def follow_up(rows, rng):
    columns = {"id": np.arange(rows), "days": rng.integers(1, 4000, rows), "died": rng.integers(2, size=rows)}
    columns |= {
        "age": rng.normal(60, 10, rows).round(1),
        "sex": pl.Series(["f", "m"]).gather(rng.integers(2, size=rows)),
    }
    columns |= {name: rng.normal(size=rows).round(4) for name in "abc"}
    model = sj.Cox(time="days", event="died", subject="id", covariates="age + sex + a + b + c")

    def checked(path):
        source = model._source(path)
        source.table.read_ahead(model._columns, "id")
        read_spells(source, model._roles(source), {name: source.table.empty(name) for name in ("age", "sex", *"abc")})
        check_covariates(model, source.table)

    return pl.DataFrame(columns), checked, lambda path: model._study(path, None, None)


def check_covariates(model, table):
    for name in model.covariates.split(" + "):
        table.labels(name) if table.is_factor(name) else table.numbers(name)


def seconds(work, path):
    return best_of(lambda: work(path) is None, 3)[0]


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 5_000_000
    print_row("Table", "MB", "polars.read_csv, s", "Read and checked, s", "Ratio", "Ready to fit, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for make in (visits, follow_up):
            frame, *works = make(rows, np.random.default_rng(0))
            frame.write_csv(path := Path(folder, "table.csv"))
            plain, checked, ready = (seconds(work, path) for work in (pl.read_csv, *works))
            print_row(
                make.__name__, path.stat().st_size // 10**6, plain, checked, checked / plain, ready, ready / plain
            )
