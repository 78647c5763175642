"""Parquet and Dask DataFrames give what the same table gives in memory."""

import os
from collections import Counter
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client

import resample_engine as rs
import resample_plugins as rp
from resample_engine import memory
from resample_engine.data import partitions, stored

N = 13_000
CUTS = [0, 0, 1, 700, 4096, 4096, 9001, N]
RATIO = rs.Sums(columns=["x", "y"], finish=lambda sums, n: sums[:, 1] / (n + sums[:, 0]))
CURVES = [rp.polynomial("y ~ x", degree=d) for d in (1, 2, 3)]
MODELS = [*CURVES, rp.ols("y ~ x + kind"), rp.ridge("y ~ x + kind"), rp.step("y ~ x", cuts=[0, 1])]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(4)
    x, team = rng.normal(size=N), rng.integers(40, size=N)
    kind = np.where(np.arange(N) < 9001, rng.choice(["m", "z"], N), rng.choice(["a", "m"], N))
    y = 0.02 * x + 0.03 * (kind == "m") + rng.exponential(size=N) - 1
    sides = {"side": rng.choice(["left", "right"], N), "arm": team % 2 == 0}
    gappy = np.where((np.arange(N) < 700) | (rng.random(N) < 0.01), np.nan, x)
    return pd.DataFrame({"x": x, "y": y, "kind": kind, "team": team, "gappy": gappy, **sides})


def write(table, folder, cuts=CUTS):
    """Numbered so that their alphabetical order is the wrong one."""
    folder.mkdir(exist_ok=True)
    for number, (low, high) in enumerate(pairwise(cuts), 7):
        table[low:high].to_parquet(folder / f"part.{number}.parquet")
    return folder


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return write(table, tmp_path_factory.mktemp("parts"))


@pytest.fixture
def no_room(monkeypatch):
    """Nothing can be loaded, so whatever succeeds was streamed."""
    monkeypatch.setattr(memory, "free_memory", lambda: 0)


@pytest.fixture(scope="module")
def client():
    options = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def numbers(result):
    """All that a result reports."""
    frame = result.to_frame().select_dtypes("number").to_numpy(float)
    names = "distribution", "null_distribution", "fold_scores"
    replicates = next(getattr(result, name) for name in names if hasattr(result, name))
    return np.concatenate([frame.ravel(), np.ravel(replicates)])


def assert_agree(first, second):
    np.testing.assert_allclose(numbers(first), numbers(second), rtol=1e-8, atol=1e-11)
    assert first.notes == second.notes
    assert first.details == second.details


def bootstrap(statistic, **options):
    options = {"n_resamples": 99, "seed": 1} | options
    return lambda data, **more: rs.bootstrap(data, statistic, **options | more)


def permutation(statistic, **options):
    options = {"n_resamples": 99, "seed": 1} | options
    return lambda data, **more: rs.permutation_test(data, statistic, **options | more)


def validation(models, **options):
    return lambda data, **more: rs.cross_validate(data, models, **{"seed": 1} | options | more)


STREAMED = {
    "mean": bootstrap(rp.mean("y")),
    "third party": bootstrap(RATIO),
    "strata": bootstrap(RATIO, strata="kind"),
    "clusters": bootstrap(rp.mean("y"), groups="team"),
    "clusters in strata": bootstrap(rp.ols("y ~ x"), groups="team", strata="arm"),
    "categories": bootstrap(rp.ols("y ~ x + kind + C(arm)")),
    "numeric categories": bootstrap(rp.ols("y ~ C(team)"), n_resamples=32),
    "listed cuts": bootstrap(rp.step("y ~ x", cuts=[-1, 1])),
    "polynomial": bootstrap(CURVES[2]),
    "two samples": bootstrap(rp.mean_difference("y ~ side"), strata="kind"),
    "correlation": bootstrap(rp.correlation("x", "y")),
    "omitted": bootstrap(rp.ols("y ~ gappy"), nan_policy="omit", strata="side"),
    "bayesian": bootstrap(rp.mean("y"), scheme="bayesian"),
    "poisson": bootstrap(rp.variance("y"), scheme="poisson"),
    "labels": permutation(rp.t_stat("y ~ side")),
    "labels in strata": permutation(rp.t_stat("y ~ side", mu=0.01), strata="kind"),
    "labels of clusters": permutation(rp.mean_difference("y ~ arm"), groups="team"),
    "labels by expression": permutation(rp.t_stat("y ~ I(x > 1)")),
    "signs": permutation(rp.mean("y")),
    "signs of clusters": permutation(rp.mean("y"), groups="team"),
    "folds": validation(MODELS, cv=4, repeats=2),
    "folds in strata": validation(MODELS, cv=3, strata="kind", metric="mae"),
    "folds of clusters": validation(CURVES, cv=3, groups="team", strata="kind", metric="r2"),
    "holdout": validation(
        rp.ols("y ~ gappy"), cv=rs.Holdout(0.2), strata="side", nan_policy="omit"
    ),
}


