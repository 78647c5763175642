"""Least squares in a trace, from the whitened sums that `rs.Linear` takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...contract.models import Linear
from ...data.reading import read
from ...data.request import Request
from ...kernels.least_squares import products
from ...linalg.conditioning import Regression
from ...linalg.summed import Whitening
from ..linear import LinearEstimator
from .graph import Step, floats, varies
from .standins import stand_in

_OF_MATRIX = Linear(
    name="the least squares of a traced function",
    target=None,
    features=lambda matrix: matrix[:, :-1],
    response=lambda matrix: matrix[:, -1],
)


def least_squares(design: list[Any], response: Any) -> Any:
    """The stand-in for the coefficients, given those for the columns."""
    graph, rows = response.graph, response.common_rows(*design, response)
    cells = [column.cells for column in (*design, response)]
    if any(map(varies, cells)):
        response.refuse("a fit to columns that rest on a reduction", "Fit the plain columns.")
    matrix = np.column_stack([graph.selected(rows, cell) for cell in cells])
    whitening = LinearEstimator(_OF_MATRIX, read(matrix, Request())).whitening
    if whitening is None:
        response.refuse("a fit whose columns are collinear", "Leave out the redundant columns.")
    assert whitening is not None
    # Columns that add up to an intercept in these rows might not do so in others.
    graph.any_rows &= not (
        whitening.coordinates.constant and all(isinstance(c, Step) for c in cells[:-1])
    )
    block = graph.step(_products, whitening, *cells)
    sums = [graph.sum(rows, graph.step(_column, block, j)) for j in range(whitening.width)]
    fitted = graph.step(_coefficients, whitening, graph.sum(rows, 1), *sums)
    return stand_in(graph, np.array([graph.step(_column, fitted, j) for j in range(len(design))]))


def _products(whitening: Whitening, *columns: Any) -> np.ndarray:
    matrix = floats(np.broadcast_arrays(*columns)).T
    return products(
        whitening.whiten(whitening.coordinates(Regression(matrix[:, :-1], matrix[:, -1])))
    )


def _coefficients(whitening: Whitening, n: np.ndarray, *sums: np.ndarray) -> np.ndarray:
    fit = whitening.fit(np.column_stack(sums), np.ascontiguousarray(n))
    return np.where(fit.suspect[:, None], np.nan, fit.coefficients)


def _column(matrix: np.ndarray, j: int) -> np.ndarray:
    return matrix[:, j]
