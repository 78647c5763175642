"""The permutation test of a contrast: a t statistic, with rows moved between its own two levels.

Permuting a plain difference tests that nothing at all differs. Once the difference is divided by
its standard error, the test is of the two values alone, and is still exact if nothing else differs
(Chung and Romano, 2013).
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...contract.arguments import Summary
from ...contract.composites import Subgroups, columns_of
from ...contract.forms import Moments, Quantile
from ...contract.fusion import by_name, fused
from ...data.counted import Counted
from ...data.dataset import Dataset
from ...data.reading import read
from ...data.request import Request
from ...data.source import Source
from ...data.table import Draw
from ...draws.counts import CountDraws
from ...draws.deletions import random_bundles
from ...draws.permutations import movable
from ...draws.schemes import IID
from ...draws.streams import generator
from ...draws.units import units_of
from ...engine.jackknife import BUNDLES, MOST_DELETIONS, LeaveOneOut
from ...engine.replicate import replicate
from ...errors import InputError
from ...estimators.items import Item
from ..call import Call
from ..resampling import resampling_of
from .base import Hypothesis
from .options import Options, nulls_of
from .rearranging import rearranged, rearranging_of
from .run import TestRun
from .shifts import Location

FEW_CLUSTERS = 50
"""With fewer clusters in a level, a t is put on the normal scale by Welch's degrees of freedom."""

_NULL = "the two levels have the same value, whatever else differs"


def contrast_test(item: Item, whole: Source, call: Call, options: Options) -> TestRun:
    """Return the test of `item`, a pair of levels among the rows of `whole`. `call` is on it."""
    estimator, pair = call.estimator, item.pair
    assert pair is not None and pair.compare is not None
    if options.permute not in (None, "labels", *item.within):
        raise InputError("A contrast is tested by moving rows between levels. Leave out permute=.")
    if pair.grows:
        raise InputError(
            f"{pair.part.name} grows with the number of rows, which a permutation test holds fixed "
            "in each level. Use rs.bootstrap_test."
        )
    own, estimates = estimator.null_values(), estimator.estimate
    gaps = replace(pair, compare=operator.sub, standard_error=_error_of_gap, null_value=0.0)
    gap = call.with_data(call.source, fused(gaps))
    is_gap = pair.compare(3.0, 2.0) == 1
    # A ratio to a negative value falls as the gap rises.
    signs = np.where((estimates - own) * gap.estimator.estimate < 0, -1.0, 1.0)
    tested = _studentized(gap, gaps, signs, takes_nulls=is_gap)
    location, nulls = None, nulls_of(options.null_value, estimator.values.names, own)
    alternative = options.alternative or "absolute"
    options = options._replace(alternative=alternative, null_value=nulls.tolist(), permute="labels")
    if not np.array_equal(nulls, own):
        if (location := Location.of(tested) if tested.estimator.form.t_of else None) is None:
            raise InputError(
                f"The permutation test of {estimator.form.name} takes no null_value, since no "
                "shift of one level's rows imposes it. Use rs.bootstrap_test."
            )
        hypothesis = replace(
            location.hypothesis(options), words="the levels differ by the null value"
        )
    else:
        hypothesis = Hypothesis.of(tested, alternative)
    hypothesis = replace(hypothesis, values=estimator.values, estimates=estimates, classical=None)
    problem, _ = rearranging_of(hypothesis.call, "labels", options.most)
    rebuild = partial(_relabelled, item, whole, problem.draws)
    run = rearranged(hypothesis, problem, "permuting labels", location, null=_NULL, rebuild=rebuild)
    if tested.estimator.form.t_of is None:
        return replace(run, profile=lambda: None)
    return run.without_shortcuts() if _has_few_clusters(call.estimator.dataset) else run


def _error_of_gap(a: Any, b: Any, error_a: Any, error_b: Any) -> Any:
    return np.hypot(error_a, error_b)


