"""`refine=True`, against exact counts of the arrangements."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.engine import tails

ONE = {"seed": 1, "workers": 1, "refine": True}


def check(test, exact):
    error = test.monte_carlo_error["pvalue"]
    assert test.pvalue == pytest.approx(exact, rel=0.1, abs=0)
    assert 0 < error < 0.03 * exact
    assert abs(test.pvalue - exact) < 4 * error
    assert "refined by importance sampling" in test.notes[-1]


def subset_sums(values, size):
    """The distribution of the sum of `size` of the whole numbers `values`, from 0 up."""
    ways = np.zeros((size + 1, values.sum() + 1))
    ways[0, 0] = 1
    for value in values:
        ways[1:, value:] += ways[:-1, : ways.shape[1] - value].copy()
    return ways[size] / math.comb(len(values), size)


@pytest.mark.parametrize(("shift", "near"), [(10, 1e-12), (19, 1e-30)])
def test_a_difference_of_means(shift, near):
    a, b = np.round(np.random.default_rng(0).normal(40, 10, (2, 100))).astype(int)
    exact = 2 * subset_sums(np.r_[a + shift, b], 100)[(a + shift).sum() :].sum()
    assert 1e-4 < exact / near < 1e4
    check(rs.permutation_test((b, a + shift), "mean_difference", **ONE), exact)


def test_the_one_most_extreme_arrangement():
    samples = np.arange(50.0) + 50, np.arange(50.0)
    test = rs.permutation_test(samples, "mann_whitney", alternative="greater", **ONE)
    check(test, 1 / math.comb(100, 50))


def test_five_groups():
    """F rises with the sum of the squared counts of 1, whose law is hypergeometric."""
    ones = np.array([0, 2, 5, 9, 12])
    counts = np.indices([13] * 5).reshape(5, -1).T
    extreme = counts[(counts.sum(axis=1) == ones.sum()) & ((counts**2).sum(axis=1) >= ones @ ones)]
    exact = stats.multivariate_hypergeom.pmf(extreme, [12] * 5, ones.sum()).sum()
    samples = tuple(1.0 * (np.arange(12) < count) for count in ones)
    check(rs.permutation_test(samples, "anova", **ONE), exact)


def test_strata():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(120) % 3 > 0, "s": np.arange(120) // 30})
    data["y"] = rng.integers(6, size=120) + 3 * ~data["g"] + 4 * data["s"]
    exact = [1.0]
    for _, stratum in data.groupby("s"):
        exact = np.convolve(exact, subset_sums(stratum["y"].to_numpy(), 10))
    test = rs.permutation_test(data, rp.mean_difference("y ~ g"), strata="s", **ONE)
    check(test, 2 * exact[data["y"][~data["g"]].sum() :].sum())


@pytest.mark.parametrize("statistic", ["mean", "t_stat", "wilcoxon"])
def test_signs(statistic):
    x = np.arange(1, 101) * np.where(np.arange(100) % 9 == 2, -1, 1)
    exact = [1.0]
    for size in np.abs(x):
        exact = np.convolve(exact, np.r_[0.5, np.zeros(size - 1), 0.5])
    check(rs.permutation_test(x, statistic, **ONE), 2 * exact[x[x > 0].sum() :].sum())


def tables(values, counts, size):
    """Every way to give `size` of some repeated values to a group, with its probability."""
    taken = np.array([*itertools.product(*(range(count + 1) for count in counts))])
    taken = taken[taken.sum(axis=1) == size]
    return taken, stats.multivariate_hypergeom.pmf(taken, counts, size)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([0, 2, 8, 20, 0, 0], [0, 50, 20, 9, 1, 0]),
        ([0, 1, 3, 55, 0, 1], [1, 24, 4, 1, 0, 0]),
        ([0, 0, 0, 15, 0, 0], [0, 95, 4, 1, 0, 1]),
    ],
)
def test_welchs_t_beside_outliers_counts_both_tails(a, b):
    values, counts = np.array([-40, 0, 1, 3, 25, 100]), np.add(a, b)

    def t(taken):
        moments = []
        for own in taken, counts - taken:
            n, mean = own.sum(axis=-1), own @ values / own.sum(axis=-1)
            moments += [mean, np.sqrt((own @ values**2 - n * mean**2) / (n - 1)), n]
        return np.abs(stats.ttest_ind_from_stats(*moments, equal_var=False).statistic)

    taken, chances = tables(values, counts, sum(a))
    exact = chances[t(taken) >= t(np.array(a)) - 1e-9].sum()
    check(rs.permutation_test((values.repeat(a), values.repeat(b)), "t_stat", **ONE), exact)


def test_three_groups():
    ones, sizes = np.array([4, 20, 33]), np.array([40, 40, 40])
    taken, chances = tables(None, sizes, ones.sum())
    exact = chances[(taken**2).sum(axis=1) >= (ones**2).sum()].sum()
    samples = tuple(1.0 * (np.arange(40) < count) for count in ones)
    check(rs.permutation_test(samples, "anova", **ONE), exact)


def test_clusters_and_counts():
    exact = stats.fisher_exact([[45, 15], [10, 50]], alternative="greater").pvalue
    counted = pd.DataFrame({"y": [1, 0, 1, 0], "g": [0, 0, 1, 1], "n": [45, 15, 10, 50]})
    rows = counted.loc[counted.index.repeat(counted["n"])].assign(id=range(120))
    statistic, options = rp.mean_difference("y ~ g"), ONE | {"alternative": "greater"}
    check(rs.permutation_test(counted, statistic, counts="n", **options), exact)
    check(rs.permutation_test(pd.concat([rows, rows]), statistic, groups="id", **options), exact)
    both = rs.permutation_test(rows, {"a": statistic, "b": rp.t_stat("y ~ g")}, **options)
    np.testing.assert_allclose(both.pvalue, exact, rtol=0.1)


def test_benjamini_hochberg_finds_ten_true_genes_among_5000(tmp_path):
    treated, control = np.random.default_rng(4).normal(size=(2, 30, 5000))
    treated[:, :10] += 2
    plain = rs.permutation_test((treated, control), rp.t_stat(), seed=1)
    test = rs.permutation_test((treated, control), rp.t_stat(), seed=1, refine=True)
    assert not (plain.adjust("bh") <= 0.01).any()
    assert np.flatnonzero(test.adjust("bh") <= 0.01).tolist() == [*range(10)]
    assert (test.adjusted_pvalue >= test.pvalue).all()
    assert test.adjusted_pvalue.min() < 1e-5
    large = plain.pvalue > 0.011
    pd.testing.assert_series_equal(test.pvalue[large], plain.pvalue[large])
    test.save(tmp_path / "genes.result")
    pd.testing.assert_frame_equal(
        rs.open_result(tmp_path / "genes.result").to_frame(), test.to_frame()
    )


def test_each_weighted_column_is_refined_as_it_would_be_alone():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(40, 40)), rng.uniform(1, 2, 40)
    x[:, 3] += 1.5
    test = rs.permutation_test(x, "t_stat", weights=weights, n_resamples=99, **ONE)
    alone = rs.permutation_test(x[:, 3], "t_stat", weights=weights, n_resamples=99, **ONE)
    assert test.pvalue["3"] == pytest.approx(alone.pvalue, rel=0.1, abs=0)
    assert alone.pvalue < 1e-6


APART = np.arange(30.0) + 20, np.arange(30.0)


def test_a_refined_test_is_extended_and_resumed(tmp_path):
    test = rs.permutation_test(APART, "t_stat", checkpoint=tmp_path, **ONE)
    resumed = rs.permutation_test(APART, "t_stat", checkpoint=tmp_path, **ONE)
    assert resumed.pvalue == test.pvalue == test.extend(100).pvalue < 1e-9
    assert "e-1" in repr(test)


def test_what_cannot_be_refined_keeps_its_plain_pvalue(monkeypatch):
    test = rs.permutation_test(APART, lambda a, b: a.mean() - b.mean(), n_resamples=99, **ONE)
    assert (test.pvalue, "are not refined" in test.notes[-1]) == (0.02, True)
    monkeypatch.setattr(tails, "PRECISION", 1e-6)
    monkeypatch.setattr(tails, "LAWS", (4,))
    test = rs.permutation_test(APART, "t_stat", n_resamples=99, **ONE)
    assert (test.pvalue, "precise enough" in test.notes[-1]) == (0.01, True)
    with pytest.raises(rs.InputError, match="refine='yes' must be True or False"):
        rs.permutation_test(APART, "t_stat", refine="yes")


def test_a_pvalue_beyond_the_search_is_bounded():
    test = rs.permutation_test(np.arange(1.0, 501), "mean", **ONE)
    assert 2.0**-499 < test.pvalue < 1e-99
    assert "upper bound" in test.notes[-1]