@pytest.mark.parametrize("job", STREAMED)
def test_streaming_agrees_with_memory(table, folder, no_room, job):
    assert_agree(STREAMED[job](folder), STREAMED[job](table))


SOURCES = {
    "file": lambda table, path: table.to_parquet(path, row_group_size=1500) or str(path),
    "one row group": lambda table, path: table.to_parquet(path) or path,
    "from_pandas": lambda table, path: dd.from_pandas(table, npartitions=3),
    "read_parquet": lambda table, path: dd.read_parquet(write(table, path, [0, 5000, N])),
}


@pytest.mark.parametrize("source", SOURCES)
def test_any_source_and_partitioning(table, tmp_path, monkeypatch, no_room, source):
    monkeypatch.setattr(partitions, "BATCH_VALUES", 0)  # Batches then have 4,096 rows.
    data = SOURCES[source](table, tmp_path / "table.parquet")
    for job in "omitted", "clusters", "labels in strata", "folds in strata":
        assert_agree(STREAMED[job](data), STREAMED[job](table))


def test_a_filtered_frame_and_a_series(table, no_room):
    lazy, job = dd.from_pandas(table, npartitions=5), STREAMED["strata"]
    assert_agree(job(lazy[lazy.kind != "a"]), job(table[table.kind != "a"]))
    assert_agree(job(lazy[lazy.kind == "a"]), job(table[table.kind == "a"]))
    assert_agree(bootstrap("mean")(lazy.y), bootstrap("mean")(table.y))
    assert_agree(permutation("mean")(lazy.y), permutation("mean")(table.y))


def test_a_sorted_frame(table):
    lazy = dd.from_pandas(table[["x", "y"]], npartitions=3).sort_values("x")
    assert_agree(STREAMED["third party"](lazy), STREAMED["third party"](table.sort_values("x")))


def test_hive_folders_give_their_column(table, tmp_path, no_room):
    table.to_parquet(tmp_path, partition_cols=["kind"])
    ordered = table.sort_values("kind", kind="stable")
    for job in STREAMED["categories"], STREAMED["strata"]:
        assert_agree(job(tmp_path), job(ordered))
    share = bootstrap(rs.Sums(columns=["kind"], features=lambda d: d == "a", finish=lambda s, n: s))
    assert share(tmp_path).estimate == (table.kind == "a").sum()


def test_categories_keep_their_order_across_partitions(table, tmp_path, no_room):
    job, cuts = STREAMED["categories"], [0, 9001, N]
    given = table.assign(kind=pd.Categorical(table.kind, ["z", "m", "a"]))
    assert_agree(job(write(given, tmp_path / "given", cuts)), job(given))
    found = dd.from_pandas(table, npartitions=4).astype({"kind": "category"})
    assert_agree(job(found), job(table))


def test_types_may_differ_where_a_partition_has_gaps(tmp_path):
    first = pd.DataFrame({"y": [1, 5, 2, 8], "on": [True, False] * 2, "g": list("abba")})
    second = pd.DataFrame({"y": [3, 2.5, None, 7], "on": [None, True, False, False], "g": "a"})
    third = pd.DataFrame({"y": [1.0], "on": [True], "g": [None]})
    for number, frame in enumerate([first, second, third]):
        frame.to_parquet(tmp_path / f"{number}.parquet")
    whole = pd.concat([first, second, third], ignore_index=True)
    with pytest.raises(rs.InputError, match=r"y: 1, on: 1, g: 1"):
        rs.bootstrap(tmp_path, rp.ols("y ~ on + g"))
    job = validation(rp.ols("y ~ on + g"), cv="loo", nan_policy="omit")
    assert_agree(job(tmp_path), job(whole))
    np.testing.assert_allclose(job(tmp_path).predictions, job(whole).predictions)


