"""Seeded damage to model files, formulas, saved fits and tables. Each trial may raise only a `SojournError`.

`python tests/core/fuzzing.py KIND FIRST LAST` runs more seeds than the tests do, and lists the faults.
"""

import copy
import gzip
import json
import random
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat

import sojourn as sj
from sojourn.drafts.page import Page

SAVED = sorted((Path(__file__).parent / "saved").glob("1-*.json"))
ODD_VALUES = [
    0,
    1,
    -1,
    2,
    7,
    10**6,
    10**18,
    0.5,
    -0.5,
    1e-300,
    1e300,
    True,
    False,
    "",
    " ",
    "x",
    "a",
    "id",
    "time",
    "e",
]
ODD_VALUES += ["auto", "cv", ".", "é\n\x1b", [], [[]], [0], [1, 1], [3, 1], ["a"], ["a", "a"], [[0, 1]], [1e308], {}]
ODD_CELLS = [
    "",
    "NA",
    "-1",
    "0",
    "1e400",
    "1e300",
    "-1e300",
    "1e-320",
    "inf",
    "x",
    '"',
    "1,5",
    "2020-01-01",
    "<3",
    "\0",
]
ODD_CELLS += ["99999999999999999999", "TRUE", "31/02/2020", "é", "1 000", "=1+1", "\n", "20200101", "+", "0x10"]
WORDS = (
    "a b g time e id . 0 1 2 -1 1e9 99 + + + - * : / ^ ** ( ( ) ) ~ | , ` ' \" [ ] { } C( bs( log( I( exp( df=4 == >"
)
WORDS += " %in% __import__('os') a.b `a` _quoted_0 lambda é \\ = ; # \n"

HAZARD = {"time": "time", "entry": "start", "event": "e", "subject": "id", "covariates": "a + g"}
JUMP = {"model": "JumpProcess", "covariates": "a", "inference": "exact"}
STATE = {"name": "s", "states": ["p", "q"], "transitions": [["p", "q"], ["q", "p"]]}
LEVEL = {"name": "b", "thresholds": [0.0], "parents": ["s"], "covariates": "g"}
MODELS = [
    {"model": "Cox", **HAZARD, "strata": "s", "weights": "w", "offset": "b", "ties": "breslow", "cluster": "g"},
    {
        "model": "Cox",
        **HAZARD,
        "penalty": {"kind": "ElasticNet", "strength": 0.1, "l1_ratio": 0.5, "weights": {"a": 1}},
    },
    {"model": "Cox", **HAZARD, "penalty": {"kind": "Lasso", "folds": 2, "rule": "1se"}, "random_state": 1},
    {"model": "Aalen", **HAZARD, "varying": {"kind": "OverTime", "cuts": [2.0], "terms": ["a"]}, "robust": True},
    {"model": "Cox", **HAZARD, "varying": {"kind": "OverEvents", "ranks": 2, "clock": "gap"}},
    {"model": "Cox", **HAZARD, "event": ["e", "s == p"], "outcomes": "first"},
    {"model": "PoissonSieve", **HAZARD, "baseline": {"kind": "Piecewise", "pieces": 2}, "additive": False},
    {"model": "PoissonSieve", **HAZARD, "baseline": {"kind": "Spline", "knots": [2.0], "smoothing": 1.0}},
    {**JUMP, "baseline": {"kind": "Piecewise", "cuts": [2.0]}, "weights": "w", "components": [STATE, LEVEL]},
    {**JUMP, "components": [STATE | {"misclassified": [["p", "q"]], "censored": {"?": ["p", "q"]}}], "cluster": "g"},
    {**JUMP, "components": [STATE], "constraints": [{"kind": "Fixed", "term": "a", "value": 0.1}], "origin": "w"},
]


@cache
def rows():
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    time = np.tile(np.arange(1.0, 5), 30) + rng.random(30).round(2)[ids]
    columns = {"id": ids, "start": (time - 1).round(2), "time": time.round(2), "e": rng.integers(0, 2, 120)}
    columns |= {"a": rng.normal(size=120).round(2), "b": rng.normal(size=120).round(2), "w": 1 + ids % 2}
    states = np.array(["p", "q"])[np.cumsum(rng.random(120) < 0.25) % 2]
    return pd.DataFrame(columns | {"g": np.array(["u", "v", "z"])[ids % 3], "s": states})


def places(tree):
    """Every (container, key), but for the middles of long lists."""
    keys = list(tree) if isinstance(tree, dict) else sorted({*range(len(tree))[:2], *range(len(tree))[-1:]})
    for key in keys:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mutated(tree, rng, values):
    tree = copy.deepcopy(tree)
    holder, key = rng.choice(list(places(tree)))
    if (chance := rng.random()) < 0.2:
        del holder[key]
    elif chance < 0.3 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        alike = [each for each in values if isinstance(each, type(holder[key]))]
        holder[key] = rng.choice(alike if alike and chance < 0.8 else values)
    return tree


def garbled(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 3, 10])):
        at = rng.randrange(len(content) + 1)
        content[at : at + rng.choice([0, 1, 1, 1, 20, len(content)])] = bytes([rng.choice(b'\0\xff\n\r",;[={a9 ')])
    return bytes(content)


