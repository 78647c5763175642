"""How time and memory change with workers, rows and resamples, and what a call costs at least."""

import os
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import resample_engine as rs
import resample_plugins as rp

from .calls import regression
from .goals import spread
from .interfaces import local_cluster, python
from .timing import attempt, best_time, duration, once, print_header, print_row

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def bootstrap(data, statistic, **options):
    return rs.bootstrap(data, statistic, seed=1, progress=False, **options).confidence_interval()


def at_most(name, value, goal, unit="times as long"):
    return name, f"{value:.3g} {unit}", f"at most {goal:g}", "met" if value <= goal else "missed"


def least_in_turns(*timers, rounds=3):
    """The least seconds that each timer returns. In turns, they share the machine's slow spells."""
    return np.min([[timer() for timer in timers] for _ in range(rounds)], axis=0)


def workers():
    rng = np.random.default_rng(0)
    frame, formula, _, y = regression(rng, 10**5, 9)
    test = partial(rs.permutation_test, seed=1, progress=False)
    jobs = {
        "mean, n = 10⁶": partial(bootstrap, rng.normal(size=10**6), "mean"),
        "OLS, n = 10⁵": partial(bootstrap, frame, rp.ols(formula)),
        "Welch t permutation, n = 10⁵, 49,999 resamples": partial(
            test, tuple(np.split(y, 2)), "t_stat", n_resamples=49_999
        ),
        "Freedman-Lane, n = 10⁴": partial(test, frame[: 10**4], rp.ols(formula)),
        "a plain Python function, n = 5,000": partial(
            bootstrap, y[:5000], spread, method="percentile"
        ),
    }
    for name, job in jobs.items():
        for count in sorted({2, min(max(CORES, 2), 16)}):
            timers = (partial(best_time, partial(job, workers=n), 0.5) for n in (1, count))
            gain = np.divide(*least_in_turns(*timers))
            goal = 1.8 if count == 2 else 0.75 * count
            verdict = "met" if gain >= goal else "missed"
            yield f"{count} workers against 1: {name}", f"{gain:.2f}×", f"{goal:g}×", verdict


def cluster():
    job = partial(bootstrap, np.random.default_rng(0).normal(size=10**6), "mean")
    count = round(11 * 9999 / best_time(partial(job, workers=CORES), 0.1))

    def on_cluster():  # An idle cluster takes a share of the cores, so it is closed in between.
        with local_cluster(CORES) as client:
            job(client=client, n_resamples=999)
            return once(partial(job, n_resamples=count, client=client))

    on_threads = partial(once, partial(job, n_resamples=count, workers=CORES))
    name = "a local cluster against threads, on a job of about 11 s"
    yield at_most(name, np.divide(*least_in_turns(on_cluster, on_threads)), 1.15)


def growth():
    def seconds(rows=10**5, resamples=999, columns=2, levels=20, clusters=5000):
        rng = np.random.default_rng(0)
        frame, formula, _, _ = regression(rng, rows, columns)
        means = {name: rp.mean(name) for name in frame.columns[:-1]}
        frame["level"], frame["cluster"] = rng.integers([levels, clusters], size=(rows, 2)).T
        jobs = {
            "means": (means, {}),
            "OLS": (rp.ols(formula), {}),
            "a mean in each level": (rp.each(rp.mean("y"), by="level"), {}),
            "clustered OLS": (rp.ols(formula), {"groups": "cluster"}),
        }

        def of(name):
            statistic, options = jobs[name]
            options = options | {"n_resamples": resamples, "workers": 1}
            return best_time(partial(bootstrap, frame, statistic, **options), 0.15)

        return of

    larger = [
        ("rows", 10**6, ["means", "OLS"]),
        ("resamples", 9999, ["means", "OLS"]),
        ("columns", 20, ["means"]),
        ("levels", 200, ["a mean in each level"]),
        ("clusters", 50_000, ["clustered OLS"]),
    ]
    base = cache(seconds())
    for what, size, names in larger:
        grown = seconds(**{what: size})
        for name in names:
            yield at_most(f"ten times the {what}: {name}", grown(name) / base(name), 12)


STREAM = """
import sys, resample_engine as rs, resample_plugins as rp
rs.bootstrap(sys.argv[1], rp.mean("x"), n_resamples=199, seed=1, workers=2).confidence_interval()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def memory():
    """The job has a process of its own, so that the peak is the job's. This needs Linux."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for part in range(100):
            frame = pd.DataFrame({"x": rng.exponential(size=10**6)})
            frame.to_parquet(Path(folder, f"{part}.parquet"), use_dictionary=False)
        peak = float(python("-c", STREAM, folder)) / 1e6
    yield at_most("peak memory, mean of 10⁸ rows from Parquet", peak, 1.5, "GB")


def fixed_costs():
    """Each is a whole process, timed in turns with one that imports scipy.stats and pandas."""
    command = partial(python, "-m", "resample_engine")

    def row(name, job, rounds, goal):
        calls = job, partial(python, "-c", "import scipy.stats, pandas")
        seconds, imports = least_in_turns(*(partial(once, call) for call in calls), rounds=rounds)
        unit = f"times an import of scipy.stats and pandas ({duration(seconds)})"
        return at_most(name, seconds / imports, goal, unit)

    with tempfile.TemporaryDirectory() as folder:
        frame, formula, _, _ = regression(np.random.default_rng(0), 354, 2)
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        small = partial(command, "bootstrap", path, "ols", formula)
        yield row("OLS of 354 rows from the command line", small, 8, 1)

        def first_run():
            command("demo", NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))

        yield row("the demo's first run, compiling included", first_run, 3, 10)


def main(only=""):
    print_header("Measure", "Value", "Goal", "Result")
    for part in workers, cluster, growth, memory, fixed_costs:
        if only in part.__name__:
            with attempt(part.__name__, "", ""):
                for row in part():
                    print_row(*row)
