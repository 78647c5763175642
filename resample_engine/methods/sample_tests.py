"""The bootstrap test of any statistic that is not a regression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..contract.forms import Moments
from ..contract.models import Model
from ..data.dataset import Dataset
from ..draws.schemes import Blocks, Scheme, Wild
from ..engine.influence import standard_error
from ..engine.replicate import replicate
from ..errors import InputError
from ..estimators.base import AS_GIVEN, Estimator
from ..inference.pvalues import ALTERNATIVES
from ..results.table import listing
from .call import Call, require_plain_responses
from .hypotheses import Hypothesis, nulls_in_words, nulls_of, stand_in_for
from .inversion import interval_test, inverted, rests_on_few_clusters
from .mean_tests import as_means, as_regression, wild_test_of_means
from .profiles import Profile, by_running
from .regression_tests import RegressionTest
from .resampling import resampling_of
from .run import Run
from .shifts import Location, shifted_to

# Notes for a named alternative, which counts the null distribution as it is.
_INSTEAD = (
    "A bootstrap test holds its level if you leave out alternative=, and so does the default "
    "interval."
)
_FEW_GROUPS = [f"With few or very unequal groups, this test rejects too often. {_INSTEAD}"]
_FEW_GROUPS_UPPER_TAIL = [
    "With few or very unequal groups, this test rejects too often. If each group lies within one "
    "of the compared samples, rs.permutation_test with the same groups= holds its level."
]
_BLOCKS = [f"On a short or persistent series, this test rejects too often. {_INSTEAD}"]
_NOT_STUDENTIZED = [
    "With so few rows this test rejects too often, because the statistic is not divided by its "
    "standard error. A studentized statistic, such as t_stat, holds its level better."
]


class Options(NamedTuple):
    """What the caller asked of a bootstrap test.

    Attributes
    ----------
    chosen
        Whether the caller named the scheme.
    most
        The number of resamples, up to which patterns of signs are enumerated.
    """

    scheme: Scheme
    chosen: bool
    alternative: str | None
    most: int


def of_samples(call: Call, null_value: Any, options: Options) -> Run:
    """Draw from data on which the null hypothesis is imposed, or else invert the interval."""
    estimator, scheme = call.estimator, options.scheme
    form, dataset = estimator.form, estimator.dataset
    own = estimator.null_values()
    nulls = nulls_of(null_value, estimator.values.names, own)
    found = None if null_value is None else Location.of(call)

    def location() -> Location | None:
        return found or Location.of(call)

    if null_value is not None and form.t_of is not None:
        require_plain_responses(form)
    if found is not None:
        hypothesis, nulls = found.hypothesis(options.alternative, null_value), np.zeros(len(own))
        imposed = _imposed(hypothesis.call, nulls, is_own=True)
    else:
        is_own = np.array_equal(nulls, own, equal_nan=True)
        hypothesis = _hypothesis(call, options.alternative, nulls, is_own=is_own)
        imposed = _imposed(call, np.nan_to_num(nulls), is_own=is_own)
    if imposed is None:
        return by_interval(call, nulls if found is None else hypothesis.nulls, options)
    if isinstance(scheme, Blocks):
        hypothesis = of_a_series(hypothesis)
    nulls = _null_values(estimator, imposed, np.nan_to_num(nulls))
    null = hypothesis.in_words(form.imposed)
    null = null or f"{form.name} is {nulls_in_words(nulls)} in the population"
    stands_in = hypothesis.call is not call and found is None
    of_means = not stands_in and _means_agree(estimator, imposed)
    wild = Wild() if not options.chosen and dataset.clusters and not dataset.strata else scheme
    if is_wild := of_means and isinstance(wild, Wild):
        usual = "balanced" if options.chosen else _for_clustered_means(call)
        hypothesis = hypothesis.by_default(usual)
        run = wild_test_of_means(hypothesis, wild, options.most, null, location)  # type: ignore[arg-type]
    else:
        hypothesis, run = _drawn(hypothesis, imposed, scheme, null, location)
    if hypothesis.alternative != "interval":
        return run
    of_t = form.studentized or form.t_of is not None
    of_moments = isinstance(form, Moments) and estimator.n_groups < 3 and not stands_in
    if of_moments and (of_t or (of_means and location() is None)):
        return _by_interval_of_means(run, hypothesis, call, scheme)
    if found is not None and hypothesis.nulls is not None:
        nulls, call = (nulls, hypothesis.call) if found.is_t else (hypothesis.nulls, call)
    if is_wild or stands_in or form.t_of is not None:
        run = inverted(run, call, scheme, nulls)
        if form.t_of is None:
            return run
        # The interval of a t is not one of the mean that its null value refers to.
        return by_running(replace(run, bounds=None))
    return interval_test(hypothesis, call, scheme, nulls, null, run)


def by_interval(call: Call, nulls: Any, options: Options) -> Run:
    """Return the test that imposes nothing, and looks for `nulls` in the default intervals."""
    estimator = call.estimator
    names, name = estimator.values.names, estimator.form.name
    if (lacking := np.isnan(nulls) & ~np.isnan(estimator.estimate)).any():
        raise InputError(
            f"There is no natural null value for {listing([*np.array(names)[lacking]])}. "
            "Say which value to test with null_value=."
        )
    hypothesis, words = (
        Hypothesis.of(call, options.alternative),
        f"{name} is {nulls_in_words(nulls)}",
    )
    if not np.array_equal(nulls, estimator.null_values(), equal_nan=True):
        hypothesis = replace(hypothesis, nulls=nulls, words=words, classical=None)
    if isinstance(options.scheme, Blocks):
        hypothesis = replace(hypothesis, classical=None)
    return interval_test(hypothesis, call, options.scheme, nulls, words, None)


def of_a_series(hypothesis: Hypothesis) -> Hypothesis:
    """Return the test without its classical p-value, which assumes independent rows."""
    counted = hypothesis.alternative not in (None, "interval")
    return replace(hypothesis, classical=None, notes=(*hypothesis.notes, *_BLOCKS * counted))


def _hypothesis(
    call: Call, alternative: str | None, nulls: np.ndarray, *, is_own: bool
) -> Hypothesis:
    form, stand_in = call.estimator.form, None
    if not is_own:
        hypothesis, nulls = Hypothesis.of(call, alternative), np.nan_to_num(nulls)
        words = f"{form.name} is {nulls_in_words(nulls)}"
        return replace(hypothesis, centre=nulls, nulls=nulls, words=words, classical=None)
    # Scores that were learned from the data, such as ranks, hold for rearrangements alone.
    usable = form.impose_null and call.estimator.dataset.can_change_groups(form.impose_null)
    if form.permuted and usable and not form.permuted.needs_all_rows:
        stand_in = call.with_data(call.source, stand_in_for(form, form.permuted))
    return Hypothesis.of(call, alternative, stand_in)


def _imposed(call: Call, nulls: np.ndarray, *, is_own: bool) -> Dataset | None:
    """Return the data, changed so that the values are `nulls` in them, or None if nothing does."""
    estimator = call.estimator
    form = estimator.form
    if isinstance(estimator.given, Model):
        return None
    if form.impose_null is None:
        return shifted_to(estimator, nulls)
    if not is_own and (form.grows or form.permuted):
        return None
    data = estimator.dataset
    if not data.can_change_groups(form.impose_null):
        return None
    if len(data.responses) == 1 and data.responses[0] in form.categorical:
        return _with_categories(data, form.impose_null)
    if not all(data.table.columns[label].dtype.kind in "biuf" for label in data.responses):
        return None
    imposed: Dataset | None = data.with_groups(form.impose_null)
    if imposed is None:
        return None
    require_plain_responses(form)
    return imposed if is_own else shifted_to(estimator.on(imposed), nulls)


def _with_categories(data: Dataset, change: Callable[..., Any]) -> Dataset | None:
    """Return the data with a response of categories changed, by way of their codes."""
    label = data.responses[0]
    column, codes = data.table.columns[label], data.labels_by(label).codes
    if (changed := data.with_responses(codes).with_groups(change)) is None:
        return None
    examples = np.unique(codes, return_index=True)[1]
    return data.with_columns({label: column[examples[changed.table.columns[label].astype(int)]]})


def _null_values(estimator: Estimator, imposed: Dataset, stated: np.ndarray) -> np.ndarray:
    """Return the values on the `imposed` data, or the `stated` ones if only rounding differs."""
    if estimator.form.impose_null is None:
        return stated
    found = estimator.on(imposed).estimate
    alike = np.abs(found - stated) <= 1e-6 * (np.abs(estimator.estimate) + np.abs(stated))
    return np.where(alike | np.isnan(found), stated, found)


def _by_interval_of_means(run: Run, hypothesis: Hypothesis, call: Call, scheme: Scheme) -> Run:
    """Test a statistic that is 0 just when a mean or a difference is, by the interval of that."""
    form = call.estimator.form
    nulls = 0.0 if hypothesis.nulls is None or form.t_of is None else hypothesis.nulls - form.mu
    run = inverted(run, as_means(call), scheme, nulls)
    if form.t_of is None or (bounds := run.bounds) is None:
        return replace(run, bounds=None)
    moves = np.array([[form.mu], [form.mu], [0], [0]])
    return replace(run, bounds=lambda rows, level: bounds(rows, level) + moves)


def _for_clustered_means(call: Call) -> str:
    """Return the default alternative of a wild test of means."""
    if call.estimator.n_groups > 2:
        return "balanced"
    few = rests_on_few_clusters(RegressionTest.of(as_regression(call, Wild()), None, None))
    return "interval" if few.any() else "balanced"


def _drawn(
    hypothesis: Hypothesis,
    imposed: Dataset,
    scheme: Scheme,
    null: str,
    location: Callable[[], Location | None],
) -> tuple[Hypothesis, Run]:
    """Return the test by draws from the `imposed` data, with its alternative settled.

    Counting holds the level only for a studentized statistic of independent rows or pairs.
    """
    call = hypothesis.call
    resampling = resampling_of(scheme, call.with_data(imposed))
    problem, pivot, data, form = resampling.problem, None, call.source, call.estimator.form
    independent = not (
        data.clusters or data.strata or data.is_weighted or isinstance(scheme, Blocks)
    )
    balances = hypothesis.alternative == "balanced" or (not hypothesis.alternative and independent)
    errors = np.full(len(hypothesis.observed), np.nan)
    if balances and resampling.has_standard_errors:
        with np.errstate(all="ignore"):
            errors = standard_error(call.estimator)
    if (usable := np.isfinite(errors) & (errors > 0)).any():
        centre = problem.estimator.estimate
        pivot = _studentized(call.estimator.estimate - centre, errors, usable)
        with_pivots = partial(_with_pivots, centre, usable)
        replicator = replicate(problem.with_standard_errors).then(with_pivots)
    else:
        replicator = replicate(problem)
    counts = pivot is not None or (balances and form.studentized and not data.pairs)
    hypothesis = hypothesis.by_default("balanced" if counts else "interval")
    notes = [*resampling.notes]
    if data.clusters is not None and hypothesis.alternative != "interval":
        few = _FEW_GROUPS_UPPER_TAIL if form.alternative == "greater" else _FEW_GROUPS
        notes += few * (data.clusters.count < 50 or data.clusters.uneven())
    elif hypothesis.alternative in ALTERNATIVES and not form.studentized:
        notes += _NOT_STUDENTIZED * bool(
            resampling.has_standard_errors and call.estimator.sizes.min() < 50
        )

    def profile() -> Profile:
        divisors = np.where(usable, errors, 1.0)
        if (found := location()) is not None:
            own = found.profile(hypothesis, None)
            return own if pivot is None else replace(own, errors=divisors)
        estimates = hypothesis.observed if hypothesis.estimates is None else hypothesis.estimates
        nulls = np.nan_to_num(call.estimator.null_values())
        return Profile(estimates, nulls if hypothesis.nulls is None else hypothesis.nulls, divisors)

    rebuild = partial(problem.resample, altered=True)
    run = hypothesis.run(replicator, rebuild, str(scheme), null=null, notes=notes, pivot=pivot)
    return hypothesis, replace(run, profile=profile)


def _with_pivots(centre: np.ndarray, usable: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values, errors = np.hsplit(rows, 2)
    return np.hstack([values, _studentized(values - centre, errors, usable)])


@np.errstate(all="ignore")
def _studentized(distances: np.ndarray, errors: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Divide the distances by the errors of the values whose errors are `usable`. 0 stays 0."""
    return np.where(distances == 0, 0.0, distances / np.where(usable, errors, 1))


def _means_agree(estimator: Estimator, imposed: Dataset) -> bool:
    """Whether the null says that one column's mean is 0, or that its groups' means are equal."""
    form, dataset = estimator.form, estimator.dataset
    if (
        not isinstance(form, Moments)
        or form.features
        or len(dataset.responses) > 1
        or dataset.pairs
    ):
        return False
    values = imposed.table.numbers(imposed.responses)[:, 0]
    amounts = np.ones(len(values)) if dataset.amounts is None else dataset.amounts
    means = [
        np.average(values[rows], weights=amounts[rows]) for rows in estimator.members(AS_GIVEN)
    ]
    return bool(np.ptp(means if len(means) > 1 else [0, *means]) <= 1e-6 * np.ptp(values))
