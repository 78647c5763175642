"""True nulls are rejected 5% of the time: 8 to 35 of 400, within about three binomial errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import resample_engine as rs
import resample_plugins as rp

pytestmark = pytest.mark.slow

MODEL = rp.ols("y ~ x + z")


def heteroscedastic(rng):
    x, z, noise = rng.normal(size=(3, 60))
    return pd.DataFrame({"x": x, "z": z + x / 2, "y": 2 * z + x + noise * np.abs(x)})


def clustered(rng):
    c = np.repeat(np.arange(15), np.tile([3, 6, 9], 5))
    x, z, noise = rng.normal(size=(3, 15))[:, c] + rng.normal(size=(3, len(c))) / 2
    return pd.DataFrame({"x": x, "z": z, "y": 2 * z + noise, "c": c})


def assert_holds_size(rejections):
    assert len(rejections) == 400
    assert 8 <= sum(rejections) <= 35


@pytest.mark.parametrize("call", [rs.permutation_test, rs.bootstrap_test])
@pytest.mark.parametrize(("simulate", "groups"), [(heteroscedastic, None), (clustered, "c")])
def test_tests_of_coefficients_hold_their_size_where_the_classical_t_does_not(
    call, simulate, groups, rng
):
    tests = [call(simulate(rng), MODEL, groups=groups, n_resamples=199, seed=i) for i in range(400)]
    assert_holds_size([test.pvalue["x"] <= 0.05 for test in tests])
    assert groups or sum(test.classical_pvalue["x"] <= 0.05 for test in tests) > 50


def test_the_test_of_a_correlation_holds_its_size_for_dependent_values(rng):
    x, noise = rng.normal(size=(2, 400, 60))
    pairs = enumerate(zip(x, x * noise))
    tests = [rs.permutation_test(pair, "correlation", n_resamples=199, seed=i) for i, pair in pairs]
    assert_holds_size([test.pvalue <= 0.05 for test in tests])


def test_the_bootstrap_t_test_holds_its_size_for_unequal_variances(rng):
    samples = enumerate(zip(rng.normal(0, 4, (400, 12)), rng.normal(size=(400, 40))))
    tests = [rs.bootstrap_test(pair, "t_stat", n_resamples=199, seed=i) for i, pair in samples]
    assert_holds_size([test.pvalue <= 0.05 for test in tests])


@pytest.mark.parametrize("scheme", ["iid", "wild"])
def test_the_interval_of_a_mean_covers_with_few_clusters(scheme, rng):
    c, misses = np.arange(80) // 10, []
    for i in range(400):
        y = rng.normal(size=8)[c] + rng.normal(size=80) / 2
        result = rs.bootstrap(y, "mean", groups=c, scheme=scheme, n_resamples=199, seed=i)
        low, high = result.confidence_interval()
        misses.append(not low <= 0 <= high)
    assert_holds_size(misses)


def skewed(rng):
    return rng.lognormal(size=15) - np.exp(0.5), {}


def mostly_zeros(rng):
    return (rng.random(50) < 0.2) * rng.lognormal(size=50) - 0.2 * np.exp(0.5), {}


def unequal_spreads(rng):
    return (3 * rng.normal(size=5), rng.normal(size=10)), {}


def persistent(rng):
    return signal.lfilter([1], [1, -0.9], rng.normal(size=200))[100:], {"scheme": rs.Blocks()}


def few_treated(rng):
    c = np.arange(60) // 5
    y = (rng.normal(size=12)[c] + rng.normal(size=60)) * np.where(c < 2, 3, 1)
    return pd.DataFrame({"x": 1.0 * (c < 2), "y": y}), {"groups": c}


# Counting the doubled tail, as alternative="two-sided" does, exceeds each of these goals.
@pytest.mark.parametrize(
    ("call", "statistic", "simulate", "goal", "count"),
    [
        (rs.bootstrap_test, "mean", skewed, 0.105, 400),
        (rs.bootstrap_test, "mean", mostly_zeros, 0.075, 200),
        (rs.bootstrap_test, lambda x, axis: x.sum(axis) / x.shape[axis], mostly_zeros, 0.105, 200),
        (rs.bootstrap_test, "mean_difference", unequal_spreads, 0.075, 400),
        (rs.permutation_test, "t_stat", unequal_spreads, 0.085, 1500),
        (rs.bootstrap_test, "mean", persistent, 0.075, 120),
        (rs.bootstrap_test, rp.ols("y ~ x"), few_treated, 0.075, 150),
    ],
)
def test_default_tests_meet_their_goal(call, statistic, simulate, goal, count, rng):
    def rejects(seed):
        data, design = simulate(rng)
        test = call(data, statistic, **design, n_resamples=199, seed=seed, workers=1)
        return np.ravel(test.pvalue)[0] <= 0.05

    assert 0 < np.mean([rejects(seed) for seed in range(count)]) <= goal


@pytest.mark.parametrize("call", [rs.permutation_test, rs.bootstrap_test])
def test_a_correlation_is_found_on_a_near_perfect_line(call, rng):
    for seed, x in enumerate(rng.lognormal(size=(40, 15))):
        pair = x, x + 0.05 * rng.normal(size=15)
        assert call(pair, "correlation", n_resamples=199, seed=seed).pvalue <= 0.05
