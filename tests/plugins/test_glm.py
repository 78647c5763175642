"""Generalized linear models and their marginal effects, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from scipy.special import expit

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_model, check_statistic

FEW = {"n_resamples": 8, "seed": 1, "workers": 1}
FAMILY, LINK = sm.families, sm.families.links

pytestmark = pytest.mark.filterwarnings("ignore:The .* link")


@pytest.fixture
def data(rng):
    n = 240
    table = pd.DataFrame({"x": rng.uniform(0.2, 2, n), "z": rng.normal(size=n)}).assign(
        c=list("abc") * (n // 3),
        d=rng.integers(2, size=n),
        site=np.arange(n) % 20,
        years=rng.uniform(0.5, 4, n),
        shift=rng.normal(size=n) / 3,
        m=rng.integers(1, 9, n),
    )
    mean = np.exp(0.4 * table.x - 0.1 * table.z)
    return table.assign(
        b=1 * (rng.random(n) < mean / 6),
        k=rng.poisson(mean * table.years * rng.gamma(3, 1 / 3, 20)[table.site]),
        t=rng.gamma(5, mean / 5),
        p=rng.binomial(table.m, mean / 4) / table.m,
    )


def reference(formula, family, data, **options):
    columns = {"var_weights" if k == "trials" else k: data[v] for k, v in options.items()}
    model = smf.glm(formula, data, family=family, **columns)
    start = [-1.2, 0, 0] if isinstance(family.link, LINK.Log) and formula[0] == "b" else None
    return model.fit(start, tol=1e-14, tol_criterion="params")


TWEEDIE = rp.Family("tweedie", lambda mean: mean**1.5, [rp.LINKS["log"]])
CAUCHIT = rp.Link("cauchit", stats.cauchy.ppf, stats.cauchy.cdf, stats.cauchy.pdf)
MODELS = {
    "probit": ("b", "binomial", "probit", FAMILY.Binomial(LINK.Probit()), {}),
    "cloglog": ("b", "binomial", "cloglog", FAMILY.Binomial(LINK.CLogLog()), {"offset": "shift"}),
    "log": ("b", "binomial", "log", FAMILY.Binomial(LINK.Log()), {}),
    "trials": ("p", "binomial", None, FAMILY.Binomial(), {"trials": "m"}),
    "rates": ("k", "poisson", None, FAMILY.Poisson(), {"exposure": "years", "offset": "shift"}),
    "log normal": ("t", "gaussian", "log", FAMILY.Gaussian(LINK.Log()), {}),
    "normal offset": ("t", "gaussian", None, FAMILY.Gaussian(), {"offset": "shift"}),
    "own family": ("k", TWEEDIE, None, FAMILY.Tweedie(var_power=1.5), {"exposure": "years"}),
    "own link": ("p", "quasibinomial", CAUCHIT, FAMILY.Binomial(LINK.Cauchy()), {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_replicates_and_predictions_agree_with_statsmodels(data, name):
    response, family, link, theirs, columns = MODELS[name]
    formula = f"{response} ~ x + z"
    model = rp.glm(formula, family, link, **columns)
    result, fit = rs.bootstrap(data, model, **FEW), reference(formula, theirs, data, **columns)
    assert_allclose(result.estimate, fit.params, rtol=1e-7)
    for i in (2, 5):
        wanted = reference(formula, theirs, result.resample(i), **columns).params
        assert_allclose(result.distribution[i], wanted, rtol=1e-7)
    fitted, new = rs.fit(data, model), data.drop(columns=[response, "m"])
    found = fitted.probabilities(new)[1] if model.classifier else fitted.predict(new)
    assert_allclose(found, fit.fittedvalues, rtol=1e-7)
    if name != "own link":
        classical = rs.permutation_test(data, model, **FEW).classical_pvalue
        assert_allclose(classical, fit.pvalues[1:], rtol=1e-5)
    check_model(model, data)


def test_a_row_with_trials_is_that_many_rows(data):
    data.loc[0, "m"] = 0
    long = data.loc[data.index.repeat(data.m)]
    long = long.assign(y=long.groupby(level=0).cumcount() < (long.p * long.m).round())
    models = rp.glm("p ~ x + c", "binomial", trials="m"), rp.logistic("y ~ x + c")
    for each in (lambda model: model), rp.marginal_effects:
        assert_allclose(rs.evaluate(data, each(models[0])), rs.evaluate(long, each(models[1])))


def test_a_poisson_rate_model_has_the_clustered_errors_of_statsmodels(data):
    model = rp.glm("k ~ x + c", "poisson", exposure="years")
    result = rs.bootstrap(data, model, groups="site", method="studentized", **FEW)

    def errors(table, groups):
        rates = smf.glm("k ~ x + c", table, family=FAMILY.Poisson(), exposure=table.years)
        options = {"groups": groups, "use_correction": False}
        fit = rates.fit(tol=1e-13, cov_type="cluster", cov_kwds=options)
        return fit.bse[result.estimate.index] * np.sqrt(20 / 19)

    assert_allclose(result.errors[0], errors(data, data.site), rtol=1e-7)
    assert_allclose(result.errors[4], errors(result.resample(3), np.arange(240) // 12), rtol=1e-7)
    spread = rs.bootstrap(data, model, groups="site", n_resamples=999, seed=1).standard_error
    assert_allclose(spread, errors(data, data.site), rtol=0.15)


def test_terms_chooses_what_is_reported_and_tested(data):
    whole, some = (rp.logistic("b ~ x + z + c", terms=terms) for terms in (None, ["c", "x"]))
    names = ["c[T.b]", "c[T.c]", "x"]
    for call, field in (rs.bootstrap, "standard_error"), (rs.permutation_test, "pvalue"):
        wanted, found = (getattr(call(data, model, **FEW), field) for model in (whole, some))
        assert sorted(found.index) == names
        assert_allclose(found[names], wanted[names])
    assert sorted(rs.fit(data, some).coefficients.index) == names


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_replicate_fails_just_when_a_linear_program_finds_separation(link):
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"x": rng.lognormal(size=30), "d": np.arange(30) < 6, "y": [0, 1] * 15})
    table.loc[table.x > 1.5, "y"] = 1
    result = rs.bootstrap(table, rp.glm("y ~ x + d", "binomial", link), n_resamples=60, seed=1)
    for i, values in enumerate(result.distribution):
        drawn = result.resample(i)
        signed = np.c_[np.ones(30), drawn.x, drawn.d] * (2 * drawn.y.to_numpy()[:, None] - 1)
        best = optimize.linprog(-signed.sum(0), -signed, np.zeros(30), bounds=(-1, 1))
        assert np.isnan(values).all() == (best.fun < -1e-7)
    assert 0 < result.n_failed < 60


@pytest.mark.parametrize("wild", [1e5, 1e9])
def test_a_wild_row_that_is_fitted_exactly_changes_nothing(data, wild):
    table = pd.concat([data, data.head(1).assign(x=wild, b=1)], ignore_index=True)
    wanted = reference("b ~ x + z", FAMILY.Binomial(), data).params
    assert_allclose(rs.evaluate(table, rp.logistic("b ~ x + z")), wanted, rtol=1e-7)


@pytest.mark.parametrize("predictors", [3, 20])
def test_replicates_of_large_data_agree_with_statsmodels(rng, predictors):
    x = rng.normal(size=(3000, predictors))
    table = pd.DataFrame(x).add_prefix("x")
    model = rp.logistic("y ~ " + " + ".join(table))
    table["y"] = 1 * (rng.logistic(size=3000) < x.sum(axis=1) / 2)
    result = rs.bootstrap(table, model, **FEW)
    drawn = result.resample(6)
    wanted = sm.Logit(drawn.pop("y"), sm.add_constant(drawn)).fit(disp=0, tol=1e-13).params
    assert_allclose(result.distribution[6], wanted, atol=2e-9, rtol=0)


def test_odds_ratios_and_marginal_effects_of_the_spector_data():
    spector = sm.datasets.spector.load_pandas().data
    formula = "GRADE ~ GPA + TUCE + PSI"
    fit = smf.logit(formula, spector).fit(disp=0)
    assert_allclose(np.exp(rs.evaluate(spector, rp.logistic(formula))), np.exp(fit.params))
    effects = rs.evaluate(spector, rp.marginal_effects(rp.logistic(formula)))
    assert_allclose(effects, fit.get_margeff(dummy=True).margeff, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "family", "columns"),
    [
        ("b ~ x * d + I(x**2) + c", "binomial", {}),
        ("k ~ np.log(x) + d + c + x:c", "poisson", {"exposure": "years"}),
        ("t ~ x * c + d", "gaussian", {}),
    ],
)
def test_marginal_effects_are_the_mean_changes_in_the_predictions(data, formula, family, columns):
    statistic = rp.marginal_effects(rp.glm(formula, family, **columns))
    result = rs.bootstrap(data, statistic, **FEW)
    for found, table in (result.estimate, data), (result.distribution[3], result.resample(3)):
        fit = reference(formula, getattr(FAMILY, family.title())(), table, **columns)
        given = {key: table[column] for key, column in columns.items()}

        def mean(table=table, fit=fit, given=given, **changes):
            return fit.predict(table.assign(**changes), **given).mean()

        wanted = {
            "x": (mean(x=table.x + 1e-5) - mean(x=table.x - 1e-5)) / 2e-5,
            "d": mean(d=1) - mean(d=0),
            "c[T.b]": mean(c="b") - mean(c="a"),
            "c[T.c]": mean(c="c") - mean(c="a"),
        }
        assert_allclose(found, pd.Series(wanted)[result.estimate.index], rtol=1e-6)
        assert len(found) == 4
    check_statistic(statistic, data)


def test_marginal_effects_follow_the_formulas_categories(data):
    table = data.assign(g=data.site % 3, flag=data.d == 1)
    model = rp.ols("t ~ C(g, contr.treatment(base=1)) + flag")
    wanted = rs.evaluate(table, model).drop("Intercept")
    found = rs.evaluate(table, rp.marginal_effects(model))
    pd.testing.assert_series_equal(found, wanted, check_names=False)


def test_a_level_that_is_not_drawn_has_no_marginal_effect_and_the_others_stand(data):
    data.loc[0, "c"] = "rare"
    result = rs.bootstrap(data, rp.marginal_effects(rp.glm("t ~ x + c", "gamma", "log")), **FEW)
    lost = ["rare" not in set(result.resample(i).c) for i in range(8)]
    assert any(lost)
    assert np.array_equal(np.isnan(result.distribution), np.outer(lost, [0, 0, 0, 1]))


def test_a_marginal_effect_of_one_term_is_tested_as_its_coefficient_is(data):
    model = rp.logistic("b ~ x + d")
    effects = rs.bootstrap_test(data, rp.marginal_effects(model), **FEW).statistic
    assert_allclose(effects, rs.bootstrap_test(data, model, **FEW).statistic, rtol=0.02)


def test_the_sandwich_errors_of_marginal_effects_match_their_jackknife(data):
    statistic = rp.marginal_effects(rp.logistic("b ~ x * z + d"))
    errors = rs.bootstrap(data, statistic, method="studentized", **FEW).errors[0]
    assert_allclose(errors, rs.jackknife(data, statistic).standard_error, rtol=0.04)


@pytest.fixture
def panel(data):
    """One site has no counts, and `level` varies only between sites."""
    return data.assign(k=data.k * (data.site > 0), year=np.arange(240) // 40, level=data.site % 3)


def with_dummies(table, effects):
    """The slopes, without the levels that have no counts. The dummies may be collinear."""
    for effect in effects:
        table = table[table.groupby(effect).k.transform("sum") > 0]
    dummies = linalg.orth(pd.get_dummies(table[effects].astype(str)).to_numpy(float))
    model = sm.GLM(
        table.k, np.c_[table.x, table.z, dummies], FAMILY.Poisson(), exposure=table.years
    )
    return model.fit(tol=1e-13).params[:2]


@pytest.mark.parametrize("groups", [None, "site"])
@pytest.mark.parametrize("effects", [["site"], ["site", "year", "c"], ["site", "link"]], ids=str)
def test_absorbed_effects_give_the_slopes_of_a_model_with_dummies(panel, effects, groups):
    panel["link"] = panel.site + panel.year % 2  # A chain, in which scaling converges slowly.
    formula = f"k ~ x + level + z | {' + '.join(effects)}"
    result = rs.bootstrap(panel, rp.glm(formula, "poisson", exposure="years"), groups=groups, **FEW)
    assert_allclose(result.estimate[["x", "z"]], with_dummies(panel, effects))
    assert np.isnan(result.estimate["level"])
    for i in range(3):
        wanted = with_dummies(result.resample(i), effects)
        assert_allclose(result.distribution[i, [0, 2]], wanted, rtol=1e-6)


@pytest.mark.parametrize("groups", [None, "site"])
def test_absorbed_effects_give_the_errors_and_tests_of_a_model_with_dummies(panel, groups):
    panel = panel[panel.site > 0]
    absorbed, dummies = (
        rp.glm(f"k ~ x + z {effects}", "poisson", terms="x")
        for effects in ("| site + year", "+ C(site) + C(year)")
    )
    options = FEW | {"groups": groups}
    fits = (rs.bootstrap(panel, m, method="studentized", **options) for m in (absorbed, dummies))
    assert_allclose(*(fit.errors[0] for fit in fits), rtol=1e-6)
    tests = (rs.permutation_test(panel, m, permute="signs", **options) for m in (absorbed, dummies))
    # Between rows, only the model with dummies allows for the effects' leverage.
    assert_allclose(*(test.null_distribution for test in tests), rtol=1e-6 if groups else 0.15)


def test_a_term_that_separates_zeros_given_the_effects_is_refused(panel):
    model = rp.glm("k ~ x + I((k == 0) * d + level) | site + year", "poisson")
    with pytest.raises(rs.InputError, match="no finite estimate"):
        rs.evaluate(panel, model)


def test_a_dot_leaves_out_the_columns_that_options_name(data):
    table = data[["k", "x", "years", "b"]]
    rates = rs.evaluate(table, rp.glm("k ~ .", "poisson", exposure="years"))
    assert list(rates.index) == ["Intercept", "x", "b"]
    assert list(rs.evaluate(table, rp.cox("years ~ .", event="b")).index) == ["k", "x"]


def test_extreme_probits_keep_their_digits(rng):
    x = rng.normal(size=400) * 8
    table = pd.DataFrame({"x": x, "y": rng.normal(size=400) < x})
    wanted = sm.Probit(table.y, sm.add_constant(x)).fit(disp=0, tol=1e-13).params
    assert_allclose(rs.evaluate(table, rp.glm("y ~ x", "binomial", "probit")), wanted, rtol=1e-7)
    assert expit(wanted.iloc[1] * x.max()) > 1 - 1e-6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.glm("k ~ x", "poisson", exposure="z"), "must be positive"),
        (lambda: rp.glm("b ~ x", "binomial", exposure="years"), "log link"),
        (lambda: rp.glm("k ~ x", "poisson", trials="m"), "binomial family"),
        (lambda: rp.glm("k ~ x", "binomial", trials="m"), r"I\(k / m\)"),
        (lambda: rp.glm("p ~ x", "binomial", trials="z"), "at least 0"),
        (lambda: rp.glm("k ~ x", "poisson", offset="c"), "must be numbers"),
        (lambda: rp.glm("k ~ x", "poisson", offset=[1, 2]), "column's name"),
        (lambda: rp.glm("k ~ x", "poisson", terms=["w"]), "'w'"),
        (lambda: rp.glm("I(x + z / 9 > 1) ~ x", "binomial", "log"), "leaves its range"),
        (lambda: rp.marginal_effects(rp.ridge("t ~ x")), "marginal_effects cannot take"),
        (lambda: rp.marginal_effects(rp.logistic("b ~ I(x > 1)")), "in steps"),
        (lambda: rp.marginal_effects(rp.logistic("b ~ m + I(m > 3)")), "in steps"),
        (lambda: rp.marginal_effects(rp.logistic("b ~ 1")), "no predictor"),
        (lambda: rp.marginal_effects(rp.logistic("I(x > 1) ~ x")), "separation"),
    ],
)
def test_bad_input_is_refused(data, make, message):
    with pytest.raises(rs.InputError, match=message):
        rs.bootstrap(data, make(), **FEW)
