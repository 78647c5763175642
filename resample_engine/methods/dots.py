"""Spelling out a formula's dot, once a call has its data."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from typing import Any

from ..contract.dots import has_dot, spelt_out
from ..data.partitions import Partitioned, is_stored
from ..data.request import Request
from ..errors import InputError


def without_dots(statistic: Any, data: Any, **design: Any) -> Any:
    """Return `statistic` with each dot spelt out, leaving out the columns that `design` names.

    `design` holds options such as `strata` and `groups`.
    """
    if not has_dot(statistic):
        return statistic
    taken = Request(columns=(), **design).named_columns or []
    return spelt_out(statistic, _labels(data, taken), taken)


def _labels(data: Any, taken: list[Any]) -> list[Hashable]:
    if is_stored(data):
        return Partitioned.of(data).columns
    if isinstance(data, str | os.PathLike):
        from ..io.files import load

        data = load(data, labels=taken)
    fields = getattr(getattr(data, "dtype", None), "names", None)
    if fields or isinstance(data, Mapping):
        return list(fields or data)
    if hasattr(data, "column_names") and not hasattr(data, "iloc"):  # Arrow's columns are arrays.
        return list(data.column_names)
    if hasattr(type(data), "collect_schema"):  # A lazy polars table warns if asked for its columns.
        return list(data.collect_schema())
    if not hasattr(data, "columns"):
        raise InputError("A dot in a formula means a table's other columns. Pass a DataFrame.")
    return list(data.columns)
