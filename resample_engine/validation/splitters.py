"""The kinds of `cv` that a cross-validation takes. Each makes the splits of a study."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..data.columns import Labels
from ..draws.splits import Bagged, Balanced, Expanding, Labelled, Listed, Random, Splits, Subset
from ..draws.streams import library_seed
from ..draws.units import Units, ranks_within
from ..errors import InputError, check_count, check_fraction
from .response import raw_response
from .study import Study


class Splitter:
    """A way to split rows. If it `streams`, each row finds its fold alone, for any repeat."""

    streams: ClassVar[bool] = False

    def splits(self, study: Study) -> Splits:
        raise NotImplementedError

    def strata(self, given: Any, data: Any) -> Any:
        """Return what to read as the strata of `data`, of which the call has those `given`."""
        if given is not None:
            raise InputError("strata= has no meaning with this cv, whose splits are not random.")

    def notes(self, study: Study) -> list[str]:
        return []


def as_splitter(cv: Any) -> Splitter:
    """Return the splitter that `cv` is or describes."""
    if isinstance(cv, Splitter):
        return cv
    if isinstance(cv, Real):
        return KFold(check_count("cv", cv, 2))
    if isinstance(cv, str):
        return _LeaveOneOut() if cv == "loo" else GivenFolds(cv)
    if hasattr(cv, "split") and not isinstance(cv, type):
        return _ScikitLearnSplitter(cv)
    if isinstance(cv, list | tuple):
        nested = [isinstance(each, list | tuple | np.ndarray) for each in cv]
        if all(nested) and all([np.ndim(rows) for rows in pair] == [1, 1] for pair in cv):
            return _GivenPairs(cv)
        if not any(nested):
            return GivenFolds(cv)
    elif np.ndim(cv) == 1:
        return GivenFolds(cv)
    raise InputError(
        "cv must be a number of folds, 'loo', a label for each row, a splitter, a list of "
        "(train, test) positions, or one of rs.Holdout(...), rs.Rolling(...) and "
        f"rs.OutOfBag(...), not {cv!r:.60}."
    )


class _RandomSplitter(Splitter):
    """A splitter that deals out whole groups, and shares out each stratum evenly."""

    def strata(self, given: Any, data: Any) -> Any:
        return given

    def notes(self, study: Study) -> list[str]:
        by_class = study.source.strata is None and _classes(study) is not None
        return ["The splits are stratified by class."] * by_class

    def units(self, study: Study) -> Units:
        """Return the rows or groups that are dealt. Unless given, their strata are the classes."""
        data, clusters = study.source, study.source.clusters
        strata = _classes(study) if data.strata is None else data.strata.codes
        if strata is not None and clusters is not None:
            strata = Labels.of(_commonest(strata, clusters, data.counts)).codes[clusters.codes]
        n = data.n if data.counts is None else int(data.counts.sum())
        return Units.of(n, strata, clusters, data.counts)


@dataclass(frozen=True)
class KFold(_RandomSplitter):
    """A number of shuffled folds."""

    folds: int

    streams = True

    def splits(self, study: Study) -> Splits:
        folds, units, data = self.folds, self.units(study), study.source
        if folds > units.count:
            raise InputError(
                f"cv={folds} asks for {folds} folds, but there are only {units.count} "
                f"{units.kind}s. Use fewer folds."
            )
        key, words = study.key("folds"), f"{folds:,} folds"
        if data.clusters is not None and folds < units.count:
            sizes = np.bincount(data.clusters.codes, data.counts).astype(np.int64)
            if np.ptp(sizes):
                return Balanced(key, units, folds, words, sizes=sizes)
        return Random(key, units, folds, words)


@dataclass(frozen=True)
class Holdout(_RandomSplitter):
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

    streams = True

    def __post_init__(self) -> None:
        check = check_count if isinstance(self.test_size, Integral) else check_fraction
        check("test_size", self.test_size)

    def splits(self, study: Study) -> Splits:
        size, units = self.test_size, self.units(study)
        if size < 1:
            size = max(1, math.ceil(round(size * units.count, 9)))
        if size >= units.count:
            raise InputError(
                f"test_size={self.test_size} leaves none of the {units.count} {units.kind}s to "
                "train on."
            )
        words = f"{size:,} {units.kind}s held out"
        return Subset(study.key("folds"), units, 1, words, size=int(size))


@dataclass(frozen=True)
class OutOfBag(_RandomSplitter):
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

    def splits(self, study: Study) -> Splits:
        return Bagged(study.key("folds"), self.units(study), 1, "out of bag, .632+")


@dataclass(frozen=True)
class Rolling(Splitter):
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

    def splits(self, study: Study) -> Splits:
        return _with_groups_apart(self._of_rows(study.source.n), study)

    def split(self, x: Any, y: Any = None, groups: Any = None) -> Iterator[Any]:
        """Yield each split's training and test positions, as a scikit-learn splitter does."""
        splits = self._of_rows(len(x))
        return ((splits.train(0, fold), splits.test(0, fold)) for fold in range(splits.folds))

    def _of_rows(self, n: int) -> Splits:
        size = n // (self.n_splits + 1)
        if not size or n - self.n_splits * size <= self.gap:
            raise InputError(f"{n} rows are too few for {self}. Use fewer splits or a smaller gap.")
        return Expanding(n, self.n_splits, size, self.gap, f"{self.n_splits} rolling splits")


