"""Effects that a regression absorbs: it projects their dummies out, and never builds them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..caching import cached_property
from ..errors import InputError
from ..kernels import effects as kernels
from .tolerances import COLLINEAR

EXACT = 1e-14
"""The tolerance at which demeaning is as good as rounding allows, which decisions of rank need."""

CLOSE = 1e-10
"""The tolerance for replicates. Cross-products of demeaned columns err by only its square."""

MAX_EXACT_LEVELS = 1_000
"""Leverage is exact if the factors other than the largest have at most this many levels."""

_EPSILON = 2 * np.finfo(float).eps
_SIDE_BY_SIDE = 32
_MAX_CELLS = 2**22


class Counts(NamedTuple):
    """The rows, absorbed parameters and clusters that degrees of freedom are counted from."""

    rows: float
    parameters: int
    clusters: int


@dataclass(frozen=True, eq=False)
class Effects:
    """The levels of one or more factors on n rows. Memory grows with the rows, not with the levels.

    Attributes
    ----------
    codes
        n × f: each row's level of each factor, from 0. The factor with the most levels is first.
    sizes
        The number of levels of each factor.

    Examples
    --------
    >>> Effects.of([0, 0, 1, 1]).demean([1.0, 3.0, 5.0, 9.0])
    array([-1.,  1., -2.,  2.])
    """

    codes: np.ndarray
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, levels: Any) -> Effects:
        """Return the effects of n labels, or of the f factors in an n × f array of labels."""
        import pandas as pd

        levels = np.asarray(levels)
        factors = [pd.factorize(labels)[0] for labels in levels.reshape(len(levels), -1).T]
        if not factors or any(codes.min() < 0 for codes in factors):
            raise InputError("Absorbed effects need at least one factor, with no missing labels.")
        factors.sort(key=lambda codes: -codes.max())
        return cls(np.stack(factors, axis=1), tuple(int(codes.max()) + 1 for codes in factors))

    def take(self, rows: np.ndarray) -> Effects:
        return Effects(self.codes.take(rows, axis=0), self.sizes)

    def only(self, chosen: np.ndarray) -> Effects | None:
        """Return the effects of the factors that are flagged in `chosen`, if any are."""
        sizes = tuple(size for size, kept in zip(self.sizes, chosen) if kept)
        return Effects(np.ascontiguousarray(self.codes[:, chosen]), sizes) if sizes else None

    def demean(self, columns: Any, weights: Any = None, *, exact: bool = True) -> np.ndarray:
        """Return the residuals of n or n × m `columns`, from a weighted fit on the dummies.

        A column that the effects explain becomes exact zeros, and so does a row of weight 0.
        Unless `exact`, it stops at about ten digits.
        """
        columns = np.asarray(columns, float)
        matrix = columns.reshape(len(columns), -1)
        weights = np.ones(len(matrix)) if weights is None else np.asarray(weights, float)
        out = np.empty(matrix.shape, order="F")
        for start in range(0, matrix.shape[1], step := self.side_by_side):
            # An offset is no part of a column's size, but it does bound the digits that it has.
            means = weights @ matrix[:, start : start + step] / (weights.sum() or 1)
            part = np.subtract(matrix[:, start : start + step], means, order="C")
            tile = weights[:, None].repeat(part.shape[1], axis=1)
            self._demean([part], tile, EXACT if exact else CLOSE)
            left = weights @ part**2 > (_EPSILON * means) ** 2 * weights.sum()
            np.multiply(part, left, out=out[:, start : start + step])
        out[weights == 0] = 0
        return out.reshape(columns.shape)

    def demean_tile(self, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return m × n × B: the m × n `columns`, demeaned under each column of n × B `weights`.

        What is left in a row of weight 0 means nothing.
        """
        out = columns[:, :, None].repeat(weights.shape[1], axis=2)
        self._demean(out, weights, CLOSE)
        return out

    @property
    def side_by_side(self) -> int:
        """How many columns or resamples to demean at once."""
        return max(1, min(_SIDE_BY_SIDE, _MAX_CELLS // len(self.codes)))

    def nested_in(self, clusters: np.ndarray) -> np.ndarray:
        """Return for each factor, whether each of its levels lies in one cluster."""
        nested = np.empty(len(self.sizes), bool)
        for f, (codes, size) in enumerate(zip(self.codes.T, self.sizes)):
            home = np.empty(size, clusters.dtype)
            home[codes] = clusters
            nested[f] = np.array_equal(home[codes], clusters)
        return nested

    def count(
        self,
        weights: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
        nested: np.ndarray | None = None,
    ) -> Counts:
        """Return what degrees of freedom are counted from, by pyfixest's default rules.

        Rows that are alone in a level say nothing about the slopes, and are not counted. The
        effects have one parameter for the constant, and one for each level but one of each factor.
        With `clusters`, a code for each row, a factor that is nested in them has none. `nested`
        flags those factors, if they are known. `weights` are the rows' frequencies.
        """
        weights = np.ones(len(self.codes)) if weights is None else weights
        whole = np.array_equal(weights, weights.round())
        copies = weights if whole else weights > 0
        kept = np.flatnonzero(copies)
        while True:  # Dropping a row that is alone in its level may leave another one so.
            rest, own = self.take(kept), copies[kept]
            alone = np.any(
                [(np.bincount(codes, own) == 1)[codes] for codes in rest.codes.T], axis=0
            )
            if not alone.any():
                break
            kept = kept[~alone]
        levels = np.array([np.count_nonzero(np.bincount(codes)) for codes in rest.codes.T])
        groups = 0
        if clusters is not None:
            levels = levels[~(rest.nested_in(clusters[kept]) if nested is None else nested)]
            groups = int(np.count_nonzero(np.bincount(clusters[kept])))
        return Counts(float(weights[kept].sum()), int(1 + (levels - 1).sum()), groups)

    @property
    def exact_leverage(self) -> bool:
        return sum(self.sizes[1:]) <= MAX_EXACT_LEVELS

    def leverage(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return each row's leverage in a weighted fit on the dummies alone.

        Unless `exact_leverage`, it is approximated by 1 - Π (1 - the row's share of its level),
        which is exact for factors that are crossed evenly.
        """
        weights = np.ones(len(self.codes)) if weights is None else np.ascontiguousarray(weights)
        totals = [np.bincount(codes, weights)[codes] for codes in self.codes.T]
        shares = np.divide(weights, totals, out=np.zeros(np.shape(totals)), where=weights > 0)
        if len(self.sizes) == 1 or not self.exact_leverage:
            return 1 - (1 - shares).prod(axis=0)
        rows, levels = (self._kernel_codes, *self._members, weights), sum(self.sizes[1:])
        scales = kernels.level_shares(weights[:, None], rows[0], 1, len(self.sizes), levels) ** 0.5
        sizes, axes = np.linalg.eigh(kernels.crossed_products(*rows, levels) * scales * scales.T)
        axes, sizes = axes[:, sizes > COLLINEAR] * scales, sizes[sizes > COLLINEAR]
        return shares[0] + kernels.crossed_leverage(*rows, axes / sizes @ axes.T)

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows sorted by their level of the first factor, and where each level starts."""
        first = self.codes[:, 0]
        return np.argsort(first, kind="stable"), np.append(0, np.bincount(first).cumsum())

    def _demean(self, parts: Any, weights: np.ndarray, tolerance: float) -> None:
        codes = self._kernel_codes
        shares = kernels.level_shares(weights, codes, 0, 1, self.sizes[0])
        scales = kernels.level_shares(weights, codes, 1, len(self.sizes), sum(self.sizes[1:]))
        for part in parts:
            kernels.demean(part, weights, codes, shares, scales, tolerance, COLLINEAR)

    @cached_property
    def _kernel_codes(self) -> np.ndarray:
        """The codes, with the levels of all factors but the first numbered together."""
        return self.codes + np.cumsum([0, 0, *self.sizes[1:]])[:-1]
