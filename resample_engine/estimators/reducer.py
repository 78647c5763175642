"""The part of an estimator that works from column sums."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..contract.forms import Form
from ..data.table import Table
from ..errors import InputError
from .values import Arguments, Outputs

MOST_PRODUCTS = 2000
"""With more cross-products than this for each row, it is quicker to multiply each resample out."""

STEP = 1e-4
"""A central difference steps by this share of a sum's standard error. Its own error, and that of
rounding, are then both near 1e-8."""


def read_features(form: Form, table: Table) -> np.ndarray:
    """The form's features of `table`, n × m in float64."""
    if form.features is None:
        return table.numbers(table.measured)
    with np.errstate(all="ignore"):
        features = table.apply(form.features)
    if getattr(form, "allows_missing", ()):
        return np.asarray(features, np.float64).reshape(len(table), -1)
    return checked_matrix(features, len(table), f"features of {form.name}")


def checked_matrix(values: Any, n: int, what: str) -> np.ndarray:
    """`values` as n rows of finite floats. An error calls them `what`."""
    try:
        matrix = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers: {error}.") from error
    if matrix.ndim not in (1, 2) or len(matrix) != n:
        raise InputError(f"The {what} have the shape {matrix.shape}, not one row for each of {n}.")
    if not (finite := np.isfinite(matrix)).all():
        bad = ~finite.reshape(n, -1).all(axis=1)
        raise InputError(
            f"The {what} are infinite or undefined in {bad.sum()} rows, "
            f"first in row {bad.argmax()}."
        )
    return matrix.reshape(n, -1)


def spread_out(features: np.ndarray, groups: np.ndarray | None, count: int) -> np.ndarray:
    """The features with columns of its own for each group, which are 0 in the other rows."""
    if groups is None:
        return features
    apart = np.zeros((len(features), count, features.shape[1]))
    apart[np.arange(len(features)), groups] = features
    return apart.reshape(len(features), -1)


@dataclass(frozen=True, eq=False)
class Reducer:
    """Turns rows into `width` features, and the features' sums into the arguments of `finish`.

    It holds no rows, so it is cheap to send to a worker. This base class serves `rs.Sums`.
    """

    form: Form
    width: int

    @property
    def too_wide(self) -> bool:
        """Whether it has so many cross-products that working from a resample's rows is quicker."""
        return False

    def read(self, table: Table) -> np.ndarray:
        """The matrix that `features` takes."""
        return read_features(self.form, table)

    def features(self, matrix: np.ndarray) -> np.ndarray:
        """What is summed of each row."""
        return matrix

    def summed(self, stack: np.ndarray, members: np.ndarray) -> np.ndarray:
        """The sums of a stack of B matrices, by G × n indicators of groups: B × G × width."""
        features = self.features(stack.reshape(-1, stack.shape[2]))
        return members @ features.reshape(*stack.shape[:2], -1)

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray | bool]:
        """What `finish` takes, from B × G × m sums and B × G sizes, and where the sums cancel."""
        grouped = self.form.n_groups is not None or self.form.by is not None
        return ((sums, n) if grouped else (sums[:, 0], n[:, 0])), False

    @np.errstate(all="ignore")
    def evaluate(self, outputs: Outputs, sums: np.ndarray, n: np.ndarray) -> np.ndarray:
        """The `outputs` of a batch of sums. A row is all NaN where the sums cannot be trusted."""
        if self.width > 1024:
            np.setbufsize(1024)  # Longer rows are broadcast without a copy. errstate resets it.
        arguments, suspect = self.arguments(sums, n)
        values = outputs(arguments, len(sums))
        if np.count_nonzero(suspect):
            return np.where(np.reshape(suspect, (-1, 1)), np.nan, values)
        return values

    def extended(self) -> Reducer:
        """The reducer for standard errors and classical p-values. Its features begin with these."""
        return self

    def of_column(self, j: int, count: int) -> tuple[Reducer, np.ndarray] | None:
        """The reducer of column `j` of `count` alone, and the places of its features."""
        plain = type(self) is Reducer and self.width == count
        return (Reducer(self.form, 1), np.array([j])) if plain else None

    def slopes(
        self, outputs: Outputs, sums: np.ndarray, n: np.ndarray, spreads: np.ndarray
    ) -> np.ndarray:
        """How each value changes with each group's sums and its size: B × k × G × (m + 1).

        A unit's influence is these slopes times its own sums, which is the delta method. They are
        found by central differences, in steps that follow `spreads`, the sums' standard errors.
        """
        point = np.concatenate([sums, n[..., None]], axis=2)
        slopes = np.zeros((len(sums), outputs.width, *point.shape[1:]))
        for place, spread in np.ndenumerate(spreads):
            if spread:
                step = np.zeros(point.shape[1:])
                step[place] = STEP * spread
                above, below = (
                    outputs(self.arguments(end[..., :-1], end[..., -1])[0], len(sums))
                    for end in (point + step, point - step)
                )
                slopes[(..., *place)] = (above - below) / (2 * STEP * spread)
        return slopes

    def influence(self, outputs: Outputs, terms: np.ndarray) -> Influence:
        """The influence of units whose own sums and sizes are `terms`.

        `terms` is units × G × (m + 1), or a stack of B such if the replicates' responses differ.
        """
        with np.errstate(all="ignore"):
            spreads = np.linalg.norm(terms, axis=-3).reshape(-1, *terms.shape[-2:]).max(axis=0)
        columns = terms.reshape(*terms.shape[:-2], -1).mT

        def effects(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
            slopes = self.slopes(outputs, sums, n, spreads)
            return slopes.reshape(*slopes.shape[:2], -1) @ columns

        return effects


Influence = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the sums and sizes of B resamples to each unit's effect on each value: B × k × units."""
