"""The bootstrap's schemes as experiments, which all offer the same few things."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, singledispatch
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..contract.models import Linear
from ..data.table import Draw
from ..draws.schemes import IID, NewResponse, Parametric, Reweighting, Scheme, Wild
from ..draws.units import Units, crossed
from ..errors import InputError
from ..evaluation.binding import Binding, evaluator_of
from ..evaluation.evaluator import Evaluator
from ..evaluation.rearranging import plain_route
from ..evaluation.reweighting import Reweighted, clustered_responses, tally_of, units_of
from ..evaluation.routes import Route, along, in_tiles, plainly, tile_size, with_second_look
from ..evaluation.simulation import Simulated
from .job import Job

if TYPE_CHECKING:
    from ..evaluation.linear.responses import Base, NewResponses, Noise

FIXED_DESIGN = "the residual and wild schemes need all rows at once"


class Experiment(Protocol):
    @property
    def has_errors(self) -> bool:
        """Whether each replicate can have a standard error."""

    def route(self, errors: bool) -> Route: ...
    def standard_error(self) -> np.ndarray: ...
    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any: ...


@singledispatch
def experiment_of(scheme: Scheme, job: Job) -> Experiment:
    raise NotImplementedError


@experiment_of.register
def _reweighted(scheme: Reweighting, job: Job) -> Experiment:
    experiment = Reweighted.of(job.title, job.binding, scheme, job.key())
    if experiment.weights.fractional and (linear := _linear(job.binding)):
        linear.check_residuals()
    return experiment


def _linear(binding: Binding) -> Any:
    """The evaluator, if it is of a `Linear` form with all its rows at hand."""
    evaluator = binding.evaluator
    return evaluator if isinstance(evaluator.form, Linear) and not binding.on_disk else None


@dataclass(frozen=True, eq=False)
class _OwnErrors:
    """An experiment whose standard errors are the form's own."""

    binding: Binding

    @property
    def has_errors(self) -> bool:
        return self.binding.evaluator.form.standard_error is not None

    def standard_error(self) -> np.ndarray:
        return self.binding.standard_error()


@dataclass(frozen=True, eq=False)
class _Parametric(_OwnErrors):
    simulated: Simulated

    def route(self, errors: bool) -> Route:
        return self.simulated.route(errors)

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self.simulated.resample(i)


@experiment_of.register
def _parametric(scheme: Parametric, job: Job) -> Experiment:
    binding = job.binding.loaded("a parametric bootstrap hands all rows to simulate")
    evaluator = binding.evaluator

    def simulate(rng: np.random.Generator) -> Any:
        return scheme.simulate(evaluator.dataset.rebuild(Draw(), altered=True), rng)

    return _Parametric(
        binding, Simulated(job.title, evaluator, evaluator.form, simulate, job.key())
    )


@dataclass(frozen=True, eq=False)
class _Refitted(_OwnErrors):
    """A linear form, refitted to each new response."""

    responses: NewResponses

    def route(self, errors: bool) -> Route:
        return self.responses.route(self.binding.evaluator.functions(errors))

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self.responses.resample(i)


@dataclass(frozen=True, eq=False)
class _AboutMeans(_OwnErrors):
    """Any other statistic of one response, which gets new errors about its groups' means."""

    responses: NewResponses
    has_tiles = True

    def tile(self, start: int, stop: int) -> Draw:
        values = self.responses.responses(self.responses.bases[0], start, stop)
        return Draw({self.responses.evaluator.form.target: values})

    def draw(self, i: int) -> Draw:
        return Draw({label: tile[0] for label, tile in self.tile(i, i + 1).changed.items()})

    def route(self, errors: bool) -> Route:
        name, evaluator = self.responses.name + " with errors" * errors, self.binding.evaluator
        if not (errors and (by_cluster := self._by_cluster)):
            return plain_route(name, evaluator, self, errors)
        size = tile_size(evaluator.dataset.n * evaluator.n_groups)
        fast = along(in_tiles(name, lambda a, b: by_cluster(self.tile(a, b)), size, None))
        width = len(self.binding.estimate)
        return with_second_look(name, fast, lambda: plainly(evaluator, self, False), width)

    def standard_error(self) -> np.ndarray:
        if self._by_cluster is None:
            return self.binding.standard_error()
        table, target = self.binding.evaluator.dataset.table, self.responses.evaluator.form.target
        as_given = Draw({target: table.numbers([target]).T})
        return self._by_cluster(as_given)[0, len(self.binding.estimate) :]

    @cached_property
    def _by_cluster(self) -> Callable[[Draw], np.ndarray] | None:
        """A tile's values and cluster-robust errors, for clusters and a form with sums."""
        units = units_of(self.binding.data)[0]
        tally = units.clusters and tally_of(self.binding, units, counted=True)
        return partial(clustered_responses, tally, self.binding.evaluator, units) if tally else None

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self.binding.evaluator.dataset.rebuild(self.draw(i))


