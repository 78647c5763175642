"""The splits of cross-validation. A repeat holds each row out at most once, in one of its folds."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import InputError, check_count, check_fraction
from ..kernels.orders import dealt
from .schemes import IID
from .streams import library_seed
from .units import Units
from .weights import SUBSET, Weights

Split = tuple[np.ndarray, np.ndarray]


class Splits:
    """The base of all kinds of split.

    Attributes
    ----------
    folds
        The most folds that a repeat has. A row with this label is not held out.
    repeats
        How many repeats there are, if they are not random and so cannot be added to.
    complementary
        Whether a fold trains on all other rows.
    """

    folds: int
    words: str
    repeats: int | None = None
    complementary = True

    def labels(self, repeat: int) -> np.ndarray:
        """The fold of each row."""
        raise NotImplementedError

    def split(self, repeat: int, fold: int) -> Split:
        """The training rows and the test rows."""
        held = self.labels(repeat) == fold
        return np.flatnonzero(~held), np.flatnonzero(held)

    def present(self, repeats: int) -> np.ndarray:
        """Which folds exist: repeats × folds."""
        return np.ones((repeats, self.folds), bool)


@dataclass(frozen=True, eq=False)
class Random(Splits):
    """Splits that any run of the units can find for itself."""

    key: int
    units: Units
    folds: int
    words: str
    _recent: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def of_units(self, repeat: int, units: Units) -> np.ndarray:
        return units.unsorted(dealt(self.key, repeat, units.blocks(), self.folds)[None])[0]

    def labels(self, repeat: int) -> np.ndarray:
        if (labels := self._recent.get(repeat)) is None:
            labels = self.units.on_rows(self.of_units(repeat, self.units))
            if len(self._recent) * len(labels) > 2**22:
                self._recent.clear()
            self._recent[repeat] = labels
        return labels

    @classmethod
    def of(cls, folds: object, key: int, units: Units) -> Random:
        folds, count = check_count("cv", folds, 2), int(units.bounds[-1])
        if folds > count:
            kind = "rows" if units.clusters is None else "groups"
            raise InputError(
                f"cv={folds} asks for {folds} folds, but there are only {count} {kind}. Use fewer folds."
            )
        return cls(key, units, folds, f"{folds} folds")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Held(Random):
    totals: np.ndarray

    def of_units(self, repeat: int, units: Units) -> np.ndarray:
        held = Weights(SUBSET, self.key, units, self.totals).tile(repeat, repeat + 1)[0]
        return 1 - held.astype(np.int64)


class _Bagged(Random):
    complementary = False

    def of_units(self, repeat: int, units: Units) -> np.ndarray:
        return (IID.draws(self.key, units, None, None).tile(repeat, repeat + 1)[0] > 0).astype(
            np.int64
        )

    def split(self, repeat: int, fold: int) -> Split:
        rows = IID.draws(self.key, self.units, None, None).draw(repeat).rows
        return np.asarray(rows), np.flatnonzero(self.labels(repeat) == 0)


@dataclass(frozen=True, eq=False)
class Labelled(Splits):
    """One repeat, with the given fold for each row."""

    codes: np.ndarray
    folds: int
    words: str

    repeats = 1

    def labels(self, repeat: int) -> np.ndarray:
        return self.codes


class Listed(Splits):
    """The given splits. A new repeat begins whenever a row would be held out twice."""

    def __init__(self, splits: Iterable[Any], n: int, words: str) -> None:
        self._n, self.words = n, words
        self._splits: list[list[Split]] = []
        held = np.zeros(n, bool)
        for given in splits:
            train, test = (np.arange(n)[rows] for rows in given)
            if not len(train) or not len(test) or np.isin(test, train).any():
                raise InputError(f"Each split of {words} needs training rows and other test rows.")
            if not self._splits or held[test].any():
                self._splits.append([])
                held[:] = False
            held[test] = True
            self._splits[-1].append((train, np.unique(test)))
        if not self._splits:
            raise InputError(f"{words} gave no splits.")
        self.repeats, self.folds = len(self._splits), max(map(len, self._splits))
        self.complementary = bool(self.present(self.repeats).all()) and all(
            len(np.unique(train)) == len(train) == n - len(test)
            for each in self._splits
            for train, test in each
        )

    def labels(self, repeat: int) -> np.ndarray:
        labels = np.full(self._n, self.folds)
        for fold, (_, test) in enumerate(self._splits[repeat]):
            labels[test] = fold
        return labels

    def split(self, repeat: int, fold: int) -> Split:
        return self._splits[repeat][fold]

    def present(self, repeats: int) -> np.ndarray:
        return np.arange(self.folds) < np.array([len(each) for each in self._splits])[:, None]

    @classmethod
    def of_splitter(
        cls, splitter: Any, key: int, response: np.ndarray, groups: np.ndarray | None
    ) -> Listed:
        """The splits of a scikit-learn splitter. One with no seed of its own gets the run's."""
        name = type(splitter).__name__
        if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
            splitter = copy.copy(splitter)
            splitter.random_state = library_seed(key, 0)
        try:
            splits = list(splitter.split(np.zeros((len(response), 1)), response, groups))
        except ValueError as error:
            raise InputError(f"{name} cannot split these data: {error}") from error
        return cls(splits, len(response), name)


