"""Cox fits and lasso paths beside their peers, on the same data and strengths. `docs/hazards-speed.md` has the results.

Usage: hazards_speed.py [WORK ...] [--ties TIES] [--rscript PATH] [--python PATH] [--adelie PATH] [--only PEER]
Each peer needs its own interpreter, and is skipped without it: --python has lifelines and scikit-survival.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hazards_data import recurrent, regression
from timing import best_of, print_row

import sojourn as sj

HERE = Path(__file__).parent
PATHS = {
    "wide": ((500, 20_000, 10, 0.5), {}, ["glmnet", "adelie", "scikit-survival"]),
    "tall": ((100_000, 200, 20, 0.2), {}, ["glmnet", "adelie", "scikit-survival"]),
    "sparse": ((200_000, 5_000, 50, 0.5), {"filled": 0.004}, ["glmnet", "adelie"]),
}


def breslow_loss(predictor, time, event):
    """Minus the log partial likelihood, computed without sojourn."""
    order = np.argsort(time)
    predictor, time, event = predictor[order], time[order], event[order]
    totals = np.logaddexp.accumulate(predictor[::-1])[::-1][np.searchsorted(time, time)]
    return float((totals - predictor)[event].sum())


def run_peers(options, names, X, **arrays):
    """Yield each available peer's name, seconds and coefficients."""
    with tempfile.TemporaryDirectory() as folder:
        cells = None if isinstance(X, np.ndarray) else X.tocoo()
        arrays |= {"X": X} if cells is None else {"rows": cells.row, "columns": cells.col, "values": cells.data}
        for name, values in (arrays | {"shape": X.shape}).items():
            np.ascontiguousarray(values, float).tofile(Path(folder, name))
        for name in names:
            interpreter = {"adelie": options.adelie, "lifelines": options.python, "scikit-survival": options.python}
            script = HERE / ("hazards_peers.py" if name in interpreter else "hazards_peers.R")
            if (program := interpreter.get(name, options.rscript)) and name in (options.only or names):
                run = subprocess.run([program, script, name, folder], capture_output=True, text=True, check=False)
                if run.returncode:
                    print_row("", "", name, "failed", run.stderr.strip().splitlines()[-1][:80])
                else:
                    yield name, float(run.stdout.split()[-1]), np.fromfile(Path(folder, "coef"))


def fits(options, work, tied):
    if work == "clustered":
        X, y = recurrent(1_000_000, 20, tied)
        model, names = sj.Cox(time="time", entry="entry", event="event", subject="id"), ["coxph"]
    else:
        X, y = regression(100_000 if work == "medium" else 1_000_000, 20, 20, 0.2, tied)
        model = sj.Cox(time="time", event="event")
        names = ["coxph.fit", *["lifelines", "scikit-survival"] * (work == "medium")]
    y = pd.DataFrame(y)
    seconds, fit = best_of(lambda: model.fit(X, y), 3)
    errors = np.array(fit.summary()["se"])
    for name, theirs, coef in run_peers(options, names, X, **y):
        gap = f"estimates differ by {np.abs((coef - fit.coef_) / errors).max():.0e} standard errors"
        print_row(f"{work}, {'tied' if tied else 'untied'}", seconds, name, theirs, theirs / seconds, gap)


def paths(options, work, tied):
    sizes, more, names = PATHS[work]
    X, y = regression(*sizes, tied, **more)
    seconds, path = best_of(lambda: sj.Cox(ties="breslow", penalty=sj.Lasso()).path(X, y), 3)
    scale = np.sqrt((X**2).mean(axis=0) - X.mean(axis=0) ** 2)

    def objectives(coefs):
        losses = [breslow_loss(predictor, y["time"], y["event"]) for predictor in (X @ coefs.T).T]
        return np.array(losses) / len(y) + path.strengths[: len(coefs)] * (np.abs(coefs) @ scale)

    ours = objectives(path.coefs)
    for name, theirs, coefs in run_peers(options, names, X, time=y["time"], event=y["event"], strengths=path.strengths):
        excess = objectives(coefs.reshape(-1, X.shape[1])) - ours[: coefs.size // X.shape[1]]
        gap = f"{len(excess)} strengths; their objective less ours: {excess.min():.0e} to {excess.max():.0e}"
        print_row(f"{work}, {'tied' if tied else 'untied'}", seconds, name, theirs, theirs / seconds, gap)


def small(options, work, tied):
    X, y = regression(200, 5, 3, 0.3, tied)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(time=y["time"], event=y["event"])
    model = sj.Cox(time="time", event="event", covariates="a + b + c + d + e")
    print_row(f"200 rows, {'tied' if tied else 'untied'}", best_of(lambda: model.fit(frame), 20)[0])


def growth(options, work, tied):
    X, y = regression(10_000_000, 20, 20, 0.2, tied)
    tenth, whole = (best_of(lambda n=n: sj.Cox().fit(X[:n], y[:n]), 3)[0] for n in (len(y) // 10, len(y)))
    print_row(f"10,000,000 rows, {'tied' if tied else 'untied'}", whole, "a tenth of them", tenth, whole / tenth)


def parser_with_peers(description):
    parser = argparse.ArgumentParser(description=description)
    for interpreter in ("--rscript", "--python", "--adelie"):
        parser.add_argument(interpreter)
    parser.add_argument("--only", nargs="+", help="the peers to run")
    return parser


if __name__ == "__main__":
    works = {"small": small, "medium": fits, "plain": fits, "growth": growth, "clustered": fits} | dict.fromkeys(
        PATHS, paths
    )
    parser = parser_with_peers(__doc__)
    parser.add_argument("works", nargs="*", default=list(works))
    parser.add_argument("--ties", choices=["untied", "tied"])
    options = parser.parse_args()
    print_row("Work", "sojourn, s", "Peer", "Peer, s", "Ratio", "Agreement")
    for work in options.works:
        for tied in [options.ties == "tied"] if options.ties else [False, True]:
            works[work](options, work, tied)
