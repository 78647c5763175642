"""Statistics, schemes, shapes and models that nothing was tuned to, beside the obvious code."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

from . import obvious, peers
from .calls import regression
from .timing import Peer

B = 999


@dataclass(frozen=True)
class Case:
    """`make()` gives our job and the peer, or None if the engine does not offer the job.

    `size` is their number of resamples, or of repeats.
    """

    name: str
    goal: float
    make: Callable[[], tuple[rs.Job, Peer] | None]
    size: int | None = B


bootstrap = partial(rs.Job, rs.bootstrap)
permutation = partial(rs.Job, rs.permutation_test)
bootstrap_test = partial(rs.Job, rs.bootstrap_test)


def values(n, seed=0):
    return np.random.default_rng([n, seed]).gamma(3, size=n)


def labels(n, count):
    return np.random.default_rng(count).permutation(n) % count


def samples(n, count, share=None):
    sizes = [n // count] * count if share is None else [round(n * share), n - round(n * share)]
    return tuple(values(size, seed) for seed, size in enumerate(sizes))


def table(n, p):
    return regression(np.random.default_rng([n, p]), n, p)


def statistics_of_samples():
    """Every statistic of samples, by both methods, beside SciPy's own resampling."""
    for n, (name, (plugin, function, count, goal, permute)) in itertools.product(
        (40, 3000, 100_000), obvious.STATISTICS.items()
    ):
        paired = permute in ("within_pairs", "pairings")

        def resampled(n=n, plugin=plugin, function=function, count=count, paired=paired):
            data = samples(n, count)
            peer = peers.scipy_bootstrap(data, function, paired=paired)
            return bootstrap(data if count > 1 else data[0], plugin), peer

        def permuted(n=n, plugin=plugin, function=function, count=count, permute=permute):
            data = samples(n, count)
            peer = obvious.PERMUTATIONS[permute](data, function)
            return permutation(data if count > 1 else data[0], plugin), peer

        resamples = {40: 9999, 3000: B}.get(n, 499)
        yield Case(f"bootstrap {name}, n = {n:,}", goal, resampled, resamples)
        if permute:
            yield Case(f"permute {name}, n = {n:,}", goal, permuted, resamples)


def statistics_of_regressions():
    """Every statistic of a regression, beside statsmodels in a loop."""
    for (n, p), (name, (plugin, of_fit, goal)) in itertools.product(
        ((40, 1), (5000, 6)), obvious.REGRESSIONS.items()
    ):

        def resampled(n=n, p=p, plugin=plugin, of_fit=of_fit):
            frame, formula, x, y = table(n, p)
            return bootstrap(frame, plugin(formula)), obvious.refits(x, y, of_fit)

        def permuted(n=n, p=p, plugin=plugin, of_fit=of_fit):
            frame, formula, x, y = table(n, p)
            return permutation(frame, plugin(formula)), obvious.new_responses(
                x, y, of_fit, "permute"
            )

        yield Case(f"bootstrap {name}, n = {n:,}, p = {p}", goal, resampled)
        yield Case(f"permute {name}, n = {n:,}, p = {p}", goal, permuted)


def schemes():
    """Each scheme on a mean, a median and a regression."""
    for n, (name, (scheme, draw)) in itertools.product((60, 20_000), obvious.SCHEMES.items()):

        def of_mean(n=n, scheme=scheme, draw=draw):
            x = values(n)
            return bootstrap(x, "mean", scheme=scheme(n)), obvious.under(draw, x, np.average)

        def of_median(n=n, scheme=scheme, draw=draw):
            x = values(n)
            return bootstrap(x, "median", scheme=scheme(n)), obvious.under(draw, x, obvious.median)

        def of_ols(n=n, scheme=scheme, draw=draw):
            frame, formula, x, y = table(n, 3)
            peer = obvious.under(draw, np.column_stack([x, y]), obvious.least_squares)
            return bootstrap(frame, rp.ols(formula), scheme=scheme(n)), peer

        yield Case(f"{name} mean, n = {n:,}", 2, of_mean)
        yield Case(f"{name} median, n = {n:,}", 1, of_median)
        yield Case(f"{name} ols, n = {n:,}", 2, of_ols)
    for (n, p), name in itertools.product(((60, 1), (20_000, 8)), ("residual", "wild")):

        def refitted(n=n, p=p, name=name):
            frame, formula, x, y = table(n, p)
            peer = obvious.new_responses(x, y, obvious.params, name)
            return bootstrap(frame, rp.ols(formula), scheme=name), peer

        def tested(n=n, p=p, name=name):
            frame, formula, x, y = table(n, p)
            peer = obvious.new_responses(x, y, obvious.robust_t, name, times=p)
            return bootstrap_test(frame, rp.ols(formula), scheme=name), peer

        yield Case(f"{name} ols, n = {n:,}, p = {p}", 2, refitted)
        yield Case(f"{name} test of ols, n = {n:,}, p = {p}", 2, tested)


