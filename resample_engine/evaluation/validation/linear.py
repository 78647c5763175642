"""Least squares across folds: from sums, with nested designs sharing them, or from leverages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ...caching import cached_property
from ...contract.models import Linear
from ...data.dataset import Dataset
from ...data.table import Table
from ...inference.metrics import CELL, LOSS, ROWS, SQUARES
from ...kernels.folds import fold_errors, fold_predictions, run_products
from ...kernels.least_squares import back_solve
from ...scheduler import Runner, check_cancelled
from ..evaluator import read_features
from ..linear.coordinates import Coordinates, Regression
from ..linear.evaluator import LinearEvaluator
from ..linear.fixed import FixedDesign, squares
from ..linear.qr import estimable
from ..linear.summed import LinearReducer, SummedFit
from ..moments import CANCELLATION
from .models import pilot_rows, shown_to
from .response import Response
from .study import CachedRows, Fits, Study
from .summing import Summer


def pilot(model: Linear, dataset: Dataset, *, exact: bool = False) -> LinearEvaluator:
    """A first fit, which sets the coordinates of all others.

    Unless it must be `exact`, a sample will do, if the design has full rank there.
    """
    whole = replace(dataset, table=shown_to(model, dataset.table))
    sample = whole if exact else pilot_rows(model, dataset)
    found = LinearEvaluator(model, sample)
    if sample.n == whole.n or found.fit.design.factored.kept.all():
        return found
    return LinearEvaluator(model, whole)


def nested_width(model: Linear, larger: LinearEvaluator) -> int | None:
    """How many leading columns of `larger` make the design of `model`, if any do.

    Values are compared on the pilot's rows alone, so the names have to agree too.
    """
    names, coordinates = list(model.names or ()), larger.coordinates
    width = len(names)
    if not width or names != list(larger.form.names or ())[:width]:
        return None
    if model.weights != larger.form.weights or (coordinates.order[:width] >= width).any():
        return None
    x = read_features(model, shown_to(model, larger.dataset.table))
    # A constant that later columns help to make up cannot stand in for the first.
    own_constant = (x == x[0]).all(axis=0).any() or not coordinates.constant
    return width if own_constant and np.array_equal(x, larger.raw.x[:, :width]) else None


@dataclass(frozen=True, eq=False)
class _Basis:
    """A design, and the coordinates in which it is fitted."""

    form: Linear
    coordinates: Coordinates

    def of(self, rows: CachedRows) -> Regression:
        """The rows in these coordinates, with their weights but not scaled by them."""
        return rows.once(self, self._read)

    def scaled(self, rows: CachedRows) -> Regression:
        regression = self.of(rows)
        return replace(regression, root=None).scaled(regression.root)

    def whitened(self, reducer: LinearReducer, rows: CachedRows) -> np.ndarray:
        return np.ascontiguousarray(reducer.whiten(self.scaled(rows)))

    def converted(self, raw: Regression) -> Regression:
        return replace(self.coordinates(replace(raw, root=None)), root=raw.root)

    def _read(self, table: Table) -> Regression:
        return self.converted(Regression.read(self.form, shown_to(self.form, table)))


@dataclass(frozen=True, eq=False)
class _Solved:
    """For each fold: the solution, the residual and total sums of squares, and any null space.

    Those that are `suspect` have yet to be found from the rows.
    """

    solutions: np.ndarray
    rss: np.ndarray
    tss: np.ndarray
    n: np.ndarray
    suspect: np.ndarray
    nulls: dict[int, np.ndarray] = field(default_factory=dict)

    def cells(self) -> np.ndarray:
        cells = np.zeros((len(self.n), CELL))
        cells[:, LOSS], cells[:, ROWS], cells[:, SQUARES] = self.rss, self.n, self.tss
        return cells

    def refit(self, fold: int, coordinates: Coordinates, rows: Regression) -> None:
        width = self.solutions.shape[1]
        narrow = replace(coordinates, report=coordinates.report[:, :width])
        factored = FixedDesign.of(narrow, replace(rows, x=rows.x[:, :width])).factored
        effects = rows.y @ factored.q
        self.solutions[fold], self.nulls[fold] = factored.inverse @ effects, factored.null
        self.rss[fold] = squares(rows.y - factored.q @ effects)
        self.tss[fold] = squares(rows.y - rows.y.mean())


@dataclass(frozen=True, eq=False)
class LinearFitter:
    """Fits `models`, whose designs are the first `widths` columns of that of `pilot`."""

    name: str
    study: Study
    pilot: LinearEvaluator
    models: list[Linear]
    widths: list[int]

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        reducer = self.pilot.reducer
        assert reducer is not None
        read = partial(self._basis.whitened, reducer)
        summer, found = Summer(self.name, read, run_products, reducer.width), []
        for repeat, sums in summer.training_sums(self.study, runner, repeats):
            fit = reducer.fit(sums[:, :-1], sums[:, -1])
            solved = [_from_sums(fit, width, self._rank(width)) for width in self.widths]
            found.append(self._checked(repeat, solved))
        return found

    @cached_property
    def _basis(self) -> _Basis:
        basis = _Basis(self.pilot.form, self.pilot.coordinates)
        if self.pilot.dataset.n == self.study.dataset.n:  # The design has been made already.
            self.study.rows.once(basis, lambda table: basis.converted(self.pilot.raw))
        return basis

    def _rank(self, width: int) -> int:
        return int(np.count_nonzero(self.pilot.fit.design.factored.kept[:width]))

    def _checked(self, repeat: int, solved: list[_Solved]) -> list[Fits]:
        """The models' fits, once the folds whose sums cancel are fitted from their rows."""
        for fold in np.flatnonzero(solved[0].suspect).tolist():
            check_cancelled()
            study = self.study.loaded("some fold's sums cancel, so it needs the rows")
            rows = self._basis.scaled(study.rows).take(study.splits.train(repeat, fold))
            for each in solved:
                each.refit(fold, self.pilot.coordinates, rows)
        return [self._fits(model, each) for model, each in zip(self.models, solved)]

    def _fits(self, model: Linear, solved: _Solved) -> Fits:
        coordinates, response = self.pilot.coordinates, self.study.response
        folds, width = solved.solutions.shape
        solutions = np.full((folds + 1, width), np.nan)
        solutions[:-1] = solved.solutions
        solutions[:, 0] += coordinates.level
        rank, unweighted = self._rank(width), model.weights is None
        # Columns that are collinear in the rows that have weight need not be so in the others.
        null = self.pilot.fit.design.factored.null[:width, : 0 if unweighted else width - rank]
        centred = coordinates.constant or response.metric.origin is None
        return _Coefficients(
            training=solved.cells() if unweighted and response.squared and centred else None,
            complexity=rank if model.complexity is None else model.complexity,
            basis=self._basis,
            response=response,
            solutions=solutions,
            null=null,
            nulls=solved.nulls,
        )


