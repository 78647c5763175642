"""A generalized linear model whose design is known: its equations, its fits and its predictions."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ...common.classical import wald_pvalues
from ...common.inputs import matrix_of
from ..families import Family, Link
from .absorbed import AbsorbedPoisson
from .equations import Likelihood

EXACT, FOLD_ERROR = 1e-13, 1e-10
"""How far a linear predictor may be left from the maximum: by a fit from no start, and by one that
starts from the fit to all rows."""


@dataclass(frozen=True, eq=False)
class Specification:
    """The model's parts. `numbers` turns what `response` gives into what the family takes."""

    family: Family
    link: Link
    design: Callable[[Any], np.ndarray]
    response: Callable[[Any], np.ndarray]
    numbers: Callable[[np.ndarray], np.ndarray]
    offset: Hashable = None
    exposure: Hashable = None
    trials: Hashable = None

    def fields(self, design: rs.Design, chosen: list[int], parsed: rs.Formula) -> dict[str, Any]:
        """The fields of the model that reports the `chosen` coefficients."""
        names = [design.names[j] for j in chosen]
        slopes = [place for place, j in enumerate(chosen) if j or not design.intercept]
        everything = len(chosen) == len(design.names)
        return {
            "specification": self,
            "features": self.features,
            "names": names,
            "complexity": len(design.names),
            "fit": self.fit,
            "without": self.fits_without,
            "predict": Solution.predict,
            "coefficients": lambda solution: solution.coefficients()[chosen],
            "statistic": rs.Equations(
                features=self.rows,
                system=partial(self.system, chosen),
                names=names,
                tested=slopes if everything and slopes else None,
                classical_pvalue=wald_pvalues,
                unsolved=self.unsolved(parsed.text),
            ),
        }

    def absorbing_fields(
        self, design: rs.Design, chosen: list[int], parsed: rs.Formula
    ) -> dict[str, Any]:
        """The fields of the equations of a Poisson model that absorbs the effects in `parsed`."""
        factors = len(parsed.absorbed)

        def system(rows: np.ndarray) -> AbsorbedPoisson:
            x, offset, _ = self.parts(rows[:, factors:-1])
            offset = np.zeros(len(x)) if offset is None else offset
            equations = AbsorbedPoisson(rows[:, -1], x, offset, rows[:, :factors])
            equations.report = equations.report[chosen]
            return equations

        return {
            "features": lambda data: np.c_[parsed.levels(data), self.rows(data)],
            "system": system,
            "names": [design.names[j] for j in chosen],
            "unsolved": self.unsolved(parsed.text) + " The effects may also absorb every term.",
        }

    def unsolved(self, name: str) -> str:
        edge = " With this link, the maximum may also lie where a mean leaves its range."
        bounded = self.link.has_units or (
            self.link.name == "log" and "binomial" in self.family.name
        )
        return (
            f"{name!r} has no finite estimate on these data. The usual cause is separation: the "
            "predictors, or a category, pick out rows that are all of one class or all 0. Merge "
            f"or drop such terms, or use a penalised estimator.{edge * bounded}"
        )

    def features(self, data: Any) -> np.ndarray:
        """The design, followed by the offset and then the trials if the model has them."""
        x, more = self.design(data), []
        if self._is_offset:
            offset = (
                np.zeros(len(x)) if self.offset is None else matrix_of(data, [self.offset])[:, 0]
            )
            if self.exposure is not None:
                offset = offset + np.log(_checked("exposure", self.exposure, data, zero=False))
            more.append(offset)
        if self.trials is not None:
            known = self.trials in data  # A prediction needs none.
            more.append(
                _checked("trials", self.trials, data, zero=True) if known else np.ones(len(x))
            )
        return np.vstack([x.T, *more]).T if more else x

    def rows(self, data: Any) -> np.ndarray:
        """The `features`, followed by the response."""
        return np.column_stack([self.features(data), self.numbers(self.response(data))])

    def parts(self, features: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        """The design, the offset and the trials in `features`. Those that it lacks are None."""
        p = features.shape[1] - self._is_offset - (self.trials is not None)
        offset = np.ascontiguousarray(features[:, p]) if self._is_offset else None
        trials = None if self.trials is None else np.ascontiguousarray(features[:, -1])
        return features[:, :p], offset, trials

    def system(self, chosen: list[int], rows: np.ndarray) -> Likelihood:
        likelihood = Likelihood(self.family, self.link, rows[:, -1], *self.parts(rows[:, :-1]))
        likelihood.report = likelihood.report[chosen]
        return likelihood

    @np.errstate(all="ignore")
    def fit(
        self, features: np.ndarray, y: np.ndarray, error: float = EXACT, weights: Any = None
    ) -> Solution | None:
        """The fit to all rows, or None if the likelihood has no maximum."""
        x, offset, trials = self.parts(features)
        if weights is not None:  # A weight multiplies a row's log-likelihood, as its trials do.
            trials = weights if trials is None else weights * trials
        likelihood = Likelihood(self.family, self.link, self.numbers(y), x, offset, trials)
        theta = likelihood.maximum(error)
        return None if theta is None else Solution(self, likelihood, theta, error)

    @np.errstate(all="ignore")
    def fits_without(
        self, features: np.ndarray, y: np.ndarray
    ) -> Callable[[np.ndarray], Solution | None]:
        """A function from some rows to the fit to the others, which starts from the fit to all.

        No trace of that start is left: the others determine every coefficient, or are fitted anew.
        """

        def anew(rows: np.ndarray) -> Solution | None:
            return self.fit(np.delete(features, rows, axis=0), np.delete(y, rows))

        full = self.fit(features, y, 1e-2)
        if full is None or not full.likelihood.design.full_rank:
            return anew
        likelihood, start = full.likelihood, full.theta
        subtracted = likelihood.without(start)

        def without(rows: np.ndarray) -> Solution | None:
            weights = np.ones((1, len(y)))
            weights[0, rows] = 0
            first = subtracted(rows)
            [theta] = likelihood.solve(weights, start, tolerance=FOLD_ERROR, limit=1e7, first=first)
            return (
                anew(rows) if np.isnan(theta[0]) else Solution(self, likelihood, theta, FOLD_ERROR)
            )

        return without

    @property
    def _is_offset(self) -> bool:
        return self.offset is not None or self.exposure is not None


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit, whose linear predictors are within `error` of those at the maximum."""

    model: Specification
    likelihood: Likelihood
    theta: np.ndarray
    error: float

    def linear(self, features: np.ndarray) -> np.ndarray:
        """Each row's linear predictor, or NaN where the fit does not determine it."""
        x, offset, _ = self.model.parts(features)
        eta = self.likelihood.design.predict(x, self.theta)
        return eta if offset is None else eta + offset

    @np.errstate(all="ignore")
    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.model.link.inverse(self.linear(features))

    def coefficients(self) -> np.ndarray:
        return self.likelihood.report @ self.theta


@np.errstate(all="ignore")
def chances(classes: list[Any], fitted: Solution, x: np.ndarray) -> dict[Any, np.ndarray]:
    # Odds that are equal but for the fit's error must tie, or AUC would rank that error.
    grid = 2.0 ** math.ceil(math.log2(16 * fitted.error))
    second = np.minimum(fitted.model.link.inverse(np.rint(fitted.linear(x) / grid) * grid), 1)
    return {classes[0]: 1 - second, classes[1]: second}


def likelier(classes: list[Any], fitted: Solution, x: np.ndarray) -> np.ndarray:
    odds = fitted.linear(x) - fitted.model.link.function(np.array(0.5))
    labels = np.array([*classes, np.nan], object if isinstance(classes[0], str) else None)
    # Even odds go to the first class. What is left of a fold's start would favour held-out labels.
    return labels[np.where(np.isnan(odds), 2, odds > 100 * FOLD_ERROR)]


def _checked(option: str, column: Hashable, data: Any, *, zero: bool) -> np.ndarray:
    values = matrix_of(data, [column])[:, 0]
    if count := np.count_nonzero(values < 0 if zero else values <= 0):
        raise rs.InputError(
            f"{option}={column!r} must be {'at least 0' if zero else 'positive'}, but {count:,} of "
            "its values are not. Correct or drop those rows."
        )
    return values
