"""The routes that work from column sums, and never build a resample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..data.source import Chunk, Shard
from ..draws.base import Summation, WeightDraws
from ..draws.weights import tile_shape
from ..scheduler import Plan, Runner
from ..tiles import joined, spans, tile_size
from .layout import SumsLayout, can_hold, unit_features
from .plans import Compute, added, planned, with_row_fallback
from .problem import Problem

REPLICATES_PER_READ = 512
"""A task that reads a shard and makes its features sums them for about this many replicates."""


def by_sums(problem: Problem[Any]) -> Compute | None:
    """The draws sum the units' features, and the reducer turns those sums into values."""
    estimator, summation = problem.estimator, problem.draws.summation
    if summation is None:
        return None
    units = summation.units
    weighted = isinstance(problem.draws, WeightDraws) and problem.source.is_weighted
    if estimator.gives_standard_errors and (units.clusters is not None or weighted):
        return None  # The form's own standard errors would ignore the clusters or the weights.
    if (layout := SumsLayout.of_draws(estimator, summation, units)) is None:
        return None
    if summation.streams and not can_hold(estimator, layout, units):
        return _by_shards(problem, layout, summation)
    if units.clusters is None and not problem.source.in_memory:
        return None
    return held_sums(problem, layout, summation)


def held_sums(problem: Problem[Any], layout: SumsLayout, summation: Summation) -> Compute:
    """The computation that makes the features of all the units at hand just once."""
    estimator, name = problem.estimator, problem.name
    arranged = summation.arrange(unit_features(estimator, layout, summation.units))

    batch = _batch(layout, summation)

    def finished(start: int, stop: int) -> np.ndarray:
        sums = [summation.sums(arranged, a, b) for a, b in spans(start, stop, batch)]
        return layout.finish(name, joined(sums), start)

    def held(start: int, stop: int) -> np.ndarray:
        # A tile that is longer than a batch is finished once, and not once for each batch.
        return joined(
            [finished(*span) for span in spans(start, stop, max(batch, layout.later_tile))]
        )

    seconds = summation.seconds(layout.width) + 5e-9 * layout.width
    # Where a tile is quick, a task that took only a part of it would waste most of its `finish`.
    grain = layout.first_tile if seconds * layout.first_tile < 2e-3 else 1
    plan = Plan(name, held, max(grain, tile_shape(layout.width)[0]), seconds)
    return with_row_fallback(problem, planned(plan), estimator.cancels)


def _batch(layout: SumsLayout, summation: Summation) -> int:
    """How many replicates one call of a kernel sums: few enough to fit in memory and end soon."""
    quick = tile_size(int(summation.seconds(layout.width) * 1e9), 2**14, 10**8)
    fitting = min(summation.batch, tile_size(layout.width, 2**14, 2**18))
    return max(tile_shape(layout.width)[0], min(quick, fitting))


def _by_shards(problem: Problem[Any], layout: SumsLayout, summation: Summation) -> Compute:
    """A few tasks read each shard, and sum it for many replicates. Shards add in order."""
    name, shards = problem.name, problem.source.shards(layout.width, summation.segments)
    tasks = -(-problem.source.tasks_per_pass // len(shards))
    height = tile_shape(layout.width)[0]
    most = tile_size(layout.width * layout.n_groups, 2**16, 2**21)

    def of_span(runner: Runner, low: int, high: int) -> np.ndarray:
        cuts = min(tasks, -(-(high - low) // REPLICATES_PER_READ))
        step = -(-(high - low) // (cuts * height)) * height
        each = [partial(_of_chunk, layout, summation, a, a + step) for a in range(low, high, step)]
        seconds = summation.seconds(layout.width) * step / len(shards)
        stage = f"{name}, {low} to {high} by {step}"
        totals = totals_over_shards(runner, stage, shards, each, seconds)
        return layout.finish(name, np.concatenate(totals)[: high - low], low)

    def compute(runner: Runner, start: int, stop: int) -> np.ndarray:
        return joined([of_span(runner, *span) for span in spans(start, stop, most)])

    return with_row_fallback(problem, compute, problem.estimator.cancels)


def _of_chunk(
    layout: SumsLayout, summation: Summation, start: int, stop: int, chunk: Chunk
) -> np.ndarray:
    own = summation.within(chunk)
    arranged = own.arrange(layout.features(chunk.table, chunk.groups))
    return joined([own.sums(arranged, a, b) for a, b in spans(start, stop, _batch(layout, own))])


def totals_over_shards(
    runner: Runner,
    name: str,
    shards: list[Shard],
    functions: Sequence[Callable[[Chunk], np.ndarray]],
    seconds: float | None = None,
) -> list[np.ndarray]:
    """Add up each function over all chunks, in order. A task takes one function and one shard."""
    plan = Plan(name, partial(_shard_sums, shards, functions), seconds=seconds, unit="shards")
    return added(runner, plan, len(shards) * len(functions), len(functions))


def _shard_sums(
    shards: list[Shard], functions: Sequence[Callable[[Chunk], np.ndarray]], start: int, stop: int
) -> np.ndarray:
    places = (divmod(task, len(functions)) for task in range(start, stop))
    return np.array([sum(map(functions[f], shards[p].chunks())) for p, f in places])
