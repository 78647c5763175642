"""A Parquet folder is one table, whether it is loaded or streamed."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import resample_engine as rs
import resample_plugins as rp


def write(folder, files):
    for name, columns in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / name)
    return folder


def encoded(labels):
    return pa.array(list(labels)).dictionary_encode()


LONG = 2**60
PIECES = {
    "narrow floats": (pa.array([1, 2], "float32"), [1700000001.0, 2], [1, 2, 1700000001, 2]),
    "integers and floats": (pa.array([1, 2], "int8"), [2.5, 1], [1, 2, 2.5, 1]),
    "no type": ([None, None], [2.5, 4.5], [None, None, 2.5, 4.5]),
    "empty floats": (pa.nulls(2, "float64"), ["a", "b"], [None, None, "a", "b"]),
    "categories": (encoded("tt"), encoded("cc"), list("ttcc")),
    "categories and text": (encoded("tc"), ["a", "t"], list("tcat")),
    "decimals": (
        [Decimal("0.1"), Decimal("0.3")],
        [Decimal("10.25")] * 2,
        [0.1, 0.3, 10.25, 10.25],
    ),
    "long ids": ([LONG + 1, None], [LONG + 2, 1], [LONG + 1, None, LONG + 2, 1]),
    "long ids elsewhere": ([1, None], [LONG + 1, LONG + 2], [1, None, LONG + 1, LONG + 2]),
}


@pytest.mark.parametrize("case", PIECES)
def test_files_of_different_types_lose_no_value(tmp_path, case):
    first, second, values = PIECES[case]
    write(
        tmp_path, {"a.parquet": {"g": first, "y": [1, 5]}, "b.parquet": {"g": second, "y": [2, 9]}}
    )
    loaded = rs.load(tmp_path)
    assert [None if pd.isna(v) else v for v in loaded.g.tolist()] == values
    streamed, in_memory = (
        rs.jackknife(data, rp.mean("y"), groups="g", nan_policy="omit").influence
        for data in (tmp_path, loaded)
    )
    assert len(streamed) == len(set(values) - {None})
    np.testing.assert_allclose(streamed, in_memory)


def test_types_that_cannot_be_joined_are_refused(tmp_path):
    write(tmp_path, {"a.parquet": {"g": [1], "y": [1]}, "b.parquet": {"g": ["1"], "y": [2]}})
    with pytest.raises(rs.InputError, match=r"'g' is stored as int64 in .*a\.parquet.* and string"):
        rs.load(tmp_path)
    assert rs.evaluate(tmp_path, rp.mean("y")) == 1.5


def test_no_parquet_file_is_skipped(tmp_path):
    names = ["a.parquet", "b.parquet.gzip", "000000_0", "_key=1/c.parquet", "d.parq"]
    write(tmp_path, {name: {"y": [2**i]} for i, name in enumerate([*names, "_temporary/e.pq"])})
    (tmp_path / "README.txt").write_text("notes")
    assert rs.load(tmp_path).y.sum() == 31
    assert rs.evaluate(tmp_path, rp.mean("y")) == pytest.approx(31 / 5)
    assert rs.load(tmp_path / "b.parquet.gzip").y.tolist() == [2]
    (tmp_path / "more.csv").write_text("y\n1\n")
    with pytest.raises(rs.InputError, match=r"more\.csv.*left out"):
        rs.load(tmp_path)


def test_a_delta_table_is_refused(tmp_path):
    (write(tmp_path, {"a.parquet": {"y": [1]}}) / "_delta_log").mkdir()
    with pytest.raises(rs.InputError, match="Delta"):
        rs.load(tmp_path)


@pytest.mark.parametrize(
    "keys",
    [[0.5, 1.0, -2.5], [1, LONG + 1, LONG], ["01", "1", "2"], ["a/b", "c=d", "é f"], [True, False]],
)
def test_partition_keys_come_back_as_they_were(tmp_path, keys):
    pd.DataFrame({"k": keys, "y": range(len(keys))}).to_parquet(tmp_path, partition_cols=["k"])
    assert rs.load(tmp_path).sort_values("y").k.tolist() == keys
    assert len(rs.jackknife(tmp_path, rp.mean("y"), groups="k").influence) == len(keys)


def test_a_key_may_be_missing_or_also_in_the_file(tmp_path):
    files = {"k=1/a.pq": {"y": [2], "k": [1]}, "k=2.5/a.pq": {"y": [5]}, "k=3/a.pq": {"y": [6]}}
    write(tmp_path, files | {"k=__HIVE_DEFAULT_PARTITION__/a.pq": {"y": [0]}})
    np.testing.assert_equal(rs.load(tmp_path).k.tolist(), [1, 2.5, 3, np.nan])
    fit = rs.bootstrap(tmp_path, rp.ols("y ~ k"), nan_policy="omit", seed=1)
    assert fit.estimate["k"] == pytest.approx(2)


@pytest.mark.parametrize("index", [pd.Index([3, 1, 4, 9, 5]), pd.RangeIndex(2000, 2010, 2)])
def test_a_named_index_is_a_column(tmp_path, index):
    frame = pd.DataFrame({"y": 3.0 * index.to_numpy()}, index=index.rename("year"))
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=2)
    assert rs.load(path).year.tolist() == index.tolist()
    assert rs.evaluate(path, rp.ols("y ~ year"))["year"] == pytest.approx(3)
