"""Permutation tests."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..contract.composites import Derived
from ..contract.forms import Form, Sums
from ..data.reading import is_samples
from ..data.source import Source
from ..engine.distinct import MOST_EXPANDED
from ..engine.jackknife import MOST_DELETIONS
from ..errors import InputError
from ..estimators.items import Item
from ..estimators.lower import gains_from_counting
from ..estimators.multivariate import MultivariateEstimator
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from ..signatures import parameters
from .call import Call, check_resamples, form_of, require_plain_responses
from .composed_tests import Test, by_items, count_contrasts, has_items, of_transformed
from .contrasts import contrast_test
from .counted_tests import counted_test
from .hypotheses import (
    Hypothesis,
    alternative_of,
    asked_alternative,
    check_null_value,
    nulls_of,
    stand_in_for,
)
from .multivariate_tests import MultivariateTest
from .profiles import Profile, invertible
from .rearranging import for_tuple, rearrange
from .refining import check_refine, refined
from .regression_tests import RegressionTest, tested_by
from .run import Run, check_rule
from .score_tests import ScoreTest
from .shifts import Location


def permutation_test(
    data: Any,
    statistic: Any,
    *,
    n_resamples: int = 9999,
    alternative: str | None = None,
    null_value: Any = None,
    permute: Hashable | None = None,
    refine: bool = False,
    strata: Any = None,
    groups: Any = None,
    weights: Any = None,
    counts: Any = None,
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
        `"two-sided"` (twice the smaller tail), `"greater"`, `"less"` or `"absolute"`. The default
        is two-sided, but absolute for Welch's t and coefficients, and one-sided for F.
    null_value
        The mean, difference or coefficient under the null hypothesis: a number, a list with one for
        each value, or a dict by name. For a t statistic it is the mean or difference, as `mu` is.
    permute
        What moves: `"signs"` of one sample; `"labels"`, `"within_pairs"` or `"pairings"` of a
        tuple; or a table's column. Each plugin has a default.
    refine
        Whether to estimate small p-values by importance sampling, which reaches far below
        1 / `n_resamples`. It serves statistics of sums under labels and signs. Any other test
        keeps its plain p-values, and says so in a note.
    strata, groups
        A column or an array of labels. Nothing leaves its stratum, and groups move whole.

    Notes
    -----
    The other parameters, and the errors raised, are those of `bootstrap`.

    Examples
    --------
    >>> import resample_engine as rs
    >>> test = rs.permutation_test(([7, 8, 9], [1, 2, 3, 4]), "mean_difference")
    >>> test.exact, round(test.pvalue * 35)
    (True, 2)
    """
    n_resamples, form = check_resamples(n_resamples), form_of(statistic, data)
    named, asked = alternative_of(form, alternative), asked_alternative(form, alternative)
    check_rule(until, TestResult)
    nulls, refining = check_null_value(null_value), check_refine(refine)
    if not isinstance(permute, Hashable):
        raise InputError(f"permute={permute!r} must be one column, or a word such as 'signs'.")
    permute = form.permute if permute is None else permute
    together, stacked = bool(form.paired), None
    if is_samples(data):
        permute, together, stacked = for_tuple(form, len(data), permute, groups)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open(
            "permutation test",
            data,
            form,
            runner,
            seed=seed,
            options={
                "n_resamples": n_resamples,
                "permute": permute,
                "alternative": named,
                "until": until,
                **nulls,
                **refining,
            },
            together=together,
            stacked=stacked,
            distinct=True,
            strata=strata,
            groups=groups,
            weights=weights,
            counts=counts,
            nan_policy=nan_policy,
        )
        asked = asked or asked_alternative(call.estimator.form, None)  # It may be learned.
        test = partial(_run, alternative=asked, permute=permute, most=n_resamples)
        run = invertible(test, call, nulls.get("null_value"))
        if refine:
            run = replace(run, refine=partial(refined, run, call.key("refinement"), call.source))
        return run.start(n_resamples, until)


def _run(
    call: Call, null_value: Any, *, alternative: str | None, permute: Hashable, most: int
) -> Run:
    options: dict[str, Any] = {"alternative": alternative, "permute": permute, "most": most}
    if has_items(call):
        if count_contrasts(call.estimator.form) > 1:
            raise InputError(
                "A contrast of contrasts has no two levels to move rows between. "
                "Use rs.bootstrap_test."
            )
        estimator, reason = call.estimator, "a test of a composed statistic needs all rows at once"
        # Pseudo-values are found for each row at hand, which without sums takes a refit each.
        few = estimator.reducer is not None or estimator.dataset.n <= MOST_DELETIONS
        call = call.at_hand(reason) if few else call.in_memory(reason)
        return by_items(call, null_value, partial(_of_item, call, options))
    if run := of_transformed(call, null_value, partial(_of_part, options)):
        return run
    if isinstance(call.estimator.form, Derived) and permute is None and call.source.by is None:
        raise InputError(
            f"{call.estimator.form.name} has no default permutation test. Use rs.bootstrap_test, "
            "or name the column to shuffle with permute=."
        )
    if isinstance(call.estimator, MultivariateEstimator):
        many = MultivariateTest.of_call(call, alternative, permute, null_value)
        return many.freedman_lane(most, flip=permute == "signs")
    shuffles = permute not in (None, "signs")
    noise: Any = "permuted" if permute is None else "signs"
    if not shuffles and (by_counts := counted_test(call, alternative, null_value, noise)):
        return by_counts
    if scores := ScoreTest.of(call, alternative, None if shuffles else null_value):
        _check_own_null(call, null_value if shuffles else None)
        return scores.permutation(permute, most)
    form, stand_in = call.estimator.given, _stand_in(call)
    if stand_in is None and form.permuted and form.permuted.studentized:
        form = replace(form, null=None)  # The plain statistic tests only what is rearranged.
    tested = tested_by((stand_in or call).estimator.form)
    if tested is None:
        if null_value is not None and stand_in is None and (location := Location.of(call)):
            hypothesis = location.hypothesis(alternative, null_value)
            return rearrange(hypothesis, form, permute, most, location)
        _check_own_null(call, null_value)
        return rearrange(Hypothesis.of(call, alternative, stand_in), form, permute, most)
    test = RegressionTest.of(call, alternative, stand_in, shuffles=shuffles)
    if shuffles and test.chosen is not None:
        return _shuffling(test, null_value, options)
    if test.chosen is None:
        _check_own_null(call, null_value)
    if tested == "normality":
        if permute is not None:
            raise InputError(
                f"{form.name} is tested by simulating normal errors. Leave out permute=."
            )
        return test.normal_errors()
    if shuffles:
        return rearrange(test.as_statistic(), form, permute, most)
    return test.of_nulls(null_value).freedman_lane(most, flip=permute == "signs")


