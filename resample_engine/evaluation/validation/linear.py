"""Least squares across folds: from sums, with nested designs sharing them, or from leverages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...contract.models import Linear
from ...data.table import Table
from ...draws.splits import Splits
from ...inference.metrics import squared_error
from ...kernels.least_squares import back_solve, labelled_predictions, labelled_products
from ...scheduler import Runner
from ..binding import Binding
from ..evaluator import read_features
from ..linear.coordinates import Coordinates
from ..linear.fixed import Design, squares
from ..linear.qr import estimable
from ..moments import CANCELLATION
from .response import Response, shown_to
from .scoring import Held
from .summing import in_memory, training_sums


def prefix_width(model: Linear, table: Table, largest: Any) -> int | None:
    """How many leading columns of the evaluator `largest` make the design of `model`, if any do."""
    x = read_features(model, shown_to(model, table))
    width, whole = x.shape[1], largest.raw.x
    leading = (
        model.weights == largest.form.weights and (largest.coordinates.order[:width] < width).all()
    )
    constant = (
        largest.coordinates.constant
        and (whole[0, largest.coordinates.order[0]] == x).all(axis=0).any()
    )
    nested = (
        leading
        and (constant or not largest.coordinates.constant)
        and np.array_equal(x, whole[:, :width])
    )
    return width if nested else None


@dataclass(frozen=True, eq=False)
class _Coefficients(Held):
    """`solutions` has a row for each fold, and then one of NaN for rows that are not held out."""

    form: Linear
    coordinates: Coordinates
    response: Response
    solutions: np.ndarray
    nulls: dict[int, np.ndarray] = field(default_factory=dict)

    def predictions(self, table: Table, labels: np.ndarray, cache: dict[Any, Any]) -> np.ndarray:
        if self.form not in cache:
            x = read_features(self.form, shown_to(self.form, table))
            cache[self.form] = np.ascontiguousarray(self.coordinates.design(x))
        design = cache[self.form]
        values = labelled_predictions(design, self.solutions, labels)
        for fold, null in self.nulls.items():
            rows = np.flatnonzero(labels == fold)
            values[rows[~estimable(design[rows, : len(null)], null)]] = np.nan
        return self.response.encoded(values, self.form.name)


@dataclass(frozen=True, eq=False)
class _Solved:
    """For each fold: the solution, the residual and total sums of squares, and any null space."""

    solutions: np.ndarray
    rss: np.ndarray
    tss: np.ndarray
    n: np.ndarray
    suspect: np.ndarray
    nulls: dict[int, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LinearFitter:
    """Fits the models made of the first `widths` columns of the design in `binding`.

    Attributes
    ----------
    rows_of
        The training rows of (repeat, fold), for a fold that has to be fitted from them.
    """

    name: str
    binding: Binding
    widths: list[int]
    complexities: list[float | None]
    splits: Splits
    response: Response
    rows_of: Callable[[int, int], np.ndarray]
    singly: bool = False

    def fit(self, runner: Runner, start: int, stop: int) -> list[list[Held]]:
        evaluator: Any = self.binding.evaluator
        if self.singly:
            return [[self._held(0, 0, _by_leverage(evaluator))]]
        sums = training_sums(
            self.name, self.binding, self.splits, labelled_products, runner, start, stop
        )
        flat = sums.reshape(-1, sums.shape[2])
        fit = evaluator.reducer.fit(flat[:, :-1], flat[:, -1])
        solved, folds = (
            [_from_sums(fit, evaluator, width) for width in self.widths],
            self.splits.folds,
        )
        return [
            [
                self._held(start + r, m, _part(each, r * folds, folds))
                for m, each in enumerate(solved)
            ]
            for r in range(stop - start)
        ]

    def _held(self, repeat: int, member: int, solved: _Solved) -> Held:
        evaluator: Any = self.binding.evaluator
        coordinates, width = evaluator.coordinates, self.widths[member]
        for fold in np.flatnonzero(solved.suspect).tolist():
            self._from_rows(self.rows_of(repeat, fold), width, solved, fold)
        solutions = np.vstack([solved.solutions, np.full(width, np.nan)])
        solutions[:, 0] += coordinates.level
        training, metric = None, self.response.metric
        plain = evaluator.form.weights is None and self.response.classes is None
        if plain and metric.loss is squared_error and (coordinates.constant or metric.name != "r2"):
            training = np.column_stack([solved.rss, solved.n, np.zeros(len(solved.n)), solved.tss])
        complexity = self.complexities[member]
        if complexity is None:
            complexity = evaluator.fit.design.factored.kept[:width].sum()
        return _Coefficients(
            training,
            complexity,
            evaluator.form,
            coordinates,
            self.response,
            solutions,
            solved.nulls,
        )

    def _from_rows(self, train: np.ndarray, width: int, solved: _Solved, fold: int) -> None:
        coordinates, loaded = self.binding.evaluator.coordinates, in_memory(self.binding)  # type: ignore[attr-defined]
        rows = coordinates(loaded.raw.take(train))
        rows = replace(rows, x=rows.x[:, :width])
        factored = Design.of(
            replace(coordinates, report=coordinates.report[:, :width]), rows
        ).factored
        effects = rows.y @ factored.q
        solved.solutions[fold] = factored.inverse @ effects
        solved.rss[fold], solved.tss[fold] = (
            squares(rows.y - factored.q @ effects),
            squares(rows.y - rows.y.mean()),
        )
        solved.nulls[fold] = factored.null


def _part(solved: _Solved, first: int, count: int) -> _Solved:
    arrays = solved.solutions, solved.rss, solved.tss, solved.n, solved.suspect
    nulls = {at - first: null for at, null in solved.nulls.items() if 0 <= at - first < count}
    return _Solved(*(array[first : first + count] for array in arrays), nulls)  # type: ignore[call-arg, arg-type]


def _from_sums(fit: Any, evaluator: Any, width: int) -> _Solved:
    """The Cholesky factor of a leading block is the leading block of the factor."""
    rank = int(evaluator.fit.design.factored.kept[:width].sum())
    whitener = evaluator.reducer.whitener[:width, :rank]
    solutions = back_solve(fit.factors, np.ascontiguousarray(fit.effects[:, :rank])) @ whitener.T
    nulls = {}
    for at in fit.lacking.tolist():
        aliased = np.flatnonzero(fit.factors[at].diagonal()[:rank] == 0)
        factors = fit.factors[at][None].repeat(len(aliased), axis=0)
        null = np.eye(rank)[aliased] - back_solve(factors, fit.factors[at][aliased, :rank].copy())
        nulls[at] = whitener @ np.where(np.abs(null) < 1e-9, 0, null).T
    return _Solved(
        solutions,
        fit.rss + squares(fit.effects[:, rank:]),
        fit.rss + fit.ess,
        fit.n,
        fit.suspect,
        nulls,
    )


def _by_leverage(evaluator: Any) -> _Solved:
    """Leaving out row i moves the fit by its residual over 1 - leverage."""
    fit, y = evaluator.fit, evaluator.rows.y
    design, residuals, n = fit.design, fit.residuals[0], len(y)
    room = 1 - design.leverage
    held_out = residuals / np.maximum(room, CANCELLATION)
    solutions = (fit.effects - design.q * held_out[:, None]) @ design.factored.inverse.T
    rss, deviations = fit.rss[0] - residuals * held_out, (y - y.mean()) ** 2
    suspect = (room < 1e-4) | (rss < CANCELLATION * fit.rss[0])
    return _Solved(
        solutions, rss, deviations.sum() - deviations * (n / (n - 1)), np.full(n, n - 1.0), suspect
    )
