"""The wild bootstrap test that a mean is 0, or that the means of groups are equal."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..contract.arguments import Summary
from ..data.table import Draw
from ..draws.base import ColumnDraws
from ..draws.responses import Noise
from ..draws.schemes import Wild
from ..engine.problem import Problem
from ..engine.replicate import replicate
from .call import Call
from .hypotheses import Hypothesis
from .profiles import Profile
from .regression_tests import RegressionTest, wild_noise
from .resampling import group_means
from .run import Run
from .shifts import Location


def wild_test_of_means(
    hypothesis: Hypothesis,
    scheme: Wild,
    most: int,
    null: str,
    location: Callable[[], Location | None],
) -> Run:
    """Give wild weights to the residuals about the null hypothesis's mean.

    That holds the level even if one cluster outweighs the rest. The balanced test of one or two
    means compares their robust t, so it is the test of the same regression's coefficient.
    """
    call = hypothesis.call
    estimator = call.estimator
    dataset = estimator.dataset
    noise = wild_noise(scheme, call, most)
    values = dataset.table.numbers(dataset.responses)[:, 0]
    mean = np.average(values, weights=dataset.amounts) if estimator.n_groups > 1 else 0.0
    draws = _WildColumn(dataset.responses[0], mean, values - mean, noise)
    problem = Problem.fixed(call.title, estimator, draws)
    replicator = replicate(problem)
    options: dict[str, Any] = {"null": null, "count": noise.count}
    test: RegressionTest | None = None
    if hypothesis.alternative == "balanced" and estimator.n_groups <= 2:
        test = RegressionTest.of(as_regression(call, scheme), None, None)
        replicator = replicator.then(lambda *rows: np.hstack(rows), replicate(test.problem(noise)))
        options |= {"notes": test.hypothesis.notes, "pivot": test.hypothesis.observed}

    def profile() -> Profile | None:
        if (found := location()) is None:
            return Profile(estimator.estimate, np.zeros(1))
        own = found.profile(hypothesis, problem)
        if test is None or (robust := test.profile(noise)) is None:
            return own
        return replace(own, errors=found.sign * robust.errors, linear=False, ratios=robust.ratios)

    run = hypothesis.run(replicator, problem.resample, str(scheme), **options)
    return replace(run, profile=profile)


def as_regression(call: Call, scheme: Wild) -> Call:
    """Return the call with a regression whose coefficient is the mean, or the difference of two."""
    estimator = call.estimator
    report = [[1, -1][: estimator.n_groups]]
    linear = group_means(estimator, scheme, names=estimator.values.names, report=report)
    return replace(call, title=f"{call.title}, studentized", estimator=linear)


def as_means(call: Call) -> Call:
    """Return the call of a `Moments` form with the mean, or the difference of two, in its place."""
    form = replace(
        call.estimator.form, finish=_mean_or_difference, standard_error=None, grows=False
    )
    return call.with_data(call.source, form)


def _mean_or_difference(first: Summary, second: Summary | None = None) -> np.ndarray:
    return first.mean if second is None else first.offset - second.offset


@dataclass(frozen=True, eq=False)
class _WildColumn(ColumnDraws):
    """Draws in which a column is one mean plus its weighted residuals."""

    label: Hashable
    mean: float
    residuals: np.ndarray
    noise: Noise

    @property
    def count(self) -> int | None:
        return self.noise.count

    def tile(self, start: int, stop: int) -> Draw:
        errors = self.noise.of(self.noise.tile(start, stop), self.residuals)
        return Draw({self.label: self.mean + errors})
