"""Least squares, polynomials, step functions, and the statistics of their fits."""

from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import KFold
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_model, check_statistic

FORMULA = "y ~ x + z"
BOTH = "diabetic ~ obese + inactive"
FEW = {"n_resamples": 12, "seed": 1, "workers": 1}


@pytest.fixture
def data(rng):
    x, z = rng.uniform(0, 4, 60), rng.normal(size=60)
    y = 1 + x + 0.3 * x**2 - z + rng.normal(size=60)
    return pd.DataFrame({"x": x, "z": z, "y": y, "w": 1 + x, "g": np.arange(60) % 10})


@pytest.fixture(scope="module")
def case(reference, expected):
    """An entry's data and value."""
    return lambda name: (pd.read_csv(reference / expected[name]["data"]), expected[name]["value"])


def fit(d, *columns):
    return sm.OLS(
        d.y.to_numpy(), np.column_stack([np.ones(len(d)), *(columns or (d.x, d.z))])
    ).fit()


# Each plugin, with the same thing by statsmodels or SciPy.
PLUGINS = {
    "ols": (rp.ols(FORMULA), lambda d: fit(d).params),
    "weighted": (
        rp.ols(FORMULA, weights="w"),
        lambda d: sm.WLS(d.y, sm.add_constant(d[["x", "z"]]), d.w).fit().params,
    ),
    "polynomial": (
        rp.polynomial(FORMULA, degree=2),
        lambda d: fit(d, d.x, d.z, d.x**2, d.x * d.z, d.z**2).params,
    ),
    "step": (rp.step("y ~ x", cuts=[1, 3]), lambda d: fit(d, d.x.between(1, 3), d.x > 3).params),
    "prediction": (
        rp.prediction(rp.polynomial("y ~ x", degree=2), at=[0, 2]),
        lambda d: fit(d, d.x, d.x**2).predict([[1, 0, 0], [1, 2, 4]]),
    ),
    "coefficient_t": (rp.coefficient_t(FORMULA), lambda d: fit(d).tvalues),
    "robust_t": (rp.coefficient_t(FORMULA, robust=True), lambda d: fit(d).params / fit(d).HC3_se),
    "r_squared": (rp.r_squared(FORMULA), lambda d: fit(d).rsquared),
    "adjusted": (rp.r_squared(FORMULA, adjusted=True), lambda d: fit(d).rsquared_adj),
    "f_stat": (rp.f_stat(FORMULA), lambda d: fit(d).fvalue),
    "f_added": (
        rp.f_stat("y ~ x + z + I(x**2)", reduced="y ~ x"),
        lambda d: fit(d, d.x, d.z, d.x**2).compare_f_test(fit(d, d.x))[0],
    ),
    "aic": (rp.aic(FORMULA), lambda d: fit(d).aic),
    "bic": (rp.bic(FORMULA), lambda d: fit(d).bic),
    "mdl": (rp.mdl(FORMULA), lambda d: -fit(d).llf + 1.5 * np.log(len(d))),
    "breusch_pagan": (
        rp.breusch_pagan(FORMULA),
        lambda d: het_breuschpagan(fit(d).resid, fit(d).model.exog)[0],
    ),
    "durbin_watson": (rp.durbin_watson(FORMULA), lambda d: durbin_watson(fit(d).resid)),
    "shapiro": (rp.shapiro(FORMULA), lambda d: stats.shapiro(fit(d).resid).statistic),
}
MODELS = ["ols", "weighted", "polynomial", "step"]


@pytest.mark.parametrize("name", PLUGINS)
@pytest.mark.parametrize("how", ["iid", "groups", "residual", "wild", "jackknife"])
def test_replicates_agree_with_statsmodels(data, name, how):
    if (name, how) == ("robust_t", "groups"):
        pytest.skip("with groups the robust error is clustered")
    plugin, oracle = PLUGINS[name]
    if how == "jackknife":
        result = rs.jackknife(data, plugin, workers=1)
    else:
        options = {"groups": "g"} if how == "groups" else {"scheme": how}
        result = rs.bootstrap(data, plugin, **options, **FEW)
    assert_allclose(result.estimate, oracle(data), rtol=1e-7)
    assert_allclose(result.distribution[5], oracle(result.resample(5)), rtol=1e-7)


@pytest.mark.parametrize("call", [rs.permutation_test, rs.bootstrap_test])
@pytest.mark.parametrize("name", list(PLUGINS)[7:])
def test_null_replicates_agree_with_statsmodels(data, name, call):
    plugin, oracle = PLUGINS[name]
    result = call(data, plugin, **FEW)
    assert_allclose(result.null_distribution[5], oracle(result.resample(5)), rtol=1e-7)


