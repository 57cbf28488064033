"""The command on cohorts in Parquet folders: wall time, and the whole process's peak memory.

python benchmarks/large_cohorts.py FOLDER [NAME ...]    The cohorts are made in FOLDER, and kept: about 4 GB.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from hazards_data import correlated, effects, outcome
from jump_cohorts import paper_model, random_truth, schedule
from timing import print_row

COX = 'model = "Cox"\ntime = "time"\nevent = "event"\ncovariates = "."\n'
JUMP = 'model = "JumpProcess"\ncovariates = "x"\nbaseline = { kind = "Piecewise", cuts = [0.2, 0.4, 0.6, 0.8] }\n'
for own in paper_model().components:
    JUMP += f'[[components]]\nname = "{own.name}"\nstates = ["1", "2"]\nparents = {json.dumps(own.parents)}\n'


def cox_rows(number, size, tied):
    rng = np.random.default_rng(number + 1)
    X = correlated(rng, size, 20)
    y = outcome(rng, X @ effects(np.random.default_rng(0), 20, 20, 0.1), tied)
    return pl.DataFrame(X).with_columns(time=np.ascontiguousarray(y["time"]), event=np.ascontiguousarray(y["event"]))


def visits(number, size):
    rows = schedule(size, np.random.default_rng(number + 1))
    truth = random_truth(paper_model(), rows.head(1000), np.random.default_rng(0))
    return truth.simulate(pl.from_pandas(rows.assign(id=rows.id + number * size)), random_state=number)


# The model, the budget, the rows or subjects, and what makes one of the ten files.
COHORTS = {
    "cox-days": (COX, "1GB", 10_000_000, lambda number, size: cox_rows(number, size, tied=True)),
    "cox-untied": (COX, "1GB", 10_000_000, lambda number, size: cox_rows(number, size, tied=False)),
    "jump": (JUMP, "2GB", 5_000_000, visits),
}


def made(root, name, tenths=10):
    """The model file, and a folder with that many of the cohort's ten files."""
    text, _, size, make = COHORTS[name]
    folder = Path(root, f"{name}-{tenths}")
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(tenths):
        if not (file := folder / f"part-{number}.parquet").exists():
            make(number, size // 10).write_parquet(file)
    Path(root, f"{name}.toml").write_text(text)
    return Path(root, f"{name}.toml"), folder


def command(*arguments):
    """Its seconds, its peak GB and its output. A small parent starts it, since a child inherits its parent's peak."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", parent, sys.executable, "-m", "sojourn", *arguments])
    *lines, peak = output.splitlines()
    return time.perf_counter() - began, int(peak) * 1024 / 1e9, b"".join(lines)


def measure(root, name):
    _, budget, size, _ = COHORTS[name]
    command("fit", *made(root, name, 1), "--memory", "500MB")  # compiles
    for tenths in (1, 10):
        estimates, cells = [], []
        for memory in (budget, "1TB"):
            seconds, peak, output = command("fit", *made(root, name, tenths), "--json", "--memory", memory)
            estimates.append([row["estimate"] for row in json.loads(output)["coefficients"]])
            cells += [seconds, peak]
        print_row(name, f"{size * tenths // 10:,}", budget, *cells, float(np.abs(np.diff(estimates, axis=0)).max()))


if __name__ == "__main__":
    print_row("Cohort", "Size", "Budget", "Streamed, s", "Peak GB", "In memory, s", "Peak GB", "Largest difference")
    for name in sys.argv[2:] or COHORTS:
        measure(sys.argv[1], name)
