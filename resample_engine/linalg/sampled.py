"""Estimating equations whose rows have sampling weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .newton import Linearized
from .scores import Score
from .systems import System


class SampledSystem(System):
    """The equations of `system`, with each row's score multiplied by its sampling weight.

    The weights that the methods take still count copies of rows, so the sandwich squares the
    sampling weights and not those counts.
    """

    def __init__(self, system: System, sampling: np.ndarray) -> None:
        self.system, self.sampling = system, sampling
        for name in System.__annotations__:
            setattr(self, name, getattr(system, name))

    def scores(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scores = self.system.scores(theta, weights * self.sampling)
        return np.where(self.sampling[:, None] > 0, scores, 0) * self.sampling[:, None]

    def totals(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.system.totals(thetas, weights * self.sampling)

    def linearize(self, thetas: np.ndarray, weights: np.ndarray) -> Linearized:
        return self.system.linearize(thetas, weights * self.sampling)

    def linearizer(self, theta: np.ndarray) -> Callable[[np.ndarray], Linearized]:
        linearize = self.system.linearizer(theta)
        return lambda weights: linearize(weights * self.sampling)

    def reach(self, steps: np.ndarray) -> np.ndarray:
        return self.system.reach(steps)

    def values(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.system.values(thetas, weights * self.sampling)

    def solve(self, weights: np.ndarray, start: np.ndarray | None = None, **how: Any) -> np.ndarray:
        return self.system.solve(weights * self.sampling, start, **how)

    def bend(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.system.bend(theta, weights * self.sampling)

    def information(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.system.information(theta, weights * self.sampling)

    def condition(self, theta: np.ndarray, weights: np.ndarray) -> float:
        return self.system.condition(theta, weights * self.sampling)

    def influence(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.system.influence(theta, weights * self.sampling) * self.sampling[:, None]

    def gradient(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.system.gradient(theta, weights * self.sampling)

    def restricted(self, j: int, value: float, theta: np.ndarray, weights: np.ndarray) -> Score:
        return self.system.restricted(j, value, theta, weights * self.sampling)
