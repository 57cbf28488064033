import polars as pl
import pytest
from large.cohorts import ROWS, as_folder, assert_same_result, fitted, follow_up

import sojourn as sj

PLAIN = {"time": "gap", "event": "ill", "covariates": "age * dose + arm"}
STEPS = sj.OverTime(pieces=3)
MODELS = {
    "cox": sj.Cox(**PLAIN),
    "cox, clusters": sj.Cox(**PLAIN, cluster="family", weights="w"),
    "cox, rows": sj.Cox(**ROWS, strata="centre"),
    "cox, families": sj.Cox(**ROWS, cluster="family", weights="w", offset="w", ties="breslow"),
    "cox, spline": sj.Cox(**ROWS | {"covariates": "bs(age, df=4) + C(centre)"}),
    "cox, varying": sj.Cox(**ROWS, varying=STEPS),
    "cox, ranks": sj.Cox(**ROWS, varying=sj.OverEvents(ranks=2, clock="gap")),
    "cox, outcomes": sj.Cox(**ROWS | {"event": ["ill", "hurt"]}, outcomes="first"),
    "cox, lasso": sj.Cox(**ROWS, penalty=sj.Lasso(folds=3)),
    "cox, lasso by row": sj.Cox(**PLAIN, penalty=sj.Lasso(folds=3)),
    "cox, total variation": sj.Cox(**ROWS, varying=STEPS, penalty=sj.TotalVariation(strength=0.01)),
    "cox, adaptive": sj.Cox(**ROWS, penalty=sj.Lasso(strength=0.01, adaptive=True)),
    "cox, data weights": sj.Cox(**ROWS, penalty=sj.Lasso(strength=0.01, weights="data")),
    "aalen": sj.Aalen(**PLAIN),
    "aalen, rows": sj.Aalen(**ROWS, strata="centre", weights="w", varying=STEPS),
    "aalen, lasso": sj.Aalen(**ROWS, penalty=sj.Lasso(folds=3)),
    "sieve": sj.PoissonSieve(**ROWS, strata="centre", baseline=sj.Piecewise(pieces=4), varying=STEPS),
    "sieve, lasso": sj.PoissonSieve(**ROWS, baseline=sj.Piecewise(cuts=[0.5]), penalty=sj.Lasso(folds=3)),
    "sieve, weibull": sj.PoissonSieve(**ROWS, baseline=sj.Weibull(), cluster="family"),
    "sieve, spline": sj.PoissonSieve(**PLAIN, baseline=sj.Spline()),
}


@pytest.fixture(scope="module", params=[None, 2], ids=["untied", "tied"])
def cohort(request, tmp_path_factory):
    frame = follow_up(digits=request.param).with_columns(pl.col("gap").round(request.param or 15))
    return frame, as_folder(frame, tmp_path_factory.mktemp("cohort") / "rows")


@pytest.mark.parametrize("name", MODELS)
def test_a_streamed_fit_equals_one_in_memory(cohort, name):
    frame, folder = cohort
    whole, streamed = fitted(MODELS[name], frame), fitted(MODELS[name], folder, memory="6MB")
    assert streamed.to_dict()["partitions"] >= 4
    assert_same_result(streamed, whole)
    assert streamed.score(folder, memory="6MB") == pytest.approx(whole.score(frame), rel=1e-9)
