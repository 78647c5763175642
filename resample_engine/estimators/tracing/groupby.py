"""`groupby` in a trace. Each level that the data have is a mask."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from .graph import Input, Selection, Step
from .standins import StandIn, is_labelled, stand_in

MOST_LEVELS = 100
"""Each level has its own columns to sum, so with more than this `rp.each` is much the quicker."""

_REDUCTIONS = {"sum", "mean", "var", "std", "sem", "skew", "median", "quantile", "min", "max"}


@dataclass(frozen=True, eq=False)
class GroupBy:
    """A stand-in `_of`, with the rows of each of the `_levels`. `_keys` are the grouped columns."""

    _of: Any
    _keys: list[Hashable]
    _levels: pd.Index
    _rows: list[Selection]

    @classmethod
    def of(cls, x: Any, by: Any, *, observed: bool = True) -> GroupBy:
        graph, given = x.graph, by if isinstance(by, list) else [by]
        keys = [key if isinstance(key, StandIn) else x[key] for key in given]
        rows = x.common_rows(x, *keys)
        if rows is None or not all(isinstance(k.cells, Step) and not k.cells.varies for k in keys):
            x.refuse("this groupby", "Group the rows by columns, or by something made from them.")
        own = graph.positions(rows)
        labels = pd.DataFrame({j: graph.value(key.cells)[own] for j, key in enumerate(keys)})
        levels = labels.groupby(list(labels), observed=observed).size().index
        if len(levels) > MOST_LEVELS:
            x.refuse(f"a groupby with {len(levels):,} levels", "Use rp.each(statistic, by=...).")
        # A sample of rows on disk has every level of a column, but not of what is made from one.
        graph.any_rows &= all(key.cells.function is Input.COLUMN for key in keys)
        each = []
        for level in levels:
            parts = zip(keys, level if len(keys) > 1 else [level])
            masks = [graph.step(np.equal, key.cells, part) for key, part in parts]
            each.append(reduce(graph.narrowed, masks, rows))
        graph.checks.append(graph.step(_same_levels, *(graph.sum(r, 1) for r in (rows, *each))))
        return cls(x, [key for key in given if not isinstance(key, StandIn)], levels, each)

    def __getitem__(self, key: Any) -> GroupBy:
        return replace(self, _of=self._of[key], _keys=[])

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCTIONS or name == "count":
            return lambda *given, **options: self.apply(methodcaller(name, *given, **options))
        if name[0] != "_" and is_labelled(self._of.cells) and name in self._of.columns:
            return self[name]
        raise AttributeError(name, name=name, obj=self._of)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._levels, map(self._of.within, self._rows))

    def get_group(self, level: Any) -> Any:
        return dict(iter(self))[level]

    def size(self) -> Any:
        return self.apply(lambda x: x.shape[0])

    def agg(self, how: Any) -> Any:
        if isinstance(how, list | dict):
            named = how.items() if isinstance(how, dict) else zip(how, how)
            columns = {
                k: (self[k] if isinstance(how, dict) else self).agg(f).cells for k, f in named
            }
            return stand_in(self._of.graph, pd.DataFrame(columns))
        return getattr(self, how)() if isinstance(how, str) else self.apply(how)

    def apply(self, function: Callable[[Any], Any], *, include_groups: bool = False) -> Any:
        x = self._of.having(self._of.cells.drop(self._keys)) if self._keys else self._of
        found = [x.lifted(function(x.within(rows))) for rows in self._rows]
        if any(each.rows is not None for each in found):
            x.refuse("a groupby that keeps the rows", "Reduce each group to numbers.")
        cells = [each.cells for each in found]
        if not is_labelled(cells[0]):
            return stand_in(x.graph, pd.Series(cells, self._levels, object))
        if x.ndim > 1 and cells[0].ndim == 1:
            return stand_in(x.graph, pd.DataFrame(cells, self._levels))
        return stand_in(x.graph, pd.concat(cells, keys=self._levels))


def _same_levels(n: np.ndarray, *counts: np.ndarray) -> np.ndarray:
    """NaN for a resample that lacks a level or has a new one, so that pandas would differ."""
    same = np.all(counts, axis=0) & (np.abs(np.sum(counts, axis=0) - n) < 1e-3)
    return np.where(same, 0.0, np.nan)