@pytest.mark.parametrize("plugin", [rp.ols, rp.coefficient_t])
def test_coefficients_are_tested_by_robust_t(data, plugin):
    result = rs.permutation_test(data, plugin(FORMULA), **FEW)
    robust = PLUGINS["robust_t"][1]
    assert_allclose(result.statistic, robust(data)[1:])
    assert_allclose(result.null_distribution[3, 1], robust(result.resample(3, name="z"))[2])
    assert_allclose(result.classical_pvalue, fit(data).pvalues[1:])


@pytest.mark.parametrize("name", PLUGINS)
def test_plugins_keep_the_contract(data, name):
    check_statistic(PLUGINS[name][0], data)
    if name in MODELS:
        check_model(PLUGINS[name][0], data)


@pytest.mark.parametrize("cuts", ["width", "quantile", "best"])
def test_learned_steps_keep_the_contract(data, cuts):
    check_statistic(rp.step("y ~ x", bins=3, cuts=cuts), data)
    check_model(rp.step("y ~ x", bins=3, cuts=cuts), data)


REGRESSIONS = {
    "inactive": rp.ols("diabetic ~ inactive"),
    "obese": rp.ols("diabetic ~ obese"),
    "both": rp.ols(BOTH),
    "quadratic_inactive": rp.polynomial("diabetic ~ inactive", degree=2),
    "quadratic_obese": rp.polynomial("diabetic ~ obese", degree=2),
}


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *((f"cdc_ols_{name}", model) for name, model in REGRESSIONS.items()),
        ("state_ols", rp.ols("Illiteracy ~ Murder")),
        ("advertising_ols", rp.ols("Sales ~ TV + Radio + Newspaper")),
    ],
)
def test_reference_regressions(case, name, model):
    table, value = case(name)
    table = table.dropna(subset=model.columns)
    coefficients = rs.evaluate(table, model)
    f = rs.permutation_test(table, rp.f_stat(model), **FEW)
    assert coefficients.to_dict() == pytest.approx(value["coef"], rel=1e-8)
    errors = coefficients / rs.evaluate(table, rp.coefficient_t(model))
    assert errors.to_dict() == pytest.approx(value["se"], rel=1e-8)
    r2 = [rs.evaluate(table, rp.r_squared(model, adjusted=a)) for a in (False, True)]
    wanted = [value[key] for key in ("r2", "adj_r2", "f", "f_p")]
    assert_allclose([*r2, f.statistic, f.classical_pvalue], wanted, rtol=1e-8)


def test_reference_regression_from_an_untidy_file(reference, expected):
    formula = "`Diagnosed Diabetes Percentage` ~ `Overall SVI`"
    path, value = reference / "DiabetesAtlasData.csv", expected["atlas_ols"]["value"]
    result = rs.bootstrap(path, rp.ols(formula), nan_policy="omit", **FEW)
    assert_allclose(result.estimate, [value["intercept"], value["slope"]], rtol=1e-8)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_reference_breusch_pagan(case, name):
    table, value = case(f"cdc_breusch_pagan_{name}")
    test = rs.permutation_test(table, rp.breusch_pagan(REGRESSIONS[name]), nan_policy="omit", **FEW)
    assert_allclose([test.statistic, test.classical_pvalue], [value["lm"], value["p"]], rtol=1e-8)


def test_reference_criteria_and_residual_checks(case):
    table, value = case("cdc_aic_bic_both")
    assert_allclose(rs.evaluate(table, rp.aic(BOTH)), value["aic"], rtol=1e-8)
    assert_allclose(rs.evaluate(table, rp.bic(BOTH)), value["bic"], rtol=1e-8)
    assert_allclose(rs.evaluate(table, rp.durbin_watson(BOTH)), case("cdc_durbin_watson_both")[1])
    test, value = rs.permutation_test(table, rp.shapiro(BOTH), **FEW), case("cdc_shapiro_both")[1]
    assert_allclose([test.statistic, test.classical_pvalue], [value["w"], value["p"]], rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("cdc_loo_inactive", "diabetic ~ inactive"),
        ("cdc_loo_obese", "diabetic ~ obese"),
        ("cdc_loo_both", BOTH),
        ("advertising_loo_tv", "Sales ~ TV"),
    ],
)
def test_reference_leave_one_out(case, name, formula):
    table, value = case(name)
    models = [rp.polynomial(formula, degree=int(degree)) for degree in value]
    assert_allclose(rs.cross_validate(table, models, cv="loo").score, [*value.values()], rtol=1e-6)


