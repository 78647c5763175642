"""From the `cv`, `strata` and `groups` of a cross-validation to its splits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import Labels
from ..data.dataset import Dataset
from ..data.layouts import Frame
from ..data.source import Source
from ..draws.splits import Holdout, Labelled, Listed, OutOfBag, Random, Rolling, Splits
from ..draws.units import Units, ranks_within
from ..errors import InputError, check_count
from ..validation.response import Response, raw_response

MOST_REPEATS = 100_000

Predictors = Callable[[Dataset], Any]


@dataclass(frozen=True, eq=False)
class SplitRule:
    """The checked `cv`, with the number of repeats that are drawn."""

    cv: Any
    repeats: int

    @classmethod
    def of(cls, cv: Any, repeats: object) -> SplitRule:
        cv = list(cv) if isinstance(cv, Iterator) else cv
        rule = cls(cv, check_count("repeats", repeats, 1, MOST_REPEATS))
        if rule.is_labels and not _could_be_labels(cv):
            raise InputError(
                "cv must be a number of folds, 'loo', a label for each row, a splitter, a list of "
                "(train, test) positions, or one of rs.Holdout(...), rs.Rolling(...) and "
                f"rs.OutOfBag(...), not {cv!r:.60}."
            )
        if rule.repeats > 1 and not rule.streams:
            raise InputError(
                f"repeats={repeats} needs a number of folds or rs.Holdout(...) as cv. Any other cv "
                "has fixed splits or sets their number itself, so leave out repeats=."
            )
        return cls(cv, cv.n_resamples) if isinstance(cv, OutOfBag) else rule

    @property
    def streams(self) -> bool:
        """Whether each row finds its fold alone, so that data on disk can be streamed."""
        return isinstance(self.cv, Real | Holdout)

    @property
    def is_labels(self) -> bool:
        """Whether `cv` gives a fold label for each row, as an array or a column's name."""
        others = self._random or self._loo or self._splitter or self._pairs
        return not (others or isinstance(self.cv, Rolling))

    def strata(self, given: Any, data: Any) -> Any:
        """Return what to read as strata. Fold labels go there, to be dropped along with rows."""
        if self._random or self._splitter:
            return given
        if given is not None:
            raise InputError("strata= has no meaning with this cv, whose splits are not random.")
        if not self.is_labels:
            return None
        sized = isinstance(data, pd.DataFrame | np.ndarray) and not isinstance(self.cv, str)
        if sized and len(self.cv) != len(data):
            raise InputError(f"cv has {len(self.cv)} fold labels for the {len(data)} rows.")
        return self.cv

    def notes(self, responses: Sequence[Response], data: Source) -> list[str]:
        by_class = self._random and data.strata is None and _of_classes(responses) is not None
        return ["The splits are stratified by class."] if by_class else []

    def splits(
        self,
        key: int,
        responses: Sequence[Response],
        predictors: Predictors,
        data: Source,
    ) -> Splits:
        """Return the splits of `data`. A splitter is shown `predictors(data)` as its X."""
        if isinstance(self.cv, Real):
            sizes = None
            if data.clusters is not None:
                sizes = np.bincount(data.clusters.codes, data.counts).astype(np.int64)
            splits: Splits = Random.of(self.cv, key, units_to_deal(responses, data), sizes)
        elif self._random:
            splits = self.cv.splits(key, units_to_deal(responses, data))
        else:
            splits = self._fixed(key, responses, predictors, data.sample)
            if data.clusters is not None and not self._loo:
                _check_apart(splits, data.clusters)
        for metric in (response.metric for response in responses):
            if (
                not metric.pooled
                and metric.takes in ("scores", "decisions")
                and splits.folds >= data.n
            ):
                raise InputError(
                    f"{metric.name} is computed within each fold, so it is undefined with "
                    "leave-one-out, whose folds have one class each. Use a number of folds."
                )
        return splits

    def _fixed(
        self, key: int, responses: Sequence[Response], predictors: Predictors, data: Dataset
    ) -> Splits:
        if isinstance(self.cv, Rolling):
            return self.cv.splits(data.n)
        if self._pairs:
            return _given_splits(self.cv, data)
        if self._splitter:
            y, groups = (
                None if c is None else c.levels[c.codes] for c in (data.strata, data.clusters)
            )
            y = np.asarray(raw_response(responses[0].model, data.table)) if y is None else y
            return Listed.of_splitter(self.cv, key, predictors(data), y, groups)
        given = data.clusters if self._loo else data.strata
        codes = np.arange(data.n) if given is None else given.codes
        if (count := int(codes.max()) + 1) < 2:
            raise InputError("Cross-validation needs at least two folds, but all rows are in one.")
        one = "row" if given is None else "group"
        words = f"leaving out one {one}" if self._loo else f"{count:,} given folds"
        return Labelled(codes, count, words)

    @property
    def _random(self) -> bool:
        return self.streams or isinstance(self.cv, OutOfBag)

    @property
    def _loo(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "loo"

    @property
    def _splitter(self) -> bool:
        return hasattr(self.cv, "split") and not isinstance(self.cv, str | type | Rolling)

    @property
    def _pairs(self) -> bool:
        """Whether `cv` is a list of (train, test) pairs."""
        return isinstance(self.cv, list | tuple) and all(
            isinstance(pair, list | tuple | np.ndarray)
            and len(pair) == 2
            and all(np.ndim(rows) == 1 for rows in pair)
            for pair in self.cv
        )


def _could_be_labels(cv: Any) -> bool:
    if isinstance(cv, list | tuple):
        return not any(isinstance(each, list | tuple | np.ndarray) for each in cv)
    return isinstance(cv, str) or np.ndim(cv) == 1


def _given_splits(pairs: Any, data: Dataset) -> Splits:
    """Return the listed splits, whose positions count the rows as passed, dropped ones too."""
    layout = data.table.layout
    assert isinstance(layout, Frame)
    copies = np.ones(data.n, np.int64)
    if layout.kept is not None and layout.source is not None:
        copies = np.bincount(layout.kept, minlength=len(layout.source))
    firsts = np.cumsum(copies) - copies

    def used(rows: np.ndarray) -> np.ndarray:
        return firsts[rows].repeat(copies[rows]) + ranks_within(copies[rows])

    try:
        kept = [[used(np.asarray(rows)) for rows in pair] for pair in pairs]
    except IndexError as error:
        raise InputError(
            f"The splits in cv must hold positions among the {len(copies):,} rows: {error}."
        ) from None
    return Listed(kept, data.n, f"{len(kept):,} given splits")


def _of_classes(responses: Sequence[Response]) -> Response | None:
    return next((response for response in responses if response.classes is not None), None)


def units_to_deal(responses: Sequence[Response], data: Source) -> Units:
    """Return the rows or groups that are dealt out. Unless given, their strata are the classes."""
    strata, clusters = None if data.strata is None else data.strata.codes, data.clusters
    response = _of_classes(responses)
    if strata is None and response is not None and data.in_memory:
        strata = response.observed(data.sample.table).astype(np.int64)
    if strata is not None and clusters is not None:
        strata = Labels.of(_commonest(strata, clusters, data.counts)).codes[clusters.codes]
    n = data.n if data.counts is None else int(data.counts.sum())
    return Units.of(n, strata, clusters, data.counts)


def _commonest(strata: np.ndarray, clusters: Labels, counts: np.ndarray | None) -> np.ndarray:
    """Return the stratum that most of each cluster's rows are in."""
    width = strata.max() + 1
    pairs = Labels.of(clusters.codes * width + strata)
    by_size = pairs.levels[np.argsort(np.bincount(pairs.codes, counts), kind="stable")][::-1]
    return by_size[np.unique(by_size // width, return_index=True)[1]] % width


def _check_apart(splits: Splits, clusters: Labels) -> None:
    for repeat, fold in product(range(splits.repeats or 1), range(splits.folds)):
        tested = np.zeros(clusters.count, bool)
        tested[clusters.codes[splits.test(repeat, fold)]] = True
        trained = clusters.codes[splits.train(repeat, fold)]
        if len(both := trained[tested[trained]]):
            raise InputError(
                f"This cv puts the group {clusters.levels.tolist()[both[0]]!r} on both sides of a "
                "split, so its own rows would help to predict it. Use a number of folds or a "
                "splitter such as GroupKFold, which keep groups whole."
            )
