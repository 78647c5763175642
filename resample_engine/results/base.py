"""What every result has: its notes, views, plots and file, and the way back to its run."""

from __future__ import annotations

import dataclasses
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import pandas as pd

from ..arrays import read_only
from ..caching import cached_property
from ..errors import InputError, check_choice, check_count
from . import plots
from .table import MOST_ROWS, TextTable, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Picture = Mapping[str, np.ndarray]
SAVED_POINTS = 2000


class Origin(Protocol):
    """The run that made a result, with its data."""

    def resample(self, i: int, name: str | None = None) -> Any: ...
    def extend(self, result: Any, n: int) -> Any: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(ABC):
    """The base of all results.

    A subclass is a dataclass with the same options. Its fields are what a file holds, and it
    computes everything else when first asked. A field that is costly may be given as a function.

    Attributes
    ----------
    title, details
        What was run, and on what.
    names
        The names of the statistic's values.
    scalar
        Whether attributes are floats, or Series by name.
    seed
        Repeats the run.
    remarks
        The method's own notes.
    origin
        None for a result that was opened from a file.
    route
        The way that the replicates were computed, such as "sums". It is "rows" where each resample
        was built and evaluated, and None in a file that does not say.
    picture
        Data for further plots: ``fitted`` and ``residuals``; or ``at``, ``x`` and ``y`` for a
        curve, with the axes' names as ``labels``.
    """

    title: str
    details: str
    names: tuple[str, ...]
    scalar: bool
    seed: int
    remarks: tuple[str, ...] = ()
    origin: Origin | None = None
    route: str | None = None
    picture: Callable[[], Picture] | Picture | None = None

    def __post_init__(self) -> None:
        for name, value in self.__dict__.items():
            if isinstance(value, np.ndarray):
                self.__dict__[name] = read_only(value)

    @property
    @abstractmethod
    def n_resamples(self) -> int:
        """The number of replicates that were run."""

    @property
    @abstractmethod
    def n_failed(self) -> int:
        """The number of replicates with a value that could not be computed."""

    @abstractmethod
    def _columns(self) -> dict[str, Any]:
        """The columns of `to_frame()` after ``name``."""

    @abstractmethod
    def _table(self) -> TextTable:
        """The summary that is printed."""

    @abstractmethod
    def _plots(self) -> plots.Kinds:
        """How to draw each kind of plot, the default first."""

    def _notes(self) -> list[str]:
        """What the reader should know, beyond the method's remarks."""
        return []

    @property
    def notes(self) -> list[str]:
        """Sentences about anything that was dropped, replaced or is in doubt."""
        return [*self.remarks, *self._notes()]

    def to_frame(self) -> pd.DataFrame:
        """A table with one row for each value."""
        return pd.DataFrame({"name": list(self.names), **self._columns()}, copy=True)

    def plot(self, ax: Axes | None = None, kind: str | None = None) -> Axes:
        """Draw the result on `ax`, or on a new figure, and return the axes.

        An unknown `kind` is refused with a list of those that this result has.
        """
        kinds = self._plots() | plots.diagnostics(self._field("picture") or {})
        draw = kinds[next(iter(kinds)) if kind is None else check_choice("kind", kind, kinds)]
        ax = plots.new_axes() if ax is None else ax
        draw(ax)
        plots.set_title(ax, self.title)
        return ax

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to one file, which `open_result` reads without the data or plugin."""
        from .storage import write

        write(path, type(self), self._stored())

    def resample(self, i: int, name: str | None = None) -> Any:
        """Rebuild replicate `i`, counted from 0, in the form of the data that were passed in.

        A test of a regression's coefficients needs the coefficient's `name`.
        """
        origin = self._origin("rebuild a resample")
        if name is not None:
            check_choice("name", name, self.names)
        return origin.resample(check_count("i", i, 0, self.n_resamples - 1), name)

    def extend(self, n: int) -> Self:
        """A new result with `n` more replicates. Only those are computed."""
        n = check_count("n", n)
        return self if self._complete else self._origin("be extended").extend(self, n)

    def __repr__(self) -> str:
        return self._table().text(self.title, self.notes)

    def _repr_html_(self) -> str:
        return self._table().html(self.title, self.notes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle with the origin, unless it holds something that cannot be pickled."""
        from ..scheduler.shipping import dumps

        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        live = {
            name: value for name, value in fields.items() if name == "origin" or callable(value)
        }
        try:
            packed = dumps(live)
        except Exception:  # a user's object may raise anything
            return _unpickle, (type(self), self._stored(), pickle.dumps({}))
        return _unpickle, (type(self), fields | dict.fromkeys(live), packed)

    @property
    def _complete(self) -> bool:
        """Whether there are no more replicates to be had."""
        return False

    def _origin(self, action: str) -> Origin:
        if self.origin is None:
            raise InputError(
                f"This result has no data, so it cannot {action}. It was opened from a file, or "
                f"unpickled without its plugin. Run the call again with seed={self.seed}."
            )
        return self.origin

    def _field(self, name: str) -> Any:
        """A field's value. One that was given as a function is computed now, once."""
        value = self.__dict__[name]
        if callable(value):
            value = value()
            self.__dict__[name] = read_only(value) if isinstance(value, np.ndarray) else value
        return self.__dict__[name]

    def _available(self, name: str) -> Any:
        """A field's value, or None if computing it is refused."""
        try:
            return self._field(name)
        except InputError:
            return None

    def _stored(self) -> dict[str, Any]:
        """The fields as plain data."""
        names = [field.name for field in dataclasses.fields(self) if field.name != "origin"]
        fields = {name: self._available(name) for name in names}
        if fields["picture"] is not None:
            fields["picture"] = plots.thin(fields["picture"], SAVED_POINTS)
        return fields

    def _by_name(self, values: Any) -> Any:
        """One number for each name, as a float or a new Series."""
        if self.scalar:
            return float(values[0])
        return pd.Series(np.array(values, dtype=float), index=self._index.copy(), copy=False)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(list(self.names))

    @property
    def _most_rows(self) -> int:
        """How many values the table shows. It leaves out none that the call listed as `terms`."""
        return len(self.names) if "terms=" in self.title else MOST_ROWS

    def _run_line(self, unit: str = "resamples", run: str = "") -> str:
        """The line under the title. A `run` that is not random says so in its own words."""
        run = run or f"{self.n_resamples:,} {unit}, seed {self.seed}"
        return "; ".join(filter(None, [self.details, run]))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReplicatedResult(Result):
    """A result with `replicates`, B by k, in which NaN marks a value that failed."""

    replicates: np.ndarray

    @property
    def n_resamples(self) -> int:
        return len(self.replicates)

    @cached_property
    def n_failed(self) -> int:
        defined = self.replicates[:, ~self._undefined] if self._undefined.any() else self.replicates
        return int(np.isnan(defined.max(axis=1, initial=0)).sum())  # max keeps a NaN

    @property
    @abstractmethod
    def _undefined(self) -> np.ndarray:
        """Whether each value is undefined on the data as given."""

    @property
    def _failing(self) -> np.ndarray:
        """Whether each value failed in some replicate."""
        return np.isnan(self.replicates.max(axis=0))  # type: ignore[no-any-return]

    def _notes(self) -> list[str]:
        notes = []
        if undefined := self._listing(self._undefined):
            notes.append(
                f"The data as given do not define {undefined}, so the results there are NaN. "
                "The usual causes are a constant column, and a term that others absorb. "
                "The other values are not affected."
            )
        if self.n_failed:
            failing = self._listing(self._failing & ~self._undefined)
            notes.append(
                f"In {self.n_failed:,} of {self.n_resamples:,} replicates a value could not be "
                f"computed ({failing}). Each value's results use only the replicates in which it "
                "was computed."
            )
        return notes

    def _listing(self, chosen: Any) -> str:
        """The names for which `chosen` is true, for a sentence."""
        return listing([name for name, flag in zip(self.names, chosen, strict=True) if flag])


def _unpickle(result_class: type[Result], fields: dict[str, Any], live: bytes) -> Result:
    return result_class(**fields | pickle.loads(live))
