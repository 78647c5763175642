"""The headline jobs of `rs.trace`. Each gives data, a traced function, options and peers."""

import numpy as np
import pandas as pd

import resample_engine as rs

from . import peers


def _sharpe(returns, axis=-1):
    return np.sqrt(252) * returns.mean(axis=axis) / returns.std(ddof=1, axis=axis)


def _skewness(x, axis=-1):
    deviations = x - x.mean(axis=axis, keepdims=True)
    squares = deviations * deviations  # NumPy's third power is many times slower than a product.
    return (squares * deviations).mean(axis=axis) / squares.mean(axis=axis) ** 1.5


def _lift(d):
    return d.revenue[d.arm == "B"].mean() / d.revenue[d.arm == "A"].mean() - 1


def _lift_by_groupby(d):
    means = d.groupby("arm").revenue.mean()
    return means["B"] / means["A"] - 1


def _of_array(function, rng, n):
    """SciPy gets the function without its axis, and then with it. Its interval is the cheapest."""
    x = rng.normal(0.001, 0.01, n)
    one_by_one = peers.scipy_bootstrap((x,), function, vectorized=False)
    batched = peers.scipy_bootstrap((x,), function, name="SciPy, vectorised")
    return x, rs.trace(function), {}, [one_by_one, batched]


def _of_table(function, rng, n):
    table = pd.DataFrame({"arm": rng.choice(["A", "B"], n), "revenue": rng.gamma(2, size=n)})

    def replicate(rng):
        return function(table.take(rng.integers(n, size=n)))

    return table, rs.trace(function), {}, [peers.loop("pandas loop", replicate)]


def sharpe(rng, n):
    return _of_array(_sharpe, rng, n)


def skewness(rng, n):
    return _of_array(_skewness, rng, n)


def lift(rng, n):
    return _of_table(_lift, rng, n)


def lift_by_groupby(rng, n):
    return _of_table(_lift_by_groupby, rng, n)
