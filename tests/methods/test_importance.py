"""Permutation importance, against shuffled predictions made by scikit-learn and a closed form."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import resample_engine as rs
import resample_plugins as rp
from resample_engine.cli.commands import app
from resample_engine.validation import importance

FEW = {"cv": KFold(3), "repeats": 2, "seed": 1, "workers": 1}
PLANE = rp.ols("y ~ x + z + w")


@pytest.fixture
def data(rng):
    table = pd.DataFrame(rng.normal(size=(90, 3)), columns=["x", "z", "w"])
    table["y"], table["g"] = 2 * table.x + table.z + rng.normal(size=90), list("abc") * 30
    return table.assign(high=(table.y > 0).astype(int), site=np.arange(90) // 5)


def shuffled_predictions(result, estimator, x, y, columns):
    """Shuffles × rows, with `columns` shuffled."""
    found = np.empty((result.n_resamples, len(x)))
    for train, test in KFold(3).split(x):
        fitted = clone(estimator).fit(x.iloc[train], y.iloc[train])
        for i, row in enumerate(found):
            moved = x.assign(**{c: x[c].array[result.resample(i)] for c in columns})
            row[test] = fitted.predict(moved.iloc[test])
    return found


@pytest.mark.parametrize("form", ["formula", "learning", "estimator", "frame", "array", "sparse"])
def test_importance_is_the_rise_in_each_rows_loss(data, form):
    x, line = data[["x", "z", "w"]], LinearRegression()
    given, model = {
        "formula": (data, PLANE),
        "learning": (data, rp.ols("y ~ scale(x) + z + w")),
        "estimator": (data, rp.estimator(line, "y ~ x + z + w")),
        "frame": ((x, data.y), line),
        "array": ((x.to_numpy().tolist(), data.y), line),
        "sparse": ((sparse.csr_array(x.to_numpy()), data.y), line),
    }[form]
    result = rs.permutation_importance(given, model, **FEW)
    plain, *moved = (
        (shuffled_predictions(result, line, x, data.y, columns) - data.y.to_numpy()) ** 2
        for columns in ([], "x", "z", "w")
    )
    rises = pd.DataFrame((np.array(moved) - plain).mean(axis=1).T)
    assert list(result.importance.index) == ([0, 1, 2] if form in ("array", "sparse") else list(x))
    assert_allclose(result.importance, rises.mean(), rtol=1e-4)
    assert_allclose(result.standard_error, rises.sem(), rtol=1e-4)
    assert result.score == pytest.approx(plain.mean(), rel=1e-4)


@pytest.mark.parametrize("metric", ["f1", sk.f1_score])
def test_columns_of_a_pipeline_are_shuffled_together_and_a_fall_is_positive(data, metric):
    data.loc[::6, "z"] = np.nan
    x = data[["x", "z", "g"]].set_axis([7] * 90)
    steps = make_column_transformer((SimpleImputer(), ["x", "z"]), (OneHotEncoder(), ["g"]))
    model, columns = make_pipeline(steps, LogisticRegression()), {"both": ["x", "z"], "kind": "g"}
    result = rs.permutation_importance((x, data.high), model, metric=metric, columns=columns, **FEW)
    plain, both, kind = (
        np.mean(
            [
                sk.f1_score(data.high, p)
                for p in shuffled_predictions(result, model, x, data.high, c)
            ]
        )
        for c in ([], "xz", "g")
    )
    assert result.importance.to_dict() == pytest.approx(
        {"both": plain - both, "kind": plain - kind}
    )


@pytest.mark.parametrize("options", [{"cv": "loo"}, {"groups": "site"}, {"cv": rs.OutOfBag(10)}])
def test_small_folds_and_folds_of_groups_hide_nothing(data, options):
    """Shuffling x raises the squared error by twice the variance of its term."""
    data["x"] = data.site * 1.0
    data["y"] = 3 * data.x + data.z
    result = rs.permutation_importance(data, PLANE, repeats=20, seed=1, workers=1, **options)
    assert result.importance["x"] == pytest.approx(2 * 9 * data.x.var(ddof=0), rel=0.1)


def test_a_scorer_of_the_estimator_and_a_column_of_text(data):
    given, model = (data[["x", "z"]], data.y), Ridge()
    own, named = (
        rs.permutation_importance(given, model, metric=metric, **FEW).importance
        for metric in (lambda fitted, x, y: -sk.mean_squared_error(y, fitted.predict(x)), "mse")
    )
    assert_allclose(own, named)
    texts = ["yes" if high else "no" for high in data.high]
    reader = make_pipeline(TfidfVectorizer(), LogisticRegression())
    result = rs.permutation_importance((texts, data.high), reader, metric="auc", **FEW)
    assert result.importance[0] == pytest.approx(0.5, abs=0.15)


def test_passes_extending_files_and_a_cluster_change_nothing(data, tmp_path, monkeypatch):
    from distributed import Client

    data.to_parquet(path := tmp_path / "data.parquet")
    options = {"cv": 3, "repeats": 3, "seed": 1}
    result = rs.permutation_importance(data, PLANE, checkpoint=tmp_path / "run", **options)
    result.save(tmp_path / "saved.result")
    same = [
        rs.open_result(tmp_path / "saved.result"),
        pickle.loads(pickle.dumps(result)),
        rs.permutation_importance(path, PLANE, **options | {"repeats": 1}).extend(2),
        rs.permutation_importance(data, PLANE, cv=3, repeats=3, checkpoint=tmp_path / "run"),
    ]
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, set_as_default=False, **loopback) as client:
        same.append(rs.permutation_importance(data, PLANE, client=client, **options))
    monkeypatch.setattr(importance, "MOST_PER_PASS", 2)
    same.append(rs.permutation_importance(data, PLANE, **options))
    for other in same:
        pd.testing.assert_frame_equal(other.to_frame(), result.to_frame())
    assert repr(same[0]) == repr(result)


def test_the_table_and_the_plot_rank_the_predictors(data):
    result = rs.permutation_importance(data, rp.ols("y ~ w + x + z"), **FEW)
    ax = result.plot(Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == list("xzw")
    assert [bar.get_width() for bar in ax.patches] == result.importance[list("xzw")].tolist()
    assert [line[0] for line in repr(result).splitlines()[4:7]] == list("xzw")


def test_the_command_and_a_job_file_give_the_calls_values(data, tmp_path):
    data.to_parquet(path := tmp_path / "data.parquet")
    columns = {"two": ["x", "z"], "w": ["w"]}
    wanted = rs.permutation_importance(data, PLANE, metric="r2", columns=columns, seed=1).importance
    flags = ["--metric", "r2", "--columns", "two=x,z", "--columns", "w", "--seed", "1", "--json"]
    printed = CliRunner().invoke(app, ["importance", str(path), "ols", "y ~ x + z + w", *flags])
    rows = json.loads(printed.stdout)
    assert {row["name"]: row["importance"] for row in rows} == pytest.approx(wanted.to_dict())
    (tmp_path / "jobs.toml").write_text(
        'data = "data.parquet"\n[jobs.rank]\nrun = "permutation_importance"\n'
        'plugin = "ols"\nargs = ["y ~ x + z + w"]\n'
        'options = {metric = "r2", seed = 1, columns = {two = ["x", "z"], w = ["w"]}}\n'
    )
    for _ in range(2):
        batch = rs.run(tmp_path / "jobs.toml", out=tmp_path / "out", seed=1, workers=1)
        assert_allclose(batch["rank"].importance, wanted)
    assert batch.reused == ["rank"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ([PLANE, PLANE], {}, "one model"),
        (PLANE, {"metric": ["mse", "mae"]}, "one metric"),
        (PLANE, {"columns": ["y"]}, "Unknown predictor 'y'"),
        (PLANE, {"columns": {"none": []}}, "must be a list of columns"),
        (PLANE, {"columns": [["x", "z"]]}, "must be a list of columns"),
        (PLANE, {"repeats": 0}, "repeats=0"),
        (rp.ols("y ~ 1"), {}, "no predictors"),
    ],
)
def test_bad_input_is_refused(data, model, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.permutation_importance(data, model, **options)
