"""The parts of a composed statistic: statistics made of no others, each within its levels.

All the labels that split rows anywhere in the statistic are crossed, which gives its *domains*.
Sums are taken by domain, once for all parts, and each part adds up the domains of its own levels.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..arrays import positions_by_code
from ..caching import cached_property
from ..contract.forms import Form
from ..data.dataset import Dataset
from ..data.narrowing import Narrowing
from ..data.table import Draw, Table
from ..draws.responses import NewResponses
from ..draws.units import Units
from ..errors import InputError
from ..tiles import tile_size
from .base import AS_GIVEN, Batched, Estimator
from .reducer import Reducer
from .values import Arguments, Outputs, Values

Lower = Callable[[Form, Dataset], Estimator]


@dataclass(frozen=True, eq=False)
class Part:
    """One statistic within each of `count` levels. Its outputs are levels × outputs × values.

    Attributes
    ----------
    form
        Prepared on all rows, unless what it learns depends on which rows it sees.
    levels
        The level of each row, or -1 for a row that is in none.
    domains
        The domain of each row.
    pooled
        Its estimator on all rows, if that also serves for the rows of any one level.
    standard_errors
        Whether the outputs are the values and then their standard errors.
    """

    form: Form
    narrowing: Narrowing
    dataset: Dataset
    levels: np.ndarray
    count: int
    domains: np.ndarray
    pooled: Estimator | None
    lower: Lower
    standard_errors: bool = False

    @cached_property
    def is_whole(self) -> bool:
        """Whether its one level has all the rows."""
        return self.count == 1 and bool(self.levels.min() == 0)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        return positions_by_code(self.levels + 1, self.count + 1)[1:]

    @cached_property
    def estimators(self) -> list[Estimator | None]:
        """One for each level, on that level's rows. It is None where the rows give no value."""
        if self.is_whole:
            return [self.pooled or self.lower(self.form, self.dataset)]
        found: list[Estimator | None] = []
        refusal = None
        for rows in self.rows:
            found.append(None)
            own = replace(self.dataset, table=self.dataset.table.take(rows))
            if not len(rows) or (own.by is not None and own.by.count < self._n_groups):
                continue
            try:
                estimator = self.lower(self.form, own)
                _ = estimator.values
                found[-1] = estimator
            except InputError as error:
                refusal = error
        if refusal is not None and not any(found):
            raise refusal
        return found

    @cached_property
    def values(self) -> Values:
        """The names that the values have in any level."""
        if self.summable:
            assert self.pooled is not None
            return self.pooled.values
        each = [estimator.values for estimator in self.estimators if estimator is not None]
        if not each:
            raise InputError(
                f"{self.form.name} has no value in any level, because each level lacks one of the "
                "groups that it compares."
            )
        names = tuple(dict.fromkeys(name for values in each for name in values.names))
        return each[0] if names == each[0].names else Values(names, False)

    @property
    def example(self) -> Estimator:
        """One of its estimators, which tells what all of them offer."""
        return self.pooled or next(filter(None, self.estimators))

    @cached_property
    def estimate(self) -> np.ndarray:
        """Its values on the rows at hand."""
        return self.evaluate(AS_GIVEN, -1)

    def null_values(self) -> np.ndarray:
        """Its values under its own null hypothesis, in each level."""
        out = np.full(self.shape, np.nan)
        for level, estimator in enumerate(self.estimators):
            if estimator is not None:
                out[level][:, self._places(estimator)] = estimator.null_values()
        return out

    @property
    def with_standard_errors(self) -> Part:
        other = replace(self, standard_errors=True)
        vars(other).update({k: v for k, v in vars(self).items() if k in ("estimators", "values")})
        return other

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.count, 1 + self.standard_errors, len(self.values.names)

    @property
    def summable(self) -> bool:
        """Whether the values follow from the sums by domain."""
        pooled = self.pooled
        return pooled is not None and not self.form.mu and pooled.output_reducer is not None

    def evaluate(self, draw: Draw, i: int) -> np.ndarray:
        """The reference computation, for a draw that changes no column."""
        out = np.full(self.shape, np.nan)
        if self.is_whole:
            draws: list[Draw] = [draw]
        elif draw.rows is None:
            weights = draw.weights
            draws = [draw if weights is None else Draw(weights=weights[rows]) for rows in self.rows]
        else:
            places = positions_by_code(self.levels[draw.rows] + 1, self.count + 1)[1:]
            draws = [_of_places(draw, own, self._ranks) for own in places]
        for level, (estimator, own) in enumerate(zip(self.estimators, draws)):
            if estimator is not None:
                outputs = self._giving(estimator).evaluate(own, i)
                out[level][:, self._places(estimator)] = outputs.reshape(out.shape[1], -1)
        return out

    def sums(self) -> PartSums | None:
        """How its outputs follow from the sums by domain."""
        if not self.summable:
            return None
        assert self.pooled is not None
        estimator = self._giving(self.pooled)
        if (reducer := estimator.output_reducer) is None:
            return None
        groups, count = estimator.groups, estimator.n_groups
        targets = np.empty(int(self.domains.max()) + 1, np.int64)
        codes = self.levels * count + (0 if groups is None else groups)
        targets[self.domains] = np.where(self.levels < 0, -1, codes)
        return PartSums(reducer, estimator.outputs, self.narrowing, targets, count, self.shape)

    def of_weights(self, units: Units) -> Batched | None:
        """The way from a tile of weights on the units of all levels."""
        ways = []
        for level, (estimator, rows) in enumerate(zip(self.estimators, self.rows)):
            if estimator is None:
                continue
            own, chosen = units, None
            if not self.is_whole:
                clusters = units.clusters and estimator.dataset.clusters
                own = Units.of(len(rows), None, clusters)
                chosen = rows
                if units.clusters is not None:
                    chosen = np.flatnonzero(np.bincount(units.clusters.codes[rows]))
            estimator = self._giving(estimator)
            if (batched := estimator.of_weights(own) or _through_sums(estimator, own)) is None:
                return None
            ways.append((level, self._places(estimator), chosen, batched))
        return together([way[-1] for way in ways], partial(_of_weights, self.shape, ways))

    def of_rows(self, places: Callable[[Draw], list[np.ndarray | slice]]) -> Batched | None:
        """The way from a tile of drawn rows, in which each domain has the `places` of its own."""
        if self.pooled is None or (self.pooled.n_groups > 1 and not self.is_whole):
            return None
        known = (
            self.pooled
            if self.is_whole
            else self.pooled.giving(self.values, *self.pooled.functions)
        )
        if not self.is_whole and self.values.keys is None and len(self._all_names) > 1:
            return None
        if (batched := self._giving(known).of_rows()) is None:
            return None
        of_domain = np.empty(int(self.domains.max()) + 1, np.int64)
        of_domain[self.domains] = self.levels
        group_of = np.zeros_like(of_domain)
        group_of[self.domains] = 0 if known.groups is None else known.groups

        def of_tile(tile: Draw) -> np.ndarray:
            assert tile.rows is not None
            domains = np.empty(tile.rows.shape[1], np.int64)
            for domain, own in enumerate(places(tile)):
                domains[own] = domain
            out = np.full((tile.count, *self.shape), np.nan)
            for level in range(self.count):
                if (own := np.flatnonzero(of_domain[domains] == level)).size:
                    groups = group_of[domains[own]] if known.n_groups > 1 else None
                    outputs = batched.outputs(Draw(rows=tile.rows[:, own], groups=groups))
                    out[:, level] = outputs.reshape(tile.count, *self.shape[1:])
            return _flagged(out, np.isnan(out).all(axis=(2, 3)).any(axis=1) & batched.checked)

        return replace(batched, outputs=of_tile)

    def of_columns(self, anywhere: bool) -> Batched | None:
        """The way from a tile of changed columns, unless those could move rows between levels."""
        if not self.is_whole or self.form.mu or self.narrowing.bare:
            return None
        estimator = self.estimators[0]
        assert estimator is not None
        return self._giving(estimator).of_columns(anywhere=anywhere)

    def of_responses(self, draws: NewResponses) -> Batched | None:
        """The way from a tile of noise, if the part is a regression on all the rows."""
        return self._giving(self.example).of_responses(draws) if self.is_whole else None

    @property
    def _n_groups(self) -> int:
        return 1 if self.dataset.by is None else self.dataset.by.count

    @property
    def _all_names(self) -> set[tuple[str, ...]]:
        return {estimator.values.names for estimator in self.estimators if estimator is not None}

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each row's position among those of its level."""
        ranks = np.zeros(len(self.levels), np.int64)
        for rows in self.rows:
            ranks[rows] = np.arange(len(rows))
        return ranks

    def _giving(self, estimator: Estimator) -> Estimator:
        return estimator.with_standard_errors if self.standard_errors else estimator

    def _places(self, estimator: Estimator) -> slice | list[int]:
        """Where a level's own values go among those of all levels."""
        own, names = estimator.values.names, self.values.names
        return slice(None) if own == names else [names.index(name) for name in own]


