"""Order statistics of resamples, from the sorted data."""

import numpy as np

from ..compiling import Integers, Matrix, Vector, kernel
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


@kernel
def weighted_quantiles(
    values: Vector, rows: Integers, weights: Matrix, levels: Vector
) -> np.ndarray:
    """Quantiles of sorted `values`, which weigh `weights[:, rows]`: replicates × levels.

    Laid end to end, the weights cover 0 to W. A quantile is the mean value over the stretch of
    length 1 that starts at (W - 1) q. With whole weights, that is NumPy's default rule.
    """
    out = np.full((len(weights), len(levels)), np.nan)
    reach = np.empty(len(rows))
    for b in range(len(weights)):
        total = 0.0
        for i in range(len(rows)):
            total += weights[b, np.uint64(rows[i])]
            reach[i] = total
        for j in range(len(levels) if total > 0 else 0):
            span = min(1.0, total)
            low = (total - span) * levels[j]
            i = np.searchsorted(reach, low, "right")
            out[b, j] = values[i]
            while i + 1 < len(rows) and reach[i] < min(low + span, total):
                out[b, j] += (values[i + 1] - values[i]) * (span - (reach[i] - low)) / span
                i += 1
    return out
