"""Least squares across folds: from sums, which nested designs share, or from leverages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ..caching import cached_property
from ..contract.metrics import METRICS
from ..contract.models import Linear, Model
from ..kernels.folds import fold_errors, fold_predictions
from ..linalg.conditioning import Regression
from ..linalg.fixed import FixedFit
from ..linalg.qr import estimable
from ..linalg.summed import Whitening
from ..linalg.tolerances import CANCELLATION
from ..scheduler import Runner, check_cancelled
from .fold_scores import Folds
from .response import Response
from .solving import Basis, FoldSolutions, Penalty
from .study import CachedRows, Fits, Study
from .summing import FoldSums, cross_products


@dataclass(frozen=True, eq=False)
class LinearFitter:
    """Fits `models`, whose designs are the first `widths` columns of `basis`, from fold sums."""

    name: str
    study: Study
    basis: Basis
    models: list[Linear | Model]
    widths: list[int]

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        return [
            [self._fits(m, self._checked(repeat, each)) for m, each in enumerate(solved)]
            for repeat, solved in zip(repeats, self._solve(runner, repeats))
        ]

    def _solve(self, runner: Runner, repeats: range) -> list[list[FoldSolutions]]:
        """Return the solutions by repeat and model, from whitened sums where centred ones fail."""
        summed = partial(self._summed, runner, repeats)
        found = summed("centred", self.basis.unwhitened, self.basis.scaled)
        if not any(map(self._needs_whitening, found)) or (reducer := self._whitening) is None:
            return found
        again = summed("whitened", reducer, partial(self.basis.whitened, reducer))
        # Each repeat decides for itself, so that a longer run starts with the shorter.
        return [new if self._needs_whitening(old) else old for old, new in zip(found, again)]

    def _summed(
        self,
        runner: Runner,
        repeats: range,
        stage: str,
        reducer: Whitening,
        read: Callable[[CachedRows], Regression],
    ) -> list[list[FoldSolutions]]:
        fold_sums = FoldSums(f"{self.name}, {stage}", read, cross_products, reducer.width)
        sums = fold_sums.training_sums(self.study, runner, repeats)
        return [self._from_sums(reducer, each[:, :-1], each[:, -1]) for _, each in sums]

    def _from_sums(
        self, reducer: Whitening, sums: np.ndarray, n: np.ndarray
    ) -> list[FoldSolutions]:
        return FoldSolutions.nested(reducer.fit(sums, n), self.widths)

    def _needs_whitening(self, solved: list[FoldSolutions]) -> bool:
        """Whitening also drops the columns that all rows alias, so that no fold has to."""
        suspect = any(each.suspect.any() for each in solved)
        return suspect or (solved[0].all_rank_deficient and not self._kept.all())

    @cached_property
    def _whitening(self) -> Whitening | None:
        """The sums of the whitened design, or None if a whitening might not hold for all rows.

        Columns that are collinear in the rows at hand need not be so in the others.
        """
        sees_all = self.study.data.in_memory and not self.basis.weighted
        holds = sees_all or self._pilot.design.factored.kept.all()
        return Whitening.of(self._pilot) if holds else None

    @cached_property
    def _pilot(self) -> FixedFit:
        """The fit to whiten by. It is to a sample of the rows if the design has full rank there."""
        sample, every = self.basis.sample(self.study.rows), self.basis.scaled(self.study.rows)
        fit = self.basis.factored(sample)
        serves = len(sample) == len(every) or fit.design.factored.kept.all()
        return fit if serves else self.basis.factored(every)

    @cached_property
    def _kept(self) -> np.ndarray:
        """Which columns are no combination of earlier ones."""
        fit = self.basis.unwhitened.fit(*self.basis.sums(self.study.rows))
        if fit.suspect[0]:
            return self._pilot.design.factored.kept
        return fit.factors[0].diagonal()[:-1] > 0

    def _checked(self, repeat: int, solved: FoldSolutions) -> FoldSolutions:
        """Return `solved`, after fitting from their rows the folds whose sums cancel."""
        for fold in np.flatnonzero(solved.suspect).tolist():
            check_cancelled()
            study = self.study.loaded("some fold's sums cancel, so it needs the rows")
            rows = self.basis.scaled(study.rows).take(study.splits.train(repeat, fold))
            solved.refit(fold, self.basis.coordinates, rows)
        return solved

    def _fits(self, m: int, solved: FoldSolutions) -> Fits:
        model, coordinates = self.models[m], self.basis.coordinates
        folds, width = solved.solutions.shape
        solutions = np.full((folds + 1, width), np.nan)
        solutions[:-1] = solved.solutions
        solutions[:, 0] += coordinates.level
        complexity = model.complexity
        if complexity is None:
            complexity = int(self._kept[:width].sum()) if solved.all_rank_deficient else solved.rank
        return _Coefficients(
            training=self._training_sums(solved),
            complexity=complexity,
            basis=self.basis,
            solutions=solutions,
            null=self._null,
            nulls=solved.nulls,
        )

    def _training_sums(self, solved: FoldSolutions) -> np.ndarray | None:
        """Return the first metric's sums on the training rows, if the sums of squares give them."""
        response = self.study.responses[0]
        if self.basis.weighted or not response.squared or np.isnan(solved.rss).any():
            return None
        if response.metric.features is None:
            return np.array([solved.rss, solved.n]).T
        if response.metric.finish is METRICS["r2"].finish and self.basis.coordinates.constant:
            return np.array([solved.rss, 0 * solved.n, solved.tss, solved.n]).T
        return None

    @property
    def _null(self) -> np.ndarray:
        """The directions that no fold determines, but that some row may have a part in."""
        return np.empty((self.basis.width, 0))


