"""What an analyst would write with SciPy, statsmodels and scikit-learn, for the sweep."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

import resample_engine as rs
import resample_plugins as rp

from .peers import coin_flips, loop, scipy_permutation, welch
from .timing import Peer


def statistic_of(test, **options):
    return lambda *samples, axis: test(*samples, axis=axis, **options).statistic


def mean_difference(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def ratio(a, b, axis):
    return a.mean(axis) / b.mean(axis)


def cohens_d(a, b, axis):
    return mean_difference(a, b, axis) / np.sqrt((a.var(axis, ddof=1) + b.var(axis, ddof=1)) / 2)


def spearman(a, b, axis):
    return stats.pearsonr(stats.rankdata(a, axis=axis), stats.rankdata(b, axis=axis), axis=axis)[0]


PERMUTATIONS = {
    "signs": coin_flips,
    "within_pairs": coin_flips,
    "labels": scipy_permutation,
    "pairings": partial(scipy_permutation, permutation_type="pairings"),
}

# Our plugin, the function, the number of samples, the goal, and what a test permutes.
STATISTICS = {
    "mean": ("mean", np.mean, 1, 2, "signs"),
    "std": ("std", np.std, 1, 2, None),
    "kurtosis": ("kurtosis", stats.kurtosis, 1, 2, None),
    "median": ("median", np.median, 1, 1, "signs"),
    "trimmed_mean": (
        rp.trimmed_mean(trim=0.1),
        lambda x, axis: stats.trim_mean(x, 0.1, axis),
        1,
        1,
        "signs",
    ),
    "ratio": ("ratio", ratio, 2, 2, "within_pairs"),
    "correlation": ("correlation", statistic_of(stats.pearsonr), 2, 2, "pairings"),
    "Spearman": (rp.correlation(method="spearman"), spearman, 2, 1, "pairings"),
    "Welch t": ("t_stat", welch, 2, 2, "labels"),
    "paired t": (rp.t_stat(paired=True), statistic_of(stats.ttest_rel), 2, 2, "within_pairs"),
    "Yuen t": (
        rp.t_stat(trim=0.2),
        statistic_of(stats.ttest_ind, trim=0.2, equal_var=False),
        2,
        1,
        "labels",
    ),
    "mean_difference": ("mean_difference", mean_difference, 2, 2, "labels"),
    "difference of medians": (
        rp.difference("median"),
        lambda a, b, axis: np.median(a, axis) - np.median(b, axis),
        2,
        1,
        "labels",
    ),
    "cohens_d": ("cohens_d", cohens_d, 2, 2, "labels"),
    "mann_whitney": (
        "mann_whitney",
        statistic_of(stats.mannwhitneyu, method="asymptotic"),
        2,
        1,
        "labels",
    ),
    "wilcoxon": (
        "wilcoxon",
        statistic_of(stats.wilcoxon, method="asymptotic", alternative="greater"),
        1,
        1,
        "signs",
    ),
    "levene": ("levene", statistic_of(stats.levene), 2, 1, "labels"),
    "anova": ("anova", statistic_of(stats.f_oneway), 4, 2, "labels"),
}


def params(fit):
    return fit.params


def robust_t(fit):
    return fit.get_robustcov_results("HC1").tvalues


# Our plugin, the same of a statsmodels fit, and the goal.
REGRESSIONS = {
    "r_squared": (rp.r_squared, lambda fit: fit.rsquared, 2),
    "f_stat": (rp.f_stat, lambda fit: fit.fvalue, 2),
    "aic": (rp.aic, lambda fit: fit.aic, 2),
    "breusch_pagan": (
        rp.breusch_pagan,
        lambda fit: het_breuschpagan(fit.resid, fit.model.exog)[0],
        2,
    ),
    "durbin_watson": (rp.durbin_watson, lambda fit: durbin_watson(fit.resid), 2),
    "shapiro": (rp.shapiro, lambda fit: stats.shapiro(fit.resid)[0], 2),
}


def refits(x, y, of_fit):
    def replicate(rng):
        rows = rng.integers(len(y), size=len(y))
        return of_fit(sm.OLS(y[rows], x[rows]).fit())

    return loop("statsmodels loop", replicate)


def new_responses(x, y, of_fit, kind, times=1):
    """`times` is the number of null models, each of which needs its own refit."""
    fit = sm.OLS(y, x).fit()
    errors = {
        "permute": lambda rng: rng.permutation(fit.resid),
        "residual": lambda rng: rng.choice(fit.resid, len(y)),
        "wild": lambda rng: fit.resid * rng.choice([-1, 1], len(y)),
    }[kind]
    return loop(
        "statsmodels loop",
        lambda rng: [of_fit(sm.OLS(fit.fittedvalues + errors(rng), x).fit()) for _ in range(times)],
    )


# A draw gives the rows of a resample, or the weights on all rows.
def moving_blocks(rng, n):
    return (rng.integers(n - 9, size=(-(-n // 10), 1)) + np.arange(10)).ravel()[:n], None


SCHEMES = {
    "Bayesian": (lambda n: "bayesian", lambda rng, n: (slice(None), rng.exponential(size=n))),
    "Poisson": (lambda n: "poisson", lambda rng, n: (slice(None), rng.poisson(size=n))),
    "subsample": (
        lambda n: rs.Subsample(n // 4),
        lambda rng, n: (rng.choice(n, n // 4, replace=False), None),
    ),
    "moving-block": (lambda n: rs.Blocks(10, "moving"), moving_blocks),
}


def by_strata(codes):
    order, sizes = np.argsort(codes), np.bincount(codes)
    starts, sizes = (np.cumsum(sizes) - sizes).repeat(sizes), sizes.repeat(sizes)
    return lambda rng, n: (order[starts + rng.integers(sizes)], None)


def by_clusters(codes):
    count = codes.max() + 1
    return lambda rng, n: (
        slice(None),
        np.bincount(rng.integers(count, size=count), minlength=count)[codes],
    )


DESIGNS = {"strata": by_strata, "groups": by_clusters}


def under(draw, data, statistic):
    def replicate(rng):
        rows, weights = draw(rng, len(data))
        return statistic(data[rows], weights=weights)

    return loop("NumPy loop", replicate)


def median(x, weights):
    return (
        np.median(x)
        if weights is None
        else np.quantile(x, 0.5, weights=weights, method="inverted_cdf")
    )


def least_squares(rows, weights):
    return sm.WLS(rows[:, -1], rows[:, :-1], 1.0 if weights is None else weights).fit().params


def of_first_column(transformer):
    return lambda: make_pipeline(make_column_transformer((transformer, [0])), LinearRegression())


# Our plugin from a formula, the estimator, the response from a normal one, and the goal.
MODELS = {
    "ols": (rp.ols, LinearRegression, np.asarray, 2),
    "ridge": (partial(rp.ridge, alpha=1), Ridge, np.asarray, 2),
    "polynomial": (
        lambda formula: rp.polynomial("y ~ x0", degree=4),
        of_first_column(PolynomialFeatures(4)),
        np.asarray,
        2,
    ),
    "step": (
        lambda formula: rp.step("y ~ x0", bins=4),
        of_first_column(KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")),
        np.asarray,
        2,
    ),
    "logistic": (rp.logistic, partial(LogisticRegression, C=np.inf), lambda y: 1.0 * (y > 0), 1),
    "Poisson glm": (
        partial(rp.glm, family="poisson"),
        partial(PoissonRegressor, alpha=0),
        lambda y: np.floor(np.exp(y / 2)),
        1,
    ),
    "stepwise": (
        rp.stepwise,
        lambda: make_pipeline(
            SequentialFeatureSelector(LinearRegression(), cv=2), LinearRegression()
        ),
        np.asarray,
        1,
    ),
    "tuned": (
        lambda formula: rp.tuned([rp.ridge(formula, alpha) for alpha in (1, 100)], cv=5),
        partial(GridSearchCV, Ridge(), {"alpha": [1, 100]}),
        np.asarray,
        1,
    ),
    "estimator": (
        partial(rp.estimator, DecisionTreeRegressor(max_depth=3)),
        partial(DecisionTreeRegressor, max_depth=3),
        np.asarray,
        1,
    ),
}


def cross_validation(estimator, x, y):
    def call(repeats):
        folds = RepeatedKFold(n_splits=10, n_repeats=repeats, random_state=1)
        return -cross_val_score(estimator, x, y, cv=folds, scoring="neg_mean_squared_error").mean()

    return Peer("scikit-learn", call)


def refitted_estimator(estimator, x, y):
    def replicate(rng):
        rows = rng.integers(len(y), size=len(y))
        fitted = clone(estimator).fit(x[rows], y[rows])
        return (fitted[-1] if hasattr(fitted, "steps") else fitted).coef_

    return loop("scikit-learn loop", replicate)
