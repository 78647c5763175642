"""Cross-validation of (X, y), against `cross_val_score`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection as selection
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import resample_engine as rs
import resample_plugins as rp

FOLDS = selection.StratifiedKFold(3, shuffle=True, random_state=0)
RNG = np.random.default_rng(1)
X = RNG.normal(size=(90, 4))
Y = (X[:, 0] + RNG.normal(size=90) > 0).astype(int)
FRAME = pd.DataFrame(
    {
        "a": np.where(np.arange(90) % 7, X[:, 0], np.nan),
        "b": pd.array(np.where(np.arange(90) % 5, X[:, 1].round(), None), "Int64"),
        "g": RNG.choice(list("pqr"), 90),
        "y": pd.Categorical(np.arange(90) % 9),
    },
    index=np.arange(90)[::-1] // 2,
)
MIXED = make_pipeline(
    make_column_transformer(
        (SimpleImputer(), ["a", "b"]), (OneHotEncoder(sparse_output=False), ["g", "y"])
    ),
    HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5),
)
TEXTS = [f"word{round(a)} other{round(b)}" for a, b in X[:, :2]]
CASES = {
    "array": (X, RandomForestClassifier(3, random_state=0)),
    "by columns": (np.asfortranarray(X, np.float32), LogisticRegression()),
    "lists": (X.tolist(), SVC()),
    "mixed": (FRAME, MIXED),
    "sparse": (sparse.coo_array(X * (X > 0)), LogisticRegression()),
    "wide": (sparse.hstack([sparse.csr_matrix(X), sparse.eye(90, 20_000)]), LogisticRegression()),
    "texts": (TEXTS, make_pipeline(TfidfVectorizer(), LogisticRegression())),
    "series": (pd.Series(TEXTS), make_pipeline(TfidfVectorizer(), SVC())),
    "stack": (X, StackingClassifier([("a", SVC())], cv=2)),
    "kernel": (X @ X.T, SVC(kernel="precomputed")),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("ours", "theirs"), [("auc", "roc_auc"), ("f1", "f1")])
def test_fold_scores_are_scikit_learns(case, ours, theirs):
    x, estimator = CASES[case]
    result = rs.cross_validate((x, Y), estimator, cv=FOLDS, metric=ours, workers=1)
    assert_allclose(
        result.fold_scores, selection.cross_val_score(estimator, x, Y, cv=FOLDS, scoring=theirs)
    )


def test_auc_is_not_blurred_by_rounded_probabilities_which_are_still_reported():
    estimator, x = LogisticRegression(), X.copy()
    x[next(FOLDS.split(x, Y))[1]] *= 1e3
    result = rs.cross_validate((x, Y), estimator, cv=FOLDS, metric="auc", workers=1)
    wanted = selection.cross_val_score(estimator, x, Y, cv=FOLDS, scoring="roc_auc")
    chances = selection.cross_val_predict(estimator, x, Y, cv=FOLDS, method="predict_proba")
    assert_allclose(result.fold_scores, wanted)
    assert_allclose(result.predictions, chances[:, 1])


def test_lightgbm():
    boosting = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1)
    x = FRAME.drop(columns="g")
    result = rs.cross_validate((x, Y), boosting, cv=FOLDS, metric="neg_log_loss", workers=1)
    wanted = selection.cross_val_score(boosting, x, Y, cv=FOLDS, scoring="neg_log_loss")
    assert_allclose(result.fold_scores, wanted)


def test_a_list_is_labelled_and_labels_of_any_kind_come_back():
    y = pd.Series(np.where(Y, "yes", "no"), FRAME.index).to_frame()
    models = [LogisticRegression(C=2), SVC()]
    result = rs.cross_validate((X, y), models, cv=FOLDS, metric=["accuracy", "f1"], workers=1)
    assert result.metrics.index.tolist() == ["LogisticRegression(C=2)", "SVC()"]
    wanted = selection.cross_val_predict(SVC(), X, y[0], cv=FOLDS)
    assert result.predictions["SVC()"].tolist() == wanted.tolist()
    assert "The positive class is yes." in result.notes


def test_groups_and_folds_may_name_a_column_of_x():
    for options in {"groups": "y", "cv": 3}, {"cv": "y"}:
        result = rs.cross_validate((FRAME[["y"]], X[:, 0]), Ridge(), seed=1, **options)
        train, test = result.resample(0)
        assert set(FRAME.y.iloc[train]).isdisjoint(FRAME.y.iloc[test])


def test_omitting_drops_the_rows_with_a_gap_in_x_or_y():
    x, y = FRAME[["a"]].to_numpy(), np.where(np.arange(90) == 1, np.nan, X[:, 1])
    result = rs.cross_validate((x, y), Ridge(), cv=selection.KFold(3), nan_policy="omit")
    kept = ~np.isnan(x[:, 0] + y)
    assert_allclose(
        result.predictions[kept], selection.cross_val_predict(Ridge(), x[kept], y[kept], cv=3)
    )
    assert np.isnan(result.predictions[~kept]).all()


def test_an_unconverged_fit_warns_and_counts():
    with pytest.warns(ConvergenceWarning):
        result = rs.cross_validate((X, Y), LogisticRegression(max_iter=1), cv=2, workers=1)
    assert result.n_failed == 0


class Counting(KNeighborsRegressor):
    predicted = 0

    def predict(self, x):
        Counting.predicted += len(x)
        return super().predict(x)


def test_training_rows_are_predicted_only_when_their_score_is_wanted():
    x, y, Counting.predicted = X.copy(), X[:, 0].copy(), 0
    result = rs.cross_validate(
        (x, y), Counting(), cv=selection.KFold(3), metric=["r2", "mae"], workers=1
    )
    assert "training" not in repr(result)
    assert Counting.predicted == 90
    wanted = selection.cross_validate(KNeighborsRegressor(), x, y, cv=3, return_train_score=True)
    x[:], y[:] = 0, 0
    assert result.train_score == pytest.approx(wanted["train_score"].mean())
    assert "training" in repr(result)
    assert Counting.predicted == 90 + 3 * 60


def test_a_cluster_a_checkpoint_and_a_pickle_give_the_same_scores(tmp_path):
    from distributed import Client

    options = {"cv": 3, "metric": ["auc", "f1_macro"], "seed": 1}
    first = rs.cross_validate((FRAME, Y), MIXED, workers=1, checkpoint=tmp_path, **options)
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, set_as_default=False, **loopback) as client:
        remote = rs.cross_validate((FRAME, Y), MIXED, client=client, **options)
    for other in remote, pickle.loads(pickle.dumps(first)):
        pd.testing.assert_frame_equal(other.to_frame(), first.to_frame(), check_exact=True)
    with pytest.raises(rs.InputError, match="data"):
        rs.cross_validate((FRAME.assign(a=1.0), Y), MIXED, checkpoint=tmp_path, **options)


@pytest.mark.parametrize(
    ("data", "model", "options", "message"),
    [
        ((X, Y[1:]), Ridge(), {}, "one value for each of the 90 rows"),
        ((X, X), Ridge(), {}, r"shape \(90, 4\)"),
        (("file.csv", Y), Ridge(), {}, "X is a str"),
        ((X, Y), Ridge, {}, "not an estimator"),
        ((X, Y), rp.ols("y ~ x"), {}, "needs a table"),
        ((X, Y), Ridge(), {"groups": "site"}, "X has no names"),
        ((X, FRAME.a), Ridge(), {}, "missing values"),
        ((X, Y), Ridge(), {"metric": []}, "empty"),
        (FRAME, rp.estimator(Ridge()), {}, "has no formula"),
    ],
)
def test_bad_input_is_refused(data, model, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.cross_validate(data, model, **options)
