"""When two values of a statistic differ by rounding error alone."""

from __future__ import annotations

import math
import sys

import numpy as np

EPSILON = sys.float_info.epsilon


def tie_tolerance(ordered: np.ndarray, observed: float) -> float:
    """How near to `observed` a replicate must be to tie with it.

    `ordered` is the replicates, or a sample of them, sorted. The tolerance follows their spread,
    so it is the same in any units. The spread leaves out a tenth at each end: one huge value,
    such as a t whose denominator nearly vanished, must not turn all the others into ties.
    """
    all_finite = len(ordered) and math.isfinite(ordered[0]) and math.isfinite(ordered[-1])
    finite = ordered if all_finite else ordered[np.isfinite(ordered)]
    if not len(finite) or not math.isfinite(observed):
        return 0.0
    cut = (len(finite) + 5) // 10
    low, high = finite.item(cut), finite.item(-1 - cut)
    size = max(abs(low), abs(high))
    reach = max(high, observed) - min(low, observed)
    if reach <= 1e-12 * size:  # the spread is itself rounding error
        return 1e-11 * size
    if size < _CRUMB and all(map(_is_crumb, (low, high, observed))):
        return 2 * max(map(abs, filter(_is_crumb, [observed, *np.unique(finite).tolist()])))
    return max(1e-11 * reach, 100 * EPSILON * size)


@np.errstate(all="ignore")
def tie_tolerances(ordered: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return `tie_tolerance` for each row of `ordered`. Many ordinary rows are done at once."""
    found, special = np.empty(len(observed)), np.arange(len(observed))
    if len(observed) > 16 and ordered.size:
        cut = (ordered.shape[1] + 5) // 10
        low, high = ordered[:, cut], ordered[:, -1 - cut]
        size = np.maximum(np.abs(low), np.abs(high))
        reach = np.maximum(high, observed) - np.minimum(low, observed)
        found = np.maximum(1e-11 * reach, 100 * EPSILON * size)
        finite = np.isfinite(ordered[:, 0] + ordered[:, -1] + observed)
        special = np.flatnonzero(~(finite & (reach > 1e-12 * size) & (size >= _CRUMB)))
    for j in special.tolist():
        found[j] = tie_tolerance(ordered[j], observed.item(j))
    return found


_CRUMB = 2.0**-42


def _is_crumb(value: float) -> bool:
    """Whether `value` is what is left of subtracting two ordinary numbers that should be equal.

    A statistic that is nearly always 0 has no spread to judge rounding by. But such a remainder
    is tiny and has few significant bits, unlike a real value in tiny units, which has them all.
    """
    few_bits = (math.frexp(value)[0] * 1024).is_integer()
    return value == 0 or (2.0**-70 < abs(value) < _CRUMB and few_bits)
