"""Polynomials: fitted in a Chebyshev basis, and reported as raw powers."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

import resample_engine as rs

from .designs import Terms, of_response, reported, residual_picture
from .least_squares import coefficient_pvalues

MAX_DEGREE = 30
MAX_TERMS = 2_000


@rs.model
def polynomial(formula: str, degree: int, *, terms: Terms = None) -> rs.Linear:
    """Least squares on every product of the predictors up to a total degree.

    The coefficients are those of raw powers, lowest first: ``Intercept``, ``x``, ``z``, ``x^2``,
    ``x:z``, ``z^2``. The fit itself uses a basis that keeps its digits at any offset.

    Parameters
    ----------
    formula
        Such as ``"y ~ x"`` or ``"y ~ x + np.log(z)"``, with numeric predictors.
    degree
        From 0 to 30, with at most 2,000 terms in all.
    terms
        The coefficients to report and test. By default, all are.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1, 6, 17, 34, 57]})
    >>> rs.bootstrap(data, polynomial("y ~ x", degree=2), seed=1).estimate.round(6).to_dict()
    {'Intercept': 1.0, 'x': 2.0, 'x^2': 3.0}
    """
    parsed, degree = rs.Formula(formula), rs.check_count("degree", degree, 0, MAX_DEGREE)
    if not parsed.intercept or not parsed.terms:
        raise rs.InputError(
            f"A polynomial needs a predictor and keeps its intercept, which {formula!r} does not. "
            "Write it as 'y ~ x', or use ols with terms such as I(x**2)."
        )
    if (count := math.comb(len(parsed.terms) + degree, degree)) > MAX_TERMS:
        raise rs.InputError(
            f"degree={degree} in {len(parsed.terms)} predictors gives {count:,} terms, over the "
            f"limit of {MAX_TERMS:,}. Lower the degree, or use fewer predictors."
        )
    powers, names = _terms(parsed.terms, degree)

    def prepare(data: Any) -> dict[str, Any]:
        rs.check_design_size(len(data), count)
        basis = _Chebyshev(parsed, powers, [_span(x) for x in parsed.predictors(data).T])
        picture = residual_picture(basis, parsed)
        return {"features": basis, "picture": picture} | reported(
            names, terms, (), basis.raw_powers()
        )

    return rs.Linear(
        **of_response(parsed),
        names=reported(names, terms)["names"],
        prepare=prepare,
        learns=False,
        classical_pvalue=coefficient_pvalues,
    )


@lru_cache(maxsize=64)
def _terms(predictors: tuple[str, ...], degree: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each term's power of each predictor, and its name. Those of a lower degree come first."""
    products = [
        Counter(product)
        for total in range(degree + 1)
        for product in combinations_with_replacement(predictors, total)
    ]
    names = (
        ":".join(name if power == 1 else f"{name}^{power}" for name, power in product.items())
        for product in products
    )
    powers = np.array([[product[name] for name in predictors] for product in products])
    return powers, tuple(name or "Intercept" for name in names)


def _span(x: np.ndarray) -> tuple[float, float]:
    """The centre and half-width of a range that holds the bulk of `x`, whatever its outliers."""
    few = np.sort(x[:: len(x) // 512 + 1])
    tail = (len(few) + 6) // 10
    low, high = float(few[tail]), float(few[-1 - tail])
    if low == high and len(others := np.abs(x[x != low] - low)):
        return low, float(np.median(others))
    return (low + high) / 2, 0.625 * (high - low) or 1.0


@dataclass(frozen=True, eq=False)
class _Chebyshev:
    """The design: for each row of `powers`, a product of Chebyshev polynomials of those degrees."""

    parsed: rs.Formula
    powers: np.ndarray
    spans: list[tuple[float, float]]

    def __call__(self, data: Any) -> np.ndarray:
        tables = [
            self._table(x, *span) for x, span in zip(self.parsed.predictors(data).T, self.spans)
        ]
        design = tables[0] if len(tables) == 1 else tables[0][self.powers[:, 0]]
        for table, powers in zip(tables[1:], self.powers.T[1:]):
            for term in np.flatnonzero(powers):
                design[term] *= table[powers[term]]
        return design.T

    def raw_powers(self) -> np.ndarray:
        """The matrix that turns this design's coefficients into those of raw powers."""
        report = np.ones(())
        for (centre, half), powers in zip(self.spans, self.powers.T):
            report = report * self._expanded(centre, half)[powers, powers[:, None]]
        return report

    @property
    def _degree(self) -> int:
        return int(self.powers[-1, -1])

    def _table(self, x: np.ndarray, centre: float, half: float) -> np.ndarray:
        """Row d is T_d(u) = 2u T_(d-1)(u) - T_(d-2)(u), at u = (x - centre) / half."""
        table = np.empty((self._degree + 1, len(x)))
        table[0] = 1
        np.subtract(x, centre, out=table[1:2])
        table[1:2] *= 1 / half
        for d in range(2, len(table)):
            row = np.multiply(table[1], table[d - 1], out=table[d])
            row += row
            row -= table[d - 2]
        return table

    def _expanded(self, centre: float, half: float) -> np.ndarray:
        """The same recurrence on coefficients: row d holds those of 1, x, x², ... in T_d."""
        rows = [[1.0] + [0.0] * self._degree]
        for d in range(self._degree):
            times_u = [(lower - centre * c) / half for lower, c in zip([0.0, *rows[d]], rows[d])]
            rows.append([2 * a - b for a, b in zip(times_u, rows[d - 1])] if d else times_u)
        return np.array(rows)
