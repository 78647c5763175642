"""Room for kernels to work in."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from ..compat import reinterpreted_array
from ..compiling import helper


@intrinsic
def viewed(context: Any, array: Any, dtype: Any) -> Any:
    """Return `array.view(dtype)` of a contiguous vector. Numba's own takes long to compile."""
    if array.ndim == 1 and array.layout == "C":
        return numba.types.Array(dtype.instance_type, 1, "C")(array, dtype), reinterpreted_array


@helper
def aligned(size: int) -> np.ndarray:
    """Return memory that starts on a cache line, so that no SIMD load straddles two."""
    memory = np.empty(size + 8)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + size]