LOADED = {
    "median": bootstrap(rp.median("y")),
    "function": bootstrap(lambda d: d["y"].max(), n_resamples=9, nan_policy="omit"),
    "label array": bootstrap(rp.mean("y"), strata=np.arange(N) % 3),
    "wild": bootstrap(rp.ols("y ~ x"), scheme="wild"),
    "learned cuts": validation([CURVES[0], rp.step("y ~ x", bins=3)], cv=3),
    "leave one out": validation(CURVES[0], cv="loo"),
    "classifier": validation(rp.logistic("side ~ x"), cv=3, metric="auc"),
}


@pytest.mark.parametrize("job", LOADED)
def test_what_needs_all_rows_loads_them_or_is_refused(table, folder, monkeypatch, job):
    on_disk, in_memory = LOADED[job](folder), LOADED[job](table)
    if job == "function":
        np.testing.assert_array_equal(on_disk.distribution, in_memory.distribution)
    else:
        assert_agree(on_disk, in_memory)
    monkeypatch.setattr(memory, "free_memory", lambda: 0)
    with pytest.raises(rs.InputError, match=r"too large.*rows.*rs\.Sums"):
        LOADED[job](folder)


def test_resamples_and_predictions_are_those_of_memory(table, folder):
    job = STREAMED["omitted"]
    pd.testing.assert_series_equal(job(folder).resample(3).y, job(table).resample(3).y)
    on_disk, in_memory = (STREAMED["holdout"](data) for data in (folder, table))
    np.testing.assert_array_equal(on_disk.resample(0)[1], in_memory.resample(0)[1])
    np.testing.assert_allclose(on_disk.predictions, in_memory.predictions, atol=1e-12)


def test_results_extend_and_save_without_loading(folder, tmp_path, no_room):
    longer = STREAMED["strata"](folder, n_resamples=40).extend(59)
    np.testing.assert_array_equal(numbers(longer), numbers(STREAMED["strata"](folder)))
    result = STREAMED["folds"](folder, repeats=1).extend(1)
    np.testing.assert_array_equal(numbers(result), numbers(STREAMED["folds"](folder)))
    result.save(tmp_path / "cv.result")
    assert repr(rs.open_result(tmp_path / "cv.result")) == repr(result)


def test_a_tiny_file_gets_an_exact_test(tmp_path):
    tiny = pd.DataFrame({"y": [7, 8, 9, 1, 2, 3, 4], "g": list("aaabbbb")})
    path = write(tiny, tmp_path, [0, 2, 7])
    labels = rs.permutation_test(path, rp.mean_difference("y ~ g"), alternative="greater")
    signs = rs.permutation_test(path, rp.mean("y"), alternative="greater")
    assert (labels.exact, labels.pvalue, signs.exact, signs.pvalue) == (True, 1 / 35, True, 1 / 128)


def test_a_csv_path_is_read_whole(table, tmp_path):
    table[:500].to_csv(tmp_path / "table.csv", index=False)
    assert_agree(STREAMED["strata"](tmp_path / "table.csv"), STREAMED["strata"](table[:500]))


