"""Computing a formula's expressions on data."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ..compat import formulaic_transform
from ..errors import InputError
from ..frames import as_column, column_of
from .expression import BASES, COMPARISONS, LOGIC, Column, Factor, Operation

Learned = dict[Operation, dict[str, Any]]
"""What each stateful call (knots, a centre, a lambda) took from the first data that it saw."""

_NUMBER_KINDS = "biuf"
_OBJECT_DATES = ("date", "datetime", "datetime64", "timedelta", "timedelta64", "time", "period")


def evaluate(node: Any, data: pd.DataFrame, learned: Learned) -> Any:
    """Return the values of `node`: a NumPy array for numbers and truth values, else a pandas array.

    A basis, such as a spline, gives a dict of columns by name.
    """
    if isinstance(node, Column):
        return _column(column_of(data, node.label))
    if not isinstance(node, Operation):
        return node
    operands = [evaluate(operand, data, learned) for operand in node.operands]
    with explained(node.label), np.errstate(all="ignore"):
        values = _apply(node, operands, learned)
    _check_finite(node, values)
    return values


def numbers(values: Any, node: Any) -> np.ndarray:
    """Return `values`, which came from `node`, in float64."""
    if is_numeric(values):
        return np.asarray(values, dtype=np.float64)
    label = getattr(node, "label", node)
    if is_date(values):
        raise InputError(
            f"{label!r} holds dates or times, which are not numbers. Convert it to a number of "
            "days or seconds first, or put it in C() for categories."
        )
    raise InputError(
        f"{label!r} must be numeric here, but it holds text or categories. "
        "Convert it to numbers, or use another column."
    )


def number_matrix(factors: Sequence[Factor], data: pd.DataFrame) -> np.ndarray:
    """Return one float64 column for each of `factors`, none of which learns."""
    matrix = np.empty((len(data), len(factors)))
    for position, factor in enumerate(factors):
        matrix[:, position] = numbers(evaluate(factor, data, {}), factor)
    return matrix


def is_numeric(values: Any) -> bool:
    if isinstance(values, (np.ndarray, np.generic)):
        if values.dtype == object:  # Integers beyond 64 bits are kept as objects.
            return pd.api.types.infer_dtype(values) == "integer"
        return values.dtype.kind in _NUMBER_KINDS
    return isinstance(values, int | float)


def is_date(values: Any) -> bool:
    return not isinstance(values, str) and pd.api.types.infer_dtype(values) in _OBJECT_DATES


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Turn a library's complaint about a term's arguments into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, ArithmeticError, LookupError, RuntimeError) as error:
        raise InputError(f"{label} cannot be computed: {error}") from error


def _column(series: np.ndarray | pd.Series) -> Any:
    if isinstance(series, np.ndarray):
        return series
    if series.dtype.kind == "O" and not len(series):  # With no rows, text would pass for numbers.
        return series.to_numpy() if series.dtype == object else series.array
    values = as_column(series)
    if is_numeric(values):
        return values
    if values.dtype == object and pd.api.types.infer_dtype(values).startswith("mixed"):
        raise InputError(
            f"Column {series.name!r} mixes kinds of value, such as numbers and text. "
            "Convert it with pd.to_numeric, or with .astype(str) for categories."
        )
    if values.dtype.kind == "c":
        raise InputError(f"Column {series.name!r} holds complex numbers. Use its real part.")
    return pd.array(values) if values.dtype.kind in "mM" else values


def _apply(call: Operation, operands: list[Any], learned: Learned) -> Any:
    name = call.function
    if name in ("I", "C"):
        return operands[0]
    if name in COMPARISONS.values():
        return _compare(call, *operands)
    if name in LOGIC.values():
        if any(np.asarray(operand).dtype != bool for operand in operands):
            raise InputError(
                f"In {call.label}, &, | and ~ need true or false values, as in (x > 1) & (z == 0)."
            )
        return getattr(np, name)(*operands)
    floats = [numbers(operand, node) for operand, node in zip(operands, call.operands)]
    if name == "boxcox":
        return _boxcox(floats[0], learned.setdefault(call, dict(call.options)))
    if name in ("center", "scale", *BASES):
        return _stateful(call, floats[0], learned.setdefault(call, {}))
    return getattr(np, name)(*floats)


def _compare(call: Operation, left: Any, right: Any) -> np.ndarray:
    # Unchecked, text == number would be false on every row.
    kinds = [getattr(side, "categories", side) for side in (left, right)]
    if len({np.asarray(kind).dtype.kind in _NUMBER_KINDS for kind in kinds}) > 1:
        raise InputError(
            f"{call.label} compares a number with text or a date. "
            "Quote text and dates, but not numbers."
        )
    return np.asarray(getattr(operator, call.function)(left, right), dtype=bool)


def _boxcox(x: np.ndarray, state: dict[str, Any]) -> np.ndarray:
    from scipy.special import boxcox

    if "lmbda" not in state:
        from scipy.stats import boxcox_normmax

        if count := np.count_nonzero(x <= 0):
            raise ValueError(f"it needs positive values, and {count} of {len(x)} are not.")
        state["lmbda"] = float(boxcox_normmax(x, method="mle"))
    return boxcox(x, state["lmbda"])


def _stateful(call: Operation, x: np.ndarray, state: dict[str, Any]) -> Any:
    options = dict(call.options)
    if call.function == "bs":
        options.setdefault("extrapolation", "extend")
    if call.learns and not state and call.function != "center":
        # With fewer, the transform would divide by rounding error.
        needed = options.get("degree", 1) + 1 if call.function == "poly" else 2
        if len(set(x[:100].tolist())) < needed and (distinct := len(pd.unique(x))) < needed:
            raise ValueError(f"it needs {needed} distinct values, and there are {distinct}.")
    values = formulaic_transform(call.function, x, state, **options)
    if call.function == "poly":
        # formulaic numbers raw powers from 0, and orthogonal ones from 1.
        return dict(enumerate(values.T, start=0 if options.get("raw") else 1))
    return values


def _check_finite(call: Operation, values: Any) -> None:
    if isinstance(values, dict):
        if not values:
            raise InputError(f"{call.label} has no columns. Raise its degree or df.")
        values = sum(values.values())
    if is_numeric(values) and (count := np.count_nonzero(~np.isfinite(np.asarray(values, float)))):
        raise InputError(
            f"{call.label} is undefined or infinite in {count:,} of {np.size(values):,} rows. "
            "Drop those rows, or change the transform (np.log1p allows zeros)."
        )