class _LeaveOneOut(Splitter):
    def splits(self, study: Study) -> Splits:
        if (clusters := study.source.clusters) is not None:
            return Labelled(clusters.codes, clusters.count, "leaving out one group")
        return Labelled(np.arange(study.source.n), study.source.n, "leaving out one row")


@dataclass(frozen=True, eq=False)
class GivenFolds(Splitter):
    """A fold label for each row, as an array or a column's name."""

    labels: Any

    def strata(self, given: Any, data: Any) -> Any:
        """The labels are read as strata, so that they are dropped along with their rows."""
        super().strata(given, data)
        sized = isinstance(data, pd.DataFrame | np.ndarray) and not isinstance(self.labels, str)
        if sized and len(self.labels) != len(data):
            raise InputError(f"cv has {len(self.labels)} fold labels for the {len(data)} rows.")
        return self.labels

    def splits(self, study: Study) -> Splits:
        folds = study.source.strata
        assert folds is not None
        splits = Labelled(folds.codes, folds.count, f"{folds.count:,} given folds")
        return _with_groups_apart(splits, study)


@dataclass(frozen=True, eq=False)
class _GivenPairs(Splitter):
    """A list of (train, test) positions, which count the rows as passed, dropped ones too."""

    pairs: Any

    def splits(self, study: Study) -> Splits:
        copies = np.bincount(study.passed.positions, minlength=study.passed.n)
        firsts = np.cumsum(copies) - copies

        def used(rows: np.ndarray) -> np.ndarray:
            return firsts[rows].repeat(copies[rows]) + ranks_within(copies[rows])

        try:
            kept = [[used(np.asarray(rows)) for rows in pair] for pair in self.pairs]
        except IndexError as error:
            raise InputError(
                f"The splits in cv must hold positions among the {len(copies):,} rows: {error}."
            ) from None
        splits = Listed(kept, study.source.n, f"{len(kept):,} given splits")
        return _with_groups_apart(splits, study)


@dataclass(frozen=True, eq=False)
class _ScikitLearnSplitter(Splitter):
    """An object with `split(X, y, groups)`. If it has no seed of its own, it gets the run's."""

    given: Any

    strata = _RandomSplitter.strata

    def splits(self, study: Study) -> Splits:
        data, splitter, name = study.source, copy.deepcopy(self.given), type(self.given).__name__
        if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
            splitter.random_state = library_seed(study.key("folds"), 0)
        x, table = study.x, study.table
        if x is None:
            columns = {label: table.columns[label] for label in study.predictors}
            index, kept = study.passed
            x = pd.DataFrame(columns, index if kept is None else index[kept])
        y, groups = (each and each.levels[each.codes] for each in (data.strata, data.clusters))
        y = np.asarray(raw_response(study.models[0], table)) if y is None else y
        try:
            splits = Listed(splitter.split(x, y, groups), data.n, name)
        except (ValueError, IndexError) as error:
            raise InputError(f"{name} cannot split these {data.n:,} rows: {error}") from error
        return _with_groups_apart(splits, study)


def _classes(study: Study) -> np.ndarray | None:
    """Return each row's class, if the response is one."""
    response = next((each for each in study.responses if each.classes is not None), None)
    return None if response is None else response.observed(study.table).astype(np.int64)


def _commonest(strata: np.ndarray, clusters: Labels, counts: np.ndarray | None) -> np.ndarray:
    """Return the stratum that most of each cluster's rows are in."""
    width = strata.max() + 1
    pairs = Labels.of(clusters.codes * width + strata)
    by_size = pairs.levels[np.argsort(np.bincount(pairs.codes, counts), kind="stable")][::-1]
    return by_size[np.unique(by_size // width, return_index=True)[1]] % width


def _with_groups_apart(splits: Splits, study: Study) -> Splits:
    """Return `splits`, unless one of them has some group on both sides."""
    if (clusters := study.source.clusters) is None:
        return splits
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
    return splits
