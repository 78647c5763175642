"""Bootstrap tests: resampling from data that were changed to satisfy the null hypothesis."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..contract.models import Linear, Model
from ..data.dataset import Dataset
from ..draws.schemes import NewResponse, Parametric, Scheme, Subsample, as_scheme
from ..errors import InputError
from ..evaluation.evaluator import Evaluator
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from .bootstrap import scheme_notes
from .experiments import experiment_of, noise_of
from .hypotheses import (
    Hypothesis,
    alternative_of,
    in_words,
    linear_null,
    null_bases,
    refitted,
    tests_normality,
    with_normal_errors,
)
from .job import Job, check_resamples, form_of, require_plain_responses, together_of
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
    alternative = alternative_of(form, alternative)
    if tests_normality(form) and scheme is not None:
        raise InputError(f"{form.name} is tested by new normal errors. Leave out scheme=.")
    if scheme is None:
        of_residuals = (
            isinstance(form, Linear) and isinstance(form.tested, str) and form.tested == "residuals"
        )
        scheme = "residual" if of_residuals else "wild" if isinstance(form, Linear) else "iid"
    scheme = as_scheme(scheme, strata=strata, groups=groups)
    if isinstance(scheme, Subsample | Parametric):
        raise InputError(
            f"The scheme '{scheme}' does not give a null distribution at the data's own size. "
            "Use another, or rs.monte_carlo_test to simulate under the null."
        )
    check_rule(until, TestResult)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        job = Job.open(
            "bootstrap test",
            data,
            form,
            runner,
            seed=seed,
            options={
                "n_resamples": n_resamples,
                "scheme": scheme,
                "alternative": alternative,
                "until": until,
            },
            together=together_of(form, data, paired),
            strata=strata,
            groups=groups,
            nan_policy=nan_policy,
        ).loaded("imposing the null hypothesis needs all rows at once")
        test = _of_regression if isinstance(job.binding.evaluator.form, Linear) else _of_samples
        return test(job, scheme, alternative).start(n_resamples, until)


def _of_samples(job: Job, scheme: Scheme, alternative: str) -> Run:
    evaluator = job.binding.evaluator
    form, hypothesis = evaluator.form, Hypothesis.of(job, alternative, _stand_in(job))
    if form.impose_null is None and isinstance(job.binding.form, Model):
        raise InputError(
            f"Among models, only least squares can have a null imposed, and {form.name} is not. "
            "Use the intervals of rs.bootstrap, or rs.permutation_test."
        )
    if form.impose_null is None:
        imposed = _shifted_to_zero(evaluator)
    else:
        require_plain_responses(form)
        imposed = evaluator.dataset.with_groups(form.impose_null)
    experiment = experiment_of(scheme, hypothesis.job.with_data(imposed))
    return hypothesis.run(
        experiment.route(False),
        partial(experiment.resample, altered=True),
        str(scheme),
        null=in_words(form.imposed, job) or f"{form.name} is 0 in the population",
        notes=scheme_notes(job, experiment),
    )


def _stand_in(job: Job) -> Job | None:
    """The job with the form that the plugin wants tested under its own null, if it has one."""
    form, tested = job.binding.evaluator.form, job.binding.evaluator.form.permuted
    # Scores that were learned from the data, such as ranks, hold for rearrangements alone.
    if tested is None or form.impose_null is None or (tested.prepare and tested.learns):
        return None
    tested = replace(tested, name=form.name, names=tested.names or form.names)
    return job.with_data(job.binding.evaluator.dataset, tested)


def _shifted_to_zero(evaluator: Evaluator) -> Dataset:
    """The data with each response of the first sample shifted, by the secant method."""
    dataset, start = evaluator.dataset, evaluator.estimate
    columns = dataset.table.numbers(dataset.responses)
    if dataset.by is None and dataset.request.together:
        first, other = columns[:, :1], columns[:, 1:]
    else:
        chosen = np.ones(dataset.n, bool) if dataset.by is None else dataset.by.codes == 0
        first, other = columns[chosen], columns[~chosen]
    spread = np.maximum(np.ptp(first, axis=0), 1e-6 * np.abs(first).max(axis=0)) + 1e-300

    def at(shift: np.ndarray) -> np.ndarray:
        return evaluator.on(dataset.shifted(shift)).estimate

    if len(start) == len(spread) and np.isfinite(start).all():
        guess = (other.mean(axis=0)[: len(start)] if other.size else 0) - first.mean(axis=0)
        before, shift, last = np.zeros(len(start)), np.where(guess == 0, spread, guess), start
        size = np.abs([at(spread / 8) - start, start - at(-spread / 8)]).max(axis=0)
        for _ in range(60):
            value = at(shift)
            moving = np.abs(value) > 1e-7 * size
            if not moving.any():
                # A statistic that stays at 0, such as a count, has no null there.
                if (np.abs([at(shift + spread / 8), at(shift - spread / 8)]) > 1e-4 * size).all():
                    return dataset.shifted(shift)
                break
            with np.errstate(all="ignore"):
                step = np.where(moving, value * (shift - before) / (value - last), 0)
            if not np.isfinite(value + step).all():
                break
            before, shift, last = shift, shift - step, value
    raise InputError(
        f"No shift of the first sample makes {evaluator.form.name} 0, so there is no null hypothesis "
        "to impose. Use rs.permutation_test, or the interval of rs.bootstrap."
    )


def _of_regression(job: Job, scheme: Scheme, alternative: str) -> Run:
    form: Any = job.binding.evaluator.form
    stand_in = form.permuted and job.with_data(job.binding.evaluator.dataset, form.permuted)
    hypothesis = Hypothesis.of(job, alternative, stand_in)
    if tests_normality(form):
        return with_normal_errors(hypothesis)
    bases, null = null_bases(hypothesis), linear_null(hypothesis)
    if not bases[0].removed.size and str(scheme) != "residual":
        raise InputError(
            f"The scheme '{scheme}' keeps the residuals' pattern, which is what {form.name} tests. "
            "Use scheme='residual'."
        )
    if isinstance(scheme, NewResponse):
        route, rebuild = refitted(
            hypothesis, *noise_of(scheme, job.key(), hypothesis.job.binding, bases)
        )
        return hypothesis.run(route, rebuild, str(scheme), null=null)
    return hypothesis.run(*_by_rows(hypothesis, scheme, bases), str(scheme), null=null)


def _by_rows(hypothesis: Hypothesis, scheme: Scheme, bases: list[Any]) -> tuple[Any, Any]:
    """Draw rows of data that have the null's fitted values and the full fit's residuals."""
    from ..evaluation.linear.responses import NewResponses, Noise, target_for

    job, chosen = hypothesis.job, hypothesis.chosen
    evaluator: Any = job.binding.evaluator
    dataset = evaluator.dataset
    as_given = NewResponses(
        "", evaluator, hypothesis.values, bases, Noise(lambda *_: np.arange(dataset.n)[None])
    )

    def under(name: str | None) -> Any:
        base = as_given.base(name)
        wanted = as_given.responses(replace(base, residuals=evaluator.fit.residuals[0]), 0, 1)[0]
        table = dataset.table.with_columns({evaluator.form.target: target_for(evaluator, wanted)})
        return experiment_of(scheme, job.with_data(Dataset(table, dataset.request), evaluator.form))

    def rebuild(i: int, name: str | None) -> Any:
        return under(name).resample(i, altered=True)

    if chosen is None:
        return under(None).route(False), rebuild
    # Under each null the coefficients just shift, so one bootstrap of the data serves for all.
    with_errors, k = experiment_of(scheme, job).route(True), len(job.binding.estimate)

    def route(runner: Runner, start: int, stop: int) -> np.ndarray:
        rows = with_errors(runner, start, stop)
        with np.errstate(all="ignore"):
            return ((rows[:, :k] - job.binding.estimate) / rows[:, k:]).take(chosen, axis=1)

    return route, rebuild
