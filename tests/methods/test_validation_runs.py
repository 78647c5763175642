"""The splits of cross-validation, its refusals, and its results across workers and files."""

import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as selection
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeRegressor

import resample_engine as rs
import resample_plugins as rp

LINE = rp.ols("y ~ x")
MIXED = {
    "line": rp.polynomial("y ~ x", degree=1),
    "curve": rp.polynomial("y ~ x", degree=2),
    "ridge": rp.ridge("y ~ x"),
    "step": rp.step("y ~ x", bins=3),
    "tree": rp.estimator(ExtraTreeRegressor(max_depth=3), "y ~ x"),
}


@pytest.fixture
def data(rng):
    x = rng.uniform(-2, 2, 60)
    y = x + x * x + rng.normal(size=60)
    return pd.DataFrame({"x": x, "y": y, "g": np.repeat(["a", "b", "c"], [30, 20, 10])})


def splits_of(result):
    return [result.resample(i) for i in range(result.n_resamples)]


def assert_same_bits(first, second):
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=True)
    np.testing.assert_array_equal(first.fold_scores, second.fold_scores)
    np.testing.assert_array_equal(first.predictions, second.predictions)


def test_folds_are_shuffled_unless_they_are_given():
    data = pd.DataFrame({"x": np.arange(1, 21), "y": np.arange(1, 21) ** 2})
    results = [rs.cross_validate(data, LINE, cv=5, seed=seed) for seed in range(50)]
    assert 1050 < np.median([result.score for result in results]) < 1300
    assert sorted(np.concatenate([test for _, test in splits_of(results[0])])) == list(range(20))
    assert rs.cross_validate(data, LINE, cv=np.arange(20) // 4).score == pytest.approx(
        2783883 / 841
    )


def test_groups_stay_on_one_side():
    data = pd.DataFrame({"x": range(1, 10), "y": [1, 2, 3, 10, 12, 20, 21, 22, 23]})
    groups = list("aaabbcccc")
    for cv in 3, "loo", selection.GroupKFold(3), groups:
        result = rs.cross_validate(data, LINE, cv=cv, groups=groups)
        assert result.score == pytest.approx(10.002016103641948)
    with pytest.raises(rs.InputError, match=r"4 folds.*3 groups"):
        rs.cross_validate(data, LINE, cv=4, groups=groups)
    with pytest.raises(rs.InputError, match="both sides"):
        rs.cross_validate(data, LINE, cv=selection.KFold(3), groups=groups)


@pytest.mark.parametrize("cv", [5, rs.Holdout(0.2)])
def test_strata_are_shared_out_evenly(data, cv):
    for _, test in splits_of(rs.cross_validate(data, LINE, cv=cv, strata="g", repeats=2, seed=1)):
        assert data.g[test].value_counts().tolist() == [6, 4, 2]


def test_rolling_is_time_series_split(data):
    found = splits_of(rs.cross_validate(data, LINE, cv=rs.Rolling(7, gap=3)))
    wanted = selection.TimeSeriesSplit(7, gap=3).split(data)
    assert [[r.tolist() for r in s] for s in found] == [[r.tolist() for r in s] for s in wanted]


def test_overlapping_test_sets_count_equally(data):
    result = rs.cross_validate(data[:7], LINE, cv=selection.LeavePOut(2))
    assert result.n_resamples == 21
    assert result.score == pytest.approx(result.fold_scores.mean())


def test_a_splitter_without_a_seed_follows_the_runs(data):
    splitter = selection.KFold(3, shuffle=True)
    scores = [rs.cross_validate(data, LINE, cv=splitter, seed=seed).score for seed in (1, 1, 2)]
    assert scores[0] == scores[1] != scores[2]
    assert splitter.random_state is None


def test_omitted_rows_keep_their_places(data):
    data.loc[[3, 10], "x"], labels = np.nan, np.arange(60) % 3
    with pytest.raises(rs.InputError, match="x: 2"):
        rs.cross_validate(data, LINE)
    result = rs.cross_validate(data, LINE, cv=labels, nan_policy="omit")
    complete = rs.cross_validate(data.dropna(), LINE, cv=np.delete(labels, [3, 10]))
    for each in result, pickle.loads(pickle.dumps(result)):
        assert (each.score, each.n_failed) == (complete.score, 0)
        assert np.flatnonzero(np.isnan(each.predictions)).tolist() == [3, 10]
        assert each.resample(0)[1].tolist() == [0, *range(6, 60, 3)]


