"""What the engine makes of a score: fits, errors, the jackknife and tests."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_statistic

FEW = {"n_resamples": 8, "seed": 1, "workers": 1}


def design(d):
    return np.column_stack([np.ones(len(d)), d.age, d.x])


POISSON = rs.Equations(
    columns=["visits", "age", "x"],
    features=lambda d: np.column_stack([d.visits, design(d)]),
    score=lambda rows, theta: (rows[:, 0] - np.exp(rows[:, 1:] @ theta))[:, None] * rows[:, 1:],
    start=[0, 0, 0],
    names=["Intercept", "age", "x"],
)
GLM = rp.glm("visits ~ age + x", "poisson")


def jacobian(rows, theta):
    x = rows[:, 1:]
    return -np.exp(x @ theta)[:, None, None] * x[:, :, None] * x[:, None]


def patients(rng, n=150, sites=15, effect=0.0):
    age, site = rng.uniform(20, 80, n), np.arange(n) % sites
    x = (age - 50) / 30 + rng.normal(size=n)
    visits = rng.poisson(np.exp(0.02 * age + effect * x) * rng.gamma(1, size=n))
    return pd.DataFrame({"visits": visits, "age": age, "x": x, "site": site})


def reference(d, **options):
    return sm.GLM(d.visits.to_numpy(), design(d), sm.families.Poisson()).fit(tol=1e-13, **options)


@pytest.mark.parametrize("form", [POISSON, replace(POISSON, jacobian=jacobian)], ids=["", "exact"])
@pytest.mark.parametrize(("unit", "count"), [(1, 1), (1e6, 1), (1e-6, 10**5)])
def test_a_score_alone_gives_fits_and_errors_in_any_units(rng, form, unit, count):
    data = patients(rng)
    scaled = data.assign(age=data.age * unit, visits=data.visits * count)
    result = rs.bootstrap(scaled, form, method="studentized", **FEW)
    drawn = result.resample(3)
    fit = reference(drawn.assign(age=drawn.age / unit), cov_type="HC0")
    assert result.route == "weights"
    assert_allclose(result.distribution[3] * [1, unit, 1], fit.params, rtol=1e-8)
    assert_allclose(result.errors[4] * [1, unit, 1], fit.bse, rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{"groups": "site"}, {"scheme": "bayesian"}, {"strata": "site"}]
)
def test_a_score_gives_the_replicates_and_intervals_of_the_built_in_model(rng, options):
    data = patients(rng, sites=6)
    ours, built_in = (rs.bootstrap(data, form, **FEW, **options) for form in (POISSON, GLM))
    assert_allclose(ours.distribution, built_in.distribution, rtol=1e-8)
    assert_allclose([*ours.confidence_interval()], [*built_in.confidence_interval()], rtol=1e-6)


def test_equations_keep_the_contract_and_their_bits(rng):
    data = patients(rng)
    check_statistic(POISSON, data)
    for form in POISSON, GLM:
        whole = rs.bootstrap(data, form, n_resamples=200, seed=1, workers=2)
        parts = rs.bootstrap(data, form, n_resamples=70, seed=1, workers=1).extend(130)
        assert_array_equal(parts.distribution, whole.distribution)


def test_equations_may_come_in_any_order_and_need_not_be_a_gradient(rng):
    z, u = rng.normal(size=(2, 200))
    x = z + u + rng.normal(size=200)
    rows = np.column_stack([1 + 0.3 * x + u, x, z])

    def score(rows, theta):
        residuals = rows[:, 0] - theta[0] - theta[1] * rows[:, 1]
        return np.column_stack([residuals * (rows[:, 2] - rows[:, 2].mean()), residuals])

    form = rs.Equations(score=score, start=[0, 0], names=["a", "b"])
    slope = np.cov(z, rows[:, 0])[0, 1] / np.cov(z, x)[0, 1]
    assert_allclose(rs.evaluate(rows, form)["b"], slope)
    test = rs.permutation_test(rows, form, n_resamples=999, seed=1)
    assert (test.pvalue < 0.05).all() and (test.statistic > 0).all()


def test_one_parameter_is_a_scalar_whose_test_flips_the_signs():
    values = np.array([3.0, -1, 4, 1.5, 5, 9, -2, 6])
    form = rs.Equations(score=lambda x, theta: x[:, 0] - theta[0], start=[0])
    assert rs.evaluate(values, form) == pytest.approx(values.mean())
    assert rs.evaluate(values + 1e9, form) == pytest.approx(values.mean() + 1e9, abs=1e-6)
    test, mean = (rs.permutation_test(values, each) for each in (form, "mean"))
    assert test.exact and test.pvalue == mean.pvalue
    assert rs.permutation_test(values + 2, replace(form, null_value=2)).pvalue == mean.pvalue


def test_separation_and_a_level_that_is_not_drawn_fail(rng):
    x = np.column_stack([np.ones(30), rng.normal(size=30), np.arange(30) > 2])
    rows = np.column_stack([np.arange(30) % 2, x])
    form = rs.Equations(
        score=lambda r, theta: (r[:, 0] - expit(r[:, 1:] @ theta))[:, None] * r[:, 1:],
        start=[0, 0, 0],
    )
    result = rs.bootstrap(rows, form, n_resamples=60, seed=1)
    classes = [len({*drawn[drawn[:, 3] == 0, 0]}) for drawn in map(result.resample, range(60))]
    assert {*classes} == {0, 1, 2}
    assert_array_equal(np.isnan(result.distribution).all(axis=1), np.less(classes, 2))


@pytest.mark.parametrize("form", [POISSON, GLM, rp.marginal_effects(GLM)], ids=str)
@pytest.mark.parametrize("options", [{}, {"groups": "site"}, {"strata": "half"}], ids=str)
def test_the_jackknife_of_large_data_needs_few_refits(rng, form, options):
    data = patients(rng, 5000, sites=2500).assign(half=np.arange(5000) % 2)
    data.loc[0, ["x", "visits"]] = 9, 400
    result = rs.jackknife(data, form, **options)
    assert result.route == "deletions"
    for i in range(3):
        weights = 1.0 * (data.site != i if "groups" in options else data.index != i)
        if "strata" in options:
            weights[data.half == i % 2] *= 2500 / 2499
        fit = weighted(data, weights)
        effects = fit.params[1:] * np.average(fit.fittedvalues, weights=weights)
        moved = (fit.params if len(result.estimate) == 3 else effects) - result.estimate
        error = result.distribution[i] - result.estimate - moved
        assert error.abs().max() < (2e-4 if len(moved) == 3 else 5e-3) * moved.abs().max()


def weighted(data, weights):
    family = sm.families.Poisson()
    return sm.GLM(data.visits.to_numpy(), design(data), family, var_weights=weights).fit(tol=1e-13)


def null_fit(data):
    """The fit without x: its hat matrix, x made orthogonal to its design, and its residuals."""
    fit = sm.GLM(data.visits.to_numpy(), design(data)[:, :2], sm.families.Poisson()).fit(tol=1e-13)
    scaled = design(data) * np.sqrt(fit.mu)[:, None]
    hat = scaled[:, :2] @ np.linalg.pinv(scaled[:, :2])
    return hat, scaled[:, 2] - hat @ scaled[:, 2], fit.resid_pearson


def test_a_glm_permutes_the_pearson_residuals_of_the_fit_without_the_term(rng):
    data = patients(rng, 7).assign(visits=[3, 1, 8, 2, 0, 5, 4])
    hat, x, residuals = null_fit(data)
    moved = np.array([*itertools.permutations(residuals)]) @ (np.eye(7) - hat)
    z = moved @ x / np.sqrt(moved**2 @ (x**2 / (1 - hat.diagonal())))
    test = rs.permutation_test(data, rp.glm("visits ~ age + x", "poisson", terms="x"))
    assert test.exact
    assert_allclose(test.statistic, z[0])
    assert_allclose(np.sort(test.null_distribution[:, 0]), np.sort(z), atol=1e-9)
    with pytest.raises(rs.InputError, match="permute="):
        test.resample(0)


@pytest.mark.parametrize("form", [POISSON, GLM], ids=str)
def test_whole_clusters_change_the_signs_of_their_scores(rng, form):
    data = patients(rng, 80, sites=8)
    hat, x, residuals = null_fit(data)
    signs = np.array([*itertools.product([1, -1], repeat=8)])[:, data.site]
    totals = (signs * residuals) @ (np.eye(80) - hat) * x @ np.eye(8)[data.site]
    z = totals.sum(axis=1) / np.linalg.norm(totals, axis=1)
    options = {"groups": "site"}
    wild = rs.bootstrap_test(data, form, scheme=rs.Wild("rademacher"), **options)
    for test in rs.permutation_test(data, form, **options), wild:
        assert_allclose(test.statistic["x"], z[0], rtol=1e-6)
        assert_allclose(np.sort(test.null_distribution[:, -1]), np.sort(z), atol=1e-6)


def test_few_clusters_are_tested_by_the_interval_and_one_treated_cluster_by_nothing(rng):
    data = patients(rng, 100, sites=5, effect=0.4)
    test = rs.bootstrap_test(data, GLM, groups="site", **FEW)
    interval = rs.bootstrap(data, GLM, groups="site", **FEW).confidence_interval(
        1 - test.pvalue["x"]
    )
    assert interval.low["x"] == pytest.approx(0, abs=1e-6)
    lone = patients(rng, 300, sites=20).assign(x=lambda d: 1 * (d.site == 0))
    for call in rs.bootstrap_test, rs.permutation_test:
        pvalues = call(lone, GLM, groups="site", **FEW).pvalue
        assert np.isnan(pvalues["x"]) and pvalues["age"] > 0


@pytest.mark.parametrize("alternative", [None, "interval"])
def test_terms_that_are_collinear_have_no_pvalue_and_the_others_keep_theirs(rng, alternative):
    data, options = patients(rng), {"alternative": alternative, "n_resamples": 99, "seed": 1}
    twice = rp.glm("visits ~ age + I(2 * age) + x", "poisson")
    found, wanted = (rs.bootstrap_test(data, model, **options).pvalue for model in (twice, GLM))
    assert_allclose(found, [np.nan, np.nan, wanted["x"]], rtol=1e-6)


@pytest.mark.parametrize("scheme", ["iid", "bayesian", rs.Blocks(3)], ids=str)
def test_a_scheme_that_draws_rows_tests_the_sandwich_z(rng, scheme):
    data = patients(rng, effect=0.5)
    test = rs.bootstrap_test(data, GLM, scheme=scheme, n_resamples=199, seed=1)
    assert_allclose(test.statistic, reference(data, cov_type="HC0").tvalues[1:], rtol=1e-6)
    assert test.pvalue["x"] < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("call", [rs.permutation_test, rs.bootstrap_test])
def test_a_coefficient_of_overdispersed_counts_holds_its_size_and_has_power(call):
    """At a size of 5%, 200 data sets give more than 18 rejections one time in 170."""
    rng, model = np.random.default_rng(1), rp.glm("visits ~ age + x", "poisson", terms="x")

    def rejections(count, effect):
        tables = (patients(rng, 60, effect=effect) for _ in range(count))
        tests = (call(table, model, n_resamples=119, seed=rng, workers=1) for table in tables)
        return sum(test.pvalue["x"] <= 0.05 for test in tests)

    assert rejections(200, 0) <= 18
    assert rejections(30, 0.8) >= 18


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"score": None}, "needs a score"),
        ({"start": 0}, "list of finite numbers"),
        ({"start": [0, np.nan, 0]}, "list of finite numbers"),
        ({"start": [0, 100, 0]}, "infinite or undefined at start"),
        ({"score": lambda rows, theta: rows[:, :2]}, r"must return the shape \(150, 3\)"),
        ({"jacobian": lambda rows, theta: np.eye(3)}, r"\(150, 3, 3\)"),
        ({"score": lambda rows, theta: np.sign(rows[:, :3] - theta - 0.5)}, "continuous"),
        ({"features": lambda d: np.c_[d.visits, d.x, d.age, d.x + d.age]}, "No single solution"),
        ({"names": ["a"]}, "3 values"),
        ({"by": "site"}, "cannot have by="),
        ({"tested": [3]}, "3 values"),
    ],
)
def test_bad_equations_are_refused(rng, fields, message):
    with pytest.raises(rs.InputError, match=message):
        rs.permutation_test(patients(rng), replace(POISSON, **fields), **FEW)
