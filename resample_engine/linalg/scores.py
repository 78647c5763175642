"""The score for one coefficient, given the others, and its resampling under the null hypothesis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .sandwich import by_cluster, inflation, standard_errors


@dataclass(frozen=True, eq=False)
class Score:
    """Each unit's share of the efficient score, at the fit under the null hypothesis.

    A replicate replaces `residuals`, by permuting them or by giving them random signs or weights.
    The other coefficients are then fitted again by one Newton step, which is exact for least
    squares, and the score is divided by its robust standard error.

    Attributes
    ----------
    residuals
        A number for each unit, which is 1 unless the score is that of a regression.
    tested
        Each unit's score for the tested coefficient, per unit of its residual.
    others
        units × (k - 1): how far a unit of each residual moves the other coefficients.
    slopes
        units × (k - 1): how far each unit's score falls as the other coefficients rise.
    inflation
        Each unit's factor in the variance, which makes up for its leverage.
    exchangeable
        Whether the residuals may be permuted. If not, only their signs may change.
    """

    residuals: np.ndarray
    tested: np.ndarray
    others: np.ndarray
    slopes: np.ndarray
    inflation: np.ndarray
    exchangeable: bool = False

    @classmethod
    def of_regression(cls, x: np.ndarray, others: np.ndarray, residuals: np.ndarray) -> Score:
        """The score for the column `x`, from the `residuals` of a fit on the columns `others`.

        For a generalized linear model the residuals are Pearson's, and each row of the design is
        multiplied by the root of its working weight. Permuting them is Freedman and Lane's method.
        """
        basis = np.linalg.qr(others)[0]
        x = x - basis @ (x @ basis)
        # Permuting residuals leaves their mean as it is, so it cannot test a level.
        level = abs(x.sum()) > 0.5 * np.sqrt(len(x) * (x @ x))
        return cls(
            residuals, x, basis, x[:, None] * basis, inflation(np.vecdot(basis, basis)), not level
        )

    @classmethod
    def of_units(cls, tested: np.ndarray, others: np.ndarray, slopes: np.ndarray) -> Score:
        ones = np.ones(len(tested))
        return cls(ones, tested, others, slopes, ones)

    def clustered(self, codes: np.ndarray, count: int) -> Score:
        """The score whose units are the clusters that `codes` puts these units in."""
        rows = np.vstack([self.tested, self.others.T]) * self.residuals
        sums = by_cluster(np.vstack([rows, self.slopes.T]), codes, count).T
        return self.of_units(sums[:, 0], sums[:, 1 : len(rows)], sums[:, len(rows) :])

    def shares(self, residuals: np.ndarray) -> np.ndarray:
        """Each unit's score once the other coefficients are refitted to B × units `residuals`."""
        shares = residuals * self.tested
        shares -= residuals @ self.others @ self.slopes.T
        return shares

    def z(self, residuals: np.ndarray) -> np.ndarray:
        """The score over its standard error, for each row of B × units `residuals`."""
        shares = self.shares(residuals)
        return shares.sum(axis=1) / standard_errors(shares, self.inflation)

    def of_one_copy(self, counts: np.ndarray) -> Score:
        """The score of one copy of each unit, from this one, which has `counts` as its weights."""
        root = np.sqrt(counts)
        x, others = self.tested / root, self.others / root[:, None]
        own = np.where(self.inflation == 1, 1.0, inflation(np.vecdot(others, others)))
        level = abs(counts @ x) > 0.5 * np.sqrt(counts.sum() * (counts @ x**2))
        exchangeable = bool((self.residuals != 1).any() and not level)
        return Score(
            self.residuals / root, x, others, self.slopes / counts[:, None], own, exchangeable
        )

    def z_of_copies(self, sums: np.ndarray, squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """`z` for units with `counts` copies, whose residuals have these B × units sums."""
        moves = sums @ self.others @ self.slopes.T
        shares = self.tested * (self.tested * squares - 2 * sums * moves) + counts * moves**2
        return sums @ self.tested / np.sqrt(shares @ self.inflation)

    @property
    def observed(self) -> float:
        return float(self.z(self.residuals[None])[0])
