"""The estimator of `rs.Samples`, whose function takes a batch of each group's values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.table import Draw
from ..tiles import tile_size
from .base import Estimator
from .offers import Batched
from .values import Arguments


class SamplesEstimator(Estimator):
    takes_weights = False

    def adapted(self, function: Any) -> Callable[..., Any]:
        width = self._width
        return function if width == 1 or self._joint else partial(by_column, function, width)

    def arguments(self, draw: Draw) -> Arguments:
        return self.samples(draw.take(self.matrix)[None], self.members(draw))

    def is_empty(self, draw: Draw) -> bool:
        groups = draw.take(self.groups) if draw.groups is None else draw.groups
        lacks_a_group = groups is not None and not np.bincount(groups, None, self.n_groups).all()
        return lacks_a_group or super().is_empty(draw)

    def of_rows(self) -> Batched:
        def of_tile(tile: Draw) -> np.ndarray:
            return self.outputs(self.samples(self.tile_matrix(tile), self.places(tile)), tile.count)

        return Batched(of_tile, tile_size(self.footprint, 1024, 2**16))

    def of_columns(self, *, anywhere: bool = False) -> Batched:
        return self.of_rows()

    def samples(self, stack: np.ndarray, members: list[np.ndarray | slice]) -> Arguments:
        """What the form's functions take, from B × n × m features and each group's places."""
        if self._joint:
            return tuple(stack[..., column].copy() for column in range(stack.shape[2]))
        flat = stack.transpose(0, 2, 1).reshape(-1, stack.shape[1])
        return tuple(np.array(flat[:, rows], order="C") for rows in members)

    @cached_property
    def _width(self) -> int:
        return self.matrix.shape[1]

    @property
    def _joint(self) -> bool:
        """Whether the columns are the function's arguments, and not taken one at a time."""
        return self.dataset.by is None and bool(self.form.paired or self.dataset.request.together)


def by_column(function: Callable[..., Any], width: int, *arguments: Any) -> Any:
    """Columns go in as further resamples, so their values come out to be set side by side."""
    if (output := function(*arguments)) is None:
        return None
    output = np.stack(list(output.values()), axis=1) if isinstance(output, dict) else output
    output = np.asarray(output)
    return output.reshape(len(output) // width, -1)
