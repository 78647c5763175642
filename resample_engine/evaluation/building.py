"""Routes that build each resample, or a tile of them, where sums do not serve."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ..data.table import Draw
from ..draws.series import Runs
from ..draws.weights import Weights
from .evaluator import Evaluator
from .linear.drawn import drawn_plan
from .linear.evaluator import LinearEvaluator
from .linear.grams import gram_plan
from .routes import (
    ColumnDraws,
    Route,
    WeightDraws,
    along,
    by_tiles,
    in_tiles,
    one_by_one,
    plainly,
    tile_size,
    with_second_look,
)
from .samples import QuantileEvaluator
from .tally import Tally

Tiles = Callable[[int, int], Draw]


def weighted_route(name: str, evaluator: Evaluator, draws: WeightDraws, errors: bool) -> Route:
    """The quickest route for draws of weights."""
    plain, n = plainly(evaluator, draws, errors), evaluator.dataset.n
    tiles = None
    if isinstance(draws, Weights | Runs) and draws.keeps_places:
        tiles = partial(_drawn_rows, draws)
    if isinstance(evaluator, QuantileEvaluator):
        compute = partial(_quantiles, evaluator, draws, errors)
        return along(in_tiles(name, compute, tile_size(n), 3e-9 * n))
    if isinstance(evaluator, LinearEvaluator):
        plan = gram_plan(name, evaluator, draws, errors)
        plan = plan or drawn_plan(name, evaluator, tiles, errors)
        if plan:
            return with_second_look(name, along(plan), lambda: plain)
    if tiles and evaluator.takes_tiles:
        return along(by_tiles(name, evaluator, draws, tiles, errors))
    return along(one_by_one(name, plain))


def changed_route(name: str, evaluator: Evaluator, draws: ColumnDraws, errors: bool) -> Route:
    """The quickest route for draws that change columns."""
    plain, plan = plainly(evaluator, draws, errors), None
    if not draws.has_tiles:
        return along(one_by_one(name, plain))
    if evaluator.takes_tiles:
        return along(by_tiles(name, evaluator, draws, draws.tile, errors))
    if isinstance(evaluator, LinearEvaluator):
        plan = drawn_plan(name, evaluator, draws.tile if evaluator.rereads else None, errors)
    elif evaluator.reads_tiles:
        compute = partial(_read_together, evaluator, draws.tile, errors)
        return along(in_tiles(name, compute, tile_size(evaluator.matrix.size, 16), None))
    elif evaluator.reducer is not None and not evaluator.reducer.too_wide:
        size = tile_size(evaluator.dataset.n * evaluator.reducer.width)
        plan = in_tiles(name, partial(_summed_anew, evaluator, draws.tile, errors), size, None)
    if plan:
        return with_second_look(name, along(plan), lambda: plain)
    return along(one_by_one(name, plain))


def _drawn_rows(draws: Weights | Runs, start: int, stop: int) -> Draw:
    return Draw(rows=draws.rows(start, stop))


def _quantiles(
    evaluator: QuantileEvaluator, draws: WeightDraws, errors: bool, start: int, stop: int
) -> np.ndarray:
    arguments = evaluator.weighted(draws.units.on_rows(draws.tile(start, stop)))
    outputs = [function(*arguments) for function in evaluator.functions(errors)]
    return np.hstack([evaluator.values.many(output, stop - start) for output in outputs])


def _read_together(
    evaluator: Evaluator, tiles: Tiles, errors: bool, start: int, stop: int
) -> np.ndarray:
    return evaluator.tile(tiles(start, stop), stop - start, errors)


def _summed_anew(
    evaluator: Evaluator, tiles: Tiles, errors: bool, start: int, stop: int
) -> np.ndarray:
    assert evaluator.reducer is not None
    reducer = evaluator.reducer.for_errors() if errors else evaluator.reducer
    stack = evaluator.tile_matrix(tiles(start, stop), stop - start)
    groups = np.zeros(stack.shape[1]) if evaluator.groups is None else evaluator.groups
    members = (groups == np.arange(evaluator.n_groups)[:, None]).astype(float)
    tally = Tally(reducer, evaluator.values, len(members), members.sum(axis=1), errors=errors)
    return tally.evaluate(reducer.summed(stack, members))
