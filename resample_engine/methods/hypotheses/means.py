"""Wild bootstrap tests that a mean is 0, or that groups have the same means or shares."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...contract.arguments import Summary
from ...contract.forms import Moments, Sums
from ...data.dataset import Dataset
from ...data.reading import read
from ...data.request import Request
from ...data.table import Draw, Table
from ...draws.base import ColumnDraws
from ...draws.permutations import Flip
from ...draws.responses import Noise, NoisyDraws
from ...draws.schemes import Scheme, Wild
from ...engine.problem import Problem
from ...engine.replicate import replicate
from ...errors import InputError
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


def wild_test_of_shares(
    hypothesis: Hypothesis, imposed: Dataset, most: int, null: str
) -> TestRun | None:
    """Give random signs to each cluster's sums, less what the pooled shares would make them.

    This is the test of a statistic such as χ², if its `imposed` groups have the same mean features,
    and of one with `scores`, which then stand for its features.
    Drawing their clusters would reject too often, since changing rows makes clusters more alike.
    """
    call, estimator = hypothesis.call, hypothesis.call.estimator
    form, features, clusters = estimator.form, estimator.matrix, call.source.clusters
    if clusters is None or call.source.is_weighted:
        return None
    if form.scores is not None:
        features = form.scores(features, estimator.groups).reshape(len(features), -1)
    elif not isinstance(form, Sums) or not _have_one_mean(estimator, imposed):
        return None
    rows = pd.DataFrame(features).assign(size=1.0, sample=estimator.groups, cluster=clusters.codes)
    totals = rows.groupby(["cluster", "sample"], as_index=False).sum()
    pooled, strata = features.mean(axis=0), call.source.strata
    # In a cluster that has rows of several groups, the stratum's effect cancels by itself.
    if strata is not None and len(totals) == clusters.count:
        totals = _without_strata(totals, pooled, strata.codes[clusters.examples])
        most = 0  # No pattern of signs now gives the data, so the patterns are not enumerated.
    fields: dict[str, Any] = {"columns": [*rows.columns[:-1]], "by": "sample"}
    finish = form.finish
    if form.scores is not None:
        gaps = partial(_largest_gaps, len(hypothesis.observed), 1 if form.grows else 0.5)
        given = gaps(rows.groupby("sample").sum().to_numpy()[None, :, :-2], estimator.sizes[None])
        finish = partial(_scaled, gaps, hypothesis.observed / np.maximum(given, 1e-100))
    summed = Sums(
        **fields, name=form.name, n_groups=form.n_groups, finish=partial(_of_totals, finish)
    )
    tested = call.with_data(read(totals, Request(**fields, groups="cluster")), summed)
    flips = Flip.of(tested.source, partial(_reflected, pooled), call.key(), most)

    def rebuild(i: int, name: str | None) -> Any:
        raise InputError("This test gives signs to each group's sums, so a replicate has no data.")

    problem = Problem.fixed(call.title, tested.estimator, flips)
    return hypothesis.run_of(problem, str(Wild()), null=null, rebuild=rebuild)


def _have_one_mean(estimator: Estimator, imposed: Dataset) -> bool:
    """Whether the `imposed` groups have the same mean features, as nearly as whole rows can."""
    means = pd.DataFrame(estimator.on(imposed).matrix).groupby(estimator.groups).mean()
    slack = 2 * np.ptp(estimator.matrix, axis=0) / estimator.sizes.min()
    return not (np.ptp(means, axis=0) > slack).any()


def _largest_gaps(count: int, power: float, sums: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Return a power of the largest sum of squares between groups, of each value's scores."""
    n = n[..., None]
    pooled = sums.sum(axis=1, keepdims=True) / n.sum(axis=1, keepdims=True)
    squares = (n * (sums / n - pooled) ** 2).sum(axis=1)
    return squares.reshape(len(sums), count, -1).max(axis=2) ** power


def _scaled(gaps: Any, factors: np.ndarray, sums: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Put the gaps on the scale of the statistic, so that those of the data equal it."""
    return gaps(sums, n) * factors


def _without_strata(totals: pd.DataFrame, pooled: np.ndarray, strata: np.ndarray) -> pd.DataFrame:
    """Return the clusters' totals without the differences between strata, which are not noise.

    Differences between the groups stay. What is left of a total is scaled up for the degree of
    freedom that its stratum's mean takes. A cluster that is alone in its stratum is unchanged.
    """
    features, fitted = list(range(len(pooled))), np.outer(totals["size"], pooled)
    residuals, count = totals[features] - fitted, np.bincount(strata)[strata, None]
    within = residuals - residuals.groupby(totals["sample"]).transform("mean")
    residuals -= within.groupby(strata).transform("mean") * (count > 1)
    totals = totals.copy()
    totals[features] = fitted + residuals * np.sqrt(count / np.maximum(count - 1, 1))
    return totals


def _of_totals(finish: Any, sums: np.ndarray, n: np.ndarray) -> Any:
    return finish(sums[..., :-1], sums[..., -1])


def _reflected(pooled: np.ndarray, table: Table) -> dict[Hashable, Any]:
    return {j: 2 * mean * table.columns["size"] - table.columns[j] for j, mean in enumerate(pooled)}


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
