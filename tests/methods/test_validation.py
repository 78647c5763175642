"""Scores of every kind of split, metric and fitter, against fits of each split by other code."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import resample_engine as rs
import resample_plugins as rp
from resample_engine.data.dataset import Dataset

N = 36


@pytest.fixture
def data(rng):
    x, z = rng.normal(size=(2, N))
    g, w = np.tile(["a", "b", "c"], N // 3), rng.uniform(0.5, 2, N)
    y = 3 + x + x * x - z + (g == "b") + rng.normal(size=N)
    return pd.DataFrame({"x": x, "z": z, "g": g, "w": w, "y": y, "team": np.arange(N) // 4})


def least_squares(design, weights=None):
    """A reference: from the data and the training rows to every row's prediction."""

    def predict(data, train):
        x = np.column_stack([np.ones(len(data)), *design(data)]).astype(float)
        root = np.sqrt(data[weights].to_numpy()[train]) if weights else np.ones(len(train))
        return x @ np.linalg.lstsq(x[train] * root[:, None], data.y.to_numpy()[train] * root)[0]

    return predict


def of_estimator(estimator):
    def predict(data, train):
        x = data[["x", "z"]].to_numpy()
        return clone(estimator).fit(x[train], data.y.to_numpy()[train]).predict(x)

    return predict


def two_bins(data, train):
    x = data.x.to_numpy()
    return least_squares(lambda d: [x > (x[train].min() + x[train].max()) / 2])(data, train)


def through_origin(data, train):
    x, y = data.x.to_numpy(), data.y.to_numpy()
    return x * (x[train] @ y[train]) / (x[train] @ x[train])