class RidgeFitter(LinearFitter):
    """Fits models of one design, each with its `penalty`."""

    def _from_sums(
        self, reducer: Whitening, sums: np.ndarray, n: np.ndarray
    ) -> list[FoldSolutions]:
        solve = Penalty.solve if reducer is self.basis.unwhitened else Penalty.solve_whitened
        return [solve(penalty, reducer, sums, n) for penalty in self._penalties]

    @cached_property
    def _whitening(self) -> Whitening | None:
        """The design is whitened by a sample with the lightest penalty, if that has full rank."""
        sample = self.basis.sample(self.study.rows)
        lightest = min(self._penalties, key=lambda penalty: np.abs(penalty.rows).sum())
        fit = self.basis.factored(lightest.appended(sample, len(sample) / self.study.data.n))
        return Whitening.of(fit) if fit.design.factored.kept.all() else None

    @cached_property
    def _penalties(self) -> list[Penalty]:
        return [Penalty.of(model, self.basis.coordinates) for model in self.models]


class LeverageFitter(LinearFitter):
    """Fits one model with each row left out, which moves the fit by residual / (1 - leverage)."""

    def _solve(self, runner: Runner, repeats: range) -> list[list[FoldSolutions]]:
        return [[self._solved(repeat)] for repeat in repeats]

    def _solved(self, repeat: int) -> FoldSolutions:
        fit, y = self._pilot, self.basis.scaled(self.study.rows).y
        design = fit.design
        n = len(y)
        rows = np.argsort(self.study.splits.labels(repeat))
        residuals, room = fit.residuals[0, rows], 1 - design.leverage[rows]
        held_out = residuals / np.maximum(room, CANCELLATION)
        solutions = (fit.effects - design.q[rows] * held_out[:, None]) @ design.factored.inverse.T
        rss, deviations = fit.rss[0] - residuals * held_out, (y[rows] - y.mean()) ** 2
        tss = deviations.sum() - deviations * (n / (n - 1))
        suspect = (room < 1e-4) | (rss < CANCELLATION * fit.rss[0])
        return FoldSolutions(
            solutions, design.factored.rank, rss, tss, np.full(n, n - 1.0), suspect
        )

    @cached_property
    def _pilot(self) -> FixedFit:
        return self.basis.factored(self.basis.scaled(self.study.rows))

    @property
    def _null(self) -> np.ndarray:
        # Columns that are collinear in the rows that have weight need not be so in the others.
        return self._pilot.design.factored.null if self.basis.weighted else super()._null


@dataclass(frozen=True, eq=False)
class _Coefficients(Fits):
    """The least-squares coefficients of each fold.

    Attributes
    ----------
    solutions
        A row for each fold, and then one of NaN for the data's rows that are not held out.
    null, nulls
        The directions that no fold determines, and those that single folds do not. A row with a
        part in them is not predicted.
    """

    basis: Basis
    solutions: np.ndarray
    null: np.ndarray
    nulls: dict[int, np.ndarray]

    def held_out(self, rows: CachedRows, labels: np.ndarray, response: Response) -> np.ndarray:
        x = self._design(rows)
        values = fold_predictions(np.ascontiguousarray(x.T), self.solutions, labels)
        folds = Folds(labels, len(self.solutions) - 1)
        for fold, null in self.nulls.items():
            test = folds.members[fold]
            values[test[~estimable(x[test], null)]] = np.nan
        if self.null.size:
            values[~estimable(x, self.null)] = np.nan
        return response.encoded(values, self.basis.form.name)

    @property
    def design(self) -> Basis | None:
        determined = not (self.nulls or self.null.size)
        return self.basis if determined else None

    @classmethod
    def add_errors(
        cls,
        fits: Sequence[Self],
        rows: CachedRows,
        labels: np.ndarray,
        observed: np.ndarray,
        totals: np.ndarray,
    ) -> np.ndarray:
        solutions = [each.solutions for each in fits]
        widths = np.array([each.shape[1] for each in solutions])
        columns = np.ascontiguousarray(fits[0].basis.read(rows).x[:, : widths.max()].T)
        return fold_errors(columns, np.hstack(solutions), widths.cumsum(), labels, observed, totals)

    def by(self, fold: int, rows: CachedRows, response: Response) -> np.ndarray:
        values = self._design(rows) @ self.solutions[fold]
        return response.encoded(values, self.basis.form.name)

    def _design(self, rows: CachedRows) -> np.ndarray:
        return self.basis.read(rows).x[:, : self.solutions.shape[1]]
