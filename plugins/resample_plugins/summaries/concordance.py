"""Spearman's and Kendall's correlations of two columns, each of which is sorted on its own."""

from __future__ import annotations

import numpy as np

import resample_engine as rs

from ..common.samples import dot
from ..comparisons.ranking import balances, fill_balances

IntegerMatrix = rs.compiling.IntegerMatrix
Matrix = rs.compiling.Matrix


@rs.compiling.kernel
def _moved(numbers: Matrix, source: IntegerMatrix, target: IntegerMatrix) -> np.ndarray:
    """Numbers that follow the rows in the order `source`, put in the order `target`."""
    out, by_row = np.empty(numbers.shape), np.empty(numbers.shape[1])
    for b in range(len(out)):
        rows = source[b % len(source)]
        for i in range(len(rows)):
            by_row[np.uint64(rows[i])] = numbers[b, i]
        rows = target[b % len(target)]
        for i in range(len(rows)):
            out[b, i] = by_row[np.uint64(rows[i])]
    return out


@rs.compiling.summing
def _triple(weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * a[i] * b[i]
    return total


@rs.compiling.kernel
def _spearman(
    x: Matrix,
    x_weights: Matrix,
    x_order: IntegerMatrix,
    y: Matrix,
    y_weights: Matrix,
    y_order: IntegerMatrix,
    totals: rs.compiling.Vector,
) -> np.ndarray:
    """Each resample is finished before the next, so that its ranks stay in the cache."""
    n = x.shape[1]
    out, own, other, matched = np.empty(len(totals)), np.empty(n), np.empty(n), np.empty(n)
    in_y, partners = np.empty(n, np.uint64), np.empty(n, np.uint64)
    for b in range(len(out)):
        if b < max(len(x_order), len(y_order)):
            for i in range(n):
                in_y[y_order[b % len(y_order), i]] = i
            for i in range(n):
                partners[i] = in_y[x_order[b % len(x_order), i]]
        fill_balances(x[b % len(x)], x_weights[b], totals[b], own)
        fill_balances(y[b % len(y)], y_weights[b], totals[b], other)
        for i in range(n):
            matched[i] = other[partners[i]]
        w = x_weights[b]
        spreads = _triple(w, own, own) * _triple(w, matched, matched)
        varies = spreads > 1e-24 * totals[b] ** 6
        out[b] = _triple(w, own, matched) / np.sqrt(spreads) if varies else np.nan
    return out


def spearman(x: rs.Ordered, y: rs.Ordered) -> np.ndarray:
    return _spearman(x.values, x.weights, x.order, y.values, y.weights, y.order, x.total)


def spearman_left_out(x: rs.Ordered, y: rs.Ordered) -> np.ndarray:
    """Leaving out a row moves each other row's balance by the sign of their difference."""

    def from_y(numbers: np.ndarray) -> np.ndarray:
        return _moved(numbers, y.order, x.order)

    a, own_b = balances(x), balances(y)
    b, a_by_y = from_y(own_b), _moved(a, x.order, y.order)
    # A balance is taken from the row that is left out, so its sign is the opposite of the move's.
    products = dot(x.weights * a, b) - a * b + _agreements(x, y)
    products += balances(x, x.weights * b) + from_y(balances(y, y.weights * a_by_y))
    spreads = _rank_spread_left_out(x) * from_y(_rank_spread_left_out(y))
    return np.where(spreads > 0, products / np.sqrt(spreads), np.nan)[0]


def _rank_spread_left_out(rows: rs.Ordered) -> np.ndarray:
    """The sum of the squared balances, which is (n³ - Σt³) / 3 for ties of t rows."""
    n, ties = rows.total, rows.by_value()
    others = (n - ties)[rows.places]
    return dot(ties * (n - ties), n + ties) / 3 - others * (2 * n - others - 1)


_BRANCHES = 16


@rs.compiling.kernel
def _agreements_below(values: Matrix, weights: Matrix, places: Matrix) -> np.ndarray:
    """For each row, among the rows of lower `values`, the weight of lower `places` less higher.

    The rows that have been passed are kept in a tree over the places. Each node holds, for each of
    its children, the weight of the children before it less that of the children after it. A wide
    node is updated by a few SIMD instructions, which is quicker than a binary tree's branches.
    """
    n, depth = weights.shape[1], 1
    while _BRANCHES**depth < n:
        depth += 1
    signs = np.empty((_BRANCHES, _BRANCHES))
    for own in range(_BRANCHES):
        for other in range(_BRANCHES):
            signs[own, other] = np.sign(other - own)
    out, tree = np.zeros(weights.shape), np.empty((depth, n // _BRANCHES + 1, _BRANCHES))
    drawn = np.empty(n, np.uint64)
    for b in range(len(out)):
        v, w, p = values[b % len(values)], weights[b], places[b % len(places)]
        tree[:] = 0
        count = passed = 0
        for i in range(n):
            drawn[count] = i
            count += w[i] != 0
        for j in range(count):
            i = drawn[j]
            while v[drawn[passed]] < v[i]:
                place, weight = np.uint64(p[drawn[passed]]), w[drawn[passed]]
                for level in range(depth):
                    place, child = place >> np.uint64(4), place & np.uint64(15)
                    _add(tree[level, place], signs[child], weight)
                passed += 1
            place, lead = np.uint64(p[i]), 0.0
            for level in range(depth):
                place, child = place >> np.uint64(4), place & np.uint64(15)
                lead += tree[level, place, child]
            out[b, i] = lead
    return out


@rs.compiling.helper
def _add(node: np.ndarray, signs: np.ndarray, weight: float) -> None:
    for child in range(_BRANCHES):
        node[child] += weight * signs[child]


def _places(x: rs.Ordered, y: rs.Ordered) -> np.ndarray:
    """The place of each row's y among the distinct ones, in the order of x."""
    places = np.broadcast_to(y.places, (max(len(x.order), len(y.order)), y.places.shape[1]))
    return _moved(places.astype(float, order="C"), y.order, x.order)


def _agreements(x: rs.Ordered, y: rs.Ordered) -> np.ndarray:
    """For each row, the weight of the rows that are concordant with it less the discordant."""
    places = _places(x, y)
    mirrored = (np.ascontiguousarray(a[:, ::-1]) for a in (-x.values, x.weights, places))
    return _agreements_below(x.values, x.weights, places) - _agreements_below(*mirrored)[:, ::-1]


@rs.compiling.kernel
def _untied_pairs(values: Matrix, weights: Matrix) -> np.ndarray:
    out = np.empty(len(weights))
    for b in range(len(out)):
        v, w = values[b % len(values)], weights[b]
        pairs = passed = below = 0.0
        previous = v[0]
        for i in range(len(w)):
            below = passed if v[i] != previous else below
            pairs, passed, previous = pairs + w[i] * below, passed + w[i], v[i]
        out[b] = pairs
    return out


def kendall(x: rs.Ordered, y: rs.Ordered) -> np.ndarray:
    """Kendall's tau-b."""
    lead = dot(x.weights, _agreements_below(x.values, x.weights, _places(x, y)))
    pairs = _untied_pairs(x.values, x.weights) * _untied_pairs(y.values, y.weights)
    return np.where(pairs > 0, lead / np.sqrt(pairs), np.nan)


def kendall_left_out(x: rs.Ordered, y: rs.Ordered) -> np.ndarray:
    def untied_pairs(rows: rs.Ordered) -> np.ndarray:
        lost = rows.total - rows.by_value()[rows.places]
        return _untied_pairs(rows.values, rows.weights) - lost

    agreements = _agreements(x, y)
    lead = dot(x.weights, agreements) / 2 - agreements
    pairs = untied_pairs(x) * _moved(untied_pairs(y), y.order, x.order)
    return np.where(pairs > 0, lead / np.sqrt(pairs), np.nan)[0]
