"""Bootstrap tests: resampling from data that were changed to satisfy the null hypothesis."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..contract.forms import Form, Moments
from ..contract.models import Model
from ..data.dataset import Dataset
from ..draws.schemes import IID, Parametric, Scheme, Subsample, Wild, as_scheme
from ..errors import InputError
from ..evaluation.evaluator import AS_GIVEN, Evaluator
from ..evaluation.routes import Route
from ..inference.pvalues import ALTERNATIVES
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from .call import Call, check_resamples, form_of, require_plain_responses, together_of
from .experiments import experiment_of
from .hypotheses import Hypothesis, alternative_of, asked_alternative, stand_in_for
from .mean_tests import wild_test_of_means
from .regression_tests import RegressionTest, tested_by
from .run import Run, check_rule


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

    The parameters, and the errors raised, are those of `bootstrap` and `permutation_test`.

    Examples
    --------
    >>> import resample_engine as rs, resample_plugins as rp
    >>> mice = [94, 197, 16, 38, 99, 141, 23]
    >>> test = rs.bootstrap_test(mice, rp.t_stat(mu=129), alternative="less", seed=1)
    >>> round(test.pvalue, 1)
    0.1
    """
    n_resamples, form = check_resamples(n_resamples), form_of(statistic, data)
    named = alternative_of(form, alternative, [*ALTERNATIVES, "balanced"])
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
        ).loaded("imposing the null hypothesis needs all rows at once")
        if tested_by(call.binding.evaluator.form):
            run = _of_regression(call, scheme, asked, n_resamples)
        else:
            run = _of_samples(call, None if given is None else scheme, asked, n_resamples)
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


def _of_regression(call: Call, scheme: Scheme, alternative: str | None, most: int) -> Run:
    form, dataset = call.binding.evaluator.form, call.binding.evaluator.dataset
    test = RegressionTest.of(
        call, alternative, call.with_data(dataset, form.permuted) if form.permuted else None
    )
    return test.normal_errors() if tested_by(form) == "normality" else test.bootstrap(scheme, most)


def _of_samples(call: Call, scheme: Scheme | None, alternative: str | None, most: int) -> Run:
    evaluator = call.binding.evaluator
    form, dataset, stand_in = evaluator.form, evaluator.dataset, None
    # Scores that were learned from the data, such as ranks, hold for rearrangements alone.
    if form.permuted and form.impose_null and not form.permuted.needs_all_rows:
        stand_in = call.with_data(dataset, stand_in_for(form, form.permuted))
    hypothesis = Hypothesis.of(call, alternative, stand_in).by_default("balanced")
    imposed = _imposed(call)
    null = hypothesis.in_words(form.imposed) or f"{form.name} is 0 in the population"
    of_means = stand_in is None and _means_agree(evaluator, imposed)
    if scheme is None:
        scheme = Wild() if of_means and dataset.clusters and not dataset.strata else IID
    if of_means and isinstance(scheme, Wild):
        return wild_test_of_means(hypothesis, scheme, most, null)
    experiment = experiment_of(scheme, hypothesis.call.with_data(imposed))
    route, pivot = experiment.route(), None
    if hypothesis.alternative == "balanced" and experiment.has_errors:
        null_value = experiment.binding.estimate
        with np.errstate(all="ignore"):
            errors = experiment_of(scheme, hypothesis.call).standard_error()
        if (usable := np.isfinite(errors) & (errors > 0)).any():
            pivot = _studentized(hypothesis.observed - null_value, errors, usable)
            route = partial(_with_pivots, experiment.route(errors=True), null_value, usable)
    rebuild = partial(experiment.resample, altered=True)
    return hypothesis.run(
        route, rebuild, str(scheme), null=null, notes=experiment.notes, pivot=pivot
    )


def _imposed(call: Call) -> Dataset:
    """Return the data, changed so that the null hypothesis holds in them."""
    evaluator = call.binding.evaluator
    form = evaluator.form
    if form.impose_null is not None:
        require_plain_responses(form)
        return evaluator.dataset.with_groups(form.impose_null)
    if isinstance(call.binding.form, Model):
        raise InputError(
            f"Among models, only least squares can have a null imposed, and {form.name} is not. "
            "Use the intervals of rs.bootstrap."
        )
    return _shifted_to_zero(evaluator)


def _with_pivots(
    with_errors: Route,
    null_value: np.ndarray,
    usable: np.ndarray,
    runner: Runner,
    start: int,
    stop: int,
) -> np.ndarray:
    values, errors = np.hsplit(with_errors(runner, start, stop), 2)
    return np.hstack([values, _studentized(values - null_value, errors, usable)])


@np.errstate(all="ignore")
def _studentized(distances: np.ndarray, errors: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Divide the distances by the errors of the values whose errors are `usable`. 0 stays 0."""
    return np.where(distances == 0, 0.0, distances / np.where(usable, errors, 1))


def _means_agree(evaluator: Evaluator, imposed: Dataset) -> bool:
    """Whether the null says that one column's mean is 0, or that its groups' means are equal."""
    form, dataset = evaluator.form, evaluator.dataset
    if (
        not isinstance(form, Moments)
        or form.features
        or len(dataset.responses) > 1
        or dataset.pairs
    ):
        return False
    values = imposed.table.numbers(imposed.responses)[:, 0]
    means = [values[rows].mean() for rows in evaluator.members(AS_GIVEN)]
    return bool(np.ptp(means if len(means) > 1 else [0, *means]) <= 1e-6 * np.ptp(values))


@np.errstate(all="ignore")
def _shifted_to_zero(evaluator: Evaluator) -> Dataset:
    """The data with each response of the first sample shifted, by the secant method."""
    dataset, start = evaluator.dataset, evaluator.estimate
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
        return np.where(undefined, 0, evaluator.on(dataset.shifted(shift)).estimate)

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
        f"No shift of the first sample makes {evaluator.form.name} 0, so there is no null "
        "hypothesis to impose. Use rs.permutation_test, or the interval of rs.bootstrap."
    )
