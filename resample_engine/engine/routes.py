"""The table of routes. A problem takes the first one that serves its draws and its estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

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
from .distinct import by_distinct_rows, by_scored_counts
from .folds import by_leverages, by_refitting_models, by_training_sums
from .influence import by_influence, by_influence_of_responses
from .plans import Computation
from .problem import Problem
from .simulated import by_simulation
from .subtraction import by_subtracting_a_copy, by_subtraction
from .sums import by_sums
from .tiled import (
    by_changed_columns,
    by_deleting,
    by_drawn_rows,
    by_labels,
    by_order_statistics,
    by_reference,
    by_refitting,
    by_scores,
    by_shuffled_products,
    by_sorted_counts,
    by_weights,
)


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
    computation: Callable[[Problem[Any]], Computation | None]
    streams: bool = False


ROUTES = (
    Route("distinct rows", ScoredCounts, by_scored_counts, streams=True),
    Route("distinct rows", CountedDeletions, by_subtracting_a_copy, streams=True),
    Route("distinct rows", CountDraws, by_distinct_rows, streams=True),
    Route("sums", Draws, by_sums, streams=True),
    Route("sums", Deletions, by_subtraction, streams=True),
    Route("deletions", Splits, by_leverages, streams=True),
    Route("sums", Splits, by_training_sums, streams=True),
    Route("influence", WeightDraws, by_influence, streams=True),
    Route("rows", Simulations, by_simulation, streams=True),
    Route("order statistics", OrderStatistics, by_order_statistics),
    Route("responses", NewResponses, by_refitting),
    Route("responses", SharedNoise, by_refitting),
    Route("influence", NewResponses, by_influence_of_responses),
    Route("products", Shuffle, by_shuffled_products),
    Route("deletions", Deletions, by_deleting),
    Route("scores", NewScores, by_scores),
    Route("sorted", SortedCounts, by_sorted_counts),
    Route("sorted", Relabel, by_labels),
    Route("weights", WeightDraws, by_weights),
    Route("rows", ColumnDraws, by_changed_columns),
    Route("rows", RowDraws, by_drawn_rows),
    Route("rows", Splits, by_refitting_models),
    Route("rows", Draws, by_reference),
)
