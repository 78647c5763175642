"""What a job needs of its data: its columns, and the labels that sort its rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..formula import Formula
from ..frames import Column, as_column
from .columns import Labels, Role
from .layouts import SAMPLE
from .table import COUNTS, WEIGHTS, Table

# A role is named after its argument, and users pass their clusters as groups=.
STRATA, CLUSTERS = Role("strata"), Role("groups")
DESIGN = STRATA, CLUSTERS, WEIGHTS, COUNTS


MOST_CROSSED = 64
"""A list with more items than this holds labels, and not the names of columns."""


class Names(tuple[Hashable, ...]):
    """The names of columns whose labels are crossed, as opposed to a label for each row."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """How to read the data.

    Attributes
    ----------
    columns
        The columns that the plugin uses, or None for all.
    categorical
        Those of `columns` that the plugin uses only as categories.
    by
        What splits a table into the groups that are compared.
    splitters
        What else splits it into levels, whose sizes may vary: columns, formulas and functions.
    stacked, together
        Whether a tuple's samples share one column, and whether they form pairs.
    strata, groups
        The arguments of those names, for strata and clusters: one or more columns, or an array.
    weights, counts
        The arguments of those names: a column or an array.
    relabel
        Whether repeats of a cluster get new labels even though the plugin uses that column.
    indexed
        Whether the rows keep their pandas index.
    mu, responses
        An amount to take from the first sample, and the columns to take it from.
    allows_missing
        The columns whose missing values the plugin can take.
    """

    columns: Sequence[Hashable] | None = None
    categorical: Sequence[Hashable] = ()
    by: Hashable | Formula | None = None
    splitters: Sequence[Any] = ()
    stacked: bool = False
    together: bool = False
    strata: Any = None
    groups: Any = None
    weights: Any = None
    counts: Any = None
    relabel: bool = False
    indexed: bool = False
    mu: Any = 0.0
    responses: Sequence[Hashable] | None = None
    nan_policy: str = "raise"
    allows_missing: Sequence[Hashable] = ()

    @property
    def kept_gaps(self) -> set[Hashable]:
        """The columns in which a missing value is neither refused nor dropped."""
        labels = self.design_columns
        return set() if self.nan_policy == "omit" else set(self.allows_missing).difference(labels)

    @property
    def by_columns(self) -> tuple[Hashable, ...]:
        if isinstance(self.by, Formula):
            return self.by.predictor_columns
        return () if self.by is None else (self.by,)

    @property
    def named_columns(self) -> list[Hashable] | None:
        """The columns that must be read from a file, or None for all."""
        if self.columns is None:
            return None
        labels = [*self.columns, *self.by_columns, *self.design_columns]
        return [c for c in dict.fromkeys(labels) if not isinstance(c, Role)]

    @property
    def design_columns(self) -> list[Hashable]:
        """The table's columns of strata, clusters, weights and counts."""
        return [label for role in DESIGN for label in self.label_columns(role)]

    @property
    def columns_of_labels(self) -> list[Hashable]:
        """The columns that only tell rows apart, so that a file's are read as they are written."""
        by: Sequence[Hashable] = self.by_columns
        if isinstance(self.by, Formula):
            bare = {term.strip("`") for term in self.by.terms}
            by = [c for c in by if c in bare or c in self.by.categorical_columns]
        sorters = [*self.label_columns(STRATA), *self.label_columns(CLUSTERS)]
        named = [c for c in sorters if isinstance(c, str) and c not in (self.columns or ())]
        return list(dict.fromkeys([*self.categorical, *by, *named]))

    def label_columns(self, role: Role) -> tuple[Hashable, ...]:
        """Return the table's columns for one of `DESIGN`. An array has the role as its label."""
        given = getattr(self, role.name)
        if given is None:
            return ()
        if isinstance(given, str | int | np.integer):
            return (given,)
        crossed = isinstance(given, Names) or _could_be_names(given, str)
        return tuple(given) if crossed and role in (STRATA, CLUSTERS) else (role,)

    def for_data(self, data: Any) -> Request:
        """Return the request with each list settled as names of columns, or as labels of rows.

        Until then, and for data whose columns are not at hand, distinct texts are taken as names.
        """
        lists = {
            k: v for k in ("strata", "groups") if _could_be_names(v := getattr(self, k), str | int)
        }
        if not lists or not isinstance(
            data, pd.DataFrame | pd.Series | Mapping | np.ndarray | Sequence
        ):
            return self
        if isinstance(data, np.ndarray):
            columns: Any = data.dtype.names or range(data.shape[1] if data.ndim == 2 else 0)
        else:
            columns = data if isinstance(data, Mapping) else getattr(data, "columns", ())
        rows = len(next(iter(data.values()), ()) if isinstance(data, Mapping) else data)
        settled: dict[str, Any] = {}
        for option, given in lists.items():
            # Too few texts to be labels are names, of which an error can say which is unknown.
            misspelt = len(columns) and len(given) != rows and _could_be_names(given, str)
            named = misspelt or all(item in columns for item in given)
            settled[option] = Names(given) if named else as_column(given)
        return replace(self, **settled)

    def grouping(self, table: Table) -> Any:
        """Return the label of each row's group, if there are groups to compare."""
        return table.columns.get(SAMPLE) if self.by is None else labels_in(table, self.by)


def _could_be_names(given: Any, kind: Any) -> bool:
    if not (isinstance(given, list) and 0 < len(given) <= MOST_CROSSED):
        return False
    return all(isinstance(item, kind) for item in given) and len(set(given)) == len(given)


def crossed_labels(columns: Sequence[Column]) -> Labels:
    """Return a label for each combination of the columns' values, written as "a, b"."""
    each = [Labels.of(values) for values in columns]
    return each[0] if len(each) == 1 else named_crossing(each)


def named_crossing(each: Sequence[Labels]) -> Labels:
    """Return a label for each combination of the given ones that occurs, with its name."""
    rows = (crossed := Labels.crossing(each)).examples
    names = (np.array([*map(level_name, own.levels)], object)[own.codes[rows]] for own in each)
    return Labels(crossed.codes, np.array([*map(", ".join, zip(*names))], object))


def level_name(level: Any) -> str:
    """Return a level as text. A whole number is written alike in a column of ints or of floats."""
    if isinstance(level, tuple | list):
        return ", ".join(map(level_name, level))
    if isinstance(level, np.datetime64 | datetime):
        return str(pd.Timestamp(level)).removesuffix(" 00:00:00")
    whole = isinstance(level, float | np.floating) and float(level).is_integer()
    return str(int(level)) if whole else str(level)


def labels_in(table: Table, splitter: Any) -> Column:
    """Return each row's label by a column, by a formula's right side, or by a function."""
    if not (callable(splitter) or isinstance(splitter, Formula)):
        return table.column(splitter)
    labels = as_column(table.apply(getattr(splitter, "grouping", splitter)))
    if labels.shape != (len(table),):
        raise InputError(f"The levels have the shape {labels.shape}, not one for each row.")
    return labels
