from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import resample_engine as rs
from resample_engine.data.reading import read
from resample_engine.data.request import Request
from resample_engine.data.table import Draw

FRAME = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [5, 6, 7, 8], "g": list("baba"), "gap": np.nan})


def numbers(data, **request):
    table = read(data, Request(**request)).table
    return table.numbers(table.measured)


@pytest.mark.parametrize(
    "data",
    [
        [1, 2, 3],
        (1, 2, 3),
        range(1, 4),
        [Decimal(1), Decimal(2), Decimal(3)],
        *(np.array([1, 2, 3], dtype) for dtype in ("i1", "u8", "f2", ">f8", "g", object)),
        np.array([3, 0, 2, 0, 1])[::-2],
        np.ma.array([1, 2, 3]),
        pd.Index([1, 2, 3]),
        *(pd.Series([1, 2, 3], [9, 9, 0], dtype) for dtype in ("Int8", "Float32", "int8[pyarrow]")),
    ],
)
def test_any_sample_of_numbers_is_read_as_float64(data):
    found = numbers(data)
    assert found.dtype == np.float64
    assert found.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    "data",
    [
        [[1, 3], [2, 4]],
        np.array([[1, 3], [2, 4]], object),
        np.array([(1, 3), (2, 4)], [("a", "i4"), ("b", "f8")]),
        {"a": [1, 2], "b": [3, 4]},
        pa.table({"a": [1, 2], "b": [3, 4]}),
    ],
)
def test_any_table_keeps_its_rows_together(data):
    assert numbers(data).tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    "data",
    [
        [1, None, 3],
        [1, pd.NA, 3],
        pd.Series([1, None, 3], dtype="Int64"),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        [[1, 1], [2, None], [3, 3]],
        np.ma.array([[1, 1], [2, 2], [3, 3]], mask=[[0, 0], [0, 1], [0, 0]]),
    ],
)
def test_any_mark_of_a_missing_value_is_refused_or_omitted(data):
    with pytest.raises(rs.InputError, match=r"missing values \(\w+: 1\)"):
        numbers(data)
    assert numbers(data, nan_policy="omit")[:, 0].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "0 dimensions"),
        (5, "0 dimensions"),
        ({1, 2}, "set"),
        ([], "no rows"),
        ([np.nan], "no rows|missing"),
        ([1, np.inf], "infinite"),
        ([1, 2, "x"], "row 2 is 'x'"),
        ([[1, 2], [3]], "pass a tuple"),
        ([np.arange(300), np.arange(300)], "may be samples or the rows of a table"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (pd.DataFrame(), "no columns"),
        ({"a": [1], "b": [1, 2]}, "one length"),
        (pd.date_range("2020", periods=3), "times"),
    ],
)
@pytest.mark.parametrize("statistic", ["mean", np.mean])
def test_what_is_not_data_is_refused_with_the_reason(data, words, statistic):
    with pytest.raises(rs.InputError, match=words):
        rs.bootstrap(data, statistic, nan_policy="omit")


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (([1, 2], []), "Sample 2"),
        (([1, 2], [[1, 2], [3, 4]]), "one-dimensional"),
        (([1, 2], [1, [2], 3]), "differ in length"),
        (([1, 2, 3], pd.date_range("2020", periods=2)), "times"),
        (([1, 2, 3], pd.to_timedelta([1, 2])), "times"),
    ],
)
def test_samples_that_cannot_be_compared_are_refused(samples, words):
    with pytest.raises(rs.InputError, match=words):
        rs.permutation_test(samples, lambda a, b: 0)


def test_only_used_columns_count_and_unused_ones_come_back():
    frame = FRAME.assign(y=[5, np.nan, 7, 8], other=np.inf)
    dataset = read(frame, Request(columns=["y"], strata="g", nan_policy="omit"))
    assert dataset.notes == ("Dropped 1 row with missing values (y: 1).",)
    assert list(dataset.table.view()) == ["y"]
    expected = frame.iloc[[3, 3, 0]].reset_index(drop=True)
    pd.testing.assert_frame_equal(dataset.rebuild(Draw(rows=np.array([2, 2, 0]))), expected)


def test_a_gap_drops_its_pair_but_not_another_sample():
    samples = [1, np.nan, 3], [4, 5, 6]
    together = read(samples, Request(together=True, nan_policy="omit")).table.copy()
    apart = read(samples, Request(stacked=True, nan_policy="omit")).table.copy()
    assert [s.tolist() for s in together] == [[1, 3], [4, 6]]
    assert [s.tolist() for s in apart] == [[1, 3], [4, 5, 6]]


def test_labels_are_taken_by_position_and_lose_the_rows_that_the_data_do():
    strata = pd.Series(["b", "a", None, "a"], index=[3, 2, 1, 0])
    dataset = read([1, np.nan, 3, 4], Request(strata=strata, nan_policy="omit"))
    assert dataset.strata.codes.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([1, 2], "one label for each of the 4"),
        ("gg", "Did you mean 'g'"),
        (pd.Series([[1], [1], [2], [2]]), "Labels must be"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, words):
    with pytest.raises(rs.InputError, match=words):
        rs.bootstrap(FRAME[["x", "g"]], len, groups=labels)


def test_a_table_of_labels_alone_has_nothing_to_measure():
    with pytest.raises(rs.InputError, match="no column to measure"):
        rs.bootstrap(FRAME[["g"]], "mean", strata="g")


def test_groups_are_sorted_unless_they_are_categorical():
    request = Request(columns=["y", "g"], by="g")
    assert read(FRAME, request).by.levels.tolist() == ["a", "b"]
    ordered = FRAME.assign(g=pd.Categorical(FRAME["g"], ["c", "b", "a"]))
    assert read(ordered, request).by.levels.tolist() == ["b", "a"]


def test_columns_need_a_table():
    with pytest.raises(rs.InputError, match="bare"):
        read([1, 2], Request(columns=["x"]))
    with pytest.raises(rs.InputError, match="bare"):
        read([1, 2], Request(strata="g"))


def test_later_changes_to_the_data_do_not_reach_a_result():
    array, frame = np.arange(5.0), FRAME[["x", "y"]].copy()
    results = [rs.bootstrap(data, "mean", n_resamples=9, seed=1) for data in (array, frame)]
    before = [(result.resample(0), result.extend(5).distribution) for result in results]
    array[:] = 0
    frame.loc[:, "x"] = 0.0
    for result, (resample, distribution) in zip(results, before):
        assert_array_equal(result.resample(0), resample)
        assert_array_equal(result.extend(5).distribution, distribution)
