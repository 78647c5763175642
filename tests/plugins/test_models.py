"""The models beyond least squares, against statsmodels and scikit-learn."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import ExtraTreeRegressor

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_model, check_statistic

FEW = {"n_resamples": 12, "seed": 1, "workers": 1}
N = 120


@pytest.fixture
def data(rng):
    x, z = rng.uniform(0, 2, N), rng.normal(size=N)
    table = pd.DataFrame({"x": x, "z": z, "g": np.arange(N) % 12, "c": list("abc") * (N // 3)})
    return table.assign(
        y=x + 0.2 * z + 0.3 * (table.c == "b") + rng.normal(size=N),
        b=(rng.logistic(size=N) < x - 1 + 0.5 * z).astype(int),
        k=rng.poisson(np.exp(0.5 * x)),
        t=rng.gamma(4, np.exp(0.3 * x) / 4),
        p=rng.beta(1 + x, 2),
    )


def design(d):
    return np.column_stack([np.ones(len(d)), d.x, d.z])


def glm_fit(target, family, d, **options):
    return sm.GLM(d[target].to_numpy(), design(d), family).fit(tol=1e-13, **options)


def glm_params(target, family, d):
    return glm_fit(target, family, d).params


def sklearn_params(estimator, d):
    estimator.fit(design(d)[:, 1:], d.y)
    return [estimator.intercept_, *estimator.coef_]


def stepwise_params(blocks, margins, d, criterion="aic", forward=True):
    """The obvious search, with statsmodels. `margins` names each interaction's main effects."""
    columns = blocks(d)

    def fitted(terms):
        chosen = [columns[term] for term in columns if term in terms]
        return sm.OLS(d.y.to_numpy(), np.column_stack([np.ones(len(d)), *chosen])).fit()

    def score(terms):
        return getattr(fitted(terms), criterion)

    chosen = set() if forward else set(columns)
    while True:
        moves = [chosen ^ {term} for term in columns if (term in chosen) != forward]
        moves = [m for m in moves if all(margins.get(term, set()) <= m for term in m)]
        if not moves or score(best := min(moves, key=score)) >= score(chosen):
            break
        chosen = best
    used = [[term in chosen] * (np.size(block) // len(d)) for term, block in columns.items()]
    values = np.zeros(1 + sum(map(len, used)))
    values[np.concatenate([[True], *used])] = fitted(chosen).params
    return values


FAMILIES = {
    "logistic": (rp.logistic("b ~ x + z"), "b", sm.families.Binomial()),
    "poisson": (rp.glm("k ~ x + z", family="poisson"), "k", sm.families.Poisson()),
    "log gamma": (
        rp.glm("t ~ x + z", family="gamma", link="log"),
        "t",
        sm.families.Gamma(sm.families.links.Log()),
    ),
    "gamma": (rp.glm("t ~ x + z", family="gamma"), "t", sm.families.Gamma()),
    "proportions": (rp.glm("p ~ x + z", family="quasibinomial"), "p", sm.families.Binomial()),
}
MODELS = {
    **{name: (model, partial(glm_params, *rest)) for name, (model, *rest) in FAMILIES.items()},
    "ridge": (rp.ridge("y ~ x + z", alpha=9), partial(sklearn_params, Ridge(9))),
    "lasso": (rp.estimator(Lasso(0.05), "y ~ x + z"), partial(sklearn_params, Lasso(0.05))),
    "stepwise": (
        rp.stepwise("y ~ x + z"),
        partial(stepwise_params, lambda d: {"x": d.x, "z": d.z}, {}),
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore:The InversePower link")


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("how", ["iid", "groups", "jackknife"])
def test_replicates_agree_with_the_library(data, name, how):
    model, oracle = MODELS[name]
    if how == "jackknife":
        result = rs.jackknife(data, model, groups="g", workers=1)
    else:
        result = rs.bootstrap(data, model, groups="g" if how == "groups" else None, **FEW)
    assert_allclose(result.estimate, oracle(data), rtol=1e-6)
    for i in (3, 7):
        assert_allclose(result.distribution[i], oracle(result.resample(i)), rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_predictions_agree_with_the_library(data, name):
    model, oracle = MODELS[name]
    mean = FAMILIES[name][2].link.inverse if name in FAMILIES else np.asarray
    result = rs.cross_validate(data, model, cv=4, seed=1, workers=1)
    train, test = result.resample(2)
    wanted = mean(design(data)[test] @ oracle(data.iloc[train]))
    assert_allclose(np.asarray(result.predictions)[test], wanted, rtol=1e-6)
    assert_allclose(
        rs.fit(data.iloc[train], model).coefficients, oracle(data.iloc[train]), rtol=1e-6
    )
    band = rs.bootstrap(data, rp.prediction(model, at={"x": [0, 2], "z": 1}), **FEW)
    wanted = mean(np.array([[1, 0, 1], [1, 2, 1]]) @ oracle(band.resample(4)))
    assert_allclose(band.distribution[4], wanted, rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_models_keep_the_contract(data, name):
    model = MODELS[name][0]
    check_statistic(model, data)
    check_model(model, data)
    check_statistic(rp.prediction(model, at={"x": [0, 2], "z": 1}), data)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_shuffled_glm_is_tested_by_sandwich_z_without_the_intercept(data, name):
    model, target, family = FAMILIES[name]
    test = rs.permutation_test(data, model, permute=target, **FEW)
    assert list(test.pvalue.index) == ["x", "z"]
    robust = partial(glm_fit, target, family, cov_type="HC0")
    assert_allclose(test.statistic, robust(data).tvalues[1:], rtol=1e-6)
    assert_allclose(test.null_distribution[2], robust(test.resample(2)).tvalues[1:], rtol=1e-6)
    classical = glm_fit(target, family, data, scale="X2" if name == "proportions" else None)
    assert_allclose(test.classical_pvalue, classical.pvalues[1:], rtol=1e-5)


@pytest.mark.parametrize("name", ["ridge", "stepwise"])
def test_shuffled_response_agrees_with_the_library(data, name):
    model, oracle = MODELS[name]
    test = rs.permutation_test(data, model, **FEW)
    assert_allclose(test.null_distribution[2], oracle(test.resample(2))[1:])
    inverted = rs.bootstrap(data, model, **FEW).inverted_pvalues(0)
    assert_allclose(rs.bootstrap_test(data, model, **FEW).pvalue, inverted)


@pytest.mark.parametrize("name", ["logistic", "poisson", "ridge", "stepwise"])
def test_offsets_and_units_do_no_harm(data, name):
    model = MODELS[name][0]
    unit = 1 if name == "ridge" else 1e-9
    plain, moved = (
        rs.bootstrap(d, model, **FEW) for d in (data, data.assign(x=data.x + 1e9, z=data.z * unit))
    )
    assert_allclose(moved.distribution[:, 1:] * [1, unit], plain.distribution[:, 1:], atol=1e-5)


def test_logistic_takes_labels_in_order(data):
    wanted, labels = MODELS["logistic"][1](data), np.where(data.b, "yes", "no")
    backwards = pd.Categorical(labels, ["yes", "no"])
    for column, sign in [(data.b == 1, 1), (labels, 1), (data.b + 1, 1), (backwards, -1)]:
        table = data.assign(b=column)
        assert_allclose(rs.evaluate(table, rp.logistic("b ~ x + z")), sign * wanted)
        result = rs.cross_validate(table, rp.logistic("b ~ x + z"), cv=KFold(3), metric="accuracy")
        unpenalised = LogisticRegression(C=1e12, tol=1e-9)
        predicted = cross_val_predict(unpenalised, design(data), data.b, cv=KFold(3))
        assert result.score == pytest.approx(np.mean(predicted == data.b))


@pytest.mark.parametrize("level", ["A", "rare"])
def test_level_that_is_not_drawn_leaves_the_others(data, level):
    table = data.assign(c=[level] + ["a", "b"] * 59 + ["a"], x=data.x + 1e6)
    result = rs.bootstrap(table, rp.glm("t ~ c + x", family="gamma", link="log"), **FEW)
    lost = [level not in set(result.resample(i).c) for i in range(12)]
    undefined = [True, True, True, False] if level == "A" else [False, False, True, False]
    assert any(lost)
    assert np.array_equal(np.isnan(result.distribution), np.outer(lost, undefined))


def test_separated_replicates_fail_and_no_others():
    table = pd.DataFrame({"x": [1, 2, 3, 4, 4, 5, 6, 7, 8], "b": [0, 0, 1, 0, 1, 0, 1, 1, 1]})
    result = rs.bootstrap(table, rp.logistic("b ~ x"), n_resamples=150, seed=1, workers=1)
    for i, values in enumerate(result.distribution):
        drawn = result.resample(i).to_records()
        low, high = drawn.x[drawn.b == 0], drawn.x[drawn.b == 1]
        overlap = len(low) and len(high) and low.max() > high.min() and high.max() > low.min()
        assert np.isfinite(values).all() if overlap else np.isnan(values).all()


def test_a_wild_row_is_not_taken_for_separation(data):
    table = pd.concat([data, data.head(1).assign(x=1e5, b=1)], ignore_index=True)
    assert_allclose(rs.evaluate(table, MODELS["logistic"][0]), MODELS["logistic"][1](data))


def test_ridge_with_more_columns_than_rows(rng):
    table = pd.DataFrame(rng.normal(size=(30, 71)), columns=["y", *(f"x{j}" for j in range(70))])
    result = rs.bootstrap(table, rp.ridge("y ~ 0 + " + "+".join(table.columns[1:])), **FEW)
    drawn = result.resample(1)
    assert_allclose(
        result.distribution[1], Ridge(fit_intercept=False).fit(drawn.iloc[:, 1:], drawn.y).coef_
    )


def test_wide_ridge_is_permuted_from_its_rows(data):
    table, model = data.assign(g=np.arange(N) % 70), rp.ridge("y ~ C(g)")
    test = rs.permutation_test(table, model, **FEW)
    assert_allclose(test.null_distribution[1], rs.evaluate(test.resample(1), model)[1:])


def test_ridge_runs_from_sums_on_disk(data, tmp_path):
    data.to_parquet(path := tmp_path / "data.parquet")
    model = rp.ridge("y ~ x + c")
    stored, held = (rs.bootstrap(d, model, **FEW) for d in (path, data))
    assert not stored.origin.rebuild.__self__.source.in_memory
    assert_allclose(stored.distribution, held.distribution)
    stored, held = (rs.cross_validate(d, model, seed=1, workers=1) for d in (path, data))
    assert_allclose(stored.score, held.score)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_stepwise_moves_whole_terms_and_keeps_margins(data, criterion, direction):
    def blocks(d):
        dummies = np.column_stack([d.c == "b", d.c == "c"])
        return {"x": d.x, "z": d.z, "c": dummies, "p": d.p, "x:z": d.x * d.z}

    model = rp.stepwise("y ~ x * z + c + p", criterion=criterion, direction=direction)
    result = rs.bootstrap(data, model, **FEW)
    for i in range(6):
        wanted = stepwise_params(
            blocks, {"x:z": {"x", "z"}}, result.resample(i), criterion, direction == "forward"
        )
        assert_allclose(result.distribution[i], wanted)
    assert f"z {np.mean(result.distribution[:, 2] != 0):.1%}, c" in " ".join(result.notes)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_stepwise_keeps_the_first_of_equal_terms(data, direction):
    values = rs.evaluate(data, rp.stepwise("y ~ x + I(2 * x)", direction=direction))
    assert_allclose(values, [*rs.evaluate(data, rp.ols("y ~ x")), 0])


def test_stepwise_with_a_lost_baseline_still_predicts(data):
    table = data.assign(c=["A"] + ["a", "b"] * 59 + ["a"])
    table["y"] += 9 * (table.c == "b") + 3 * table.x
    models = [rp.stepwise("y ~ x + c"), rp.ols("y ~ x + c")]
    result = rs.cross_validate(table, models, seed=1, workers=1)
    assert result.n_failed == 1
    assert_allclose(*result.score)
    assert_allclose(*(rs.bootstrap(table, model, **FEW).distribution for model in models))


@pytest.mark.parametrize("wrap", [lambda e: e, lambda e: make_pipeline(StandardScaler(), e)])
def test_estimator_randomness_follows_the_seed_unless_set(data, wrap):
    def score(state, seed):
        model = rp.estimator(wrap(ExtraTreeRegressor(random_state=state)), "y ~ x + z")
        return rs.cross_validate(data, model, cv=KFold(3), seed=seed, workers=1).score

    assert score(None, 1) == score(None, 1) != score(None, 2)
    own = wrap(ExtraTreeRegressor(random_state=0))
    predicted = cross_val_predict(own, design(data)[:, 1:], data.y, cv=KFold(3))
    assert score(0, 1) == score(0, 2) == pytest.approx(np.mean((predicted - data.y) ** 2))


def test_estimator_values_are_named(data):
    def names(estimator, formula="y ~ x + z"):
        return list(rs.evaluate(data, rp.estimator(estimator, formula)).index)

    assert names(RandomForestRegressor(2)) == ["x", "z"]
    squares = make_pipeline(PolynomialFeatures(include_bias=False), Ridge())
    assert names(squares, "y ~ x") == ["Intercept", "x", "x^2"]
    assert names(LogisticRegression(), "c ~ x")[:3] == ["a: Intercept", "a: x", "b: Intercept"]
    chances = rp.prediction(rp.estimator(KNeighborsClassifier(), "c ~ x"), at=[1])
    assert list(rs.evaluate(data, chances).index) == [f"P({c}) at x=1" for c in "abc"]


def test_unconverged_fits_fail_in_their_own_thread_alone(data):
    slow, formula, filters = Lasso(1e-6, max_iter=2), "y ~ x + I(x**2)", list(warnings.filters)
    models = [
        rp.estimator(slow, formula),
        rp.estimator(slow, formula, unconverged="keep"),
        rp.estimator(Lasso(1), formula),
    ]
    with ThreadPoolExecutor(3) as pool:
        failed = [fit is None for fit in pool.map(partial(rs.fit, data), models * 8)]
    assert failed == [True, False, False] * 8
    assert warnings.filters == filters


def test_oversampling_happens_inside_each_training_fold(data):
    from imblearn.over_sampling import RandomOverSampler
    from imblearn.pipeline import make_pipeline

    pipeline = make_pipeline(RandomOverSampler(random_state=0), KNeighborsClassifier())
    result = rs.cross_validate(data, rp.estimator(pipeline, "I(k > 2) ~ x + z"), cv=KFold(3))
    wanted = cross_val_predict(
        pipeline, design(data)[:, 1:], data.k > 2, cv=KFold(3), method="predict_proba"
    )
    assert_allclose(result.predictions, wanted[:, 1])


def test_tuned_is_nested_cross_validation(data):
    alphas, x = (0.1, 5, 50), design(data)[:, 1:]
    model = rp.tuned([rp.ridge("y ~ x + z", alpha=a) for a in alphas], cv=KFold(3), metric="mae")
    result = rs.cross_validate(data, model, cv=4, seed=1, workers=1)
    for train, test in map(result.resample, range(4)):
        y = data.y.to_numpy()[train]
        inner = [cross_val_predict(Ridge(a), x[train], y, cv=KFold(3)) for a in alphas]
        best = Ridge(alphas[np.abs(inner - y).mean(axis=1).argmin()]).fit(x[train], y)
        assert_allclose(np.asarray(result.predictions)[test], best.predict(x[test]))


def test_tuned_keeps_copies_of_a_row_together(data):
    """Split apart, copies would let the nearest neighbour win on pure noise."""
    models = {k: rp.estimator(KNeighborsRegressor(k), "z ~ x") for k in (1, 30)}
    result = rs.bootstrap(data, rp.tuned(models, cv=3), n_resamples=6, seed=1, workers=1)
    assert (result.distribution == [0, 1]).all()
    assert "1 0.0%, 30 100.0%" in " ".join(result.notes)


def test_tuned_copes_with_fewer_clusters_than_folds(data):
    model = rp.tuned([rp.ols("y ~ x"), rp.ols("y ~ z")])
    assert rs.bootstrap(data, model, groups=data.g % 5, **FEW).n_failed == 0


def test_stepwise_refuses_a_fit_with_no_residuals(data):
    with pytest.raises(rs.InputError, match="too few rows"):
        rs.bootstrap(data.head(4), rp.stepwise("y ~ x + z + p + t", direction="backward"), **FEW)


def test_tuned_keeps_the_contract(data):
    curves = rp.tuned([rp.polynomial("y ~ x", degree=2), rp.step("y ~ x", bins=3)], cv=2)
    classifiers = rp.tuned([rp.logistic("b ~ x"), rp.logistic("b ~ x + z")], cv=2, metric="auc")
    for model in (curves, classifiers):
        check_model(model, data)
    check_statistic(rp.tuned([rp.ols("y ~ x"), rp.ols("y ~ x + z")], cv=2), data.head(30))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.logistic("I(x > 1) ~ x"), "separation"),
        (lambda: rp.logistic("I((x > 1) & (c == 'a')) ~ c"), "separation"),
        (lambda: rp.glm("I(k * (c != 'b')) ~ c", family="poisson"), "separation"),
        (lambda: rp.logistic("c ~ x"), "two classes"),
        (lambda: rp.glm("y ~ x", family="poisson"), "at least 0"),
        (lambda: rp.glm("k ~ x", family="gamma"), "positive"),
        (lambda: rp.glm("k ~ x", family="poison"), "poisson"),
        (lambda: rp.glm("k ~ x", family="poisson", link="logit"), "link"),
        (lambda: rp.ridge("y ~ x", alpha=-1), "alpha=-1"),
        (lambda: rp.ridge("y ~ 1"), "0 columns"),
        (lambda: rp.stepwise("y ~ x", criterion="cp"), "criterion"),
        (lambda: rp.estimator(make_pipeline(Lasso(-1)), "y ~ x"), "alpha"),
        (lambda: rp.estimator(Lasso, "y ~ x"), "must be an object"),
        (lambda: rp.estimator(KNeighborsRegressor(), "y ~ x"), "rp.prediction"),
        (lambda: rp.estimator(Lasso(1e-6, max_iter=2), "y ~ x + I(x**2)"), "converge"),
        (lambda: rp.tuned([]), "list of models"),
        (lambda: rp.tuned([rp.ols("y ~ x"), rp.ols("z ~ x")]), "one response"),
        (lambda: rp.tuned([rp.ols("y ~ x")], cv=[0, 1]), "fold labels"),
    ],
)
def test_bad_input_is_refused(data, make, message):
    with pytest.raises(rs.InputError, match=message):
        rs.bootstrap(data, make(), **FEW)


def test_importing_the_plugins_loads_no_heavy_library():
    heavy = {"pandas", "scipy", "numba", "statsmodels", "sklearn"}
    code = f"import sys, resample_plugins; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"strata": "c"}, {"groups": "g"}, {"permute": "x"}],
    ids=lambda options: "".join(options),
)
@pytest.mark.parametrize("formula", ["np.log(t) ~ x + c", "I(t - z) ~ x + c", "t ~ 0 + x + z"])
def test_shuffled_ridge_is_ridge_on_the_shuffled_rows(data, formula, options):
    model = rp.ridge(formula)
    test = rs.permutation_test(data, model, **FEW, **{"permute": "t"} | options)
    wanted = rs.evaluate(test.resample(5), model).drop("Intercept", errors="ignore")
    assert_allclose(test.null_distribution[5], wanted[["x"]] if "permute" in options else wanted)


def assert_folds_are_fitted_alone(table, model, folds):
    """Each fold's predictions are those of a fit that has seen no other rows. Returns them."""
    found = rs.cross_validate(table, model, cv=folds, workers=1).predictions
    for fold in np.unique(folds):
        train, test = table[folds != fold], table[folds == fold]
        wanted = np.full(len(test), np.nan)
        if (alone := rs.fit(train, model)) is not None:
            wanted = alone.probabilities(test)[1] if model.classifier else alone.predict(test)
        assert_allclose(found[folds == fold], wanted, rtol=2e-9)
    return found


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("wild", [1, 1e3, 1e9])
def test_held_out_rows_leave_no_trace_in_a_glm(data, name, wild):
    model, target, _ = FAMILIES[name]
    folds, changed = np.arange(N) % 4, data.copy()
    changed.loc[folds == 0, target] = data[target][folds == 1].to_numpy()
    changed.loc[0, "z"] *= wild
    before, after = (rs.cross_validate(d, model, cv=folds).predictions for d in (data, changed))
    assert_allclose(after[4::4], before[4::4], rtol=2e-9)
    assert_folds_are_fitted_alone(data, model, folds)


@pytest.mark.parametrize("formula", ["b ~ x + c", "k ~ x + c"])
@pytest.mark.parametrize(("rare", "failed"), [([0, 4], 2), ([0, 1, 2], 30)])
def test_a_fold_that_lacks_a_level_or_is_separated_by_one(data, formula, rare, failed):
    """The level's first row is its only one that is not 0, so the fit to all rows is finite."""
    data.loc[rare, ["c", "b", "k"]] = "rare", 0, 0
    data.loc[0, ["b", "k"]] = 1
    model = rp.logistic(formula) if formula[0] == "b" else rp.glm(formula, "poisson")
    found = assert_folds_are_fitted_alone(data, model, np.arange(N) % 4)
    assert np.isnan(found).sum() == failed


@pytest.mark.parametrize(("n", "p"), [(20_000, 2), (1500, 60)])
@pytest.mark.parametrize("cv", [3, rs.Holdout(0.2)])
def test_long_and_wide_glms_agree_with_statsmodels(rng, n, p, cv):
    x = rng.normal(size=(n, p))
    y = rng.poisson(np.exp(x.sum(axis=1) / p**0.5))
    table = pd.DataFrame(x).add_prefix("x")
    model = rp.glm("y ~ " + " + ".join(table), "poisson")
    result = rs.cross_validate(table.assign(y=y), model, cv=cv, seed=1)
    (train, test), x = result.resample(0), sm.add_constant(x)
    wanted = sm.Poisson(y[train], x[train]).fit(disp=0, tol=1e-13).predict(x[test])
    assert_allclose(result.predictions[test], wanted, rtol=2e-9)


def test_a_glm_with_collinear_columns_predicts(data):
    models = [rp.logistic("b ~ x + z"), rp.logistic("b ~ x + z + I(x - z)")]
    assert_allclose(*rs.cross_validate(data, models, seed=1).predictions.to_numpy().T)


def test_a_gamma_fit_with_negative_means_is_no_fit(data):
    with pytest.raises(rs.InputError, match="no finite estimate"):
        rs.evaluate(data, rp.glm("t ~ 0 + z", "gamma"))


def test_a_replicate_of_a_glm_with_the_same_odds_ties_with_the_estimate():
    data = pd.DataFrame(
        {"g": np.repeat(list("abcd"), 20), "y": [0, 1, 1, 0, 1, 0, 0] * 11 + [1] * 3}
    )
    result = rs.bootstrap(data, rp.logistic("y ~ g"), n_resamples=999, seed=1)
    gaps = np.abs(result.distribution - result.estimate.to_numpy())
    assert (gaps < 1e-6).sum() > 20
    assert gaps[gaps < 1e-6].max() < 1e-12


@pytest.mark.parametrize("ones", [2, 3, 4, 5, 6, 7])
def test_even_odds_go_to_the_first_class_whatever_was_held_out(ones):
    # Without one of its larger class, either group is evenly split.
    y = np.array([1] * (ones + 1) + [0] * ones + [0] * (ones + 1) + [1] * ones)
    data = pd.DataFrame({"x": np.repeat([0, 1], len(y) // 2), "y": y})
    result = rs.cross_validate(data, rp.logistic("y ~ x"), cv="loo", metric="accuracy")
    assert result.score == pytest.approx((ones + 1) / len(y))


def test_a_step_function_predicts_nothing_for_a_missing_value():
    data = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]})
    fitted = rs.fit(data, rp.step("y ~ x", 2))
    assert_allclose(fitted.predict(pd.DataFrame({"x": [0, np.nan, 3]})), [2, np.nan, 6])


def test_a_pipeline_still_refuses_the_gaps_that_it_makes(rng):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    blanking = FunctionTransformer(lambda x: np.where(x > 0, x, np.nan))
    data = pd.DataFrame(rng.normal(size=(30, 2)), columns=["x", "y"])
    with pytest.raises(rs.ReplicateError, match="contains NaN"):
        rs.cross_validate(data, rp.estimator(make_pipeline(blanking, Ridge()), "y ~ x"))
