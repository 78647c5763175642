"""A form bound to data. An evaluator is the plain computation, on one resample at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..arrays import positions_by_code
from ..caching import cached_property
from ..contract.forms import Form, Moments
from ..contract.models import Linear
from ..data.columns import Column
from ..data.dataset import Dataset
from ..data.layouts import Stacked
from ..data.table import Draw, Table
from ..errors import InputError
from .values import Values

AS_GIVEN = Draw()
Arguments = tuple[Any, ...]
Pending = Callable[[], np.ndarray]
"""Gives the values of a resample that has been built."""

WIDEST = 2000
"""A form with more cross-products than this makes them for each resample instead."""

MANY_GROUPS = 64
"""With more groups than this, no route holds a column of its own for each group and row."""


def read_features(form: Form, table: Table) -> np.ndarray:
    """The form's features of `table`, n × m in float64."""
    if form.features is None:
        return table.numbers(table.measured)
    with np.errstate(all="ignore"):
        features = table.apply(form.features)
    if getattr(form, "allows_missing", ()):
        return np.asarray(features, np.float64).reshape(len(table), -1)
    return checked_matrix(features, len(table), f"features of {form.name}")


def checked_matrix(values: Any, n: int, what: str) -> np.ndarray:
    try:
        matrix = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers: {error}.") from error
    if matrix.ndim not in (1, 2) or len(matrix) != n:
        raise InputError(f"The {what} have the shape {matrix.shape}, not one row for each of {n}.")
    if not np.isfinite(matrix).all():
        bad = (~np.isfinite(matrix.reshape(n, -1))).any(axis=1)
        raise InputError(
            f"The {what} are infinite or undefined in {bad.sum()} rows, "
            f"first in row {bad.argmax()}."
        )
    return matrix.reshape(n, -1)


