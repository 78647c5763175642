"""Least squares on training sets: from their cross-products, or where those cancel, from rows.

The cross-products are first taken of the design's own columns, centred. Whitening costs a QR and a
product with every row, so it is kept for designs that turn out to need it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear, Model
from ..data.table import Table
from ..errors import InputError
from ..estimators.linear import read_regression
from ..kernels.least_squares import back_solve
from ..linalg.conditioning import Coordinates, Regression
from ..linalg.fixed import FixedDesign, FixedFit, squares
from ..linalg.summed import SummedFit, Whitening
from ..linalg.tolerances import CANCELLATION
from .models import PILOT_ROWS, shown_to
from .study import CachedRows
from .summing import cross_products


@dataclass(frozen=True, eq=False)
class Basis:
    """A design, the coordinates in which it is fitted, and the mean of any weights."""

    form: Linear
    coordinates: Coordinates
    weight: float
    weighted: bool

    @classmethod
    def of(cls, model: Linear | Model, rows: CachedRows) -> Basis:
        form = model if isinstance(model, Linear) else _unpenalised(model)
        raw = read_regression(form, shown_to(form, rows.table))
        weight = 1.0 if raw.root is None else float(squares(raw.root)) / len(raw)
        coordinates = Coordinates.of(raw, form.name, form.report)
        if form is not model:  # With a penalty, the sums of 0/1 columns are not exact.
            coordinates = replace(coordinates, indicators=0)
        basis = cls(form, coordinates, weight, raw.root is not None)
        rows.once(basis, lambda table: basis._converted(raw))
        return basis

    @property
    def width(self) -> int:
        return len(self.coordinates.order)

    @cached_property
    def unwhitened(self) -> Whitening:
        """The sums of the design's own centred columns.

        Those columns are exact, so unlike whitened ones they may be small in a training set.
        """
        coordinates, zeros = self.coordinates, np.zeros(self.width)
        return Whitening(
            coordinates,
            coordinates.indicators,
            whitener=np.eye(self.width),
            solution=zeros,
            start=zeros,
            report=coordinates.report,
            estimate=coordinates.offset,
            weight=1e-6 * self.weight,
            perfect=False,
        )

    def read(self, rows: CachedRows) -> Regression:
        """Return the rows in these coordinates, with their weights but not scaled by them."""
        return rows.once(self, self._read)

    def scaled(self, rows: CachedRows) -> Regression:
        regression = self.read(rows)
        return replace(regression, root=None).scaled(regression.root)

    def whitened(self, reducer: Whitening, rows: CachedRows) -> Regression:
        columns = np.asfortranarray(reducer.whiten(self.scaled(rows)))
        return Regression(columns[:, :-1], columns[:, -1])

    def sums(self, rows: CachedRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the unwhitened cross-products of `rows`, and their number, as a batch of one."""
        n = len(rows.table)
        return cross_products(self.scaled(rows), np.arange(n), np.array([0, n])), np.full(
            1, n * 1.0
        )

    def solve(self, model: Linear | Model, rows: CachedRows) -> FoldSolutions:
        """Fit `model` to all of `rows`, as if they were one fold's training set."""
        sums = self.sums(rows)
        if isinstance(model, Linear):
            [solved] = FoldSolutions.nested(self.unwhitened.fit(*sums), [self.width])
        else:
            solved = Penalty.of(model, self.coordinates).solve(self.unwhitened, *sums)
        if solved.suspect[0]:
            solved.refit(0, self.coordinates, self.scaled(rows))
        return solved

    def factored(self, rows: Regression) -> FixedFit:
        """Fit the scaled `rows` by QR."""
        return FixedFit(FixedDesign.of(self.coordinates, rows), rows.y[None])

    def sample(self, rows: CachedRows) -> Regression:
        """Return enough scaled rows to whiten by, among them each column's extremes."""
        scaled, wanted = self.scaled(rows), max(PILOT_ROWS, 8 * self.width)
        if len(scaled) <= 4 * wanted:
            return scaled
        extremes = [f(c) for c in (*scaled.x.T, scaled.y) for f in (np.argmin, np.argmax)]
        return scaled.take(np.union1d(np.arange(0, len(scaled), len(scaled) // wanted), extremes))

    def _read(self, table: Table) -> Regression:
        return self._converted(read_regression(self.form, shown_to(self.form, table)))

    def _converted(self, raw: Regression) -> Regression:
        return replace(self.coordinates(replace(raw, root=None)), root=raw.root)


@dataclass(frozen=True, eq=False)
class FoldSolutions:
    """Each fold's solution, its residual and total sums of squares, and its number of rows.

    Attributes
    ----------
    rank
        The rank of any fold with no entry in `nulls`, which holds the other folds' null spaces.
    suspect
        Which folds have yet to be found from their rows.
    """

    solutions: np.ndarray
    rank: int
    rss: np.ndarray
    tss: np.ndarray
    n: np.ndarray
    suspect: np.ndarray
    nulls: dict[int, np.ndarray] = field(default_factory=dict)
    penalty: Penalty | None = None

    @classmethod
    def nested(cls, fit: SummedFit, widths: list[int]) -> list[FoldSolutions]:
        """Solve for each number of leading columns. Their Cholesky factor is a leading block."""
        ranks, found = fit.whitening.whitener.any(axis=1).cumsum().tolist(), []
        least, tss = fit.rss, fit.rss + fit.ess
        for width in widths:
            rank = ranks[width - 1]
            whitener = fit.whitening.whitener[:width, :rank]
            solutions = back_solve(fit.factors, fit.effects[:, :rank].copy()) @ whitener.T
            rss = least + squares(fit.effects[:, rank:])
            nulls = {k: whitener @ _null(fit.factors[k], rank) for k in fit.lacking.tolist()}
            nulls = {fold: null for fold, null in nulls.items() if null.size}
            found.append(cls(solutions, rank, rss, tss.copy(), fit.n, fit.suspect, nulls))
        return found

    @property
    def all_rank_deficient(self) -> bool:
        return len(self.nulls) == len(self.n)

    def refit(self, fold: int, coordinates: Coordinates, rows: Regression) -> None:
        """Replace one fold's solution with a QR fit to its `rows`."""
        width = self.solutions.shape[1]
        narrow = replace(coordinates, report=coordinates.report[:, :width])
        own = replace(rows, x=rows.x[:, :width])
        fitted = own if self.penalty is None else self.penalty.appended(own)
        factored = FixedDesign.of(narrow, fitted).factored
        effects = fitted.y @ factored.q
        self.solutions[fold] = factored.inverse @ effects
        self.rss[fold] = squares(rows.y - factored.q[: len(rows)] @ effects)
        self.tss[fold] = squares(rows.y - rows.y.mean())
        self.nulls.pop(fold, None)
        if factored.null.size:
            self.nulls[fold] = factored.null


@dataclass(frozen=True, eq=False)
class Penalty:
    """A ridge penalty, as further rows of the design and then the response."""

    rows: np.ndarray

    @classmethod
    def of(cls, model: Any, coordinates: Coordinates) -> Penalty:
        penalty, count = np.asarray(model.penalty, float), len(coordinates.report)
        if penalty.shape != (count,) or not (penalty >= 0).all():
            raise InputError(
                f"The penalty of {model.name} must be {count} numbers of at least 0, one for each "
                f"of its features, not {model.penalty!r:.60}."
            )
        rows = np.column_stack([coordinates.report, -coordinates.offset])
        return cls(rows * np.sqrt(penalty)[:, None])

    def appended(self, rows: Regression, share: float = 1.0) -> Regression:
        """Return `rows`, which are a `share` of all, followed by that share of the penalty."""
        own = self.rows * share**0.5
        return Regression(np.vstack([rows.x, own[:, :-1]]), np.append(rows.y, own[:, -1]))

    def solve(self, reducer: Whitening, sums: np.ndarray, n: np.ndarray) -> FoldSolutions:
        """Solve from unwhitened `sums`. A residual sum of squares is NaN where it would cancel."""
        width = len(self.rows)
        fit = reducer.fit(sums + self._products, n)
        solutions, total, square = fit.change, sums[:, -1 - width], sums[:, -1]
        rss = fit.rss - squares(solutions @ self.rows[:, :-1].T - self.rows[:, -1])
        rss[rss < CANCELLATION * (square + self._products[-1])] = np.nan
        return FoldSolutions(
            solutions, width, rss, square - total**2 / n, n, fit.suspect, penalty=self
        )

    def solve_whitened(self, reducer: Whitening, sums: np.ndarray, n: np.ndarray) -> FoldSolutions:
        """Solve from whitened `sums`, which give no residual sums of squares."""
        rows = reducer.whiten(Regression(self.rows[:, :-1], self.rows[:, -1]))
        [solved] = FoldSolutions.nested(reducer.fit(sums + _packed(rows), n), [len(rows)])
        return replace(solved, rss=np.full(len(n), np.nan), penalty=self)

    @cached_property
    def _products(self) -> np.ndarray:
        return _packed(self.rows)


def _packed(rows: np.ndarray) -> np.ndarray:
    return (rows.T @ rows)[np.tri(rows.shape[1], dtype=bool)]


def _unpenalised(model: Model) -> Linear:
    shared = "name", "columns", "features", "names", "target", "response"
    return Linear(**{name: getattr(model, name) for name in shared})


def _null(factor: np.ndarray, rank: int) -> np.ndarray:
    """Return each aliased column less the combination of earlier ones that it equals."""
    from scipy.linalg import solve_triangular

    lower = factor[:rank, :rank].copy()
    aliased = np.flatnonzero(lower.diagonal() == 0)
    lower[aliased, aliased] = 1
    null = solve_triangular(lower.T, np.eye(rank)[:, aliased], check_finite=False)
    return np.where(np.abs(null) < 1e-9, 0, null)
