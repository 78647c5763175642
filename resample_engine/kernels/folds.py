"""The loops of cross-validation: rows sorted into folds, and sums and predictions by fold."""

import numpy as np

from ..compiling import Integers, Matrix, Output, Vector, helper, kernel, summing
from .least_squares import long_dot
from .memory import aligned

_BATCH = 256


@helper
def _banks(count: int) -> int:
    """With few labels, nearby rows add to separate copies, so that none waits for another."""
    return 16 if count <= 128 else 1


@helper
def _merged(banks: np.ndarray) -> np.ndarray:
    for bank in range(1, len(banks)):
        for label in range(banks.shape[1]):
            banks[0, label] += banks[bank, label]
    return banks[0]


@helper
def _sizes(labels: np.ndarray, count: int) -> np.ndarray:
    banks = _banks(count)
    out = np.zeros((banks, count), np.int64)
    for i in range(len(labels)):
        out[np.uint64(i & (banks - 1)), np.uint64(labels[i])] += 1
    return _merged(out)


@helper
def _sorted(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    sizes, bounds = _sizes(labels, count), np.zeros(count + 1, np.int64)
    for label in range(count):
        bounds[label + 1] = bounds[label] + sizes[label]
    rows, places = np.empty(len(labels), np.int64), bounds.copy()
    for i in range(len(labels)):
        own = np.uint64(labels[i])
        rows[np.uint64(places[own])] = i
        places[own] += 1
    return rows, bounds


@kernel
def sorted_by_label(labels: Integers, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in order of label, and where each label's run starts, followed by the end."""
    return _sorted(labels, count)


@kernel
def balanced_folds(order: Integers, sizes: Integers, strata: Integers, folds: int) -> np.ndarray:
    """Give each group in turn to the fold with the fewest rows of its stratum, and then of all."""
    out = np.empty(len(order), np.int64)
    loads, totals = np.zeros((strata.max() + 1, folds), np.int64), np.zeros(folds, np.int64)
    for group in order:
        load, best = loads[strata[group]], 0
        for fold in range(1, folds):
            if load[fold] < load[best] or (
                load[fold] == load[best] and totals[fold] < totals[best]
            ):
                best = fold
        out[group] = best
        load[best] += sizes[group]
        totals[best] += sizes[group]
    return out


@helper
def _add_products(batch: np.ndarray, size: int, out: np.ndarray) -> None:
    at = np.uint64(0)
    for a in range(len(batch)):
        for b in range(a + 1):
            out[at] += long_dot(batch[a], batch[b], size)
            at += np.uint64(1)


@helper
def _gather(columns: np.ndarray, last: np.ndarray, rows: np.ndarray, batch: np.ndarray) -> None:
    for a in range(len(columns) + 1):
        values = columns[a] if a < len(columns) else last
        for i in range(len(rows)):
            batch[a, i] = values[np.uint64(rows[i])]


@kernel
def gather(columns: Matrix, last: Vector, rows: Integers, batch: Output) -> None:
    """Set `batch` to those `rows` of `columns` and of a `last` one."""
    _gather(columns, last, rows, batch)


@kernel
def run_products(columns: Matrix, last: Vector, rows: Integers, bounds: Integers) -> np.ndarray:
    """Return the packed cross-products of `columns` and a `last` one, for each run of `rows`.

    The runs advance together, in rounds, so that shuffled folds find their rows in the cache.
    """
    width, runs = len(columns) + 1, len(bounds) - 1
    out = np.zeros((runs, width * (width + 1) // 2))
    batch = aligned(width * (_BATCH + 8)).reshape(width, -1)  # Padded, to spread it in the cache.
    rounds = 1 + len(rows) // (4 * _BATCH * runs)
    for turn in range(rounds):
        for run in range(runs):
            own = rows[bounds[run] : bounds[run + 1]]
            batches = -(-len(own) // _BATCH)
            for j in range(batches * turn // rounds, batches * (turn + 1) // rounds):
                taken = own[j * _BATCH : (j + 1) * _BATCH]
                _gather(columns, last, taken, batch)
                _add_products(batch, len(taken), out[run])
    return out


@kernel
def of_others(sums: Matrix) -> np.ndarray:
    """Return, for each row but the last, the sum of all the other rows.

    They are added up directly, since the total less a row could cancel.
    """
    count, width = len(sums) - 1, sums.shape[1]
    out, earlier = np.empty((count, width)), np.zeros(width)
    for k in range(count - 1, -1, -1):
        for j in range(width):
            out[k, j] = sums[k + 1, j] + (out[k + 1, j] if k + 1 < count else 0.0)
    for k in range(count):
        for j in range(width):
            out[k, j] += earlier[j]
            earlier[j] += sums[k, j]
    return out


@kernel
def average_losses(totals: Output, factor: float) -> np.ndarray:
    """Turn `totals` into `factor` × their means, and return the result's packed cross-products.

    The last row of `totals` holds the counts that they are divided by, and becomes 1 or 0.
    """
    width = len(totals)
    out, batch = np.zeros(width * (width + 1) // 2), np.empty((width, _BATCH + 8))
    for first in range(0, totals.shape[1], _BATCH):
        counts = totals[width - 1, first : first + _BATCH]
        for a in range(width):
            values, scale = totals[a, first:], factor if a < width - 1 else 1.0
            for i in range(len(counts)):
                batch[a, i] = values[i] = values[i] * scale / max(counts[i], 1.0)
        _add_products(batch, len(counts), out)
    return out


@kernel
def fold_predictions(columns: Matrix, coefficients: Matrix, labels: Integers) -> np.ndarray:
    """Predict each row by the coefficients of its label, if any, on the leading columns."""
    out = np.full(len(labels), np.nan)
    for i in range(len(labels)):
        if labels[i] < len(coefficients):
            label, total = np.uint64(labels[i]), 0.0
            for c in range(coefficients.shape[1]):
                total += columns[c, i] * coefficients[label, c]
            out[i] = total
    return out


@summing
def _squared_errors(
    batch: np.ndarray, coefficients: np.ndarray, first: int, squares: np.ndarray
) -> float:
    """Fill and sum the `squares` of the run at `first`. The batch's last row is the response."""
    observed, column, coefficient = batch[len(batch) - 1, first:], batch[0, first:], coefficients[0]
    for i in range(len(squares)):
        squares[i] = observed[i] - column[i] * coefficient
    for c in range(1, len(coefficients)):
        column, coefficient = batch[c, first:], coefficients[c]
        for i in range(len(squares)):
            squares[i] -= column[i] * coefficient
    total = 0.0
    for i in range(len(squares)):
        squares[i] *= squares[i]
        total += squares[i]
    return total


@kernel
def fold_errors(
    columns: Matrix,
    coefficients: Matrix,
    ends: Integers,
    models: Integers,
    labels: Integers,
    observed: Vector,
    totals: Output,
) -> np.ndarray:
    """Add several models' squared errors to each row's total, and return their sums by label.

    Each model's `coefficients` stand side by side, up to its entry of `ends`, and `models` has its
    row of `totals`. Rows whose label has no coefficients are not held out, and are passed over.
    Batches are sorted by label, to allow SIMD.
    """
    count = len(coefficients)
    size = min(len(labels), max(256, min(4096, 2**16 // len(columns)), 8 * count))
    out, squares = np.zeros((len(ends), count)), aligned(size)
    batch = aligned((len(columns) + 1) * (size + 8)).reshape(-1, size + 8)
    for first in range(0, len(labels), max(1, size)):
        order, bounds = _sorted(labels[first : first + size], count + 1)
        held = order[: bounds[count]].astype(np.uint32)
        for c in range(len(batch)):
            values = columns[c, first:] if c < len(columns) else observed[first:]
            for i in range(len(held)):
                batch[c, i] = values[held[i]]
        for m in range(len(ends)):
            for label in range(count):
                low, high = bounds[label], bounds[label + 1]
                fit = coefficients[label, ends[m - 1] if m else 0 : ends[m]]
                out[m, label] += _squared_errors(batch, fit, low, squares[low:high])
            total = totals[models[m], first:]
            for i in range(len(held)):
                total[held[i]] += squares[i]
    return out


@kernel
def fold_sums(values: Vector, labels: Integers, count: int) -> np.ndarray:
    """Return the sum of the values that have each label."""
    banks = _banks(count)
    out = np.zeros((banks, count))
    for i in range(len(labels)):
        out[np.uint64(i & (banks - 1)), np.uint64(labels[i])] += values[i]
    return _merged(out)


@kernel
def fold_sizes(labels: Integers, count: int) -> np.ndarray:
    return _sizes(labels, count)
