"""Small things that many modules do to arrays."""

import numpy as np


def read_only(array: np.ndarray) -> np.ndarray:
    """A view of `array` that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view


def positions_by_code(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the positions in `codes` of each number below `count`, in increasing order."""
    if count <= 16:
        return [(codes == code).nonzero()[0] for code in range(count)]
    ends = np.bincount(codes, minlength=count).cumsum()
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])
