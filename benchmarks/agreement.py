"""Whether a peer gives our answer, within the Monte Carlo error of its resamples."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Ends(NamedTuple):
    low: Any
    high: Any


class Outcome(NamedTuple):
    """A test's statistic and p-value. Either is None where a side does not give it."""

    statistic: Any
    pvalue: Any


def agrees(ours, theirs, count):
    """Compare two intervals, tests, tables or scores. The peer used `count` resamples.

    The answer is None if the peer only makes replicates, and gives nothing of our answer's kind.
    """
    theirs = getattr(theirs, "confidence_interval", theirs)  # SciPy's result holds its interval.
    if isinstance(ours, pd.DataFrame):
        return same_table(ours, theirs)
    if hasattr(ours, "low"):
        is_interval = not isinstance(theirs, list) and np.size(theirs) == 2 * np.size(ours.low)
        return same_interval(ours, theirs, count) if is_interval else None
    if isinstance(ours, Outcome):
        return same_test(ours, theirs, count) if hasattr(theirs, "pvalue") else None
    if np.size(ours) != np.size(theirs):
        return None
    return np.allclose(ours, theirs, rtol=0.05, atol=0)  # The two sides draw different folds.


def same_interval(ours, theirs, count):
    """An end's Monte Carlo error is 2.7 / √count standard errors, and 4.5 of those are allowed.

    A third of a standard error more allows for the difference between methods. The law of a
    few resamples' quantile has long tails, so one end in 200 may lie further off.
    """
    ours, theirs = (np.array([np.ravel(end) for end in side], float) for side in (ours, theirs))
    error = (ours[1] - ours[0]) / 3.92
    return bool(np.mean(np.abs(ours - theirs) <= error * (1 / 3 + 12 / np.sqrt(count))) > 0.995)


def same_test(ours, theirs, count):
    """Statistics may differ by a correction for degrees of freedom, and in their sign."""
    statistic = ours.statistic if theirs.statistic is None else theirs.statistic
    if not np.allclose(np.abs(ours.statistic), np.abs(statistic), rtol=0.01, atol=0):
        return False
    if ours.pvalue is None or theirs.pvalue is None:
        return True
    p, q = np.ravel(ours.pvalue), np.ravel(theirs.pvalue)
    return bool(np.all(np.abs(p - q) <= 6 * np.sqrt(p * (2 - p) / count) + 3 / count))


def same_table(ours, theirs):
    """The parser that pandas uses by default may be wrong in a number's last digits."""
    try:
        pd.testing.assert_frame_equal(
            ours, theirs, check_dtype=False, check_categorical=False, rtol=1e-9
        )
    except AssertionError:
        return False
    return True
