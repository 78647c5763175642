"""Properties that hold for any data, searched by Hypothesis from a fixed seed."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import resample_engine as rs
import resample_plugins as rp

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)
seeds = st.integers(0, 2**64)
units = st.sampled_from([1e-30, 1e-3, 0.1, 1, 7, 1e30])


def samples(least=2, most=12):
    """Small whole numbers, so that there are ties and exact answers."""
    return st.lists(st.integers(-9, 9), min_size=least, max_size=most).map(np.array)


def exact_variance(values):
    values = [Fraction(value) for value in values.tolist()]
    mean = sum(values) / len(values)
    return float(sum((value - mean) ** 2 for value in values) / len(values))


@quick
@given(samples(), units, st.sampled_from([0, 1e9]), st.sampled_from([0, 1e7, 1e14]), seeds)
def test_moments_from_sums_equal_those_of_the_rows(x, unit, offset, outlier, seed):
    data = (np.r_[x, outlier] + offset) * unit
    variance = rs.Moments(finish=lambda sample: sample.central[2])
    result = rs.bootstrap(data, variance, n_resamples=12, seed=seed)
    expected = [exact_variance(result.resample(i)) for i in range(12)]
    assert_allclose(result.distribution, expected, 1e-8)


def exact_slope(frame):
    x, y = ([Fraction(value) for value in frame[name].tolist()] for name in "xy")
    centred = [value - sum(x) / len(x) for value in x]
    if not any(centred):
        return np.nan
    return float(sum(a * b for a, b in zip(centred, y)) / sum(a * a for a in centred))


@quick
@given(st.data(), samples(3, 8), st.sampled_from([0, 1e9]), st.sampled_from([0, 999, 1e8]), seeds)
def test_slopes_from_sums_equal_exact_arithmetic(data, x, offset, outlier, seed):
    assume(np.ptp(x))
    y = data.draw(samples(len(x) + 1, len(x) + 1))
    frame = pd.DataFrame({"x": np.r_[x, outlier] + offset, "y": y / 10})
    model = rp.ols("y ~ x")
    for result in rs.bootstrap(frame, model, n_resamples=8, seed=seed), rs.jackknife(frame, model):
        expected = [exact_slope(result.resample(i)) for i in range(4)]
        assert_allclose(result.distribution[:4, 1], expected, 1e-6, 1e-12)


@quick
@given(
    samples(4),
    units,
    st.integers(-1000, 1000),
    st.sampled_from(["mean", "median"]),
    st.sampled_from(["iid", "bayesian", "wild", "residual", rs.Blocks(2), rs.Subsample(2)]),
    seeds,
)
def test_a_bootstrap_moves_with_the_units(x, unit, shift, statistic, scheme, seed):
    assume(len(set(x)) > 2)  # A column of 0 and 1 is a proportion, which has no other units.
    before, after = (
        rs.bootstrap(data, statistic, scheme=scheme, n_resamples=199, seed=seed)
        for data in (x, (x + shift) * unit)
    )
    assert_allclose(after.distribution / unit - shift, before.distribution, atol=1e-9)
    assert after.standard_error / unit == pytest.approx(before.standard_error, abs=1e-9)
    moved = np.array([*after.confidence_interval()]) / unit - shift
    assert_allclose(moved, [*before.confidence_interval()], 1e-6, 1e-6)


@quick
@given(samples(2), samples(2), units, st.sampled_from([0, 3, 10**6]), seeds)
def test_a_p_value_does_not_depend_on_the_units(a, b, unit, shift, seed):
    assume(np.ptp(np.r_[a, b]))
    for statistic in "t_stat", "mean_difference":
        before, after = (
            rs.permutation_test(data, statistic, n_resamples=199, seed=seed).pvalue
            for data in ((a, b), ((a + shift) * unit, (b + shift) * unit))
        )
        assert before == after


def tails(null, observed):
    greater, less = (np.mean([sign * t >= sign * observed for t in null]) for sign in (1, -1))
    absolute = np.mean([abs(t) >= abs(observed) for t in null])
    both = min(1, 2 * min(greater, less))
    return {"greater": greater, "less": less, "two-sided": both, "absolute": absolute}


@quick
@given(samples(1, 5), samples(1, 5), units)
@example(np.array([1, 2]), np.array([3, 0]), 0.1)
def test_exact_p_values_of_two_samples_equal_brute_force(a, b, unit):
    pooled = np.r_[a, b].tolist()
    null = [sum(part) * len(pooled) - sum(pooled) * len(a) for part in combinations(pooled, len(a))]
    for side, expected in tails(null, null[0]).items():
        test = rs.permutation_test((a * unit, b * unit), "mean_difference", alternative=side)
        assert test.exact
        assert test.pvalue == pytest.approx(expected)


@quick
@given(samples(1, 8), units)
def test_exact_p_values_of_signs_equal_brute_force(x, unit):
    null = [sum(signed) for signed in product(*zip(x, -x))]
    for side, expected in tails(null, x.sum()).items():
        assert rs.permutation_test(x * unit, "mean", alternative=side).pvalue == pytest.approx(
            expected
        )


RNG = np.random.default_rng(2)
DATA = pd.DataFrame(RNG.normal(size=(300, 3)), columns=list("xyz")).assign(
    c=np.arange(300) // 10, two=np.arange(300) < 100, three=np.arange(300) % 3
)
LONG = RNG.normal(size=9000)
OLS = rp.ols("y ~ x + z")
RUNS = {
    "mean of blocks": (rs.bootstrap, LONG, "mean", {}),
    "median": (rs.bootstrap, LONG, "median", {}),
    "runs": (rs.bootstrap, LONG, "mean", {"scheme": rs.Blocks(30)}),
    "weighted median": (rs.bootstrap, DATA, rp.median("y"), {"scheme": "bayesian"}),
    "function with axis": (rs.bootstrap, LONG[:99], np.nanstd, {}),
    "function": (rs.bootstrap, LONG[:99], lambda x: x.std(), {"scheme": "poisson"}),
    "regression": (rs.bootstrap, DATA, OLS, {"strata": "three"}),
    "clustered regression": (rs.bootstrap, DATA, OLS, {"groups": "c"}),
    "clustered mean": (rs.bootstrap, DATA, rp.mean("y"), {"groups": "c"}),
    "wild regression": (rs.bootstrap, DATA, OLS, {"scheme": "wild"}),
    "wild clustered mean": (rs.bootstrap, DATA, rp.mean("y"), {"scheme": "wild", "groups": "c"}),
    "signs": (rs.permutation_test, LONG, "mean", {}),
    "two groups": (rs.permutation_test, DATA, rp.t_stat("y ~ two"), {}),
    "pairings": (rs.permutation_test, DATA, rp.correlation("x", "y"), {}),
    "Freedman-Lane": (rs.permutation_test, DATA, OLS, {}),
    "residuals": (rs.permutation_test, DATA, rp.breusch_pagan("y ~ x"), {}),
    "wild clusters": (rs.bootstrap_test, DATA, OLS, {"groups": "c"}),
    "shifted": (rs.bootstrap_test, DATA, rp.t_stat("y ~ two"), {}),
}


def run(name, n_resamples, **more):
    call, data, statistic, options = RUNS[name]
    return call(data, statistic, n_resamples=n_resamples, **{"seed": 3} | options | more)


@pytest.mark.parametrize("name", RUNS)
@settings(quick, max_examples=4)
@given(st.integers(1, 300), st.integers(1, 300))
def test_any_split_of_the_work_gives_the_same_bits(name, first, more):
    whole, short = run(name, first + more, workers=2), run(name, first, workers=1)
    assert_array_equal(short.replicates, whole.replicates[:first])
    assert_array_equal(short.extend(more).replicates, whole.replicates)
    pd.testing.assert_frame_equal(short.extend(more).to_frame(), whole.to_frame(), check_exact=True)


@pytest.mark.parametrize("name", ["mean of blocks", "regression", "two groups", "wild clusters"])
def test_stopping_early_gives_the_start_of_the_full_run_for_any_workers(name):
    until = rs.Precise(0.01) if RUNS[name][0] is rs.bootstrap else rs.Decided(0.05)
    one, two = (run(name, 50_000, until=until, workers=workers) for workers in (1, 2))
    assert one.n_resamples < 50_000
    assert_array_equal(one.replicates, two.replicates)
    assert_array_equal(one.replicates, run(name, one.n_resamples).replicates)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(1), np.int64(5), 2**80])
def test_the_seed_of_a_result_repeats_it(seed):
    result = run("two groups", 50, seed=seed)
    assert type(result.seed) is int
    assert_array_equal(run("two groups", 50, seed=result.seed).replicates, result.replicates)
    assert (run("two groups", 50, seed=result.seed + 1).replicates != result.replicates).all()
