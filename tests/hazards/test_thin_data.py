"""Likelihoods with no maximum, or with one that is hard to reach."""

import numpy as np
import pandas as pd
import pytest
from hazards.plain import ROLES, spells, survival_data
from numpy.testing import assert_allclose

import sojourn as sj


def blamed(fit):
    rows = [row for table in ("baseline", "shape", "coefficients") for row in fit.to_dict()[table]]
    return {row["term"] for row in rows if row.get("note", "").startswith("no finite estimate")}


@pytest.mark.parametrize("more", [{}, {"penalty": sj.Lasso(0.1)}, {"penalty": sj.Lasso(0.1), "solver": "fista"}])
def test_a_baseline_that_piles_up_on_one_event_is_named(more):
    last = pd.DataFrame({"id": [98, 99], "start": 0, "stop": [1, 2], "e": [0, 1], "s": 7, "a": 0, "b": 10, "c": 0})
    with pytest.warns(sj.FitWarning, match=r"did not converge.*no finite estimate: .*shape\[7\]"):
        fit = sj.PoissonSieve(**ROLES, strata="s", baseline=sj.Weibull(), **more).fit(pd.concat([spells(0), last]))
    assert blamed(fit) == {"baseline[7]", "shape[7]"}


def test_a_level_that_runs_off_under_a_shared_baseline_is_named():
    model = sj.PoissonSieve(
        **ROLES, baseline=sj.Piecewise([4]), varying=sj.OverTime([2]), penalty=sj.TotalVariation(0.03)
    )
    with pytest.warns(sj.FitWarning, match="cannot determine"):
        fit = model.fit(spells(1).assign(c=lambda rows: rows.e))
    assert np.isnan(fit.coef_[2]).all() and np.isfinite(fit.coef_[:2]).all()


def test_fista_follows_a_void_direction_to_the_lassos_optimum():
    X = np.array([[-0.1, 1, 0.648, -1.453], [0.5, 0, 1.225, 0.376], [0.2, 1, 18.544, -1.379], [-0.4, 1, 0.766, 0.476]])
    y = pd.DataFrame({"start": [0, 0.5, 0, 0.5], "stop": [1.75, 0.75, 0.25, 3], "e": [1, 1, 0, 1]})
    model = sj.Aalen(time="stop", entry="start", event="e", penalty=sj.Lasso(0.003))
    expected = model.fit(X, y).coef_
    assert_allclose(model.set_params(solver="fista").fit(X, y).coef_, expected, atol=1e-5)


@pytest.mark.parametrize("penalty", [sj.GroupLasso, sj.Lasso])
def test_bins_that_share_a_baseline_converge_with_a_covariate_far_from_zero(penalty):
    veteran = survival_data("veteran").assign(year=lambda rows: rows.age + 200)
    model = sj.PoissonSieve(
        time="time", event="status", covariates="year + karno", baseline=sj.Weibull(), varying=sj.OverTime([60])
    )
    free = model.fit(veteran).coef_
    assert_allclose(model.set_params(penalty=penalty(1e-8)).fit(veteran).coef_, free, atol=1e-6)
