"""What every estimator has: its rows, its values on them, and the reference computation."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import positions_by_code
from ..caching import cached_property
from ..contract.forms import Form
from ..data.dataset import Dataset
from ..data.source import Chunk, Source
from ..data.table import WEIGHTS, Draw, Table
from ..errors import InputError
from ..frames import Column
from ..kernels.sums import group_sums
from ..tiles import tile_size
from .offers import Batched, Offers
from .reducer import Reducer, read_features
from .values import Arguments, Outputs, Values

AS_GIVEN = Draw()
"""The draw that leaves the data as they are."""

MANY_GROUPS = 64
"""With more groups than this, no route holds a column of its own for each group and row."""


class Estimator(Offers):
    """A prepared form on its data. There is a subclass for each form, and `lower` chooses it.

    A subclass must define `arguments`, which gives the reference computation. It may also override
    any of the `Offers`.

    Attributes
    ----------
    given
        The form as the caller passed it, before it was prepared.
    source
        All rows. On disk, `dataset` holds only a sample of them.
    key
        The source of a random statistic's own seeds.
    functions
        The form's `finish`, and then its `standard_error` if each resample is to have one.
    inner
        If `lower` made this estimator to apply sampling weights, the one that it hands them to.
    batched
        Whether the form's functions take and return batches of resamples.
    may_stream
        Whether it is worth making from a sample of rows on disk, to ask whether it `streams`.
    is_composed
        Whether it is made of other estimators.
    reads_weights
        Whether it applies the rows' sampling weights itself. If not, `lower` wraps it to do so.
    cancels
        Whether its sums can lose digits that its rows would keep.
    sees_clusters
        Whether the form's own standard errors allow for clusters.
    sums_changed_rows
        Whether the reducer also serves for rows whose signs or columns have been changed.
    """

    inner: Estimator | None = None
    batched: bool = True
    may_stream: ClassVar[bool] = False
    reads_weights: bool = False
    is_composed: ClassVar[bool] = False
    cancels: bool = False
    sees_clusters: bool = False
    sums_changed_rows: bool = True

    def __init__(self, form: Form, dataset: Dataset, key: int = 0) -> None:
        self.form, self.dataset, self.key = form, dataset, key
        self.given: Form = form
        self.source: Source = dataset
        self.lower: Callable[[Form, Source, int], Estimator] | None = None
        self.functions: tuple[Callable[..., Any], ...] = (self.adapted(form.finish),)

    # What is known of the data as given.

    @cached_property
    def as_given(self) -> Draw:
        """The draw that is the data themselves, which has the counts of a counted table."""
        counts = self.dataset.counts
        return AS_GIVEN if counts is None else Draw(weights=counts.astype(float))

    @property
    def has_all_rows(self) -> bool:
        """Whether `dataset` has every row, or every distinct one with its count."""
        return self.source.in_memory or self.dataset.counts is not None

    @cached_property
    def values(self) -> Values:
        """The names of the values."""
        by_column = self.dataset.is_wide_tuple or (self.form.features is None and self.batched)
        columns = self.dataset.table.measured if by_column else ()
        return Values.of(self._observed, self.form, columns, batch=self.batched)

    @cached_property
    def estimate(self) -> np.ndarray:
        """The values on the data as given. A value that is undefined is NaN."""
        if self.has_all_rows:
            return self.shaped(self._observed)
        found = self.shaped(self.on_all_rows(self.functions[0]))
        if self.cancels and np.isnan(found).all():
            return self.in_memory(f"{self.form.name} has no value from its sums alone").estimate
        return found

    def check_defined(self) -> None:
        """Refuse data on which no value is defined."""
        self.check_solved()
        if np.isnan(self.estimate).all():
            raise InputError(
                f"{'' if self.values.scalar else f'In {self.form.name}, '}"
                f"{', '.join(self.values.names[:10])} cannot be computed on the data as given "
                f"({self.source.n:,} rows). Look for too few rows, a constant column or group, or "
                "terms that are collinear."
            )

    @property
    def has_standard_errors(self) -> bool:
        return self.form.standard_error is not None

    def standard_error(self) -> np.ndarray:
        """The form's own standard errors on the data as given."""
        return self.shaped(self.on_all_rows(self.adapted(self.form.standard_error)))

    def classical_pvalue(self, alternative: str) -> np.ndarray | None:
        """The form's own p-values on the data as given, if it has any."""
        if self.form.classical_pvalue is None:
            return None
        output = self.on_all_rows(self.adapted(self.form.classical_pvalue), alternative)
        return None if output is None else self.shaped(output)

    def null_values(self) -> np.ndarray:
        """The form's values under its own null hypothesis."""
        null = self.form.null_value
        if not callable(null):
            return np.full(len(self.values.names), null, float)
        reason = "finding the null value needs all rows at once"
        loaded = self if self.has_all_rows else self.in_memory(reason)
        return loaded.shaped(loaded.on_all_rows(loaded.adapted(null)))

    @cached_property
    def matrix(self) -> np.ndarray:
        """What `read` makes of the rows at hand. It goes by rows, since resamples take those."""
        return np.ascontiguousarray(self.read(self.dataset.table))

    def read(self, table: Table) -> np.ndarray:
        return read_features(self.form, table)

    @property
    def groups(self) -> np.ndarray | None:
        """The group of each row at hand. The groups of a composed statistic are its domains."""
        return None if self.dataset.domains is None else self.dataset.domains.codes

    @property
    def codes(self) -> np.ndarray:
        """`groups`, or zeros if there are none."""
        return np.zeros(self.dataset.n, np.int64) if self.groups is None else self.groups

    @property
    def n_groups(self) -> int:
        return 1 if self.dataset.domains is None else self.dataset.domains.count

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each group of the source."""
        source, groups = self.source, self.source.domains
        n = source.n if source.counts is None else source.counts.sum()
        sizes = [n] if groups is None else np.bincount(groups.codes, source.counts)
        return np.array(sizes, float)

    @cached_property
    def unit_features(self) -> dict[object, np.ndarray]:
        """Features by unit that a route has made, kept for the other passes of the same call."""
        return {}

    @cached_property
    def totals(self) -> np.ndarray:
        """Each group's sums of the extended reducer's features, over all rows of the source."""
        assert self.reducer is not None
        reducer = self.reducer.extended()
        of_chunk = partial(_chunk_totals, reducer, self.n_groups)
        return np.sum(list(self.source.reduce("totals", of_chunk, reducer.width)), axis=0)

    def series(self) -> np.ndarray:
        """The columns whose serial dependence decides the length of blocks."""
        table = self.dataset.table
        if self.batched or self.form.features is not None:
            return self.matrix
        numeric = [label for label in table.measured if table.columns[label].dtype.kind in "biuf"]
        return table.numbers(numeric or table.measured)

    # Other estimators of the same form.

    def in_memory(self, reason: str) -> Estimator:
        """The estimator with all rows at hand. If they do not fit, the error gives `reason`."""
        if self.source.load(reason) is self.source:
            return self
        return self._loaded.with_standard_errors if self.gives_standard_errors else self._loaded

    def at_hand(self, reason: str) -> Estimator:
        """`in_memory`, except that the rows of a counted table without clusters stay counted."""
        counted = self.dataset.counts is not None and self.source.clusters is None
        return self if counted else self.in_memory(reason)

    @cached_property
    def _loaded(self) -> Estimator:
        assert self.lower is not None
        return self.lower(self.given, self.source.load(""), self.key)

    @cached_property
    def with_standard_errors(self) -> Self:
        """The estimator whose outputs are each resample's values and then their standard errors."""
        return self.giving(self.values, self.functions[0], self.adapted(self.form.standard_error))

    @property
    def values_only(self) -> Self:
        """The estimator whose outputs are each resample's values."""
        return self.giving(self.values, self.functions[0]) if self.gives_standard_errors else self

    @property
    def gives_standard_errors(self) -> bool:
        return len(self.functions) > 1

    def giving(self, values: Values, *functions: Callable[..., Any]) -> Self:
        """A copy whose outputs are those of other functions. It shares all that is known so far."""
        other = copy.copy(self)
        other.values, other.functions = values, functions
        return other

    def on(self, dataset: Dataset) -> Estimator:
        """The same prepared form on other rows."""
        return type(self)(self.form, dataset, self.key)

    @property
    def unweighted(self) -> Estimator:
        """The estimator without any sampling weights that it was wrapped in."""
        return self

    # The reference computation, which builds one resample and evaluates it.

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.functions, self.values)

    @property
    def width(self) -> int:
        """The number of outputs of each resample."""
        return self.outputs.width

    @property
    def takes_weights(self) -> bool:
        """Whether a draw may have fractional weights, or the rows may have counts."""
        return True

    @property
    def footprint(self) -> int:
        """About how many numbers a built resample holds."""
        return self.dataset.n * len(self.dataset.table.shown)

    def adapted(self, function: Any) -> Callable[..., Any]:
        """One of the form's functions, made to take what `arguments` gives."""
        return function  # type: ignore[no-any-return]

    def arguments(self, draw: Draw) -> Arguments:
        """What the form's functions take, for a draw that changes no column."""
        raise NotImplementedError

    def evaluate(self, draw: Draw, i: int = -1) -> np.ndarray:
        """The outputs of the resample `draw`, which is replicate `i`."""
        if self.is_empty(draw):
            return self.failed()
        bound: Estimator = self
        if draw.rows is None and draw.weights is None and self.dataset.counts is not None:
            draw = replace(draw, weights=self.as_given.weights)
        if draw.changed:
            bound = self.on(self.dataset.with_columns(draw.changed))
            draw = replace(draw, changed={})
        return np.concatenate([*map(self.shaped, bound.returned(self.functions, draw, i))])

    @np.errstate(all="ignore")
    def returned(self, functions: tuple[Any, ...], draw: Draw, i: int) -> list[Any]:
        """What each of `functions` returns for replicate `i`."""
        arguments = self.arguments(draw)
        return [function(*arguments) for function in functions]

    def shaped(self, output: Any) -> np.ndarray:
        """The k values in what a function returned for one resample."""
        return self.values.many(output, 1)[0] if self.batched else self.values.one(output)

    def failed(self) -> np.ndarray:
        return np.full(self.width, np.nan)

    def is_empty(self, draw: Draw) -> bool:
        """Whether the resample lacks all rows, or a sample of a tuple, as a Poisson draw may."""
        if draw.rows is None and draw.weights is None:
            return False
        if self.dataset.is_stacked:
            return not np.bincount(draw.take(self.groups), draw.weights, self.n_groups).all()
        return not (len(draw.rows) if draw.weights is None else draw.weights.any())  # type: ignore[arg-type]

    def weights_of(self, draw: Draw) -> np.ndarray:
        """The weight of each row in a resample, which is how often it was drawn if it has none."""
        if draw.weights is not None:
            return draw.weights
        n = self.dataset.n
        return np.ones(n) if draw.rows is None else np.bincount(draw.rows, None, n).astype(float)

    def members(self, draw: Draw) -> list[np.ndarray | slice]:
        """The places of each group's rows in the resample."""
        groups = draw.take(self.groups) if draw.groups is None else draw.groups
        if groups is None:
            return [slice(None)]
        return [*positions_by_code(groups, self.n_groups)]

    # What follows from the reducer, and what the faster computations share.

    @property
    def output_reducer(self) -> Reducer | None:
        """How all outputs follow from column sums, standard errors included."""
        if self.reducer is None or self.reducer.too_wide:
            return None
        return self.reducer.extended() if self.gives_standard_errors else self.reducer

    @property
    def streams(self) -> bool:
        """Whether the reducer, made from the rows at hand, serves for any others."""
        return self.reducer is not None

    def of_columns(self, *, anywhere: bool = False) -> Batched | None:
        """The way from a tile of changed columns, which by default is through their sums.

        `anywhere` says that the new columns may lie far from the old. It takes second moments to
        notice that their sums then cancel.
        """
        if (reducer := self.output_reducer) is None or self.n_groups > MANY_GROUPS:
            return None
        reducer, outputs = reducer.extended() if anywhere else reducer, self.outputs
        members = (self.codes == np.arange(self.n_groups)[:, None]).astype(float)

        def of_tile(tile: Draw) -> np.ndarray:
            sums = reducer.summed(self.tile_matrix(tile), members)
            return reducer.evaluate(outputs, sums, self.sizes[None].repeat(len(sums), axis=0))

        return Batched(of_tile, tile_size(self.dataset.n * reducer.width), checked=self.cancels)

    def places(self, tile: Draw) -> list[np.ndarray | slice]:
        """`members` for a tile, all of whose resamples have their groups in the same places."""
        if tile.groups is not None:
            return self.members(tile)
        if tile.rows is None or tile.rows.shape[1] == self.dataset.n:
            return self._places
        return self.members(Draw(rows=tile.rows[0]))

    def tile_matrix(self, tile: Draw) -> np.ndarray:
        """The matrices of a tile of draws, B × n × m. Changed rows are read all at once."""
        if tile.rows is not None:
            return self.matrix.take(tile.rows, axis=0)
        table, count = self.dataset.table, tile.count
        columns = {
            label: tile.changed[label].ravel() if label in tile.changed else _repeated(v, count)
            for label, v in table.columns.items()
            if label in table.shown or label == WEIGHTS
        }
        return self.read(replace(table, columns=columns)).reshape(count, len(table), -1)

    @cached_property
    def _places(self) -> list[np.ndarray | slice]:
        return [_as_slice(rows) for rows in self.members(AS_GIVEN)]

    @cached_property
    def _observed(self) -> Any:
        return self.returned(self.functions[:1], self.as_given, -1)[0]

    @np.errstate(all="ignore")
    def on_all_rows(self, function: Callable[..., Any], *more: Any) -> Any:
        """What `function` returns on the data as given. On disk, it gets that from their sums."""
        if self.has_all_rows:
            return function(*self.arguments(self.as_given), *more)
        assert self.reducer is not None
        arguments, suspect = self.reducer.extended().arguments(self.totals[None], self.sizes[None])
        if np.any(suspect):
            reason = f"the sums of {self.form.name} cancel, so it needs the rows"
            arguments = self.in_memory(reason).arguments(AS_GIVEN)
        return function(*arguments, *more)


def _chunk_totals(reducer: Reducer, n_groups: int, chunk: Chunk) -> np.ndarray:
    features = np.ascontiguousarray(reducer.features(reducer.read(chunk.table)))
    return group_sums(chunk.table.for_all_copies(features), chunk.groups, n_groups)


def _repeated(values: Column, count: int) -> Column:
    if isinstance(values, np.ndarray):
        return np.tile(values, count)
    return values.take(np.tile(np.arange(len(values)), count))


def _as_slice(rows: np.ndarray | slice) -> np.ndarray | slice:
    """Increasing positions, as a slice if they are evenly spaced."""
    if isinstance(rows, slice) or len(rows) < 2 or np.ptp(np.diff(rows)):
        return rows
    return slice(rows[0], rows[-1] + 1, rows[1] - rows[0])
