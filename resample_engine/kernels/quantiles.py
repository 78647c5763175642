"""Order statistics of resamples, from the sorted data."""

import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, Vector, kernel, summing
from .random import beta, draws_to_left, open_stream


@kernel
def level_sizes(key: int, start: int, stop: int, sizes: Integers) -> np.ndarray:
    """How many of a resample's rows come from levels of these sizes: levels × replicates."""
    out = np.empty((len(sizes), stop - start), np.int64)
    for b in range(stop - start):
        left = others = float(sizes.sum())
        for g in range(len(sizes)):
            others -= sizes[g]
            stream, own = open_stream(key, start + b, g), float(sizes[g])
            out[g, b] = draws_to_left(stream, left, own, others, True) if others else left
            left -= out[g, b]
    return out


@kernel
def uniform_order_statistics(
    key: int, start: int, sizes: Integers, ranks: IntegerMatrix
) -> np.ndarray:
    """Each replicate's order statistics with the given ranks (from 0) among its uniforms.

    Given one, those above it are uniform above it, so the next is a beta share of what is left.
    """
    out, order = np.empty(ranks.shape), np.arange(ranks.shape[1])
    for b in range(len(out)):
        reached, passed, drawn = 0.0, -1, 0
        for last in range(len(order)):  # The last replicate's order needs little mending.
            place = last
            while place and ranks[b, order[place - 1]] > ranks[b, order[place]]:
                order[place - 1], order[place] = order[place], order[place - 1]
                place -= 1
        for j in order:
            rank = ranks[b, j]
            if rank > passed and sizes[b]:
                stream = open_stream(key, start + b, drawn)
                reached += (1 - reached) * beta(
                    stream, float(rank - passed), float(sizes[b] - rank)
                )
                passed, drawn = rank, drawn + 1
            out[b, j] = reached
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
