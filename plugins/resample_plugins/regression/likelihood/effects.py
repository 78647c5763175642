"""How each predictor changes a design, and the equations that report the average effects."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import resample_engine as rs

from ..designs import classes_of
from .equations import Likelihood
from .specification import Specification

Design = Callable[[Any], np.ndarray]


@dataclass(frozen=True, eq=False)
class Effect:
    """A predictor's effect on the `columns` of the design that depend on it.

    Attributes
    ----------
    changes
        Each gives an array like the design. A numeric predictor has one, which is the design's
        derivative. A level has two, which take each row to that level and to the baseline.
    """

    name: str
    columns: np.ndarray
    changes: list[Design]

    @classmethod
    def of(cls, name: str, data: Any, *changes: Design) -> Effect:
        used = np.any([change(data).any(axis=0) for change in changes], axis=0)
        return cls(name, np.flatnonzero(used), list(changes))


def effects_of(design: Design, data: Any, column: Hashable, *, optional: bool) -> list[Effect]:
    """The effects of one predictor. An `optional` one has none if the design does not use it."""
    values = data[column]
    if optional and np.array_equal(design(data), design(_with(data, column, values.iloc[0]))):
        return []
    if pd.api.types.is_numeric_dtype(values) and not values.isin([0, 1]).all():
        spread = float(values.std()) or abs(float(values.iloc[0]))
        slope = partial(_derivative, design, column, spread)
        if np.isfinite(found := slope(data)).all():  # Otherwise the numbers label categories.
            wider = _derivative(design, column, spread, data, 2.0)
            if not found.any() or (np.abs(wider - found) > 0.01 * np.abs(found).max(axis=0)).any():
                raise rs.InputError(
                    f"The prediction changes with {column!r} in steps, so it has no derivative. "
                    "Put the steps in a column of categories, and use that as the predictor."
                )
            return [Effect.of(str(column), data, slope)]
    levels = classes_of(values.to_numpy(), values)
    names = _level_names(design, column, levels)
    [baseline] = [level for level in levels if level not in names]
    to = partial(partial, _to_level, design, column)
    return [Effect.of(name, data, to(level), to(baseline)) for level, name in names.items()]


def _level_names(design: Design, column: Hashable, levels: list[Any]) -> dict[Any, str]:
    """Name each level but the baseline, after its coefficient if it has one."""
    own = [
        name
        for name in getattr(design, "names", ())
        if name.startswith((f"{column}[", f"C({column})", f"C({column},"))
    ]
    named = {
        level: name
        for name in own[::-1]
        for level in levels
        if name.endswith(f"[T.{level}]") and name.count("[T.") == 1
    }
    if named and len(named) == len(levels) - 1:
        return {level: named[level] for level in levels if level in named}
    if set(levels) == {0, 1}:
        return {levels[1]: str(column)}
    return {level: f"{column}[T.{level}]" for level in levels[1:]}


def _with(data: Any, column: Hashable, values: Any) -> Any:
    changed = data.copy(deep=False)
    changed[column] = values
    return changed


def _to_level(design: Design, column: Hashable, level: Any, data: Any) -> np.ndarray:
    return design(_with(data, column, level)) - design(data)


def _derivative(
    design: Design, column: Hashable, spread: float, data: Any, factor: float = 1.0
) -> np.ndarray:
    """Central differences. Steps shrink near 0, where a logarithm or a root bends sharply."""
    x = np.asarray(data[column], float)
    step = np.where(x == 0, spread, np.clip(np.abs(x), 1e-4 * spread, spread))
    step = factor * np.maximum(1e-5 * step, 4 * np.spacing(np.abs(x)))
    above, below = x + step, x - step
    change = design(_with(data, column, above)) - design(_with(data, column, below))
    return change / (above - below)[:, None]


def rows_with(model: Specification, effects: list[Effect], data: Any) -> np.ndarray:
    """The model's rows, followed by each effect's changes to the columns that it has."""
    changes = [change(data)[:, effect.columns] for effect in effects for change in effect.changes]
    return np.hstack([model.rows(data), *changes])


class Averages(Likelihood):
    """A model's equations, which report the weighted means of the rows' effects."""

    def __init__(self, model: Specification, effects: list[Effect], rows: np.ndarray) -> None:
        start = rows.shape[1] - sum(len(each.columns) * len(each.changes) for each in effects)
        x, offset, trials = model.parts(rows[:, : start - 1])
        super().__init__(model.family, model.link, rows[:, start - 1], x, offset, trials)
        # The weights of least squares say how precise a row is, and not how many it stands for.
        self.sizes = trials if trials is not None and "binomial" in model.family.name else 1.0
        self.report = np.zeros((len(effects), len(self.z)))
        self._changes: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in effects]
        for place, effect in enumerate(effects):
            for _ in effect.changes:
                change = rows[:, start : (start := start + len(effect.columns))]
                self._changes[place].append((self.design.back[effect.columns].T, change.T.copy()))
                if not self.design.full_rank:
                    moved = x.copy()
                    moved[:, effect.columns] += change
                    self.report[place] += 0 * self.design.predict(moved, self.start).sum()

    def values(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights = weights * self.sizes
        sums = [np.vecdot(np.where(weights > 0, each, 0), weights) for each in self._rows(thetas)]
        return np.transpose(sums) / weights.sum(axis=1, keepdims=True) + self.report[:, 0]

    def gradient(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.slopes(lambda t: self.values(t[None], weights[None])[0], theta)

    def score_at(
        self, theta: np.ndarray, weights: np.ndarray, null: rs.linalg.Restriction
    ) -> rs.linalg.Score:
        """Each row's score gains its own term of the average, so signs change and no rows move."""
        score = rs.linalg.System.score_at(self, theta, weights, null)
        own = weights * self._own(theta, weights)[:, null.position]
        return replace(score, tested=score.tested + own)

    def influence(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A row moves an average through the coefficients, and as one of its terms."""
        return super().influence(theta, weights) + self._own(theta, weights)

    def _own(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        own = np.vstack(list(self._rows(theta[None]))) - self.values(theta[None], weights[None]).T
        return np.where(weights > 0, own * self.sizes / np.sum(weights * self.sizes), 0).T

    def _rows(self, thetas: np.ndarray) -> Iterator[np.ndarray]:
        """Each effect in each row, B × n."""
        eta, mean = self.eta(thetas), self.link.inverse
        slope = self.link.slope(eta)
        for changes in self._changes:
            first, *baseline = (thetas @ back @ change for back, change in changes)
            yield mean(eta + first) - mean(eta + baseline[0]) if baseline else slope * first
