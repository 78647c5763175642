"""The equations of Cox's partial likelihood, with Efron's (1977) rule for ties.

Rows are sorted by falling time, so each risk set is a run of leading rows. At an event time with m
tied deaths, Efron's rule has m terms, and term l takes the share f = l / m of the deaths' risk out
of the risk set. Copies of a row that died are ties like any others.
"""

import numpy as np

import resample_engine as rs

from ..regression.likelihood.passes import BLOCK, add_products, combine, dot, exp, mirror

kernel, helper = rs.compiling.kernel, rs.compiling.helper

_IN_STEP = 4
"""The first terms of all event times are added in step, which is quicker than time by time."""

_RUNS = 512
"""A run of terms is added as one if it is at most one part in this many of the terms to come."""

_SMALL_RISK_SET = 500
"""The jackknife refits without each of this many last rows, which weigh most in their risk sets."""


class PartialLikelihood(rs.linalg.LinearPredictor):
    """The equations for the design `x`, which has no intercept, and each row's time and event."""

    def __init__(self, x: np.ndarray, time: np.ndarray, event: np.ndarray) -> None:
        self.order = np.lexsort((event, -time))
        time, died, x = time[self.order], event[self.order] > 0, x[self.order]
        moments = np.unique(-time[died])
        self.died, self.slots = died.astype(float), np.searchsorted(moments, -time)
        ends = np.searchsorted(-time, moments, "right")
        self.bounds = np.array([ends - np.bincount(self.slots[died], minlength=len(ends)), ends])
        # Only differences between rows at risk matter, so they are taken from a central row.
        at_risk = x[: ends[-1] if len(ends) else 1]
        few = at_risk[:: len(at_risk) // 128 + 1]
        ranks = few.argsort(axis=0).argsort(axis=0)
        x = x - few[np.abs(ranks - len(few) / 2).max(axis=1).argmin()]
        x[len(at_risk) :] = 0
        super().__init__(rs.linalg.Conditioned.of(x))
        self.fragile = self.order[:_SMALL_RISK_SET]

    def totals(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._sums(thetas, weights, False)[0]

    def linearize(self, thetas: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._sums(thetas, weights, True)[:2]

    def scores(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The score residuals (Therneau and Grambsch, 2000, section 4.5)."""
        observed, expected, _ = self._residuals(theta, weights)
        return observed - expected

    def score_at(
        self, theta: np.ndarray, weights: np.ndarray, null: rs.linalg.Restriction
    ) -> rs.linalg.Score:
        """The level of the baseline hazard is fitted again too, as an intercept would be."""
        score = super().score_at(theta, weights, null)
        combination = null.held @ rs.linalg.inverses(self.information(theta, weights)[None])[0]
        _, expected, deaths = self._residuals(theta, weights)
        level = weights * (deaths[0] - deaths[1]) / (weights @ deaths[1])
        others = np.column_stack([score.others, level])
        slopes = np.column_stack([score.slopes, weights * (expected @ combination)])
        return rs.linalg.Score.of_units(score.tested, others, slopes)

    def _residuals(self, theta: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's observed and expected score, and its observed and expected deaths."""
        deaths, h, g, a, b, c = self._sums(theta[None], weights[None], True)[2][:, :-1, None]
        z, died, slots = self.design.columns.T, self.died[:, None], self.slots
        risk = np.exp(np.minimum(z @ theta, 700))[:, None]
        running = np.cumsum(np.vstack([0 * theta, weights[self.order, None] * risk * z]), axis=0)
        at_risk, dying = running[self.bounds[1]], np.diff(running[self.bounds], axis=0)[0]

        def own(values: np.ndarray) -> np.ndarray:
            return np.vstack([values, np.zeros(values.shape[1])])[slots]

        def until_exit(each: np.ndarray, spared: np.ndarray) -> np.ndarray:
            return own(np.cumsum(each[::-1], axis=0)[::-1]) - died * own(spared)

        means = (h * at_risk - g * dying) / np.where(deaths > 0, deaths, 1)
        centres = until_exit(a * at_risk - b * dying, b * at_risk - c * dying)
        hazard, back = until_exit(h, g), np.argsort(self.order)
        observed, expected = died * (z - own(means)), risk * (z * hazard - centres)
        return observed[back], expected[back], np.hstack([died, risk * hazard])[back].T

    def classical_errors(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        covariance = rs.linalg.inverses(self.information(theta, weights)[None])[0]
        return np.sqrt(np.vecdot(self.report @ covariance, self.report))

    def _sums(self, thetas: np.ndarray, weights: np.ndarray, products: bool) -> tuple:
        rows = self.design.columns, self.died, self.order, self.slots, self.bounds
        batch = np.ascontiguousarray(thetas), np.ascontiguousarray(weights)
        return _cox_sums(*rows, *batch, products)


@helper
def _risk_sets(
    values: np.ndarray, bounds: np.ndarray, running: np.ndarray, sums: np.ndarray
) -> None:
    """Set each event time's sums of `values`: over those at risk, and over those who die."""
    total = running[0] = 0.0
    for i in range(len(values)):
        total += values[i]
        running[i + 1] = total
    for t in range(bounds.shape[1]):
        at_risk = running[np.uint64(bounds[1, t])]
        sums[0, t], sums[1, t] = at_risk, at_risk - running[np.uint64(bounds[0, t])]


@helper
def _efron(first: float, count: int, ties: float, at_risk: float, dying: float) -> tuple:
    """The sums of 1 / s, f / s, 1 / s², f / s² and f² / s² over `count` of a time's terms.

    s is the risk that a term leaves in the risk set. Terms past the last count for nothing.
    """
    h = g = a = b = c = 0.0
    each = 1 / max(ties, 1.0)
    for i in range(count):
        term = first + i
        inverse = (term < ties) / max(at_risk - term * each * dying, 1e-300)
        share = term * each * inverse
        h, g = h + inverse, g + share
        a, b, c = a + inverse * inverse, b + inverse * share, c + share * share
    return h * each, g * each, a * each, b * each, c * each


@helper
def _add_later_terms(
    deaths: float, ties: float, at_risk: float, dying: float, terms: np.ndarray, t: int
) -> None:
    """Add the terms of time `t` that follow those in step.

    Among many ties the terms change slowly, so Gauss's two-point rule for sums adds a run of them
    to about twelve digits. The work then grows only with the logarithm of the number of ties.
    """
    first = float(_IN_STEP)
    while ties - first >= 16 * _RUNS:
        run = (ties - first) // _RUNS
        centre, reach = first + (run - 1) / 2, np.sqrt((run * run - 1) / 12)
        low = _efron(centre - reach, 1, ties, at_risk, dying)
        high = _efron(centre + reach, 1, ties, at_risk, dying)
        for m in range(5):
            terms[m, t] += deaths * run / 2 * (low[m] + high[m])
        first += run
    found = _efron(first, int(ties - first), ties, at_risk, dying)
    for m in range(5):
        terms[m, t] += deaths * found[m]


@helper
def _set_terms(
    deaths: np.ndarray, ties: np.ndarray, sums: np.ndarray, terms: np.ndarray, squares: bool
) -> None:
    """Set each time's `_efron` sums, times the mean weight of its deaths."""
    at_risk, dying, h, g, a, b, c = (
        sums[0],
        sums[1],
        terms[0],
        terms[1],
        terms[2],
        terms[3],
        terms[4],
    )
    for t in range(len(ties)):
        found = _efron(0.0, _IN_STEP, ties[t], at_risk[t], dying[t])
        h[t], g[t] = deaths[t] * found[0], deaths[t] * found[1]
    for t in range(len(ties) * squares):
        found = _efron(0.0, _IN_STEP, ties[t], at_risk[t], dying[t])
        a[t], b[t], c[t] = deaths[t] * found[2], deaths[t] * found[3], deaths[t] * found[4]
    for t in range(len(ties)):
        if ties[t] > _IN_STEP:
            _add_later_terms(deaths[t], ties[t], at_risk[t], dying[t], terms, t)


@kernel
def _cox_sums(
    z: rs.compiling.Matrix,
    died: rs.compiling.Vector,
    order: rs.compiling.Integers,
    slots: rs.compiling.Integers,
    bounds: rs.compiling.IntegerMatrix,
    thetas: rs.compiling.Matrix,
    weights: rs.compiling.Matrix,
    products: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each replicate's total score, its information if asked for, and the last one's terms.

    `slots` holds each row's last event time, and `bounds` the rows where each time's deaths start
    and end. The terms are the weight of each time's deaths, and then the sums of `_set_terms`.
    """
    (k, n), count, times = z.shape, len(thetas), bounds.shape[1]
    totals, information = np.zeros((count, k)), np.zeros((count * products, k, k))
    w, risk, work, running = np.empty(n), np.empty(n), np.empty(n), np.empty(n + 1)
    terms, sums, counts = np.zeros((6, times + 1)), np.empty((2, times)), np.empty((2, times))
    hazard, spared, deaths = np.zeros(times + 1), terms[2], terms[0, :times]
    means, scaled = np.empty((k * products, 2, times)), np.empty((2, BLOCK))
    for b in range(count):
        given, fractions = weights[b], 0
        for i in range(n):
            w[i], risk[i] = given[np.uint64(order[i])], 0.0
        combine(z, 0, thetas[b], risk)
        for i in range(n):
            risk[i] = w[i] * exp(risk[i])
            fractions += w[i] != np.floor(w[i])
        _risk_sets(risk, bounds, running, sums)
        _risk_sets(w, bounds, running, counts)
        for t in range(times):
            deaths[t] = counts[1, t]
        if fractions:
            for t in range(times):
                deaths[t] = counts[1, t] = 0
                for i in range(bounds[0, t], bounds[1, t]):
                    deaths[t], counts[1, t] = deaths[t] + w[i], counts[1, t] + (w[i] > 0)
        _set_terms(deaths, counts[1], sums, terms[1:], products)
        total = 0.0
        for t in range(times):
            total += terms[1, np.uint64(times - 1 - t)]
            hazard[np.uint64(times - 1 - t)] = total
        for i in range(n):
            last = np.uint64(slots[i])
            work[i] = risk[i] * (hazard[last] - died[i] * spared[last])  # The expected deaths.
            w[i] = w[i] * died[i] - work[i]
        beyond = 0  # The sums of squares would overflow, as they do on the way to infinity.
        for t in range(times):
            beyond += (deaths[t] > 0) & ((sums[0, t] < 1e-140) | (sums[0, t] > 1e140))
        for j in range(k):
            totals[b, j] = np.nan if beyond else dot(w, z[j])
        if products:
            out = information[b]
            for first in range(0, n, BLOCK):
                add_products(z, first, work[first : first + BLOCK], scaled, out)
            for j in range(k):
                gross = out[j, j]
                for i in range(n):
                    w[i] = risk[i] * z[j, i]
                _risk_sets(w, bounds, running, means[j])
                at_risk, dying = means[j, 0], means[j, 1]
                for t in range(times):
                    sums[0, t] = terms[3, t] * at_risk[t] - terms[4, t] * dying[t]
                for t in range(times):
                    sums[1, t] = terms[5, t] * dying[t] - terms[4, t] * at_risk[t]
                for m in range(j + 1):
                    out[j, m] -= dot(sums[0], means[m, 0]) + dot(sums[1], means[m, 1])
                if out[j, j] <= 1e-10 * gross:  # What is left would be rounding error.
                    out[j, j] = np.nan
            mirror(out)
    return totals, information, terms
