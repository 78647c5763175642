"""The built-in statistics and models. They use only the engine's public names."""

import resample_engine as rs

from .columns import correlation, ratio
from .curves import polynomial, step
from .diagnostics import breusch_pagan
from .groups import mean_difference, t_stat
from .one_sample import mean, median, quantile
from .regression import ols

__all__ = [
    "breusch_pagan",
    "correlation",
    "mean",
    "mean_difference",
    "median",
    "ols",
    "polynomial",
    "quantile",
    "ratio",
    "step",
    "t_stat",
]


@rs.hookimpl
def resample_statistics() -> list:
    return [mean, median, quantile, ratio, correlation, t_stat, mean_difference, breusch_pagan]


@rs.hookimpl
def resample_models() -> list:
    return [ols, polynomial, step]
