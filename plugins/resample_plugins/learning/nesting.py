"""A cross-validation inside a fit, which may itself be of a resample or a training set."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

import resample_engine as rs

from .traits import splits_by_group


def is_model(model: Any) -> bool:
    """Return whether `model` can be cross-validated on a table."""
    if isinstance(model, rs.Linear):
        return model.finish is None
    return isinstance(model, rs.Model) and model.target is not None


def check_inner_splits(plugin: str, cv: Any) -> None:
    """Refuse a `cv` that refers to particular rows, since a resample has other rows."""
    if (
        isinstance(cv, list | tuple | Iterator)
        or np.ndim(cv)
        or (isinstance(cv, str) and cv != "loo")
    ):
        raise rs.InputError(
            f"{plugin} takes a number of folds, 'loo' or a splitter, not fold labels or positions."
        )


def validate_within(
    data: Any, models: Any, cv: Any, metric: Any, seed: int, groups: np.ndarray | None
) -> rs.ValidationResult | None:
    """Cross-validate `models`, or return None if that gives no score.

    Rows that share a label in `groups`, as clusters and copies of one row do, stay in one fold.
    """
    count = len(data if groups is None else np.unique(groups))
    if count < 2:
        return None
    if isinstance(cv, Integral):
        cv = min(int(cv), count)  # A resample of a few clusters may hold fewer than cv of them.
    if "Group" in type(cv).__name__:
        groups = np.arange(len(data)) if groups is None else groups
    elif count == len(data):
        groups = None
    elif hasattr(cv, "split") and not isinstance(cv, str):
        cv = _OfWholeGroups(cv, seed)
    options: dict[str, Any] = {"cv": cv, "metric": metric, "groups": groups, "seed": seed}
    try:
        return rs.cross_validate(data, models, workers=1, progress=False, **options)
    except rs.NoScore:
        return None


class _OfWholeGroups:
    """A splitter that splits the groups as the given one would split their first rows."""

    def __init__(self, splitter: Any, seed: int) -> None:
        self._splitter = copy.deepcopy(splitter)
        if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
            self._splitter.random_state = seed

    def split(self, x: Any, y: np.ndarray, groups: np.ndarray) -> Iterator[list[np.ndarray]]:
        labels, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
        own = labels if splits_by_group(self._splitter) else None
        for pair in self._splitter.split(x.iloc[firsts], y[firsts], own):
            yield [np.flatnonzero(np.isin(codes, chosen)) for chosen in pair]
