"""Experiments that keep the design and give it new responses: the residual and wild schemes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear
from ..data.table import Draw
from ..draws.schemes import IID, NewResponse, Wild
from ..draws.units import Units, crossed
from ..errors import InputError
from .binding import Binding
from .building import changed_route
from .clustered import clustered_responses
from .evaluator import MANY_GROUPS, Evaluator
from .experiment import Experiment
from .linear.evaluator import LinearEvaluator
from .linear.responses import Base, NewResponses, Noise
from .reweighted import tally_of, units_of
from .routes import Route, along, in_tiles, plainly, tile_size, with_second_look


@dataclass(frozen=True, eq=False)
class Refitted(Experiment):
    """A linear form, refitted to each new response."""

    responses: NewResponses

    @staticmethod
    def of(name: str, binding: Binding, scheme: NewResponse, key: int) -> Refitted:
        binding = binding.loaded("the residual and wild schemes need all rows at once")
        evaluator = binding.evaluator
        linear = (
            evaluator if isinstance(evaluator, LinearEvaluator) else _group_means(evaluator, scheme)
        )
        noise, bases = noise_of(scheme, key, binding, [Base.full(linear.fit)])
        linear.check_residuals()
        responses = NewResponses(name, linear, evaluator.values, bases, noise)
        return (Refitted if linear is evaluator else AboutMeans)(name, binding, responses)

    def route(self, errors: bool = False) -> Route:
        return self.responses.route(self.binding.evaluator.functions(errors))

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self.responses.resample(i)

    @property
    def notes(self) -> list[str]:
        pooled = self.responses.noise.units is None
        return [] if pooled else self.responses.evaluator.exactly_fitted_note()

    @property
    def blind(self) -> np.ndarray | bool:
        return self.responses.noise.units is not None and self.responses.evaluator.exactly_fitted


@dataclass(frozen=True, eq=False)
class AboutMeans(Refitted):
    """Any other statistic of one response, which gets new errors about its groups' means."""

    @property
    def draws(self) -> _NewColumn:
        return _NewColumn(self.responses)

    def route(self, errors: bool = False) -> Route:
        name = self.stage(errors)
        evaluator = self.binding.evaluator
        draws = self.draws
        if not (errors and (by_cluster := self._by_cluster)):
            return changed_route(name, evaluator, draws, errors)
        size = tile_size(evaluator.dataset.n * evaluator.n_groups)
        fast = along(in_tiles(name, lambda a, b: by_cluster(draws.tile(a, b)), size, None))
        width = len(self.binding.estimate)
        return with_second_look(name, fast, lambda: plainly(evaluator, draws, False), width)

    def standard_error(self) -> np.ndarray:
        if self._by_cluster is None:
            return self.binding.standard_error()
        table, target = self.binding.evaluator.dataset.table, self.responses.evaluator.form.target
        as_given = Draw({target: table.numbers([target]).T})
        return self._by_cluster(as_given)[0, len(self.binding.estimate) :]

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self.binding.evaluator.dataset.rebuild(self.draws.draw(i))

    @property
    def notes(self) -> list[str]:
        return self.responses.evaluator.exactly_fitted_note()

    @property
    def blind(self) -> bool:
        return bool(self.notes)

    @cached_property
    def _by_cluster(self) -> Callable[[Draw], np.ndarray] | None:
        """A tile's values and cluster-robust errors, for clusters and a form with sums."""
        units = units_of(self.binding.data)[0]
        tally = units.clusters and tally_of(self.binding, units, counted=True)
        return partial(clustered_responses, tally, self.binding.evaluator, units) if tally else None


@dataclass(frozen=True, eq=False)
class _NewColumn:
    """New responses as draws that change their column."""

    responses: NewResponses
    has_tiles = True

    def tile(self, start: int, stop: int) -> Draw:
        values = self.responses.responses(self.responses.bases[0], start, stop)
        return Draw({self.responses.evaluator.form.target: values})

    def draw(self, i: int) -> Draw:
        return Draw({label: tile[0] for label, tile in self.tile(i, i + 1).changed.items()})


def noise_of(
    scheme: NewResponse, key: int, binding: Binding, bases: list[Base]
) -> tuple[Noise, list[Base]]:
    """The scheme's errors, and the bases with their residuals adjusted for it."""
    units = units_of(binding.data)[0]
    if isinstance(scheme, Wild):
        units = Units.of(binding.data.n, None, units.clusters)
        return Noise(scheme.multipliers(key, units), units), [base.adjusted(None) for base in bases]
    units = residual_units(binding.evaluator, units)
    return Noise(IID.draws(key, units, None, None).rows), [base.adjusted(units) for base in bases]


def residual_units(evaluator: Evaluator, units: Units) -> Units:
    """`units` with the rows of weight 0 set apart, since their residuals of 0 are not errors."""
    root = evaluator.rows.root if isinstance(evaluator, LinearEvaluator) else None
    if root is None or root.all() or units.clusters is not None:
        return replace(units, stratified=False)  # `Base.adjusted` allows for small strata.
    return Units.of(len(root), crossed(units.strata, (root == 0).astype(np.int64)))


def _group_means(evaluator: Evaluator, scheme: NewResponse) -> LinearEvaluator:
    dataset, name = evaluator.dataset, evaluator.form.name
    if len(dataset.responses) > 1 or evaluator.form.features is not None or dataset.pairs:
        raise InputError(
            f"The scheme '{scheme}' needs residuals, so it is for regressions such as rp.ols, and "
            f"statistics of one plain column. For {name}, use scheme='iid'."
        )
    if evaluator.n_groups > MANY_GROUPS and dataset.n * evaluator.n_groups > 2**24:
        raise InputError(
            f"The scheme '{scheme}' fits a mean to each group, and {evaluator.n_groups:,} groups "
            f"in {dataset.n:,} rows are too many for it. Use scheme='iid'."
        )
    groups = np.zeros(dataset.n, int) if evaluator.groups is None else evaluator.groups
    dummies = np.eye(evaluator.n_groups)[groups]
    return LinearEvaluator(
        Linear(name=name, target=dataset.responses[0], features=lambda data: dummies), dataset
    )
