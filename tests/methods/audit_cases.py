"""The audit matrix: statistics of every form, each with an independent computation, and schemes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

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
