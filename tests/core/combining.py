"""Every pair of options either works throughout, or is refused by a check that fits nothing.

`python tests/core/combining.py MODEL FIRST LAST` tries that stretch of the shuffled pairs, and lists the faults.
"""

import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj

TIMES = [1.5, 3.0]
OVER_TIME, SEVERAL = {"varying": sj.OverTime([2.0])}, {"event": ["e", "f"], "outcomes": "recurrent"}
DATES = {"time": "date", "origin": "began"}


def exposure(feature):
    return {"exposures": sj.Exposures([feature], time="time", dose="dose")}


SHARED = {
    "no covariates": {"covariates": None},
    "formula": {"covariates": "a * g + bs(b, df=3)"},
    "whole weights": {"weights": "w"},
    "fractional weights": {"weights": "share"},
    "cluster": {"cluster": "family"},
    "robust": {"robust": True},
    "not robust": {"robust": False},
    "lasso": {"penalty": sj.Lasso(0.01)},
    "cross-validation": {"penalty": sj.Lasso(folds=2, rule="1se")},
    "elastic net": {"penalty": sj.ElasticNet(0.01, standardize=False)},
    "groups": {"penalty": sj.GroupLasso(0.01)},
    "adaptive": {"penalty": sj.Lasso(0.005, adaptive=True)},
    "a free term": {"penalty": sj.Lasso(0.01, weights={"a": 0})},
    "weights from the data": {"penalty": sj.Lasso(0.3, weights="data")},
    "no strength": {"penalty": sj.Lasso(0.0)},
    "partitions": {"checkpoint": True},
}
BASELINES = {
    "pieces": {"baseline": sj.Piecewise(pieces=2)},
    "smoothed pieces": {"baseline": sj.Piecewise([1.0, 2.5], smoothing=2.0)},
    "Weibull": {"baseline": sj.Weibull()},
    "Gompertz": {"baseline": sj.Gompertz()},
    "spline": {"baseline": sj.Spline(df=4, smoothing=1.0)},
}
HAZARDS = SHARED | {
    "no subject": {"subject": None},
    "no entry": {"entry": None, "subject": None},
    "dates": DATES | {"entry": "since"},
    "condition": {"event": "kind == relapse"},
    "strata": {"strata": ["ward", "w"]},
    "offset": {"offset": "known"},
    "several outcomes": SEVERAL,
    "first events": SEVERAL | {"outcomes": "first"},
    "competing": SEVERAL | {"outcomes": "competing"},
    "nuclear": SEVERAL | {"penalty": sj.Nuclear(0.01)},
    "over time": OVER_TIME,
    "one term over time": {"varying": sj.OverTime(pieces=2, terms=["a"])},
    "over events": {"varying": sj.OverEvents(2)},
    "gap time": {"varying": sj.OverEvents(2, clock="gap")},
    "total variation": {"penalty": sj.TotalVariation(0.01, lasso=0.5)},
    "fused over time": OVER_TIME | {"penalty": sj.TotalVariation(0.01, group=0.5)},
    "fista": {"solver": "fista"},
    "fista with a penalty": {"solver": "fista", "penalty": sj.Lasso(0.01)},
    "accumulated dose": exposure(sj.AccumulatedDose()),
    "lag bins": exposure(sj.LagBins(2.0, pieces=2)),
    "lag spline": exposure(sj.LagSpline(2.0, knots=0)),
}
OPTIONS = {
    "Cox": HAZARDS | {"Breslow": {"ties": "breslow"}, "stochastic": {"ties": "breslow", "solver": "stochastic"}},
    "Aalen": HAZARDS,
    "PoissonSieve": HAZARDS
    | BASELINES
    | {
        "additive": {"additive": True},
        "fused baseline": BASELINES["pieces"] | {"baseline_penalty": sj.TotalVariation(0.01)},
        "tuned baseline": BASELINES["pieces"] | {"baseline_penalty": sj.TotalVariation(folds=2)},
    },
    "JumpProcess": SHARED
    | BASELINES
    | {
        "dates": DATES,
        "learned parents": {"parents": "auto", "level": {"parents": ()}, "status": {"parents": ()}},
        "fixed": {"constraints": [sj.Fixed("a", 0.2)]},
        "shared": {"constraints": [sj.Shared("a")]},
        "chain": {"chain": "single jumps"},
        "simultaneous jumps": {"chain": "simultaneous jumps"},
        "measured at death": {"measured_at_death": True},
        "sampled": {"inference": "sampled"},
        "EM": {"solver": "em"},
        "misclassified": {"grade": {"misclassified": [("p", "q")]}},
        "censored": {"grade": {"name": "coarse", "censored": {"?": ["p", "q"]}}, "level": {"parents": ["coarse"]}},
        "continuous": {"grade": {"continuous": True}},
        "thresholds": {"level": {"name": "amount", "thresholds": [5.0]}, "status": {"parents": ["amount"]}},
        "death found at a visit": {"status": {"exact": []}},
        "own formula": {"level": {"formulas": {"low -> high": "a * grade"}}},
        "own baseline": {"status": {"baseline": sj.Weibull()}},
    },
}
COMPONENTS = {
    "grade": {"name": "grade", "states": ["p", "q"]},
    "level": {"name": "level", "states": ["low", "high"], "parents": ["grade"]},
    "status": {
        "name": "status",
        "states": ["alive", "dead"],
        "parents": ["level"],
        "terminal": ["dead"],
        "exact": ["dead"],
    },
}


