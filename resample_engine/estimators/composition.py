"""How a composed statistic's values follow from those of its parts, and what they are called.

Each step maps the parts' outputs to an array of resamples × levels × outputs × values. The levels
are those of the steps around it, and the outputs are the values and perhaps their standard errors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ..contract.composites import Subgroups
from ..errors import InputError, unknown
from .values import Values


def joined_name(key: str, name: str | None) -> str:
    """The name of a value under `key`. An only value, which has no name, takes the key."""
    return key if name is None else f"{key}: {name}"


def names_of(values: Values) -> list[str | None]:
    return [None] if values.scalar else [*values.names]


def pairs_of(form: Subgroups, levels: Sequence[str]) -> list[tuple[int, int]]:
    """Each compared level, with the earlier one or the control that it is set against."""
    if len(levels) < 2:
        raise InputError(f"{form.name} needs two or more levels, but the data have {list(levels)}.")
    if form.control is None:
        return [(b, a) for a in range(len(levels)) for b in range(a + 1, len(levels))]
    control = level_among(form.control, levels, "control")
    return [(b, control) for b in range(len(levels)) if b != control]


def level_name(level: Any) -> str:
    """A level as text. A whole number is written alike whether its column holds ints or floats."""
    if isinstance(level, tuple | list):
        return ", ".join(map(level_name, level))
    if isinstance(level, np.datetime64 | datetime):
        return str(pd.Timestamp(level)).removesuffix(" 00:00:00")
    whole = isinstance(level, float | np.floating) and float(level).is_integer()
    return str(int(level)) if whole else str(level)


def level_among(level: Any, levels: Sequence[str], what: str) -> int:
    if (name := level_name(level)) not in levels:
        raise unknown(what, level, levels)
    return levels.index(name)


@dataclass(frozen=True, eq=False)
class Step:
    """This base class gives the outputs of the part at `index` as they are."""

    values: Values
    index: int = 0

    def __call__(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return parts[self.index]

    @property
    def passes_errors(self) -> bool:
        """Whether it has standard errors if its parts do."""
        return True

    def null(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Its values under the null hypothesis, from those of the parts."""
        return self(parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class SideBySide(Step):
    steps: list[Step]

    @classmethod
    def of(cls, keys: Sequence[str], steps: list[Step]) -> SideBySide:
        names = [
            joined_name(key, name) for key, s in zip(keys, steps) for name in names_of(s.values)
        ]
        return cls(Values(tuple(names), False), steps=steps)

    def __call__(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([step(parts) for step in self.steps], axis=3)

    @property
    def passes_errors(self) -> bool:
        return all(step.passes_errors for step in self.steps)

    def null(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([step.null(parts) for step in self.steps], axis=3)


@dataclass(frozen=True, eq=False, kw_only=True)
class Applied(Step):
    """A user's `function` of the values of other steps."""

    function: Callable[..., Any]
    steps: list[Step]

    def __call__(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return self._of([step(parts) for step in self.steps])

    @property
    def passes_errors(self) -> bool:
        return False

    def null(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return self._of([step.null(parts) for step in self.steps])

    def _of(self, outputs: list[np.ndarray]) -> np.ndarray:
        count, levels = outputs[0].shape[:2]
        returned = called(self.function, self.steps, outputs)
        return self.values.many(returned, count * levels).reshape(count, levels, 1, -1)


@np.errstate(all="ignore")
def called(function: Callable[..., Any], steps: list[Step], outputs: list[np.ndarray]) -> Any:
    """What `function` returns when each resample and level is one row of its batches."""
    batches = []
    for step, own in zip(steps, outputs):
        values = np.array(own[:, :, 0]).reshape(-1, own.shape[3])
        names = pd.Index(step.values.names, dtype=object)
        batches.append(
            values[:, 0] if step.values.scalar else pd.DataFrame(values, columns=names, copy=False)
        )
    return function(*batches)


@dataclass(frozen=True, eq=False, kw_only=True)
class ByLevel(Step):
    """The values of `step` in each of `count` levels, or their comparisons between `pairs`."""

    step: Step
    count: int
    compare: Callable[..., Any] | None
    error: Callable[..., Any] | None
    pairs: list[tuple[int, int]]

    @classmethod
    def of(cls, form: Subgroups, levels: list[str], step: Step) -> ByLevel:
        pairs = [] if form.compare is None else pairs_of(form, levels)
        keys = [f"{levels[b]} vs {levels[a]}" for b, a in pairs] or levels
        names = tuple(joined_name(key, name) for key in keys for name in names_of(step.values))
        values = Values(names, False)
        if pairs and form.n_groups == {2}:  # The one comparison needs no name of its own.
            values = Values(
                (form.name,) if step.values.scalar else step.values.names, step.values.scalar
            )
        return cls(
            values,
            step=step,
            count=len(levels),
            compare=form.compare,
            error=form.standard_error,
            pairs=pairs,
        )

    def __call__(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return self._of(self.step(parts))

    @property
    def passes_errors(self) -> bool:
        return self.step.passes_errors and (self.compare is None or self.error is not None)

    def null(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """A comparison's null hypothesis is that the two values are equal, whatever they are."""
        inner = self.step.null(parts)
        return self._of(inner if self.compare is None else np.ones_like(inner))

    @np.errstate(all="ignore")
    def _of(self, inner: np.ndarray) -> np.ndarray:
        inner = inner.reshape(len(inner), -1, self.count, *inner.shape[2:])
        if self.compare is not None:
            later, earlier = (inner[:, :, list(side)] for side in zip(*self.pairs))
            outputs = [self.compare(later[:, :, :, 0], earlier[:, :, :, 0])]
            if inner.shape[3] > 1 and self.error is not None:
                sides = [side[:, :, :, output] for output in (0, 1) for side in (later, earlier)]
                outputs.append(self.error(*sides))
            inner = np.stack(outputs, axis=3)
        return inner.swapaxes(2, 3).reshape(*inner.shape[:2], inner.shape[3], -1)
