"""Symmetric matrices, packed as their lower triangles, row by row."""

import numpy as np


def pack(matrices: np.ndarray) -> np.ndarray:
    return matrices[..., np.tri(matrices.shape[-1], dtype=bool)]


def unpack(packed: np.ndarray, width: int) -> np.ndarray:
    index = np.arange(width)
    high, low = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return packed[..., high * (high + 1) // 2 + low]
