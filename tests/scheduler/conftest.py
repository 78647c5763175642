import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from resample_engine.scheduler import Plan


def _wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


@pytest.fixture(scope="session")
def wait_until():
    return _wait_until


@pytest.fixture
def roots():
    """Makes plans whose unit i is the square root of i, after `pause` seconds of sleep."""

    def make(pause=0.0, name="roots", **options):
        def compute(start, stop):
            time.sleep(pause * (stop - start))
            return np.sqrt(np.arange(start, stop))

        return Plan(name, compute, **options)

    return make


class DaskProcesses:
    """`dask scheduler` and `dask worker` as processes of their own, on loopback."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")
        _wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments, **environment):
        loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        settings = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1", **environment}
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *loopback],
                cwd=self.folder,
                env=os.environ | settings,
                stdout=log,
                stderr=log,
            )

    def add_worker(self, **environment):
        options = ["--nthreads=1", "--no-nanny", f"--local-directory={self.folder}"]
        self.workers.append(self._start("worker", self.address, *options, **environment))
        return self.workers[-1]

    def kill_workers(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def close(self):
        self.kill_workers()
        self.scheduler.kill()
        self.scheduler.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler with two workers, for tests that leave it as they found it."""
    import distributed

    processes = DaskProcesses(tmp_path_factory.mktemp("cluster"))
    try:
        processes.add_worker()
        processes.add_worker()
        with distributed.Client(processes.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client
    finally:
        processes.close()


@pytest.fixture
def empty_cluster(tmp_path):
    """A scheduler with no workers yet, for tests that break things."""
    processes = DaskProcesses(tmp_path)
    yield processes
    processes.close()
