"""Finding out which values of a statistic are quantiles, variances, proportions or comparisons.

A `Quantile` form says so itself. Any other statistic is recognised by what it does: its estimate
must be that of a known function of a column, and so must its value once that column is changed.
"""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..contract.forms import Moments
from ..contract.functions import Function
from ..data.table import Draw
from ..estimators.base import AS_GIVEN, Estimator
from ..estimators.quantile import QuantileEstimator
from ..inference.clusters import FEWEST_IN_A_SAMPLE
from ..inference.defaults import Bounded, Quantiles, QuantileTerm
from ..ordered import Repeated

MOST_COLUMNS = 16
"""A statistic is compared with functions of this many columns at most."""

MOST_LEVELS = 8
"""A column with more distinct values than this is not taken to name the arms of a comparison."""

MOST_QUANTILES = 1024
"""A function of more quantiles than this is recognised only if it returns them as they are."""

_FINER = np.array([1e-4, 5e-4, 0.001, 0.0025, 0.005, 0.025, 0.125, 1 / 3, 0.375])
_LEVELS = np.concatenate([np.arange(101) / 100, _FINER, 1 - _FINER])


def numeric_columns(estimator: Estimator) -> dict[Hashable, np.ndarray]:
    """The first few columns of numbers that the statistic measures."""
    table = estimator.dataset.table
    labels = [label for label in table.measured if table.columns[label].dtype.kind in "biuf"]
    return {label: np.asarray(table.columns[label], float) for label in labels[:MOST_COLUMNS]}


def quantiles_of(estimator: Estimator, runs: np.ndarray | None) -> dict[int, Quantiles]:
    """The values that are functions of quantiles. `runs` gives each row's run or cluster."""
    if isinstance(unweighted := estimator.inner or estimator, QuantileEstimator):
        return _declared_quantiles(unweighted, runs)
    if estimator.reducer is not None or estimator.n_groups > 2:
        return {}
    members, found, counts = estimator.members(AS_GIVEN), {}, estimator.dataset.counts
    if counts is not None:
        return {}

    def candidates(column: np.ndarray) -> np.ndarray:
        samples = [np.sort(column[rows]) for rows in members]
        each = [np.interp(_LEVELS * (len(x) - 1), np.arange(len(x)), x) for x in samples]
        return each[0] if len(each) == 1 else np.concatenate([each[0] - each[1], each[1] - each[0]])

    for j, column, index in _matches(estimator, candidates):
        flipped, place = divmod(index, len(_LEVELS))
        weights = (-1.0, 1.0) if flipped else (1.0, -1.0)
        terms = [
            _term(weight, _LEVELS.item(place), column, rows, runs)
            for weight, rows in zip(weights, members)
        ]
        found[j] = Quantiles(terms, estimator.dataset.pairs is None)
    return found


def bounded_of(estimator: Estimator) -> dict[int, Bounded]:
    """The values whose form gives their number of trials."""
    form = estimator.form
    if form.trials is None:
        return {}
    trials = estimator.shaped(estimator.on_all_rows(estimator.adapted(form.trials)))
    trials = np.maximum(trials, 1e-9)  # A score of no trials at all gets its whole range.
    known = np.flatnonzero(np.isfinite(trials + estimator.estimate)).tolist()
    return {j: Bounded(*form.bounds, trials.item(j), form.interval == "mid-p") for j in known}


def powers_of(estimator: Estimator) -> dict[int, float]:
    """The values that are a column's variance, which have the power 1, or its root."""
    form = estimator.form
    of_spread = isinstance(form, Moments) and form.order == 2 and not form.cross
    of_spread |= isinstance(form, Function)
    if estimator.n_groups > 1 or not (of_spread or estimator.reducer is None):
        return {}

    def candidates(column: np.ndarray) -> np.ndarray:
        counts = estimator.dataset.counts
        deviations = column - np.average(column, weights=counts)
        n, counted = (
            (len(column), deviations) if counts is None else (counts.sum(), counts * deviations)
        )
        variances = counted @ deviations / (n - np.arange(2))
        return np.concatenate([variances, np.sqrt(variances)])

    return {j: 1.0 if index < 2 else 0.5 for j, _, index in _matches(estimator, candidates)}