def shapes():
    """Few and many rows, resamples, predictors, levels, strata and clusters."""
    for n, count in (20, 99), (20, 10**6), (10**7, 99):
        x = values(n)
        yield Case(
            f"mean, n = {n:,}, {count:,} resamples",
            2,
            lambda x=x: (
                bootstrap(x, "mean"),
                peers.scipy_bootstrap((x,), np.mean, "BCa" if len(x) < 100 else "percentile"),
            ),
            count,
        )
    for n, p, count in (20, 1, B), (10**6, 4, 99), (3000, 40, B), (3000, 200, 99):

        def wide(n=n, p=p):
            frame, formula, x, y = table(n, p)
            return bootstrap(frame, rp.ols(formula)), obvious.refits(x, y, obvious.params)

        yield Case(f"ols, n = {n:,}, p = {p}, {count} resamples", 2, wide, count)

    def category():
        frame, formula, _, y = table(5000, 2)
        frame["level"] = pd.Categorical(labels(5000, 500))
        x = sm.add_constant(pd.get_dummies(frame.drop(columns="y"), drop_first=True)).to_numpy(
            float
        )
        return bootstrap(frame, rp.ols(formula + " + level")), obvious.refits(x, y, obvious.params)

    yield Case("ols, a category of 500 levels, 99 resamples", 2, category, 99)
    for count, option in itertools.product((5, 1000, 10**5), ("groups", "strata")):

        def of_mean(count=count, option=option):
            x, codes = values(300_000), labels(300_000, count)
            return bootstrap(x, "mean", **{option: codes}), obvious.under(
                obvious.DESIGNS[option](codes), x, np.average
            )

        def of_ols(count=count, option=option):
            (frame, formula, x, y), codes = table(300_000, 2), labels(300_000, count)
            peer = obvious.under(
                obvious.DESIGNS[option](codes), np.column_stack([x, y]), obvious.least_squares
            )
            return bootstrap(frame, rp.ols(formula), **{option: codes}), peer

        yield Case(f"mean, {count:,} {option}", 2, of_mean)
        yield Case(f"ols, {count:,} {option}", 2, of_ols)

    def unequal():
        data = samples(50_000, 2, share=0.001)
        return permutation(data, "t_stat"), peers.scipy_permutation(data, peers.welch)

    def tied():
        x = values(50_000).round()
        return bootstrap(x, "median"), peers.scipy_bootstrap((x,), np.median)

    def two_of_many():
        frame = pd.DataFrame(np.random.default_rng(0).gamma(3, size=(2000, 3000))).add_prefix("c")
        data = frame["c7"].to_numpy(), frame["c9"].to_numpy()
        return bootstrap(frame, rp.ratio("c7", "c9")), peers.scipy_bootstrap(
            data, obvious.ratio, paired=True
        )

    def pairs():
        data = samples(6000, 2)
        peer = peers.coin_flips(data, obvious.mean_difference)
        return permutation(data, "mean_difference", permute="within_pairs"), peer

    yield Case("permute Welch t, groups of 1:999", 2, unequal)
    yield Case("median, heavy ties", 1, tied)
    yield Case("ratio of 2 columns out of 3,000", 2, two_of_many)
    yield Case("permute mean_difference within 3,000 pairs", 2, pairs)


def functions():
    """Users' own functions, on samples and on tables, and simulations."""
    for n, (name, function) in itertools.product(
        (25, 3000, 300_000),
        {
            "with axis": lambda x, axis: np.std(x, axis),
            "without axis": lambda x: x.max() - x.mean(),
        }.items(),
    ):
        x, method = values(n), "BCa" if n < 1000 else "percentile"
        yield Case(
            f"bootstrap a function {name}, n = {n:,}",
            1,
            lambda x=x, f=function, m=method: (bootstrap(x, f), peers.scipy_bootstrap((x,), f, m)),
            9999 if n < 10**4 else B,
        )
    for n in 40, 5000:
        data, (frame, *_) = samples(n, 2), table(n, 3)

        def gap(a, b):
            return a.mean() - b.mean()

        def slope(rows):
            return rows["x0"].cov(rows["y"]) / rows["x0"].var()

        def normal(rng, n=n):
            return rng.normal(size=n)

        loop = peers.loop(
            "pandas loop",
            lambda rng, f=frame: slope(f.sample(frac=1, replace=True, random_state=rng)),
        )
        yield Case(
            f"permute a function, n = {n:,}",
            1,
            lambda d=data: (permutation(d, gap), peers.scipy_permutation(d, gap)),
            9999,
        )
        yield Case(
            f"bootstrap a function of a table, n = {n:,}",
            1,
            lambda f=frame, p=loop: (bootstrap(f, slope), p),
            9999,
        )
        yield Case(
            f"Monte Carlo test of skewness, n = {n:,}",
            1,
            lambda n=n, normal=normal: (
                rs.Job(rs.monte_carlo_test, values(n), "skewness", normal),
                peers.loop("SciPy loop", lambda rng: stats.skew(normal(rng))),
            ),
        )


def models():
    """Every model, bootstrapped and cross-validated."""
    for (n, p), (name, (plugin, estimator, response, goal)) in itertools.product(
        ((60, 2), (20_000, 8)), obvious.MODELS.items()
    ):

        def ready(n=n, p=p, response=response):
            frame, formula, x, y = table(n, p)
            return frame.assign(y=response(y)), formula, x[:, 1:], response(y)

        def validated(ready=ready, plugin=plugin, estimator=estimator):
            frame, formula, x, y = ready()
            job = rs.Job(rs.cross_validate, frame, plugin(formula))
            return job, obvious.cross_validation(estimator(), x, y)

        def resampled(ready=ready, plugin=plugin, estimator=estimator):
            frame, formula, x, y = ready()
            return bootstrap(frame, plugin(formula)), obvious.refitted_estimator(estimator(), x, y)

        yield Case(f"cross-validate {name}, n = {n:,}, p = {p}", goal, validated, 2)
        if name not in ("estimator", "tuned", "stepwise"):
            yield Case(f"bootstrap {name}, n = {n:,}, p = {p}", goal, resampled)


FAMILIES = statistics_of_samples, statistics_of_regressions, schemes, shapes, functions, models
