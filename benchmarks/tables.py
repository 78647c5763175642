"""The sweep's tied, mostly zero, counted, weighted and wide tables, and its other calls."""

import itertools
from functools import partial

import numpy as np
from scipy import stats
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_validate, permutation_test_score

import resample_engine as rs
import resample_plugins as rp

from . import obvious, peers
from .cases import Case, bootstrap, bootstrap_test, labels, permutation, table
from .timing import Peer

KINDS = {
    "ratings": lambda rng, n: 1.0 + rng.binomial(4, 0.6, n),
    "300 distinct values": lambda rng, n: rng.gamma(3, 15, n).round(),
    "90% zeros": lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.1),
}


def tied():
    """Every statistic of samples, by both methods, beside SciPy's own resampling."""
    for n, kind, name in itertools.product((900, 240_000), KINDS, obvious.STATISTICS):
        plugin, function, count, goal, permute = obvious.STATISTICS[name]
        if name == "Yuen t" and kind == "90% zeros":
            continue  # Trimming leaves no variance.

        def make(peer, job, n=n, kind=kind, plugin=plugin, function=function, count=count):
            data = tuple(
                KINDS[kind](np.random.default_rng([n, k]), n // count) for k in range(count)
            )
            return job(data if count > 1 else data[0], plugin), peer(data, function)

        scipy = partial(peers.scipy_bootstrap, paired=permute in ("within_pairs", "pairings"))
        shape, size = f"{name}, {kind}, n = {n:,}", 999 if n < 1000 else 499
        yield Case(f"bootstrap {shape}", goal, partial(make, scipy, bootstrap), size)
        if permute:
            scipy = obvious.PERMUTATIONS[permute]
            yield Case(f"permute {shape}", goal, partial(make, scipy, permutation), size)


def designs():
    """The obvious code expands a table of counts, and carries weights along with their rows."""
    statistics = {
        "mean": (rp.mean("y"), lambda rows, w: np.average(rows[:, -1], weights=w), 2),
        "median": (rp.median("y"), lambda rows, w: obvious.median(rows[:, -1], w), 1),
        "ols": (rp.ols("y ~ x0 + x1"), obvious.least_squares, 2),
    }
    for n, name, option in itertools.product((80, 30_000), statistics, ("counts", "weights")):
        plugin, function, goal = statistics[name]

        def make(n=n, plugin=plugin, function=function, option=option):
            frame, _, x, y = table(n, 2)
            frame["w"] = w = 1 + labels(n, 9)
            rows = np.column_stack([x, y]).repeat(w if option == "counts" else 1, axis=0)

            def replicate(rng):
                drawn = rng.integers(len(rows), size=len(rows))
                return function(rows[drawn], None if option == "counts" else w[drawn])

            return bootstrap(frame, plugin, **{option: "w"}), peers.loop("NumPy loop", replicate)

        yield Case(f"{name} with {option}, n = {n:,}", goal, make)


def wide():
    """Two samples of many columns, beside SciPy along an axis."""
    names = "Welch t", "mean_difference", "cohens_d", "mann_whitney", "difference of medians"
    for (n, width), name in itertools.product(((24, 5000), (600, 300)), names):
        plugin, function, _, goal, _ = obvious.STATISTICS[name]

        def make(peer, job, n=n, width=width, plugin=plugin, function=function):
            data = tuple(np.random.default_rng(n).gamma(3, size=(2, n // 2, width)))
            return job(data, plugin), peer(tuple(x.T.copy() for x in data), function)

        def by_axis(call, data, function, **options):
            options |= {"axis": -1, "batch": peers.batch_for(2 * data[0].size), "rng": 1}
            return Peer("SciPy", lambda count: call(data, function, n_resamples=count, **options))

        shape = f"{name}, {n} rows × {width:,} columns"
        scipy = partial(by_axis, stats.bootstrap, method="percentile")
        yield Case(f"bootstrap {shape}", goal, partial(make, scipy, bootstrap))
        scipy = partial(by_axis, stats.permutation_test)
        yield Case(f"permute {shape}", goal, partial(make, scipy, permutation))


def composed():
    """Statistics within many levels, and contrasts between them, beside a loop over `groupby`."""
    parts = {"mean": 2, "median": 1, "std": 2}
    for (n, count), name in itertools.product(((2000, 4), (150_000, 6), (40_000, 400)), parts):

        def make(job, compose, n=n, count=count, name=name):
            frame = table(n, 1)[0].assign(g=labels(n, count))

            def replicate(rng):
                return frame.take(rng.integers(n, size=n)).groupby("g")["y"].agg(name)

            statistic = compose(getattr(rp, name)("y"), by="g")
            return job(frame, statistic), peers.loop("pandas loop", replicate)

        shape, contrast = f"{name}, n = {n:,}, {count} levels", partial(rp.contrast, control=0)
        yield Case(f"bootstrap each {shape}", parts[name], partial(make, bootstrap, rp.each))
        yield Case(
            f"bootstrap contrast of {shape}", parts[name], partial(make, bootstrap, contrast)
        )
        yield Case(
            f"test contrast of {shape}", parts[name], partial(make, bootstrap_test, contrast)
        )
        yield Case(f"permute contrast of {shape}", 1, partial(make, permutation, contrast))


def learning():
    """Several metrics at once, tests of a cross-validated score, and permutation importance."""
    for n, p in (150, 3), (20_000, 12):

        def metrics(n=n, p=p):
            x, y = table(n, p)[2:]
            names = ["r2", "neg_mean_absolute_error", "neg_mean_squared_error"]
            job = rs.Job(rs.cross_validate, (x, y), Ridge(), cv=5, metric=["r2", "mae", "mse"])
            return job, Peer(
                "scikit-learn", lambda _: cross_validate(Ridge(), x, y, scoring=names), 1
            )

        def tested(n=n, p=p):
            frame, formula, x, y = table(n, p)
            test = partial(permutation_test_score, LinearRegression(), x[:, 1:], y)
            peer = Peer("scikit-learn", lambda count: test(n_permutations=count), least=2)
            return permutation(frame, rp.cv_score(rp.ols(formula))), peer

        def importance(n=n, p=p):
            frame, formula, x, y = table(n, p)

            def call(_):
                for train, test in KFold(5, shuffle=True, random_state=1).split(x):
                    model = LinearRegression().fit(x[train, 1:], y[train])
                    permutation_importance(model, x[test, 1:], y[test], random_state=1)

            job = rs.Job(rs.permutation_importance, frame, rp.ols(formula))
            return job, Peer("scikit-learn", call, 1)

        yield Case(f"cross-validate an estimator by 3 metrics, n = {n:,}", 0.95, metrics, None)
        yield Case(f"permute cv_score of ols, n = {n:,}, p = {p}", 2, tested, 199)
        yield Case(f"permutation importance of ols, n = {n:,}, p = {p}", 2, importance, None)


FAMILIES = tied, designs, wide, composed, learning
