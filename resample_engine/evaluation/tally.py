"""The fast path: from rows to features, from features to weighted sums, from sums to values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.columns import Column, Labels
from ..data.dataset import Dataset
from ..data.stored import Stored
from ..data.table import Table
from ..draws.series import Runs
from ..draws.units import Units
from ..draws.weights import Weights, tile_shape
from ..kernels.sums import labelled_sums
from ..scheduler import Plan, Runner
from .evaluator import Evaluator, Reducer
from .pieces import Piece, Share, shares
from .routes import Route, along, blaming, joined, spans, tile_size
from .values import Values

AT_ONCE = 2**23
"""Features of up to this many numbers are made once. Larger ones are made a piece at a time."""

REPAID = 512
"""A task that reads a part and makes its features sums them for about this many replicates."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums by group under a resample's weights.

    Attributes
    ----------
    sizes
        The groups' sizes. If they vary (None), a column of ones is summed too.
    spread
        Whether each group has features of its own, 0 in other groups' rows. Otherwise the kernel
        keeps the groups apart.
    errors
        Whether the form's standard errors follow the values.
    """

    reducer: Reducer
    values: Values
    n_groups: int
    sizes: np.ndarray | None
    spread: bool = False
    errors: bool = False

    @property
    def width(self) -> int:
        return (self.reducer.width + (self.sizes is None)) * (self.n_groups if self.spread else 1)

    def features(
        self, table: Table, groups: np.ndarray | None, matrix: np.ndarray | None = None
    ) -> np.ndarray:
        """What is summed, by row. `matrix` is what the reducer reads of `table`, if at hand."""
        features = self.reducer.features(self.reducer.read(table) if matrix is None else matrix)
        if self.sizes is None:
            features = np.column_stack([features, np.ones(len(features))])
        if self.spread and groups is not None:
            apart = np.zeros((len(features), self.n_groups, features.shape[1]))
            apart[np.arange(len(features)), groups] = features
            features = apart.reshape(len(features), -1)
        return np.ascontiguousarray(features)

    def arrange(self, weights: Any, features: np.ndarray) -> Any:
        return weights.arrange(features)

    def sums(self, weights: Any, arranged: Any, start: int, stop: int) -> np.ndarray:
        return weights.sums(arranged, start, stop)

    def unpack(
        self, raw: np.ndarray, sizes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kernels' output as sums, B × G × m, and sizes, B × G: as summed, or as given."""
        sums = raw.reshape(len(raw), self.n_groups, -1)
        if self.sizes is None:
            return sums[..., :-1], sums[..., -1]
        return sums, self.sizes[None].repeat(len(raw), axis=0) if sizes is None else sizes

    @np.errstate(all="ignore")
    def evaluate(self, raw: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
        """The values of a batch of sums. A row is all NaN where the sums cannot be trusted."""
        form, count = self.reducer.form, len(raw)
        if self.reducer.width > 1024:
            np.setbufsize(1024)  # Longer rows are broadcast without a copy. errstate resets it.
        arguments, suspect = self.reducer.arguments(*self.unpack(raw, sizes))
        functions: list[Any] = [form.finish, form.standard_error][: 1 + self.errors]
        found = [self.values.many(function(*arguments), count) for function in functions]
        out = np.hstack(found) if self.errors else found[0]
        if np.count_nonzero(suspect):
            return np.where(np.reshape(suspect, (-1, 1)), np.nan, out)
        return out

    @cached_property
    def batch(self) -> int:
        return tile_size(self.reducer.width * self.n_groups, 1024, 2**17)

    def finish(self, name: str, raw: np.ndarray, start: int) -> np.ndarray:
        """The values of the replicates from `start`.

        A replicate always has the same place in a batch of the same size, whatever the task, so
        that even a `finish` that calls BLAS gives the same bits.
        """
        pieces = []
        for low, high, offset, size in self._batches(start, start + len(raw)):
            batch = raw[low - start : high - start]
            place = slice(offset, offset + len(batch))
            if len(batch) < size:
                batch, own = batch[:1].repeat(size, axis=0), batch
                batch[place] = own
            with blaming(name, low, high):
                pieces.append(self.evaluate(batch)[place])
        return joined(pieces)

    def _batches(self, start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
        """The range in pieces, each with its place in its batch and that batch's size.

        The first batch is short, for the sake of short runs. With very few sums the later ones are
        longer, as a call of `finish` then costs more than its arithmetic, and holds the GIL.
        """
        first = self.batch
        later = first * max(1, 9 // max(1, self.reducer.width * self.n_groups))
        if start < first:
            yield start, min(first, stop), start, first
        if stop > first:
            for low, high in spans(max(0, start - first), stop - first, later):
                yield first + low, first + high, low % later, later


class TwoGroups(Tally):
    """The rows of weight 1 are the first group, and the rest the second."""

    def arrange(self, weights: Weights, features: np.ndarray) -> tuple[np.ndarray, Any]:
        """With the total, if the second group always has a term too large to be lost in it."""
        features = weights.arrange(features)
        size = np.abs(features)
        sizeable = np.count_nonzero(size >= 1e-3 * size.max(axis=0), axis=0).min()
        safe = weights.totals is not None and sizeable > weights.totals.sum()
        return features, features.sum(axis=0) if safe else None

    def sums(self, weights: Weights, arranged: Any, start: int, stop: int) -> np.ndarray:
        features, total = arranged
        return weights.split(features, features, start, stop, total)


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoSides(Tally):
    """The rows of weight 1 take the columns that `mirror` gives, and the rest stay as they are."""

    mirror: Callable[[Table], Mapping[Hashable, Column]]

    @property
    def width(self) -> int:
        return 2 * super().width

    def features(
        self, table: Table, groups: np.ndarray | None, matrix: np.ndarray | None = None
    ) -> np.ndarray:
        mirrored = super().features(table.with_columns(self.mirror(table)), groups)
        return np.hstack([mirrored, super().features(table, groups, matrix)])

    def arrange(self, weights: Weights, features: np.ndarray) -> list[np.ndarray]:
        return [weights.arrange(side) for side in np.hsplit(features, 2)]

    def sums(self, weights: Weights, arranged: Any, start: int, stop: int) -> np.ndarray:
        sides = weights.split(arranged[0], arranged[1], start, stop)
        return sides[:, 0] + sides[:, 1]


def held_features(
    data: Dataset | Stored, evaluator: Evaluator, tally: Tally, units: Units, always: bool = False
) -> np.ndarray | None:
    """Each unit's features, unless the units are rows and too many to hold them for."""
    if isinstance(data, Dataset) and (always or data.n * tally.width <= AT_ONCE):
        features = tally.features(evaluator.dataset.table, evaluator.groups, evaluator.matrix)
        return units.add_up(features)
    if units.clusters is None:
        return None
    total = np.zeros((units.count, tally.width))
    parts = shares(data, units, tally.width)
    for found in data.map("sums by group", partial(_cluster_sums, tally), parts):
        for clusters, sums in found:
            total[clusters] += sums
    return total


def _cluster_sums(tally: Tally, share: Share) -> list[tuple[np.ndarray, np.ndarray]]:
    def of(piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        present, features = Labels.of(piece.clusters), tally.features(piece.table, piece.groups)
        return present.levels, labelled_sums(features, present.codes, present.count)

    return [of(piece) for piece in share.pieces()]


def totals(data: Dataset | Stored, tally: Tally) -> np.ndarray:
    """The sums of the data as given, by group, for a tally that is not spread."""

    def of(share: Share) -> np.ndarray:
        found = [
            group_sums(tally.features(p.table, None), p.groups, tally.n_groups)
            for p in share.pieces()
        ]
        return np.sum(found, axis=0)

    return np.sum(list(data.map("totals", of, shares(data, Units.of(data.n), tally.width))), axis=0)


def group_sums(features: np.ndarray, groups: np.ndarray | None, count: int) -> np.ndarray:
    if groups is None:
        return np.ones((1, len(features))).dot(features)
    return labelled_sums(features, groups, count)


def summed(
    name: str,
    data: Dataset | Stored,
    tally: Tally,
    weights: Weights | Runs,
    features: np.ndarray | None,
) -> Route:
    """The route over the `held_features`, or without them over the data's parts."""
    if features is None:
        assert isinstance(weights, Weights)
        # A part on disk may be costly to read, so it is shared among fewer tasks.
        parts = shares(data, weights.units, tally.width)
        tasks = -(-(96 if isinstance(data, Dataset) else 8) // len(parts))
        return partial(_by_parts, name, tally, weights, parts, tasks)
    compute = partial(_at_once, name, tally, weights, tally.arrange(weights, features))
    seconds = weights.seconds(tally.width) + 5e-9 * tally.width
    grain = tally.batch if seconds * tally.batch < 2e-3 else 1
    return along(Plan(name, compute, max(grain, tile_shape(tally.width)[0]), seconds))


def _batch(tally: Tally, weights: Weights | Runs) -> int:
    """How many replicates one call of a kernel makes: few enough to fit, and to end soon."""
    quick = tile_size(int(weights.seconds(tally.width) * 1e9), 2**14, 10**8)
    fitting = min(weights.batch, tile_size(tally.width, 2**14, 2**18))
    return max(tile_shape(tally.width)[0], min(quick, fitting))


def _at_once(
    name: str, tally: Tally, weights: Weights | Runs, arranged: Any, start: int, stop: int
) -> np.ndarray:
    batches = spans(start, stop, _batch(tally, weights))
    return joined([tally.finish(name, tally.sums(weights, arranged, a, b), a) for a, b in batches])


def _by_parts(
    name: str,
    tally: Tally,
    weights: Weights,
    parts: list[Share],
    tasks: int,
    runner: Runner,
    start: int,
    stop: int,
) -> np.ndarray:
    """Up to `tasks` tasks load each part, and sum it for many replicates. Parts add in order."""
    values = []
    for low, high in spans(start, stop, tile_size(tally.width * tally.n_groups, 2**16, 2**21)):
        cuts = min(tasks, -(-(high - low) // REPAID))
        height = tile_shape(tally.width)[0]
        step = -(-(high - low) // (cuts * height)) * height
        cuts = -(-(high - low) // step)
        compute = partial(_part_sums, tally, weights, parts, low, step, cuts)
        seconds = weights.seconds(tally.width) * step / len(parts)
        plan = Plan(f"{name}, {low} to {high} by {step}", compute, seconds=seconds, unit="parts")
        total: list[Any] = [0.0] * cuts
        found = (sums for chunk in runner.stream(plan, 0, len(parts) * cuts) for sums in chunk)
        for task, sums in enumerate(found):
            total[task % cuts] += sums
        values.append(tally.finish(name, np.concatenate(total)[: high - low], low))
    return joined(values)


def _part_sums(
    tally: Tally,
    weights: Weights,
    parts: list[Share],
    low: int,
    step: int,
    cuts: int,
    start: int,
    stop: int,
) -> np.ndarray:
    found = []
    for task in range(start, stop):
        first, total = low + task % cuts * step, 0.0
        for piece in parts[task // cuts].pieces():
            own = replace(weights, units=piece.units)
            arranged = tally.arrange(own, tally.features(piece.table, piece.groups))
            batches = spans(first, first + step, _batch(tally, own))
            total += joined([tally.sums(own, arranged, a, b) for a, b in batches])
        found.append(total)
    return np.array(found)
