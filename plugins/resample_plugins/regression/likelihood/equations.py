"""The likelihood equations of a generalized linear model."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial

import numpy as np

import resample_engine as rs

from ..families import FAMILIES, LINKS, Family, Link
from . import passes

_COMPILED = {
    (FAMILIES["binomial"], LINKS["logit"]): passes.LOGIT,
    (FAMILIES["quasibinomial"], LINKS["logit"]): passes.LOGIT,
    (FAMILIES["poisson"], LINKS["log"]): passes.POISSON,
    (FAMILIES["gamma"], LINKS["log"]): passes.LOG_GAMMA,
}

NARROW = 48
"""On fewer columns, BLAS's symmetric product is slower than a plain loop."""

MOST_PRODUCTS = 2**25
"""The rows' cross-products are kept only if rows × columns² is no more than this."""

_THINNING = 8

Linearized = tuple[np.ndarray, np.ndarray]


class Likelihood(rs.linalg.LinearPredictor):
    """The equations for the response `y`, the design `x`, an offset and each row's trials."""

    rough_limit = 1e3

    def __init__(
        self,
        family: Family,
        link: Link,
        y: np.ndarray,
        x: np.ndarray,
        offset: np.ndarray | None = None,
        trials: np.ndarray | None = None,
    ) -> None:
        super().__init__(
            rs.linalg.Conditioned.of(x if trials is None else x * (trials > 0)[:, None])
        )
        self.family, self.link, self.trials = family, link, trials
        self.z, self.y = self.design.columns, np.ascontiguousarray(y, float)
        self.offset = offset
        self._compiled = _COMPILED.get((family, link))
        self.batch = 1 if self._compiled is None else 128
        with np.errstate(all="ignore"):
            if link.has_units:
                self.unit = abs(float(link.function(np.abs(self.y).mean()))) or 1.0
            self.start = self._constant_mean()

    def maximum(self, error: float) -> np.ndarray | None:
        """The root on all rows, or None. With rows to spare, the search starts on a few of them."""
        (k, n), starts = self.z.shape, [self.start]
        if not k:
            return None
        if n > _THINNING * max(1000, 50 * k):
            few = copy.copy(self)
            for name in "z", "y", "offset", "trials":
                if (values := getattr(self, name)) is not None:
                    setattr(few, name, np.ascontiguousarray(values[..., ::_THINNING]))
            if (nearer := few.maximum(0.1)) is not None:
                starts.insert(0, nearer)
        for start in starts:
            [found] = self.solve(np.ones((1, n)), start, tolerance=error)
            if not np.isnan(found[0]):
                return found
        return None

    def scores(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (self.z * self._derivatives(theta[None], 1.0 * (weights[None] > 0))[0]).T

    def totals(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._totals(thetas, weights, second=False)[0]

    def linearize(self, thetas: np.ndarray, weights: np.ndarray) -> Linearized:
        totals, curvatures = self._totals(thetas, weights, second=True)
        information = cross_products(self.z, curvatures)
        if self._compiled is None:
            # Far from the maximum, some likelihoods are not concave. Fisher's scoring then climbs.
            doubtful = np.flatnonzero(curvatures.min(axis=1) < 0)
            for b in doubtful[np.linalg.eigvalsh(np.nan_to_num(information[doubtful]))[:, 0] < 0]:
                x = self._working(thetas[b], weights[b])[0]
                information[b] = x.T @ x
        return totals, information

    def linearizer(self, theta: np.ndarray) -> Callable[[np.ndarray], Linearized]:
        """At one point, the totals and the information are sums of terms that are found once.

        The information only guides the search, so its terms are kept in single precision.
        """
        (k, n), exact = self.z.shape, super().linearizer(theta)
        if n * k * k > MOST_PRODUCTS:
            return exact
        scores, curvatures = self._derivatives(theta[None], np.ones((1, n)), second=True)
        scores, first, second = self.z * scores, *np.tril_indices(k)
        products = ((self.z * curvatures).astype("f")[first] * self.z.astype("f")[second]).T

        def linearize(weights: np.ndarray) -> Linearized:
            information = np.empty((len(weights), k, k))
            information[:, first, second] = information[:, second, first] = (
                weights.astype("f") @ products
            )
            return weights @ scores.T, information

        return linearize

    def without(self, theta: np.ndarray) -> Callable[[np.ndarray], Linearized | None]:
        """A function from a few rows to the others' totals and information, by subtraction.

        It returns None if that is no quicker, or if the few rows make up nearly all of some sum.
        """
        scores, curvatures = self._derivatives(theta[None], np.ones((1, len(self.y))), second=True)
        totals, whole = scores @ self.z.T, cross_products(self.z, curvatures)

        def linearize(rows: np.ndarray) -> Linearized | None:
            if len(rows) > len(self.y) / 3:
                return None
            few = self.z.take(rows, axis=1)
            rest = whole - cross_products(few, curvatures.take(rows, axis=1))
            sound = (rest[0].diagonal() > 1e-6 * whole[0].diagonal()).all()
            return (totals - scores[:, rows] @ few.T, rest) if sound else None

        return linearize

    def score_at(
        self, theta: np.ndarray, weights: np.ndarray, null: rs.linalg.Restriction
    ) -> rs.linalg.Score:
        x, residuals = self._working(theta, weights)
        return rs.linalg.Score.of_regression(x @ null.held, x @ null.free, residuals)

    def classical_errors(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The standard errors from the expected information, and Pearson's dispersion if any."""
        x, residuals = self._working(theta, weights)
        free = weights.sum() - len(theta)
        dispersion = residuals @ residuals / free if self.family.dispersed else 1.0
        covariance = rs.linalg.inverses((x.T @ x)[None])[0]
        return np.sqrt(dispersion * np.vecdot(self.report @ covariance, self.report))

    def eta(self, thetas: np.ndarray) -> np.ndarray:
        eta = thetas @ self.z
        return eta if self.offset is None else np.add(eta, self.offset, out=eta)

    def _working(self, theta: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The design, with rows scaled by the roots of the working weights; Pearson's residuals."""
        scores, weights = self._derivatives(theta[None], weights[None])[0][0], self._tried(weights)
        root = np.sqrt(_drawn(self.family.information(self.link, self.eta(theta)), weights))
        return (self.z * root).T, np.divide(scores, root, out=np.zeros_like(root), where=root > 0)

    def _totals(
        self, thetas: np.ndarray, weights: np.ndarray, *, second: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The total scores, and if `second`, each row's weighted curvature."""
        if self._compiled is None:
            scores, curvatures = self._derivatives(thetas, weights, second=second)
            return scores @ self.z.T, curvatures
        curvatures = np.empty((len(thetas) * second, len(self.y)))
        rows = self.z, self.y, np.empty(0) if self.offset is None else self.offset
        if len(thetas) > 1:
            fits = np.ascontiguousarray(thetas), np.ascontiguousarray(self._tried(weights))
            return passes.total_scores(self._compiled, *rows, *fits, curvatures), curvatures
        fit = np.ascontiguousarray(thetas[0]), np.ascontiguousarray(self._tried(weights[0]))
        return passes.total_score(self._compiled, *rows, *fit, curvatures)[None], curvatures

    def _derivatives(
        self, thetas: np.ndarray, weights: np.ndarray, *, second: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weighted score by its linear predictor, and if `second`, its curvature."""
        eta, weights = self.eta(thetas), np.ascontiguousarray(self._tried(weights))
        curvatures = np.empty(eta.shape if second else (1, len(self.y)))
        if self._compiled is not None:
            passes.derivatives(self._compiled, self.y, weights, eta, curvatures)
            return eta, curvatures
        score, step = partial(self.family.score, self.link, y=self.y), 1e-5 * self.unit
        if second:
            curvatures = _drawn((score(eta - step) - score(eta + step)) / (2 * step), weights)
        return _drawn(score(eta), weights), curvatures

    def _tried(self, weights: np.ndarray) -> np.ndarray:
        return weights if self.trials is None else weights * self.trials

    def _constant_mean(self) -> np.ndarray:
        """The parameters that come nearest to giving every row the mean response."""
        level = self.link.function(np.average(self.y, weights=self.trials))
        if self.offset is not None:
            level -= self.offset.max() if self.link is LINKS["log"] else self.offset.mean()
        return self.design.constant * np.nan_to_num(level, posinf=0, neginf=0)


def _drawn(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weight the `values`. A row with no weight may lie outside the link's range."""
    values = values * weights
    return values if np.isfinite(values.sum()) else np.where(weights > 0, values, 0.0)


def cross_products(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The cross-products of the columns × rows `z`, under each row of `weights`."""
    if len(z) < NARROW or weights.min() < 0:
        return passes.narrow_products(z, weights)
    out, size = np.zeros((len(weights), len(z), len(z))), max(1024, 2**16 // len(z))
    for total, by in zip(out, weights):
        for first in range(0, len(by), size):
            if (some := by[first : first + size]).any():
                scaled = z[:, first : first + size] * np.sqrt(some)
                total += scaled @ scaled.T
    return out