FROM_SUMS = rs.Model(
    columns=["x"],
    target="y",
    statistic=rs.Sums(
        features=lambda d: np.column_stack([d["x"] * d["y"], d["x"] ** 2]),
        finish=lambda sums, n: sums[:, 0] / sums[:, 1],
    ),
    predict=lambda slope, test: slope[0] * test["x"],
)
CONSTANT = rs.Model(
    target="y", fit=lambda train: train["y"].mean(), predict=lambda mean, test: [mean] * len(test)
)
MODELS = {
    "cubic": (rp.polynomial("y ~ x", degree=3), least_squares(lambda d: [d.x, d.x**2, d.x**3])),
    "line": (rp.polynomial("y ~ x", degree=1), least_squares(lambda d: [d.x])),
    "weighted": (rp.ols("y ~ x + z", weights="w"), least_squares(lambda d: [d.x, d.z], "w")),
    "levels": (rp.ols("y ~ x + g"), least_squares(lambda d: [d.x, d.g == "b", d.g == "c"])),
    "collinear": (rp.ols("y ~ x + I(2 * x) + z"), least_squares(lambda d: [d.x, d.z])),
    "origin": (rp.ols("y ~ 0 + x"), through_origin),
    "step": (rp.step("y ~ x", bins=2), two_bins),
    "ridge": (rp.ridge("y ~ x + z", alpha=3), of_estimator(Ridge(3))),
    "sums": (FROM_SUMS, through_origin),
    "constant": (CONSTANT, least_squares(lambda d: [])),
}
SPLITS = {
    "folds": ({"cv": 5}, 1),
    "repeats": ({"cv": 4, "repeats": 3}, 3),
    "one row each": ({"cv": N}, 1),
    "loo": ({"cv": "loo"}, 1),
    "labels": ({"cv": np.arange(N) // 10}, 1),
    "strata": ({"cv": 3, "strata": "g"}, 1),
    "groups": ({"cv": 4, "groups": "team", "repeats": 2}, 2),
    "one group out": ({"cv": "loo", "groups": "team"}, 1),
    "holdout": ({"cv": rs.Holdout(0.3), "repeats": 3}, 3),
    "rolling": ({"cv": rs.Rolling(2, gap=2)}, 1),
    "repeated splitter": ({"cv": selection.RepeatedKFold(n_splits=3, n_repeats=2)}, 2),
    "partial splitter": ({"cv": selection.ShuffleSplit(4, test_size=6, train_size=20)}, 4),
}
METRICS = {
    "mse": lambda y, p: np.mean((y - p) ** 2),
    "rmse": lambda y, p: np.sqrt(np.mean((y - p) ** 2)),
    "mae": lambda y, p: np.mean(np.abs(y - p)),
    "r2": lambda y, p: 1 - np.mean((y - p) ** 2) / y.var() if len(y) > 1 else np.nan,
    "function": lambda y, p: np.median(np.abs(y - p)),
}


def splits_of(result):
    return [result.resample(i) for i in range(result.n_resamples)]


def held_out(splits, predictions, repeats):
    """Repeats × rows, with NaN for a row that is not held out."""
    found = np.full((repeats, len(predictions[0])), np.nan)
    for i, ((_, test), values) in enumerate(zip(splits, predictions)):
        found[i * repeats // len(splits), test] = values[test]
    return found


@pytest.mark.parametrize("kind", SPLITS)
def test_every_split_metric_and_fitter(data, kind):
    (options, repeats), y = SPLITS[kind], data.y.to_numpy()
    models = {name: model for name, (model, _) in MODELS.items()}
    results = {
        name: rs.cross_validate(
            data, models, metric=function if name == "function" else name, seed=3, **options
        )
        for name, function in METRICS.items()
    }
    splits = splits_of(results["mse"])
    for model, (_, reference) in MODELS.items():
        fitted = [reference(data, train) for train, _ in splits]
        held = held_out(splits, fitted, repeats)
        assert results["mse"].predictions[model].to_numpy() == pytest.approx(
            held.ravel(), nan_ok=True
        )
        for name, result in results.items():
            metric = METRICS[name]
            pooled = [metric(y[p == p], p[p == p]) for p in held]
            folds = [metric(y[test], p[test]) for (_, test), p in zip(splits, fitted)]
            training = [metric(y[train], p[train]) for (train, _), p in zip(splits, fitted)]
            assert result.score[model] == pytest.approx(np.mean(pooled)), (model, name)
            assert result.fold_scores[model].tolist() == pytest.approx(folds, nan_ok=True)
            assert result.train_score[model] == pytest.approx(np.mean(training)), (model, name)


def mean_losses(result, data, model):
    held = result.predictions[model].to_numpy().reshape(-1, len(data))
    return ((held - data.y.to_numpy()) ** 2).mean(axis=0)


def test_errors_come_from_each_rows_loss_averaged_over_repeats(data):
    models = {"line": rp.ols("y ~ x"), "curve": rp.ols("y ~ x + I(x**2) + z")}
    results = {
        name: rs.cross_validate(data, models, cv=4, repeats=5, metric=metric, seed=1)
        for name, metric in {**{m: m for m in ("mse", "rmse", "r2")}, "f": METRICS["mse"]}.items()
    }
    line, curve = (mean_losses(results["mse"], data, model) for model in models)
    error = line.std(ddof=1) / np.sqrt(N)
    assert results["mse"].standard_error["line"] == pytest.approx(error)
    assert results["f"].standard_error["line"] == pytest.approx(error)
    assert results["r2"].standard_error["line"] == pytest.approx(error / data.y.var(ddof=0))
    assert results["rmse"].standard_error["line"] == pytest.approx(error / 2 / line.mean() ** 0.5)
    frame = results["mse"].to_frame()
    assert results["mse"].best == results["r2"].best == "curve"
    assert frame.difference.tolist() == pytest.approx([(line - curve).mean(), 0])
    assert frame.difference_error.tolist() == pytest.approx([(line - curve).std(ddof=1) / 6, 0])


def test_errors_with_groups_come_from_each_groups_loss(data):
    result = rs.cross_validate(data, {"m": rp.ols("y ~ x")}, cv=3, groups="team", seed=1)
    by_team = mean_losses(result, data, "m").reshape(-1, 4).mean(axis=1)
    assert result.standard_error["m"] == pytest.approx(by_team.std(ddof=1) / 3)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_extreme_units_scale_the_score_and_its_errors(data, unit):
    plain, scaled = (
        rs.cross_validate(d, [rp.ols("y ~ x"), CONSTANT], repeats=2, seed=1).to_frame()
        for d in (data, data.assign(y=data.y * unit))
    )
    numbers = plain.columns[1:]
    np.testing.assert_allclose(scaled[numbers] / unit**2, plain[numbers], rtol=1e-9)


@pytest.mark.parametrize("metric", ["mse", "mae", "r2"])
def test_out_of_bag_is_efron_and_tibshiranis_estimate(data, metric):
    neighbour = KNeighborsRegressor(2)
    models = {name: MODELS[name] for name in ("cubic", "line", "weighted", "sums")}
    models["neighbour"] = rp.estimator(neighbour, "y ~ x + z"), of_estimator(neighbour)
    result = rs.cross_validate(
        data, {k: m for k, (m, _) in models.items()}, cv=rs.OutOfBag(25), metric=metric, seed=2
    )
    splits, y, power = splits_of(result), data.y.to_numpy(), 1 if metric == "mae" else 2
    assert all(len(a) == N and set(b) == set(range(N)) - set(a) for a, b in splits)
    for name, (_, reference) in models.items():
        held = held_out(splits, [reference(data, train) for train, _ in splits], 25)
        fitted = reference(data, np.arange(N))
        apparent, chance = (np.mean(np.abs(fitted - v) ** power) for v in (y, y[:, None]))
        left_out = np.nanmean(np.abs(held - y) ** power, axis=0).mean()
        capped = min(left_out, chance)
        rate = max(0, (capped - apparent) / (chance - apparent)) if chance > apparent else 0
        loss = 0.368 * apparent + 0.632 * left_out
        loss += (capped - apparent) * 0.368 * 0.632 * rate / (1 - 0.368 * rate)
        assert result.score[name] == pytest.approx(1 - loss / y.var() if metric == "r2" else loss)


@pytest.mark.parametrize("classes", [["no", "yes"], [3, 7], ["a", "b", "c"], [1, 2, 3]])
def test_classifiers_agree_with_scikit_learn(data, classes):
    data["kind"] = y = np.array(classes)[pd.qcut(data.y, len(classes), labels=False)]
    x, analysis = data[["x", "z"]].to_numpy(), LinearDiscriminantAnalysis()
    results = {
        name: rs.cross_validate(
            data, rp.estimator(analysis, "kind ~ x + z"), cv=3, metric=m, seed=1
        )
        for name, m in {
            **{name: name for name in ("accuracy", "log_loss", "auc")},
            "function": sk.balanced_accuracy_score,
        }.items()
    }
    splits = splits_of(results["auc"])
    assert all(set(pd.Series(y[test]).value_counts()) == {12 // len(classes)} for _, test in splits)
    labels = selection.cross_val_predict(analysis, x, y, cv=splits)
    chances = selection.cross_val_predict(analysis, x, y, cv=splits, method="predict_proba")
    areas = selection.cross_validate(
        analysis, x, y, cv=splits, scoring="roc_auc_ovr", return_train_score=True
    )
    assert results["accuracy"].predictions.tolist() == labels.tolist()
    assert results["accuracy"].score == pytest.approx(sk.accuracy_score(y, labels))
    assert results["function"].score == pytest.approx(sk.balanced_accuracy_score(y, labels))
    assert results["log_loss"].score == pytest.approx(sk.log_loss(y, chances))
    assert results["log_loss"].predictions == pytest.approx(
        chances[:, 1] if len(classes) == 2 else chances
    )
    assert results["auc"].score == pytest.approx(areas["test_score"].mean())
    assert results["auc"].train_score == pytest.approx(areas["train_score"].mean())


def test_logistic_and_a_linear_probability_model_share_a_list(data):
    data["high"] = y = (data.y > data.y.median()).to_numpy()
    models = {"logistic": rp.logistic("high ~ z"), "linear": rp.ols("high ~ z")}
    result = rs.cross_validate(data, models, cv=3, seed=1)
    x, splits = data[["z"]], splits_of(result)
    logistic = LogisticRegression(C=np.inf, tol=1e-10)
    chances = selection.cross_val_predict(logistic, x, y, cv=splits, method="predict_proba")[:, 1]
    linear = selection.cross_val_predict(LinearRegression(), x, y * 1.0, cv=splits)
    briers = [np.mean((y - p) ** 2) for p in (chances, linear)]
    assert result.score.tolist() == pytest.approx(briers, rel=1e-6)


def test_out_of_bag_finds_no_skill_in_a_nearest_neighbour_on_noise(rng):
    noise = pd.DataFrame({"x": rng.normal(size=200), "kind": np.tile(["a", "b"], 100)})
    model = rp.estimator(KNeighborsClassifier(1), "kind ~ x")
    result = rs.cross_validate(noise, model, cv=rs.OutOfBag(20), metric="accuracy", seed=1)
    assert result.train_score == 1
    assert result.score == pytest.approx(0.5, abs=0.09)


def exact_predictions(x, y, degree, train, test):
    """Least squares in rational arithmetic, by Gauss-Jordan on the normal equations."""
    x, y, size = [Fraction(v) for v in x], [Fraction(v) for v in y], degree + 1
    powers = [sum(x[i] ** k for i in train) for k in range(2 * size)]
    rows = [[*powers[a : a + size], sum(x[i] ** a * y[i] for i in train)] for a in range(size)]
    for a in range(size):
        rows[a] = [v / rows[a][a] for v in rows[a]]
        for b in set(range(size)) - {a}:
            rows[b] = [v - rows[b][a] * u for v, u in zip(rows[b], rows[a])]
    return [float(sum(rows[k][-1] * x[i] ** k for k in range(size))) for i in test]


@pytest.mark.parametrize("cv", [4, "loo"])
@pytest.mark.parametrize(
    ("column", "wild"),
    [("x", 40), ("x", 60), ("x", 200), ("x", 999), ("x", 1e6), ("y", 1e6), ("y", 1e12)],
)
def test_one_wild_outlier_costs_no_digits(rng, cv, column, wild):
    data = pd.DataFrame({"x": rng.integers(120, 200, 20) / 8, "y": rng.integers(40, 80, 20) / 8})
    data.loc[7, column] = wild
    degrees = {str(d): rp.polynomial("y ~ x", degree=d) for d in (1, 2, 4, 5)}
    result = rs.cross_validate(data, degrees, cv=cv, seed=1)
    for degree in degrees:
        for train, test in splits_of(result):
            exact = exact_predictions(data.x, data.y, int(degree), train, test)
            assert result.predictions[degree][test].tolist() == pytest.approx(exact, rel=1e-7)


@pytest.mark.parametrize("wild", [99, 999, 1e6])
def test_a_wild_outlier_among_many_rows(rng, wild):
    data = pd.DataFrame({"x": rng.integers(15, 25, 9000), "y": rng.integers(5, 10, 9000)})
    data.loc[4001, "x"] = int(wild)
    degrees = {str(d): rp.polynomial("y ~ x", degree=d) for d in (1, 4)}
    result = rs.cross_validate(data, degrees, cv=2, seed=1)
    for degree in degrees:
        for train, test in splits_of(result):
            test = np.append(test[:20], test[test == 4001])
            exact = exact_predictions(data.x.tolist(), data.y.tolist(), int(degree), train, test)
            assert result.predictions[degree][test].tolist() == pytest.approx(exact, rel=1e-7)


@pytest.mark.parametrize("cv", [7, rs.Holdout(0.3)])
def test_many_rows_are_scored_as_their_predictions_say(rng, cv):
    data = pd.DataFrame(rng.normal(size=(9001, 3)), columns=["x", "z", "y"])
    models = [rp.ols(f"y ~ {terms}") for terms in ("x + z", "x", "z + x:z", "1")]
    result = rs.cross_validate(data, models, cv=cv, seed=1)
    errors = result.predictions.sub(data.y, axis=0) ** 2
    assert result.score.to_numpy() == pytest.approx(errors.mean().to_numpy(), rel=1e-12)


def test_designs_that_differ_in_a_few_of_many_rows_are_not_taken_as_nested(rng):
    data = pd.DataFrame(rng.normal(size=(20_000, 3)), columns=["x", "z", "y"])
    data["cleaned"] = data.x.where(data.index != 11, 0.0)
    models = [rp.ols("y ~ x"), rp.ols("y ~ cleaned + z")]
    together, alone = (rs.cross_validate(data, m, seed=1) for m in (models, models[0]))
    assert together.predictions.iloc[:, 0].to_numpy() == pytest.approx(alone.predictions, abs=1e-12)


@pytest.mark.parametrize("cv", [3, "loo", rs.OutOfBag(30)])
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + g + x", "y ~ x + C(g, contr.sum)"])
def test_a_level_absent_from_training_fails_its_row_for_all_models(data, cv, formula):
    data.loc[5, "g"] = "A rare one"
    result = rs.cross_validate(data, [rp.ols(formula), rp.ols("y ~ x")], cv=cv, seed=1)
    splits = splits_of(result)
    reference = least_squares(lambda d: [d.x, *(d.g == level for level in "abc")])
    held = held_out(splits, [reference(data, a) for a, _ in splits], 30 if len(splits) == 30 else 1)
    held[:, 5] = np.nan
    assert result.predictions.iloc[:, 0].to_numpy() == pytest.approx(held.ravel(), nan_ok=True)
    assert result.n_failed == 1
    assert "1 held-out row got no prediction" in result.notes[0]
    if len(held) == 1:
        line = (result.predictions.iloc[:, 1] - data.y).drop(5)
        assert result.score.iloc[1] == pytest.approx((line**2).mean())


@pytest.mark.parametrize("cv", [3, "loo"])
def test_a_level_of_no_weight_is_not_predicted(data, cv):
    data.loc[data.g == "c", "w"] = 0
    result = rs.cross_validate(data, rp.ols("y ~ x + g", weights="w"), cv=cv, seed=1)
    assert np.isnan(result.predictions).tolist() == (data.g == "c").tolist()


def test_sums_that_cancel_are_replaced_by_the_rows(data):
    data.loc[data.index < 30, "y"] = 1e9
    data.loc[data.index >= 30, "y"] *= 1e-3
    spread = rs.Moments(features=lambda d: d["y"], finish=lambda y: y.variance[:, 0])
    model = replace(
        CONSTANT, fit=None, statistic=spread, predict=lambda v, test: v.repeat(len(test))
    )
    result = rs.cross_validate(data, model, cv=data.index < 30)
    assert result.predictions[0] == pytest.approx(data.y[30:].var())


def test_a_perfect_fit_and_a_constant_response(data):
    assert rs.cross_validate(data.assign(y=2 * data.x), rp.ols("y ~ x"), seed=1).score < 1e-25
    assert rs.cross_validate(data.assign(y=3.0), rp.ols("y ~ x"), seed=1).score == 0


def test_degree_eight_on_years():
    for start in (2000, 0):
        data = pd.DataFrame({"x": np.arange(21) + start, "y": 7 * np.arange(21) % 11})
        result = rs.cross_validate(data, rp.polynomial("y ~ x", degree=8), cv="loo")
        assert result.score == pytest.approx(71.71580907284644, rel=1e-8)


def test_bins_are_learned_from_the_training_rows():
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5, 8, 9], "y": [1, 2, 4, 3, 8, 9, 7, 15]})
    models = [rp.step("y ~ x", bins=2, cuts=cuts) for cuts in ("width", "quantile")]
    result = rs.cross_validate(data, models, cv=[0, 1] * 4)
    assert result.score.tolist() == pytest.approx([739 / 36, 475 / 32])


def test_r2_is_pooled_with_leave_one_out():
    data = pd.DataFrame({"x": range(1, 7), "y": [2, 3, 7, 6, 11, 12]}, index=[7, 7, 3, 3, 0, 0])
    found = [rs.cross_validate(data, rp.ols("y ~ x"), cv="loo", metric=m) for m in ("mse", "r2")]
    assert [r.score for r in found] == pytest.approx([1.8746197676196361, 0.8642126526472699])


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("cdc_loo_inactive", "diabetic ~ inactive"),
        ("cdc_loo_obese", "diabetic ~ obese"),
        ("cdc_loo_both", "diabetic ~ obese + inactive"),
        ("advertising_loo_tv", "Sales ~ TV"),
    ],
)
def test_leave_one_out_on_real_files(reference, expected, name, formula):
    models = [rp.polynomial(formula, degree=d) for d in range(1, 6)]
    result = rs.cross_validate(reference / expected[name]["data"], models, cv="loo")
    assert result.score.tolist() == pytest.approx(list(expected[name]["value"].values()), rel=1e-6)


