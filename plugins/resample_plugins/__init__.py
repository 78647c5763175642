"""The built-in statistics and models. They use only the engine's public names.

Importing a plugin here is all that it takes to export and register it.
"""

import resample_engine as rs

from .between import difference as difference
from .columns import correlation as correlation
from .columns import ratio as ratio
from .diagnostics import breusch_pagan as breusch_pagan
from .diagnostics import durbin_watson as durbin_watson
from .diagnostics import shapiro as shapiro
from .estimators import estimator as estimator
from .generalized import glm as glm
from .generalized import logistic as logistic
from .goodness import aic as aic
from .goodness import bic as bic
from .goodness import coefficient_t as coefficient_t
from .goodness import f_stat as f_stat
from .goodness import mdl as mdl
from .goodness import r_squared as r_squared
from .groups import cohens_d as cohens_d
from .groups import mean_difference as mean_difference
from .groups import t_stat as t_stat
from .one_sample import kurtosis as kurtosis
from .one_sample import mean as mean
from .one_sample import median as median
from .one_sample import quantile as quantile
from .one_sample import skewness as skewness
from .one_sample import std as std
from .one_sample import trimmed_mean as trimmed_mean
from .one_sample import variance as variance
from .penalized import ridge as ridge
from .polynomials import polynomial as polynomial
from .predictions import prediction as prediction
from .ranks import mann_whitney as mann_whitney
from .ranks import wilcoxon as wilcoxon
from .regression import ols as ols
from .scores import cv_score as cv_score
from .selection import stepwise as stepwise
from .several import anova as anova
from .several import levene as levene
from .steps import step as step
from .tuning import tuned as tuned

_PLUGINS = {name: value for name, value in globals().items() if hasattr(value, "is_plugin")}


@rs.hookimpl
def resample_statistics() -> list:
    return [plugin for plugin in _PLUGINS.values() if plugin.kind == "statistic"]


@rs.hookimpl
def resample_models() -> list:
    return [plugin for plugin in _PLUGINS.values() if plugin.kind == "model"]
