"""Each metric against scikit-learn's, with and without weights, and its standard error."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import resample_engine as rs
from resample_engine.contract import metrics
from resample_engine.contract.metrics import METRICS
from resample_engine.validation.losses import Folds, by_fold, pseudo_values, slope_in_loss
from resample_engine.validation.summary import no_information_loss, point_632_plus
from tests.metric_references import SKLEARN


def scores(metric, observed, predicted, labels):
    """Each fold's score and then the pooled one, and the rows' losses."""
    metric = metric.prepared(observed)
    sums, losses = by_fold(metric, observed, predicted, Folds(labels, labels.max() + 1))
    return metric.score(sums), losses


def sample(name, rng, n=90, classes=2):
    if METRICS[name].takes == "numbers":
        return rng.normal(size=n), rng.normal(size=n)
    observed = rng.integers(classes, size=n)
    chances = rng.integers(1, 6, size=(n, classes)) + (observed[:, None] == np.arange(classes))
    chances = chances / chances.sum(axis=1, keepdims=True)  # They have ties.
    if METRICS[name].takes == "classes":
        return observed * 1.0, chances.argmax(axis=1) * 1.0
    return observed * 1.0, chances[:, 1] if classes == 2 else chances


def brier(observed, chances, sample_weight=None):
    """scikit-learn takes more than two classes only from version 1.7."""
    squares = (chances - np.eye(chances.shape[1])[observed.astype(int)]) ** 2
    return np.average(squares.sum(axis=1), weights=sample_weight)


OF_SEVERAL_CLASSES = {
    name: partial(f, average="macro") if name in ("precision", "recall", "f1") else f
    for name, f in SKLEARN.items()
    if METRICS[name].takes != "numbers"
} | {"auc": partial(sk.roc_auc_score, multi_class="ovr"), "brier": brier}


@pytest.mark.parametrize("name", METRICS)
def test_scores_are_scikit_learns(name, rng):
    (observed, predicted), labels = sample(name, rng), np.arange(90) % 3
    metric, reference, weights = METRICS[name], SKLEARN[name], rng.uniform(size=90).round(1)
    folds = [reference(observed[labels == f], predicted[labels == f]) for f in range(3)]
    whole = reference(observed, predicted)
    pooled = np.mean(folds) if name == "auc" else whole
    assert scores(metric, observed, predicted, labels)[0] == pytest.approx([*folds, pooled])
    assert metric(observed, predicted) == pytest.approx(whole)
    weighted = reference(observed, predicted, sample_weight=weights)
    assert metric(observed, predicted, weights) == pytest.approx(weighted)
    assert (metric(observed, observed) > whole) == metric.higher_is_better


@pytest.mark.parametrize("name", OF_SEVERAL_CLASSES)
def test_several_classes(name, rng, monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK_CELLS", 300)
    (observed, predicted), weights = sample(name, rng, classes=4), rng.uniform(size=90)
    metric, reference = METRICS[name], OF_SEVERAL_CLASSES[name]
    found = scores(metric, observed, predicted, np.zeros(90, int))[0]
    assert found == pytest.approx([reference(observed, predicted)] * 2)
    weighted = reference(observed, predicted, sample_weight=weights)
    assert metric(observed, predicted, weights) == pytest.approx(weighted)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["balanced_accuracy", "precision", "recall", "f1", "mcc", "kappa"])
@pytest.mark.parametrize("claimed", [[0, 0, 0, 0], [0, 1, 3, 3]])
def test_classes_that_are_never_seen_or_never_predicted(name, claimed):
    observed, predicted = np.array([0.0, 0, 3, 3]), np.array(claimed, float)
    wanted = OF_SEVERAL_CLASSES[name](observed, predicted)
    assert METRICS[name](observed, predicted) == pytest.approx(wanted)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["f1", "mcc", "kappa", "auc", "average_precision"])
def test_a_rows_influence_is_the_derivative_in_its_weight(name, classes, rng):
    metric, (observed, predicted) = METRICS[name], sample(name, rng, 40, classes)
    (_, whole), values = scores(metric, observed, predicted, np.zeros(40, int))
    moved = [metric(observed, predicted, 1 + 1e-6 * row) for row in np.eye(40)]
    assert values - whole == pytest.approx(40e6 * (moved - whole), abs=1e-4)


@pytest.mark.parametrize(
    "fields", [{}, {"loss": max, "function": max}, {"loss": max, "takes": "x"}]
)
def test_a_metric_must_say_how_it_is_computed(fields):
    with pytest.raises(rs.InputError, match=r"needs either|Unknown takes"):
        rs.Metric(name="mine", **fields)


def test_auc_has_delongs_error(rng):
    observed, predicted = sample("auc", rng, 400)
    wins = (np.sign(predicted[observed == 1][:, None] - predicted[observed == 0]) + 1) / 2
    delong = sum(wins.mean(axis=a).var() / wins.shape[1 - a] for a in (0, 1))
    values = scores(METRICS["auc"], observed, predicted, np.zeros(400, int))[1]
    assert values.var() / 400 == pytest.approx(delong)


def test_auc_passes_over_a_fold_of_one_class():
    observed, predicted = np.array([0.0, 1, 1, 1]), np.array([0.2, 0.7, 0.1, 0.3])
    found = scores(METRICS["auc"], observed, predicted, np.array([0, 0, 1, 1]))[0]
    np.testing.assert_array_equal(found, [1, np.nan, 1])


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_slopes_are_the_derivatives(unit):
    sums = np.array([40 * unit, 0, 80 * unit, 10])  # a mean loss of 4 and a variance of 8
    assert slope_in_loss(METRICS["rmse"], sums) * np.sqrt(unit) == pytest.approx(1 / 4)
    assert slope_in_loss(METRICS["r2"], sums) * unit == pytest.approx(1 / 8)


def test_pseudo_values_of_a_mean_are_the_losses(rng):
    observed, predicted = sample("mae", rng, 30)
    values = pseudo_values(METRICS["mae"], observed, predicted, np.arange(30), None)
    assert values == pytest.approx(np.abs(observed - predicted))


@pytest.mark.parametrize("name", ["mse", "mae", "accuracy", "log_loss"])
def test_no_information_loss_is_the_mean_over_all_pairs(name, rng):
    metric, (observed, predicted) = METRICS[name], sample(name, rng)
    pairs = metric.loss(observed.repeat(90), np.tile(predicted, 90))
    assert no_information_loss(metric, observed, predicted, None) == pytest.approx(pairs.mean())


def test_point_632_plus_runs_from_point_632_to_the_out_of_bag_loss():
    assert point_632_plus(0.2, 0.1, 0.5) == pytest.approx((0.368 * 0.2 + 0.632 * 0.1, 0.632))
    # One nearest neighbour on pure noise, where .632 alone gives 0.316.
    assert point_632_plus(0, 0.5, 0.5) == pytest.approx((0.5, 1))
    weight = 0.632 / (1 - 0.368 * 0.5)
    assert point_632_plus(0.1, 0.3, 0.5) == pytest.approx((0.1 + weight * 0.2, weight))