@dataclass(frozen=True)
class Holdout:
    """Hold out one random set: a fraction of the rows (or groups), rounded up, or a number of them.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": range(20), "y": [v * v for v in range(20)]})
    >>> result = rs.cross_validate(data, rp.ols("y ~ x"), cv=rs.Holdout(0.25), seed=1)
    >>> [len(rows) for rows in result.resample(0)]
    [15, 5]
    """

    test_size: float = 0.25

    def __post_init__(self) -> None:
        check = check_count if isinstance(self.test_size, Integral) else check_fraction
        check("test_size", self.test_size)

    def splits(self, key: int, units: Units) -> Splits:
        count = int(units.bounds[-1])
        size = (
            self.test_size if self.test_size >= 1 else math.ceil(round(self.test_size * count, 9))
        )
        if size >= count:
            raise InputError(f"test_size={self.test_size} leaves none of the {count} to train on.")
        totals = np.diff(np.round(units.bounds * (size / count)))
        return _Held(key, units, 1, f"{size:,} held out", totals=totals)


@dataclass(frozen=True)
class Rolling:
    """Train on the past and test on the next stretch, `n_splits` times, as `TimeSeriesSplit` does.

    Rows must be in order of time. `gap` rows lie between each training set and its test set.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": range(12), "y": [v * v for v in range(12)]})
    >>> result = rs.cross_validate(data, rp.ols("y ~ x"), cv=rs.Rolling(2, gap=1))
    >>> [rows.tolist() for rows in result.resample(0)]
    [[0, 1, 2], [4, 5, 6, 7]]
    """

    n_splits: int = 5
    gap: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_splits", check_count("n_splits", self.n_splits))
        object.__setattr__(self, "gap", check_count("gap", self.gap, 0))

    def splits(self, n: int) -> Splits:
        size = n // (self.n_splits + 1)
        first = n - self.n_splits * size
        if not size or first <= self.gap:
            raise InputError(f"{n} rows are too few for {self}. Use fewer splits or a smaller gap.")
        pairs = [
            (slice(start - self.gap), slice(start, start + size)) for start in range(first, n, size)
        ]
        return Listed(pairs, n, f"{self.n_splits} rolling splits")


@dataclass(frozen=True)
class OutOfBag:
    """Train on bootstrap resamples and test on the rows that each leaves out.

    The score is the .632+ estimate of Efron and Tibshirani (1997), which corrects for training on
    fewer distinct rows by mixing in the training error, as far as the model does not overfit.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": range(20), "y": [v * v for v in range(20)]})
    >>> result = rs.cross_validate(data, rp.ols("y ~ x"), cv=rs.OutOfBag(50), seed=1)
    >>> result.train_score < result.score
    True
    """

    n_resamples: int = 200

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_resamples", check_count("n_resamples", self.n_resamples))

    def splits(self, key: int, units: Units) -> Splits:
        return _Bagged(key, units, 1, "out of bag, .632+")
