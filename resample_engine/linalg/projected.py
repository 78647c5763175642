"""Least squares on columns that are first projected: off absorbed effects, and onto instruments.

Write M for the projection that removes the effects' dummies. The slopes, and the residuals, of the
regression with those dummies are those of My on MX (Frisch, Waugh and Lovell). With instruments Z,
two-stage least squares regresses My on X̂, the projection of MX onto MZ, but takes its residuals
from MX itself. Either way the coefficients are linear in y, so the design is a `FixedDesign`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from ..caching import cached_property
from ..data.columns import Labels
from ..errors import InputError
from .conditioning import Coordinates, Regression
from .effects import Counts, Effects
from .fixed import MAX_NUMBERS, FixedDesign, squares
from .qr import Factored
from .sandwich import cluster_factor
from .tolerances import COLLINEAR, FULL_LEVERAGE, ROUNDING

DEMEANED = 100 * COLLINEAR
"""The rank rule's tolerance for columns that an iteration has demeaned. On levels that are barely
connected, it leaves errors of about 1e-11."""

MAX_DUMMIES = 200
"""With more levels than this, demeaning each replicate is about as quick as fitting dummies."""


@dataclass(frozen=True, eq=False)
class ProjectedRows(Regression):
    """A regression with effects, instruments or both.

    Attributes
    ----------
    z
        The instruments. They are scaled by any weights, as the design is.
    nested
        For each factor, whether it is nested in the data's clusters. That still holds in a resample
        whose copies of a cluster share their levels.
    """

    effects: Effects | None = None
    z: np.ndarray | None = None
    nested: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> ProjectedRows:
        z = None if self.z is None else self.z.take(rows, axis=0)
        effects = self.effects and self.effects.take(rows)
        return replace(super().take(rows), effects=effects, z=z)

    def scaled(self, by: np.ndarray | None) -> ProjectedRows:
        z = self.z if by is None or self.z is None else self.z * by[:, None]
        return replace(super().scaled(by), z=z)

    def within(self, columns: np.ndarray, *, exact: bool = True) -> np.ndarray:
        """Return n × m `columns`, which are scaled as these rows are, with the effects removed."""
        if self.effects is None:
            return columns
        if self.root is None:
            return self.effects.demean(columns, exact=exact)
        root = self.root[:, None]
        unscaled = columns / np.where(root > 0, root, 1)
        return self.effects.demean(unscaled, self.root**2, exact=exact) * root


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectedDesign(FixedDesign):
    """The factored X̂, with what it takes to find residuals and degrees of freedom.

    Attributes
    ----------
    rows
        The rows before any projection.
    demeaned
        The rows without the effects. Their columns are those that `factored` refers to.
    instruments
        The demeaned instruments, factored.
    """

    rows: ProjectedRows
    demeaned: ProjectedRows
    instruments: Factored | None

    @classmethod
    def project(
        cls,
        coordinates: Coordinates,
        rows: ProjectedRows,
        clusters: Labels | None = None,
        counts: np.ndarray | None = None,
    ) -> ProjectedDesign:
        x, scales, tolerance = _demeaned(rows, rows.x)
        coordinates = replace(coordinates, report=coordinates.report / scales)
        fitted, z, instruments = x, None, None
        if rows.z is not None:
            z, _, loose = _demeaned(rows, rows.z)
            instruments = Factored.of(z, rows.size, loose)
            fitted = instruments.q @ (instruments.q.T @ x)
            tolerance = max(tolerance, loose, _tolerance_after(x, fitted, COLLINEAR))
        factored = Factored.of(fitted, rows.size, tolerance)
        demeaned = replace(rows, x=x, y=rows.within(rows.y[:, None])[:, 0], z=z)
        own = {"rows": rows, "demeaned": demeaned, "instruments": instruments}
        return cls.of_factored(coordinates, factored, rows.ones, clusters, counts, **own)

    @cached_property
    def regressors(self) -> np.ndarray:
        return self.q if self.instruments is None else self.demeaned.x @ self.factored.inverse

    @property
    def is_projected(self) -> bool:
        return self.instruments is not None or self.rows.effects is not None

    def within(self, responses: np.ndarray, *, exact: bool = False) -> np.ndarray:
        return np.ascontiguousarray(self.rows.within(responses.T, exact=exact).T)

    def fitted(self, effects: np.ndarray) -> np.ndarray:
        return self.regressors @ effects + (self.rows.y - self.demeaned.y)

    @cached_property
    def baseline(self) -> int:
        """The effects' parameters. A row that is alone in a level counts as one more."""
        if self.rows.effects is None:
            return super().baseline
        counted = self._count(None)
        return counted.parameters + round(self.n - counted.rows)

    @cached_property
    def rank(self) -> int:
        return self.factored.rank + (0 if self.rows.effects is None else self.baseline)

    @cached_property
    def cluster_counts(self) -> Counts:
        """The rows, all parameters, and the clusters that CR1's correction counts."""
        assert self.clusters is not None
        if self.rows.effects is None:
            return Counts(self.n, self.factored.rank, self.clusters.count)
        counted = self._count(self.clusters.codes)
        return counted._replace(parameters=counted.parameters + self.factored.rank)

    @property
    def cluster_factor(self) -> float:
        rows, parameters, clusters = self.cluster_counts
        return float(cluster_factor(clusters, rows, parameters))

    @cached_property
    def leverage(self) -> np.ndarray:
        """With clusters the effects add none, as a nested one takes nothing from the scores."""
        leverage = squares(self.q)
        if self.rows.effects is not None and self.clusters is None:
            leverage += self.rows.effects.leverage(self.ones**2)
        return leverage if self.counts is None else leverage / self.counts

    @cached_property
    def lone(self) -> list[np.ndarray]:
        """Demeaning spreads a column beyond the unit that decides it, so each is left out in turn.

        Such a unit still holds much of that column, so only the few that hold most are tried.
        """
        if self.rows.effects is None:
            return super().lone
        codes = np.arange(len(self.q)) if self.clusters is None else self.clusters.codes
        held, found = np.bincount(codes, squares(self.q)), []
        for code in np.flatnonzero(held > 0.1):
            rest = replace(self.rows, root=self.ones * (codes != code))
            left = rest.within(self.q * (codes != code)[:, None], exact=False)
            sizes, axes = np.linalg.eigh(left.T @ left)
            found.append(axes.T[sizes < FULL_LEVERAGE])
        return [directions for directions in found if len(directions)]

    @property
    def with_constant(self) -> NoReturn:  # type: ignore[override]
        raise InputError(
            "This statistic regresses the residuals on every term, so it takes neither absorbed "
            "effects nor instruments. Make a term of each effect, as in 'y ~ x + C(g)'."
        )

    @cached_property
    def across_clusters(self) -> np.ndarray:
        if self.crossing is None or not self.crossing.size:
            return self.q
        return np.hstack([self.q, Factored.of(self.crossing, self.ones.max(), DEMEANED).q])

    @property
    def crossing_levels(self) -> int:
        effects, nested = self.rows.effects, self.rows.nested
        return 0 if effects is None or nested is None else int(np.dot(effects.sizes, ~nested))

    @cached_property
    def crossing(self) -> np.ndarray | None:
        """The dummies of the factors that cross the clusters, without the nested factors.

        Each factor's first level is left out if another holds the constant. None if they are many.
        """
        effects, nested, n = self.rows.effects, self.rows.nested, len(self.q)
        if effects is None:
            return np.empty((n, 0))
        assert nested is not None
        if self.crossing_levels > MAX_DUMMIES or n * self.crossing_levels > MAX_NUMBERS:
            return None
        parts, spanned = [np.empty((n, 0))], bool(nested.any())
        for f in np.flatnonzero(~nested):
            parts.append(effects.codes[:, f, None] == np.arange(spanned, effects.sizes[f]))
            spanned = True
        dummies = np.hstack(parts) * self.ones[:, None]
        return replace(self.rows, effects=effects.only(nested)).within(dummies)

    def _count(self, clusters: np.ndarray | None) -> Counts:
        assert self.rows.effects is not None
        frequencies = (self.ones > 0) * (1.0 if self.counts is None else self.counts)
        return self.rows.effects.count(frequencies, clusters, self.rows.nested)


def _demeaned(rows: ProjectedRows, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return `columns` demeaned and standardised, their divisors, and a rank tolerance."""
    if rows.effects is None:
        return columns, np.ones(columns.shape[1]), COLLINEAR
    left = rows.within(columns)
    tolerance = _tolerance_after(columns, left, 0)
    scales = np.sqrt(squares(left.T) / len(left)) / rows.size
    scales[scales == 0] = 1
    return left / scales, scales, max(DEMEANED, tolerance)


def _tolerance_after(columns: np.ndarray, projected: np.ndarray, least: float) -> float:
    """Return the share of rounding error in `projected`, whose columns have shrunk from `columns`.

    A column that keeps no more than the share `least` of its length is set to 0.
    """
    before, after = np.sqrt(squares(columns.T)), np.sqrt(squares(projected.T))
    kept = after > least * before
    projected[:, ~kept] = 0
    return ROUNDING * float((before[kept] / after[kept]).max(initial=1))
