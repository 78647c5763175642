"""Leaving out the columns of a table that a traced function does not read.

A plugin names its columns, so the others are neither read from disk nor checked for missing values.
A trace on some of the rows finds the same for a function.
"""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..contract.forms import Form
from ..contract.functions import Traced
from ..data.dataset import Dataset
from ..data.partitions import Partitioned, is_stored
from ..data.reading import as_table
from ..data.request import Request
from ..estimators.callback import FunctionEstimator


def without_unread_columns(form: Form, data: Any) -> Form:
    """`form` with the columns that it reads, if it is traced and the others could matter."""
    if not isinstance(form, Traced) or form.columns is not None:
        return form
    from ..estimators.tracing.program import columns_read

    try:
        if (frame := _rows_to_trace(data)) is None:
            return form
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            whole = Dataset(as_table(frame.ffill().bfill(), Request()), Request())
            columns = columns_read(form, whole)
            narrow = Dataset(replace(whole.table, shown=columns), Request())
            # A function that picks its columns by position needs the others too.
            before, after = (FunctionEstimator(form, each).estimate for each in (whole, narrow))
    except Exception:  # It gets all the columns, and the call reports any error that remains.
        return form
    return replace(form, columns=columns) if np.array_equal(before, after, equal_nan=True) else form


def _rows_to_trace(data: Any) -> pd.DataFrame | None:
    """The first rows of a table on disk, or all those of any other that has missing values."""
    if is_stored(data):
        source = Partitioned.of(data)
        return None if source.series else next(source.partitions(source.columns)[0].frames())
    if isinstance(data, str | os.PathLike):
        from ..io.files import load

        data = load(data)
    return data if isinstance(data, pd.DataFrame) and data.isna().any(axis=None) else None
