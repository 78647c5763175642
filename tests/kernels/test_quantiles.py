import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from resample_engine.estimators.quantile import Search
from resample_engine.kernels.quantiles import uniform_order_statistics

LEVELS = np.array([0, 0.1, 0.25, 0.5, 0.9, 1])


def weighted_quantiles(values, units, weights, levels):
    return Search.of(values, units, levels).quantiles(weights)


@pytest.mark.parametrize(
    ("size", "ranks"), [(1, [0]), (2, [0, 1]), (9, [0, 4, 5, 8]), (10**9, [3, 5 * 10**8])]
)
def test_order_statistics_and_their_gaps_are_beta(size, ranks):
    drawn = uniform_order_statistics(1, 0, np.full(10000, size), np.tile(ranks, (10000, 1)))
    gaps, steps = np.diff(drawn, prepend=0), np.diff(ranks, prepend=-1)
    for values, k in [*zip(drawn.T, np.add(ranks, 1)), *zip(gaps.T, steps)]:
        assert stats.kstest(values, stats.beta(k, size + 1 - k).cdf).pvalue > 1e-4


def test_whole_weights_give_the_quantiles_of_repeated_rows(rng):
    values, weights = rng.integers(0, 6, 12) / 7, rng.poisson(1, (200, 12))
    rows = values.argsort()
    found = weighted_quantiles(values[rows], rows, weights * 1.0, LEVELS)
    assert_allclose(found, [np.quantile(values.repeat(w), LEVELS) for w in weights], atol=1e-14)


def test_fractional_weights_give_the_mean_over_a_stretch_of_length_one(rng):
    values, weights = np.sort(rng.normal(size=12)), rng.exponential(size=(50, 12))
    found = weighted_quantiles(values, np.arange(12), weights, LEVELS)
    for quantiles, w in zip(found, weights):
        reach, area, low = (
            np.r_[0, w.cumsum()],
            np.r_[0, (w * values).cumsum()],
            (w.sum() - 1) * LEVELS,
        )
        expected = np.interp(low + 1, reach, area) - np.interp(low, reach, area)
        assert_allclose(quantiles, expected, atol=1e-12)


def test_no_weight_gives_no_quantile():
    assert np.isnan(weighted_quantiles(np.ones(3), np.arange(3), np.zeros((1, 3)), LEVELS)).all()


def test_an_outlier_that_was_not_drawn_leaves_no_trace():
    values, weights = np.array([-1e18, 1, 2, 3, 1e18]), np.array([[0.0, 2, 0, 2, 0]])
    found = weighted_quantiles(values, np.arange(5), weights, LEVELS)
    assert_allclose(found[0], np.quantile([1, 1, 3, 3], LEVELS))


def test_tiny_and_huge_weights_stay_within_the_data():
    values, weights = np.array([1.0, 2.0]), np.array([[1e-17, 0], [1e10, 1e10], [0.1, 0.2]])
    found = weighted_quantiles(values, np.arange(2), weights, LEVELS)
    assert ((found >= 1) & (found <= 2)).all()


@pytest.mark.parametrize("clusters", [3, 40, 700])
def test_weights_on_clusters_give_the_quantiles_of_their_repeated_rows(rng, clusters):
    units = rng.integers(clusters, size=1000)
    values = rng.normal(size=clusters)[units] + rng.normal(size=1000).round(1)
    weights, rows = rng.multinomial(clusters, [1 / clusters] * clusters, 50), values.argsort()
    found = weighted_quantiles(values[rows], units[rows], weights * 1.0, LEVELS[::-1].copy())
    assert_allclose(found, [np.quantile(values.repeat(w[units]), LEVELS[::-1]) for w in weights])
