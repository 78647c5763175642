"""Order statistics of resamples, from the sorted data."""

import numpy as np

from ..compiling import Integers, Matrix, Vector, kernel, summing
from .random import beta, open_stream


@kernel
def uniform_order_statistics(
    key: int, start: int, stop: int, size: int, ranks: Integers
) -> np.ndarray:
    """The order statistics with the given increasing ranks (from 0) among `size` uniforms.

    Given one, those above it are uniform above it, so the next is a beta share of what is left.
    """
    out = np.empty((stop - start, len(ranks)))
    for b in range(len(out)):
        reached, passed = 0.0, -1
        for j in range(len(ranks)):
            stream = open_stream(key, start + b, j)
            reached += (1 - reached) * beta(
                stream, float(ranks[j] - passed), float(size - ranks[j])
            )
            out[b, j], passed = reached, ranks[j]
    return out


@summing
def _weight_of(weights: np.ndarray, units: np.ndarray, counts: np.ndarray) -> float:
    total = 0.0
    for i in range(len(units)):
        total += weights[np.uint64(units[i])] * counts[i]
    return total


@kernel
def weights_below(weights: Matrix, bounds: Integers, units: Integers, counts: Vector) -> np.ndarray:
    """Running totals over stretches of rows: replicates × stretches.

    Stretch s has `counts[i]` rows of `units[i]`, for each i from `bounds[s]` to `bounds[s + 1]`.
    """
    out = np.empty((len(weights), len(bounds) - 1))
    for b in range(len(out)):
        total = 0.0
        for s in range(len(bounds) - 1):
            own = slice(bounds[s], bounds[s + 1])
            total += _weight_of(weights[b], units[own], counts[own])
            out[b, s] = total
    return out


@kernel
def weighted_quantiles(
    values: Vector,
    units: Integers,
    weights: Matrix,
    levels: Vector,
    starts: Integers,
    below: Matrix,
    totals: Vector,
) -> np.ndarray:
    """Quantiles of sorted `values`, which weigh `weights[:, units]`: replicates × levels.

    Laid end to end, the weights cover 0 to W. A quantile is the mean value over the stretch of
    length 1 that starts at (W - 1) q. With whole weights, that is NumPy's default rule. The search
    for level j walks from the row `starts[j]`, which has the weight `below[:, j]` before it.
    """
    out, last = np.full((len(weights), len(levels)), np.nan), len(values) - 1
    for b in range(len(weights)):
        w, span = weights[b], min(1.0, totals[b])
        for j in range(len(levels) if span > 0 else 0):
            low, i, reach = (totals[b] - span) * levels[j], starts[j], below[b, j]
            while reach > low and i > 0:
                i -= 1
                reach -= w[np.uint64(units[i])]
            reach += w[np.uint64(units[i])]
            while i < last and (reach <= low or w[np.uint64(units[i])] == 0):
                i += 1
                reach += w[np.uint64(units[i])]
            found = previous = values[i]
            while i < last and reach < low + span:
                i += 1
                if w[np.uint64(units[i])] > 0:
                    found += (values[i] - previous) * (span - (reach - low)) / span
                    previous, reach = values[i], reach + w[np.uint64(units[i])]
            out[b, j] = found
    return out
