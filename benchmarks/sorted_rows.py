"""The headline jobs of metrics and of sorted rows. Each gives data, a plugin, options and peers."""

import numpy as np
import pandas as pd
from scipy import stats

import resample_plugins as rp

from . import peers


def _test_set(rng, n):
    sick = rng.random(n) < 0.3
    risk = rng.normal(size=n) + sick
    return pd.DataFrame({"sick": sick, "risk": risk, "alarm": risk > 0.5})


def auc(rng, n):
    data = _test_set(rng, n)
    peer = peers.rapidstats("roc_auc", data["sick"].to_numpy(), data["risk"].to_numpy())
    return data, rp.metric("auc", "sick", "risk"), {}, [peer]


def f1(rng, n):
    data = _test_set(rng, n)
    columns = data["sick"].to_numpy(), data["alarm"].to_numpy()
    peer = peers.rapidstats("confusion_matrix", *columns, part="fbeta")
    return data, rp.metric("f1", "sick", "alarm"), {}, [peer]


def _two_samples(rng, n, plugin, test):
    def statistic(first, second, axis):
        return test(first, second, axis=axis).statistic

    samples = rng.normal(size=n // 2), rng.normal(0.1, size=n // 2)
    return samples, plugin, {}, [peers.scipy_bootstrap(samples, statistic)]


def ks(rng, n):
    return _two_samples(
        rng, n, rp.ks(), lambda *x, axis: stats.ks_2samp(*x, "two-sided", "asymp", axis=axis)
    )


def mann_whitney(rng, n):
    return _two_samples(rng, n, rp.mann_whitney(), stats.mannwhitneyu)


def spearman(rng, n):
    def statistic(x, y, axis):
        return stats.pearsonr(*stats.rankdata([x, y], axis=-1), axis=axis).statistic

    x = rng.normal(size=n)
    pairs = x, x + rng.normal(size=n)
    peer = peers.scipy_bootstrap(pairs, statistic, paired=True)
    return pairs, rp.correlation(method="spearman"), {}, [peer]


def trimmed_mean(rng, n):
    x = rng.gamma(2, size=n)
    peer = peers.scipy_bootstrap((x,), lambda x, axis: stats.trim_mean(x, 0.2, axis=axis))
    return x, rp.trimmed_mean(), {}, [peer]


def percentile(rng, clusters, size):
    """The peer takes whole rows of a matrix, which only clusters of one size allow."""
    latency = rng.lognormal(rng.normal(0, 0.5, (clusters, 1)), size=(clusters, size))
    data = pd.DataFrame({"latency": latency.ravel(), "user": np.arange(clusters).repeat(size)})
    peer = peers.loop(
        "NumPy loop", lambda rng: np.quantile(latency[rng.integers(clusters, size=clusters)], 0.9)
    )
    return data, rp.quantile("latency", 0.9), {"groups": "user"}, [peer]