def pairs(name):
    """Those that do not set one thing twice, in a fixed random order."""
    options = OPTIONS[name]
    found = [(a, b) for a, b in combinations(options, 2) if not options[a].keys() & options[b].keys()]
    return random.Random(0).sample(found, len(found))


def estimator(name, settings):
    if name != "JumpProcess":
        usual = {"time": "time", "entry": "start", "event": "e", "subject": "id", "covariates": "a + g"}
        return getattr(sj, name)(**usual | settings)
    components = [sj.Component(**own | settings.get(key, {})) for key, own in COMPONENTS.items()]
    return sj.JumpProcess(
        components, **{"covariates": "a"} | {k: v for k, v in settings.items() if k not in COMPONENTS}
    )


@cache
def table(is_visits):
    rng, ids = np.random.default_rng(1), np.repeat(np.arange(150), 4)
    time = (np.tile(np.arange(1, 5), 150) + rng.random(600) * 0.9).round(1)
    rows = pd.DataFrame({"id": ids, "time": time, "start": np.where(np.arange(600) % 4, np.roll(time, 1), 0.0)})
    rows = rows.assign(
        a=rng.normal(size=150)[ids], b=rng.normal(size=600), g=np.array(["u", "v"])[rng.integers(2, size=150)[ids]]
    )
    rows = rows.assign(w=1 + ids % 2, share=0.5 + ids % 3 / 2, family=ids // 3, ward=ids // 2 % 2, known=rows.b / 100)
    if is_visits:
        rows["time"] = rows.pop("start")
        truth = estimator("JumpProcess", {}).assume({"grade": 0.3, "level": 0.3, "status": 0.12}, data=rows)
        seen = truth.simulate(rows.drop(columns="b"))[["id", "time", *COMPONENTS]].astype(
            dict.fromkeys(COMPONENTS, object)
        )
        rows = seen.merge(rows.drop(columns="time").groupby("id").first(), on="id")
        rows["coarse"] = rows.grade.mask((rows.index % 7 == 1) & (rows.status == "alive"), "?")
        rows["amount"] = rows.level.map({"low": 2.0, "high": 8.0})
    else:
        draws = rng.random(600)
        rows = rows.assign(e=1 * (draws < 0.3 * np.exp(rows.a / 4)), f=1 * (draws > 0.8))
        rows["kind"] = np.where(rows.e, "relapse", "none")
    rows["began"] = pd.Timestamp("2010-01-01") + pd.to_timedelta(rows.id, "D")
    dates = {"date": "time"} if is_visits else {"date": "time", "since": "start"}
    return rows.assign(**{name: rows.began + pd.to_timedelta(rows[own] * 365.25, "D") for name, own in dates.items()})


@cache
def prescriptions():
    rng = np.random.default_rng(2)
    return pd.DataFrame(
        {"id": rng.integers(150, size=400), "time": 4 * rng.random(400), "dose": rng.integers(1, 3, 400)}
    )


def answers(fit, data, few):
    """What each method gives, or the words with which it refuses."""
    if isinstance(fit, sj.JumpProcess):
        few = few.groupby("id").head(1)
        calls = [lambda: fit.predict(few, TIMES), lambda: fit.predict_survival(few, TIMES, level=0.9)]
        calls += [
            lambda: fit.posterior(data.head(8)),
            lambda: fit.simulate(few, TIMES),
            lambda: fit.baseline_rates(TIMES),
        ]
    else:
        event = {"event": "f"} if isinstance(fit.event, list) else {}
        calls = [
            lambda: fit.predict(few),
            lambda: fit.predict_survival(few, TIMES, path=bool(fit.subject), **event)[:2],
        ]
        calls += [lambda: fit.predict_cumulative_hazard(few, TIMES, level=0.9, **event)[:4]]
        calls += [lambda: fit.predict_incidence(few, TIMES).to_frame(), lambda: fit.martingale_residuals(data, **event)]
        calls += [lambda: fit.concordance(data, **event), lambda: fit.schoenfeld_residuals(data, **event)]
    found = [str(fit), fit.summary().to_csv(), fit.score(data)]
    for call in calls:
        try:
            answer = call()
            found.append(answer.to_csv() if isinstance(answer, pd.DataFrame) else answer)
        except sj.ModelError as error:
            found.append(str(error))
    return found


def attempt(name, pair, folder, with_report=False):
    """The refusal, or None if the pair works."""
    settings = OPTIONS[name][pair[0]] | OPTIONS[name][pair[1]]
    means = {"checkpoint": folder / f"{name}{pair}"} if settings.pop("checkpoint", False) else {}
    model, rows = estimator(name, settings), table(name == "JumpProcess")
    data, few = ((each, prescriptions()) if "exposures" in settings else each for each in (rows, rows.head(8)))
    if problems := sj.check(model, data).problems:
        with suppress(sj.SojournError):
            raise AssertionError(f"{model.fit(data)!r} fits, though the check says: {problems}")
        return problems[0]
    with warnings.catch_warnings(action="ignore", category=sj.FitWarning):
        try:
            fit = model.fit(data, **means)
        except sj.ModelError as error:
            assert means and "checkpoint" in str(error), f"only the fit refuses: {error}"
            return str(error)
        assert fit.converged_
        fit.save(folder / "fit.json")
        expected = answers(fit, data, few)
        assert np.isfinite(expected[2])
        np.testing.assert_equal(rounded(answers(sj.load(folder / "fit.json"), data, few)), rounded(expected))
        if means and fit.to_dict().get("inference") != "sampled":
            whole = estimator(name, settings).fit(data)
            np.testing.assert_allclose(*(each.summary().estimate.astype(float) for each in (fit, whole)), 1e-3, 1e-4)
        if with_report:
            with warnings.catch_warnings(action="error", category=UserWarning):
                fit.report(folder / "report.html")
    return None


def rounded(values):
    if isinstance(values, list | tuple):
        return [rounded(each) for each in values]
    return values if isinstance(values, str) else np.round(values, 9)


if __name__ == "__main__":
    name, first, last = sys.argv[1], *map(int, sys.argv[2:])
    warnings.simplefilter("error", RuntimeWarning)
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for place, pair in list(enumerate(pairs(name)))[first:last]:
            print(place, end="\r", file=sys.stderr)
            try:
                refusal = attempt(name, pair, Path(scratch), with_report=place % 25 == 0)
                outcomes[refusal or "works"] += 1
            except Exception as error:
                frames = [
                    each for each in traceback.extract_tb(error.__traceback__) if "site-packages" not in each.filename
                ]
                print(place, pair, f"{error!r:.300}", Path(frames[-1].filename).name, frames[-1].lineno, flush=True)
                outcomes["faults"] += 1
    print(f"Of {len(pairs(name))} pairs:", *(f"{count} {words}" for words, count in outcomes.most_common()), sep="\n")
