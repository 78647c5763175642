"""A digest of data, options and code that is the same in every process.

Pickles, and so `dask.tokenize`, will not do: they give an importable function by name, so an edit
goes unseen, and their bytes vary with the order of sets and with which objects are shared.

The digest leaves out the engine's own code and the state of random generators. It cannot see all
that a function reads either, so `scheduler.evidence` has the last word. The digest of data is
stored in checkpoints and compared between versions, so it must not change.
"""

from __future__ import annotations

import contextlib
import dataclasses
import dis
import functools
import hashlib
import random
import re
import sys
import types
import zlib
from collections.abc import Iterable, Iterator, Mapping, MappingView
from typing import Any

import numpy as np

from .caching import cached_property
from .installed import engine_version, is_installed, is_ours

_ROWS_BYTES = 1 << 24
_PLAIN = (type(None), bool, float, complex, str, range, type(...))
_RANDOM = (
    random.Random,
    np.random.RandomState,
    np.random.Generator,
    np.random.BitGenerator,
    np.random.SeedSequence,
)
# Where a class was written, and what Python caches on it, are no part of what it does.
_CLASS_NOISE = re.compile(
    r"__(dict|weakref|doc|module|firstlineno|slotnames|annotat\w+|dataclass_\w+)__|_abc_impl"
)


def fingerprint(job: object) -> dict[str, str]:
    """A digest for each named part of `job`, and the engine's version."""
    parts = job if isinstance(job, Mapping) else {"job": job}
    digests = {str(name): _Walk().digest(part).hex() for name, part in parts.items()}
    return digests | {"engine version": engine_version()}


def checksum(frame: Any) -> int:
    """Return a short digest of a DataFrame's values, quick enough to take on every reading."""
    total = zlib.crc32(repr(list(frame.columns)).encode())
    for _, column in frame.items():
        for array in _column_arrays(column):
            total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


def has_users_code(job: object) -> bool:
    """Whether `job` reaches code that is neither the engine's nor a versioned library's."""
    walk = _Walk()
    walk.digest(job)
    return any(map(_is_users_code, walk.values()))


def _is_users_code(value: object) -> bool:
    if not isinstance(value, types.FunctionType | type):
        return False
    module = getattr(value, "__globals__", {}).get("__name__", value.__module__) or ""
    if not is_installed(module):
        return True
    standard = module.partition(".")[0] in sys.stdlib_module_names
    return not standard and not is_ours(module) and _library_name(module, "")[2] == "None"


class _Walk:
    def __init__(self) -> None:
        # Each value is kept with its digest, so that its id is not used again.
        self._seen: dict[int, tuple[object, bytes]] = {}

    def values(self) -> list[object]:
        """Return every object that the walk has reached."""
        return [value for value, _ in self._seen.values()]

    def digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN or type(value) is int:
            text = hex(value) if type(value) is int else ascii(value)
            return hashlib.sha256(text.encode()).digest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"cycle"
            total = hashlib.sha256(type(value).__qualname__.encode())
            for piece in self._pieces(value):
                total.update(piece)
            self._seen[id(value)] = value, total.digest()
        return self._seen[id(value)][1]

    def _pieces(self, value: Any) -> Iterable[Any]:
        """Bytes that stand for `value`."""
        if isinstance(value, bytes | bytearray):
            return [value]
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind not in "OTV":
            return _array_bytes(value)
        if isinstance(value, set | frozenset):
            return sorted(_Walk().digest(member) for member in value)
        return map(self.digest, _contents(value))


