"""The splits of cross-validation. A repeat holds each row out at most once, in one of its folds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.source import Chunk
from ..data.table import Draw
from ..errors import InputError
from ..kernels.folds import balanced_folds, of_others, sorted_by_label
from ..kernels.orders import dealt
from .base import Draws
from .schemes import IID
from .units import Units
from .weights import SUBSET, Weights

REMEMBERED_LABELS = 2**21

SumRuns = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From a list of rows, and where each run of them starts and the last ends, to each run's sums."""


class Splits(Draws):
    """The base of all kinds of split. Draw i is the training set of fold i % folds of a repeat.

    Attributes
    ----------
    folds
        The number of folds in a repeat. A row with this label is not held out.
    words
        A description of the splits, for a report.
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
        """Return the fold that holds out each row."""
        raise NotImplementedError

    def labels_in(self, chunk: Chunk, repeat: int) -> np.ndarray:
        """Return the fold of each of a chunk's rows. Only random splits leave rows on disk."""
        return self.labels(repeat)

    @property
    def segments(self) -> np.ndarray | None:
        """The codes that a chunk of rows must count, for `labels_in` to find its place."""
        return None

    def draw(self, i: int) -> Draw:
        return Draw(rows=self.train(*divmod(i, self.folds)))

    def train(self, repeat: int, fold: int) -> np.ndarray:
        return np.flatnonzero(self.labels(repeat) != fold)

    def test(self, repeat: int, fold: int) -> np.ndarray:
        return np.flatnonzero(self.labels(repeat) == fold)

    def largest_fold(self, repeats: range) -> int:
        """Return the most rows that any split of those repeats holds out."""
        sizes = (np.bincount(self.labels(repeat))[: self.folds].max() for repeat in repeats)
        return int(max(sizes, default=0))

    def training_sums(self, repeat: int, of_runs: SumRuns) -> np.ndarray:
        """Return the sums of each fold's training rows."""
        if not self.complementary or self.folds == 1:
            trains = (self.train(repeat, fold) for fold in range(self.folds))
            return np.vstack([of_runs(train, np.array([0, len(train)])) for train in trains])
        return of_others(of_runs(*sorted_by_label(self.labels(repeat), self.folds + 1)))


@dataclass(frozen=True, eq=False)
class Random(Splits):
    """Shuffled folds. Any run of the units can find its own, so that data can be streamed."""

    key: int
    units: Units
    folds: int
    words: str
    _recent: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def of_units(self, repeat: int, units: Units) -> np.ndarray:
        """Return the fold of each of `units`, which are these splits' own or a run of them."""
        folds = units.unsorted(dealt(self.key, repeat, units.blocks(), self.folds)[None])[0]
        if units.strata is None or self.units.sizes.min() >= self.folds:
            return folds
        # A stratum too small to reach every fold would otherwise reach the same ones each time.
        shifts = self._stratum_starts(repeat, self.folds).astype(np.int64) - self.units.bounds[:-1]
        return (folds + shifts[units.strata]) % self.folds

    def labels(self, repeat: int) -> np.ndarray:
        if (labels := self._recent.get(repeat)) is None:
            labels = self.units.on_rows(self.of_units(repeat, self.units))
            if len(self._recent) * len(labels) > REMEMBERED_LABELS:
                self._recent.clear()
            # Narrow labels leave room in the cache for the design.
            self._recent[repeat] = labels.astype(np.min_scalar_type(self.folds))
        return labels.astype(np.int64, copy=False)

    def labels_in(self, chunk: Chunk, repeat: int) -> np.ndarray:
        if chunk.before is None:
            return self.labels(repeat)
        if chunk.clusters is None:
            return self.of_units(repeat, self.units.within(chunk))
        return self.of_units(repeat, self.units)[chunk.clusters]

    @property
    def segments(self) -> np.ndarray | None:
        return self.units.segments

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recent": {}}

    def _stratum_starts(self, repeat: int, period: float) -> np.ndarray:
        """Return where each stratum starts when the strata are laid end to end for one repeat.

        Units are dealt out along that line, which repeats its pattern every `period` units. The
        line starts at a random point, so that every unit has the same chances. Small strata change
        places only with near neighbours, so a measurement used as strata is still spread evenly.
        """
        rng, sizes = np.random.default_rng([self.key % 2**64, repeat]), self.units.sizes
        order = np.argsort(self.units.bounds[:-1] + rng.uniform(0, 2 * period, len(sizes)))
        starts = np.empty(len(sizes))
        starts[order] = sizes[order].cumsum() - sizes[order]
        return starts + rng.uniform(0, period)


@dataclass(frozen=True, eq=False, kw_only=True)
class Balanced(Random):
    """Folds of whole groups that have unequal `sizes`, with about as many rows in each fold."""

    sizes: np.ndarray

    def of_units(self, repeat: int, units: Units) -> np.ndarray:
        # Large groups go first, as in GroupKFold, but in a blurred order so that repeats differ.
        rng = np.random.default_rng([self.key % 2**64, repeat])
        order = np.argsort(-self.sizes * rng.uniform(1, 3, len(self.sizes)))
        return balanced_folds(order, self.sizes, units.stratum_codes(len(order)), self.folds)


