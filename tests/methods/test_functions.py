"""Plain functions: what they are given, and what they may return."""

import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import resample_engine as rs

X, Y = np.random.default_rng(0).normal(size=(2, 12))

# As many resamples as rows, so that a function along the wrong axis has the right shape.
bootstrap = partial(rs.bootstrap, n_resamples=12, seed=1)


@pytest.mark.parametrize("kind", [np.array, pd.Series])
@pytest.mark.parametrize(
    ("function", "plain"),
    [
        (partial(np.std), np.std),
        (partial(stats.skew), stats.skew),
        (
            partial(np.quantile, q=np.linspace(0, 1, 12)),
            lambda x: np.quantile(x, np.linspace(0, 1, 12)),
        ),
        (lambda x, axis: x.max(axis, keepdims=True), np.max),
        (lambda x, axis: (x.min(axis), x.max(axis)), lambda x: [x.min(), x.max()]),
        (lambda x, axis: np.stack([x.min(axis), x.max(axis)], -1), lambda x: [x.min(), x.max()]),
        (lambda x, axis: {"a": x.min(axis), "b": x.max(axis)}, lambda x: [x.min(), x.max()]),
        # These three have an axis, but would mix the resamples of a batch.
        (lambda x, axis: x.max(axis=axis) - x.mean(), lambda x: x.max() - x.mean()),
        (lambda x, axis=None: x.max(axis=0), np.max),
        (lambda x, axis=None: np.ptp(x), np.ptp),
    ],
)
def test_a_function_with_an_axis_gives_its_value_on_each_resample(kind, function, plain):
    result = bootstrap(kind(X), function)
    assert_allclose(result.estimate, plain(X))
    assert_allclose(result.distribution, [plain(np.array(result.resample(i))) for i in range(12)])


def test_a_function_with_an_axis_gets_batches():
    shapes = set()

    def mean(x, axis):
        shapes.add(x.shape)
        return x.mean(axis)

    bootstrap(X, mean, n_resamples=50, workers=1)
    assert max(shape[0] for shape in shapes if len(shape) == 2) > 12


def test_functions_whose_axis_means_something_else_are_called_on_each_resample():
    result = bootstrap(pd.Series(X), pd.Series.skew)
    assert result.distribution[3] == pytest.approx(result.resample(3).skew())
    result = bootstrap((X, Y), stats.spearmanr, paired=True)
    assert_allclose(result.distribution[3], stats.spearmanr(*result.resample(3)))


@pytest.mark.parametrize("call", [rs.bootstrap, rs.permutation_test])
def test_a_function_may_change_its_input(call):
    def spoil(x, axis=-1):
        value = np.mean(x, axis)
        x *= 0
        return value

    def spoil_frame(frame):
        value = frame["y"].iloc[0]
        frame.loc[:, "y"] = 0
        del frame["x"]
        return value

    x, frame = X.copy(), pd.DataFrame({"x": X, "y": Y})
    options = {"n_resamples": 20, "seed": 1}
    expected = call(X, lambda x: x.mean(), **options).replicates
    for data in x, pd.Series(x, copy=False):
        for function in spoil, lambda x: spoil(x, 0):
            assert_allclose(call(data, function, **options).replicates, expected)
    options |= {"permute": "y"} if call is rs.permutation_test else {}
    assert set(call(frame, spoil_frame, **options).replicates.ravel()) <= set(Y)
    assert_array_equal(x, X)
    assert_array_equal(frame, np.c_[X, Y])


def test_values_are_matched_by_name_and_absent_ones_fail_alone():
    result = bootstrap(pd.Series(list("aaabbc")), lambda s: s.value_counts(), n_resamples=30)
    for i in range(30):
        assert_array_equal(
            result.distribution[i], result.resample(i).value_counts().reindex(list("abc"))
        )
    assert 0 < result.n_failed < 30


