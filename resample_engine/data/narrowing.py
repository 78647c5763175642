"""What one part of a composed statistic sees of the table that was read for all its parts."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

from ..errors import InputError
from ..formula import Formula
from ..names import find_column
from .dataset import Dataset
from .layouts import SAMPLE, VALUES, Frame, Sample, Stacked, StackedTables
from .request import Request
from .table import COUNTS, WEIGHTS, Table


@dataclass(frozen=True, eq=False)
class Narrowing:
    """The way from the whole table to the one that `request` would have given. It holds no rows.

    Attributes
    ----------
    hidden
        The columns that split rows into levels, which a part sees only if it names them.
    bare
        Whether the part gets one sample: a tuple's values, or the `response` of a formula.
    """

    request: Request
    hidden: Collection[Hashable] = ()
    bare: bool = False
    response: Formula | None = None

    def dataset(self, whole: Dataset) -> Dataset:
        dataset = Dataset(self.table(whole.table), self.request)
        return dataset.shifted(-self.request.mu) if self.request.mu else dataset

    def table(self, whole: Table) -> Table:
        request, layout = self.request, whole.layout
        if self.bare:
            return self._sample(whole)
        if not isinstance(layout, Frame):
            if request.columns is not None:
                raise InputError(
                    f"A part of the statistic uses the columns {list(request.columns)}, but the "
                    "data are bare samples. Pass a DataFrame, or leave out the column or formula."
                )
            return whole
        named = [*(request.columns or ()), *request.by_columns]
        spelt = {c: whole.column(c) for c in named if c not in whole.columns}
        if request.columns is None:
            hidden = {find_column(c, whole.columns) for c in self.hidden}
            shown = tuple(c for c in whole.shown if c not in hidden)
            measured: Sequence[Hashable] = [c for c in shown if c in whole.measured]
        else:
            shown = measured = tuple(dict.fromkeys(request.columns))
        return replace(
            whole.with_columns(spelt),
            layout=replace(layout, picked=request.columns is not None),
            shown=shown,
            measured=tuple(c for c in measured if c not in request.by_columns),
        )

    def _sample(self, whole: Table) -> Table:
        columns = {c: values for c, values in whole.columns.items() if c != SAMPLE}
        if isinstance(layout := whole.layout, StackedTables):
            alone = replace(layout, samples=layout.samples[:1])
            columns[SAMPLE] = 0 * whole.columns[SAMPLE]
            return Table(columns, alone, whole.shown, whole.measured)
        if self.response is None:
            kind = whole.layout.samples[0] if isinstance(whole.layout, Stacked) else Sample()
            return Table(columns, kind, (VALUES,), (VALUES,))
        sorters = [*self.request.design_columns, WEIGHTS, COUNTS]
        columns = {c: values for c, values in columns.items() if c in sorters}
        columns[VALUES] = whole.apply(self.response.response)[:, 0]
        return Table(columns, Sample(), (VALUES,), (VALUES,))
