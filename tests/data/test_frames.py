"""Tables and columns in the types that pandas, Arrow, polars and DuckDB offer."""

from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import resample_engine as rs
import resample_plugins as rp
from resample_engine import memory

IDS = [2**60 + k for k in (1, 1, 2, 2, 3, 3)]
Y = [1.0, 2, 4, 8, 16, 32, 64]


@pytest.mark.parametrize(
    "ids",
    [
        [*IDS, None],
        [*IDS, np.nan],
        [*(2**70 + i for i in IDS), None],
        [*map(Decimal, IDS), None],
        pd.array([*IDS, None], "Int64"),
        pd.array([*(2**63 + i for i in IDS), None], "UInt64"),
        pd.array([*IDS, None], "int64[pyarrow]"),
        np.ma.array([*IDS, 0], mask=[0] * 6 + [1]),
        pa.array([*map(Decimal, IDS), None]),
        pl.Series([*IDS, None]),
    ],
)
def test_long_ids_stay_apart_beside_a_gap(ids):
    assert len(rs.jackknife(Y, "mean", groups=ids, nan_policy="omit").influence) == 3


@pytest.mark.parametrize("table", [dict, pa.table, pl.DataFrame, pl.LazyFrame])
def test_long_ids_stay_apart_in_any_table(table):
    data = table({"y": Y, "g": [*IDS, None]})
    assert len(rs.jackknife(data, rp.mean("y"), groups="g", nan_policy="omit").influence) == 3
    fit = rs.bootstrap(data, rp.ols("y ~ C(g)"), nan_policy="omit", scheme="residual", seed=1)
    assert len(fit.estimate) == 3


def test_copies_of_clusters_with_long_ids_stay_apart():
    data = pd.DataFrame({"y": Y[:6], "g": np.array(IDS, np.uint64)})
    result = rs.bootstrap(data, lambda d: d.g.nunique(), groups="g", n_resamples=20, seed=1)
    assert (result.distribution == 3).all()


def in_arrow(values, kind):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


@pytest.mark.parametrize(
    "x",
    [
        pd.arrays.SparseArray([0, 0, 1, 2, 4, 0]),
        in_arrow([Decimal(v) for v in ("0", "0", "1.0", "2", "4", "0")], pa.decimal128(5, 2)),
        in_arrow([0, 0, 1, 2, 4, 0], pa.float32()),
    ],
)
@pytest.mark.parametrize(
    "g",
    [
        pd.arrays.SparseArray(list("ababba")),
        in_arrow(list("ababba"), pa.string_view()),
        in_arrow(list("ababba"), pa.dictionary(pa.int8(), pa.string())),
    ],
)
def test_sparse_and_arrow_columns_are_like_plain_ones(x, g):
    plain = pd.DataFrame({"x": [0, 0, 1, 2, 4, 0], "g": list("ababba"), "y": Y[:6]})
    data = plain.assign(x=x, g=g)
    for statistic in rp.ols("y ~ x + g"), rp.mean_difference("x ~ g"):
        assert_allclose(rs.evaluate(data, statistic), rs.evaluate(plain, statistic))
    assert rs.Formula("y ~ x + g").design(data).names == ("Intercept", "x", "g[T.b]")
    resamples = [rs.bootstrap(d, rp.mean("x"), seed=1).resample(0) for d in (data, plain)]
    assert resamples[0].g.tolist() == resamples[1].g.tolist()


