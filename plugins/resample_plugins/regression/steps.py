"""Step functions of one predictor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import resample_engine as rs

from .designs import UNRELATED, Terms, chosen_names, of_response, reported, residual_picture
from .least_squares import coefficient_pvalues

MAX_BINS = 1_000
MAX_SEARCHED = 50_000
"""The search for three or more best bins takes, at worst, time quadratic in the distinct values."""

_BLOCK = 96
_ROUNDING = 4 * np.finfo(float).eps


@rs.model
def step(
    formula: str,
    bins: int | None = None,
    *,
    cuts: str | Sequence[float] = "width",
    terms: Terms = None,
) -> rs.Linear | rs.Model:
    """A step function: the mean of the first bin, and each other bin's difference from it.

    Bins are right-closed, and the outer two have no bounds. A value that equals a cut but for
    rounding belongs to the lower bin.

    Parameters
    ----------
    formula
        Such as ``"y ~ x"``, with one numeric predictor.
    bins
        From 1 to 1,000. It may be left out if `cuts` is a list.
    cuts
        ``"width"`` for equal widths or ``"quantile"`` for equal counts, where a bin with no rows
        joins its neighbour; ``"best"`` for the least-squares optimum, which is found again in
        every replicate; or a list of the inner cuts.
    terms
        The coefficients to report and test. By default, all are.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1, 2, 3, 7, 9]})
    >>> rs.bootstrap(data, step("y ~ x", bins=2), seed=1).estimate.round(6).to_dict()
    {'Intercept': 2.0, 'x(2, inf]': 6.0}
    """
    parsed = rs.Formula(formula)
    if len(parsed.terms) != 1 or not parsed.intercept:
        raise rs.InputError(f"A step function has one predictor, as in 'y ~ x', not {formula!r}.")
    fields: dict[str, Any] = of_response(parsed) | {"classical_pvalue": coefficient_pvalues}
    if not isinstance(cuts, str):
        given = _checked_cuts(cuts, bins)
        return rs.Linear(
            **fields, **_binned(parsed, given, given + _ROUNDING * np.abs(given), terms)
        )
    rule = rs.check_choice("cuts", cuts, ("width", "quantile", "best"))
    count = rs.check_count("bins", bins, 1, MAX_BINS)
    if rule == "best":
        return _best(parsed, count, terms)

    def prepare(data: Any) -> dict[str, Any]:
        x = np.sort(parsed.predictors(data)[:, 0])
        found, size = (_equal_widths if rule == "width" else _equal_counts)(x, count)
        limits = found + _ROUNDING * size
        below = x.searchsorted(limits, side="right")
        filled = (np.diff(below, prepend=0) > 0) & (below < len(x))
        return _binned(parsed, found[filled], limits[filled], terms)

    return rs.Linear(**fields, prepare=prepare)


def _checked_cuts(cuts: Any, bins: int | None) -> np.ndarray:
    try:
        given = np.array(cuts, float, ndmin=1)
    except (TypeError, ValueError):
        given = np.array([np.nan])
    if given.ndim > 1 or not np.isfinite(given).all() or (np.diff(given) <= 0).any():
        raise rs.InputError(f"cuts={cuts!r} must be the inner cuts: finite and increasing numbers.")
    if bins not in (None, rs.check_count("bins", len(given) + 1, 1, MAX_BINS)):
        raise rs.InputError(
            f"These inner cuts make {len(given) + 1} bins, not bins={bins!r}. Leave out bins."
        )
    return given


def _equal_widths(x: np.ndarray, bins: int) -> tuple[np.ndarray, Any]:
    """The cuts of sorted `x`, and the size of the numbers that they were computed from."""
    return x[0] + (x[-1] - x[0]) * np.arange(1, bins) / bins, max(-x[0], x[-1])


def _equal_counts(x: np.ndarray, bins: int) -> tuple[np.ndarray, Any]:
    """NumPy's default quantiles, from exact positions so that a cut on a value is that value."""
    whole, part = np.divmod((len(x) - 1) * np.arange(1, bins), bins)
    low, high = x[whole], x[whole + (part > 0)]
    return low + (high - low) * part / bins, np.abs(low)


def _binned(
    parsed: rs.Formula, cuts: np.ndarray, limits: np.ndarray, terms: Terms
) -> dict[str, Any]:
    """The fields of a fit on fixed bins. `limits` are the `cuts` with room for rounding."""

    def features(data: Any) -> np.ndarray:
        rs.check_design_size(len(data), len(limits) + 1)
        x = parsed.predictors(data)[:, 0]
        above = x > limits[:, None]
        above[:-1] ^= above[1:]
        design = np.ones((len(limits) + 1, len(data)))
        design[1:] = above
        design[0, np.isnan(x)] = np.nan
        return design.T

    edges = [*_distinct_labels(cuts), "inf"]
    names = ["Intercept", *(f"{parsed.terms[0]}({a}, {b}]" for a, b in pairwise(edges))]
    return {"features": features, "picture": residual_picture(features, parsed)} | reported(
        names, terms
    )