class LeverageFitter(LinearFitter):
    """Fits one model with each row left out, which moves the fit by residual / (1 - leverage)."""

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        return [self._checked(repeat, [self._solved(repeat)]) for repeat in repeats]

    def _solved(self, repeat: int) -> _Solved:
        fit, y = self.pilot.fit, self.pilot.rows.y
        design = fit.design
        n = len(y)
        rows = np.argsort(self.study.splits.labels(repeat))
        residuals, room = fit.residuals[0, rows], 1 - design.leverage[rows]
        held_out = residuals / np.maximum(room, CANCELLATION)
        solutions = (fit.effects - design.q[rows] * held_out[:, None]) @ design.factored.inverse.T
        rss, deviations = fit.rss[0] - residuals * held_out, (y[rows] - y.mean()) ** 2
        tss = deviations.sum() - deviations * (n / (n - 1))
        suspect = (room < 1e-4) | (rss < CANCELLATION * fit.rss[0])
        return _Solved(solutions, rss, tss, np.full(n, n - 1.0), suspect)


def _from_sums(fit: SummedFit, width: int, rank: int) -> _Solved:
    """The Cholesky factor of a leading block is the leading block of the factor."""
    whitener = fit.reducer.whitener[:width, :rank]
    solutions = back_solve(fit.factors, np.ascontiguousarray(fit.effects[:, :rank])) @ whitener.T
    nulls = {fold: whitener @ _null(fit.factors[fold], rank) for fold in fit.lacking.tolist()}
    rss = fit.rss + squares(fit.effects[:, rank:])
    return _Solved(solutions, rss, fit.rss + fit.ess, fit.n, fit.suspect, nulls)


def _null(factor: np.ndarray, rank: int) -> np.ndarray:
    """rank × aliased: each aliased column less the combination of earlier ones that it equals."""
    from scipy.linalg import solve_triangular

    lower = factor[:rank, :rank].copy()
    aliased = np.flatnonzero(lower.diagonal() == 0)
    lower[aliased, aliased] = 1
    null = solve_triangular(lower.T, np.eye(rank)[:, aliased], check_finite=False)
    return np.where(np.abs(null) < 1e-9, 0, null)


@dataclass(frozen=True, eq=False)
class _Coefficients(Fits):
    """A row is not predicted if it has a part in `null`, or in its fold's entry of `nulls`.

    `solutions` has a row for each fold, and then one of NaN for rows that are not held out.
    """

    basis: _Basis
    response: Response
    solutions: np.ndarray
    null: np.ndarray
    nulls: dict[int, np.ndarray]

    def held_out(self, rows: CachedRows, labels: np.ndarray) -> np.ndarray:
        x = self._design(rows)
        values = fold_predictions(np.ascontiguousarray(x.T), self.solutions, labels)
        for fold, null in self.nulls.items():
            test = np.flatnonzero(labels == fold)
            values[test[~estimable(x[test], null)]] = np.nan
        if self.null.size:
            values[~estimable(x, self.null)] = np.nan
        return self.response.encoded(values, self.basis.form.name)

    @property
    def family(self) -> _Basis | None:
        determined = not any(null.size for null in (self.null, *self.nulls.values()))
        return self.basis if determined and self.response.squared else None

    @classmethod
    def add_errors(
        cls,
        family: Sequence[Self],
        rows: CachedRows,
        labels: np.ndarray,
        observed: np.ndarray,
        totals: np.ndarray,
    ) -> np.ndarray:
        solutions = [each.solutions for each in family]
        widths = np.array([each.shape[1] for each in solutions])
        columns = np.ascontiguousarray(family[0].basis.of(rows).x[:, : widths.max()].T)
        return fold_errors(columns, np.hstack(solutions), widths.cumsum(), labels, observed, totals)

    def by(self, fold: int, rows: CachedRows) -> np.ndarray:
        values = self._design(rows) @ self.solutions[fold]
        return self.response.encoded(values, self.basis.form.name)

    def _design(self, rows: CachedRows) -> np.ndarray:
        return self.basis.of(rows).x[:, : self.solutions.shape[1]]
