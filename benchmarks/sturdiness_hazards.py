"""Random small problems for Cox, Aalen and PoissonSieve, thin data included. `docs/calibration.md` has the results.

Usage: sturdiness_hazards.py [FIRST_SEED END_SEED]
Each must be refused with a reason, or end at the optimum with whatever the data cannot determine named.
"""

import faulthandler
import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from hazards_reference import Reference

import sojourn as sj

PATIENCE = 120  # seconds for one problem, compilation included
CUTS = [0.5, 1.2]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_rows(rng):
    subjects = pick(rng, 4, 8, 15, 30, 60)
    owner = np.repeat(np.arange(subjects), rng.integers(1, pick(rng, 2, 4), subjects))
    X = rng.normal(size=(len(owner), rng.integers(1, 5)))
    length = rng.exponential(np.exp(-X[:, 0] * pick(rng, 0, 0.7, 3)).clip(0.02, 3)) + 0.01
    length = np.ceil(length * 4) / 4 if rng.random() < 0.4 else length.round(4)
    late = (rng.integers(3, size=subjects) * pick(rng, 0, 0.25))[owner]
    rows = pd.DataFrame({"id": owner, "s": rng.integers(2, size=subjects)[owner], "family": owner // 2})
    rows["stop"] = (pd.Series(length).groupby(owner).cumsum() + late).round(4)
    rows["start"] = (rows.stop - length).round(4)
    rows["e"], rows["f"] = rng.random((2, len(rows))) < pick(rng, 0.2, 0.6, 1)
    rows["w"], rows["o"] = rng.choice([0.5, 1, 3], subjects)[owner], 0.2 * rng.normal(size=len(rows))
    for j, x in enumerate(X.T):
        odd = (x > 1.2, x * 1e6 + 1e7, x * 1e-5, np.exp(2 * x), 0 * x + 3, 2 * X[:, 0], rows.e)
        rows[f"x{j}"] = 1.0 * (pick(rng, *odd) if rng.random() < 0.35 else pick(rng, x, x > 0))
    return rows


def random_model(rng, rows):
    def often(chance):
        return rng.random() < chance

    settings = {
        "time": "stop",
        "entry": "start",
        "subject": "id",
        "event": "e",
        "covariates": list(rows.filter(like="x")),
    }
    for role, column in {"strata": "s", "weights": "w", "offset": "o", "cluster": "family"}.items():
        settings[role] = column if often(0.2) else None
    if often(0.2):
        settings |= {"event": ["e", "f"], "outcomes": "recurrent"}
    settings["varying"] = pick(rng, sj.OverTime(CUTS[:1]), sj.OverEvents(2)) if often(0.25) else None
    if often(0.4):
        kinds = [sj.Lasso, sj.ElasticNet, sj.GroupLasso]
        kinds += [sj.TotalVariation] * 3 * bool(settings["varying"]) + [sj.Nuclear] * ("outcomes" in settings)
        settings["penalty"] = pick(rng, *kinds)(pick(rng, 0.003, 0.03, 0.3, "cv"), weights={"x0": pick(rng, 1, 1, 0)})
        settings["solver"] = pick(rng, "auto", "auto", "fista")
    kind = rng.random()
    if kind < 0.25:
        return sj.Cox(**settings, ties=pick(rng, "efron", "breslow"))
    if kind < 0.3:
        solver = pick(rng, "stochastic", "stochastic-importance", "stochastic-mcmc")
        return sj.Cox(**settings | {"solver": solver}, ties="breslow")
    if kind < 0.45:
        return sj.Aalen(**settings)
    if kind < 0.7:
        more = pick(rng, {}, {}, {"additive": True}, {"baseline_penalty": sj.TotalVariation(0.02)})
        more = {} if settings["varying"] and "baseline_penalty" in more else more
        return sj.PoissonSieve(**settings, baseline=sj.Piecewise(pick(rng, CUTS, CUTS[1:])), **more)
    spline = sj.Spline([0.0, rows.stop.max()])
    return sj.PoissonSieve(**settings, baseline=pick(rng, sj.Weibull(), sj.Gompertz(), sj.LogLogistic(), spline))


def verdict(model, rows):
    try:
        result = model.fit(rows).to_dict()
    except sj.SojournError:
        return "refused with a reason"
    table = [row for name in ("coefficients", "baseline", "shape") for row in result.get(name, ())]
    if not result["converged"]:
        is_named = any(row["note"].startswith("no finite estimate") for row in table)
        return (
            "no optimum, and the cause named"
            if is_named and Reference(model, rows).runs_off()
            else "FAILED: not converged"
        )
    for row in table:
        numbers = [cell for cell in row.values() if isinstance(cell, float)]
        if not np.isfinite(numbers).all() or (row.get("estimate", row.get("rate")) is None and not row.get("note")):
            return "FAILED: a missing number with no reason"
    more = {"event": "e", "level": None if model.penalty else 0.95}
    if np.isnan(model.predict_survival(rows, CUTS, **more)[1 : 2 if model.penalty else 4]).any() or not str(model):
        return "FAILED: NaN in a prediction"
    is_named = any(row.get("note") for row in table)
    if (shortfall := Reference(model, rows).shortfall()) > (1e-2 if is_named else 1e-5):
        return f"FAILED: {shortfall:.0e} from the optimum"
    return "at the optimum, with the rest named" if is_named else "at the optimum"


def problem(seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng)
    return random_model(rng, rows), rows


def main(first=0, end=1_000):
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", sj.FitWarning)
    counts = Counter()
    for seed in range(first, end):
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        model, rows = problem(seed)
        try:
            found = verdict(model, rows)
        except Exception as error:
            found = f"FAILED: {error!r}"
        if found.startswith("FAILED"):
            print(seed, found, repr(model), flush=True)
        counts[found.split(":")[0]] += 1
    faulthandler.cancel_dump_traceback_later()
    print(dict(counts))
    return "FAILED" in counts


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
