"""`sojourn demo`: the HIV example of the SCUP paper, simulated and recovered."""

import time
from typing import Any

import sojourn

_WARM_UP_SUBJECTS = 5_000
_RATES = {
    "viral_load: low -> high": [0.6, 0.3],
    "viral_load: high -> low": [0.9, 0.5],
    "cd4: high -> low": 0.2,
    "cd4: low -> high": 0.5,
    "disease: none -> mild": [0.1, 0.2],
    "disease: mild -> none": 0.4,
    "disease: mild -> severe": 0.2,
    "disease: severe -> mild": 0.3,
    "status: alive -> dead": 0.02,
}
_EFFECTS = {
    "viral_load: low -> high": {"treated": -1.0, "cd4[low]": 0.5},
    "viral_load: high -> low": {"treated": 0.8, "cd4[low]": -0.4},
    "cd4: high -> low": {"viral_load[high]": 1.1},
    "cd4: low -> high": {"viral_load[high]": -0.7},
    "disease: none -> mild": {"cd4[low]": 1.0},
    "disease: mild -> severe": {"cd4[low]": 0.7},
    "disease: severe -> mild": {"cd4[low]": -0.5},
    "status: alive -> dead": {"cd4[low]": 0.6, "disease[mild]": 0.5, "disease[severe]": 1.6},
}


def demo(*, subjects: int = 5_000, random_state: int = 0) -> None:
    """Simulate an HIV cohort seen twice a year, fit it, and show the estimates beside the truth.

    Parameters
    ----------
    subjects
        The size of the cohort.
    random_state
        The seed of the simulation.
    """
    import numpy as np
    import polars as pl

    model = _model()
    people = pl.DataFrame({"treated": np.arange(max(subjects, 2)) % 2})
    truth = model.assume(_RATES, _EFFECTS, data=people)
    visits = truth.simulate(people, times=np.arange(0, 5.1, 0.5), random_state=random_state)
    model.fit(visits.filter(pl.col("id") <= _WARM_UP_SUBJECTS))  # so that the time below is not the compiler's
    began = time.perf_counter()
    model.fit(visits)
    seconds = time.perf_counter() - began
    print(f"{len(people):,} subjects, {len(visits):,} rows. Three components are seen at visits; death is timed.")
    print(f"Fitted in {seconds:.2f} s, once compiled; log-likelihood {model.loglik_:.1f}.\n")
    _print_beside(truth.summary().to_dicts(), model.summary().to_dicts())


def _model() -> Any:
    stages = [("none", "mild"), ("mild", "none"), ("mild", "severe"), ("severe", "mild")]
    return sojourn.JumpProcess(
        [
            sojourn.Component("viral_load", ["low", "high"], parents=["cd4"], covariates="treated"),
            sojourn.Component("cd4", ["high", "low"], parents=["viral_load"]),
            sojourn.Component("disease", ["none", "mild", "severe"], parents=["cd4"], transitions=stages),
            sojourn.Component(
                "status", ["alive", "dead"], parents=["cd4", "disease"], terminal=["dead"], exact=["dead"]
            ),
        ],
        subject="id",
        time="years",
        baseline=sojourn.Piecewise(cuts=[2]),
    )


def _print_beside(truths: list[dict[str, Any]], estimates: list[dict[str, Any]]) -> None:
    from sojourn.results.summary import label_of, title_of

    print(f"{'rate a year, or hazard ratio':28}{'truth':>7}{'estimate':>10}   95% interval")
    title, covered = "", 0
    for truth, row in zip(truths, estimates, strict=True):
        if title_of(row) != title:
            print(title := title_of(row))
        key = "hazard_ratio" if truth["rate"] is None else "rate"
        found = f"   {row['note']}"
        if row[key] is not None:
            found = f"{row[key]:10.3f}   {row['lower']:.3f} to {row['upper']:.3f}"
            covered += row["lower"] <= truth[key] <= row["upper"]
        print(f"  {label_of(row):26}{truth[key]:7.3f}{found}")
    print(f"\n{covered} of {len(truths)} intervals cover the truth.")