def test_reference_folds(case):
    table, value = case("cdc_kfold_quadratic")
    result = rs.cross_validate(table, rp.polynomial(BOTH, degree=2), cv=KFold(5))
    assert_allclose(result.fold_scores, value["folds"], rtol=1e-8)
    assert_allclose(result.score, value["pooled"], rtol=1e-8)


@pytest.mark.parametrize("name", ["inactive", "obese", "inactive_complete"])
def test_reference_steps(case, name):
    table, value = case(f"cdc_step_{name}")
    model = rp.step(f"diabetic ~ {name.removesuffix('_complete')}", bins=4)
    assert_allclose(
        rs.evaluate(table.dropna(subset=model.columns), model), value["coef"], rtol=1e-8
    )


def test_reference_bootstraps(case, expected):
    table, value = case("cdc_pairs_bootstrap_se")
    options = {"n_resamples": 10_000, "seed": 1, "workers": 1}
    errors = rs.bootstrap(table, rp.ols(BOTH), **options).standard_error
    for term, room in expected["cdc_pairs_bootstrap_se"]["tolerance"]["abs"].items():
        assert abs(errors[term] - value[term]) < room
    entry = expected["cdc_cluster_bootstrap_percentile"]
    result = rs.bootstrap(table, rp.ols(BOTH), groups="STATE", **options)
    low, high = result.confidence_interval(method="percentile")
    for term, room in entry["tolerance"]["abs"].items():
        assert (np.abs(np.subtract([low[term], high[term]], entry["value"][term])) < room).all()


def test_polynomial_of_narrow_integers():
    table = pd.DataFrame(
        {"x": np.int8([20, 50, 80, 110, 127]), "y": [400, 2500, 6400, 12100, 16129]}
    )
    assert_allclose(rs.evaluate(table, rp.polynomial("y ~ x", degree=2)), [0, 0, 1], atol=1e-8)


@pytest.mark.parametrize("start", [0, 2000])
def test_high_degree_keeps_its_digits(start):
    table = pd.DataFrame({"x": start + np.arange(21), "y": 7 * np.arange(21) % 11})
    model = rp.polynomial("y ~ x", degree=8)
    residuals = table.y - rs.fit(table, model).predict(table)
    assert_allclose(residuals @ residuals, 164.99044436207373, rtol=1e-8)
    assert_allclose(rs.cross_validate(table, model, cv="loo").score, 71.71580907284644, rtol=1e-8)


def test_lower_degree_is_a_prefix_and_ignores_an_outlier(data):
    low, high = (rp.polynomial(FORMULA, degree=d).prepared(data) for d in (2, 4))
    assert np.array_equal(low.features(data), high.features(data)[:, :6])
    assert low.names == ("Intercept", "x", "z", "x^2", "x:z", "z^2")
    wild = data.assign(x=np.where(data.x == data.x.max(), 1e6, data.x))
    assert np.array_equal(rp.polynomial(FORMULA, degree=2).prepared(wild).report, low.report)


@pytest.mark.parametrize(("cuts", "mse"), [("width", 739 / 36), ("quantile", 475 / 32)])
def test_bins_are_learned_in_each_fold(cuts, mse):
    table = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5, 8, 9], "y": [1, 2, 4, 3, 8, 9, 7, 15]})
    result = rs.cross_validate(table, rp.step("y ~ x", bins=2, cuts=cuts), cv=[0, 1] * 4)
    assert_allclose(result.score, mse)


@pytest.mark.parametrize("start", [0, -73, 10_001])
@pytest.mark.parametrize("cuts", ["width", "quantile"])
def test_value_on_an_edge_is_in_the_lower_bin(start, cuts):
    table = pd.DataFrame({"x": (start + np.arange(22)) * 0.1, "y": np.arange(22)})
    values = rs.evaluate(table, rp.step("y ~ x", bins=7, cuts=cuts))
    assert_allclose(values, [1.5, *(3.5 + 3 * np.arange(6))])


