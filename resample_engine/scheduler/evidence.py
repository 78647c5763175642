"""Decides whether stored values came from the computation at hand, by computing a few again.

A digest of a function's code cannot see everything that the function reads. So checkpoints,
batches and `extend` also ask for this evidence before they build on stored work.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..errors import InputError

MOST_CHECKED = 16
SPREAD_TOLERANCE = 1e-9
"""Another BLAS or solver may move a value by this share of the values' spread."""
ROUNDING_TOLERANCE = 1e-13
"""Rounding may move a value by this share of its size, however small the spread is."""
ATTEMPTS, NOISE_FACTOR = 8, 10
"""A function with unseeded random numbers is tried this often. It may differ from what is stored
by this multiple of the range by which it differs from itself."""

CHANGED = (
    "Something that the function reads has changed, such as a global variable or a file, or the "
    "function draws random numbers without a seed"
)


def n_checked(n_stored: int) -> int:
    """Return how many of the stored units to compute again."""
    return min(n_stored, MOST_CHECKED, max(2, n_stored // 8))


def check_unchanged(stored: np.ndarray, compute: Callable[[], np.ndarray], action: str) -> None:
    """Refuse further work on a result whose `stored` values do not come out as before."""
    if not reproduces(stored, compute):
        raise InputError(
            f"This result cannot {action}, because its values do not come out as before. "
            f"{CHANGED}. Undo the change, or run the call again."
        )


def reproduces(
    stored: np.ndarray, compute: Callable[[], np.ndarray], attempts: int = ATTEMPTS
) -> bool:
    """Return whether `compute()` gives `stored` again. Both have units on their first axis."""
    shape, stored = stored.shape, stored.astype(float)
    low = high = np.full(shape, np.nan)
    matched = np.zeros(shape, bool)
    with np.errstate(all="ignore"):
        finite = np.where(np.isfinite(stored), stored, np.nan)
        spread = np.fmax.reduce(finite) - np.fmin.reduce(finite)
        tolerance = SPREAD_TOLERANCE * np.where(spread > 0, spread, abs(finite))
        tolerance += ROUNDING_TOLERANCE * abs(finite)
        for _ in range(attempts):
            if (fresh := np.asarray(compute(), float)).shape != shape:
                return False
            low, high = np.fmin(low, fresh), np.fmax(high, fresh)
            noise = np.nan_to_num(np.fmax.reduce(high - low), posinf=0)
            matched |= abs(fresh - stored) <= tolerance + NOISE_FACTOR * noise
            matched |= (fresh == stored) | (np.isnan(fresh) & np.isnan(stored))
            matched |= (noise > 0) & np.isnan(finite)  # A random function may fail at random.
            if matched.all():
                return True
    return False
