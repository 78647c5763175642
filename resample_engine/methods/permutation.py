"""Permutation tests."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..data.reading import is_samples
from ..errors import InputError
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..scheduler import Runner
from .call import Call, check_resamples, form_of
from .hypotheses.choosing import set_up
from .hypotheses.options import Options, alternative_of, asked_alternative, check_null_value
from .hypotheses.profiles import invertible
from .hypotheses.rearranging import for_tuple
from .hypotheses.refining import refined
from .run import check_rule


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
    check_rule(until, decides=True)
    null_value = check_null_value(null_value)
    if not isinstance(refine, bool | np.bool_):
        raise InputError(f"refine={refine!r} must be True or False.")
    if not isinstance(permute, Hashable):
        raise InputError(f"permute={permute!r} must be one column, or a word such as 'signs'.")
    permute = form.permute if permute is None else permute
    together, stacked = bool(form.paired), None
    if is_samples(data):
        permute, together, stacked = for_tuple(form, len(data), permute, groups)
    design = {"strata": strata, "groups": groups, "weights": weights, "counts": counts}
    kind, reading = "permutation test", design | {"nan_policy": nan_policy}
    given = {"n_resamples": n_resamples, "permute": permute, "alternative": named, "until": until}
    given |= {"null_value": null_value, "refine": True if refine else None}
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open(
            kind, data, form, runner, seed, given, reading, together, distinct=True, stacked=stacked
        )
        asked = asked or asked_alternative(call.estimator.form, None)  # It may be learned.
        options = Options(asked, null_value, n_resamples, permute=permute)
        run = invertible(set_up, call, options)
        if refine:
            run = replace(run, refine=partial(refined, run, call.key("refinement"), call.source))
        return run.start(n_resamples, until)
