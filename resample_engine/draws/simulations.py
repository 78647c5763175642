"""Resamples that a user's function simulates."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

from ..data.dataset import Dataset
from ..data.reading import snapshot
from ..data.rereading import Rereader
from ..data.table import Draw
from ..scheduler import check_cancelled
from .base import Draws
from .streams import generator


@dataclass(frozen=True, eq=False)
class Simulations(Draws):
    """Replicate i is `simulate(*given, rng)`, with a generator of its own.

    Attributes
    ----------
    relearns
        Whether the form is prepared on each data set, instead of once on the data.
    """

    simulate: Callable[..., Any]
    key: int
    reader: Rereader
    given: tuple[Any, ...] = ()
    relearns: bool = False

    @classmethod
    def like(
        cls, dataset: Dataset, by: Hashable, simulate: Callable[..., Any], key: int, **options: Any
    ) -> Simulations:
        """Simulations that are read as `dataset` was, and split into groups by `by`."""
        request = replace(dataset.request, by=by, strata=None, groups=None)
        return cls(simulate, key, Rereader(dataset.rebuild(Draw()), request), **options)

    def datasets(self, start: int, stop: int) -> dict[int, Dataset]:
        """Each step is taken for all these replicates before the next, as that runs faster."""
        generators = [generator(self.key, i) for i in range(start, stop)]
        copies, tables = [snapshot(self.given) for _ in generators], []
        for given, rng in zip(copies, generators):
            check_cancelled()
            tables.append(self.reader.copied(self.simulate(*given, rng)))
        return {i: self.reader.dataset(table) for i, table in enumerate(tables, start)}

    def resample(self, dataset: Dataset, i: int, name: str | None, altered: bool) -> Any:
        return self.reader.whole(self.simulate(*snapshot(self.given), generator(self.key, i)))
