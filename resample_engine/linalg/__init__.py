"""One conditioning, rank rule and sandwich, with solvers of least squares and of equations.

The names here are public, as `rs.linalg`, so that plugins decide rank as the engine does.
"""

from .conditioned import Conditioned as Conditioned
from .conditioned import LinearPredictor as LinearPredictor
from .effects import Effects as Effects
from .newton import inverses as inverses
from .qr import determined as determined
from .qr import estimable as estimable
from .qr import orthonormal as orthonormal
from .roots import Root as Root
from .scores import Score as Score
from .systems import Restriction as Restriction
from .systems import System as System
