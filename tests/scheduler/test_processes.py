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

pytestmark = pytest.mark.slow

# One unit at a time per process, whatever else the machine is doing: the GIL, without the load.
SCRIPT = """
import ctypes, os, numpy as np
from resample_engine.scheduler import Plan, Runner
def compute(start, stop):
    for _ in range(start, stop):
        ctypes.PyDLL(None).usleep(2000)
    return np.full(stop - start, float(os.getpid()))
seen = {os.getpid()}
try:
    with Runner(workers=2) as runner:
        for chunk in runner.stream(Plan("pids", compute, holds_gil=True), 0, 10**6):
            if chunk[0] not in seen:
                seen.add(chunk[0])
                print(int(chunk[0]), flush=True)
except KeyboardInterrupt:
    import psutil
    print("children", len(psutil.Process().children()))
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
        if os.getpid() != parent:
            in_child(start)
        return np.column_stack([np.arange(start, stop), np.full(stop - start, os.getpid())])

    return Plan("pids", compute, holds_gil=True)


def until_pids(plan, count):
    """The chunks of an endless run, up to the one that makes `count` other processes."""
    chunks, seen = [], {os.getpid()}
    with Runner(workers=2) as runner:
        for chunk in runner.stream(plan, 0, 20_000):
            chunks.append(chunk)
            seen.add(chunk[0, 1])
            if len(seen) > count:
                return np.concatenate(chunks)
    raise AssertionError("the work never reached that many processes")


@pytest.fixture(autouse=True)
def cold_pool():
    yield
    processes.pool.close()


@pytest.fixture
def launches(monkeypatch):
    calls = []
    monkeypatch.setattr(local.Lanes, "add_processes", lambda self: calls.append(self))
    return calls


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_processes_start_from_stdin_without_a_guard_and_never_outlive_the_run(how, wait_until):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen([sys.executable, "-"], text=True, **pipes) as script:
        try:
            script.stdin.write(handler + SCRIPT)
            script.stdin.close()
            children = [psutil.Process(int(script.stdout.readline())) for _ in range(2)]
            script.send_signal(how)
            assert script.stdout.read() == ("children 0\n" if how == signal.SIGINT else "")
            assert script.stderr.read() == ""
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
    with pytest.raises(RunError, match=r"kept dying \(exit status 7\) on replicates \d+ to"):
        until_pids(pids(lambda start: os._exit(7)), 1)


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

    warm = [processes.Process(), processes.Process()]
    for process in warm:
        processes.pool.give_back(process, keep=2)
    monkeypatch.setattr(local, "COLD_START", 1e9)
    with Runner(workers=2) as runner:
        outputs = list(runner.map("jobs", job, [lambda i=i: i for i in range(600)], holds_gil=True))
    assert [output[0] for output in outputs] == list(range(600))
    assert len({output[1] for output in outputs}) > 1
    assert outputs[-1][1] == os.getpid()
    wait_until(lambda: len(processes.pool) == 2)


def test_a_function_that_cannot_be_pickled_stays_here(monkeypatch):
    monkeypatch.setattr(local, "COLD_START", 0)
    lock = threading.Lock()
    with Runner(workers=2) as runner:
        values = runner.collect(pids(lambda start: lock), 0, 300)
    assert set(values[:, 1]) == {os.getpid()}


def test_a_short_job_starts_no_process(launches, monkeypatch):
    monkeypatch.setattr(local, "COLD_START", 10)
    with Runner(workers=2) as runner:
        runner.collect(pids(), 0, 150)
    assert not launches


def test_a_function_that_scales_on_threads_starts_no_process(launches):
    def compute(start, stop):
        time.sleep(0.1 * (stop - start))
        return np.zeros(stop - start)

    with Runner(workers=2) as runner:
        stream = runner.stream(Plan("p", compute, holds_gil=True), 0, 10**4)
        for _ in range(7):
            next(stream)
    assert not launches
