"""Bootstrap tests: resampling from data that were changed to satisfy the null hypothesis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..contract.composites import Derived
from ..contract.forms import Form
from ..contract.models import Projected
from ..draws.schemes import (
    IID,
    Blocks,
    Exchangeable,
    NewResponse,
    Parametric,
    Scheme,
    Subsample,
    Wild,
    as_scheme,
)
from ..engine.distinct import MOST_EXPANDED
from ..errors import InputError
from ..estimators.multivariate import MultivariateEstimator
from ..inference.pvalues import ALTERNATIVES
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from .call import Call, check_resamples, draws_distinct_rows, form_of, together_of
from .composed_tests import by_items, count_contrasts, has_items, of_transformed
from .counted_tests import counted_test
from .hypotheses import alternative_of, asked_alternative, check_null_value, nulls_of
from .inversion import (
    few_clusters_note,
    inverted,
    noting,
    rests_on_few_clusters,
    uneven_clusters_note,
)
from .multivariate_tests import MultivariateTest
from .profiles import Profile, invertible
from .regression_tests import RegressionTest, tested_by
from .run import Run, check_rule
from .sample_tests import Options, by_interval, of_a_series, of_samples
from .score_tests import ScoreTest

_IMPOSING = "imposing the null hypothesis needs all rows at once"


def bootstrap_test(
    data: Any,
    statistic: Any,
    *,
    n_resamples: int = 9999,
    alternative: str | None = None,
    null_value: Any = None,
    scheme: str | Scheme | None = None,
    strata: Any = None,
    groups: Any = None,
    weights: Any = None,
    counts: Any = None,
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

    A regression is refitted with each coefficient in turn held at its null value, and its robust t
    is resampled, by default with wild weights. For other statistics the first sample is shifted
    until the statistic is at its null value (Efron and Tibshirani, 1993, chapter 16), by default
    with iid draws. Means with `groups` get wild weights on their residuals under the null instead.
    Where no null can be imposed, the test inverts the default interval of `bootstrap`.
    Unlike a permutation test, this does not assume that the samples have one shape.

    Parameters
    ----------
    alternative
        The four of `permutation_test` count the null distribution as it is. `"balanced"` is the
        mean of the two-sided and the absolute p-value of the studentized statistic. `"interval"`
        is one less the level at which the default interval of `bootstrap` reaches the null value.
        The default is balanced, or absolute for coefficients. It is the interval for series, few
        clusters, and statistics that cannot be studentized.
    null_value
        The value of `estimate` under the null hypothesis: a number, a list with one for each value,
        or a dict by name. By default it is the statistic's own, and one with none must be given
        one. For a t statistic it is the mean or difference, as `mu` is.

    Notes
    -----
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
    given, scheme = scheme, _scheme_for(form, scheme, strata=strata, groups=groups, weights=weights)
    check_rule(until, TestResult)
    nulls = check_null_value(null_value)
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
                **nulls,
            },
            together=together_of(form, data, paired),
            distinct=draws_distinct_rows(form, IID if scheme == Wild() else scheme, strata),
            strata=strata,
            groups=groups,
            weights=weights,
            counts=counts,
            nan_policy=nan_policy,
        ).at_hand(_IMPOSING)
        test = partial(_run, options=Options(scheme, given is not None, asked, n_resamples))
        return invertible(test, call, nulls.get("null_value")).start(n_resamples, until)


def _run(call: Call, null_value: Any, options: Options) -> Run:
    if _is_no_effect(call.estimator.form, null_value):
        null_value = None
    if not call.source.in_memory:
        by_default = not (options.chosen or tested_by(call.estimator.form))
        wild = (by_default or options.scheme == Wild()) and options.alternative != "interval"
        if wild and (run := counted_test(call, options.alternative, null_value, "wild")):
            return run
        if _needs_every_row(call, options):
            call = call.in_memory(_IMPOSING)
    if isinstance(call.estimator, MultivariateEstimator):
        return _of_responses(call, null_value, options)
    if scores := ScoreTest.of(call, options.alternative, null_value):
        return scores.bootstrap(options.scheme if options.chosen else None, options.most)
    if has_items(call) or isinstance(call.estimator.form, Derived):
        return _of_composed(call, null_value, options)
    test = _of_regression if tested_by(call.estimator.form) else of_samples
    return test(call, null_value, options)


def _is_no_effect(form: Form, null_value: Any) -> bool:
    """Whether `null_value` states the own null hypothesis of a statistic such as F, R² or D.

    Those are 0 in a population with no effect, but above 0 in every resample. So their intervals
    never reach 0, and only a test that imposes the null hypothesis holds its size there.
    """
    if null_value is None or form.alternative != "greater":
        return False
    given = [*null_value.values()] if isinstance(null_value, Mapping) else null_value
    return bool(form.impose_null or tested_by(form)) and not np.any(given)


def _of_composed(call: Call, null_value: Any, options: Options) -> Run:
    """Invert the intervals of one bootstrap, so that max-T sees how the values move together.

    Parts that are test statistics, or that must have their null imposed, get their own tests.
    """
    estimator: Any = call.estimator
    own = estimator.null_values()
    forms = [part.example.form for part in estimator.parts]
    instrumented = not options.chosen and any(map(_has_instruments, forms))
    if instrumented and (run := of_transformed(call, null_value, partial(_of_part, options))):
        return run
    apart = instrumented or isinstance(options.scheme, NewResponse)
    apart |= any(form.t_of or form.alternative != "two-sided" for form in forms)
    apart |= null_value is None and bool((np.isnan(own) & ~np.isnan(estimator.estimate)).any())
    if apart and has_items(call) and not count_contrasts(estimator.form):
        return by_items(call, null_value, lambda item: partial(_of_part, options))
    return by_interval(call, nulls_of(null_value, estimator.values.names, own), options)


def _has_instruments(form: Form) -> bool:
    """Whether the form needs its wild test, since no other holds if its instruments are weak."""
    return isinstance(form, Projected) and form.instruments is not None


def _of_part(options: Options, call: Call, null_value: Any) -> Run:
    """Return the test of a part of a composed statistic, which has its own defaults."""
    form = call.estimator.form
    scheme = _scheme_for(
        form, options.scheme if options.chosen else None, strata=call.source.strata
    )
    alternative = asked_alternative(form, options.alternative)
    return _run(call, null_value, options._replace(scheme=scheme, alternative=alternative))


def _needs_every_row(call: Call, options: Options) -> bool:
    """Whether a counted table must be expanded for its test.

    If it is too large for a function that imposes the null on single rows, an interval serves.
    """
    form, source = call.estimator.form, call.source
    if tested_by(form) or not isinstance(options.scheme, Exchangeable):
        return True
    if form.impose_null is None or source.sample.can_change_groups(form.impose_null):
        return False
    return source.n <= MOST_EXPANDED or source.request.counts is None


def _scheme_for(form: Form, given: str | Scheme | None, **options: Any) -> Scheme:
    tested = tested_by(form)
    if tested == "normality" and given is not None:
        raise InputError(f"{form.name} is tested by simulating normal errors. Leave out scheme=.")
    usual = {None: "iid", "residuals": "residual"}.get(tested, "wild")
    if usual == "wild" and options["strata"] is not None:
        usual = "iid"  # Wild weights know nothing of strata.
    scheme = as_scheme(usual if given is None else given, **options)
    if isinstance(scheme, Subsample | Parametric):
        raise InputError(
            f"A bootstrap test cannot use the scheme '{scheme}', which gives no null distribution "
            "for data of this size. Use another scheme, or simulate under the null hypothesis "
            "with rs.monte_carlo_test."
        )
    return scheme


def _of_responses(call: Call, null_value: Any, options: Options) -> Run:
    """Return the wild test of several responses, or where that does not serve, their intervals'."""
    scheme, chosen, alternative, most = options
    if isinstance(scheme, Wild) and alternative != "interval":
        test = MultivariateTest.of_call(call, alternative, None, null_value)
        if chosen or alternative or not rests_on_few_clusters(test.of_design()).any():
            return test.bootstrap(scheme, most)
    nulls = nulls_of(null_value, call.estimator.values.names, 0.0)
    return by_interval(call, nulls, options._replace(scheme=scheme if chosen else IID))


