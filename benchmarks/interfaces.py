"""The sweep's jobs through a batch, a cluster and the command line, each with one core.

The obvious code pays for the same way in. On the cluster it is one task. As a command it is a
script, which imports its library and reads the file with pandas.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd

import resample_engine as rs
import resample_plugins as rp
from resample_engine.cli.commands import ANALYSES
from resample_engine.cli.flags import FLAGS
from resample_engine.contract.functions import as_form

from .calls import ONE
from .sweep import answer, measured
from .timing import best_time, duration, figure, once, print_header, print_row

WAYS = "Python", "Batch", "Cluster", "Command line"
COMMANDS = {call: command for command, (call, *_) in ANALYSES.items()}
LIBRARIES = {
    "sklearn": "sklearn.linear_model",
    "statsmodels": "statsmodels.api",
    "scipy": "scipy.stats",
}


@contextmanager
def local_cluster(workers):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=workers, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def python(*arguments, **environment):
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command, variables = [sys.executable, *map(str, arguments)], variables | environment
    return subprocess.run(command, check=True, capture_output=True, text=True, env=variables).stdout


def library_of(peer):
    """The module that a script would import for the peer, found by watching it run."""
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_globals.get("__name__", "").split(".")[0]))
    with warnings.catch_warnings(action="ignore"):
        peer.call(min(peer.least, peer.full))
    sys.setprofile(None)
    return next((module for name, module in LIBRARIES.items() if name in called), "numpy")


@cache
def import_seconds(library):
    return best_time(partial(python, "-c", f"import pandas, {library}"), 2)


def as_table(job):
    """The job's data as a table, and its statistic for that. None if it needs bare samples."""
    data, statistic = job.args[:2]
    if isinstance(data, pd.DataFrame):
        return data, statistic
    if callable(statistic) or len(job.args) > 2 or "permute" in job.options:
        return None
    if isinstance(data, tuple) and data[0].ndim > 1:
        return None
    form, samples = as_form(statistic), data if isinstance(data, tuple) else (data,)
    if len(samples) == 1 or form.paired:
        return pd.DataFrame(np.column_stack(samples)).add_prefix("y"), form
    groups = np.arange(len(samples)).repeat([len(sample) for sample in samples])
    grouped = (
        getattr(rp, statistic)("y ~ g") if isinstance(statistic, str) else replace(form, by="g")
    )
    return pd.DataFrame({"y": np.concatenate(samples), "g": groups}), grouped


def command_of(job, folder):
    """Write the job's file and a module with its objects, and give the command's words."""
    if job.call.__name__ not in COMMANDS or (found := as_table(job)) is None:
        return None
    (frame, statistic), module, words = found, folder / "mine.py", []
    own = {"statistic": statistic}
    for key, value in (job.options | {"seed": 1, "workers": 1}).items():
        if isinstance(value, np.ndarray):
            frame, value = frame.assign(**{key: value}), key
        elif isinstance(value, rs.Parametric):
            own["simulate"], key, value = value.simulate, "simulate", f"{module}:simulate"
        written = value if isinstance(value, str) else " ".join(repr(value).split())
        words += [FLAGS[key][0].split()[0], written]
    cloudpickle.register_pickle_by_value(sys.modules[__package__])
    module.write_text(f"import pickle\nglobals().update(pickle.loads({cloudpickle.dumps(own)!r}))")
    frame.to_csv(folder / "data.csv", index=False)
    return COMMANDS[job.call.__name__], folder / "data.csv", f"{module}:statistic", *words


def measure(job, peer, client, folder):
    """Our time and the peer's, by each way in that the job has."""
    theirs = peer.seconds(0.15)

    def batch():
        done = rs.run({"job": job}, **ONE)
        assert not done.errors, done.errors
        return done.to_frame()

    def task():
        return client.submit(len, [job.args[0]], pure=False).result()

    on_cluster = partial(answer, job, seed=1, client=client, progress=False)
    times = {
        "Python": (best_time(partial(answer, job, **ONE), 0.1), theirs),
        "Batch": (best_time(batch, 0.1), theirs),
        "Cluster": (best_time(on_cluster, 0.1), theirs + best_time(task, 0.03)),
    }
    if words := command_of(job, folder):
        script = import_seconds(library_of(peer)) + once(partial(pd.read_csv, words[1])) + theirs
        times["Command line"] = once(partial(python, "-m", "resample_engine", *words)), script
    return times


def main(only="", share=1.0):
    print_header("Job", *(f"{way}{what}" for way in WAYS for what in ("", " ratio")))
    warnings.filterwarnings("ignore", "Sending large graph")  # The obvious code's task does.
    found = []
    with tempfile.TemporaryDirectory() as folder, local_cluster(1) as client:
        through_each = partial(measure, client=client, folder=Path(folder))
        for case, times in measured(through_each, only, share):
            found.append(times)
            cells = ((duration(ours), f"{figure(peer / ours)}×") for ours, peer in times.values())
            print_row(case.name, *(cell for pair in cells for cell in pair))
    print()
    print_header("Way in", "Jobs", "Median ratio", "Worst", "Under 1×", "Median time added")
    for way in WAYS:
        own = [(*times[way], times["Python"][0]) for times in found if way in times]
        ratios = [theirs / ours for ours, theirs, _ in own]
        print_row(
            way,
            len(own),
            *(f"{figure(ratio)}×" for ratio in (statistics.median(ratios), min(ratios))),
            sum(ratio < 1 for ratio in ratios),
            duration(statistics.median(ours - direct for ours, _, direct in own)),
        )
