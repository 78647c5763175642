"""`rp.metric` agrees with scikit-learn, and its intervals hold their level."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as sk

import resample_engine as rs
import resample_plugins as rp
from tests.metric_references import SKLEARN

BOUNDED = [name for name in SKLEARN if rs.metrics()[name].trials]


def scored(rng, positives, negatives, shift=1.5):
    y = np.arange(positives + negatives) < positives
    a = rng.normal(size=len(y)) + shift * y
    return pd.DataFrame({"y": y.astype(int), "a": a, "b": a + rng.normal(size=len(y))})


@pytest.mark.parametrize("name", SKLEARN)
def test_replicates_are_scikit_learns_metric_of_their_resamples(rng, name):
    data = scored(rng, 30, 50).assign(site=np.arange(80) % 20, region=np.arange(80) % 2)
    chances = stats.norm.cdf(data[["a", "b"]] - 0.7)
    data[["a", "b"]] = chances > 0.5 if rs.metrics()[name].takes == "classes" else chances

    def value(rows, weights=None):
        return [SKLEARN[name](rows.y, rows[c], sample_weight=weights) for c in "ab"]

    run = partial(rs.bootstrap, data, rp.metric(name, "y", ["a", "b"]), n_resamples=9, seed=1)
    for result in run(), run(groups="site", strata="region"):
        assert list(result.estimate.index) == ["a", "b"] and result.route != "rows"
        assert_allclose(result.estimate, value(data))
        assert_allclose(result.distribution[8], value(result.resample(8)))
    result = run(scheme="bayesian")
    assert_allclose(result.distribution[8], value(*result.resample(8)))


@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_several_classes_are_averaged_with_those_that_are_only_predicted(rng, name):
    data = pd.DataFrame({"y": rng.choice([*"abc"], 60), "p": rng.choice([*"abcd"], 60)})
    expected = SKLEARN[name](data.y, data.p, average="macro", zero_division=0)
    assert rs.evaluate(data, rp.metric(name, "y", "p")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("observed", "predicted", "recall"),
    [
        ([True, True, False], [1.0, 0.0, 0.0], 0.5),
        (["no", "yes", "yes"], ["no", "yes", "no"], 0.5),
        (pd.Categorical(["no", "yes", "yes"], ["yes", "no"]), ["no", "yes", "no"], 1),
        (pd.array([1, 1, 1], "Int64"), [True, True, True], 1),
        ([-1, 1, 1], [-1, -1, -1], 0),
    ],
)
def test_the_second_class_is_the_positive_one(observed, predicted, recall):
    data = pd.DataFrame({"y": observed, "p": predicted})
    assert rs.evaluate(data, rp.metric("recall", "y", "p")) == recall


def test_a_metric_that_is_a_plain_function_is_a_statistic_too(rng):
    worst = rs.Metric(name="worst", function=lambda y, predicted, w: np.abs(y - predicted).max())
    result = rs.bootstrap(scored(rng, 9, 9), rp.metric(worst, "y", "a"), n_resamples=9, seed=1)
    assert result.distribution[4] == sk.max_error(result.resample(4).y, result.resample(4).a)


def test_a_permutation_test_of_the_auc_is_mann_and_whitneys(rng):
    data = scored(rng, 5, 7)
    test = rs.permutation_test(data, rp.metric("auc", "y", "a"), alternative="absolute")
    assert test.exact
    assert test.pvalue == pytest.approx(stats.mannwhitneyu(data.a[:5], data.a[5:]).pvalue)


def delong(data, contrast):
    """The estimate and standard error of a contrast of the AUCs of a and b (DeLong, 1988)."""
    ones, zeros = (data[data.y == c][["a", "b"]].to_numpy() for c in (1, 0))
    wins = (ones[:, None] > zeros) @ np.array(contrast, float)
    variances = [wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)]
    return wins.mean(), np.sqrt(sum(variances))


def test_the_interval_of_an_auc_is_delongs_on_large_data(rng):
    data = scored(rng, 1000, 2000)
    estimate, error = delong(data, [1, 0])
    interval = rs.bootstrap(data, rp.metric("auc", "y", "a"), n_resamples=9).confidence_interval()
    assert_allclose([*interval], stats.norm.interval(0.95, estimate, error), atol=0.1 * error)


def test_the_interval_of_a_difference_of_aucs_is_delongs_on_large_data(rng):
    data = scored(rng, 1000, 2000)
    estimate, error = delong(data, [1, -1])
    expected = stats.norm.interval(0.95, estimate, error)
    for statistic in (
        rp.derive(lambda auc: auc["a"] - auc["b"], rp.metric("auc", "y", ["a", "b"])),
        rp.derive(np.subtract, rp.metric("auc", "y", "a"), rp.metric("auc", "y", "b")),
    ):
        result = rs.bootstrap(data, statistic, seed=1)
        assert_allclose([*result.confidence_interval()], expected, atol=0.15 * error)
        assert rs.jackknife(data, statistic).standard_error == pytest.approx(error, rel=2e-3)


def test_a_score_keeps_its_interval_among_other_statistics(rng):
    data = scored(rng, 10, 30, shift=30).assign(site=[0, 1] * 20)
    auc, run = rp.metric("auc", "y", "a"), partial(rs.bootstrap, n_resamples=99, seed=1)
    alone = run(data, auc).confidence_interval().low
    assert run(data, {"auc": auc, "mean": rp.mean("b")}).confidence_interval().low["auc"] == alone
    within = run(data[data.site == 0], auc).confidence_interval().low
    assert run(data, rp.each(auc, "site")).confidence_interval().low.iloc[0] == within


@pytest.mark.parametrize("options", [{}, {"groups": "site"}, {"strata": "y"}])
@pytest.mark.parametrize("name", BOUNDED)
def test_a_perfect_score_gets_an_interval_with_width(name, options, tmp_path):
    data = pd.DataFrame({"y": [1] * 10 + [0] * 90, "site": np.arange(100) % 20})
    statistic = rp.metric(name, "y", "p")
    result = rs.bootstrap(data.assign(p=data.y), statistic, n_resamples=199, seed=1, **options)
    low, high = result.confidence_interval()
    assert result.estimate == high == 1 and 0.5 < low < 0.98
    result.save(tmp_path / "saved")
    assert tuple(rs.open_result(tmp_path / "saved").confidence_interval()) == (low, high)


def test_the_precision_of_no_positive_predictions_could_be_anything():
    data = pd.DataFrame({"y": [0, 1] * 9, "p": 0})
    result = rs.bootstrap(data, rp.metric("precision", "y", "p"), n_resamples=9)
    assert tuple(result.confidence_interval()) == (0, 1)


def test_recall_gets_the_interval_of_a_proportion_of_the_positive_rows():
    data = pd.DataFrame({"y": [1] * 12 + [0] * 30, "p": [1] * 9 + [0] * 33})
    found = rs.bootstrap(data, rp.metric("recall", "y", "p"), n_resamples=9).confidence_interval()
    assert_allclose([*found], [*rs.bootstrap(data.p[:12], "mean").confidence_interval()])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f1", "auc"])
def test_intervals_cover_with_ten_positive_cases(rng, name):
    """A tenth of 100 rows are positive, their scores lie 1.5 higher, and the threshold is 1."""
    hit, alarm = stats.norm.sf([-0.5, 1])
    truth = {"f1": 2 * hit / (1 + hit + 9 * alarm), "auc": stats.norm.cdf(1.5 / 2**0.5)}[name]
    covered = 0
    for positives in rng.binomial(100, 0.1, 400).clip(1):
        data = scored(rng, positives, 100 - positives)
        data = data.assign(a=data.a > 1) if name == "f1" else data
        result = rs.bootstrap(data, rp.metric(name, "y", "a"), n_resamples=9, seed=1)
        low, high = result.confidence_interval()
        covered += low <= truth <= high
    assert 0.92 <= covered / 400 <= 0.985


@pytest.mark.parametrize(
    ("name", "observed", "predicted", "problem"),
    [
        ("acu", "y", "a", "auc"),
        ("auc", "y", "y", "different columns"),
        ("auc", "three", "a", "takes two classes"),
        ("auc", "a", "y", "takes classes, but a has numbers"),
        ("f1", "y", "a", "takes classes, but a has numbers"),
        ("f1", "y", "text", "mix text and numbers"),
        ("brier", "y", "a", "must hold probabilities"),
        ("mse", "y", "word", "must be numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rng, name, observed, predicted, problem):
    data = scored(rng, 6, 6).assign(three=[0, 1, 2] * 4, text=["0", "1"] * 6, word="a")
    with pytest.raises(rs.InputError, match=problem):
        rs.evaluate(data, rp.metric(name, observed, predicted))
