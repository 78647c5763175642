"""Bootstrap tests: resampling from data that were changed to satisfy the null hypothesis."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..contract.forms import Form, Moments
from ..contract.models import Model
from ..data.dataset import Dataset
from ..draws.schemes import IID, Blocks, Parametric, Scheme, Subsample, Wild, as_scheme
from ..engine.influence import standard_error
from ..engine.replicate import replicate
from ..errors import InputError
from ..estimators.base import AS_GIVEN, Estimator
from ..inference.pvalues import ALTERNATIVES
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from .call import Call, check_resamples, form_of, require_plain_responses, together_of
from .hypotheses import Hypothesis, alternative_of, asked_alternative, stand_in_for
from .inversion import inverted, rests_on_few_clusters
from .mean_tests import as_means, as_regression, wild_test_of_means
from .regression_tests import RegressionTest, tested_by
from .resampling import Resampling, resampling_of
from .run import Run, check_rule
from .score_tests import ScoreTest

# Notes for a named alternative, which counts the null distribution as it is.
_INSTEAD = "A bootstrap test with no alternative= holds its level, and so does a default interval."
_FEW_GROUPS = [f"With few or very unequal groups, this test rejects too often. {_INSTEAD}"]
_BLOCKS = [f"On a short or persistent series, this test rejects too often. {_INSTEAD}"]
_NOT_STUDENTIZED = [
    "The statistic is not divided by its standard error, so with this few rows the test rejects "
    "too often. A studentized one, such as t_stat, holds its level better."
]


def bootstrap_test(
    data: Any,
    statistic: Any,
    *,
    n_resamples: int = 9999,
    alternative: str | None = None,
    scheme: str | Scheme | None = None,
    strata: Any = None,
    groups: Any = None,
    paired: bool | None = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
    until: Decided | Precise | None = None,
) -> TestResult:
    """Test a null hypothesis by bootstrapping with it imposed.

    A regression is refitted with each coefficient in turn held at 0, and that coefficient's robust
    t is resampled, by default with wild weights. For other statistics the first sample is shifted
    until the statistic is 0 (Efron and Tibshirani, 1993, chapter 16), by default with iid draws.
    Means with `groups` get wild weights on their residuals under the null instead.
    Unlike a permutation test, this does not assume that the samples have one shape.

    Parameters
    ----------
    alternative
        The four of `permutation_test` count the null distribution as it is. `"balanced"` is the
        mean of the two-sided and the absolute p-value of the studentized statistic. `"interval"`
        is one less the level at which the default interval of `bootstrap` reaches the null value.
        The default is balanced, or absolute for coefficients. It is the interval for series, few
        clusters, and statistics that cannot be studentized.

    The other parameters, and the errors raised, are those of `bootstrap` and `permutation_test`.

    Examples
    --------
    >>> import resample_engine as rs, resample_plugins as rp
    >>> mice = [94, 197, 16, 38, 99, 141, 23]
    >>> test = rs.bootstrap_test(mice, rp.t_stat(mu=129), alternative="less", seed=1)
    >>> round(test.pvalue, 1)
    0.1
    """
    n_resamples, form = check_resamples(n_resamples), form_of(statistic, data)
    named = alternative_of(form, alternative, [*ALTERNATIVES, "balanced", "interval"])
    asked = asked_alternative(form, alternative)
    given, scheme = scheme, _scheme_for(form, scheme, strata=strata, groups=groups)
    check_rule(until, TestResult)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open(
            "bootstrap test",
            data,
            form,
            runner,
            seed=seed,
            options={
                "n_resamples": n_resamples,
                "scheme": scheme,
                "alternative": named,
                "until": until,
            },
            together=together_of(form, data, paired),
            strata=strata,
            groups=groups,
            nan_policy=nan_policy,
        ).in_memory("imposing the null hypothesis needs all rows at once")
        if scores := ScoreTest.of(call, asked):
            return scores.bootstrap(None if given is None else scheme, n_resamples).start(
                n_resamples, until
            )
        test = _of_regression if tested_by(call.estimator.form) else _of_samples
        run = test(call, scheme, asked, n_resamples, chosen=given is not None)
        return run.start(n_resamples, until)


def _scheme_for(form: Form, given: str | Scheme | None, **options: Any) -> Scheme:
    tested = tested_by(form)
    if tested == "normality" and given is not None:
        raise InputError(f"{form.name} is tested by new normal errors. Leave out scheme=.")
    usual = {None: "iid", "residuals": "residual"}.get(tested, "wild")
    scheme = as_scheme(usual if given is None else given, **options)
    if isinstance(scheme, Subsample | Parametric):
        raise InputError(
            f"The scheme '{scheme}' does not give a null distribution at the data's own size. "
            "Use another, or rs.monte_carlo_test to simulate under the null."
        )
    return scheme


def _of_regression(
    call: Call, scheme: Scheme, alternative: str | None, most: int, *, chosen: bool
) -> Run:
    """Return the test of a linear form. `chosen` says that the caller named the scheme."""
    form, dataset = call.estimator.form, call.estimator.dataset
    stand_in = call.with_data(dataset, form.permuted) if form.permuted else None
    test = RegressionTest.of(call, None if alternative == "interval" else alternative, stand_in)
    if tested_by(form) == "normality":
        return test.normal_errors()
    series = isinstance(scheme, Blocks)
    if series:
        test = replace(test, hypothesis=_of_a_series(test.hypothesis))
    run = test.bootstrap(scheme, most)
    if test.chosen is None:
        if alternative == "interval":
            raise InputError(f"{form.name} has no interval to invert. Leave out alternative=.")
        return run
    if alternative == "interval" or (alternative is None and series):
        used = ~np.isnan(test.hypothesis.observed)
    elif alternative is None and not (chosen and isinstance(scheme, Wild)):
        used = rests_on_few_clusters(test)
    else:
        return run
    if not used.any():
        return run
    names = test.estimator.values.names
    places = [names.index(name) for name in test.hypothesis.values.names]
    return inverted(
        run, test.hypothesis.call, scheme if chosen else IID, 0, used=used, places=places
    )


def _of_samples(
    call: Call, scheme: Scheme, alternative: str | None, most: int, *, chosen: bool
) -> Run:
    """Return the test of any other form. `chosen` says that the caller named the scheme."""
    estimator = call.estimator
    form, dataset, stand_in = estimator.form, estimator.dataset, None
    # Scores that were learned from the data, such as ranks, hold for rearrangements alone.
    if form.permuted and form.impose_null and not form.permuted.needs_all_rows:
        stand_in = call.with_data(dataset, stand_in_for(form, form.permuted))
    hypothesis = Hypothesis.of(call, alternative, stand_in)
    if isinstance(scheme, Blocks):
        hypothesis = _of_a_series(hypothesis)
    imposed = _imposed(call)
    null = hypothesis.in_words(form.imposed) or f"{form.name} is 0 in the population"
    of_means = stand_in is None and _means_agree(estimator, imposed)
    wild = Wild() if not chosen and dataset.clusters and not dataset.strata else scheme
    if of_means and isinstance(wild, Wild):
        hypothesis = hypothesis.by_default("balanced" if chosen else _for_clustered_means(call))
        run = wild_test_of_means(hypothesis, wild, most, null)
    else:
        resampling = resampling_of(scheme, hypothesis.call.with_data(imposed))
        hypothesis, run = _drawn(hypothesis, resampling, scheme, null)
    if hypothesis.alternative != "interval":
        return run
    if isinstance(form, Moments) and (of_means or form.studentized) and estimator.n_groups < 3:
        return inverted(run, as_means(call), scheme, 0)
    if form.impose_null is not None:
        return inverted(run, call, scheme, _null_value(estimator, imposed))
    return inverted(run, call, scheme, 0, offset=_offset(estimator, imposed))


def _for_clustered_means(call: Call) -> str:
    """Return the default alternative of a wild test of means."""
    if call.estimator.n_groups > 2:
        return "balanced"
    few = rests_on_few_clusters(RegressionTest.of(as_regression(call, Wild()), None, None))
    return "interval" if few.any() else "balanced"


def _drawn(
    hypothesis: Hypothesis, resampling: Resampling, scheme: Scheme, null: str
) -> tuple[Hypothesis, Run]:
    """Return the test by draws from data under the null, with its alternative settled.

    Counting holds the level only for a studentized statistic of independent rows or pairs.
    """
    call, problem, pivot = hypothesis.call, resampling.problem, None
    data, form = call.source, call.estimator.form
    independent = not (data.clusters or data.strata or isinstance(scheme, Blocks))
    balances = hypothesis.alternative == "balanced" or (not hypothesis.alternative and independent)
    usable = np.zeros(len(hypothesis.observed), bool)
    if balances and resampling.has_standard_errors:
        with np.errstate(all="ignore"):
            errors = standard_error(call.estimator)
        usable = np.isfinite(errors) & (errors > 0)
    if usable.any():
        null_value = problem.estimator.estimate
        pivot = _studentized(hypothesis.observed - null_value, errors, usable)
        with_pivots = partial(_with_pivots, null_value, usable)
        replicator = replicate(problem.with_standard_errors).then(with_pivots)
    else:
        replicator = replicate(problem)
    counts = pivot is not None or (balances and form.studentized and not data.pairs)
    hypothesis = hypothesis.by_default("balanced" if counts else "interval")
    notes = [*resampling.notes]
    if data.clusters is not None and hypothesis.alternative != "interval":
        notes += _FEW_GROUPS * (data.clusters.count < 50 or data.clusters.uneven())
    elif hypothesis.alternative in ALTERNATIVES and not form.studentized:
        notes += _NOT_STUDENTIZED * bool(
            resampling.has_standard_errors and call.estimator.sizes.min() < 50
        )
    rebuild = partial(problem.resample, altered=True)
    run = hypothesis.run(replicator, rebuild, str(scheme), null=null, notes=notes, pivot=pivot)
    return hypothesis, run


def _of_a_series(hypothesis: Hypothesis) -> Hypothesis:
    """Return the test without its classical p-value, which assumes independent rows."""
    counted = hypothesis.alternative not in (None, "interval")
    return replace(hypothesis, classical=None, notes=(*hypothesis.notes, *_BLOCKS * counted))


def _null_value(estimator: Estimator, imposed: Dataset) -> np.ndarray:
    """Return the values under the null, which are the form's own if only rounding differs."""
    found, own = estimator.on(imposed).estimate, estimator.form.null_value
    if callable(own):
        return found
    return np.where(
        np.abs(found - own) <= 1e-9 * (np.abs(estimator.estimate) + abs(own)), own, found
    )


