"""A composed statistic as a list of smaller problems, each on only the rows that it needs.

The contrast of two arms of an experiment owes nothing to a third. So the rule for its interval, and
its permutation test, are those of a two-group statistic on the rows of those two arms.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..contract.composites import Derived, Subgroups
from ..contract.forms import Form
from ..contract.fusion import fused
from ..data.amounts import kept_rows
from ..data.columns import Role
from ..data.dataset import Dataset
from .compose import levels_of, narrowing_for, view_within
from .composition import joined_name, names_of, pairs_of
from .values import Values

SIDE = Role("compared level")
"""The column that is 0 in the rows of the earlier level of a pair, or the control, and else 1."""


@dataclass(frozen=True, eq=False)
class Item:
    """Some of a composed statistic's values, as a statistic of their own.

    Attributes
    ----------
    rows
        The positions of the rows of `dataset` among those of the whole.
    naming
        Gives the name in the whole of one of the form's values. An only value has the name None.
    pair, within
        If the form compares two levels, which are then the groups of `dataset`: that comparison
        before it was fused, and what splits the whole table into its levels.
    """

    form: Form
    dataset: Dataset
    rows: np.ndarray
    naming: Callable[[str | None], str | None]
    pair: Subgroups | None = None
    within: Sequence[Any] = ()

    @property
    def compared(self) -> bool:
        return self.pair is not None

    def names(self, values: Values) -> list[str | None]:
        return [self.naming(name) for name in names_of(values)]


def items_of(form: Form, dataset: Dataset, *, by_level: bool = True) -> Iterator[Item]:
    """The items of `form`, in the order of its parts. Only `by_level` are rows left out of any."""
    walk = _Walk(dataset, by_level)
    for found in walk.items(form, np.arange(dataset.n), {}, _as_it_is):
        yield walk.narrowed(*found)


class Sides(NamedTuple):
    """Each row's side in a comparison, and what splits the table into the compared levels."""

    codes: np.ndarray
    within: Sequence[Any]


Found = tuple[Form, np.ndarray, dict[str, Any], Callable[[str | None], str | None], Sides | None]
"""A form, its rows, its view, its naming, and for a comparison each row's side."""


@dataclass(frozen=True, eq=False)
class _Walk:
    dataset: Dataset
    by_level: bool

    def items(
        self, form: Form, rows: np.ndarray, view: dict[str, Any], naming: Any
    ) -> Iterator[Found]:
        if isinstance(form, Derived) and form.finish is None and form.names is None:
            for key, part in zip(form.keys or (), form.parts):
                yield from self.items(part, rows, view, _under(key, naming))
        elif isinstance(form, Subgroups) and form.within and self.by_level and form.names is None:
            yield from self._of_levels(form, rows, view_within(form, view), naming)
        else:
            yield form, rows, view, naming, None

    def narrowed(
        self, form: Form, rows: np.ndarray, view: dict[str, Any], naming: Any, sides: Any
    ) -> Item:
        whole = self.dataset if sides is None else self.dataset.with_columns({SIDE: sides.codes})
        if len(rows) < whole.n:
            whole = replace(whole, table=kept_rows(whole.table, rows))
        pair: Any = sides and form
        form = fused(pair) if sides else form
        dataset = narrowing_for(form, whole, view).dataset(whole)
        return Item(form, dataset, rows, naming, pair, sides.within if sides else ())

    def _of_levels(
        self, form: Subgroups, rows: np.ndarray, view: dict[str, Any], naming: Any
    ) -> Iterator[Found]:
        names, codes = levels_of(form, self.dataset)
        own = codes[rows]
        if form.compare is None:
            for level, name in enumerate(names):
                if len(kept := rows[own == level]):
                    yield from self.items(form.part, kept, view, _under(name, naming))
            return
        for later, earlier in pairs_of(form, names):
            both, sides = rows[(own == later) | (own == earlier)], (codes == later).astype(np.int64)
            named = _under(f"{names[later]} vs {names[earlier]}", naming)
            for part, kept, seen, part_naming, inner in self.items(form.part, both, view, named):
                # A comparison of comparisons needs the rows of all four levels, and stays whole.
                if inner is None and len(kept) and np.ptp(sides[kept]):
                    pair = replace(
                        form,
                        parts=[part],
                        within=(),
                        by=SIDE,
                        n_groups={2},
                        control=None,
                        levels=None,
                    )
                    yield pair, kept, seen, part_naming, Sides(sides, form.within)


def _as_it_is(name: str | None) -> str | None:
    return name


def _under(
    key: str, naming: Callable[[str | None], str | None]
) -> Callable[[str | None], str | None]:
    return lambda name: naming(joined_name(key, name))
