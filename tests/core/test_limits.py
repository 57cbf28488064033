"""Input past a limit of `docs/limits.md` is refused by name. Cases are built first, for `--durations`."""

import gzip
import zipfile
from functools import partial

import numpy as np
import polars as pl
import pytest

import sojourn as sj

NAMES = [f"c{i}" for i in range(40)]


def table(length=400, **more):
    rng, rows = np.random.default_rng(0), np.arange(length)
    columns = {"id": rows // 4, "time": 1.0 + rows % 4, "e": rows % 2, "x": rng.normal(size=length)}
    return pl.DataFrame(columns | {name: rng.integers(2, size=length) for name in NAMES} | more)


def ring(**settings):
    return sj.JumpProcess([sj.Component(name, [0, 1], [NAMES[i - 1]]) for i, name in enumerate(NAMES)], **settings)


def cox(data=None, **settings):
    return partial(sj.Cox(time="time", event="e", **settings).fit, table() if data is None else data)


def jump(component, data=None, **settings):
    return partial(sj.JumpProcess([component], **settings).fit, table() if data is None else data)


def zipped_text(folder):
    (path := folder / "t.csv.gz").write_bytes(gzip.compress(b"time,e\n") + gzip.compress(b"1,1\n" * (1 << 22)) * 1_000)
    return cox(path)


def workbook(folder, cell):
    pl.DataFrame({"time": [1], "e": [1]}).write_excel(plain := folder / "plain.xlsx")
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path := folder / "t.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<c r="B2"', b'<c r="%s"' % cell))
        if cell == b"B2":
            target.filelist[0].file_size = 2 << 30  # what the archive's index says
    return cox(path)


def large_file(folder, read):
    with (path := folder / "large").open("wb") as file:
        file.truncate(8 << 30)  # sparse
    return partial(read, path)


CASES = {
    "joint states": (lambda _: partial(ring(inference="exact").fit, table()), "exact inference holds 65,536"),
    "states of a chain": (lambda _: partial(ring().single_chain().fit, table()), "single chain"),
    "states": (lambda _: jump(sj.Component("x")), "may have from 1 to 256"),
    "transitions": (lambda _: jump(sj.Component("c0", range(256)), covariates="x + e"), "may have 5,000"),
    "parameters": (lambda _: jump(sj.Component("c0", range(70)), covariates="x"), "may have 5,000"),
    "terms of transitions": (lambda _: jump(sj.Component("c0", range(70)), covariates=NAMES[1:]), "50,000 terms"),
    "pieces": (lambda _: partial(sj.Piecewise, pieces=10**9), "200"),
    "cuts": (lambda _: partial(sj.OverTime, cuts=range(10**6)), "200"),
    "spline": (lambda _: partial(sj.Spline, df=10**9), "from 4 to 50"),
    "power": (lambda _: cox(covariates=f"({' + '.join(NAMES)})^30"), "10,000 terms"),
    "product": (lambda _: cox(covariates=" * ".join(NAMES)), "10,000 terms"),
    "brackets": (lambda _: cox(covariates="(" * 10**5 + "x" + ")" * 10**5), "formula"),
    "long formula": (lambda _: cox(covariates="log(x) + " * 10**6 + "x"), "formula"),
    "levels": (lambda _: cox(table(20_000), covariates="C(x)"), "may have 1,000"),
    "dummies": (lambda _: cox(table(3_000, f=np.arange(3_000) % 999), covariates="C(f):C(id)"), "20,000 columns"),
    "coefficients": (
        lambda _: cox(table(20_000, time=np.arange(20_000)), covariates=NAMES, varying=sj.OverTime(pieces=200)),
        "2,000 can be fitted",
    ),
    "folds": (lambda _: cox(covariates="x", penalty=sj.Lasso(folds=10**9)), "folds"),
    "gzip": (zipped_text, "more than 4 GB"),
    "workbook": (partial(workbook, cell=b"B2"), "more than 1 GB"),
    "sheet": (partial(workbook, cell=b"XFD1048576"), "50,000,000 cells"),
    "model file": (partial(large_file, read=sj.read_model), "model file may"),
    "saved fit": (partial(large_file, read=sj.load), "not a saved fit"),
}


@pytest.fixture(scope="module", autouse=True)
def libraries_are_loaded():
    cox(covariates="log(id + 1)")()


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    make, words = CASES[request.param]
    return make(tmp_path), words


def test_refusal(case):
    attempt, words = case
    with pytest.raises(sj.SojournError, match=words):
        attempt()
