"""Kendall's tau-b for each row of a batch, by Knight's (1966) count of inversions."""

from __future__ import annotations

import numpy as np

from ..comparisons.ranks import ranks

_RUN = 16
"""Within runs of this length, all pairs are compared."""


def tau(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    n = x.shape[1]
    shift, pairs = (2 * n).bit_length(), n * (n - 1) / 2
    first, second = ((2 * ranks(values)).astype(np.int64) for values in (x, y))
    both = np.sort(first << shift | second)
    in_x, in_y, in_both = map(_tied_pairs, (both >> shift, np.sort(second), both))
    discordant = _inversions(both & (1 << shift) - 1, 2 * n)
    concordant = pairs - in_x - in_y + in_both - discordant
    return (concordant - discordant) / np.sqrt((pairs - in_x) * (pairs - in_y))


def _tied_pairs(ordered: np.ndarray) -> np.ndarray:
    """Each value ties with those between it and the start of its run."""
    places = np.arange(1, ordered.shape[1])
    starts = np.maximum.accumulate(places * (ordered[:, 1:] != ordered[:, :-1]), axis=1)
    return places.sum() - starts.sum(axis=1)


def _inversions(values: np.ndarray, largest: int) -> np.ndarray:
    """The pairs in each row of which the earlier is the larger. None is above `largest`."""
    count, n = values.shape
    length = max(_RUN, 1 << (n - 1).bit_length())
    keys = np.full((count, length), 2 * largest, np.int32 if largest < 2**29 else np.int64)
    keys[:, :n] = 2 * values
    runs = keys.reshape(count, -1, _RUN).transpose(2, 0, 1).copy()
    within = sum((runs[:i] > runs[i]).sum(axis=0, dtype=np.uint8) for i in range(1, _RUN))
    total, half = np.asarray(within, np.int64).sum(axis=1), _RUN
    while half < length:
        # Merge neighbours. The last bit marks the later one's values, and their places tell how
        # many of the earlier one's they have passed.
        places = np.arange(2 * half, dtype=keys.dtype)
        merged = np.sort(keys.reshape(count, -1, 2 * half) + (places >= half))
        unmoved = int(places[half:].sum()) * merged.shape[1]
        total += unmoved - ((merged & 1) * places).sum(axis=(1, 2))
        half *= 2
    return total
