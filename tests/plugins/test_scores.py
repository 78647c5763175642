"""The cross-validated score as a statistic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_statistic

FEW = {"n_resamples": 19, "seed": 1, "workers": 1}


@pytest.fixture
def data(rng):
    table = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "z"])
    return table.assign(high=(table.x + rng.normal(0, 0.5, 60) > 0) * 1, site=np.arange(60) // 3)


def test_each_replicate_is_scikit_learns_score_of_a_shuffled_response(data):
    model = rp.estimator(LogisticRegression(), "high ~ x")
    test = rs.permutation_test(data, rp.cv_score(model, KFold(3), "accuracy"), **FEW)
    for value, table in (test.statistic, data), (test.null_distribution[4], test.resample(4)):
        assert table.x.tolist() == data.x.tolist()
        wanted = cross_val_score(LogisticRegression(), table[["x"]], table.high, cv=KFold(3))
        assert value == pytest.approx(wanted.mean())


@pytest.mark.parametrize(
    ("metric", "side"),
    [
        ("mse", "less"),
        ("auc", "greater"),
        ("neg_log_loss", "greater"),
        (matthews_corrcoef, "greater"),
    ],
)
def test_the_test_is_one_sided_toward_a_better_score(data, metric, side):
    test = rs.permutation_test(data, rp.cv_score(rp.logistic("high ~ x"), 2, metric), **FEW)
    assert (test.alternative, test.pvalue) == (side, 0.05)


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True)])
@pytest.mark.parametrize("groups", [None, "site"])
def test_copies_stay_in_one_fold(data, cv, groups):
    """Split apart, copies would give one nearest neighbour a positive R² on pure noise."""
    score = rp.cv_score(rp.estimator(KNeighborsRegressor(1), "z ~ x"), cv, "r2")
    result = rs.bootstrap(data, score, groups=groups, **FEW)
    assert np.median(result.distribution) < -0.5


def test_it_keeps_the_contract(data):
    check_statistic(rp.cv_score("z ~ x", KFold(2)), data.head(20))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.cv_score(LogisticRegression()), "takes one model"),
        (lambda: rp.cv_score("z ~ x", metric=["mse"]), "one metric"),
        (lambda: rp.cv_score("z ~ x", cv=[0, 1]), "fold labels"),
        (lambda: rp.cv_score("z ~ C(x)"), "no cross-validated score"),
    ],
)
def test_bad_input_is_refused(data, make, message):
    with pytest.raises(rs.InputError, match=message):
        rs.bootstrap(data, make(), **FEW)
