"""Noticing that a fit gave a `ConvergenceWarning`, while other threads make other fits."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class _ConvergenceWatch:
    """Collects convergence warnings by thread.

    Python's filters are shared by all threads, so they are changed when the first thread comes in
    and restored when the last one leaves.
    """

    def __init__(self) -> None:
        self._lock, self._restore = threading.Lock(), ExitStack()
        self._complaints: dict[int, list[Warning | str]] = {}

    def __reduce__(self) -> str:
        return "CONVERGENCE"

    @contextmanager
    def watched(self) -> Iterator[list[Warning | str]]:
        thread = threading.get_ident()
        with self._lock:
            if not self._complaints:
                self._divert()
            self._complaints[thread] = []
        try:
            yield self._complaints[thread]
        finally:
            with self._lock:
                del self._complaints[thread]
                if not self._complaints:
                    self._restore.close()

    def _divert(self) -> None:
        self._restore.enter_context(warnings.catch_warnings())
        if exceptions := sys.modules.get("sklearn.exceptions"):
            warnings.simplefilter("always", exceptions.ConvergenceWarning)
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
            complaints = self._complaints.get(threading.get_ident())
            if complaints is None or category.__name__ != "ConvergenceWarning":
                usual(message, category, *where)
            else:
                complaints.append(message)

        warnings.showwarning = show  # type: ignore[assignment]


CONVERGENCE = _ConvergenceWatch()
