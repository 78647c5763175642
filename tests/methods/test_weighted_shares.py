"""Bootstrap tests that weighted groups have the same shares, distribution or survival."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

STATISTICS = [rp.chi_square("kind ~ arm"), rp.ks("y ~ arm"), rp.logrank("y ~ arm")]


def survey(rng, psus, size=12, effect=0.0):
    """The arms are alike in the population, but the second's high values are sampled more often."""
    psu = np.arange(psus).repeat(size)
    arm = rng.integers(2, size=len(psu))
    own = rng.normal(size=len(psu)) + 0.5 * arm
    y = own + 0.5 * rng.normal(size=psus)[psu] + psu // 2 % 2 + effect * arm
    columns = {"y": np.exp(y), "kind": np.digitize(y, [0, 1]), "arm": arm, "psu": psu}
    return pd.DataFrame(columns).assign(stratum=psu // 2, w=np.exp(arm * (0.125 - 0.5 * own)))


def test_weighted_chi_square_counts_every_pattern_of_its_clusters_signs(rng):
    data = survey(rng, 7)
    test = rs.bootstrap_test(data, STATISTICS[0], groups="psu", weights="w")
    scaled = data.w / data.groupby("arm").w.transform("mean")
    counts = np.zeros((7, 2, 3))
    np.add.at(counts, (data.psu, data.arm, data.kind), scaled)
    fitted = counts.sum(axis=2, keepdims=True) * counts.sum(axis=(0, 1)) / counts.sum()
    null = []
    for signs in product([1, -1], repeat=7):
        table = fitted.sum(axis=0) + np.tensordot(signs, counts - fitted, 1)
        expected = stats.contingency.expected_freq(table)
        null.append(((table - expected) ** 2 / expected).sum())
    assert test.exact and test.statistic == pytest.approx(null[0])
    assert np.sort(test.null_distribution) == pytest.approx(np.sort(null))


@pytest.mark.parametrize("groups", [None, "psu"])
def test_a_large_table_of_two_by_two_has_the_p_value_of_linearisation(rng, groups):
    data = survey(rng, 400, effect=0.06).assign(high=lambda rows: 1 * (rows.kind == 2))
    test = rs.bootstrap_test(data, rp.chi_square("high ~ arm"), groups=groups, weights="w", seed=1)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": data[groups] if groups else data.index}}
    fit = smf.wls("high ~ arm", data, weights=data.w).fit(**errors)
    assert test.pvalue == pytest.approx(fit.pvalues["arm"], abs=0.02)


@pytest.mark.parametrize("statistic", STATISTICS, ids=lambda statistic: statistic.name)
@pytest.mark.parametrize("groups", [None, "psu"])
def test_weights_that_depend_on_the_response_keep_the_size(rng, statistic, groups):
    def rejects(effect):
        data = survey(rng, 24, effect=effect)
        design = {"weights": "w", "strata": "stratum", "groups": groups}
        return rs.bootstrap_test(data, statistic, **design, n_resamples=199, seed=1).pvalue <= 0.1

    assert 0.03 < np.mean([rejects(0) for _ in range(150)]) < 0.17
    assert np.mean([rejects(0.8) for _ in range(20)]) > 0.7


@pytest.mark.parametrize("statistic", STATISTICS, ids=lambda statistic: statistic.name)
def test_rows_without_weight_change_nothing_and_drawn_rows_are_refused(rng, statistic):
    data = survey(rng, 10)
    more = pd.concat([data, data.iloc[:5].assign(w=0.0, y=1e9)], ignore_index=True)
    given, padded = (
        rs.bootstrap_test(d, statistic, weights="w", groups="psu") for d in (data, more)
    )
    assert padded.statistic == pytest.approx(given.statistic)
    assert padded.pvalue == pytest.approx(given.pvalue)
    with pytest.raises(rs.InputError, match="cannot be imposed on weighted rows"):
        rs.bootstrap_test(data, statistic, weights="w", scheme="iid", null_value=0)