def _distinct_labels(cuts: np.ndarray) -> list[str]:
    for digits in (6, 12, 17):
        labels = [f"{cut:.{digits}g}" for cut in cuts.tolist()]
        if len(set(labels)) == len(labels):
            break
    return labels


class _Steps(NamedTuple):
    cuts: np.ndarray
    means: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.means[self.cuts.searchsorted(x[:, 0])]

    def coefficients(self) -> np.ndarray:
        return np.concatenate([self.means[:1], self.means[1:] - self.means[0]])


def _best(parsed: rs.Formula, bins: int, terms: Terms) -> rs.Model:
    names = ["Intercept", *(f"{parsed.terms[0]}[bin {b}]" for b in range(2, bins + 1))]
    chosen = chosen_names(names, terms)

    def fit_to(data: Any) -> _Steps:
        steps = _best_steps(bins, parsed.predictors(data), parsed.response(data)[:, 0])
        assert steps is not None  # It is asked only of data that gave an estimate.
        return steps

    def picture(data: Any) -> dict[str, np.ndarray]:
        fitted = fit_to(data).predict(parsed.predictors(data))
        return {"fitted": fitted, "residuals": parsed.response(data)[:, 0] - fitted}

    def remark(data: Any, distribution: np.ndarray) -> str:
        cuts = ", ".join(_distinct_labels(fit_to(data).cuts)) or "none"
        return f"The best cuts on the data as given: {cuts}. Each replicate chooses its own."

    return rs.Model(
        **of_response(parsed),
        features=parsed.predictors,
        fit=partial(_best_steps, bins),
        predict=_Steps.predict,
        coefficients=lambda steps: steps.coefficients()[chosen],
        names=[names[j] for j in chosen],
        complexity=2 * bins - 1,
        interval="percentile",
        null=UNRELATED,
        picture=picture,
        remark=remark,
    )


def _best_steps(bins: int, x: np.ndarray, y: np.ndarray) -> _Steps | None:
    """The least-squares step function, with each cut midway between two values of `x`."""
    values, codes = np.unique(x[:, 0], return_inverse=True)
    if len(values) < bins:
        return None
    if bins > 2 and len(values) > MAX_SEARCHED:
        raise rs.InputError(
            f"cuts='best' would search {len(values):,} distinct values, over the limit of "
            f"{MAX_SEARCHED:,}. Round the predictor, or use cuts='quantile'."
        )
    level = y.mean()
    sizes, sums = (np.append(0.0, np.bincount(codes, w).cumsum()) for w in (None, y - level))
    ends = _best_ends(sizes, sums, bins)
    below, above = values[ends[1:-1] - 1], values[ends[1:-1]]
    cuts = np.minimum((below + above) / 2, np.nextafter(above, below))
    return _Steps(cuts, level + np.diff(sums[ends]) / np.diff(sizes[ends]))


def _best_ends(sizes: np.ndarray, sums: np.ndarray, bins: int) -> np.ndarray:
    """Where the bins start and end among the cumulative `sizes` and `sums` (Bellman, 1961).

    A bin explains sum² / size. `best[b, j]` is the most that b + 1 bins explain of the first j
    values, and `start[b, j]` is where the last of those bins starts.
    """
    last = len(sizes) - 1
    best, start = np.full((bins, last + 1), -np.inf), np.zeros((bins, last + 1), int)
    best[0, 1:] = sums[1:] ** 2 / sizes[1:]

    def explained(b: int, ends: slice, starts: np.ndarray) -> np.ndarray:
        size = sizes[ends, None] - sizes[starts]
        gain = (sums[ends, None] - sums[starts]) ** 2 / np.maximum(size, 1)
        return np.where(size > 0, gain + best[b - 1, starts], -np.inf)

    def contenders(b: int, ends: slice) -> np.ndarray:
        """The starts that could beat the latest winner at some of `ends`. Most cannot.

        Measured about the mean of the winner's bin, what it explains is steady over the block, and
        at least its `lead`. That shift changes every start's total alike.
        """
        low, winner = ends.start, start[b, ends.start - 1]
        mean = (sums[low] - sums[winner]) / (sizes[low] - sizes[winner])
        shifted = sums[: ends.stop] - mean * sizes[: ends.stop]
        lead = best[b - 1, :low] - mean * (sums[:low] + shifted[:low])
        reach = np.maximum(shifted[low:].max() - shifted[:low], shifted[:low] - shifted[low:].min())
        most = lead + reach**2 / (sizes[low] - sizes[:low])
        return np.append(np.flatnonzero(most >= lead[winner]), np.arange(low, ends.stop))

    for b in range(1, bins):
        for low in range(1 if b < bins - 1 else last, last + 1, _BLOCK):
            block = slice(low, min(low + _BLOCK, last + 1))
            starts = contenders(b, block)
            totals = explained(b, block, starts)
            start[b, block], best[b, block] = starts[totals.argmax(axis=1)], totals.max(axis=1)
    ends = [last]
    for b in reversed(range(bins)):
        ends.append(start[b, ends[-1]])
    return np.array(ends[::-1])
