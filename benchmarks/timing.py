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


def seconds_of(work):
    """As timing.R does: the best of up to 20 runs, or of as many as take half a second."""
    seconds = []
    while len(seconds) < 20 and sum(seconds) < 0.5:
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def rounded(number, digits):
    return f"{float(f'{number:.{digits}g}'):,g}"


def run_r(rscript, script, *arguments):
    """Run an R script whose last line of output is JSON."""
    run = subprocess.run([rscript, str(script), *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(run.stdout.splitlines()[-1])


def print_row(*cells):
    """A row of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