@dataclass(frozen=True, eq=False)
class Reducer:
    """The part of an evaluator that works from sums. It holds no rows, so it is cheap to send.

    Attributes
    ----------
    width
        The number of features.
    """

    form: Form
    width: int

    @property
    def too_wide(self) -> bool:
        """Whether its features are so many cross-products that a resample's rows are quicker."""
        form = self.form
        products = isinstance(form, Linear) or (isinstance(form, Moments) and form.cross)
        return products and self.width > WIDEST

    def read(self, table: Table) -> np.ndarray:
        return read_features(self.form, table)

    def features(self, matrix: np.ndarray) -> np.ndarray:
        """What is summed, for rows that `read` gave."""
        return matrix

    def summed(self, stack: np.ndarray, members: np.ndarray) -> np.ndarray:
        """B × G × width: the sums of B × n rows that `read` gave, by G × n indicators of groups."""
        features = self.features(stack.reshape(-1, stack.shape[2]))
        return members @ features.reshape(*stack.shape[:2], -1)

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray | bool]:
        """What `finish` takes, from B × G × m sums and B × G sizes, and where the sums cancel."""
        grouped = self.form.n_groups is not None or self.form.by is not None
        return ((sums, n) if grouped else (sums[:, 0], n[:, 0])), False

    def for_errors(self) -> Reducer:
        """The reducer for standard errors and classical p-values. Its features extend these."""
        return self

    def for_influence(self, clusters: np.ndarray) -> np.ndarray:
        """The clusters' sums, arranged once for all calls of `influence`."""
        return clusters

    def influence(
        self,
        values: Values,
        sums: np.ndarray,
        n: np.ndarray,
        clusters: np.ndarray,
        spreads: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's linear effect on each value, B × k × clusters, and a small-sample factor.

        `clusters` holds each one's sums and size, clusters × G × (m + 1), or a stack of B such.
        This is the delta method, by central differences, which makes any smooth function of sums
        cluster-robust. Its steps are fractions of `spreads`, the sums' standard errors.
        """
        point = np.concatenate([sums, n[..., None]], axis=2)
        slopes = np.zeros((len(sums), len(values.names), *point.shape[1:]))
        for place, spread in np.ndenumerate(spreads):
            step = np.zeros(point.shape[1:])
            step[place] = 1e-4 * spread
            ends = [
                self.arguments(p[..., :-1], p[..., -1])[0] for p in (point + step, point - step)
            ]
            above, below = (values.many(self.form.finish(*end), len(sums)) for end in ends)  # type: ignore[misc]
            slopes[(..., *place)] = (above - below) / (2e-4 * spread) if spread else 0
        slopes = slopes.reshape(*slopes.shape[:2], -1)
        return slopes @ clusters.reshape(*clusters.shape[:-2], -1).mT, np.ones(len(sums))


class Evaluator:
    """The base of each form's evaluator, which says how a draw becomes the arguments of `finish`.

    Attributes
    ----------
    batch
        Whether the form's functions take and return batches.
    takes_tiles
        Whether `tile` applies.
    reads_tiles
        Whether `tile` applies to changed columns, and saves reading each resample on its own.
    takes_weights
        Whether draws may have fractional weights.
    cancels
        Whether its sums can cancel where its rows would not.
    """

    batch: ClassVar[bool] = True
    takes_tiles: bool = False
    reads_tiles: bool = False
    takes_weights: bool = True
    cancels: ClassVar[bool] = False

    def __init__(self, form: Form, dataset: Dataset, key: int = 0) -> None:
        self.form, self.dataset, self.key = form, dataset, key

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.ascontiguousarray(self.read(self.dataset.table))  # Resamples take whole rows.

    @cached_property
    def reducer(self) -> Reducer | None:
        """How to work from sums, if the form can."""
        return None

    @cached_property
    def values(self) -> Values:
        columns = self.dataset.table.measured if self.form.features is None and self.batch else ()
        return Values.of(self._observed, self.form, columns, batch=self.batch)

    @cached_property
    def estimate(self) -> np.ndarray:
        return self.shaped(self._observed)

    @property
    def groups(self) -> np.ndarray | None:
        return None if self.dataset.by is None else self.dataset.by.codes

    @property
    def n_groups(self) -> int:
        return 1 if self.dataset.by is None else self.dataset.by.count

    @property
    def cells(self) -> int:
        """About how many numbers a resample that is `ready` holds."""
        return self.dataset.n * len(self.dataset.table.shown)

    @property
    def vectorised(self) -> bool:
        """Whether `tile` makes one call for all its resamples."""
        return self.batch

    @property
    def streams(self) -> bool:
        """Whether the reducer, made from these rows, serves for any others."""
        return self.reducer is not None

    def sums_errors(self, clustered: bool) -> bool:
        """Whether standard errors follow from sums too."""
        return True

    def series(self) -> np.ndarray:
        """The columns whose serial dependence decides the length of blocks."""
        table = self.dataset.table
        if self.batch or self.form.features is not None:
            return self.matrix
        numeric = [label for label in table.measured if table.columns[label].dtype.kind in "biuf"]
        return table.numbers(numeric or table.measured)

    def read(self, table: Table) -> np.ndarray:
        return read_features(self.form, table)

    def arguments(self, draw: Draw) -> Arguments:
        """What the form's functions take, for a draw that changes no column."""
        raise NotImplementedError

    def tile(self, draws: Draw, count: int, errors: bool) -> np.ndarray:
        """`plain` for a tile of `count` draws: count × k, or count × 2k with `errors`."""
        raise NotImplementedError

    def plain(self, draw: Draw, i: int = -1, errors: bool = False) -> np.ndarray:
        """The k values of replicate `i`, followed with `errors` by their standard errors."""
        return self.ready(draw, i, errors)()

    def ready(self, draw: Draw, i: int, errors: bool) -> Pending:
        """`plain`, up to the call of the form's functions."""
        if self._empties(draw):
            return partial(self.failed, errors)
        bound = self
        if draw.changed:
            bound = self.on(self.dataset.with_columns(draw.changed))
            draw = replace(draw, changed={})
        return partial(self.row, bound.deferred(self.functions(errors), draw, i))

    def row(self, outputs: Callable[[], list[Any]]) -> np.ndarray:
        return np.concatenate([self.shaped(output) for output in outputs()])

    def failed(self, errors: bool) -> np.ndarray:
        return np.full(len(self.values.names) * (1 + errors), np.nan)

    def classical(self, alternative: str, arguments: Arguments | None = None) -> np.ndarray | None:
        """The plugin's own p-values, if it has any."""
        if self.form.classical_pvalue is None:
            return None
        with np.errstate(all="ignore"):
            output = self.form.classical_pvalue(
                *(arguments or self.arguments(AS_GIVEN)), alternative
            )
        return None if output is None else self.shaped(output)

    def on(self, dataset: Dataset) -> Evaluator:
        """The same prepared form on other data."""
        return type(self)(self.form, dataset, self.key)

    def functions(self, errors: bool) -> list[Any]:
        return [self.form.finish, self.form.standard_error][: 1 + errors]

    def outputs(self, functions: list[Any], draw: Draw) -> list[Any]:
        with np.errstate(all="ignore"):
            arguments = self.arguments(draw)
            return [function(*arguments) for function in functions]

    def deferred(self, functions: list[Any], draw: Draw, i: int) -> Callable[[], list[Any]]:
        """A function that gives the `outputs` of replicate `i`."""
        return partial(self.outputs, functions, draw)

    def shaped(self, output: Any) -> np.ndarray:
        return self.values.many(output, 1)[0] if self.batch else self.values.one(output)

    def members(self, draw: Draw) -> list[np.ndarray | slice]:
        """The places of each group's rows in the resample."""
        groups = draw.take(self.groups) if draw.groups is None else draw.groups
        if groups is None:
            return [slice(None)]
        return [*positions_by_code(groups, self.n_groups)]

    def places(self, draws: Draw) -> list[np.ndarray | slice]:
        """`members` for a tile, all of whose resamples have their groups in the same places."""
        if draws.groups is not None:
            return self.members(draws)
        if draws.rows is None or draws.rows.shape[1] == self.dataset.n:
            return self._places
        return self.members(Draw(rows=draws.rows[0]))

    def tile_matrix(self, draws: Draw, count: int) -> np.ndarray:
        """The features of a tile of draws, count × n × m. Changed rows are read all at once."""
        if draws.rows is not None:
            return self.matrix.take(draws.rows, axis=0)
        table = self.dataset.table
        columns = {
            label: draws.changed[label].ravel() if label in draws.changed else _repeated(v, count)
            for label, v in table.columns.items()
            if label in table.shown
        }
        return self.read(replace(table, columns=columns)).reshape(count, len(table), -1)

    def _empties(self, draw: Draw) -> bool:
        """Whether the resample lacks all rows, or a sample of a tuple, as a Poisson draw may."""
        stacked = isinstance(self.dataset.table.layout, Stacked)
        if stacked and (draw.rows is not None or draw.weights is not None):
            return not np.bincount(draw.take(self.groups), draw.weights, self.n_groups).all()
        if draw.weights is not None:
            return not draw.weights.any()
        return draw.rows is not None and not len(draw.rows)

    @cached_property
    def _places(self) -> list[np.ndarray | slice]:
        return [_as_slice(rows) for rows in self.members(AS_GIVEN)]

    @cached_property
    def _observed(self) -> Any:
        return self.deferred(self.functions(False), AS_GIVEN, -1)()[0]


def _repeated(values: Column, count: int) -> Column:
    if isinstance(values, np.ndarray):
        return np.tile(values, count)
    return values.take(np.tile(np.arange(len(values)), count))


def _as_slice(rows: np.ndarray | slice) -> np.ndarray | slice:
    """Increasing positions, as a slice if they are evenly spaced."""
    if isinstance(rows, slice) or len(rows) < 2 or np.ptp(np.diff(rows)):
        return rows
    return slice(rows[0], rows[-1] + 1, rows[1] - rows[0])
