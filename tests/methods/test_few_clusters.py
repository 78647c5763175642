"""Tests of data in few clusters hold their size, and say what they did to that end."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.datasets import grunfeld

import resample_engine as rs
import resample_plugins as rp

FEW = {"n_resamples": 199, "seed": 1, "workers": 1}


def test_a_note_names_the_pvalues_that_come_from_the_interval(rng):
    state = np.arange(200) // 5
    data = pd.DataFrame({"y": rng.normal(size=200), "x": rng.normal(size=200), "state": state})
    model = rp.ols("y ~ treated + x")
    few = rs.bootstrap_test(data.assign(treated=1 * (state < 3)), model, groups="state", **FEW)
    assert [note for note in few.notes if "Too few groups bear on treated for" in note]
    many = rs.bootstrap_test(data.assign(treated=state % 2), model, groups="state", **FEW)
    assert not [note for note in many.notes if "groups" in note]


def test_a_note_says_when_one_cluster_dominates():
    data, model = grunfeld.load_pandas().data, rp.ols("invest ~ value + capital | firm + year")
    test = rs.bootstrap_test(data, model, groups="firm", **FEW)
    assert [note for note in test.notes if "most of the information on value, capital" in note]
    cautious = rs.bootstrap_test(data, model, groups="firm", alternative="interval", **FEW)
    low, high = rs.bootstrap(data, model, groups="firm", **FEW).confidence_interval()
    assert ((cautious.pvalue > 0.05) == ((low < 0) & (high > 0))).all()


def clustered(rng, count, size=15):
    """Two arms of whole clusters that do not differ, with the rows in no order."""
    cluster = rng.permutation(np.arange(count).repeat(size))
    y = 0.6 * rng.normal(size=count)[cluster] + rng.normal(size=len(cluster))
    columns = {"y": np.exp(y), "kind": np.digitize(y, [-0.5, 0.7]), "arm": cluster % 2}
    return pd.DataFrame(columns).assign(cluster=cluster)


def test_chi_square_of_clusters_counts_every_pattern_of_their_signs(rng):
    data = clustered(rng, 7).iloc[:90]
    test = rs.bootstrap_test(data, rp.chi_square("kind ~ arm"), groups="cluster")
    counts = pd.crosstab(data.cluster, data.kind).to_numpy()
    fitted = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    null = []
    for signs in product([1, -1], repeat=7):
        flipped = fitted + np.c_[[*signs]] * (counts - fitted)
        table = np.array([flipped[::2].sum(axis=0), flipped[1::2].sum(axis=0)])
        expected = stats.contingency.expected_freq(table)
        null.append(((table - expected) ** 2 / expected).sum())
    assert test.exact and test.statistic == pytest.approx(null[0])
    assert np.sort(test.null_distribution) == pytest.approx(np.sort(null))


@pytest.mark.parametrize(
    ("effect", "sizes", "least", "most"),
    [(0, (15, 16), 0.04, 0.15), (0, (3, 40), 0.04, 0.15), (0.6, (15, 16), 0.5, 1)],
    ids=["size", "size with uneven clusters", "power"],
)
def test_chi_square_does_not_take_strata_for_noise(rng, effect, sizes, least, most):
    def pvalue():
        cluster = np.arange(32).repeat(rng.integers(*sizes, 32))
        data = pd.DataFrame({"cluster": cluster, "arm": cluster % 2, "region": cluster // 8})
        y = data.region + effect * data.arm + 0.4 * rng.normal(size=32)[cluster]
        data["kind"] = np.digitize(y + rng.normal(size=len(y)), [1, 2.2])
        statistic = rp.chi_square("kind ~ arm")
        return rs.bootstrap_test(data, statistic, groups="cluster", strata="region", **FEW).pvalue

    assert least < np.mean([pvalue() <= 0.1 for _ in range(120)]) <= most


@pytest.mark.parametrize(
    "statistic",
    [rp.chi_square("kind ~ arm"), rp.ks("y ~ arm"), rp.logrank("y ~ arm")],
    ids=lambda statistic: statistic.name,
)
def test_an_upper_tail_holds_its_size_with_few_clusters(rng, statistic):
    """Drawing the clusters rejects about twice as often."""
    tests = (
        rs.bootstrap_test(clustered(rng, 10), statistic, groups="cluster", **FEW)
        for _ in range(200)
    )
    assert 0.04 < np.mean([test.pvalue <= 0.1 for test in tests]) < 0.15


def test_logrank_of_clusters_in_both_arms_counts_the_signs_of_their_excess_events(rng):
    data = clustered(rng, 7, 8).assign(died=rng.integers(2, size=56))
    data["arm"] = data.groupby("cluster").cumcount() % 2
    test = rs.bootstrap_test(data, rp.logrank("y ~ arm", event="died"), groups="cluster")
    at_risk = data.y.to_numpy()[:, None] >= data.y[data.died == 1].to_numpy()
    excess = data.died - (at_risk / at_risk.sum(axis=0)).sum(axis=1)
    gaps = (excess * (2 * data.arm - 1)).groupby(data.cluster).sum()
    null = (np.array([*product([1, -1], repeat=7)]) @ gaps.to_numpy()) ** 2
    assert test.exact and test.pvalue == np.mean(null >= null[0] * (1 - 1e-9))


@pytest.mark.parametrize("statistic", [rp.ks, rp.logrank, rp.levene], ids=["ks", "rank", "levene"])
@pytest.mark.parametrize("strata", [None, "region"], ids=["in both arms", "in strata"])
def test_signs_of_scores_hold_their_size_and_have_power(rng, statistic, strata):
    def rejects(ratio):
        data = clustered(rng, 12)
        data["region"] = data.cluster // 4
        if strata is None:
            data["arm"] = 1 * (rng.random(180) < 0.3)
        data["y"] *= ratio**data.arm * 1.3**data.region
        design = {"groups": "cluster", "strata": strata}
        return rs.bootstrap_test(data, statistic("y ~ arm"), **design, **FEW).pvalue <= 0.1

    assert 0.02 < np.mean([rejects(1) for _ in range(150)]) < 0.15
    assert np.mean([rejects(5) for _ in range(20)]) > 0.7


@pytest.mark.parametrize("usual", [1, 3, 5])
def test_ks_of_clusters_holds_its_size_when_nearly_all_ratings_are_one_value(rng, usual):
    def pvalue():
        cluster = np.arange(60).repeat(50)
        y = np.where(rng.random(3000) < 0.015, rng.integers(1, 6, 3000), usual)
        data = pd.DataFrame({"cluster": cluster, "arm": cluster % 2, "y": y})
        return rs.bootstrap_test(data, rp.ks("y ~ arm"), groups="cluster", **FEW).pvalue

    assert 0.02 < np.mean([pvalue() <= 0.1 for _ in range(100)]) < 0.18


def test_scores_that_show_nothing_give_no_evidence(rng):
    blind = replace(rp.ks("y ~ arm"), scores=lambda values, groups: np.ones((len(values), 1, 1)))
    assert rs.bootstrap_test(clustered(rng, 60), blind, groups="cluster", **FEW).pvalue == 1


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_sample_of_four_clusters_is_permuted_or_else_noted(rng, weights):
    data = clustered(rng, 60).assign(w=rng.uniform(1, 2, 900))
    data["arm"] = data.cluster < 4
    data["kind"] = rng.random(900) < np.where(data.arm, 0.95, 0.05)
    statistic, design = rp.chi_square("kind ~ arm"), {"groups": "cluster", "weights": weights}
    test = rs.bootstrap_test(data, statistic, **design, seed=1)
    assert test.pvalue == rs.permutation_test(data, statistic, **design, seed=1).pvalue < 0.001

    data = data.assign(cluster=np.arange(900) % 5)
    test = rs.bootstrap_test(data, statistic, **design)
    assert test.pvalue == 2 / 32 and "a p-value of 0.062" in " ".join(test.notes)


@pytest.mark.parametrize("formula", ["y ~ x + twice + z", "y ~ x + first"])
def test_an_inverted_test_leaves_out_coefficients_that_it_cannot_test(rng, formula):
    data = clustered(rng, 24, 4).assign(x=rng.normal(size=96), z=rng.normal(size=96))
    data = data.assign(twice=2 * data.x, first=1 * (data.cluster == 0))
    test = rs.bootstrap_test(data, rp.ols(formula), groups="cluster", alternative="interval", **FEW)
    low, high = test.confidence_interval()
    assert test.pvalue.notna().sum() == 1
    assert ((test.pvalue > 0.05) == ((low < 0) & (high > 0))).all()