def _shuffling(test: RegressionTest, null_value: Any, options: dict[str, Any]) -> Run:
    """Shuffle a regression's column. If it is a term as it stands, any null value can be tested.

    The null hypothesis is then that the column has that effect on every row's response.
    """
    call, estimator, data = test.hypothesis.call, test.estimator, test.estimator.dataset
    moves = estimator.given, options["permute"], options["most"]
    run, target = rearrange(test.as_statistic(), *moves), estimator.form.target
    [name, *others] = run.names
    plain = data.table.columns[target].dtype.kind in "biuf" and name in data.table.columns
    if others or not plain or not np.array_equal(estimator.raw.y, data.table.columns[target]):
        _check_own_null(call, null_value)
        return run
    j, nulls = estimator.values.names.index(name), nulls_of(null_value, run.names, 0.0)
    if nulls.any():
        rest = estimator.raw.y - nulls * data.table.numbers([name])[:, 0]
        moved = call.with_data(data.with_columns({target: rest}))
        own = RegressionTest.of(moved, options["alternative"], None, shuffles=True)
        words = f"{name} adds {nulls[0]:g} times its value to every row's response"
        fields = {"estimates": test.hypothesis.estimates, "nulls": nulls, "words": words}
        run = rearrange(replace(own.as_statistic(), **fields), *moves)  # type: ignore[arg-type]
        run = replace(run, rebuild=partial(_with_effect, run, target, rest, name, nulls[0]))
    profile = Profile(estimator.estimate[[j]], nulls, estimator.fit.robust_errors[0, [j]])
    return replace(run, profile=lambda: profile)


def _with_effect(
    run: Run, target: Hashable, rest: np.ndarray, column: str, effect: float, i: int, name: Any
) -> Any:
    table = run.resample(i, name)
    table[target] = rest + effect * table[column]
    return table


def _of_item(whole: Call, options: dict[str, Any], item: Item) -> Test:
    """Return the test of one item of a composed statistic."""
    if item.pair is None:
        return partial(_of_part, options)
    if options["permute"] not in (None, "labels", *item.within):
        raise InputError("A contrast is tested by moving rows between levels. Leave out permute=.")
    fields = {"alternative": options["alternative"], "most": options["most"]}
    return partial(contrast_test, item=item, whole=whole.source, **fields)


def _of_part(options: dict[str, Any], call: Call, null_value: Any) -> Run:
    """Return the test of a part of a composed statistic, which has its own defaults."""
    form, permute = call.estimator.form, options["permute"]
    own: dict[str, Any] = {
        "alternative": asked_alternative(form, options["alternative"]),
        "permute": form.permute if permute is None else permute,
    }
    return _run(call, null_value, **options | own)


def _check_own_null(call: Call, null_value: Any) -> None:
    """Refuse any null value but the statistic's own."""
    if null_value is None:
        return
    estimator, own = call.estimator, call.estimator.null_values()
    if not np.array_equal(nulls_of(null_value, estimator.values.names, own), own):
        require_plain_responses(estimator.form)
        raise InputError(
            f"This permutation test of {estimator.form.name} cannot take null_value={null_value}. "
            "A permutation test takes it only for means, differences and coefficients. If it "
            "shuffles a column, that must be a term of least squares. Use rs.bootstrap_test."
        )


def _loses_amounts(tested: Form, data: Source) -> bool:
    """Whether a stand-in would score the rows without their weights or counts, or refuse them."""
    too_large = data.request.counts is not None and data.n > MOST_EXPANDED
    if (data.is_weighted or too_large) and not gains_from_counting(tested):
        return True
    return tested.needs_all_rows and isinstance(tested, Sums) and data.sample.counts is not None


def _stand_in(call: Call) -> Call | None:
    """The call with the form and the responses that the plugin wants permuted, if it has any."""
    estimator, form = call.estimator, call.estimator.form
    tested, data = form.permuted or estimator.given.permuted, call.source
    if tested is not None and _loses_amounts(tested, data):
        tested = None
    if tested is None and form.exchangeable is None:
        return None
    if form.exchangeable is not None:
        require_plain_responses(form)
        weighs = data.sample.counts is not None and "weights" in parameters(form.exchangeable)
        rows = data.sample if weighs else data.load(f"{form.name} needs all rows at once")
        data = rows.with_groups(form.exchangeable)
    return call.with_data(data, tested and stand_in_for(form, tested))
