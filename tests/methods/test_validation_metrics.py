"""Functions, scorers and lists of metrics in cross-validation, against scikit-learn."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as sk
from sklearn import model_selection as selection
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import resample_engine as rs
import resample_plugins as rp
from resample_engine.contract import registry

FOLDS = selection.KFold(3)


@pytest.fixture
def data(rng):
    table = pd.DataFrame(rng.normal(size=(90, 2)), columns=["x", "z"])
    table["y"] = 9 + 2 * table.x + rng.normal(size=90)
    kinds = np.array(["low", "mid", "top"])[pd.qcut(table.y, 3, labels=False)]
    return table.assign(high=(table.y > 9).astype(int), kind=kinds)


def error_score(y, p):
    return np.abs(y - p).mean()


def correlation(y, p):
    return np.corrcoef(y, p)[0, 1] ** 2


def signal_to_noise(y, p):
    return 1 / float(np.mean((y - p) ** 2))


@pytest.mark.parametrize(
    ("response", "metric", "higher"),
    [
        ("y", error_score, False),
        ("y", correlation, True),
        ("y", signal_to_noise, True),
        ("y", sk.mean_poisson_deviance, False),
        ("y", lambda y, p: -sk.max_error(y, p), True),
        ("high", sk.matthews_corrcoef, True),
        ("high", sk.brier_score_loss, False),
        ("high", sk.roc_auc_score, True),
        ("high", sk.adjusted_rand_score, True),
        ("kind", lambda y, p: (y == p).mean(), True),
        ("kind", sk.log_loss, False),
    ],
)
def test_a_functions_direction_is_found_by_trial(data, response, metric, higher):
    estimator = LinearRegression() if response == "y" else LogisticRegression()
    models = {name: rp.estimator(estimator, f"{response} ~ {name}") for name in "zx"}
    result = rs.cross_validate(data, models, cv=FOLDS, metric=metric, workers=1)
    assert (result.higher_is_better, result.best) == (higher, "x")
    assert rs.fit(data, rp.tuned(models, cv=2, metric=metric)).coefficients["chosen: x"] == 1


def test_a_direction_that_cannot_be_found_is_noted_unless_it_is_stated(data):
    def bias(y, p):
        return (p - y).mean()

    assert "neither" in rs.cross_validate(data, rp.ols("y ~ x"), metric=bias).notes[0]
    bias.higher_is_better = True
    assert rs.cross_validate(data, rp.ols("y ~ x"), metric=bias).higher_is_better


@pytest.mark.parametrize("metric", [sk.mean_squared_error, "neg_mean_absolute_error", "mse", "auc"])
@pytest.mark.parametrize("recode", [lambda c: c, lambda c: c + 1, lambda c: c == 1])
def test_a_score_does_not_depend_on_the_other_models(data, metric, recode):
    data["high"], models = recode(data.high), [rp.ols("high ~ x"), rp.logistic("high ~ x")]
    alone = [rs.cross_validate(data, m, cv=FOLDS, metric=metric).score for m in models]
    assert_allclose(rs.cross_validate(data, models, cv=FOLDS, metric=metric).score, alone)
    assert_allclose(
        rs.cross_validate(data, models[::-1], cv=FOLDS, metric=metric).score, alone[::-1]
    )


def test_errors_in_different_units_are_not_compared(data):
    with pytest.raises(rs.InputError, match="recode the response as 0 and 1"):
        rs.cross_validate(data.assign(c=data.high * 4), [rp.ols("c ~ x"), rp.logistic("c ~ x")])


def own_score(estimator, x, y):
    return estimator.score(x, y) - np.abs(estimator.coef_).sum() * len(x)


@pytest.mark.parametrize(
    ("estimator", "response", "scorer"),
    [
        (LinearRegression(), "y", "neg_root_mean_squared_error"),
        (LinearRegression(), "y", own_score),
        (LogisticRegression(), "high", sk.get_scorer("neg_log_loss")),
        (LinearSVC(), "high", "roc_auc"),
        (LogisticRegression(), "kind", "f1_weighted"),
        (LogisticRegression(), "kind", "roc_auc_ovo"),
        (LogisticRegression(), "answer", sk.make_scorer(sk.recall_score, pos_label="no")),
        (LogisticRegression(), "answer", "roc_auc"),
        (
            LogisticRegression(),
            "answer",
            sk.make_scorer(sk.brier_score_loss, response_method="predict_proba", pos_label="no"),
        ),
    ],
)
def test_a_scorer_is_averaged_over_folds_and_keeps_its_sign(data, estimator, response, scorer):
    data["answer"] = pd.Categorical(np.where(data.high, "yes", "no"), ["yes", "no"])
    x, y, cv = data[["x", "z"]], np.asarray(data[response]), selection.KFold(4)
    wanted = selection.cross_validate(
        estimator, x, y, cv=cv, scoring=scorer, return_train_score=True
    )
    model = rp.estimator(estimator, f"{response} ~ x + z")
    result = rs.cross_validate(data, model, cv=cv, metric=scorer, workers=1)
    assert_allclose(result.fold_scores, wanted["test_score"])
    assert result.score == pytest.approx(wanted["test_score"].mean())
    assert result.train_score == pytest.approx(wanted["train_score"].mean())
    assert result.higher_is_better


@pytest.mark.parametrize("cv", [FOLDS, "loo"])
def test_a_scorer_has_the_standard_error_of_the_same_metric(data, cv):
    ours, theirs = (
        rs.cross_validate(data, rp.ols("y ~ x"), cv=cv, metric=metric)
        for metric in ("mae", "neg_mean_absolute_error")
    )
    assert (-theirs.score, theirs.standard_error) == pytest.approx(
        (ours.score, ours.standard_error)
    )


def test_a_scorer_of_the_estimator_has_the_error_of_its_folds(data, tmp_path):
    result = rs.cross_validate(data, rp.estimator(LinearRegression(), "y ~ x"), metric=own_score)
    assert result.standard_error == pytest.approx(result.fold_scores.std(ddof=1) / 10**0.5)
    result.save(tmp_path / "cv.result")
    assert rs.open_result(tmp_path / "cv.result").score == result.score
    with pytest.raises(rs.InputError, match="takes a scikit-learn estimator"):
        rs.cross_validate(data, rp.ols("y ~ x"), metric=own_score)


def test_a_scorer_that_cannot_score_says_why(data):
    with pytest.raises(rs.InputError, match="continuous"):
        rs.cross_validate(data, rp.ols("y ~ x"), metric="f1_macro")


def test_several_metrics_are_those_of_separate_calls(data, tmp_path):
    models = {
        "own": rp.logistic("high ~ x"),
        "theirs": rp.estimator(LogisticRegression(), "high ~ z"),
    }
    names = ["auc", "f1", "brier", "mse", "neg_log_loss", "average_precision"]
    options = {"cv": 3, "repeats": 2, "seed": 1, "workers": 1}
    result = rs.cross_validate(data, models, metric=names, **options)
    alone = {name: rs.cross_validate(data, models, metric=name, **options) for name in names}
    wanted = pd.DataFrame({name: each.score for name, each in alone.items()})
    pd.testing.assert_frame_equal(result.metrics, wanted)
    pd.testing.assert_frame_equal(result.fold_scores, alone["auc"].fold_scores)
    assert result.to_frame().f1.tolist() == wanted.f1.tolist()
    assert "average_precision" in repr(result)
    result.save(tmp_path / "cv.result")
    pd.testing.assert_frame_equal(rs.open_result(tmp_path / "cv.result").metrics, wanted)
    assert result.extend(1).metrics.columns.tolist() == names


def test_several_metrics_stream_from_disk(data, tmp_path):
    data.to_parquet(path := tmp_path / "data.parquet", row_group_size=40)
    metric = {"typical": "mae", "share": "r2"}
    stored, held = (
        rs.cross_validate(d, rp.ols("y ~ x"), metric=metric, seed=1) for d in (path, data)
    )
    pd.testing.assert_frame_equal(stored.metrics, held.metrics)
    assert stored.train_score == pytest.approx(held.train_score)
    assert list(stored.metrics) == list(metric)


def test_a_pooled_f1_has_the_error_of_its_jackknife(data):
    ours, theirs = (
        rs.cross_validate(data, rp.logistic("high ~ x"), cv=FOLDS, metric=metric)
        for metric in ("f1", sk.f1_score)
    )
    assert ours.score == pytest.approx(sk.f1_score(data.high, ours.predictions))
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=0.02)


def test_a_plugin_adds_a_metric(data, monkeypatch):
    monkeypatch.setattr(registry.REGISTRY, "_packages", dict(registry.REGISTRY._packages))

    def package(*metrics):
        return SimpleNamespace(resample_metrics=rs.hookimpl(lambda: list(metrics)))

    rs.register(package(rs.Metric(name="mape", loss=lambda y, p: np.abs(p / y - 1))))
    result = rs.cross_validate(data, rp.ols("y ~ x"), metric="mape", seed=1)
    losses = np.abs(result.predictions / data.y - 1)
    assert (result.score, result.standard_error) == pytest.approx((losses.mean(), losses.sem()))
    with pytest.raises(rs.InputError, match="which is taken"):
        rs.register(package(rs.Metric(name="mse", loss=max)))
    with pytest.raises(rs.InputError, match=r"no rs\.Metric"):
        rs.register(package(sk.f1_score))
