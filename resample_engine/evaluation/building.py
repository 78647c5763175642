"""Routes that build each resample, or a tile of them, where sums do not serve."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.table import Draw
from ..draws.permutations import Relabel
from ..draws.series import Runs
from ..draws.weights import Weights
from ..scheduler import Plan
from .evaluator import MANY_GROUPS, Evaluator
from .linear.drawn import drawn_fits
from .linear.evaluator import LinearEvaluator
from .linear.grams import gram_plan
from .routes import (
    ColumnDraws,
    Compute,
    Draws,
    Route,
    WeightDraws,
    along,
    by_tiles,
    in_tiles,
    in_turn,
    plainly,
    tile_size,
    with_second_look,
)
from .rows import WeightedEvaluator
from .samples import QuantileEvaluator, SamplesEvaluator
from .tally import Tally

Tiles = Callable[[int, int], Draw]
OfTile = Callable[[Draw, int], np.ndarray]
"""From a tile of draws, and their number, to their values."""


class Tiling(NamedTuple):
    """How to evaluate a tile, and how many numbers each of its draws takes."""

    values: OfTile
    cells: int


def weighted_route(name: str, evaluator: Evaluator, draws: WeightDraws, errors: bool) -> Route:
    """The quickest route for draws of weights."""
    n, plan, of_tile = evaluator.dataset.n, None, partial(evaluator.tile, errors=errors)
    in_place = isinstance(draws, Weights | Runs) and draws.keeps_places

    def together(values: OfTile) -> Compute:
        if isinstance(draws, Weights | Runs) and in_place:
            return tiled(partial(_drawn_rows, draws), values)
        return _by_sizes(evaluator, draws, errors, values)

    if isinstance(evaluator, QuantileEvaluator):
        compute = partial(_quantiles, evaluator, draws, errors)
        return along(in_tiles(name, compute, tile_size(n), 3e-9 * n))
    if isinstance(evaluator, WeightedEvaluator):
        return along(in_turn(name, evaluator, _AsWeights(draws), errors))
    if isinstance(evaluator, SamplesEvaluator) or (in_place and evaluator.takes_tiles):
        values = together(of_tile)
        return along(by_tiles(name, evaluator, draws, values, errors, uneven=not in_place))
    if isinstance(evaluator, LinearEvaluator):
        plan = gram_plan(name, evaluator, draws, errors)
        whole = not (isinstance(draws, Weights) and draws.fractional)
        if not plan and whole and (fits := drawn_fits(evaluator, errors)):
            plan = in_tiles(name, together(fits), tile_size(evaluator.matrix.size), None)
    return _checked(name, plan, evaluator, draws, errors)


def changed_route(name: str, evaluator: Evaluator, draws: ColumnDraws, errors: bool) -> Route:
    """The quickest route for draws that change columns."""
    plan, of_tile = None, partial(evaluator.tile, errors=errors)
    if not draws.has_tiles:
        if isinstance(evaluator, SamplesEvaluator) and isinstance(draws, Relabel):
            values = _by_sizes(evaluator, draws, errors, of_tile)
            return along(by_tiles(name, evaluator, draws, values, errors))
    elif evaluator.takes_tiles:
        return along(by_tiles(name, evaluator, draws, tiled(draws.tile, of_tile), errors))
    elif evaluator.reads_tiles:
        size = tile_size(evaluator.matrix.size, 16)
        return along(in_tiles(name, tiled(draws.tile, of_tile), size, None))
    elif sums := from_new_sums(evaluator, errors):
        plan = in_tiles(name, tiled(draws.tile, sums.values), tile_size(sums.cells), None)
    return _checked(name, plan, evaluator, draws, errors)


def from_new_sums(evaluator: Evaluator, errors: bool, *, anywhere: bool = False) -> Tiling | None:
    """The way to a tile of changed columns by their sums, if there is one.

    It leaves a row of NaN where the sums cancel. `anywhere` says that the new columns may lie far
    from the old, which takes second moments to notice.
    """
    if isinstance(evaluator, LinearEvaluator):
        fits = drawn_fits(evaluator, errors, reread=True) if evaluator.rereads else None
        return None if fits is None else Tiling(fits, evaluator.matrix.size)
    if evaluator.reducer is None or evaluator.reducer.too_wide or evaluator.n_groups > MANY_GROUPS:
        return None
    reducer = evaluator.reducer.for_errors() if errors or anywhere else evaluator.reducer
    groups = np.zeros(evaluator.dataset.n) if evaluator.groups is None else evaluator.groups
    members = (groups == np.arange(evaluator.n_groups)[:, None]).astype(float)
    tally = Tally(reducer, evaluator.values, len(members), members.sum(axis=1), errors=errors)

    def values(tile: Draw, count: int) -> np.ndarray:
        return tally.evaluate(reducer.summed(evaluator.tile_matrix(tile, count), members))

    return Tiling(values, evaluator.dataset.n * reducer.width)


def _checked(
    name: str, plan: Plan | None, evaluator: Evaluator, draws: Draws, errors: bool
) -> Route:
    """`plan`, with the plain computation for the replicates that it leaves, or else for all."""
    if plan is None:
        return along(in_turn(name, evaluator, draws, errors))
    return with_second_look(name, along(plan), lambda: plainly(evaluator, draws, errors))


def tiled(tiles: Tiles, values: OfTile) -> Compute:
    return lambda start, stop: values(tiles(start, stop), stop - start)


def _by_sizes(evaluator: Evaluator, draws: Draws, errors: bool, values: OfTile) -> Compute:
    """For resamples of any sizes. Those whose groups have the same ones make a tile."""
    everything = np.arange(evaluator.dataset.n)

    def compute(start: int, stop: int) -> np.ndarray:
        alike: dict[tuple[int, ...], dict[int, np.ndarray]] = defaultdict(dict)
        for i in range(start, stop):
            draw = draws.draw(i)
            rows = draw.take(everything)
            members = [rows[places] for places in evaluator.members(draw)]
            alike[tuple(map(len, members))][i - start] = np.concatenate(members)
        out = np.full((stop - start, len(evaluator.values.names) * (1 + errors)), np.nan)
        for sizes, each in alike.items():
            if all(sizes):
                groups = np.arange(len(sizes)).repeat(sizes) if len(sizes) > 1 else None
                tile = Draw(rows=np.array([*each.values()]), groups=groups)
                out[list(each)] = values(tile, len(each))
        return out

    return compute


@dataclass(frozen=True)
class _AsWeights:
    """Draws without their rows, which would take longer to list."""

    draws: WeightDraws

    def draw(self, i: int) -> Draw:
        weights = self.draws.units.on_rows(self.draws.tile(i, i + 1)[0])
        return Draw(weights=weights)


def _drawn_rows(draws: Weights | Runs, start: int, stop: int) -> Draw:
    return Draw(rows=draws.rows(start, stop))


def _quantiles(
    evaluator: QuantileEvaluator, draws: WeightDraws, errors: bool, start: int, stop: int
) -> np.ndarray:
    arguments = evaluator.weighted(draws.units.on_rows(draws.tile(start, stop)))
    outputs = [function(*arguments) for function in evaluator.functions(errors)]
    return np.hstack([evaluator.values.many(output, stop - start) for output in outputs])
