"""Permutation tests."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..contract.forms import Form
from ..contract.models import Linear, Predictive
from ..data.layouts import Frame
from ..data.names import find_column
from ..data.reading import is_samples
from ..draws.arrangements import Flips, Orders
from ..draws.permutations import equal_clusters, swapped_rows
from ..draws.schemes import signs
from ..draws.units import Units
from ..errors import InputError, check_choice
from ..evaluation.rearranging import Flipped, Rearranged, Relabelled, Shuffled, negated, swapped
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from .experiments import residual_units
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
from .job import Job, check_resamples, form_of, require_plain_responses, takes_any_samples
from .run import Run, check_rule

_NULLS = {
    "signs": "the distribution is symmetric about {mu:g}",
    "labels": "the samples come from one distribution{shift}",
    "within_pairs": "the values of a pair are exchangeable{shift}",
    "pairings": "the paired values are independent",
}


def permutation_test(
    data: Any,
    statistic: Any,
    *,
    n_resamples: int = 9999,
    alternative: str | None = None,
    permute: Hashable | None = None,
    strata: Any = None,
    groups: Any = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
    until: Decided | Precise | None = None,
) -> TestResult:
    """Test a null hypothesis by rearranging the data in ways that it makes equally likely.

    If there are at most `n_resamples` distinct arrangements, all are used and the test is exact.
    A regression's coefficients are tested by Freedman and Lane's (1983) method, on robust t values.

    Parameters
    ----------
    alternative
        `"two-sided"` (twice the smaller tail), `"greater"`, `"less"` or `"absolute"`. By default
        two-sided, unless the plugin is one-sided.
    permute
        What moves: `"signs"` of one sample; `"labels"`, `"within_pairs"` or `"pairings"` of a
        tuple; or a table's column. Each plugin has a default.
    strata, groups
        A column or an array of labels. Nothing leaves its stratum, and groups move whole.

    The other parameters, and the errors raised, are those of `bootstrap`.

    Examples
    --------
    >>> import resample_engine as rs
    >>> test = rs.permutation_test(([7, 8, 9], [1, 2, 3, 4]), "mean_difference")
    >>> test.exact, round(test.pvalue * 35)
    (True, 2)
    """
    n_resamples, form = check_resamples(n_resamples), form_of(statistic, data)
    alternative = alternative_of(form, alternative)
    check_rule(until, TestResult)
    if not isinstance(permute, Hashable):
        raise InputError(f"permute={permute!r} must be one column, or a word such as 'signs'.")
    permute = form.permute if permute is None else permute
    together, stacked = bool(form.paired), None
    if is_samples(data):
        usual = "signs" if len(data) == 1 else "within_pairs" if form.paired else "labels"
        permute = check_choice("permute", usual if permute is None else permute, _NULLS)
        _check_useful(form, permute)
        together, stacked = _tuple_layout(form, permute, groups)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        job = Job.open(
            "permutation test",
            data,
            form,
            runner,
            seed=seed,
            options={
                "n_resamples": n_resamples,
                "permute": permute,
                "alternative": alternative,
                "until": until,
            },
            together=together,
            stacked=stacked,
            strata=strata,
            groups=groups,
            nan_policy=nan_policy,
        )
        hypothesis = Hypothesis.of(job, alternative, _stand_in(job))
        if tests_normality(form):
            if permute is not None:
                raise InputError(f"{form.name} is tested by new normal errors. Leave out permute=.")
            return with_normal_errors(hypothesis).start(n_resamples, until)
        if isinstance(hypothesis.job.binding.evaluator.form, Linear) and permute in (None, "signs"):
            run, count = _freedman_lane(hypothesis, n_resamples, flip=permute == "signs")
        else:
            run, count = _rearranged(hypothesis, form, permute, n_resamples)
        return run.start(count or n_resamples, None if count else until)


def _check_useful(form: Form, kind: str) -> None:
    if kind in form.refuses:
        what = "Shuffling a column or sample" if kind == "pairings" else f"permute={kind!r}"
        raise InputError(
            f"{what} tests nothing about {form.name}. Keep to a plugin's default `permute` where "
            "it has a test, or use the interval of rs.bootstrap."
        )


def _tuple_layout(form: Form, permute: str, groups: Any) -> tuple[bool, bool]:
    """Whether a tuple's samples are paired, and whether they share one column."""
    grouped = form.n_groups is not None
    if permute == "pairings" and grouped:
        raise InputError(
            f"permute='pairings' leaves {form.name} unchanged. Use 'labels' or 'within_pairs'."
        )
    if permute == "within_pairs":
        return True, grouped or (takes_any_samples(form) and not form.paired and groups is None)
    if permute == "signs":
        apart = grouped or (takes_any_samples(form) and not form.paired)
        return not apart, apart
    return permute == "pairings", permute == "labels"


def _stand_in(job: Job) -> Job | None:
    """The job with the form and the responses that the plugin wants permuted, if it has any."""
    binding, form = job.binding, job.binding.evaluator.form
    tested = form.permuted or binding.form.permuted
    if tested is None and form.exchangeable is None:
        return None
    data: Any = binding.data
    if form.exchangeable is not None:
        require_plain_responses(form)
        data = binding.loaded(f"{form.name} needs all rows at once").evaluator.dataset.with_groups(
            form.exchangeable
        )
    if tested is not None:
        tested = replace(tested, name=form.name, names=tested.names or form.names)
    return job.with_data(data, tested)


