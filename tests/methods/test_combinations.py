"""Models and statistics in combinations with tests, intervals and schemes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

RUN = {"n_resamples": 199, "seed": 1, "workers": 1}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 4)), columns=["x", "z", "w", "noise"])
    table = table.assign(site=np.arange(120) % 12, g=rng.choice([*"abc"], 120))
    table["arm"], table["time"] = rng.choice([*"AB"], 120), rng.gamma(4, size=120)
    table["e"] = table.w + rng.normal(size=120)
    table["y"] = table.x + table.e / 2 + rng.normal(size=120)
    return table.assign(sick=table.x + rng.logistic(size=120) > 0)


@pytest.mark.parametrize(
    "model",
    [
        rp.logistic("sick ~ x + g"),
        rp.glm("time ~ x + z", "gamma", "log"),
        rp.iv("y ~ e + x", instruments="w + x"),
        rp.iv("y ~ e + x | site", instruments="w + z + x"),
    ],
    ids=lambda model: model.name,
)
def test_a_well_determined_coefficient_has_a_test_interval_like_the_bootstraps(data, model):
    low, high = rs.bootstrap_test(data, model, **RUN).confidence_interval()
    errors = rs.bootstrap(data, model, **RUN).standard_error[low.index]
    np.testing.assert_allclose(high - low, 2 * 1.96 * errors, rtol=0.35)


def test_a_far_value_of_an_exogenous_coefficient_is_rejected(data):
    model = rp.iv("y ~ e + x", instruments="w + x", terms="x")
    for null in -1000, 1000:
        assert rs.bootstrap_test(data, model, null_value=null, **RUN).pvalue["x"] == 1 / 200


@pytest.mark.parametrize(
    "statistic",
    [
        rp.r_squared("noise ~ x + z"),
        rp.f_stat("noise ~ x + z"),
        rp.anova("noise ~ g"),
        rp.ks("noise ~ arm"),
        rp.logrank("time ~ arm"),
        rp.chi_square("g ~ arm"),
    ],
    ids=lambda statistic: statistic.name,
)
def test_a_null_value_of_0_is_no_effect_for_a_statistic_that_is_never_negative(data, statistic):
    given = rs.bootstrap_test(data, statistic, null_value=0, **RUN).pvalue
    assert given == rs.bootstrap_test(data, statistic, **RUN).pvalue > 0.02


@pytest.mark.parametrize("response", ["g", "sick"])
def test_a_bootstrap_test_of_chi_square_allows_for_clusters(data, response):
    wanted = stats.chi2_contingency(pd.crosstab(data[response], data.arm), correction=False).pvalue
    statistic, run = rp.chi_square(f"{response} ~ arm"), RUN | {"n_resamples": 1999}
    assert rs.bootstrap_test(data, statistic, **run).pvalue == pytest.approx(wanted, abs=0.05)
    copies = pd.concat([data.reset_index()] * 4)
    clustered = rs.bootstrap_test(copies, statistic, groups="index", **run)
    assert clustered.pvalue == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize("formula", ["y ~ x + z", "np.log(time) ~ x | site"])
@pytest.mark.parametrize(
    "design", [{"scheme": "residual"}, {"scheme": "wild"}, {"scheme": "wild", "groups": "site"}]
)
def test_a_function_of_a_regression_takes_its_new_responses(data, formula, design):
    plain = rs.bootstrap(data, rp.ols(formula), **design, **RUN)
    derived = rs.bootstrap(data, rp.derive(np.exp, rp.ols(formula)), **design, **RUN)
    np.testing.assert_allclose(derived.distribution, np.exp(plain.distribution))
    pd.testing.assert_frame_equal(derived.resample(3), plain.resample(3))
    assert any("too narrow" in note for note in derived.notes) == ("groups" in design)


def test_a_dot_among_the_instruments_is_the_formulas_terms(data):
    table = data[["y", "e", "x", "w"]].rename(columns={"x": "a . b"})
    wanted = rs.evaluate(table, rp.iv("y ~ e + `a . b`", instruments="w + `a . b`"))
    for formula in "y ~ e + `a . b`", "y ~ . - w":
        found = rs.evaluate(table, rp.iv(formula, instruments=". - e + w"))
        pd.testing.assert_series_equal(found, wanted)


@pytest.mark.parametrize(
    ("model", "formula"), [(rp.logistic, "sick ~ x + g + z"), (rp.ols, "y ~ x + g + z")]
)
def test_marginal_effects_keep_to_the_models_terms(data, model, formula):
    every = rs.evaluate(data, rp.marginal_effects(model(formula)))
    some = rs.evaluate(data, rp.marginal_effects(model(formula, terms=["g", "z"])))
    pd.testing.assert_series_equal(some, every.drop("x"))


@pytest.mark.parametrize(
    "statistic", [rp.kaplan_meier("time", at=3), rp.metric("mse", "time", "x")]
)
def test_durations_are_not_read_as_numbers_of_some_unit(data, statistic):
    with pytest.raises(rs.InputError, match="'time' holds dates or times"):
        rs.evaluate(data.assign(time=pd.to_timedelta(data.time, "D")), statistic)


def test_a_metric_names_its_positive_class_unless_that_is_1(data):
    table = pd.DataFrame({"truth": data.sick * 1, "guess": (data.x > 0) * 1})
    statistic = rp.metric("recall", "truth", "guess")
    assert rs.bootstrap(table, statistic, **RUN).notes == []
    assert rs.bootstrap(table + 1, statistic, **RUN).notes == ["The positive class is 2."]


def test_a_panel_whose_units_are_in_its_index_is_told_so(data):
    with pytest.raises(rs.InputError, match=r"'site' is in the index.*reset_index"):
        rs.evaluate(data.set_index("site"), rp.ols("y ~ x | site"))


def test_instruments_keep_their_own_test_with_strata_and_inside_other_statistics(data):
    model = rp.iv("y ~ x + e", instruments="x + noise", terms="e")
    wanted = rs.bootstrap_test(data, model, **RUN)
    for statistic, strata in (model, "g"), ({"a": model}, "g"), (rp.derive(np.exp, model), None):
        found = rs.bootstrap_test(data, statistic, strata=strata, **RUN)
        np.testing.assert_allclose(found.statistic, wanted.statistic)
        np.testing.assert_allclose(found.pvalue, wanted.pvalue, atol=0.15)


@pytest.mark.parametrize("strata", [None, "g"])
def test_a_regression_is_tested_beside_a_test_statistic(data, strata):
    both = {"a": rp.ols("y ~ x"), "b": rp.t_stat("y")}
    found = rs.bootstrap_test(data, both, strata=strata, **RUN).statistic
    assert found["b"] == pytest.approx(stats.ttest_1samp(data.y, 0).statistic, rel=0.05)
    assert found["a: x"] > 5


def test_a_bootstrap_test_of_logrank_keeps_the_order_of_each_groups_times(data):
    table = data.assign(died=data.sick, arm=data.site % 2)
    statistic = rp.logrank("time ~ arm", event="died")
    test = rs.bootstrap_test(table, statistic, groups="site", scheme="iid", **RUN)
    assert any("rs.permutation_test" in note for note in test.notes)
    groups = [rows[["time", "died"]].to_numpy(float) for _, rows in table.groupby("arm")]
    for before, after in zip(groups, statistic.impose_null(*groups)):
        np.testing.assert_array_equal(before[:, 0].argsort(), after[:, 0].argsort())
