"""Fits of many responses on one design, which is factored once.

Products over the rows use `np.dot` or a kernel. The `@` operator keeps the GIL when its result is
small, however long the rows are.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..caching import cached_property
from ..data.columns import Labels
from ..errors import InputError
from ..kernels.least_squares import centred, subtract_from
from .conditioning import Coordinates, Regression
from .qr import Factored
from .sandwich import by_cluster, cluster_factor, inflation, standard_errors
from .tolerances import CANCELLATION, FULL_LEVERAGE, ROUNDING, SINGULAR

MAX_NUMBERS = 2**25
"""The most numbers in dummies, or in the clusters' sums, that a shortcut may hold."""


def squares(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows)


def explained_share(values: np.ndarray, project: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """R² of each row of `values`. `project` gives rows' coordinates in an orthonormal design."""
    deviations, mean, total = centred(np.ascontiguousarray(values, float))
    varies = total > values.shape[1] * (100 * ROUNDING * mean) ** 2
    return np.where(varies, squares(project(deviations)) / total, np.nan)


class ClassicalErrors:
    """What a `Fit` derives from its other attributes."""

    rss: np.ndarray
    n: np.ndarray
    rank: np.ndarray
    loadings: np.ndarray

    @property
    def unscaled_covariance(self) -> np.ndarray:
        covariance = self.loadings @ self.loadings.swapaxes(-1, -2)
        return np.broadcast_to(covariance, (len(self.n), *covariance.shape[-2:]))

    @property
    def classical_errors(self) -> np.ndarray:
        return np.sqrt(squares(self.loadings) * (self.rss / (self.n - self.rank))[:, None])


@dataclass(frozen=True, eq=False)
class FixedDesign:
    """A factored design, and what turns its effects (q.T @ y) into reported coefficients.

    Attributes
    ----------
    loadings
        k × rank: the coefficients are loadings @ effects + offset. NaN where not estimable.
    ones
        The constant column as the weights scale it.
    counts
        Fractional frequency weights, by whose square roots the rows are scaled.
    """

    coordinates: Coordinates
    factored: Factored
    loadings: np.ndarray
    offset: np.ndarray
    ones: np.ndarray
    clusters: Labels | None = None
    counts: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        coordinates: Coordinates,
        rows: Regression,
        clusters: Labels | None = None,
        counts: np.ndarray | None = None,
    ) -> FixedDesign:
        factored = Factored.of(rows.x, rows.size)
        return cls.of_factored(coordinates, factored, rows.ones, clusters, counts)

    @classmethod
    def of_factored(
        cls, coordinates: Coordinates, factored: Factored, *rest: Any, **fields: Any
    ) -> Self:
        loadings = coordinates.report @ factored.inverse
        offset = np.where(factored.estimable(coordinates.report), coordinates.offset, np.nan)
        return cls(coordinates, factored, loadings + 0 * offset[:, None], offset, *rest, **fields)

    def only(self, chosen: list[int], less: Any = 0.0) -> FixedDesign:
        """The same design, reporting the `chosen` coefficients `less` some amounts."""
        narrow = replace(self, loadings=self.loadings[chosen], offset=self.offset[chosen] - less)
        narrow.__dict__["leverage"] = self.leverage
        return narrow

    @property
    def q(self) -> np.ndarray:
        return self.factored.q

    @property
    def regressors(self) -> np.ndarray:
        """The columns that the effects multiply, to give what residuals are taken from."""
        return self.q

    @property
    def is_projected(self) -> bool:
        """Whether the residuals are other than what `q` leaves of a response."""
        return False

    def within(self, responses: np.ndarray, *, exact: bool = False) -> np.ndarray:
        """Return B × n `responses`, less any part that the design absorbs."""
        return responses

    def fitted(self, effects: np.ndarray) -> np.ndarray:
        return self.regressors @ effects  # type: ignore[no-any-return]

    @property
    def n(self) -> float:
        return float(len(self.ones) if self.counts is None else self.counts.sum())

    @property
    def rank(self) -> int:
        """The degrees of freedom that a fit takes."""
        return self.factored.rank

    @property
    def baseline(self) -> int:
        """How many of those stand for the level, and not for slopes."""
        return int(self.coordinates.constant)

    @property
    def cluster_factor(self) -> float:
        assert self.clusters is not None
        return float(cluster_factor(self.clusters.count, self.n, self.rank))

    @property
    def crossing_levels(self) -> int:
        """The number of levels of any absorbed factors that are not nested in the clusters."""
        return 0

    @property
    def across_clusters(self) -> np.ndarray:
        """Orthonormal columns, `q` first, for all that is fitted from more than one cluster."""
        return self.q

    @cached_property
    def total_weight(self) -> float:
        return float(self.ones @ self.ones)

    @cached_property
    def leverage(self) -> np.ndarray:
        leverage = np.einsum("ij,ij->i", self.q, self.q)
        return leverage if self.counts is None else leverage / self.counts

    @cached_property
    def lone(self) -> list[np.ndarray]:
        """For each row or cluster that alone decides some effects, orthonormal rows for those."""
        if self.clusters is None:
            return list(self.q[self.leverage > 1 - FULL_LEVERAGE, None])
        codes, found = self.clusters.codes, []
        # The leverages add up to the rank, so few clusters can have a whole 1.
        for code in np.flatnonzero(np.bincount(codes, self.leverage) > 1 - FULL_LEVERAGE):
            _, shares, effects = np.linalg.svd(self.q[codes == code], full_matrices=False)
            found.append(effects[shares**2 > 1 - FULL_LEVERAGE])
        return [effects for effects in found if len(effects)]

    @property
    def rests_on_lone(self) -> np.ndarray:
        """k: whether a coefficient could not be estimated without some one row or cluster."""
        effects = np.vstack([self.q[:0], *self.lone])
        return squares(self.loadings @ effects.T) > 1e-12 * squares(self.loadings)

    @cached_property
    def directions(self) -> np.ndarray:
        """k × n: each coefficient as a weighted sum of the responses."""
        return self.loadings @ self.q.T

    @cached_property
    def hc3(self) -> np.ndarray:
        """k × n: the weights of the squared residuals in each variance."""
        weights = (self.directions * inflation(self.leverage)) ** 2
        return weights if self.counts is None else weights / self.counts

    @cached_property
    def constant_effects(self) -> np.ndarray:
        """The unit vector of a constant response's effects, or zeros without an intercept."""
        return self.ones @ self.q / math.sqrt(self.total_weight) * self.coordinates.constant

    @cached_property
    def with_constant(self) -> np.ndarray:
        """Orthonormal columns that span the design and a constant."""
        outside = 1 - self.q @ self.q.sum(axis=0)
        if outside @ outside < SINGULAR * len(outside):
            return self.q
        return np.column_stack([self.q, outside / math.sqrt(outside @ outside)])

    def coefficients(self, effects: np.ndarray) -> np.ndarray:
        """B × k. Rounding error is set to 0, lest a perfect fit give it an infinite t."""
        values = effects @ self.loadings.T + self.offset
        return np.where(np.abs(values) <= self.rounding(effects), 0.0, values)

    def rounding(self, effects: np.ndarray) -> np.ndarray:
        """B × k: the error that rounding may leave in a coefficient."""
        level, lengths = self._rounding_scales
        return (np.sqrt(squares(effects)) + level)[:, None] * lengths

    def is_perfect(self, effects: np.ndarray, rss: np.ndarray) -> np.ndarray:
        """Return whether the residuals of each of B fits are no more than rounding error."""
        size = squares(effects) + (0.02 * self.coordinates.level) ** 2 * self.total_weight
        return rss <= ROUNDING**2 * size

    @cached_property
    def _rounding_scales(self) -> tuple[float, np.ndarray]:
        level = 0.05 * abs(self.coordinates.level) * self.ones.max()
        return level, ROUNDING * np.sqrt(squares(self.loadings))


