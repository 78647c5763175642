"""The root of a system on all the data, and the roots under other weights that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..caching import cached_property
from . import sandwich
from .newton import EXACT, Linearized, inverses
from .systems import STEP, System

MANY_ROWS = 2000
"""With more rows than this, replicates seldom tie, and they are solved to `TOLERANCE`."""

TOLERANCE = 1e-8
"""A bound on any row's error. The coefficients' errors are some ten to a hundred times smaller."""

MOST_BENT = 64
"""With more parameters than this, the information's derivatives cost more than they save."""

SMALL_SHARE = 0.01
"""A deletion is expanded in a series only if each term is at most this share of the one before."""


@dataclass(frozen=True, eq=False)
class Root:
    """The solution `theta` of `system`, for rows with these `counts`. It is NaN if there is none.

    Attributes
    ----------
    clusters
        Each row's cluster as a code, if the rows have any.
    sampling
        The rows' sampling weights, if any. The sandwich squares these, and not the counts.
    """

    system: System
    counts: np.ndarray
    theta: np.ndarray
    clusters: np.ndarray | None = None
    sampling: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        system: System,
        counts: np.ndarray,
        clusters: np.ndarray | None = None,
        sampling: np.ndarray | None = None,
    ) -> Root:
        root = cls(system, counts, system.start, clusters, sampling)
        return replace(root, theta=system.solve(root.weights[None])[0]) if root.theta.size else root

    def weigh(self, counts: np.ndarray) -> np.ndarray:
        """Return the weights that the system gives to rows with these `counts`."""
        return counts if self.sampling is None else counts * self.sampling

    @cached_property
    def weights(self) -> np.ndarray:
        return self.weigh(self.counts)

    @property
    def found(self) -> bool:
        return bool(self.theta.size and np.isfinite(self.theta).all())

    def values(self) -> np.ndarray:
        if not self.found:
            return np.full(len(self.system.report), np.nan)
        return self.system.values(self.theta[None], self.weights[None])[0]

    def influence(self) -> np.ndarray:
        """How far one more copy of each row moves each value, n × m."""
        if not self.found:
            return np.full((len(self.weights), len(self.system.report)), np.nan)
        return self.weigh(self.system.influence(self.theta, self.weights).T).T

    def standard_errors(self) -> np.ndarray:
        """The sandwich standard errors: HC0, or for G clusters CR0 times √(G / (G - 1))."""
        influence, codes = self.influence().T, self.clusters
        if codes is None:
            return sandwich.standard_errors(influence, self.counts)
        copies = np.zeros(codes.max() + 1)
        copies[codes] = self.counts
        errors = sandwich.standard_errors(
            sandwich.by_cluster(influence, codes, len(copies)), copies
        )
        return errors * np.sqrt(copies.sum() / (copies.sum() - 1))

    def information_by(self, by_unit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray | None:
        """Each unit's information, units × k × k, if their sum is symmetric and definite.

        `by_unit` adds up the rows of an array within each unit.
        """
        parts = self.system.slopes(lambda at: by_unit(self._terms(at)), self.theta)
        total = parts.sum(axis=0)
        sizes, sign = np.sqrt(np.abs(total.diagonal())), np.sign(total[0, 0])
        total = sign * total / np.outer(sizes, sizes)
        if not np.allclose(total, total.T, 0, 1e-6) or np.linalg.eigvalsh(total)[0] < 1e-9:
            return None
        return sign * (parts + parts.mT) / 2

    def reweighted(self, weights: np.ndarray) -> np.ndarray:
        """The roots under B × n other weights, from a warm start. One that is in doubt is NaN."""
        return self.system.solve(
            weights,
            self.theta,
            tolerance=EXACT if weights.shape[1] <= MANY_ROWS else TOLERANCE,
            limit=self.limit,
            first=self._linearizer(weights),
            bend=self._bend,
            jacobians=12,
        )

    def deleted(self, by_unit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The values without each unit, to second order and with no refits.

        `by_unit` adds up the rows of an array within each unit. A unit that weighs too much for
        the series to be trusted gets NaN.
        """
        system, theta, weights = self.system, self.theta, self.weights
        inverse = inverses(system.information(theta, weights)[None])[0]

        def moves(at: np.ndarray) -> np.ndarray:
            return by_unit(self._terms(at)) @ inverse.T

        first = -moves(theta)
        second, leverage = np.zeros_like(first), np.zeros(len(first))
        axes = np.eye(len(theta))
        for j, step in enumerate(STEP / system.reach(axes)):
            ahead, behind = theta + step * axes[j], theta - step * axes[j]
            own = (moves(behind) - moves(ahead)) / (2 * step)
            change = system.information(ahead, weights) - system.information(behind, weights)
            second += (own - first @ (inverse @ change).T / (4 * step)) * first[:, j, None]
            leverage += own[:, j]
        small = np.vecdot(second, second) <= SMALL_SHARE**2 * np.vecdot(first, first)
        small &= np.abs(leverage) <= SMALL_SHARE
        linear = by_unit(self.influence() * self.counts[:, None])
        values = self.values() - linear + second @ system.gradient(theta, weights).T
        return np.where(small[:, None], values, np.nan)

    @cached_property
    def limit(self) -> float:
        """A resample whose Jacobian has a condition above this has probably lost some rank."""
        return min(self.system.limit, 1e4 * self.system.condition(self.theta, self.weights))

    def _terms(self, theta: np.ndarray) -> np.ndarray:
        """Return each row's weighted scores. A row with no weight may have undefined ones."""
        weights = self.weights[:, None]
        scores = np.where(weights > 0, self.system.scores(theta, self.weights), 0)
        return np.multiply(scores, weights, order="C")

    @cached_property
    def _linearizer(self) -> Callable[[np.ndarray], Linearized]:
        return self.system.linearizer(self.theta)

    @cached_property
    def _bend(self) -> np.ndarray | None:
        return self.system.bend(self.theta, self.weights) if len(self.theta) <= MOST_BENT else None
