"""What `rs.trace` follows and what it refuses, against real calls on the same resamples."""

import functools
import math
import re
import types

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.contract.registry import Registry
from resample_engine.testing import check_statistic

from .comparing import called, check_replicates
from .corpus import data_for

TABLE = data_for("table", 120).rename(columns={"before": "x", "revenue": "y"})
TABLE["user"] = np.random.default_rng(0).integers(0, 40, 120)
X, Y, MATRIX = TABLE.x.to_numpy(), TABLE.y.to_numpy(), data_for("matrix", 60)


def residual_spread(d):
    slope, intercept = np.polyfit(d.x, d.y, 1)
    return np.std(d.y - (slope * d.x + intercept), ddof=2)


def with_a_new_column(d):
    d["rate"] = d.clicks / d.views
    d = d.assign(excess=lambda e: e.rate - e.rate.mean())
    return d.groupby("arm").excess.mean()


def in_place(x):
    x -= x.mean()
    x /= x.std()
    return (x**4).mean()


def lift(d):
    return d.y[d.arm == "B"].mean() / d.y[d.arm == "A"].mean() - 1


OF_TABLES = [
    residual_spread,
    with_a_new_column,
    lambda d: d[["x", "y"]].mean(),
    lambda d: d[["x", "y"]].std() / d[["x", "y"]].median(),
    lambda d: d[["x", "y", "views"]].corr().loc["x", "views"],
    lambda d: d[["x", "y"]].cov().iloc[0, 1] + d.x.corr(d.y),
    lambda d: d[["x", "y"]].quantile([0.1, 0.9]),
    lambda d: d[["x", "y"]].sum(axis=1).var(),
    lambda d: ((d[["x", "y"]] - d[["x", "y"]].mean()) ** 2).mean(),
    lambda d: [d.x.skew(), d.x.kurt(), d.x.sem(), d.x.count(), d.x.max() - d.x.min()],
    lambda d: d.y[d.region.isin(["east", "west"]) & ~d.converted].mean(),
    lambda d: d.y[d.x.between(1, 2)].median() - d.y[d.x > 1][d.x[d.x > 1] < 3].quantile(0.2),
    lambda d: d.arm.map({"A": 1, "B": 3}).astype(float).mul(d.x.clip(upper=2).round(1)).mean(),
    lambda d: [np.log(d.x - 1).mean(), d.x.where(d.converted).std(), np.nanmean(np.log(d.x - 1))],
    lambda d: np.log(d.x - 1).dropna().size + np.log(d.x - 1).fillna(0).sum(),
    lambda d: (d.converted + (d.clicks > 2)).mean() + (d.clicks // 2).sum(),
    lambda d: np.average((d.y - np.average(d.y, weights=d.views)) ** 2, weights=d.views),
    lambda d: np.where(d.converted, d.y - d.y.mean(), d.x / d.x.std()).var(),
    lambda d: np.polyval(np.polyfit(d.x, d.y, 2, w=d.views), 1.5),
    lambda d: np.polyfit(d.x[d.post == 1], d.y[d.post == 1], 1),
    lambda d: d.groupby("region").y.agg(["mean", "std", "size"]),
    lambda d: d.groupby("region").agg({"x": "sum", "y": "median"}).loc["east"],
    lambda d: d.groupby("region")[["x", "y"]].var().max(),
    lambda d: d.groupby("region").size() / d.shape[0],
    lambda d: d.groupby("region").y.mean().std(),
    lambda d: d.groupby("region").y.mean().median(),
    lambda d: d.groupby("arm").y.quantile([0.25, 0.75]),
    lambda d: d.groupby(["arm", "post"]).y.mean().unstack()[1]["B"],
    lambda d: d.y.groupby(d.x > 1).mean().to_dict(),
    lambda d: d.groupby("arm")[["x", "y"]].apply(lambda e: e.x.corr(e.y)),
    lambda d: {arm: rows.clicks.sum() / rows.views.sum() for arm, rows in d.groupby("arm")},
    lambda d: d.groupby("arm").y.mean().diff().iloc[-1],
    lambda d: (sums := d.groupby("arm")[["clicks", "views"]].sum()).clicks / sums.views,
    lambda d: np.linalg.lstsq(np.vstack([d.x, np.ones_like(d.x)]).T, d.y)[0],
    lambda d: np.sqrt(np.array([d.x.values.ravel().var(), np.cov(np.stack([d.x, d.y]))[0, 1]])),
    lambda d: 1 * (d.x > 3).any() + 2 * np.all(d.x > 0.4),
    lambda d: d.clicks[d.arm == "A"].median() - d.clicks[d.arm == "B"].median(),
    lambda d: d.converted.mean() - (d.converted | (d.x == d.x * 2)).mean(),
    lambda d: np.diff(d.groupby("region").y.mean()),
    lambda d: pd.Series({"low": d.x.quantile(0.1), "mean": d.x.values.mean()}),
    lambda d: np.array([d.x.mean(), d.y.mean()]) / d.views.mean(),
    lambda d: special.expit(d.x).mean() + special.ndtr(d.x.mean()) + np.linalg.norm(d.y),
]
OF_ARRAYS = [
    (X, in_place),
    (X, lambda x, axis: np.mean((x - x.mean(axis=axis, keepdims=True)) ** 3, axis=axis)),
    (X, lambda x: np.mean((x - np.median(x)) ** 2) + np.ptp(x) + np.count_nonzero(x > 1)),
    (X, lambda x: np.quantile(np.log(x), [0.1, 0.5])),
    (X, lambda x: {"iqr": np.quantile(x, 0.75) - np.quantile(x, 0.25), "one": 1}),
    ((X, Y[:50]), lambda a, b: np.median(a) - b.mean() + a.size / b.size),
    (MATRIX, lambda m: np.corrcoef(m.T)[0, 1:]),
    (MATRIX, lambda m: np.cov(m, rowvar=False).diagonal()),
    (MATRIX, lambda m: np.median(m, axis=0)),
    (MATRIX, lambda m: np.std(m @ np.array([0.1, 0.2, 0.3, 0.4]))),
    (MATRIX, lambda m: np.average(m, axis=0, weights=m[:, 0] ** 2)),
    (MATRIX, lambda m: (m.max(axis=1, keepdims=True) - m).mean(axis=0)),
    (MATRIX, lambda m: m[m[:, 0] > 1, 1].mean() + m[:, 0] @ m[:, 1]),
    (MATRIX, lambda m: np.linalg.lstsq(m[:, 1:], m[:, 0])[1][0]),
    (MATRIX, lambda m: [m.mean(), m.sum()]),
]


@pytest.mark.parametrize(("data", "function"), [*((TABLE, f) for f in OF_TABLES), *OF_ARRAYS])
def test_replicates_are_those_of_real_calls(data, function):
    calls = []

    @functools.wraps(function)
    def counted(*samples, **options):
        calls.append(None)
        return function(*samples, **options)

    check_replicates(data, counted, function, method="percentile")
    assert len(calls) <= 4 + 3 * ("axis" in function.__code__.co_varnames)


def swallows_errors(x):
    try:
        return x.mean() if x.mean() > 0 else 0.0
    except Exception:
        return x.mean()


def changes_an_alias(x):
    y = x
    y += 1
    return x.mean()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.mean() if x.mean() > 0 else 0, "a branch"),
        (swallows_errors, "a branch"),
        (lambda x: x[0], "the position [0]"),
        (lambda x: x[:10].mean(), "position"),
        (lambda x: x[(x > 1).astype(int)].mean(), "positions"),
        (lambda x: np.average(x, weights=Y), "put anything that belongs to a row into the data"),
        (lambda x: np.cumsum(x).mean(), "np.cumsum"),
        (lambda x: np.maximum.accumulate(x).mean(), "np.maximum.accumulate"),
        (lambda x: x.argsort().mean(), ".argsort"),
        (lambda x: np.asarray(x).mean(), "plain array"),
        (lambda x: stats.skew(x) + 1, "at `(lambda x: stats.skew(x) + 1"),
        (lambda x: x.sum() / len(x), "x.shape[0]"),
        (lambda x: sum(x), "a loop"),
        (lambda x: math.log(x.mean()), "math"),
        (lambda x: np.round(x.mean(), 1), "Round the result"),
        (lambda x: np.abs(x - x.mean()).mean(), "np.absolute"),
        (lambda x: np.quantile(x, 0.3, method="lower"), "method='linear'"),
        (lambda x: x.mean(where=x > 1), "where="),
        (lambda x: np.cov(x, aweights=x), "aweights"),
        (lambda x: x * 2, "a value for each row"),
        (lambda x: x.mean() + isinstance(x, np.ndarray), "a real call gives"),
        (lambda x: x.mean() + np.random.default_rng().random(), "a real call gives"),
        (changes_an_alias, "in place"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(function, words):
    with pytest.raises(rs.InputError, match=re.escape(words)):
        rs.bootstrap(X, rs.trace(function), n_resamples=9)


def test_rows_and_columns_that_cannot_be_followed_are_refused():
    with pytest.raises(rs.InputError, match="paired=True"):
        rs.evaluate((X, Y), rs.trace(lambda a, b: (a - b).mean()), paired=False)
    with pytest.raises(rs.InputError, match="one mask"):
        rs.evaluate(TABLE, rs.trace(lambda d: (d.x[d.post == 1] - d.y[d.post == 0]).sum()))
    with pytest.raises(rs.InputError, match=r"Write \['cells'\]"):
        rs.evaluate({"cells": X}, rs.trace(lambda d: d.cells.mean()))
    with pytest.raises(rs.InputError, match="groups="):
        rs.bootstrap(TABLE, rs.trace(lambda d: d.groupby("user").y.mean().mean()), groups="user")


@pytest.mark.parametrize(
    ("x", "function"),
    [
        (np.append(X[:30], 1e12), lambda x: x.std()),
        (np.append(X[:30], -1e9), lambda x: ((x - x.mean()) ** 3).mean()),
        (X + 1e9, lambda x: x.var()),
        (X + 1e9, lambda x: ((x - x.mean()) ** 3).mean()),
        (X + 1e8, lambda x: (x**2).mean() - x.mean() ** 2),
        (np.array([0.1] * 5 + [0.7]), lambda x: x.mean() / x.std()),
        (np.array([0.1, 0.2, -0.3, 0.1, 0.2, -0.3]), lambda x: 1 / x.sum()),
        (np.array([0.1, 0.2, 0.3] * 2), lambda x: np.where(x.mean() > 0.2, 1, 0)),
        (np.arange(1, 8), lambda x: np.where((x / x.sum()).sum() < 1, 1, 0)),
        (np.append(X[:9], 0), lambda x: np.exp(np.log(x).mean())),
        (X[:9], lambda x: x[x == X[0]].mean()),
    ],
)
def test_sums_that_cancel_or_are_undefined_go_back_to_the_function(x, function):
    check_replicates(x, function, count=50, method="percentile")


def test_a_level_that_is_not_drawn_is_absent_as_it_is_in_pandas():
    table = pd.DataFrame({"g": ["a"] * 9 + ["b"] + ["c"] * 9, "y": X[:19]})
    check_replicates(table, lambda d: d.groupby("g").y.sum().mean(), count=20)
    # So many repeats are drawn as counts of the distinct rows.
    repeated = pd.DataFrame({"g": ["b"] + ["a", "c"] * 20_000, "y": [1] + [2, 3] * 20_000})
    check_replicates(repeated, lambda d: d.groupby("g").y.sum().mean(), count=10)


@pytest.mark.parametrize(
    "options",
    [
        {"groups": "user"},
        {"strata": "region"},
        {"scheme": "poisson"},
        {"scheme": rs.Blocks(4)},
        {"scheme": rs.Subsample(40)},
    ],
)
def test_the_number_of_rows_follows_each_resample(options):
    check_replicates(TABLE, lambda d: d.y.std() / np.sqrt(d.y.size) + lift(d), **options)
    check_replicates(TABLE, lambda d: d.y[d.post == 1].median() / d.shape[0], **options)


@pytest.mark.parametrize(
    ("function", "plugin", "options"),
    [
        (lambda d: d.x.std(), rp.std("x"), {}),
        (lambda d: d.x.std(), rp.std("x"), {"groups": "user"}),
        (lambda d: d.x.std(), rp.std("x"), {"scheme": "bayesian"}),
        (lambda d: d.x.median(), rp.median("x"), {}),
        (lambda d: d.converted.mean(), rp.mean("converted"), {}),
    ],
)
def test_a_traced_function_gets_the_interval_of_its_plugin(function, plugin, options):
    ours, theirs = (
        rs.bootstrap(TABLE, each, n_resamples=199, seed=1, **options).confidence_interval()
        for each in (rs.trace(function), plugin)
    )
    assert_allclose(ours, theirs, rtol=1e-7)


def test_the_jackknife_is_that_of_the_plain_function():
    for function in lift, residual_spread, lambda d: d.x.mean() - d.x.median():
        ours, plain = (rs.jackknife(TABLE[:30], each) for each in (rs.trace(function), function))
        assert_allclose(ours.standard_error, plain.standard_error, rtol=1e-8)


@pytest.mark.parametrize(
    ("data", "function", "permute"),
    [
        (X - 1, lambda x: x.mean() / x.std(), None),
        ((X, Y[:70]), lambda a, b: np.log(a.var() / b.var()), None),
        ((X, Y[:70]), lambda a, b: np.median(a) - np.median(b), None),
        ((X, Y[:70]), lambda a, b: np.median(a) - b.mean(), None),
        ((X, Y), lambda a, b: (a - b).mean(), "within_pairs"),
        ((X, Y), lambda a, b: a.mean() / b.std(), "within_pairs"),
        ((X, Y), lambda a, b: np.polyfit(a, b, 1)[0], "pairings"),
        (TABLE, lift, "arm"),
        (TABLE, lift, "y"),
        (TABLE, with_a_new_column, "arm"),
        (TABLE, lambda d: (d.arm.map({"A": "east", "B": "west"}) == d.region).mean(), "arm"),
        (TABLE, lambda d: np.ptp(d.groupby("region").y.median()), "region"),
    ],
)
def test_permutations_are_those_of_real_calls(data, function, permute):
    check_replicates(data, function, run=rs.permutation_test, permute=permute)


def test_a_bootstrap_test_is_that_of_the_plain_function():
    def difference(a, b):
        return (a.mean() - b.mean()) / b.std()

    ours, plain = (
        rs.bootstrap_test((X, Y[:70] - 2), each, n_resamples=99, seed=1)
        for each in (rs.trace(difference), difference)
    )
    assert_allclose(ours.null_distribution, plain.null_distribution, rtol=1e-6)


@pytest.mark.parametrize("function", [lift, residual_spread, with_a_new_column])
def test_data_on_disk_stay_there(function, monkeypatch):
    table = pd.concat([TABLE] * 100, ignore_index=True)
    options = {"n_resamples": 20, "seed": 1}
    held = rs.bootstrap(table, rs.trace(function), **options)
    monkeypatch.delattr("resample_engine.data.stored.Stored.load")
    stored = rs.bootstrap(dd.from_pandas(table, 3), rs.trace(function), **options)
    assert_allclose(stored.distribution, held.distribution, rtol=1e-7)
    assert_allclose(stored.confidence_interval(), held.confidence_interval(), rtol=1e-6)


@pytest.mark.parametrize("suffix", [None, ".csv", ".parquet"])
def test_missing_values_matter_only_in_the_columns_that_are_read(suffix, tmp_path):
    data = table = TABLE.assign(x=TABLE.x.where(TABLE.converted), note=None)
    if suffix:
        data = tmp_path / f"table{suffix}"
        table.to_csv(data, index=False) if suffix == ".csv" else table.to_parquet(data)
    for nan_policy in "raise", "omit":
        result = rs.bootstrap(data, rs.trace(lift), n_resamples=9, nan_policy=nan_policy)
        assert_allclose(result.estimate, lift(TABLE))
    with pytest.raises(rs.InputError, match="missing"):
        rs.evaluate(data, rs.trace(lambda d: d.x.mean()))


def test_columns_that_are_picked_by_position_keep_their_places():
    table = TABLE[["x", "y", "views"]].assign(x=TABLE.x.where(TABLE.converted))
    second = rs.trace(lambda d: d.iloc[:, 1].mean() / d.views.mean())
    result = rs.bootstrap(table, second, n_resamples=9, nan_policy="omit")
    assert_allclose(result.estimate, second(table.dropna()))


def test_a_traced_function_is_a_part_like_any_other():
    def variation(d):
        return d.y.std() / d.y.mean()

    def middle(d):
        return d.y.median()

    def skew(d):
        return d.y.mean() - d.y.median()

    functions = {"a": variation, "b": middle, "c": skew}
    each = rp.each({key: rs.trace(f) for key, f in functions.items()}, by="arm")
    result = rs.bootstrap(TABLE, each, n_resamples=9, seed=1)
    expected = [
        f(rows) for _, rows in result.resample(3).groupby("arm") for f in functions.values()
    ]
    assert_allclose(np.asarray(result.distribution)[3], expected)


@rs.trace
def sharpe(returns):
    """The yearly Sharpe ratio of daily returns."""
    return np.sqrt(252) * returns.mean() / returns.std(ddof=1)


def test_a_traced_function_can_still_be_called_and_pickled():
    expected = np.sqrt(252) * X.mean() / X.std(ddof=1)
    assert sharpe(X) == expected == rs.evaluate(X, cloudpickle.loads(cloudpickle.dumps(sharpe)))
    assert called(sharpe, X) == expected


def test_a_traced_function_registers_as_a_plugin():
    registry = Registry()
    hook = rs.hookimpl(lambda: [rs.statistic(sharpe)])
    registry.add(types.SimpleNamespace(resample_statistics=hook), "finance")
    plugin = registry.find("sharpe")
    assert plugin.summary == "The yearly Sharpe ratio of daily returns."
    assert rs.bootstrap(X, plugin.factory(), n_resamples=9).route == "sums"
    check_statistic(plugin.factory(), X)
    check_statistic(rs.trace(lambda d: lift(d) + d.x.median()), TABLE)
