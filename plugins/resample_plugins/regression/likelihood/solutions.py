"""Fits of a generalized linear model: to all rows, under weights, and with some rows left out.

Each is first tried in the design's own columns. Wherever the Hessian leaves their rank in doubt, it
is found again in a basis that settles it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..designs import Basis, estimable
from . import passes
from .families import Family
from .newton import EXACT, Likelihood

_THINNING = 8

_NEAR, _AFAR = 1e-2, 0.3
"""The errors of fits that only serve as a start: that to all rows, and that to a few."""

FOLD_ERROR = 1e-10
"""How far a fit that starts from all rows may leave a linear predictor from its own maximum."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit to the rows that have weight.

    Attributes
    ----------
    likelihood, theta
        With the design along `axes`; and its coefficients.
    axes, lost
        The directions in `basis` that those rows determine, and those that they do not.
    """

    basis: Basis
    likelihood: Likelihood
    theta: np.ndarray
    axes: np.ndarray
    lost: np.ndarray

    @classmethod
    def of_full_rank(cls, basis: Basis, likelihood: Likelihood, theta: np.ndarray) -> Solution:
        axes = np.eye(len(theta))
        return cls(basis, likelihood, theta, axes, axes[:, :0])

    def linear(self, x: np.ndarray) -> np.ndarray:
        """The linear predictor of rows of the design. NaN where the fit does not determine it."""
        if self.determined and not self.basis.offset:
            return x @ self.coefficients()
        return self._loadings(x, self.theta)

    def predict(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.likelihood.family.mean(self.linear(x))

    def coefficients(self) -> np.ndarray:
        if self.determined:
            return self.basis.original(self.axes @ self.theta)
        return self._loadings(self._identity, self.theta)

    def robust_errors(self) -> np.ndarray:
        """The sandwich (HC0) standard errors, which do not assume the family's variance."""
        gram, point = self.likelihood.gram, self.likelihood.at(self.theta)
        directions = self._loadings(self._identity, np.linalg.inv(gram(point.curvature)))
        return np.sqrt(np.vecdot(directions @ gram(point.score**2), directions))

    def classical_errors(self, *, dispersed: bool) -> np.ndarray:
        """From the expected information, and if `dispersed`, Pearson's estimate of the scale."""
        likelihood, point = self.likelihood, self.likelihood.at(self.theta)
        information = point.curvature
        if likelihood.family.information:
            information = np.full_like(information, likelihood.family.information)
        loadings, scale = self._loadings(self._identity, np.eye(len(self.theta))), 1.0
        if dispersed:
            pearson = np.nan_to_num(point.score**2 / information) @ likelihood.weights
            scale = pearson / (likelihood.weights.sum() - len(self.theta))
        covariance = np.linalg.inv(likelihood.gram(information))
        return np.sqrt(scale * np.vecdot(loadings @ covariance, loadings))

    @property
    def _identity(self) -> np.ndarray:
        return np.eye(len(self.basis.scale))

    @property
    def determined(self) -> bool:
        return not (self.lost.size or self.basis.null.size)

    def _loadings(self, x: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Rows of the design, times `directions` along the axes."""
        basis, standard = self.basis, self.basis.standard(x)
        loadings = standard @ (basis.whitener @ (self.axes @ directions))
        if not self.determined:
            null = np.hstack([basis.null, basis.whitener @ self.lost])
            loadings[~estimable(standard, null)] = np.nan
        return loadings


def fit(family: Family, x: np.ndarray, y: np.ndarray, error: float = EXACT) -> Solution | None:
    """The fit to all rows. None if there is no maximum."""
    return _fit_unmixed(family, x, y, error) or fit_whitened(family, x, y)


def fit_whitened(family: Family, x: np.ndarray, y: np.ndarray) -> Solution | None:
    basis = Basis.of(x)
    return fit_weighted(family, basis, np.column_stack([basis(x), y]), np.ones(len(x)))


@np.errstate(all="ignore")
def fit_weighted(
    family: Family,
    basis: Basis,
    rows: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None = None,
) -> Solution | None:
    """Fit `rows`: the design in a whitened `basis`, and then the response.

    `start` holds coefficients in `basis`. By default the search starts from a constant mean.
    """
    columns = passes.drawn_columns(np.ascontiguousarray(rows), np.ascontiguousarray(weights))
    if not columns.shape[1] or rows.shape[1] < 2:
        return None
    likelihood = Likelihood(family, columns[:-2], columns[-2], columns[-1])
    if start is not None and (warm := likelihood.start(likelihood.at(start))).clear:
        theta = likelihood.maximum(warm)
        return None if theta is None else Solution.of_full_rank(basis, likelihood, theta)
    sizes, axes = np.linalg.eigh(likelihood.gram(np.ones(len(likelihood.y))))
    kept = sizes > 1e-13 * max(sizes[-1], weights.sum())
    if not kept.any():
        return None
    axes, lost = axes[:, kept], axes[:, ~kept]
    likelihood = replace(likelihood, z=axes.T @ likelihood.z)
    if start is None:
        first = likelihood.z @ likelihood.weights / sizes[kept] * likelihood.level()
    else:
        first = start @ axes
    theta = likelihood.maximum(likelihood.start(likelihood.at(first)))
    return None if theta is None else Solution(basis, likelihood, theta, axes, lost)


def fits_without(
    family: Family, x: np.ndarray, y: np.ndarray
) -> Callable[[np.ndarray], Solution | None]:
    """A function from some rows to the fit to the others, which starts from the fit to all.

    Nothing is left of that start, since the others determine every coefficient or are fitted anew.
    """

    def anew(rows: np.ndarray) -> Solution | None:
        return fit(family, np.delete(x, rows, axis=0), np.delete(y, rows))

    if (full := fit(family, x, y, _NEAR)) is None or not full.determined:
        return anew
    whole = full.likelihood
    with np.errstate(all="ignore"):
        shared = whole.start(whole.at(full.theta))
    point, lower = shared.point, np.tril(shared.factor)
    hessian = lower @ lower.T

    def without(rows: np.ndarray) -> Solution | None:
        rest = replace(whole, weights=whole.weights.copy(), error=FOLD_ERROR)
        rest.weights[rows] = 0
        with np.errstate(all="ignore"):
            if len(rows) < len(y) / 4:
                few = whole.take(rows)
                gradient = point.gradient - few.z @ point.score[rows]
                rough = hessian - few.gram(point.curvature[rows], np.float32)
            else:
                gradient, rough = rest.z @ (rest.weights * point.score), None
            start = rest.start(point._replace(gradient=gradient), shared, rough)
            theta = rest.maximum(start) if start.clear else None
        return anew(rows) if theta is None else replace(full, likelihood=rest, theta=theta)

    return without


@np.errstate(all="ignore")
def _fit_unmixed(family: Family, x: np.ndarray, y: np.ndarray, error: float) -> Solution | None:
    """In the standardised columns. None if they will not do."""
    basis = Basis.unmixed(x)
    z = basis.standard(x).T
    likelihood = Likelihood(family, z, np.ascontiguousarray(y), np.ones(len(x)), error)
    first = np.zeros(x.shape[1])
    first[0] = likelihood.level() * (x[:, 0] == 1).all()
    theta = _from_afar(likelihood, first)
    return None if theta is None else Solution.of_full_rank(basis, likelihood, theta)


def _from_afar(likelihood: Likelihood, theta: np.ndarray) -> np.ndarray | None:
    """The maximum. With rows to spare, the first steps are taken on a few of them."""
    n = len(likelihood.y)
    if n > _THINNING * max(1000, 50 * len(theta)):
        few = likelihood.take(np.arange(0, n, _THINNING))
        nearer = _from_afar(replace(few, error=_AFAR), theta)
        theta = theta if nearer is None else nearer
    start = likelihood.start(likelihood.at(theta))
    return likelihood.maximum(start) if start.clear else None
