"""A function of other statistics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import resample_engine as rs


@rs.statistic
def derive(function: Callable[..., Any], /, *statistics: Any, **named: Any) -> rs.Derived:
    """A function of other statistics, such as an odds ratio or the product of two coefficients.

    `function` gets the statistics by position and by name, as they were passed here. Each comes as
    a batch of resamples: B numbers if it has one value, and a B × k DataFrame otherwise. It returns
    B values, a B × k array, a dict of B values each, or a DataFrame.

    Examples
    --------
    >>> rs.evaluate([2, 4, 6], derive(lambda std, mean: std / mean, std="std", mean="mean"))
    0.5
    """
    if not callable(function) or isinstance(function, rs.Form) or not (statistics or named):
        raise rs.InputError(
            "derive takes a function and then one or more statistics, as in "
            "derive(np.exp, rp.logistic('y ~ x'))."
        )
    count, keywords = len(statistics), list(named)
    return rs.Derived(
        parts=[rs.as_form(each) for each in (*statistics, *named.values())],
        finish=lambda *parts: function(*parts[:count], **dict(zip(keywords, parts[count:]))),
    )
