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
"""Far from the truth, step 2 can cancel the whole first stage and leave the test with no power. It
is skipped where all instruments together reject at this level, which is the most that adds to the
test's size."""


def null_regression(
    design: ProjectedDesign, fit: FixedFit, j: int, value: float
) -> tuple[ProjectedDesign, np.ndarray]:
    """The design of step 3, which reports only coefficient j, and the residuals u."""
    assert design.instruments is not None
    z, x, loadings = design.instruments.q, design.regressors, design.loadings[j]
    free = np.linalg.qr(loadings[:, None], "complete")[0][:, 1:]
    excess = (fit.coefficients[0, j] - value) / (loadings @ loadings)
    u = _least_explained(z, x @ free, fit.residuals[0] + x @ loadings * excess)
    first = z.T @ x
    purged = first - np.outer(z.T @ u, _slopes_on(u, design))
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


def _least_explained(z: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The residuals y - x b of which the orthonormal `z` explain the smallest share."""
    q, r = np.linalg.qr(np.column_stack([x, y]))
    least = np.linalg.svd(z.T @ q)[2][-1]
    return q @ least * (r[-1, -1] / least[-1])  # type: ignore[no-any-return]


def _slopes_on(u: np.ndarray, design: ProjectedDesign) -> np.ndarray:
    """How each regressor's scores on the excluded instruments move with those of `u`.

    The scores are summed within clusters, so that errors shared by a cluster get their due weight.
    """
    from scipy.special import fdtrc

    assert design.instruments is not None
    z, x, clusters = design.instruments.q, design.demeaned.x, design.clusters
    both = np.column_stack([x, u])
    errors = both - z @ (z.T @ both)
    exogenous = squares(errors.T)[:-1] <= DEMEANED**2 * squares(x.T)
    included = np.linalg.svd(z.T @ x[:, exogenous & design.factored.kept])
    excluded = z @ included.U[:, len(included.S) :]
    if clusters is None:
        products, units = (errors[:, -1] * squares(excluded)) @ errors, len(u) - len(z.T)
    else:
        scores = np.array(
            [by_cluster(errors.T * v, clusters.codes, clusters.count) for v in excluded.T]
        )
        products, units = np.einsum("leg,lg->e", scores, scores[:, -1]), clusters.count - 1
    count = excluded.shape[1]
    if not count or not fdtrc(count, units, squares(u @ excluded) / products[-1]) > OVERWHELMING:
        return np.zeros(design.factored.rank)
    return products[:-1] / products[-1] @ design.factored.inverse  # type: ignore[no-any-return]
