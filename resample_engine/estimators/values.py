"""From whatever a statistic returns to an array of float64, with a name for each value."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..contract.forms import Form
from ..errors import InputError

Arguments = tuple[Any, ...]
"""What a form's `finish` is called with."""


@dataclass(frozen=True)
class Values:
    """The values of a statistic, as it returned them on the data.

    Attributes
    ----------
    keys
        Its own labels, if it returned a dict or a Series. Replicates are matched to them.
    """

    names: tuple[str, ...]
    scalar: bool
    keys: tuple[Hashable, ...] | None = None

    @classmethod
    def of(cls, output: Any, form: Form, columns: Sequence[Hashable], *, batch: bool) -> Values:
        """Name the values of `output`. `columns` will do if there is one value for each."""
        if output is None:
            raise InputError(f"{form.name} gave no value on the data: it returned None.")
        if (labelled := _labelled(output, batch)) is not None:
            names, keys = labelled.keys(), tuple(labelled.keys())
            count = len(keys)
        else:
            shape, keys = _numbers(output).shape[batch:], None
            count = math.prod(shape)
            if count == 1 and form.names is None:
                return cls((form.name,), True)
            places = (", ".join(map(str, place)) for place in np.ndindex(shape))
            names = getattr(output, "_fields", columns if len(columns) == count else places)
        names = tuple(map(str, names if form.names is None else form.names))
        if len(names) != count or len(set(names)) != count or not count:
            raise InputError(
                f"{form.name} returned {count} values, which need as many distinct names, but has "
                f"{list(names[:10])}."
            )
        return cls(names, False, keys)

    def under(self, key: str) -> list[str]:
        """Return the names that the values have under `key`. An only value takes the key."""
        return [key] if self.scalar else [f"{key}: {name}" for name in self.names]

    def one(self, output: Any) -> np.ndarray:
        """k values. None, or a label that is absent, is a value that failed.

        They are a copy, since a function may return the same array every time.
        """
        if output is None:
            return np.full(len(self.names), np.nan)
        return self._checked(self._matched(output, batch=False), 1)[0].copy()

    def many(self, output: Any, count: int) -> np.ndarray:
        """count × k values."""
        values = self._matched(output, batch=True)
        if len(values) != count if values.ndim else count > 1:
            raise InputError(
                f"The statistic returned the shape {values.shape} for a batch of {count} "
                "resamples. It must return a row for each."
            )
        return self._checked(values, count)

    def _matched(self, output: Any, *, batch: bool) -> np.ndarray:
        if self.keys is None or (labelled := _labelled(output, batch)) is None:
            return _numbers(output)
        if tuple(labelled.keys()) != self.keys:
            if extra := set(labelled.keys()).difference(self.keys):
                raise InputError(f"The statistic returned {extra}, which it did not on the data.")
        elif isinstance(labelled, pd.Series | pd.DataFrame):
            return _numbers(labelled)
        elif not batch and all(isinstance(value, float) for value in labelled.values()):
            return np.array([*labelled.values()])
        found = [_numbers(labelled.get(key, np.nan)).ravel() for key in self.keys]
        return np.stack(np.broadcast_arrays(*found), axis=1)

    def _checked(self, values: np.ndarray, count: int) -> np.ndarray:
        if values.size != count * len(self.names):
            raise InputError(
                f"The statistic returned {values.size // count} values here, but "
                f"{len(self.names)} on the data. It must always return as many."
            )
        return values.reshape(count, -1)


@dataclass(frozen=True, eq=False)
class Outputs:
    """What is computed of each resample: its values, and sometimes then their standard errors."""

    functions: tuple[Callable[..., Any], ...]
    values: Values

    @property
    def width(self) -> int:
        return len(self.functions) * len(self.values.names)

    def __call__(self, arguments: Arguments, count: int) -> np.ndarray:
        """The outputs of a batch of `count` resamples: count × width."""
        found = [self.values.many(function(*arguments), count) for function in self.functions]
        return np.hstack(found) if len(found) > 1 else found[0]


def _labelled(output: Any, batch: bool) -> Any:
    return output if isinstance(output, Mapping | (pd.DataFrame if batch else pd.Series)) else None


def _numbers(output: Any) -> np.ndarray:
    if type(output) is np.ndarray and output.dtype == np.float64:
        return output
    if isinstance(output, np.ma.MaskedArray):
        output = np.ma.filled(output.astype(float), np.nan)
    elif isinstance(output, pd.Series | pd.DataFrame) or output is pd.NA:
        output = np.nan if output is pd.NA else output.to_numpy()
        if np.asarray(output).dtype == object:
            output = np.where(pd.isna(output), np.nan, output)
    try:
        values = np.asarray(output)
        if values.dtype.kind in "biufO":
            return values.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        f"The statistic returned {repr(output)[:60]}. It must return a real number, or an array, "
        "a dict or a Series of them."
    )
