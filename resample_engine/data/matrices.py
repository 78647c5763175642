"""The X of data that are passed as (X, y): anything that scikit-learn takes, kept as it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError


def as_matrix(x: Any) -> Any:
    """Return `x` in a form whose rows can be taken, and that later changes to it do not reach."""
    if isinstance(x, pd.DataFrame | pd.Series):
        return x.copy(deep=False)
    if _is_sparse(x):
        return x.tocsr(copy=True) if x.format != "csc" else x.copy()
    if isinstance(x, np.ndarray) and x.ndim:
        return x.copy(order="K")
    if isinstance(x, list | tuple):
        return list(x)
    if hasattr(x, "to_pandas"):
        return x
    if isinstance(x, str | bytes) or not hasattr(x, "__array__") or not np.ndim(x):
        raise InputError(
            f"In (X, y), X is a {type(x).__name__}. Pass a DataFrame, an array, a sparse matrix or "
            "a list of texts."
        )
    return np.array(x)


def count_rows(x: Any) -> int:
    return x.shape[0] if hasattr(x, "shape") else len(x)


def take_rows(x: Any, rows: np.ndarray) -> Any:
    """Return a copy of those rows, in the same form as `x`."""
    if isinstance(x, np.ndarray):
        # `take` would first copy all of a matrix that goes by columns.
        return x.T.take(rows, axis=-1).T if np.isfortran(x) else x.take(rows, axis=0)
    if isinstance(x, list):
        return [x[row] for row in rows.tolist()]
    return x.take(rows) if hasattr(x, "take") else x[rows]


def incomplete_rows(x: Any) -> np.ndarray:
    """Return whether each row has a missing value."""
    if _is_sparse(x):
        return np.isnan(np.asarray(abs(x).sum(axis=1), float)).ravel()
    missing = pd.isna(np.array(x, object) if isinstance(x, list) else with_columns(x))
    return np.asarray(missing).reshape(count_rows(x), -1).sum(axis=1) > 0


def with_columns(x: Any) -> Any:
    """Return `x` in a form whose columns can be replaced: pandas, NumPy, sparse, or a flat list."""
    if isinstance(x, list | tuple):
        return np.asarray(x) if x and isinstance(x[0], list | tuple | np.ndarray) else x
    return x.to_pandas() if hasattr(type(x), "to_pandas") else x


def column_labels(x: Any) -> list[Any]:
    """Return the labels of a DataFrame's columns, or else their positions. Texts are one column."""
    if isinstance(x, pd.DataFrame):
        return x.columns.tolist()
    if isinstance(x, list) or x.ndim == 1:
        return [getattr(x, "name", None) or 0]
    return list(range(x.shape[1]))


def spliced(x: Any, rows: np.ndarray, donors: np.ndarray, columns: Sequence[int]) -> Any:
    """Return those rows of `x`, with the columns at the given positions taken from `donors`."""
    if isinstance(x, list) or x.ndim == 1:
        return take_rows(x, donors)
    found = take_rows(x, rows)
    if isinstance(x, pd.DataFrame):
        for column in columns:
            found.isetitem(column, x.iloc[donors, column].set_axis(found.index))
    elif _is_sparse(x):
        chosen = np.isin(np.arange(x.shape[1]), columns)
        both = found.multiply(~chosen) + take_rows(x, donors).multiply(chosen)
        found = type(x)(both, dtype=x.dtype)
        found.eliminate_zeros()
    else:
        found[:, columns] = x[donors[:, None], columns]
    return found


def _is_sparse(x: Any) -> bool:
    return type(x).__module__.startswith("scipy.sparse")
