"""The wild bootstrap test that groups have the same shares, or the same mean scores."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...contract.forms import Sums
from ...data.dataset import Dataset
from ...data.reading import read
from ...data.request import Request
from ...data.source import Source
from ...data.table import Table
from ...draws.permutations import Flip
from ...draws.schemes import Wild
from ...engine.problem import Problem
from ...errors import InputError
from ...estimators.base import Estimator
from ...kernels.counts import rescaled
from ...signatures import call_with
from .base import Hypothesis
from .least_squares import FEWEST_SIGNS
from .run import TestRun


def wild_test_of_shares(
    hypothesis: Hypothesis, imposed: Dataset, most: int, null: str
) -> TestRun | None:
    """Give random signs to each unit's sums, less what the pooled shares would make them.

    This is the test of a statistic such as χ², if its `imposed` groups have the same mean features,
    and of one with `scores`, which then stand for its features.
    Drawing their clusters would reject too often, since changing rows makes clusters more alike.
    `imposed` has no sampling weights. Any in the call's data multiply the rows' features.
    """
    call, estimator = hypothesis.call, hypothesis.call.estimator.unweighted
    form, features, groups = estimator.form, estimator.matrix, estimator.groups
    weights, clusters = _weights(call.estimator), call.source.clusters
    if form.scores is not None:
        features = call_with(form.scores, features, groups, weights=weights)
    elif not isinstance(form, Sums) or not _have_one_mean(estimator, imposed):
        return None
    features = features.reshape(len(weights), -1) * weights[:, None]
    codes = np.arange(len(weights)) if clusters is None else clusters.codes
    rows = pd.DataFrame(features).assign(size=weights, sample=groups, cluster=codes)
    totals = rows.groupby(["cluster", "sample"], as_index=False).sum()
    pooled = features.sum(axis=0) / weights.sum()
    if (strata := _fixed_strata(call.source, totals, codes)) is not None:
        totals = _without_strata(totals, pooled, strata)
        most = 0  # No pattern of signs now gives the data, so the patterns are not enumerated.
    fields: dict[str, Any] = {"columns": [*rows.columns[:-1]], "by": "sample"}
    finish = form.finish
    if form.scores is not None:
        gaps = partial(_largest_gaps, len(hypothesis.observed), 1 if form.grows else 0.5)
        given = _of_totals(gaps, rows.groupby("sample").sum().to_numpy()[None, :, :-1])
        finish = partial(_scaled, gaps, given, hypothesis.observed)
    summed = Sums(
        **fields, name=form.name, n_groups=form.n_groups, finish=partial(_of_totals, finish)
    )
    tested = call.with_data(read(totals, Request(**fields, groups="cluster")), summed)
    flips = Flip.of(tested.source, partial(_reflected, pooled), call.key(), most)

    def rebuild(i: int, name: str | None) -> Any:
        raise InputError("This test gives signs to sums, so a replicate has no data.")

    problem = Problem.fixed(call.title, tested.estimator, flips)
    fewest, count = totals["sample"].value_counts().min(), codes.max() + 1
    least = 0.5 ** min(fewest, count - 1)  # Flipping every unit changes nothing.
    note = (
        f"One sample rests on only {fewest} {'groups' if clusters else 'rows'}, so this test has "
        f"little power. Even a large difference may give a p-value of {least:.2g}."
    )
    notes = [note] * has_few_signs(fewest, count)
    return hypothesis.run_of(problem, str(Wild()), null=null, rebuild=rebuild, notes=notes)


def has_few_signs(fewest: int, count: int) -> bool:
    """Whether signs can hardly reject, if the smallest sample has `fewest` of `count` units.

    Where that sample is a small part of all, its own units' signs decide the statistic.
    """
    return bool((fewest if 3 * fewest <= count else count) < FEWEST_SIGNS)


def _weights(estimator: Estimator) -> np.ndarray:
    """Return the rows' sampling weights as the statistic gets them, or ones."""
    data = estimator.dataset
    if data.table.weights is None:
        return np.ones(data.n)
    weights = np.ascontiguousarray(data.table.weights)
    return rescaled(np.ones((1, data.n)), weights, estimator.codes, estimator.n_groups)[0]


def _fixed_strata(source: Source, totals: pd.DataFrame, units: np.ndarray) -> np.ndarray | None:
    """Return the stratum of each total, if the differences between strata are not noise.

    In a cluster that has rows of several groups, the stratum's effect cancels by itself. A survey
    does not fix how a stratum divides between the groups, so only undivided ones count there.
    """
    if source.strata is None or len(totals) > totals["cluster"].nunique():
        return None
    strata = np.empty(len(totals), np.int64)
    strata[units] = source.strata.codes
    if source.is_weighted:
        divided = totals["sample"].groupby(strata).transform("nunique").to_numpy() > 1
        strata[divided] = source.strata.count + np.arange(divided.sum())
    return strata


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


def _scaled(
    gaps: Any, given: np.ndarray, observed: np.ndarray, sums: np.ndarray, n: np.ndarray
) -> np.ndarray:
    """Put the gaps on the scale of the statistic, so that the `given` ones of the data equal it.

    Where the data's scores do not differ at all, every replicate ties with them.
    """
    found = gaps(sums, n)
    return observed * np.divide(found, given, out=np.ones(found.shape), where=given > 0)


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


def _of_totals(finish: Any, sums: np.ndarray, n: Any = None) -> Any:
    return finish(sums[..., :-1], sums[..., -1])


def _reflected(pooled: np.ndarray, table: Table) -> dict[Hashable, Any]:
    return {j: 2 * mean * table.columns["size"] - table.columns[j] for j, mean in enumerate(pooled)}
