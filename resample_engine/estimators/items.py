"""A composed statistic as a list of smaller problems, each on only the rows that it needs.

The contrast of two arms of an experiment owes nothing to a third. So the rule for its interval, and
its permutation test, are those of a two-group statistic on the rows of those two arms.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import positions_by_code
from ..caching import cached_property
from ..contract.composites import Derived, Subgroups
from ..contract.forms import Form
from ..contract.fusion import fused
from ..data.amounts import kept_rows
from ..data.columns import Role
from ..data.dataset import Dataset
from ..data.narrowing import Narrowing
from .levels import levels_of, narrowing_for, pairs_of, view_within
from .values import Values

SIDE = Role("compared level")
"""The column that is 0 in the rows of the earlier level of a pair, or the control, and else 1."""


@dataclass(frozen=True, eq=False)
class Item:
    """Some of a composed statistic's values, as a statistic of their own.

    Attributes
    ----------
    part, rows, view
        The statistic, the positions of its rows in the `whole`, and what it sees of them.
    keys
        What the names of its values begin with in the whole statistic.
    sides, within
        If it compares two levels: the `SIDE` of each row, and what splits the table into levels.
    """

    whole: Dataset
    part: Form
    rows: np.ndarray
    view: Narrowing
    keys: tuple[str, ...] = ()
    sides: np.ndarray | None = None
    within: Sequence[Any] = ()

    @property
    def pair(self) -> Subgroups | None:
        """The comparison of two levels that it is, if any. They are the groups of `dataset`."""
        return None if self.sides is None else self.part  # type: ignore[return-value]

    @cached_property
    def form(self) -> Form:
        return fused(self.pair) if self.pair else self.part

    @cached_property
    def dataset(self) -> Dataset:
        whole = self.whole if self.sides is None else self.whole.with_columns({SIDE: self.sides})
        if len(self.rows) < whole.n:
            whole = replace(whole, table=kept_rows(whole.table, self.rows))
        return narrowing_for(self.form, whole, self.view).dataset(whole)

    def naming(self, name: str | None) -> str | None:
        """Return the name in the whole of one of its values. An only value has the name None."""
        return ": ".join(self.keys if name is None else (*self.keys, name)) if self.keys else name

    def names(self, values: Values) -> list[str | None]:
        return [self.naming(name) for name in ([None] if values.scalar else values.names)]

    def under(self, key: str, part: Form, **fields: Any) -> Item:
        return replace(self, part=part, keys=(*self.keys, key), **fields)


def items_of(form: Form, dataset: Dataset, *, by_level: bool = True) -> Iterator[Item]:
    """The items of `form`, in the order of its parts. Only `by_level` are rows left out of any."""
    return _split(Item(dataset, form, np.arange(dataset.n), Narrowing(dataset.request)), by_level)


def _split(item: Item, by_level: bool) -> Iterator[Item]:
    form = item.part
    if isinstance(form, Derived) and form.has_items:
        for key, part in zip(form.keys or (), form.parts):
            yield from _split(item.under(key, part), by_level)
    elif isinstance(form, Subgroups) and form.has_items and by_level:
        yield from _of_levels(replace(item, view=view_within(form, item.view)), form)
    else:
        yield item


def _of_levels(item: Item, form: Subgroups) -> Iterator[Item]:
    names, codes = levels_of(form, item.whole)
    own = codes[item.rows]
    if form.compare is None:
        for name, places in zip(names, positions_by_code(own + 1, len(names) + 1)[1:]):
            if len(rows := item.rows[places]):
                yield from _split(item.under(name, form.part, rows=rows), True)
        return
    of_two: Any = {"within": (), "by": SIDE, "n_groups": {2}, "control": None, "levels": None}
    for name, later, earlier in pairs_of(form, names):
        both = item.rows[(own == later) | (own == earlier)]
        sides = (codes == later).astype(np.int64)
        for inner in _split(item.under(name, form.part, rows=both), True):
            # A comparison of comparisons needs the rows of all four levels, and stays whole.
            if not inner.pair and len(inner.rows) and np.ptp(sides[inner.rows]):
                pair = replace(form, parts=[inner.part], **of_two)
                yield replace(inner, part=pair, sides=sides, within=form.within)
