import itertools
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_model, check_statistic

X = np.random.default_rng(3).gamma(2, size=40)
TABLE = pd.DataFrame({"x": X, "y": X + np.random.default_rng(4).normal(size=40)})


def average(sums, n):
    return sums[:, 0] / n


MEAN = rs.Sums(finish=average)
CONSTANT = rs.Model(
    target="y", fit=lambda train: train.y.mean(), predict=lambda fitted, test: [fitted] * len(test)
)


def holding(thing, function):
    return lambda *arguments: thing and function(*arguments)


def counting():
    calls = itertools.count()
    return lambda x: x.mean() + next(calls)


def sorting(x, weights):
    x.sort()
    return weights @ x


def centring(x):
    centre = x.mean()
    return {"features": lambda rows: np.abs(rows - centre)}


def signs_of_the_data(x):
    return {"features": lambda rows: np.sign(rows) * np.abs(rows - x.mean())}


@pytest.mark.parametrize(
    "statistic",
    [
        MEAN,
        "median",
        np.std,
        rs.Weighted(lambda x, w: w @ x / w.sum()),
        rs.Samples(lambda x: x.max(axis=1)),
        rs.Rows(lambda x, seed: np.random.default_rng(seed).choice(x)),
        replace(MEAN, prepare=centring),
    ],
)
def test_sound_statistics_pass(statistic):
    check_statistic(statistic, X)


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (replace(MEAN, features=lambda x: x / x.max()), "features that depend on other rows"),
        (replace(MEAN, prepare=centring, learns=False), "says learns=False"),
        (rs.Sums(finish=holding(threading.Lock(), average)), "cannot be pickled"),
        (rs.Sums(finish=lambda sums, n: sums[:, 0] / n.sum()), "other values in a batch"),
        (rs.Sums(finish=lambda sums, n: sums[0, 0] / n[0]), "cannot be bootstrapped"),
        (rs.Sums(finish=lambda sums, n: n * np.nan), "undefined"),
        (rs.Samples(lambda x: (x - x.mean()).max(axis=1)), "other values in a batch"),
        (rs.Weighted(lambda x, w: w @ x / len(x)), "whole weight"),
        (rs.Weighted(sorting), "changes the data"),
        (counting(), "not repeatable"),
        (replace(MEAN, standard_error=lambda sums, n: -1 / n), "negative standard error"),
        (replace(MEAN, classical_pvalue=lambda sums, n, side: n), "outside 0 to 1"),
        (replace(MEAN, classical_pvalue=lambda sums, n: n), "no classical p-value"),
        (replace(MEAN, permuted=replace(MEAN, prepare=signs_of_the_data)), "`permuted` form"),
    ],
)
def test_broken_statistics_are_caught(statistic, message):
    with pytest.raises(AssertionError, match=message):
        check_statistic(statistic, X)


def test_a_models_fast_form_must_match_its_fit():
    fast = replace(CONSTANT, columns=["y"], statistic=MEAN)
    check_statistic(fast, TABLE)
    with pytest.raises(AssertionError, match="differs from the coefficients"):
        check_statistic(replace(fast, fit=lambda train: train.y.median()), TABLE)


@pytest.mark.parametrize("model", [CONSTANT, rp.ols("y ~ x"), rp.step("y ~ x", bins=2)])
def test_sound_models_pass(model):
    check_model(model, TABLE)


def refitting(state):
    def fit(train):
        state[:] = [train.y.mean()]
        return state

    return replace(CONSTANT, fit=fit, predict=lambda fitted, test: fitted * len(test))


def splitting(train):
    cut = train.x.mean()
    return {"features": lambda rows: np.column_stack([rows.x > cut, rows.x <= cut])}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MEAN, "is not an rs.Model"),
        (replace(CONSTANT, predict=lambda fitted, test: test.y), "held-out response|'y'"),
        (replace(CONSTANT, predict=lambda fitted, test: test.x - test.x.mean()), "other held-out"),
        (replace(CONSTANT, predict=lambda fitted, test: [fitted]), "cannot be cross-validated"),
        (replace(CONSTANT, fit=lambda train: np.random.default_rng().random()), "not repeatable"),
        (replace(CONSTANT, fit=holding(threading.Lock(), len)), "cannot be pickled"),
        (replace(CONSTANT, response=lambda d: d.y / d.y.std()), "response that depends on other"),
        (refitting([]), "shares state"),
        (rs.Linear(target="y", prepare=splitting, learns=False), "says learns=False"),
    ],
)
def test_broken_models_are_caught(model, message):
    with pytest.raises(AssertionError, match=message):
        check_model(model, TABLE)


def test_shortcuts_that_change_the_fits_are_caught():
    table = TABLE.assign(k=(TABLE.y**2).round())
    ridge, glm = (m.prepared(table) for m in (rp.ridge("y ~ x"), rp.glm("k ~ x", "poisson")))
    wrong = replace(glm, without=lambda x, y: lambda rows: glm.fit(x[::2], table.k[::2].values))
    for model in replace(ridge, penalty=[0, 2]), wrong:
        with pytest.raises(AssertionError, match="changes its fits"):
            check_model(model, table)
