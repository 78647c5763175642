"""The experiment of a scheme that draws rows or clusters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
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
from .building import weighted_route
from .clustered import clustered
from .evaluator import MANY_GROUPS
from .experiment import Experiment
from .linear.evaluator import LinearEvaluator
from .routes import Draws, Route, along, in_tiles, tile_size
from .samples import QuantileEvaluator
from .tally import AT_ONCE, Tally, held_features, summed

MOST_DELTAS = 128
"""Cluster-robust errors take two evaluations for each sum, so they are offered for this many."""


def units_of(data: Dataset | Stored) -> tuple[Units, np.ndarray | None]:
    """What a bootstrap draws, and the group of each stratum if sums go by stratum.

    Compared groups keep their sizes, unless clusters or pairs cut across them.
    """
    clusters = data.clusters or data.pairs
    groups, strata = (None if labels is None else labels.codes for labels in (data.by, data.strata))
    nested = groups is not None and (clusters is None or clusters.shared(groups) is not None)
    if nested:
        strata = crossed(groups, strata)
    units = Units.of(data.n, strata, clusters, data.counts)
    if units.sizes.max() < 2:
        kind = "rows" if clusters is None else "groups"
        where = "" if len(units.sizes) == 1 else " in some stratum or sample"
        raise InputError(f"There is nothing to resample: that takes at least 2 {kind}{where}.")
    if data.strata is not None and data.strata.count > 1:
        units = units.as_design(groups if nested else None)
    if groups is None or strata is None or clusters is not None:
        return units, None
    slots = np.empty(len(units.sizes), np.int64)
    slots[units.strata] = groups
    return units, slots


def tally_of(
    binding: Binding, units: Units, *, counted: bool, errors: bool = False
) -> Tally | None:
    """How to sum under weights on `units`, if the form can be summed and is not too wide."""
    evaluator, clustered = binding.evaluator, units.clusters is not None
    reducer = evaluator.reducer
    if reducer is None or reducer.too_wide:
        return None
    groups = len(binding.sizes)
    if clustered and groups > MANY_GROUPS and units.count * groups * reducer.width > AT_ONCE:
        return None  # Each cluster would hold sums for every group.
    sizes = None if counted or clustered else binding.sizes
    reducer = reducer.for_errors() if errors else reducer
    return Tally(reducer, evaluator.values, groups, sizes, clustered, errors)


@dataclass(frozen=True, eq=False)
class Reweighted(Experiment):
    """The replicates of `binding` under `scheme`."""

    scheme: Reweighting
    key: int

    @classmethod
    def of(cls, name: str, binding: Binding, scheme: Reweighting, key: int) -> Reweighted:
        if isinstance(scheme, Blocks):
            binding = binding.loaded("a block bootstrap needs the rows in order")
        experiment = cls(name, binding, scheme, key)
        evaluator = binding.evaluator
        if isinstance(evaluator, QuantileEvaluator) and _Ranked.suits(experiment):
            return _Ranked(name, binding, scheme, key)
        if experiment.weights.fractional and not evaluator.takes_weights:
            raise InputError(
                f"The scheme '{scheme}' gives rows fractional weights, which {binding.form.name} "
                "cannot take. Use scheme='iid', or write the statistic as rs.Weighted or rs.Sums."
            )
        if linear := experiment._keeping_every_row:
            linear.check_residuals()
        return experiment

    @cached_property
    def weights(self) -> Weights | Runs:
        binding = self.binding
        return self.scheme.draws(self.key, *units_of(binding.data), binding.evaluator.series)

    @property
    def draws(self) -> Draws:
        return self.weights

    @property
    def units(self) -> Units:
        return self.weights.units

    @property
    def rescaling(self) -> tuple[float, float]:
        return self.scheme.rescaling(self.units)

    @property
    def has_errors(self) -> bool:
        evaluator = self.binding.evaluator
        if not super().has_errors or isinstance(self.scheme, Blocks):
            return False
        if self.units.clusters is None or isinstance(evaluator.form, Linear):
            return True
        reducer = evaluator.reducer
        return reducer is None or reducer.width * evaluator.n_groups <= MOST_DELTAS

    @property
    def notes(self) -> list[str]:
        linear, weights = self._keeping_every_row, self.weights
        notes = linear.exactly_fitted_note() if linear else []
        if isinstance(weights, Runs) and getattr(self.scheme, "length", None) is None:
            notes.append(f"The block length was estimated as {weights.length:.3g}.")
        return notes + self.units.notes

    @property
    def blind(self) -> np.ndarray | bool:
        linear = self._keeping_every_row
        return linear is not None and linear.exactly_fitted

    def route(self, errors: bool = False) -> Route:
        name, tally = self.stage(errors), self._tally(True) if errors else self.tally
        if tally is None:
            return weighted_route(name, self.loaded.binding.evaluator, self.loaded.weights, errors)
        if errors and self.units.clusters is not None:
            return self._with_cluster_errors(name, tally)
        features = self._features(tally) if errors else self.features
        return self.checked(summed(name, self.binding.data, tally, self.weights, features), errors)

    @cached_property
    def tally(self) -> Tally | None:
        """How the values are summed, if they are."""
        return self._tally(False)

    @cached_property
    def features(self) -> np.ndarray | None:
        """Each unit's terms of those sums, if they are held."""
        return None if self.tally is None else self._features(self.tally)

    def _with_cluster_errors(self, name: str, tally: Tally) -> Route:
        by_cluster, weights = self._by_cluster, self.weights
        k = len(tally.values.names)
        # Each tile reads all the sums, so it has several replicates if memory allows.
        size = max(tile_size(self.units.count * k, 1024), tile_size(self.units.count * k, 4, 2**21))
        fast = along(in_tiles(name, lambda a, b: by_cluster(weights.tile(a, b)), size, None))
        # Only a linear form's plain computation knows of clusters; other forms keep these errors.
        if isinstance(tally.reducer.form, Linear):
            return self.checked(fast, errors=True)
        return self.checked(fast, width=k)

    def standard_error(self) -> np.ndarray:
        if self._tally(True) is None:
            return self.loaded.binding.standard_error()
        if self.units.clusters is None:
            return self.binding.standard_error()
        return self._by_cluster(np.ones((1, self.units.count)))[0, len(self.binding.estimate) :]

    @property
    def _keeping_every_row(self) -> LinearEvaluator | None:
        """The evaluator, if it is of a regression in memory and no weight is ever 0."""
        evaluator = self.binding.evaluator
        applies = self.weights.fractional and not self.binding.on_disk
        return evaluator if applies and isinstance(evaluator, LinearEvaluator) else None

    def _tally(self, errors: bool) -> Tally | None:
        clustered = self.units.clusters is not None
        if errors and not self.binding.evaluator.sums_errors(clustered):
            return None
        totals = self.weights.totals
        counted = totals is None or bool(np.count_nonzero(totals != self.units.sizes))
        return tally_of(self.binding, self.units, counted=counted, errors=errors and not clustered)

    def _features(self, tally: Tally) -> np.ndarray | None:
        always = isinstance(self.weights, Runs)
        return held_features(self.binding.data, self.binding.evaluator, tally, self.units, always)

    @cached_property
    def _by_cluster(self) -> Callable[[np.ndarray], np.ndarray]:
        """From weights on the clusters to the values and their cluster-robust errors."""
        assert self.tally is not None and self.features is not None
        return clustered(self.tally, self.features, self.units)