def together(each: list[Batched], outputs: Callable[..., np.ndarray]) -> Batched:
    """The way that takes the same tile through `each` of several."""
    known = [way.seconds for way in each if way.seconds is not None]
    return Batched(
        outputs,
        min(way.size for way in each),
        sum(known) if len(known) == len(each) else None,
        vectorised=any(way.vectorised for way in each),
        checked=any(way.checked for way in each),
    )


def _through_sums(estimator: Estimator, units: Units) -> Batched | None:
    """The way from a tile of weights, for a function of sums that was prepared on one level."""
    reducer, outputs = estimator.output_reducer, estimator.outputs
    if reducer is None or estimator.n_groups > 1 or estimator.gives_standard_errors:
        return None
    rows = reducer.features(estimator.matrix_for(reducer))
    features = units.add_up(np.column_stack([rows, np.ones(len(rows))]))

    def of_tile(weights: np.ndarray) -> np.ndarray:
        sums = (weights @ features)[:, None]
        return reducer.evaluate(outputs, sums[..., :-1], sums[..., -1])

    return Batched(
        of_tile, tile_size(units.count), 1e-10 * features.size, checked=estimator.cancels
    )


def _of_places(draw: Draw, places: np.ndarray, ranks: np.ndarray) -> Draw:
    """The rows at these places of a resample, as a draw from the rows of their level."""
    assert draw.rows is not None
    copies = None
    if draw.copies is not None and len(places):
        copies = np.unique(draw.copies[places], return_inverse=True)[1]
    return Draw(rows=ranks[draw.rows[places]], copies=copies)


