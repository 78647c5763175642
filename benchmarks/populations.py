"""The data that the calibration study simulates. Every law has mean 0 and variance 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal

CLUSTERS = {15: 5, 50: 10, 500: 25}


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
