"""The wild bootstrap test that a mean is 0, or that the means of groups are equal."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..contract.arguments import Summary
from ..contract.models import Linear
from ..data.table import Draw
from ..draws.schemes import Wild
from ..evaluation.building import changed_route
from ..evaluation.linear.responses import Noise
from ..scheduler import Runner
from .call import Call
from .hypotheses import Hypothesis
from .regression_tests import RegressionTest, wild_noise
from .run import Run


def wild_test_of_means(hypothesis: Hypothesis, scheme: Wild, most: int, null: str) -> Run:
    """Give wild weights to the residuals about the null hypothesis's mean.

    That holds the level even if one cluster outweighs the rest. The balanced test of one or two
    means compares their robust t, so it is the test of the same regression's coefficient.
    """
    call = hypothesis.call
    evaluator = call.binding.evaluator
    dataset = evaluator.dataset
    noise, count = wild_noise(scheme, call, most)
    values = dataset.table.numbers(dataset.responses)[:, 0]
    mean = values.mean() if evaluator.n_groups > 1 else 0.0
    draws = _WildColumn(dataset.responses[0], mean, values - mean, noise)
    route = changed_route(call.title, evaluator, draws, False)

    def rebuild(i: int, name: str | None) -> Any:
        return dataset.rebuild(draws.draw(i))

    if hypothesis.alternative != "balanced" or evaluator.n_groups > 2:
        return hypothesis.run(route, rebuild, str(scheme), null=null, count=count)
    regression = RegressionTest.of(as_regression(call), None, None)
    t_route, t = regression.t_route(noise), regression.hypothesis

    def both(runner: Runner, start: int, stop: int) -> np.ndarray:
        return np.hstack([route(runner, start, stop), t_route(runner, start, stop)])

    return hypothesis.run(
        both, rebuild, str(scheme), null=null, count=count, notes=t.notes, pivot=t.observed
    )


def as_regression(call: Call) -> Call:
    """Return the call with a regression whose coefficient is the mean, or the difference of two."""
    evaluator = call.binding.evaluator
    dataset, count = evaluator.dataset, evaluator.n_groups
    dummies = np.eye(count)[np.zeros(dataset.n, int) if count == 1 else evaluator.groups]
    form = Linear(
        name=evaluator.form.name,
        names=evaluator.values.names,
        target=dataset.responses[0],
        features=lambda data: dummies,
        report=[[1, -1][:count]],
    )
    return replace(call.with_data(dataset, form), title=f"{call.title}, studentized")


def as_means(call: Call) -> Call:
    """Return the call of a `Moments` form with the mean, or the difference of two, in its place."""
    evaluator = call.binding.evaluator
    form = replace(evaluator.form, finish=_mean_or_difference, standard_error=None, grows=False)
    return call.with_data(evaluator.dataset, form)


def _mean_or_difference(first: Summary, second: Summary | None = None) -> np.ndarray:
    return first.mean if second is None else first.offset - second.offset


@dataclass(frozen=True, eq=False)
class _WildColumn:
    """Draws in which a column is one mean plus its weighted residuals."""

    label: Hashable
    mean: float
    residuals: np.ndarray
    noise: Noise

    has_tiles = True

    def tile(self, start: int, stop: int) -> Draw:
        errors = self.noise.errors(self.noise.tile(start, stop), self.residuals)
        return Draw({self.label: self.mean + errors})

    def draw(self, i: int) -> Draw:
        return Draw({self.label: self.tile(i, i + 1).changed[self.label][0]})
