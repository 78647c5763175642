"""The headline jobs, each beside its peers on one core, with 9,999 resamples.

A job's goal is a ratio to its first peer. Other peers have goals of their own, and a floor's is 1×.
"""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import resample_engine as rs
import resample_plugins as rp

from . import equations, experiments, peers, regressions, sorted_rows, traced
from .calls import ONE, interval, outcome, regression
from .timing import Peer, attempt, duration, figure, in_turns, print_header, print_row

BUDGET, ROUNDS = 0.4, 3
ESTIMATORS = {
    "neighbours": KNeighborsRegressor(),
    "tree": DecisionTreeRegressor(random_state=1),
    "scikit-learn ridge": Ridge(),
}


@dataclass(frozen=True)
class Job:
    """`make(rng)` returns our call and the peers. The goal is their time over ours.

    A job is `warm` if `make` has warmed our call up.
    """

    name: str
    goal: float
    make: Callable
    warm: bool = False


def mean(n):
    def make(rng):
        x = rng.gamma(2, size=n)
        # SciPy's BCa is quadratic in n, so it is timed with the cheaper percentile interval.
        others = peers.scipy_bootstrap((x,), np.mean), peers.rapidstats("mean", x)
        return interval(x, "mean"), [peers.foostrap_bca(x), *(p.with_goal(2) for p in others)]

    return make


def median(rng):
    x = rng.gamma(2, size=10**6)
    return interval(x, "median"), [
        peers.scipy_bootstrap((x,), np.median),
        peers.binomial_median(x),
    ]


def welch(first, second):
    def make(rng):
        samples = rng.normal(size=first), rng.normal(size=second)
        return outcome(rs.permutation_test, samples, "t_stat"), [
            peers.scipy_permutation(samples, peers.welch),
            peers.polars_welch(*samples),
        ]

    return make


def ols(n, p):
    def make(rng):
        frame, formula, x, y = regression(rng, n, p)
        return interval(frame, rp.ols(formula)), [
            peers.normal_equations(x, y),
            peers.batched_normal_equations(x, y),
        ]

    return make


def breusch_pagan(rng):
    frame, formula, x, y = regression(rng, 1370, 1)
    return (
        outcome(rs.permutation_test, frame, rp.breusch_pagan(formula)),
        [peers.statsmodels_breusch_pagan(x, y), peers.projected_breusch_pagan(x, y)],
    )


def polynomials(n):
    def make(rng):
        frame, formula, x, y = regression(rng, n, 1)

        def ours():
            models = [rp.polynomial(formula, degree=degree) for degree in range(1, 6)]
            return rs.cross_validate(frame, models, repeats=10, **ONE).score

        data = x[:, 1].copy(), y, range(1, 6)
        matrices = peers.cvmatrix_polynomials(*data)
        matrices = matrices.with_goal(2) if n > 10**4 else matrices.as_floor()
        return ours, [peers.sklearn_polynomials(*data), matrices]

    return make


def validated(name, n):
    """Both sides use the same folds, so their scores must be equal."""

    def make(rng):
        _, _, x, y = regression(rng, n, 8)
        x, folds, estimator = x[:, 1:].copy(), KFold(5), ESTIMATORS[name]
        theirs = Peer(
            "scikit-learn",
            lambda _: -cross_val_score(estimator, x, y, cv=folds, scoring="neg_mean_squared_error"),
            full=1,
            agrees=lambda score, scores, _: np.isclose(score, scores.mean()),
        )
        return lambda: rs.cross_validate((x, y), estimator, cv=folds, **ONE).score, [theirs]

    return make


def max_t(rows, columns):
    def make(rng):
        responses, group = rng.normal(size=(rows, columns)), np.arange(rows) % 2
        samples = responses[group == 0], responses[group == 1]
        return outcome(rs.permutation_test, samples, rp.t_stat(), "adjusted_pvalue"), [
            peers.matrix_max_t(1.0 * group, responses),
            peers.nilearn_max_t(1.0 * group, responses).with_goal(2),
        ]

    return make