def test_unshuffled_folds_on_a_real_file(reference, expected):
    model, value = (
        rp.polynomial("diabetic ~ obese + inactive", degree=2),
        expected["cdc_kfold_quadratic"]["value"],
    )
    result = rs.cross_validate(reference / "cdc_complete.csv", model, cv=selection.KFold(5))
    found = [*result.fold_scores, result.score]
    assert found == pytest.approx([*value["folds"], value["pooled"]], rel=1e-8)


@pytest.mark.parametrize("metric", [sk.roc_auc_score, sk.log_loss, sk.brier_score_loss])
def test_a_metric_of_probabilities_is_given_probabilities(data, metric):
    data["high"], folds = (data.y > data.y.median()).astype(int), np.arange(N) % 4
    chances = selection.cross_val_predict(
        LogisticRegression(),
        data[["x"]],
        data.high,
        cv=selection.PredefinedSplit(folds),
        method="predict_proba",
    )
    model = rp.estimator(LogisticRegression(), "high ~ x")
    result = rs.cross_validate(data, model, cv=folds, metric=metric)
    assert result.score == pytest.approx(metric(data.high, chances[:, 1]))


@pytest.mark.parametrize("chances", [{"b": 0.9, "a": 0.1}, {"c": 0.7, "a": 0.2, "b": 0.1}])
def test_probabilities_follow_their_classes_in_any_order_of_categories(chances):
    labels = [*chances, *[next(iter(chances))] * 2] * 3
    data = pd.DataFrame({"g": pd.Categorical(labels, list(chances))})
    model = rs.Model(
        target="g",
        classifier=True,
        fit=len,
        predict=lambda fitted, test: ["a"] * len(test),
        probabilities=lambda fitted, test: {c: np.full(len(test), p) for c, p in chances.items()},
    )
    result = rs.cross_validate(data, model, cv=3, metric=sk.log_loss, seed=1)
    assert result.score == pytest.approx(-np.log([chances[label] for label in labels]).mean())


