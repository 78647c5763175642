"""The route for simulated data.

A simulated data set usually differs from the data only in its numbers. Such sets are evaluated a
tile at a time, as draws that change columns are. The form is lowered anew onto any other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import partial

import numpy as np

from ..data.dataset import Dataset
from ..data.layouts import SAMPLE
from ..data.table import Draw, Table
from ..draws.simulations import Simulations
from ..estimators.base import AS_GIVEN, Estimator
from ..estimators.lower import lower
from ..estimators.offers import Batched
from ..frames import Column
from ..scheduler import check_cancelled
from ..tiles import tile_size
from .plans import Compute, in_tiles
from .problem import Problem

Changes = dict[Hashable, np.ndarray]


def by_simulation(problem: Problem[Simulations]) -> Compute:
    """Each data set is simulated once, so a task fills the other places of a tile with copies."""
    estimator, draws = problem.estimator, problem.draws
    batched = None if draws.relearns else estimator.of_columns(anywhere=True)
    size = min(64, batched.size if batched else tile_size(estimator.footprint))
    outputs = partial(_outputs, estimator, batched, size, draws.relearns)
    return in_tiles(problem, Batched(outputs, size, vectorised=False), draws.datasets)


def _outputs(
    estimator: Estimator,
    batched: Batched | None,
    size: int,
    relearns: bool,
    datasets: dict[int, Dataset],
) -> np.ndarray:
    start, left = min(datasets), np.ones(len(datasets), bool)
    out = np.full((len(datasets), estimator.outputs.width), np.nan)
    for alike in _by_types(estimator.dataset, datasets) if batched else ():
        assert batched is not None
        rows = np.array([*alike]) - start
        out[rows] = _in_a_tile(batched, size, alike)
        left[rows] = batched.checked & np.isnan(out[rows]).all(axis=1)
    for i in (start + left.nonzero()[0]).tolist():
        check_cancelled()
        out[i - start] = _alone(estimator, relearns, datasets[i], i)
    return out


def _by_types(own: Dataset, datasets: dict[int, Dataset]) -> list[dict[int, Changes]]:
    """The new columns of the data sets that fit in a tile, apart if their types differ."""
    found: dict[tuple[np.dtype, ...], dict[int, Changes]] = defaultdict(dict)
    grouping = {*own.request.by_columns, *own.request.splitters, SAMPLE}
    for i, dataset in datasets.items():
        if changes := _changes(own.table, dataset.table, grouping):
            found[tuple(values.dtype for values in changes.values())][i] = changes
    return list(found.values())


def _changes(own: Table, table: Table, grouping: set[Hashable]) -> Changes | None:
    """The columns of numbers in `table`, if nothing else tells it from `own`."""
    if type(table.layout) is not type(own.layout) or table.shown != own.shown:
        return None
    changes = {}
    for label, values in table.columns.items():
        if len(values) != len(old := own.columns[label]):
            return None
        if label not in grouping and values.dtype.kind in "biuf":
            changes[label] = values
        elif not _same(values, old):
            return None
    return changes


@np.errstate(all="ignore")
def _in_a_tile(batched: Batched, size: int, alike: dict[int, Changes]) -> np.ndarray:
    """The outputs of these replicates, each from its own place in a whole tile."""
    first = next(iter(alike.values()))
    if batched.vectorised:
        at = {i % size: changes for i, changes in alike.items()}
    else:
        at, size = dict(enumerate(alike.values())), len(alike)
    tile = {label: np.array([at.get(p, first)[label] for p in range(size)]) for label in first}
    return batched.outputs(Draw(tile))[list(at)]


def _alone(estimator: Estimator, relearns: bool, dataset: Dataset, i: int) -> np.ndarray:
    """The outputs of one data set. They are matched by name if it may have other values."""
    if dataset.by is not None and dataset.by.count < min(2, estimator.n_groups):
        return estimator.failed()
    own = lower(estimator.given if relearns else estimator.form, dataset, estimator.key)
    if own.form.names == estimator.form.names and not own.is_composed:
        own.values = estimator.values
    own = own.with_standard_errors if estimator.gives_standard_errors else own
    outputs = own.evaluate(AS_GIVEN, i)
    if own.values is estimator.values:
        return outputs
    named = [dict(zip(own.values.names, each)) for each in np.split(outputs, len(own.functions))]
    return np.array([each.get(name, np.nan) for each in named for name in estimator.values.names])


def _same(new: Column, old: Column) -> bool:
    if isinstance(new, np.ndarray):
        return isinstance(old, np.ndarray) and bool((new == old).all())
    return bool(new.equals(old))
