"""Jobs on tied data, whose cost should follow the number of distinct rows."""

import numpy as np
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

from . import peers
from .timing import Peer

ONE = {"seed": 1, "workers": 1, "progress": False}
ROWS = 10**6


def _mean_of(x):
    return lambda: rs.bootstrap(x, "mean", **ONE).confidence_interval()


def mean_of_levels(levels):
    def make(rng):
        x = rng.integers(levels, size=ROWS).astype(float)
        return _mean_of(x), [peers.scipy_bootstrap((x,), np.mean)]

    return make


def mostly_zeros(rng):
    x = rng.lognormal(size=ROWS) * (rng.random(ROWS) < 0.05)

    def skipping_zeros(count):
        own, paid = np.random.default_rng(1), x[x != 0]
        sizes = own.binomial(ROWS, len(paid) / ROWS, count)
        return [paid[own.integers(len(paid), size=size)].sum() / ROWS for size in sizes]

    return _mean_of(x), [Peer("NumPy that skips the zeros", skipping_zeros)]


def welch_of_ratings(rng):
    samples = tuple(rng.integers(1, 6, (2, ROWS // 2)).astype(float))

    def welch(a, b, axis):
        variance = a.var(axis, ddof=1) / a.shape[axis] + b.var(axis, ddof=1) / b.shape[axis]
        return (a.mean(axis) - b.mean(axis)) / np.sqrt(variance)

    def scipy(count):
        return stats.permutation_test(samples, welch, n_resamples=count, batch=4, rng=1)

    return lambda: rs.permutation_test(samples, rp.t_stat(), **ONE).pvalue, [Peer("SciPy", scipy)]


JOBS = [
    ("mean of 0 and 1, n = 1,000,000", 6000, mean_of_levels(2)),
    ("mean of ratings, n = 1,000,000", 6000, mean_of_levels(5)),
    ("Welch permutation of ratings, n = 1,000,000", 5000, welch_of_ratings),
    ("mean with 95% zeros, n = 1,000,000", 5, mostly_zeros),
]
