"""The Numba loops, and nothing but them."""
