"""The data and the operations that everything.py times."""

from functools import cached_property
from pathlib import Path

import fastexcel
import numpy as np
import pandas as pd
import polars as pl

import sojourn as sj
from sojourn.records.reading import read_table

FOLLOW_UP_ROWS = {"small": 500, "usual": 20_000, "large": 200_000}
VISITED_SUBJECTS = {"small": 100, "usual": 1_000, "large": 10_000}
TERMS = "age + sex + stage + dose + count + marker + x0 + x1 + x2"
ROLES = {"time": "time", "event": "event", "covariates": TERMS}
DAYS, CUTS = [100, 365, 730, 1460, 1825], [90, 365, 730, 1460]
STEPS = [(1, 2), (1, 4), (2, 1), (2, 3), (2, 4), (3, 2), (3, 4)]


def follow_up(rows):
    """A registry: whole days, skewed and rare covariates, factors, and an event in about a third."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(rows, 3)).round(3)).add_prefix("x")
    table = table.assign(
        age=rng.integers(30, 90, rows), sex=rng.choice(["f", "m"], rows), dose=rng.gamma(2, 5, rows).round(1)
    )
    table = table.assign(stage=rng.choice(list("ABCD"), rows, p=[0.5, 0.3, 0.15, 0.05]), count=rng.poisson(0.7, rows))
    table["marker"] = 1 * (rng.random(rows) < 0.05)
    risk = 0.03 * (table.age - 60) + 0.7 * (table.stage > "B") + 0.02 * table.dose + 0.4 * table.marker + 0.2 * table.x0
    death, end = 4_000 * (rng.exponential(size=rows) / np.exp(risk)) ** 1.25, rng.uniform(1, 3_000, rows)
    return table.assign(time=np.ceil(np.minimum(death, end)).astype(int), event=1 * (death < end))


def graded(**settings):
    state = sj.Component("state", [1, 2, 3, 4], transitions=STEPS, terminal=[4], exact=[4])
    return sj.JumpProcess([state], covariates="age + treated", **settings)


def visits(subjects):
    """Three grades and death, at 2 to 11 irregular visits over up to some 11 years."""
    rng = np.random.default_rng(2)
    ids = np.repeat(np.arange(subjects), rng.integers(2, 12, subjects))
    gaps = pd.Series(rng.uniform(0.3, 1.1, len(ids)) * (np.diff(ids, prepend=-1) == 0))
    columns = {"age": rng.normal(size=subjects).round(2)[ids], "treated": ids % 2, "state": 1}
    plan = pd.DataFrame({"id": ids, "time": gaps.groupby(ids).cumsum().round(3), **columns})
    rates = {f"state: {a} -> {b}": 0.1 if b == 4 else 0.35 for a, b in STEPS}
    truth = graded().assume(rates, {"state": {"age": 0.2, "treated": -0.3}}, data=plan)
    return truth.simulate(plan).astype({"state": int})


class Bench:
    """The tables, files and fits of one size, each made when it is first needed."""

    def __init__(self, size, folder):
        self.folder = Path(folder)
        self.rows, self.visits = follow_up(FOLLOW_UP_ROWS[size]), visits(VISITED_SUBJECTS[size])
        self.new, self.starts = self.rows.head(len(self.rows) // 50), self.visits.groupby("id").head(1)
        for name in ("rows", "visits", "new", "starts"):
            getattr(self, name).to_csv(self.folder / f"{name}.csv", index=False)

    @cached_property
    def cox(self):
        return sj.Cox(**ROLES).fit(self.rows)

    @cached_property
    def competing(self):
        rows = self.rows.assign(cause=self.rows.event * (1 + self.rows.time % 2))
        return sj.Cox(**ROLES | {"event": ["cause == 1", "cause == 2"]}, outcomes="competing").fit(rows)

    @cached_property
    def jump(self):
        return graded().fit(self.visits)

    @cached_property
    def parquet(self):
        pl.read_csv(self.folder / "rows.csv").write_parquet(path := self.folder / "rows.parquet")
        return path

    @cached_property
    def workbook(self):
        pl.read_csv(self.folder / "rows.csv", n_rows=len(self.rows) // 10).write_excel(
            path := self.folder / "rows.xlsx"
        )
        return path

    def reloaded(self, fit):
        fit.save(self.folder / "fit.json")
        return sj.load(self.folder / "fit.json")


def read(path):
    table = read_table(path, ["time", "event"])
    table.read_ahead(table.columns, None)
    return [table.labels(name) if table.is_factor(name) else table.numbers(name) for name in table.columns]


def lasso(**settings):
    return sj.Cox(**ROLES, ties="breslow", penalty=sj.Lasso(), **settings)


OPERATIONS = {
    "Read CSV": lambda b: read(b.folder / "rows.csv"),
    "Read Parquet": lambda b: read(b.parquet),
    "Read xlsx, a tenth of the rows": lambda b: read(b.workbook),
    "Kaplan-Meier": lambda b: sj.kaplan_meier(b.rows, "time", "event", by="stage"),
    "Cox: fit": lambda b: sj.Cox(**ROLES).fit(b.rows),
    "Cox: fit, strata and robust errors": lambda b: (
        sj.Cox(**ROLES, strata="marker", robust=True).set_params(covariates=TERMS.replace(" + marker", "")).fit(b.rows)
    ),
    "Cox: fit, effects in 5 bins": lambda b: sj.Cox(**ROLES, varying=sj.OverTime(CUTS)).fit(b.rows),
    "Cox: lasso path": lambda b: lasso().path(b.rows),
    "Cox: cross-validate": lambda b: lasso().fit(b.rows),
    "Cox: risk scores": lambda b: b.cox.predict(b.rows),
    "Cox: curves with intervals": lambda b: b.cox.predict_survival(b.new, DAYS, level=0.95),
    "Cox: competing incidences": lambda b: b.competing.predict_incidence(b.new, DAYS),
    "Cox: martingale residuals": lambda b: b.cox.martingale_residuals(b.rows),
    "Cox: Schoenfeld residuals": lambda b: b.cox.schoenfeld_residuals(b.rows),
    "Cox: test of proportionality": lambda b: b.cox.test_proportionality(b.rows),
    "Cox: concordance": lambda b: b.cox.concordance(b.rows),
    "Cox: Brier score": lambda b: b.cox.brier_score(b.rows, times=DAYS),
    "Cox: smooth hazard": lambda b: b.cox.baseline_hazard(),
    "Cox: save and load": lambda b: b.reloaded(b.cox),
    "Cox: report": lambda b: b.cox.report(b.folder / "report.html", b.rows),
    "Aalen: fit": lambda b: sj.Aalen(**ROLES).fit(b.rows),
    "Sieve: fit, 5 pieces": lambda b: sj.PoissonSieve(**ROLES, baseline=sj.Piecewise(CUTS)).fit(b.rows),
    "Sieve: fit, Weibull": lambda b: sj.PoissonSieve(**ROLES, baseline=sj.Weibull()).fit(b.rows),
    "Jump: fit": lambda b: graded().fit(b.visits),
    "Jump: cross-validate": lambda b: graded(penalty=sj.Lasso()).fit(b.visits),
    "Jump: predict": lambda b: b.jump.predict(b.starts, [5]),
    "Jump: predict with intervals": lambda b: b.jump.predict(b.starts, [5], level=0.95),
    "Jump: likeliest states": lambda b: b.jump.most_likely_states(b.visits),
    "Jump: posterior": lambda b: b.jump.posterior(b.visits),
    "Jump: prevalence": lambda b: b.jump.prevalence(b.visits, [1, 2, 3, 4, 5]),
    "Jump: life expectancy": lambda b: b.jump.life_expectancy(b.starts),
    "Jump: simulate": lambda b: b.jump.simulate(b.visits),
    "Jump: save and load": lambda b: b.reloaded(b.jump),
    "Jump: report": lambda b: b.jump.report(b.folder / "report.html", b.visits),
}
LIBRARIES = {
    "Read CSV": ("polars", lambda b: pl.read_csv(b.folder / "rows.csv")),
    "Read Parquet": ("polars", lambda b: pl.read_parquet(b.parquet)),
    "Read xlsx, a tenth of the rows": (
        "fastexcel",
        lambda b: fastexcel.read_excel(b.workbook).load_sheet(0).to_polars(),
    ),
}
MODEL_FILES = {
    "cox.toml": f'model = "Cox"\ntime = "time"\nevent = "event"\ncovariates = "{TERMS}"\n',
    "jump.toml": 'model = "JumpProcess"\ncovariates = "age + treated"\n[[components]]\nname = "state"\n'
    f"transitions = {[list(pair) for pair in STEPS]}\nterminal = [4]\nexact = [4]\n",
}
MODEL_FILES["lasso.toml"] = MODEL_FILES["cox.toml"] + 'penalty = { kind = "Lasso" }\n'
COMMANDS = [
    "init rows.csv",
    "check cox.toml rows.csv",
    "fit cox.toml rows.csv --out cox.json",
    "fit lasso.toml rows.csv",
    "predict cox.json new.csv --times 365 --level 0.95",
    "report cox.json rows.csv --out cox.html",
    "fit jump.toml visits.csv --out jump.json",
    "predict jump.json starts.csv --times 5",
    "simulate jump.json visits.csv",
    "report jump.json visits.csv --out jump.html",
]
