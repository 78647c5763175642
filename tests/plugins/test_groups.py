import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp


def classical(data, plugin):
    test = rs.permutation_test(data, plugin, n_resamples=1)
    return test.statistic, test.classical_pvalue


def split(reference, response, by):
    """The counties, and a formula whose first group is those above the mean of `by`."""
    cdc = pd.read_csv(reference / "cdc_complete.csv")
    return cdc, f"{response} ~ I({by} <= {cdc[by].mean()})"


@pytest.mark.parametrize(
    ("response", "by"), [("diabetic", "obese"), ("diabetic", "inactive"), ("obese", "inactive")]
)
def test_county_t_tests(reference, expected, response, by):
    cdc, formula = split(reference, response, by)
    wanted = expected[f"cdc_t_{response}_by_{by}"]["value"]
    for name, equal_var in ("welch", False), ("student", True):
        found = classical(cdc, rp.t_stat(formula, equal_var=equal_var))
        np.testing.assert_allclose(found, [wanted[name]["t"], wanted[name]["p"]], rtol=1e-8)
    for plugin in rp.mean_difference, rp.cohens_d:
        assert rs.evaluate(cdc, plugin(formula)) == pytest.approx(wanted[plugin.__name__], rel=1e-8)


def test_county_levene_and_mann_whitney(reference, expected):
    cdc, formula = split(reference, "diabetic", "obese")
    for center, wanted in expected["cdc_levene"]["value"].items():
        found = classical(cdc, rp.levene(formula, center=center))
        np.testing.assert_allclose(found, [wanted["w"], wanted["p"]], rtol=1e-8)
    wanted = expected["cdc_mann_whitney"]["value"]
    found = classical(cdc, rp.mann_whitney(formula))
    np.testing.assert_allclose(found, [wanted["u"], wanted["p"]], rtol=1e-8)


def test_crabs(reference, expected):
    crabs = pd.read_csv(reference / "crab_molt.csv")
    sizes, wanted = (crabs.postsz, crabs.presz), expected["crab_mean_difference"]["value"]
    assert rs.evaluate(sizes, "mean_difference") == pytest.approx(wanted["difference"], rel=1e-8)
    assert rs.evaluate(sizes, "cohens_d") == pytest.approx(wanted["cohens_d"], rel=1e-8)
    for name, equal_var in ("crab_welch", False), ("crab_student", True):
        wanted = expected[name]["value"]
        found = classical(sizes, rp.t_stat(equal_var=equal_var))
        np.testing.assert_allclose(found, [wanted["t"], wanted["p"]], rtol=1e-8)
    paired = expected["crab_paired"]["value"]
    assert rs.evaluate(sizes, rp.t_stat(paired=True)) == pytest.approx(paired["t"], rel=1e-8)
    growth = rs.bootstrap(sizes, rp.mean_difference(paired=True), seed=1)
    assert [*growth.confidence_interval()] == pytest.approx(paired["ci"], abs=0.02)
    test = rs.permutation_test(sizes, "mean_difference", alternative="greater", seed=1)
    assert test.pvalue == pytest.approx(expected["crab_permutation"]["value"]["p"])


@pytest.mark.parametrize("name", ["t_stat", "cohens_d", "anova", "levene", "mean_difference"])
def test_a_large_offset_changes_nothing(name):
    x, y = np.array([1.0, 2, 3, 6]), np.array([4.0, 7, 8, 19, 5])
    near, far = (rs.permutation_test((x + c, y + c), name) for c in (0, 1e12))
    np.testing.assert_allclose(far.null_distribution, near.null_distribution, atol=1e-9)


@pytest.mark.parametrize(
    "plugin",
    [rp.t_stat(), rp.t_stat(equal_var=True), rp.t_stat(trim=0.2), rp.cohens_d(), rp.anova()],
)
def test_constant_groups_give_an_infinite_statistic_or_none(plugin):
    test = rs.permutation_test(([0.7] * 6, [0.1] * 7), plugin, alternative="greater")
    assert (test.statistic, test.classical_pvalue) == (np.inf, 0)
    assert np.isnan(rs.evaluate(([0.1] * 6, [0.1] * 7), plugin))


def test_values_that_differ_by_rounding_alone_are_equal():
    assert rs.evaluate(([0.3, 0.2, 0.8], [0.2, 0.1, 0.7]), rp.t_stat(paired=True)) == np.inf
    for center in "median", "mean":
        assert np.isnan(rs.evaluate(([0.1, 0.2], [0.2, 0.3]), rp.levene(center=center)))


def test_a_transformed_response_is_refused_only_where_it_must_be_shifted(rng):
    table = pd.DataFrame({"y": rng.gamma(2, size=20), "g": [0, 1] * 10})
    plugin = rp.levene("np.log(y) ~ g")
    wanted = stats.levene(np.log(table.y[::2]), np.log(table.y[1::2])).statistic
    assert rs.bootstrap(table, plugin, n_resamples=9).estimate == pytest.approx(wanted)
    with pytest.raises(rs.InputError, match="inside a transform"):
        rs.permutation_test(table, plugin)


