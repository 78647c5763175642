"""From a plugin's column or formula argument to the fields that say what it reads."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import resample_engine as rs

Columns = Hashable | Sequence[Hashable] | None

ONE, TWO, SEVERAL = {1}, {2}, range(2, 10**6)


def of_columns(columns: Columns) -> dict[str, Any]:
    """One column gives a scalar, a list gives a value for each, and None means the bare data."""
    if columns is None:
        return {}
    if isinstance(columns, str) or not hasattr(columns, "__iter__"):
        return {"columns": [columns]}
    return {"columns": list(columns), "names": [str(column) for column in columns]}


def of_groups(formula: str | None) -> dict[str, Any]:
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


def of_response(parsed: rs.Formula, *others: Hashable | None) -> dict[str, Any]:
    """What a model of the formula predicts, and from what. `others` are further columns it uses."""
    if len(parsed.responses) != 1:
        raise rs.InputError(f"The formula {parsed.text!r} must have one response.")
    return {
        "columns": [*parsed.columns, *(column for column in others if column is not None)],
        "target": parsed.response_columns[0],
        "response": parsed.response,
        "response_name": parsed.responses[0],
        "predictors": parsed.predictor_columns,
    }


def of_design(formula: str, *others: Hashable | None) -> dict[str, Any]:
    """`of_response`, with the formula's design matrix as the features."""
    parsed = rs.Formula(formula)
    return of_response(parsed, *others) | {
        "prepare": lambda data: {"features": parsed.design(data)},
        "learns": parsed.learns,
    }
