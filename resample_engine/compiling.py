"""How the engine's loops and those of plugins are compiled: once, on first use, without the GIL."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import math
import sys
import threading
import time
import types
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba.core import event

from .compat import (
    compiling_only_kernels,
    guard_numba_cache,
    ignore_literals,
    is_known_numba,
    load_without_compiler,
)
from .errors import InputError
from .installed import is_ours

Function = TypeVar("Function", bound=Callable[..., Any])


def _array(dtype: Any, dimensions: int) -> Any:
    # Read-only, so that writable and read-only arguments share one compiled version.
    return numba.types.Array(dtype, dimensions, "C", readonly=True)


Vector = Annotated[np.ndarray, _array(numba.float64, 1)]
Matrix = Annotated[np.ndarray, _array(numba.float64, 2)]
Stack = Annotated[np.ndarray, _array(numba.float64, 3)]
Integers = Annotated[np.ndarray, _array(numba.int64, 1)]
IntegerMatrix = Annotated[np.ndarray, _array(numba.int64, 2)]
Output = Annotated[np.ndarray, numba.float64[:, ::1]]

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_LOCK = threading.Lock()
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

last_compiled = 0.0
"""When a kernel was last compiled or loaded, by `time.monotonic`. It is infinite meanwhile."""


def helper(function: Function, **options: Any) -> Function:
    """A piece of a kernel, callable from compiled code."""
    piece = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS, **options)(function)
    if is_ours(function.__module__) and is_known_numba():
        ignore_literals(piece)
    return cast(Function, piece)


def summing(function: Function) -> Function:
    """A helper whose sum is reordered into SIMD lanes, in a way that only its length decides.

    It must be inlined. Otherwise the process that compiles a kernel calls the helper's own code,
    and one that loads the kernel from the cache calls a copy that may add in another order.
    """
    return helper(function, fastmath={"reassoc", "nsz", "contract"})


def kernel(function: Function) -> Function:
    """A loop that Python calls. Its annotations are its one signature."""
    # Resolved now, and with no state beside it, so that a script's kernel can go to a worker.
    function.__annotations__ = get_type_hints(function, include_extras=True)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        compiled = _compiled(function)
        try:
            return compiled(*arguments)
        except TypeError as error:
            raise InputError(
                f"The kernel {function.__name__} takes C-contiguous arrays of just the types that "
                f"it is annotated with. Try np.ascontiguousarray(values, float). {error}."
            ) from error

    return cast(Function, call)


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    global last_compiled
    with _LOCK:  # Threads that wait here then find it in the inner cache.
        last_compiled = math.inf
        try:
            return _compile(function)
        finally:
            last_compiled = time.monotonic()


@functools.cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    if len(hints) < function.__code__.co_argcount or not all(map(_numba_type, hints)):
        raise InputError(
            f"Each parameter of the kernel {function.__name__} must be annotated as int, float, "
            "bool or one of the arrays in rs.compiling."
        )
    signature = tuple(map(_numba_type, hints))
    stamp, is_quick = _stamp(function), is_ours(function.__module__) and is_known_numba()
    if function.__closure__:  # Numba tells machine code apart by the function's name alone.
        function = _renamed(function, f"{function.__qualname__}_{stamp.hex()[:16]}")
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
        guard_numba_cache(compiled, stamp)
        if is_quick:
            load_without_compiler(compiled)
        announcer = _Announcer("compiling for this machine, once only.")
    except RuntimeError:  # No cache folder is writable.
        compiled = numba.njit(**_OPTIONS)(function)
        announcer = _Announcer(
            "compiling for this run, as no cache folder is writable. "
            "Set NUMBA_CACHE_DIR to one that is, to compile once only."
        )
    shortcut = compiling_only_kernels(compiled) if is_quick else contextlib.nullcontext()
    with event.install_listener("numba:compile", announcer), shortcut:
        compiled.compile(signature)
    compiled.disable_compile()
    return compiled


def _renamed(old: Any, name: str) -> Callable[..., Any]:
    new = types.FunctionType(old.__code__, old.__globals__, None, old.__defaults__, old.__closure__)
    new.__qualname__ = name
    return new


def _stamp(function: Callable[..., Any]) -> bytes:
    """Return a digest of all that goes into a kernel. Numba watches only the kernel's own file."""
    return hashlib.sha256(repr([_OPTIONS, *_ingredients(function, (), set())]).encode()).digest()


def _ingredients(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[object]:
    """Yield the code and constants that are compiled in for `value`, by code that has `names`."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from _ingredients(item, names, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, int | float | complex | str | bytes | numba.types.Type):
        yield value
    elif isinstance(value, types.CodeType):
        yield value.co_code, value.co_names
        yield from _ingredients(value.co_consts, names, seen)
    elif isinstance(value, types.ModuleType):
        if not _is_built_in(value.__name__) and (value, names) not in seen:
            seen.add((value, names))
            yield from _ingredients([vars(value).get(name) for name in names], names, seen)
    elif isinstance(value, types.FunctionType) or hasattr(value, "__wrapped__"):
        function = inspect.unwrap(value)
        is_python = isinstance(function, types.FunctionType)
        if is_python and not _is_built_in(function.__module__) and function not in seen:
            seen.add(function)
            options = getattr(value, "targetoptions", {}).items()
            yield [(key, sorted(v) if isinstance(v, set) else v) for key, v in options]
            names = _names(function.__code__)
            used = [function.__globals__.get(name) for name in names]
            used += [cell.cell_contents for cell in function.__closure__ or ()]
            yield from _ingredients([function.__code__, function.__defaults__, used], names, seen)


def _is_built_in(module: str | None) -> bool:
    """Whether Numba has its own implementation of a module, which its version stands for."""
    return (module or "").partition(".")[0] in {"numba", "numpy", "llvmlite", "math", "operator"}


def _names(code: types.CodeType) -> tuple[str, ...]:
    nested = (_names(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))
    return sum(nested, code.co_names)


def _numba_type(hint: Any) -> Any:
    return _SCALARS.get(hint) or getattr(hint, "__metadata__", [None])[0]


class _Announcer(event.Listener):
    """Explains the wait, the first time that a process finds a kernel missing from the cache."""

    announced = False

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def on_start(self, event: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            print(f"resample-engine: {self.reason}", file=sys.stderr)

    def on_end(self, event: object) -> None:
        pass
