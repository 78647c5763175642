"""What all models of a cross-validation share, and what fitting one of them gives."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from ..caching import cached_property
from ..data.dataset import Dataset
from ..data.source import Chunk
from ..data.stored import Stored
from ..data.table import Table
from ..draws.splits import Random, Splits
from ..scheduler import Runner
from .response import Response

Made = TypeVar("Made")


@dataclass(frozen=True, eq=False)
class CachedRows:
    """A table, and what has been made from it, such as a design that serves many fits."""

    table: Table
    _made: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def once(self, owner: Hashable, make: Callable[[Table], Made]) -> Made:
        """Return `make(table)`, which is computed only the first time that `owner` asks."""
        if owner not in self._made:
            self._made[owner] = make(self.table)
        return self._made[owner]


@dataclass(frozen=True, eq=False)
class Study:
    """The `splits` of `data`, and what is predicted of them.

    Attributes
    ----------
    responses
        The response as each metric sees it. The first is the one that results go by.
    key
        The source of the models' own seeds.
    split
        Finds the same splits for the same data once they are loaded.
    x
        The X of data that were passed as (X, y).
    """

    data: Dataset | Stored
    splits: Splits
    responses: tuple[Response, ...]
    key: int
    split: Callable[[Dataset], Splits]
    x: Any = None

    @property
    def dataset(self) -> Dataset:
        return rows_in_memory(self.data)

    @cached_property
    def rows(self) -> CachedRows:
        return CachedRows(self.dataset.table)

    def observed(self, response: Response) -> np.ndarray:
        return self.rows.once(response, response.observed)

    def loaded(self, reason: str) -> Study:
        """Return the study with all rows in memory. If they do not fit, an error gives `reason`."""
        if isinstance(self.data, Dataset):
            return self
        self.data.load(reason)
        return self._loaded

    @cached_property
    def _loaded(self) -> Study:
        assert isinstance(self.data, Stored)
        dataset = self.data.load("")
        return replace(self, data=dataset, splits=self.split(dataset))


def rows_in_memory(data: Dataset | Stored) -> Dataset:
    """Return all rows, or for data on disk, their sample."""
    return data.sample if isinstance(data, Stored) else data


def labels_of(chunk: Chunk, splits: Random, repeat: int) -> np.ndarray:
    """Return the fold of each of a chunk's rows."""
    if chunk.clusters is None:
        return splits.of_units(repeat, splits.units.within(chunk))
    return splits.of_units(repeat, splits.units)[chunk.clusters]


@dataclass(frozen=True, eq=False)
class Fits:
    """One model, fitted to each training set of one repeat.

    Attributes
    ----------
    training
        The first metric's sums on each fold's training rows, if the fit gave them for nothing.
    """

    complexity: float | None
    training: np.ndarray | None = field(default=None, kw_only=True)

    def held_out(self, rows: CachedRows, labels: np.ndarray, response: Response) -> np.ndarray:
        """Return each row's prediction by the fit of the fold that is its label, or NaN."""
        raise NotImplementedError

    def by(self, fold: int, rows: CachedRows, response: Response) -> np.ndarray:
        """Return every row's prediction by one fold's fit. Only fits from sums are asked."""
        raise NotImplementedError

    @property
    def design(self) -> Hashable | None:
        """The design that linear fits share, so that `add_errors` can take them together.

        It is None for other fits, and wherever some held-out row may have no prediction.
        """
        return None

    @classmethod
    def add_errors(
        cls,
        fits: Sequence[Self],
        rows: CachedRows,
        labels: np.ndarray,
        observed: np.ndarray,
        totals: np.ndarray,
    ) -> np.ndarray:
        """Add each held-out row's squared errors to its `totals`, and return their sums by fold."""
        raise NotImplementedError


class Fitter(Protocol):
    """One way of fitting some of the models to all their training sets."""

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        """Return the fits of each of this fitter's models, for each of the repeats."""
