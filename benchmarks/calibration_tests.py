"""The calibration study's cells for tests: how often the default test rejects at 5%.

SciPy's figure is that of the test that its users would take: `ttest_1samp`, Welch's `ttest_ind`,
`quantile_test`, `median_test`, `pearsonr` or `linregress`. These ignore clusters and time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

from .cells import Cell, quietly
from .populations import (
    HELD_OUT,
    LAWS,
    arma,
    autoregression,
    cluster_labels,
    clustered,
    normal,
    quantile_of,
)

SIZES = 15, 50, 500
MOST = 7.5


@dataclass(frozen=True)
class Test:
    """One of our default tests, and SciPy's classical test of the same samples."""

    name: str
    call: Callable
    plugin: object
    classical: Callable | None

    def trial(self, simulate):
        """`simulate(rng)` gives a tuple of samples, and the options that describe their design."""

        def trial(rng, peer):
            samples, options = simulate(rng)
            data = samples if len(samples) > 1 else samples[0]
            if isinstance(self.plugin, rs.Linear):
                data = pd.DataFrame(dict(zip("xy", samples)))
            test = self.call(data, self.plugin, **options, **quietly(rng))
            outcome = {"ours": np.ravel(test.pvalue)[-1] <= 0.05}
            if peer and self.classical is not None:
                outcome["scipy"] = self.classical(*samples).pvalue <= 0.05
            return outcome

        return trial


def bootstrap(name, plugin, classical):
    return Test(f"{name}, bootstrap", rs.bootstrap_test, plugin, classical)


def permutation(name, plugin, classical):
    return Test(f"{name}, permutation", rs.permutation_test, plugin, classical)


def own_mean(values, axis=-1):
    """A mean of which the engine knows nothing, so that it has no standard error."""
    return values.sum(axis) / values.shape[axis]


student, welch = partial(stats.ttest_1samp, popmean=0), partial(stats.ttest_ind, equal_var=False)

MEAN = bootstrap("mean", rp.mean(), student)
FUNCTION = bootstrap("mean as a function", own_mean, student)
SIGNS = permutation("one-sample t", rp.t_stat(), student)
MEDIAN = bootstrap("median", rp.median(), stats.quantile_test)
DIFFERENCE = bootstrap("difference", rp.mean_difference(), welch)
WELCH = permutation("Welch's t", rp.t_stat(), welch)
MEDIANS = bootstrap("difference of medians", rp.difference("median"), stats.median_test)
RATIO = bootstrap("ratio", rp.ratio(), stats.ttest_rel)
PEARSON = [
    kind("correlation", rp.correlation(), stats.pearsonr) for kind in (permutation, bootstrap)
]
SLOPE = [kind("slope", rp.ols("y ~ x"), stats.linregress) for kind in (permutation, bootstrap)]


# The designs. Each takes the random generator last, and gives samples and options.


def one(law, n, rng, effect=0.0, **options):
    return (law(rng, n) + effect,), options


