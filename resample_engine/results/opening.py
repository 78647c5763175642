"""Opens a saved result."""

from __future__ import annotations

import os
from typing import Any

from . import storage
from .bootstrap import BootstrapResult
from .hypothesis import TestResult
from .importance import ImportanceResult
from .jackknife import JackknifeResult
from .power import PowerResult
from .tail_counts import TailCountsResult
from .validation import ValidationResult

# A file names its kind, never a module or class, so nothing else can be loaded through it.
_CLASSES: dict[str, Any] = {
    storage.KINDS[each.__name__]: each
    for each in (
        BootstrapResult,
        JackknifeResult,
        TestResult,
        TailCountsResult,
        PowerResult,
        ValidationResult,
        ImportanceResult,
    )
}


def open_result(path: str | os.PathLike[str]) -> Any:
    """Read a result that was written by its `save` method.

    It needs neither the data nor the plugin, and runs nothing from the file. It gives every
    interval, table and plot, but cannot `resample` or `extend`.

    Raises
    ------
    InputError
        If the file is missing, damaged, of another kind or from a newer version.

    Examples
    --------
    >>> import tempfile
    >>> import resample_engine as rs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rs.bootstrap([1, 2, 6], "mean", seed=1).save(f"{folder}/mean.result")
    ...     rs.open_result(f"{folder}/mean.result").estimate
    3.0
    """
    return storage.read(path, _build)


def _build(kind: str, fields: dict[str, Any]) -> Any:
    result = _CLASSES[kind](**fields, origin=None)
    # Fields that do not fit together should fail now, not in the middle of a report.
    result.to_frame()
    repr(result)
    return result