def _studentized(gap: Call, pair: Subgroups, signs: np.ndarray, *, takes_nulls: bool) -> Call:
    """Return the call whose statistic is the t of the difference that `gap` computes."""
    estimator = gap.estimator
    form, by_rows = estimator.form, gap.source.clusters is None and not gap.source.is_weighted
    has_errors = by_rows and not estimator.is_composed and form.standard_error is not None
    if isinstance(form, Quantile) and pair.part.finish is None:
        form, has_errors = _with_order_statistics(form, estimator.sizes), True
    # Columns that are taken one at a time cannot each have a sign of their own.
    if not has_errors or np.ptp(signs):
        return _of_pseudovalues(gap, signs, takes_nulls=takes_nulls)
    assert form.finish is not None and form.standard_error is not None
    terms, sign = (form.finish, form.standard_error), signs.item(0)
    fields: dict[str, Any] = {"standard_error": None, "t_of": terms if takes_nulls else None}
    if hasattr(form, "order"):
        fields["order"] = max(form.order, 2)
    return gap.with_data(gap.source, replace(form, finish=partial(_t, sign, *terms), **fields))


def _t(sign: float, gap: Callable[..., Any], error: Callable[..., Any], *groups: Any) -> Any:
    return by_name(lambda a, b: sign * _ratio(a, b), gap(*groups), error(*groups))


