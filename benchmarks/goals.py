"""The headline jobs, each beside its peers on one core, with 9,999 resamples.

The first peer of each job is the usual way to do it, and the others are any that may be faster.
"""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

from . import equations, peers, regressions, sorted_rows, traced
from .timing import Peer, best_time, duration, figure, print_header, print_row

ONE = {"seed": 1, "workers": 1, "progress": False}


@dataclass(frozen=True)
class Job:
    """`make(rng)` returns our call and the peers. The goal is a ratio to the fastest of them."""

    name: str
    goal: float
    make: Callable


def regression(rng, n, p):
    """A frame, its formula, and the design and response as arrays."""
    x = rng.normal(size=(n, p))
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(p)])
    frame["y"] = x.sum(axis=1) / p**0.5 + rng.normal(size=n)
    return (
        frame,
        "y ~ " + " + ".join(frame.columns[:-1]),
        np.column_stack([np.ones(n), x]),
        frame["y"].to_numpy(),
    )


def interval(data, statistic, **options):
    return lambda: rs.bootstrap(data, statistic, **ONE | options).confidence_interval()


def mean(n):
    def make(rng):
        x = rng.gamma(2, size=n)
        # SciPy's BCa is quadratic in n, so it is timed with the cheaper percentile interval.
        return interval(x, "mean"), [
            peers.scipy_bootstrap((x,), np.mean),
            peers.foostrap_bca(x),
            peers.tsbootstrap_mean(x),
            peers.rapidstats_mean(x),
        ]

    return make


def small_mean(rng):
    x = rng.gamma(2, size=30)
    scipy = Peer(
        "SciPy", lambda count: stats.bootstrap((x,), np.mean, n_resamples=count, rng=1), 999, 999
    )
    foostrap = replace(peers.foostrap_bca(x), full=999, least=999)
    return interval(x, "mean", n_resamples=999), [scipy, foostrap]


def median(rng):
    x = rng.gamma(2, size=10**6)
    return interval(x, "median"), [
        peers.scipy_bootstrap((x,), np.median),
        peers.binomial_median(x),
    ]


def welch(first, second):
    def make(rng):
        samples = rng.normal(size=first), rng.normal(size=second)
        return lambda: rs.permutation_test(samples, "t_stat", **ONE).pvalue, [
            peers.scipy_permutation(samples, peers.welch),
            peers.polars_welch(*samples),
        ]

    return make


def ols(n, p):
    def make(rng):
        frame, formula, x, y = regression(rng, n, p)
        return lambda: interval(frame, rp.ols(formula))(), [
            peers.normal_equations(x, y),
            peers.batched_normal_equations(x, y),
        ]

    return make


def breusch_pagan(rng):
    frame, formula, x, y = regression(rng, 1370, 1)
    return (
        lambda: rs.permutation_test(frame, rp.breusch_pagan(formula), **ONE).pvalue,
        [peers.statsmodels_breusch_pagan(x, y), peers.projected_breusch_pagan(x, y)],
    )


def polynomials(n):
    def make(rng):
        frame, formula, x, y = regression(rng, n, 1)

        def ours():
            models = [rp.polynomial(formula, degree=degree) for degree in range(1, 6)]
            return rs.cross_validate(frame, models, repeats=10, **ONE).best

        others = peers.sklearn_polynomials, peers.cvmatrix_polynomials
        return ours, [peer(x[:, 1].copy(), y, range(1, 6)) for peer in others]

    return make


def max_t(rng):
    responses, group = rng.normal(size=(200, 2000)), np.arange(200) % 2
    frame = pd.DataFrame(responses).add_prefix("y")
    formula, frame = " + ".join(frame) + " ~ g", frame.assign(g=group)
    return (
        lambda: rs.permutation_test(frame, rp.t_stat(formula), **ONE).adjusted_pvalue,
        [peer(1.0 * group, responses) for peer in (peers.nilearn_max_t, peers.matrix_max_t)],
    )


def stationary(rng):
    x = rng.normal(size=10**4)
    return interval(x, "mean", scheme=rs.Blocks(20)), [
        peers.arch_stationary(x, 20),
        peers.tsbootstrap_mean(x, 20),
    ]


def wild_cluster(rng):
    frame, formula, _, _ = regression(rng, 10**5, 4)
    frame["cluster"] = rng.integers(50, size=len(frame))
    return (
        lambda: (
            rs.bootstrap_test(frame, rp.ols(formula), scheme="wild", groups="cluster", **ONE).pvalue
        ),
        [peers.wildboottest_all(frame, formula)],
    )


def spread(x):
    """A function that holds the GIL."""
    values = x.tolist()
    return max(values) - statistics.fmean(values)


def plain_function(rng):
    x = rng.normal(size=1000)
    return interval(x, spread), [peers.scipy_bootstrap((x,), spread, "BCa", vectorized=False)]


def solved(model, predictors):
    def make(rng):
        frame, statistic, others = model(rng, predictors)
        return interval(frame, statistic), others

    return make


def loading(columns):
    def make(rng):
        n, folder = 2_500_000, tempfile.TemporaryDirectory()
        frame = pd.DataFrame(
            {
                "id": np.arange(n),
                "arm": rng.choice(["control", "treatment", "holdout"], n),
                "x": rng.normal(size=n),
                "y": rng.normal(size=n),
                "visits": rng.integers(100, size=n),
                "spent": np.where(rng.random(n) < 0.02, np.nan, rng.exponential(size=n).round(2)),
                "day": rng.choice(["2024-01-01", "2024-02-03"], n),
                "country": rng.choice(["US", "DE", "FR"], n),
            }
        )

        def path():  # The folder lasts as long as the calls that refer to it.
            return f"{folder.name}/table.csv"

        frame.to_csv(path(), index=False)
        theirs = Peer("pandas.read_csv", lambda _: pd.read_csv(path(), usecols=columns), 1, 1)
        return lambda: rs.load(path(), columns=columns), [theirs]

    return make


