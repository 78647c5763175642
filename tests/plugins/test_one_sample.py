import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp


@pytest.mark.parametrize("column", ["diabetic", "obese", "inactive"])
def test_shape_of_the_county_rates(reference, expected, column):
    values = pd.read_csv(reference / "cdc_joined.csv")[column].dropna()
    for name in "skewness", "kurtosis":
        wanted = expected["cdc_skewness_kurtosis"]["value"][column][name]
        assert rs.evaluate(values, name) == pytest.approx(wanted, rel=1e-8)


def test_darwins_exact_sign_flips(reference, expected):
    wanted = expected["darwin_sign_flip"]["value"]
    test = rs.permutation_test(reference / "darwin.csv", rp.mean("y"), n_resamples=2**15)
    assert test.exact
    assert (test.statistic, test.pvalue) == pytest.approx((wanted["mean"], wanted["p_two_sided"]))


@pytest.mark.parametrize("method", ["percentile", "basic", "bca", "studentized"])
def test_air_conditioning_intervals(reference, expected, method):
    entry = expected[f"aircondit_{method}"]
    result = rs.bootstrap(reference / "aircondit.csv", rp.mean("hours"), n_resamples=10_000, seed=1)
    misses = np.subtract([*result.confidence_interval(method=method)], entry["value"])
    assert (np.abs(misses) <= entry["tolerance"]["abs"]).all()


@pytest.mark.parametrize("name", ["variance", "std", "skewness", "kurtosis"])
def test_a_large_offset_changes_nothing(name):
    values = np.array([1.0, 2, 3, 6, 4, 7, 8, 19])
    near, far = (rs.bootstrap(values + c, name, n_resamples=200, seed=1) for c in (0, 1e12))
    np.testing.assert_allclose(far.distribution, near.distribution, rtol=1e-9, atol=1e-9)


def test_constant_data_give_exact_values_or_none():
    table = pd.DataFrame({"y": [0.1] * 7, "w": np.arange(1, 8) / 3})
    for plugin in rp.mean("y", weights="w"), rp.trimmed_mean("y"), rp.median("y"):
        assert set(rs.bootstrap(table, plugin, n_resamples=50).distribution) == {0.1}
    assert set(rs.bootstrap(table, rp.std("y"), n_resamples=50).distribution) == {0}
    assert np.isnan([rs.evaluate(table.y, name) for name in ("skewness", "kurtosis")]).all()


def test_equal_weights_give_the_plain_mean_and_its_p_value(rng):
    table = pd.DataFrame({"y": rng.normal(0.4, size=20), "w": 2.5})
    test = rs.permutation_test(table, rp.mean("y", weights="w"), n_resamples=9)
    assert test.classical_pvalue == pytest.approx(stats.ttest_1samp(table.y, 0).pvalue)


def test_skewness_is_tested_about_the_mean(rng):
    assert rs.permutation_test(100 + rng.exponential(size=300), "skewness", seed=1).pvalue < 0.01
    assert rs.permutation_test(100 + rng.normal(size=300), "skewness", seed=1).pvalue > 0.05


def test_quantiles_of_a_bare_table_are_named_by_column():
    table = pd.DataFrame({"a": [1, 2, 3, 4], "s": [0, 0, 1, 1], "b": [4, 5, 6, 9]})
    result = rs.bootstrap(table, rp.quantile(q=[0, 1]), strata="s", n_resamples=9)
    assert result.estimate.to_dict() == {"a 0": 1, "a 1": 4, "b 0": 4, "b 1": 9}


def test_shuffling_a_column_is_refused():
    with pytest.raises(rs.InputError, match="Shuffling a column"):
        rs.permutation_test(pd.DataFrame({"y": [1, 2, 4]}), rp.mean("y"), permute="y")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.quantile(q=1.5), "q=1.5"),
        (lambda: rp.quantile(q=[0.5, 0.5]), "different"),
        (lambda: rp.quantile(q="half"), "q='half'"),
        (lambda: rp.trimmed_mean(trim=0.5), "trim=0.5"),
        (lambda: rp.mean([]), "one or more"),
        (lambda: rp.mean(weights="w"), "name the column"),
        (lambda: rs.evaluate({"y": [1, 2], "w": [1, -1]}, rp.mean("y", weights="w")), "0 or more"),
        (lambda: rs.evaluate({"y": ["a", "b"], "w": [1, 1]}, rp.mean("y", weights="w")), "numbers"),
        (lambda: rs.evaluate(([1, 2], [3, 4]), "mean"), "takes 1 group"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()


@pytest.mark.parametrize(
    "build",
    [
        lambda values: rp.mean("y", weights=values),
        lambda values: rp.ols("y ~ 1", weights=values),
        lambda values: rp.difference("mean", by=values),
    ],
)
def test_values_in_place_of_a_columns_name_are_refused(build):
    with pytest.raises(rs.InputError, match="must be a column's name"):
        build(np.ones(3))


@pytest.mark.parametrize("q", [0, 0.5, [0.31, 0.4], [0.02, 0.99], 1])
def test_quantiles_of_many_rows_need_only_a_partial_sort(q, rng):
    x = rng.gamma(2, size=20_001).round(3)
    for options in {}, {"strata": np.arange(len(x)) % 2}:
        result = rs.bootstrap(x, rp.quantile(q=q), n_resamples=20, seed=1, **options)
        np.testing.assert_allclose(result.estimate, np.quantile(x, q))
        plain = [np.quantile(result.resample(i), q) for i in range(20)]
        np.testing.assert_allclose(result.distribution, plain)
