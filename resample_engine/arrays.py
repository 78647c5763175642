"""Small things that many modules do to arrays."""

import numpy as np


def read_only(array: np.ndarray) -> np.ndarray:
    """A view of `array` that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view


def taken(values: np.ndarray | None, places: np.ndarray | slice) -> np.ndarray | None:
    """Return `values` at those places, or None if there are no values."""
    return None if values is None else values[places]


def positions_by_code(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the positions in `codes` of each number below `count`, in increasing order."""
    if count <= 16:
        return [(codes == code).nonzero()[0] for code in range(count)]
    ends = np.bincount(codes, minlength=count).cumsum()
    return np.split(stable_order(codes, count), ends[:-1])


def stable_order(codes: np.ndarray, count: int) -> np.ndarray:
    """The positions that sort codes below `count`. NumPy sorts 16-bit keys in linear time."""
    return np.argsort(codes.astype(np.uint16) if count <= 2**16 else codes, kind="stable")


def sorting_order(columns: np.ndarray) -> np.ndarray:
    """The positions that sort each row of `columns`, with ties in the order that they came in.

    The order of ties would otherwise depend on the processor, and with it a seed's resamples. This
    is several times as quick as NumPy's stable sort.
    """
    order, n = columns.argsort(), columns.shape[1]
    ordered = np.take_along_axis(columns, order, axis=1)
    rises = ordered[:, 1:] != ordered[:, :-1]
    if rises.all():
        return order
    order[:, 1:] += rises.cumsum(axis=1) * n
    order.sort()
    return order % n
