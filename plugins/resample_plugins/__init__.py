"""The built-in statistics and models. They use only the engine's public names.

Importing a plugin here is all that it takes to export and register it.
"""

import resample_engine as rs

from . import libraries as _libraries
from .comparisons.between import contrast as contrast
from .comparisons.between import difference as difference
from .comparisons.between import each as each
from .comparisons.distributions import chi_square as chi_square
from .comparisons.distributions import ks as ks
from .comparisons.groups import cohens_d as cohens_d
from .comparisons.groups import mean_difference as mean_difference
from .comparisons.groups import t_stat as t_stat
from .comparisons.ranks import mann_whitney as mann_whitney
from .comparisons.ranks import wilcoxon as wilcoxon
from .comparisons.several import anova as anova
from .comparisons.several import levene as levene
from .learning.estimators import estimator as estimator
from .learning.metrics import metric as metric
from .learning.scores import cv_score as cv_score
from .learning.tuning import tuned as tuned
from .regression.diagnostics import breusch_pagan as breusch_pagan
from .regression.diagnostics import durbin_watson as durbin_watson
from .regression.diagnostics import shapiro as shapiro
from .regression.families import FAMILIES as FAMILIES
from .regression.families import LINKS as LINKS
from .regression.families import Family as Family
from .regression.families import Link as Link
from .regression.generalized import glm as glm
from .regression.generalized import logistic as logistic
from .regression.goodness import aic as aic
from .regression.goodness import bic as bic
from .regression.goodness import coefficient_t as coefficient_t
from .regression.goodness import f_stat as f_stat
from .regression.goodness import mdl as mdl
from .regression.goodness import r_squared as r_squared
from .regression.instruments import iv as iv
from .regression.least_squares import ols as ols
from .regression.marginal_effects import marginal_effects as marginal_effects
from .regression.penalized import ridge as ridge
from .regression.polynomials import polynomial as polynomial
from .regression.predictions import prediction as prediction
from .regression.quantiles.model import quantile_regression as quantile_regression
from .regression.selection import stepwise as stepwise
from .regression.steps import step as step
from .summaries.columns import correlation as correlation
from .summaries.columns import ratio as ratio
from .summaries.derived import derive as derive
from .summaries.one_sample import gini as gini
from .summaries.one_sample import kurtosis as kurtosis
from .summaries.one_sample import mean as mean
from .summaries.one_sample import median as median
from .summaries.one_sample import quantile as quantile
from .summaries.one_sample import skewness as skewness
from .summaries.one_sample import std as std
from .summaries.one_sample import trimmed_mean as trimmed_mean
from .summaries.one_sample import variance as variance
from .survival.cox import cox as cox
from .survival.curves import kaplan_meier as kaplan_meier
from .survival.curves import logrank as logrank

_PLUGINS = {name: value for name, value in globals().items() if hasattr(value, "is_plugin")}


@rs.hookimpl
def resample_statistics() -> list:
    return [plugin for plugin in _PLUGINS.values() if plugin.kind == "statistic"]


@rs.hookimpl
def resample_models() -> list:
    return [plugin for plugin in _PLUGINS.values() if plugin.kind == "model"]


@rs.hookimpl
def resample_functions() -> dict:
    return _libraries.FUNCTIONS