def model_text(settings):
    page = Page()
    for key, value in settings.items():
        page.set(key, value)
    return str(page).encode()


def model_file(rng, folder):
    settings = rng.choice(MODELS)
    text = garbled(model_text(settings), rng) if rng.random() < 0.15 else model_text(mutated(settings, rng, ODD_VALUES))
    if rng.random() < 0.1:
        text = text.replace(b".0", rng.choice([b"", b"e999"]), 1).replace(b"0.1", rng.choice([b"nan", b"inf"]), 1)
    (path := folder / "model.toml").write_bytes(text)
    str(sj.check(path, rows()))
    str(sj.read_model(path).fit(rows()))


def formula(rng, folder):
    words = WORDS.split(" ")
    parts = rng.choice(
        ["a + g", "a * g - a:g", "( a + b + g ) ^ 2", "bs( a , df=4 ) + C( g , 'v' )", "I( a > 0 ) : log( w )"]
    )
    parts = parts.split() if rng.random() < 0.8 else ["."]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(parts) + 1)
        parts[at : at + rng.randrange(2)] = rng.choices(words, k=rng.randrange(3))
    settings = rng.choice([{"model": "Cox", **HAZARD}, {**JUMP, "components": [STATE]}])
    (path := folder / "model.toml").write_bytes(
        model_text(settings | {"covariates": rng.choice(["", " "]).join(parts)})
    )
    str(sj.read_model(path).fit(rows()))


def saved_fit(rng, folder):
    path = folder / "fit.json"
    if rng.random() < 0.5:
        content, data = rng.choice(SAVED).read_bytes(), None
    else:
        content, data = _saved(rng.randrange(len(MODELS))), rows().head(8)
    damage = json.dumps(mutated(json.loads(content), rng, [*ODD_VALUES, None])).encode()
    path.write_bytes(garbled(content, rng) if rng.random() < 0.1 else damage)
    fit = sj.load(path)
    if data is None:
        data = pd.DataFrame(
            {"karno": [40], "celltype": "adeno", "trt": 1, "age": 50, "sex": "f", "bili": 1, "status": "alive"}
        )
    fit.save(path)
    str(fit), fit.summary(), fit.to_dict(), fit._repr_html_()
    for question in (fit.predict_survival, fit.predict) if isinstance(fit, sj.JumpProcess) else (fit.predict_survival,):
        for level in (None, 0.95):
            with suppress(sj.SojournError):
                question(data, [6, 50], level=level)
    fit.score(data)


@cache
def _saved(index):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.toml")).write_bytes(model_text(MODELS[index]))
        sj.read_model(path).fit(rows()).save(path)
        return path.read_bytes()


def table(rng, folder):
    frame, ending = rows(), rng.choice(["csv"] * 12 + ["csv.gz", "xlsx", "parquet", "dta", "sav"])
    path = folder / f"table.{ending}"
    if ending == "csv" and rng.random() < 0.7:
        frame = frame.astype(str).head(rng.choice([120, 120, 120, 5, 1, 0]))
        for _ in range(rng.randint(1, 3)):
            first = rng.randrange(len(frame) + 1)
            frame.iloc[rng.choice([slice(first, first + 1), slice(None)]), rng.randrange(9)] = rng.choice(ODD_CELLS)
        path.write_text(frame.to_csv(index=False), encoding="utf-8")
    else:
        path.write_bytes(garbled(_written(ending), rng))
    (model := folder / "model.toml").write_bytes(model_text(rng.choice(MODELS)))
    with suppress(sj.SojournError):
        sj.draft_model(path)
    str(sj.check(model, path))
    str(sj.read_model(model).fit(path))


@cache
def _written(ending):
    if ending.startswith("csv"):
        text = rows().to_csv(index=False).encode()
        return gzip.compress(text, mtime=0) if ending.endswith("gz") else text
    with tempfile.TemporaryDirectory() as folder:
        path, frame = Path(folder, f"table.{ending}"), pl.DataFrame(rows().to_dict("list"))
        writers = {"xlsx": frame.write_excel, "parquet": frame.write_parquet}
        writers[ending](path) if ending in writers else getattr(pyreadstat, f"write_{ending}")(rows(), path)
        return path.read_bytes()


TRIALS = {trial.__name__: trial for trial in (model_file, formula, saved_fit, table)}


def attempt(kind, seed, folder):
    """Whether the damaged input was still usable."""
    with warnings.catch_warnings(action="ignore"), suppress(sj.SojournError):  # numpy may warn of a cell like 1e300
        TRIALS[kind](random.Random(seed), folder)
        return True
    return False


if __name__ == "__main__":
    kind, first, last = sys.argv[1], *map(int, sys.argv[2:])
    faults, usable = {}, 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first, last):
            print(seed, end="\r", file=sys.stderr)  # in case the process ends
            try:
                usable += attempt(kind, seed, Path(scratch))
            except (Exception, pl.exceptions.PanicException) as error:
                frame = [each for each in traceback.extract_tb(error.__traceback__) if "sojourn" in each.filename][-1:]
                if (place := str(frame)) not in faults:
                    print(f"seed {seed}: {error!r:.200} {place}", flush=True)
                faults[place] = faults.get(place, 0) + 1
    print(f"{last - first} trials: {usable} usable, {sum(faults.values())} faults")