class _Ranked(Reweighted):
    """The shortcut for quantiles, which draws only the order statistics that they need."""

    @staticmethod
    def suits(experiment: Reweighted) -> bool:
        """Whether each group is one column of iid rows."""
        evaluator = experiment.binding.evaluator
        structured = evaluator.dataset.strata or experiment.units.clusters
        iid = experiment.scheme == IID and not structured
        return iid and evaluator.matrix.shape[1] == 1 and evaluator.form.standard_error is None

    @property
    def draws(self) -> _Ranked:
        return self

    def draw(self, i: int) -> Draw:
        rows = np.empty(self.binding.data.n, np.int64)
        for draws, [(_, ranked)] in zip(self._groups, self._evaluator.ordered):
            rows[np.sort(ranked)] = ranked[draws.places(i)]
        return Draw(rows=rows)

    def route(self, errors: bool = False) -> Route:
        evaluator, groups = self._evaluator, self._groups
        ordered = [columns[0] for columns in evaluator.central]
        finish, values = evaluator.functions(False)[0], evaluator.values

        def compute(start: int, stop: int) -> np.ndarray:
            found = [draws.quantiles(column, start, stop) for draws, column in zip(groups, ordered)]
            return values.many(finish(*found), stop - start)

        return along(in_tiles(self.name, compute, 1024, 2e-7))

    @property
    def _evaluator(self) -> QuantileEvaluator:
        assert isinstance(self.binding.evaluator, QuantileEvaluator)
        return self.binding.evaluator

    @property
    def _groups(self) -> list[OrderStatistics]:
        sizes = enumerate(self.binding.sizes.astype(int).tolist())
        return [OrderStatistics(key_of(self.key, g), n, self._evaluator.levels) for g, n in sizes]
