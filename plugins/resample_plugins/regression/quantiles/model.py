"""The quantile regression model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import resample_engine as rs

from ...common.inputs import check_number
from ..designs import Terms, chosen_terms, of_response

if TYPE_CHECKING:
    from .system import QuantileSystem


@rs.model
def quantile_regression(formula: str, q: float = 0.5, *, terms: Terms = None) -> rs.Model:
    """Linear regression of a quantile, by an exact solution of its linear program.

    Where several fits have the same loss, it gives the one that a slightly lower `q` would.

    Parameters
    ----------
    q
        The quantile, strictly between 0 and 1.
    terms
        The terms or coefficients to report and test. By default, all are.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1, 3, 50, 7, 9]})
    >>> rs.evaluate(data, quantile_regression("y ~ x")).round(6).to_dict()
    {'Intercept': 1.0, 'x': 2.0}
    """
    parsed = rs.Formula(formula)
    if not 0 < check_number("q", q) < 1:
        raise rs.InputError(f"q={q!r} must lie strictly between 0 and 1, as 0.5 does for a median.")

    def prepare(data: Any) -> dict[str, Any]:
        from .system import QuantileSystem

        design = parsed.design(data)
        chosen = chosen_terms(design, terms)
        names = [design.names[j] for j in chosen]
        slopes = [place for place, j in enumerate(chosen) if j or not design.intercept]

        def fit(x: np.ndarray, y: np.ndarray) -> _Fit | None:
            root = rs.linalg.Root.of(system := QuantileSystem(x, y, q, chosen), np.ones(len(y)))
            return _Fit(system, root) if root.found else None

        statistic = rs.Equations(
            features=lambda data: np.hstack([design(data), parsed.response(data)]),
            system=lambda rows: QuantileSystem(rows[:, :-1], rows[:, -1], q, chosen),
            names=names,
            tested=slopes or None,
        )
        fields = {"features": design, "names": names, "complexity": len(design.names)}
        return fields | {"fit": fit, "statistic": statistic}

    return rs.Model(
        **of_response(parsed),
        prepare=prepare,
        learns=parsed.learns,
        predict=lambda fitted, x: fitted.system.predict(x, fitted.root.theta),
        coefficients=lambda fitted: fitted.root.values(),
    )


class _Fit(NamedTuple):
    system: QuantileSystem
    root: rs.linalg.Root
