"""Statistics of the ranks of sorted rows. Tied values share the mean of their ranks.

A function whose name ends in `left_out` gives the statistic without each row in turn.
"""

from __future__ import annotations

import numpy as np

import resample_engine as rs

from ..common.samples import dot

IntegerMatrix = rs.compiling.IntegerMatrix
Matrix = rs.compiling.Matrix


@rs.compiling.helper
def fill_balances(values: np.ndarray, weights: np.ndarray, total: float, out: np.ndarray) -> None:
    """For each row, the weight below its value less the weight above it.

    This is twice the row's midrank, less twice the mean rank.
    """
    one, n = np.uint64(1), np.uint64(len(out))
    i, below = np.uint64(0), 0.0
    while i < n:
        first, tied = i, weights[i]
        i += one
        while i < n and values[i] == values[first]:
            tied += weights[i]
            i += one
        balance = out[first] = 2 * below + tied - total
        below += tied
        if i - first > one:
            out[first:i] = balance


@rs.compiling.kernel
def _balances(values: Matrix, weights: Matrix, totals: rs.compiling.Vector) -> np.ndarray:
    out = np.empty(weights.shape)
    for b in range(len(out)):
        fill_balances(values[b % len(values)], weights[b], totals[b], out[b])
    return out


def balances(rows: rs.Ordered, amounts: np.ndarray | None = None) -> np.ndarray:
    """For each row, the sum of the weights, or of `amounts`, below its value less that above it."""
    if amounts is None:
        return _balances(rows.values, rows.weights, rows.total)
    return _balances(rows.values, amounts, amounts.sum(axis=1))


@rs.compiling.kernel
def _u(values: Matrix, weights: Matrix, groups: IntegerMatrix) -> np.ndarray:
    out = np.empty(len(weights))
    for b in range(len(out)):
        v, w, g = values[b % len(values)], weights[b], groups[b % len(groups)]
        firsts = seconds = firsts_below = seconds_below = lead = 0.0
        previous = v[0]
        for i in range(len(w)):
            new, previous = v[i] != previous, v[i]
            firsts_below = firsts if new else firsts_below
            seconds_below = seconds if new else seconds_below
            second = w[i] * g[i]
            lead += (w[i] - second) * seconds_below - second * firsts_below
            firsts, seconds = firsts + (w[i] - second), seconds + second
        out[b] = (firsts * seconds + lead) / 2 if firsts * seconds > 0 else np.nan
    return out


def group_sizes(rows: rs.Ordered) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each of two pooled groups."""
    return dot(rows.weights, 1 - rows.groups), dot(rows.weights, rows.groups)


def u(rows: rs.Ordered) -> np.ndarray:
    """The number of pairs in which the first group's value is the larger, with ties as half."""
    return _u(rows.values, rows.weights, rows.groups)


def u_left_out(rows: rs.Ordered) -> np.ndarray:
    second = rows.weights * rows.groups
    first = rows.weights - second
    beaten = (second.sum() + balances(rows, second)) / 2
    beating = (first.sum() - balances(rows, first)) / 2
    alone = np.where(rows.groups, second.sum(), first.sum()) == 1
    return np.where(alone, np.nan, u(rows) - np.where(rows.groups, beating, beaten))[0]


def nonzero(rows: rs.Ordered) -> np.ndarray:
    """The weights of the rows whose mark, a sign, is not 0."""
    return rows.weights * np.abs(rows.marks)


def nonzero_ranks(rows: rs.Ordered) -> np.ndarray:
    """Each row's rank among those whose sign is not 0."""
    weights = nonzero(rows)
    return (balances(rows, weights) + (weights.sum(axis=1, keepdims=True) + 1)) / 2


def signed_rank_sum(rows: rs.Ordered) -> np.ndarray:
    """The sum of the ranks of the sizes whose sign is positive."""
    ranks = dot(nonzero_ranks(rows), rows.weights * (rows.marks > 0))
    return np.where(rows.total > 0, ranks, np.nan)


def signed_rank_sum_left_out(rows: rs.Ordered) -> np.ndarray:
    """The sum counts the pairs, a row with itself too, whose mean is positive, and 0 as half."""
    weights, positive = nonzero(rows), rows.marks > 0
    plus = weights * positive
    minus = weights - plus
    as_positive = plus.sum() + (minus.sum() + balances(rows, minus)) / 2
    as_negative = (plus.sum() - balances(rows, plus)) / 2
    lost = np.where(positive, as_positive, as_negative) * np.abs(rows.marks)
    return signed_rank_sum(rows) - lost[0]


@rs.compiling.summing
def _group_totals(weights: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(weights)):
        first += weights[i] * (1 - groups[i])
        second += weights[i] * groups[i]
    return first, second


@rs.compiling.kernel
def _largest_gap(values: Matrix, weights: Matrix, groups: IntegerMatrix) -> np.ndarray:
    """The gap is scaled by both groups' sizes, so that equal gaps of counts tie exactly."""
    out = np.empty(len(weights))
    for b in range(len(out)):
        v, w, g = values[b % len(values)], weights[b], groups[b % len(groups)]
        first, second = _group_totals(w, g)
        gap = largest = 0.0
        for i in range(len(w) - 1):
            gap += w[i] * (second - g[i] * (first + second))
            size = abs(gap) * (v[i] != v[i + 1])
            largest = size if size > largest else largest
        out[b] = min(largest / (first * second), 1.0) if first * second > 0 else np.nan
    return out


def largest_gap(rows: rs.Ordered) -> np.ndarray:
    """The largest distance between two groups' empirical distribution functions."""
    return _largest_gap(rows.values, rows.weights, rows.groups)


def largest_gap_left_out(rows: rs.Ordered) -> np.ndarray:
    places, groups = rows.places[0], rows.groups[0]
    counts = [rows.by_value(groups == g).cumsum() for g in (0, 1)]
    found = []
    for own, other in counts, counts[::-1]:
        # The row is missing from its group's count at its own value and at those above it.
        below, above = (np.abs((own - k) / (own[-1] - 1) - other / other[-1]) for k in (0, 1))
        largest_below = np.append(0, np.maximum.accumulate(below[:-1]))
        found.append(np.maximum(largest_below, np.maximum.accumulate(above[::-1])[::-1]))
    return np.array(found)[groups, places]
