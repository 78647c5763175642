"""Cross-validating a counted table that is too large to expand.

Each row's copies are dealt among the folds. That gives a table with a row for each row and fold,
whose weight is its number of copies.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..contract.equations import Equations
from ..contract.models import Linear, Model
from ..data.amounts import kept_rows
from ..data.dataset import Dataset
from ..data.table import COUNTS, WEIGHTS, Table
from ..draws.splits import Labelled
from ..draws.units import Units
from ..kernels.counts import contingency_tables
from ..signatures import parameters
from ..validation.learner import is_least_squares, learns, prepared
from ..validation.scoring import COPIES

MOST_EXPANDED = 2**20
"""A table that stands for no more rows than this is expanded, so that any model and `cv` serve."""


def fits_copies_by_weight(model: Linear | Model, table: Table) -> bool:
    """Whether a row with a whole weight gives `model` the fit that as many copies would."""
    if learns(model) or model.target is None or model.columns is None:
        return False
    model = prepared(model, table)
    if isinstance(model, Linear) or is_least_squares(model):
        return True
    solves = isinstance(model.statistic, Equations)
    return solves and model.fit is not None and "weights" in parameters(model.fit)


def dealt_to_folds(data: Dataset, units: Units, folds: int, key: int) -> tuple[Dataset, Labelled]:
    """Return the rows of each fold, and those folds. Each stratum is shared out evenly."""
    assert data.counts is not None
    strata = np.zeros(data.n, np.int64) if units.strata is None else units.strata
    # The strata are dealt round the folds one after another, as rows are.
    margins = np.diff((units.bounds[:, None] + np.arange(folds)) // folds, axis=0).astype(float)
    [copies] = contingency_tables(key, 0, 1, data.counts.astype(float), strata, margins)
    labels, rows = (np.ascontiguousarray(places) for places in np.nonzero(copies))
    table, copies = kept_rows(data.table.without(COUNTS), rows), copies[labels, rows]
    weights = copies if table.weights is None else copies * table.weights
    table = table.with_columns({WEIGHTS: weights, COPIES: copies})
    return replace(data, table=table), Labelled(labels, folds, f"{folds} folds")
