"""A small part of the calibration study: intervals cover, and tests hold their level."""

import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from benchmarks import calibration

pytestmark = pytest.mark.slow

SIMULATIONS = 300
CELLS = {cell.name: cell for cell in calibration.all_cells()}


def assert_within(rate, goal, simulations):
    """The percentage `rate` is within the 98% binomial range of a rate that meets the goal."""
    low, high = stats.binom.ppf([0.01, 0.99], simulations, [end / 100 for end in goal])
    assert low <= rate * simulations / 100 <= high


# The defaults of release 0.1.0 fail each of these.
@pytest.mark.parametrize(
    "name",
    [
        "independent rows: difference, lognormal, n = 15",
        "independent rows: difference, 3 times the spread, n = 15",
        "independent rows: variance, exponential, n = 50",
        "independent rows: 0.99 quantile, lognormal, n = 50",
        "independent rows: proportion, lowest over all p, n = 50",
        "strata: mean, rows, 2 a stratum",
        "clusters: difference, equal, 5 clusters",
        "clusters: difference, 3 times the spread, one dominant, 5 clusters",
        "clusters: difference, 2 treated, equal, 25 clusters",
        "series: mean, AR(1), 0.6, n = 50",
        "series: median, AR(1), 0.9, n = 200",
        "series: slope, AR(1), 0.9, n = 50",
    ],
)
def test_the_default_meets_its_goal(name):
    cell = CELLS[name]
    rate = calibration.percent(cell.outcomes(0, 1 if cell.exact else SIMULATIONS), "ours")
    assert_within(rate, cell.goal, 10**6 if cell.exact else SIMULATIONS)


def test_the_manual_shows_the_saved_study(capsys):
    calibration.main(saved=True)
    root = calibration.TABLE.parents[1]
    manual = (root / "README.md").read_text() + (root / "docs/calibration.md").read_text()
    assert [
        line for line in capsys.readouterr().out.splitlines() if "|" in line and line not in manual
    ] == []


@pytest.mark.parametrize("q", [0.25, 0.9])
def test_a_bootstrap_test_of_a_quantile_holds_its_level(q):
    size = rs.power(
        lambda rng: rng.lognormal(size=50) - stats.lognorm.ppf(q, 1),
        lambda data, rng: rs.bootstrap_test(data, rp.quantile(q=q), n_resamples=999, seed=rng),
        n_resamples=SIMULATIONS,
        seed=1,
        workers=1,
    )
    assert_within(100 * size.power, (5, 6), SIMULATIONS)
