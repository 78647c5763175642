"""Every replicate equals an independent computation on the resample that the result rebuilds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import resample_engine as rs
import resample_plugins as rp

N = 48
RNG = np.random.default_rng(1)
CLUSTER = RNG.permutation(np.arange(N) // 4)
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(size=N),
        "z": RNG.normal(50, 3, N),
        "y": RNG.lognormal(2, 0.3, N),
        "w": RNG.uniform(0.5, 2, N),
        "two": np.where(CLUSTER % 3 == 0, "b", "a"),
        "three": CLUSTER % 3,
        "unused": [f"row {i}" for i in range(N)],
    },
    index=RNG.integers(0, 5, N),
)
X, Y = FRAME["x"].to_numpy(), FRAME["y"].to_numpy()
# The clusters nest in the strata, and in the samples Y[:16] and Y[16:].
LABELS = {"strata": CLUSTER // 6, "groups": CLUSTER}
STACKED = {"strata": np.arange(N) // 4 % 2, "groups": np.arange(N) // 4}
LABELLINGS = [(), ("strata",), ("groups",), ("strata", "groups")]


@dataclass
class Case:
    """`plain(data, w)` is the statistic, written with weights `w` if `weighted`."""

    data: Any
    statistic: Any
    plain: Callable
    weighted: bool = True
    residuals: bool = False
    permutes: tuple = ()
    options: dict = field(default_factory=dict)

    def labels(self, names, stacked):
        return {name: (STACKED if stacked else LABELS)[name] for name in names}

    @property
    def apart(self):
        return isinstance(self.data, tuple) and len(self.data[0]) != len(self.data[1])

    def value(self, resample, weights=None):
        if weights is None and isinstance(resample, tuple) and len(resample[0]) != len(resample[1]):
            weights = tuple(np.ones(len(sample)) for sample in resample)
        elif weights is None:
            size = len(resample[0] if isinstance(resample, tuple) else resample)
            weights = (np.ones(size),) * 2 if self.apart else np.ones(size)
        return np.ravel(self.plain(resample, weights))


def mean(values, w):
    return np.average(values, weights=w, axis=0)


def central(values, w, order):
    return mean((values - mean(values, w)) ** order, w)


def welch(a, b, u, v):
    error = np.sqrt(central(a, u, 2) / (u.sum() - 1) + central(b, v, 2) / (v.sum() - 1))
    return (mean(a, u) - mean(b, v)) / error


def split(frame, w, by):
    levels = [(frame[by] == level).to_numpy() for level in np.unique(FRAME[by])]
    return [frame["y"].to_numpy()[rows] for rows in levels], [w[rows] for rows in levels]


def least_squares(columns, y, w):
    design, root = np.column_stack(columns), np.sqrt(np.asarray(w))
    return np.linalg.lstsq(design * root[:, None], np.asarray(y) * root)[0]


def line(frame, w, response=lambda y: y):
    return least_squares([np.ones(len(frame)), frame["x"], frame["z"]], response(frame["y"]), w)


def residuals(frame, w):
    return frame["y"].to_numpy() - np.c_[np.ones(len(frame)), frame[["x", "z"]]] @ line(frame, w)


def of_fit(finish):
    design = lambda data: np.c_[np.ones(len(data)), data["x"], data["z"]]  # noqa: E731
    return rs.Linear(target="y", columns=["x", "z", "y"], features=design, finish=finish)


def spread(x, axis=-1):
    return np.quantile(x, [0.2, 0.9], axis=axis)


ONE = {"residuals": True, "permutes": ("signs",)}
TWO = {"residuals": True, "permutes": ("labels",)}
PAIRS = {"permutes": ("within_pairs", "pairings"), "options": {"paired": True}}
ROWS = {"weighted": False}

CASES = {
    "sums": Case(
        FRAME,
        rs.Sums(columns=["x", "y"], finish=lambda s, n: {"ratio": s[:, 0] / s[:, 1], "n": n}),
        lambda d, w: [mean(d["x"], w) / mean(d["y"], w), w.sum()],
        permutes=("x", "signs"),
    ),
    "many sums": Case(
        X,
        rs.Sums(features=lambda x: np.cos(np.outer(x + 1, range(12))), finish=lambda s, n: s),
        lambda x, w: w @ np.cos(np.outer(x + 1, range(12))),
        permutes=("signs",),
    ),
    "sums of products": Case(
        FRAME,
        rs.Sums(columns=["x", "y"], features=lambda d: d["x"] * d["y"], finish=lambda s, n: s),
        lambda d, w: w @ (d["x"] * d["y"]),
        permutes=("x", "y", "pairings", "within_pairs"),
    ),
    "sums by group": Case(
        FRAME,
        rs.Sums(columns=["y", "three"], by="three", finish=lambda s, n: np.c_[s[..., 0], n]),
        lambda d, w: [
            [u @ y for y, u in zip(*split(d, w, "three"))],
            [u.sum() for u in split(d, w, "three")[1]],
        ],
        residuals=True,
        permutes=("labels", "three", "y"),
    ),
    "mean": Case(Y + 1e6, "mean", mean, **ONE),
    "numpy's mean of a list": Case(Y.tolist(), np.mean, mean, **ONE),
    "four moments": Case(
        FRAME,
        rs.Moments(columns=["x", "z"], order=4, finish=lambda s: np.hstack([*s.central.values()])),
        lambda d, w: [central(d[["x", "z"]].to_numpy(), w, order) for order in (2, 3, 4)],
        permutes=("signs",),
    ),
    "covariance": Case(
        (X, Y),
        rs.Moments(cross=True, finish=lambda s: s.comoments[:, 0, 1]),
        lambda d, w: np.cov(*d, aweights=w, ddof=0)[0, 1],
        **PAIRS,
    ),
    "t of a tuple": Case((Y[:16], Y[16:]), "t_stat", lambda d, w: welch(*d, *w), **TWO),
    "t of a table": Case(
        FRAME,
        rp.t_stat("y ~ two"),
        lambda d, w: welch(*split(d, w, "two")[0], *split(d, w, "two")[1]),
        **TWO,
    ),
    "t against mu": Case(
        (Y[:16], Y[16:]), rp.t_stat(mu=2), lambda d, w: welch(d[0] - 2, d[1], *w), **TWO
    ),
    "quantiles": Case(
        pd.Series(Y, FRAME.index), rp.quantile(q=[0.2, 0.9]), lambda y, w: spread(y), **ROWS, **ONE
    ),
    "quantiles of columns": Case(
        FRAME,
        rs.Quantile(columns=["x", "y"], q=[0.2, 0.9]),
        lambda d, w: [spread(d["x"]), spread(d["y"])],
        **ROWS,
        permutes=("signs",),
    ),
    "quantiles by group": Case(
        FRAME,
        rs.Quantile(columns=["y", "two"], by="two", finish=lambda a, b: a - b),
        lambda d, w: np.subtract(*map(np.median, split(d, w, "two")[0])),
        **ROWS,
        **TWO,
    ),
    "samples": Case(
        FRAME,
        rs.Samples(lambda a, b: a.std(axis=1) - b.max(axis=1), columns=["y", "two"], by="two"),
        lambda d, w: split(d, w, "two")[0][0].std() - split(d, w, "two")[0][1].max(),
        **ROWS,
        **TWO,
    ),
    "samples of columns": Case(
        FRAME,
        rs.Samples(lambda a: np.ptp(a, axis=1), columns=["x", "y"]),
        lambda d, w: np.ptp(d[["x", "y"]], axis=0),
        **ROWS,
        permutes=("signs",),
    ),
    "weighted": Case(
        FRAME,
        rs.Weighted(lambda d, w: mean(d["x"] * d["y"], w), columns=["x", "y"]),
        lambda d, w: mean(d["x"] * d["y"], w),
        permutes=("x",),
    ),
    "weighted samples": Case(
        (Y[:16], Y[16:]),
        rs.Weighted(lambda d, w: mean(d[0], w[0]) / mean(d[1], w[1])),
        lambda d, w: mean(d[0], w[0]) / mean(d[1], w[1]),
        **TWO,
    ),
    "rows": Case(
        FRAME,
        rs.Rows(lambda d: d.groupby("two")["y"].max(), columns=["y", "two"]),
        lambda d, w: d.groupby("two")["y"].max().reindex(["a", "b"]),
        **ROWS,
        permutes=("two", "y"),
    ),
    "rows of features": Case(
        Y,
        rs.Rows(lambda m: np.ptp(m), features=np.square),
        lambda y, w: np.ptp(y**2),
        **ROWS,
        permutes=("signs",),
    ),
    "model": Case(
        FRAME,
        rs.Model(target="y", columns=["x", "y"], fit=lambda d: np.polyfit(d["x"], d["y"], 1)),
        lambda d, w: np.polyfit(d["x"], d["y"], 1),
        **ROWS,
        permutes=(None, "x"),
    ),
    "model of features": Case(
        FRAME,
        rs.Model(
            target="y",
            columns=["x", "y"],
            features=lambda d: d[["x"]],
            fit=lambda x, y: np.polyfit(x[:, 0], y, 1),
        ),
        lambda d, w: np.polyfit(d["x"], d["y"], 1),
        **ROWS,
        permutes=(None,),
    ),
    "function of order": Case(Y, lambda y: y[0] - y[-1], lambda y, w: y[0] - y[-1], **ROWS, **ONE),
    "function of a series": Case(
        FRAME["y"], lambda y: y.iloc[1:].skew(), lambda y, w: y.iloc[1:].skew(), **ROWS, **ONE
    ),
    "function with axis": Case(Y, spread, lambda y, w: spread(y), **ROWS, **ONE),
    "function of samples": Case(
        (Y[:16], Y[16:]),
        lambda a, b: a.std() - b[0],
        lambda d, w: d[0].std() - d[1][0],
        **ROWS,
        **TWO,
    ),
    "function of pairs with axis": Case(
        (X, Y),
        lambda a, b, axis: np.mean(a * b**2, axis),
        lambda d, w: np.mean(d[0] * d[1] ** 2),
        **ROWS,
        **PAIRS,
    ),
    "function of a frame": Case(
        FRAME,
        lambda d: {"r": d["x"].corr(d["y"]), "a": (d["two"] == "a") @ d["y"]},
        lambda d, w: [d["x"].corr(d["y"]), (d["two"] == "a") @ d["y"]],
        **ROWS,
        permutes=("y", "two"),
    ),
    "function of a matrix": Case(
        np.c_[X, Y], lambda m: m.T @ m, lambda m, w: m.T @ m, **ROWS, permutes=(0,)
    ),
    "least squares": Case(FRAME, rp.ols("y ~ x + z"), line, residuals=True),
    "weighted least squares": Case(
        FRAME, rp.ols("y ~ x + z", weights="w"), lambda d, w: line(d, w * d["w"]), residuals=True
    ),
    "log response": Case(
        FRAME, rp.ols("np.log(y) ~ x + z"), lambda d, w: line(d, w, np.log), residuals=True
    ),
    "no intercept": Case(
        FRAME,
        rp.ols("y ~ 0 + x + z"),
        lambda d, w: least_squares([d["x"], d["z"]], d["y"], w),
        residuals=True,
    ),
    "raw powers": Case(
        FRAME,
        rp.polynomial("y ~ x", degree=2),
        lambda d, w: least_squares([d["x"] ** p for p in range(3)], d["y"], w),
        residuals=True,
    ),
    "sums of squares": Case(
        FRAME,
        of_fit(lambda fit: np.c_[fit.rss, fit.ess + fit.rss, fit.n]),
        lambda d, w: [w @ residuals(d, w) ** 2, central(d["y"], w, 2) * w.sum(), w.sum()],
        residuals=True,
        permutes=(None, "signs", "x"),
    ),
    "residuals in order": Case(
        FRAME,
        of_fit(lambda fit: (np.diff(fit.residuals) ** 2).sum(axis=1)),
        lambda d, w: (np.diff(residuals(d, w)) ** 2).sum(),
        **ROWS,
        residuals=True,
        permutes=(None, "y"),
    ),
}

SCHEMES = {
    "iid": "iid",
    "bayesian": "bayesian",
    "poisson": "poisson",
    "subsample": rs.Subsample(9),
    "stationary": rs.Blocks(),
    "moving": rs.Blocks(3, "moving"),
    "circular": rs.Blocks(3, "circular"),
    "residual": "residual",
    "wild": "wild",
    "mammen": rs.Wild("mammen"),
}
MEANINGLESS = {
    "groups": {"stationary", "moving", "circular", "residual"},
    "strata": {"wild", "mammen"},
}


def audit(result, distribution, value, replicates=(0, 33)):
    for i in replicates:
        assert_allclose(np.ravel(distribution[i]), value(result.resample(i)), 1e-8, 1e-9)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("name", CASES)
def test_bootstrap_replicates_are_the_statistic_of_their_resamples(name, scheme):
    case, fractional = CASES[name], scheme == "bayesian"
    if fractional and not case.weighted:
        return
    for names in LABELLINGS:
        options = {"scheme": SCHEMES[scheme], **case.options, **case.labels(names, case.apart)}
        needs_residuals = scheme in ("residual", "wild", "mammen")
        if any(scheme in MEANINGLESS[n] for n in names) or needs_residuals > case.residuals:
            with pytest.raises(rs.InputError, match="scheme"):
                rs.bootstrap(case.data, case.statistic, **options)
            continue
        result = rs.bootstrap(case.data, case.statistic, n_resamples=34, seed=5, **options)
        assert_allclose(np.ravel(result.estimate), case.value(case.data), 1e-9)
        value = (lambda pair: case.value(*pair)) if fractional else case.value
        audit(result, result.distribution, value)


@pytest.mark.parametrize("name", CASES)
def test_jackknife_replicates_are_the_statistic_without_each_unit(name):
    case = CASES[name]
    for names, count in ((), N), (("groups",), N // 4):
        options = case.options | case.labels(names, case.apart)
        result = rs.jackknife(case.data, case.statistic, **options)
        assert result.n_resamples == count
        audit(result, result.distribution, case.value, (0, 5, count - 1))


@pytest.mark.parametrize(
    ("name", "permute"), [(name, how) for name, case in CASES.items() for how in case.permutes]
)
def test_permutation_replicates_are_the_statistic_of_their_resamples(name, permute):
    case = CASES[name]
    for names in LABELLINGS:
        for n_resamples in (34, 500) if "groups" in names else (34,):  # The larger may enumerate.
            options = {"permute": permute, **case.labels(names, case.apart)}
            result = rs.permutation_test(
                case.data, case.statistic, n_resamples=n_resamples, seed=5, **options
            )
            assert_allclose(np.ravel(result.statistic), case.value(case.data), 1e-9)
            audit(result, result.null_distribution, case.value)


@pytest.mark.parametrize("scheme", ["iid", "poisson", "bayesian", "moving", "residual", "wild"])
@pytest.mark.parametrize("name", ["mean", "t of a tuple", "t of a table", "t against mu"])
def test_bootstrap_test_replicates_are_the_statistic_of_their_resamples(name, scheme):
    case = CASES[name]
    for names in LABELLINGS:
        if not any(scheme in MEANINGLESS[n] for n in names):
            options = {"scheme": SCHEMES[scheme], **case.labels(names, case.apart)}
            result = rs.bootstrap_test(case.data, case.statistic, n_resamples=34, seed=5, **options)
            value = (lambda pair: case.value(*pair)) if scheme == "bayesian" else case.value
            audit(result, result.null_distribution, value)


@pytest.mark.parametrize("scheme", ["iid", "poisson", "subsample", "stationary", "wild"])
@pytest.mark.parametrize("name", ["mean", "many sums", "t of a table", "least squares"])
def test_data_of_several_blocks_pass_the_audit(name, scheme, rng):
    case, rows = CASES[name], rng.integers(0, N, 9000)
    data = case.data.iloc[rows] if case.data is FRAME else case.data[rows]
    if scheme == "wild" and not case.residuals:
        return
    for strata in (None,) if scheme == "wild" else (None, rng.random(9000) < 0.05):
        chosen = rs.Subsample(5000) if scheme == "subsample" else SCHEMES[scheme]
        options = {"scheme": chosen, "strata": strata, "n_resamples": 34, "seed": 5}
        result = rs.bootstrap(data, case.statistic, **options)
        audit(result, result.distribution, case.value)


@pytest.mark.parametrize("scheme", ["iid", "bayesian", "wild"])
def test_a_design_too_wide_for_cross_products_passes_the_audit(scheme, rng):
    frame = pd.DataFrame(rng.normal(size=(300, 71))).add_prefix("c")
    model = rp.ols("c70 ~ " + " + ".join(frame.columns[:70]))

    def value(resample):
        data, w = resample if scheme == "bayesian" else (resample, np.ones(300))
        return least_squares([np.ones(300), data.iloc[:, :70]], data["c70"], w)

    result = rs.bootstrap(frame, model, scheme=scheme, n_resamples=34, seed=5)
    audit(result, result.distribution, value)


@pytest.mark.parametrize("name", ["mean", "t against mu", "least squares", "function of a frame"])
def test_parametric_replicates_are_the_statistic_of_the_simulated_data(name):
    def jitter(data, rng):
        if isinstance(data, tuple):
            return tuple(jitter(sample, rng) for sample in data)
        noise = rng.normal(size=len(data))
        return data.assign(y=data["y"] + noise) if isinstance(data, pd.DataFrame) else data + noise

    case = CASES[name]
    scheme = rs.Parametric(jitter)
    result = rs.bootstrap(case.data, case.statistic, scheme=scheme, n_resamples=34, seed=5)
    audit(result, result.distribution, case.value)


@pytest.mark.parametrize("scheme", ["iid", "wild"])
def test_a_resample_comes_back_in_the_form_that_was_passed(scheme):
    def rebuilt(data, statistic):
        return rs.bootstrap(data, statistic, scheme=scheme, n_resamples=9, seed=1).resample(0)

    frame = rebuilt(FRAME, rp.mean("y"))
    assert frame.dtypes.equals(FRAME.dtypes)
    assert frame.index.equals(pd.RangeIndex(N))
    assert frame["x"].tolist() == FRAME.set_index("unused")["x"][frame["unused"]].tolist()
    assert rebuilt(FRAME["y"], "mean").name == "y"
    assert [len(sample) for sample in rebuilt((Y[:5], Y[5:]), "t_stat")] == [5, N - 5]
    assert rebuilt(np.c_[X, Y], rp.mean(1)).shape == (N, 2)


def test_robust_errors_in_a_bootstrap_of_clusters_are_those_of_clusters():
    import statsmodels.formula.api as smf

    frame = pd.DataFrame({"x": RNG.normal(size=N), "y": RNG.normal(size=N), "c": CLUSTER})
    statistic = rp.coefficient_t("y ~ x", robust=True)
    result = rs.bootstrap(frame, statistic, groups="c", n_resamples=5, seed=1)
    for i, found in enumerate(result.distribution):
        drawn = result.resample(i)
        fit = smf.ols("y ~ x", drawn).fit(cov_type="cluster", cov_kwds={"groups": drawn["c"]})
        np.testing.assert_allclose(found, fit.tvalues)


def test_a_model_sees_a_shuffled_column_that_is_not_among_its_predictors(rng):
    data = pd.DataFrame(rng.normal(size=(12, 3)), columns=["x", "z", "y"])
    model = rs.Model(
        target="y",
        predictors=["x"],
        features=lambda data: data[["x", "z"]],
        fit=lambda x, y: x[:, 1] @ y,
    )
    result = rs.permutation_test(data, model, permute="z", n_resamples=9, seed=1)
    expected = [each.z @ each.y for each in map(result.resample, range(9))]
    np.testing.assert_allclose(np.ravel(result.replicates), expected)
