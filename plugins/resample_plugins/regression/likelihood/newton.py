"""The maximum of a generalized linear model's likelihood, by Newton's method."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from . import passes
from .families import Family

MAX_HESSIANS = 60

EXACT = 1e-13
"""An error so near rounding that a replicate that equals the estimate is seen to tie with it."""

_DRIFT = 3.0
"""How far a linear predictor may move on one Hessian. A curvature changes by up to exp(that)."""

_ROUGH = 1e-10
"""The error allowed where the Hessian is so ill-conditioned that steps are partly rounding."""


_SLACK = 0.02
"""The most of a step that a rough Hessian may leave undone."""

_NARROW = 16
"""On fewer columns, BLAS's symmetric product is slower than a plain loop."""

_SINGLE = 5e-7
"""About the error of a Hessian in single precision, for its size."""


Secant = tuple[np.ndarray, np.ndarray]
"""A step, and how far the gradient fell along it."""


class Point(NamedTuple):
    """Coefficients, the gradient there, and what they give for each row before it is weighted.

    Attributes
    ----------
    gain
        How far the step to here moved the linear predictors, for its length. 0 if none did.
    """

    theta: np.ndarray
    gradient: np.ndarray
    rows: np.ndarray
    gain: float = 0.0

    @property
    def eta(self) -> np.ndarray:
        return self.rows[0]

    @property
    def score(self) -> np.ndarray:
        return self.rows[1]

    @property
    def curvature(self) -> np.ndarray:
        return self.rows[2]


class Start(NamedTuple):
    """A point, with the lower Cholesky factor of the Hessian there.

    Attributes
    ----------
    least, size
        About its smallest eigenvalue, or 0 if it is of no use; and the largest Hessian's size.
    slack
        The share of a step that the Hessian's own error may leave undone.
    """

    point: Point
    factor: np.ndarray
    least: float
    size: float
    slack: float

    @classmethod
    def of(cls, point: Point, hessian: np.ndarray, size: float, error: float = 0.0) -> Start:
        own = float(hessian.diagonal().max())
        factor, failed = lapack.dpotrf(hessian.T, lower=True, clean=False)
        share = 0 if failed or not 0 < own < math.inf else lapack.dpocon(factor, own, uplo="L")[0]
        if not share > 1e-14:
            return cls(point, factor, 0.0, size, 1.0)
        size = max(own, size)
        return cls(point, factor, share * own, size, error * size / (share * own))

    def step(self, gradient: np.ndarray, secants: Sequence[Secant] = ()) -> np.ndarray:
        """Newton's step, corrected by the steps since this Hessian (BFGS; Nocedal, 1980)."""
        if not secants:
            return lapack.dpotrs(self.factor, gradient, lower=True)[0]
        *earlier, (moved, fall) = secants
        if not (curve := moved.dot(fall)) > 0:
            return self.step(gradient, earlier)
        along = moved.dot(gradient) / curve
        step = self.step(gradient - along * fall, earlier)
        return step + (along - fall.dot(step) / curve) * moved

    @property
    def clear(self) -> bool:
        """Whether the Hessian surely determines every coefficient."""
        return self.least > 1e-9 * self.size


