"""Maximum likelihood for generalized linear models, by Newton's method with weights on the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .designs import Basis, estimable

Pair = tuple[np.ndarray, np.ndarray]

MAX_STEPS = 60

_CONVERGED = 1e-5
"""A step that moves no row's linear predictor further than this leaves an error of its square."""


@dataclass(frozen=True)
class Family:
    """A distribution with its link, as functions of the linear predictor `eta` and the response.

    Attributes
    ----------
    loss
        Each row's negative log-likelihood, but for constants. It is convex in `eta`.
    derivatives
        The first derivative of -`loss`, and the second of `loss`.
    information
        The second derivative's expectation, if that is another number.
    relative
        Whether `eta` has the response's units, so that changes are measured against it.
    """

    link: Callable[[np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    derivatives: Callable[[np.ndarray, np.ndarray], Pair]
    information: float | None = None
    relative: bool = False


def _expit(eta: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-eta))


def _logit_derivatives(eta: np.ndarray, y: np.ndarray) -> Pair:
    mean = _expit(eta)
    return y - mean, mean * (1 - mean)


def _poisson_derivatives(eta: np.ndarray, y: np.ndarray) -> Pair:
    mean = np.exp(eta)
    return y - mean, mean


def _log_gamma_derivatives(eta: np.ndarray, y: np.ndarray) -> Pair:
    ratio = y * np.exp(-eta)
    return ratio - 1, ratio


LOGIT = Family(
    link=lambda mean: np.log(mean / (1 - mean)),
    mean=_expit,
    loss=lambda eta, y: np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - y * eta,
    derivatives=_logit_derivatives,
)
POISSON = Family(np.log, np.exp, lambda eta, y: np.exp(eta) - y * eta, _poisson_derivatives)
LOG_GAMMA = Family(
    np.log, np.exp, lambda eta, y: y * np.exp(-eta) + eta, _log_gamma_derivatives, information=1
)
INVERSE_GAMMA = Family(
    link=np.reciprocal,
    mean=lambda eta: np.where(eta > 0, 1 / eta, np.nan),
    loss=lambda eta, y: y * eta - np.log(eta),
    derivatives=lambda eta, y: (1 / eta - y, 1 / (eta * eta)),
    relative=True,
)


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit to the rows that have weight.

    Attributes
    ----------
    axes, lost
        The directions in `basis` that those rows determine, and those that they do not.
    z, theta
        rank × n: the design along `axes`; and its coefficients.
    """

    family: Family
    basis: Basis
    axes: np.ndarray
    lost: np.ndarray
    z: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    theta: np.ndarray

    def linear(self, x: np.ndarray) -> np.ndarray:
        """The linear predictor of rows of the design. NaN where the fit does not determine it."""
        return self._loadings(x) @ self.theta

    def predict(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.family.mean(self.linear(x))

    def coefficients(self) -> np.ndarray:
        return self.linear(self._identity)

    def robust_errors(self) -> np.ndarray:
        """The sandwich (HC0) standard errors, which do not assume the family's variance."""
        score, curvature = self.family.derivatives(self.theta @ self.z, self.y)
        directions = self._loadings(self._identity) @ np.linalg.inv(self._gram(curvature))
        return np.sqrt(np.vecdot(directions @ self._gram(score * score), directions))

    def classical_errors(self, *, dispersed: bool) -> np.ndarray:
        """From the expected information, and if `dispersed`, Pearson's estimate of the scale."""
        score, curvature = self.family.derivatives(self.theta @ self.z, self.y)
        information = self.family.information or curvature
        loadings, scale = self._loadings(self._identity), 1.0
        if dispersed:
            pearson = np.nan_to_num(score * score / information) @ self.weights
            scale = pearson / (self.weights.sum() - len(self.z))
        return np.sqrt(
            scale * np.vecdot(loadings @ np.linalg.inv(self._gram(information)), loadings)
        )

    @property
    def _identity(self) -> np.ndarray:
        return np.eye(len(self.basis.scale))

    def _gram(self, values: np.ndarray | float) -> np.ndarray:
        return (self.z * (self.weights * values)) @ self.z.T

    def _loadings(self, x: np.ndarray) -> np.ndarray:
        basis, standard = self.basis, self.basis.standard(x)
        loadings = standard @ (basis.whitener @ self.axes)
        if self.lost.size or basis.null.size:
            null = np.hstack([basis.null, basis.whitener @ self.lost])
            loadings[~estimable(standard, null)] = np.nan
        return loadings


def solve(
    family: Family,
    basis: Basis,
    rows: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None = None,
) -> Solution | None:
    """Fit `rows`: the design in `basis`, and then the response. None if there is no maximum.

    `start` holds coefficients in `basis`. By default the search starts from a constant mean.
    """
    drawn = np.flatnonzero(weights > 0)
    if not len(drawn) or rows.shape[1] < 2:
        return None
    columns, weights = np.ascontiguousarray(rows.take(drawn, axis=0).T), weights.take(drawn)
    z, y = columns[:-1], columns[-1]
    sizes, axes = np.linalg.eigh((z * weights) @ z.T)
    kept = sizes > 1e-13 * max(sizes[-1], weights.sum())
    if not kept.any():
        return None
    axes, lost = axes[:, kept], axes[:, ~kept]
    z = axes.T @ z
    with np.errstate(all="ignore"):
        if start is None:
            theta = z @ weights / sizes[kept] * family.link(y @ weights / weights.sum())
        else:
            theta = start @ axes
        found = _newton(family, z, y, weights, theta)
    return None if found is None else Solution(family, basis, axes, lost, z, y, weights, found)


def _newton(
    family: Family, z: np.ndarray, y: np.ndarray, weights: np.ndarray, theta: np.ndarray
) -> np.ndarray | None:
    """Under separation, steps stay long while the curvature vanishes, so they never converge."""
    eta = theta @ z
    for _ in range(MAX_STEPS):
        score, curvature = family.derivatives(eta, y)
        hessian = (z * (weights * curvature)) @ z.T
        if not np.isfinite(hessian).all():
            return None
        sizes, axes = np.linalg.eigh(hessian)
        if not sizes[0] > 1e-14 * sizes[-1]:
            return None
        step = axes @ (z @ (weights * score) @ axes / sizes)
        change = step @ z
        reach = np.abs(change / eta if family.relative else change).max()
        if reach < _CONVERGED:
            return theta + step
        # The curvature changes so little over a short step that it is sure to lower the loss.
        before = family.loss(eta, y) @ weights if reach > 0.5 else None
        while 0.5 < reach < np.inf and not family.loss(eta + change, y) @ weights <= before:
            step, change, reach = step / 2, change / 2, reach / 2
        theta, eta = theta + step, eta + change
    return None