def test_tiny_groups():
    x, y = [4.0], [1.0, 2.0, 2.5]
    assert np.isnan(rs.evaluate((x, y), "t_stat"))
    student = stats.ttest_ind(x, y)
    assert classical((x, y), rp.t_stat(equal_var=True)) == pytest.approx(tuple(student))
    assert rs.evaluate(([0.1, 0.4], [0.2, 1.3]), "levene") == np.inf


@pytest.mark.parametrize(
    ("data", "plugin", "words"),
    [
        ([1, 2, 4], rp.t_stat(mu=2), "the distribution is symmetric about 2"),
        (([1, 2], [3, 5]), rp.t_stat(), "the means are equal"),
        (([1, 2], [3, 5]), rp.t_stat(paired=True), "the values of a pair are exchangeable"),
        (([1, 2], [3, 5]), rp.t_stat(equal_var=True), "the samples come from one distribution"),
        (([1, 2], [3, 5]), rp.mean_difference(), "the samples come from one distribution"),
    ],
)
def test_the_null_hypothesis_is_stated(data, plugin, words):
    assert rs.permutation_test(data, plugin).null == words


def test_several_columns_are_each_one_sample(rng):
    table = pd.DataFrame(rng.normal(size=(12, 2)), columns=["a", "b"])
    test = rs.permutation_test(table, rp.t_stat(["a", "b"]))
    np.testing.assert_allclose(test.statistic, stats.ttest_1samp(table, 0).statistic)


def test_levene_ignores_the_groups_locations(rng):
    x, y = rng.normal(size=20), rng.normal(size=25)
    near, far = (
        rs.permutation_test((x + c, y), "levene", n_resamples=499, seed=1) for c in (0, 50)
    )
    assert near.pvalue == far.pvalue


@pytest.mark.parametrize("name", ["anova", "levene"])
def test_the_bootstrap_test_imposes_its_null(name, rng):
    groups = tuple(rng.normal(k, k, 150) for k in (1, 2, 3))
    test = rs.bootstrap_test(groups, name, n_resamples=499, seed=1)
    assert test.null_distribution.mean() == pytest.approx(1, abs=0.2)
    assert test.pvalue == 1 / 500


@pytest.mark.slow
@pytest.mark.parametrize("call", [rs.permutation_test, rs.bootstrap_test])
def test_welch_holds_its_size_under_unequal_variances(call, rng):
    """The small group has the large spread. Three binomial errors of 400 tests at 5% are 3.3%."""
    sets = [(rng.normal(0, 3, 100), rng.normal(0, 1, 300)) for _ in range(400)]
    tests = [call(data, "t_stat", n_resamples=199, seed=rng, workers=1) for data in sets]
    assert 0.017 <= np.mean([test.pvalue <= 0.05 for test in tests]) <= 0.083
    assert np.mean([stats.ttest_ind(*data).pvalue <= 0.05 for data in sets]) > 0.15


@pytest.mark.parametrize(
    ("inner", "form"), [("std", rs.Moments), (np.median, rs.Quantile), ("trimmed_mean", rs.Sorted)]
)
def test_a_difference_keeps_the_fast_form(inner, form):
    assert type(rp.difference(inner)) is form


def test_a_difference_of_means_has_welchs_error(rng):
    data = rng.normal(size=15), rng.normal(size=22)
    ours, welchs = (
        rs.bootstrap(data, plugin, n_resamples=199, seed=1).confidence_interval(
            method="studentized"
        )
        for plugin in (rp.difference("mean"), rp.mean_difference())
    )
    assert [*ours] == pytest.approx([*welchs])


def test_a_difference_of_regressions_follows_the_levels_order():
    table = pd.DataFrame({"x": [1, 2, 3] * 2, "y": [1, 2, 3, 4, 7, 10], "g": list("aaabbb")})
    table["g"] = pd.Categorical(table.g, ["b", "a"])
    found = rs.evaluate(table, rp.difference(rp.ols("y ~ x"), by="g"))
    assert found.to_dict() == pytest.approx({"Intercept": 1, "x": 2})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.t_stat(trim=-0.1), "trim=-0.1"),
        (lambda: rp.t_stat(mu=np.nan), "mu=nan"),
        (lambda: rp.t_stat(sigma=0), "sigma=0"),
        (lambda: rp.t_stat(sigma=1, trim=0.1), "Leave out"),
        (lambda: rp.t_stat(paired="yes"), "paired='yes'"),
        (lambda: rp.t_stat("np.log(y) ~ g", paired=True), "plain column"),
        (lambda: rp.levene(center="mode"), "center='mode'"),
        (lambda: rp.difference("anova"), "already compares"),
        (lambda: rp.difference(rp.mean("y")), "another column"),
        (lambda: rs.evaluate([1, 2], rp.t_stat(sigma=(1, 2))), "independent samples"),
        (lambda: rs.evaluate([1, 2], rp.t_stat(paired=True)), "two columns"),
        (lambda: rs.evaluate({"y": [1, 2], "g": [0, 0]}, rp.t_stat("y ~ g")), "takes 2 groups"),
        (lambda: rs.permutation_test(([1, 2], [3, 5]), "levene", permute="signs"), "nothing"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()


@pytest.mark.filterwarnings("error")
def test_an_infinite_jackknife_value_raises_no_warning():
    result = rs.bootstrap(([0, 0, 1], [3, 3, 3]), "anova", n_resamples=40, seed=1)
    assert np.isinf(result.distribution).any()
