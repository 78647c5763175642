import threading
import time

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp
from resample_engine.batch import sharing


def mean_job(data, **options):
    return rs.Job(rs.bootstrap, data, rp.mean("y"), **{"n_resamples": 199} | options)


def test_a_job_equals_the_plain_call_and_can_resample_and_extend(table):
    result = rs.run({"a": mean_job(table)}, seed=1)["a"]
    plain = rs.bootstrap(table, rp.mean("y"), n_resamples=249, seed=result.seed)
    assert np.array_equal(result.extend(50).distribution, plain.distribution)
    assert result.resample(3)["y"].mean() == pytest.approx(result.distribution[3])


def test_seeds_follow_from_names_and_not_from_order(table):
    first = rs.run({"a": mean_job(table), "b": mean_job(table)}, seed=1)
    second = rs.run({"c": mean_job(table), "b": mean_job(table), "a": mean_job(table)}, seed=1)
    assert first["a"].seed == second["a"].seed != first["b"].seed == second["b"].seed
    assert rs.run({"a": mean_job(table)}, seed=2)["a"].seed != first["a"].seed
    assert rs.run({"a": mean_job(table, seed=5)}, seed=2)["a"].seed == 5
    drawn = rs.run({"a": mean_job(table)})
    assert rs.run({"a": mean_job(table)}, seed=drawn.seed)["a"].seed == drawn["a"].seed


def test_a_level_is_unaffected_by_the_others(table):
    whole = rs.run({"m": mean_job(table, by="G")}, seed=1)
    fewer = rs.run({"m": mean_job(table[table.g != "a"], by="g")}, seed=1)
    assert np.array_equal(whole["m"]["c"].distribution, fewer["m"]["c"].distribution)
    frame = fewer.to_frame()
    assert list(frame.columns[:3]) == ["job", "g", "name"]
    np.testing.assert_allclose(frame.estimate, table.groupby("g").y.mean()[["b", "c"]])


def test_whole_and_split_jobs_have_the_same_bits(table, monkeypatch):
    jobs = {"m": mean_job(table, by="g"), "f": rs.Job(rs.jackknife, table.y, lambda y: y.std())}
    split = rs.run(jobs, seed=1, workers=2).to_frame()
    monkeypatch.setattr(sharing, "FEW_CALLS", 0)
    pd.testing.assert_frame_equal(split, rs.run(jobs, seed=1).to_frame(), check_exact=True)


