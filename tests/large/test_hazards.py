import numpy as np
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
    "cox, total variation": sj.Cox(**ROWS, varying=STEPS, penalty=sj.TotalVariation(strength=0.01)),
    "cox, adaptive": sj.Cox(**ROWS, penalty=sj.Lasso(strength=0.01, adaptive=True)),
    "cox, data weights": sj.Cox(**ROWS, penalty=sj.Lasso(strength=0.01, weights="data")),
    "aalen": sj.Aalen(**PLAIN),
    "aalen, rows": sj.Aalen(**ROWS, strata="centre", weights="w", varying=STEPS),
    "sieve": sj.PoissonSieve(**ROWS, strata="centre", baseline=sj.Piecewise(pieces=4), varying=STEPS),
    "sieve, weibull": sj.PoissonSieve(**ROWS, baseline=sj.Weibull(), cluster="family"),
    "sieve, spline": sj.PoissonSieve(**PLAIN, baseline=sj.Spline()),
}


@pytest.fixture(scope="module", params=[None, 2], ids=["untied", "tied"])
def cohort(request, tmp_path_factory):
    frame = follow_up(digits=request.param).with_columns(pl.col("gap").round(request.param or 15))
    return frame, as_folder(frame, tmp_path_factory.mktemp("cohort") / "rows")


def upper_bounds(model, frame):
    return model.predict_cumulative_hazard(frame.drop_nans().head(3), [0.1, 1, 2], level=0.95, event="ill").upper


@pytest.mark.parametrize("name", MODELS)
def test_a_streamed_fit_equals_one_in_memory(cohort, name):
    frame, folder = cohort
    whole, streamed = fitted(MODELS[name], frame), fitted(MODELS[name], folder, memory="6MB")
    assert streamed.to_dict()["partitions"] >= 4
    assert_same_result(streamed, whole)
    if whole.penalty is None:
        assert upper_bounds(streamed, frame) == pytest.approx(upper_bounds(whole, frame), rel=1e-6)
    else:
        assert streamed.score(folder, memory="6MB") == pytest.approx(whole.score(frame), rel=1e-9)


@pytest.mark.parametrize(
    "model", [sj.Cox(**ROWS), sj.Aalen(**PLAIN), sj.PoissonSieve(**ROWS)], ids=lambda model: type(model).__name__
)
def test_cross_validation_has_the_same_folds(model):
    frame, model = follow_up(400), model.set_params(penalty=sj.Lasso(folds=2))
    whole, streamed = fitted(model, frame), fitted(model, frame, memory="1MB")
    assert streamed.to_dict()["partitions"] > 1
    assert streamed.cv_.loss == pytest.approx(whole.cv_.loss, rel=1e-8)
    assert_same_result(streamed, whole)


@pytest.mark.parametrize("name", ["cox, families", "aalen"])
def test_pooling_many_risk_sets_leaves_estimates_exact_and_errors_within_a_ten_thousandth(name, monkeypatch):
    monkeypatch.setattr(
        "sojourn.records.large.partitioning._LEAST_ROOM_FOR_SUMS", 1
    )  # clusters then take several passes
    frame = follow_up(40_000)
    assert_same_result(fitted(MODELS[name], frame, memory="80MB"), fitted(MODELS[name], frame), error_tolerance=1e-4)


def test_late_entry_does_not_lose_small_risk_sets_to_cancellation():
    """Risks span 15 orders of magnitude, and the largest enter last."""
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 35, 2_000)
    noise = rng.normal(size=len(start))
    frame = pl.DataFrame({"start": start, "stop": start + rng.exponential(np.exp(-noise)), "x": start + noise, "e": 1})
    model = sj.Cox(entry="start", time="stop", event="e", covariates="x")
    assert_same_result(fitted(model, frame, memory="4MB"), fitted(model, frame))
