import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from resample_engine.errors import InputError, RunError
from resample_engine.scheduler import Plan, Runner, checkpoint


def run(folder, stop, *, start=0, seed=None, job=dict, name="roots"):
    """The seed, the values, and the units that had to be computed."""
    computed = []

    def compute(start, stop):
        computed.extend(range(start, stop))
        return np.sqrt(np.arange(start, stop))

    with Runner(checkpoint=folder, workers=1) as runner:
        seed = runner.begin(seed, job)
        values = runner.collect(Plan(name, compute), start, stop)
    assert np.array_equal(values, np.sqrt(np.arange(start, stop)))
    return seed, computed


def test_only_the_missing_units_of_a_stage_are_computed_with_the_same_drawn_seed(tmp_path):
    seed, _ = run(tmp_path, 60, start=20)
    checked = [20, 29, 39, 49, 59]
    assert run(tmp_path, 100) == (seed, [*checked, *range(20), *range(60, 100)])
    assert run(tmp_path, 77, start=13, seed=seed) == (seed, list(range(13, 77, 9)))
    assert run(tmp_path, 3, name="Roots") == (seed, [0, 1, 2])


def test_another_job_is_refused_by_the_part_that_differs(tmp_path):
    run(tmp_path, 5, seed=10**30, job=lambda: {"data": [1], "options": 2})
    with pytest.raises(InputError, match=r"differs in its data\."):
        run(tmp_path, 5, job=lambda: {"data": [2], "options": 2})
    with pytest.raises(InputError, match=r"differs in its seed\."):
        run(tmp_path, 5, seed=1, job=lambda: {"data": [1], "options": 2})
    assert run(tmp_path, 5, job=lambda: {"data": [1], "options": 2}) == (10**30, [0, 4])


def test_two_runs_cannot_share_a_folder(tmp_path):
    with Runner(checkpoint=tmp_path) as first:
        first.begin(1, dict)
        with pytest.raises(InputError, match="in use by another run"):
            run(tmp_path, 5, seed=1)


def test_a_torn_or_damaged_file_costs_only_recomputing(tmp_path):
    run(tmp_path, 20)
    (file,) = tmp_path.glob("*.chunks")
    whole = file.read_bytes()
    for at in range(0, len(whole), 7):
        flipped = whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped, whole[:at] + bytes(100)):
            file.write_bytes(damaged)
            run(tmp_path, 20)
            assert run(tmp_path, 20)[1] == [0, 19]


def test_a_full_disk_is_an_error_and_the_run_resumes(tmp_path):
    run(tmp_path, 100)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(RunError, match="Cannot use the checkpoint"):
            run(tmp_path, 300_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert run(tmp_path, 300_000)[1][16] > 100


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{", "damaged"),
        ("[]", "damaged"),
        (json.dumps({"format": checkpoint.FORMAT, "version": 2}), "format version 2"),
        (None, "lost its checkpoint.json"),
    ],
)
def test_a_folder_that_cannot_be_understood_is_refused(tmp_path, text, problem):
    run(tmp_path, 5)
    job = tmp_path / "checkpoint.json"
    job.unlink() if text is None else job.write_text(text)
    with pytest.raises(InputError, match=problem):
        run(tmp_path, 5)


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a writable folder"):
        run(tmp_path / "file", 5)


def test_the_files_of_version_1_are_still_read(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("checkpoint_v1"), tmp_path / "copy")
    assert run(folder, 12, job=lambda: {"options": {"n": 12}}) == (7, [0, 9, 10, 11])


SCRIPT = """
import os, sys, time, numpy as np
from resample_engine.scheduler import Plan, Runner
with Runner(checkpoint=sys.argv[1], workers=3) as runner:
    print(runner.begin(None, dict), flush=True)
    def compute(start, stop):
        time.sleep(0.001 * (stop - start))
        os.write(1, b"%d\\n" % start)
        return np.sqrt(np.arange(start, stop))
    runner.collect(Plan("roots", compute), 0, 10**6)
"""


def test_a_run_resumes_after_kill_9(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as script:
        seed, *starts = (int(script.stdout.readline()) for _ in range(30))
        script.kill()
    resumed_seed, computed = run(tmp_path, 50_000)
    assert resumed_seed == seed and computed[16] > sorted(starts)[10]
