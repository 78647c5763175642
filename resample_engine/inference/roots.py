"""Root finding for the ends of intervals. Importing SciPy's would take longer than most runs."""

from __future__ import annotations

from collections.abc import Callable


def root(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a continuous, monotone `function` is 0, or the nearer end if it is not 0 between them.

    This is the Illinois variant of the rule of false position.
    """
    at_low, at_high = float(function(low)), float(function(high))
    if (at_low > 0) == (at_high > 0) or not at_low:
        return low if abs(at_low) <= abs(at_high) else high
    for _ in range(200):
        point = high - at_high * (high - low) / (at_high - at_low)
        if not at_high or abs(high - low) <= 1e-13 * abs(point):
            break
        value = float(function(point))
        if (value > 0) == (at_high > 0):
            at_low /= 2
        else:
            low, at_low = high, at_high
        high, at_high = point, value
    return high