def _offset(estimator: Estimator, imposed: Dataset) -> np.ndarray | None:
    """Return the estimate if it moved one for one with the shift, as then each replicate does."""
    before, after = (data.table.numbers(data.responses) for data in (estimator.dataset, imposed))
    moves = (before - after).ravel()
    shift, estimate = moves[np.abs(moves).argmax()], estimator.estimate
    return estimate if shift and np.allclose(estimate, shift, rtol=1e-9, atol=0) else None


def _imposed(call: Call) -> Dataset:
    """Return the data, changed so that the null hypothesis holds in them."""
    estimator = call.estimator
    form = estimator.form
    if form.impose_null is not None:
        require_plain_responses(form)
        return estimator.dataset.with_groups(form.impose_null)
    if isinstance(call.estimator.given, Model):
        raise InputError(
            f"Among models, only least squares and GLMs can have a null imposed, and {form.name} "
            "is neither. Use the intervals of rs.bootstrap."
        )
    return _shifted_to_zero(estimator)


def _with_pivots(null_value: np.ndarray, usable: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values, errors = np.hsplit(rows, 2)
    return np.hstack([values, _studentized(values - null_value, errors, usable)])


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
    means = [values[rows].mean() for rows in estimator.members(AS_GIVEN)]
    return bool(np.ptp(means if len(means) > 1 else [0, *means]) <= 1e-6 * np.ptp(values))


@np.errstate(all="ignore")
def _shifted_to_zero(estimator: Estimator) -> Dataset:
    """The data with each response of the first sample shifted, by the secant method."""
    dataset, start = estimator.dataset, estimator.estimate
    columns = dataset.table.numbers(dataset.responses)
    if dataset.by is None and dataset.request.together:
        first, other = columns[:, :1], columns[:, 1:]
    else:
        chosen = np.ones(dataset.n, bool) if dataset.by is None else dataset.by.codes == 0
        first, other = columns[chosen], columns[~chosen]
    spread = np.maximum(np.ptp(first, axis=0), 1e-6 * np.abs(first).max(axis=0))
    spread[spread == 0] = 1

    undefined = ~np.isfinite(start)  # A constant column's t, which no shift makes 0.

    def at(shift: np.ndarray) -> np.ndarray:
        return np.where(undefined, 0, estimator.on(dataset.shifted(shift)).estimate)

    if len(start) == len(spread) and not undefined.all():
        start = np.where(undefined, 0, start)
        guess = (other.mean(axis=0)[: len(start)] if other.size else 0) - first.mean(axis=0)
        before = np.zeros(len(start))
        shift = np.where(guess == 0, spread, guess)
        last = start
        size = np.abs([at(spread / 8) - start, start - at(-spread / 8)]).max(axis=0)
        for _ in range(60):
            value = at(shift)
            moving = np.abs(value) > 1e-7 * size
            if not moving.any():
                # A statistic that stays at 0, such as a count, has no null there.
                nearby = np.abs([at(shift + spread / 8), at(shift - spread / 8)])
                if (undefined | (nearby > 1e-4 * size)).all():
                    return dataset.shifted(np.where(undefined, guess, shift))
                break
            step = np.where(moving, value * (shift - before) / (value - last), 0)
            if not np.isfinite(value + step).all():
                break
            before, shift, last = shift, shift - step, value
    raise InputError(
        f"No shift of the first sample makes {estimator.form.name} 0, so there is no null "
        "hypothesis to impose. Use rs.permutation_test, or the interval of rs.bootstrap."
    )