def test_a_long_job_among_many_short_ones_is_split_and_gets_a_checkpoint(table, tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"  # A busy machine moves the job to processes.

    def slow(y):
        time.sleep(0.001)
        with log.open("a") as file:
            file.write(str(len(list(out.glob(".checkpoints/*")))))
        return y.mean()

    jobs = {str(i): mean_job(table) for i in range(10)}
    rs.run(jobs, seed=1)
    jobs["long"] = rs.Job(rs.bootstrap, table.y[:5], slow, n_resamples=999)
    batch = rs.run(jobs, seed=1, out=out, plots=False, workers=2)
    assert not batch.errors and batch["long"].n_resamples == 999
    checkpoints = log.read_text()
    assert checkpoints.count("0") < 100 and checkpoints.count("1") >= 999


def test_many_groups_agree_with_their_own_resamples(rng):
    data = pd.DataFrame({"g": np.arange(1200) % 120, "y": rng.normal(size=1200)})
    results = rs.run({"m": mean_job(data, by="g", n_resamples=1000)}, seed=1, workers=2)["m"]
    np.testing.assert_allclose([r.estimate for r in results.values()], data.groupby("g").y.mean())
    longer = results[7].extend(500).extend(9000)
    for i in (0, 1023, 1024, 1500, 10239, 10240, 10499):  # the edges of the finishing batches
        assert longer.resample(i).y.mean() == pytest.approx(longer.distribution[i])


def test_one_failure_stops_nothing_else(table):
    table.loc[table.g == "b", "y"] = np.nan
    jobs = {
        "column": rs.Job(rs.bootstrap, table, rp.mean("nope")),
        "file": mean_job("absent.csv"),
        "plugin": rs.Job(rs.bootstrap, "absent.csv", "maen"),
        "raises": rs.Job(rs.bootstrap, table.x, lambda x: 1 / 0),
        "count": mean_job(table, n_resamples="many"),
        "levels": mean_job(table, by="g"),
    }
    batch = rs.run(jobs, seed=1)
    assert list(batch.errors) == ["column", "file", "plugin", "raises", "count", "levels[b]"]
    assert list(batch["levels"]) == ["a", "c"]
    assert "Failed: levels[b]" in repr(batch)
    with pytest.raises(KeyError, match="failed"):
        batch["column"]


def test_rows_without_a_label_are_refused_or_noted(table):
    table["k"] = [1.0, 2.0, np.nan] * 20
    assert "no label in k: 20" in str(rs.run({"m": mean_job(table, by="k")}).errors["m"])
    batch = rs.run({"m": mean_job(table, by="k", nan_policy="omit")}, seed=1)
    assert "left out: 20" in batch["m"][1].notes[0]
    whole_numbers = table.dropna().astype({"k": int})
    assert rs.run({"m": mean_job(whole_numbers, by="k")}, seed=1)["m"][1].seed == batch["m"][1].seed


def test_label_arrays_are_split_with_the_rows_by_position(table):
    table["cluster"] = np.arange(60) // 6
    named = rs.run({"m": mean_job(table, by="g", groups="cluster")}, seed=1).to_frame()
    shuffled_index = table.set_axis(np.arange(60)[::-1])
    job = mean_job(shuffled_index, by=table.g, groups=table.cluster.to_numpy())
    pd.testing.assert_frame_equal(named, rs.run({"m": job}, seed=1).to_frame())
    assert "3 labels" in str(rs.run({"m": mean_job(table, by=[1, 2, 3])}).errors["m"])


def test_paired_samples_are_split_together(table):
    job = rs.Job(rs.bootstrap, (table.x, table.y), "correlation", by=table.g, n_resamples=99)
    rows = table[table.g == "b"]
    assert rs.run({"r": job})["r"]["b"].estimate == pytest.approx(rows.x.corr(rows.y))


def test_parquet_agrees_with_memory(table, tmp_path):
    table.to_parquet(path := tmp_path / "data.parquet")
    frames = [
        rs.run({"all": mean_job(data), "each": mean_job(data, by="g")}, seed=1).to_frame()
        for data in (table, path)
    ]
    assert len(frames[1]) == 4
    pd.testing.assert_frame_equal(*frames)


def test_the_table_keeps_levels_apart_from_its_own_columns(table):
    table["method"] = [1, 2] * 30
    power = rs.Job(rs.power, lambda rng: rng.random(), lambda data, rng: data, n_resamples=20)
    frame = rs.run({"a": mean_job(table, by="method"), "b": power}, seed=1).to_frame()
    assert frame.by_method.tolist() == [1, 2, None]
    assert frame.method.tolist()[:2] == ["expanded", "expanded"]
    assert frame.power.notna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rs.Job(rs.bootstrap, [1], "mean", resamples=9), "Did you mean 'n_resamples'"),
        (lambda: rs.Job(rs.bootstrap, [1]), "statistic"),
        (lambda: rs.Job(print, [1]), "Unknown call"),
        (lambda: rs.run([1]), "dict"),
        (lambda: rs.run({"a": 1}), "rs.Job"),
        (lambda: rs.run({}, seed=-1), "seed"),
    ],
)
def test_bad_calls_are_refused(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()


@pytest.mark.slow
def test_a_cluster_gives_the_same_bits_and_keeps_failures_apart(table, monkeypatch):
    from distributed import Client, LocalCluster

    monkeypatch.setattr(sharing, "FEW_CALLS", 0)
    lock = threading.Lock()

    def fails(x):
        raise LookupError("mine")

    jobs = {
        "m": mean_job(table, by="g"),
        "raises": rs.Job(rs.bootstrap, table.x, fails, n_resamples=9),
    }
    locked = rs.Job(rs.bootstrap, table.x, lambda x: lock and x.mean(), n_resamples=9)
    where = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
        "protocol": "tcp",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster, Client(cluster):
        there = rs.run(jobs, seed=1)
        assert list(rs.run({"locked": locked, **jobs}, seed=1).errors) == ["locked", "raises"]
    here = rs.run(jobs, seed=1)
    pd.testing.assert_frame_equal(there.to_frame(), here.to_frame(), check_exact=True)
    assert repr(there.errors["raises"].__cause__) == repr(here.errors["raises"].__cause__)
    assert there["m"]["a"].extend(10).n_resamples == 209
