"""Each compiled shortcut against the plain sum that it stands for."""

import numpy as np
import pytest

from sojourn.hazards.resident.shares import Shares
from sojourn.hazards.slots.grids import RiskSets, Stays
from sojourn.records.products import gram


def stays_of(rng, rows, strata, is_tied):
    stratum, stop = np.sort(rng.integers(strata, size=rows)).astype(np.int32), rng.exponential(size=rows)
    stop = np.ceil(stop * 30) if is_tied else stop
    stop = stop[np.lexsort((stop, stratum))]
    return Stays(np.full(rows, -np.inf), stop, rng.random(rows) < 0.4, stratum, np.ones(rows), np.zeros(rows))


@pytest.mark.parametrize("every_time", [False, True])
@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize(("rows", "strata"), [(1, 1), (16, 1), (40, 30), (1_024, 1), (2_100, 1), (2_500, 2)])
def test_sums_over_risk_sets(rows, strata, is_tied, every_time):
    rng = np.random.default_rng(rows)
    stays = stays_of(rng, rows, strata, is_tied)
    grid, values, risk = RiskSets(stays, strata, every_time), rng.normal(size=(3, rows)), rng.random(rows)
    stratum = np.repeat(np.arange(strata), np.diff(grid.starts))
    at_risk = (stays.stratum[:, None] == stratum) & (stays.stop[:, None] >= grid.times) & np.isfinite(grid.times)
    np.testing.assert_allclose(grid.gather(values, risk)[0], (values * risk) @ at_risk, atol=1e-11)


@pytest.mark.parametrize("rows", [1, 15, 16, 17, 333])
def test_risks_and_the_logs_of_their_totals(rows):
    rng = np.random.default_rng(rows)
    stays = stays_of(rng, rows, 1, False)._replace(event=np.ones(rows, bool))
    log_risk = rng.normal(900, 5, rows)
    shares = Shares(RiskSets(stays, 1, False), log_risk, np.arange(1, rows + 1))
    np.testing.assert_allclose(shares.risk, np.exp(log_risk - log_risk.max()), rtol=1e-14)
    np.testing.assert_allclose(shares.log_totals, np.logaddexp.accumulate(log_risk[::-1])[::-1], rtol=1e-14)
    assert shares.is_accurate
    log_risk[rows // 2] = np.nan
    assert not Shares(shares.grid, log_risk, np.arange(1, rows + 1)).is_accurate


@pytest.mark.parametrize("width", [0, 1, 2, 3, 11, 24, 25])
@pytest.mark.parametrize("rows", [0, 7, 4_100])
def test_weighted_products_of_columns(width, rows):
    rng = np.random.default_rng(width)
    columns, weights = rng.normal(size=(width, rows)), rng.random(rows)
    np.testing.assert_allclose(gram(columns, weights), columns * weights @ columns.T, atol=1e-10)
    np.testing.assert_allclose(gram(columns), columns @ columns.T, atol=1e-10)
