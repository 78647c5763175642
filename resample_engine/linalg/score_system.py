"""The system of a form that gives only its `score`, and perhaps its `jacobian`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import InputError
from .newton import Linearized
from .roots import Root
from .systems import System, weighted_sum

Function = Callable[[np.ndarray, np.ndarray], Any]

MOST_KEPT = 2**24
"""Each row's Jacobian at the estimate is kept only if they hold no more numbers than this."""


class ScoreSystem(System):
    """The equations of `score(rows, theta)`, with each parameter measured in its own `scale`.

    Each score is multiplied by its parameter's scale, so that a gradient stays one.
    """

    def __init__(
        self,
        name: str,
        score: Function,
        jacobian: Function | None,
        rows: np.ndarray,
        start: np.ndarray,
        scale: np.ndarray,
    ) -> None:
        self.name, self.score, self.jacobian, self.rows = name, score, jacobian, rows
        self.scale, self.start, self.report = scale, start / scale, np.diag(scale)
        self.jacobian_cost = 2 * len(start)
        if jacobian is None:
            self.limit = 1e9  # Differences keep only about ten digits.

    @classmethod
    def of(
        cls, name: str, score: Function, jacobian: Function | None, rows: np.ndarray, start: Any
    ) -> ScoreSystem:
        """Find the parameters' scales, and start the system from its root if it has one.

        The scales at `start` may be far from those at the root, so they are found twice.
        """
        start, ones = np.array(start, float).reshape(-1), np.ones(len(rows))
        system = cls(name, score, jacobian, rows, start, np.ones(len(start)))
        if not np.isfinite(system.scores(start, ones)).all():
            raise InputError(
                f"The score of {name} is infinite or undefined at start={start.tolist()}. "
                "Start from values at which every row has a finite score."
            )
        for _ in range(2):
            system = cls(name, score, jacobian, rows, start, system._scales(start))
            if not np.isfinite(found := system.solve(ones[None], tolerance=1e-6)[0]).all():
                return system
            start = found * system.scale
        return cls(name, score, jacobian, rows, start, system._scales(start))

    def scores(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._called("score", self.score, theta * self.scale, 1) * self.scale

    def totals(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scores = (self._called("score", self.score, theta, 1) for theta in thetas * self.scale)
        return np.array([*map(weighted_sum, scores, weights)]) * self.scale

    def on(self, rows: np.ndarray, root: Root) -> System | None:
        """Equations may have several roots, so a resample's is the one next to the data's."""
        if not root.found:
            return None
        other = copy.copy(self)
        other.rows, other.start, other.limit = rows, root.theta, root.limit
        return other

    def linearize(self, thetas: np.ndarray, weights: np.ndarray) -> Linearized:
        if self.jacobian is None:
            return super().linearize(thetas, weights)
        sums = [weighted_sum(self._row_information(t), w) for t, w in zip(thetas, weights)]
        return self.totals(thetas, weights), np.reshape(sums, (*thetas.shape, -1))

    def linearizer(self, theta: np.ndarray) -> Callable[[np.ndarray], Linearized]:
        n, k = len(self.rows), len(theta)
        if n * k * k > MOST_KEPT:
            return super().linearizer(theta)
        scores, information = self.scores(theta, np.ones(n)), self._row_information(theta)
        return lambda weights: (weights @ scores, (weights @ information).reshape(-1, k, k))

    def _row_information(self, theta: np.ndarray) -> np.ndarray:
        """Minus each row's Jacobian, n × k²."""
        if self.jacobian is None:
            slopes = self.slopes(lambda t: self.scores(t, np.ones(len(self.rows))), theta)
        else:
            slopes = self._called("jacobian", self.jacobian, theta * self.scale, 2)
            slopes = slopes * np.outer(self.scale, self.scale)
        return -slopes.reshape(len(self.rows), -1)

    def _scales(self, at: np.ndarray) -> np.ndarray:
        """For each parameter, about the least change that moves some score by its own size."""
        here = self._called("score", self.score, at, 1).copy()
        sizes, scales = np.abs(here).mean(axis=0), np.maximum(np.abs(at), 1.0)
        for j, axis in enumerate(np.eye(len(at))):
            for _ in range(40):
                moved = self._called("score", self.score, at + 1e-3 * scales[j] * axis, 1) - here
                changes = np.abs(moved).mean(axis=0)
                change = 1e3 * (changes[sizes > 0] / sizes[sizes > 0]).max(initial=0)
                if 0.5 < change < 2 or not sizes.any():
                    break
                scales[j] /= np.clip(np.nan_to_num(change, nan=np.inf), 1e-2, 1e2)
        # After a perfect fit, the scores' sizes are only rounding error.
        return np.maximum(scales, 1e-4 * np.abs(at))

    @np.errstate(all="ignore")
    def _called(self, field: str, function: Function, theta: np.ndarray, axes: int) -> np.ndarray:
        output, shape = (
            np.asarray(function(self.rows, theta), float),
            (len(self.rows), *[len(theta)] * axes),
        )
        if output.shape != shape and not (len(theta) == 1 and output.shape == shape[:1]):
            raise InputError(
                f"The {field} of {self.name} returned the shape {output.shape}. With {shape[0]:,} "
                f"rows and {len(theta)} values in start, it must return the shape {shape}."
            )
        return output.reshape(shape)
