"""Least squares on training sets, for designs that are the leading columns of one another.

The fits come from cross-products, from leverages where single rows are left out, or from a QR.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..kernels.folds import gather, run_products
from ..kernels.least_squares import back_solve
from ..tiles import spans
from .conditioning import Coordinates, Regression, typical
from .fixed import FixedDesign, FixedFit, squares
from .normal import null_space
from .packed import pack
from .summed import SummedFit, Whitening
from .tolerances import CANCELLATION

WIDE = 48
"""From this many columns on, BLAS makes cross-products sooner than the kernel does."""


class Solutions(NamedTuple):
    """One design's fits to B training sets. Those that are `suspect` must be found from rows.

    Attributes
    ----------
    nulls
        B × p: a vector in general position in each fit's null space, or zeros. A row of the design
        that has a part in that space is not orthogonal to the vector, and gets no prediction.
    rss, tss
        The residual and total sums of squares. The first is NaN where it is not known.
    """

    coefficients: np.ndarray
    nulls: np.ndarray
    rank: Any
    rss: Any
    tss: Any
    n: Any
    suspect: Any = False

    def packed(self) -> np.ndarray:
        """Return a row of 2 p + 4 numbers for each fit."""
        count, p = self.coefficients.shape
        out = np.empty((count, 2 * p + 4))
        out[:, :p], out[:, p:-4], out[:, -4], out[:, -3], out[:, -2], out[:, -1] = self[:6]
        return out

    @classmethod
    def unpacked(cls, rows: np.ndarray) -> Solutions:
        p = rows.shape[1] // 2 - 2
        return cls(rows[:, :p], rows[:, p:-4], *rows[:, -4:].T)


def cross_products(read: Regression, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the packed cross-products of the design and response, for each run of `rows`."""
    columns, last = np.ascontiguousarray(read.x.T), np.ascontiguousarray(read.y)
    if len(columns) < WIDE:
        return run_products(columns, last, rows, bounds)
    lower = np.tri(len(columns) + 1, dtype=bool)
    out = np.zeros((len(bounds) - 1, np.count_nonzero(lower)))
    for packed, run in zip(out, np.split(rows, bounds[1:-1])):
        total = np.zeros(lower.shape)
        for low, high in spans(0, len(run), 512):
            batch = np.empty((len(lower), high - low))
            gather(columns, last, run[low:high], batch)
            total += np.dot(batch, batch.T)
        packed[:] = total[lower]
    return out


def from_sums(fit: SummedFit, widths: list[int]) -> list[Solutions]:
    """Solve for each number of leading columns. Their Cholesky factor is a leading block."""
    ranks, found = fit.whitening.whitener.any(axis=1).cumsum().tolist(), []
    least, tss = fit.rss, fit.rss + fit.ess
    for width in widths:
        rank = ranks[width - 1]
        whitener = fit.whitening.whitener[:width, :rank]
        solutions = _each_times(back_solve(fit.factors, fit.effects[:, :rank].copy()), whitener.T)
        nulls, own = np.zeros(solutions.shape), np.full(len(least), rank)
        for k in fit.lacking.tolist():
            null = whitener @ null_space(fit.factors[k, None], rank)[0]
            nulls[k], own[k] = _general_vector(null), rank - null.shape[1]
        rss = least + squares(fit.effects[:, rank:])
        found.append(Solutions(solutions, nulls, own, rss, tss, fit.n, fit.suspect))
    return found


def from_rows(
    coordinates: Coordinates, rows: Regression, width: int, penalty: Penalty | None
) -> Solutions:
    """Fit the first `width` columns of one training set, by QR."""
    own = replace(rows, x=rows.x[:, :width])
    fitted = own if penalty is None else penalty.appended(own)
    factored = _design(coordinates, fitted).factored
    effects, null = fitted.y @ factored.q, _general_vector(factored.null)
    rss, tss = squares(rows.y - factored.q[: len(rows)] @ effects), squares(rows.y - rows.y.mean())
    return Solutions((factored.inverse @ effects)[None], null, factored.rank, rss, tss, len(rows))