@pytest.mark.parametrize("cv", [3, rs.Holdout(0.2), rs.Rolling(3, gap=5)])
@pytest.mark.parametrize(("n", "p"), [(9000, 2), (5000, 60), (40, 60)])
@pytest.mark.parametrize("terms", ["1", "0 + g"])
def test_ridge_and_least_squares_on_long_and_wide_designs(rng, n, p, terms, cv):
    data = pd.DataFrame(rng.normal(3, 1, size=(n, p))).add_prefix("x")
    formula, data["g"] = f"y ~ {terms} + {' + '.join(data)}", np.arange(n) % 2 == 0
    data["g"], data["y"] = data.g.astype(str), data.x0 + rng.normal(50, 1, size=n)
    x, y, alphas = rs.Formula(formula).design(data)(data), data.y.to_numpy(), [1e-3, 30, 0]
    x, alphas = x[:, terms == "1" :], alphas[: 2 + (n > p)]
    models = [rp.ridge(formula, alpha=alpha) for alpha in alphas]
    result = rs.cross_validate(data, models, cv=cv, metric="r2", seed=1)
    for m, alpha in enumerate(alphas):
        ridge = Ridge(alpha, fit_intercept=terms == "1", solver="svd")
        found = selection.cross_validate(ridge, x, y, cv=splits_of(result), return_train_score=True)
        assert result.fold_scores.iloc[:, m].tolist() == pytest.approx(found["test_score"])
        assert result.train_score.iloc[m] == pytest.approx(found["train_score"].mean())


