"""The route of a counted table, whose resamples are new counts for the rows at hand."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.columns import Labels
from ..data.counted import Counted
from ..data.table import COUNTS
from ..draws.arrangements import Orders
from ..draws.counts import CountDraws, Counts
from ..draws.permutations import Flip, Relabel, movable
from ..draws.rearranged import Halves, ScoredCounts, Tables
from ..draws.units import Units
from ..draws.weights import SUBSET, Weights
from ..estimators.base import Estimator
from ..estimators.offers import Batched
from ..frames import Column, joined
from ..tiles import tile_size
from .layout import SumsLayout
from .plans import Compute, by_reference, in_tiles
from .problem import Problem
from .sums import held_sums

ROWS_PER_VARIATE = 32
"""Shuffling or refitting this many rows takes about as long as drawing one count."""

MOST_EXPANDED = 2**24
"""A larger table is shuffled as a contingency table even if its rows would be quicker to move."""


def by_distinct_rows(problem: Problem[CountDraws]) -> Compute:
    """The counts multiply the rows' features, or else the estimator takes them as weights."""
    estimator, draws, summation = problem.estimator, problem.draws, problem.draws.summation
    rows = Units.of(estimator.dataset.n)
    if summation is not None and (layout := SumsLayout.of_draws(estimator, summation, rows)):
        return held_sums(problem, layout, summation)
    batched = estimator.of_weights(rows)
    return in_tiles(problem, batched, draws.tile) if batched else by_reference(problem)


def by_scored_counts(problem: Problem[ScoredCounts]) -> Compute:
    """A score test of a counted table, whose scores are linear in the counts."""
    draws = problem.draws
    size = tile_size(draws.tile(0, 1).size, 1024, 2**17)
    return in_tiles(problem, Batched(draws.z, size), draws.tile)


def counted(problem: Problem[Any]) -> Problem[Any]:
    """Return the problem of flips or relabellings, by counts if its table is a counted one.

    Arrangements that are few enough to be enumerated are left to the expanded table.
    """
    source, draws = problem.source, problem.draws
    if not isinstance(source, Counted) or source.clusters is not None:
        return problem
    reason = f"the {problem.name} needs every row"
    if draws.count:
        return problem.in_memory(reason)
    table, n = source.sample.table, source.sample.n
    if isinstance(draws, Flip):
        mirrored = draws.mirror(table)
        changed = {label: joined([v, table.columns[label]]) for label, v in mirrored.items()}
        flags = Counts(source, draws.flips.coins)
        estimator = _on_forms(problem.estimator, changed, np.ones(n, np.int64), 2)
        return Problem.fixed(problem.name, estimator, Halves(source, flags, changed=changed))
    assert isinstance(draws, Relabel)
    found = _shuffled(
        problem.name, problem.estimator, draws.columns, draws.groups, draws.orders.key
    )
    return found or problem.in_memory(reason)


def shuffled_counts(
    name: str, estimator: Estimator, columns: Sequence[Hashable], key: int, most: int
) -> Problem[Any] | None:
    """Return the problem in which a counted table's one column is shuffled, if counts serve."""
    source = estimator.source
    if not isinstance(source, Counted) or source.clusters is not None or len(columns) > 1:
        return None
    labels = Labels.of(source.sample.table.columns[columns[0]])
    if Orders.of(key, movable(source), most, labels.codes, source.counts).count:
        return None
    return _shuffled(name, estimator, columns, labels, key)


def _shuffled(
    name: str, estimator: Estimator, columns: Sequence[Hashable], labels: Labels, key: int
) -> Problem[Any] | None:
    """Return the problem in which a counted table's `labels`, which `columns` hold, are shuffled.

    It is None if the labels and the rows are so many that the expanded table would be quicker.
    """
    source, count = estimator.source, labels.count
    assert isinstance(source, Counted)
    n, units = source.sample.n, movable(source)
    slower = n * count * ROWS_PER_VARIATE > source.n and source.n <= MOST_EXPANDED
    if count > 2 and (slower or n * count > MOST_EXPANDED):
        return None
    having = np.empty(count, np.int64)
    having[labels.codes] = np.arange(n)
    changed = {label: source.sample.table.columns[label][having.repeat(n)] for label in columns}
    estimator = _on_forms(estimator, changed, labels.codes, count)
    cells = labels.codes + count * (0 if units.strata is None else units.strata)
    margins = np.bincount(cells, source.counts, count * len(units.sizes)).reshape(-1, count)
    draws: CountDraws
    if count == 2:
        flags = Counts(source, Weights(SUBSET, key, units, margins[:, 0].copy()))
        draws = Halves(source, flags, changed=changed)
    else:
        draws = Tables(source, key, units, margins, estimator.dataset.domains, changed=changed)
    return Problem.fixed(name, estimator, draws)


def _on_forms(
    estimator: Estimator, changed: Mapping[Hashable, Column], own: np.ndarray, count: int
) -> Estimator:
    """Return the estimator on its rows in each of `count` forms, of which they have their `own`."""
    dataset = estimator.dataset
    table = dataset.table.take(np.tile(np.arange(dataset.n), count))
    counts = table.columns[COUNTS] * (np.arange(count)[:, None] == own).ravel()
    forms = replace(dataset, table=table.with_columns({**changed, COUNTS: counts}))
    return estimator.on(forms).giving(estimator.values, *estimator.functions)
