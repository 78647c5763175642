"""Gini's coefficient of sorted rows.

The gap between two neighbouring values lies between each pair of rows on either side of it, so
the distances of all pairs add up in one pass, with no terms that could cancel.
"""

from __future__ import annotations

import numpy as np

import resample_engine as rs

Matrix = rs.compiling.Matrix


@rs.compiling.kernel
def _sums(values: Matrix, weights: Matrix, totals: rs.compiling.Vector) -> np.ndarray:
    """For each resample, the sum of the distances of distinct pairs, and the sum of the values."""
    out = np.empty((2, len(weights)))
    for b in range(len(weights)):
        v, w = values[b % len(values)], weights[b]
        below = distance = amount = 0.0
        previous = v[0]
        for i in range(len(w)):
            distance += (v[i] - previous) * below * (totals[b] - below)
            below, amount, previous = below + w[i], amount + w[i] * v[i], v[i]
        out[0, b], out[1, b] = distance, amount
    return out


def gini(rows: rs.Ordered) -> np.ndarray:
    distance, amount = _sums(rows.values, rows.weights, rows.total)
    return np.where(amount != 0, distance / amount / rows.total, np.nan)


def gini_left_out(rows: rs.Ordered) -> np.ndarray:
    values, n = rows.values[0], rows.total
    gaps, below = np.diff(values), rows.weights[0, :-1].cumsum()
    # Every sum is taken from both ends up to the row, because one row may hold nearly all of it.
    distance = _on_both_sides(gaps * below * (n - 1 - below), gaps * (below - 1) * (n - below))
    amounts = rows.weights[0] * values
    amount = _on_both_sides(amounts[:-1], amounts[1:]) + (amounts - values)
    return np.where(amount != 0, distance / amount / (n - 1), np.nan)


def _on_both_sides(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each of n rows, the sum of the n - 1 terms: from `before` up to it, then from `after`."""
    return np.append(0, before.cumsum()) + np.append(after[::-1].cumsum()[::-1], 0)
