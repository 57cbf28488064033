"""What the benchmarks share: a timer, a table and a way to call R."""

import json
import subprocess
import time


def best_of(work, repeats=5):
    """The shortest of `repeats` runs after one to warm up, in seconds, and the last run's value."""
    value = work()
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - began)
    return min(seconds), value


def run_r(rscript, script, *arguments):
    """Run an R script whose last line of output is JSON."""
    run = subprocess.run([rscript, str(script), *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(run.stdout.splitlines()[-1])


def print_row(*cells):
    """A row of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