def without_each_row(coordinates: Coordinates, rows: Regression, width: int) -> Solutions:
    """Fit the first `width` columns without each row in turn."""
    y, n = rows.y, len(rows)
    fit = FixedFit(_design(coordinates, replace(rows, x=rows.x[:, :width])), y[None])
    factored, (changes, rss, suspect) = fit.design.factored, fit.without_each_row()
    solutions, deviations = (fit.effects + changes) @ factored.inverse.T, (y - y.mean()) ** 2
    tss = deviations.sum() - deviations * (n / (n - 1))
    # Columns that are collinear in the rows that have weight need not be so in the others.
    null = np.zeros(width) if rows.root is None else _general_vector(factored.null)
    return Solutions(solutions, null, factored.rank, rss, tss, n - 1, suspect)


@dataclass(frozen=True, eq=False)
class Penalty:
    """A ridge penalty, as further rows of the design and then the response."""

    rows: np.ndarray

    @classmethod
    def of(cls, model: Any, coordinates: Coordinates) -> Penalty:
        penalty = checked_penalty(model, len(coordinates.report))
        rows = np.column_stack([coordinates.report, -coordinates.offset])
        return cls(rows * np.sqrt(penalty)[:, None])

    def appended(self, rows: Regression, share: float = 1.0) -> Regression:
        """Return `rows`, which are a `share` of all, followed by that share of the penalty."""
        own = self.rows * share**0.5
        return Regression(np.vstack([rows.x, own[:, :-1]]), np.append(rows.y, own[:, -1]))

    def solve(self, centred: Whitening, sums: np.ndarray, n: np.ndarray) -> Solutions:
        """Solve from unwhitened `sums`. A residual sum of squares is NaN where it would cancel."""
        width, products = self.rows.shape[1] - 1, pack(self.rows.T @ self.rows)
        fit = centred.fit(sums + products, n)
        total, square = sums[:, -1 - width], sums[:, -1]
        rss = fit.rss - squares(_each_times(fit.change, self.rows[:, :-1].T) - self.rows[:, -1])
        rss[rss < CANCELLATION * (square + products[-1])] = np.nan
        tss = square - total**2 / n
        return Solutions(fit.change, np.zeros(width), width, rss, tss, n, fit.suspect)

    def solve_whitened(self, whitening: Whitening, sums: np.ndarray, n: np.ndarray) -> Solutions:
        """Solve from whitened `sums`, which give no residual sums of squares."""
        width = self.rows.shape[1] - 1
        rows = whitening.whiten(Regression(self.rows[:, :-1], self.rows[:, -1]))
        [solved] = from_sums(whitening.fit(sums + pack(rows.T @ rows), n), [width])
        return solved._replace(rss=np.nan)


def checked_penalty(model: Any, count: int) -> np.ndarray:
    penalty = np.asarray(model.penalty, float)
    if penalty.shape != (count,) or not (penalty >= 0).all():
        raise InputError(
            f"The penalty of {model.name} must be {count} numbers of at least 0, one for each of "
            f"its features, not {model.penalty!r:.60}."
        )
    return penalty


class RowSpace(NamedTuple):
    """The few `directions` that the ridge coefficients of a design with few rows can take.

    At a solution, penalty × coefficients is a combination of the rows. That holds for any training
    set, and for any multiple of the penalty. The columns without a penalty stay as they are.
    """

    centre: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, penalty: np.ndarray) -> RowSpace:
        free, held = np.flatnonzero(penalty == 0), np.flatnonzero(penalty)
        has_intercept = ((x[:, free] == x[0, free]) & (x[0, free] != 0)).all(axis=0).any()
        centre = typical(x) * (penalty > 0) * has_intercept
        q = np.linalg.qr((x - centre).T[held] / penalty[held, None])[0]
        directions = np.zeros((len(penalty), len(free) + q.shape[1]))
        directions[free, np.arange(len(free))], directions[held, len(free) :] = 1, q
        return cls(centre, directions)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the design whose coefficients are those of the directions."""
        return np.asfortranarray((x - self.centre) @ self.directions)


def _design(coordinates: Coordinates, rows: Regression) -> FixedDesign:
    narrow = replace(coordinates, report=coordinates.report[:, : rows.x.shape[1]])
    return FixedDesign.of(narrow, rows)


def _each_times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `rows @ matrix`, with bits that do not depend on the number of rows."""
    return (rows[:, None] @ matrix)[:, 0]


def _general_vector(null: np.ndarray) -> np.ndarray:
    """Return a combination of the columns whose weights have no relation that data could share."""
    return null @ (np.random.default_rng(0).uniform(1, 2, null.shape[1]) / np.abs(null).max(axis=0))