@pytest.mark.parametrize("slope", [0, 0.01, 1])
def test_best_cuts_among_many_values_match_a_plain_search(rng, slope):
    table = pd.DataFrame({"x": np.arange(400), "y": slope * np.arange(400) + rng.normal(size=400)})
    sums = np.append(0, table.y.cumsum())
    best = np.append(0, np.full(400, -np.inf))
    for _ in range(5):
        gains = (best[:j] + (sums[j] - sums[:j]) ** 2 / (j - np.arange(j)) for j in range(1, 401))
        best = np.array([-np.inf, *map(np.max, gains)])
    fitted = rs.fit(table, rp.step("y ~ x", bins=5, cuts="best")).predict(table)
    assert_allclose(fitted @ fitted, best[-1], rtol=1e-12)


def test_empty_bins_are_merged():
    table = pd.DataFrame({"x": [0, 0, 0, 0, 0, 0, 1, 10], "y": [1, 1, 1, 1, 1, 1, 1, 5]})
    assert rs.evaluate(table, rp.step("y ~ x", bins=5)).to_dict() == pytest.approx(
        {"Intercept": 1, "x(2, inf]": 4}
    )
    assert len(rs.evaluate(table, rp.step("y ~ x", bins=3, cuts="quantile"))) == 2


def best_by_enumeration(table, bins):
    def parts(cuts):
        return [table.y[(table.x > a) & (table.x <= b)] for a, b in pairwise([-9, *cuts, 99])]

    table = table.to_records()
    options = combinations(np.unique(table.x)[:-1], bins - 1)
    cuts = min(options, key=lambda cuts: sum(y.var() * len(y) for y in parts(cuts)))
    first, *others = (y.mean() for y in parts(cuts))
    return [first, *(mean - first for mean in others)]


@pytest.mark.parametrize(("bins", "values"), [(1, 9), (2, 9), (3, 72), (4, 10)])
def test_best_cuts_are_the_optimum_of_each_resample(rng, bins, values):
    table = pd.DataFrame({"x": np.arange(90) % values, "y": rng.normal(size=90)})
    result = rs.bootstrap(table, rp.step("y ~ x", bins=bins, cuts="best"), **FEW)
    assert_allclose(result.estimate, best_by_enumeration(table, bins))
    assert_allclose(result.distribution[2], best_by_enumeration(result.resample(2), bins))
    assert any("best cuts" in note for note in result.notes)


@pytest.mark.parametrize(
    ("formula", "lm", "p"),
    [
        ("y ~ x", 4.997325811187815, 0.025386513562872748),
        ("y ~ x + I(2 * x)", 4.997325811187815, 0.025386513562872748),
        ("y ~ x - 1", 5.843928667672717, 0.01563088772557619),
    ],
)
def test_breusch_pagan_takes_df_from_the_rank(formula, lm, p):
    table = pd.DataFrame({"x": range(1, 9), "y": [2, 4, 5, 9, 8, 15, 10, 21]})
    test = rs.permutation_test(table, rp.breusch_pagan(formula), **FEW)
    assert_allclose([test.statistic, test.classical_pvalue], [lm, p])


def test_collinear_terms_count_once(data):
    for plugin in (rp.aic, rp.f_stat, lambda f: rp.f_stat(f, reduced="y ~ z")):
        assert_allclose(
            rs.evaluate(data, plugin(FORMULA + " + I(2 * x)")), rs.evaluate(data, plugin(FORMULA))
        )


def test_added_terms_are_found_by_span_at_any_offset(data):
    wanted = fit(data, data.x, data.x**2, data.x**3).compare_f_test(fit(data, data.x))
    plugin = rp.f_stat(rp.polynomial("y ~ x", degree=3), reduced="y ~ x")
    test = rs.permutation_test(data.assign(x=data.x + 1e6), plugin, **FEW)
    assert_allclose([test.statistic, test.classical_pvalue], wanted[:2], rtol=1e-6)


def test_added_term_survives_a_lost_level_of_another(data):
    table = data.assign(g=["rare"] + ["a", "b"] * 29 + ["a"])
    result = rs.bootstrap(table, rp.f_stat("y ~ g + x", reduced="y ~ g"), **FEW)
    assert result.n_failed == 0


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ 0 + x"])
def test_residual_statistics_are_right_in_every_resample(data, formula):
    table = data.assign(g=["rare"] + ["a", "b"] * 29 + ["a"])
    for plugin in (rp.breusch_pagan(formula), rp.durbin_watson(formula)):
        result = rs.bootstrap(table, plugin, **FEW)
        assert_allclose(
            result.distribution, [rs.evaluate(result.resample(i), plugin) for i in range(12)]
        )


