import importlib
import os
import signal
import sys
import threading
import time
import traceback
import warnings

import dask
import distributed
import numpy as np
import pytest

from resample_engine.errors import InputError, ReplicateError, RunError
from resample_engine.scheduler import Plan, Runner, check_cancelled

pytestmark = pytest.mark.slow


def collect(plan, stop, **options):
    with Runner(**options) as runner:
        return runner.collect(plan, 0, stop)


def where():
    return Plan("where", lambda start, stop: np.full(stop - start, os.getpid()), seconds=1e-9)


def is_idle(client):
    held = client.run(lambda dask_worker: len(dask_worker.data) + len(dask_worker.active_keys))
    tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    return not tasks and not any(held.values())


def test_a_client_an_address_and_an_active_client_get_even_tiny_work(cluster):
    address = cluster.scheduler.address
    assert os.getpid() not in collect(where(), 3, client=cluster)
    assert os.getpid() not in collect(where(), 3, client=address)
    assert os.getpid() in collect(where(), 3)
    with distributed.Client(address):
        assert os.getpid() not in collect(where(), 3)
        assert os.getpid() in collect(where(), 3, workers=2)


def test_later_work_falls_back_to_this_machine_once_the_client_is_closed(cluster):
    with distributed.Client(cluster.scheduler.address, set_as_default=False) as client:
        runner = Runner(client=client)
        with runner.again() as later:
            assert os.getpid() not in later.collect(where(), 0, 3)
    with runner.again() as later:
        assert os.getpid() in later.collect(where(), 0, 3)
    with pytest.raises(InputError, match="closed"):
        Runner(client=client)


def test_large_data_travels_once_per_worker_unwarned_and_is_released(cluster, rng, wait_until):
    data = rng.normal(size=2_000_000)

    def compute(start, stop):
        time.sleep(0.003 * (stop - start))
        return np.array([(data[i::200].sum(), os.getpid(), id(data)) for i in range(start, stop)])

    def received():
        logs = cluster.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
        return sum(transfer["total"] for log in logs.values() for transfer in log)

    before = received()
    with warnings.catch_warnings(), distributed.get_task_stream(cluster) as tasks:
        warnings.simplefilter("error", UserWarning)
        values = collect(Plan("bootstrap of `x`", compute), 200, client=cluster)
    assert values[:, 0].tolist() == [data[i::200].sum() for i in range(200)]
    assert len(np.unique(values[:, 1:], axis=0)) == len(set(values[:, 1])) == 2
    assert received() - before < 2.1 * data.nbytes
    assert "bootstrap_of_x" in {dask.utils.key_split(task["key"]) for task in tasks.data}
    wait_until(lambda: is_idle(cluster))


