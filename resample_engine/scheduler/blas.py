"""Holds BLAS and OpenMP to one thread: their bits depend on the count, and we fill the cores."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
import threading
from pathlib import Path
from typing import Any


class _Process:
    """What all the threads of this process share."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holders = 0
        self.original: dict[Any, int] = {}
        self.libraries: dict[str, Any] = {}
        self.n_modules = 0

    def loaded_libraries(self) -> Any:
        # The search takes milliseconds, and only an import brings a new library.
        if self.n_modules != len(sys.modules):
            from threadpoolctl import ThreadpoolController

            _load_blas()
            self.n_modules = len(sys.modules)
            for library in ThreadpoolController().lib_controllers:
                self.libraries.setdefault(library.filepath, library)
        return self.libraries.values()


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_process, "lock", threading.RLock()))


@functools.cache
def _load_blas() -> None:
    """Load NumPy's BLAS and the one in SciPy's wheel, which would otherwise arrive mid-task.

    Importing scipy.linalg would do the same, at many times the cost.
    """
    importlib.import_module("numpy")
    spec = importlib.util.find_spec("scipy")
    if spec is not None and spec.origin is not None:
        scipy = Path(spec.origin).parent
        for folder in (scipy.with_name("scipy.libs"), scipy / ".dylibs"):
            for path in folder.glob("*openblas*"):
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(path))


def _set_threads(library: Any, count: int) -> None:
    # From threadpoolctl 3.8 the first thread to set OpenBLAS's limit owns it, and the others are
    # silently ignored. Any of our threads may be first or last, so none keeps it.
    disown = getattr(library, "clear_controlling_thread", lambda force: None)
    disown(force=True)
    library.set_num_threads(count)
    disown(force=True)


class OneThread:
    """A context in which native libraries use one thread. It may be nested and used concurrently.

    A BLAS limit belongs to the process, so the last holder to leave restores it. An OpenMP limit
    belongs to the thread, so each holder restores its own.
    """

    def __enter__(self) -> None:
        self._original: dict[Any, int] = {}
        with _process.lock:
            for library in _process.loaded_libraries():
                count = library.get_num_threads()
                if count is not None and count != 1:
                    owner = _process.original if library.user_api == "blas" else self._original
                    owner.setdefault(library, count)
                    _set_threads(library, 1)
            _process.holders += 1

    def __exit__(self, *exception: object) -> None:
        with _process.lock:
            _process.holders -= 1
            if _process.holders == 0:
                self._original.update(_process.original)
                _process.original.clear()
            for library, count in self._original.items():
                _set_threads(library, count)
