"""Logistic regression and the other generalized linear models."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from .designs import UNRELATED, classes_of, of_response
from .least_squares import ols
from .likelihood.families import INVERSE_GAMMA, LOG_GAMMA, LOGIT, POISSON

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
        from .likelihood.fields import Glm, chances, likelier

        classes = classes_of(parsed.outcome(data), data[parsed.response_columns[0]])
        if set(classes) <= {0, 1} and len(classes) == 1:
            classes = [False, True] if isinstance(classes[0], bool) else [0, 1]
        if len(classes) != 2:
            raise rs.InputError(
                f"The response {parsed.responses[0]} must have two classes, not {len(classes):,} "
                "values. Use a condition such as 'I(y > 0) ~ x', glm(family='quasibinomial') for "
                "proportions, or estimator for more classes."
            )
        spec = Glm(parsed, parsed.design(data), LOGIT, lambda y: (y == classes[1]).astype(float))
        return spec.fields() | {
            "predict": partial(likelier, classes),
            "probabilities": partial(chances, classes),
        }

    return rs.Model(
        **of_response(parsed, labels=True),
        prepare=prepare,
        learns=parsed.learns,
        classifier=True,
        null=UNRELATED,
    )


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
        from .likelihood.fields import Glm

        checked(parsed.response(data))
        return Glm(parsed, parsed.design(data), chosen, checked, family != "poisson").fields()

    return rs.Model(
        **of_response(parsed),
        prepare=prepare,
        learns=parsed.learns,
        null=UNRELATED,
    )
