"""Every use of another library's private names. Each has a test in tests/test_compat.py."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import signal
import sys
import uuid
from collections.abc import Callable, Coroutine, Iterator
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future

    import numpy as np
    import pandas as pd


def guard_numba_cache(dispatcher: Any, stamp: bytes) -> None:
    """Make a Numba function load cached machine code only if it is whole and has this stamp."""
    cache = dispatcher._cache
    cache._cache_file = _GuardedCacheFile(cache._cache_file, stamp)


class _GuardedCacheFile:
    """Numba's cache file, with a digest of the stamp and the machine code beside each entry.

    A key is a signature, a processor and a hash of the function's closure. That hash changes with
    every process if the closure holds a helper, so the stamp takes its place.
    """

    def __init__(self, file: Any, stamp: bytes) -> None:
        self._file, self._stamp = file, stamp
        self.flush = file.flush

    def load(self, key: Any) -> Any:
        try:
            if (entry := self._file.load((*key[:2], "stamped"))) is not None:
                digest, code = entry
                # Numba does not restore the address for a recursive call, which would crash.
                if digest == self._digest(code) and b".numba.unresolved$" not in code:
                    return pickle.loads(code)
        except Exception:  # A damaged pickle can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
        return None

    def save(self, key: Any, compiled: Any) -> None:
        code = self._file._dump(compiled)
        with contextlib.suppress(Exception):  # The kernel works even if the disk is full.
            self._file.save((*key[:2], "stamped"), (self._digest(code), code))

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).digest()


def reinterpreted_array(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the code that views a contiguous vector as the type that `signature` returns."""
    kind = signature.return_type
    old = context.make_array(signature.args[0])(context, builder, arguments[0])
    new, step = (
        context.make_array(kind)(context, builder),
        old.itemsize.type(kind.dtype.bitwidth // 8),
    )
    data = builder.bitcast(old.data, new.data.type)
    length = builder.udiv(builder.mul(old.nitems, old.itemsize), step)
    layout = {"shape": [length], "strides": [step], "itemsize": step}
    context.populate_array(new, data=data, meminfo=old.meminfo, **layout)
    context.nrt.incref(builder, kind, value := new._getvalue())
    return value


def is_known_numba() -> bool:
    """Whether the three shortcuts below, which reach far into Numba, were tested on its version."""
    import numba

    return bool(numba.version_info.short <= (0, 68))


def load_without_compiler(dispatcher: Any) -> None:
    """Make a Numba function load cached machine code without first importing the whole compiler.

    That import takes a sixth of a small command. The code must not need an extension of Numba, and
    its helpers must not make Python objects, since their modules are not stored with it.
    """
    from numba.core.runtime import rtsys

    cache = dispatcher._cache

    def load(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return cache._load_overload(signature, context)

    reduce, cache.load_overload = cache._impl.reduce, load
    cache._impl.reduce = lambda result: (*reduce(result)[:-1], ())


@contextlib.contextmanager
def compiling_only_kernels(dispatcher: Any) -> Iterator[None]:
    """In this block, Numba makes no machine code for a function that can only be linked in.

    It would otherwise optimise and compile each helper, and each of its own versions of a NumPy
    function, on its own, and then once more as a part of every kernel that calls it. No such
    function may be recursive.
    """
    from numba.core.compiler_lock import global_compiler_lock

    with global_compiler_lock:  # No other thread can compile meanwhile.
        codegen = dispatcher.targetctx.codegen()
        usual, codegen._library_class = codegen._library_class, _linkable_library()
        try:
            yield
        finally:
            codegen._library_class = usual


@cache
def _linkable_library() -> type:
    from llvmlite.binding import parse_assembly
    from numba.core.codegen import JITCodeLibrary

    class Library(JITCodeLibrary):
        _final_module: Any
        modules: tuple[str, ...] = ()

        def add_ir_module(self, module: Any) -> None:
            if module.name == "wrapper":  # It only unpacks Python's arguments.
                for function in filter(lambda f: not f.is_declaration, module.functions):
                    function.attributes.update(["noinline", "optnone"])
            # Numba gives its own functions an entry point for C, which nothing can reach.
            if not any(f.name.startswith("cfunc._ZN5numba") for f in module.functions):
                self.modules += (module.name,)
                super().add_ir_module(module)

        def _optimize_functions(self, module: Any) -> None:
            # Numba would also build a pipeline for each function that is merely declared.
            module.data_layout = self._codegen._data_layout
            defined = [function for function in module.functions if not function.is_declaration]
            kept = {name: getattr(module, name) for name in ("triple", "_as_parameter_")}
            super()._optimize_functions(SimpleNamespace(functions=defined, **kept))

        def _optimize_final_module(self) -> None:
            has_entry = len(self.modules) != 1 or not self.modules[0].startswith(f"{self.name}$")
            # A reordered sum must have one order in all kernels.
            if has_entry or "reassoc" in str(self._final_module):
                return super()._optimize_final_module()
            # Callers get the code as it is. Only the slot for its environment is made here.
            self._finalized = True
            self._get_module_for_linking()
            slots = [str(v) for v in self._final_module.global_variables if "NumbaEnv" in v.name]
            empty = str(self._codegen._create_empty_module(self.name))
            self._final_module = parse_assembly("\n".join([empty, *slots]))

    return Library


def ignore_literals(dispatcher: Any) -> None:
    """Make a Numba function compile once for all integers, and not once for each literal one."""
    from numba import types

    def for_plain_types(arguments: Any, keywords: Any) -> Any:
        plain = [
            types.unliteral(a) if isinstance(a, types.IntegerLiteral) else a for a in arguments
        ]
        return type(dispatcher).get_call_template(dispatcher, tuple(plain), keywords)

    dispatcher.get_call_template = for_plain_types


def is_inherited(client: Any) -> bool:
    """Whether a Dask client came from a parent process through a fork, and so cannot be used.

    A client's id ends in a UUID whose clock sequence is the low 14 bits of its process's id.
    """
    try:
        made = uuid.UUID(client.id[-36:])
    except ValueError:
        return False
    return made.version == 1 and made.clock_seq != os.getpid() & 0x3FFF


def inside_dask_task() -> bool:
    """Whether this thread is running a task of a Dask worker."""
    state = getattr(sys.modules.get("distributed.worker"), "thread_state", None)
    return hasattr(state, "execution_state")


def bare_column(frame: pd.DataFrame, position: int) -> Any:
    """Return the array behind a column. Wrapping it in a Series takes ten times as long."""
    return frame._get_column_array(position)


@cache
def _pandas_version() -> tuple[int, ...]:
    import pandas as pd

    return tuple(map(int, pd.__version__.split(".")[:2]))


def pandas_copies_on_write() -> bool:
    """Whether a shallow copy of a frame is safe from changes to the original, as from pandas 3."""
    return _pandas_version() >= (3, 0)


def isolated(data: Any) -> Any:
    """Return a copy of a DataFrame or Series, such that changing either leaves the other alone."""
    return data.copy(deep=not pandas_copies_on_write())


def detached(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a slice of a frame that can be assigned to. pandas 2 warns unless it is a copy."""
    return rows if pandas_copies_on_write() else rows.copy()


def frame_of_blocks(
    blocks: list[tuple[np.ndarray, np.ndarray]], index: pd.Index, columns: pd.Index
) -> pd.DataFrame:
    """Return a frame without copying or checking: each block is k × n, with its k positions."""
    import pandas as pd

    if pandas_copies_on_write():
        from pandas.api.internals import create_dataframe_from_blocks

        return create_dataframe_from_blocks(blocks, index, columns)
    from pandas.core.internals import BlockManager, make_block

    manager = BlockManager([make_block(*block) for block in blocks], [columns, index], False)
    return pd.DataFrame._from_mgr(manager, manager.axes)


def formulaic_transform(name: str, x: np.ndarray, state: dict[str, Any], **options: Any) -> Any:
    """Apply one of formulaic's transforms, which fills an empty `state` and reuses a filled one."""
    from formulaic.transforms import TRANSFORMS

    values = TRANSFORMS[name](x, _state=state, **options)
    return getattr(values, "__wrapped__", values)


def scorer_parts(scorer: Any) -> tuple[Any, tuple[str, ...], bool]:
    """Return a scikit-learn scorer's function, the methods that it asks, and whether it negates.

    They only save work. Any other object gives None, no methods and False.
    """
    methods = getattr(scorer, "_response_method", ())
    methods = (methods,) if isinstance(methods, str) else tuple(methods)
    return getattr(scorer, "_score_func", None), methods, getattr(scorer, "_sign", 1) < 0


def dask_task_is_cancelled(worker: Any) -> Callable[[], bool]:
    """Return a test of whether the task that this thread runs for `worker` has been cancelled."""
    task = worker.state.tasks.get(worker.get_current_task())
    return lambda: task is not None and task.state == "cancelled"


def in_loop(client: Any, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    """Start a coroutine in a Dask client's event loop."""
    import asyncio

    return asyncio.run_coroutine_threadsafe(coroutine, client.loop.asyncio_loop)


def is_adaptive(client: Any) -> bool:
    """Whether a Dask client's cluster object starts and stops workers to suit the load."""
    return getattr(client.cluster, "_adaptive", None) is not None


def kill_executor(executor: Any) -> None:
    """End a loky executor at once. Its own `kill_workers` fails if a call was just submitted."""
    for pid in list(executor._processes):
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    executor.shutdown(wait=False)


def run_graph(
    name: str,
    task: Callable[[], Any],
    count: int,
    submit: Callable[..., Future[Any]] | None,
    in_flight: int,
    on_result: Callable[[Any], None],
) -> None:
    """Run `task` `count` times with Dask's local scheduler, in sight of the user's callbacks.

    Up to `in_flight` tasks are passed to `submit` at once. Without it, they run in this thread.
    `on_result` gets each task's value in this thread, and stops the graph if it raises.
    """
    from dask.callbacks import local_callbacks
    from dask.local import get_async, synchronous_executor

    label = f"{name}-{os.urandom(16).hex()}"
    graph = {(label, i): (task,) for i in range(count)}
    ours = None, None, None, lambda key, result, *_: on_result(result), None
    with local_callbacks() as users:
        get_async(
            submit or synchronous_executor.submit,
            in_flight,
            graph,
            list(graph),
            callbacks=[*users, ours],
            chunksize=1,
            rerun_exceptions_locally=False,
        )
