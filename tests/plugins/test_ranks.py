import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp


def test_the_exact_tests_are_the_textbook_ones(rng):
    x, y = rng.normal(size=(2, 7))
    for name, scipys in ("mann_whitney", stats.mannwhitneyu), ("wilcoxon", stats.wilcoxon):
        test = rs.permutation_test((x, y), name)
        assert test.exact
        assert [test.pvalue, test.classical_pvalue] == pytest.approx([scipys(x, y).pvalue] * 2)


@pytest.mark.parametrize(
    "values", [[1, -1, 0, 2, 2, 5, -3], [*range(-5, 12)], [*range(-20, 90, 2)]]
)
def test_signed_ranks_with_ties_and_zeros(values):
    test = rs.permutation_test(values, "wilcoxon", n_resamples=9, alternative="less")
    wanted = stats.wilcoxon(values, alternative="less")
    assert (test.statistic, test.classical_pvalue) == pytest.approx(tuple(wanted))


def test_samples_that_are_all_tied_give_no_evidence():
    for name in "mann_whitney", "wilcoxon":
        assert rs.permutation_test(([2] * 5, [2] * 5), name).pvalue == 1


def test_a_bare_tables_clusters_are_not_ranked():
    table = pd.DataFrame({"id": [1, 1, 2, 2, 3], "y": [1, -2, 3, 4, 5]})
    assert rs.permutation_test(table, "wilcoxon", groups="id").statistic == 13


def test_clusters_of_unequal_sizes_cannot_swap_ranks():
    table = pd.DataFrame({"id": [1, 1, 2, 3, 4], "y": [1, 1, 3, 4, 5], "g": list("aaabb")})
    with pytest.raises(rs.InputError, match="unequal sizes"):
        rs.permutation_test(table, rp.mann_whitney("y ~ g"), permute="y", groups="id")
