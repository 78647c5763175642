"""The kinds of draw. The engine chooses a route by a draw's kind and what the estimator offers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..arrays import positions_by_code
from ..data.dataset import Dataset
from ..data.source import Chunk
from ..data.table import Draw, Table
from ..frames import Column
from .units import Units

Mirror = Callable[[Table], Mapping[Hashable, Column]]
"""Gives the columns that a flipped unit takes: with other signs, or swapped."""


class Draws:
    """The resamples of a run. Any one of them can be made without the others."""

    @property
    def count(self) -> int | None:
        """The number of resamples, if they are enumerated and not random."""
        return None

    @property
    def summation(self) -> Summation | None:
        """The way to each resample's column sums without building it, if there is one."""
        return None

    def draw(self, i: int) -> Draw:
        """Resample i, as its difference from the data."""
        raise NotImplementedError

    def resample(self, dataset: Dataset, i: int, name: str | None, altered: bool) -> Any:
        """Resample i in the user's form. `altered` says that the responses are not the user's."""
        return dataset.rebuild(self.draw(i), altered=altered)


class RowDraws(Draws):
    """Draws that choose which rows each group has."""

    @property
    def fractional(self) -> bool:
        """Whether rows may be drawn in fractions, so that a resample cannot be listed."""
        return False

    @property
    def keeps_places(self) -> bool:
        """Whether `rows` applies: all resamples have each group's rows in the same places."""
        return False

    def rows(self, start: int, stop: int) -> np.ndarray:
        """The drawn rows: replicates × rows."""
        raise NotImplementedError

    def row_tiles(self, start: int, stop: int, dataset: Dataset) -> list[tuple[Any, Draw]]:
        """The resamples whose groups have the same sizes, each set as its places and one tile.

        A resample with an empty group is in none of them.
        """
        if self.keeps_places:
            return [(slice(None), Draw(rows=self.rows(start, stop)))]
        everything, by = np.arange(dataset.n), dataset.domains
        alike: dict[tuple[int, ...], dict[int, np.ndarray]] = defaultdict(dict)
        for place, draw in enumerate(map(self.draw, range(start, stop))):
            members = [draw.take(everything)]
            if by is not None:
                groups = draw.take(by.codes) if draw.groups is None else draw.groups
                members = [members[0][places] for places in positions_by_code(groups, by.count)]
            alike[tuple(map(len, members))][place] = np.concatenate(members)
        return [
            (list(each), tile_by_groups(np.array([*each.values()]), sizes))
            for sizes, each in alike.items()
            if all(sizes)
        ]


def tile_by_groups(rows: np.ndarray, sizes: Any) -> Draw:
    """A tile of drawn rows that are sorted into groups of these sizes."""
    return Draw(rows=rows, groups=np.arange(len(sizes)).repeat(sizes) if len(sizes) > 1 else None)


class WeightDraws(RowDraws):
    """Draws that put a weight on each unit: the bootstraps, and the jackknife's deletions."""

    if TYPE_CHECKING:

        @property
        def units(self) -> Units: ...
        @property
        def key(self) -> int: ...

    @property
    def is_iid(self) -> bool:
        """Whether each stratum's rows are drawn one by one, with replacement."""
        return False

    def tile(self, start: int, stop: int) -> np.ndarray:
        """The weights: replicates × units."""
        raise NotImplementedError

    def draw(self, i: int) -> Draw:
        weights = self.tile(i, i + 1)[0]
        if self.fractional:
            return Draw(weights=self.units.on_rows(weights))
        return self.listing(np.arange(len(weights)).repeat(weights.astype(np.int64)))

    def listing(self, drawn: np.ndarray) -> Draw:
        """The draw that has the rows of these units, in turn."""
        rows, copies = self.units.rows_of(drawn)
        return Draw(rows=rows, copies=copies if len(rows) else None)


class ColumnDraws(Draws):
    """Draws that give some columns new values: sign flips, shuffles and new responses."""

    @property
    def has_tiles(self) -> bool:
        """Whether `tile` applies."""
        return True

    def tile(self, start: int, stop: int) -> Draw:
        """A draw whose arrays have a row for each replicate."""
        raise NotImplementedError

    def draw(self, i: int) -> Draw:
        return Draw({label: tile[0] for label, tile in self.tile(i, i + 1).changed.items()})


class Summation:
    """How some draws sum the features of their units.

    Attributes
    ----------
    separates_groups
        Whether `sums` keeps the compared groups apart. If not, each needs features of its own.
    streams
        Whether `within` applies, so that the units need not be held all at once.
    mirror
        Gives the other form that a row can take. `arrange` then gets both forms' features.
    """

    separates_groups: bool = True
    streams: bool = True
    mirror: Mirror | None = None

    if TYPE_CHECKING:

        @property
        def units(self) -> Units: ...

    @property
    def summation(self) -> Self:
        """Draws that list this class first among their bases sum their own units."""
        return self

    @property
    def keeps_sizes(self) -> bool:
        """Whether every resample has the data's own number of rows in each group."""
        return self.units.clusters is None

    @property
    def segments(self) -> np.ndarray | None:
        """The codes that a chunk of rows must count, for `within` to find its place."""
        return self.units.segments

    @property
    def batch(self) -> int:
        """The most replicates to ask `sums` for at once."""
        return 4096

    def arrange(self, features: np.ndarray) -> Any:
        """Each unit's features, made ready for `sums`."""
        return features

    def sums(self, arranged: Any, start: int, stop: int) -> np.ndarray:
        """Replicates × groups × features."""
        raise NotImplementedError

    def within(self, chunk: Chunk) -> Self:
        """The same draws, for the rows of one chunk. Its sums add to those of the others."""
        raise NotImplementedError

    def seconds(self, width: int) -> float:
        """A guess of the time that one replicate's sums take."""
        raise NotImplementedError
