"""Coverage of 95% intervals and size of 5% tests, by seeded simulation, beside SciPy's defaults.

Within a row every method sees the same data sets, and a row does not depend on which others run.
"""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import signal, stats

import resample_engine as rs
import resample_plugins as rp

from .timing import print_header, print_row

RESAMPLES = 999
SIMULATIONS = {15: 1000, 50: 1000, 500: 400}
CLUSTERS = {15: 5, 50: 10, 500: 25}


# The data. Every law has mean 0 and variance 1.


def lognormal(rng, n):
    return (rng.lognormal(size=n) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))


def autoregression(rng, n, rho=0.6):
    shocks = rng.normal(size=n)
    shocks[1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)


@dataclass(frozen=True)
class Shape:
    """How data are made. With `imbalance`, the k-th cluster's size is about k ** -imbalance."""

    law: Callable = lambda rng, n: rng.normal(size=n)
    median: float = 0.0
    heteroscedastic: bool = False
    imbalance: float | None = None

    def groups(self, n):
        if self.imbalance is None:
            return None
        count = CLUSTERS[n]
        shares = np.cumsum(np.arange(1.0, count + 1) ** -self.imbalance)
        spare = np.round((n - count) * shares / shares[-1]).astype(int)
        return np.repeat(np.arange(count), 1 + np.diff(spare, prepend=0))

    def draw(self, rng, n, groups):
        values = self.law(rng, n)
        if groups is None:
            return values
        return (values + self.law(rng, groups[-1] + 1)[groups]) / np.sqrt(2)


SHAPES = {
    "normal": Shape(),
    "skewed": Shape(lognormal, median=(1 - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))),
    "heavy-tailed": Shape(lambda rng, n: rng.standard_t(3, n) / np.sqrt(3)),
    "heteroscedastic": Shape(heteroscedastic=True),
    "equal clusters": Shape(imbalance=0),
    "unequal clusters": Shape(imbalance=1.3),
    "autocorrelated": Shape(autoregression),
}


def one_sample(shape, rng, n, groups, truth):
    return (truth + shape.draw(rng, n, groups),)


def about_median(shape, rng, n, groups, truth):
    return one_sample(shape, rng, n, groups, truth - shape.median)


def two_samples(shape, rng, n, groups, truth):
    first = np.arange(n) < n // 3 if groups is None else groups % 2 == 1
    a, b = shape.draw(rng, n, groups)[first], shape.draw(rng, n, groups)[~first]
    return truth + a * (3 if shape.heteroscedastic else 1), b


def pairs(shape, rng, n, groups, truth):
    """`truth` is both the correlation and the slope."""
    x, errors = shape.draw(rng, n, groups), shape.draw(rng, n, groups)
    return x, truth * x + np.sqrt(1 - truth**2) * errors * (x if shape.heteroscedastic else 1)


# The statistics, for the engine and for SciPy.


