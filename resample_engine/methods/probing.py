"""Finding by trial what a user's function reads of the data.

A plugin names its columns, so the others are neither read from disk nor checked for missing values.
A trace on some of the rows finds the same for a traced function.

A function gets the pandas index of its rows only if its value depends on that. Rows numbered from 0
are quicker, and pandas would misalign the repeated labels of a resample.
"""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..contract.forms import Form, Rows, Weighted
from ..contract.functions import Traced
from ..data.dataset import Dataset
from ..data.partitions import Partitioned, is_stored
from ..data.reading import as_table, read
from ..data.request import Request
from ..estimators.callback import FunctionEstimator
from ..estimators.lower import lower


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


def with_index_if_read(form: Form, data: Any, request: Request, dataset: Dataset) -> Dataset:
    """Return `dataset`, or the same rows with the index of `data` if that changes the estimate."""
    samples = data if isinstance(data, tuple) else (data,)
    sees_rows = isinstance(form, Rows | Weighted) and form.features is None
    sees_rows &= not isinstance(form, Traced)  # A function that reads the index is not traced.
    if not sees_rows or not any(map(_has_labelled_rows, samples)):
        return dataset
    indexed = read(data, replace(request, indexed=True))
    if (with_index := _estimate(form, indexed)) is None:
        return dataset
    without = _estimate(form, dataset)
    same = without is not None and np.array_equal(with_index, without, equal_nan=True)
    return dataset if same else indexed


def _has_labelled_rows(data: Any) -> bool:
    """Whether the index says more than which row is which, as distinct unnamed integers do."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        return False
    index = data.index
    return index.name is not None or index.dtype.kind not in "iu" or not index.is_unique


def _estimate(form: Form, dataset: Dataset) -> np.ndarray | None:
    try:
        return lower(form, dataset).estimate
    except Exception:  # If it fails both ways, the call itself reports the error.
        return None
