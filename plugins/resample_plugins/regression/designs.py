"""What the regressions share: the fields that a formula gives, and the terms to report."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import resample_engine as rs

Features = Callable[[Any], np.ndarray]
Terms = str | Sequence[str] | None

MAX_SUMMED = 1_000
"""The most columns in a model that is fitted from moments."""

UNRELATED = "the response is unrelated to the predictors"
"""What shuffling a model's response tests."""


def of_response(
    parsed: rs.Formula, *others: Hashable | None, labels: bool = False, several: bool = False
) -> dict[str, Any]:
    """What a model of the formula predicts, and from what. `others` are further columns it uses.

    With `labels`, the response is a class, which need not be a number. With `several`, the model
    is only the design that several responses share.
    """
    if len(parsed.responses) != 1 and not several:
        raise rs.InputError(f"The formula {parsed.text!r} must have one response.")
    used = [*parsed.columns, *(column for column in others if column is not None)]
    return {
        "columns": list(dict.fromkeys(used)),
        "categorical": [column for column in parsed.categorical_columns if column not in others],
        "target": parsed.response_columns[0],
        "response": parsed.outcome if labels else parsed.response,
        "response_name": parsed.responses[0],
        "predictors": parsed.predictor_columns,
    }


def chosen_terms(design: rs.Design, terms: Terms) -> list[int]:
    """The positions of the coefficients that `terms` names, in that order. By default, all."""
    return chosen_names(design.names, terms, design.terms)


def chosen_names(names: Sequence[str], terms: Terms, owners: Sequence[str] = ()) -> list[int]:
    """`chosen_terms` for these coefficients. A term among their `owners` stands for all of its."""
    if terms is None:
        return list(range(len(names)))
    listed, chosen = [terms] if isinstance(terms, str) else terms, []
    if not np.iterable(listed) or not len(listed := list(listed)):
        raise rs.InputError(f"terms={terms!r} must list one or more terms, as in ['x'].")
    for term in listed:
        found = [j for labels in (names, owners) for j, label in enumerate(labels) if label == term]
        if not found:
            known = list(dict.fromkeys(owners or names))
            raise rs.InputError(
                f"terms names {term!r}, which the model lacks. It has "
                f"{', '.join(map(repr, known[:20]))}{' and more' * (len(known) > 20)}."
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def reported(
    names: Sequence[str], terms: Terms, owners: Sequence[str] = (), report: Any = None
) -> dict[str, Any]:
    """The `names` and `report` of a `Linear` form that reports only `terms`."""
    chosen = chosen_names(names, terms, owners)
    if terms is not None:
        report = (np.eye(len(names)) if report is None else report)[chosen]
    return {"names": tuple(names[j] for j in chosen), "report": report}


def residual_picture(
    features: Features, parsed: rs.Formula, weights: Hashable = None
) -> Callable[[Any], dict[str, np.ndarray]]:
    """The `picture` of a least-squares fit. Residuals are scaled by the roots of any weights."""

    def picture(data: Any) -> dict[str, np.ndarray]:
        x, y = features(data), parsed.response(data)[:, 0]
        counts = np.ones(len(y)) if weights is None else np.asarray(data[weights], float)
        root, left = np.sqrt(counts), y
        if parsed.absorbed:
            effects = rs.linalg.Effects.of(parsed.levels(data))
            x, left = effects.demean(x, counts), effects.demean(y, counts)
        q = rs.linalg.orthonormal(x, counts)
        residuals = left * root - q @ (left * root @ q)
        return {"fitted": y - residuals / np.where(root, root, np.nan), "residuals": residuals}

    return picture


def classes_of(labels: Any, column: Any) -> list[Any]:
    """The distinct `labels`: in their `column`'s order if it is a Categorical, or else sorted."""
    import pandas as pd

    found = set(pd.unique(np.ravel(labels)).tolist())
    ordered = [level for level in getattr(column.dtype, "categories", ()) if level in found]
    return ordered if len(ordered) == len(found) else sorted(found)


def of_moments(
    parsed: rs.Formula,
    design: rs.Design,
    finish: Callable[[rs.Summary], np.ndarray],
    chosen: list[int],
    **fields: Any,
) -> rs.Moments:
    """The `chosen` coefficients, from the moments of the design's slopes and, last, the response.

    Shuffling the response tests nothing about the intercept, so a test leaves it out.
    """
    first = int(design.intercept)
    if not first < len(design.names) <= MAX_SUMMED:
        raise rs.InputError(
            f"The formula has {len(design.names) - first:,} columns of predictors, and this "
            f"model takes from 1 to {MAX_SUMMED - first:,}. For more, use estimator."
        )
    target, *others = parsed.response_columns
    form = rs.Moments(
        features=lambda data: np.hstack([design(data)[:, first:], parsed.response(data)]),
        cross=True,
        last_from=target if not others and target not in parsed.predictor_columns else None,
    )

    def only(places: list[int]) -> rs.Moments:
        names = [design.names[j] for j in places]
        return replace(form, finish=lambda s: finish(s).take(places, axis=1), names=names)

    slopes = [j for j in chosen if j >= first]
    return replace(only(chosen), permuted=only(slopes) if slopes else None, **fields)


def summary_of(rows: np.ndarray) -> rs.Summary:
    """Return the means and comoments of the columns of `rows`, as a batch of one."""
    origin = rows[0]  # A constant column then has a variance of exactly 0.
    deviations = rows - origin
    offset = deviations.mean(axis=0, keepdims=True)
    deviations -= offset
    n = np.array([[len(rows)]])
    comoments = (deviations.T @ deviations / n)[None]
    return rs.Summary(n, origin, offset, {}, comoments, (deviations, np.ones(len(rows))))


def cross_products(summary: rs.Summary, *, centred: bool) -> np.ndarray:
    """B × m × m: the sums of products of the features, about their means or about 0."""
    mean, products = summary.mean, summary.comoments
    assert products is not None
    about = products if centred else products + mean[:, :, None] * mean[:, None, :]
    return about * summary.n[:, :, None]


class Solved(NamedTuple):
    """B fits: a solution of each, B × p, and the directions that it leaves open, B × p × a."""

    solution: np.ndarray
    null: np.ndarray

    def with_intercept(self, means: np.ndarray) -> Solved:
        """Return the fits of columns that were centred at these `means`, the response's last."""
        level = means[:, -1] - np.vecdot(means[:, :-1], self.solution)
        terms = means[:, :-1, None] * self.null
        shift = -terms.sum(axis=1, keepdims=True)
        shift *= np.abs(shift) > 1e-9 * np.abs(terms).sum(axis=1, keepdims=True)
        return Solved(np.column_stack([level, self.solution]), np.hstack([shift, self.null]))

    def coefficients(self) -> np.ndarray:
        return np.where((self.null != 0).any(axis=2), np.nan, self.solution)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.where(rs.linalg.estimable(x, self.null[0]), x @ self.solution[0], np.nan)
