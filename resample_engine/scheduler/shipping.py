"""Carries functions to other processes, and values and exceptions back."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import marshal
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from ..errors import InputError
from .task import Outcome, attempt

OUR_PACKAGES = ("resample_engine", "resample_plugins")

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
        return super().reducer_override(value)


def _dumps(value: object) -> bytes:
    with io.BytesIO() as file:
        _Pickler(file).dump(value)
        return file.getvalue()


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return (*paths, *site.getsitepackages(), site.getusersitepackages())


def _location(module: ModuleType) -> str:
    # vars(), because a lazy module imports things when asked for an attribute.
    attributes = vars(module)
    return attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), "")


def is_installed(module_name: str | None) -> bool:
    """Whether a module is a library's, as opposed to the user's own script, notebook or file."""
    if module_name is None or module_name == "__main__":
        return False
    package = module_name.partition(".")[0]
    if package in OUR_PACKAGES:
        return True
    module = sys.modules.get(module_name)
    if not isinstance(module, ModuleType):
        return package in sys.stdlib_module_names
    path = _location(module)
    return not path or path.startswith(_library_folders()) or "site-packages" in path


@functools.lru_cache(maxsize=1)
def _own_modules(names: tuple[str, ...]) -> list[str]:
    """The user's own modules. A package with compiled parts cannot travel, so it is left out."""
    own = {name: sys.modules.get(name) for name in names if not is_installed(name)}
    paths = {
        name: _location(module)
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
        return _dumps(value)
    try:
        # A module that holds a lock, say, cannot travel, but a worker may be able to import it.
        return _dumps(value)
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
        return _pack_outcome(outcome)
    except Exception as error:
        return _pack_outcome(Outcome(error=Unsendable.because(f"the output of {name}", error)))


def _pack_outcome(outcome: Outcome) -> bytes:
    # Pickle drops an exception's cause and traceback, so they travel beside it.
    chain: list[BaseException] = []
    error = outcome.error
    while error is not None and not any(error is link for link in chain):
        chain.append(error)
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    links = [_Link.of(error) for error in chain]
    return _dumps((dataclasses.replace(outcome, error=None), links))


def unpack_outcome(packed: bytes, name: str) -> Outcome:
    """The outcome of `execute`, an exception complete with its causes and tracebacks."""
    try:
        outcome, links = unpack(packed, f"the output of {name}")
    except Unsendable as refusal:
        return Outcome(error=refusal)
    cause = None
    for link in reversed(links):
        error = link.rebuild()
        error.__cause__, cause = cause, error
    return dataclasses.replace(outcome, error=cause)


@dataclasses.dataclass(frozen=True)
class _Link:
    """One exception of a chain. Many do not survive pickling, so there are two ways back."""

    whole: bytes | None
    kind: bytes | None
    kind_name: str
    message: str
    traceback: dict[str, Any] | None

    @classmethod
    def of(cls, error: BaseException) -> _Link:
        from tblib import Traceback

        def packed(value: object) -> bytes | None:
            with contextlib.suppress(Exception):
                return _dumps(value)
            return None

        frames = Traceback(error.__traceback__).as_dict() if error.__traceback__ else None
        return cls(packed(error), packed(type(error)), type(error).__name__, str(error), frames)

    def rebuild(self) -> BaseException:
        from tblib import Traceback

        frames = Traceback.from_dict(self.traceback).as_traceback() if self.traceback else None
        return self._exception().with_traceback(frames)

    def _exception(self) -> BaseException:
        for build in (self._unpickled, self._bare):
            with contextlib.suppress(Exception):
                if str(error := build()) == self.message:
                    return error
        return RuntimeError(f"{self.kind_name}: {self.message}")

    def _unpickled(self) -> BaseException:
        return pickle.loads(self.whole or b"")

    def _bare(self) -> BaseException:
        kind = pickle.loads(self.kind or b"")
        return kind.__new__(kind, self.message)