@np.errstate(all="ignore")
def _ratio(gaps: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return np.where(gaps == 0, 0.0, gaps / errors)


def _with_order_statistics(form: Quantile, sizes: np.ndarray) -> Quantile:
    """Give a difference of quantiles the standard error that its neighbouring quantiles imply.

    They are the ends of each group's 95% interval (McKean and Schrader, 1984).
    """
    q = np.ravel(form.q).astype(float)
    spreads = np.sqrt(q * (1 - q) / sizes[:, None])
    low, high = np.clip([q - 1.96 * spreads, q + 1.96 * spreads], 0, 1)
    factors = spreads / np.maximum(high - low, 1e-300)

    def levels(group: np.ndarray) -> np.ndarray:
        return np.moveaxis(group.reshape(len(group), -1, 5, len(q)), 2, 0)

    def gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (levels(second)[0] - levels(first)[0]).reshape(len(first), -1)

    def error(*groups: np.ndarray) -> np.ndarray:
        each = [(at[3 + g] - at[1 + g]) * factors[g] for g, at in enumerate(map(levels, groups))]
        return np.hypot(*each).reshape(len(groups[0]), -1)

    return replace(form, q=[*np.vstack([q, low, high]).flat], finish=gap, standard_error=error)


def _of_pseudovalues(gap: Call, signs: np.ndarray, *, takes_nulls: bool) -> Call:
    """Return Welch's t of the jackknife's pseudo-values, in a table with a row for each unit.

    It serves clusters, weights and any statistic with no standard error of its own, and refits
    nothing. A mean's pseudo-values are its rows, or for clusters of one size their means.
    """
    data = gap.estimator.dataset
    assert data.by is not None
    sides = data.by.codes if data.clusters is None else data.clusters.shared(data.by.codes)
    if sides is None:
        return gap  # Clusters that lie in both levels cannot move, as the draws will say.
    values = signs * _pseudovalues(gap, sides)
    defined = np.isfinite(values).all(axis=0)
    table = pd.DataFrame(np.where(defined, values, 0))
    strata = movable(data).strata
    fields: dict[str, Any] = {"columns": [*table.columns], "by": "side"}
    rows = read(table.assign(side=sides), Request(**fields, strata=strata, counts=data.counts))
    terms = partial(_gap_of_means, np.where(defined, 0, np.nan)), _welch_error
    form = Moments(
        **fields,
        name=gap.estimator.form.name,
        names=gap.estimator.values.names,
        n_groups={2},
        finish=partial(_normal_score if _has_few_clusters(data) else partial(_t, 1.0), *terms),
        t_of=terms if takes_nulls else None,
    )
    return gap.with_data(rows, form)


def _has_few_clusters(data: Dataset) -> bool:
    if data.clusters is None or data.by is None:
        return False
    sides = data.clusters.shared(data.by.codes)
    return sides is not None and bool(np.bincount(sides).min() < FEW_CLUSTERS)


@np.errstate(all="ignore")
def _normal_score(gap: Callable[..., Any], error: Callable[..., Any], *groups: Summary) -> Any:
    """Return the normal deviate with the tail of Welch's t.

    A few clusters of a large spread give the data's t fewer degrees of freedom than most of its
    rearrangements have. Comparing the t itself then rejects about twice as often as it should.
    """
    from scipy.special import ndtri, stdtr

    t, parts = _t(1.0, gap, error, *groups), [group.variance / group.n for group in groups]
    inverse = sum((part / sum(parts)) ** 2 / (g.n - 1) for part, g in zip(parts, groups))
    return np.copysign(ndtri(stdtr(np.nan_to_num(1 / inverse, nan=1), -np.abs(t))), t)


def _gap_of_means(blanks: np.ndarray, first: Summary, second: Summary) -> np.ndarray:
    return second.offset - first.offset + blanks


def _welch_error(first: Summary, second: Summary) -> np.ndarray:
    return np.sqrt(first.variance / first.n + second.variance / second.n)


def _pseudovalues(gap: Call, sides: np.ndarray) -> np.ndarray:
    """Return units × k numbers whose two means differ as the levels do, with the same errors."""
    estimator, data = gap.estimator, gap.estimator.dataset
    plain = replace(data, request=replace(data.request, strata=None))
    call = gap if data.strata is None else gap.with_data(plain)
    deletions = LeaveOneOut(call.estimator, units_of(call.source))
    smooth = estimator.reducer is not None or estimator.influence() is not None
    if estimator.reducer is not None or len(sides) <= MOST_DELETIONS:
        left_out = deletions.values(call.runner)
    elif (influence := call.estimator.influence()) is not None:
        left_out = -deletions.units.add_up(np.ascontiguousarray(influence))
    else:
        bundles, _ = random_bundles(deletions.units, call.key("bundles"), BUNDLES)
        shares = np.bincount(bundles.bundles)[bundles.bundles, None] ** -0.5
        left_out = deletions.without(call.runner, bundles)
        left_out = (left_out - left_out.mean(axis=0))[bundles.bundles] * shares
    deviations, variance = np.empty_like(left_out), 0.0
    for side, sign in (0, 1), (1, -1):
        own = left_out[rows := sides == side]
        counts = np.ones(len(own)) if data.counts is None else data.counts[rows]
        n = counts.sum()
        deviations[rows] = own = sign * (n - 1) * (own - counts @ own / n)
        with np.errstate(all="ignore"):
            variance += counts @ own**2 / n / (n - 1)
    if not smooth:
        deviations *= _understatement(call, variance)
    return deviations + sides[:, None] * estimator.estimate


@np.errstate(all="ignore")
def _understatement(call: Call, variance: Any) -> np.ndarray:
    """Return how far the jackknife's error is below the bootstrap's, as a median's can be."""
    problem = resampling_of(IID, replace(call, title=f"{call.title}, its error")).problem
    replicates = np.ma.masked_invalid(replicate(problem)(call.runner, 0, 200))
    return np.fmax(1, np.sqrt(replicates.var(axis=0).filled(np.nan) / variance))


def _relabelled(item: Item, source: Source, draws: Any, i: int, name: str | None) -> Any:
    """Return the whole table, with the labels of the two levels as replicate i has them."""
    assert item.dataset.by is not None
    whole = source.sample
    sources = np.arange(whole.n)
    examples = item.rows[np.unique(item.dataset.by.codes, return_index=True)[1]]
    columns = [column for splitter in item.within for column in columns_of(splitter)]
    if isinstance(source, Counted):
        forms, counts = np.tile(sources, (2, 1)), np.outer([1, 0], source.counts)
        forms[:, item.rows] = examples[:, None]
        counts[:, item.rows] = _counts_by_side(draws, i, source.counts[item.rows])
        changed = {c: whole.table.column(c)[forms.ravel()] for c in columns}
        return source.rebuild(counts.ravel(), changed, generator(0, i), altered=False)
    sides, clusters = draws.draw(i).groups, item.dataset.clusters
    by_unit = clusters is not None and len(sides) == clusters.count
    sources[item.rows] = examples[sides[clusters.codes] if by_unit and clusters else sides]
    return whole.rebuild(Draw({c: whole.table.column(c)[sources] for c in columns}))


def _counts_by_side(draws: Any, i: int, counts: np.ndarray) -> np.ndarray:
    """Return how many copies of each row replicate i puts in each level, 2 × rows."""
    if isinstance(draws, CountDraws):
        return draws.tile(i, i + 1).reshape(2, -1)
    second = np.bincount(np.arange(len(counts)).repeat(counts), draws.draw(i).groups)
    return np.array([counts - second, second])
