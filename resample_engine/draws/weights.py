"""Draws that put a weight on each unit: the bootstraps, subsamples, relabellings and coin flips."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..caching import cached_property
from ..data.source import Chunk
from ..data.table import Draw
from ..kernels.orders import shuffle
from ..kernels.subsets import subset_sums
from ..kernels.sums import gather_sums, split_sums, tile_sums
from ..kernels.weights import (
    BLOCK,
    COIN,
    DIRICHLET,
    EXTENT,
    MULTINOMIAL,
    OMIT,
    PLACE,
    POISSON,
    SHORT,
    STRATUM,
    SUBSET,
    block_totals,
    drawn_rows,
    row_weights,
)
from .base import Summation, WeightDraws
from .streams import generator
from .units import Units

__all__ = ["COIN", "DIRICHLET", "MULTINOMIAL", "POISSON", "SUBSET", "Weights", "tile_shape"]

# With up to this many features, a pass over the flags for each beats a product of matrices.
_FEW = 8
_WIDE = 240


def tile_shape(width: int) -> tuple[int, int]:
    """The replicates and the rows in one product of weights with features.

    OpenBLAS multiplies up to a million triples of entries in place, at half the cost. Beyond that
    it repacks both sides, which a large tile repays.
    """
    return (64, 64) if width < _WIDE else (256, 512)


@dataclass(frozen=True, eq=False)
class Weights(Summation, WeightDraws):
    """Weights of one law on `units`.

    Attributes
    ----------
    totals
        What the weights of each stratum add up to. None if they are independent.
    bootknife
        Whether each replicate leaves out one random unit of each short stratum before it draws
        (Hesterberg's bootknife). Multinomial and Dirichlet weights then give a stratum's mean the
        variance s² / n, which they otherwise shrink by (n - 1) / n and (n - 1) / (n + 1).
    """

    law: int
    key: int
    units: Units
    totals: np.ndarray | None
    bootknife: bool = False

    @property
    def fractional(self) -> bool:
        return self.law == DIRICHLET

    @property
    def keeps_places(self) -> bool:
        """Whether `rows` applies: each row is replaced by one of its own stratum."""
        return self.law == MULTINOMIAL and self._keeps_groups

    @property
    def is_iid(self) -> bool:
        return self.law == MULTINOMIAL and self.units.clusters is None and not self.bootknife

    @property
    def keeps_sizes(self) -> bool:
        fixed = self.totals is not None and bool((self.totals == self.units.sizes).all())
        return fixed and self._keeps_groups

    @property
    def separates_groups(self) -> bool:  # type: ignore[override]
        return self._keeps_groups or self.units.by_domain is not None

    @property
    def segments(self) -> np.ndarray | None:
        return self._runs.segments

    def within(self, chunk: Chunk) -> Weights:
        runs, whole = self._runs.within(chunk), self.units
        return replace(self, units=replace(whole, by_domain=runs) if whole.by_domain else runs)

    def tile(self, start: int, stop: int) -> np.ndarray:
        """The weights: replicates × units."""
        totals = self._block_totals(start, stop)
        tile = row_weights(self.law, self.key, start, self._blocks, totals)
        if self._runs.order is not None:
            # A second array of the tile's size would be fetched from the system each time.
            for part in np.array_split(tile, 1 + min(tile.size >> 16, 3)):
                part[:] = self._runs.unsorted(part)
        return tile

    def rows(self, start: int, stop: int) -> np.ndarray:
        """The units behind multinomial weights, in random order within each stratum's places."""
        runs = self._runs
        blocks = self._blocks if runs is self.units else self._whole_blocks
        drawn = drawn_rows(self.key, start, blocks, self._block_totals(start, stop, blocks))
        if len(blocks) > len(self.units.sizes):
            shuffle(self.key ^ 1, start, drawn, self.units.bounds, drawn)
        return drawn if runs.order is None else runs.unsorted(runs.order[drawn])

    def draw(self, i: int) -> Draw:
        if self.fractional:
            return super().draw(i)
        if self.law == MULTINOMIAL:
            return self.listing(self.rows(i, i + 1)[0])
        drawn = np.arange(self.units.count).repeat(self.tile(i, i + 1)[0].astype(np.int64))
        generator(self.key, i).shuffle(drawn)
        return self.listing(drawn)

    def arrange(self, features: np.ndarray) -> np.ndarray:
        """Each unit's features, made ready for `sums`."""
        return np.ascontiguousarray(self._runs.sorted(features))

    def sums(self, features: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Weighted sums of arranged features: replicates × slots × features."""
        slots = 1 if self._runs.groups is None else int(self._runs.groups.max()) + 1
        # A product of matrices pays for many features. Short strata are summed draw by draw.
        short = self.units.sizes.max() < SHORT
        gathered = min(16, 2 + 64 * len(self._blocks) / len(features)) if short else 4
        if self.law == MULTINOMIAL and features.shape[1] <= gathered and self._few_cuts:
            totals = self._block_totals(start, stop)
            sums = gather_sums(self.key, start, self._blocks, totals, features, slots)
            return np.ascontiguousarray(sums.transpose(2, 0, 1)[: stop - start])
        if self.law in (SUBSET, COIN) and features.shape[1] <= _FEW and slots == 1:
            return self.split(features, features, start, stop)[:, :1]
        return self._by_tiles(features, start, stop, slots, complement=False)

    def split(
        self,
        on: np.ndarray,
        off: np.ndarray,
        start: int,
        stop: int,
        total: np.ndarray | None = None,
    ) -> np.ndarray:
        """Sums of `on` under the weights and of `off` under 1 less them: replicates × 2 × features.

        If the two are one and its `total` is given, the second may be found by subtraction.
        """
        if on.shape[1] <= _FEW:
            totals = self._block_totals(start, stop)
            return split_sums(self.law, self.key, start, self._blocks, totals, on, off)
        out = np.empty((2, stop - start, on.shape[1]))
        self._flagged(on, start, stop, out[0], complement=False)
        if total is None:
            self._flagged(off, start, stop, out[1], complement=True)
        else:
            np.subtract(total, out[0], out=out[1])
        return out.swapaxes(0, 1)

    def stratum_totals(self, start: int, stop: int) -> np.ndarray:
        """Strata × replicates, or strata × 1 since they do not vary here."""
        return np.reshape(np.asarray(self.totals), (-1, 1))

    def _flagged(
        self, features: np.ndarray, start: int, stop: int, out: np.ndarray, complement: bool
    ) -> None:
        if features.shape[1] < _WIDE:
            out[:] = self._by_tiles(features, start, stop, 1, complement)[:, 0]
        else:
            flags = row_weights(
                self.law, self.key, start, self._blocks, self._block_totals(start, stop)
            )
            subset_sums(1 - flags if complement else flags, features, out)

    def seconds(self, width: int) -> float:
        """A guess of the time that one replicate's sums take."""
        each = 0.3 * width if width <= 2 else 0.7 + 0.025 * width
        return (each * self._runs.count + 30 * len(self._blocks)) * 1e-9

    @property
    def batch(self) -> int:
        """How many replicates to ask for at once, to keep their block totals small."""
        return max(1, 2**15 // len(self._blocks)) * 32

    def _by_tiles(
        self, features: np.ndarray, start: int, stop: int, slots: int, complement: bool
    ) -> np.ndarray:
        height, _ = shape = tile_shape(features.shape[1])
        first, end = start // height * height, -(-stop // height) * height
        totals = self._block_totals(first, end)
        out = tile_sums(
            self.law, self.key, first, self._blocks, totals, features, slots, complement, *shape
        )
        return out[:, start - first : stop - first].swapaxes(0, 1)

    @property
    def _keeps_groups(self) -> bool:
        """Whether the units are rows, and each stratum lies within one group or domain."""
        return self.units.clusters is None and not self.units.mixes_domains

    @property
    def _runs(self) -> Units:
        """The units in the kernels' order, in which each domain's are a run within a stratum."""
        return self.units.by_domain or self.units

    @cached_property
    def _few_cuts(self) -> bool:
        """Whether few blocks hold several runs. Gathering draws a short one once for each."""
        if not self.units.mixes_domains or self.units.sizes.min() >= SHORT:
            return True
        return bool(6 * np.sum(np.diff(self._blocks[:, PLACE]) == 0) < len(self._blocks))

    @cached_property
    def _blocks(self) -> np.ndarray:
        return self._omitting(self.units.blocks(self._runs))

    @cached_property
    def _whole_blocks(self) -> np.ndarray:
        return self._omitting(self.units.blocks())

    def _omitting(self, blocks: np.ndarray) -> np.ndarray:
        if self.bootknife:
            blocks[:, OMIT] = (blocks[:, EXTENT] > 1) & (blocks[:, EXTENT] < SHORT)
        return blocks

    def _block_totals(self, start: int, stop: int, blocks: np.ndarray | None = None) -> np.ndarray:
        blocks = self._blocks if blocks is None else blocks
        if self.totals is None:
            return np.zeros((len(blocks), stop - start))
        totals = self.stratum_totals(start, stop)
        if blocks[:, EXTENT].max() > BLOCK:
            return block_totals(self.law, self.key, start, stop, blocks, totals)
        # Each stratum is one block, so small data never wait for that kernel to be compiled.
        out = np.empty((len(blocks), stop - start))
        out[:] = totals[blocks[:, STRATUM]]
        return out
