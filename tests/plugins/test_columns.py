import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

METHODS = ["pearson", "spearman", "kendall"]


def test_every_pair_of_the_county_rates(reference, expected):
    found = rs.evaluate(
        reference / "cdc_complete.csv", rp.correlation("diabetic", "obese", "inactive")
    )
    assert found.to_dict() == pytest.approx(expected["cdc_correlations"]["value"], rel=1e-8)


def test_law_schools(reference, expected):
    result = rs.bootstrap(reference / "law.csv", "correlation", n_resamples=10_000, seed=1)
    assert result.estimate == pytest.approx(expected["law_correlation"]["value"], rel=1e-8)
    found = {
        "law_bootstrap_se": result.standard_error,
        "law_percentile": [*result.confidence_interval(method="percentile")],
        "law_bca": [*result.confidence_interval(method="bca")],
    }
    for name, value in found.items():
        misses = np.subtract(value, expected[name]["value"])
        assert (np.abs(misses) <= expected[name]["tolerance"]["abs"]).all(), name


@pytest.mark.parametrize("method", METHODS)
def test_perfect_correlation_is_exactly_one(method, rng):
    x = rng.normal(size=8)
    result = rs.bootstrap(
        (x, 0.1 - 0.3 * x), rp.correlation(method=method), n_resamples=300, seed=1
    )
    assert result.estimate == -1
    assert set(result.distribution) == {-1}


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_column_has_no_correlation(method):
    assert np.isnan(rs.evaluate(([0.1] * 7, range(7)), rp.correlation(method=method)))


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_the_test_is_the_same_in_any_units(scale, rng):
    x, y = rng.normal(size=(2, 25))
    plain, scaled = (
        rs.permutation_test((x * c, y * c), "correlation", n_resamples=199, seed=1)
        for c in (1, scale)
    )
    np.testing.assert_allclose(scaled.null_distribution, plain.null_distribution, rtol=1e-9)


def test_products_that_vanish_give_zero():
    x, y = [0.1, 0.2, 0.3, 0.2, 0.2], [0.7, 0.4, 0.7, 1.0, 0.7]
    assert rs.permutation_test((x, y), "correlation").statistic == 0


def test_kendall_of_long_samples(rng):
    x, y = rng.poisson(4, (2, 450))
    found = rs.evaluate((x, y), rp.correlation(method="kendall"))
    assert found == pytest.approx(stats.kendalltau(x, y).statistic)


def test_a_bare_tables_strata_are_not_correlated(rng):
    table = pd.DataFrame({"a": rng.random(9), "s": [0, 1, 2] * 3, "b": rng.random(9)})
    test = rs.permutation_test(table.assign(c=rng.random(9)), "correlation", strata="s", seed=1)
    assert list(test.pvalue.index) == ["a,b", "a,c", "b,c"]


def test_the_ratios_error_is_the_delta_methods(rng):
    x = rng.gamma(4, size=400)
    y = x + rng.gamma(4, size=400)
    result = rs.bootstrap((x, y), "ratio", n_resamples=2000, seed=1)
    error = np.std(x - result.estimate * y, ddof=1) / 20 / y.mean()
    low, high = result.confidence_interval(method="studentized")
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.1)
    null = rs.bootstrap_test((x, y), "ratio", n_resamples=500, seed=1).null_distribution
    assert null.mean() == pytest.approx(1, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "method"),
    [
        (rs.permutation_test, "pearson"),
        (rs.bootstrap_test, "pearson"),
    ],
)
def test_size_holds_under_heteroscedasticity(call, method, rng):
    """Uncorrelated but dependent. Three binomial errors of 400 tests at 5% are 3.3%."""
    rejected, classical = 0, 0
    for _ in range(400):
        x = rng.normal(size=80)
        data, plugin = (x, x * rng.normal(size=80)), rp.correlation(method=method)
        test = call(data, plugin, n_resamples=199, seed=rng, workers=1)
        rejected += test.pvalue <= 0.05
        classical += test.classical_pvalue <= 0.05
    assert 0.017 <= rejected / 400 <= 0.083 < classical / 400


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.correlation("a"), "second column"),
        (lambda: rp.ratio("a", "a"), "named once"),
        (lambda: rp.correlation(method="tau"), "'pearson', 'spearman', 'kendall'"),
        (lambda: rs.evaluate([1, 2, 3], "correlation"), "two or more"),
        (lambda: rs.evaluate(np.eye(3), "ratio"), "two columns"),
        (lambda: rs.permutation_test(([1, 2], [3, 5]), "ratio", permute="pairings"), "nothing"),
        (lambda: rs.bootstrap_test(([1, 2, 4], [3, 5, 9]), "correlation"), "perfectly"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()
