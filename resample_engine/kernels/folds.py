"""The loops of cross-validation: rows sorted into folds, and sums and predictions by fold."""

from typing import Annotated

import numba
import numpy as np

from .compile import Integers, Matrix, Vector, helper, kernel, summing

Writable = Annotated[np.ndarray, numba.float64[::1]]

_BATCH = 128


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


@kernel
def sorted_by_label(labels: Integers, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of label, and where each label's run starts, followed by the end."""
    sizes, bounds = _sizes(labels, count), np.zeros(count + 1, np.int64)
    for label in range(count):
        bounds[label + 1] = bounds[label] + sizes[label]
    rows, places = np.empty(len(labels), np.int64), bounds.copy()
    for i in range(len(labels)):
        own = np.uint64(labels[i])
        rows[np.uint64(places[own])] = i
        places[own] += 1
    return rows, bounds


@summing
def _dot(batch: np.ndarray, a: int, b: int, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += batch[a, i] * batch[b, i]
    return total


@kernel
def run_products(matrix: Matrix, rows: Integers, bounds: Integers) -> np.ndarray:
    """The packed cross-products of each run of `rows`. Batches are transposed, to allow SIMD."""
    width = matrix.shape[1]
    out = np.zeros((len(bounds) - 1, width * (width + 1) // 2))
    batch = np.empty((width, _BATCH + 8))  # The padding keeps columns apart in the cache.
    for run in range(len(out)):
        for first in range(bounds[run], bounds[run + 1], _BATCH):
            size = min(_BATCH, bounds[run + 1] - first)
            for i in range(size):
                row = np.uint64(rows[np.uint64(first + i)])
                for a in range(width):
                    batch[a, i] = matrix[row, a]
            at = np.uint64(0)
            for a in range(width):
                for b in range(a + 1):
                    out[run, at] += _dot(batch, a, b, size)
                    at += np.uint64(1)
    return out


@kernel
def fold_predictions(columns: Matrix, coefficients: Matrix, labels: Integers) -> np.ndarray:
    """Each row's prediction by the coefficients of its label, which cover the leading columns."""
    out = np.empty(len(labels))
    for i in range(len(labels)):
        label, total = np.uint64(labels[i]), 0.0
        for c in range(coefficients.shape[1]):
            total += columns[c, i] * coefficients[label, c]
        out[i] = total
    return out


@kernel
def fold_errors(
    columns: Matrix, coefficients: Matrix, labels: Integers, observed: Vector, totals: Writable
) -> np.ndarray:
    """The squared errors of `fold_predictions`: added to each row's total, and summed by label.

    The last label, that of rows which are not held out, is passed over.
    """
    count = len(coefficients) - 1
    out = np.zeros((_banks(count), count))
    for i in range(len(labels)):
        if labels[i] < count:
            label, error = np.uint64(labels[i]), observed[i]
            for c in range(coefficients.shape[1]):
                error -= columns[c, i] * coefficients[label, c]
            out[np.uint64(i & (len(out) - 1)), label] += error * error
            totals[i] += error * error
    return _merged(out)


@kernel
def fold_sums(values: Vector, labels: Integers, count: int) -> np.ndarray:
    """Sums by label."""
    banks = _banks(count)
    out = np.zeros((banks, count))
    for i in range(len(labels)):
        out[np.uint64(i & (banks - 1)), np.uint64(labels[i])] += values[i]
    return _merged(out)


@kernel
def fold_sizes(labels: Integers, count: int) -> np.ndarray:
    return _sizes(labels, count)