def test_a_longer_run_starts_with_the_shorter(data):
    short, long = (rs.cross_validate(data, MIXED, cv=3, repeats=r, seed=5) for r in (1, 3))
    assert_same_bits(short.extend(2), long)
    np.testing.assert_array_equal(long.fold_scores[:3], short.fold_scores)
    fixed = rs.cross_validate(data, LINE, cv="loo")
    assert fixed.extend(3) is fixed


def test_out_of_bag_extends(data):
    short, long = (rs.cross_validate(data, MIXED, cv=rs.OutOfBag(b), seed=5) for b in (4, 7))
    assert_same_bits(short.extend(3), long)


@pytest.mark.parametrize("models", [MIXED, [rp.logistic("I(y > 1) ~ x")]])
def test_workers_and_a_cluster_give_the_same_bits(data, models):
    from distributed import Client

    options = {"cv": 3, "repeats": 2, "seed": 5}
    alone = rs.cross_validate(data, models, workers=1, **options)
    assert_same_bits(rs.cross_validate(data, models, workers=3, **options), alone)
    assert_same_bits(cloudpickle.loads(cloudpickle.dumps(alone)).extend(1), alone.extend(1))
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, set_as_default=False, **loopback) as client:
        assert_same_bits(rs.cross_validate(data, models, client=client, **options), alone)


def test_a_checkpoint_resumes_and_refuses_another_job(data, tmp_path):
    first = rs.cross_validate(data, MIXED, cv=3, checkpoint=tmp_path)
    assert_same_bits(rs.cross_validate(data, MIXED, cv=3, checkpoint=tmp_path), first)
    with pytest.raises(rs.InputError):
        rs.cross_validate(data, MIXED, cv=4, checkpoint=tmp_path)


@pytest.mark.parametrize("metric", ["r2", lambda y, p: np.abs(y - p).max()])
def test_a_saved_result_opens_the_same(data, tmp_path, metric):
    result = rs.cross_validate(data, MIXED, cv=3, repeats=2, metric=metric, seed=1)
    result.save(tmp_path / "cv.result")
    opened = rs.open_result(tmp_path / "cv.result")
    assert_same_bits(opened, result)
    assert repr(opened) == repr(result)


def test_a_file_of_version_1_opens():
    result = rs.open_result(Path(__file__).parents[1] / "results/version1/validation.result")
    assert result.score["line"] == pytest.approx(1.8746197676196361)
    assert (result.best, result.n_resamples, result.predictions.shape) == ("line", 6, (6, 2))
    assert result.standard_error.gt(0).all()


def test_a_comparison_names_the_best_and_the_simplest(data):
    models = {f"degree {d}": rp.polynomial("y ~ x", degree=d) for d in (4, 3, 2, 1)}
    result = rs.cross_validate(data, models, cv="loo")
    assert result.score.index.tolist() == list(models)
    assert (result.best, result.simplest) == (result.score.idxmin(), "degree 2")
    assert "Simplest within one standard error: degree 2" in repr(result)


def test_the_plot_shows_held_out_and_training_scores(data):
    from matplotlib.figure import Figure

    result = rs.cross_validate(data, MIXED, cv=3, seed=1)
    drawn = [list(line.get_xdata()) for line in result.plot(Figure().subplots()).lines]
    assert result.score.tolist() in drawn
    assert result.train_score.tolist() in drawn


def test_a_failed_fit_fails_its_rows(data):
    model = rs.Model(
        target="y",
        fit=lambda train: 0.0 if (train["g"] == "c").any() else None,
        predict=lambda fitted, test: np.zeros(len(test)),
    )
    result = rs.cross_validate(data, model, cv="g")
    assert (result.n_failed, result.score) == (10, pytest.approx((data.y[:50] ** 2).mean()))