def difference(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def centred_products(x, y, axis):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return [np.vecdot(a, b, axis=axis) for a, b in [(x, x), (x, y), (y, y)]]


def correlation(x, y, axis):
    xx, xy, yy = centred_products(x, y, axis)
    return xy / np.sqrt(xx * yy)


def slope(x, y, axis):
    xx, xy, _ = centred_products(x, y, axis)
    return xy / xx


@dataclass(frozen=True)
class SlopeTest:
    """`linregress`, with the interface of SciPy's other tests."""

    x: np.ndarray
    y: np.ndarray

    @property
    def pvalue(self):
        return stats.linregress(self.x, self.y).pvalue

    def confidence_interval(self):
        fit = stats.linregress(self.x, self.y)
        margin = stats.t.ppf(0.975, len(self.x) - 2) * fit.stderr
        return fit.slope - margin, fit.slope + margin


@dataclass(frozen=True)
class Statistic:
    simulate: Callable
    plugin: object
    function: Callable
    classical: Callable


STATISTICS = {
    "mean": Statistic(one_sample, rp.mean(), np.mean, lambda y: stats.ttest_1samp(y, 0)),
    "median": Statistic(about_median, rp.median(), np.median, stats.quantile_test),
    "difference": Statistic(
        two_samples,
        rp.mean_difference(),
        difference,
        lambda a, b: stats.ttest_ind(a, b, equal_var=False),
    ),
    "correlation": Statistic(pairs, rp.correlation(), correlation, stats.pearsonr),
    "slope": Statistic(pairs, rp.ols("y ~ x"), slope, SlopeTest),
}


class Trial:
    """One simulated data set, and the calls that are made on it."""

    def __init__(self, statistic, shape, n, truth, rng):
        self.name, self.statistic, self.runs = statistic, STATISTICS[statistic], {}
        self.groups = SHAPES[shape].groups(n)
        self.samples = self.statistic.simulate(SHAPES[shape], rng, n, self.groups, truth)
        if statistic == "difference" and self.groups is not None:  # In the samples' order.
            self.groups = self.groups[np.argsort(self.groups % 2 == 0, kind="stable")]
        self.seed = int(rng.integers(2**62))
        self.options = {"groups": self.groups, "seed": self.seed, "workers": 1, "progress": False}

    @cached_property
    def data(self):
        if self.name == "slope":
            return pd.DataFrame(dict(zip("xy", self.samples)))
        return self.samples if len(self.samples) > 1 else self.samples[0]

    def run(self, call, plugin=None, **options):
        """The call's result, made once however many intervals are read from it."""
        key = call, id(plugin), repr(options)
        if key not in self.runs:
            count = {} if call is rs.jackknife else {"n_resamples": RESAMPLES}
            plugin = plugin or self.statistic.plugin
            self.runs[key] = call(self.data, plugin, **self.options, **count, **options)
        return self.runs[key]


# The methods. Each takes a trial, and gives an interval's ends or a p-value.


def last(value):
    """A regression's slope, or the only value."""
    return value.iloc[-1] if isinstance(value, pd.Series) else value


def interval(method=None, call=rs.bootstrap, **options):
    return lambda trial: [
        last(end) for end in trial.run(call, **options).confidence_interval(method=method)
    ]


def pvalue(call, plugin=None, **options):
    return lambda trial: last(trial.run(call, plugin, **options).pvalue)


def subsampled(trial):
    return interval(scheme=rs.Subsample(len(trial.samples[0]) // 3))(trial)


def scipy_bca(trial):
    return stats.bootstrap(
        trial.samples,
        trial.statistic.function,
        paired=trial.statistic.simulate is pairs,
        n_resamples=RESAMPLES,
        rng=trial.seed,
    ).confidence_interval


def scipy_permutation(trial):
    function = trial.statistic.function
    return stats.permutation_test(
        trial.samples, function, n_resamples=RESAMPLES, rng=trial.seed
    ).pvalue


def classical_interval(trial):
    return trial.statistic.classical(*trial.samples).confidence_interval()


def classical_pvalue(trial):
    return trial.statistic.classical(*trial.samples).pvalue


@dataclass(frozen=True)
class Column:
    name: str
    method: Callable
    statistics: tuple[str, ...] = tuple(STATISTICS)


MEANS, LINEAR = ("mean", "difference"), ("mean", "difference", "slope")
INDEPENDENT = "normal", "skewed", "heavy-tailed", "heteroscedastic"
CLUSTERED = "equal clusters", "unequal clusters"
SMOOTH = (*LINEAR, "correlation")
T_STAT, WEBB, BLOCKS = rp.t_stat(), rs.Wild("webb"), rs.Blocks()


@dataclass(frozen=True)
class Study:
    """One table. Its rows are those of the statistics that the first column serves."""

    title: str
    shapes: tuple[str, ...]
    columns: list[Column]

    @property
    def rows(self):
        return [
            (statistic, shape)
            for statistic in self.columns[0].statistics
            for shape in self.shapes
            # One sample has nothing that its spread could depend on.
            if shape != "heteroscedastic" or statistic not in ("mean", "median")
        ]

    def outcomes(self, statistic, shape, n, truth, simulations, names):
        """For each column that serves the statistic, or each of `names`, its answers."""
        rng = np.random.default_rng(zlib.crc32(f"{statistic} {shape} {n}".encode()))
        columns = [c for c in self.columns if statistic in c.statistics]
        columns = [c for c in columns if names is None or c.name in names]
        answers = []
        with warnings.catch_warnings(action="ignore"):  # SciPy's, where its BCa is undefined
            for _ in range(simulations or SIMULATIONS[n]):
                trial = Trial(statistic, shape, n, truth, rng)
                answers.append([column.method(trial) for column in columns])
        return dict(zip([c.name for c in columns], np.array(answers, float).swapaxes(0, 1)))

    def print(self, only):
        rows = [row for row in self.rows if only in " ".join([self.title, *row])]
        if rows:
            print(f"\n### {self.title}\n")
            print_header("Statistic", "Data", *self.extra, *[c.name for c in self.columns])
        for row in rows:
            for labels, cells in self.lines(*row):
                print_row(*row, *labels, *[cells.get(c.name, "") for c in self.columns])


class Intervals(Study):
    extra = ("n",)

    def measure(self, statistic, shape, n, simulations=None, names=None):
        """Each method's coverage and median width. An undefined interval misses."""
        ends = self.outcomes(statistic, shape, n, 0.5, simulations, names)
        return {
            name: (np.mean((low <= 0.5) & (high >= 0.5)), np.nanmedian(high - low))
            for name, (low, high) in zip(ends, map(np.transpose, ends.values()))
        }

    def lines(self, statistic, shape):
        for n in SIMULATIONS:
            figures, first = self.measure(statistic, shape, n), self.columns[0].name
            cells = {
                name: f"{100 * coverage:.0f}"
                + f" ({width / figures[first][1]:.2f})" * (name != first)
                for name, (coverage, width) in figures.items()
            }
            yield [n], cells


class Tests(Study):
    extra = ()

    def measure(self, statistic, shape, n, simulations=None, names=None):
        """Each method's share of true null hypotheses rejected."""
        pvalues = self.outcomes(statistic, shape, n, 0.0, simulations, names)
        return {name: np.mean(values <= 0.05) for name, values in pvalues.items()}

    def lines(self, statistic, shape):
        sizes = [self.measure(statistic, shape, n) for n in SIMULATIONS]
        yield [], {name: " / ".join(f"{100 * s[name]:.1f}" for s in sizes) for name in sizes[0]}


INDEPENDENT_INTERVALS = Intervals(
    "Intervals, independent rows",
    INDEPENDENT,
    [
        Column("default", interval()),
        Column("percentile", interval("percentile"), SMOOTH),
        Column("basic", interval("basic")),
        Column("normal", interval("normal")),
        Column("studentized", interval("studentized"), LINEAR),
        Column("jackknife", interval(call=rs.jackknife), SMOOTH),
        Column("SciPy BCa", scipy_bca),
        Column("classical", classical_interval),
    ],
)
SCHEME_INTERVALS = Intervals(
    "Intervals, other schemes",
    ("skewed", "heteroscedastic"),
    [
        Column("iid", interval(), ("mean", "slope")),
        Column("Bayesian", interval(scheme="bayesian"), ("mean",)),
        Column("Poisson", interval(scheme="poisson"), ("mean",)),
        Column("subsample", subsampled, ("mean",)),
        Column("residual", interval(scheme="residual"), ("slope",)),
        Column("wild", interval(scheme="wild")),
    ],
)
CLUSTERED_INTERVALS = Intervals(
    "Intervals, clusters",
    CLUSTERED,
    [
        Column("default", interval()),
        Column("BCa", interval("bca"), SMOOTH),
        Column("percentile", interval("percentile"), SMOOTH),
        Column("wild, Webb", interval(scheme=WEBB), ("slope",)),
        Column("jackknife", interval(call=rs.jackknife), SMOOTH),
        Column("classical", classical_interval),
    ],
)
SERIES_INTERVALS = Intervals(
    "Intervals, time series",
    ("autocorrelated",),
    [
        Column("stationary", interval(scheme=BLOCKS)),
        Column("stationary, normal", interval("normal", scheme=BLOCKS)),
        Column("circular", interval(scheme=rs.Blocks(kind="circular")), ("mean",)),
        Column("moving", interval(scheme=rs.Blocks(kind="moving")), ("mean",)),
        Column("classical", classical_interval),
    ],
)
INDEPENDENT_TESTS = Tests(
    "Tests, independent rows",
    INDEPENDENT,
    [
        Column("permutation", pvalue(rs.permutation_test)),
        Column("permutation, t", pvalue(rs.permutation_test, T_STAT), ("difference",)),
        Column("bootstrap", pvalue(rs.bootstrap_test)),
        Column("bootstrap, t", pvalue(rs.bootstrap_test, T_STAT), MEANS),
        Column("SciPy permutation", scipy_permutation, ("difference",)),
        Column("classical", classical_pvalue),
    ],
)
CLUSTERED_TESTS = Tests(
    "Tests, clusters",
    CLUSTERED,
    [
        Column("permutation", pvalue(rs.permutation_test), LINEAR),
        Column("bootstrap", pvalue(rs.bootstrap_test)),
        Column("bootstrap, t", pvalue(rs.bootstrap_test, T_STAT), MEANS),
        Column("bootstrap, iid", pvalue(rs.bootstrap_test, scheme="iid"), MEANS),
        Column("wild, Webb", pvalue(rs.bootstrap_test, scheme=WEBB), ("slope",)),
        Column("classical", classical_pvalue),
    ],
)
SERIES_TESTS = Tests(
    "Tests, time series",
    ("autocorrelated",),
    [
        Column("blocks", pvalue(rs.bootstrap_test, scheme=BLOCKS), ("mean", "slope")),
        Column("blocks, t", pvalue(rs.bootstrap_test, T_STAT, scheme=BLOCKS), ("mean",)),
        Column("classical", classical_pvalue),
    ],
)
STUDIES = (
    INDEPENDENT_INTERVALS,
    SCHEME_INTERVALS,
    CLUSTERED_INTERVALS,
    SERIES_INTERVALS,
    INDEPENDENT_TESTS,
    CLUSTERED_TESTS,
    SERIES_TESTS,
)


def main(only=""):
    for study in STUDIES:
        study.print(only)
