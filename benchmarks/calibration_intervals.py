"""The calibration study's cells for intervals: how often the default 95% interval covers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special, stats

import resample_engine as rs
import resample_plugins as rp

from . import populations
from .cells import RESAMPLES, Cell, quietly
from .populations import HELD_OUT, LAWS, cluster_labels, clustered, normal, quantile_of

SIZES = 15, 50, 500
USUAL = 92, 98


@dataclass(frozen=True)
class Sample:
    """A simulated data set. `arrays` are what SciPy gets, and `options` describe its design."""

    data: object
    truth: float
    arrays: tuple
    options: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Statistic:
    """A statistic as a plugin, whose last value counts, and as SciPy takes it."""

    plugin: object
    function: Callable | None
    paired: bool = False


def centred_products(x, y, axis):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return [np.vecdot(a, b, axis=axis) for a, b in [(x, x), (x, y), (y, y)]]


def correlation(x, y, axis):
    xx, xy, yy = centred_products(x, y, axis)
    return xy / np.sqrt(xx * yy)


def slope(x, y, axis):
    xx, xy, _ = centred_products(x, y, axis)
    return xy / xx


def quantile(q):
    return Statistic(rp.quantile(q=q), partial(np.quantile, q=q))


MEAN = Statistic(rp.mean(), np.mean)
MEDIAN = Statistic(rp.median(), np.median)
VARIANCE = Statistic(rp.variance(), partial(np.var, ddof=1))
DIFFERENCE = Statistic(rp.mean_difference(), lambda a, b, axis: a.mean(axis) - b.mean(axis))
MEDIANS = Statistic(
    rp.difference("median"), lambda a, b, axis: np.median(a, axis) - np.median(b, axis)
)
RATIO = Statistic(rp.ratio(), lambda a, b, axis: a.mean(axis) / b.mean(axis), paired=True)
CORRELATION = Statistic(rp.correlation(), correlation, paired=True)
SLOPE = Statistic(rp.ols("y ~ x"), slope, paired=True)


def last(value):
    return value.iloc[-1] if isinstance(value, pd.Series) else value


def scipy_interval(statistic, arrays, rng):
    options = {"paired": statistic.paired, "n_resamples": RESAMPLES, "rng": rng}
    return stats.bootstrap(arrays, statistic.function, **options).confidence_interval


def coverage(statistic, simulate):
    """The trial of an interval. One that is withheld or undefined misses."""

    def trial(rng, peer):
        sample = simulate(rng)
        fit = rs.bootstrap(sample.data, statistic.plugin, **sample.options, **quietly(rng))
        low, high = map(last, fit.confidence_interval())
        outcome = {"ours": low <= sample.truth <= high, "width": high - low}
        if peer and "scheme" not in sample.options:
            low, high = map(last, fit.confidence_interval(method="bca"))
            outcome["bca"] = high - low
        if peer and statistic.function is not None:
            low, high = scipy_interval(statistic, sample.arrays, rng)
            outcome["scipy"] = low <= sample.truth <= high
        return outcome

    return trial


def one(values, truth=0.0, **options):
    return Sample(values, truth, (values,), options)


def several(*arrays, truth=0.0, **options):
    return Sample(arrays, truth, arrays, options)


def table(x, y, truth=0.5, **options):
    return Sample(pd.DataFrame({"x": x, "y": y}), truth, (x, y), options)


def related(x, errors):
    """A pair whose correlation and slope are both a half."""
    return x, x / 2 + np.sqrt(0.75) * errors


# Independent rows.


def one_sample(law, n, truth, rng):
    return one(LAWS[law](rng, n), truth)


def two_samples(law, n, spread, rng):
    return several(spread * LAWS[law](rng, n // 3), LAWS[law](rng, n - n // 3))


def revenue(rng):
    return several(*(populations.mostly_zeros(rng, 2000, 0.03) for _ in "ab"))


def conversions(n, rng):
    return several(*((rng.random(n) < p) * 1.0 for p in (0.1, 0.04)), truth=0.06)


def ratio(law, n, rng):
    if law == "lognormal":
        shared = rng.normal(size=n)
        return several(*(np.exp((shared + rng.normal(size=n)) / 2**0.5) for _ in "ab"), truth=1)
    views = 1 + rng.negative_binomial(2, 0.2, n)
    return several(rng.binomial(views, rng.beta(2, 6, n)), views, truth=0.25)


def pairs(kind, law, n, rng):
    draw = LAWS.get(law, normal)
    x = draw(rng, n)
    x, y = related(x, draw(rng, n) * (x if law == "heteroscedastic" else 1))
    return table(x, y) if kind == "slope" else several(x, y, truth=0.5)


def logistic(n, rng):
    x = rng.normal(size=n)
    return table(x, (rng.random(n) < special.expit(x / 2 - 0.5)) * 1)


def lowest_coverage(n):
    """The trial that finds the lowest coverage over all proportions, from every count of events."""

    def trial(rng, peer):
        samples = [np.repeat([1.0, 0.0], [k, n - k]) for k in range(n + 1)]
        ends = {
            "ours": [
                [*rs.bootstrap(x, "mean", **quietly(rng)).confidence_interval()] for x in samples
            ]
        }
        if peer:
            ends["scipy"] = [scipy_interval(MEAN, (x,), rng) for x in samples]
        p = np.linspace(0.005, 0.995, 199)[:, None]
        chances = stats.binom.pmf(np.arange(n + 1), n, p)
        return {
            name: (chances * ((low <= p) & (p <= high))).sum(axis=1).min()
            for name, (low, high) in zip(ends, map(np.transpose, ends.values()))
        }

    return trial


def independent_rows():
    def cell(name, statistic, data, n, simulate, goal=USUAL, held_out=False):
        trial, held_out = coverage(statistic, simulate), held_out or data in HELD_OUT
        effort = 0.5 if n >= 500 else 1
        return Cell(
            "independent rows", name, data, f"n = {n}", goal, trial, held_out, effort=effort
        )

    for law, n in product([law for law in LAWS if law != "exponential"], SIZES):
        goal = (89.5, 98) if law == "lognormal" and n <= 50 else USUAL
        goal = None if (law, n) == ("80% zeros", 15) else goal
        yield cell("mean", MEAN, law, n, partial(one_sample, law, n, 0), goal)
    for law, n in product(["normal", "lognormal", "t, 3 df", "gamma", "counts"], SIZES):
        yield cell("difference", DIFFERENCE, law, n, partial(two_samples, law, n, 1))
    for n in SIZES:
        simulate = partial(two_samples, "normal", n, 3)
        yield cell("difference", DIFFERENCE, "3 times the spread", n, simulate)
    yield cell("difference", DIFFERENCE, "revenue, 3% buyers", 4000, revenue)
    for n in 25, 250:
        simulate = partial(conversions, n)
        yield cell("difference", DIFFERENCE, "10% and 4% convert", 2 * n, simulate, held_out=True)
    for law, n in product(["lognormal", "clicks per view"], SIZES):
        goal = (89.5, 98) if law == "lognormal" and n <= 50 else USUAL
        yield cell("ratio", RATIO, law, n, partial(ratio, law, n), goal, law != "lognormal")
    for (name, statistic), law, n in product(
        [("correlation", CORRELATION), ("slope", SLOPE)],
        ["normal", "lognormal", "heteroscedastic", "gamma"],
        SIZES,
    ):
        least = 89.5 if (law, n) == ("heteroscedastic", 15) else 92
        most = 99 if (name, n) == ("slope", 15) else 98
        yield cell(name, statistic, law, n, partial(pairs, name, law, n), (least, most))
    for n in 50, 500:
        statistic = Statistic(rp.logistic("y ~ x"), None)
        slow = cell("log odds ratio", statistic, "logistic", n, partial(logistic, n), held_out=True)
        yield replace(slow, effort=0.2)
    for (q, law), n in product([(0.5, "lognormal"), (0.9, "gamma"), (0.99, "lognormal")], SIZES):
        simulate = partial(one_sample, law, n, quantile_of(law, q))
        yield cell(f"{q} quantile", quantile(q), law, n, simulate)
    for n in 50, 500:
        yield cell(
            "difference of medians", MEDIANS, "gamma", n, partial(two_samples, "gamma", n, 1)
        )
    for law, n in product(["normal", "exponential", "lognormal", "beta"], SIZES):
        goal = None if law == "lognormal" else USUAL
        yield cell("variance", VARIANCE, law, n, partial(one_sample, law, n, 1), goal)
    for n in SIZES:
        place = "independent rows", "proportion", "lowest over all p", f"n = {n}"
        yield Cell(*place, USUAL, lowest_coverage(n), exact=True)


# Strata.


def stratified(law, size, rows, rng):
    """Fifteen strata of `size` clusters of `rows` rows, with unequal means and spreads."""
    strata, labels = np.arange(15).repeat(size * rows), np.arange(15 * size).repeat(rows)
    errors = clustered(rng, labels, LAWS[law]) if rows > 1 else LAWS[law](rng, len(labels))
    groups = labels if rows > 1 else None
    return one((strata - 7) / 3 + (1 + strata / 15) * errors, strata=strata, groups=groups)


def error_over_textbook(call, simulate):
    """The trial of a standard error, as a share of the one that linearisation gives."""

    def trial(rng, peer):
        sample, options = simulate(rng), quietly(rng)
        totals = sample.data.reshape(15, -1, 1 if sample.options["groups"] is None else 4).sum(2)
        expected = np.sqrt(totals.shape[1] * totals.var(axis=1, ddof=1).sum()) / len(sample.data)
        if call is rs.jackknife:
            del options["n_resamples"]
        return {
            "ours": call(sample.data, "mean", **sample.options, **options).standard_error / expected
        }

    return trial


def strata():
    designs = {"rows": ("normal", 1), "clusters": ("normal", 4), "rows, gamma": ("gamma", 1)}
    for (data, (law, rows)), size in product(designs.items(), (2, 3, 10)):
        simulate, place = partial(stratified, law, size, rows), (data, f"{size} a stratum")
        yield Cell("strata", "mean", *place, USUAL, coverage(MEAN, simulate), law in HELD_OUT)
        for call in (rs.bootstrap, rs.jackknife) if law == "normal" else ():
            trial = error_over_textbook(call, simulate)
            yield Cell("standard errors", call.__name__, *place, (97, 103), trial, effort=0.05)


# Clusters.


def cluster_mean(law, labels, rng):
    return one(clustered(rng, labels, LAWS[law]), groups=labels)


def cluster_arms(treated, spread, labels, rng):
    chosen = np.isin(labels, rng.permutation(labels.max() + 1)[:treated])
    values, groups = clustered(rng, labels), np.concatenate([labels[chosen], labels[~chosen]])
    return several(spread * values[chosen], values[~chosen], groups=groups)


def cluster_pairs(kind, labels, rng):
    x, y = related(clustered(rng, labels), clustered(rng, labels))
    return (
        table(x, y, groups=labels) if kind == "slope" else several(x, y, truth=0.5, groups=labels)
    )


def cluster_ratio(labels, rng):
    views = 1 + rng.poisson(5, len(labels))
    clicks = rng.binomial(views, rng.beta(2, 6, labels.max() + 1)[labels])
    return several(clicks, views, truth=0.25, groups=labels)


def panel(treated, count, rng):
    """Six periods of each cluster, the last three of which are treated in some."""
    labels, period = np.arange(count).repeat(6), np.tile(np.arange(6), count)
    y = rng.normal(size=(count, 6)).cumsum(axis=1).ravel()
    x = 1.0 * ((labels < treated) & (period > 2))
    data = pd.DataFrame({"unit": labels, "period": period, "x": x, "y": y})
    return Sample(data, 0.0, (), {"groups": "unit"})


def clusters():
    for count, dominant in product((5, 10, 25), (False, True)):
        labels, kind = cluster_labels(count, dominant), "one dominant" if dominant else "equal"
        cases = [
            ("mean", MEAN, partial(cluster_mean, "normal"), (92.5, 99)),
            ("mean, lognormal", MEAN, partial(cluster_mean, "lognormal"), (85, 99)),
            ("median", MEDIAN, partial(cluster_mean, "normal"), (92.5, 99)),
            ("difference", DIFFERENCE, partial(cluster_arms, count // 2, 1), (92.5, 99)),
            (
                "difference, 3 times the spread",
                DIFFERENCE,
                partial(cluster_arms, count // 2, 3),
                (90.5, 99),
            ),
            ("difference, 2 treated", DIFFERENCE, partial(cluster_arms, 2, 1), (92.5, 100)),
            ("slope", SLOPE, partial(cluster_pairs, "slope"), (92.5, 99)),
            ("correlation", CORRELATION, partial(cluster_pairs, "correlation"), (92.5, 99)),
            ("ratio", RATIO, cluster_ratio, (92.5, 99)),
        ]
        for name, statistic, simulate, goal in cases:
            trial = coverage(statistic, partial(simulate, labels))
            yield Cell("clusters", name, kind, f"{count} clusters", goal, trial, name == "ratio")
    effect = Statistic(rp.ols("y ~ C(unit) + C(period) + x"), None)
    for treated, count in (2, 10), (4, 10):
        place = f"difference in differences, {treated} treated", "equal", f"{count} clusters"
        trial = coverage(effect, partial(panel, treated, count))
        yield Cell("clusters", *place, (92.5, 100), trial, held_out=True, effort=0.15)


# Series.


def one_series(law, n, rng):
    return one(law(rng, n), scheme=rs.Blocks())


def two_series(law, n, rng):
    return table(*related(law(rng, n), law(rng, n)), scheme=rs.Blocks())


def series():
    laws = {f"AR(1), {rho}": populations.autoregression(rho) for rho in (0, 0.6, 0.9)}
    held_out = {
        "MA(2)": populations.arma([1, 0.8, 0.5], [1]),
        "AR(2), a cycle": populations.arma([1], [1, -1, 0.5]),
        "AR(1), 0.6, gamma shocks": populations.autoregression(0.6, populations.gamma),
    }
    cases = [("mean", MEAN, one_series, name) for name in [*laws, *held_out]]
    cases += [("median", MEDIAN, one_series, name) for name in list(laws)[1:]]
    cases += [("slope", SLOPE, two_series, name) for name in list(laws)[1:]]
    for (name, statistic, simulate, data), n in product(cases, (50, 200, 500)):
        goal = 89 if (data, n) == ("AR(1), 0.9", 50) else 92.5, 98.5
        trial = coverage(statistic, partial(simulate, (laws | held_out)[data], n))
        yield Cell("series", name, data, f"n = {n}", goal, trial, data in held_out)


CELLS = [*independent_rows(), *strata(), *clusters(), *series()]
