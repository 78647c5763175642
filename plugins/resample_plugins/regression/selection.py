"""Stepwise selection of a regression's terms, for a batch of resamples at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import resample_engine as rs

from .designs import (
    UNRELATED,
    Solved,
    Terms,
    chosen_terms,
    cross_products,
    of_moments,
    of_response,
    summary_of,
)

MAX_TERMS = 200


@rs.model
def stepwise(
    formula: str, *, criterion: str = "aic", direction: str = "forward", terms: Terms = None
) -> rs.Model:
    """Least squares on the terms that stepwise selection chooses. The others' coefficients are 0.

    Each step adds or drops the term that lowers the criterion most, until none does. A category's
    columns move together, and an interaction is in only with its main effects. Every replicate
    chooses again, and a bootstrap's notes say how often each term was chosen.

    Parameters
    ----------
    formula
        The largest model, with at most 200 terms.
    criterion
        ``"aic"`` or ``"bic"``.
    direction
        ``"forward"`` from no terms, or ``"backward"`` from all.
    terms
        The terms or coefficients to report. All take part in the selection.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": range(6), "z": [0, 1, 1, 1, 1, 0], "y": [0, 3, 3, 7, 7, 10]})
    >>> rs.evaluate(data, stepwise("y ~ x + z")).round(3).to_dict()
    {'Intercept': 0.286, 'x': 1.886, 'z': 0.0}
    """
    parsed = rs.Formula(formula)
    rs.check_choice("criterion", criterion, ("aic", "bic"))
    rs.check_choice("direction", direction, ("forward", "backward"))
    if not 0 < len(parsed.terms) <= MAX_TERMS:
        raise rs.InputError(
            f"stepwise chooses among 1 to {MAX_TERMS} terms, and the formula has "
            f"{len(parsed.terms):,}. For more, use estimator with a lasso."
        )
    factors = [set(term) for term in parsed.factors]
    within = np.array([[a < b for b in factors] for a in factors])

    def prepare(data: Any) -> dict[str, Any]:
        design = parsed.design(data)
        owners = np.array([parsed.terms.index(t) for t in design.terms[design.intercept :]], int)
        search = _Search(owners, within, design.intercept, criterion, direction == "forward")
        shown = chosen_terms(design, terms)
        labels = [design.terms[j] for j in shown]
        return {
            "features": design,
            "names": [design.names[j] for j in shown],
            "coefficients": lambda chosen: chosen.coefficients()[0, shown],
            "complexity": len(design.names) - 0.5,
            "fit": search.fit,
            "statistic": of_moments(
                parsed,
                design,
                lambda summary: search(summary).coefficients(),
                shown,
                interval="percentile",
                remark=lambda data, distribution: _frequencies(labels, distribution),
            ),
        }

    return rs.Model(
        **of_response(parsed),
        prepare=prepare,
        learns=parsed.learns,
        predict=Solved.predict,
        null=UNRELATED,
    )


@dataclass(frozen=True, eq=False)
class _Sweeps:
    """Cross-products of unit length, the response last, with the fitted columns swept.

    They score each step of the search without solving a fit. Sweeping a column regresses all
    others on it, and sweeping it again undoes that (Goodnight, 1979). The last entry is the
    residual sum of squares.
    """

    matrix: np.ndarray
    swept: np.ndarray

    def settle(self, wanted: np.ndarray) -> None:
        """Fit the `wanted` columns, B × p, but for those that the earlier ones explain."""
        for j in np.flatnonzero((self.swept & ~wanted).any(axis=0)):
            self._sweep(j, self.swept[:, j] & ~wanted[:, j], -1)
        for j in np.flatnonzero((wanted & ~self.swept).any(axis=0)):
            adds = self.matrix[:, j, j] > rs.linalg.ALIASED
            self._sweep(j, wanted[:, j] & ~self.swept[:, j] & adds, 1)

    def trial(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual sum of squares and the rank that `settle` would give."""
        moved = np.flatnonzero((wanted != self.swept).any(axis=0))
        block = np.append(moved, -1)
        part = _Sweeps(self.matrix[:, block[:, None], block], self.swept[:, moved])
        others = self.swept.sum(axis=1) - part.swept.sum(axis=1)
        part.settle(wanted[:, moved])
        return part.matrix[:, -1, -1], others + part.swept.sum(axis=1)

    def _sweep(self, j: np.integer, where: np.ndarray, sign: int) -> None:
        rows = slice(None) if where.all() else np.flatnonzero(where)
        column = self.matrix[rows, j].copy()
        pivot = column[:, j, None]
        self.matrix[rows] -= column[:, :, None] * (column / pivot)[:, None, :]
        self.matrix[rows, j] = self.matrix[rows, :, j] = sign * column / pivot
        self.matrix[rows, j, j] = -1 / pivot[:, 0]
        self.swept[rows, j] = sign > 0