def _of_weights(shape: tuple[int, ...], ways: list[tuple], weights: np.ndarray) -> np.ndarray:
    out, suspect = np.full((len(weights), *shape), np.nan), np.zeros(len(weights), bool)
    for level, places, chosen, batched in ways:
        own = weights if chosen is None else weights.take(chosen, axis=1)
        outputs = batched.outputs(own)
        if (failed := np.isnan(outputs).all(axis=1)).any() and batched.checked:
            suspect |= failed & own.any(axis=1)
        out[:, level][..., places] = outputs.reshape(len(weights), shape[1], -1)
    return _flagged(out, suspect)


def _flagged(outputs: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """A row for each resample, which is all NaN where it must be found again from its rows."""
    outputs[suspect] = np.nan
    return outputs.reshape(len(outputs), -1)


@dataclass(frozen=True, eq=False)
class PartSums:
    """A part's reducer, and which of its levels' groups each domain adds to (-1: none)."""

    reducer: Reducer
    outputs: Outputs
    narrowing: Narrowing
    targets: np.ndarray
    n_groups: int
    shape: tuple[int, int, int]

    def evaluate(self, sums: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs from sums by domain, and the resamples in which some level's sums cancel."""
        count = len(sums) * self.shape[0]
        sums = self._added(sums).reshape(count, self.n_groups, -1)
        n = self._added(n).reshape(count, self.n_groups)
        arguments, cancelled = self.reducer.arguments(sums, n)
        drawn = n.sum(axis=1) > 0
        outputs = np.where(drawn[:, None], self.outputs(arguments, count), np.nan)
        suspect = (drawn & cancelled).reshape(-1, self.shape[0]).any(axis=1)
        return outputs.reshape(-1, *self.shape), suspect

    def _added(self, by_domain: np.ndarray) -> np.ndarray:
        count = self.shape[0] * self.n_groups
        if np.array_equal(self.targets, np.arange(count)):
            return by_domain
        order, firsts = self._runs
        out = np.zeros((len(by_domain), count, *by_domain.shape[2:]))
        out[:, self.targets[order[firsts]]] = np.add.reduceat(by_domain[:, order], firsts, axis=1)
        return out

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The domains that are used, in the order of their targets, and each target's first."""
        order = np.argsort(self.targets, kind="stable")[np.count_nonzero(self.targets < 0) :]
        return order, np.unique(self.targets[order], return_index=True)[1]


@dataclass(frozen=True, eq=False)
class PartsReducer(Reducer):
    """The features of several parts, side by side. Its matrix is those features themselves.

    Attributes
    ----------
    columns
        Each part's columns. Any that only standard errors need come after those of all the values.
    richer
        The reducer that also gives standard errors, if this one does not and there is one.
    """

    parts: list[PartSums]
    columns: list[np.ndarray | slice]
    richer: PartsReducer | None = None

    @classmethod
    def of(
        cls, form: Form, plain: list[PartSums], with_errors: list[PartSums] | None
    ) -> PartsReducer:
        ends = np.cumsum([0, *(part.reducer.width for part in plain)]).tolist()
        columns: list[np.ndarray | slice] = [slice(a, b) for a, b in pairwise(ends)]
        richer = None
        if with_errors is not None:
            extra = [
                rich.reducer.width - part.reducer.width for rich, part in zip(with_errors, plain)
            ]
            more = (ends[-1] + np.cumsum([0, *extra])).tolist()
            both = [np.r_[own, a:b] for own, a, b in zip(columns, more, more[1:])]
            richer = cls(form, more[-1], with_errors, [*both])
        return cls(form, ends[-1], plain, columns, richer)

    def extended(self) -> Reducer:
        return self.richer or self

    def read(self, table: Table) -> np.ndarray:
        out = np.empty((len(table), self.width))
        for part, columns in zip(self.parts, self.columns):
            out[:, columns] = part.reducer.features(part.reducer.read(part.narrowing.table(table)))
        return out

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray]:
        found = [part.evaluate(sums[..., own], n) for part, own in zip(self.parts, self.columns)]
        return tuple(outputs for outputs, _ in found), np.any([s for _, s in found], axis=0)
