"""Clusters as people really set them up, and the frames that they build on them."""

import contextlib
import ctypes
import logging
import os
import platform
import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import resample_engine as rs
import resample_plugins as rp
from resample_engine.scheduler import Runner

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def local_client(n_workers=1, default=True, processes=False, **scheduler):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=processes,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", **scheduler},
        ) as cluster,
        Client(cluster, set_as_default=default) as client,
    ):
        yield client


def replicates(**where):
    return rs.bootstrap([1, 2, 6], "mean", n_resamples=99, seed=1, **where).distribution


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the thresholds are glibc's")
def test_a_nannys_worker_reuses_freed_memory_in_our_tasks_and_in_no_others():
    def share_mapped(_):
        """The share of some large arrays that glibc maps singly, and so returns once freed."""
        mallinfo = ctypes.CDLL(None).mallinfo
        fields = [("earlier", ctypes.c_int * 3), ("mapped", ctypes.c_int)]
        fields += [("later", ctypes.c_int * 6)]
        mallinfo.restype = type("Usage", (ctypes.Structure,), {"_fields_": fields})
        before = mallinfo().mapped
        arrays = [np.empty(2**20) for _ in range(50)]
        return (mallinfo().mapped - before) / len(arrays)

    with local_client(processes=True) as client, Runner(client=client) as runner:
        (ours,) = runner.map("arrays", share_mapped, [0])
        assert ours < 0.1 < 0.7 < client.submit(share_mapped, 0).result()


def test_an_adaptive_cluster_starts_its_first_worker():
    with local_client(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert np.array_equal(replicates(client=client), replicates(workers=1))


def test_an_adaptive_cluster_grows_for_a_long_job(roots):
    with local_client(0) as client, Runner(client=client) as runner:
        client.cluster.adapt(minimum=0, maximum=2, interval="100ms")
        chunks = runner.stream(roots(0.01), 0, 6000)
        assert any(len(client.nthreads()) == 2 for _ in chunks)


@pytest.mark.parametrize("scheduler", [["run_function"], ["run_function", "broadcast"]])
def test_a_cluster_that_blocks_running_functions_outside_tasks_works(scheduler):
    blocked = dask.config.set({"distributed.worker.blocked-handlers": ["run"]})
    with blocked, local_client(blocked_handlers=scheduler) as client:
        assert np.array_equal(replicates(client=client), replicates(workers=1))


@pytest.mark.parametrize("default", [True, False])
def test_frames_that_only_the_cluster_can_compute(default):
    table = pd.DataFrame({"k": np.arange(30) % 7, "y": np.arange(30.0)})
    with local_client(default=default) as client:
        with client.as_current():
            futures = client.scatter([table[:10], table[10:]])
            whole = dd.from_pandas(table, 3)
            frames = [
                dd.from_delayed(futures),
                dd.from_delayed([dask.delayed(pd.DataFrame.abs)(f) for f in futures]),
                dd.from_map(pd.DataFrame.abs, futures, meta=table[:0]),
                whole.map_partitions(pd.DataFrame.mul, client.scatter(1), meta=table[:0]),
                whole.shuffle("k").repartition(npartitions=1),
            ]
        for frame in frames:
            where = {"workers": 1} if default and frame is frames[0] else {"client": client}
            assert rs.bootstrap(frame, rp.mean("y"), n_resamples=9, **where).estimate == 14.5


FORKED = """
import os, sys, distributed, resample_engine as rs
client = distributed.Client(sys.argv[1])
if os.fork() == 0:
    print(rs.bootstrap([1, 2, 6], "mean").estimate, flush=True)
    try:
        rs.bootstrap([1, 2, 6], "mean", client=client)
    except rs.InputError as error:
        print(error, flush=True)
    print(rs.bootstrap([1, 2, 9], "mean", client=sys.argv[1]).estimate, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_does_without_its_parents_client():
    with local_client() as client:
        command = [sys.executable, "-c", FORKED, client.scheduler.address]
        lines = subprocess.check_output(command, text=True, timeout=100).splitlines()
    assert lines[0] == "3.0" and "after a fork" in lines[1] and lines[2] == "4.0"
