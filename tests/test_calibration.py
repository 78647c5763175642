"""A small part of the calibration study: intervals cover, and tests hold their level."""

import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from benchmarks import calibration as study

pytestmark = pytest.mark.slow

SIMULATIONS = 250


def title(value):
    return value.title if isinstance(value, study.Study) else None


def assert_near(share, least, most):
    """`share` is within the 99.9% binomial range of a rate from `least` to `most`."""
    low, high = stats.binom.ppf([0.0005, 0.9995], SIMULATIONS, [least, most]) / SIMULATIONS
    assert low <= share <= high


# `least` allows for the method's own shortfall at that size, as the full study measures it.
@pytest.mark.parametrize(
    ("table", "statistic", "shape", "n", "method", "least"),
    [
        (study.INDEPENDENT_INTERVALS, "mean", "normal", 50, "default", 0.94),
        (study.INDEPENDENT_INTERVALS, "median", "skewed", 50, "default", 0.95),
        (study.INDEPENDENT_INTERVALS, "difference", "heteroscedastic", 15, "studentized", 0.94),
        (study.INDEPENDENT_INTERVALS, "correlation", "normal", 50, "default", 0.94),
        (study.SCHEME_INTERVALS, "mean", "skewed", 500, "subsample", 0.93),
        (study.SCHEME_INTERVALS, "slope", "heteroscedastic", 50, "wild", 0.92),
        (study.CLUSTERED_INTERVALS, "mean", "equal clusters", 50, "default", 0.95),
        (study.CLUSTERED_INTERVALS, "slope", "unequal clusters", 50, "jackknife", 0.94),
        (study.CLUSTERED_INTERVALS, "slope", "unequal clusters", 500, "default", 0.93),
        (study.SERIES_INTERVALS, "mean", "autocorrelated", 500, "stationary", 0.91),
    ],
    ids=title,
)
def test_intervals_cover_the_true_value(table, statistic, shape, n, method, least):
    coverage, _ = table.measure(statistic, shape, n, SIMULATIONS, [method])[method]
    assert_near(coverage, least, 0.95)


@pytest.mark.parametrize(
    ("table", "statistic", "shape", "method"),
    [
        (study.INDEPENDENT_TESTS, "median", "skewed", "bootstrap"),
        (study.INDEPENDENT_TESTS, "difference", "skewed", "permutation"),
        (study.INDEPENDENT_TESTS, "difference", "heteroscedastic", "bootstrap, t"),
        (study.INDEPENDENT_TESTS, "correlation", "heteroscedastic", "permutation"),
        (study.INDEPENDENT_TESTS, "slope", "heteroscedastic", "permutation"),
        (study.CLUSTERED_TESTS, "slope", "equal clusters", "bootstrap"),
        (study.CLUSTERED_TESTS, "mean", "unequal clusters", "bootstrap"),
        (study.CLUSTERED_TESTS, "difference", "unequal clusters", "bootstrap, t"),
    ],
    ids=title,
)
def test_true_null_hypotheses_are_rejected_at_the_level(table, statistic, shape, method):
    assert_near(table.measure(statistic, shape, 50, SIMULATIONS, [method])[method], 0.05, 0.06)


@pytest.mark.parametrize(
    ("table", "statistic", "shape"),
    [
        (study.INDEPENDENT_TESTS, "slope", "heteroscedastic"),
        (study.CLUSTERED_TESTS, "slope", "equal clusters"),
        (study.SERIES_TESTS, "mean", "autocorrelated"),
    ],
    ids=["heteroscedastic", "clustered", "autocorrelated"],
)
def test_the_simulated_data_defeat_the_classical_test(table, statistic, shape):
    assert table.measure(statistic, shape, 50, SIMULATIONS, ["classical"])["classical"] > 0.12


@pytest.mark.parametrize("q", [0.25, 0.9])
def test_a_bootstrap_test_of_a_quantile_holds_its_level(q):
    size = rs.power(
        lambda rng: rng.lognormal(size=50) - stats.lognorm.ppf(q, 1),
        lambda data, rng: rs.bootstrap_test(data, rp.quantile(q=q), n_resamples=999, seed=rng),
        n_resamples=SIMULATIONS,
        seed=1,
        workers=1,
    )
    assert_near(size.power, 0.05, 0.06)