def _rearranged(
    hypothesis: Hypothesis, form: Form, permute: Any, most: int
) -> tuple[Run, int | None]:
    job = hypothesis.job
    if hypothesis.chosen is not None:
        job = job.with_data(job.binding.evaluator.dataset, hypothesis.form)
    usual = _usual_permute(job, form)
    permute = usual if permute is None else permute
    if permute is None:
        raise InputError(
            f"Say which column to shuffle, as in permute={job.binding.evaluator.dataset.table.shown[0]!r}."
        )
    experiment, kind = _experiment(job, permute, most)
    if isinstance(experiment, Shuffled):
        _check_shuffle(form, experiment)
    else:
        _check_useful(form, kind)
    shift = f", once {form.mu:g} is taken from the first" if form.mu else ""
    null = _NULLS.get(kind, "{kind} is unrelated to the others").format(
        mu=form.mu, shift=shift, kind=kind
    )
    if (own := in_words(form.null, job)) is not None and (
        permute == usual or kind == usual or (form.permute is None and kind in _NULLS)
    ):
        null = own
    run = hypothesis.run(
        experiment.route(),
        partial(experiment.resample, altered=form.exchangeable is not None),
        f"permuting {kind.replace('_', ' ') if kind in _NULLS else kind}",
        null=null,
        exact=experiment.count is not None,
    )
    return run, experiment.count


def _check_shuffle(form: Form, experiment: Shuffled) -> None:
    dataset = experiment.binding.evaluator.dataset
    if dataset.by is None:
        _check_useful(form, "pairings")
    # Groups of unequal sizes that swap values change how often each value occurs.
    uneven = dataset.clusters is not None and np.ptp(dataset.clusters.sizes) > 0
    if uneven and form.permuted and form.permuted.prepare and form.permuted.learns:
        raise InputError(
            f"{form.name} scores the values once, so groups= of unequal sizes cannot swap them. "
            "Leave out permute=."
        )


def _usual_permute(job: Job, form: Form) -> Hashable | None:
    dataset = job.binding.evaluator.dataset
    if form.permute is not None:
        return form.permute
    if dataset.by is not None:
        return "labels"
    if dataset.request.together:
        return "within_pairs" if len(dataset.responses) > 1 else "signs"
    if isinstance(form, Predictive):
        return None if isinstance(form, Linear) else form.target
    lone = (len(dataset.responses) == 1 and not takes_any_samples(form)) or form.n_groups
    return "signs" if lone or not isinstance(dataset.table.layout, Frame) else None


def _experiment(job: Job, permute: Any, most: int) -> tuple[Rearranged, str]:
    """The experiment that `permute` names, and the word for it."""
    dataset = job.binding.evaluator.dataset
    table, responses, by = dataset.table, dataset.responses, dataset.request.by_columns
    shared = job.title, job.binding, job.key(), most

    def shuffled(columns: tuple[Hashable, ...]) -> Shuffled:
        binding = job.binding.loaded("shuffling a column needs all rows at once")
        return Shuffled(job.title, binding, job.key(), most, columns)

    if isinstance(table.layout, Frame) and (permute in table.shown or permute not in _NULLS):
        column = find_column(permute, table.shown)
        if by == (column,):
            return Relabelled(*shared), "labels"
        if column in by:
            raise InputError(f"The groups depend on {list(by)} together. Use permute='labels'.")
        return shuffled((column,)), f"the column {column}"
    if permute == "signs":
        table.numbers(responses)  # Only numbers have signs.
        return Flipped(*shared, partial(negated, responses)), permute
    if dataset.by is not None and permute == (
        "labels" if dataset.pairs is None else "within_pairs"
    ):
        return Relabelled(*shared), permute
    if permute == "within_pairs" and len(responses) == 2:
        return Flipped(*shared, partial(swapped, responses)), permute
    if permute == "pairings" and len(responses) > 1:
        return shuffled(responses[1:]), permute
    raise InputError(
        f"permute={permute!r} does not fit these data. One sample has 'signs', a tuple has "
        "'labels', 'within_pairs' and 'pairings', and a table has its columns' names."
    )


def _freedman_lane(hypothesis: Hypothesis, most: int, *, flip: bool) -> tuple[Run, int | None]:
    """Rearrange the residuals of the fit under the null, add them to it, and refit."""
    from ..evaluation.linear.responses import Noise

    hypothesis = replace(hypothesis, job=hypothesis.job.loaded("this test needs all rows at once"))
    job, notes = hypothesis.job, []
    data, evaluator = job.binding.data, job.binding.evaluator
    bases = null_bases(hypothesis)
    of_coefficients = bases[0].removed.size > 0
    # No ordering of the residuals tests a mean, and none of whole groups tests a slope within them.
    level = any(
        np.abs(base.design.constant_effects @ base.removed).max(initial=0) > 1e-6 for base in bases
    )
    if flip or level or (of_coefficients and data.clusters is not None):
        units = Units.of(data.n, None, data.clusters)
        draws: Flips | Orders = Flips.of(job.key(), units, most)
        noise, how = Noise(signs(draws), units), "flipping the signs of residuals"  # type: ignore[arg-type]
        if data.clusters is not None:
            notes.append(
                "The residuals of each group change sign together, which suits groups of any sizes."
            )
    else:
        strata = None if data.strata is None else data.strata.codes
        units = residual_units(evaluator, Units.of(data.n, strata, data.clusters))
        draws, how = Orders.of(job.key(), units, most), "permuting residuals"
        noise = Noise(draws.tile)
        if data.clusters is not None:
            members = equal_clusters(data.clusters, f"{evaluator.form.name} moves residuals")
            noise = Noise(lambda start, stop: swapped_rows(members, draws.tile(start, stop)))
    exact = draws.count is not None
    route, rebuild = refitted(hypothesis, noise, bases)
    return hypothesis.run(
        route, rebuild, how, null=linear_null(hypothesis), exact=exact, notes=tuple(notes)
    ), draws.count
