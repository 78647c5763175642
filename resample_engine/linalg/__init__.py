"""Least squares: one conditioning, one rank rule, one solver and one sandwich.

The names here are public, as `rs.linalg`, so that plugins decide rank as the engine does.
"""

from .effects import Effects as Effects
from .qr import determined as determined
from .qr import estimable as estimable
from .qr import orthonormal as orthonormal
