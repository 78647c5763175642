"""How much each row counts: its sampling weight, and the number of rows that it stands for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..memory import check_room_for_rows
from .columns import Role, as_numbers
from .request import Request
from .table import COUNTS, WEIGHTS, Table

MOST_ROWS = 10**12
"""Beyond this many rows, rounding would show in the law of binomial draws."""


def amounts(table: Table, request: Request, role: Role) -> np.ndarray | None:
    """Return the checked WEIGHTS or COUNTS of the rows, if the call has them."""
    for label in request.label_columns(role):
        values = as_numbers(table.columns[label], label)
        subject = f"The {role}" + f" in {label!r}" * (label != role)
        if (negative := values < 0).any():
            raise InputError(f"{subject} must be at least 0, but one is {values[negative][0]:g}.")
        if role == COUNTS and (fractional := values > np.floor(values)).any():
            raise InputError(
                f"{subject} must be whole numbers, but one is {values[fractional][0]:g}. "
                "For sampling weights, use weights=."
            )
        return values
    return None


def with_counts(table: Table, request: Request) -> Table:
    """Return `table` with the column COUNTS, if the call has any."""
    if (counts := amounts(table, request, COUNTS)) is None:
        return table
    if counts.sum() > MOST_ROWS:
        raise InputError(
            f"The counts add up to {counts.sum():.3g} rows, and at most {MOST_ROWS:.0e} can be "
            "resampled. If they are sampling weights, use weights=."
        )
    return table.with_columns({COUNTS: counts.astype(np.int64)})


def mean_weight(total: float, n: float, least: float, most: float) -> float | None:
    """Return the mean of `n` weights, or None if they are equal and so change nothing."""
    if not 0 < total < np.inf:
        raise InputError(f"The weights add up to {total:g}. They need a positive, finite total.")
    return None if least == most else total / n


def with_weights(table: Table, request: Request, mean: float | None) -> Table:
    """Return `table` with the column WEIGHTS, which averages 1 over the whole data."""
    if mean is None or (weights := amounts(table, request, WEIGHTS)) is None:
        return table.without(WEIGHTS)
    return table.with_columns({WEIGHTS: weights / mean})


def with_own_weights(table: Table, request: Request) -> Table:
    """`with_weights`, for a table that has all the rows."""
    if (weights := amounts(table, request, WEIGHTS)) is None:
        return table
    counts = np.ones(len(table)) if table.counts is None else table.counts
    mean = mean_weight(float(weights @ counts), counts.sum(), weights.min(), weights.max())
    return with_weights(table, request, mean)


def kept_rows(table: Table, rows: np.ndarray) -> Table:
    """Return these rows of `table`, which still know where they were in the user's data."""
    return replace(table.take(rows), layout=table.layout.of_rows(rows))


def expanded(table: Table, reason: str) -> Table:
    """Return each row as often as it counts. If they do not fit, the error gives `reason`."""
    if (counts := table.counts) is None:
        return table
    advice = (
        "Statistics of sums, moments, quantiles or ranks, and regressions, take counts of any size."
    )
    check_room_for_rows(int(counts.sum()), 8 * counts.sum() * len(table.columns), reason, advice)
    return kept_rows(table.without(COUNTS), np.arange(len(table)).repeat(counts))