def test_durbin_watson_classical_p_matches_simulation(rng):
    x = np.column_stack([np.ones(20), np.arange(20)])
    table = pd.DataFrame({"x": x[:, 1], "y": rng.normal(size=20)})
    test = rs.permutation_test(table, rp.durbin_watson("y ~ x"), alternative="less", **FEW)
    residuals = rng.normal(size=(40_000, 20)) @ (np.eye(20) - x @ np.linalg.pinv(x))
    assert (
        abs(test.classical_pvalue - np.mean(durbin_watson(residuals, 1) < test.statistic)) < 0.012
    )


@pytest.mark.parametrize("n", [3, 4, 5, 6, 11, 500])
def test_shapiro_is_scipys_at_every_size(rng, n):
    y = rng.exponential(size=n)
    w = rs.evaluate(pd.DataFrame({"y": y}), rp.shapiro("y ~ 1"))
    assert_allclose(w, stats.shapiro(y).statistic, rtol=1e-6)


def test_shapiro_is_tested_against_normal_errors(rng):
    table = pd.DataFrame({"y": rng.exponential(size=15)})
    test = rs.permutation_test(table, rp.shapiro("y ~ 1"), n_resamples=4999, seed=1, workers=1)
    assert abs(test.pvalue - stats.shapiro(table.y).pvalue) < 0.02


def test_pictures_hold_the_fit(data):
    picture = rp.ols(FORMULA).prepared(data).picture(data)
    assert_allclose(picture["residuals"], fit(data).resid)
    curve = rp.prediction(rp.step("y ~ x", bins=2)).prepared(data).picture(data)
    assert_allclose(curve["at"], np.linspace(data.x.min(), data.x.max(), 50))
    assert list(curve["labels"]) == ["x", "y"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.polynomial("y + z ~ x", degree=2), "one response"),
        (lambda: rp.ols("y ~ x", weights=[1, 2]), "column's name"),
        (lambda: rp.polynomial("y ~ x", degree=31), "from 0 to 30"),
        (lambda: rp.polynomial("y ~ x + z + w", degree=30), "5,456 terms"),
        (lambda: rp.polynomial("y ~ x - 1", degree=2), "intercept"),
        (lambda: rp.step("y ~ x + z", bins=2), "one predictor"),
        (lambda: rp.step("y ~ x"), "bins=None"),
        (lambda: rp.step("y ~ x", bins=2, cuts="quantil"), "quantile"),
        (lambda: rp.step("y ~ x", cuts=[2, 1]), "increasing"),
        (lambda: rp.step("y ~ x", bins=2, cuts=[1, 2]), "3 bins"),
        (lambda: rp.step("y ~ g", bins=11, cuts="best"), "too few distinct"),
        (lambda: rp.aic(rp.ridge("y ~ x")), "least-squares"),
        (lambda: rp.aic(rp.ols("y ~ x", weights="w")), "no weights"),
        (lambda: rp.f_stat("y ~ x", reduced="z ~ x"), "response"),
        (lambda: rp.f_stat("y ~ x", reduced="y ~ I(x**2)"), "nested"),
        (lambda: rp.f_stat("y ~ x", reduced="y ~ x"), "smaller"),
        (lambda: rp.prediction(FORMULA), "Say where"),
        (lambda: rp.prediction(FORMULA, at={"x": [1]}), r"lacks \['z'\]"),
        (lambda: rp.prediction("y ~ C(g)", at=[77]), "g=77"),
    ],
)
def test_bad_arguments_are_refused(data, make, message):
    with pytest.raises(rs.InputError, match=message):
        rs.bootstrap(data, make(), **FEW)


def test_a_models_one_setting_may_come_by_position():
    table = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 4, 9, 16]})
    assert_allclose(rs.evaluate(table, rp.polynomial("y ~ x", 2)), [0, 0, 1], atol=1e-10)
    assert_allclose(rs.evaluate(table, rp.step("y ~ x", 2)), [2.5, 10])
    assert_allclose(rs.evaluate(table, rp.ridge("y ~ x", 5)), [1.25, 2.5])
    assert_allclose(rs.evaluate(table, rp.glm("y ~ 1", "poisson")), np.log(7.5))


def test_the_null_of_a_prediction_is_about_the_fitted_value():
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 4, 9, 16, 20]})
    test = rs.permutation_test(table, rp.prediction("y ~ x", at=[3]))
    assert test.null == "the fitted value is 0"


