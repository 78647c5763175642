"""How a reducer's features are laid out in columns, and their sums read back into values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..caching import cached_property
from ..data.columns import Labels
from ..data.source import HELD_NUMBERS, Chunk
from ..data.table import Table
from ..draws.base import Mirror, Summation
from ..draws.units import Units
from ..estimators.base import MANY_GROUPS, Estimator
from ..estimators.reducer import Reducer, spread_out
from ..estimators.values import Outputs
from ..kernels.sums import labelled_sums
from ..tiles import joined, tile_size, tiles
from .plans import naming_failures


@dataclass(frozen=True, eq=False)
class SumsLayout:
    """The columns that are summed for each resample.

    Attributes
    ----------
    sizes
        The groups' sizes. If they vary between resamples (None), a column of ones is summed too.
    spread
        Whether each group has columns of its own, which are 0 in the rows of other groups.
    mirror
        Gives the other form of each row, whose columns then follow those of the row as it is.
    """

    reducer: Reducer
    outputs: Outputs
    n_groups: int
    sizes: np.ndarray | None
    spread: bool = False
    mirror: Mirror | None = None

    @classmethod
    def of(
        cls,
        estimator: Estimator,
        units: Units,
        *,
        keeps_sizes: bool,
        separates_groups: bool,
        mirror: Mirror | None = None,
    ) -> SumsLayout | None:
        """The layout for draws that do or do not do so, if the outputs follow from sums."""
        if (reducer := estimator.output_reducer) is None or (
            mirror and not estimator.sums_changed_rows
        ):
            return None
        sizes, count = estimator.sizes if keeps_sizes else None, estimator.n_groups
        layout = cls(reducer, estimator.outputs, count, sizes, not separates_groups, mirror)
        too_many = (
            layout.spread and count > MANY_GROUPS and units.count * layout.width > HELD_NUMBERS
        )
        return None if too_many else layout

    @classmethod
    def of_draws(cls, estimator: Estimator, sums: Summation, units: Units) -> SumsLayout | None:
        """The layout that suits the way in which some draws sum the `units` at hand."""
        apart, sized, mirror = sums.separates_groups, sums.keeps_sizes, sums.mirror
        return cls.of(estimator, units, keeps_sizes=sized, separates_groups=apart, mirror=mirror)

    @property
    def width(self) -> int:
        """The number of columns for each form of a row."""
        return (self.reducer.width + (self.sizes is None)) * (self.n_groups if self.spread else 1)

    def features(
        self, table: Table, groups: np.ndarray | None, matrix: np.ndarray | None = None
    ) -> np.ndarray:
        """What is summed, by row. `matrix` is what the reducer reads of `table`, if at hand."""
        features = self.of_matrix(self.reducer.read(table) if matrix is None else matrix, groups)
        if self.mirror is None:
            return features
        mirrored = self.reducer.read(table.with_columns(self.mirror(table)))
        return np.hstack([features, self.of_matrix(mirrored, groups)])

    def of_matrix(self, matrix: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        features = self.reducer.features(matrix)
        if self.sizes is None:
            features = np.column_stack([features, np.ones(len(features))])
        spread = spread_out(features, groups if self.spread else None, self.n_groups)
        return np.ascontiguousarray(spread)

    def unpack(
        self, totals: np.ndarray, sizes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The columns' totals as the groups' sums, B × G × m, and their sizes, B × G."""
        sums = totals.reshape(len(totals), self.n_groups, -1)
        if self.sizes is None:
            return sums[..., :-1], sums[..., -1]
        return sums, self.sizes[None].repeat(len(totals), axis=0) if sizes is None else sizes

    def evaluate(self, totals: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
        """The outputs of a batch of totals. A row is all NaN where its sums cannot be trusted."""
        return self.reducer.evaluate(self.outputs, *self.unpack(totals, sizes))

    @cached_property
    def first_tile(self) -> int:
        return tile_size(self.reducer.width * self.n_groups, 1024, 2**17)

    @property
    def later_tile(self) -> int:
        """With very few sums, a call of `finish` costs more than its sums, so tiles are long."""
        return self.first_tile * min(10, 20 // (self.reducer.width * self.n_groups or 1) or 1)

    def finish(self, name: str, totals: np.ndarray, start: int) -> np.ndarray:
        """The outputs of the replicates from `start`, each from its own place in a whole tile."""
        found = []
        for tile in tiles(start, start + len(totals), self.later_tile, self.first_tile):
            whole = tile.filled(totals[tile.start - start : tile.stop - start])
            with naming_failures(name, tile.start, tile.stop):
                found.append(self.evaluate(whole)[tile.wanted])
        return joined(found)


def can_hold(estimator: Estimator, layout: SumsLayout, units: Units) -> bool:
    """Whether `unit_features` is cheap enough in memory. Clusters' sums are always held."""
    return units.clusters is not None or estimator.source.can_hold(layout.width)


def unit_features(estimator: Estimator, layout: SumsLayout, units: Units) -> np.ndarray:
    """The columns of `layout` for each row, or summed for each cluster."""
    known, source = estimator.unit_features, estimator.source
    key = layout.width, layout.sizes is None, layout.spread, layout.mirror, units.clusters is None
    if key in known:
        return known[key]
    if units.clusters is None or source.clusters is None or source.can_hold(layout.width):
        rows = layout.features(estimator.dataset.table, estimator.groups, estimator.matrix)
        return known.setdefault(key, units.add_up(rows))
    total = np.zeros((units.count, layout.width * (1 + bool(layout.mirror))))
    of_chunk = partial(_cluster_sums, layout)
    for clusters, sums in source.reduce("sums by cluster", of_chunk, layout.width):
        total[clusters] += sums
    return known.setdefault(key, total)


def _cluster_sums(layout: SumsLayout, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    present, features = Labels.of(chunk.clusters), layout.features(chunk.table, chunk.groups)
    features = chunk.table.for_all_copies(features)
    return present.levels, labelled_sums(features, present.codes, present.count)