def _array_bytes(array: np.ndarray) -> Iterator[Any]:
    yield f"{array.dtype.str}{array.shape}".encode()
    rows = np.atleast_1d(array)
    step = max(1, _ROWS_BYTES // max(1, rows[:1].nbytes))
    for start in range(0, len(rows), step):
        yield rows[start : start + step].tobytes()


def _contents(value: Any) -> Iterable[Any]:
    """The values that determine `value`."""
    pandas = sys.modules.get("pandas")
    if type(value) in (list, tuple) or isinstance(value, MappingView):
        return value
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    if isinstance(value, types.FunctionType):
        return _function_contents(value)
    if isinstance(value, types.CodeType):
        return _code_contents(value)
    if isinstance(value, types.ModuleType):
        return _library_name(value.__name__, "")
    if isinstance(value, type):
        return _class_contents(value)
    if isinstance(value, _RANDOM):
        return ()
    if dataclasses.is_dataclass(value) and is_ours(type(value).__module__):
        return [getattr(value, f.name, None) for f in dataclasses.fields(value) if f.init]
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return [value.func]
    if pandas and isinstance(value, pandas.DataFrame):
        return value.columns, value.index, *(column for _, column in value.items())
    if pandas and isinstance(value, pandas.Series | pandas.Index):
        return _column_contents(value, pandas)
    if hasattr(type(value), "__dask_graph__"):
        from dask.base import tokenize

        return [tokenize(value)]
    return _object_contents(value)


def _column_arrays(column: Any) -> list[np.ndarray]:
    """Return arrays of numbers that stand for the values of a pandas column."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        return [pd.util.hash_array(column.dtype.categories.to_numpy()), column.array.codes]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return [column.to_numpy()]
    return [pd.util.hash_pandas_object(column, index=False).to_numpy()]


def _column_contents(column: Any, pandas: Any) -> Iterator[Any]:
    yield column.name, str(column.dtype)
    if isinstance(column.dtype, pandas.CategoricalDtype):
        yield column.dtype.categories, column.dtype.ordered, column.array.codes
    else:  # pandas would give 1 and "1" the same hash.
        yield column.tolist() if column.dtype == object else _column_arrays(column)[0]
    if isinstance(column, pandas.Series):
        yield column.index


def _library_name(module: str | None, name: str) -> tuple[Any, ...]:
    package = sys.modules.get((module or "").partition(".")[0])
    version = vars(package).get("__version__") if package and not is_ours(module) else None
    return module, name, str(version)


def _code_contents(code: types.CodeType) -> tuple[Any, ...]:
    """What the code does, without its file or line numbers."""
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
    return code.co_code, code.co_exceptiontable, code.co_consts, code.co_names, signature


def _function_contents(function: types.FunctionType) -> Iterator[Any]:
    if not is_ours(function.__globals__.get("__name__")):
        yield function.__code__, function.__defaults__, function.__kwdefaults__
    else:
        yield function.__defaults__, function.__kwdefaults__
    used = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            used.append(cell.cell_contents)
    if is_installed(function.__globals__.get("__name__")):
        yield _library_name(function.__module__, function.__qualname__), used
        return
    steps = list(_instructions(function.__code__))
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    read = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    used += [function.__globals__[name] for name in read if name in function.__globals__]
    yield used, vars(function)
    imported = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    yield list(_module_members([*used, *map(_own_module, imported)], names, set()))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _own_module(name: str) -> types.ModuleType | None:
    """A module that a function imports as it runs, and so may not have imported yet."""
    with contextlib.suppress(Exception):
        return __import__(name, fromlist=["*"])
    return None


def _module_members(values: list[Any], names: list[str], seen: set[str]) -> Iterator[Any]:
    """What code that mentions `names` can reach in the user's own modules among `values`."""
    for module in values:
        own = isinstance(module, types.ModuleType) and not is_installed(module.__name__)
        if own and module.__name__ not in seen:
            seen.add(module.__name__)
            members = [vars(module)[name] for name in names if name in vars(module)]
            yield from members
            yield from _module_members(members, names, seen)


def _class_contents(kind: type) -> tuple[Any, ...]:
    if is_installed(kind.__module__):
        return _library_name(kind.__module__, kind.__qualname__)
    members = {name: m for name, m in vars(kind).items() if not _CLASS_NOISE.fullmatch(name)}
    return kind.__name__, kind.__bases__, members


def _object_contents(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if isinstance(value, staticmethod | classmethod | types.MethodType):
        return value.__func__, getattr(value, "__self__", None)
    if kind.__module__.startswith("numba.") and hasattr(value, "py_func"):
        return (value.py_func,)
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock or an open file has little to compare
        return kind, getattr(value, "__name__", None), getattr(value, "__dict__", None)
    if isinstance(reduced, str):  # it goes by a name, like a ufunc or a cached function
        return kind, reduced, getattr(value, "__wrapped__", None)
    return kind, *(_settled(kind, part) for part in reduced)


def _settled(kind: type, part: Any) -> Any:
    """A part of an object's pickled form, without what merely using the object has cached."""
    if isinstance(part, Iterator):
        return list(part)
    if not isinstance(part, dict):
        return part
    state = {
        name: member
        for name, member in part.items()
        if not isinstance(
            getattr(kind, str(name), None), functools.cached_property | cached_property
        )
    }
    return state or None
