"""Carries functions to other processes, and values and exceptions back."""

from __future__ import annotations

import contextlib
import functools
import io
import marshal
import pickle
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from ..errors import InputError
from ..installed import check_version, engine_version, is_installed, location
from .task import Outcome, attempt

_registry_lock = threading.RLock()


class Unsendable(InputError):
    """Something cannot pass between processes."""

    @classmethod
    def because(cls, what: str, error: BaseException) -> Unsendable:
        refusal = cls(
            f"Cannot send {what} between processes ({type(error).__name__}: {error}). Keep locks, "
            "open files and connections out of it and install the packages that it uses on every "
            "worker, or pass workers= to run on this machine."
        )
        refusal.__cause__ = error
        return refusal


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, BaseException):
            return _reduce_exception(value)
        # A local function under a decorator such as `np.errstate` refers to the library's variable.
        if isinstance(value, ContextVar) and (name := _name_in_library(value)):
            return pkgutil.resolve_name, (name,)
        return super().reducer_override(value)


@functools.lru_cache
def _name_in_library(variable: ContextVar[Any]) -> str | None:
    """Return "module:name" for a global of an installed module, which a worker can import."""
    for module_name, module in sys.modules.copy().items():
        for name, value in vars(module).copy().items() if isinstance(module, ModuleType) else ():
            if value is variable and is_installed(module_name):
                return f"{module_name}:{name}"
    return None


def dumps(value: object) -> bytes:
    """Like `pickle.dumps`, for lambdas, local functions and exceptions with their causes too."""
    with io.BytesIO() as file:
        _Pickler(file).dump(value)
        return file.getvalue()


@functools.lru_cache(maxsize=1)
def _own_modules(names: tuple[str, ...]) -> list[str]:
    """The user's own modules. A package with compiled parts cannot travel, so it is left out."""
    own = {name: sys.modules.get(name) for name in names if not is_installed(name)}
    paths = {
        name: location(module)
        for name, module in own.items()
        if module is not None and getattr(module, "__name__", "") == name
    }
    compiled = {
        name.split(".")[0] for name, path in paths.items() if path.endswith((".so", ".pyd"))
    }
    return [name for name in paths if name.split(".")[0] not in compiled]


@contextlib.contextmanager
def _own_modules_by_value() -> Iterator[None]:
    with _registry_lock, contextlib.ExitStack() as undo:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name in _own_modules(tuple(sys.modules)):
            if name not in registered:
                cloudpickle.register_pickle_by_value(sys.modules[name])
                undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield


def pack(value: object, what: str) -> bytes:
    """`value` as bytes, with the code of the user's own modules, which a worker may lack."""
    with contextlib.suppress(Exception), _own_modules_by_value():
        return dumps(value)
    try:
        # A module that holds a lock, say, cannot travel, but a worker may be able to import it.
        return dumps(value)
    except Exception as error:
        raise Unsendable.because(what, error) from error


def pack_arguments(arguments: tuple[Any, ...], what: str) -> bytes:
    """Like `pack`, without the search for modules when the arguments are a range of units."""
    if all(isinstance(argument, int) for argument in arguments):
        return pickle.dumps(arguments)
    return pack(arguments, what)


def unpack(packed: bytes, what: str) -> Any:
    """The value that `pack` was given."""
    try:
        return pickle.loads(packed)
    except Exception as error:
        raise Unsendable.because(what, error) from error


class SerializedFunction:
    """A plan's packed function and data. Dask moves it as bytes, and each worker unpacks it once.

    Dask never sees the function itself, because one that a worker cannot import would hang the run.
    """

    def __init__(self, packed: bytes, name: str, runtime: str) -> None:
        self._packed, self.name, self._runtime = packed, name, runtime
        self._function: Callable[..., Any] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SerializedFunction, (self._packed, self.name, self._runtime)

    def __sizeof__(self) -> int:
        return len(self._packed)

    @staticmethod
    def runtime() -> str:
        """Return the engine's version and Python's, since packed code runs on one Python only."""
        return f"{engine_version()} on Python {sys.version_info.major}.{sys.version_info.minor}"

    def load(self, worker: str) -> Callable[..., Any]:
        with self._lock:
            if self._function is None:
                # A worker that has just joined can get a task before the client has checked it.
                check_version(f"The worker at {worker}", self.runtime(), self._runtime)
                self._function = unpack(self._packed, self.name)
            return self._function


def execute(
    load: Callable[[], Callable[..., Any]],
    arguments: bytes,
    name: str,
    is_cancelled: Callable[[], bool] | None = None,
) -> bytes:
    """Run a task on a worker. Its outcome, whatever that is, goes to `unpack_outcome`."""
    try:
        outcome = attempt(load(), unpack(arguments, name), is_cancelled)
    except Exception as error:
        outcome = Outcome(error=error)
    try:
        return dumps(outcome)
    except Exception as error:
        return dumps(Outcome(error=Unsendable.because(f"the output of {name}", error)))


def unpack_outcome(packed: bytes, name: str) -> Outcome:
    """Return the outcome of `execute`."""
    try:
        return unpack(packed, f"the output of {name}")
    except Unsendable as refusal:
        return Outcome(error=refusal)


def _reduce_exception(error: BaseException) -> tuple[Any, ...]:
    """Pickle an exception with its cause and traceback, which pickle itself drops."""
    from tblib import Traceback

    forms = []  # Many exceptions do not survive pickling, so the class travels too.
    for form in error, type(error):
        with contextlib.suppress(Exception):
            forms.append(cloudpickle.dumps(form))
    frames = Traceback(error.__traceback__).as_dict() if error.__traceback__ else None
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    parts = forms, type(error).__name__, str(error), frames, None if cause is error else cause
    return _rebuild_exception, parts


def _rebuild_exception(
    forms: list[bytes], kind: str, message: str, frames: Any, cause: BaseException | None
) -> BaseException:
    from tblib import Traceback

    error: BaseException = RuntimeError(f"{kind}: {message}")
    for form in reversed(forms):
        with contextlib.suppress(Exception):
            found = pickle.loads(form)
            found = found if isinstance(found, BaseException) else found.__new__(found, message)
            error = found if str(found) == message else error
    error.__cause__ = cause
    return error.with_traceback(frames and Traceback.from_dict(frames).as_traceback())
