"""The same jobs in other libraries, each at the best settings that we found for one core."""

import numpy as np
import pandas as pd
from scipy import stats

from .agreement import Outcome, same_interval
from .timing import RESAMPLES, Peer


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
        least=3,
    )


def scipy_permutation(samples, statistic, name="SciPy", **options):
    batch = batch_for(sum(map(len, samples)))
    return Peer(
        name,
        lambda count: stats.permutation_test(
            samples, statistic, n_resamples=count, batch=batch, rng=1, **options
        ),
        least=3,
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
    def call(count):
        from foostrap import foostrap

        return foostrap(x, statistic="mean", boot_samples=count, parallel=False, random_state=1).ci

    return Peer("foostrap", call)


def rapidstats(method, *columns, part=None):
    """With the percentile interval and multinomial draws. Its BCa crashes at 10⁴ rows."""

    def call(count):
        import polars as pl
        from rapidstats import Bootstrap

        found = getattr(Bootstrap(count, seed=1, n_jobs=1), method)(*map(pl.Series, columns))
        low, _, high = getattr(found, part) if part else found
        return low, high

    return Peer("rapidstats", call, least=3)


def binomial_median(x):
    """The method of fastbootstrap (Schultzberg and Ankargren, 2022), which needs an older SciPy."""

    def call(count):
        ranks = np.random.default_rng(1).binomial(len(x) + 1, 0.5, count)
        return np.quantile(np.sort(x).take(ranks, mode="clip"), [0.025, 0.975])

    return Peer("NumPy, binomial ranks", call, least=9999).as_floor()


def tsbootstrap_stationary(x, block):
    def call(count):
        import tsbootstrap as ts

        method = ts.StationaryBlock(avg_block_length=block)
        options = {"method": method, "statistic": "mean", "backend": "compiled", "random_state": 1}
        means = ts.bootstrap_reduce(x, n_bootstraps=count, **options).statistics
        return np.quantile(means, [0.025, 0.975])

    return Peer("tsbootstrap", call)


def arch_stationary(x, block):
    def call(count):
        from arch.bootstrap import StationaryBootstrap

        return StationaryBootstrap(block, x, seed=1).conf_int(np.mean, count, "percentile")

    return Peer("arch", call)


def welch(a, b, axis):
    error = np.sqrt(a.var(axis, ddof=1) / a.shape[axis] + b.var(axis, ddof=1) / b.shape[axis])
    return (a.mean(axis) - b.mean(axis)) / error


def polars_welch(a, b):
    def call(count):
        import polars as pl
        from polars_statistics import permutation_t_test

        samples = [pl.lit(pl.Series(sample)) for sample in (a, b)]
        found = pl.select(permutation_t_test(*samples, n_permutations=count, seed=1)).item()
        return Outcome(found["statistic"], found["p_value"])

    return Peer("polars-statistics", call)


def batched_normal_equations(x, y):
    def coefficients(rows, axis):
        drawn = x.take(rows, axis=0)
        return np.linalg.solve(drawn.mT @ drawn, drawn.mT @ y.take(rows)[..., None])[..., 0].T

    rows = np.arange(len(y))
    return scipy_bootstrap((rows,), coefficients, name="SciPy, batched solves").as_floor()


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

    def statistic(errors):
        return het_breuschpagan(sm.OLS(fit.fittedvalues + errors, x).fit().resid, x)[0]

    def call(count):
        rng, observed = np.random.default_rng(1), statistic(fit.resid)
        larger = sum(statistic(rng.permutation(fit.resid)) >= observed for _ in range(count))
        return Outcome(observed, (larger + 1) / (count + 1))

    return Peer("statsmodels loop", call)


def projected_breusch_pagan(x, y):
    q = np.linalg.qr(x).Q

    def statistic(errors, axis):
        squares = (errors - errors @ q @ q.T) ** 2
        squares -= squares.mean(axis, keepdims=True)
        return len(y) * ((squares @ q) ** 2).sum(axis) / np.vecdot(squares, squares)

    options = {"permutation_type": "pairings", "alternative": "greater"}
    residuals = y - q @ (y @ q)
    return scipy_permutation((residuals,), statistic, "SciPy, projections", **options).as_floor()


def edi_logistic(x, y):
    import statsmodels.api as sm

    columns, start = x.T.copy(), sm.Logit(y, x).fit(disp=False).params

    def replicate(rng):
        from edi_kernels import fast_logistic_regression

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
        scores = []
        for degree in degrees:
            model = make_pipeline(
                PolynomialFeatures(degree, include_bias=False), LinearRegression()
            )
            scoring = "neg_mean_squared_error"
            scores.append(-cross_val_score(model, x[:, None], y, cv=folds, scoring=scoring).mean())
        return scores

    return Peer("scikit-learn", call, full=10, least=1)


def cvmatrix_polynomials(x, y, degrees):
    def call(repeats):
        from cvmatrix.cvmatrix import CVMatrix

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
        return losses / repeats / len(y)

    return Peer("cvmatrix loop", call, full=10, least=10)


def nilearn_max_t(group, responses):
    def call(count):
        from nilearn.mass_univariate import permuted_ols

        found = permuted_ols(group[:, None], responses, n_perm=count, random_state=1, verbose=0)
        return Outcome(found["t"][0], 10 ** -found["logp_max_t"][0])

    return Peer("nilearn", call, least=100)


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
        observed = scaled_t_squared(group)
        larger = count - np.sort(null).searchsorted(observed)
        return Outcome(np.sqrt(observed) * (1 / first + 1 / second), (larger + 1) / (count + 1))

    return Peer("SciPy with a matrix product", call, least=128)


def scipy_groups(values):
    """Fifty groups at a time, which then share their resamples."""

    def call(count):
        chunks = (values[first : min(first + 50, count)] for first in range(0, count, 50))
        found = [stats.bootstrap((x,), np.mean, axis=1, batch=26, rng=1) for x in chunks]
        return np.hstack([each.confidence_interval for each in found])

    def agrees(table, ends, count):
        return same_interval((table["low"][:count], table["high"][:count]), ends, RESAMPLES)

    return Peer("SciPy, by axis", call, len(values), 50, agrees=agrees)


def wildboottest_all(frame, formula):
    import statsmodels.formula.api as smf

    def call(count):
        from wildboottest.wildboottest import wildboottest

        model = smf.ols(formula, frame)
        options = {"B": count, "cluster": frame["cluster"], "seed": 1, "parallel": False}
        slopes = model.exog_names[1:]
        found = pd.concat(wildboottest(model, param=x, show=False, **options) for x in slopes)
        return Outcome(found["statistic"].to_numpy(float), found["p-value"].to_numpy(float))

    return Peer("wildboottest", call, least=9999)