class EffectsFit(ClassicalErrors):
    """The part of a `Fit` that follows from its effects, B × rank.

    Whoever finds the effects without the residuals may supply `rss` and `robust_errors` too.
    """

    robust_errors: np.ndarray

    def __init__(self, design: FixedDesign, effects: np.ndarray) -> None:
        self.design, self.effects, self.loadings = design, effects, design.loadings

    @property
    def n(self) -> np.ndarray:  # type: ignore[override]
        return np.full(len(self.effects), self.design.n)

    @property
    def rank(self) -> np.ndarray:  # type: ignore[override]
        return np.full(len(self.effects), self.design.rank)

    @property
    def intercept(self) -> int:
        return self.design.baseline

    @cached_property
    def coefficients(self) -> np.ndarray:
        return self.design.coefficients(self.effects)

    @property
    def ess(self) -> np.ndarray:
        constant = self.design.constant_effects
        return squares(self.effects - np.outer(self.effects @ constant, constant))

    def explained(self, values: np.ndarray) -> tuple[np.ndarray, int]:
        basis = self.design.with_constant
        return explained_share(values, lambda rows: np.dot(rows, basis)), basis.shape[1] - 1


class FixedFit(EffectsFit):
    """A `Fit` of the responses q @ base + errors, for each row of `errors`."""

    has_copies = False
    """Whether the rows were resampled, so that several clusters may be copies of one."""

    def __init__(
        self, design: FixedDesign, errors: np.ndarray, base: np.ndarray | float = 0.0
    ) -> None:
        self._errors, self._moved = np.ascontiguousarray(errors), np.dot(errors, design.q)
        super().__init__(design, self._moved + base)

    def only(self, chosen: list[int], less: Any) -> FixedFit:
        """The same fits, reporting the `chosen` coefficients `less` some amounts."""
        return FixedFit(self.design.only(chosen, less), self._errors, self.effects - self._moved)

    @property
    def residuals(self) -> np.ndarray:
        if self.design.counts is not None:
            raise InputError("A fit to rows with fractional weights has no single residuals.")
        return self._residuals[0]

    @property
    def rss(self) -> np.ndarray:  # type: ignore[override]
        return self._residuals[1]

    @cached_property
    def robust_errors(self) -> np.ndarray:  # type: ignore[override]
        design, residuals = self.design, self._residuals[0]
        if design.clusters is None:
            return np.sqrt(np.dot(residuals * residuals, design.hc3.T))
        codes, count = design.clusters.codes, design.clusters.count
        counts = None
        if design.counts is not None:  # A cluster's rows are scaled by the root of its count.
            counts = np.empty(count)
            counts[codes] = 1 / design.counts
        influence = np.stack(
            [by_cluster(residuals * d, codes, count) for d in design.directions], 1
        )
        errors = standard_errors(influence, counts)
        errors *= design.cluster_factor
        # The scores of a cluster's own dummy are 0 whatever the response, so it has no error.
        # Nor has a coefficient that rests on the copies of one cluster.
        if (vanishing := errors < 1e-10 * self.classical_errors).any():
            errors[vanishing & (self.has_copies or design.rests_on_lone)] = np.nan
        return errors

    def without_each_row(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Leave each row out of a single fit, which moves it by the residual / (1 - leverage).

        Return the n × rank changes of the effects, the residual sums of squares, and which rows
        weigh so much that those have lost their digits.
        """
        residuals, room = self.residuals[0], 1 - self.design.leverage
        held_out = residuals / np.maximum(room, CANCELLATION)
        rss = self.rss[0] - residuals * held_out
        suspect = (room < 1e-4) | (rss < CANCELLATION * self.rss[0])
        return self.design.q * -held_out[:, None], rss, suspect

    @cached_property
    def _residuals(self) -> tuple[np.ndarray, np.ndarray]:
        residuals = np.dot(self._moved, self.design.regressors.T)
        rss = subtract_from(self.design.within(self._errors), residuals)
        if (perfect := self.design.is_perfect(self.effects, rss)).any():
            residuals[perfect], rss[perfect] = 0, 0
        return residuals, rss