@pytest.mark.parametrize("formula", ["y ~ x + z + I(x + z)", "y ~ scale(x) + scale(z) + I(x + z)"])
def test_a_penalty_too_small_for_the_sums_is_applied_to_the_rows(data, formula):
    result = rs.cross_validate(data, [rp.ridge(formula, 1e-12), rp.ols("y ~ x + z")], seed=1)
    np.testing.assert_allclose(*result.predictions.to_numpy().T, rtol=1e-7)
    assert result.train_score.iloc[0] == pytest.approx(result.train_score.iloc[1])


def test_ridge_learns_its_scales_from_the_training_rows(data):
    result = rs.cross_validate(data, rp.ridge("y ~ scale(x, ddof=0) + scale(z, ddof=0)", 9), seed=1)
    pipeline, x = make_pipeline(StandardScaler(), Ridge(9)), data[["x", "z"]]
    wanted = selection.cross_val_predict(pipeline, x, data.y, cv=splits_of(result))
    assert result.predictions == pytest.approx(wanted)


@pytest.mark.parametrize("penalty", [[1.0], [1.0, -1.0]])
def test_a_penalty_needs_a_number_for_each_feature(data, penalty):
    with pytest.raises(rs.InputError, match="must be 2 numbers of at least 0"):
        rs.cross_validate(data, replace(rp.ridge("y ~ x").prepared(data), penalty=penalty))