@pytest.mark.parametrize("kind", ["plain", "weighted", "collinear", "outlier", "lone"])
def test_the_formula_for_rows_left_out_gives_the_interval_that_refits_do(kind, rng, monkeypatch):
    data = pd.DataFrame(rng.exponential(size=(60, 4)), columns=["x", "z", "y", "w"])
    data["z"] = {"collinear": 2 * data.x, "lone": 1.0 * (data.index == 0)}.get(kind, data.z)
    data.loc[1, "y"] = 1e12 if kind == "outlier" else 1.0
    data["v"] = rng.normal(size=60)
    model = rp.ols("y ~ x + z + v", weights="w" if kind == "weighted" else None)
    options = {"method": "bca", "n_resamples": 199, "seed": 1}
    fast = rs.bootstrap(data, model, **options).confidence_interval()
    monkeypatch.setattr(
        "resample_engine.estimators.linear.LinearEstimator.left_out", lambda _: None
    )
    plain = rs.bootstrap(data, model, **options).confidence_interval()
    np.testing.assert_allclose(fast, plain, rtol=1e-9)


@pytest.mark.parametrize("unit", [1e5, 1e9])
def test_ridge_shares_a_slope_among_collinear_columns_in_large_units(unit):
    """The penalty is then as nothing, so the slopes are those of least norm."""
    rng = np.random.default_rng(1)
    wages, rent = np.round(rng.normal(5, 1, (2, 200)) * unit)
    data = pd.DataFrame({"wages": wages, "again": wages, "rent": rent, "total": wages + rent})
    data["y"] = wages / unit + rng.normal(size=200)
    model = rp.ridge("y ~ wages + again + rent + total")
    result = rs.bootstrap(data, model, n_resamples=5, seed=1)
    for found, rows in (result.estimate, data), (result.distribution[3], result.resample(3)):
        centred = (rows - rows.mean()).to_numpy()
        expected = np.linalg.pinv(centred[:, :4], 1e-10) @ centred[:, 4]
        assert_allclose(np.asarray(found)[1:], expected, rtol=1e-6)


def exact_ridge(rows):
    """The coefficients of the last column on the others with alpha = 1, in rational arithmetic."""
    x = np.array([[1, *map(Fraction, row)] for row in rows.to_numpy(float).tolist()])
    system = (x.T @ x)[:-1] * Fraction(1)
    for j in range(1, len(system)):
        system[j, j] += 1
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("columns", [["start", "near"], ["start", "end", "late"]], ids=" ".join)
def test_ridge_keeps_its_digits_where_large_columns_nearly_agree(unit, columns, tmp_path):
    rng = np.random.default_rng(1)
    start, late = np.round(rng.normal(5, 1, 60) * unit), rng.integers(2, size=60)
    near = start + 1e-6 * unit * (late + rng.normal(size=60))
    data = pd.DataFrame({"start": start, "near": near, "end": start + late, "late": late})[columns]
    data["y"] = start / unit + late + rng.normal(size=60)
    model = rp.ridge("y ~ " + " + ".join(columns))
    result = rs.bootstrap(data, model, n_resamples=5, seed=1)
    assert_allclose(result.estimate, exact_ridge(data), rtol=1e-5)
    assert_allclose(result.distribution[3], exact_ridge(result.resample(3)), rtol=1e-5)
    both = rs.bootstrap(data, {"ridge": model, "mean": rp.mean("y")}, n_resamples=5, seed=1)
    assert_allclose(both.distribution[3][:-1], exact_ridge(both.resample(3)), rtol=1e-5)
    data.to_parquet(path := tmp_path / "rows.parquet")
    assert_allclose(rs.evaluate(path, model), exact_ridge(data), rtol=1e-5)
    folds = [(np.arange(20, 60), np.arange(20)), (np.arange(40), np.arange(40, 60))]
    errors = [
        data.iloc[test].assign(one=1)[["one", *data]] @ [*exact_ridge(data.iloc[train]), -1]
        for train, test in folds
    ]
    score = rs.cross_validate(data, model, cv=folds).score
    assert score == pytest.approx(np.mean(np.square(errors)), rel=1e-5)


def test_ridge_from_rows_is_not_refitted_without_each_of_many_rows(monkeypatch):
    from resample_plugins.regression import penalized

    fits, fit = [], penalized._from_rows
    monkeypatch.setattr(penalized, "_from_rows", lambda *given: fits.append(1) or fit(*given))
    x, y = np.random.default_rng(1).normal(size=(2, 1500))
    data = pd.DataFrame({"x": 1e9 * x, "again": 1e9 * x, "y": y})
    rs.bootstrap(data, rp.ridge("y ~ x + again"), n_resamples=5, seed=1, workers=1)
    assert 5 < len(fits) < 500