@pytest.mark.parametrize("nothing", [None, np.nan, pd.NA, np.ma.masked])
def test_a_replicate_with_no_value_fails_but_the_data_must_have_one(nothing):
    result = bootstrap(X, lambda x: x.mean() if x[0] > 0 else nothing)
    assert result.n_failed == sum(result.resample(i)[0] <= 0 for i in range(12)) > 0
    with pytest.raises(rs.InputError):
        bootstrap(X, lambda x: nothing)


@pytest.mark.parametrize(
    "output", ["1", 1j, 10**400, [], {}, {"a": [1, 2]}, [[1], [2, 3]], object()]
)
def test_what_is_not_numbers_is_refused(output):
    with pytest.raises(rs.InputError, match="returned"):
        bootstrap(X, lambda x: output)


def test_a_changing_number_of_values_stops_the_run():
    with pytest.raises(rs.ReplicateError, match="as many"):
        bootstrap(X, np.unique)


@pytest.mark.parametrize("batched", [False, True])
def test_an_exception_names_its_replicate_and_keeps_its_cause(batched):
    bad = bootstrap(X, np.std).resample(7)

    def fragile(x, axis=-1):
        if x.shape[-1] == 12 and (x == bad).all(axis).any():
            raise KeyError("mine")
        return x.std(axis)

    with pytest.raises(rs.ReplicateError, match="replicate 7 ") as caught:
        bootstrap(X, fragile if batched else lambda x: fragile(x))
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_function_that_needs_every_row_does_without_the_jackknife():
    result = bootstrap(X, lambda x: x @ Y)
    assert result.confidence_interval().method == "expanded"
    with pytest.raises(rs.InputError, match="when a row is left out"):
        result.confidence_interval(method="bca")
    assert "left out" in result.notes[0]


def test_samples_of_one_length_must_be_declared_paired_or_not():
    with pytest.raises(rs.InputError, match="paired=True"):
        bootstrap((X, Y), np.dot)
    assert not bootstrap((X, X), lambda a, b: np.ptp(a - b), paired=True).distribution.any()
    apart = bootstrap((X, X), lambda a, b: np.ptp(a - b), paired=False)
    assert apart.distribution.all()
    assert "paired" in apart.notes[0]


def test_a_function_of_a_table_must_be_told_what_to_permute():
    with pytest.raises(rs.InputError, match="which column"):
        rs.permutation_test(pd.DataFrame({"x": X, "y": Y}), len)


def test_a_slow_function_of_few_rows_is_shared_among_workers():
    threads = set()

    def slow(x):
        threads.add(threading.get_ident())
        time.sleep(0.004)
        return x.mean()

    rs.bootstrap([1.0, 2.0, 4.0], slow, n_resamples=99, scheme=rs.Blocks(1), workers=2)
    assert len(threads - {threading.get_ident()}) == 2


WEIGHTS = np.random.default_rng(0).random(203)


@pytest.mark.parametrize(
    "run",
    [
        rs.bootstrap,
        rs.permutation_test,
        lambda x, f, **options: rs.monte_carlo_test(x, f, lambda rng: rng.random(203), **options),
    ],
)
@pytest.mark.parametrize("dot", [lambda x, axis: x @ WEIGHTS, rs.Samples(lambda x: x @ WEIGHTS)])
def test_a_batched_product_has_the_same_bits_in_a_run_of_any_length(run, dot):
    whole, first = (run(WEIGHTS[::-1], dot, n_resamples=n, seed=1) for n in (301, 3))
    np.testing.assert_array_equal(first.extend(130).extend(168).replicates, whole.replicates)


@pytest.mark.parametrize("data", [np.arange(30.0), pd.DataFrame({"x": np.arange(30.0)})])
def test_a_stop_iteration_in_a_function_stops_the_run(data):
    def first_large(rows):
        return next(value for value in np.ravel(rows) if value > 27)

    with pytest.raises(rs.ReplicateError, match="StopIteration"):
        rs.bootstrap(data, first_large, n_resamples=99, seed=1)
