"""Bootstrap tests: resampling from data that were changed to satisfy the null hypothesis."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..draws.schemes import IID, Scheme, Wild
from ..inference.pvalues import ALTERNATIVES
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from .call import Call, check_resamples, draws_distinct_rows, form_of, together_of
from .hypotheses.choosing import set_up
from .hypotheses.options import (
    Options,
    alternative_of,
    asked_alternative,
    check_null_value,
    scheme_for,
)
from .hypotheses.profiles import invertible
from .hypotheses.samples import IMPOSING
from .run import check_rule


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
    chosen = scheme is not None
    scheme = scheme_for(form, scheme, strata=strata, groups=groups, weights=weights)
    check_rule(until, decides=True)
    design = {"strata": strata, "groups": groups, "weights": weights, "counts": counts}
    reading, together = design | {"nan_policy": nan_policy}, together_of(form, data, paired)
    given = {"n_resamples": n_resamples, "scheme": scheme, "alternative": named, "until": until}
    given["null_value"] = null_value = check_null_value(null_value)
    counted = draws_distinct_rows(form, IID if scheme == Wild() else scheme, strata)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open(
            "bootstrap test", data, form, runner, seed, given, reading, together, counted
        ).at_hand(IMPOSING)
        options = Options(asked, null_value, n_resamples, True, None, scheme, chosen)
        return invertible(set_up, call, options).start(n_resamples, until)
