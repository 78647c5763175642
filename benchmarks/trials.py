"""One data set of the calibration study, and the intervals and tests that are tried on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

from .populations import SHAPES, about_median, one_sample, pairs, two_samples

RESAMPLES = 999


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
