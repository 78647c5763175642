"""Any statistic within the levels of a column, and compared between them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.inputs import TWO, check_column, is_formula, is_list


def _ratio_error(a: Any, b: Any, error_a: Any, error_b: Any) -> Any:
    return np.hypot(error_a, a / b * error_b) / np.abs(b)


def _difference_error(a: Any, b: Any, error_a: Any, error_b: Any) -> Any:
    return np.hypot(error_a, error_b)


_KINDS: dict[str, dict[str, Any]] = {
    "difference": {"compare": lambda a, b: a - b, "standard_error": _difference_error},
    "ratio": {"compare": lambda a, b: a / b, "standard_error": _ratio_error, "null_value": 1.0},
    "lift": {"compare": lambda a, b: a / b - 1, "standard_error": _ratio_error},
}


@rs.statistic
def each(statistic: Any, by: Hashable | Sequence[Hashable]) -> rs.Subgroups:
    """A statistic within each level of a column, or each combination of several.

    Rows or clusters are still drawn from the whole table, so the levels' sizes vary, unless the
    call has `strata=`. A level that is not drawn has no value in that replicate.

    Examples
    --------
    >>> rs.evaluate({"g": ["a", "a", "b"], "y": [1, 3, 8]}, each("mean", by="g")).to_dict()
    {'a': 2.0, 'b': 8.0}
    """
    return rs.Subgroups(parts=[rs.as_form(statistic, one_sample=True)], within=_columns(by))


@rs.statistic
def contrast(
    statistic: Any,
    by: Hashable | Sequence[Hashable],
    control: Hashable = None,
    kind: str = "difference",
) -> rs.Subgroups:
    """A statistic in each level against a control, or in every level against every earlier one.

    Its tests are studentized, and their null hypothesis is that the two values are equal, whatever
    else differs between the levels.

    Parameters
    ----------
    by
        A column, or a list of them, whose combinations are then the levels.
    kind
        `"difference"`, `"ratio"`, or `"lift"`, which is the ratio less 1.

    Examples
    --------
    >>> trial = {"arm": ["A", "A", "B", "C"], "y": [1, 3, 3, 5]}
    >>> rs.evaluate(trial, contrast("mean", by="arm", control="A", kind="lift")).to_dict()
    {'B vs A': 0.5, 'C vs A': 1.5}
    """
    fields: dict[str, Any] = {"null_value": 0.0} | _KINDS[rs.check_choice("kind", kind, _KINDS)]
    return rs.Subgroups(
        parts=[rs.as_form(statistic, one_sample=True)],
        within=_columns(by),
        control=tuple(control) if isinstance(control, list) else control,
        picture=lambda data: {"reference": np.array(fields["null_value"])},
        **fields,
    )


@rs.statistic
def difference(statistic: Any, by: Hashable = None) -> rs.Form:
    """A statistic of the first group minus the same statistic of the second.

    The groups keep their sizes, and a permutation test is of one common distribution.

    Parameters
    ----------
    statistic
        A plugin, a plugin's name or a plain function, of one sample or table.
    by
        The column that splits a table, or "y ~ g" to give the statistic the bare values of y.
        Left out for a tuple of two samples.

    Examples
    --------
    >>> rs.evaluate(([1, 5, 9], [1, 2, 6]), difference("median"))
    3.0
    """
    check_column("by", by)
    part = rs.as_form(statistic, one_sample=True)
    if part.by is not None or (part.n_groups is not None and 1 not in part.n_groups):
        raise rs.InputError(
            f"{part.name} already compares groups. Pass a statistic of a single group, such as "
            "'median'."
        )
    if part.columns is not None and (by is None or is_formula(by) or by in part.columns):
        raise rs.InputError(
            f"{part.name} uses the columns {list(part.columns)}, so by={by!r} must be the name "
            "of another column."
        )
    both = rs.Subgroups(
        parts=[part],
        by=rs.Formula(by) if is_formula(by) else by,  # type: ignore[arg-type]
        n_groups=TWO,
        compare=lambda second, first: first - second,
        standard_error=_difference_error,
        null_value=0.0,
        imposed=f"the groups have the same {part.name}",
    )
    return rs.as_form(both)


def _columns(by: Any) -> list[Hashable]:
    columns = list(by) if is_list(by) else [by]
    for column in columns:
        check_column("by", column)
    if by is None or not columns or len(set(columns)) < len(columns):
        raise rs.InputError(f"by={by!r} must be a column, or a list of different columns.")
    return columns
