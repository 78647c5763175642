import numpy as np
import pytest
from scipy import stats

from resample_engine.kernels.counts import HEAVY, contingency_tables, tally


@pytest.mark.parametrize("levels", [1, 7, 600, 20_000])
def test_a_tally_is_numpys_and_gives_up_only_beyond_its_limit(levels):
    rng = np.random.default_rng(levels)
    values, codes = (
        rng.normal(size=levels)[rng.integers(levels, size=30_000)],
        rng.integers(2, size=30_000),
    )
    _, firsts, counts = np.unique(np.c_[values, codes], True, False, True, axis=0)
    cost = np.minimum(counts, HEAVY).sum()
    found, times, recoded = tally(values.view(np.int64), codes, cost, True)
    assert dict(zip(found, times)) == dict(zip(firsts, counts))
    assert (values[recoded] == values).all() and (codes[recoded] == codes).all()
    for most in cost - 1, len(counts) // 2:
        assert not len(tally(values.view(np.int64), codes, most, False)[0])


def test_contingency_tables_have_the_law_of_a_shuffle():
    rows, labels = np.array([3.0, 1, 2]), np.array([2.0, 2, 2])
    tables = contingency_tables(1, 0, 20_000, rows, np.zeros(3, np.int64), labels[None])
    found, counts = np.unique(tables, axis=0, return_counts=True)
    expected = stats.random_table(labels, rows).pmf(found)
    assert expected.sum() == pytest.approx(1)
    assert stats.chisquare(counts, expected * 20_000).pvalue > 0.001


@pytest.mark.parametrize("levels", [1, 5, 16, 17])
def test_a_tally_of_few_values_counts_those_that_first_appear_late(levels):
    values = np.random.default_rng(levels).integers(levels, size=20_480 + levels - 1)
    values[[3000, 9215, -1]] = -1, -2, -3
    _, firsts, counts = np.unique(values, return_index=True, return_counts=True)
    cost, no_codes = int(np.minimum(counts, HEAVY).sum()), np.empty(0, np.int64)
    found, times, _ = tally(values, no_codes, cost, False)
    assert sorted(zip(found, times)) == sorted(zip(firsts, counts))
    assert not len(tally(values, no_codes, cost - 1, False)[0])
