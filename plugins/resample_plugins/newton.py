"""The maximum of a generalized linear model's likelihood, by Newton's method."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .families import Family

MAX_HESSIANS = 60

_DRIFT = 3.0
"""How far a linear predictor may move on one Hessian. A curvature changes by up to exp(that)."""

_ROUGH = 1e-10
"""The error allowed where the Hessian is so ill-conditioned that steps are partly rounding."""


class Point(NamedTuple):
    """Coefficients, and what they give for each row before it is weighted."""

    theta: np.ndarray
    eta: np.ndarray
    score: np.ndarray
    curvature: np.ndarray


class Start(NamedTuple):
    """A point, with the lower Cholesky factor of the Hessian there.

    Attributes
    ----------
    size
        That of the largest Hessian so far.
    singular, clear
        Whether the Hessian is of no use, and whether it surely determines every coefficient.
    """

    point: Point
    factor: np.ndarray
    size: float
    singular: bool
    clear: bool

    @classmethod
    def of(cls, point: Point, hessian: np.ndarray, size: float = 0.0) -> Start:
        from scipy.linalg.lapack import dpocon, dpotrf

        own = float(hessian.diagonal().max())
        factor, failed = dpotrf(hessian.T, lower=True, clean=False)
        if failed or not 0 < own < math.inf:
            return cls(point, factor, size, singular=True, clear=False)
        least, size = own * dpocon(factor, own, uplo="L")[0], max(own, size)
        return cls(point, factor, size, not least > 1e-14 * own, least > 1e-9 * size)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """That of the design `z`, which is columns × rows, and the response `y`.

    Attributes
    ----------
    error
        How far from the maximum any row's linear predictor may be left. By default it is near
        rounding error, so that a replicate that equals the estimate is seen to tie with it.
    """

    family: Family
    z: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    error: float = 1e-13

    def take(self, rows: np.ndarray) -> Likelihood:
        z = self.z.take(rows, axis=1)
        return replace(self, z=z, y=self.y[rows], weights=self.weights[rows])

    def gram(self, values: np.ndarray | float) -> np.ndarray:
        """The design's cross-products, with the rows weighted by `values` too."""
        weights, size = self.weights * values, max(1024, 2**16 // len(self.z))
        pieces = (slice(first, first + size) for first in range(0, len(weights), size))
        empty = np.zeros((len(self.z),) * 2)
        return sum((_gram(self.z[:, rows], weights[rows]) for rows in pieces), empty)

    def at(self, theta: np.ndarray, eta: np.ndarray | None = None) -> Point:
        eta = theta @ self.z if eta is None else eta
        return Point(theta, eta, *self.family.derivatives(eta, self.y))

    def level(self) -> float:
        """The linear predictor of a constant mean."""
        return float(self.family.link(self.y @ self.weights / self.weights.sum()))

    def start(self, point: Point, size: float = 0.0) -> Start:
        return Start.of(point, self.gram(point.curvature), size)

    def maximum(self, start: Start) -> np.ndarray | None:
        """The coefficients, or None if there is no maximum.

        Under separation, steps stay long while the curvature vanishes, so they never converge.
        """
        for _ in range(MAX_HESSIANS):
            found = None if start.singular else self._climb(start)
            if not isinstance(found, Point):
                return found
            start = self.start(found, start.size)
        return None

    def _climb(self, start: Start) -> np.ndarray | Point | None:
        """Steps on one Hessian: to the maximum, or to a point that is worth a new Hessian.

        One that is vanishing serves for one step, or scores rounded to 0 would pass for a maximum.
        """
        from scipy.linalg.lapack import dpotrs

        point, factor, drift, last = start.point, start.factor, 0.0, 0.0
        while drift <= _DRIFT * start.clear:
            step = dpotrs(factor, self.z @ (self.weights * point.score), lower=True)[0]
            change = step @ self.z
            reach = float(np.abs(change / point.eta if self.family.relative else change).max())
            if not math.isfinite(reach):
                return None
            # Each step is about this share of the one before, so the next is the error left.
            rate = reach / last if last else reach
            if reach * rate < (self.error if start.clear else _ROUGH):
                return point.theta + step
            if last and not self._is_quick(reach, rate):
                break
            point = self._moved(point, step, change, reach)
            drift, last = drift + reach, reach
        return point

    def _is_quick(self, reach: float, rate: float) -> bool:
        """Whether to go on, given that a new Hessian costs about √columns steps."""
        return rate < 0.5 and reach * rate ** (2 + math.sqrt(len(self.z))) < self.error

    def _moved(self, point: Point, step: np.ndarray, change: np.ndarray, reach: float) -> Point:
        """The step is halved until it lowers the loss, as it must if short or still downhill."""
        while True:
            moved = self.at(point.theta + step, point.eta + change)
            if reach <= 0.5 or self._is_lower(moved, point, change):
                return moved
            step, change, reach = step / 2, change / 2, reach / 2

    def _is_lower(self, moved: Point, point: Point, change: np.ndarray) -> bool:
        if (self.weights * moved.score) @ change >= 0:
            return True
        after, before = (self.family.loss(p.eta, self.y) @ self.weights for p in (moved, point))
        return bool(after <= before)


def _gram(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if len(z) < 16:  # BLAS's symmetric product is slow on so few columns.
        return (z * weights) @ z.T
    scaled = z * np.sqrt(weights)
    return np.dot(scaled, scaled.T)
