"""The routes of cross-validation, whose replicates are the splits of whole repeats."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from ..data.source import Chunk
from ..draws.splits import Splits
from ..errors import InputError, ReplicateError
from ..estimators.training import FoldEstimator, Refit, TrainingSums
from ..kernels.folds import of_others, sorted_by_label
from ..scheduler import Plan, Runner
from ..tiles import joined, spans
from .plans import Compute, naming_failures, with_row_fallback
from .problem import Problem
from .sums import totals_over_shards

MOST_SUMS = 2**23
"""How many sums are held at once: repeats × folds × features. One repeat may have 4 times that."""


def by_leverages(problem: Problem[Splits]) -> Compute | None:
    """Each split leaves out one row, and the estimator has a formula for its fit without it."""
    splits, source = problem.draws, problem.source
    if not (source.in_memory and splits.complementary and splits.folds == source.n):
        return None
    if (outputs := _estimator(problem).without_each_row()) is None:
        return None

    def compute(runner: Runner, repeats: range) -> np.ndarray:
        return joined([outputs[np.argsort(splits.labels(repeat))] for repeat in repeats])

    return _by_repeats(problem, compute)


def by_training_sums(problem: Problem[Splits]) -> Compute | None:
    """A training set's sums are those of the other folds, so one pass serves a whole repeat."""
    ways, folds = _estimator(problem).of_training_sums, problem.draws.folds
    if (first := next(ways(), None)) is None or first.width * folds > 4 * MOST_SUMS:
        return None

    def compute(runner: Runner, repeats: range) -> np.ndarray:
        rows = None
        for way in ways():
            batches = spans(repeats.start, repeats.stop, max(1, MOST_SUMS // (way.width * folds)))
            sums = (_training_sums(problem, way, runner, *batch) for batch in batches)
            found = joined([way.outputs(each[..., :-1], each[..., -1]) for each in sums])
            rows = found if rows is None else np.where(np.isnan(rows[:, :1]), found, rows)
            if not np.isnan(rows[:, 0]).any():
                break
        return cast(np.ndarray, rows)

    return _by_repeats(problem, compute)


def by_refitting_models(problem: Problem[Splits]) -> Compute | None:
    """Each model is fitted to each split's rows. A unit of work is one model on one split."""
    splits, of_splits = problem.draws, _estimator(problem).of_splits
    if not (count := len(of_splits(range(0)))):
        return None

    def compute(runner: Runner, repeats: range) -> np.ndarray:
        refit, units = partial(_refitted, splits, of_splits(repeats)), splits.folds * count
        plan = Plan(problem.name, refit, holds_gil=True, unit="fits", cycle=count)
        outputs = runner.collect(plan, repeats.start * units, repeats.stop * units)
        return outputs.reshape(len(repeats) * splits.folds, -1)

    return _by_repeats(problem, compute)


def _estimator(problem: Problem[Splits]) -> FoldEstimator:
    return cast(FoldEstimator, problem.estimator)


def _by_repeats(
    problem: Problem[Splits], of_repeats: Callable[[Runner, range], np.ndarray]
) -> Compute:
    def compute(runner: Runner, start: int, stop: int) -> np.ndarray:
        return of_repeats(runner, range(start // problem.draws.folds, stop // problem.draws.folds))

    return with_row_fallback(problem, compute, problem.estimator.cancels)


def _training_sums(
    problem: Problem[Splits], way: TrainingSums, runner: Runner, start: int, stop: int
) -> np.ndarray:
    """Return repeats × folds × (width + 1) sums, of which the last is the training set's size."""
    source, splits, name = problem.source, problem.draws, problem.name + way.stage
    of_runs = partial(_sized, way.of_runs)
    if source.in_memory:
        compute = partial(_held, splits, partial(of_runs, way.read(source.sample.table)))
        plan = Plan(name, compute, seconds=1e-9 * source.n * (3 + way.width / 4), unit="repeats")
        return runner.collect(plan, start, stop)
    shards = source.shards(4 * len(source.sample.table.shown) + way.width, splits.segments)
    of_chunk = partial(_of_chunk, splits, way.read, of_runs, range(start, stop))
    [total] = totals_over_shards(runner, f"{name}, repeats {start} to {stop}", shards, [of_chunk])
    return np.array([of_others(sums) for sums in total])


def _held(splits: Splits, of_runs: Any, start: int, stop: int) -> np.ndarray:
    return np.array([splits.training_sums(repeat, of_runs) for repeat, _ in spans(start, stop, 1)])


def _of_chunk(splits: Splits, read: Any, of_runs: Any, repeats: range, chunk: Chunk) -> np.ndarray:
    matrix, count = read(chunk.table), splits.folds + 1
    labels = (splits.labels_in(chunk, repeat) for repeat in repeats)
    return np.array([of_runs(matrix, *sorted_by_label(each, count)) for each in labels])


def _sized(of_runs: Any, matrix: Any, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    sums = np.column_stack([of_runs(matrix, rows, bounds), bounds[1:] - bounds[:-1]])
    return np.ascontiguousarray(sums)


def _refitted(splits: Splits, refits: list[Refit], start: int, stop: int) -> np.ndarray:
    """A refusal of the data or of the metric stays bad input, though it names its split."""
    found = []
    for unit, _ in spans(start, stop, 1):
        split, (name, refit) = unit // len(refits), refits[unit % len(refits)]
        try:
            with naming_failures(name, split, split + 1, "split"):
                found.append(refit(splits.train(*divmod(split, splits.folds)), split))
        except ReplicateError as error:
            if isinstance(error.__cause__, InputError):
                raise InputError(f"In split {split}: {error.__cause__}") from error.__cause__
            raise
    return np.array(found)
