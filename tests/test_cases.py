"""Faults that users of other tools have met, each with an input and the right answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import resample_engine as rs
import resample_plugins as rp

LINE = rp.ols("y ~ x")


def table(x, y, **more):
    return pd.DataFrame({"x": x, "y": y, **more})


def pvalues(data, statistic="mean_difference", **options):
    """Greater, less, two-sided and absolute."""
    sides = "greater", "less", "two-sided", "absolute"
    return [rs.permutation_test(data, statistic, alternative=s, **options).pvalue for s in sides]


def difference(a, b):
    return a.mean() - b.mean()


@pytest.mark.parametrize("statistic", ["mean_difference", difference])
class TestPermutationPValues:
    @pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
    def test_values_that_differ_by_rounding_are_ties(self, statistic, unit):
        samples = np.array([[0.1, 0.2, 0.7, 0.8], [0.3, 0.4, 0.5, 0.6]]) * unit
        assert pvalues(tuple(samples), statistic) == approx([39 / 70, 39 / 70, 1, 1])

    def test_an_exact_p_counts_the_observed_split_once(self, statistic):
        assert pvalues(([7, 8, 9], [1, 2, 3, 4]), statistic)[:3] == approx([1 / 35, 1, 2 / 35])

    def test_a_random_p_is_never_zero(self, statistic):
        found = pvalues((range(100, 130), range(30)), statistic, n_resamples=999, seed=1)
        assert (found[0], found[2]) == approx((0.001, 0.002))

    def test_two_sided_doubles_the_smaller_tail_of_a_lopsided_null(self, statistic):
        found = pvalues(([1, 2, 3], [4, 5, 6, 40, 2]), statistic)
        assert found == approx(np.array([55, 3, 6, 24]) / 56)
        assert pvalues(([1, 4], [2, 3]), statistic)[:3] == approx([4 / 6, 4 / 6, 1])


@pytest.mark.parametrize("statistic", ["median", lambda x: np.median(x)])
def test_bca_gives_way_to_the_percentile_interval_where_it_is_undefined(statistic):
    result = rs.bootstrap([2, 5, 5, 5, 9], statistic, seed=1)
    interval = result.confidence_interval(method="bca")
    assert (*interval, interval.method) == (2, 9, "percentile")


def test_constant_data_have_an_interval_of_one_point():
    result = rs.bootstrap([3.0] * 8, "mean", seed=1)
    interval = result.confidence_interval()
    assert (*interval, result.standard_error) == (3, 3, 0)


def test_bca_counts_ties_half():
    result = rs.bootstrap([0] * 9 + [1] * 3, "mean", method="bca", seed=1)
    assert result.acceleration == approx([1 / 18])
    assert tuple(result.confidence_interval()) == approx((1 / 12, 7 / 12))
    assert result.confidence_interval().method == "bca"


def test_bca_works_with_more_rows_than_replicates():
    result = rs.bootstrap((np.arange(200_000) % 10) ** 2, "mean", n_resamples=999, seed=1)
    assert result.estimate == approx(28.5)
    assert tuple(result.confidence_interval()) == approx((28.382, 28.618), abs=0.02)
    assert result.acceleration == approx([0.000251], abs=5e-7)


GAPS = table([1, 2, 3, np.nan, 5, 6], [2, np.nan, 5, 7, 9, 13])


@pytest.mark.parametrize(
    "call", ["bootstrap", "jackknife", "permutation_test", "bootstrap_test", "cross_validate"]
)
def test_missing_values_are_refused_by_column(call):
    with pytest.raises(rs.InputError, match=r"x: 1.*y: 1|y: 1.*x: 1"):
        getattr(rs, call)(GAPS, LINE)


def test_omitting_missing_values_drops_whole_rows():
    result = rs.bootstrap(GAPS, LINE, nan_policy="omit", seed=1)
    assert_allclose(result.estimate, [-41 / 59, 125 / 59])
    assert len(result.resample(0)) == 4
    assert "Dropped 2 rows" in result.notes[0]


def test_a_pandas_index_has_no_effect():
    plain = table([1, 2, 3, 4, 5], [3, 5, 7, 9, 11])
    labelled = plain.set_axis([7, 7, 3, 3, 0])
    result = rs.bootstrap(labelled, LINE, seed=1)
    slopes = result.distribution[:, 1]
    assert_allclose(slopes[~np.isnan(slopes)], 2)
    assert_array_equal(result.distribution, rs.bootstrap(plain, LINE, seed=1).distribution)
    assert (rs.bootstrap(labelled, len, n_resamples=50).distribution == 5).all()


@pytest.mark.parametrize(
    ("statistic", "permute"), [(LINE, None), (LINE, "y"), (lambda d: d["x"].cov(d["y"]), "y")]
)
def test_permuting_breaks_pairs_whatever_the_index(statistic, permute):
    labelled = table([1, 2, 3, 4, 5], [3, 5, 7, 9, 11]).set_axis([7, 7, 3, 3, 0])
    test = rs.permutation_test(labelled, statistic, permute=permute, alternative="greater")
    assert_allclose(test.pvalue, 1 / 120)


def test_paired_series_with_different_indexes_are_refused():
    x = pd.Series([1, 2, 4])
    with pytest.raises(rs.InputError, match="indexes"):
        rs.bootstrap((x, x[::-1]), "correlation")


def test_narrow_numbers_are_widened_before_any_arithmetic():
    squares = table(np.int8([20, 50, 80, 110, 127]), [400, 2500, 6400, 12100, 16129])
    for model in rp.polynomial("y ~ x", degree=2), rp.ols("y ~ x + I(x**2)"):
        assert_allclose(rs.jackknife(squares, model).estimate, [0, 0, 1], atol=1e-8)
    assert rs.bootstrap(np.float32([2**24, 1, 1, 1, 1]), "mean").estimate == 3355444.0
    assert rs.bootstrap([True, False, True, True], "mean").estimate == 0.75
    counted = rs.bootstrap([1, 2, 3, 9], lambda x: int(x.sum()), n_resamples=99)
    assert counted.distribution.dtype == np.float64
    assert all(isinstance(end, float) for end in counted.confidence_interval())


def test_timestamps_are_a_predictor_like_any_other():
    result = rs.bootstrap(table(1_700_000_000 + np.arange(6), [1, 3, 2, 5, 4, 6]), LINE, seed=1)
    assert_allclose(result.estimate, [-10539999991 / 7, 31 / 35], 1e-9)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_large_offset_changes_no_t_test(offset):
    test = rs.permutation_test(tuple(np.array([[1, 2, 3, 6], [4, 7, 8, 9]]) + offset), "t_stat")
    assert (test.statistic, test.pvalue) == approx((-2.6186146828319083, 4 / 70), rel=1e-9)


@pytest.mark.parametrize("start", [0, 2000])
def test_a_polynomial_of_high_degree_keeps_its_digits(start):
    data = table(start + np.arange(21), 7 * np.arange(21) % 11)
    result = rs.cross_validate(data, rp.polynomial("y ~ x", degree=8), cv="loo")
    assert result.score == approx(71.71580907284644, rel=1e-8)
    # A fit's mean squared error on all rows, from a split that trains and tests on them all.
    whole = rs.cross_validate(
        pd.concat([data, data]), rp.polynomial("y ~ x", degree=8), cv=np.repeat([0, 1], 21)
    )
    assert 21 * whole.score == approx(164.99044436207373, rel=1e-8)


@pytest.mark.parametrize("seed", [None, 1])
def test_replicates_do_not_repeat(seed):
    result = rs.bootstrap(np.sqrt(np.arange(1, 51)), "mean", n_resamples=2000, seed=seed)
    assert len(set(result.distribution)) == 2000
    assert result.standard_error == approx(0.230, abs=0.015 if seed else 0.03)


def test_a_category_that_is_not_drawn_fails_alone():
    data = pd.DataFrame({"y": range(10), "g": ["a"] * 9 + ["b"]})
    result = rs.bootstrap(data, rp.ols("y ~ g"), n_resamples=2000, seed=1)
    assert_allclose(result.estimate, [4, 5])
    assert 610 <= result.n_failed <= 785
    assert not np.isnan(result.distribution[:, 0]).any()
    for i in range(20):
        assert np.isnan(result.distribution[i, 1]) == ("b" not in set(result.resample(i)["g"]))
    assert result.to_frame()["low"].isna().tolist() == [False, True]
    assert any("No interval" in note for note in result.notes)


def test_slopes_keep_their_intervals_beside_many_rare_categories(reference):
    model = rp.ols("diabetic ~ obese + inactive + STATE")
    result = rs.bootstrap(reference / "cdc_complete.csv", model, n_resamples=999, seed=1)
    assert result.n_failed > 980
    assert result.to_frame().set_index("name").loc[["obese", "inactive"], "low"].notna().all()


def test_a_resample_with_one_value_of_x_has_no_slope():
    result = rs.bootstrap(table([0.1, 0.1, 0.1, 0.7], [1, 2, 4, 9]), LINE, n_resamples=60, seed=1)
    singular = [result.resample(i)["x"].nunique() == 1 for i in range(60)]
    assert np.isnan(result.distribution[:, 1]).tolist() == singular


def test_step_bins_are_learned_from_the_training_rows():
    data, folds = table([0, 1, 2, 3, 4, 5, 8, 9], [1, 2, 4, 3, 8, 9, 7, 15]), [0, 1] * 4
    width = rs.cross_validate(data, rp.step("y ~ x", bins=2), cv=folds)
    assert_allclose(np.ravel(width.predictions), np.array([14, 13, 14, 13, 14, 21, 45, 21]) / 3)
    assert width.score == approx(739 / 36)
    quantile = rs.cross_validate(data, rp.step("y ~ x", bins=2, cuts="quantile"), cv=folds)
    assert quantile.score == approx(475 / 32)


def test_folds_are_shuffled_unless_they_are_given():
    data = table(np.arange(1, 21), np.arange(1, 21) ** 2)
    results = [rs.cross_validate(data, LINE, cv=5, seed=seed) for seed in range(50)]
    assert 1050 < np.median([result.score for result in results]) < 1300
    assert sorted(row for i in range(5) for row in results[0].resample(i)[1]) == list(range(20))
    assert rs.cross_validate(data, LINE, cv=np.arange(20) // 4).score == approx(2783883 / 841)


@pytest.mark.parametrize(
    ("metric", "score"), [("mse", 1.8746197676196361), ("r2", 0.8642126526472699)]
)
def test_leave_one_out_pools_its_predictions(metric, score):
    data = table([1, 2, 3, 4, 5, 6], [2, 3, 7, 6, 11, 12])
    assert rs.cross_validate(data, LINE, cv="loo", metric=metric).score == approx(score)


def test_no_group_is_on_both_sides_of_a_split():
    data, groups = table(range(1, 10), [1, 2, 3, 10, 12, 20, 21, 22, 23]), list("aaabbcccc")
    for seed in range(5):
        result = rs.cross_validate(data, LINE, cv=3, groups=groups, seed=seed)
        assert result.score == approx(10.002016103641948)
    with pytest.raises(rs.InputError, match=r"(?=.*\b3\b)(?=.*\b4\b)"):
        rs.cross_validate(data, LINE, cv=4, groups=groups)


@pytest.mark.parametrize(
    ("formula", "statistic", "pvalue"),
    [
        ("y ~ x", 4.997325811187815, 0.025386513562872748),
        ("y ~ x + I(2 * x)", 4.997325811187815, 0.025386513562872748),
        ("y ~ 0 + x", 5.843928667672717, 0.01563088772557619),
    ],
)
def test_breusch_pagan_has_a_constant_and_counts_the_rank(formula, statistic, pvalue):
    data = table(range(1, 9), [2, 4, 5, 9, 8, 15, 10, 21])
    test = rs.permutation_test(data, rp.breusch_pagan(formula), n_resamples=99)
    assert (test.statistic, test.classical_pvalue) == approx((statistic, pvalue), rel=1e-9)
