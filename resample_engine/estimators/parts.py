"""The parts of a composed statistic: statistics made of no others, each within its levels.

All the labels that split rows anywhere in the statistic are crossed, which gives its *domains*.
Sums are taken by domain, once for all parts, and each part adds up the domains of its own levels.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import positions_by_code
from ..caching import cached_property
from ..contract.checks import check_groups
from ..contract.forms import Form
from ..data.dataset import Dataset
from ..data.narrowing import Narrowing
from ..data.table import Draw, Table
from ..draws.units import Units
from ..errors import InputError
from ..kernels.sums import labelled_sums
from ..tiles import tile_size
from .base import AS_GIVEN, Estimator
from .levels import narrowing_for
from .offers import Batched
from .reducer import Reducer
from .values import Arguments, Outputs, Values

Lower = Callable[[Form, Dataset], Estimator]


class Level(NamedTuple):
    """The estimator on one level's `rows`, and the places of its values among the part's."""

    estimator: Estimator
    rows: np.ndarray
    places: np.ndarray


class Way(NamedTuple):
    """What gives a part's outputs at `places`, from what `select` takes of a tile of draws."""

    batched: Batched | None
    places: np.ndarray
    select: Callable[[Any], Any] = lambda tile: tile


class Part:
    """One statistic within each of `count` levels. Its columns are each level's values in turn.

    Attributes
    ----------
    form, learns
        The form is prepared on all rows, unless it learns something from the rows that it sees.
    codes, domains
        The level of each row, or -1 for a row that is in none, and the domain of each row.
    is_whole
        Whether its one level has all the rows.
    pooled
        Its estimator on all rows, if that also serves for the rows of any one level.
    plain
        If its outputs are the values and then their standard errors, the part without those.
    """

    def __init__(
        self,
        form: Form,
        view: Narrowing,
        whole: Dataset,
        codes: np.ndarray,
        count: int,
        lower: Lower,
    ) -> None:
        self.narrowing, self.codes, self.count = narrowing_for(form, whole, view), codes, count
        self.dataset, self.lower = self.narrowing.dataset(whole), lower
        self.domains = np.zeros_like(codes) if whole.domains is None else whole.domains.codes
        self.is_whole = count == 1 and bool(codes.min() == 0)
        check_groups(form, self.dataset.by)
        if not form.needs_all_rows:
            form = form.prepared(self.dataset.table.view(), self.dataset.table.measured)
        inner = getattr(form, "statistic", None) or form
        self.form, self.learns = form, form.needs_all_rows or inner.needs_all_rows
        self.pooled = lower(form, self.dataset) if self.is_whole or not self.learns else None
        self.plain: Part | None = None

    @property
    def with_standard_errors(self) -> Part:
        other = copy.copy(self)
        other.plain, other.pooled = self, self.pooled and self.pooled.with_standard_errors
        vars(other).pop("levels", None)
        return other

    @property
    def example(self) -> Estimator:
        """One of its estimators, which tells what all of them offer."""
        return self.pooled or self.levels[0].estimator

    @property
    def summable(self) -> bool:
        """Whether the outputs follow from the sums by domain."""
        pooled = self.pooled
        return pooled is not None and not self.form.mu and pooled.output_reducer is not None

    @cached_property
    def values(self) -> Values:
        """The names that the values have in any level."""
        if self.summable:
            return self.example.values
        if not (each := [estimator.values for estimator in self._estimators.values()]):
            raise InputError(
                f"{self.form.name} has no value in any level, because each level lacks one of the "
                "groups that it compares."
            )
        names = tuple(dict.fromkeys(name for values in each for name in values.names))
        return each[0] if names == each[0].names else Values(names, False)

    @property
    def width(self) -> int:
        return self.count * len(self.values.names)

    @cached_property
    def levels(self) -> list[Level]:
        """The levels whose rows give a value."""
        if self.plain is not None:
            return [Level(own.with_standard_errors, *rest) for own, *rest in self.plain.levels]
        places = {name: place for place, name in enumerate(self.values.names)}
        return [
            Level(
                own, self._rows[j], j * len(places) + np.array([*map(places.get, own.values.names)])
            )
            for j, own in self._estimators.items()
        ]

    def evaluate(self, draw: Draw, i: int) -> np.ndarray:
        """The reference computation, for a draw that changes no column: outputs × columns."""
        out = np.full((1 + (self.plain is not None), self.width), np.nan)
        known = draw is AS_GIVEN and i < 0 and self.plain is None
        for (estimator, _, places), own in zip(self.levels, self._draws(draw)):
            outputs = estimator.estimate if known else estimator.evaluate(own, i)
            out[:, places] = outputs.reshape(len(out), -1)
        return out

    def null_values(self) -> np.ndarray:
        """Its values under its own null hypothesis, in each level."""
        out = np.full(self.width, np.nan)
        for level in self.levels:
            out[level.places] = level.estimator.null_values()
        return out

    def sums(self) -> PartSums:
        """How its outputs follow from the sums by domain, if it is `summable`."""
        pooled, targets = self.example, np.empty(self.domains.max() + 1, np.int64)
        assert pooled.output_reducer is not None
        groups = self.codes * pooled.n_groups + (0 if pooled.groups is None else pooled.groups)
        targets[self.domains] = np.where(self.codes < 0, self.count * pooled.n_groups, groups)
        shape = self.count, pooled.n_groups
        return PartSums(pooled.output_reducer, pooled.outputs, self.narrowing, targets, shape)

    def of_weights(self, units: Units) -> Iterator[Way]:
        """The ways from a tile of weights on the units of all levels."""
        for estimator, rows, places in self.levels:
            own = Units.of(len(rows), None, units.clusters and estimator.dataset.clusters)
            own = units if self.is_whole else own
            way = Way(estimator.of_weights(own) or _through_sums(estimator, own), places)
            if units.clusters is not None:
                rows = np.flatnonzero(np.bincount(units.clusters.codes[rows]))
            yield (
                way
                if self.is_whole
                else way._replace(select=partial(np.take, indices=rows, axis=1))
            )

    def of_rows(self, members: Callable[[Draw], list[np.ndarray | slice]]) -> list[Way]:
        """The ways from a tile of drawn rows, where the levels are groups with those `members`.

        A relabelling moves rows between levels, so the pooled estimator takes them all.
        """
        if self.is_whole:
            return [Way(self.example.of_rows(), np.arange(self.width))]
        names, pooled, batched = self.values.names, self.pooled, None
        alike = all(level.estimator.values.names == names for level in self.levels)
        if pooled is not None and pooled.n_groups == 1 and (alike or self.values.keys):
            batched = pooled.giving(self.values, *pooled.functions).of_rows()

        def select(group: int, tile: Draw) -> Draw:
            return Draw(rows=np.asarray(tile.rows)[:, members(tile)[group]])

        places = np.arange(self.width).reshape(self.count, -1)
        groups = [self.domains[rows[0]] for rows in self._rows]
        return [Way(batched, own, partial(select, group)) for own, group in zip(places, groups)]

    def of_simulations(self) -> Iterator[Way]:
        """The ways from a tile of simulated columns, in which every row keeps its level."""

        def select(rows: np.ndarray, tile: Draw) -> Draw:
            return Draw({label: values[:, rows] for label, values in tile.changed.items()})

        for estimator, rows, places in self.levels:
            yield Way(estimator.of_columns(anywhere=True), places, partial(select, rows))

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        return positions_by_code(self.codes + 1, self.count + 1)[1:]

    @cached_property
    def _estimators(self) -> dict[int, Estimator]:
        """The estimator on each level's rows, if they give a value."""
        if self.is_whole:
            return {0: self.example}
        found, refusal, by = {}, None, self.dataset.by
        for level, rows in enumerate(self._rows):
            own = replace(self.dataset, table=self.dataset.table.take(rows))
            if not len(rows) or (by and own.by and own.by.count < by.count):
                continue
            try:
                estimator = self.lower(self.form, own)
                _ = estimator.values
                found[level] = estimator
            except InputError as error:
                refusal = error
        if refusal is not None and not found:
            raise refusal
        return found

    def _draws(self, draw: Draw) -> Iterator[Draw]:
        """Each level's share of a resample, as a draw from the rows of that level."""
        if self.is_whole:
            yield draw
        elif draw.rows is None:
            weights = draw.weights
            for level in self.levels:
                yield draw if weights is None else Draw(weights=weights[level.rows])
        else:
            by_level = positions_by_code(self.codes[draw.rows] + 1, self.count + 1)[1:]
            for places in (by_level[self.codes[level.rows[0]]] for level in self.levels):
                copies = None
                if draw.copies is not None and len(places):
                    copies = np.unique(draw.copies[places], return_inverse=True)[1]
                yield Draw(rows=self._ranks[draw.rows[places]], copies=copies)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each row's position among those of its level."""
        ranks = np.zeros_like(self.codes)
        for rows in self._rows:
            ranks[rows] = np.arange(len(rows))
        return ranks


