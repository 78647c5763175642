"""The difference between two groups in any statistic."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.inputs import TWO, check_column, is_formula, of_groups


@rs.statistic
def difference(statistic: Any, by: Hashable = None) -> rs.Form:
    """A statistic of the first group minus the same statistic of the second.

    Parameters
    ----------
    statistic
        A plugin, a plugin's name or a plain function, of one sample or table. A function of sums,
        moments, quantiles or batches of samples keeps its speed.
    by
        The column that splits a table, or "y ~ g" to give the statistic the bare values of y.
        Left out for a tuple of two samples.

    Examples
    --------
    >>> rs.evaluate(([1, 5, 9], [1, 2, 6]), difference("median"))
    3.0
    """
    check_column("by", by)
    inner = rs.as_form(statistic, one_sample=True)
    _check(inner, by)
    splits_table = by is not None and not is_formula(by)
    fields = {"by": by, "columns": inner.columns} if splits_table else of_groups(by)
    fields |= {"n_groups": TWO, "imposed": f"the groups have the same {inner.name}"}
    fields |= {"grows": inner.grows, "ordered": inner.ordered}
    if _serves_both_groups(inner, by):
        return _paired_off(inner, {key: v for key, v in fields.items() if v is not None})
    plain = callable(statistic) and isinstance(inner, rs.Rows)
    function = statistic if plain else partial(rs.evaluate, statistic=inner)
    if splits_table:
        return rs.Rows(partial(_of_tables, function), **fields, interval=inner.interval)
    each = partial(_in_batches if _has_axis(function) else _one_by_one, function)
    return rs.Samples(lambda a, b: _minus(each(a), each(b)), **fields, interval=inner.interval)


def _check(inner: rs.Form, by: Hashable) -> None:
    if inner.by is not None or (inner.n_groups is not None and 1 not in inner.n_groups):
        raise rs.InputError(f"{inner.name} already compares groups. Pass a statistic of one.")
    if inner.columns is None:
        return
    if by is None or is_formula(by) or by in inner.columns:
        raise rs.InputError(
            f"{inner.name} uses the columns {list(inner.columns)}, so by={by!r} must be the name "
            "of another column."
        )


def _serves_both_groups(inner: rs.Form, by: Hashable) -> bool:
    """Whether one reading of all rows gives what the form would read of each group's."""
    by_column = isinstance(inner, rs.Samples | rs.Sorted) and not inner.paired
    if inner.mu or not (by_column or isinstance(inner, rs.Sums | rs.Moments | rs.Quantile)):
        return False
    if inner.prepare is None and inner.features is None:
        return True
    sees_own_data = by is None or inner.columns is not None
    return sees_own_data and not (inner.prepare and inner.learns)


def _paired_off(inner: rs.Form, fields: dict[str, Any]) -> rs.Form:
    """The form `inner`, finished for each of two groups, without what it says about its tests."""

    def both(function: Callable[..., Any], *given: Any) -> list[Any]:
        if not isinstance(inner, rs.Sums):
            return [function(group) for group in given]
        places = [0, 1] if inner.n_groups is None else [[0], [1]]
        return [function(given[0][:, g], given[1][:, g]) for g in places]

    def prepare(data: Any, measured: Sequence[Hashable]) -> dict[str, Any]:
        ready = _paired_off(inner.prepared(data, measured), fields)
        return {key: value for key, value in vars(ready).items() if key != "name"}

    finish, error = inner.finish or np.asarray, inner.standard_error
    kept = ("features", "names", "responses", "learns", "interval", "order", "cross", "q", "marked")
    form = type(inner)(
        **{key: getattr(inner, key) for key in kept if hasattr(inner, key)},
        finish=lambda *given: _minus(*both(finish, *given)),
        standard_error=error and (lambda *given: _combined(np.hypot, *both(error, *given))),
    )
    return replace(form, **fields, prepare=inner.prepare and prepare)


def _combined(operation: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """`operation` on two outputs of a statistic, matched by name if they have names."""
    if first is None or second is None:
        return None
    if hasattr(first, "keys"):
        return {key: operation(value, second.get(key, np.nan)) for key, value in first.items()}
    return operation(first, second)


_minus = partial(_combined, partial(np.subtract, dtype=float))


def _of_tables(function: Callable[[Any], Any], tables: tuple[Any, Any]) -> Any:
    return _minus(*(function(rows) if len(rows) else None for rows in tables))


def _has_axis(function: Callable[..., Any]) -> bool:
    try:
        return "axis" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def _in_batches(function: Callable[..., Any], samples: np.ndarray) -> Any:
    """Several values could come along either axis of a batch, so those go one at a time."""
    values = function(samples, axis=-1)
    single = isinstance(values, np.ndarray) and values.ndim == 1
    return values if single else _one_by_one(function, samples)


def _one_by_one(function: Callable[[Any], Any], samples: np.ndarray) -> Any:
    outputs = [function(sample) for sample in samples]
    if not hasattr(outputs[0], "keys"):
        return np.array(outputs, float)
    return {key: np.array([o.get(key, np.nan) for o in outputs]) for key in dict(outputs[0])}