@pytest.mark.parametrize("n", [60, 9000])
def test_columns_that_all_rows_alias_do_not_count(rng, n):
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.normal(size=n), "g": np.arange(n) % 4})
    formulas = "C(g) + x", "C(g) + I(g > 1) + x", "C(g) + x + I(3 * x)"
    result = rs.cross_validate(data, [rp.ols(f"y ~ {f}") for f in formulas], repeats=2, seed=1)
    assert result.complexities.tolist() == [5, 5, 5]
    assert result.score.tolist() == pytest.approx([result.score.iloc[0]] * 3, rel=1e-10)


def test_a_level_absent_from_every_training_set_still_counts(data):
    data.loc[:1, "g"] = ["d", "e"]
    result = rs.cross_validate(data, rp.ols("y ~ x + g"), cv=np.arange(N) % 2)
    assert (result.complexities[0], result.n_failed) == (6, 2)


def test_nearly_collinear_columns_cost_no_digits(rng):
    x, z, y = rng.normal(size=(3, 9000))
    data = pd.DataFrame({"x": x, "near": x + 1e-3 * z, "nearer": x + 1e-6 * z, "z": z, "y": y + z})
    models = [rp.ols(f"y ~ x + {other}") for other in ("z", "near", "nearer")]
    plain, *others = rs.cross_validate(data, models, seed=1).predictions.to_numpy().T
    np.testing.assert_allclose(others, [plain] * 2, atol=1e-8)


