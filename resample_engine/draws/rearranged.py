"""Rearrangements of a counted table: how many of each row's copies get each label or sign."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.columns import Labels
from ..data.dataset import Dataset
from ..errors import InputError
from ..kernels.counts import contingency_tables, weighted_sums
from ..linalg.scores import Score
from ..tiles import tile_size
from .base import Summation
from .counts import VARIATE_SECONDS, CountDraws, Counts
from .responses import which_null
from .streams import generator
from .summations import ByFlags
from .units import Units


@dataclass(frozen=True, eq=False)
class _Rearranged(Summation, CountDraws):
    """Draws that give each copy of a row one of several forms, and keep the groups' sizes."""

    streams = False

    @property
    def keeps_sizes(self) -> bool:
        return not self.source.request.splitters


@dataclass(frozen=True, eq=False)
class Halves(ByFlags, _Rearranged):
    """The copies that `flags` chooses take the first of two forms, and the rest take the second."""

    flags: Counts

    separates_groups = False

    @property
    def key(self) -> int:
        return self.flags.key

    def tile(self, start: int, stop: int) -> np.ndarray:
        chosen = self.flags.tile(start, stop)
        return np.hstack([chosen, self.source.counts - chosen])

    def arrange(self, features: np.ndarray) -> Any:
        (first, on), (second, off) = map(self.flags.arrange, np.split(features, 2))
        return np.vstack([first, second]), on, off

    def sums(self, arranged: Any, start: int, stop: int) -> np.ndarray:
        (heavy, on, off), flags = arranged, self.flags
        chosen = flags.of_heavy(start, stop)
        weights = np.hstack([chosen, flags.heavy_sizes - chosen])
        sums = weighted_sums(weights, heavy, np.zeros(len(heavy), np.int64), 1)[:, 0]
        return sums if flags.pool is None else sums + flags.pool.split(on, off, start, stop).sum(1)


@dataclass(frozen=True, eq=False)
class Tables(_Rearranged):
    """The copies are shuffled among labels, of which each stratum has the numbers in `margins`.

    `groups` has the compared group, or the domain, of each row in each of its forms.
    """

    key: int = field()
    units: Units = field()
    margins: np.ndarray
    groups: Labels | None

    @property
    def batch(self) -> int:
        return tile_size(self._cells, 4096, 2**20)

    def seconds(self, width: int) -> float:
        return self._cells * (VARIATE_SECONDS + 3e-10 * width)

    def tile(self, start: int, stop: int) -> np.ndarray:
        sizes = self.source.counts.astype(float)
        strata = self.units.stratum_codes(len(sizes))
        tables = contingency_tables(self.key, start, stop, sizes, strata, self.margins)
        return tables.reshape(len(tables), -1)

    def sums(self, arranged: Any, start: int, stop: int) -> np.ndarray:
        groups = self.groups or Labels(np.zeros(self._cells, np.int64), [0])
        return weighted_sums(self.tile(start, stop), arranged, groups.codes, groups.count)

    @property
    def _cells(self) -> int:
        return len(self.source.counts) * self.margins.shape[1]


@dataclass(frozen=True, eq=False)
class ScoredCounts(CountDraws):
    """Noise on the residuals of each copy, for the `scores` of one copy of each row.

    Attributes
    ----------
    permutes
        Whether `forms` gives each copy the residual of some row. If not, it flips their signs.
    responses
        For least squares, gives the target column from a score and the noise on its residuals.
    """

    forms: CountDraws
    scores: list[Score]
    permutes: bool
    names: Sequence[str]
    responses: Callable[[Score, np.ndarray], dict[Hashable, np.ndarray]] | None

    def tile(self, start: int, stop: int) -> np.ndarray:
        return self.forms.tile(start, stop)

    def z(self, tile: np.ndarray) -> np.ndarray:
        """Each score over its standard error, for a tile of counts."""
        counts, found = self.source.counts, []
        tile = tile.reshape(len(tile), -1, len(counts))
        for score in self.scores:
            noise = self._noise(score)
            sums, squares = (np.einsum("bfr,fr->br", tile, each) for each in (noise, noise**2))
            found.append(score.z_of_copies(sums, squares, counts))
        return np.column_stack(found)

    def resample(self, dataset: Dataset, i: int, name: str | None, altered: bool) -> Any:
        if self.responses is None:
            raise InputError("This test resamples each score, so a replicate has no data.")
        score = self.scores[which_null(self.names, name, len(self.scores))]
        counts, rng = self.tile(i, i + 1)[0].astype(np.int64), generator(self.forms.key, i)
        changed = self.responses(score, self._noise(score))
        return self.source.rebuild(counts, changed, rng, altered=True)

    def _noise(self, score: Score) -> np.ndarray:
        """The noise on each row in each of its forms: forms × rows."""
        residuals = score.residuals
        if self.permutes:
            return residuals[:, None].repeat(len(residuals), axis=1)
        return np.array([-residuals, residuals])
