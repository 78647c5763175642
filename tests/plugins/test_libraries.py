"""Library functions that are passed as they are, against their own values on the same resamples."""

import statistics
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import resample_engine as rs
from resample_engine.contract import functions, registry

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=40)
RISK = RNG.random(40).round(1).clip(0.1, 0.9)
SICK = (RNG.random(40) < RISK).astype(int)
GRADES = tuple(np.array(["low", "mid", "top"])[RNG.integers(0, 3, (2, 40))])
NUMBERS, CLASSES, SCORES = (X, X + RNG.normal(size=40)), (SICK, RISK > 0.5), (SICK, RISK)

OF_ONE = [np.mean, np.average, np.median, np.var, np.std]
OF_ONE += [stats.sem, stats.skew, stats.kurtosis, stats.gmean]
OF_TWO = [
    (metrics.mean_squared_error, NUMBERS),
    (metrics.root_mean_squared_error, NUMBERS),
    (metrics.mean_absolute_error, NUMBERS),
    (metrics.r2_score, NUMBERS),
    (metrics.accuracy_score, GRADES),
    (metrics.balanced_accuracy_score, GRADES),
    (metrics.matthews_corrcoef, GRADES),
    (metrics.cohen_kappa_score, GRADES),
    (metrics.precision_score, CLASSES),
    (metrics.recall_score, CLASSES),
    (metrics.f1_score, CLASSES),
    (metrics.roc_auc_score, SCORES),
    (metrics.average_precision_score, SCORES),
    (metrics.log_loss, SCORES),
    (metrics.brier_score_loss, SCORES),
]


def check_replicates(data, function, count=4, **options):
    result = rs.bootstrap(data, function, n_resamples=count, seed=1, **options)
    resamples = [data, *map(result.resample, range(count))]
    expected = [function(*r) if isinstance(r, tuple) else function(r) for r in resamples]
    assert_allclose([result.estimate, *result.distribution], expected, rtol=1e-9, atol=1e-12)
    return result


@pytest.mark.parametrize(("function", "data"), [*((f, X) for f in OF_ONE), *OF_TWO])
def test_a_library_function_runs_as_a_plugin_and_gives_its_own_values(function, data):
    result = check_replicates(data, function)
    assert result.route != "rows"
    assert function.__name__ in result.title


@pytest.mark.parametrize(
    "function",
    [metrics.r2_score, metrics.precision_score, metrics.f1_score, metrics.average_precision_score],
)
def test_resamples_with_one_class_get_the_values_of_scikit_learn(function):
    check_replicates((np.array([0, 0, 0, 1]), np.array([0, 1, 0, 1])), function, 25)


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (np.std, X.reshape(20, 2)),
        (metrics.f1_score, (SICK + 1, (RISK > 0.5) + 1)),
    ],
)
def test_samples_that_the_function_treats_otherwise_go_to_the_function(function, data):
    paired = {"paired": True} if isinstance(data, tuple) else {}
    assert check_replicates(data, function, **paired).route == "rows"


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_geometric_mean_may_have_a_zero():
    check_replicates((np.append(X, 0),), stats.gmean, 10)


def test_a_categoricals_order_does_not_change_the_positive_class():
    observed = pd.Series(pd.Categorical(SICK, categories=[1, 0]))
    assert_allclose(
        rs.evaluate((observed, RISK), metrics.roc_auc_score), metrics.roc_auc_score(*SCORES)
    )


def test_a_test_of_a_metric_shuffles_the_pairs():
    result = rs.permutation_test(SCORES, metrics.roc_auc_score, n_resamples=5, seed=1)
    expected = [metrics.roc_auc_score(*result.resample(i)) for i in range(5)]
    assert_allclose(result.null_distribution, expected)


def test_a_package_may_stand_for_any_function(monkeypatch):
    fresh = registry.Registry()
    monkeypatch.setattr(functions, "REGISTRY", fresh)
    harmonic = rs.Sums(features=np.reciprocal, finish=lambda sums, n: n / sums[:, 0])
    offered = {"statistics.harmonic_mean": lambda *samples: harmonic, "absent.mean": print}
    fresh.add(types.SimpleNamespace(resample_functions=rs.hookimpl(lambda: offered)), "harmonic")
    assert check_replicates(X, statistics.harmonic_mean).route == "sums"
    with pytest.raises(rs.InputError, match="dotted names"):
        fresh.add(types.SimpleNamespace(resample_functions=rs.hookimpl(lambda: [len])), "wrong")


def test_no_library_is_imported_to_recognise_a_function():
    code = (
        "import sys, numpy, resample_engine as rs; rs.as_form(numpy.std, one_sample=True);"
        "assert not {'scipy.stats', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
