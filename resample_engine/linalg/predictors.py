"""Models with a linear predictor, and the coordinates in which their fits keep their digits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .conditioning import Coordinates, Regression
from .newton import NEAR, inverses
from .qr import Factored, estimable, predicted
from .systems import System

WILD = 1e3
"""A standardised entry above this can swamp the cross-products of the other rows."""


@dataclass(frozen=True, eq=False)
class Conditioned:
    """Columns that span a design, whatever its offsets and units, and however collinear it is.

    Attributes
    ----------
    columns
        rank × n: the new columns, each as a row.
    sizes
        The largest magnitude in each of them.
    back
        p × rank: from coefficients of the new columns to one solution in the design's own.
    """

    columns: np.ndarray
    sizes: np.ndarray
    back: np.ndarray
    _coordinates: Coordinates
    _mixing: np.ndarray | None
    _null: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Conditioned:
        """Standardise the columns of `x`, and orthogonalise them unless that is needless."""
        x = np.asfortranarray(x)
        coordinates = Coordinates.of(Regression(x, np.zeros(1)), "the design")
        columns = coordinates.design(x).T
        sizes, back = _sizes(columns), coordinates.report
        few = np.ascontiguousarray(columns[:, :: len(x) // max(1000, 4 * len(columns)) + 1])
        if sizes.max() < WILD and any(
            np.isfinite(inverses((some @ some.T)[None], 1e4)).all() for some in (few, columns)
        ):
            return cls(columns, sizes, back, coordinates, None, back[:, :0])
        factored = Factored.of(columns.T)
        mixing = factored.inverse * len(x) ** 0.5
        columns = np.ascontiguousarray(mixing.T @ columns)
        return cls(columns, _sizes(columns), back @ mixing, coordinates, mixing, factored.null)

    @property
    def report(self) -> np.ndarray:
        """`back`, with a row of NaN for each coefficient that the design does not determine."""
        return np.where(estimable(self._coordinates.report, self._null)[:, None], self.back, np.nan)

    @property
    def constant(self) -> np.ndarray:
        """The coefficients of the new columns that come nearest to 1 in every row."""
        if self._mixing is not None:
            return self.columns.mean(axis=1)
        if self._coordinates.constant:
            return np.eye(1, len(self.columns))[0]
        return np.linalg.solve(self.columns @ self.columns.T, self.columns.sum(axis=1))

    @property
    def full_rank(self) -> bool:
        return not self._null.size

    def predict(self, x: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Rows of the design times the coefficients, or NaN where those do not determine it."""
        coordinates, mixing = self._coordinates, self._mixing
        if mixing is None and (np.abs(coordinates.centre) < WILD * coordinates.scale).all():
            return x @ (self.back @ theta)
        return predicted(
            coordinates.design(x), theta if mixing is None else mixing @ theta, self._null
        )


class LinearPredictor(System):
    """The equations of a concave log-likelihood that depends on θ through a `design` times θ.

    The reach of a step is the most that it moves any row's linear predictor, in steps of `unit`.
    """

    concave = True
    unit = 1.0

    def __init__(self, design: Conditioned) -> None:
        self.design, self.report = design, design.report
        self.start = np.zeros(len(design.columns))
        self.jacobian_cost = 1 + len(design.columns) / 5

    def reach(self, steps: np.ndarray) -> np.ndarray:
        reach = np.abs(steps) @ self.design.sizes / self.unit
        if (far := reach > NEAR).any():  # Below that, the bound serves as well as a pass.
            reach[far] = _sizes(steps[far] @ self.design.columns) / self.unit
        return reach


def _sizes(rows: np.ndarray) -> np.ndarray:
    return np.maximum(rows.max(axis=1), -rows.min(axis=1))
