import os
import pickle
import re
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dask.callbacks import Callback
from dask.diagnostics import Profiler
from dask.utils import key_split
from threadpoolctl import threadpool_info, threadpool_limits

from resample_engine.errors import InputError, ReplicateError
from resample_engine.scheduler import Plan, Runner, check_cancelled


def collect(plan, start, stop, **options):
    with Runner(**options) as runner:
        return runner.collect(plan, start, stop)


def thread_ids(start, stop):
    time.sleep(0.001 * (stop - start))
    return np.full(stop - start, float(threading.get_ident()))


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


@pytest.mark.parametrize("workers", [1, 2, 5])
@pytest.mark.parametrize("seconds", [None, 1e-9, 1e-5, 10.0])
@pytest.mark.parametrize(("start", "stop"), [(0, 0), (0, 1), (5, 3000)])
def test_any_split_gives_the_units_in_order(roots, workers, seconds, start, stop):
    values = collect(roots(1e-6, grain=16, seconds=seconds), start, stop, workers=workers)
    assert np.array_equal(values, np.sqrt(np.arange(start, stop)))


def test_tasks_start_at_multiples_of_the_grain():
    starts = []

    def compute(start, stop):
        starts.append(start)
        time.sleep(1e-5 * (stop - start))
        return np.zeros((stop - start, 2, 3))

    assert collect(Plan("p", compute, grain=32), 7, 5000, workers=3).shape == (4993, 2, 3)
    assert {start % 32 for start in starts if start != 7} == {0}


def test_a_tiny_job_is_one_call_in_this_thread_and_a_longer_one_uses_threads():
    assert set(collect(Plan("p", thread_ids, seconds=1e-6), 0, 5)) == {threading.get_ident()}
    assert len(set(collect(Plan("p", thread_ids, seconds=1e-3), 0, 60, workers=3))) == 3


def test_a_tiny_job_imports_nothing_heavy_and_scipys_blas_is_held_though_imported_mid_run():
    script = """
import sys, numpy as np, threadpoolctl
from resample_engine.scheduler import Plan, Runner
def compute(start, stop):
    import scipy.linalg
    return np.array([max(lib["num_threads"] for lib in threadpoolctl.threadpool_info())])
with Runner() as runner:
    runner.begin(None, dict)
    assert runner.collect(Plan("p", compute, seconds=1e-6), 0, 1) == 1
assert not {"dask", "distributed", "joblib"} & set(sys.modules)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


def test_blas_is_restored_when_the_last_of_overlapping_calls_ends():
    with threadpool_limits(2), Runner():  # loads every BLAS
        pass
    with threadpool_limits(2), ThreadPoolExecutor(1) as other_thread:
        first, second = Runner(), Runner()
        first.__enter__()
        other_thread.submit(second.__enter__).result()
        first.__exit__()
        assert blas_threads() == {1}
        other_thread.submit(second.__exit__).result()
        assert blas_threads() == {2}


def test_a_stream_computes_little_ahead_of_its_reader():
    computed = []

    def compute(start, stop):
        computed.append(stop)
        return np.zeros((stop - start, 2**20))

    with Runner(workers=2) as runner:
        stream = runner.stream(Plan("p", compute, seconds=1.0), 0, 10**12)
        for _ in range(20):
            next(stream)
    assert max(computed) <= 32


def test_an_interrupt_stops_the_tasks_that_are_running():
    def compute(start, stop):
        while start > 0:
            check_cancelled()
            time.sleep(0.001)
        return np.zeros(stop - start)

    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), Callback(posttask=interrupt):
        collect(Plan("p", compute, seconds=1e-3), 0, 10**12, workers=2)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("options", [{}, {"holds_gil": True}, {"seconds": 1e-4}])
def test_dasks_callbacks_and_diagnostics_see_the_tasks(roots, workers, options):
    keys = []
    with Callback(posttask=lambda key, *_: keys.append(key)), Profiler() as profile:
        values = collect(roots(1e-4, name="Some roots", **options), 0, 800, workers=workers)
        assert Callback.active
    assert np.array_equal(values, np.sqrt(np.arange(800)))
    assert {key_split(key) for key in keys} == {"some_roots"}
    assert len(profile.results) == len(set(keys)) > 1


def test_one_worker_means_the_calling_thread():
    assert set(collect(Plan("p", thread_ids), 0, 60, workers=1)) == {threading.get_ident()}


@pytest.mark.parametrize("workers", [1, 4])
def test_the_first_unit_to_fail_is_raised_with_its_cause(workers):
    def compute(start, stop):
        for i in range(start, stop):
            time.sleep(0.05 if i == 40 else 0.0002)
            if i >= 40:
                raise ReplicateError(f"replicate {i}") from KeyError("x")
        return np.zeros(stop - start)

    with pytest.raises(ReplicateError, match="replicate 40") as caught:
        collect(Plan("p", compute), 0, 100, workers=workers)
    assert isinstance(caught.value.__cause__, KeyError)
    assert "in compute" in "".join(traceback.format_exception(caught.value))


def test_map_keeps_the_order_and_a_runner_inside_it_runs_inline():
    def job(item):
        ids = collect(Plan("p", thread_ids, seconds=1.0), 0, 3, workers=4, progress=True)
        return item, set(ids) == {threading.get_ident()}

    with Runner(workers=3) as runner:
        assert list(runner.map("jobs", job, iter(range(20)))) == [(i, True) for i in range(20)]
        assert list(runner.map("jobs", job, [])) == []


def test_calls_from_several_threads_do_not_mix(roots):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: collect(roots(1e-5), 0, n, workers=2), range(1000, 1008)))
    assert all(np.array_equal(v, np.sqrt(np.arange(1000 + i))) for i, v in enumerate(runs))


def test_seeds():
    def begin(seed):
        return Runner().begin(seed, lambda: 1 / 0)

    assert (begin(0), begin(np.int8(3)), begin(10**40)) == (0, 3, 10**40)
    assert begin(np.random.default_rng(1)) == begin(np.random.default_rng(1))
    assert 0 <= begin(None) != begin(None) < 2**63
    for bad in (-1, 1.5, True, "1"):
        with pytest.raises(InputError, match="seed="):
            begin(bad)


@pytest.mark.parametrize(
    "option", [{"workers": 0}, {"client": 8786}, {"progress": "yes"}, {"checkpoint": ""}]
)
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(InputError, match=f"{next(iter(option))}="):
        Runner(**option)


def test_a_runner_can_be_pickled_with_its_result(roots, tmp_path):
    with Runner(workers=2, checkpoint=tmp_path) as runner:
        runner.begin(1, dict)
        copy = pickle.loads(pickle.dumps(runner))
    with copy.again() as later:
        assert later.collect(roots(), 4, 5) == 2


def test_dask_is_imported_once_the_work_so_far_would_have_repaid_it():
    code = """
import sys, numpy
from resample_engine.scheduler import Plan, Runner
for _ in range(10):
    with Runner(workers=2) as runner:
        runner.collect(Plan("p", lambda a, b: numpy.arange(a, b), seconds=1e-4), 0, 100)
    print(int("dask" in sys.modules), end="")
"""
    assert re.fullmatch("0+1+", subprocess.check_output([sys.executable, "-c", code], text=True))