def test_bad_data_are_refused(table, folder, tmp_path):
    with pytest.raises(rs.InputError, match=f"gappy: {table.gappy.isna().sum()}"):
        rs.bootstrap(folder, rp.mean("gappy"))
    with pytest.raises(rs.InputError, match="Did you mean 'kind'"):
        rs.bootstrap(folder, rp.mean("kinds"))
    with pytest.raises(rs.InputError, match="no file"):
        rs.bootstrap(tmp_path / "absent.parquet", "mean")
    with pytest.raises(rs.InputError, match="no rows"):
        rs.bootstrap(write(table, tmp_path / "empty", [0, 0]), rp.mean("y"))
    with pytest.raises(rs.InputError, match="infinite"):
        rs.bootstrap(write(table.assign(y=np.inf), tmp_path / "infinite"), rp.mean("y"))
    table[["x"]].to_parquet(write(table, tmp_path / "uneven") / "part.99.parquet")
    with pytest.raises(rs.InputError, match=f"missing values .y: {N}"):
        rs.bootstrap(tmp_path / "uneven", rp.mean("y"))
    (tmp_path / "text.parquet").write_text("x,y")
    with pytest.raises(rs.InputError, match="cannot be read"):
        rs.bootstrap(tmp_path / "text.parquet", "mean")


@pytest.mark.parametrize("job", ["third party", "folds"])
def test_only_the_needed_columns_are_read_in_a_few_passes(table, tmp_path, monkeypatch, job):
    folder = write(table, tmp_path, np.linspace(0, N, 9, dtype=int))
    readings, original = Counter(), pq.ParquetFile.iter_batches

    def counted(file, rows, groups, columns, **options):
        readings[tuple(sorted(columns))] += 1
        return original(file, rows, groups, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counted)
    if job == "folds":
        rs.cross_validate(folder, CURVES, repeats=20, workers=1)
    else:
        rs.bootstrap(folder, RATIO, n_resamples=5000, workers=1).confidence_interval()
    assert readings == {("x", "y"): 8 * (3 if job == "folds" else 4)}


def test_the_sample_stays_small_with_many_small_partitions(rng):
    from resample_engine.data.request import Request
    from resample_engine.data.survey import survey
    from resample_engine.scheduler import Runner

    lazy = dd.from_pandas(pd.DataFrame({"x": rng.normal(size=90_000)}), npartitions=60)
    with Runner(workers=1) as runner:
        assert survey(lazy, Request(), runner).sample.n < 11_000


def test_a_checkpoint_resumes_and_refuses_changed_files(table, tmp_path):
    folder, job = write(table, tmp_path / "data"), STREAMED["strata"]
    first, again = (job(folder, seed=None, checkpoint=tmp_path / "kept") for _ in range(2))
    np.testing.assert_array_equal(first.distribution, again.distribution)
    write(table.assign(y=table.y.where(table.index != 5000, 0.5)), folder)
    with pytest.raises(rs.InputError, match="data"):
        job(folder, seed=None, checkpoint=tmp_path / "kept")
    with pytest.raises(rs.RunError, match="changed"):
        first.extend(10)


@pytest.mark.slow
def test_any_workers_give_the_same_bits(folder, client, no_room):
    for name in "omitted", "clusters", "labels in strata", "folds":
        alone = numbers(STREAMED[name](folder, workers=1))
        for where in {"workers": 3}, {"client": client}:
            np.testing.assert_array_equal(numbers(STREAMED[name](folder, **where)), alone)


@pytest.mark.slow
def test_on_a_cluster_the_client_reads_no_rows(table, folder, client, monkeypatch, no_room):
    persisted = client.persist(dd.from_pandas(table, npartitions=3))
    mean, shuffled = STREAMED["mean"], persisted.sort_values("x")
    with dask.config.set(scheduler=client):
        assert_agree(mean(shuffled, client=client), mean(table.sort_values("x"), workers=1))
    monkeypatch.setattr(stored, "checksum", None)  # Every reading takes one.
    for data in folder, persisted:
        for job in STREAMED["strata"], STREAMED["folds"]:
            assert_agree(job(data, client=client), job(table, workers=1))


@pytest.mark.slow
def test_a_lost_worker_changes_no_bit(folder, client, tmp_path):
    parent, mark = os.getpid(), tmp_path / "died"

    def features(data):
        if os.getpid() != parent and len(data) > 4000 and not mark.exists():
            mark.touch()
            os._exit(1)
        return data[["y"]]

    job = bootstrap(rs.Sums(columns=["y"], features=features, finish=lambda s, n: s[:, 0] / n))
    np.testing.assert_array_equal(
        numbers(job(folder, client=client)), numbers(job(folder, workers=1))
    )
    assert mark.exists()
