"""Logistic regression and the other generalized linear models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from .classical import t_pvalue
from .designs import UNRELATED, classes_of, of_response
from .families import INVERSE_GAMMA, LOG_GAMMA, LOGIT, POISSON, Family
from .regression import ols
from .solutions import FOLD_ERROR, Solution, fit, fit_weighted, fit_whitened, fits_without

_LINKS: dict[str, dict[str, Any]] = {
    "gaussian": {"identity": None},
    "binomial": {"logit": LOGIT},
    "quasibinomial": {"logit": LOGIT},
    "poisson": {"log": POISSON},
    "gamma": {"inverse": INVERSE_GAMMA, "log": LOG_GAMMA},
}
_RANGES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "quasibinomial": ("from 0 to 1", lambda y: (y >= 0) & (y <= 1)),
    "poisson": ("at least 0", lambda y: y >= 0),
    "gamma": ("positive", lambda y: y > 0),
}


@rs.model
def logistic(formula: str) -> rs.Model:
    """Logistic regression, for the log odds of the second of two classes.

    The response may be 0 and 1, true and false, or any two labels, which are taken in sorted order
    or a Categorical's own. A replicate in which the predictors separate the classes fails.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [0, 0, 1, 1, 1], "y": ["no", "yes", "no", "yes", "yes"]})
    >>> round(float(rs.evaluate(data, logistic("y ~ x"))["x"]), 4)
    0.6931
    """
    parsed = rs.Formula(formula)

    def prepare(data: Any) -> dict[str, Any]:
        classes = classes_of(parsed.outcome(data), data[parsed.response_columns[0]])
        if set(classes) <= {0, 1} and len(classes) == 1:
            classes = [False, True] if isinstance(classes[0], bool) else [0, 1]
        if len(classes) != 2:
            raise rs.InputError(
                f"The response {parsed.responses[0]} must have two classes, not {len(classes):,} "
                "values. Use a condition such as 'I(y > 0) ~ x', glm(family='quasibinomial') for "
                "proportions, or estimator for more classes."
            )
        spec = _Glm(parsed, parsed.design(data), LOGIT, lambda y: (y == classes[1]).astype(float))
        return spec.fields() | {
            "predict": partial(_likelier, classes),
            "probabilities": partial(_chances, classes),
        }

    return rs.Model(
        **of_response(parsed, labels=True),
        prepare=prepare,
        learns=parsed.learns,
        classifier=True,
        null=UNRELATED,
    )


def _chances(classes: list[Any], fitted: Solution, x: np.ndarray) -> dict[Any, np.ndarray]:
    second = fitted.predict(x)
    return {classes[0]: 1 - second, classes[1]: second}


def _likelier(classes: list[Any], fitted: Solution, x: np.ndarray) -> np.ndarray:
    odds = fitted.linear(x)
    labels = np.array([*classes, np.nan], object if isinstance(classes[0], str) else None)
    # Even odds go to the first class. What is left of a fold's start would favour held-out labels.
    return labels[np.where(np.isnan(odds), 2, odds > 100 * FOLD_ERROR)]


@rs.model
def glm(formula: str, family: str, *, link: str | None = None) -> rs.Model | rs.Linear:
    """A generalized linear model, by maximum likelihood. It predicts the response's mean.

    A replicate with no finite estimate, such as one with only zero counts in a category, fails.

    Parameters
    ----------
    family
        ``"poisson"`` (log link), ``"gamma"`` (inverse link), ``"quasibinomial"`` for proportions
        (logit link), ``"binomial"``, which is `logistic`, or ``"gaussian"``, which is `ols`.
    link
        ``"log"`` is the gamma family's other link.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 3, 2, 6]})
    >>> round(float(rs.evaluate(data, glm("y ~ x", family="poisson"))["x"]), 4)
    0.6931
    """
    links = _LINKS[rs.check_choice("family", family, _LINKS)]
    chosen = links[next(iter(links)) if link is None else rs.check_choice("link", link, links)]
    if family not in _RANGES:
        return ols(formula) if family == "gaussian" else logistic(formula)
    parsed, (words, allowed) = rs.Formula(formula), _RANGES[family]

    def checked(y: np.ndarray) -> np.ndarray:
        if count := np.count_nonzero(~allowed(y)):
            raise rs.InputError(
                f"With family={family!r} the response must be {words}, but {count:,} values of "
                f"{parsed.responses[0]} are not. Use another family, or rescale it."
            )
        return np.asarray(y, float)

    def prepare(data: Any) -> dict[str, Any]:
        checked(parsed.response(data))
        return _Glm(parsed, parsed.design(data), chosen, checked, family != "poisson").fields()

    return rs.Model(
        **of_response(parsed),
        prepare=prepare,
        learns=parsed.learns,
        predict=Solution.predict,
        null=UNRELATED,
    )


@dataclass(frozen=True, eq=False)
class _Glm:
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
                "class or all 0. Merge or drop such terms, or use a penalised estimator."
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
