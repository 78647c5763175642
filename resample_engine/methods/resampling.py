"""The problem that each kind of bootstrap scheme makes of a call."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial, singledispatch
from typing import Any

import numpy as np

from ..contract.models import Linear
from ..data.counted import Counted
from ..data.table import Draw
from ..draws.base import WeightDraws
from ..draws.counts import Counts
from ..draws.responses import BaseFit, Noise
from ..draws.schemes import IID, NewResponse, Parametric, Reweighting, Scheme, Wild
from ..draws.simulations import Simulations
from ..draws.units import Units, crossed, units_of
from ..draws.weights import Weights
from ..engine.influence import has_standard_errors
from ..engine.problem import Problem
from ..errors import InputError
from ..estimators.base import MANY_GROUPS, Estimator
from ..estimators.compose import CompositeEstimator
from ..estimators.linear import LinearEstimator
from .call import Call


@dataclass(frozen=True, eq=False)
class Resampling:
    """A bootstrap's problem, and what its replicates can be used for.

    Attributes
    ----------
    has_standard_errors
        Whether each replicate can have a standard error.
    units
        The rows or clusters that are drawn, if the scheme draws any.
    unmeasured
        Whether the draws miss a part of each value's error. The notes say why.
    scale, share
        The estimate's spread over the replicates', and a resample's size over the data's.
    """

    problem: Problem[Any]
    has_standard_errors: bool
    units: Units | None = None
    notes: list[str] = field(default_factory=list)
    unmeasured: np.ndarray | bool = False
    scale: float = 1.0
    share: float = 1.0


@singledispatch
def resampling_of(scheme: Scheme, call: Call) -> Resampling:
    raise NotImplementedError


@resampling_of.register
def _reweighted(scheme: Reweighting, call: Call) -> Resampling:
    estimator = call.estimator
    if scheme.keeps_order:
        estimator = estimator.in_memory("a block bootstrap needs the rows in order")
    problem = Problem.of(call.title, estimator, partial(_weights, scheme, call.key()))
    draws = problem.draws
    if draws.fractional and not estimator.takes_weights:
        raise InputError(
            f"The scheme '{scheme}' gives rows fractional weights, which {estimator.form.name} "
            "cannot take. Use scheme='iid', or write the statistic as rs.Weighted or rs.Sums."
        )
    notes, unmeasured = estimator.fitted_exactly() if draws.fractional else ([], False)
    return Resampling(
        problem,
        has_standard_errors(estimator) and not scheme.keeps_order,
        draws.units,
        [*notes, *scheme.notes(draws), *draws.units.notes, *estimator.cautions(draws.units)],
        unmeasured,
        *scheme.rescaling(draws.units),
    )


def _weights(scheme: Reweighting, key: int, estimator: Estimator) -> WeightDraws:
    source = estimator.source
    draws = scheme.draws(key, units_of(source), estimator.series)
    if isinstance(source, Counted) and isinstance(draws, Weights) and source.clusters is None:
        return Counts(source, draws)
    return estimator.shortcut(draws)


@resampling_of.register
def _refitted(scheme: NewResponse, call: Call) -> Resampling:
    """Any statistic of one response that is no regression gets noise about its groups' means."""
    estimator = call.estimator.in_memory("the residual and wild schemes need all rows at once")
    regression = _regression_in(estimator)
    linear = regression or group_means(estimator, scheme)
    noise, bases = noise_of(scheme, call.key(), linear, [BaseFit.full(linear.fit)])
    notes, unmeasured = linear.fitted_exactly()
    if regression and noise.units is None:  # Pooled residuals give every row an error.
        notes, unmeasured = [], False
    elif linear is not estimator:
        unmeasured = bool(np.any(unmeasured) if regression else notes)
    clusters, studentized = linear.source.clusters, has_standard_errors(estimator)
    if clusters is not None and clusters.count < 50 and not studentized:
        notes = [
            *notes,
            f"With only {clusters.count} groups, the wild scheme gives too narrow an interval for "
            "a statistic that has no standard error of its own. The default scheme does not.",
        ]
    problem = Problem.fixed(call.title, estimator, linear.new_responses(bases, noise))
    return Resampling(problem, studentized, None, notes, unmeasured)


def _regression_in(estimator: Estimator) -> LinearEstimator | None:
    """Return the least-squares fit that the statistic is, or that it is a function of."""
    if isinstance(estimator, CompositeEstimator):
        part, *others = estimator.parts
        estimator = part.example if part.is_whole and not others else estimator
    return estimator if isinstance(estimator, LinearEstimator) else None


@resampling_of.register
def _simulated(scheme: Parametric, call: Call) -> Resampling:
    estimator = call.estimator.in_memory("a parametric bootstrap hands all rows to simulate")
    dataset = estimator.dataset
    given = (dataset.rebuild(Draw(), altered=True),)
    draws = Simulations.like(dataset, estimator.given.by, scheme.simulate, call.key(), given=given)
    return Resampling(Problem.fixed(call.title, estimator, draws), has_standard_errors(estimator))


def noise_of(
    scheme: NewResponse, key: int, linear: LinearEstimator, bases: list[BaseFit]
) -> tuple[Noise, list[BaseFit]]:
    """The scheme's noise, and the bases with their residuals adjusted for it."""
    units = units_of(linear.source)
    if isinstance(scheme, Wild):
        units = Units.of(linear.source.n, None, units.clusters)
        return Noise(scheme.multipliers(key, units), units), [base.adjusted(None) for base in bases]
    units = residual_units(linear, units)
    return Noise(IID.draws(key, units, None).rows), [base.adjusted(units) for base in bases]


def residual_units(linear: LinearEstimator, units: Units) -> Units:
    """`units` with the rows of weight 0 set apart, since their residuals of 0 are not errors."""
    root = linear.rows.root
    if root is None or root.all() or units.clusters is not None:
        return replace(units, stratified=False)  # `BaseFit.adjusted` allows for small strata.
    return Units.of(len(root), crossed(units.strata, (root == 0).astype(np.int64)))


def group_means(estimator: Estimator, scheme: Scheme, **fields: Any) -> LinearEstimator:
    """The regression of the estimator's one response on its groups, with any further `fields`."""
    dataset, name, count = estimator.dataset, estimator.form.name, estimator.n_groups
    # The one column of a paired form holds the differences, whatever it then makes of them.
    transformed = estimator.form.features is not None and not estimator.form.paired
    if len(dataset.responses) > 1 or transformed or dataset.pairs:
        raise InputError(
            f"The scheme '{scheme}' needs the residuals of one least-squares fit, such as rp.ols, "
            f"or of one plain column. {name} has none, so use scheme='iid'."
        )
    if count > MANY_GROUPS and dataset.n * count > 2**24:
        raise InputError(
            f"The scheme '{scheme}' fits a mean to each group, and {count:,} groups "
            f"in {dataset.n:,} rows are too many for it. Use scheme='iid'."
        )
    dummies = np.eye(count)[np.zeros(dataset.n, int) if count == 1 else estimator.groups]
    form = Linear(name=name, target=dataset.responses[0], features=lambda data: dummies, **fields)
    return LinearEstimator(form, dataset)