def test_a_module_that_the_workers_lack_travels(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(
        "class Scale:\n    def __call__(self, x): return twice(x)\ndef twice(x): return 2 * x\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("only_here")
    monkeypatch.setitem(sys.modules, "only_here", module)
    with Runner(client=cluster) as runner:
        assert list(runner.map("scales", module.Scale(), range(9))) == list(range(0, 18, 2))
        assert list(runner.map("calls", lambda f: f(4), [module.twice, lambda x: x])) == [8, 4]


def test_what_cannot_be_pickled_or_loaded_is_refused_by_name(cluster):
    class NeedsPackage:
        def __reduce__(self):
            return importlib.import_module, ("a_package_that_is_absent",)

    for held, reason in [(threading.Lock(), "lock"), (NeedsPackage(), "a_package_that_is_absent")]:
        plan = Plan("bootstrap of mine", lambda start, stop, held=held: np.zeros(stop - start))
        with pytest.raises(InputError, match=f"bootstrap of mine.*{reason}"):
            collect(plan, 5, client=cluster)


def test_an_exception_comes_back_with_its_cause_and_traceback(cluster):
    def compute(start, stop):
        try:
            return {}["absent"]
        except KeyError as error:
            raise ReplicateError(f"replicate {start}") from error

    with pytest.raises(ReplicateError, match="replicate 0") as caught:
        collect(Plan("p", compute), 50, client=cluster)
    assert isinstance(caught.value.__cause__, KeyError)
    assert 'return {}["absent"]' in "".join(traceback.format_exception(caught.value))


def test_closing_a_stream_leaves_no_task_behind(cluster, wait_until):
    def compute(start, stop):
        while start > 0:
            check_cancelled()
            time.sleep(0.005)
        return np.zeros(stop - start)

    with Runner(client=cluster) as runner:
        next(runner.stream(Plan("p", compute), 0, 10**9))
    wait_until(lambda: is_idle(cluster), 20)


def test_calls_inside_dask_tasks_finish_though_they_fill_every_worker(cluster):
    def call(explicit):
        client = distributed.get_client()
        plan = Plan("p", lambda start, stop: np.arange(start, stop))
        with Runner(client=client if explicit else None) as runner:
            return runner.collect(plan, 0, 20).sum()

    for explicit in (False, True):
        with Runner(client=cluster) as runner:
            assert list(runner.map("nested", call, [explicit] * 2)) == [190] * 2
        futures = [cluster.submit(call, explicit, pure=False) for _ in range(2)]
        assert [future.result(timeout=60) for future in futures] == [190] * 2


def test_late_workers_get_work_and_killing_every_worker_changes_no_bit(empty_cluster, rng):
    data = rng.normal(size=1_500_000)
    hurry = empty_cluster.folder / "hurry"

    def compute(start, stop):
        time.sleep(0 if hurry.exists() else 0.005 * (stop - start))
        return np.column_stack([data[start:stop], np.full(stop - start, os.getpid())])

    chunks, seen = [], set()
    empty_cluster.add_worker()
    with Runner(client=empty_cluster.address) as runner:
        for chunk in runner.stream(Plan("p", compute), 0, 20_000):
            chunks.append(chunk)
            if chunk[0, 1] not in seen:
                seen.add(chunk[0, 1])
                if len(seen) == 2:
                    empty_cluster.kill_workers()
                    hurry.touch()
                if len(seen) <= 2:
                    empty_cluster.add_worker()
    assert len(seen) == 3
    assert np.array_equal(np.concatenate(chunks)[:, 0], data[:20_000])


def test_no_workers_a_wrong_version_and_a_deadly_function_each_end_in_an_error(
    empty_cluster, roots, wait_until
):
    with distributed.Client(empty_cluster.address, set_as_default=False) as client:
        impatient = dask.config.set({"resample-engine.timeout": "400ms"})
        with impatient, pytest.raises(RunError, match="no workers"):
            collect(roots(), 5, client=client)

        other = empty_cluster.folder / "other" / "resample_engine-0.0.1.dist-info"
        other.mkdir(parents=True)
        (other / "METADATA").write_text("Name: resample-engine\nVersion: 0.0.1\n")
        empty_cluster.add_worker(PYTHONPATH=str(other.parent))
        with pytest.raises(
            RunError, match=r"worker at tcp://127.0.0.1:\d+ has resample-engine 0.0.1"
        ):
            collect(roots(), 5, client=client)
        empty_cluster.kill_workers()
        wait_until(lambda: not client.nthreads())

        empty_cluster.add_worker()
        empty_cluster.add_worker()
        client.wait_for_workers(2, timeout=60)
        with pytest.raises(RunError, match="kept dying on replicates 0 to 0 of deadly"):
            collect(Plan("deadly", lambda start, stop: os._exit(1)), 1, client=client)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_scheduler_ends_in_an_error(empty_cluster, roots, how):
    empty_cluster.add_worker()
    with distributed.Client(empty_cluster.address, set_as_default=False, timeout=3) as client:
        client.wait_for_workers(1, timeout=60)
        impatient = dask.config.set({"resample-engine.timeout": "1s"})
        with impatient, Runner(client=client) as runner:
            stream = runner.stream(roots(0.01), 0, 10**6)
            next(stream)
            empty_cluster.scheduler.send_signal(how)
            with pytest.raises(RunError, match="scheduler was lost"):
                list(stream)
        empty_cluster.scheduler.send_signal(signal.SIGCONT)


def test_an_address_with_no_scheduler_is_an_error_but_later_work_runs_here(empty_cluster, roots):
    empty_cluster.close()
    with dask.config.set({"resample-engine.timeout": "200ms"}):
        with pytest.raises(RunError, match="Cannot reach a Dask scheduler"):
            collect(roots(), 5, client=empty_cluster.address)
        with Runner(client=empty_cluster.address).again() as later:
            assert later.collect(roots(), 4, 5) == 2