def rare_arm(estimator: Estimator) -> tuple[np.ndarray, np.ndarray] | None:
    """The few clusters that share a rare label, and the values that are undefined without them.

    That is how a treatment shows in a statistic that makes its own comparison.
    """
    table, clusters = estimator.dataset.table, estimator.dataset.clusters
    if clusters is None or not estimator.source.in_memory:
        return None
    for label in table.measured[:MOST_COLUMNS]:
        column = table.columns[label]
        if len(pd.unique(column[:: len(column) // 64 + 1])) > MOST_LEVELS:
            continue
        codes, levels = pd.factorize(column)
        if len(levels) > MOST_LEVELS:
            continue
        present = np.zeros((len(levels), clusters.count), bool)
        present[codes, clusters.codes] = True
        for arm in present[present.sum(axis=1) < FEWEST_IN_A_SAMPLE]:
            without = _tried(estimator, Draw(rows=np.flatnonzero(~arm[clusters.codes])))
            if (needing := ~np.isfinite(without) & np.isfinite(estimator.estimate)).any():
                return arm, needing
    return None


def eventless_samples(estimator: Estimator, constant: np.ndarray) -> dict[int, dict[int, float]]:
    """The proportions among the values that are `constant` in some sample: samples × k.

    One row of the sample is given another outcome. A proportion then moves by 1 / n, or 100 / n.
    A rate or a weighted proportion does not, so it is known by how it moves with many rows.
    """
    found: dict[int, dict[int, float]] = {}
    everything = np.arange(estimator.dataset.n)
    for sample, members in enumerate(estimator.members(AS_GIVEN)):
        rows, unsettled = everything[members], constant[sample].copy()
        counts = estimator.dataset.counts
        # The row that changes may stand for several.
        shares = len(rows) if counts is None else counts[rows].sum() / counts[rows[0]]
        for changed in _other_outcomes(estimator, rows[0]) if unsettled.any() else ():
            change = np.round((_tried(estimator, Draw(changed)) - estimator.estimate) * shares, 6)
            settled = unsettled & np.isin(np.abs(change), (1, 100))
            for j in np.flatnonzero(settled).tolist():
                found.setdefault(j, {})[sample] = change.item(j)
            unsettled &= ~settled
            if not unsettled.any():
                break
        for change in _changes_of_rates(estimator, rows) if unsettled.any() else ():
            for j in np.flatnonzero(unsettled & np.isfinite(change)).tolist():
                found.setdefault(j, {}).setdefault(sample, change.item(j))
    return found


def _changes_of_rates(estimator: Estimator, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For each column that is all 0 or all 1 in `rows`, the values' changes if it were the other.

    A change is NaN unless a third of the rows bring about a fair part of it.
    """
    for label, column in numeric_columns(estimator).items():
        if (outcome := column[rows[0]]) in (0, 1) and (column[rows] == outcome).all():
            changes = []
            for chosen in rows, rows[::3]:
                other = column.copy()
                other[chosen] = 1 - outcome
                changes.append(_tried(estimator, Draw({label: other})) - estimator.estimate)
            with np.errstate(all="ignore"):
                share = changes[1] / changes[0]
            fair = (share > 0.05) & (share < 0.8) & np.isin(estimator.estimate, (0, 1))
            yield np.where(fair, changes[0], np.nan)


def _other_outcomes(estimator: Estimator, row: int) -> Iterator[dict[Hashable, Any]]:
    """Columns with another value in `row`: first all that hold 0 and 1, and then each in turn."""
    table = estimator.dataset.table
    columns = {label: table.columns[label] for label in table.measured}

    def having(column: Any, value: Any) -> Any:
        column = column.copy()
        column[row] = value
        return column

    flipped = {
        label: having(column, not column[row])
        for label, column in columns.items()
        if column.dtype.kind in "biuf" and ((column == 0) | (column == 1)).all()
    }
    if len(flipped) > 1:
        yield flipped
    for label, column in list(columns.items())[:MOST_COLUMNS]:
        if label in flipped:
            yield {label: flipped[label]}
        elif column.dtype.kind in "iuf":  # The statistic may count the values beyond a threshold.
            far = 1e6 * (1 + float(np.abs(column).max()))
            yield from ({label: having(column.astype(float), end)} for end in (far, -far))
        elif (others := np.flatnonzero(np.asarray(column != column[row], bool))).size:
            yield {label: having(column, column[others[0]])}


def _matches(estimator: Estimator, candidates: Any) -> Iterator[tuple[int, np.ndarray, int]]:
    """Each value that is one of the `candidates(column)`, with that column and its position."""

    def agree(values: np.ndarray, column: np.ndarray) -> np.ndarray:
        expected = candidates(column)
        return np.abs(values[:, None] - expected) <= 1e-10 * np.abs(expected)

    for label, column in numeric_columns(estimator).items():
        with np.errstate(all="ignore"):
            same = agree(estimator.estimate, column)
            if not same.any() or (least := column.min()) == (most := column.max()):
                continue
            # Values without ties, within the column's range, leave only the right candidate.
            other = least + (most - least) * np.random.default_rng(0).random(len(column))
            same &= agree(_tried(estimator, Draw({label: other})), other)
        for j in np.flatnonzero(same.any(axis=1)).tolist():
            yield j, column, int(same[j].argmax())


def _tried(estimator: Estimator, draw: Draw) -> np.ndarray:
    """The values on altered data, or NaN if the statistic does not take such data."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return estimator.evaluate(draw)
    except Exception:  # A user's function may raise anything.
        return estimator.failed()


def _term(
    weight: float, q: float, column: np.ndarray, rows: Any, runs: np.ndarray | None
) -> QuantileTerm:
    values = column[rows]
    series = () if runs is None else (values, runs[rows])
    return QuantileTerm(weight, q, np.sort(values), *series)


def _declared_quantiles(
    estimator: QuantileEstimator, runs: np.ndarray | None
) -> dict[int, Quantiles]:
    members, levels = estimator.members(AS_GIVEN), estimator.levels.tolist()
    width = estimator.matrix.shape[1] * len(levels)

    def term(weight: float, place: int) -> QuantileTerm:
        group, (column, level) = place // width, divmod(place % width, len(levels))
        if (counts := estimator.dataset.counts) is not None:
            values, rows = estimator.ordered[group][column]
            return QuantileTerm(weight, levels[level], Repeated(values, counts[rows].cumsum()))
        if runs is None:
            return QuantileTerm(weight, levels[level], estimator.central[group][column])
        return _term(weight, levels[level], estimator.matrix[:, column], members[group], runs)

    found = {}
    for j, (slopes, linear) in enumerate(_slopes(estimator)):
        apart = len({place // width for place in slopes}) == len(slopes) > 0
        apart &= len(slopes) == 1 or estimator.dataset.pairs is None
        found[j] = Quantiles([term(w, place) for place, w in slopes.items()], linear and apart)
    return found


@np.errstate(all="ignore")
def _slopes(estimator: QuantileEstimator) -> list[tuple[dict[int, float], bool]]:
    """For each value, its slope in each quantile that it uses, and whether it is linear in them."""
    point, estimate = np.hstack(estimator.arguments(estimator.as_given))[0], estimator.estimate
    finish, count = estimator.functions[0], len(point)

    def at(points: np.ndarray) -> np.ndarray:
        return estimator.values.many(finish(*np.hsplit(points, estimator.n_groups)), len(points))

    size = np.abs(point).max() or 1.0
    move = size * np.sin(np.arange(1, count + 1))
    moved = at((point + move)[None])[0]
    if np.array_equal(estimate, point) and np.array_equal(moved, point + move):
        return [({j: 1.0}, True) for j in range(count)]
    if count > MOST_QUANTILES:
        return [({}, False)] * len(estimate)
    step = size / 1024
    slopes = (at(point + step * np.eye(count)) - estimate) / step
    linear = np.abs(estimate + move @ slopes - moved) <= 1e-9 * size * np.abs(slopes).sum(axis=0)
    return [
        ({int(i): float(f"{own[i]:.10g}") for i in np.flatnonzero(np.abs(own) > 0)}, bool(flag))
        for own, flag in zip(slopes.T, linear)
    ]