def refined(rng):
    """The p-value is near 10⁻¹². The plain test can say only that it is under 2 in 10,000."""
    first, second = stats.zscore(rng.normal(size=(2, 100)), axis=1)
    samples = first + 1.08, second
    plain = outcome(rs.permutation_test, samples, "t_stat")
    classical = stats.ttest_ind(*samples).pvalue

    def agrees(ours, theirs, _):
        return ours.statistic == theirs.statistic and 1 / 3 < ours.pvalue / classical < 3

    peer = Peer("our test without refine", lambda _: plain(), 1, agrees=agrees)
    return outcome(rs.permutation_test, samples, "t_stat", refine=True), [peer]


def stationary(rng):
    x = rng.normal(size=10**4)
    return interval(x, "mean", scheme=rs.Blocks(20)), [
        peers.tsbootstrap_stationary(x, 20),
        peers.arch_stationary(x, 20).with_goal(2),
    ]


def wild_cluster(rng):
    frame, formula, _, _ = regression(rng, 10**5, 4)
    frame["cluster"] = rng.integers(50, size=len(frame))
    ours = outcome(rs.bootstrap_test, frame, rp.ols(formula), scheme="wild", groups="cluster")
    return ours, [peers.wildboottest_all(frame, formula)]


def spread(x):
    """A function that holds the GIL."""
    values = x.tolist()
    return statistics.fmean(map(abs, values)) - statistics.fmean(values)


def plain_function(n, workers):
    def make(rng):
        x = rng.normal(size=n)
        peer = peers.scipy_bootstrap((x,), spread, "BCa", vectorized=False)
        return interval(x, spread, workers=workers), [peer]

    return make


def mean_over_std(x):
    return x.mean() / x.std()


def few_resamples(n):
    def make(rng):
        x = rng.normal(size=n)
        peer = peers.loop("a loop", lambda rng: mean_over_std(x[rng.integers(n, size=n)]))
        ours = interval(x, mean_over_std, n_resamples=200, method="percentile")
        return ours, [replace(peer, full=200, least=200)]

    return make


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
        given = {"usecols": columns} if columns else {"parse_dates": ["day"]}  # We read dates.

        def theirs(_):
            with pd.option_context("mode.max_threads", 1):  # Both sides get one core.
                return pd.read_csv(path(), **given)

        return lambda: rs.load(path(), columns=columns), [Peer("pandas.read_csv", theirs, 1, 1)]

    return make


def many_groups(rng):
    values = rng.gamma(2, size=(1000, 200))
    frame = pd.DataFrame({"x": values.ravel(), "g": np.arange(1000).repeat(200)})
    job = rs.Job(rs.bootstrap, frame, rp.mean("x"), by="g")

    def ours():
        return rs.run({"mean": job}, **ONE | {"workers": 2}).to_frame()

    return ours, [peers.scipy_groups(values)]


def of_sorted_rows(job, *sizes):
    def make(rng):
        data, statistic, options, others = job(rng, *sizes)
        return interval(data, statistic, **options), others

    return make


