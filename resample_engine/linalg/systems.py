"""Estimating equations on given rows: what a model must supply, and what follows from that."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .newton import SINGULAR, Linearized, condition, inverses, newton
from .scores import Score

if TYPE_CHECKING:
    from .roots import Root

MAX_TANGENTS = 12

STEP = 1e-5
"""The reach of a central difference, at which its truncation and its rounding are about equal."""


class System:
    """Estimating equations in k parameters θ, on n rows: the rows' weighted scores add up to 0.

    A subclass sets `start` and `report`, and defines `scores`. It gains speed by defining `totals`
    and `linearize` too. It should choose its parameters so that a change of 1 in any of them is
    large enough to change the Jacobian noticeably, or else define `reach`.

    Attributes
    ----------
    start
        The k parameters from which to search when nothing better is known.
    report
        m × k: the reported values are `report` @ θ. A row of NaN marks a value that the rows do
        not determine.
    concave
        Whether the scores are the gradient of a concave function, such as a log-likelihood.
    jacobian_cost
        About how many calls of `totals` take as long as one of `linearize`.
    batch
        How many fits to ask for at once if memory allows, even on so many rows that their weights
        do not fit in the cache.
    limit
        The condition above which the information does not determine the parameters.
    rough_limit
        The condition above which the information from `linearizer` is too rough to be used.
    fragile
        The rows, if any, whose deletion changes other rows' scores so much that it needs a refit.
    smooth
        Whether the root is a smooth function of the weights. If not, `scores` is a smoothed
        stand-in, whose influence serves an interval better than the jackknife does.
    """

    start: np.ndarray
    report: np.ndarray
    concave: bool = False
    jacobian_cost: float = 4.0
    batch: int = 1
    limit: float = SINGULAR
    rough_limit: float = SINGULAR
    fragile: np.ndarray = np.empty(0, int)
    smooth: bool = True

    def scores(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's scores, n × k, before they are multiplied by its weight."""
        raise NotImplementedError

    def totals(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sums of the scores, B × k, for B × k `thetas` and B × n `weights`."""
        return np.array([weighted_sum(self.scores(t, w), w) for t, w in zip(thetas, weights)])

    def linearize(self, thetas: np.ndarray, weights: np.ndarray) -> Linearized:
        """The `totals`, and the B × k × k information, which is minus their Jacobian."""
        return self.totals(thetas, weights), -self.slopes(lambda t: self.totals(t, weights), thetas)

    def linearizer(self, theta: np.ndarray) -> Callable[[np.ndarray], Linearized]:
        """`linearize` at one point, as a function of the weights. It may be prepared for speed.

        Its information only guides the search, so it may be rough.
        """
        return lambda weights: self.linearize(np.tile(theta, (len(weights), 1)), weights)

    def reach(self, steps: np.ndarray) -> np.ndarray:
        """How far each of B × k `steps` goes. A reach of 1 may change the Jacobian e-fold."""
        return np.abs(steps).max(axis=1)

    def values(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The reported values, B × m."""
        return thetas @ self.report.T

    def solve(self, weights: np.ndarray, start: np.ndarray | None = None, **how: Any) -> np.ndarray:
        """Return the root under each row of B × n `weights`, or a row of NaN if none is found.

        The keywords are those of `newton`.
        """
        weights = np.ascontiguousarray(weights, float)
        how.setdefault("limit", self.limit)
        return newton(self, weights, self.start if start is None else start, **how)

    def on(self, rows: np.ndarray, root: Root) -> System | None:
        """The system on some of its rows, if that should start from `root`. None builds it anew."""
        return None

    def bend(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivatives of the information, k × k × k, with the parameter on the last axis."""
        return self.slopes(lambda t: self.information(t, weights), theta, 100 * STEP)

    def information(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.linearize(theta[None], weights[None])[1][0]

    def condition(self, theta: np.ndarray, weights: np.ndarray) -> float:
        """The condition of the information, on the scale of the `limit` of `solve`."""
        information = self.information(theta, weights)[None]
        return float(condition(information, inverses(information))[0])

    def influence(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """How far a unit of each row's weight moves each reported value, n × m."""
        inverse = inverses(self.information(theta, weights)[None])[0]
        scores = np.where(weights[:, None] > 0, self.scores(theta, weights), 0)
        return scores @ inverse.T @ self.gradient(theta, weights).T

    def gradient(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivatives of the reported values by the parameters, m × k."""
        return self.report

    def slopes(
        self, function: Callable[[np.ndarray], np.ndarray], at: np.ndarray, reach: float = STEP
    ) -> np.ndarray:
        """The derivatives of a function of θ, by central differences, along a new last axis."""
        axes = np.eye(at.shape[-1])
        sizes = reach / self.reach(axes)
        ends = (function(at + h * axis) - function(at - h * axis) for h, axis in zip(sizes, axes))
        return np.stack(list(ends), axis=-1) / (2 * sizes)

    def restricted(self, j: int, value: float, theta: np.ndarray, weights: np.ndarray) -> Score:
        """The score for the reported value j, at the fit that holds it at `value`.

        `theta` is the fit with no restriction. The score is NaN if there is no restricted fit.
        A value that is not linear in θ is held through its tangent, at each fit in turn.
        """
        for attempt in range(MAX_TANGENTS):
            distance = value - self.values(theta[None], weights[None])[0, j]
            null = Restriction(self, j, distance, theta, weights)
            if attempt and not self.reach((null.origin - theta)[None])[0] > 1e-8:
                break
            theta = null.root(weights)
        return self.score_at(theta, weights, null)

    def score_at(self, theta: np.ndarray, weights: np.ndarray, null: Restriction) -> Score:
        """The score for the value that `null` holds, at the restricted fit `theta`."""
        information = self.information(theta, weights)
        combination = null.held @ inverses(information[None])[0]
        scores = self.scores(theta, weights) * weights[:, None]
        if not null.free.size:
            return Score.of_units(scores @ combination, scores[:, :0], scores[:, :0])
        others = inverses((null.kept.T @ information @ null.free)[None])[0] @ null.kept.T
        slopes = self.slopes(lambda t: self.scores(t, weights) @ combination * weights, theta)
        return Score.of_units(scores @ combination, scores @ others.T, -slopes @ null.free)


class Restriction(System):
    """A system whose value at `position` is held `distance` from where `theta` has it.

    Attributes
    ----------
    held
        The combination of the parameters that is held: the value's gradient.
    free, kept
        k × (k - 1): the directions in which θ may move, and the combinations of the equations that
        still hold.
    """

    def __init__(
        self,
        system: System,
        position: int,
        distance: float,
        theta: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.system, self.concave, self.jacobian_cost = system, system.concave, system.jacobian_cost
        self.rough_limit = system.rough_limit
        self.position = position
        self.held = held = system.gradient(theta, weights)[position]
        self.free = self.kept = np.linalg.qr(held[:, None], "complete")[0][:, 1:]
        information = system.information(theta, weights)
        inverse = inverses(information[None])[0]
        towards, size = inverse @ held, held @ held
        self.origin = theta + held * distance / size
        # Equations may come in another order than their parameters, so that the one to drop is not
        # this one's own. The product below is at least 1 for a gradient.
        if not abs(held @ towards * (held @ information @ held)) > 0.5 * size**2:
            self.kept = inverse.T @ self.free
        self.starts = [np.zeros(len(theta) - 1), (system.start - self.origin) @ self.free]
        if system.concave:
            guess = theta + towards * distance / (held @ towards)
            self.starts.insert(0, (guess - self.origin) @ self.free)

    def root(self, weights: np.ndarray) -> np.ndarray:
        if not self.free.size:
            return self.origin
        for start in self.starts:
            if np.isfinite(found := self.solve(weights[None], start)).all():
                break
        return self._whole(found)[0]

    def totals(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.system.totals(self._whole(thetas), weights) @ self.kept

    def linearize(self, thetas: np.ndarray, weights: np.ndarray) -> Linearized:
        totals, information = self.system.linearize(self._whole(thetas), weights)
        return totals @ self.kept, self.kept.T @ information @ self.free

    def reach(self, steps: np.ndarray) -> np.ndarray:
        return self.system.reach(steps @ self.free.T)

    def _whole(self, thetas: np.ndarray) -> np.ndarray:
        return self.origin + thetas @ self.free.T


def weighted_sum(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights` @ `rows`, in which a row with no weight counts for nothing even if it is NaN."""
    total = weights @ rows
    return total if np.isfinite(total).all() else weights[weights > 0] @ rows[weights > 0]
