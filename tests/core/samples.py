"""Saved fits that between them use every part of the format.

At a release that changes what a file can hold, `python -m core.samples PREFIX NAME...`, run in tests/, writes those
that show the change into saved/, with what they predict. Files that a release wrote are never written again.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from core.combining import DATES, SEVERAL, TIMES, estimator, exposure, prescriptions, table

import sojourn as sj

FOLDER = Path(__file__).parent / "saved"
CLUSTERED = {"cluster": "family", "weights": "share"}
FEATURES = [sj.CurrentDose(), sj.AccumulatedDose(), sj.LagBins(2.0, cuts=[1.0])]
SAMPLES = {
    "Cox-pooled": {"covariates": "a * g + bs(b, df=3)", "offset": "known", "ties": "breslow"},
    "Cox-clustered-competing": CLUSTERED | SEVERAL | {"outcomes": "competing", "strata": "ward"},
    "Cox-matched": {"strata": "family", "covariates": "b"},
    "Cox-exposures": {"exposures": sj.Exposures(FEATURES, time="time", dose="dose"), "solver": "fista"},
    "Cox-lag-spline": exposure(sj.LagSpline(2.0, knots=0)),
    "Aalen-held-exposures": {"exposures": sj.Exposures([sj.LagSpline(2.0)], time="time", step=0.5)},
    "Cox-ranks": {"varying": sj.OverEvents(2, clock="gap"), "robust": False},
    "Cox-undetermined": DATES | {"entry": "since", "covariates": "a + g + e + I(2 * a)"},
    "Cox-cross-validated": {"penalty": sj.ElasticNet(folds=2, adaptive=True), "covariates": "a + b + g"},
    "Cox-fused": {"penalty": sj.TotalVariation(0.01, lasso=0.5), "varying": sj.OverTime(pieces=3)},
    "Aalen-clustered": CLUSTERED | {"varying": sj.OverTime([2.0], terms=["a"])},
    "Aalen-pooled": {"robust": False},
    "Aalen-nuclear": SEVERAL | {"penalty": sj.Nuclear(0.01)},
    "PoissonSieve-clustered": CLUSTERED | {"baseline": sj.Piecewise(pieces=3), "strata": "ward"},
    "PoissonSieve-spline": CLUSTERED | {"baseline": sj.Spline(df=4, smoothing=1.0)},
    "PoissonSieve-additive": {"baseline": sj.Piecewise([2.0]), "additive": True, "robust": False},
    "PoissonSieve-grouped": SEVERAL | {"baseline": sj.Gompertz(), "penalty": sj.GroupLasso(0.01)},
    "PoissonSieve-fused": {"baseline": sj.Piecewise(pieces=4), "baseline_penalty": sj.TotalVariation(folds=2)},
    "JumpProcess-sampled": {"inference": "sampled"},
    "JumpProcess-clustered": CLUSTERED | {"baseline": sj.Gompertz(), "status": {"baseline": sj.LogLogistic()}},
    "JumpProcess-constrained": {
        "constraints": [sj.Fixed("a", 0.2, ["status"]), sj.Shared("a", ["grade"])],
        "baseline": sj.Piecewise([1.0, 2.0, 3.0], smoothing=2.0, order=2),
    },
    "JumpProcess-chain": {"chain": "single jumps", "covariates": None},
    "JumpProcess-learned": {"parents": "auto", "level": {"parents": ()}, "status": {"parents": ()}},
    "JumpProcess-penalised": {"penalty": sj.Lasso(0.01), "baseline": sj.Spline(df=4, smoothing=1.0)},
    "JumpProcess-undetermined": {
        "covariates": "a + I(2 * a)",
        "grade": {"name": "coarse", "censored": {"?": ["p", "q"]}},
        "level": {"parents": ["coarse"], "formulas": {"low -> high": "g * coarse"}},
    },
}


def predictions(fit, asked):
    """By name, for the rows that were saved beside the samples. None of them involves random numbers."""
    if isinstance(fit, sj.JumpProcess):
        level, rows = None if fit.penalty or fit.parents else 0.9, pd.DataFrame(asked["visits"])
        frames = {"rates": fit.baseline_rates(TIMES, level=level)}
        frames["matrix"] = fit.transition_matrix(0.5, 2.0, {"a": 0.5, "g": "v"}, level=level)
        found = {name: frame.select_dtypes(float).to_numpy() for name, frame in frames.items()}
        return found if fit.inference == "sampled" else found | {"score": fit.score(rows)}
    rows = pd.DataFrame(asked["spells"])
    data = (rows, pd.DataFrame(asked["prescriptions"])) if fit.exposures else rows
    options = {"path": True, "level": None if fit.penalty or getattr(fit, "baseline_penalty", None) else 0.9}
    options |= {"event": "f"} if isinstance(fit.event, list) else {"rank": 2}
    found = {"score": lambda: fit.score(data), "risk": lambda: fit.predict(data)}
    found["hazard"] = lambda: [
        own for own in fit.predict_cumulative_hazard(data, TIMES, **options)[1:4] if own is not None
    ]
    found["incidence"] = lambda: fit.predict_incidence(data, TIMES, path=True)["e"].estimate
    found["incidence bounds"] = lambda: fit.predict_incidence(data, TIMES, path=True, level=0.9)["f"][2:4]
    answers = {}
    for name, answer in found.items():
        try:
            answers[name] = answer()
        except sj.SojournError:
            answers[name] = []
    return answers


if __name__ == "__main__":
    warnings.simplefilter("ignore", sj.FitWarning)
    spells, visits = table(False).query("id < 60"), table(True).copy()
    visits.loc[visits.id.diff().ne(0) & (visits.id % 4 == 3), "coarse"] = None  # so its first state is estimated
    shown = {"spells": spells.query("id < 3"), "visits": visits.query("id < 3"), "prescriptions": prescriptions()}
    shown["prescriptions"] = shown["prescriptions"].query("id < 3")
    asked = {name: json.loads(rows.to_json(orient="records", date_format="iso")) for name, rows in shown.items()}
    expected = {}
    for name in sys.argv[2:]:
        settings = SAMPLES[name]
        kind, path = name.partition("-")[0], FOLDER / f"{sys.argv[1]}-{name}.json"
        data = visits if kind == "JumpProcess" else spells
        data = (data, prescriptions().query("id < 60")) if "exposures" in settings else data
        estimator(kind, settings).fit(data).save(path)
        expected[path.stem] = {key: np.ravel(own).tolist() for key, own in predictions(sj.load(path), asked).items()}
    (FOLDER / f"predictions-{sys.argv[1]}.json").write_text(json.dumps({"asked": asked, "expected": expected}))