def many_groups(rng):
    values = rng.gamma(2, size=(1000, 200))
    frame = pd.DataFrame({"x": values.ravel(), "g": np.arange(1000).repeat(200)})
    job = rs.Job(rs.bootstrap, frame, rp.mean("x"), by="g")

    def scipy(groups):
        return [
            stats.bootstrap((x,), np.mean, batch=peers.batch_for(200), rng=1)
            for x in values[:groups]
        ]

    return lambda: rs.run({"mean": job}, seed=1, workers=2, progress=False).to_frame(), [
        Peer("SciPy loop", scipy, 1000),
        peers.scipy_groups(values),
    ]


def of_sorted_rows(job, *sizes):
    def make(rng):
        data, statistic, options, others = job(rng, *sizes)
        return interval(data, statistic, **options), others

    return make


JOBS = [
    Job("mean with BCa, n = 30, 999 resamples", 1, small_mean),
    Job("mean with BCa, n = 354", 3, mean(354)),
    Job("mean with BCa, n = 10⁴", 4, mean(10**4)),
    Job("mean with BCa, n = 10⁶", 6, mean(10**6)),
    Job("median, n = 10⁶", 1000, median),
    Job("Welch t permutation, n = 10⁴", 30, welch(5000, 5000)),
    Job("Welch t permutation, groups of 1:3", 15, welch(2500, 7500)),
    Job("OLS bootstrap, n = 354, 2 predictors", 10, ols(354, 2)),
    Job("OLS bootstrap, n = 10⁵, 9 predictors", 7, ols(10**5, 9)),
    Job("Breusch-Pagan permutation, n = 1,370", 40, breusch_pagan),
    Job("degrees 1 to 5, 10 × 10-fold, n = 354", 60, polynomials(354)),
    Job("degrees 1 to 5, 10 × 10-fold, n = 10⁵", 2, polynomials(10**5)),
    Job("max-T, 200 rows × 2,000 responses", 3, max_t),
    Job("stationary bootstrap of a mean, n = 10⁴, blocks of 20", 6, stationary),
    Job("wild cluster test, n = 10⁵, 50 clusters, 4 predictors", 10, wild_cluster),
    Job("a plain Python function with BCa, n = 1,000", 1, plain_function),
    Job("logistic regression bootstrap, n = 10⁴, 3 predictors", 5, solved(equations.logistic, 3)),
    Job("logistic regression bootstrap, n = 10⁴, 20 predictors", 2, solved(equations.logistic, 20)),
    Job("Cox regression bootstrap, n = 10⁴, 3 predictors", 1200, solved(equations.cox, 3)),
    *(Job(*job) for job in regressions.JOBS),
    Job("AUC, n = 10⁴", 20, of_sorted_rows(sorted_rows.auc, 10**4)),
    Job("AUC, n = 10⁶", 20, of_sorted_rows(sorted_rows.auc, 10**6)),
    Job("F1, n = 10⁵", 500, of_sorted_rows(sorted_rows.f1, 10**5)),
    Job("Kolmogorov-Smirnov, n = 10⁴", 30, of_sorted_rows(sorted_rows.ks, 10**4)),
    Job("Spearman, n = 10⁴", 30, of_sorted_rows(sorted_rows.spearman, 10**4)),
    Job("Mann-Whitney, n = 10⁴", 30, of_sorted_rows(sorted_rows.mann_whitney, 10**4)),
    Job("trimmed mean, n = 10⁴", 20, of_sorted_rows(sorted_rows.trimmed_mean, 10**4)),
    Job(
        "90th percentile, 1,000 clusters of 100",
        100,
        of_sorted_rows(sorted_rows.percentile, 1000, 100),
    ),
    Job(
        "90th percentile, 500,000 clusters of 6",
        2,
        of_sorted_rows(sorted_rows.percentile, 500_000, 6),
    ),
    Job("traced Sharpe ratio, n = 10³", 20, of_sorted_rows(traced.sharpe, 10**3)),
    Job("traced Sharpe ratio, n = 10⁵", 10, of_sorted_rows(traced.sharpe, 10**5)),
    Job("traced skewness, n = 10³", 20, of_sorted_rows(traced.skewness, 10**3)),
    Job("traced skewness, n = 10⁵", 10, of_sorted_rows(traced.skewness, 10**5)),
    Job("traced lift by masks, n = 10³", 100, of_sorted_rows(traced.lift, 10**3)),
    Job("traced lift by groupby, n = 10³", 100, of_sorted_rows(traced.lift_by_groupby, 10**3)),
    Job("1,000 groups of 200 rows, mean with BCa, two cores", 8, many_groups),
    Job("rs.load of a 200 MB CSV file", 0.8, loading(None)),
    Job("rs.load of two columns of a 200 MB CSV file", 0.8, loading(["x", "y"])),
]


def main(only=""):
    print_header("Job", "Ours", "Usual way", "Ratio", "Fastest peer", "Its time", "Ratio", "Goal")
    for job in JOBS:
        if only.lower() in job.name.lower():
            call, others = job.make(np.random.default_rng(2027))
            ours, times = best_time(call), [(peer.seconds(), peer.name) for peer in others]
            (usual, first), (theirs, name) = times[0], min(times)
            print_row(
                job.name,
                duration(ours),
                first,
                f"{figure(usual / ours)}×",
                name,
                duration(theirs),
                f"{figure(theirs / ours)}×",
                f"{job.goal:,}×" + ", missed" * (theirs / ours < job.goal),
            )