def _through_sums(estimator: Estimator, units: Units) -> Batched | None:
    """The way from a tile of weights, for a function of sums that was prepared on one level."""
    reducer, outputs = estimator.output_reducer, estimator.outputs
    if reducer is None or estimator.n_groups > 1 or estimator.gives_standard_errors:
        return None
    rows = reducer.features(estimator.matrix)
    features = units.add_up(np.column_stack([rows, np.ones(len(rows))]))

    def of_tile(weights: np.ndarray) -> np.ndarray:
        sums = (weights @ features)[:, None]
        return reducer.evaluate(outputs, sums[..., :-1], sums[..., -1])

    seconds = 1e-10 * features.size
    return Batched(of_tile, tile_size(units.count), seconds, checked=estimator.cancels)


@dataclass(frozen=True, eq=False)
class PartSums:
    """A part's reducer, for a `shape` of levels × groups.

    Attributes
    ----------
    targets
        The place in that shape to which each domain adds, or its size for one that adds to none.
    """

    reducer: Reducer
    outputs: Outputs
    narrowing: Narrowing
    targets: np.ndarray
    shape: tuple[int, int]

    def evaluate(self, sums: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs from sums by domain, and the resamples in which some level's sums cancel."""
        count, n = len(n), self._added(n[..., None])[..., 0]
        arguments, cancelled = self.reducer.arguments(self._added(sums), n)
        drawn = n.sum(axis=1) > 0
        outputs = np.where(drawn[:, None], self.outputs(arguments, len(n)), np.nan)
        if getattr(self.reducer.form, "cross", False):  # Its `finish` may ask for the rows.
            cancelled = np.asarray(cancelled | np.isnan(outputs).all(axis=1))
        outputs = outputs.reshape(count, self.shape[0], len(self.outputs.functions), -1)
        suspect = (drawn & cancelled).reshape(count, -1).any(axis=1)
        return outputs.swapaxes(1, 2).reshape(count, outputs.shape[2], -1), suspect

    def _added(self, sums: np.ndarray) -> np.ndarray:
        """From resamples × domains × m to (resamples · levels) × groups × m."""
        size, (count, domains, m) = self.shape[0] * self.shape[1], sums.shape
        if not np.array_equal(self.targets, np.arange(size)):
            rows = np.ascontiguousarray(sums.swapaxes(0, 1)).reshape(domains, -1)
            sums = labelled_sums(rows, self.targets, size + 1)[:size]
            sums = sums.reshape(size, count, m).swapaxes(0, 1)
        return sums.reshape(-1, self.shape[1], m)


@dataclass(frozen=True, eq=False)
class PartsReducer(Reducer):
    """The features of several parts, side by side. Its matrix is those features themselves."""

    parts: list[PartSums]

    def read(self, table: Table) -> np.ndarray:
        matrices = (part.reducer.read(part.narrowing.table(table)) for part in self.parts)
        return np.hstack([part.reducer.features(own) for part, own in zip(self.parts, matrices)])

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray]:
        each = np.dsplit(
            sums, np.cumsum([part.reducer.width for part in self.parts[:-1]], dtype=int)
        )
        outputs, suspect = zip(*(part.evaluate(own, n) for part, own in zip(self.parts, each)))
        return (np.concatenate(outputs, axis=2),), np.any(suspect, axis=0)
