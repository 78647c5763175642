"""The fields of a generalized linear model whose design is known."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import resample_engine as rs

from ...common.classical import t_pvalue
from .families import Family
from .solutions import FOLD_ERROR, Solution, fit, fit_weighted, fit_whitened, fits_without


@dataclass(frozen=True, eq=False)
class Glm:
    """A model with its design. `numbers` turns the response into what the family takes."""

    parsed: rs.Formula
    design: rs.Design
    family: Family
    numbers: Callable[[np.ndarray], np.ndarray]
    dispersed: bool = False

    def fields(self) -> dict[str, Any]:
        names = self.design.names
        return {
            "features": self.design,
            "names": names,
            "complexity": len(names),
            "fit": lambda x, y: fit(self.family, x, self.numbers(y)),
            "without": lambda x, y: fits_without(self.family, x, self.numbers(y)),
            "predict": Solution.predict,
            "coefficients": Solution.coefficients,
            "statistic": rs.Weighted(prepare=self._as_statistic, names=names),
        }

    def _as_statistic(self, data: Any) -> dict[str, Any]:
        """Every replicate uses the basis of the data as given, and starts from their fit."""
        full = fit_whitened(self.family, self.design(data), self.numbers(self.parsed.outcome(data)))
        if full is None:
            raise rs.InputError(
                f"{self.parsed.text!r} has no finite estimate on these data. The usual cause is "
                "separation: the predictors, or a category, pick out rows that are all of one "
                "class or all 0. Merge or drop such terms, or use a penalised estimator. A value "
                "millions of times the others, such as a code for a gap, has the same effect."
            )
        basis = full.basis
        start = full.axes @ full.theta
        names = self.design.names
        slopes = slice(int(self.design.intercept and len(names) > 1), None)

        def features(rows: Any) -> np.ndarray:
            y = self.numbers(self.parsed.outcome(rows))
            return np.column_stack([basis(self.design(rows)), y])

        def of(value: Callable[..., Any], start: np.ndarray | None) -> Callable[..., Any]:
            def function(rows: np.ndarray, weights: np.ndarray, *more: str) -> Any:
                solution = fit_weighted(self.family, basis, rows, weights, start)
                return None if solution is None else value(solution, *more)

            return function

        weighted = rs.Weighted(of(Solution.coefficients, start), features=features)
        robust_z = of(lambda s: (s.coefficients() / s.robust_errors())[slopes], None)
        return {
            "features": features,
            "finish": weighted.finish,
            "standard_error": of(Solution.robust_errors, start),
            "classical_pvalue": of(self._wald_pvalues, start),
            "permuted": replace(weighted, finish=robust_z, names=names[slopes]),
        }

    def _wald_pvalues(self, solution: Solution, alternative: str) -> np.ndarray:
        z = solution.coefficients() / solution.classical_errors(dispersed=self.dispersed)
        return t_pvalue(z, np.inf, alternative)


def chances(classes: list[Any], fitted: Solution, x: np.ndarray) -> dict[Any, np.ndarray]:
    # Odds that are equal but for the fit's error must tie, or AUC would rank that error.
    grid = 2.0 ** math.ceil(math.log2(16 * fitted.likelihood.error))
    with np.errstate(all="ignore"):
        second = fitted.likelihood.family.mean(np.rint(fitted.linear(x) / grid) * grid)
    return {classes[0]: 1 - second, classes[1]: second}


def likelier(classes: list[Any], fitted: Solution, x: np.ndarray) -> np.ndarray:
    odds = fitted.linear(x)
    labels = np.array([*classes, np.nan], object if isinstance(classes[0], str) else None)
    # Even odds go to the first class. What is left of a fold's start would favour held-out labels.
    return labels[np.where(np.isnan(odds), 2, odds > 100 * FOLD_ERROR)]
