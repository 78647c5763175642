"""Forty model-written functions of the kinds that people pass to `scipy.stats.bootstrap`.

They were written before the tracer, and are kept as they were. `SET_ASIDE` is a seeded draw of 15
that were not run until the tracer was finished.
"""

import math

import numpy as np
import pandas as pd
from scipy import stats

CORPUS = {}


def takes(kind):
    def add(function):
        CORPUS[function.__name__] = function, kind
        return function

    return add


def data_for(kind, n=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 0.5, n)
    y = 1 + 2 * x + rng.normal(0, 0.4, n)
    table = pd.DataFrame(
        {
            "arm": rng.choice(["A", "B"], n),
            "region": rng.choice(["east", "north", "west"], n),
            "post": rng.integers(0, 2, n),
            "converted": rng.random(n) < 0.3,
            "clicks": rng.poisson(2, n),
            "views": 5 + rng.poisson(9, n),
            "before": x,
            "revenue": y,
        }
    )
    return {
        "sample": x,
        "returns": pd.Series(rng.normal(0.002, 0.01, n)),
        "samples": (x, y[: n * 3 // 4]),
        "pairs": (x, y),
        "classes": ((x > 1).astype(int), (y > 3).astype(int)),
        "matrix": x[:, None] + rng.normal(0, 0.5, (n, 4)),
        "table": table,
    }[kind]


@takes("sample")
def coefficient_of_variation(x, axis=-1):
    return np.std(x, ddof=1, axis=axis) / np.mean(x, axis=axis)


@takes("sample")
def geometric_mean(x):
    return np.exp(np.mean(np.log(x)))


@takes("sample")
def standard_error(x):
    return x.std(ddof=1) / np.sqrt(len(x))


@takes("sample")
def skewness(x):
    z = (x - x.mean()) / x.std()
    return np.mean(z**3)


@takes("sample")
def interquartile_range(x):
    q75, q25 = np.percentile(x, [75, 25])
    return q75 - q25


@takes("sample")
def share_above(x):
    return np.sum(x > 1.5) / x.shape[0]


@takes("sample")
def root_mean_square(x):
    return math.sqrt(np.mean(np.square(x)))


@takes("sample")
def median_absolute_deviation(x):
    return np.median(np.abs(x - np.median(x)))


@takes("sample")
def gini(x):
    x = np.sort(x)
    n = len(x)
    return (2 * np.arange(1, n + 1) - n - 1) @ x / (n * x.sum())


@takes("sample")
def process_capability(x):
    mu, sigma = np.mean(x), np.std(x, ddof=1)
    return min((4 - mu) / (3 * sigma), (mu - 0.1) / (3 * sigma))


@takes("sample")
def summary(x):
    return np.array([np.mean(x), np.median(x), np.std(x)])


@takes("sample")
def theil_index(x):
    share = x / x.mean()
    return np.mean(share * np.log(share))


@takes("returns")
def sharpe(returns):
    return np.sqrt(252) * returns.mean() / returns.std()


@takes("returns")
def sortino(returns):
    downside = returns[returns < 0]
    return returns.mean() / np.sqrt((downside**2).mean())


@takes("returns")
def expected_shortfall(returns):
    return returns[returns <= returns.quantile(0.05)].mean()


@takes("returns")
def annual_return(returns):
    return (1 + returns).prod() ** (252 / returns.size) - 1


@takes("samples")
def mean_difference(a, b, axis):
    return np.mean(a, axis=axis) - np.mean(b, axis=axis)


@takes("samples")
def median_ratio(a, b):
    return np.median(a) / np.median(b)


@takes("samples")
def cohens_d(a, b):
    na, nb = len(a), len(b)
    pooled = ((na - 1) * np.var(a, ddof=1) + (nb - 1) * np.var(b, ddof=1)) / (na + nb - 2)
    return (np.mean(a) - np.mean(b)) / np.sqrt(pooled)


@takes("samples")
def variance_ratio(a, b):
    return a.var(ddof=1) / b.var(ddof=1)


@takes("samples")
def welch(a, b):
    return (a.mean() - b.mean()) / np.sqrt(a.var(ddof=1) / a.size + b.var(ddof=1) / b.size)


@takes("pairs")
def correlation(x, y):
    return np.corrcoef(x, y)[0, 1]


@takes("pairs")
def pearson(x, y):
    return stats.pearsonr(x, y)[0]


@takes("pairs")
def spearman(x, y):
    return stats.spearmanr(x, y).statistic


@takes("pairs")
def slope(x, y):
    return np.polyfit(x, y, 1)[0]


@takes("pairs")
def r_squared(observed, predicted):
    residual = np.sum((observed - predicted) ** 2)
    total = np.sum((observed - np.mean(observed)) ** 2)
    return 1 - residual / total


@takes("pairs")
def weighted_mean(x, w):
    return np.average(x, weights=w)


@takes("pairs")
def limits_of_agreement(a, b):
    d = np.asarray(a) - np.asarray(b)
    return d.mean() - 1.96 * d.std(ddof=1), d.mean() + 1.96 * d.std(ddof=1)


@takes("pairs")
def beta(market, asset):
    covariance = np.cov(asset, market)
    return covariance[0, 1] / covariance[1, 1]


@takes("classes")
def f1(truth, guess):
    tp = np.sum((truth == 1) & (guess == 1))
    fp = np.sum((truth == 0) & (guess == 1))
    fn = np.sum((truth == 1) & (guess == 0))
    return 2 * tp / (2 * tp + fp + fn) if tp > 0 else 0.0


@takes("matrix")
def cronbach_alpha(items):
    k = items.shape[1]
    return k / (k - 1) * (1 - items.var(axis=0, ddof=1).sum() / items.sum(axis=1).var(ddof=1))


@takes("matrix")
def regression(rows):
    design = np.column_stack([np.ones(len(rows)), rows[:, 1:]])
    return np.linalg.lstsq(design, rows[:, 0], rcond=None)[0]


@takes("table")
def click_rate(d):
    return d["clicks"].sum() / d["views"].sum()


@takes("table")
def lift(d):
    means = d.groupby("arm")["revenue"].mean()
    return means["B"] / means["A"] - 1


@takes("table")
def relative_risk(d):
    treated, control = d[d["arm"] == "B"], d[d["arm"] == "A"]
    return treated["converted"].mean() / control["converted"].mean()


@takes("table")
def difference_in_differences(d):
    m = d.groupby(["arm", "post"]).revenue.mean()
    return (m["B", 1] - m["B", 0]) - (m["A", 1] - m["A", 0])


@takes("table")
def cuped(d):
    theta = d.revenue.cov(d.before) / d.before.var()
    adjusted = d.revenue - theta * (d.before - d.before.mean())
    return adjusted[d.arm == "B"].mean() - adjusted[d.arm == "A"].mean()


@takes("table")
def medians_by_region(d):
    return d.groupby("region")["revenue"].median()


@takes("table")
def dashboard(d):
    return {
        "conversion": d.converted.mean(),
        "order value": d.loc[d.converted, "revenue"].mean(),
        "p90": d.revenue.quantile(0.9),
    }


@takes("table")
def mean_percentage_error(d):
    return ((d.revenue - d.before).abs() / d.revenue).mean() * 100


SET_ASIDE = {list(CORPUS)[j] for j in np.random.default_rng(21).permutation(40)[:15]}
