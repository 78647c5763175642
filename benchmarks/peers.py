"""The same jobs in other libraries, each at the best settings that we found for one core."""

import numpy as np
from scipy import stats

from .timing import Peer


def batch_for(n):
    """SciPy is fastest when a batch stays in the cache."""
    return max(1, 2**17 // n)


def scipy_bootstrap(samples, statistic, method="percentile", name="SciPy", **options):
    batch = batch_for(sum(map(len, samples)))
    return Peer(
        name,
        lambda count: stats.bootstrap(
            samples, statistic, n_resamples=count, batch=batch, method=method, rng=1, **options
        ),
    )


def scipy_permutation(samples, statistic, name="SciPy", **options):
    batch = batch_for(sum(map(len, samples)))
    return Peer(
        name,
        lambda count: stats.permutation_test(
            samples, statistic, n_resamples=count, batch=batch, rng=1, **options
        ),
    )


def coin_flips(samples, statistic):
    """Signs of one sample, or swaps within pairs. SciPy's own way is a hundred times slower."""
    first, second = samples if len(samples) == 2 else (samples[0], -samples[0])

    def call(count):
        rng, batch, null = np.random.default_rng(1), batch_for(len(first)), []
        for start in range(0, count, batch):
            heads = rng.integers(2, size=(min(batch, count - start), len(first)), dtype=bool)
            sides = [(first, second), (second, first)][: len(samples)]
            null.append(statistic(*(np.where(heads, *side) for side in sides), axis=-1))
        return np.concatenate(null)

    return Peer("NumPy, vectorised", call)


def loop(name, replicate):
    """A peer that calls `replicate(rng)` for each resample."""

    def call(count):
        rng = np.random.default_rng(1)
        return np.quantile([replicate(rng) for _ in range(count)], [0.025, 0.975], axis=0)

    return Peer(name, call, least=3)


def foostrap_bca(x):
    from foostrap import foostrap

    def call(count):
        return foostrap(x, statistic="mean", boot_samples=count, parallel=False, random_state=1)

    return Peer("foostrap", call)


def rapidstats_mean(x):
    """With the percentile interval. Its BCa crashes at 10⁴ rows."""
    import polars as pl
    from rapidstats import Bootstrap

    return Peer("rapidstats", lambda count: Bootstrap(count, seed=1, n_jobs=1).mean(pl.Series(x)))


def binomial_median(x):
    """The method of fastbootstrap (Schultzberg and Ankargren, 2022), which needs an older SciPy."""

    def call(count):
        ranks = np.random.default_rng(1).binomial(len(x) + 1, 0.5, count)
        return np.quantile(np.sort(x).take(ranks, mode="clip"), [0.025, 0.975])

    return Peer("NumPy, binomial ranks", call, least=9999)


def tsbootstrap_mean(x, block=None):
    import tsbootstrap as ts

    method = ts.IID() if block is None else ts.StationaryBlock(avg_block_length=block)
    options = {"method": method, "statistic": "mean", "backend": "compiled", "random_state": 1}
    return Peer("tsbootstrap", lambda count: ts.bootstrap_reduce(x, n_bootstraps=count, **options))


def arch_stationary(x, block):
    from arch.bootstrap import StationaryBootstrap

    return Peer("arch", lambda count: StationaryBootstrap(block, x, seed=1).apply(np.mean, count))


def welch(a, b, axis):
    error = np.sqrt(a.var(axis, ddof=1) / a.shape[axis] + b.var(axis, ddof=1) / b.shape[axis])
    return (a.mean(axis) - b.mean(axis)) / error


def polars_welch(a, b):
    import polars as pl
    from polars_statistics import permutation_t_test

    samples = [pl.lit(pl.Series(sample)) for sample in (a, b)]
    return Peer(
        "polars-statistics",
        lambda count: pl.select(permutation_t_test(*samples, n_permutations=count, seed=1)),
    )


def batched_normal_equations(x, y):
    def coefficients(rows, axis):
        drawn = x.take(rows, axis=0)
        return np.linalg.solve(drawn.mT @ drawn, drawn.mT @ y.take(rows)[..., None])[..., 0].T

    return scipy_bootstrap((np.arange(len(y)),), coefficients, name="SciPy, batched solves")


def normal_equations(x, y):
    def replicate(rng):
        rows = rng.integers(len(y), size=len(y))
        drawn = x.take(rows, axis=0)
        return np.linalg.solve(drawn.T @ drawn, drawn.T @ y.take(rows))

    return loop("NumPy loop", replicate)


def statsmodels_breusch_pagan(x, y):
    import statsmodels.api as sm
    from statsmodels.stats.diagnostic import het_breuschpagan

    fit = sm.OLS(y, x).fit()

    def replicate(rng):
        refit = sm.OLS(fit.fittedvalues + rng.permutation(fit.resid), x).fit()
        return het_breuschpagan(refit.resid, x)[0]

    return loop("statsmodels loop", replicate)


def projected_breusch_pagan(x, y):
    q = np.linalg.qr(x).Q

    def statistic(errors, axis):
        squares = (errors - errors @ q @ q.T) ** 2
        squares -= squares.mean(axis, keepdims=True)
        return len(y) * ((squares @ q) ** 2).sum(axis) / np.vecdot(squares, squares)

    options = {"permutation_type": "pairings", "alternative": "greater"}
    return scipy_permutation((y - q @ (y @ q),), statistic, name="SciPy, projections", **options)


def edi_logistic(x, y):
    from edi_kernels import fast_logistic_regression

    columns, start = x.T.copy(), fast_logistic_regression(x, y)["b"]

    def replicate(rng):
        counts = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
        rows = np.flatnonzero(counts > 0)
        options = {"weights": 1.0 * counts[rows], "warm_start_beta": start, "estimate_only": True}
        return fast_logistic_regression(columns.take(rows, axis=1).T, y[rows], **options)["b"]

    return loop("edi-kernels loop", replicate)


def statsmodels_logistic(x, y):
    import statsmodels.api as sm

    start = sm.Logit(y, x).fit(disp=False).params

    def replicate(rng):
        rows = rng.integers(len(y), size=len(y))
        return sm.Logit(y[rows], x[rows], check_rank=False).fit(start, disp=False).params

    return loop("statsmodels loop", replicate)


def sklearn_polynomials(x, y, degrees):
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import RepeatedKFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    def call(repeats):
        folds = RepeatedKFold(n_splits=10, n_repeats=repeats, random_state=1)
        for degree in degrees:
            model = make_pipeline(
                PolynomialFeatures(degree, include_bias=False), LinearRegression()
            )
            cross_val_score(model, x[:, None], y, cv=folds, scoring="neg_mean_squared_error")

    return Peer("scikit-learn", call, full=10, least=1)


def cvmatrix_polynomials(x, y, degrees):
    from cvmatrix.cvmatrix import CVMatrix

    def call(repeats):
        rng, design = np.random.default_rng(1), np.vander(x, max(degrees) + 1, increasing=True)
        matrices = CVMatrix(center_X=False, center_Y=False, scale_X=False, scale_Y=False)
        matrices.fit(design, y[:, None])
        losses = np.zeros(len(degrees))
        for _ in range(repeats):
            for test in np.array_split(rng.permutation(len(y)), 10):
                (xtx, xty), _ = matrices.training_XTX_XTY(test)
                rows, observed = design[test], y[test]
                for m, size in enumerate(degree + 1 for degree in degrees):
                    errors = observed - rows[:, :size] @ np.linalg.solve(
                        xtx[:size, :size], xty[:size, 0]
                    )
                    losses[m] += errors @ errors
        return losses

    return Peer("cvmatrix loop", call, full=10, least=10)


def nilearn_max_t(group, responses):
    from nilearn.mass_univariate import permuted_ols

    return Peer(
        "nilearn",
        lambda count: permuted_ols(
            group[:, None], responses, n_perm=count, random_state=1, verbose=0
        ),
    )


def matrix_max_t(group, responses):
    """Single-step max-T on Welch's t. It keeps only each resample's largest value."""
    first, second = group.sum(), len(group) - group.sum()
    centred = responses - responses.mean(axis=0)
    squares, (a, b) = centred**2, (1 / (n * (n - 1)) for n in (first, second))
    total = b * squares.sum(axis=0)

    def scaled_t_squared(labels):
        sums, variances = labels @ centred, labels @ squares
        sums *= sums
        variances *= a - b
        variances += total
        variances -= sums * (a / first + b / second)
        sums /= variances
        return sums

    def call(count):
        null = stats.permutation_test(
            (group,),
            lambda labels, axis: scaled_t_squared(labels).max(axis),
            permutation_type="pairings",
            n_resamples=count,
            batch=64,
            rng=1,
        ).null_distribution
        return (count + 1 - np.sort(null).searchsorted(scaled_t_squared(group))) / (count + 1)

    return Peer("SciPy, matrix products", call, least=9999)


def scipy_groups(values):
    """Fifty groups at a time, which then share their resamples."""

    def call(count):
        chunks = (values[first : min(first + 50, count)] for first in range(0, count, 50))
        return [stats.bootstrap((x,), np.mean, axis=1, batch=26, rng=1) for x in chunks]

    return Peer("SciPy, by axis", call, len(values), 50)


def wildboottest_all(frame, formula):
    import statsmodels.formula.api as smf
    from wildboottest.wildboottest import wildboottest

    def call(count):
        return wildboottest(
            smf.ols(formula, frame),
            B=count,
            cluster=frame["cluster"],
            seed=1,
            show=False,
            parallel=False,
        )

    return Peer("wildboottest", call, least=9999)
