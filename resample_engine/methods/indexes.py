"""Giving a function the pandas index of its rows, if its value depends on that index.

Other functions get rows numbered from 0. That is quicker, and pandas would misalign the repeated
labels of a resample.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..contract.forms import Form, Rows, Weighted
from ..contract.functions import Traced
from ..data.dataset import Dataset
from ..data.reading import read
from ..data.request import Request
from ..estimators.lower import lower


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
