"""Small things that many modules do to arrays."""

import math

import numpy as np


def read_only(array: np.ndarray) -> np.ndarray:
    """A view of `array` that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view


def all_finite(array: np.ndarray) -> bool:
    """A finite sum of squares says so sooner than a test of each float does."""
    flat = array.ravel("K")
    return math.isfinite(np.vdot(flat, flat)) or bool(np.isfinite(flat).all())


def positions_by_code(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the positions in `codes` of each number below `count`, in increasing order."""
    if count <= 16:
        return [(codes == code).nonzero()[0] for code in range(count)]
    ends = np.bincount(codes, minlength=count).cumsum()
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])