@dataclass(frozen=True, eq=False, kw_only=True)
class Subset(Random):
    """One fold of `size` units, to which each stratum gives its share, rounded at random."""

    size: int

    def of_units(self, repeat: int, units: Units) -> np.ndarray:
        totals, count = np.array([self.size]), self.units.count
        if len(self.units.sizes) > 1:
            # Whole numbers keep the totals' sum exact.
            starts = self._stratum_starts(repeat, count / self.size)
            offset = starts.min()
            low = np.rint(starts - offset).astype(np.int64) * self.size + int(offset * self.size)
            totals = (low + self.units.sizes * self.size) // count - low // count
        held = Weights(SUBSET, self.key, units, totals.astype(float)).tile(repeat, repeat + 1)[0]
        return (held == 0).astype(np.int64)


class Bagged(Random):
    """Splits that train on a bootstrap resample, and test on the units that it lacks."""

    complementary = False

    def labels(self, repeat: int) -> np.ndarray:
        return (self._counts(repeat) > 0).astype(np.int64)

    def train(self, repeat: int, fold: int) -> np.ndarray:
        counts = self._counts(repeat).astype(np.int64)
        return np.arange(len(counts)).repeat(counts)

    def _counts(self, repeat: int) -> np.ndarray:
        return self.units.on_rows(self._weights.tile(repeat, repeat + 1)[0])

    @cached_property
    def _weights(self) -> Any:
        return IID.draws(self.key, self.units, None)


@dataclass(frozen=True, eq=False)
class Labelled(Splits):
    """One repeat, with the given fold for each row."""

    codes: np.ndarray
    folds: int
    words: str

    repeats = 1

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise InputError("Cross-validation needs at least two folds, but all rows are in one.")

    def labels(self, repeat: int) -> np.ndarray:
        return self.codes


@dataclass(frozen=True, eq=False)
class Expanding(Splits):
    """The last rows of `n` are `folds` test sets of one `size`. Each trains on those before it."""

    n: int
    folds: int
    size: int
    gap: int
    words: str

    repeats = 1
    complementary = False

    def labels(self, repeat: int) -> np.ndarray:
        sizes = np.diff(self._starts, prepend=0, append=self.n)
        return np.roll(np.arange(self.folds + 1), 1).repeat(sizes)

    def train(self, repeat: int, fold: int) -> np.ndarray:
        return np.arange(self._starts[fold] - self.gap)

    def test(self, repeat: int, fold: int) -> np.ndarray:
        return np.arange(self._starts[fold], self._starts[fold] + self.size)

    def training_sums(self, repeat: int, of_runs: SumRuns) -> np.ndarray:
        bounds = np.append(0, self._starts - self.gap)
        return of_runs(np.arange(bounds[-1]), bounds).cumsum(axis=0)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.arange(self.n - self.folds * self.size, self.n, self.size)


class Listed(Splits):
    """The given (train, test) pairs.

    They form repeats where they fall into equal runs that hold no row out twice, as those of
    `RepeatedKFold` do. Otherwise each is a repeat of its own.
    """

    def __init__(self, pairs: Iterable[Any], n: int, words: str) -> None:
        self._n, self.words = n, words
        self._trains: list[np.ndarray | None] = []
        self._tests: list[np.ndarray] = []
        self.complementary = True
        positions = np.arange(n)
        for train, test in pairs:
            self._add(positions[train], positions[test])
        if not self._tests:
            raise InputError(f"{words} gave no splits.")
        self.folds = _run_length(self._tests, n)
        self.repeats = len(self._tests) // self.folds

    def labels(self, repeat: int) -> np.ndarray:
        labels = np.full(self._n, self.folds)
        for fold in range(self.folds):
            labels[self.test(repeat, fold)] = fold
        return labels

    def train(self, repeat: int, fold: int) -> np.ndarray:
        train = self._trains[repeat * self.folds + fold]
        if train is not None:
            return train
        others = np.ones(self._n, bool)
        others[self.test(repeat, fold)] = False
        return np.flatnonzero(others)

    def test(self, repeat: int, fold: int) -> np.ndarray:
        return self._tests[repeat * self.folds + fold]

    def _add(self, train: np.ndarray, test: np.ndarray) -> None:
        """Training rows are not kept if they are all the others: leave-one-out has n² of them."""
        seen = np.zeros(self._n, bool)
        seen[test] = True
        if not len(train) or not len(test) or seen[train].any():
            raise InputError(
                "Each split needs some rows to train on, and some other rows to test on."
            )
        self._tests.append(np.flatnonzero(seen))
        seen[train] = True
        whole = seen.all() and len(train) + len(self._tests[-1]) == self._n
        self.complementary &= bool(whole)
        # The order of the training rows is kept, since some fits depend on it.
        self._trains.append(None if whole and (train[1:] > train[:-1]).all() else train)


def _run_length(tests: list[np.ndarray], n: int) -> int:
    """Return how many test sets make a repeat. Each of several must hold out every row once."""
    held, length = np.zeros(n, bool), 0
    while length < len(tests) and not held[tests[length]].any():
        held[tests[length]] = True
        length += 1
    if length == len(tests):
        return length
    runs = (np.concatenate(tests[i : i + length]) for i in range(0, len(tests), length))
    complete = all((np.bincount(run, minlength=n) == 1).all() for run in runs)
    return length if complete and len(tests) % length == 0 else 1
