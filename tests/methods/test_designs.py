"""Tests of panels, trials and pairs, against enumeration, SciPy and statsmodels."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

QUICK = {"n_resamples": 199, "seed": 1, "workers": 1}
TESTS = rs.permutation_test, rs.bootstrap_test


@pytest.fixture
def panel(rng):
    state, year = np.divmod(np.arange(60), 5)
    data = pd.DataFrame({"state": state, "year": year, "x": rng.normal(size=60)})
    data["post"] = 1.0 * (state < 6) * (year > 1)
    return data.assign(y=5 * data.post + rng.normal(size=12)[state] + rng.normal(size=60))


@pytest.fixture
def sites(rng):
    site = np.repeat(np.arange(10), [15, 9, 7, 5, 4, 4, 3, 3, 2, 2])
    x, z, noise = rng.normal(size=(3, 10))[:, site] + rng.normal(size=(3, len(site)))
    return pd.DataFrame({"site": site, "arm": site % 2, "x": x, "z": z, "y": z + noise})


def enumerated_wild_pvalue(y, x, others, site):
    """The restricted wild cluster bootstrap of Roodman and others (2019), by refitting."""
    design = np.column_stack([x, others])
    residuals = y - others @ np.linalg.lstsq(others, y)[0]
    signs = np.array(list(itertools.product([1, -1], repeat=site.max() + 1)))
    drawn, inverse = signs[:, site] * residuals, np.linalg.pinv(design)
    scores = ((drawn - drawn @ inverse.T @ design.T) * inverse[0]) @ np.eye(site.max() + 1)[site]
    t = np.abs(drawn @ inverse[0]) / np.linalg.norm(scores, axis=1)
    return np.mean(t >= t[0] * (1 - 1e-9))


@pytest.mark.parametrize(
    ("statistic", "tested", "others"),
    [
        (rp.ols("y ~ x + z"), "x", ["one", "z"]),
        (rp.mean("y"), "one", []),
        (rp.t_stat("y"), "one", []),
        (rp.mean_difference("y ~ arm"), "arm", ["one"]),
        (rp.t_stat("y ~ arm"), "arm", ["one"]),
    ],
)
def test_the_wild_cluster_test_enumerates_few_signs(sites, statistic, tested, others):
    data = sites.assign(one=1.0)
    test = rs.bootstrap_test(data, statistic, groups="site")
    wanted = enumerated_wild_pvalue(*(data[c].to_numpy() for c in ("y", tested, others, "site")))
    assert test.exact and test.n_resamples == 1024
    assert np.ravel(test.pvalue)[0] == pytest.approx(wanted)


def test_wild_replicates_of_means_can_be_rebuilt(sites):
    statistic = rp.mean_difference("y ~ arm")
    test = rs.bootstrap_test(sites, statistic, groups="site", **QUICK)
    assert rs.evaluate(test.resample(7), statistic) == pytest.approx(test.null_distribution[7])


@pytest.mark.parametrize("call", TESTS)
def test_the_dummies_of_clusters_are_not_tested(panel, call):
    formula = "y ~ post + C(state) + C(year)"
    test = call(panel, rp.ols(formula), groups="state", **QUICK)
    dummies = test.pvalue.index.str.startswith("C(state)")
    assert (test.pvalue.isna() == dummies).all() and (test.statistic.isna() == dummies).all()
    assert test.adjusted_pvalue["post"] < 0.05 and test.n_failed == 0
    fit = smf.ols(formula, panel).fit()
    robust = fit.get_robustcov_results("cluster", groups=panel.state)
    place = fit.params.index.get_loc("post")
    assert test.statistic["post"] == pytest.approx(
        fit.params["post"] / robust.cov_params()[place, place] ** 0.5
    )


def test_one_treated_cluster_has_no_pvalue_unless_the_treatment_is_shuffled(panel):
    data = panel.assign(treated=1.0 * (panel.state == 0))
    for statistic in rp.ols("y ~ treated"), rp.mean_difference("y ~ treated"):
        test = rs.bootstrap_test(data, statistic, groups="state", **QUICK)
        assert np.isnan(test.pvalue).all() and "single one of the groups" in test.notes[0]
    shuffled = rs.permutation_test(data, rp.ols("y ~ treated"), groups="state", permute="treated")
    assert shuffled.n_resamples == 12 and shuffled.pvalue["treated"] >= 1 / 12


@pytest.mark.parametrize("call", [rs.bootstrap, rs.jackknife, *TESTS])
def test_an_absorbed_term_leaves_the_others_as_they_are(panel, call):
    options = {} if call is rs.jackknife else QUICK
    data = panel.assign(area=panel.year**2)
    whole = call(data, rp.ols("y ~ x + area + C(year)"), **options)
    without = call(data, rp.ols("y ~ x + C(year)"), **options)
    rows = [result.to_frame().set_index("name").loc["x"] for result in (whole, without)]
    for column in rows[0].index.intersection(["estimate", "standard_error", "pvalue"]):
        assert rows[0][column] == pytest.approx(rows[1][column])
    assert np.isnan(whole.estimate["area"]) and whole.n_failed == without.n_failed
    assert any("do not define area" in note for note in whole.notes)


@pytest.mark.parametrize("call", TESTS)
@pytest.mark.parametrize(
    "statistic",
    [
        lambda *columns: rp.t_stat(" + ".join(columns) + " ~ arm"),
        lambda *columns: rp.t_stat(list(columns)),
        lambda *columns: rp.anova(" + ".join(columns) + " ~ arm"),
        lambda *columns: rp.correlation("z", *columns),
    ],
)
def test_a_constant_column_leaves_the_others_as_they_are(sites, call, statistic):
    data = sites.assign(dead=0.0)
    test, alone = (call(data, statistic(*c), **QUICK) for c in (["y", "dead"], ["y"]))
    assert test.pvalue.iloc[0] == pytest.approx(np.ravel(alone.pvalue)[0])
    assert test.pvalue.iloc[1:].isna().all() and test.n_failed == 0
    with pytest.raises(rs.InputError, match="cannot be computed"):
        call(data, statistic("dead"), **QUICK)


@pytest.mark.parametrize(
    ("model", "column", "names"),
    [
        (rp.ols("y ~ arm * z + x"), "arm", ["arm", "arm:z"]),
        (rp.ols("y ~ C(arm) + x"), "arm", ["C(arm)[T.1]"]),
        (rp.ols("y ~ x + np.exp(z) + `x z`"), "x", ["x"]),
        (rp.logistic("I(y > 0) ~ arm + z"), "arm", ["arm"]),
        (rp.ridge("y ~ z + arm"), "arm", ["arm"]),
        (rp.ols("y ~ arm + z"), "y", ["arm", "z"]),
    ],
)
def test_shuffling_a_column_tests_its_own_terms(sites, model, column, names):
    data = sites.assign(**{"x z": sites.x * sites.z})
    test = rs.permutation_test(data, model, permute=column, **QUICK)
    assert list(test.pvalue.index) == names
    assert test.null_distribution.shape == (199, len(names))


def test_a_shuffled_term_keeps_its_own_null_distribution(sites):
    test = rs.permutation_test(sites, rp.ols("y ~ z + arm + x"), permute="arm", **QUICK)
    refitted = smf.ols("y ~ z + arm + x", test.resample(3)).fit(cov_type="HC3")
    assert test.null_distribution[3, 0] == pytest.approx(refitted.tvalues["arm"])


@pytest.mark.parametrize("design", [{"groups": "site"}, {"strata": "arm"}])
def test_there_is_no_classical_pvalue_for_clusters_or_strata(sites, design):
    assert rs.permutation_test(sites, rp.t_stat("y"), **QUICK).classical_pvalue > 0
    for call in TESTS:
        assert call(sites, rp.t_stat("y"), **design, **QUICK).classical_pvalue is None


@pytest.fixture
def visits(rng):
    """Two measurements of eight people, and the same as a long table in a random order."""
    wide = pd.DataFrame(rng.normal(size=(8, 2)), columns=["a", "b"]).assign(id=range(8))
    return wide, wide.melt("id", var_name="visit", value_name="y").sample(frac=1, random_state=1)


def test_rows_are_paired_by_id(visits):
    wide, long = visits
    test = rs.permutation_test(long, rp.t_stat("y ~ visit", paired=True), groups="id")
    assert_allclose((test.statistic, test.classical_pvalue), stats.ttest_rel(wide.a, wide.b))
    ranks = rs.permutation_test(long, rp.wilcoxon("y ~ visit"), groups="id")
    assert ranks.pvalue == pytest.approx(stats.wilcoxon(wide.a, wide.b).pvalue)
    by_id = rs.bootstrap(long, rp.mean_difference("y ~ visit", paired=True), groups="id", **QUICK)
    by_column = rs.bootstrap(wide, rp.mean_difference(["a", "b"], paired=True), **QUICK)
    assert_allclose(by_id.distribution, by_column.distribution)


def test_an_id_without_its_partner_is_a_missing_value(visits):
    wide, long = visits
    statistic = rp.mean_difference("y ~ visit", paired=True)
    gaps = long.drop(index=0).assign(y=lambda data: data.y.mask(data.index == 9))
    with pytest.raises(rs.InputError, match="without a partner: 1"):
        rs.bootstrap(long.drop(index=0), statistic, groups="id")
    result = rs.bootstrap(gaps, statistic, groups="id", nan_policy="omit", **QUICK)
    assert result.estimate == pytest.approx((wide.a - wide.b)[2:].mean())
    with pytest.raises(rs.InputError, match="one row for each id and level"):
        rs.bootstrap(pd.concat([long, long[:1]]), statistic, groups="id")


@pytest.mark.parametrize("method", ["spearman", "kendall"])
@pytest.mark.parametrize("y", [[6, 1, 3, 5, 4, 2], [1, 2, 2, 4, 6, 6]])
def test_rank_correlations_have_their_own_exact_test(method, y):
    x, function = (
        [4, 2, 3, 6, 5, 1],
        getattr(stats, {"spearman": "spearmanr"}.get(method, "kendalltau")),
    )
    wanted = stats.permutation_test((y,), lambda y: function(x, y)[0], permutation_type="pairings")
    test = rs.permutation_test((x, y), rp.correlation(method=method))
    assert_allclose((test.statistic, test.pvalue), (wanted.statistic, wanted.pvalue), atol=1e-12)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_pearson_finds_a_line_with_one_far_point(rng, noise):
    x = np.append(rng.normal(size=14), 200)
    test = rs.permutation_test((x, noise * rng.normal(size=15) - x), "correlation", **QUICK)
    assert test.pvalue == 0.01


def test_absolute_values_are_taken_from_the_null_value():
    low, high = [1, 2, 4, 3, 7], [5, 6, 8, 9, 10, 11]
    test = rs.permutation_test((low, high), "mann_whitney", alternative="absolute")
    assert test.pvalue == pytest.approx(stats.mannwhitneyu(low, high).pvalue)
    changes = [-5, -4, -3, 1, -2, -6, 0]
    test = rs.permutation_test(changes, "wilcoxon", alternative="absolute")
    assert test.pvalue == pytest.approx(stats.wilcoxon(changes[:-1]).pvalue)


@pytest.mark.parametrize("call", TESTS)
def test_a_clustered_anova_of_many_levels_is_answered(rng, call):
    row = np.arange(20_000)
    data = pd.DataFrame({"y": rng.normal(size=len(row)), "g": row // 10, "c": row // 2})
    result = call(data, rp.anova("y ~ g"), groups="c", n_resamples=1, seed=1, workers=1)
    assert result.estimate == pytest.approx(stats.f_oneway(*data.y.to_numpy().reshape(-1, 10))[0])


def test_too_many_correlations_are_refused_before_any_is_computed(rng):
    with pytest.raises(rs.InputError, match="of 17,997,000 numbers"):
        rs.bootstrap(rng.normal(size=(5, 6000)), "correlation")


def test_a_value_that_only_resamples_define_has_no_error():
    def statistic(values):
        return {
            "mean": values.mean(),
            "repeated": pd.Series(values).pipe(lambda s: s[s.duplicated()].mean()),
        }

    result = rs.bootstrap(np.arange(12.0), statistic, **QUICK)
    assert result.standard_error.isna().tolist() == [False, True]
