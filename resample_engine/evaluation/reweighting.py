"""Replicates under a scheme that draws rows or clusters: the choice of route, and the errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..contract.models import Linear
from ..data.dataset import Dataset
from ..data.stored import Stored
from ..data.table import Draw
from ..draws.quantiles import OrderStatistics
from ..draws.schemes import IID, Blocks, Reweighting
from ..draws.series import Runs
from ..draws.streams import key_of
from ..draws.units import Units, crossed
from ..draws.weights import Weights
from ..errors import InputError
from .binding import Binding
from .evaluator import AS_GIVEN, Evaluator
from .routes import (
    Route,
    along,
    by_tiles,
    in_tiles,
    one_by_one,
    plainly,
    tile_size,
    with_second_look,
)
from .samples import QuantileEvaluator
from .tally import Tally, held_features, summed


def units_of(data: Dataset | Stored) -> tuple[Units, np.ndarray | None]:
    """What a bootstrap draws, and the group of each stratum if sums go by stratum.

    Compared groups keep their sizes, unless clusters or pairs cut across them.
    """
    clusters = data.clusters or data.pairs
    groups, strata = (None if labels is None else labels.codes for labels in (data.by, data.strata))
    if groups is not None and (clusters is None or clusters.shared(groups) is not None):
        strata = crossed(groups, strata)
    units = Units.of(data.n, strata, clusters, data.counts)
    if units.sizes.max() < 2:
        kind = "rows" if clusters is None else "groups"
        where = "" if len(units.sizes) == 1 else " in some stratum or sample"
        raise InputError(f"There is nothing to resample: that takes at least 2 {kind}{where}.")
    if groups is None or strata is None or clusters is not None:
        return units, None
    slots = np.empty(len(units.sizes), np.int64)
    slots[strata] = groups
    return units, slots


def tally_of(
    binding: Binding, units: Units, *, counted: bool, errors: bool = False
) -> Tally | None:
    """How to sum under weights on `units`, if the form can be summed and is not too wide."""
    evaluator, clustered = binding.evaluator, units.clusters is not None
    reducer = evaluator.reducer
    if reducer is None or reducer.too_wide:
        return None
    sizes = None if counted or clustered else binding.sizes
    reducer = reducer.for_errors() if errors else reducer
    return Tally(reducer, evaluator.values, len(binding.sizes), sizes, clustered, errors)


def weighted_route(name: str, evaluator: Evaluator, draws: Any, errors: bool) -> Route:
    """The best route that does without sums of features. `draws` has `units`, `tile` and `draw`."""
    plain, n = plainly(evaluator, draws, errors), evaluator.dataset.n
    if isinstance(evaluator, QuantileEvaluator):

        def quantiles(start: int, stop: int) -> np.ndarray:
            arguments = evaluator.weighted(draws.units.on_rows(draws.tile(start, stop)))
            outputs = [function(*arguments) for function in evaluator.functions(errors)]
            return np.hstack([evaluator.values.many(output, stop - start) for output in outputs])

        return along(in_tiles(name, quantiles, tile_size(n), 3e-9 * n))
    if isinstance(evaluator.form, Linear):
        from .linear.drawn import drawn_plan
        from .linear.grams import gram_plan

        job = name, evaluator, draws, errors
        if plan := gram_plan(*job) or drawn_plan(*job):
            return with_second_look(name, along(plan), lambda: plain)
    if evaluator.takes_tiles and draws.keeps_places:
        return along(
            by_tiles(name, evaluator, draws, lambda a, b: Draw(rows=draws.rows(a, b)), errors)
        )
    return along(one_by_one(name, plain))


@dataclass(frozen=True, eq=False)
class Reweighted:
    """The replicates of `binding` under `scheme`."""

    name: str
    binding: Binding
    scheme: Reweighting
    key: int

    @classmethod
    def of(cls, name: str, binding: Binding, scheme: Reweighting, key: int) -> Reweighted:
        if isinstance(scheme, Blocks):
            binding = binding.loaded("a block bootstrap needs the rows in order")
        experiment = cls(name, binding, scheme, key)
        if experiment.weights.fractional and not binding.evaluator.takes_weights:
            raise InputError(
                f"The scheme '{scheme}' gives rows fractional weights, which {binding.form.name} "
                "cannot take. Use scheme='iid', or write the statistic as rs.Weighted or rs.Sums."
            )
        return experiment

    @cached_property
    def weights(self) -> Weights | Runs:
        return self.scheme.draws(self.key, *units_of(self.binding.data), self._series)

    @property
    def units(self) -> Units:
        return self.weights.units

    @property
    def has_errors(self) -> bool:
        evaluator = self.binding.evaluator
        if evaluator.form.standard_error is None or isinstance(self.scheme, Blocks):
            return False
        # The delta method takes two evaluations for each sum, which is too slow for very many.
        by_deltas = self.units.clusters is not None and not isinstance(evaluator.form, Linear)
        reducer = evaluator.reducer
        return not (by_deltas and reducer and reducer.width * evaluator.n_groups > 128)

    def route(self, errors: bool) -> Route:
        name, evaluator = self.name + " with errors" * errors, self.binding.evaluator
        if self._order_statistics and not errors:
            return self._quantile_route(name)
        tally = self._tally(errors)
        if tally is None:
            loaded = self._loaded
            return weighted_route(name, loaded.binding.evaluator, loaded._draws, errors)
        width = None
        if errors and self.units.clusters is not None:
            if not isinstance(evaluator.form, Linear):  # Its own errors would ignore the clusters.
                width = len(tally.values.names)
            size = tile_size(self.units.count * len(tally.values.names), 1024)
            compute = partial(_clustered_tile, *self._clustered, self.weights)
            fast = along(in_tiles(name, compute, size, None))
        else:
            fast = summed(name, self.binding.data, tally, self.weights, self.features(tally))
        if not evaluator.cancels:
            return fast
        return with_second_look(
            name,
            fast,
            lambda: plainly(
                self._loaded.binding.evaluator, self._loaded.weights, errors and not width
            ),
            width,
        )

    def standard_error(self) -> np.ndarray:
        """On the data as given, by the method that the replicates use."""
        if self._tally(True) is None:
            return self._loaded.binding.standard_error()
        if self.units.clusters is None:
            return self.binding.standard_error()
        ones = np.ones((1, self.units.count))
        return clustered(*self._clustered, ones, self.units)[0, len(self.binding.estimate) :]

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        loaded = self._loaded
        return loaded.binding.evaluator.dataset.rebuild(loaded._draws.draw(i), altered=altered)

    def features(self, tally: Tally) -> np.ndarray | None:
        binding = self.binding
        return held_features(
            binding.data, binding.evaluator, tally, self.units, isinstance(self.weights, Runs)
        )

    def _tally(self, errors: bool) -> Tally | None:
        if errors and not self.binding.evaluator.sums_errors(self.units.clusters is not None):
            return None
        totals = self.weights.totals
        counted = totals is None or bool((totals != self.units.sizes).any())
        deltas = errors and self.units.clusters is not None
        return tally_of(self.binding, self.units, counted=counted, errors=errors and not deltas)

    @cached_property
    def _clustered(self) -> tuple[Tally, np.ndarray]:
        tally = self._tally(True)
        assert tally is not None
        return tally, np.asarray(self.features(tally))

    @cached_property
    def _loaded(self) -> Reweighted:
        if not self.binding.on_disk:
            return self
        return replace(self, binding=self.binding.loaded("this step needs the rows of a resample"))

    def _series(self) -> np.ndarray:
        return self.binding.evaluator.series()

    @property
    def _draws(self) -> Any:
        if self._order_statistics:
            return _Ranked(self.binding.evaluator, self._order_statistics)  # type: ignore[arg-type]
        return self.weights

    @cached_property
    def _order_statistics(self) -> list[OrderStatistics]:
        """The shortcut for quantiles, where each group is one column of iid rows."""
        evaluator, data = self.binding.evaluator, self.binding.data
        if not isinstance(evaluator, QuantileEvaluator) or evaluator.form.standard_error:
            return []
        if (
            self.scheme != IID
            or data.strata
            or self.units.clusters
            or evaluator.matrix.shape[1] > 1
        ):
            return []
        sizes = enumerate(self.binding.sizes.astype(int).tolist())
        return [OrderStatistics(key_of(self.key, g), size, evaluator.levels) for g, size in sizes]

    def _quantile_route(self, name: str) -> Route:
        evaluator, draws = self.binding.evaluator, self._order_statistics
        ordered = [np.sort(evaluator.matrix[rows, 0]) for rows in evaluator.members(AS_GIVEN)]
        finish, values = evaluator.functions(False)[0], evaluator.values

        def compute(start: int, stop: int) -> np.ndarray:
            groups = [draw.quantiles(column, start, stop) for draw, column in zip(draws, ordered)]
            return values.many(finish(*groups), stop - start)

        return along(in_tiles(name, compute, 1024, 2e-7))


@dataclass(frozen=True, eq=False)
class _Ranked:
    """The resamples behind the shortcut for quantiles."""

    evaluator: QuantileEvaluator
    groups: list[OrderStatistics]

    def draw(self, i: int) -> Draw:
        rows = np.empty(self.evaluator.dataset.n, np.int64)
        for draws, [(_, ranked)] in zip(self.groups, self.evaluator.ordered):
            rows[np.sort(ranked)] = ranked[draws.places(i)]
        return Draw(rows=rows)


def _clustered_tile(
    tally: Tally, features: np.ndarray, weights: Weights, start: int, stop: int
) -> np.ndarray:
    return clustered(tally, features, weights.tile(start, stop), weights.units)


def clustered_responses(tally: Tally, evaluator: Evaluator, units: Units, tile: Draw) -> np.ndarray:
    """`clustered` for a tile of draws that change the responses and keep every cluster."""
    count, n = next(iter(tile.changed.values())).shape
    groups = None if evaluator.groups is None else np.tile(evaluator.groups, count)
    matrix = evaluator.tile_matrix(tile, count).reshape(count * n, -1)
    features = tally.features(evaluator.dataset.table, groups, matrix).reshape(count, n, -1)
    sums = np.array([units.add_up(rows) for rows in features])
    return clustered(tally, sums, np.ones((count, units.count)), units)


def clustered(tally: Tally, features: np.ndarray, weights: np.ndarray, units: Units) -> np.ndarray:
    """The values and their cluster-robust errors under B × clusters `weights`.

    `features` is clusters × m, or a stack of B such if the replicates' responses differ.
    """
    raw = weights @ features if features.ndim == 2 else (weights[:, None] @ features)[:, 0]
    values = tally.evaluate(raw)
    by_group = features.reshape(*features.shape[:-1], tally.n_groups, -1)
    with np.errstate(all="ignore"):
        effects, factor = tally.reducer.influence(tally.values, *tally.unpack(raw), by_group)
        errors = np.sqrt(cluster_variance(effects, weights, units) * factor[:, None])
    return np.hstack(
        [values, errors + 0 * values if isinstance(tally.reducer.form, Linear) else errors]
    )


def cluster_variance(effects: np.ndarray, weights: np.ndarray, units: Units) -> np.ndarray:
    """The variance of the total of B × k × clusters `effects`, from their spread within strata."""
    if units.order is not None:
        effects, weights = effects.take(units.order, axis=2), weights.take(units.order, axis=1)
    weights, starts = weights[:, None], units.bounds[:-1]
    counts = np.add.reduceat(weights, starts, axis=2)
    means = np.add.reduceat(effects * weights, starts, axis=2) / np.maximum(counts, 1e-300)
    deviations = effects - (means if len(starts) == 1 else means.repeat(units.sizes, axis=2))
    squares = np.add.reduceat(deviations * deviations * weights, starts, axis=2)
    return (squares * np.where(counts > 1 + 1e-9, counts / (counts - 1), 0)).sum(axis=2)