def _of_regression(call: Call, null_value: Any, options: Options) -> Run:
    """Return the test of a linear form."""
    scheme, chosen, alternative, most = options
    form, dataset = call.estimator.form, call.estimator.dataset
    if not chosen and _has_instruments(form):
        scheme = Wild()  # It ignores strata, which can only make the test more cautious.
    stand_in = call.with_data(dataset, form.permuted) if form.permuted else None
    test = RegressionTest.of(call, None if alternative == "interval" else alternative, stand_in)
    drawn = scheme if chosen else IID
    if test.chosen is None:
        # A function of the fit has one null hypothesis that the engine can impose.
        names, own = call.estimator.values.names, call.estimator.null_values()
        if alternative == "interval" or null_value is not None:
            return by_interval(
                call, nulls_of(null_value, names, own), options._replace(scheme=drawn)
            )
        if tested_by(form) == "normality":
            return test.normal_errors()
    test, series = test.of_nulls(null_value), isinstance(scheme, Blocks)
    if series:
        test = replace(test, hypothesis=of_a_series(test.hypothesis))
    run, hypothesis = test.bootstrap(scheme, most), test.hypothesis
    if test.chosen is None:
        return replace(run, profile=partial(Profile, call.estimator.estimate, own))
    if alternative == "interval" or (alternative is None and series):
        used, notes = ~np.isnan(hypothesis.observed), []
    elif alternative is None and not (chosen and isinstance(scheme, Wild)):
        used = rests_on_few_clusters(test)
        notes = few_clusters_note(hypothesis.values.names, used) + uneven_clusters_note(test, ~used)
    else:
        return run
    run = noting(run, notes)
    if not used.any():
        return run
    nulls = np.zeros(len(test.estimator.estimate))
    nulls[test.places] = test.nulls
    return inverted(run, hypothesis.call, drawn, nulls, used=used, places=test.places)
