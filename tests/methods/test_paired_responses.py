"""Pairs of rows in a long table that has several responses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import resample_engine as rs
import resample_plugins as rp


@pytest.fixture
def long(rng):
    table = pd.DataFrame({"id": np.arange(20) // 2, "g": ["a", "b"] * 10})
    table["p"] = rng.normal(size=20) + 3 * rng.normal(size=10)[table.id] + (table.g == "a")
    return table.assign(q=rng.normal(size=20)).sample(frac=1, random_state=1)


def exact_pvalues(long):
    wide = long.pivot(index="id", columns="g")
    differences = [wide[column].a - wide[column].b for column in "pq"]
    return [
        stats.permutation_test((d,), np.mean, permutation_type="samples").pvalue
        for d in differences
    ]


def test_each_response_is_paired_by_id(long):
    test = rs.permutation_test(long, rp.t_stat(". ~ g", paired=True), groups="id", workers=1)
    wide = long.pivot(index="id", columns="g")
    classical = [stats.ttest_rel(wide[column].a, wide[column].b) for column in "pq"]
    assert list(test.statistic.index) == ["p", "q"]
    assert_allclose(test.statistic, [each.statistic for each in classical])
    assert_allclose(test.classical_pvalue, [each.pvalue for each in classical])
    assert_allclose(test.pvalue, exact_pvalues(long))


def test_each_response_has_the_bootstrap_that_it_has_alone(long):
    options = {"groups": "id", "seed": 1, "n_resamples": 50, "workers": 1}
    both = rs.bootstrap(long, rp.mean_difference(". ~ g", paired=True), **options)
    alone = rs.bootstrap(long, rp.mean_difference("q ~ g", paired=True), **options)
    assert_allclose(both.distribution[:, 1], alone.distribution)


def test_two_responses_are_not_mistaken_for_a_pair(long):
    statistic = rp.mean_difference("p + q ~ g")
    with pytest.raises(rs.InputError, match="identifies each pair as strata="):
        rs.permutation_test(long, statistic, permute="within_pairs")
    test = rs.permutation_test(long, statistic, strata="id", workers=1)
    assert_allclose(test.pvalue, exact_pvalues(long))
