"""The routes that hand the estimator a tile of draws at a time, and the reference route."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..data.table import Draw
from ..draws.base import ColumnDraws, Draws, RowDraws, WeightDraws
from ..draws.deletions import Deletions
from ..draws.permutations import Relabel, Shuffle
from ..draws.quantiles import OrderStatistics
from ..draws.responses import NewResponses, SharedNoise
from ..draws.scores import NewScores
from ..draws.sorted import SortedCounts
from ..estimators.base import Batched, Estimator
from ..scheduler import check_cancelled
from ..tiles import tile_size
from .plans import Computation, in_tiles
from .problem import Problem


def by_weights(problem: Problem[WeightDraws]) -> Computation | None:
    """The estimator takes each resample's weights as they are drawn."""
    batched = problem.estimator.of_weights(problem.draws.units)
    return in_tiles(problem, batched, problem.draws.tile) if batched else None


def by_deleting(problem: Problem[Deletions]) -> Computation | None:
    """The estimator has a formula for its values without any one unit."""
    draws, last = problem.draws, problem.draws.count - 1
    batched = problem.estimator.of_deletions(draws) if draws.one_by_one else None
    if batched is None:
        return None
    return in_tiles(problem, batched, lambda a, b: np.minimum(np.arange(a, b), last))


def by_order_statistics(problem: Problem[OrderStatistics]) -> Computation:
    """The draws give each resample's quantiles themselves, with no pass over the rows."""
    batched = Batched(problem.estimator.of_quantiles(), 1024, 2e-7 * problem.estimator.n_groups)
    return in_tiles(problem, batched, problem.draws.quantiles)


def by_sorted_counts(problem: Problem[SortedCounts]) -> Computation | None:
    """The estimator takes counts that were drawn in the order of its sorted rows."""
    batched = problem.estimator.of_sorted_counts()
    return in_tiles(problem, batched, problem.draws.by_place.tile) if batched else None


def by_labels(problem: Problem[Relabel]) -> Computation | None:
    """The estimator's rows stay where they are, and it takes each one's new group."""
    batched = problem.estimator.of_labels()
    return in_tiles(problem, batched, problem.draws.labels) if batched else None


def by_refitting(problem: Problem[NewResponses | SharedNoise]) -> Computation | None:
    """The estimator keeps its factored design, and takes the noise on each replicate's response."""
    batched = problem.estimator.of_responses(problem.draws)
    return in_tiles(problem, batched, problem.draws.noise.tile) if batched else None


def by_shuffled_products(problem: Problem[Shuffle]) -> Computation | None:
    """Shuffling one column changes only that column's cross-products with the others."""
    draws = problem.draws
    batched = problem.estimator.of_orders(draws.columns)
    return in_tiles(problem, batched, lambda a, b: draws.sources(a, b)[0]) if batched else None


def by_changed_columns(problem: Problem[ColumnDraws]) -> Computation | None:
    """The estimator takes the changed columns of a tile of resamples, and reads them at once."""
    batched = problem.estimator.of_columns() if problem.draws.has_tiles else None
    return in_tiles(problem, batched, problem.draws.tile) if batched else None


def by_drawn_rows(problem: Problem[RowDraws]) -> Computation | None:
    """The estimator takes the rows of a tile of resamples, if their groups have the same sizes."""
    estimator, draws, dataset = problem.estimator, problem.draws, problem.estimator.dataset
    batched = None if draws.fractional else estimator.of_rows()
    if batched is None or dataset.table.relabelled in dataset.table.shown:
        return None  # A function that sees the clusters' labels must get a new one for each copy.

    def of_range(replicates: range) -> np.ndarray:
        out = np.full((len(replicates), estimator.outputs.width), np.nan)
        for places, tile in draws.row_tiles(replicates.start, replicates.stop, dataset):
            out[places] = batched.outputs(tile)
        return out

    # If the sizes vary, a larger tile has more resamples of each.
    size = batched.size if draws.keeps_places else min(1024, 8 * batched.size)
    return in_tiles(problem, replace(batched, outputs=of_range, size=size), range)


def by_scores(problem: Problem[NewScores]) -> Computation:
    """A score test needs no refits, since its scores are linear in the noise."""
    draws = problem.draws
    size = tile_size(problem.estimator.dataset.n, 1024, 2**17)
    return in_tiles(problem, Batched(draws.z, size), draws.noise.tile)


def by_reference(problem: Problem[Any]) -> Computation:
    """Each resample is built and evaluated on its own.

    A few are built, and then those are evaluated: Python runs up to three times as fast when the
    same code runs again at once, from the processor's cache.
    """
    estimator = problem.estimator
    size = tile_size(estimator.footprint, 32, 2**17)
    batched = Batched(partial(_in_turn, estimator), size, vectorised=False)
    return in_tiles(problem, batched, partial(_listed, problem.draws))


def evaluated(pending: list[Callable[[], np.ndarray]]) -> np.ndarray:
    """The outputs of resamples that have been built."""
    rows = []
    for call in pending:
        check_cancelled()
        rows.append(call())
    return np.array(rows)


def _listed(draws: Draws, start: int, stop: int) -> dict[int, Draw]:
    return {i: draws.draw(i) for i in range(start, stop)}


def _in_turn(estimator: Estimator, listed: dict[int, Draw]) -> np.ndarray:
    return evaluated([estimator.pending(draw, i) for i, draw in listed.items()])