@experiment_of.register
def _new_response(scheme: NewResponse, job: Job) -> Experiment:
    from ..evaluation.linear.responses import Base, NewResponses

    binding = job.binding.loaded(FIXED_DESIGN)
    linear: Any = binding.evaluator
    own = isinstance(linear.form, Linear)
    if not own:
        linear = _group_means(linear, scheme)
    noise, [base] = noise_of(scheme, job.key(), binding, [Base.full(linear.fit)])
    linear.check_residuals()
    responses = NewResponses(job.title, linear, binding.evaluator.values, [base], noise)
    return (_Refitted if own else _AboutMeans)(binding, responses)


def noise_of(
    scheme: NewResponse, key: int, binding: Binding, bases: list[Base]
) -> tuple[Noise, list[Base]]:
    """The scheme's errors, and the bases with their residuals adjusted for it."""
    from ..evaluation.linear.responses import Noise

    data, units = binding.data, units_of(binding.data)[0]
    if isinstance(scheme, Wild):
        units = Units.of(data.n, None, units.clusters)
        return Noise(scheme.multipliers(key, units), units), [base.adjusted(None) for base in bases]
    units = residual_units(binding.evaluator, units)
    draws: Any = IID.draws(key, units, None, None)
    return Noise(draws.rows), [base.adjusted(units) for base in bases]


def rows_without_error(scheme: Scheme, experiment: Experiment) -> int:
    """How many rows have leverage 1, where the scheme can then give them no error."""
    linear: Any = None
    if isinstance(experiment, _AboutMeans | _Refitted):
        pooled = isinstance(experiment, _Refitted) and not isinstance(scheme, Wild)
        linear = None if pooled else experiment.responses.evaluator
    elif isinstance(experiment, Reweighted) and experiment.weights.fractional:
        linear = _linear(experiment.binding)
    return 0 if linear is None else int((linear.fit.design.leverage > 1 - 1e-10).sum())


def residual_units(evaluator: Any, units: Units) -> Units:
    """`units` with the rows of weight 0 set apart, since their residuals of 0 are not errors."""
    root = evaluator.rows.root if isinstance(evaluator.form, Linear) else None
    if root is None or root.all() or units.clusters is not None:
        return units
    return Units.of(len(root), crossed(units.strata, (root == 0).astype(np.int64)))


def _group_means(evaluator: Evaluator, scheme: Scheme) -> Evaluator:
    dataset = evaluator.dataset
    if len(dataset.responses) > 1 or evaluator.form.features is not None or dataset.pairs:
        raise InputError(
            f"The scheme '{scheme}' needs residuals, so it is for regressions such as rp.ols, and "
            f"statistics of one plain column. For {evaluator.form.name}, use scheme='iid'."
        )
    groups = np.zeros(dataset.n, int) if evaluator.groups is None else evaluator.groups
    design = partial(_dummies, groups, evaluator.n_groups)
    return evaluator_of(
        Linear(name=evaluator.form.name, target=dataset.responses[0], features=design), dataset
    )


def _dummies(groups: np.ndarray, count: int, data: object) -> np.ndarray:
    return np.eye(count)[groups]