def test_ridge_on_collinear_columns_needs_no_rows(rng, tmp_path):
    x, z, noise = rng.normal(size=(3, 20_000)).round(2) * 1000
    data = pd.DataFrame({"x": x, "z": z, "total": x + z, "y": x - z + noise})
    data.to_parquet(path := tmp_path / "data.parquet")
    models = [rp.ridge("y ~ x + z + total", alpha) for alpha in (1, 1e9)]
    result = rs.cross_validate(path, models, cv=3, seed=1)
    study = result.origin.fitting.study
    assert not isinstance(study.source, Dataset) and "_loaded" not in vars(study)
    options = {"cv": splits_of(result), "scoring": "neg_mean_squared_error"}
    for m, alpha in enumerate((1, 1e9)):
        ridge, columns = Ridge(alpha, solver="svd"), data.drop(columns="y")
        found = selection.cross_validate(ridge, columns, data.y, return_train_score=True, **options)
        np.testing.assert_allclose(result.fold_scores.iloc[:, m], -found["test_score"], rtol=1e-10)
        assert result.train_score.iloc[m] == pytest.approx(-found["train_score"].mean())


def test_a_response_need_not_be_hashable():
    class Doubled:
        __hash__ = None

        def __call__(self, data):
            return 2 * data["y"]

    model = rs.Model(
        target="y", response=Doubled(), fit=len, predict=lambda _, test: np.zeros(len(test))
    )
    assert rs.cross_validate(pd.DataFrame({"y": [1, 2, 3]}), model, cv=3).score == pytest.approx(
        56 / 3
    )