@dataclass(frozen=True, eq=False)
class _Search:
    """`owners` has each column's term, and `within[a, b]` says that term a is a margin of b."""

    owners: np.ndarray
    within: np.ndarray
    intercept: bool
    criterion: str
    forward: bool

    def fit(self, x: np.ndarray, y: np.ndarray) -> Solved:
        return self(summary_of(np.column_stack([x[:, self.intercept :], y])))

    def __call__(self, summary: rs.Summary) -> Solved:
        products = cross_products(summary, centred=self.intercept)
        scale = np.sqrt(np.abs(products.diagonal(axis1=1, axis2=2)))
        scale[scale == 0] = 1
        matrix = products / scale[:, :, None] / scale[:, None, :]
        sweeps = _Sweeps(matrix, np.zeros((len(matrix), len(self.owners)), bool))
        wanted = self._select(sweeps, summary.n[:, 0])[:, self.owners]
        # A column that was not chosen is cut loose from the others, which gives it a slope of 0.
        used = np.pad(wanted, ((0, 0), (0, 1)), constant_values=True)
        products = np.where(used[:, :, None] & used[:, None], products, np.eye(len(used.T)))
        chosen = Solved(*rs.linalg.least_squares(products))
        chosen = chosen.with_intercept(summary.mean) if self.intercept else chosen
        # With as many coefficients as rows, any response is fitted exactly and nothing is compared.
        chosen.solution[sweeps.swept.sum(axis=1) + self.intercept >= summary.n[:, 0]] = np.nan
        return chosen

    def _select(self, sweeps: _Sweeps, n: np.ndarray) -> np.ndarray:
        """B × terms: which are chosen. It leaves `sweeps` at that fit."""
        penalty = 2 if self.criterion == "aic" else np.log(n)

        def score(chosen: np.ndarray) -> np.ndarray:
            rss, rank = sweeps.trial(chosen[:, self.owners])
            return n * np.log(np.maximum(rss, rs.linalg.ALIASED)) + penalty * rank

        terms = np.arange(len(self.within))
        chosen = np.full((len(n), len(terms)), not self.forward)
        while True:
            sweeps.settle(chosen[:, self.owners])
            blocked = chosen | (~chosen @ self.within)
            if not self.forward:
                blocked = ~chosen | (chosen @ self.within.T)
            now, changes = score(chosen), np.full(chosen.shape, np.inf)
            for term in np.flatnonzero(~blocked.all(axis=0)):
                changes[:, term] = score(chosen ^ ((terms == term) & ~blocked)) - now
            # Rounding must not decide between equal terms: the earlier one is kept.
            slack = 1e-9 * n[:, None]
            changes = np.where(blocked, np.inf, changes + (slack if self.forward else -slack))
            least = changes.min(axis=1, keepdims=True)
            if not len(moving := np.flatnonzero(least[:, 0] < 0)):
                return chosen
            best = (changes <= least + slack)[moving]
            term = best.argmax(axis=1) if self.forward else -1 - best[:, ::-1].argmax(axis=1)
            chosen[moving, term] = self.forward


def _frequencies(terms: list[str], distribution: np.ndarray) -> str:
    """`terms` has the term of each column of `distribution`."""
    shares = (
        f"{name} {(distribution[:, np.equal(terms, name)] != 0).any(axis=1).mean():.1%}"
        for name in dict.fromkeys(terms)
        if name != "Intercept"
    )
    return f"How often each term was chosen: {', '.join(shares)}."
