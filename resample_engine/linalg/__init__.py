"""One conditioning, rank rule and sandwich, with solvers of least squares and of equations.

The names here are public, as `rs.linalg`, so that plugins decide rank as the engine does.
"""

from ..kernels.least_squares import ALIASED as ALIASED
from .effects import Effects as Effects
from .newton import inverses as inverses
from .normal import determined as determined
from .normal import least_squares as least_squares
from .predictors import Conditioned as Conditioned
from .predictors import LinearPredictor as LinearPredictor
from .qr import estimable as estimable
from .qr import orthonormal as orthonormal
from .roots import Root as Root
from .scores import Score as Score
from .systems import Restriction as Restriction
from .systems import System as System