JOBS = [
    Job("mean, n = 30", 1, mean(30)),
    Job("mean, n = 354", 3, mean(354)),
    Job("mean, n = 10⁴", 8, mean(10**4)),
    Job("mean, n = 10⁶", 16, mean(10**6)),
    Job("mean of ratings, n = 10⁶", 6000, experiments.ratings),
    Job("mean of 0/1 data, n = 10⁶", 6000, experiments.conversions),
    Job("mean with 95% zeros, n = 10⁶", 5, experiments.revenue),
    Job("ratio, 1.5 million rows in 500,000 clusters", 5, experiments.clustered_ratio),
    Job("lift of 3 arms × 5 metrics, n = 10⁵", 30, experiments.lifts),
    Job(
        "simultaneous lifts of 4 metrics, 3 million clustered rows",
        2,
        experiments.events,
        warm=True,
    ),
    Job("median, n = 10⁶", 1000, median),
    Job("Welch t permutation, n = 10⁴", 30, welch(5000, 5000)),
    Job("Welch t permutation of ratings, n = 10⁶", 5000, experiments.permuted_ratings),
    Job("max-T, 200 rows × 2,000 columns", 2.5, max_t(200, 2000)),
    Job("max-T, 100 rows × 20,000 columns", 2.5, max_t(100, 20_000)),
    Job("a refined p-value near 10⁻¹², n = 200", 0.01, refined),
    Job("OLS bootstrap, n = 354, 2 predictors", 15, ols(354, 2)),
    Job("OLS bootstrap, n = 10⁵, 9 predictors", 7, ols(10**5, 9)),
    Job("Breusch-Pagan permutation, n = 1,370", 50, breusch_pagan),
    Job("degrees 1 to 5, 10 × 10-fold, n = 354", 100, polynomials(354)),
    Job("degrees 1 to 5, 10 × 10-fold, n = 10⁵", 100, polynomials(10**5)),
    *(Job(f"5-fold {name}, n = 2,000", 0.95, validated(name, 2000)) for name in ESTIMATORS),
    Job("stationary bootstrap of a mean, n = 10⁴, blocks of 20", 15, stationary),
    Job("wild cluster test, n = 10⁵, 50 clusters, 4 predictors", 30, wild_cluster),
    Job("wild cluster test, 3,000 units × 12 years absorbed", 0.25, regressions.absorbed_wild_test),
    Job("cluster bootstrap, 3,000 units × 12 years absorbed", 50, regressions.absorbed_bootstrap),
    Job("logistic regression, n = 10⁴, 3 predictors", 25, solved(equations.logistic, 3)),
    Job("logistic regression, n = 10⁴, 20 predictors", 20, solved(equations.logistic, 20)),
    Job("Cox regression, n = 10⁴, 3 predictors", 1200, solved(equations.cox, 3)),
    Job("median regression, n = 10⁴, 3 predictors", 80, regressions.median_regression),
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
    Job("traced Sharpe ratio, n = 10³", 20, of_sorted_rows(traced.sharpe, 10**3)),
    Job("traced Sharpe ratio, n = 10⁵", 10, of_sorted_rows(traced.sharpe, 10**5)),
    Job("traced skewness, n = 10³", 20, of_sorted_rows(traced.skewness, 10**3)),
    Job("traced skewness, n = 10⁵", 10, of_sorted_rows(traced.skewness, 10**5)),
    Job("traced lift by masks, n = 10³", 100, of_sorted_rows(traced.lift, 10**3)),
    Job("traced lift by groupby, n = 10³", 100, of_sorted_rows(traced.lift_by_groupby, 10**3)),
    Job("1,000 groups of 200 rows, two cores", 2, many_groups),
    Job("rs.load of a 200 MB CSV file", 0.8, loading(None)),
    Job("rs.load of two columns of a 200 MB CSV file", 0.8, loading(["x", "y"])),
    Job("a plain function, n = 1,000", 1, plain_function(1000, 1)),
    Job("a plain function, n = 3,000, two cores", 1.7, plain_function(3000, 2)),
    Job("a plain function, n = 100, 200 resamples, percentile", 0.9, few_resamples(100)),
    Job("a plain function, n = 10⁴, 200 resamples, percentile", 0.9, few_resamples(10**4)),
]


def compare(job, peer, ours, found):
    if isinstance(found, BaseException):
        raise found
    theirs, same = found
    goal = peer.goal or job.goal
    verdict = "met" if theirs / ours >= goal else "missed"
    print_row(
        job.name,
        duration(ours),
        peer.name,
        duration(theirs),
        f"{figure(theirs / ours)}×",
        f"{goal:,}×",
        verdict if same else f"{verdict}, but the answers differ",
    )


def main(only=""):
    print_header("Job", "Ours", "Peer", "Its time", "Ratio", "Goal", "Result")
    for job in JOBS:
        if only.lower() in job.name.lower():
            with attempt(job.name, "", "", "", "", f"{job.goal:,}×"):
                call, others = job.make(np.random.default_rng(2027))
                ours, theirs = in_turns(call, others, BUDGET, ROUNDS, job.warm)
                for peer, found in theirs.items():
                    with attempt(job.name, duration(ours), peer.name, "", "", ""):
                        compare(job, peer, ours, found)
