"""The headline jobs of A/B tests, whose data are tied, mostly zero or clustered."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

from . import peers
from .agreement import Ends
from .calls import ONE, interval, outcome
from .timing import Peer


def _ratings(rng, n):
    return rng.choice([1.0, 2, 3, 4, 5], n, p=[0.05, 0.1, 0.2, 0.35, 0.3])


def _multinomial_mean(x):
    def call(count):
        values, counts = np.unique(x, return_counts=True)
        drawn = np.random.default_rng(1).multinomial(len(x), counts / len(x), count)
        return np.quantile(drawn @ values / len(x), [0.025, 0.975])

    return Peer("NumPy, multinomial counts", call, least=9999).as_floor()


def ratings(rng):
    x = _ratings(rng, 10**6)
    return interval(x, "mean"), [peers.scipy_bootstrap((x,), np.mean), _multinomial_mean(x)]


def conversions(rng):
    x = 1.0 * (rng.random(10**6) < 0.05)
    others = peers.scipy_bootstrap((x,), np.mean), peers.foostrap_bca(x).with_goal(2)
    return interval(x, "mean"), [*others, _multinomial_mean(x)]


def permuted_ratings(rng):
    """SciPy is spared its exact count of the arrangements, which takes seconds in every call."""
    samples = _ratings(rng, 500_000), _ratings(rng, 500_000)
    ours = outcome(rs.permutation_test, samples, "t_stat")
    scipy = peers.scipy_permutation(samples, peers.welch)
    return ours, [replace(scipy, call=patch("math.comb", lambda n, k: 2**62)(scipy.call))]


def revenue(rng):
    x = rng.lognormal(size=10**6) * (rng.random(10**6) < 0.05)

    def call(count):
        rng, paid = np.random.default_rng(1), x[x != 0]
        buyers = rng.binomial(len(x), len(paid) / len(x), count)
        totals = [paid.take(rng.integers(len(paid), size=size)).sum() for size in buyers]
        return np.quantile(totals, [0.025, 0.975]) / len(x)

    others = Peer("NumPy that skips the zeros", call), peers.foostrap_bca(x).with_goal(2)
    return interval(x, "mean"), others


def clustered_ratio(rng, users=500_000):
    user = np.concatenate([np.arange(users), rng.integers(users, size=2 * users)])
    seconds = rng.gamma(2, size=len(user))
    spent = seconds * rng.beta(2, 8, users)[user]
    frame = pd.DataFrame({"user": user, "spent": spent, "seconds": seconds})

    def call(count):
        rng, ratios = np.random.default_rng(1), []
        top, bottom = np.bincount(user, spent), np.bincount(user, seconds)
        for _ in range(count):
            drawn = rng.integers(users, size=users)
            ratios.append(top.take(drawn).sum() / bottom.take(drawn).sum())
        return np.quantile(ratios, [0.025, 0.975])

    ours = interval(frame, rp.ratio("spent", "seconds"), groups="user")
    return ours, [Peer("NumPy loop over cluster totals", call)]


def _scipy_for_each(name, jobs, level=0.95, **options):
    """One call of `stats.bootstrap` for each pair of samples and statistic that `jobs()` gives."""

    def call(count):
        found = [
            stats.bootstrap(
                samples,
                statistic,
                n_resamples=count,
                batch=peers.batch_for(sum(map(len, samples))),
                confidence_level=level,
                method="percentile",
                rng=1,
                **options,
            ).confidence_interval
            for samples, statistic in jobs()
        ]
        return Ends(*zip(*found))

    return Peer(name, call, least=2)


def lifts(rng, n=10**5):
    """Three arms against a control."""
    metrics = {
        "bought": 1.0 * (rng.random(n) < 0.1),
        "revenue": rng.lognormal(size=n) * (rng.random(n) < 0.1),
        "visits": 1.0 * rng.poisson(3, n),
        "minutes": rng.gamma(2, size=n),
        "rating": _ratings(rng, n),
    }
    arm = rng.integers(4, size=n)
    means = {name: rp.mean(name) for name in metrics}

    def lift(treated, control, axis):
        return treated.mean(axis) / control.mean(axis) - 1

    def jobs():
        return [((x[arm == k], x[arm == 0]), lift) for k in (1, 2, 3) for x in metrics.values()]

    ours = interval(
        pd.DataFrame(metrics | {"arm": arm}), rp.contrast(means, "arm", control=0, kind="lift")
    )
    return ours, [_scipy_for_each("SciPy, for each", jobs)]


def events(rng, users=500_000, n=3 * 10**6):
    """The lift of three arms in conversion, revenue, click-through rate and tail latency.

    SciPy resamples each arm's users for all twelve lifts at once, and has Bonferroni's level.
    """
    user = np.concatenate([np.arange(users), rng.integers(users, size=n - users)])
    bought, views = rng.random(n) < rng.beta(1, 19, users)[user], 1 + rng.poisson(3, n)
    frame = pd.DataFrame(
        {
            "user": user,
            "arm": np.array(["control", "A", "B", "C"])[user % 4],
            "bought": 1 * bought,
            "revenue": (bought * rng.lognormal(3, 1, n)).round(2),
            "views": views,
            "clicks": rng.binomial(views, rng.beta(2, 18, users)[user]),
            "latency": rng.lognormal(rng.normal(5, 0.3, users)[user], 0.5),
        }
    )
    metrics = {
        "conversion": rp.mean("bought"),
        "revenue": rp.mean("revenue"),
        "ctr": rp.ratio("clicks", "views"),
        "latency": rp.quantile("latency", 0.95),
    }
    statistic = rp.contrast(metrics, "arm", control="control", kind="lift")

    def ours(rows=frame):
        result = rs.bootstrap(rows, statistic, groups="user", **ONE)
        return result.confidence_interval(simultaneous=True)

    ours(frame[user < 2000])  # The call is long, so a small one warms it up.

    arms = []
    for k in range(4):
        rows = frame[user % 4 == k]
        columns = (rows[name].to_numpy() for name in ("bought", "revenue", "clicks", "views"))
        arms.append((rows["user"].to_numpy() // 4, rows["latency"].to_numpy(), *columns))

    def of_arm(drawn, owner, latency, bought, revenue, clicks, views):
        rows = np.arange(len(owner)).repeat(np.bincount(drawn, minlength=len(drawn))[owner])
        rate, slow = clicks[rows].sum() / views[rows].sum(), np.quantile(latency[rows], 0.95)
        return np.array([bought[rows].mean(), revenue[rows].mean(), rate, slow])

    def all_lifts(*drawn):
        control, *treated = (of_arm(users, *arm) for users, arm in zip(drawn, arms))
        return np.ravel(treated / control - 1)

    jobs = [((np.arange(users // 4),) * 4, all_lifts)]
    return ours, [_scipy_for_each("SciPy", lambda: jobs, 1 - 0.05 / 12, vectorized=False)]
