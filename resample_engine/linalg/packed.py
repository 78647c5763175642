"""Symmetric matrices, packed as their lower triangles, row by row."""

import numpy as np


def pack(matrices: np.ndarray) -> np.ndarray:
    width = matrices.shape[-1]
    flat = matrices.reshape(*matrices.shape[:-2], width * width)
    return flat.take(np.flatnonzero(np.tri(width, dtype=bool)), axis=-1)


def unpack(packed: np.ndarray, width: int) -> np.ndarray:
    index = np.arange(width)
    high, low = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return packed[..., high * (high + 1) // 2 + low]
