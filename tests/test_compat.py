"""The private names of other libraries still do what `compat` relies on."""

import asyncio
import os
import subprocess
import sys
import time
import uuid

import numba
import numpy as np
import pandas as pd
import pytest

from resample_engine import compat


def twice(x):
    return 2 * x


def test_numba_loads_only_whole_machine_code_with_the_same_stamp(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def is_loaded(stamp):
        compiled = numba.njit(cache=True)(twice)
        compat.guard_numba_cache(compiled, stamp)
        assert compiled(21) == 42
        return bool(compiled.stats.cache_hits)

    assert [is_loaded(stamp) for stamp in (b"a", b"a", b"b", b"b")] == [False, True, False, True]
    for pattern in "*.nbi", "*.nbc":
        (file,) = tmp_path.rglob(pattern)
        whole = file.read_bytes()
        flipped = bytes(byte ^ (at == len(whole) // 2) for at, byte in enumerate(whole))
        for damaged in b"", whole[:40], flipped if pattern == "*.nbc" else bytes(99):
            file.write_bytes(damaged)
            assert [is_loaded(b"b"), is_loaded(b"b")] == [False, True]


def test_cached_machine_code_runs_without_the_compiler():
    from resample_engine.kernels.columns import column_kinds

    column_kinds(np.eye(2))
    code = (
        "import sys, numpy; from resample_engine.kernels.columns import column_kinds as kinds;"
        "print(kinds(numpy.eye(2)).tolist(), 'numba.np.arrayobj' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == "[[True, True], [False, False]] False"


def test_only_functions_that_can_be_called_get_machine_code():
    piece = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(twice)
    whole, ufunc = numba.njit(twice), numba.vectorize(twice)
    outer = numba.njit(lambda x: piece(x) + whole(x) + ufunc(x) + np.zeros((1, 1, 1, 1, 2)).size)
    with compat.compiling_only_kernels(outer):
        assert outer(1) == 8
    assert "define" not in piece.inspect_llvm(piece.signatures[0])
    assert whole(2) == 4 and ufunc(np.arange(3)).tolist() == [0, 2, 4]
    assert numba.njit(lambda x: piece(x) + np.zeros((1, 1, 1, 1, 2)).size)(3) == 8


def test_a_graph_reports_each_result_and_stops_when_that_raises():
    numbers, seen = iter(range(9)), []

    def receive(number):
        seen.append(number)
        if number == 3:
            raise LookupError

    with pytest.raises(LookupError):
        compat.run_graph("count", numbers.__next__, 9, None, 1, receive)
    assert seen == [0, 1, 2, 3] and next(numbers) == 4


@pytest.mark.slow
def test_a_busy_loky_executor_is_killed():
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    executor = ProcessPoolExecutor(1)
    future = executor.submit(time.sleep, 600)
    compat.kill_executor(executor)
    assert isinstance(future.exception(timeout=60), BrokenProcessPool)


@pytest.mark.slow
def test_what_is_asked_of_a_client_and_a_worker(monkeypatch):
    from distributed import Client, get_worker

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **loopback) as client:
        assert client.submit(compat.inside_dask_task).result() and not compat.inside_dask_task()
        assert uuid.UUID(client.id[-36:]).version == 1 and not compat.is_inherited(client)
        assert compat.in_loop(client, asyncio.sleep(0, 5)).result() == 5
        assert (
            client.submit(lambda: compat.dask_task_is_cancelled(get_worker())()).result() is False
        )
        assert not compat.is_adaptive(client)
        client.cluster.adapt(minimum=1, maximum=1)
        assert compat.is_adaptive(client)
        other = os.getpid() + 1
        with monkeypatch.context() as patch:
            patch.setattr(os, "getpid", lambda: other)
            assert compat.is_inherited(client)


def test_the_private_names_of_pandas_and_formulaic_still_work():
    x = np.array([1.0, 2, 6])
    blocks = [(x[None], np.array([1])), (np.array([[4, 5, 6]]), np.array([0]))]
    frame = compat.frame_of_blocks(blocks, pd.RangeIndex(3), pd.Index(["n", "x"]))
    pd.testing.assert_frame_equal(frame, pd.DataFrame({"n": [4, 5, 6], "x": x}))
    assert np.shares_memory(compat.bare_column(frame, 1), x)
    state = {}
    assert compat.formulaic_transform("center", x, state).tolist() == [-2, -1, 3]
    assert compat.formulaic_transform("center", x[:1], state).tolist() == [-2]


def test_a_scorer_shows_its_function_methods_and_sign():
    from sklearn.metrics import get_scorer, log_loss, roc_auc_score

    assert compat.scorer_parts(get_scorer("neg_log_loss")) == (log_loss, ("predict_proba",), True)
    function, methods, negated = compat.scorer_parts(get_scorer("roc_auc"))
    assert function is roc_auc_score and "decision_function" in methods and not negated
    assert compat.scorer_parts(twice) == (None, (), False)


def test_a_vector_is_viewed_as_numpy_views_it():
    from resample_engine.kernels.memory import viewed

    words = np.arange(6, dtype=np.uint64) * 0x0123456789ABCDEF
    halves, quarters = numba.njit(lambda w: (viewed(w[1:], np.uint32), viewed(w, np.uint16)))(words)
    np.testing.assert_array_equal(halves, words[1:].view(np.uint32), strict=True)
    np.testing.assert_array_equal(quarters, words.view(np.uint16), strict=True)


def test_a_function_is_compiled_once_for_all_literal_integers():
    compat.ignore_literals(piece := numba.njit(twice))
    assert numba.njit(lambda x: piece(1) + piece(2) + piece(x))(3) == 12
    assert piece.signatures == [(numba.int64,)]
