import numpy as np
import pytest
from sklearn import metrics as sk

from resample_engine.inference.metrics import (
    METRICS,
    Custom,
    Folds,
    no_information_loss,
    point_632_plus,
)


def scores(metric, observed, predicted, labels):
    """Each fold's score and then the pooled one, and the rows' losses."""
    cells, losses = metric.by_fold(observed, predicted, Folds(labels, labels.max() + 1))
    return metric.score(cells), losses


def sample(name, rng, n=90):
    if METRICS[name].takes == "numbers":
        return rng.normal(size=n), rng.normal(size=n)
    observed = rng.integers(2, size=n).astype(float)
    chances = rng.uniform(size=n).round(1).clip(0.1, 0.9)  # with ties
    return observed, chances.round() if name == "accuracy" else chances


REFERENCES = {
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
    "accuracy": sk.accuracy_score,
    "log_loss": sk.log_loss,
    "auc": sk.roc_auc_score,
}


@pytest.mark.parametrize("name", REFERENCES)
def test_scores_are_scikit_learns(name, rng):
    (observed, predicted), labels = sample(name, rng), np.arange(90) % 3
    metric, reference = METRICS[name], REFERENCES[name]
    folds = [reference(observed[labels == f], predicted[labels == f]) for f in range(3)]
    whole = reference(observed, predicted)
    pooled = np.mean(folds) if name == "auc" else whole
    assert scores(metric, observed, predicted, labels)[0] == pytest.approx([*folds, pooled])
    assert metric.score(metric.cell(observed, predicted)) == pytest.approx(whole)


def test_three_classes(rng):
    observed, chances = np.arange(60.0) % 3, rng.dirichlet([1, 1, 1], 60)
    found = {n: METRICS[n].score(METRICS[n].cell(observed, chances)) for n in ("auc", "log_loss")}
    assert found["auc"] == pytest.approx(sk.roc_auc_score(observed, chances, multi_class="ovr"))
    assert found["log_loss"] == pytest.approx(sk.log_loss(observed, chances))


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
    cell = np.array([40 * unit, 10, 0, 80 * unit])  # a mean loss of 4 and a variance of 8
    assert METRICS["rmse"].slope(cell) * np.sqrt(unit) == pytest.approx(1 / 4)
    assert METRICS["r2"].slope(cell) * unit == pytest.approx(1 / 8)


def test_pseudo_values_of_a_mean_are_the_losses(rng):
    observed, predicted = sample("mae", rng, 30)
    values = Custom("mae", sk.mean_absolute_error).pseudo_values(observed, predicted, np.arange(30))
    assert values == pytest.approx(np.abs(observed - predicted))


@pytest.mark.parametrize("name", ["mse", "mae", "accuracy", "log_loss"])
def test_no_information_loss_is_the_mean_over_all_pairs(name, rng):
    metric, (observed, predicted) = METRICS[name], sample(name, rng)
    pairs = metric.loss(observed.repeat(90), np.tile(predicted, 90))
    assert no_information_loss(metric, observed, predicted) == pytest.approx(pairs.mean())


def test_point_632_plus_runs_from_point_632_to_the_out_of_bag_loss():
    assert point_632_plus(0.2, 0.1, 0.5) == pytest.approx((0.368 * 0.2 + 0.632 * 0.1, 0.632))
    # One nearest neighbour on pure noise, where .632 alone gives 0.316.
    assert point_632_plus(0, 0.5, 0.5) == pytest.approx((0.5, 1))
    weight = 0.632 / (1 - 0.368 * 0.5)
    assert point_632_plus(0.1, 0.3, 0.5) == pytest.approx((0.1 + weight * 0.2, weight))