TABLES = {
    "arrow": pa.table,
    "arrow stream": lambda columns: pa.table(columns).to_reader(7),
    "polars": pl.DataFrame,
    "polars categories": lambda columns: pl.DataFrame(columns).cast({"g": pl.Categorical}),
    "polars lazy": lambda columns: pl.LazyFrame(columns).cast({"g": pl.Categorical}),
    "duckdb": lambda columns: duckdb.from_arrow(pa.table(columns)).filter("x > -100"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_other_libraries_tables_give_the_results_of_pandas(kind, rng):
    x = [None, *rng.normal(size=39).tolist()]
    columns = {"x": x, "y": rng.normal(size=40), "g": list("ba") * 20, "id": np.arange(40) // 2}
    model, options = rp.ols("y ~ X + g"), {"nan_policy": "omit", "seed": 1}
    job = {"n_resamples": 20, "nan_policy": "omit"}

    def batch(data):
        jobs = {"all": rs.Job(rs.bootstrap, data, model, **job)}
        jobs["each"] = rs.Job(rs.bootstrap, data, rp.mean("x"), by="g", **job)
        return rs.run(jobs, seed=1)["each"]["a"].distribution

    for call in [
        lambda data: rs.bootstrap(data, model, groups="id", n_resamples=20, **options).distribution,
        lambda data: rs.permutation_test(data, rp.t_stat("x ~ g"), **options).statistic,
        lambda data: rs.bootstrap(data, lambda d: d.x.max(), n_resamples=9, **options).distribution,
        lambda data: rs.cross_validate(data, model, **options).score,
        batch,
    ]:
        assert_array_equal(call(TABLES[kind](columns)), call(pd.DataFrame(columns)))


def test_other_libraries_columns_are_samples():
    for column in pl.Series, pa.array, lambda values: pa.chunked_array([values]):
        assert rs.evaluate(column([1, 2, 6]), "mean") == 3
        assert rs.evaluate((column([1, 2, 6]), column([1, 1])), rp.mean_difference()) == 2


def test_an_enum_keeps_its_order():
    data = pl.DataFrame({"y": Y[:4], "g": list("abab")}).cast({"g": pl.Enum(["b", "a"])})
    assert rs.evaluate(data, rp.mean_difference("y ~ g")) == 2.5


def test_a_lazy_frame_computes_only_the_used_columns():
    query = pl.LazyFrame({"y": [1, 2, 6], "text": list("abc")})
    assert rs.evaluate(query.with_columns(pl.col("text").cast(pl.Int64)), rp.mean("y")) == 3


BY_TEAM = pd.Series([1.0, 3, np.nan, 10, 30, 7], pd.Index(list("aaabbb"), name="team"), name="y")


@pytest.mark.parametrize(
    ("data", "function"),
    [
        (BY_TEAM.to_frame(), lambda d: d.groupby(level=0).y.mean().max()),
        (BY_TEAM, lambda s: s.groupby("team").mean().max()),
        (BY_TEAM.set_axis([0, 0, 0, 1, 1, 1]), lambda s: s.groupby(level=0).sum().max()),
        (BY_TEAM.set_axis(pd.date_range("2020", periods=6)), lambda s: (s * s.index.day).sum()),
        ((BY_TEAM, BY_TEAM[1:]), lambda a, b: a.groupby(level=0).sum().max() - b.min()),
    ],
)
def test_a_function_that_reads_the_index_gets_it(data, function):
    def value(data):
        return function(*data) if isinstance(data, tuple) else function(data)

    result = rs.bootstrap(data, function, n_resamples=10, seed=1, nan_policy="omit")
    assert result.estimate == value(data)
    assert_allclose(result.distribution, [value(result.resample(i)) for i in range(10)])


def test_a_function_that_ignores_the_index_gets_numbered_rows():
    def largest(d):
        return d.y[d.y.idxmax()]

    data = BY_TEAM.dropna().to_frame().set_axis(list("vwxyz"))
    results = [rs.bootstrap(d, largest, n_resamples=9, seed=1) for d in (data, data.reset_index())]
    assert_array_equal(results[0].distribution, results[1].distribution)


def vandal(data, *_):
    value = float(data["x"].sum())
    data["x"] += 1
    data.loc[0, "g"] = "b"
    return value


@pytest.mark.filterwarnings("error")
def test_a_function_cannot_change_the_data():
    data = pd.DataFrame({"x": Y[:4], "g": list("aabb")})
    before = data.copy()
    result = rs.bootstrap(data, vandal, n_resamples=20, seed=1, workers=1)
    assert_array_equal(result.distribution, [result.resample(i).x.sum() for i in range(20)])
    weighted = rs.bootstrap(data, rs.Weighted(finish=vandal), n_resamples=20, seed=1, workers=1)
    assert (weighted.distribution == 15).all()
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    "model",
    [
        rp.ols("y ~ C(k)"),
        rp.ridge("y ~ C(k)"),
        rp.step("y ~ k", cuts=np.arange(999) + 0.5),
        rp.polynomial("y ~ k + log1p(k) + sqrt(k) + sin(k)", degree=10),
    ],
)
def test_a_design_that_cannot_fit_in_memory_is_refused_before_it_is_built(monkeypatch, model):
    monkeypatch.setattr(memory, "free_memory", lambda: 16 * 10**9)
    data = pd.DataFrame({"k": np.arange(10**6) % 1000, "y": np.arange(1e6)})
    with pytest.raises(
        rs.InputError, match=r"1,000,000 rows and 1,00[01] columns.*16\.0 GB is free"
    ):
        rs.bootstrap(data, model)


@pytest.mark.filterwarnings("error")
def test_a_dot_stands_for_the_columns_of_a_lazy_table_without_a_warning():
    table = pl.LazyFrame({"x": [0.0, 1, 2, 3], "y": [1.0, 3, 5, 7]})
    assert_allclose(rs.evaluate(table, rp.ols("y ~ .")), [1, 2])
