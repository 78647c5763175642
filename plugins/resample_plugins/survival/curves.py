"""The Kaplan-Meier estimate of a survival curve, and the log-rank comparison of several."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import chi2_pvalue
from ..common.inputs import ONE, SEVERAL, check_column, check_number, matrix_of, of_groups
from ..comparisons.distributions import with_pooled_rows
from .events import events_of


def _with_events(times: Callable[[Any], np.ndarray], event: Hashable, rows: Any) -> np.ndarray:
    """The rows' times, followed by 1 for an event and 0 for a censored time."""
    return np.column_stack([times(rows), events_of(rows, event)])


def _event_columns(event: Hashable, others: Sequence[Hashable]) -> list[Hashable]:
    check_column("event", event)
    if event in others:
        raise rs.InputError(f"event={event!r} must be a column of its own, of 0 and 1.")
    return [] if event is None else [event]


def _curve(times: np.ndarray, column: Hashable, data: Any) -> dict[str, np.ndarray]:
    return {"at": times, "labels": np.array([str(column), "share surviving"])}


def _unreached(data: Any, medians: np.ndarray) -> str | None:
    if not (share := np.isinf(medians).mean()):
        return None
    return (
        f"In {share:.1%} of the resamples the curve never falls to a half. An infinite median, or "
        "end of its interval, means only that it lies beyond the last time in the data."
    )


@rs.statistic
def kaplan_meier(
    time: Hashable, event: Hashable = None, at: float | Sequence[float] | None = None
) -> rs.Sorted:
    """The share that survives beyond each of the times `at`, or else the median survival time.

    Censoring must be independent of the time to the event. Beyond the last time the curve stays
    level. The median is the time at which the curve falls to a half, or the middle of its stay at
    exactly a half, as in R. If the curve never falls so far, the median is infinite.

    Parameters
    ----------
    time, event
        The column of times, and the column that is 1 for an event and 0 for a censored time.

    Examples
    --------
    >>> import pandas as pd
    >>> trial = pd.DataFrame({"days": [2, 3, 5, 8, 9], "died": [1, 0, 1, 1, 0]})
    >>> rs.evaluate(trial, kaplan_meier("days", "died", at=[4, 6])).round(3).to_dict()
    {'4': 0.8, '6': 0.533}
    >>> rs.evaluate(trial, kaplan_meier("days", "died"))
    8.0
    """
    from . import risk_sets

    check_column("time", time)
    form = partial(
        rs.Sorted,
        columns=[time, *_event_columns(event, [time])],
        features=partial(_with_events, partial(matrix_of, columns=[time]), event),
        marked=True,
        n_groups=ONE,
        responses=[time],
        refuses={"signs", "pairings"},
    )
    if at is None:
        return form(finish=risk_sets.median, interval="percentile", remark=_unreached)
    times = np.array([check_number("at", one) for one in np.ravel(np.array(at, dtype=object))])
    names = [f"{one:.12g}" for one in times]
    if not names or len(set(names)) < len(names):
        raise rs.InputError(f"at={at!r} must be one or more different times.")
    return form(
        finish=partial(risk_sets.survival_at, times),
        left_out=partial(risk_sets.survival_left_out, times),
        trials=partial(risk_sets.followed, times),
        names=names if np.ndim(at) else None,
        picture=partial(_curve, times, time) if len(times) > 1 else None,
    )


def _logrank_scores(rows: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's event less the pooled cumulative hazard at its time.

    A group's scores add up to its observed less its expected events.
    """
    places, events = np.unique(rows[:, 0], return_inverse=True)[1], rows[:, -1]
    at_risk = np.bincount(places, weights)[::-1].cumsum()[::-1]
    hazards = np.bincount(places, weights * events) / np.where(at_risk > 0, at_risk, 1)
    return (events - hazards.cumsum()[places])[:, None, None]


@rs.statistic
def logrank(formula: str, event: Hashable = None) -> rs.Sorted:
    """The log-rank χ² of two or more groups' survival curves, as in R's `survdiff`.

    Parameters
    ----------
    formula
        "time ~ group".
    event
        The column that is 1 for an event and 0 for a censored time. By default none is censored.

    Examples
    --------
    >>> import pandas as pd
    >>> trial = pd.DataFrame({"days": range(1, 9), "died": 1, "arm": list("aaaabbbb")})
    >>> test = rs.permutation_test(trial, logrank("days ~ arm", event="died"))
    >>> round(test.statistic, 2), round(test.pvalue * 70)
    (7.34, 2)
    """
    from . import risk_sets

    parsed = rs.Formula(formula)
    events = _event_columns(event, parsed.columns)
    fields: dict[str, Any] = of_groups(formula) | {
        "columns": [*parsed.columns, *events],
        "responses": [*parsed.response_columns, *events],
        "features": partial(_with_events, parsed.response, event),
    }
    return rs.Sorted(
        **fields,
        finish=lambda rows: risk_sets.logrank(rows)[0],
        classical_pvalue=lambda rows, side: chi2_pvalue(*risk_sets.logrank(rows), side),
        pooled=True,
        marked=True,
        n_groups=SEVERAL,
        grows=True,
        alternative="greater",
        refuses={"signs"},
        impose_null=with_pooled_rows,
        scores=_logrank_scores,
        imposed="the groups have one distribution of times and of censoring",
    )
