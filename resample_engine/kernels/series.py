"""Block bootstraps of time series: a resample is a list of runs of consecutive rows.

`bounds` holds the first row of each series and then the end.
"""

import math

import numpy as np

from ..compiling import Integers, Stack, helper, kernel
from .random import Stream, below, exponential, open_stream, whole_part

STATIONARY, MOVING, CIRCULAR = range(3)

_BATCH = 32


@helper
def _next_runs(
    kind: int, stream: Stream, done: int, size: int, length: float, runs: np.ndarray
) -> None:
    """The starts and lengths of the runs after the first `done`."""
    places = size - int(length) + 1 if kind == MOVING else size
    for i in range(_BATCH):
        runs[0, i] = below(stream, 2 * (done + i), places)
    if kind == STATIONARY:
        scale = -1 / math.log1p(-1 / length)
        for i in range(_BATCH):
            runs[1, i] = whole_part(1 + scale * exponential(stream, 2 * (done + i) + 1))
    else:
        for i in range(_BATCH):
            runs[1, i] = int(length)


@kernel
def series_rows(
    kind: int, key: int, start: int, stop: int, bounds: Integers, length: float
) -> np.ndarray:
    """The rows of each resample, in order: replicates × rows."""
    out = np.empty((stop - start, bounds[-1]), np.int64)
    runs = np.empty((2, _BATCH), np.int64)
    for b in range(len(out)):
        for s in range(len(bounds) - 1):
            stream, size = open_stream(key, start + b, s), bounds[s + 1] - bounds[s]
            filled, done = 0, 0
            while filled < size:
                _next_runs(kind, stream, done, size, length, runs)
                for r in range(_BATCH):
                    for row in range(runs[0, r], runs[0, r] + min(runs[1, r], size - filled)):
                        out[b, bounds[s] + filled] = bounds[s] + (
                            row - size if row >= size else row
                        )
                        filled += 1
                done += _BATCH
    return out


@kernel
def series_sums(
    kind: int, key: int, start: int, stop: int, series: int, length: float, running: Stack
) -> np.ndarray:
    """The sums of one series' resamples: replicates × features.

    `running` is features × (rows + 1) × 2: each cumulative sum, and the rounding error that it
    dropped, so that a run's sum stays accurate when an outlier lies before it.
    """
    size = running.shape[1] - 1
    out = np.zeros((stop - start, len(running)))
    runs = np.empty((2, _BATCH), np.int64)
    for b in range(len(out)):
        stream, filled, done = open_stream(key, start + b, series), 0, 0
        while filled < size:
            _next_runs(kind, stream, done, size, length, runs)
            for r in range(_BATCH):
                runs[1, r] = min(runs[1, r], size - filled)
                filled += runs[1, r]
            for c in range(len(running)):
                total = 0.0
                for r in range(_BATCH):
                    first, end = np.uint64(runs[0, r]), runs[0, r] + runs[1, r]
                    last = np.uint64(min(end, size))
                    dropped = running[c, last, 1] - running[c, first, 1]
                    total += running[c, last, 0] - running[c, first, 0] + dropped
                    if end > size:
                        total += running[c, end - size, 0] + running[c, end - size, 1]
                out[b, c] += total
            done += _BATCH
    return out
