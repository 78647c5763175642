"""From the `cv`, `strata` and `groups` of a cross-validation to its splits."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from ..data.columns import Labels
from ..data.dataset import Dataset
from ..data.stored import Stored
from ..draws.splits import Holdout, Labelled, Listed, OutOfBag, Random, Rolling, Splits
from ..draws.units import Units
from ..errors import InputError
from ..evaluation.validation.response import Response, raw_response


def is_dealt(cv: Any) -> bool:
    """Whether each row finds its fold alone, so that data on disk can be streamed."""
    return isinstance(cv, Real | Holdout)


def _is_loo(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "loo"


def _is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and not isinstance(cv, str)


def fold_labels(cv: Any, strata: Any) -> Any:
    """What to read as strata. Fold labels go in their place, to be checked and dropped with rows."""
    if is_dealt(cv) or isinstance(cv, OutOfBag) or _is_splitter(cv):
        return strata
    if strata is not None:
        raise InputError(
            "strata= has no meaning with this cv, whose splits are not drawn at random."
        )
    if _is_loo(cv) or isinstance(cv, Rolling):
        return None
    if not isinstance(cv, str) and np.ndim(cv) != 1:
        raise InputError(
            "cv must be a number of folds, 'loo', a label for each row, a splitter, or one of "
            f"rs.Holdout(...), rs.Rolling(...) and rs.OutOfBag(...), not {repr(cv)[:60]}."
        )
    return cv


def splits_of(
    cv: Any, key: int, response: Response, repeats: int, data: Dataset | Stored
) -> tuple[Splits, list[str]]:
    """The splits, and any notes about them."""
    if is_dealt(cv) or isinstance(cv, OutOfBag):
        units, notes = _units(response, data)
        splits = Random.of(cv, key, units) if isinstance(cv, Real) else cv.splits(key, units)
    else:
        assert isinstance(data, Dataset)
        splits, notes = _fixed(cv, key, response, data), []
        if repeats > 1:
            raise InputError(
                f"repeats={repeats} would only repeat the same splits. Use a number of folds."
            )
        if data.clusters is not None and not _is_loo(cv):
            _check_apart(splits, data.clusters)
    if response.metric.name == "auc" and splits.folds >= data.n:
        raise InputError("AUC is undefined with leave-one-out: each fold has one class. Use cv=10.")
    return splits, notes


def _units(response: Response, data: Dataset | Stored) -> tuple[Units, list[str]]:
    strata, clusters, notes = None if data.strata is None else data.strata.codes, data.clusters, []
    if strata is None and response.classes is not None and isinstance(data, Dataset):
        strata = response.observed(data.table).astype(np.int64)
        notes.append("The splits are stratified by class.")
    if strata is not None and clusters is not None:
        strata = Labels.of(_commonest(strata, clusters, data.counts)).codes[clusters.codes]
    return Units.of(data.n, strata, clusters, data.counts), notes


def _commonest(strata: np.ndarray, clusters: Labels, counts: np.ndarray | None) -> np.ndarray:
    """The stratum that most of each cluster's rows are in."""
    width = strata.max() + 1
    pairs = Labels.of(clusters.codes * width + strata)
    by_size = pairs.levels[np.argsort(np.bincount(pairs.codes, counts), kind="stable")][::-1]
    return by_size[np.unique(by_size // width, return_index=True)[1]] % width


def _fixed(cv: Any, key: int, response: Response, data: Dataset) -> Splits:
    if isinstance(cv, Rolling):
        return cv.splits(data.n)
    if _is_splitter(cv):
        labels = (
            raw_response(response.model, data.table) if data.strata is None else data.strata.codes
        )
        return Listed.of_splitter(
            cv, key, np.asarray(labels), None if data.clusters is None else data.clusters.codes
        )
    given = data.clusters if _is_loo(cv) else data.strata
    codes = np.arange(data.n) if given is None else given.codes
    if not codes.any():
        raise InputError("Cross-validation needs at least two folds, but all rows are in one.")
    words = (
        f"{codes.max() + 1:,} given folds"
        if not _is_loo(cv)
        else "leaving out one " + ("row" if given is None else "group")
    )
    return Labelled(codes, int(codes.max()) + 1, words)


def _check_apart(splits: Splits, clusters: Labels) -> None:
    for repeat, fold in np.argwhere(splits.present(splits.repeats or 1)):
        train, test = (clusters.codes[rows] for rows in splits.split(repeat, fold))
        if len(both := np.intersect1d(train, test)):
            raise InputError(
                f"This cv puts the group {clusters.levels.tolist()[both[0]]!r} on both sides of a split. "
                "Use a number of folds, which keeps groups whole, or leave out groups=."
            )
