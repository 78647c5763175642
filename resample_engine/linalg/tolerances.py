"""The tolerances of least squares and of sums, each with its reason. A float has 16 digits."""

CANCELLATION = 1e-6
"""A result this much smaller than the sums behind it has ten digits left at most, so it is
computed again from the rows."""

ROUNDING = 1e-14
"""The share of a fit's size that rounding can leave in it: about fifty units in the last place.
Smaller coefficients and residuals are taken to be 0, or a perfect fit would have a t of 10¹⁵."""

COLLINEAR = 1e-11
"""A column is aliased if no more than this share of it lies outside the earlier ones. Rounding
leaves about 1e-15 there, and a real direction this weak would keep only five digits."""

NULL_ENTRY = 1e-9
"""An entry of a null vector under this share of its largest is rounding error, and is set to 0."""

ESTIMABLE = 1e-7
"""A combination of coefficients is estimable if no more than this share of it lies in the null
space. It is looser than NULL_ENTRY, so that a null vector's own error cannot decide."""

FULL_LEVERAGE = 1e-10
"""A unit whose leverage is this near 1 is fitted exactly whatever its response. The margin covers
the rounding in a sum of up to a million squares."""

SINGULAR = 1e-20
"""A squared length this much smaller than the one that it came from is a length of 1e-10, which
is too near rounding error to divide by."""
