"""What a scikit-learn estimator is given and gives back, against scikit-learn on the same rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_model, check_statistic

FOLDS = KFold(3)
FEW = {"n_resamples": 30, "seed": 1, "workers": 1}


@pytest.fixture
def data(rng):
    table = pd.DataFrame({"x": rng.normal(size=90), "z": rng.uniform(1, 2, 90)})
    table["g"], table["site"] = rng.choice(list("abc"), 90), np.arange(90) % 9
    table["y"] = 2 * table.x + 3 * (table.g == "b") + rng.normal(size=90)
    return table.assign(high=(table.y > 1).astype(int))


def by_column(numbers, labels, last=None, **encoding):
    columns = make_column_transformer(
        (StandardScaler(), numbers), (OneHotEncoder(**encoding), labels)
    )
    return make_pipeline(columns, last or Ridge())


def assert_predicts_from(x, data, estimator, formula):
    result = rs.cross_validate(data, rp.estimator(estimator, formula), cv=FOLDS, workers=1)
    assert_allclose(result.predictions, cross_val_predict(estimator, x, data.y, cv=FOLDS))


@pytest.mark.parametrize(
    "estimator",
    [
        by_column(["x"], ["g"]),
        by_column([0], [1]),
        GridSearchCV(by_column(["x"], ["g"]), {"ridge__alpha": [1, 9]}, cv=2),
        HistGradientBoostingRegressor(max_iter=3, categorical_features=["g"], min_samples_leaf=5),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + C(g)"])
def test_an_estimator_that_encodes_gets_the_columns(data, estimator, formula):
    assert_predicts_from(data[["x", "g"]], data, estimator, formula)


def test_computed_terms_stand_beside_the_columns(data):
    data = data.rename(columns={"z": "a z"})
    x = pd.DataFrame({"log": np.log(data["a z"]), "g": data.g, "both": data.x * data["a z"]})
    assert_predicts_from(x, data, by_column([0, 2], [1]), "y ~ np.log(`a z`) + g + x:`a z`")


def test_boosting_gets_a_categorical_as_it_is_and_text_as_dummies(data):
    boosting = HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=5)
    dummies = pd.get_dummies(data[["x", "g"]], drop_first=True)
    assert_predicts_from(dummies, data, boosting, "y ~ x + g")
    data["site"] = data.site.astype("category")
    assert_predicts_from(data[["x", "site"]], data, boosting, "y ~ x + site")


def test_a_vectorizer_gets_its_column_of_text(data):
    data["text"] = "kind" + data.g + " site" + data.site.astype(str)
    assert_predicts_from(data.text, data, make_pipeline(TfidfVectorizer(), Ridge()), "y ~ text")


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(SimpleImputer(), Ridge()),
        DecisionTreeRegressor(max_depth=3, random_state=0),
        make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=3, random_state=0)),
    ],
)
def test_gaps_reach_an_estimator_that_takes_them(data, estimator):
    data.loc[::4, "z"], data.loc[::7, "g"] = np.nan, None
    dummies = pd.get_dummies(data.g, drop_first=True, dtype=float).where(data.g.notna(), axis=0)
    x = np.column_stack([data.x, np.log(data.z), dummies])
    assert_predicts_from(x, data, estimator, "y ~ x + np.log(z) + g")
    fitted = rs.fit(data.dropna(), rp.estimator(estimator, "y ~ x + np.log(z) + g"))
    complete = data.notna().all(axis=1)
    wanted = clone(estimator).fit(x[complete], data.y[complete]).predict(x)
    assert_allclose(fitted.predict(data), wanted)


def test_gaps_are_kept_only_where_every_model_takes_them(data, tmp_path):
    data.loc[::4, "x"] = np.nan
    data.to_parquet(path := tmp_path / "data.parquet")
    model = rp.estimator(make_pipeline(SimpleImputer(), Ridge()), "y ~ x + scale(z)")
    results = [
        rs.cross_validate(data, [model, rp.ols("y ~ z")], cv=FOLDS),
        rs.cross_validate(path, [rp.tuned([model], cv=2)], cv=FOLDS),
    ]
    assert results[0].score.iloc[0] == pytest.approx(results[1].score.iloc[0])
    assert results[0].predictions.notna().all(axis=None)
    omitted = rs.cross_validate(data, model, cv=FOLDS, nan_policy="omit")
    assert omitted.score == rs.cross_validate(data.dropna(), model, cv=FOLDS).score
    assert rs.bootstrap(data, model, **FEW).n_failed == 0
    for others in [model, rp.ols("y ~ x")], rp.estimator(Ridge(), "y ~ x"):
        with pytest.raises(rs.InputError, match="missing values"):
            rs.cross_validate(data, others)
    with pytest.raises(rs.InputError, match=r"missing values \(y: 23\)"):
        rs.cross_validate(data.assign(y=data.x), model)


def test_estimators_of_columns_and_of_gaps_keep_the_contract(data):
    model = rp.estimator(by_column(["x"], ["g"]), "y ~ x + g")
    check_model(model, data)
    check_statistic(model, data)
    data.loc[::4, "x"] = np.nan
    check_model(rp.estimator(make_pipeline(SimpleImputer(), Ridge()), "y ~ x + g"), data)


def test_the_seed_reaches_the_estimators_in_a_grid(data):
    search = GridSearchCV(Pipeline([("m", Ridge())]), [{"m": [ExtraTreeRegressor()]}], cv=2)
    model = rp.estimator(search, "y ~ x + z")
    scores = [rs.cross_validate(data, model, cv=FOLDS, seed=seed).score for seed in (1, 1, 2)]
    assert scores[0] == scores[1] != scores[2]


@pytest.mark.parametrize("wrap", [lambda e: e, lambda e: make_pipeline(StandardScaler(), e)])
@pytest.mark.parametrize(
    "search",
    [lambda cv: GridSearchCV(Ridge(), {"alpha": [1, 2, 4]}, cv=cv), lambda cv: RidgeCV(cv=cv)],
)
def test_an_inner_search_gets_the_training_rows_groups(data, search, wrap):
    model = rp.estimator(wrap(search(GroupKFold(2))), "y ~ x + z")
    result = rs.cross_validate(data, model, cv=GroupKFold(3), groups="site", workers=1)
    (train, test), x = result.resample(1), data[["x", "z"]].to_numpy()
    inner = list(GroupKFold(2).split(train, groups=data.site[train]))
    wanted = wrap(search(inner)).fit(x[train], data.y[train]).predict(x[test])
    assert_allclose(result.predictions[test], wanted)


@pytest.mark.parametrize("tune", [lambda model: model, lambda model: rp.tuned([model], cv=2)])
def test_auc_comes_from_a_decision_function(data, tune):
    model = tune(rp.estimator(SVC(), "high ~ x + z"))
    wanted = cross_val_score(SVC(), data[["x", "z"]], data.high, cv=FOLDS, scoring="roc_auc")
    assert_allclose(rs.cross_validate(data, model, cv=FOLDS, metric="auc").fold_scores, wanted)
    with pytest.raises(rs.InputError, match="needs probabilities"):
        rs.cross_validate(data, model, cv=FOLDS, metric="log_loss")


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True), GroupKFold(3), rs.Rolling(1)])
def test_tuned_keeps_copies_together_with_any_splitter(data, cv):
    """Split apart, copies would let the nearest neighbour win on pure noise."""
    models = {k: rp.estimator(KNeighborsRegressor(k), "z ~ x") for k in (1, 25)}
    result = rs.bootstrap(data, rp.tuned(models, cv=cv), n_resamples=4, seed=1, workers=1)
    assert (result.distribution == [0, 1]).all()


def test_tuned_stratifies_whole_groups(data):
    model = rp.tuned([rp.logistic("high ~ x"), rp.logistic("high ~ z")], cv=StratifiedKFold(2))
    result = rs.bootstrap(data, model, n_resamples=3, seed=1, workers=1)
    assert (result.distribution[:, -2:] == [1, 0]).all()


def test_the_intercept_of_partial_least_squares_is_for_the_columns_as_given(data):
    data["x"] += 50
    found = rs.evaluate(data, rp.estimator(PLSRegression(2), "y ~ x + z"))
    assert_allclose(found, rs.evaluate(data, rp.ols("y ~ x + z")))


def test_a_support_vector_machine_has_coefficients_for_pairs_of_classes(data):
    found = rs.evaluate(data, rp.estimator(SVC(kernel="linear"), "g ~ y"))
    pair = data[data.g != "a"]
    alone = SVC(kernel="linear").fit(pair[["y"]], pair.g)
    assert found["b vs c: y"] == pytest.approx(-alone.coef_[0, 0], rel=1e-2)


@pytest.mark.parametrize("rare", ["A", "rare"])
@pytest.mark.parametrize(
    "formula",
    ["y ~ x + g", "y ~ x * g", "y ~ 0 + g + x", "y ~ C(g, contr.sum) + x", "y ~ x + flag"],
)
@pytest.mark.parametrize("kind", ["ridge", "estimator"])
def test_a_level_that_is_not_drawn_leaves_the_same_gaps_as_in_ols(data, formula, rare, kind):
    data.loc[:1, "g"], data["flag"] = rare, (data.index < 2) ^ (rare == "A")
    data.loc[:1, "x"] = 1.0, 2.0
    model = rp.ridge(formula) if kind == "ridge" else rp.estimator(Ridge(), formula)
    found, wanted = (rs.bootstrap(data, m, **FEW) for m in (model, rp.ols(formula)))
    shared = [found.names.index(name) for name in wanted.names]
    assert wanted.n_failed
    assert np.array_equal(np.isnan(found.distribution[:, shared]), np.isnan(wanted.distribution))


def test_ridge_without_its_baseline_still_predicts_and_is_marked_inside_tuned(data):
    data.loc[:1, "g"] = "A"
    ridge = rp.ridge("y ~ x + g")
    alone, tuned = (rs.bootstrap(data, m, **FEW) for m in (ridge, rp.tuned([ridge], cv=2)))
    assert_allclose(tuned.distribution[:, :-1], alone.distribution)
    assert rs.bootstrap(data, rp.prediction(ridge, at={"x": 0, "g": "b"}), **FEW).n_failed == 0


def test_ridge_keeps_coefficients_that_the_data_never_determine(data):
    data["zero"] = 0
    result = rs.bootstrap(data, rp.ridge("y ~ x + zero + g + I(g == 'b')"), **FEW)
    assert (result.n_failed, result.estimate["zero"]) == (0, 0)


def test_an_encoder_that_drops_another_level_gives_no_contrasts(data):
    data.loc[:1, "g"] = "A"
    pipeline = by_column(["x"], ["g"], LinearRegression(), drop="first")
    found = rs.bootstrap(data, rp.estimator(pipeline, "y ~ x + g"), **FEW)
    wanted = rs.bootstrap(data, rp.ols("y ~ x + g"), **FEW)
    assert_allclose(found.distribution[:, 2:], wanted.distribution[:, 2:])


def test_a_resample_that_lacks_a_class_fails(data):
    data["kind"] = np.where(data.index < 2, "rare", np.where(data.high, "high", "low"))
    result = rs.bootstrap(data, rp.estimator(LogisticRegression(), "kind ~ x"), **FEW)
    lacking = ["rare" not in set(result.resample(i).kind) for i in range(30)]
    assert any(lacking)
    assert np.isnan(result.distribution).all(axis=1).tolist() == lacking
