import functools
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import psutil
import pytest

from resample_engine.errors import ReplicateError, RunError
from resample_engine.scheduler import Plan, Runner, local, processes
from resample_engine.scheduler.progress import Progress
from resample_engine.scheduler.ranges import Collector
from resample_engine.scheduler.task import Outcome

pytestmark = pytest.mark.slow

# One unit at a time per process, whatever else the machine is doing: the GIL, without the load.
SCRIPT = """
import ctypes, os, signal, sys, numpy as np
from resample_engine.scheduler import Runner, local
local.GOOD, local.WARM_START, local.COLD_START = np.inf, -np.inf, -np.inf  # Whatever is measured.
signal.signal(signal.SIGINT, signal.default_int_handler)
def job(item):
    ctypes.PyDLL(None).usleep(2000)
    return os.getpid()
seen = {os.getpid()}
def report(pid):
    if pid not in seen:
        seen.add(pid)
        print(pid, flush=True)
try:
    with Runner(workers=2) as runner:
        list(runner.map("pids", job, range(20_000), holds_gil=True, on_output=report))
except KeyboardInterrupt:
    print("stopped")
"""


def hold_gil(units):
    import ctypes

    for _ in range(units):
        ctypes.PyDLL(None).usleep(2000)


def pids(in_child=lambda start: None):
    """A plan that holds the GIL, and gives each unit's number and process."""
    parent = os.getpid()

    def compute(start, stop):
        hold_gil(stop - start)
        if os.getpid() != parent and start > 0:
            in_child(start)
        return np.column_stack(
            [np.arange(start, stop), np.full(stop - start, os.getpid() * bool(start))]
        )

    return Plan("pids", compute, holds_gil=True)


def until_pids(plan, count):
    """The values of an endless run, up to the task that makes `count` other processes."""
    chunks, seen = [], {0, os.getpid()}

    def keep(chunk):
        chunks.append(chunk)
        seen.add(chunk[0, 1])
        if len(seen) == count + 2:
            raise KeyboardInterrupt

    collector = Collector(plan, 0, 20_000, Progress(plan, 0, False), keep)
    with pytest.raises(KeyboardInterrupt):
        list(local.LocalRun(plan, collector, 2).values())
    return np.concatenate(chunks)


@pytest.fixture(autouse=True)
def no_warm_processes(monkeypatch):
    # A busy machine can slow the first tasks, which would make threads seem to scale.
    monkeypatch.setattr(local, "_Timings", functools.partial(local._Timings, best=0.001))
    yield
    while processes._warm:
        processes.kill_executor(processes._warm.pop()[0])


@pytest.fixture
def launches(monkeypatch):
    calls = []
    monkeypatch.setattr(processes, "WorkerProcesses", lambda *arguments: calls.append(arguments))
    return calls


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_processes_start_from_stdin_without_a_guard_and_never_outlive_the_run(how, wait_until):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-"], text=True, process_group=0, **pipes) as script:
        try:
            script.stdin.write(SCRIPT)
            script.stdin.close()
            for _ in range(2):
                assert int(script.stdout.readline())
            children = psutil.Process(script.pid).children()
            (os.killpg if how == signal.SIGINT else os.kill)(script.pid, how)
            assert script.stdout.read() == ("stopped\n" if how == signal.SIGINT else "")
            assert how == signal.SIGKILL or script.stderr.read() == ""
        finally:
            script.kill()

    def ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, children)), 10)


def test_a_killed_process_is_replaced_and_loses_no_unit(tmp_path):
    def die_once(start):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)

    values = until_pids(pids(die_once), 2)
    assert np.array_equal(values[:, 0], np.arange(len(values)))


def test_a_function_that_always_kills_its_process_ends_in_an_error():
    with pytest.raises(RunError, match=r"kept dying on replicates \d+ to") as caught:
        until_pids(pids(lambda start: os._exit(7)), 1)
    assert "EXIT(7)" in str(caught.value.__cause__)


def test_a_process_that_computes_other_values_than_the_caller_is_not_used(monkeypatch):
    monkeypatch.setattr(sys, "only_here", 1.0, raising=False)
    plan = Plan("p", lambda start, stop: np.full(stop - start, getattr(sys, "only_here", 2.0)))
    workers = processes.WorkerProcesses(plan, 0, (0, 2, Outcome(plan.compute(0, 2))))
    workers._start()
    workers._add()
    assert workers.take_idle() is None
    workers.close(kill=False)


def test_an_exception_comes_back_with_its_cause_and_traceback():
    class Awkward(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def users_function():
        raise Awkward(1, 2)

    def fail(start):
        try:
            users_function()
        except Awkward as error:
            raise ReplicateError("replicate 3") from error

    with pytest.raises(ReplicateError, match="replicate 3") as caught:
        until_pids(pids(fail), 1)
    assert type(caught.value.__cause__) is Awkward and str(caught.value.__cause__) == "1 and 2"
    assert "in users_function" in "".join(traceback.format_exception(caught.value))


def test_warm_processes_serve_a_later_map_and_outputs_that_cannot_travel_are_made_here(
    monkeypatch, wait_until, tmp_path
):
    parent, joined = os.getpid(), tmp_path / "joined"

    def job(item):
        if os.getpid() != parent:
            joined.touch()
        hold_gil(1 if joined.exists() else 20)  # so that a busy machine's processes come in time
        print(end="", flush=True)
        return item(), os.getpid(), threading.Lock() if item() == 599 else None

    warm = processes.WorkerProcesses(pids(), 2, None)
    wait_until(lambda: len(warm._idle) == 2)
    warm.close(kill=False)
    monkeypatch.setattr(local, "COLD_START", 1e9)
    with Runner(workers=2) as runner:
        outputs = list(runner.map("jobs", job, [lambda i=i: i for i in range(600)], holds_gil=True))
    assert [output[0] for output in outputs] == list(range(600))
    assert len({output[1] for output in outputs}) > 1
    assert outputs[-1][1] == os.getpid()
    assert processes.n_warm() == 2


def test_a_function_that_cannot_be_pickled_stays_here(monkeypatch):
    monkeypatch.setattr(local, "COLD_START", 0)
    lock = threading.Lock()
    with Runner(workers=2) as runner:
        values = runner.collect(pids(lambda start: lock), 0, 300)
    assert set(values[:, 1]) == {0, os.getpid()}


def test_a_short_job_starts_no_process(launches, monkeypatch):
    monkeypatch.setattr(local, "COLD_START", 10)
    with Runner(workers=2) as runner:
        runner.collect(pids(), 0, 150)
    assert not launches


def test_a_function_that_scales_on_threads_starts_no_process(launches, monkeypatch):
    monkeypatch.setattr(local, "_Timings", local._Timings.func)
    monkeypatch.setattr(local, "GOOD", 0.6)
    monkeypatch.setattr(local, "COLD_START", 0)

    def compute(start, stop):
        time.sleep(0.05 * (stop - start))
        return np.zeros(stop - start)

    with Runner(workers=2) as runner:
        runner.collect(Plan("p", compute, holds_gil=True), 0, 24)
    assert not launches
