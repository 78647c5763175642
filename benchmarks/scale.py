"""How time and memory change with workers, rows and resamples, and what a call costs at least."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import resample_engine as rs
import resample_plugins as rp

from . import goals
from .interfaces import local_cluster, python
from .timing import best_time, duration, figure, once, print_header, print_row

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def bootstrap(data, statistic, **options):
    return rs.bootstrap(data, statistic, seed=1, progress=False, **options).confidence_interval()


def workers():
    rng = np.random.default_rng(0)
    frame, formula, _, y = goals.regression(rng, 10**5, 9)
    halves = y[: len(y) // 2], y[len(y) // 2 :]
    jobs = {
        "mean, n = 10⁶": (partial(bootstrap, rng.normal(size=10**6), "mean"), 0.9),
        "OLS, n = 10⁵": (partial(bootstrap, frame, rp.ols(formula)), 0.9),
        "OLS, n = 10⁴, 99,999 resamples": (
            partial(bootstrap, frame[: 10**4], rp.ols(formula), n_resamples=99_999),
            0.9,
        ),
        "Welch t permutation, n = 10⁵, 99,999 resamples": (
            partial(rs.permutation_test, halves, "t_stat", n_resamples=99_999, progress=False),
            0.9,
        ),
        "Freedman-Lane, n = 10⁴": (
            partial(rs.permutation_test, frame[: 10**4], rp.ols(formula), progress=False),
            0.9,
        ),
        "a plain Python function, n = 10⁴": (partial(bootstrap, y[: 10**4], goals.spread), 0.85),
    }
    for name, (job, share) in jobs.items():
        alone = best_time(partial(job, workers=1), 4)
        for count in sorted({2, min(CORES, 16)}):
            gain = alone / best_time(partial(job, workers=count), 4)
            yield (
                f"{count} workers against 1: {name}",
                f"{gain:.2f}×",
                f"{count * (share if count < 16 else 0.75):g}×",
            )


def cluster():
    job = partial(bootstrap, np.random.default_rng(0).normal(size=10**6), "mean")
    count = round(12 * 9999 / best_time(partial(job, workers=CORES)))
    threads = once(partial(job, n_resamples=count, workers=CORES))
    with local_cluster(CORES) as client:
        job(client=client, n_resamples=999)
        ratio = once(partial(job, n_resamples=count, client=client)) / threads
    yield (
        f"a local cluster against threads, on a job of {threads:.0f} s",
        f"{ratio:.2f} times as long",
        "1.15",
    )


def growth():
    def seconds(n, count):
        frame, formula, _, _ = goals.regression(np.random.default_rng(0), n, 2)
        statistics = {"mean": rp.mean("y"), "OLS": rp.ols(formula)}
        return {
            name: best_time(partial(bootstrap, frame, s, n_resamples=count, workers=1))
            for name, s in statistics.items()
        }

    base = seconds(10**5, 999)
    for what, larger in ("rows", seconds(10**6, 999)), ("resamples", seconds(10**5, 9999)):
        for name, value in larger.items():
            yield f"ten times the {what}: {name}", f"{value / base[name]:.1f} times as long", "11"


STREAM = """
import sys, time, resample_engine as rs, resample_plugins as rp
rs.bootstrap([1, 2, 3], "mean")
start = time.process_time()
rs.bootstrap(sys.argv[1], rp.mean("x"), n_resamples=999, seed=1, workers=2).confidence_interval()
print(time.process_time() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def disk():
    """In a process of its own, so that the peak is that of the job. It needs Linux."""
    rng = np.random.default_rng(0)
    x = rng.gamma(2, size=10**7)
    in_memory = best_time(partial(bootstrap, x, "mean", n_resamples=999, workers=1)) / len(x)
    with tempfile.TemporaryDirectory() as folder:
        for part in range(100):
            pd.DataFrame({"x": rng.gamma(2, size=10**6)}).to_parquet(
                Path(folder, f"{part}.parquet")
            )
            if part + 1 in (10, 100):
                rows, name = (part + 1) * 10**6, {9: "10⁷", 99: "10⁸"}[part]
                seconds, kilobytes = map(float, python("-c", STREAM, folder).split())
                yield (
                    f"peak memory, mean of {name} rows from Parquet",
                    f"{kilobytes / 1e6:.2f} GB",
                    "1.5 GB",
                )
                yield (
                    f"CPU time per row against memory, {name} rows",
                    f"{seconds / rows / in_memory:.2f} times",
                    "1.3",
                )


def fixed_costs():
    ours = best_time(lambda: python("-c", "import resample_engine, resample_plugins"))
    theirs = best_time(lambda: python("-c", "import scipy.stats, pandas"))
    yield "import, against scipy.stats and pandas", f"{figure(ours / theirs)} times as long", "0.5"
    with tempfile.TemporaryDirectory() as folder:
        frame, formula, _, _ = goals.regression(np.random.default_rng(0), 354, 2)
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        command = partial(python, "-m", "resample_engine", "bootstrap", str(path), "ols", formula)
        yield "OLS from the command line, whole process", duration(best_time(command, 3)), "2 s"
        yield (
            "the same, compiling first",
            duration(once(partial(command, NUMBA_CACHE_DIR=folder))),
            "15 s",
        )


def main(only=""):
    print_header("Measure", "Result", "Goal")
    for part in workers, cluster, growth, disk, fixed_costs:
        if only in part.__name__:
            for row in part():
                print_row(*row)
