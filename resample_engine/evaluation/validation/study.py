"""What all models of a cross-validation share, and what fitting one of them gives."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from ...caching import cached_property
from ...data.dataset import Dataset
from ...data.stored import Stored
from ...data.table import Table
from ...draws.splits import Random, Splits
from ...scheduler import Runner
from ..pieces import Piece
from .response import Response

Made = TypeVar("Made")


@dataclass(frozen=True, eq=False)
class CachedRows:
    """A table, and what has been made from it, such as a design that serves many fits."""

    table: Table
    _made: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def once(self, owner: Hashable, make: Callable[[Table], Made]) -> Made:
        if owner not in self._made:
            self._made[owner] = make(self.table)
        return self._made[owner]


@dataclass(frozen=True, eq=False)
class Study:
    """The `splits` of `data`, and the response that is predicted.

    Attributes
    ----------
    key
        The source of the models' own seeds.
    split
        Finds the same splits for the same data once they are loaded.
    """

    data: Dataset | Stored
    splits: Splits
    response: Response
    key: int
    split: Callable[[Dataset], Splits]

    @property
    def dataset(self) -> Dataset:
        return at_hand(self.data)

    @cached_property
    def rows(self) -> CachedRows:
        return CachedRows(self.dataset.table)

    @cached_property
    def observed(self) -> np.ndarray:
        return self.response.observed(self.dataset.table)

    def loaded(self, reason: str) -> Study:
        """The same with all rows in memory. If they do not fit, the error gives `reason`."""
        if isinstance(self.data, Dataset):
            return self
        self.data.load(reason)
        return self._loaded

    @cached_property
    def _loaded(self) -> Study:
        assert isinstance(self.data, Stored)
        dataset = self.data.load("")
        return replace(self, data=dataset, splits=self.split(dataset))


def at_hand(data: Dataset | Stored) -> Dataset:
    """All rows, or for data on disk, their sample."""
    return data.sample if isinstance(data, Stored) else data


def labels_of(piece: Piece, splits: Random, repeat: int) -> np.ndarray:
    """The fold of each of a piece's rows."""
    if piece.clusters is None:
        return splits.of_units(repeat, piece.units)
    return splits.of_units(repeat, splits.units)[piece.clusters]


@dataclass(frozen=True, eq=False)
class Fits:
    """One model, fitted to each training set of one repeat.

    Attributes
    ----------
    training
        The cell of each fold's training rows, or None if they have yet to be scored.
    """

    training: np.ndarray | None
    complexity: float | None

    def held_out(self, rows: CachedRows, labels: np.ndarray) -> np.ndarray:
        """Each row's prediction by the fit of its label, or NaN."""
        raise NotImplementedError

    @property
    def family(self) -> Hashable | None:
        """What fits share if `add_errors` can take them together.

        None if it does not apply, as when some held-out row may have no prediction.
        """
        return None

    @classmethod
    def add_errors(
        cls,
        family: Sequence[Self],
        rows: CachedRows,
        labels: np.ndarray,
        observed: np.ndarray,
        totals: np.ndarray,
    ) -> np.ndarray:
        """For each fit, add each held-out row's squared error to its total, and sum by fold."""
        raise NotImplementedError

    def by(self, fold: int, rows: CachedRows) -> np.ndarray:
        """Every row's prediction by one fold's fit. Only fits without `training` are asked."""
        raise NotImplementedError


class Fitter(Protocol):
    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        """For each of the repeats, the fits of each of this fitter's models."""
