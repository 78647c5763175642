"""The table of routes. A problem takes the first one that serves its draws and its estimator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.table import Draw
from ..draws.base import ColumnDraws, Draws, RowDraws, WeightDraws
from ..draws.counts import CountDraws, CountedDeletions
from ..draws.deletions import Deletions
from ..draws.permutations import Relabel, Shuffle
from ..draws.quantiles import OrderStatistics
from ..draws.rearranged import ScoredCounts
from ..draws.responses import NewResponses, SharedNoise
from ..draws.scores import NewScores
from ..draws.simulations import Simulations
from ..draws.sorted import SortedCounts
from ..draws.splits import Splits
from ..estimators.base import Estimator
from ..estimators.offers import Batched
from ..tiles import tile_size
from .distinct import by_distinct_rows, by_scored_counts
from .folds import by_leverages, by_refitting_models, by_training_sums
from .influence import by_influence, by_influence_of_responses
from .plans import Compute, Inputs, by_reference, in_tiles
from .problem import Problem
from .simulated import by_simulation
from .subtraction import by_subtraction
from .sums import by_sums


class Route(NamedTuple):
    """One way to compute replicates.

    Attributes
    ----------
    name
        What `result.route` shows. All the routes that build each resample are named "rows".
    draws
        The kind of draws that it serves.
    computation
        Returns None if the estimator does not offer what the route needs.
    streams
        Whether it can leave rows on disk.
    """

    name: str
    draws: type[Draws]
    computation: Callable[[Problem[Any]], Compute | None]
    streams: bool = False


def tiled(
    name: str, kind: type[Draws], offer: Callable[[Estimator, Any], tuple[Batched | None, Inputs]]
) -> Route:
    """The route that hands tiles of the draws to one of the estimator's faster computations.

    `offer(estimator, draws)` picks that computation, and the method that makes its tiles.
    """

    def computation(problem: Problem[Any]) -> Compute | None:
        batched, inputs = offer(problem.estimator, problem.draws)
        return in_tiles(problem, batched, inputs) if batched else None

    return Route(name, kind, computation)


def by_drawn_rows(problem: Problem[RowDraws]) -> Compute | None:
    """The estimator takes the rows of a tile of resamples, if their groups have the same sizes."""
    estimator, draws, dataset = problem.estimator, problem.draws, problem.estimator.dataset
    batched = None if draws.fractional else estimator.of_rows()
    if batched is None or dataset.table.relabelled in dataset.table.shown:
        return None  # A function that sees the clusters' labels must get a new one for each copy.

    if draws.keeps_places:
        return in_tiles(problem, batched, lambda start, stop: Draw(rows=draws.rows(start, stop)))

    def of_range(replicates: range) -> np.ndarray:
        out = np.full((len(replicates), estimator.width), np.nan)
        for places, tile in draws.row_tiles(replicates.start, replicates.stop, dataset):
            out[places] = batched.outputs(tile)
        return out

    # The sizes vary, so a larger tile has more resamples of each.
    size = min(1024, 8 * batched.size)
    return in_tiles(problem, replace(batched, outputs=of_range, size=size), range)


def by_scores(problem: Problem[NewScores]) -> Compute:
    """A score test needs no refits, since its scores are linear in the noise."""
    draws = problem.draws
    size = tile_size(problem.estimator.dataset.n, 1024, 2**17)
    return in_tiles(problem, Batched(draws.z, size), draws.noise.tile)


ROUTES = (
    Route("influence", WeightDraws, by_influence, streams=True),
    Route("distinct rows", ScoredCounts, by_scored_counts, streams=True),
    Route("distinct rows", CountedDeletions, by_subtraction, streams=True),
    Route("distinct rows", CountDraws, by_distinct_rows, streams=True),
    Route("sums", Draws, by_sums, streams=True),
    Route("sums", Deletions, by_subtraction, streams=True),
    Route("deletions", Splits, by_leverages, streams=True),
    Route("sums", Splits, by_training_sums, streams=True),
    Route("rows", Simulations, by_simulation, streams=True),
    tiled("order statistics", OrderStatistics, lambda e, d: (e.of_quantiles(), d.quantiles)),
    tiled("responses", NewResponses, lambda e, d: (e.of_responses(d), d.noise.tile)),
    tiled("responses", SharedNoise, lambda e, d: (e.of_responses(d), d.noise.tile)),
    Route("influence", NewResponses, by_influence_of_responses),
    tiled("products", Shuffle, lambda e, d: (e.of_orders(d.columns), lambda *r: d.sources(*r)[0])),
    tiled("deletions", Deletions, lambda e, d: (d.one_by_one and e.of_deletions(d), np.arange)),
    Route("scores", NewScores, by_scores),
    tiled("sorted", SortedCounts, lambda e, d: (e.of_sorted_counts(), d.by_place.tile)),
    tiled("sorted", Relabel, lambda e, d: (e.of_labels(), d.labels)),
    tiled("weights", WeightDraws, lambda e, d: (e.of_weights(d.units), d.tile)),
    tiled("rows", ColumnDraws, lambda e, d: (d.has_tiles and e.of_columns(), d.tile)),
    Route("rows", RowDraws, by_drawn_rows),
    Route("rows", Splits, by_refitting_models),
    Route("rows", Draws, by_reference),
)
