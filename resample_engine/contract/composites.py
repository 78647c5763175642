"""The forms of statistics that are made of other statistics, all on the same resamples."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..formula import Formula
from .forms import Form


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Composite(Form):
    """What `Derived` and `Subgroups` share. Their columns and groups follow from their `parts`."""

    parts: Sequence[Form] = ()

    needs_finish = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.parts or not all(isinstance(part, Form) for part in self.parts):
            raise InputError(f"rs.{type(self).__name__} needs one or more forms as its parts.")
        said = {
            name: any(getattr(part, name) for part in self.parts) for name in ("grows", "ordered")
        }
        vars(self).update(said, **self._reading())

    def _reading(self) -> dict[str, Any]:
        """The fields that say how the data are read."""
        raise NotImplementedError

    @property
    def needs_all_rows(self) -> bool:
        return any(part.needs_all_rows for part in self.parts)

    @property
    def has_items(self) -> bool:
        """Whether the values are those of smaller statistics, as they stand or in contrasts."""
        raise NotImplementedError

    @property
    def n_contrasts(self) -> int:
        """How many contrasts the statistic has within one another."""
        return max(getattr(part, "n_contrasts", 0) for part in self.parts)

    def unusable_fields(self) -> dict[str, str]:
        own = "features", "prepare", "classical_pvalue", "permuted", "exchangeable", "impose_null"
        unusable = dict.fromkeys(own, "that belongs to its parts")
        if callable(self.null_value):
            unusable["null_value"] = "a function for that belongs to its parts. Give a number"
        return unusable

    def _columns(self, *others: Hashable) -> dict[str, Any]:
        """The parts' columns and `others`. A column is a category only if no part measures it."""
        measured = {c for p in self.parts for c in p.columns or () if c not in p.categorical}
        labels = [*(c for part in self.parts for c in part.categorical), *others]
        categorical = [c for c in dict.fromkeys(labels) if c not in measured]
        if any(part.columns is None for part in self.parts):
            return {"columns": None, "categorical": categorical}
        used = [c for part in self.parts for c in (*(part.columns or ()), *columns_of(part.by))]
        return {"columns": list(dict.fromkeys([*used, *others])), "categorical": categorical}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Derived(Composite):
    """A function of other statistics.

    `finish(*parts)` gets a batch of each part's values: B numbers for a part with one value, and a
    B × k DataFrame for any other. It returns B values, B × k, a dict or a DataFrame.

    Attributes
    ----------
    keys
        A name for each part. Without a `finish`, the values are the parts' own, under these names.

    Examples
    --------
    >>> import resample_engine as rs
    >>> parts = [rs.as_form("std"), rs.as_form("mean")]
    >>> rs.evaluate([2, 4, 6], rs.Derived(parts=parts, finish=lambda std, mean: std / mean))
    0.5
    """

    keys: Sequence[str] | None = None

    @property
    def has_items(self) -> bool:
        return self.finish is None and self.names is None

    def _reading(self) -> dict[str, Any]:
        if self.finish is None and len(set(self.keys or ())) != len(self.parts):
            raise InputError("rs.Derived needs a finish, or a different key for each of its parts.")
        # Groups keep their sizes if all the parts compare the same ones.
        first, shared = self.parts[0], len({_terms(part.by) for part in self.parts}) == 1
        by = first.by if shared and not (first.by is not None and first.paired) else None
        bare = [
            part for part in self.parts if by is not None or (part.columns, part.by) == (None, None)
        ]
        counts = [part.n_groups for part in bare if part.n_groups is not None]
        pairings = [part.paired for part in bare if part.paired is not None]
        return self._columns() | {
            "by": by,
            "n_groups": counts[0] if counts else None,
            "paired": pairings[0] if pairings else None,
        }

    @property
    def splitters(self) -> tuple[Any, ...]:
        own = [part.by for part in self.parts if self.by is None and part.by is not None]
        return (*own, *(each for part in self.parts for each in part.splitters))

    def unusable_fields(self) -> dict[str, str]:
        return super().unusable_fields() | {"standard_error": "that follows from its parts'"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Subgroups(Composite):
    """One statistic, the only one of `parts`, within each level, or compared between the levels.

    The levels are those of `within`, and their sizes vary between resamples. Without `within` they
    are the groups of `by`, or a tuple's samples, which keep their sizes.

    Attributes
    ----------
    within
        What splits the table: columns, or functions that give a label for each row of the data.
    levels
        The only levels that are wanted.
    compare
        `compare(a, b)` sets the values of a level against those of an earlier one, element by
        element. `standard_error(a, b, error_a, error_b)` is then the comparison's standard error.
    control
        The level that each other is compared with. By default, every earlier one.

    Examples
    --------
    >>> import resample_engine as rs
    >>> table = {"g": ["a", "a", "b"], "y": [1, 3, 8]}
    >>> rs.evaluate(table, rs.Subgroups(parts=[rs.as_form("mean")], within=["g"])).to_dict()
    {'a': 2.0, 'b': 8.0}
    """

    within: Sequence[Any] = ()
    levels: Sequence[Hashable] | None = None
    compare: Callable[[Any, Any], Any] | None = None
    control: Hashable | None = None

    @property
    def has_items(self) -> bool:
        return bool(self.within) and self.names is None

    @property
    def n_contrasts(self) -> int:
        return super().n_contrasts + bool(self.within and self.compare)

    def _reading(self) -> dict[str, Any]:
        if len(self.parts) != 1 or isinstance(self.within, str):
            raise InputError("rs.Subgroups takes a list of one part, and a list as `within`.")
        if self.is_bare:
            return {"columns": self.by.columns} if isinstance(self.by, Formula) else {}
        reading = self._columns(*(c for each in (*self.within, self.by) for c in columns_of(each)))
        return reading | {"columns": None} if any(map(_is_function, self.within)) else reading

    @property
    def part(self) -> Form:
        return self.parts[0]

    @property
    def is_bare(self) -> bool:
        """Whether the part gets bare values: a tuple's samples, or the response of a formula."""
        return not self.within and (self.by is None or isinstance(self.by, Formula))

    @property
    def splitters(self) -> tuple[Any, ...]:
        own = () if self.part.by is None else (self.part.by,)
        return (*self.within, *own, *self.part.splitters)

    def unusable_fields(self) -> dict[str, str]:
        unusable = super().unusable_fields() | {"finish": "put it inside an rs.Derived"}
        if self.within:
            unusable |= {"by": "its levels are those of `within`"}
        if self.compare is None:
            unusable |= dict.fromkeys(("control", "standard_error"), "that needs `compare`")
        return unusable


def columns_of(splitter: Any) -> tuple[Hashable, ...]:
    """The columns that a column's name or a formula splits rows by. A function names none."""
    if isinstance(splitter, Formula):
        return splitter.predictor_columns
    return () if splitter is None or _is_function(splitter) else (splitter,)


def _is_function(splitter: Any) -> bool:
    return callable(splitter) and not isinstance(splitter, Formula)


def _terms(by: Any) -> Hashable:
    return tuple(by.terms) if isinstance(by, Formula) else (by,)
