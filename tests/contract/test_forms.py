import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import resample_engine as rs

FRAME = pd.DataFrame({"cost": [3.0, 5, 4, 9, 1], "clicks": [1, 2, 2, 4, 1], "note": None})


@rs.statistic
def cost_per_click(cost, clicks):
    return rs.Sums(
        columns=[cost, clicks],
        features=lambda data: data[[cost, clicks]],
        finish=lambda sums, n: sums[:, 0] / sums[:, 1],
    )


def first(sums, n):
    return sums[:, 0]


def test_a_plugin_works_unregistered_and_is_named_after_its_call():
    result = rs.bootstrap(FRAME, cost_per_click("cost", clicks="clicks"), seed=1)
    assert result.estimate == pytest.approx(2.2)
    assert result.to_frame()["name"].tolist() == ["cost_per_click(cost, clicks=clicks)"]


def test_a_plugin_must_return_a_form():
    with pytest.raises(rs.InputError, match="must return a form"):
        rs.statistic(lambda: np.mean)()


def test_every_form_of_one_statistic_sees_the_same_resamples():
    forms = [
        rs.Sums(finish=lambda sums, n: sums[:, 0] / n),
        rs.Moments(finish=lambda sample: sample.mean),
        rs.Samples(lambda samples: samples.mean(axis=1)),
        rs.Weighted(lambda data, weights: np.average(data, weights=weights)),
        rs.Rows(lambda data: data.mean()),
    ]
    found = [rs.bootstrap(FRAME["cost"], form, n_resamples=50, seed=1) for form in forms]
    for result in found[1:]:
        assert_allclose(result.distribution, found[0].distribution)


def test_prepare_runs_once():
    calls = []

    def prepare(data):
        calls.append(len(data))
        return {"features": lambda rows: rows - data.min()}

    assert rs.bootstrap([2, 3, 7], rs.Sums(prepare=prepare, finish=first)).estimate == 6
    assert calls == [3]


def test_a_standard_error_makes_the_studentized_interval_available():
    def form(**more):
        return rs.Rows(np.mean, **more)

    x = np.arange(20.0) ** 2
    own = form(standard_error=lambda x: x.std(ddof=1) / len(x) ** 0.5)
    ours, built_in = (
        rs.bootstrap(x, statistic, n_resamples=199, seed=1) for statistic in (own, "mean")
    )
    assert_allclose(*([*r.confidence_interval(method="studentized")] for r in (ours, built_in)))
    with pytest.raises(rs.InputError, match="standard error"):
        rs.bootstrap(x, form(), n_resamples=9).confidence_interval(method="studentized")


def test_a_random_statistic_gets_a_seed_that_follows_from_the_run():
    form = rs.Rows(lambda data, seed: seed)
    one, again, other = (rs.bootstrap([1, 2], form, n_resamples=20, seed=s) for s in (1, 1, 2))
    assert_array_equal(one.distribution, again.distribution)
    assert len({*one.distribution, *other.distribution}) == 40


@pytest.mark.parametrize(
    "form", [rs.Weighted(lambda x, w: x.sort()), rs.Sums(features=lambda x: x.sort(), finish=first)]
)
def test_shared_data_cannot_be_changed(form):
    with pytest.raises(ValueError, match="read-only"):
        rs.bootstrap([3.0, 1, 2], form)


def test_fractional_weights_need_a_form_that_takes_them():
    with pytest.raises(rs.InputError, match="fractional"):
        rs.bootstrap([1, 2, 3], np.ptp, scheme="bayesian")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: rs.Sums(), "finish"),
        (lambda: rs.Sums(columns="cost", finish=first), r"\['cost'\]"),
        (lambda: rs.Sums(columns=["cots"], finish=first), "Did you mean 'cost'"),
        (lambda: rs.Sums(features=lambda d: d[:2], finish=first), "one row for each"),
        (lambda: rs.Sums(features=lambda d: 1 / (d - 1), finish=first), "first in row 0"),
        (lambda: rs.Sums(finish=lambda sums, n: sums.sum()), "a row for each"),
        (lambda: rs.Sums(finish=first, names=["a", "b"]), "names"),
        (lambda: rs.Sums(finish=first, prepare=lambda d: None), "dict of fields"),
        (lambda: rs.Sums(finish=first, prepare=lambda d: {"feature": 1}), "dict of fields"),
        (lambda: rs.Moments(finish=lambda s: s.mean, order=5), "1 to 4"),
        (lambda: rs.Quantile(q=[1.5]), "0 to 1"),
        (lambda: rs.Quantile(q="half"), "0 to 1"),
        (lambda: rs.Linear(target="cost", columns=["clicks"]), "cost"),
        (lambda: rs.Model(target="cost"), "no fit"),
    ],
)
def test_a_faulty_form_is_refused_with_the_reason(make, words):
    with pytest.raises(rs.InputError, match=words):
        rs.bootstrap(FRAME[["cost", "clicks"]], make())