def two(law, n, rng, effect=0.0, spread=1):
    """A third of the rows against the rest. The smaller sample has the larger spread."""
    return (spread * law(rng, n // 3) + effect, law(rng, n - n // 3)), {}


def pairs(law, n, rng, effect=0.0, fanned=False, **options):
    x, errors = law(rng, n), law(rng, n)
    return (x, effect * x + errors * (np.abs(x) if fanned else 1)), options


def amounts(law, n, rng):
    """Two columns with one mean, of which the second has no relation to the first."""
    return (law(rng, n) + 1, law(rng, n) + 1), {}


def line(n, rng):
    x = rng.lognormal(size=n)
    return (x, x + 0.05 * rng.normal(size=n)), {}


def clustered_mean(labels, law, rng):
    return (clustered(rng, labels, law),), {"groups": labels}


def clustered_arms(labels, treated, spread, law, rng):
    """The clusters in `treated` against the others, as two samples."""
    values, first = clustered(rng, labels, law), np.isin(labels, treated)
    return (spread * values[first], values[~first]), {"groups": (labels[first], labels[~first])}


def clustered_pairs(labels, law, rng):
    return (clustered(rng, labels, law), clustered(rng, labels, law)), {"groups": labels}


def clustered_treatment(labels, treated, spread, rng):
    x = 1.0 * np.isin(labels, treated)
    return (x, clustered(rng, labels) * np.where(x, spread, 1)), {"groups": labels}


# The cells.


def by_size(test, data, design, most=(MOST, MOST), sizes=SIZES, **options):
    """The cells of one row of independent data. `most` holds the goals at n = 15 and 50."""
    for n in sizes:
        limit = dict(zip(SIZES, most)).get(n, MOST)
        goal, effort = limit and (0, limit), 0.5 if n == 500 else 1
        trial, held_out = test.trial(partial(design, n, **options)), data in HELD_OUT
        table = "size of tests, independent rows"
        yield Cell(table, test.name, data, f"n = {n}", goal, trial, held_out, effort=effort)


def independent_cells():
    for name in "normal", "lognormal", "t, 3 df", "80% zeros", *HELD_OUT:
        most = (10.5, 8.5) if name == "lognormal" else (MOST, MOST)
        yield from by_size(MEAN, name, partial(one, LAWS[name]), most)
    for name in "normal", "lognormal", "gamma":
        law, most = LAWS[name], (10.5, 8.5) if name == "lognormal" else (MOST, MOST)
        yield from by_size(FUNCTION, name, partial(one, law), most, SIZES[:2])
        yield from by_size(
            MEDIAN, name, partial(one, law), (12.5, 8.5), effect=-quantile_of(name, 0.5)
        )
    for name, most in ("normal", (MOST, MOST)), ("lognormal", (10.5, 8.5)):
        yield from by_size(SIGNS, name, partial(one, LAWS[name]), most)
    for test, most in (WELCH, (8.5, MOST)), (DIFFERENCE, (8.5, MOST)), (MEDIANS, (12.5, 8.5)):
        yield from by_size(test, "3 times the spread", partial(two, normal), most, spread=3)
        for name in "lognormal", *HELD_OUT[: 1 if test is MEDIANS else 3]:
            yield from by_size(test, name, partial(two, LAWS[name]), most)
    for name in "lognormal", "gamma":
        yield from by_size(RATIO, name, partial(amounts, LAWS[name]))
    for test in *PEARSON, *SLOPE:
        yield from by_size(
            test, "heteroscedastic", partial(pairs, normal), (12.5, MOST), fanned=True
        )
        for name in "lognormal", *HELD_OUT[:3]:
            yield from by_size(test, name, partial(pairs, LAWS[name]), sizes=SIZES[:2])


def clustered_cells():
    def cell(test, data, count, design, held_out=False):
        size, trial = f"{count} clusters", test.trial(design)
        place, effort = ("size of tests, clusters", test.name, data, size), 1
        if test in PEARSON:  # Its clusters are resampled row by row, which is slow.
            effort = 1 / 3
        return Cell(*place, (0, MOST), trial, held_out, effort=effort)

    for count in 5, 8, 10, 25:
        for shape, dominant in ("equal", False), ("one dominant", True):
            labels, alternate = cluster_labels(count, dominant), np.arange(1, count, 2)
            yield cell(MEAN, shape, count, partial(clustered_mean, labels, normal))
            for test in SLOPE[1], PEARSON[1]:
                yield cell(test, shape, count, partial(clustered_pairs, labels, normal))
            for spread, words in (1, ""), (3, ", 3 times the spread"):
                design = partial(clustered_arms, labels, alternate, spread, normal)
                yield cell(DIFFERENCE, shape + words, count, design)
        labels = cluster_labels(count, False)
        for spread, words in (1, ""), (3, ", 3 times the spread"):
            design = partial(clustered_treatment, labels, [0, 1], spread)
            yield cell(SLOPE[1], "2 treated" + words, count, design)
        for name in HELD_OUT[:2]:
            design = partial(clustered_arms, labels, np.arange(1, count, 2), 1, LAWS[name])
            yield cell(DIFFERENCE, name, count, design, held_out=True)


def series_cells():
    laws = {f"AR(1), {rho}": autoregression(rho) for rho in (0.6, 0.9)}
    laws["ARMA(1, 1)"] = arma([1, 0.5], [1, -0.5])
    designs = (MEAN, one), (MEDIAN, one), (SLOPE[1], pairs)
    for test, design in designs:
        for name, law in laws.items():
            for n in 50, 200, 500:
                goal = (1.5, 11 if name.endswith("0.9") and n == 50 else MOST)
                trial = test.trial(partial(design, law, n, scheme=rs.Blocks()))
                place = "size of tests, series", test.name, name, f"n = {n}"
                yield Cell(*place, goal, trial, name.startswith("ARMA"), effort=0.5)


def classical_power(noncentrality, df):
    """The power in percent of a two-sided t test, averaged over the noncentralities."""
    limit = stats.t.isf(0.025, df)
    return 100 * float(np.mean(stats.nct.sf(limit, df, noncentrality)))


def power_cells():
    """Each effect is 2.6 standard errors, which the classical test finds about 7 times in 10."""

    def cell(test, data, n, design, least):
        trial = test.trial(design)
        return Cell("power of tests", test.name, data, f"n = {n}", (round(least, 1), 100), trial)

    for n in SIZES[:2]:
        for test in MEAN, FUNCTION, SIGNS:
            design = partial(one, normal, n, effect=2.6 / n**0.5)
            yield cell(test, "normal", n, design, classical_power(2.6, n - 1) - 10)
        sizes = np.array([n // 3, n - n // 3])
        welch_df = (1 / sizes).sum() ** 2 / (1 / sizes**2 / (sizes - 1)).sum()
        for test in WELCH, DIFFERENCE:
            design = partial(two, normal, n, effect=2.6 * (1 / sizes).sum() ** 0.5)
            yield cell(test, "normal", n, design, classical_power(2.6, welch_df) - 10)
        spreads = stats.chi.ppf(np.linspace(0.005, 0.995, 100), n - 1) / (n - 1) ** 0.5
        for test in *PEARSON, *SLOPE:
            design = partial(pairs, normal, n, effect=2.6 / (n - 1) ** 0.5)
            yield cell(test, "normal", n, design, classical_power(2.6 * spreads, n - 2) - 10)
        for test in *PEARSON, *SLOPE:
            yield cell(test, "near-perfect line", n, partial(line, n), 99)


CELLS = [*independent_cells(), *clustered_cells(), *series_cells(), *power_cells()]
