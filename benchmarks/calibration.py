"""Bias and coverage of 95% intervals, on data simulated from a known truth. `docs/calibration.md` has the results.

Usage: calibration.py [WORD ...] [--intervals COUNT] [--seed SEED]
It runs the scenarios whose names hold one of the words, and fails if a coverage is outside 93% to 97%.

Each `calibration_*.py` beside it has SCENARIOS, a dict of functions by name. One takes a numpy Generator, simulates and
fits one data set, and yields (kind, truth, estimate, lower, upper) for each kind of interval. The last four are arrays
of the same quantities in every data set. An interval with a NaN counts as a miss.
"""

import argparse
import importlib
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from timing import print_row

LEAST, MOST = 0.93, 0.97
WIDTH = 2 * 1.959964  # of an interval, in standard errors


def scenarios(words):
    for path in sorted(Path(__file__).parent.glob("calibration_*.py")):
        for name, scenario in importlib.import_module(path.stem).SCENARIOS.items():
            if not words or any(word.lower() in name.lower() for word in words):
                yield name, scenario


def simulate(scenario, intervals, seed):
    """For each kind an array, (4, data sets, quantities), with at least this many intervals."""
    found, done = defaultdict(list), 0
    while not found or min(len(sets) * sets[0].shape[1] for sets in found.values()) < intervals:
        for kind, *arrays in scenario(np.random.default_rng([seed, done])):
            found[kind].append(np.array([np.ravel(np.asarray(each, float)) for each in arrays]))
        done += 1
    return {kind: np.stack(sets, axis=1) for kind, sets in found.items()}


def judge(truth, estimate, lower, upper):
    """The mean bias away from 0, in standard errors; the coverage; and its error, with data sets as the units."""
    errors = np.nanmedian(upper - lower, axis=0) / WIDTH
    bias = np.nanmean((estimate - truth) * np.where(truth < 0, -1, 1) / errors)
    covered = ((lower <= truth) & (truth <= upper)).mean(axis=1)
    return bias, covered.mean(), covered.std() / np.sqrt(len(covered))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--intervals", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=0)
    options, failures = parser.parse_args(), 0
    print_row("Scenario", "Kind", "Data sets", "Intervals", "Bias", "Coverage, %")
    print_row(*["---"] * 6)
    for name, scenario in scenarios(options.words):
        for kind, arrays in simulate(scenario, options.intervals, options.seed).items():
            bias, coverage, error = judge(*arrays)
            failures += not LEAST <= coverage <= MOST
            counts = f"{arrays.shape[1]:,}", f"{arrays[0].size:,}"
            print_row(name, kind, *counts, f"{bias:+.2f}", f"{100 * coverage:.1f} ± {100 * error:.1f}")
            name = ""
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
