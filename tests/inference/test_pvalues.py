"""The balanced p-value, and adjustments for many tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import resample_engine as rs
import resample_plugins as rp
from resample_engine.inference.pvalues import adjust, count_tails


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("bh", "fdr_bh"), ("by", "fdr_by")])
def test_adjustments_match_statsmodels_and_pass_over_nan(ours, theirs, rng):
    pvalues = np.round(rng.random(30) ** 4, 3)
    found = adjust(np.insert(pvalues, 4, np.nan), ours)
    assert_allclose(found, np.insert(multipletests(pvalues, method=theirs)[1], 4, np.nan))
    test = rs.permutation_test(rng.normal(0.5, size=(9, 5)), rp.mean())
    assert_allclose(test.adjust(ours), multipletests(test.pvalue, method=theirs)[1])


def test_an_unknown_adjustment_lists_the_known_ones():
    with pytest.raises(rs.InputError, match="holm"):
        rs.permutation_test([1, 2, 3], "mean").adjust("bonferroni")


@pytest.mark.parametrize("observed", [-0.9, -0.1, 0.6, 2.5])
def test_the_balanced_error_is_the_spread_over_seeds(observed, rng):
    skewed = rng.exponential(size=(999, 1000)) - 1
    tails = count_tails(
        np.full(1000, observed),
        skewed,
        alternative="balanced",
        tolerance=np.zeros(1000),
        exact=False,
    )
    assert tails.errors.mean() == pytest.approx(tails.pvalues.std(), rel=0.1)


def test_a_bootstrap_test_of_a_mean_compares_t_and_reports_the_mean(rng, tmp_path):
    sample = rng.lognormal(size=12) - 1
    test = rs.bootstrap_test(sample, "mean", n_resamples=199, seed=1)
    drawn = np.array([sample, *map(test.resample, range(199))])
    t = drawn.mean(axis=1) / drawn.std(axis=1)
    doubled = 2 * min(np.mean(t >= t[0]), np.mean(t <= t[0]))
    assert test.alternative == "balanced"
    assert test.pvalue == pytest.approx((doubled + np.mean(abs(t) >= abs(t[0]))) / 2)
    assert_allclose([test.statistic, *test.null_distribution], drawn.mean(axis=1), atol=1e-12)
    test.save(tmp_path / "test.result")
    assert rs.open_result(tmp_path / "test.result").to_frame().equals(test.to_frame())
    longer = rs.bootstrap_test(sample, "mean", n_resamples=299, seed=1)
    assert test.extend(100).pvalue == longer.pvalue


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less", "absolute"])
def test_a_named_alternative_counts_the_null_distribution(alternative, rng):
    sample = rng.lognormal(size=12) - 1
    test = rs.bootstrap_test(sample, "mean", alternative=alternative, n_resamples=199, seed=1)
    values = np.append(test.statistic, test.null_distribution)
    greater, less = np.mean(values >= values[0]), np.mean(values <= values[0])
    wanted = {"greater": greater, "less": less, "two-sided": 2 * min(greater, less)}
    assert test.pvalue == pytest.approx(
        wanted.get(alternative, np.mean(abs(values) >= abs(values[0])))
    )


@pytest.mark.parametrize(("shift", "rejected"), [(0, False), (1.5, True)])
def test_a_balanced_test_stops_once_it_is_decided(shift, rejected):
    test = rs.bootstrap_test(np.linspace(-2, 2.5, 40) + shift, "mean", until=rs.Decided(), seed=1)
    assert test.n_resamples < 2000 and (test.pvalue <= 0.05) == rejected


def test_samples_drawn_in_pairs_are_studentized_as_pairs(rng):
    before = rng.normal(size=12)
    after = before + rng.normal(0.1, 0.2, size=12)
    test = rs.bootstrap_test((after, before), "mean_difference", paired=True, seed=1)
    assert test.pivots[0, 0] == pytest.approx(stats.ttest_rel(after, before).statistic)