@dataclass(frozen=True, eq=False)
class Likelihood:
    """That of the design `z`, which is columns × rows, and the response `y`.

    Attributes
    ----------
    error
        How far from the maximum any row's linear predictor may be left.
    """

    family: Family
    z: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    error: float = EXACT

    def take(self, rows: np.ndarray) -> Likelihood:
        z = self.z.take(rows, axis=1)
        return replace(self, z=z, y=self.y[rows], weights=self.weights[rows])

    def gram(self, values: np.ndarray, precision: type = np.float64) -> np.ndarray:
        """The design's cross-products, with the rows weighted by `values` too."""
        if len(self.z) < _NARROW:
            return passes.narrow_gram(self.z, self.weights, values)
        total, size = np.zeros((len(self.z),) * 2), max(1024, 2**16 // len(self.z))
        for first in range(0, len(values), size):
            rows = slice(first, first + size)
            if (weights := self.weights[rows]).any():
                roots = np.sqrt(np.where(weights > 0, weights * values[rows], 0), dtype=precision)
                scaled: np.ndarray = self.z[:, rows].astype(precision)
                scaled *= roots
                total += np.dot(scaled, scaled.T)
        return total

    def at(self, theta: np.ndarray) -> Point:
        rows, gradient, _ = self._pass(np.zeros(len(self.y)), theta)
        return Point(theta, gradient, rows)

    def level(self) -> float:
        """The linear predictor of a constant mean."""
        return float(self.family.link(self.y @ self.weights / self.weights.sum()))

    def start(
        self, point: Point, last: Start | None = None, rough: np.ndarray | None = None
    ) -> Start:
        """A `rough` Hessian, or one in single precision, serves if it is far from singular."""
        size = last.size if last else 0.0
        promising = last is None or last.least * _SLACK > _SINGLE * size
        if rough is None and promising and len(self.z) >= _NARROW:
            rough = self.gram(point.curvature, np.float32)
        if rough is not None and (start := Start.of(point, rough, size, _SINGLE)).slack < _SLACK:
            return start
        return Start.of(point, self.gram(point.curvature), size)

    def maximum(self, start: Start) -> np.ndarray | None:
        """The coefficients, or None if there is no maximum.

        Under separation, steps stay long while the curvature vanishes, so they never converge.
        """
        for _ in range(MAX_HESSIANS):
            found = self._climb(start) if start.least else None
            if not isinstance(found, Point):
                return found
            start = self.start(found, start)
        return None

    def _climb(self, start: Start) -> np.ndarray | Point | None:
        """Steps on one Hessian: to the maximum, or to a point that is worth a new Hessian.

        One that is vanishing serves for one step, or scores rounded to 0 would pass for a maximum.
        """
        point, clear, drift, last = start.point, start.clear, 0.0, 0.0
        secants: list[Secant] = []
        while drift <= _DRIFT * clear:
            step = start.step(point.gradient, secants)
            length = math.sqrt(abs(step.dot(point.gradient)))
            if not math.isfinite(length):
                return None
            # Each step is about `rate` times the one before, so the next is the error left. Judging
            # that by the last step's gain saves a pass. Without one, it is judged after the pass.
            if clear and (expected := point.gain * length):
                rate = length / last if last else max(expected, start.slack)
                if 2 * expected * rate < self.error:
                    return point.theta + step
                if last and not self._is_quick(expected, rate):
                    break
            rows, gradient, reach = self._pass(point.eta, step)
            if not math.isfinite(reach):
                return None
            if not last and reach * max(reach, start.slack) < (self.error if clear else _ROUGH):
                return point.theta + step
            moved = Point(point.theta + step, gradient, rows, reach / length if length else 0.0)
            moved, share = self._downhill(point, moved, step, reach)
            secants.append((moved.theta - point.theta, point.gradient - moved.gradient))
            point, drift, last = moved, drift + reach * share, length * share
        return point

    def _is_quick(self, reach: float, rate: float) -> bool:
        """Whether to go on, given that a new Hessian costs about √columns steps."""
        return rate < 0.5 and reach * rate ** math.sqrt(len(self.z)) < self.error

    def _downhill(
        self, point: Point, moved: Point, step: np.ndarray, reach: float
    ) -> tuple[Point, float]:
        """The step is halved until it lowers the loss, as it must if short or still downhill."""
        share = 1.0
        while reach * share > 0.5 and not (
            moved.gradient @ step >= 0 or self._loss(moved) <= self._loss(point)
        ):
            share /= 2
            moved = self.at(point.theta + share * step)._replace(gain=moved.gain)
        return moved, share

    def _loss(self, point: Point) -> float:
        losses = self.family.loss(point.eta, self.y)
        return float(np.where(self.weights > 0, losses, 0) @ self.weights)

    def _pass(self, eta: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return passes.advance(self.family.code, self.z, self.y, self.weights, eta, step)
