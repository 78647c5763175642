"""A test of one coefficient of two-stage least squares that holds however weak the instruments are.

Under the null hypothesis the errors are known without the first stage, and the test asks whether
they are correlated with the instruments. It takes three steps.

1. Hold the coefficient at its null value, and fit the others by limited-information maximum
   likelihood. That leaves the residuals u.
2. Fit the first stage, less the part of it that moves with the chance correlation between the
   instruments and u. The fitted regressors are then independent of that correlation.
3. Regress u on the fitted regressors, and take the coefficient's robust t.

This is Kleibergen's (2002) score test. With no spare instruments it is Anderson and Rubin's (1949).
The third step is least squares on a fixed design, so it is resampled as any regression is.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .fixed import FixedFit, squares
from .projected import DEMEANED, ProjectedDesign
from .qr import Factored
from .sandwich import by_cluster

OVERWHELMING = 1e-3
"""Far from the truth, steps 1 and 2 can leave the test with no power. Where all instruments
together reject at this level, two-stage least squares takes their place. That adds at most this
much to the test's size."""


def null_regression(
    design: ProjectedDesign, fit: FixedFit, j: int, value: float
) -> tuple[ProjectedDesign, np.ndarray]:
    """Return the design of step 3, which reports only coefficient j, and the residuals u."""
    assert design.instruments is not None
    z, x, loadings = design.instruments.q, design.regressors, design.loadings[j]
    free = np.linalg.qr(loadings[:, None], "complete")[0][:, 1:]
    excess = (fit.coefficients[0, j] - value) / (loadings @ loadings)
    restricted = fit.residuals[0] + x @ loadings * excess
    u, first = _least_explained(z, x @ free, restricted), z.T @ x
    if (slopes := _slopes_on(u, design)) is None:
        u, purged = restricted, first
    else:
        purged = first - np.outer(z.T @ u, slopes)
    fitted = Factored.of(purged)
    own = loadings @ fitted.inverse
    # The statistic has the sign of the estimate's distance from the null value.
    own *= np.sign(own @ fitted.q.T @ first @ loadings) or 1
    null = replace(
        design,
        factored=replace(fitted, q=z @ fitted.q),
        loadings=own[None],
        offset=np.zeros(1),
        demeaned=replace(design.demeaned, y=u),
        instruments=None,
    )
    return null, u


def strength(design: ProjectedDesign) -> float:
    """Return the first stage's robust F, for the combination of regressors that it fits worst.

    For one endogenous regressor it is the effective F of Montiel Olea and Pflueger (2013).
    """
    outside = design.regressors - design.q
    weakest = np.linalg.eigh(outside.T @ outside).eigenvectors[:, -1:]
    excluded = _excluded(design)
    noise = _score_products(design, excluded, outside @ weakest)[0].item()
    return float(squares(design.q @ weakest[:, 0] @ excluded) / noise) if noise else np.inf


def _excluded(design: ProjectedDesign) -> np.ndarray:
    """Return orthonormal columns for what the instruments add to the exogenous regressors."""
    assert design.instruments is not None
    z, x = design.instruments.q, design.demeaned.x
    inside = z.T @ x
    exogenous = squares((x - z @ inside).T) <= DEMEANED**2 * squares(x.T)
    included = np.linalg.svd(inside[:, exogenous & design.factored.kept])
    return z @ included.U[:, len(included.S) :]  # type: ignore[no-any-return]


def _score_products(
    design: ProjectedDesign, excluded: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the products of each column's scores with the last's, and their degrees of freedom.

    A score is an instrument times a column of `errors`. It is summed within clusters, so that
    errors which a cluster shares get their due weight.
    """
    if (clusters := design.clusters) is None:
        return (errors[:, -1] * squares(excluded)) @ errors, len(errors) - design.rank
    products = np.zeros(errors.shape[1])
    for instrument in excluded.T:
        scores = by_cluster(errors.T * instrument, clusters.codes, clusters.count)
        products += scores @ scores[-1]
    return products, clusters.count - 1


def _least_explained(z: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the residuals y - x b of which the orthonormal `z` explain the smallest share."""
    q, r = np.linalg.qr(np.column_stack([x, y]))
    least = np.linalg.svd(z.T @ q)[2][-1]
    return q @ least * (r[-1, -1] / least[-1])  # type: ignore[no-any-return]


def _slopes_on(u: np.ndarray, design: ProjectedDesign) -> np.ndarray | None:
    """Return how each regressor's scores on the excluded instruments move with those of `u`.

    It is None if there are no such instruments, or if they overwhelmingly explain `u`.
    """
    from scipy.special import fdtrc

    assert design.instruments is not None
    x, z, excluded = design.demeaned.x, design.instruments.q, _excluded(design)
    both = np.column_stack([x, u])
    products, units = _score_products(design, excluded, both - z @ (z.T @ both))
    count = excluded.shape[1]
    if not count or not fdtrc(count, units, squares(u @ excluded) / products[-1]) > OVERWHELMING:
        return None
    return products[:-1] / products[-1] @ design.factored.inverse  # type: ignore[no-any-return]
