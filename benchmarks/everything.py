"""Time every public operation at three sizes, beside its fastest peer. `docs/speed.md` has the results.

Each peer needs an interpreter that has it, and is passed over without one.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from hazards_speed import run_peers
from operations import COMMANDS, FOLLOW_UP_ROWS, LIBRARIES, MODEL_FILES, OPERATIONS, Bench, lasso
from timing import print_row, rounded, run_r, seconds_of

import sojourn as sj


def fastest_peers(options, names, size, bench):
    """By operation, the fastest one's name and seconds."""
    found = []
    for name in filter(LIBRARIES.__contains__, names):
        peer, read = LIBRARIES[name]
        read(bench)  # writes the file
        found.append((name, (peer, seconds_of(partial(read, bench)))))
    left = names
    for rscript in options.rscripts:
        answers = run_r(rscript, Path(__file__).with_suffix(".R"), bench.folder, size, *left)
        found, left = found + list(answers.items()), [name for name in left if name not in answers]
    if "Cox: lasso path" in names:
        rows, strengths = bench.rows, lasso().path(bench.rows).strengths
        X = pd.get_dummies(rows.drop(columns=["time", "event"]), drop_first=True).to_numpy(float)
        others = run_peers(
            options, ["scikit-survival", "adelie"], X, time=rows.time, event=rows.event, strengths=strengths
        )
        found += [("Cox: lasso path", (peer, seconds)) for peer, seconds, _ in others]
    return dict(sorted(found, key=lambda each: -each[1][1]))


def in_python(options, benches):
    names = [name for name in OPERATIONS if re.search(options.pattern, name, re.IGNORECASE)]
    peers = [fastest_peers(options, names, size, bench) for size, bench in benches.items()]
    print_row("Operation", *(f"{size}, ms" for size in benches), "Fastest peer", "Its time over ours")
    for name in names:
        OPERATIONS[name](next(iter(benches.values())))  # loads the kernels
        ours = [seconds_of(partial(OPERATIONS[name], bench)) for bench in benches.values()]
        theirs = [each.get(name) for each in peers]
        ratios = [rounded(each[1] / own, 2) if each else "-" for each, own in zip(theirs, ours, strict=True)]
        labels = ", ".join(dict.fromkeys(f"`{each[0]}`" for each in theirs if each))
        print_row(name, *(rounded(1e3 * each, 2) for each in ours), labels, ", ".join(ratios) * bool(labels))


def command_seconds(command, bench, **environment):
    for name, text in MODEL_FILES.items():
        (bench.folder / name).write_text(text)
    (bench.folder / "rows.toml").unlink(missing_ok=True)
    if command.startswith(("predict", "report", "simulate")):
        bench.cox.save(bench.folder / "cox.json"), bench.jump.save(bench.folder / "jump.json")
    began, program = time.perf_counter(), [sys.executable, "-m", "sojourn", *command.split()]
    subprocess.run(program, cwd=bench.folder, env=os.environ | environment, capture_output=True, check=True)
    return time.perf_counter() - began


def as_commands(options, benches, parts):
    """A cold run has only the kernels that the commands above it compiled."""
    first, sizes = next(iter(benches.values())), benches if "commands" in parts else {}
    print_row("`sojourn`", *(f"{size}, s" for size in sizes), *["Cold, s"] * ("cold" in parts))
    with tempfile.TemporaryDirectory() as cache:
        for command in (each for each in COMMANDS if re.search(options.pattern, each, re.IGNORECASE)):
            if sizes:
                command_seconds(command, first)  # compiles, if need be
            seconds = [command_seconds(command, bench) for bench in sizes.values()]
            seconds += [command_seconds(command, first, NUMBA_CACHE_DIR=cache)] if "cold" in parts else []
            print_row(f"`{command.partition(' --')[0]}`", *(rounded(each, 2) for each in seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that chooses operations")
    parser.add_argument("--parts", nargs="+", choices=(parts := ["python", "commands", "cold"]), default=parts)
    parser.add_argument("--sizes", nargs="+", choices=FOLLOW_UP_ROWS, default=list(FOLLOW_UP_ROWS))
    parser.add_argument("--rscripts", nargs="+", default=[], help="with survival, and glmnet, timereg or msm")
    parser.add_argument("--python", help="with scikit-survival")
    parser.add_argument("--adelie", help="a Python with adelie")
    parser.set_defaults(rscript=None, only=None)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sj.FitWarning)
    with tempfile.TemporaryDirectory() as root:
        benches = {size: Bench(size, tempfile.mkdtemp(dir=root)) for size in options.sizes}
        if "python" in options.parts:
            in_python(options, benches)
        if set(options.parts) - {"python"}:
            as_commands(options, benches, options.parts)