@pytest.mark.parametrize("kind", ["plain", "far from 0", "uneven", "repeated", "no intercept"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_ridge_with_more_predictors_than_rows(rng, tmp_path, kind, weights):
    x, w = rng.normal(size=(20, 60)), rng.uniform(1, 2, 20)
    x[:, 5] = x[:, 5] > 0
    x = x[np.arange(20) % 12] if kind == "repeated" else x
    y, names = x[:, :9].sum(axis=1) + rng.normal(size=20), [f"x{j}" for j in range(60)]
    x = (x + 1e5 * (kind == "far from 0")) * (np.logspace(-2, 4, 60) if kind == "uneven" else 1)
    data = pd.DataFrame(x, columns=names).assign(y=y, w=w)
    data.to_parquet(path := tmp_path / "data.parquet")
    intercept, alphas = kind != "no intercept", (1e-3, 30)
    models = [rp.ridge("y ~ " + " + ".join(names) + " - 1" * (not intercept), a) for a in alphas]
    result = rs.cross_validate(data, models, cv=4, weights=weights, seed=1)
    w = w / w.mean() if weights else np.ones(20)
    for m, alpha in enumerate(alphas):
        ridge = Ridge(alpha, fit_intercept=intercept, solver="svd")
        for train, test in splits_of(result):
            expected = ridge.fit(x[train], y[train], w[train]).predict(x[test])
            np.testing.assert_allclose(result.predictions.iloc[test, m], expected, 1e-6, 1e-7)
    stored = rs.cross_validate(path, models, cv=4, weights=weights, seed=1)
    pd.testing.assert_frame_equal(stored.to_frame(), result.to_frame(), rtol=1e-6)


def test_a_wide_ridge_that_is_refitted_predicts_as_scikit_learn_does(rng):
    x, names = rng.normal(size=(20, 60)), [f"x{j}" for j in range(60)]
    data = pd.DataFrame(x, columns=names).assign(y=x[:, :9].sum(axis=1))
    ours, theirs = rp.ridge("y ~ .", 2), rp.estimator(Ridge(2), "y ~ .")
    found, expected = (
        rs.permutation_importance(data, model, cv=3, repeats=2, columns=names[:3], seed=1)
        for model in (ours, theirs)
    )
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    for cv, terms in (rs.OutOfBag(5), names), (4, ["scale(x0)", *names[1:]]):
        formula = "y ~ " + " + ".join(terms)
        models = [rp.ridge(formula, 2), rp.estimator(Ridge(2), formula)]
        scores = rs.cross_validate(data, models, cv=cv, seed=1).score
        assert scores.iloc[0] == pytest.approx(scores.iloc[1])


@pytest.mark.parametrize("cv", [3, 500])
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_statistic_of_moments_is_summed_over_long_and_short_folds(rng, cv, weights):
    data = pd.DataFrame({"x": rng.normal(size=2000), "w": rng.uniform(1, 3, 2000)})
    data["y"] = data.x + rng.normal(size=2000)

    def line(s):
        slope = s.comoments[:, 0, 1] / s.comoments[:, 0, 0]
        return np.column_stack([s.mean[:, 1] - slope * s.mean[:, 0], slope])

    summed = rs.Model(
        columns=["x", "y"],
        target="y",
        statistic=rs.Moments(cross=True, finish=line),
        predict=lambda fit, test: fit[0] + fit[1] * test["x"],
    )
    result = rs.cross_validate(data, [summed, rp.ols("y ~ x")], cv=cv, weights=weights, seed=1)
    assert result.route == "sums"
    np.testing.assert_allclose(*result.predictions.to_numpy().T, atol=1e-10)
