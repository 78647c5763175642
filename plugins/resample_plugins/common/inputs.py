"""From a plugin's column or formula argument to the fields that say what it reads."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any, TypeGuard

import numpy as np

import resample_engine as rs

Columns = Hashable | Sequence[Hashable] | None

ONE, TWO, SEVERAL = {1}, {2}, range(2, 10**6)


def check_number(option: str, given: Any, least: float = -np.inf, below: float = np.inf) -> float:
    """`given` as a float, if it is a finite number from `least` up to, but not at, `below`."""
    number = float(given) if isinstance(given, Real) and not isinstance(given, bool) else np.nan
    if np.isfinite(number) and least <= number < below:
        return number
    span = "" if np.isinf(least) else f" of at least {least:g} and below {below:g}"
    raise rs.InputError(f"{option}={given!r} must be a finite number{span}.")


def check_option(option: str, given: Any, known: Sequence[Any]) -> None:
    if np.ndim(given) or given not in known:
        raise rs.InputError(f"{option}={given!r} must be one of {', '.join(map(repr, known))}.")


def check_column(option: str, given: Any) -> None:
    if not isinstance(given, Hashable):
        raise rs.InputError(f"{option} must be a column's name. Put its values in the table.")


def is_formula(argument: Any) -> bool:
    return isinstance(argument, str) and "~" in argument


def is_list(columns: Columns) -> TypeGuard[Sequence[Hashable]]:
    return hasattr(columns, "__iter__") and not isinstance(columns, str)


def matrix_of(data: Any, columns: Sequence[Any]) -> np.ndarray:
    """The `columns` of a table, or all of bare samples, as n × m floats."""
    # NumPy would turn times into numbers of whatever unit they are stored in.
    for column in () if isinstance(data, tuple | np.ndarray) else columns:
        if getattr(data[column], "dtype", np.dtype(float)).kind in "mM":
            raise rs.InputError(
                f"{column!r} holds dates or times, which are not numbers. Convert it to a number "
                "of days or seconds first."
            )
    try:
        if isinstance(data, tuple):
            return np.column_stack(data).astype(float, copy=False)
        if isinstance(data, np.ndarray):
            return np.asarray(data[:, None] if data.ndim == 1 else data[:, list(columns)], float)
        return np.column_stack([np.asarray(data[column], float) for column in columns])
    except (TypeError, ValueError) as error:
        raise rs.InputError(f"{', '.join(map(str, columns))} must be numbers: {error}.") from None


def of_columns(columns: Columns) -> dict[str, Any]:
    """One column gives a scalar, a list gives a value for each, and None means the bare data."""
    if columns is None:
        return {}
    if not is_list(columns):
        return {"columns": [columns]}
    labels = list(columns)
    if not labels or len(set(labels)) < len(labels):
        raise rs.InputError(f"The columns {labels} must be one or more, each named once.")
    return {"columns": labels, "names": [str(label) for label in labels]}


def of_groups(formula: Any) -> dict[str, Any]:
    """For "a + b ~ g": the responses, split by the groups. None means a tuple of samples."""
    if formula is None:
        return {}
    parsed = rs.Formula(formula)
    plain = parsed.responses == parsed.response_columns
    apart = not set(parsed.response_columns) & set(parsed.predictor_columns)
    return {
        "columns": parsed.columns,
        "by": parsed,
        "responses": parsed.response_columns,
        "features": None if plain and apart else parsed.response,
        "names": parsed.responses if len(parsed.responses) > 1 else None,
    }


def of_pairs(source: Columns) -> dict[str, Any]:
    """Pairs, or their differences: from columns, from "y ~ g", or from bare data."""
    fields = of_groups(source) if is_formula(source) else of_columns(source)
    if fields.get("features"):
        raise rs.InputError(
            f"To pair the rows of {source!r}, the response must be a plain column that the "
            "groups do not depend on. Put it in a column of its own."
        )
    return fields | {"names": None, "paired": True, "refuses": {"pairings"}}


def differences(*samples: np.ndarray) -> np.ndarray:
    """The first sample minus the second. A single sample is taken to be the differences."""
    if len(samples) > 2:
        raise rs.InputError(f"Pairs are two columns or samples, but the data have {len(samples)}.")
    return samples[0] - samples[1] if len(samples) == 2 else samples[0]
