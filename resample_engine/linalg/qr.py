"""The rank rule: a pivoted QR of a design's rows, which is slow but survives outliers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from .conditioning import Coordinates, Regression
from .tolerances import COLLINEAR, ESTIMABLE, NULL_ENTRY


@dataclass(frozen=True, eq=False)
class Factored:
    """x[:, kept] = q @ r, where `kept` marks the columns that are no combination of earlier ones.

    Attributes
    ----------
    q
        n × rank, orthonormal.
    r
        rank × rank: triangular once its columns are put in order of pivoting.
    inverse
        p × rank: coefficients are inverse @ q.T @ y, with zeros for the aliased columns.
    null
        p × (p - rank): the combinations of columns that vanish.
    """

    q: np.ndarray
    r: np.ndarray
    inverse: np.ndarray
    kept: np.ndarray
    null: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, typical: float = 1.0, tolerance: float = COLLINEAR) -> Factored:
        """Factor `x`, whose entries are of about the size `typical`, outliers aside.

        Columns that carry more than rounding error need a looser `tolerance` of rank.
        """
        from scipy.linalg import lapack

        p = x.shape[1]
        q, r, pivots = _pivoted(x, typical)
        # Rank does not depend on the scale of a row, so a wild row is not let drown the others.
        level = typical * math.sqrt(len(x))
        even = np.empty((p, len(r)))
        even[pivots] = (r * (level / np.maximum(np.abs(r).max(axis=1), level))[:, None]).T
        kept = independent_rows(even, tolerance)
        null = np.eye(p)[:, ~kept]
        if not kept.any():
            return cls(np.empty((len(x), 0)), np.empty((0, 0)), np.empty((p, 0)), kept, null)
        if not kept.all():
            basis, triangle = np.linalg.qr(even[kept].T)
            null[kept] = -np.linalg.solve(triangle, basis.T @ even[~kept].T)
            null[np.abs(null) < NULL_ENTRY * (tolerance / COLLINEAR) * np.abs(null).max(axis=0)] = 0
            q, r, pivots = _pivoted(x[:, kept], typical)
        inverse = np.zeros((p, len(r)))
        inverse[np.flatnonzero(kept)[pivots]] = lapack.dtrtri(r)[0]
        return cls(q, r[:, np.argsort(pivots)], inverse, kept, null)

    @property
    def rank(self) -> int:
        return self.q.shape[1]

    @cached_property
    def by_rows(self) -> np.ndarray:
        """`q` laid out by rows, as the kernels take it."""
        return np.ascontiguousarray(self.q)

    def estimable(self, rows: np.ndarray) -> np.ndarray:
        return estimable(rows, self.null)


def independent_rows(rows: np.ndarray, tolerance: float) -> np.ndarray:
    """Which rows are no combination of earlier ones, by Gram-Schmidt applied twice."""
    basis, independent, rank = np.empty(rows.shape), np.zeros(len(rows), bool), 0
    for place, row in enumerate(rows):
        earlier, left = basis[:rank], row
        for _ in range(2):
            left = left - earlier.dot(left).dot(earlier)
        if (length := math.sqrt(left.dot(left))) > tolerance * math.sqrt(row.dot(row)):
            basis[rank], independent[place], rank = left / length, True, rank + 1
    return independent


def estimable(rows: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Whether a design with that null space determines each of `rows` @ coefficients."""
    return (np.abs(rows @ null) <= ESTIMABLE * (np.abs(rows) @ np.abs(null))).all(axis=1)


def predicted(rows: np.ndarray, solution: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return `rows` @ `solution`, or NaN where the fit's other solutions would disagree."""
    return np.where(estimable(rows, null), rows @ solution, np.nan)


def orthonormal(x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Orthonormal columns that span the design `x`, whatever its offsets, units and rank.

    With `weights`, they span the design whose rows are scaled by the weights' square roots.

    Examples
    --------
    >>> orthonormal(np.array([[1, 1e9, 0], [1, 1e9 + 1, 2], [1, 1e9 + 2, 4]])).shape
    (3, 2)
    """
    root = None if weights is None else np.sqrt(weights / np.mean(weights))
    rows = Regression(np.asfortranarray(x, float), np.zeros(len(x)), root)
    return Factored.of(Coordinates.of(rows, "The design")(rows).x).q


def _pivoted(x: np.ndarray, typical: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pivoted QR with the heaviest rows first: stable row by row (Cox and Higham, 1998)."""
    from scipy.linalg import lapack

    order = None
    if max(x.max(), -x.min()) > 1e3 * typical:
        order = np.argsort(-np.abs(x).max(axis=1))
    work = 64 * (x.shape[1] + 1)
    packed, pivots, tau, _, _ = lapack.dgeqp3(x if order is None else x[order], lwork=work)
    r = np.triu(packed[: len(tau)])
    q = lapack.dorgqr(packed[:, : len(tau)], tau, lwork=work, overwrite_a=True)[0]
    if order is not None:
        q[order] = q.copy()
    return q, r, pivots - 1