def test_a_model_cannot_spoil_the_data_for_later_splits(data):
    def fit(train):
        mean = train["y"].mean()
        train["y"] = 0.0
        return mean

    model = rs.Model(target="y", fit=fit, predict=lambda mean, test: [mean] * len(test))
    assert rs.cross_validate(data, model, cv="loo").score == pytest.approx(data.y.var() * 60 / 59)


def test_a_models_exception_names_the_split(data):
    model = rs.Model(target="y", fit=lambda train: 1 / 0, predict=lambda fitted, test: 0)
    with pytest.raises(rs.ReplicateError, match=r"split 0.*ZeroDivisionError"):
        rs.cross_validate(data, model)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LINE, {"cv": 1}, "at least 2"),
        (LINE, {"cv": 2.5}, "whole number"),
        (LINE, {"cv": True}, "whole number"),
        (LINE, {"cv": 61}, "only 60 rows"),
        (LINE, {"cv": None}, "cv must be"),
        (LINE, {"cv": selection.KFold}, "cv must be"),
        (LINE, {"cv": [([0, 1], [2], [3])]}, "cv must be"),
        (LINE, {"cv": [([0, 1], [60])]}, "positions among the 60 rows"),
        (LINE, {"cv": [([0, 1], [1])]}, "other rows to test on"),
        (LINE, {"cv": [0, 1]}, "2 fold labels for the 60 rows"),
        (LINE, {"cv": [0] * 60}, "two folds"),
        (LINE, {"cv": "lo"}, "lo"),
        (LINE, {"cv": "loo", "repeats": 2}, "repeats=2"),
        (LINE, {"cv": "loo", "strata": "g"}, "strata="),
        (LINE, {"cv": rs.Holdout(60)}, "leaves none"),
        (LINE, {"cv": rs.Rolling(2, gap=20)}, "too few"),
        (LINE, {"cv": rs.OutOfBag(), "metric": max}, "mean loss"),
        (LINE, {"cv": selection.PredefinedSplit([0, 1] * 40)}, "cannot split"),
        (LINE, {"metric": "rmsd"}, "Did you mean 'rmse'"),
        (LINE, {"metric": "auc"}, "is a measurement"),
        (LINE, {"metric": lambda y, p: y - p}, "one number"),
        (LINE, {"metric": lambda y, p: None}, "one number"),
        ([], {}, "empty"),
        (rp.mean("y"), {}, "not a model"),
        (SVC(), {}, "rp.estimator"),
        (rp.ols("y ~ x + I(y**2)"), {}, "among the predictors"),
        ([LINE, rp.ols("np.exp(y) ~ x")], {}, "different responses"),
        (rp.ols("g ~ x"), {}, "must be numeric"),
        (rp.step("y ~ g", bins=2), {}, "g"),
        (rp.ols("y ~ C(x)"), {}, "No held-out row"),
        (rp.estimator(SVC(), "g ~ x"), {}, "no meaning for the 3 classes"),
        (rp.estimator(SVC(), "I(y > 1) ~ x"), {"metric": "log_loss"}, "needs probabilities"),
        (rp.logistic("I(y > 1) ~ x"), {"metric": "auc", "cv": "loo"}, "leave-one-out"),
    ],
)
def test_bad_input_is_refused(data, model, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.cross_validate(data, model, **options)


def test_r2_of_a_constant_response_is_refused(data):
    with pytest.raises(rs.InputError, match="constant"):
        rs.cross_validate(data.assign(y=1.0), LINE, metric="r2")


def test_many_repeats_are_scored_alike_on_any_number_of_threads(rng):
    frame = pd.DataFrame(rng.normal(size=(40_000, 2)), columns=["x", "y"])
    one, three = (
        rs.cross_validate(frame, rp.ols("y ~ x"), cv=3, repeats=25, seed=1, workers=workers)
        for workers in (1, 3)
    )
    pd.testing.assert_frame_equal(one.to_frame(), three.to_frame(), check_exact=True)
    losses = ((one.held_out()[:, 0] - frame["y"].to_numpy()) ** 2).mean(axis=0)
    assert one.score == pytest.approx(losses.mean())
    assert one.standard_error == pytest.approx(losses.std(ddof=1) / len(frame) ** 0.5)
