"""Passes over rows that are sorted by time, with a mark of 1 for an event and 0 for censoring.

A row that is censored at the time of an event is still at risk of that event.
"""

from __future__ import annotations

import numpy as np

import resample_engine as rs

IntegerMatrix = rs.compiling.IntegerMatrix
Matrix = rs.compiling.Matrix
Vector = rs.compiling.Vector

_HALF = 0.5 + 1e-9, 0.5 - 1e-9
"""A product of fractions that lies between these two is taken to be exactly a half."""


@rs.compiling.helper
def _fill_curve(
    times: np.ndarray, weights: np.ndarray, events: np.ndarray, total: float, out: np.ndarray
) -> None:
    """The survival after each row, for as many rows as `out` has.

    Taking tied events one at a time gives the same product, if the rows that are censored at
    their time leave only afterwards.
    """
    survival, at_risk, left, previous = 1.0, total, total, times[0]
    for i in range(len(out)):
        at_risk = left if times[i] != previous else at_risk
        died = weights[i] * events[i]
        survival *= 1 - died / max(at_risk, died, 1e-300)
        out[i] = survival
        at_risk, left, previous = at_risk - died, left - weights[i], times[i]


@rs.compiling.kernel
def _survival_at(
    times: Matrix, weights: Matrix, events: Matrix, totals: Vector, at: Vector
) -> np.ndarray:
    out, curve = np.empty((len(weights), len(at))), np.empty(weights.shape[1])
    for b in range(len(out)):
        t, e = times[b % len(times)], events[b % len(events)]
        passed = np.searchsorted(t, at, "right")
        _fill_curve(t, weights[b], e, totals[b], curve[: passed.max()])
        for j in range(len(at)):
            out[b, j] = np.nan if totals[b] == 0 else curve[passed[j] - 1] if passed[j] else 1.0
    return out


def survival_at(at: np.ndarray, rows: rs.Ordered) -> np.ndarray:
    """The product-limit estimate at each of the times `at`."""
    return _survival_at(rows.values, rows.weights, rows.marks, rows.total, at)


def followed(at: np.ndarray, rows: rs.Ordered) -> np.ndarray:
    """For each of the times `at`, the number of rows that were not censored before it."""
    known = [(rows.marks == 1) | (rows.values >= time) for time in at]
    return np.column_stack([(rows.weights * flags).sum(axis=1) for flags in known])


def survival_left_out(at: np.ndarray, rows: rs.Ordered) -> np.ndarray:
    """The survival without each row, which leaves one fewer at risk up to the row's own time."""
    places, events = rows.places[0], rows.marks[0]
    died, at_risk = rows.by_value(events), rows.by_value()[::-1].cumsum()[::-1]
    fewer = np.maximum(at_risk - 1, 1)
    before = np.append(1, np.cumprod(1 - died / fewer))
    own = 1 - (died[places] - events) / fewer[places]
    found = []
    for passed in np.unique(rows.values).searchsorted(at, "right"):
        factors = np.where(np.arange(len(died)) < passed, 1 - died / at_risk, 1)
        after = np.append(np.cumprod(factors[:0:-1])[::-1], 1)
        found.append(np.where(places < passed, (before[:-1] * after)[places] * own, before[passed]))
    return np.column_stack(found)


@rs.compiling.kernel
def _median(times: Matrix, weights: Matrix, events: Matrix, totals: Vector) -> np.ndarray:
    out, curve = np.empty(len(weights)), np.empty(weights.shape[1])
    for b in range(len(out)):
        t = times[b % len(times)]
        _fill_curve(t, weights[b], events[b % len(events)], totals[b], curve)
        reached, passed = _first_below(curve, _HALF[0]), _first_below(curve, _HALF[1])
        if reached == len(t):
            out[b] = np.inf if totals[b] > 0 else np.nan
        else:
            out[b] = t[reached] if passed == len(t) else (t[reached] + t[passed]) / 2
    return out


@rs.compiling.helper
def _first_below(curve: np.ndarray, level: float) -> int:
    """The first row at which a falling curve is below `level`, or else the number of rows."""
    low, high = 0, len(curve)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if curve[middle] < level else (middle + 1, high)
    return low


def median(rows: rs.Ordered) -> np.ndarray:
    """The time at which the survival falls to a half, or the middle of its stay there."""
    return _median(rows.values, rows.weights, rows.marks, rows.total)


@rs.compiling.kernel
def _excess(
    times: Matrix, weights: Matrix, events: Matrix, groups: IntegerMatrix, count: int
) -> np.ndarray:
    """The covariances of the groups' observed less expected events, and in a last row, those."""
    out, at_risk = np.zeros((len(weights), count + 1, count)), np.empty(count)
    for b in range(len(out)):
        t, w, sums = times[b % len(times)], weights[b], out[b]
        e, g = events[b % len(events)], groups[b % len(groups)]
        at_risk[:] = 0
        total = died = 0.0
        for i in range(len(w) - 1, -1, -1):
            at_risk[g[i]] += w[i]
            sums[count, g[i]] += w[i] * e[i]
            total, died = total + w[i], died + w[i] * e[i]
            if died > 0 and (i == 0 or t[i - 1] != t[i]):
                # The hypergeometric's correction for ties, which fractional weights must not raise.
                ties = (total - died) / (total - 1) if died > 1 else 1.0
                hazard = died / total
                for j in range(count):
                    sums[count, j] -= hazard * at_risk[j]
                    share = hazard * ties / total * at_risk[j]
                    for k in range(j):
                        sums[j, k] -= share * at_risk[k]
                died = 0.0
    return out


def logrank(rows: rs.Ordered) -> tuple[np.ndarray, np.ndarray]:
    """The log-rank χ², and its degrees of freedom."""
    count = rows.n_groups
    sums = _excess(rows.values, rows.weights, rows.marks, rows.groups, count)
    # The groups' excesses add up to 0, and so does each row of their covariance.
    covariance = sums[:, :-1] + sums[:, :-1].mT
    covariance[:, range(count), range(count)] = -covariance.sum(axis=2)
    scales, axes = np.linalg.eigh(covariance)
    varies = scales > 1e-11 * scales[:, -1:]
    squares = (sums[:, -1:] @ axes)[:, 0] ** 2
    df = varies.sum(axis=1)
    return np.where(df > 0, np.where(varies, squares / scales, 0).sum(axis=1), np.nan), df
