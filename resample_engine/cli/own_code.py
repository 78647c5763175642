"""The user's own code, named on the command line as ``file.py:name`` or ``module:name``.

Only the command line gets here. Nothing in a job file or a data file can.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import InputError, unknown


def own_object(reference: str) -> Any:
    where, _, name = reference.rpartition(":")
    if not where:
        raise InputError(f"{reference!r} must name your own function, as in mine.py:{reference}.")
    module = own_module(where)
    if not hasattr(module, name):
        raise unknown(f"name in {where}", name, [n for n in dir(module) if not n.startswith("_")])
    return getattr(module, name)


def own_module(where: str) -> ModuleType:
    """A Python file, or a module that is installed or lies in the working folder."""
    file = Path(where).expanduser().absolute() if where.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"There is no file {where!r}.")
    if (folder := str(file.parent) if file else os.getcwd()) not in sys.path:
        sys.path.append(folder)  # last, so that a stray file cannot stand in for a library
    try:
        module = importlib.import_module(file.stem if file else where)
    except Exception as error:
        raise InputError(f"Cannot import {where}: {type(error).__name__}: {error}") from error
    if file and not file.samefile(getattr(module, "__file__", None) or os.devnull):
        raise InputError(f"A module named {file.stem!r} is already imported. Rename {where}.")
    return module
