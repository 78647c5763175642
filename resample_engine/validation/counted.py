"""Cross-validating a counted table that is too large to expand.

Each row's copies are dealt among the folds. That gives a table with a row for each row and fold,
whose weight is its number of copies.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..contract.equations import Equations
from ..contract.metrics import Metric
from ..contract.models import Linear, Model
from ..data.amounts import kept_rows
from ..data.dataset import Dataset
from ..data.table import COUNTS, WEIGHTS, Table
from ..draws.splits import Labelled
from ..kernels.counts import contingency_tables
from ..signatures import parameters
from .learner import prepared
from .losses import COPIES
from .splitters import KFold
from .study import Study

MOST_EXPANDED = 2**20
"""A table that stands for no more rows than this is expanded, so that any model and `cv` serve."""


def can_stay_counted(
    data: Dataset, splitter: KFold, models: list[Linear | Model], metrics: list[Metric]
) -> bool:
    """Whether the counted table is large, and weights can stand in for its copies."""
    n = int(np.sum(data.table.columns[COUNTS]))
    if n <= MOST_EXPANDED or splitter.folds >= n // data.n or data.clusters is not None:
        return False
    weighted = all(metric.from_sums or metric.influence for metric in metrics)
    return weighted and all(_fits_copies_by_weight(model, data.table) for model in models)


def _fits_copies_by_weight(model: Linear | Model, table: Table) -> bool:
    """Whether a row with a whole weight gives `model` the fit that as many copies would."""
    if model.needs_all_rows or model.target is None or model.columns is None:
        return False
    model = prepared(model, table)
    if isinstance(model, Linear) or model.penalty is not None:
        return True
    solves = isinstance(model.statistic, Equations)
    return solves and model.fit is not None and "weights" in parameters(model.fit)


def dealt_to_folds(study: Study, splitter: KFold) -> Study:
    """Return the study of the rows of each fold. Each stratum is shared out evenly."""
    data, units, folds = study.source.sample, splitter.units(study), splitter.folds
    # The strata are dealt round the folds one after another, as rows are.
    margins = np.diff((units.bounds[:, None] + np.arange(folds)) // folds, axis=0).astype(float)
    sizes, key = data.table.columns[COUNTS].astype(float), study.key("folds")
    [copies] = contingency_tables(key, 0, 1, sizes, units.stratum_codes(data.n), margins)
    labels, rows = (np.ascontiguousarray(places) for places in np.nonzero(copies))
    table, copies = kept_rows(data.table.without(COUNTS), rows), copies[labels, rows]
    weights = copies if table.weights is None else copies * table.weights
    data = replace(data, table=table.with_columns({WEIGHTS: weights, COPIES: copies}))
    splits = Labelled(labels, folds, f"{folds} folds")
    return replace(study, source=data, passed=data.passed, split=lambda _: splits)
