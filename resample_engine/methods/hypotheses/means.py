"""Wild bootstrap tests that a mean is 0, or that groups have the same means."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...contract.arguments import Summary
from ...contract.forms import Moments
from ...data.dataset import Dataset
from ...data.table import Draw
from ...draws.base import ColumnDraws
from ...draws.responses import Noise, NoisyDraws
from ...draws.schemes import Scheme, Wild
from ...engine.problem import Problem
from ...engine.replicate import replicate
from ...estimators.base import AS_GIVEN, Estimator
from ..call import Call
from ..resampling import group_means
from .base import Hypothesis
from .coefficients import wild_weights
from .inversion import inverted
from .least_squares import LeastSquaresTest
from .options import Options
from .run import Profile, TestRun

if TYPE_CHECKING:
    from .samples import SampleTest


def means_agree(estimator: Estimator, imposed: Dataset) -> bool:
    """Whether the null says that one column's mean is 0, or that its groups' means are equal."""
    form, data = estimator.form, estimator.dataset
    if not isinstance(form, Moments) or form.features or len(data.responses) > 1 or data.pairs:
        return False
    values = imposed.table.numbers(imposed.responses)[:, 0]
    amounts = np.ones(len(values)) if data.amounts is None else data.amounts
    means = [
        np.average(values[rows], weights=amounts[rows]) for rows in estimator.members(AS_GIVEN)
    ]
    return bool(np.ptp(means if len(means) > 1 else [0, *means]) <= 1e-6 * np.ptp(values))


def wild_test_of_means(
    test: SampleTest, hypothesis: Hypothesis, scheme: Wild, null: str
) -> tuple[Hypothesis, TestRun]:
    """Give wild weights to the residuals about the null's mean, and settle the alternative.

    That holds the level even if one cluster outweighs the rest. The balanced test of one or two
    means compares their robust t, so it is the test of the same regression's coefficient.
    """
    call, most = hypothesis.call, test.options.most
    estimator, dataset = call.estimator, call.estimator.dataset
    noise = wild_weights(scheme, call, most)
    values = dataset.table.numbers(dataset.responses)[:, 0]
    mean = np.average(values, weights=dataset.amounts) if estimator.n_groups > 1 else 0.0
    draws = _WildColumn(dataset.responses[0], mean, values - mean, noise)
    problem = Problem.fixed(call.title, estimator, draws)
    replicator, robust = replicate(problem), None
    options: dict[str, Any] = {"null": null, "count": noise.count}
    if hypothesis.alternative in (None, "balanced") and estimator.n_groups <= 2:
        regression = _as_regression(call, scheme, most)
        few = np.any(regression.rests_on_few(regression.places[regression.tested]))
        if few and not (hypothesis.alternative or test.options.chosen):
            hypothesis = hypothesis.by_default("interval")
        else:
            robust = regression.refitted(noise, regression.bases, "")
            of_t = regression.hypothesis(regression.wald)
            replicator = replicator.then(lambda *rows: np.hstack(rows), robust.replicator)
            options |= {"notes": of_t.notes, "pivot": of_t.observed}

    def profile() -> Profile | None:
        if test.location is None:
            return Profile(estimator.estimate, np.zeros(1))
        own = test.location.profile(hypothesis, problem)
        if robust is None or (known := robust.profile()) is None:
            return own
        errors = test.location.sign * known.errors
        return replace(own, errors=errors, linear=False, ratios=known.ratios)

    hypothesis = hypothesis.by_default("balanced")
    run = hypothesis.run(replicator, problem.resample, str(scheme), profile=profile, **options)
    return hypothesis, run


def by_interval_of_means(
    run: TestRun, hypothesis: Hypothesis, call: Call, scheme: Scheme
) -> TestRun:
    """Test a statistic that is 0 just when a mean or a difference is, by the interval of that."""
    form = call.estimator.form
    means = replace(form, finish=_mean_or_difference, standard_error=None, grows=False)
    nulls = 0.0 if hypothesis.nulls is None or form.t_of is None else hypothesis.nulls - form.mu
    run = inverted(run, call.with_data(call.source, means), scheme, nulls)
    if form.t_of is None or (bounds := run.bounds) is None:
        return replace(run, bounds=None)
    moves = np.array([[form.mu], [form.mu], [0], [0]])
    return replace(run, bounds=lambda rows, level: bounds(rows, level) + moves)


def _as_regression(call: Call, scheme: Wild, most: int) -> LeastSquaresTest:
    """Return the test of a regression whose coefficient is the mean, or the difference of two."""
    estimator = call.estimator
    report = [[1, -1][: estimator.n_groups]]
    linear = group_means(estimator, scheme, names=estimator.values.names, report=report)
    own = replace(call, title=f"{call.title}, studentized", estimator=linear)
    return LeastSquaresTest(own, Options(None, None, most))


def _mean_or_difference(first: Summary, second: Summary | None = None) -> np.ndarray:
    return first.mean if second is None else first.offset - second.offset


@dataclass(frozen=True, eq=False)
class _WildColumn(NoisyDraws, ColumnDraws):
    """Draws in which a column is one mean plus its weighted residuals."""

    label: Hashable
    mean: float
    residuals: np.ndarray
    noise: Noise

    def tile(self, start: int, stop: int) -> Draw:
        errors = self.noise.of(self.noise.tile(start, stop), self.residuals)
        return Draw({self.label: self.mean + errors})
