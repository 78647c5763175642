"""The values of a fitted estimator as a statistic: its coefficients or feature importances."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any

import numpy as np

import resample_engine as rs

from .traits import parts


def values_of(fitted: Any, names: Sequence[str], lost: Collection[str] = ()) -> dict[str, float]:
    """Return the values by name. A coefficient that is made from a `lost` column is NaN."""
    final, names = _final_step(fitted, names)
    if not hasattr(final, "coef_"):
        if not hasattr(final, "feature_importances_"):
            raise rs.InputError(
                f"{type(final).__name__} has no coefficients or feature importances. "
                "Cross-validate it, or resample its predictions with rp.prediction(model, at=...)."
            )
        importances = final.feature_importances_
        return dict(zip(_names_or_positions(names, len(importances)), importances))
    slopes = np.array(_dense(final.coef_), ndmin=2)
    rows = np.empty((len(slopes), 1 + slopes.shape[1]))
    rows[:, 0], rows[:, 1:] = getattr(final, "intercept_", 0), slopes
    if hasattr(final, "x_rotations_"):  # The intercept_ of PLS and CCA is for centred columns.
        rows[:, 0] -= slopes @ final.inverse_transform(np.zeros((1, final.n_components)))[0]
    labels = ["Intercept", *_names_or_positions(names, slopes.shape[1])]
    if lost:
        rows[:, [any(_is_made_from(label, name) for name in lost) for label in labels]] = np.nan
    if len(rows) > 1:
        labels = [f"{row}: {label}" for row in _row_names(final, len(rows)) for label in labels]
    return dict(zip(labels, rows.ravel().tolist()))


def with_another_baseline(fitted: Any, first_levels: dict[Any, Any]) -> set[str]:
    """Return the columns of any encoder that dropped another level, since the first was absent."""
    lost = set()
    for encoder in _fitted_parts(fitted):
        if getattr(encoder, "drop_idx_", None) is None:
            continue
        columns = getattr(encoder, "feature_names_in_", ())
        for column, levels, dropped in zip(columns, encoder.categories_, encoder.drop_idx_):
            if dropped == 0 and column in first_levels and first_levels[column] not in levels:
                lost |= {"Intercept", *(f"{column}_{level}" for level in levels)}
    return lost


def _fitted_parts(fitted: Any) -> list[Any]:
    """A search and a ColumnTransformer fit copies of their parts."""
    found = parts(getattr(fitted, "best_estimator_", fitted))
    copies = [each for part in found for _, each, _ in getattr(part, "transformers_", ())]
    return found + [inner for each in copies for inner in _fitted_parts(each)]


def _final_step(fitted: Any, names: Sequence[str]) -> tuple[Any, Sequence[str]]:
    """Return the estimator inside any search or pipeline, and the names of its input columns."""
    if (best := getattr(fitted, "best_estimator_", None)) is not None:
        return _final_step(best, names)
    if not hasattr(fitted, "steps"):
        return fitted, names
    for _, step in fitted.steps[:-1]:
        if hasattr(step, "transform") and hasattr(step, "get_feature_names_out"):
            count = getattr(step, "n_features_in_", len(names))
            own = getattr(step, "feature_names_in_", None)
            names = step.get_feature_names_out(
                _names_or_positions(names, count) if own is None else own
            )
    return _final_step(fitted.steps[-1][1], names)


def _row_names(final: Any, count: int) -> list[str]:
    """A support vector classifier has a row of coefficients for each pair of classes."""
    classes = getattr(final, "classes_", ())
    if hasattr(final, "support_vectors_"):
        return [f"{first} vs {second}" for first, second in combinations(classes, 2)]
    return _names_or_positions(classes, count)


def _is_made_from(label: str, name: str) -> bool:
    """Steps name their outputs "step__name", "name^2" or "name other"."""
    return f" {name} " in " " + label.replace("__", " ").replace("^", " ") + " " or label == name


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _names_or_positions(names: Sequence[Any], count: int) -> list[str]:
    return [str(name) for name in (names if len(names) == count else range(count))]
